//! The steps that `CREATE` statements share.

use covey_sql::ast::NewName;
use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::{Change, Object, ObjectKind};
use covey_storage::ids::ObjectId;

use super::temporary::make_temporary_schema;
use crate::context::StatementContext;

/// A name that no relation has, in a schema in which the user may create one.
pub(super) struct FreeName {
    pub(super) schema: ObjectId,
    pub(super) name: String,
}

/// Resolves the name of a new relation, and creates the temporary schema if it is needed.
/// Gives `None`, after a notice, if the name is taken and the statement has `IF NOT EXISTS`.
pub(super) fn resolve_new_name(
    cx: &mut StatementContext,
    new: &NewName,
) -> Result<Option<FreeName>> {
    let (schema, name) =
        cx.with_context(|context| context.resolve_new_name(&new.name, new.is_temporary))?;
    if cx.catalog()?.objects().named(schema, &name).is_some() {
        let exists = Error::from(covey_storage::Error::NameTaken {
            kind: "relation",
            name,
        });
        if !new.if_not_exists {
            return Err(exists);
        }
        cx.notify(format!("{exists}, skipping"));
        return Ok(None);
    }
    if schema == cx.home().temporary_schema {
        make_temporary_schema(cx)?;
    }
    Ok(Some(FreeName { schema, name }))
}

/// Makes a relation that the current user owns, but does not stage it.
pub(super) fn new_relation(
    cx: &mut StatementContext,
    name: FreeName,
    kind: ObjectKind,
) -> Result<Object> {
    let id = cx.new_id();
    let owner = cx.rights()?.id();
    Ok(Object::new(id, name.schema, name.name, kind, owner))
}

/// Stages a new object, and says whether it did. With `if_not_exists`, a name that is taken brings
/// a notice and not an error.
pub(super) fn create_object(
    cx: &mut StatementContext,
    object: Object,
    if_not_exists: bool,
) -> Result<bool> {
    match cx.stage(Change::Create(object)) {
        Ok(()) => Ok(true),
        Err(error) if if_not_exists && is_duplicate(&error) => {
            cx.notify(format!("{error}, skipping"));
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

fn is_duplicate(error: &Error) -> bool {
    let states = [
        SqlState::DUPLICATE_DATABASE,
        SqlState::DUPLICATE_OBJECT,
        SqlState::DUPLICATE_SCHEMA,
        SqlState::DUPLICATE_TABLE,
    ];
    states.contains(&error.state)
}
