//! Calls of the functions that read the catalog or the session as they run.

use std::sync::Arc;

use covey_exec::functions::library::{Builtin, Parameter};
use covey_exec::functions::{Caller, library};
use covey_sql::types::datetime::ZoneRules;
use covey_sql::types::{SqlType, Style};
use covey_storage::values::Registry;
use datafusion::logical_expr::lit;

use super::Binder;
use super::expr::Typed;

impl Binder<'_> {
    /// Stored SQL and prepared statements have a style of their own, but follow the same rules as everything else.
    pub(super) fn zone_rules(&self) -> ZoneRules {
        ZoneRules::of(self.context.catalog).unwrap_or(ZoneRules::BUNDLED)
    }

    pub(super) fn caller(&self) -> Arc<dyn Caller> {
        let capture = || self.context.environment.caller(self.context);
        self.caller.get_or_init(capture).clone()
    }

    pub fn reads_session(&self) -> bool {
        self.caller.get().is_some()
    }

    /// The arguments have its parameters' types.
    pub(super) fn builtin_call(
        &self,
        builtin: &Builtin,
        args: Vec<Typed>,
        result: SqlType,
    ) -> datafusion::logical_expr::Expr {
        self.reads
            .has_system
            .update(|has| has || builtin.is_signal());
        let session = builtin
            .parameters
            .contains(&Parameter::Viewpoint)
            .then(|| self.caller());
        builtin.call(
            args.into_iter()
                .map(|arg| (arg.expr, arg.sql_type))
                .collect(),
            result,
            &Style {
                zone_rules: self.zone_rules(),
                ..*self.context.style
            },
            None,
            session,
        )
    }

    /// The object that has this OID or name. If none has the name, that is an error only if it `is_needed`.
    pub(super) fn registered(&self, key: Typed, registry: Registry, is_needed: bool) -> Typed {
        let (args, result) = (
            vec![key, Typed::boolean(lit(is_needed))],
            SqlType::Reg(registry),
        );
        Typed::new(
            self.builtin_call(library::named(":registered")[0], args, result),
            result,
        )
    }

    pub(super) fn registered_array(&self, keys: Typed, result: SqlType) -> Typed {
        Typed::new(
            self.builtin_call(library::named(":registered_array")[0], vec![keys], result),
            result,
        )
    }
}
