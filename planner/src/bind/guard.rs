//! Checks a statement's privileges as it is bound, which is at each execution.

use std::collections::HashSet;

use covey_storage::catalog::Privilege;
use covey_storage::ids::ObjectId;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::Binder;
use super::scope::Output;
use super::stored::Naming;
use crate::access::Rights;
use crate::error::Result;
use crate::functions::has_effect;
use crate::plan::expr::{evaluate, name_of};
use crate::types::SqlType;

/// The columns of the table that a statement changes. It needs `SELECT` only if it reads one.
#[derive(Default)]
pub(super) struct Watched {
    columns: HashSet<String>,
    pub(super) is_read: bool,
}

impl Watched {
    pub(super) fn add(&mut self, columns: &[Output]) {
        self.columns.extend(columns.iter().map(|column| column.id.clone()));
    }

    pub(super) fn note_use(&mut self, value: &Expr) {
        self.is_read |= name_of(value).is_some_and(|name| self.columns.contains(name));
    }
}

impl Binder<'_> {
    /// `None` where nothing will be run: in a statement that is only described, and in a definition that is being stored.
    pub(super) fn checked_rights(&self) -> Option<&Rights> {
        let is_exempt = self.is_describing() || matches!(self.naming, Naming::Recorded { .. });
        (!is_exempt).then(|| self.acting.as_ref().unwrap_or(self.context.rights))
    }

    /// Any one of the privileges will do.
    pub(super) fn require(&self, privileges: &[Privilege], object: ObjectId) -> Result<()> {
        self.checked_rights().map_or(Ok(()), |rights| rights.check(privileges, object))
    }

    /// Works out a constant. Where rights are not checked, one that has an effect is taken for NULL.
    pub(super) fn value_now(&self, expr: &Expr, sql_type: SqlType) -> Result<ScalarValue> {
        match self.checked_rights() {
            None if has_effect(expr) => Ok(ScalarValue::try_from(sql_type.arrow())?),
            _ => evaluate(expr),
        }
    }

    /// A view reads what its owner may.
    pub(super) fn as_owner<T>(&mut self, owner: ObjectId, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.acting.replace(self.context.rights.of(Some(owner)));
        let bound = bind(self);
        self.acting = outer;
        bound
    }

    pub(super) fn note_use(&mut self, value: &Expr) {
        self.naming.note_use(value);
        self.watched.note_use(value);
    }
}
