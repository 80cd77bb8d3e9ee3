//! Each system table's columns, and how its rows are made. The names are Vertica's.

use std::collections::HashMap;

use covey_storage::catalog::{Node, TableDefinition};
use covey_storage::ids::ShardId;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::{Row, SystemTable, View};
use crate::cluster::{self, Peer};
use crate::error::Result;
use crate::types::SqlType::{BigInt, Boolean, Text, Timestamp};

pub(super) const UNBUILT: &str = "configuration_parameters delete_vectors depot_sizes epochs fault_groups projection_columns \
    query_requests rebalance_status recovery_status resource_pool_status resource_pools sessions system tuple_mover_operations";

macro_rules! tables {
    ($($name:ident($($column:ident $type:ident),*),)*) => {
        &[$(SystemTable { name: stringify!($name), columns: &[$((stringify!($column), $type)),*], rows: |view| Box::pin($name(view)) }),*]
    };
}

pub(super) static ALL: &[SystemTable] = tables! {
    shards(shard_oid BigInt, shard_name Text, shard_type Text, lower_hash_bound BigInt, upper_hash_bound BigInt, is_replicated Boolean),
    node_subscriptions(node_oid BigInt, node_name Text, shard_oid BigInt, shard_name Text, subscription_state Text, is_primary Boolean),
    session_subscriptions(node_oid BigInt, node_name Text, shard_oid BigInt, shard_name Text, is_participating Boolean),
    nodes(node_name Text, node_id BigInt, node_state Text, node_address Text, is_ephemeral Boolean, node_down_since Timestamp),
    projections(
        projection_schema Text, projection_name Text, anchor_table_name Text, is_prejoin Boolean, is_up_to_date Boolean,
        is_segmented Boolean, segment_expression Text, is_super_projection Boolean, is_aggregate_projection Boolean, order_by Text
    ),
    storage_containers(
        node_name Text, schema_name Text, projection_name Text, storage_id BigInt, shard_name Text, total_row_count BigInt,
        deleted_row_count BigInt, used_bytes BigInt, start_epoch BigInt, end_epoch BigInt, delete_vector_count BigInt
    ),
    depot_files(node_name Text, storage_id BigInt, shard_name Text, file_size_bytes BigInt, number_of_accesses BigInt, last_access_time Timestamp),
};

fn text(value: impl Into<String>) -> ScalarValue {
    ScalarValue::Utf8View(Some(value.into()))
}

fn number(value: u64) -> ScalarValue {
    value.cast_signed().into()
}

fn timestamp(micros: Option<i64>) -> ScalarValue {
    ScalarValue::TimestampMicrosecond(micros, None)
}

impl View {
    fn down_since(&self, node: &Node) -> Option<i64> {
        self.engine.liveness().down_since(node.incarnation)
    }

    fn subscriptions(&self) -> impl Iterator<Item = (&Node, ShardId)> {
        let cluster = self.catalog.cluster();
        cluster.nodes().flat_map(move |node| {
            cluster.shard_ids().filter(|&shard| cluster.subscribes(node.id, shard)).map(move |shard| (node, shard))
        })
    }
}

fn subscription(node: &Node, shard: ShardId, rest: impl IntoIterator<Item = ScalarValue>) -> Row {
    [number(node.id.0), text(&node.name), number(shard.0), text(shard.name())].into_iter().chain(rest).collect()
}

async fn shards(view: &View) -> Result<Vec<Row>> {
    let row = |id: ShardId, bounds: Option<(u32, u32)>| {
        let (kind, (lower, upper)) = (if bounds.is_some() { "Segment" } else { "Replica" }, bounds.unzip());
        vec![
            number(id.0),
            text(id.name()),
            text(kind),
            lower.map(i64::from).into(),
            upper.map(i64::from).into(),
            bounds.is_none().into(),
        ]
    };
    let segments =
        view.catalog.cluster().segments().iter().map(|shard| row(shard.id, Some(shard.hashes.clone().into_inner())));
    Ok(std::iter::once(row(ShardId::REPLICA, None)).chain(segments).collect())
}

