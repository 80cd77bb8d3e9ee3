//! A session's temporary relations. They lie in a schema of their own, which goes when the session does.

use covey_sql::error::{Result, SqlState};
use covey_storage::catalog::{Change, Object, ObjectKind, OnCommit};
use covey_storage::ids::ObjectId;

use super::Session;

impl Session {
    pub(super) fn make_temporary_schema(&mut self) -> Result<()> {
        let id = self.home.temporary_schema;
        if self.catalog()?.objects().get(id).is_some() {
            return Ok(());
        }
        let kind = ObjectKind::Schema {
            temporary_on: Some(self.engine.storage.incarnation),
        };
        self.stage(Change::Create(Object::new(
            id,
            self.home.database,
            self.home.temporary_name.clone(),
            kind,
            ObjectId::SUPERUSER,
        )))
    }

    pub(super) fn drop_temporary_relations(&mut self) -> Result<()> {
        let relations = self
            .catalog()?
            .objects()
            .children(self.home.temporary_schema)
            .map(|each| each.id)
            .collect();
        self.drop_objects(relations, true)
    }

    /// Does what the tables' `ON COMMIT` clauses ask for.
    pub(super) fn clear_temporary_tables(&mut self) -> Result<()> {
        let catalog = self.catalog()?;
        for table in catalog
            .objects()
            .children(self.home.temporary_schema)
            .filter_map(|object| catalog.table(object.id))
        {
            match table.definition.on_commit {
                OnCommit::DeleteRows if table.container_count() > 0 => {
                    self.stage(Change::Truncate(table.id))?
                }
                OnCommit::Drop => self.drop_objects([table.id].into(), true)?,
                _ => {}
            }
        }
        Ok(())
    }
}

impl Drop for Session {
    /// If this fails, the schema goes once the node has started again.
    fn drop(&mut self) {
        if self.request.is_some() {
            self.end_request(Some(
                &SqlState::CONNECTION_FAILURE.error("the session has ended"),
            ));
        }
        self.engine.backends.remove(&self.backend);
        let (storage, schema) = (self.engine.storage.clone(), self.home.temporary_schema);
        let catalog = storage.log.cached();
        if let (Some(_), Ok(runtime)) = (
            catalog.objects().get(schema),
            tokio::runtime::Handle::try_current(),
        ) {
            runtime.spawn(async move {
                if let Err(error) = storage
                    .commit(Change::Drop(catalog.objects().subtree(schema)))
                    .await
                {
                    tracing::warn!("cannot drop a session's temporary tables: {error}");
                }
            });
        }
    }
}
