//! Finds the objects and columns that a statement names.

use std::sync::Arc;

use covey_planner::bind::{Context, column_positions};
use covey_sql::ast::{Noun, ObjectName};
use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::Object;
use covey_storage::ids::ObjectId;

use crate::context::StatementContext;

/// What the word `TABLE` may stand for in a statement.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TableMeans {
    OnlyTable,
    /// A view or a sequence may be called a table too, as in `ALTER TABLE` and `GRANT`.
    AnyRelation,
}

/// Gives a copy of an object, for the caller to change and stage.
pub(super) fn object_to_change(cx: &mut StatementContext, id: ObjectId) -> Result<Object> {
    let catalog = cx.catalog()?;
    match catalog.objects().get(id) {
        Some(object) => Ok(Object::clone(object)),
        None => Err(covey_storage::Error::Dropped.into()),
    }
}

/// Gives a copy of the object that has this name, which must exist.
pub(super) fn find_object(
    cx: &mut StatementContext,
    noun: Noun,
    name: &ObjectName,
    table_means: TableMeans,
) -> Result<Object> {
    let found = look_up(cx, noun, name, table_means)?;
    found.ok_or_else(|| no_such_object(noun, name, table_means))
}

/// Does as [`find_object`], but with `if_exists` a missing object brings a notice and `None`.
pub(super) fn find_object_or_skip(
    cx: &mut StatementContext,
    noun: Noun,
    name: &ObjectName,
    table_means: TableMeans,
    if_exists: bool,
) -> Result<Option<Object>> {
    if let Some(object) = look_up(cx, noun, name, table_means)? {
        return Ok(Some(object));
    }
    let missing = no_such_object(noun, name, table_means);
    if !if_exists {
        return Err(missing);
    }
    cx.notify(format!("{missing}, skipping"));
    Ok(None)
}

/// Gives the position of a column among those of a relation.
pub(super) fn column_position<'c>(
    relation: &str,
    column_names: impl Iterator<Item = &'c String> + Clone,
    name: &str,
) -> Result<usize> {
    let positions = column_positions(relation, column_names, &[name.to_owned()])?;
    Ok(positions[0])
}

/// Gives the object that has this name, if any. It fails if the object is of the wrong kind.
fn look_up(
    cx: &mut StatementContext,
    noun: Noun,
    name: &ObjectName,
    table_means: TableMeans,
) -> Result<Option<Object>> {
    let Some(object) = cx.with_context(|context| resolve(context, noun, name))? else {
        return Ok(None);
    };
    let takes_any_relation = noun == Noun::Table && table_means == TableMeans::AnyRelation;
    if object.noun() != noun.word() && !takes_any_relation {
        return Err(SqlState::WRONG_OBJECT_TYPE
            .error(format!("\"{}\" is not a {}", object.name, noun.word()))
            .with_detail(format!("It is a {}.", object.noun())));
    }
    Ok(Some(Arc::unwrap_or_clone(object)))
}

/// Looks for a name in the namespace of this kind of object. All relations share one.
fn resolve(context: Context, noun: Noun, name: &ObjectName) -> Result<Option<Arc<Object>>> {
    let objects = context.catalog.objects();
    match noun {
        Noun::Database => Ok(objects.named(ObjectId::ROOT, name.last()).cloned()),
        Noun::Pool => Ok(objects.named(ObjectId::POOLS, name.last()).cloned()),
        Noun::Schema => match context.schema(name.last()) {
            Ok(schema) => Ok(Some(schema.clone())),
            Err(error) if error.state == SqlState::INVALID_SCHEMA_NAME => Ok(None),
            Err(error) => Err(error),
        },
        Noun::Table | Noun::View | Noun::Sequence => match context.find_relation(name)? {
            Some(relation) => Ok(Some(relation.into_stored()?)),
            None => Ok(None),
        },
    }
}

fn no_such_object(noun: Noun, name: &ObjectName, table_means: TableMeans) -> Error {
    let state = match noun {
        Noun::Database => SqlState::INVALID_CATALOG_NAME,
        Noun::Pool => SqlState::UNDEFINED_OBJECT,
        Noun::Schema => SqlState::INVALID_SCHEMA_NAME,
        Noun::Table | Noun::View | Noun::Sequence => SqlState::UNDEFINED_TABLE,
    };
    let is_relation = matches!(noun, Noun::Table | Noun::View | Noun::Sequence);
    let word = if is_relation && table_means == TableMeans::AnyRelation {
        "relation"
    } else {
        noun.word()
    };
    state.error(format!("{word} \"{}\" does not exist", name.dotted()))
}
