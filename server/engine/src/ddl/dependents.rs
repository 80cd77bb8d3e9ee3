//! Works out what else must go, or change, when something is dropped.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use covey_planner::bind::{Context, view_needs_primary_key};
use covey_sql::error::Result;
use covey_storage::catalog::{Constraint, Object, ObjectKind, Objects, Rule, StoredSql};
use covey_storage::ids::{ColumnId, ObjectId};

use super::constraint::is_key_on;
use super::draft::Draft;
use crate::context::StatementContext;

/// What a statement drops: whole objects, and at most one part of a table.
pub(super) struct DropSet {
    objects: BTreeSet<ObjectId>,
    part: Option<TablePart>,
}

enum TablePart {
    Column { table: ObjectId, column: ColumnId },
    Constraint { table: ObjectId, name: String },
}

/// All that follows from a [`DropSet`].
pub(super) struct DropPlan {
    /// The objects to drop, which include those that depend on the set.
    pub(super) objects: BTreeSet<ObjectId>,
    /// The table whose column is dropped, as it will be.
    pub(super) table_without_column: Option<Object>,
    /// The other tables that stay but lose a constraint or a default, as they will be.
    pub(super) altered_tables: Vec<Object>,
    pub(super) dependents: Vec<Dependent>,
}

/// Something that goes only with `CASCADE`, and that the user is told of.
pub(super) enum Dependent {
    Object { noun: &'static str, name: String },
    Constraint { table: String, name: String },
    Default { table: String, column: String },
    Projection(String),
}

impl Dependent {
    fn object(object: &Object) -> Self {
        Self::Object {
            noun: object.noun(),
            name: object.name.clone(),
        }
    }
}

impl fmt::Display for Dependent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object { noun, name } => write!(f, "{noun} {name}"),
            Self::Constraint { table, name } => write!(f, "constraint {name} on table {table}"),
            Self::Default { table, column } => {
                write!(f, "default value for column {column} of table {table}")
            }
            Self::Projection(name) => write!(f, "projection {name}"),
        }
    }
}

impl DropSet {
    pub(super) fn of_objects(objects: BTreeSet<ObjectId>) -> Self {
        Self {
            objects,
            part: None,
        }
    }

    pub(super) fn of_column(table: ObjectId, column: ColumnId) -> Self {
        Self {
            objects: BTreeSet::new(),
            part: Some(TablePart::Column { table, column }),
        }
    }

    pub(super) fn of_constraint(table: ObjectId, name: &str) -> Self {
        let name = name.to_owned();
        Self {
            objects: BTreeSet::new(),
            part: Some(TablePart::Constraint { table, name }),
        }
    }

    pub(super) fn into_plan(mut self, cx: &mut StatementContext) -> Result<DropPlan> {
        let catalog = cx.catalog()?;
        let objects = catalog.objects();
        let mut dependents = Vec::new();
        for view in self.views_needing_primary_key(cx)? {
            self.objects.insert(view.id);
            dependents.push(Dependent::object(&view));
        }
        self.add_dependent_objects(objects, &mut dependents);

        let mut table_without_column = None;
        let mut altered_tables = Vec::new();
        for object in objects.all() {
            if self.objects.contains(&object.id) {
                continue;
            }
            let Some(table) = self.alter_table(objects, object, &mut dependents) else {
                continue;
            };
            if self.dropped_column_of(table.id).is_some() {
                table_without_column = Some(table);
            } else {
                altered_tables.push(table);
            }
        }
        Ok(DropPlan {
            objects: self.objects,
            table_without_column,
            altered_tables,
            dependents,
        })
    }
}

/// What the set contains.
impl DropSet {
    fn dropped_column_of(&self, relation: ObjectId) -> Option<ColumnId> {
        match self.part {
            Some(TablePart::Column { table, column }) if table == relation => Some(column),
            _ => None,
        }
    }

    /// Whether a relation is dropped, or one of these columns of it.
    fn drops_any(&self, relation: ObjectId, columns: &[ColumnId]) -> bool {
        let dropped_column = self.dropped_column_of(relation);
        self.objects.contains(&relation)
            || dropped_column.is_some_and(|column| columns.contains(&column))
    }

    /// Whether a constraint is dropped, by name or along with its table or one of its columns.
    fn drops_constraint(&self, relation: ObjectId, constraint: &Constraint) -> bool {
        let is_named = match &self.part {
            Some(TablePart::Constraint { table, name }) => {
                *table == relation && *name == constraint.name
            }
            _ => false,
        };
        is_named || self.drops_any(relation, &constraint.rule.columns())
    }

    fn drops_relation_named_in(&self, sql: &StoredSql) -> bool {
        let mut bindings = sql.relations.values();
        bindings.any(|binding| self.objects.contains(&binding.object))
    }
}

/// The objects that must go too.
impl DropSet {
    /// Finds the views that would not bind without the primary key that is dropped, if one is.
    fn views_needing_primary_key(&self, cx: &mut StatementContext) -> Result<Vec<Arc<Object>>> {
        let Some(TablePart::Constraint { table, name }) = &self.part else {
            return Ok(Vec::new());
        };
        let table = cx.table(*table)?;
        let mut keys = table.definition.unique_keys();
        if !keys.any(|(key_name, key)| key_name == name && key.is_primary) {
            return Ok(Vec::new());
        }
        cx.with_context(|context| {
            let all = context.catalog.objects().all();
            let views = all.filter(|object| needs_primary_key(context, object, table.id));
            Ok(views.cloned().collect())
        })
    }

