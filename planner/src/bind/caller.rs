//! Gives a call what its function reads of the session: the style, and the [`Caller`].

use std::sync::Arc;

use covey_exec::functions::declaration::Settings;
use covey_exec::functions::registered::{TO_REGISTERED, TO_REGISTERED_ARRAY};
use covey_exec::functions::{Call, Caller, Function};
use covey_sql::types::datetime::ZoneRules;
use covey_sql::types::{SqlType, Style};
use covey_storage::values::Registry;

use super::Binder;
use super::expr::Typed;

impl Binder<'_> {
    /// Gives the catalog's rules of time zones. Stored SQL and prepared statements have a style of
    /// their own, but follow the same rules as everything else.
    pub(super) fn zone_rules(&self) -> ZoneRules {
        ZoneRules::of(self.context.catalog).unwrap_or(ZoneRules::BUNDLED)
    }

    /// Gives the statement's caller, which is captured when it is first needed.
    pub(super) fn caller(&self) -> Arc<dyn Caller> {
        let capture = || self.context.environment.caller(self.context);
        self.caller.get_or_init(capture).clone()
    }

    pub fn reads_session(&self) -> bool {
        self.caller.get().is_some()
    }

    /// Starts a call, and gives it all that its function's declaration asks for.
    pub(super) fn call_in_context(
        &self,
        function: &'static Function,
        result_type: SqlType,
    ) -> Call {
        let mut call = function.call(result_type);
        if function.settings != Settings::None {
            call = call.with_style(&Style {
                zone_rules: self.zone_rules(),
                ..*self.style()
            });
        }
        if function.needs_caller {
            call = call.with_caller(self.caller());
        }
        call
    }

    /// Casts an OID or a name to a `reg*` type.
    pub(super) fn registered(&self, object: Typed, registry: Registry) -> Typed {
        let target = SqlType::Reg(registry);
        let call = self.call_in_context(&TO_REGISTERED, target);
        Typed::of_call(call, [object])
    }

    /// Casts an array of OIDs or of names to an array of a `reg*` type.
    pub(super) fn registered_array(&self, objects: Typed, target: SqlType) -> Typed {
        let call = self.call_in_context(&TO_REGISTERED_ARRAY, target);
        Typed::of_call(call, [objects])
    }
}
