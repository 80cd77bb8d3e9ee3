//! Drops objects, columns and constraints, and with `CASCADE` whatever depends on them.

use std::collections::BTreeSet;

use covey_sql::ast::{Noun, ObjectName};
use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::{Change, ObjectKind};
use covey_storage::ids::ObjectId;
use itertools::Itertools;

use super::database::check_not_in_use;
use super::dependents::{Dependent, DropPlan, DropSet};
use super::lookup::{TableMeans, find_object_or_skip};
use crate::context::StatementContext;

/// A message lists at most this many dependents.
pub(super) const MAX_LISTED_DEPENDENTS: usize = 100;

/// What a drop does if other things depend on its subject.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DropBehavior {
    /// The statement fails.
    Restrict,
    /// The dependents are dropped too.
    Cascade,
}

impl DropBehavior {
    pub(super) fn of(cascades: bool) -> Self {
        if cascades {
            Self::Cascade
        } else {
            Self::Restrict
        }
    }
}

/// Runs a `DROP` of databases, schemas or relations.
pub(super) fn drop_named(
    cx: &mut StatementContext,
    noun: Noun,
    names: &[ObjectName],
    if_exists: bool,
    behavior: DropBehavior,
) -> Result<()> {
    let mut objects = Vec::new();
    for name in names {
        let found = find_object_or_skip(cx, noun, name, TableMeans::OnlyTable, if_exists)?;
        if let Some(object) = found {
            objects.push(object);
        }
    }
    let rights = cx.rights()?;
    for object in &objects {
        // The owner of a schema may drop whatever is in it.
        let is_in_owned_schema = noun != Noun::Schema && rights.owns(object.parent);
        if !is_in_owned_schema {
            rights.check_owner(object)?;
        }
    }
    if noun == Noun::Database {
        for database in &objects {
            check_not_in_use(cx, database, "drop")?;
        }
    }
    let ids = objects.iter().map(|object| object.id).collect();
    drop_objects(cx, ids, behavior)
}

/// Drops those of the objects that exist. The caller has checked the user's rights.
pub(super) fn drop_objects(
    cx: &mut StatementContext,
    ids: BTreeSet<ObjectId>,
    behavior: DropBehavior,
) -> Result<()> {
    let catalog = cx.catalog()?;
    let mut names = Vec::new();
    for &id in &ids {
        if let Some(object) = catalog.objects().get(id) {
            names.push(format!("{} {}", object.noun(), object.name));
        }
    }
    if names.is_empty() {
        return Ok(());
    }
    drop_with_dependents(cx, DropSet::of_objects(ids), &names.join(", "), behavior)
}

/// Drops a set, and what depends on it if that is allowed. `subject` names the set in messages.
pub(super) fn drop_with_dependents(
    cx: &mut StatementContext,
    dropped: DropSet,
    subject: &str,
    behavior: DropBehavior,
) -> Result<()> {
    let plan = dropped.into_plan(cx)?;
    if !plan.dependents.is_empty() {
        match behavior {
            DropBehavior::Restrict => return Err(dependents_exist(subject, &plan.dependents)),
            DropBehavior::Cascade => notify_of_cascade(cx, &plan.dependents),
        }
    }
    stage_plan(cx, plan)
}

fn dependents_exist(subject: &str, dependents: &[Dependent]) -> Error {
    let projection = dependents
        .iter()
        .find(|dependent| matches!(dependent, Dependent::Projection(_)));
    let cause = match projection {
        Some(projection) => format!("{projection} depends on it"),
        None => "other objects depend on it".to_owned(),
    };
    let detail = list_dependents(dependents, |name| format!("{name} depends on {subject}"));
    SqlState::DEPENDENT_OBJECTS_STILL_EXIST
        .error(format!("cannot drop {subject} because {cause}"))
        .with_detail(detail)
        .with_hint("Use DROP ... CASCADE to drop the dependent objects too.")
}

fn notify_of_cascade(cx: &mut StatementContext, dependents: &[Dependent]) {
    let lines = list_dependents(dependents, |name| format!("drop cascades to {name}"));
    if dependents.len() == 1 {
        cx.notify(lines);
        return;
    }
    let message = format!("drop cascades to {} other objects", dependents.len());
    let notice = SqlState::SUCCESSFUL_COMPLETION.error(message);
    cx.notify_with(notice.with_detail(lines));
}

fn list_dependents(dependents: &[Dependent], line: impl Fn(&Dependent) -> String) -> String {
    let listed = dependents.iter().take(MAX_LISTED_DEPENDENTS);
    listed.map(line).join("\n")
}

/// Stages a plan's changes, in an order in which nothing ever depends on what is gone.
fn stage_plan(cx: &mut StatementContext, plan: DropPlan) -> Result<()> {
    for &id in &plan.objects {
        cx.spare_later_rows(id)?;
    }
    for table in plan.altered_tables {
        cx.stage(Change::Alter(table))?;
    }
    let Some(table) = plan.table_without_column else {
        return stage_drop(cx, plan.objects);
    };
    // A column goes after the views that read it, and before the sequence that it draws from.
    let catalog = cx.catalog()?;
    let (views, others) = plan.objects.into_iter().partition(|&id| {
        let object = catalog.objects().get(id);
        object.is_some_and(|object| matches!(object.kind, ObjectKind::View(_)))
    });
    stage_drop(cx, views)?;
    cx.stage(Change::Alter(table))?;
    stage_drop(cx, others)
}

fn stage_drop(cx: &mut StatementContext, ids: BTreeSet<ObjectId>) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    cx.stage(Change::Drop(ids))
}
