//! Checks a statement's privileges as it is bound, which is at each execution.

use std::collections::HashSet;
use std::sync::Arc;

use covey_exec::functions::has_effect;
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use covey_storage::catalog::Privilege;
use covey_storage::ids::ObjectId;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::Binder;
use super::mode::Mode;
use super::scope::Output;
use crate::plan::expr::evaluate;
use crate::rights::Rights;

/// The columns of the table that a statement changes. The statement needs `SELECT` on that table
/// only if it reads one of them.
#[derive(Default)]
pub(super) struct TargetColumns {
    ids: HashSet<String>,
    is_any_read: bool,
}

impl TargetColumns {
    pub(super) fn add(&mut self, outputs: &[Output]) {
        let ids = outputs.iter().map(|output| output.id.clone());
        self.ids.extend(ids);
    }

    pub(super) fn note_use(&mut self, column_id: &str) {
        self.is_any_read |= self.ids.contains(column_id);
    }

    pub(super) fn is_any_read(&self) -> bool {
        self.is_any_read
    }
}

impl Binder<'_> {
    /// Gives the rights in force. There are none to check where nothing will be run: in a statement
    /// that is only described, and in a definition that is being stored.
    pub(super) fn checked_rights(&self) -> Option<&Rights> {
        let mode = self.mode();
        if self.is_describing() || mode.is_defining {
            return None;
        }
        Some(mode.owner_rights.as_deref().unwrap_or(self.context.rights))
    }

    pub(super) fn require(&self, privilege: Privilege, object: ObjectId) -> Result<()> {
        match self.checked_rights() {
            Some(rights) => rights.check(&[privilege], object),
            None => Ok(()),
        }
    }

    /// Evaluates a constant. Where rights are not checked, a constant that has an effect is taken
    /// for NULL.
    pub(super) fn evaluate_constant(&self, expr: &Expr, sql_type: SqlType) -> Result<ScalarValue> {
        if self.checked_rights().is_none() && has_effect(expr) {
            return Ok(ScalarValue::try_from(sql_type.arrow())?);
        }
        evaluate(expr)
    }

    /// Binds the query of a view, which may read what its owner may.
    pub(super) fn as_owner<T>(
        &mut self,
        owner: ObjectId,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mode = Mode {
            owner_rights: Some(Arc::new(self.context.rights.for_role(Some(owner)))),
            ..self.mode().clone()
        };
        self.in_mode(mode, bind)
    }
}