    /// Adds every object that cannot stay without the set, however indirectly.
    fn add_dependent_objects(&mut self, objects: &Objects, dependents: &mut Vec<Dependent>) {
        loop {
            let count_before = self.objects.len();
            for object in objects.all() {
                if self.objects.contains(&object.id) {
                    continue;
                }
                if self.drops_owner_of(object) || self.drops_database_of(objects, object) {
                    // Such an object needs no `CASCADE`.
                    self.objects.insert(object.id);
                } else if self.objects.contains(&object.parent) || self.breaks_view(object) {
                    self.objects.insert(object.id);
                    dependents.push(Dependent::object(object));
                }
            }
            if self.objects.len() == count_before {
                return;
            }
        }
    }

    /// Whether the object is a sequence whose table or column is dropped.
    fn drops_owner_of(&self, object: &Object) -> bool {
        let ObjectKind::Sequence(sequence) = &object.kind else {
            return false;
        };
        let owner = sequence.owner;
        owner.is_some_and(|(table, column)| self.drops_any(table, &[column]))
    }

    /// Whether the object's parent is dropped, and is a database or a schema of a dropped one.
    fn drops_database_of(&self, objects: &Objects, object: &Object) -> bool {
        if !self.objects.contains(&object.parent) {
            return false;
        }
        objects.get(object.parent).is_some_and(|parent| {
            parent.kind == ObjectKind::Database || self.objects.contains(&parent.parent)
        })
    }

    /// Whether the object is a view that reads a dropped relation or column.
    fn breaks_view(&self, object: &Object) -> bool {
        if !matches!(object.kind, ObjectKind::View(_)) {
            return false;
        }
        let mut dependencies = object.dependencies().into_iter();
        dependencies.any(|(relation, columns)| self.drops_any(relation, &columns))
    }
}

/// The tables that stay, but lose something.
impl DropSet {
    /// Gives a table as it will be, or `None` if the object is no table or does not change.
    fn alter_table(
        &self,
        objects: &Objects,
        object: &Object,
        dependents: &mut Vec<Dependent>,
    ) -> Option<Object> {
        let mut draft = Draft::of(object).ok()?;
        let dropped_column = self.dropped_column_of(draft.id);
        self.remove_constraints(objects, &mut draft, dependents);
        let columns = &mut draft.definition.columns;
        columns.retain(|column| Some(column.id) != dropped_column);
        self.remove_defaults(&mut draft, dependents);
        if let Some(column) = dropped_column {
            remove_from_projections(&mut draft, column, dependents);
        }
        let altered = draft.to_object();
        (altered != *object).then_some(altered)
    }

    fn remove_constraints(
        &self,
        objects: &Objects,
        draft: &mut Draft,
        dependents: &mut Vec<Dependent>,
    ) {
        for constraint in std::mem::take(&mut draft.definition.constraints) {
            if self.drops_constraint(draft.id, &constraint) {
                continue;
            }
            if self.breaks_rule(objects, &constraint.rule) {
                dependents.push(Dependent::Constraint {
                    table: draft.name.clone(),
                    name: constraint.name,
                });
            } else {
                draft.definition.constraints.push(constraint);
            }
        }
    }

    /// Whether a rule loses what it refers to. A foreign key does once no key is left to match it.
    fn breaks_rule(&self, objects: &Objects, rule: &Rule) -> bool {
        let Rule::ForeignKey {
            table, referenced, ..
        } = rule
        else {
            let sql = rule.sql();
            return sql.is_some_and(|sql| self.drops_relation_named_in(sql));
        };
        let Some(definition) = objects.get(*table).and_then(|object| object.definition()) else {
            return true;
        };
        for constraint in &definition.constraints {
            if let Some(key) = constraint.rule.key()
                && is_key_on(key, referenced)
                && !self.drops_constraint(*table, constraint)
            {
                return false;
            }
        }
        true
    }

    /// Removes the defaults that name a dropped relation, such as a sequence.
    fn remove_defaults(&self, draft: &mut Draft, dependents: &mut Vec<Dependent>) {
        for column in &mut draft.definition.columns {
            if let Some(default) = &column.default
                && self.drops_relation_named_in(default)
            {
                column.default = None;
                column.identity = None;
                dependents.push(Dependent::Default {
                    table: draft.name.clone(),
                    column: column.name.clone(),
                });
            }
        }
    }
}

/// Whether the object is a view that binds only as long as the table has its primary key.
fn needs_primary_key(context: Context, object: &Object, table: ObjectId) -> bool {
    let ObjectKind::View(view) = &object.kind else {
        return false;
    };
    view.query.names(table) && view_needs_primary_key(context, view, table)
}

/// Takes a column out of a table's projections, and drops those that have no meaning without it.
/// The superprojection stays sorted on the columns before it.
fn remove_from_projections(draft: &mut Draft, column: ColumnId, dependents: &mut Vec<Dependent>) {
    let definition = &mut draft.definition;
    for mut derived in std::mem::take(&mut definition.derived) {
        if derived.depends_on(column) {
            dependents.push(Dependent::Projection(derived.projection.name));
        } else {
            derived.columns.retain(|&id| id != column);
            definition.derived.push(derived);
        }
    }
    let order_by = &mut definition.superprojection.order_by;
    if let Some(position) = order_by.iter().position(|&id| id == column) {
        order_by.truncate(position);
    }
}
