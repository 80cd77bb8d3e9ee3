//! Drops objects, columns and constraints, and finds what depends on them.

use std::collections::BTreeSet;
use std::sync::Arc;

use covey_planner::bind::{Binder, Parameters};
use covey_sql::ast::{Noun, ObjectName};
use covey_sql::error::{Result, SqlState};
use covey_storage::catalog::{
    Change, Constraint, Object, ObjectKind, Objects, Rule, Sequence, StoredSql,
};
use covey_storage::ids::{ColumnId, ObjectId};
use itertools::Itertools;

use super::alter::check_not_in_use;
use super::constraint::is_same_set;
use super::find_object;
use super::table::Draft;
use crate::context::StatementContext;

/// How many dependents a message lists.
pub(super) const MAX_LISTED: usize = 100;

/// What is to go.
#[derive(Default)]
pub(super) struct Doomed {
    pub(super) objects: BTreeSet<ObjectId>,
    pub(super) column: Option<(ObjectId, ColumnId)>,
    pub(super) constraint: Option<(ObjectId, String)>,
}

impl Doomed {
    fn includes(&self, object: ObjectId, columns: &[ColumnId]) -> bool {
        self.objects.contains(&object)
            || self
                .column
                .is_some_and(|(table, column)| table == object && columns.contains(&column))
    }

    fn takes_constraint(&self, table: ObjectId, constraint: &Constraint) -> bool {
        self.includes(table, &constraint.rule.columns())
            || self
                .constraint
                .as_ref()
                .is_some_and(|(own, name)| *own == table && *name == constraint.name)
    }

    /// Adds the objects that cannot stay without these. Gives the names of those that do not simply go with them.
    fn spread(&mut self, objects: &Objects) -> Vec<String> {
        let mut dependents = Vec::new();
        loop {
            let count = self.objects.len();
            for object in objects.all() {
                let is_owned = matches!(object.kind, ObjectKind::Sequence(Sequence { owner: Some((table, column)), .. }) if self.includes(table, &[column]));
                let is_held = self.objects.contains(&object.parent);
                let is_in_database = || {
                    objects.get(object.parent).is_some_and(|parent| {
                        parent.kind == ObjectKind::Database || self.objects.contains(&parent.parent)
                    })
                };
                let is_broken = matches!(object.kind, ObjectKind::View(_))
                    && object
                        .dependencies()
                        .iter()
                        .any(|(id, columns)| self.includes(*id, columns));
                let is_implied = is_owned || is_held && is_in_database();
                if (is_owned || is_held || is_broken)
                    && self.objects.insert(object.id)
                    && !is_implied
                {
                    dependents.push(format!("{} {}", object.noun(), object.name));
                }
            }
            if self.objects.len() == count {
                return dependents;
            }
        }
    }

    fn is_named_in(&self, sql: &StoredSql) -> bool {
        sql.relations
            .values()
            .any(|binding| self.objects.contains(&binding.object))
    }

    /// Whether a rule loses what it refers to.
    fn breaks(&self, objects: &Objects, rule: &Rule) -> bool {
        let Rule::ForeignKey {
            table, referenced, ..
        } = rule
        else {
            return rule.sql().is_some_and(|sql| self.is_named_in(sql));
        };
        let Some(ObjectKind::Table(other)) = objects.get(*table).map(|object| &object.kind) else {
            return true;
        };
        let is_its_key = |constraint: &&Constraint| {
            constraint
                .rule
                .key()
                .is_some_and(|key| is_same_set(&key.columns, referenced))
        };
        other
            .constraints
            .iter()
            .filter(is_its_key)
            .all(|key| self.takes_constraint(*table, key))
    }

    /// A table without what goes, if it has any such. Adds the names of the parts that depend on other things.
    fn trim(
        &self,
        objects: &Objects,
        table: &Object,
        dependents: &mut Vec<String>,
    ) -> Option<Object> {
        let mut draft = Draft::of(table).ok()?;
        let (definition, name) = (&mut draft.definition, &table.name);
        definition
            .constraints
            .retain(|constraint| !self.takes_constraint(table.id, constraint));
        let broken = definition
            .constraints
            .extract_if(.., |constraint| self.breaks(objects, &constraint.rule));
        dependents.extend(
            broken.map(|constraint| format!("constraint {} on table {name}", constraint.name)),
        );
        definition
            .columns
            .retain(|column| !self.includes(table.id, &[column.id]));
        for column in &mut definition.columns {
            if column
                .default
                .take_if(|default| self.is_named_in(default))
                .is_some()
            {
                column.identity = None;
                dependents.push(format!(
                    "default value for column {} of table {name}",
                    column.name
                ));
            }
        }
        if let Some((_, column)) = self.column.filter(|&(own, _)| own == table.id) {
            let broken = definition
                .derived
                .extract_if(.., |derived| derived.rests_on(column));
            dependents
                .extend(broken.map(|derived| format!("projection {}", derived.projection.name)));
            definition
                .derived
                .iter_mut()
                .for_each(|derived| derived.columns.retain(|&id| id != column));
        }
        let order_by = &mut definition.superprojection.order_by;
        order_by.truncate(
            order_by
                .iter()
                .take_while(|&&column| !self.includes(table.id, &[column]))
                .count(),
        );
        Some(draft.object()).filter(|trimmed| trimmed != table)
    }
}

