//! Checks a statement's privileges as it is bound, which is at each execution.

use std::collections::{BTreeSet, HashMap, HashSet};

use covey_exec::functions::has_effect;
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use covey_storage::catalog::Privilege;
use covey_storage::ids::{ColumnId, ObjectId};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::Binder;
use super::scope::Output;
use crate::plan::expr::{evaluate, name_of};
use crate::rights::Rights;

/// The columns whose use matters.
#[derive(Default)]
pub(super) struct Watched {
    /// Those of the table that a statement changes. It needs `SELECT` only if it reads one.
    columns: HashSet<String>,
    pub(super) is_read: bool,
    /// Those of the relations that a query of the past names. It fails if it uses one whose name was another's then.
    in_past: HashMap<String, PastName>,
    pub(super) used_in_past: BTreeSet<PastName>,
}

/// A name that a query of the past has looked for: a column's in a relation, a relation's in a schema, or a schema's.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PastName {
    pub parent: ObjectId,
    pub name: String,
    /// The id of what it found. `None` if the search went on elsewhere.
    pub holder: Option<u64>,
}

impl Watched {
    pub(super) fn add(&mut self, columns: &[Output]) {
        self.columns
            .extend(columns.iter().map(|column| column.id.clone()));
    }

    /// `outputs` hold the values of the relation's columns, which have these ids.
    pub(super) fn add_past(&mut self, relation: ObjectId, outputs: &[Output], ids: &[ColumnId]) {
        for (output, id) in outputs.iter().zip(ids) {
            let name = PastName {
                parent: relation,
                name: output.name.clone(),
                holder: Some(id.0.into()),
            };
            self.in_past.insert(output.id.clone(), name);
        }
    }

    /// None of these columns has the name now, but one of their relations may have had it.
    pub(super) fn note_missing(&mut self, name: &str, columns: &[Output]) {
        for column in columns
            .iter()
            .filter_map(|output| self.in_past.get(&output.id))
        {
            self.used_in_past.insert(PastName {
                parent: column.parent,
                name: name.into(),
                holder: None,
            });
        }
    }

    pub(super) fn note_use(&mut self, value: &Expr) {
        if let Some(name) = name_of(value) {
            self.is_read |= self.columns.contains(name);
            self.used_in_past.extend(self.in_past.get(name).cloned());
        }
    }
}

impl Binder<'_> {
    /// `None` where nothing will be run: in a statement that is only described, and in a definition that is being stored.
    pub(super) fn checked_rights(&self) -> Option<&Rights> {
        let is_exempt = self.is_describing() || self.is_defining;
        (!is_exempt).then(|| self.acting.as_ref().unwrap_or(self.context.rights))
    }

    /// Any one of the privileges will do.
    pub(super) fn require(&self, privileges: &[Privilege], object: ObjectId) -> Result<()> {
        self.checked_rights()
            .map_or(Ok(()), |rights| rights.check(privileges, object))
    }

    /// Works out a constant. Where rights are not checked, one that has an effect is taken for NULL.
    pub(super) fn value_now(&self, expr: &Expr, sql_type: SqlType) -> Result<ScalarValue> {
        match self.checked_rights() {
            None if has_effect(expr) => Ok(ScalarValue::try_from(sql_type.arrow())?),
            _ => evaluate(expr),
        }
    }

    /// A view reads what its owner may.
    pub(super) fn as_owner<T>(
        &mut self,
        owner: ObjectId,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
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
