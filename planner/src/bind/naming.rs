//! Gives the names of relations their meaning, in a statement or in stored SQL.
//!
//! Stored SQL has a record of what each name in it stood for, so that it keeps its meaning when
//! relations and columns are renamed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use covey_sql::ast::ObjectName;
use covey_sql::error::Result;
use covey_storage::catalog::{Binding, StoredSql};
use covey_storage::ids::{ColumnId, ObjectId};

use super::expr::{Typed, Untyped};
use super::fixed_literals::Reading;
use super::mode::Mode;
use super::{Binder, Bound, Relation};
use crate::plan::build;

/// How the names of relations get their meaning.
#[derive(Clone)]
pub(super) enum Naming {
    /// The text is the statement's own, and its names are looked for on the search path.
    Current,
    /// The text is to be stored. Its names are looked for on the search path, and recorded.
    Recorded,
    /// The text was stored with these bindings.
    Stored(Arc<BTreeMap<String, Binding>>),
}

impl Naming {
    pub(super) fn stored(sql: &StoredSql) -> Self {
        Self::Stored(Arc::new(sql.relations.clone()))
    }

    pub(super) fn is_current(&self) -> bool {
        matches!(self, Self::Current)
    }
}

/// What binding has found in a text that is stored, or is to be.
#[derive(Default)]
pub(super) struct TextRecord {
    /// In a text that is to be stored, each name of a relation gets a binding.
    pub(super) relations: BTreeMap<String, Binding>,
    /// The columns of those relations, by their ids in the plan.
    columns: HashMap<String, RecordedColumn>,
    /// The names by which a stored text has read relations.
    pub(super) mentioned: Vec<ObjectName>,
    pub(super) readings: Vec<Reading>,
}

struct RecordedColumn {
    binding_key: String,
    id: ColumnId,
}

/// The rows of a relation, with the id that the relation has for each of their columns.
pub(super) struct RelationRows {
    pub(super) bound: Bound,
    pub(super) ids: Vec<ColumnId>,
}

impl RelationRows {
    pub(super) fn position_of(&self, id: ColumnId) -> Option<usize> {
        self.ids.iter().position(|&candidate| candidate == id)
    }
}

/// Gives the key that a name has in [`StoredSql::relations`].
pub(super) fn binding_key(name: &ObjectName) -> String {
    name.to_string()
}

pub(super) fn new_binding(object: ObjectId) -> Binding {
    Binding {
        object,
        columns: Vec::new(),
        used: BTreeSet::new(),
    }
}

impl TextRecord {
    fn add_relation(&mut self, name: &ObjectName, object: ObjectId) {
        self.relations
            .entry(binding_key(name))
            .or_insert(new_binding(object));
    }

    fn add_columns(&mut self, name: &ObjectName, rows: &RelationRows) {
        let key = binding_key(name);
        let mut names = Vec::new();
        for (&id, output) in rows.ids.iter().zip(&rows.bound.columns) {
            let column = RecordedColumn {
                binding_key: key.clone(),
                id,
            };
            self.columns.insert(output.id.clone(), column);
            names.push((id, output.name.clone()));
        }
        if let Some(binding) = self.relations.get_mut(&key) {
            binding.columns = names;
        }
    }

    pub(super) fn note_use(&mut self, column_id: &str) {
        if let Some(column) = self.columns.get(column_id)
            && let Some(binding) = self.relations.get_mut(&column.binding_key)
        {
            binding.used.insert(column.id);
        }
    }
}

impl Binder<'_> {
    /// Binds a text that sees no column and no `WITH` query of the statement around it.
    pub(super) fn in_separate_text<T>(
        &mut self,
        naming: Naming,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, TextRecord)> {
        let mode = Mode {
            is_defining: self.mode().is_defining || matches!(naming, Naming::Recorded),
            naming,
            ..self.mode().clone()
        };
        let outer_scopes = std::mem::take(&mut self.scopes);
        let outer_ctes = std::mem::take(&mut self.ctes);
        let outer_record = std::mem::take(&mut self.text_record);
        let bound = self.in_mode(mode, bind);
        self.scopes = outer_scopes;
        self.ctes = outer_ctes;
        let record = std::mem::replace(&mut self.text_record, outer_record);
        Ok((bound?, record))
    }

    pub(super) fn look_up(&mut self, name: &ObjectName) -> Result<Relation> {
        match &self.mode().naming {
            Naming::Current => self.context.relation(name),
            Naming::Recorded => {
                let relation = self.context.relation(name)?;
                if let Relation::Stored(object) = &relation {
                    self.text_record.add_relation(name, object.id);
                }
                Ok(relation)
            }
            Naming::Stored(bindings) => match self.bound_relation(bindings, name) {
                Some(relation) => Ok(relation),
                None => self.context.relation(name),
            },
        }
    }

    /// Finds what a name stood for when its text was stored. A system table has no binding.
    fn bound_relation(
        &self,
        bindings: &BTreeMap<String, Binding>,
        name: &ObjectName,
    ) -> Option<Relation> {
        let Some(binding) = bindings.get(&binding_key(name)) else {
            return self.context.system_relation(&name.parts);
        };
        let object = self.context.catalog.objects().get(binding.object)?;
        Some(Relation::Stored(object.clone()))
    }

    /// Gives a relation's rows the columns that the text knows it to have, by this name.
    pub(super) fn rows_as_named(
        &mut self,
        name: &ObjectName,
        rows: RelationRows,
    ) -> Result<RelationRows> {
        match self.mode().naming.clone() {
            Naming::Current => Ok(rows),
            Naming::Recorded => {
                self.text_record.add_columns(name, &rows);
                Ok(rows)
            }
            Naming::Stored(bindings) => {
                self.text_record.mentioned.push(name.clone());
                match bindings.get(&binding_key(name)) {
                    Some(binding) => self.with_former_columns(rows, binding),
                    None => Ok(rows),
                }
            }
        }
    }

    fn with_former_columns(
        &mut self,
        rows: RelationRows,
        binding: &Binding,
    ) -> Result<RelationRows> {
        let mut values = Vec::new();
        let mut ids = Vec::new();
        for (id, name) in &binding.columns {
            let value = match rows.position_of(*id) {
                Some(position) => rows.bound.columns[position].typed(),
                // A column that has been dropped was not used, but keeps its position.
                None => Typed::unknown(Untyped::Null),
            };
            values.push((name.clone(), value));
            ids.push(*id);
        }
        let (exprs, columns) = self.name_all(values);
        let plan = build::project(rows.bound.plan, exprs)?;
        Ok(RelationRows {
            bound: Bound { plan, columns },
            ids,
        })
    }
}