pub(super) fn drop_named(
    cx: &mut StatementContext,
    noun: Noun,
    names: &[ObjectName],
    if_exists: bool,
    cascades: bool,
) -> Result<()> {
    let found: Vec<_> = names
        .iter()
        .map(|name| find_object(cx, noun, name, if_exists, false))
        .flatten_ok()
        .try_collect()?;
    let rights = cx.rights()?;
    let is_in_own_schema = |object: &&Object| noun != Noun::Schema && rights.owns(object.parent);
    found
        .iter()
        .filter(|object| !is_in_own_schema(object))
        .try_for_each(|object| rights.check_owner(object))?;
    found
        .iter()
        .filter(|_| noun == Noun::Database)
        .try_for_each(|database| check_not_in_use(cx, database, "drop"))?;
    drop_objects(cx, found.iter().map(|object| object.id).collect(), cascades)
}

pub(super) fn drop_objects(
    cx: &mut StatementContext,
    objects: BTreeSet<ObjectId>,
    cascades: bool,
) -> Result<()> {
    let catalog = cx.catalog()?;
    let named: Vec<_> = objects
        .iter()
        .filter_map(|&id| catalog.objects().get(id))
        .map(|object| format!("{} {}", object.noun(), object.name))
        .collect();
    if named.is_empty() {
        Ok(())
    } else {
        remove_objects(
            cx,
            Doomed {
                objects,
                ..Doomed::default()
            },
            &named.join(", "),
            cascades,
        )
    }
}

/// Those that would not bind without a primary key that is to go.
fn views_needing_key(cx: &mut StatementContext, doomed: &Doomed) -> Result<Vec<Arc<Object>>> {
    let Some((table, name)) = &doomed.constraint else {
        return Ok(Vec::new());
    };
    if !cx
        .table(*table)?
        .definition
        .unique_keys()
        .any(|(own, key)| own == name && key.is_primary)
    {
        return Ok(Vec::new());
    }
    cx.with_context(|context| {
        let needs_key = |object: &&Arc<Object>| match &object.kind {
            ObjectKind::View(view) if view.query.names(*table) => {
                Binder::new(context, Parameters::Described(Vec::new()))
                    .needs_primary_key(view, *table)
            }
            _ => false,
        };
        Ok(context
            .catalog
            .objects()
            .all()
            .filter(needs_key)
            .cloned()
            .collect())
    })
}

/// `subject` names what the user asked to drop.
pub(super) fn remove_objects(
    cx: &mut StatementContext,
    mut doomed: Doomed,
    subject: &str,
    cascades: bool,
) -> Result<()> {
    let catalog = cx.catalog()?;
    let objects = catalog.objects();
    let mut dependents = Vec::new();
    for view in views_needing_key(cx, &doomed)? {
        doomed.objects.insert(view.id);
        dependents.push(format!("view {}", view.name));
    }
    dependents.extend(doomed.spread(objects));
    let (own, others): (Vec<_>, Vec<_>) = (objects
        .all()
        .filter(|object| !doomed.objects.contains(&object.id)))
    .filter_map(|table| doomed.trim(objects, table, &mut dependents))
    .partition(|trimmed| doomed.column.is_some_and(|(table, _)| table == trimmed.id));

    let listed = |prefix: &str, suffix: &str| {
        dependents
            .iter()
            .take(MAX_LISTED)
            .map(|dependent| format!("{prefix}{dependent}{suffix}"))
            .join("\n")
    };
    let projection = dependents
        .iter()
        .find(|dependent| dependent.starts_with("projection "));
    let cause = projection.map_or("other objects depend on it".into(), |name| {
        format!("{name} depends on it")
    });
    match dependents.len() {
        0 => {}
        _ if !cascades => {
            return Err((SqlState::DEPENDENT_OBJECTS_STILL_EXIST
                .error(format!("cannot drop {subject} because {cause}")))
            .with_detail(listed("", &format!(" depends on {subject}")))
            .with_hint("Use DROP ... CASCADE to drop the dependent objects too."));
        }
        1 => cx.notify(listed("drop cascades to ", "")),
        count => cx.notify_with(
            SqlState::SUCCESSFUL_COMPLETION
                .error(format!("drop cascades to {count} other objects"))
                .with_detail(listed("drop cascades to ", "")),
        ),
    }

    doomed
        .objects
        .iter()
        .try_for_each(|&object| cx.spare_later_rows(object))?;
    // Nothing may depend on what is gone, at any step: a column goes after its views, and before its sequence.
    others
        .into_iter()
        .try_for_each(|trimmed| cx.stage(Change::Alter(trimmed)))?;
    let is_view = |id: &ObjectId| {
        objects
            .get(*id)
            .is_some_and(|object| matches!(object.kind, ObjectKind::View(_)))
    };
    let (first, last): (BTreeSet<_>, _) = doomed
        .objects
        .into_iter()
        .partition(|id| own.is_empty() || is_view(id));
    let drop = |ids: BTreeSet<_>| (!ids.is_empty()).then_some(Change::Drop(ids));
    drop(first)
        .into_iter()
        .chain(own.into_iter().map(Change::Alter))
        .chain(drop(last))
        .try_for_each(|change| cx.stage(change))
}
