//! The rows of the tables about what is stored, and its history.

use covey_sql::error::Result;
use covey_storage::catalog::{Node, StoredContainer, Table};
use covey_storage::upkeep::Operation;

use super::tables::{number, text, timestamp};
use super::{Row, View};
use crate::cluster::requests;

impl View {
    /// One for each projection of the session's database that its user may know of, with the names of their schemas.
    pub(super) fn tables(&self) -> impl Iterator<Item = (&String, &Table)> {
        let schema_of = |table: &Table| {
            self.catalog
                .objects()
                .parent_of(table.anchor())
                .filter(|schema| {
                    schema.parent == self.viewpoint.home.database
                        && self.viewpoint.rights.sees(table.anchor())
                })
        };
        self.catalog
            .tables()
            .filter_map(move |table| Some((&schema_of(table)?.name, &**table)))
    }

    /// Each of a table's containers once for each subscriber, after the columns that say whose it is.
    fn copies<'a>(
        &'a self,
        schema: &'a String,
        table: &'a Table,
        containers: impl Iterator<Item = &'a StoredContainer>,
    ) -> impl Iterator<Item = (Row, &'a StoredContainer)> {
        let cluster = &self.cluster;
        containers.flat_map(move |stored| {
            let owner = move |node: &Node| {
                vec![
                    text(&node.name),
                    text(schema),
                    text(&table.definition.superprojection.name),
                    number(stored.container.id.0),
                ]
            };
            cluster
                .subscribers(cluster.home_of(stored.container.shard))
                .map(move |node| (owner(node), stored))
        })
    }
}

pub(super) async fn storage_containers(view: &View) -> Result<Vec<Row>> {
    let row = |(owner, stored): (Row, &StoredContainer)| {
        let (container, size_bytes) = (
            &stored.container,
            stored.container.file().map_or(0, |file| file.size_bytes),
        );
        let counts = [
            container.row_count,
            stored.deleted_count(),
            size_bytes,
            stored.epochs.0.0,
            stored.epochs.1.0,
            stored.delete_vectors.len() as u64,
        ];
        owner
            .into_iter()
            .chain([text(view.cluster.home_of(container.shard).name())])
            .chain(counts.map(number))
            .collect()
    };
    Ok(view
        .tables()
        .flat_map(|(schema, table)| view.copies(schema, table, table.files()))
        .map(row)
        .collect())
}

pub(super) async fn delete_vectors(view: &View) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (owner, stored) in view
        .tables()
        .flat_map(|(schema, table)| view.copies(schema, table, table.containers()))
    {
        rows.extend(stored.delete_vectors.iter().map(|(epoch, deleted)| {
            owner
                .iter()
                .cloned()
                .chain(
                    [
                        deleted.0.len(),
                        deleted.0.serialized_size() as u64,
                        epoch.0,
                        epoch.0,
                    ]
                    .map(number),
                )
                .collect()
        }));
    }
    Ok(rows)
}

pub(super) async fn epochs(view: &View) -> Result<Vec<Row>> {
    Ok(view
        .catalog
        .history()
        .epochs()
        .map(|(epoch, closed)| vec![number(epoch.0), timestamp(Some(closed))])
        .collect())
}

pub(super) async fn tuple_mover_operations(view: &View) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let is_shown = |operation: &Operation| {
        view.viewpoint.rights.is_superuser() || view.viewpoint.rights.sees(operation.table)
    };
    for (node, operations) in view.engine.ask_all(&requests::TupleMoverOperations).await? {
        rows.extend(operations.into_iter().filter(is_shown).map(|operation| {
            let names = [
                node.name.clone(),
                operation.name,
                operation.status,
                operation.table_name,
                operation.projection_name,
                operation.shard.name(),
            ];
            [timestamp(Some(operation.started_micros))]
                .into_iter()
                .chain(names.map(text))
                .chain([number(operation.input_count as u64)])
                .collect()
        }));
    }
    Ok(rows)
}
