//! A table's definition while a statement makes or changes it.

use std::sync::Arc;

use covey_planner::bind::column_positions;
use covey_sql::error::{Result, SqlState, bail};
use covey_storage::catalog::{Constraint, Object, ObjectKind, Rule, TableDefinition};
use covey_storage::ids::{ColumnId, ObjectId};

use super::lookup::{column_position, object_to_change};
use crate::context::StatementContext;
use crate::naming::unused_name;

/// A private copy of a table. Nothing sees its changes until [`Draft::to_object`] is staged.
pub(super) struct Draft {
    pub(super) id: ObjectId,
    pub(super) schema: ObjectId,
    pub(super) name: String,
    /// The object that the draft was made from, which has the table's owner, grants and comments.
    pub(super) base: Object,
    pub(super) definition: TableDefinition,
}

impl Draft {
    /// Makes a draft of an object, which must be a table.
    pub(super) fn of(object: &Object) -> Result<Self> {
        let Some(definition) = object.definition() else {
            bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a table", object.name);
        };
        Ok(Self {
            id: object.id,
            schema: object.parent,
            name: object.name.clone(),
            base: object.clone(),
            definition: TableDefinition::clone(definition),
        })
    }

    /// Makes a draft of a table, which the current user must own.
    pub(super) fn of_owned_table(cx: &mut StatementContext, table: ObjectId) -> Result<Self> {
        let draft = Self::of(&object_to_change(cx, table)?)?;
        cx.rights()?.check_owner(&draft.base)?;
        Ok(draft)
    }

    pub(super) fn to_object(&self) -> Object {
        Object {
            kind: ObjectKind::Table(Arc::new(self.definition.clone())),
            ..self.base.clone()
        }
    }
}

/// Columns.
impl Draft {
    fn column_names(&self) -> impl Iterator<Item = &String> + Clone {
        self.definition.columns.iter().map(|column| &column.name)
    }

    pub(super) fn column_position(&self, name: &str) -> Result<usize> {
        column_position(&self.name, self.column_names(), name)
    }

    pub(super) fn column_id(&self, name: &str) -> Result<ColumnId> {
        let position = self.column_position(name)?;
        Ok(self.definition.columns[position].id)
    }

    /// Gives the ids of these columns. It fails if a name is unknown or repeated.
    pub(super) fn column_ids(&self, names: &[String]) -> Result<Vec<ColumnId>> {
        let columns = &self.definition.columns;
        let positions = column_positions(&self.name, self.column_names(), names)?;
        let ids = positions.into_iter().map(|position| columns[position].id);
        Ok(ids.collect())
    }

    pub(super) fn check_column_name_is_free(&self, name: &str) -> Result<()> {
        if self.column_names().any(|taken| taken == name) {
            bail!(
                DUPLICATE_COLUMN,
                "column \"{name}\" of relation \"{}\" already exists",
                self.name
            );
        }
        Ok(())
    }
}

/// Constraints, which include indexes.
impl Draft {
    pub(super) fn primary_key(&self) -> Option<Vec<ColumnId>> {
        let mut keys = self.definition.unique_keys();
        let (_, key) = keys.find(|(_, key)| key.is_primary)?;
        Some(key.columns.clone())
    }

    pub(super) fn check_no_primary_key(&self) -> Result<()> {
        if self.primary_key().is_some() {
            bail!(
                INVALID_TABLE_DEFINITION,
                "multiple primary keys for table \"{}\" are not allowed",
                self.name
            );
        }
        Ok(())
    }

    fn has_constraint(&self, name: &str) -> bool {
        let constraints = &self.definition.constraints;
        constraints.iter().any(|constraint| constraint.name == name)
    }

    pub(super) fn constraint_position(&self, name: &str) -> Result<usize> {
        let mut constraints = self.definition.constraints.iter();
        let position = constraints.position(|constraint| constraint.name == name);
        position.ok_or_else(|| {
            SqlState::UNDEFINED_OBJECT.error(format!(
                "constraint \"{name}\" of relation \"{}\" does not exist",
                self.name
            ))
        })
    }

    pub(super) fn check_constraint_name_is_free(&self, name: &str) -> Result<()> {
        if self.has_constraint(name) {
            bail!(
                DUPLICATE_OBJECT,
                "constraint \"{name}\" for relation \"{}\" already exists",
                self.name
            );
        }
        Ok(())
    }

    /// Adds a constraint, and gives its name. With no name given, it gets one of PostgreSQL's form.
    pub(super) fn add_constraint(&mut self, name: Option<&str>, rule: Rule) -> Result<String> {
        let name = match name {
            Some(name) => name.to_owned(),
            None => self.default_constraint_name(&rule),
        };
        self.check_constraint_name_is_free(&name)?;
        self.definition.constraints.push(Constraint {
            name: name.clone(),
            rule,
        });
        Ok(name)
    }

    /// Makes a name such as `sale_pkey` or `sale_price_check`.
    fn default_constraint_name(&self, rule: &Rule) -> String {
        let suffix = match rule {
            Rule::Unique(key) if key.is_primary => "pkey",
            Rule::Unique(_) => "key",
            Rule::Check(_) => "check",
            Rule::Index { .. } => "idx",
            Rule::ForeignKey { .. } => "fkey",
        };
        let names_columns = match rule {
            Rule::Unique(key) => !key.is_primary,
            Rule::Check(check) => check.columns.len() == 1,
            Rule::Index { .. } | Rule::ForeignKey { .. } => true,
        };
        let mut stem = self.name.clone();
        if names_columns {
            for position in self.definition.positions(&rule.columns()) {
                stem.push('_');
                stem.push_str(&self.definition.columns[position].name);
            }
        }
        unused_name(&stem, suffix, |name| self.has_constraint(name))
    }
}
