//! A session's temporary relations. They lie in a schema of their own, which goes when the session does.

use covey_sql::error::Result;
use covey_storage::catalog::{Change, Object, ObjectKind, OnCommit};
use covey_storage::ids::ObjectId;

use super::drop::drop_objects;
use crate::context::StatementContext;

pub(super) fn make_temporary_schema(cx: &mut StatementContext) -> Result<()> {
    let id = cx.home().temporary_schema;
    if cx.catalog()?.objects().get(id).is_some() {
        return Ok(());
    }
    let kind = ObjectKind::Schema {
        temporary_on: Some(cx.engine().storage.incarnation),
    };
    cx.stage(Change::Create(Object::new(
        id,
        cx.home().database,
        cx.home().temporary_name.clone(),
        kind,
        ObjectId::SUPERUSER,
    )))
}

pub(crate) fn drop_temporary_relations(cx: &mut StatementContext) -> Result<()> {
    let relations = cx
        .catalog()?
        .objects()
        .children(cx.home().temporary_schema)
        .map(|each| each.id)
        .collect();
    drop_objects(cx, relations, true)
}

/// Does what the tables' `ON COMMIT` clauses ask for.
pub(crate) fn clear_temporary_tables(cx: &mut StatementContext) -> Result<()> {
    let catalog = cx.catalog()?;
    for table in catalog
        .objects()
        .children(cx.home().temporary_schema)
        .filter_map(|object| catalog.table(object.id))
    {
        match table.definition.on_commit {
            OnCommit::DeleteRows if table.container_count() > 0 => {
                cx.stage(Change::Truncate(table.id))?
            }
            OnCommit::Drop => drop_objects(cx, [table.id].into(), true)?,
            _ => {}
        }
    }
    Ok(())
}
