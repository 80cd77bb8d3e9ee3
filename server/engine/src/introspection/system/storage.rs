//! The tables about what is stored, and its history.

use covey_sql::error::Result;
use covey_sql::types::SqlType::{BigInt, Text};
use covey_storage::catalog::{Node, StoredContainer};

use crate::cluster::requests;
use crate::introspection::column_types::TIMESTAMPTZ;
use crate::introspection::{
    Key, Row, RowSource, Rows, Scan, StoredProjection, SystemTable, Timestamp,
};

pub(super) const TABLES: &[SystemTable] = &[
    STORAGE_CONTAINERS,
    DELETE_VECTORS,
    EPOCHS,
    TUPLE_MOVER_OPERATIONS,
];

/// Adds a row with the columns that say which node's copy of which container it is about.
fn new_container_row<'r>(
    rows: &'r mut Rows,
    node: &Node,
    projection: &StoredProjection,
    stored: &StoredContainer,
) -> Row<'r> {
    let mut row = rows.new_row();
    row.set("node_name", &node.name)
        .set("schema_name", projection.schema_name)
        .set("projection_name", projection.name())
        .set("storage_id", stored.container.id.0);
    row
}

const STORAGE_CONTAINERS: SystemTable = SystemTable {
    name: "storage_containers",
    columns: &[
        ("node_name", Text),
        ("schema_name", Text),
        ("projection_name", Text),
        ("storage_id", BigInt),
        ("shard_name", Text),
        ("total_row_count", BigInt),
        ("deleted_row_count", BigInt),
        ("used_bytes", BigInt),
        ("start_epoch", BigInt),
        ("end_epoch", BigInt),
        ("delete_vector_count", BigInt),
    ],
    keys: &[("projection_name", Key::Name)],
    rows: RowSource::Computed(storage_containers),
    ..SystemTable::IN_V_CATALOG
};

/// Adds each container that is a file, once for each subscriber of its shard.
fn storage_containers(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let cluster = scan.cluster();
    for projection in scan.projections() {
        for stored in projection.rows.files() {
            let container = &stored.container;
            let shard = cluster.home_of(container.shard);
            let size_bytes = container.file().map_or(0, |file| file.size_bytes);
            let (start_epoch, end_epoch) = stored.epochs;
            for node in cluster.subscribers(shard) {
                new_container_row(rows, node, &projection, stored)
                    .set("shard_name", shard.name())
                    .set("total_row_count", container.row_count)
                    .set("deleted_row_count", stored.deleted_count())
                    .set("used_bytes", size_bytes)
                    .set("start_epoch", start_epoch.0)
                    .set("end_epoch", end_epoch.0)
                    .set("delete_vector_count", stored.delete_vectors.len());
            }
        }
    }
    Ok(())
}

const DELETE_VECTORS: SystemTable = SystemTable {
    name: "delete_vectors",
    columns: &[
        ("node_name", Text),
        ("schema_name", Text),
        ("projection_name", Text),
        ("storage_id", BigInt),
        ("deleted_row_count", BigInt),
        ("used_bytes", BigInt),
        ("start_epoch", BigInt),
        ("end_epoch", BigInt),
    ],
    keys: &[("projection_name", Key::Name)],
    rows: RowSource::Computed(delete_vectors),
    ..SystemTable::IN_V_CATALOG
};

fn delete_vectors(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let cluster = scan.cluster();
    for projection in scan.projections() {
        for stored in projection.rows.containers() {
            for node in cluster.subscribers(cluster.home_of(stored.container.shard)) {
                for (epoch, deleted) in &stored.delete_vectors {
                    new_container_row(rows, node, &projection, stored)
                        .set("deleted_row_count", deleted.0.len())
                        .set("used_bytes", deleted.0.serialized_size())
                        .set("start_epoch", epoch.0)
                        .set("end_epoch", epoch.0);
                }
            }
        }
    }
    Ok(())
}

const EPOCHS: SystemTable = SystemTable {
    name: "epochs",
    columns: &[("epoch_number", BigInt), ("epoch_close_time", TIMESTAMPTZ)],
    rows: RowSource::Computed(epochs),
    ..SystemTable::IN_V_CATALOG
};

fn epochs(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for (epoch, closed_micros) in scan.runner.catalog.history().epochs() {
        rows.new_row()
            .set("epoch_number", epoch.0)
            .set("epoch_close_time", Timestamp(closed_micros));
    }
    Ok(())
}

const TUPLE_MOVER_OPERATIONS: SystemTable = SystemTable {
    name: "tuple_mover_operations",
    columns: &[
        ("operation_start_timestamp", TIMESTAMPTZ),
        ("node_name", Text),
        ("operation_name", Text),
        ("operation_status", Text),
        ("table_name", Text),
        ("projection_name", Text),
        ("shard_name", Text),
        ("ros_count", BigInt),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(tuple_mover_operations(scan, rows))),
    ..SystemTable::IN_V_CATALOG
};

async fn tuple_mover_operations(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    let engine = &scan.viewpoint.engine;
    let rights = &scan.viewpoint.rights;
    let answers = engine.ask_all(&requests::TupleMoverOperations).await?;
    for (node, operations) in answers {
        for operation in operations {
            if !rights.is_superuser() && !rights.sees(operation.table) {
                continue;
            }
            let started = Timestamp(operation.started_micros);
            rows.new_row()
                .set("operation_start_timestamp", started)
                .set("node_name", &node.name)
                .set("operation_name", operation.name)
                .set("operation_status", operation.status)
                .set("table_name", operation.table_name)
                .set("projection_name", operation.projection_name)
                .set("shard_name", operation.shard.name())
                .set("ros_count", operation.input_count);
        }
    }
    Ok(())
}
