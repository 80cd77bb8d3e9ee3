//! The rows of the tables about what is stored, and its history.

use std::collections::HashMap;

use covey_storage::catalog::{Node, StoredContainer, Table};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::tables::{number, text};
use super::{Row, View};
use crate::cluster::{self, Peer};
use crate::error::Result;

impl View {
    /// Those of the session's database, with the names of their schemas.
    fn tables(&self) -> impl Iterator<Item = (&String, &Table)> {
        let schema_of =
            |table: &Table| self.catalog.objects().parent_of(table.id).filter(|schema| schema.parent == self.database);
        self.catalog.tables().filter_map(move |table| Some((&schema_of(table)?.name, &**table)))
    }

    /// Each of a table's containers once for each subscriber, after the columns that say whose it is.
    fn copies<'a>(
        &'a self,
        schema: &'a String,
        table: &'a Table,
        containers: impl Iterator<Item = &'a StoredContainer>,
    ) -> impl Iterator<Item = (Row, &'a StoredContainer)> {
        let cluster = self.catalog.cluster();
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
                .subscribers(stored.container.shard)
                .filter_map(|id| cluster.node(id))
                .map(move |node| (owner(node), stored))
        })
    }

    fn up_nodes(&self) -> impl Iterator<Item = &Node> {
        self.catalog.cluster().nodes().filter(|node| self.engine.liveness().is_up(node))
    }
}

pub(super) async fn projections(view: &View) -> Result<Vec<Row>> {
    let row = |(schema, table): (&String, &Table)| {
        let (definition, projection) = (&table.definition, &table.definition.superprojection);
        let names = |places: Vec<usize>| {
            places.into_iter().map(|place| format!("{}.{}", table.name, definition.columns[place].name)).join(", ")
        };
        vec![
            text(schema),
            text(&projection.name),
            text(&table.name),
            false.into(),
            true.into(),
            projection.segmented_by.is_some().into(),
            ScalarValue::Utf8View(definition.hashed_positions().map(|places| format!("hash({})", names(places)))),
            true.into(),
            false.into(),
            text(names(definition.positions(&projection.order_by))),
        ]
    };
    Ok(view.tables().map(row).collect())
}

pub(super) async fn storage_containers(view: &View) -> Result<Vec<Row>> {
    let row = |(owner, stored): (Row, &StoredContainer)| {
        let (container, size_bytes) = (&stored.container, stored.container.file().map_or(0, |file| file.size_bytes));
        let counts = [
            container.row_count,
            stored.deleted_count(),
            size_bytes,
            stored.epochs.0.0,
            stored.epochs.1.0,
            stored.delete_vectors.len() as u64,
        ];
        owner.into_iter().chain([text(container.shard.name())]).chain(counts.map(number)).collect()
    };
    Ok(view.tables().flat_map(|(schema, table)| view.copies(schema, table, table.files())).map(row).collect())
}

pub(super) async fn delete_vectors(view: &View) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (owner, stored) in view.tables().flat_map(|(schema, table)| view.copies(schema, table, table.containers())) {
        rows.extend(stored.delete_vectors.iter().map(|(epoch, deleted)| {
            owner
                .iter()
                .cloned()
                .chain([deleted.0.len(), deleted.0.serialized_size() as u64, epoch.0, epoch.0].map(number))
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
        .map(|(epoch, closed)| vec![number(epoch.0), view.timestamp(Some(closed))])
        .collect())
}

pub(super) async fn tuple_mover_operations(view: &View) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for node in view.up_nodes() {
        rows.extend(cluster::tuple_mover_operations(&view.engine, &Peer::of(node)).await?.into_iter().map(
            |operation| {
                let names = [
                    node.name.clone(),
                    operation.name,
                    operation.status,
                    operation.table_name,
                    operation.projection_name,
                    operation.shard.name(),
                ];
                [view.timestamp(Some(operation.started_micros))]
                    .into_iter()
                    .chain(names.map(text))
                    .chain([number(operation.input_count as u64)])
                    .collect()
            },
        ));
    }
    Ok(rows)
}

pub(super) async fn depot_files(view: &View) -> Result<Vec<Row>> {
    let containers = view.catalog.tables().flat_map(|table| table.files());
    let shards: HashMap<_, _> = containers.map(|stored| (stored.container.id, stored.container.shard)).collect();
    let mut rows = Vec::new();
    for node in view.up_nodes() {
        rows.extend(cluster::depot_files(&view.engine, &Peer::of(node)).await?.into_iter().map(|file| {
            let last_access = chrono::DateTime::<chrono::Utc>::from(file.last_access).timestamp_micros();
            let shard_name = ScalarValue::Utf8View(shards.get(&file.id).map(|shard| shard.name()));
            vec![
                text(&node.name),
                number(file.id.0),
                shard_name,
                number(file.size_bytes),
                number(file.access_count),
                view.timestamp(Some(last_access)),
            ]
        }));
    }
    Ok(rows)
}
