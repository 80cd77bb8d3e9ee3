//! A session's temporary relations.
//!
//! They lie in a schema of their own, which is dropped when the session ends.

use covey_sql::error::{Result, bail};
use covey_storage::catalog::{Change, Object, ObjectKind, OnCommit};
use covey_storage::ids::ObjectId;

use super::drop::{DropBehavior, drop_objects};
use crate::context::StatementContext;

/// Creates the session's temporary schema, unless it exists.
pub(super) fn make_temporary_schema(cx: &mut StatementContext) -> Result<()> {
    let catalog = cx.catalog()?;
    let home = cx.home();
    if catalog.objects().get(home.temporary_schema).is_some() {
        return Ok(());
    }
    let kind = ObjectKind::Schema {
        temporary_on: Some(cx.storage().incarnation),
    };
    let schema = Object::new(
        home.temporary_schema,
        home.database,
        home.temporary_name.clone(),
        kind,
        ObjectId::SUPERUSER,
    );
    cx.stage(Change::Create(schema))
}

/// Checks that an object which outlives the session depends on no relation that ends with it.
pub(super) fn check_needs_nothing_temporary(
    cx: &mut StatementContext,
    object: &Object,
) -> Result<()> {
    let catalog = cx.catalog()?;
    let schema = cx.home().temporary_schema;
    if object.parent == schema {
        return Ok(());
    }
    for (id, _) in object.dependencies() {
        let needed = catalog.objects().get(id);
        if needed.is_some_and(|needed| needed.parent == schema) {
            bail!(
                INVALID_TABLE_DEFINITION,
                "a permanent {} cannot refer to a temporary relation",
                object.noun()
            );
        }
    }
    Ok(())
}

/// Drops the session's temporary relations, and all that depends on them.
pub(crate) fn drop_temporary_relations(cx: &mut StatementContext) -> Result<()> {
    let catalog = cx.catalog()?;
    let schema = cx.home().temporary_schema;
    let relations = catalog.objects().children(schema);
    let ids = relations.map(|relation| relation.id).collect();
    drop_objects(cx, ids, DropBehavior::Cascade)
}

/// Does what the temporary tables' `ON COMMIT` clauses ask for.
pub(crate) fn clear_temporary_tables(cx: &mut StatementContext) -> Result<()> {
    let catalog = cx.catalog()?;
    let schema = cx.home().temporary_schema;
    for relation in catalog.objects().children(schema) {
        let Some(table) = catalog.table(relation.id) else {
            continue;
        };
        match table.definition.on_commit {
            OnCommit::DeleteRows if table.container_count() > 0 => {
                cx.stage(Change::Truncate(table.id))?;
            }
            OnCommit::Drop => drop_objects(cx, [table.id].into(), DropBehavior::Cascade)?,
            _ => {}
        }
    }
    Ok(())
}
