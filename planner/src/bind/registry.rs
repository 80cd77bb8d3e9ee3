//! Calls of the functions that read the catalog or the session as they run.

use std::sync::Arc;

use covey_storage::values::Registry;
use datafusion::logical_expr::lit;

use super::Binder;
use super::expr::Typed;
use crate::functions::library::{self, Builtin, Parameter};
use crate::pg_catalog::Viewpoint;
use crate::types::datetime::ZoneRules;
use crate::types::{SqlType, Style};

impl Binder<'_> {
    /// Stored SQL and prepared statements have a style of their own, but follow the same rules as everything else.
    pub(super) fn zone_rules(&self) -> ZoneRules {
        ZoneRules::of(self.context.catalog).unwrap_or(ZoneRules::BUNDLED)
    }

    pub(super) fn viewpoint(&self) -> Arc<Viewpoint> {
        self.viewpoint
            .get_or_init(|| Viewpoint::publish(self.context))
            .clone()
    }

    pub(crate) fn reads_session(&self) -> bool {
        self.viewpoint.get().is_some()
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
            .then(|| self.viewpoint().backend.pid);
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