async fn node_subscriptions(view: &View) -> Result<Vec<Row>> {
    let row = |(node, shard): (&Node, ShardId)| {
        let state = if view.down_since(node).is_some() { "INACTIVE" } else { "ACTIVE" };
        subscription(node, shard, [text(state), (view.catalog.cluster().primary(shard) == Some(node.id)).into()])
    };
    Ok(view.subscriptions().map(row).collect())
}

async fn session_subscriptions(view: &View) -> Result<Vec<Row>> {
    let chosen = &view.participation.nodes;
    let row = |(node, shard): (&Node, ShardId)| {
        let is_participating =
            chosen.iter().any(|(&own, &id)| id == node.id && (own == shard || shard == ShardId::REPLICA));
        subscription(node, shard, [is_participating.into()])
    };
    Ok(view.subscriptions().map(row).collect())
}

async fn nodes(view: &View) -> Result<Vec<Row>> {
    let row = |node: &Node| {
        let down_since = view.down_since(node);
        let state = if down_since.is_some() { "DOWN" } else { "UP" };
        vec![text(&node.name), number(node.id.0), text(state), text(&node.address), false.into(), timestamp(down_since)]
    };
    Ok(view.catalog.cluster().nodes().map(row).collect())
}

async fn projections(view: &View) -> Result<Vec<Row>> {
    let row = |table: &TableDefinition| {
        let projection = &table.superprojection;
        let names = |ids| {
            table
                .positions(ids)
                .into_iter()
                .map(|place| format!("{}.{}", table.name, table.columns[place].name))
                .join(", ")
        };
        vec![
            text("public"),
            text(&projection.name),
            text(&table.name),
            false.into(),
            true.into(),
            projection.segmented_by.is_some().into(),
            ScalarValue::Utf8View(projection.segmented_by.as_ref().map(|ids| format!("hash({})", names(ids)))),
            true.into(),
            false.into(),
            text(names(&projection.order_by)),
        ]
    };
    Ok(view.catalog.tables().map(|table| row(&table.definition)).collect())
}

async fn storage_containers(view: &View) -> Result<Vec<Row>> {
    let (cluster, mut rows) = (view.catalog.cluster(), Vec::new());
    for (table, stored) in view.catalog.tables().flat_map(|table| table.containers().map(move |stored| (table, stored)))
    {
        let container = &stored.container;
        rows.extend(cluster.subscribers(container.shard).filter_map(|id| cluster.node(id)).map(|node| {
            vec![
                text(&node.name),
                text("public"),
                text(&table.definition.superprojection.name),
                number(container.file.id.0),
                text(container.shard.name()),
                number(container.row_count),
                number(0),
                number(container.file.size_bytes),
                number(stored.epoch.0),
                number(stored.epoch.0),
                number(0),
            ]
        }));
    }
    Ok(rows)
}

async fn depot_files(view: &View) -> Result<Vec<Row>> {
    let containers = view.catalog.tables().flat_map(|table| table.containers());
    let shards: HashMap<_, _> = containers.map(|stored| (stored.container.file.id, stored.container.shard)).collect();
    let mut rows = Vec::new();
    for node in view.catalog.cluster().nodes().filter(|node| view.down_since(node).is_none()) {
        rows.extend(cluster::depot_files(&view.engine, &Peer::of(node)).await?.into_iter().map(|file| {
            let last_access = chrono::DateTime::<chrono::Utc>::from(file.last_access).timestamp_micros();
            let shard_name = ScalarValue::Utf8View(shards.get(&file.id).map(|shard| shard.name()));
            vec![
                text(&node.name),
                number(file.id.0),
                shard_name,
                number(file.size_bytes),
                number(file.access_count),
                timestamp(Some(last_access)),
            ]
        }));
    }
    Ok(rows)
}
