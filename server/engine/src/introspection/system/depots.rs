//! The tables about depots and their warming. Each node that is up is asked for its own rows.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use covey_sql::error::Result;
use covey_sql::types::SqlType::{BigInt, Boolean, Text};
use covey_storage::catalog::{Action, RebalanceState};
use covey_storage::upkeep::Phase;

use crate::cluster::requests;
use crate::introspection::column_types::TIMESTAMPTZ;
use crate::introspection::{RowSource, Rows, Scan, SystemTable, Timestamp};

pub(super) const TABLES: &[SystemTable] =
    &[DEPOT_FILES, DEPOT_SIZES, RECOVERY_STATUS, REBALANCE_STATUS];

const DEPOT_FILES: SystemTable = SystemTable {
    name: "depot_files",
    columns: &[
        ("node_name", Text),
        ("storage_id", BigInt),
        ("shard_name", Text),
        ("file_size_bytes", BigInt),
        ("number_of_accesses", BigInt),
        ("last_access_time", TIMESTAMPTZ),
        ("source", Text),
        ("is_pinned", Boolean),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(depot_files(scan, rows))),
    ..SystemTable::IN_V_CATALOG
};

async fn depot_files(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    let engine = &scan.viewpoint.engine;
    let answers = engine.ask_all(&requests::DepotFiles).await?;
    let rights = &scan.viewpoint.rights;
    let mut owners = HashMap::new();
    for table in scan.runner.catalog.tables() {
        for stored in table.files() {
            let container = &stored.container;
            owners.insert(container.id, (table.anchor(), container.shard));
        }
    }
    for (node, files) in answers {
        for file in files {
            let shard_name = match owners.get(&file.id) {
                Some(&(table, shard)) if rights.sees(table) => {
                    Some(scan.cluster().home_of(shard).name())
                }
                None if rights.is_superuser() => None,
                _ => continue,
            };
            let last_access_micros = DateTime::<Utc>::from(file.last_access).timestamp_micros();
            rows.new_row()
                .set("node_name", &node.name)
                .set("storage_id", file.id.0)
                .set("shard_name", shard_name)
                .set("file_size_bytes", file.size_bytes)
                .set("number_of_accesses", file.access_count)
                .set("last_access_time", Timestamp(last_access_micros))
                .set("source", format!("{:?}", file.source).to_lowercase())
                .set("is_pinned", file.is_pinned);
        }
    }
    Ok(())
}

const DEPOT_SIZES: SystemTable = SystemTable {
    name: "depot_sizes",
    columns: &[
        ("node_name", Text),
        ("max_size_bytes", BigInt),
        ("current_usage_bytes", BigInt),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(depot_sizes(scan, rows))),
    ..SystemTable::IN_V_CATALOG
};

async fn depot_sizes(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    let engine = &scan.viewpoint.engine;
    let answers = engine.ask_all(&requests::DepotSize).await?;
    for (node, depot) in answers {
        rows.new_row()
            .set("node_name", node.name)
            .set("max_size_bytes", depot.capacity_bytes)
            .set("current_usage_bytes", depot.used_bytes);
    }
    Ok(())
}

const RECOVERY_STATUS: SystemTable = SystemTable {
    name: "recovery_status",
    columns: &[
        ("node_name", Text),
        ("recovery_phase", Text),
        ("pass", BigInt),
        ("current_pass_schema_changes", BigInt),
        ("current_pass_row_changes", BigInt),
        ("next_pass_schema_changes", BigInt),
        ("next_pass_row_changes", BigInt),
        ("file_count", BigInt),
        ("files_left", BigInt),
        ("bytes_left", BigInt),
        ("percent_complete", BigInt),
        ("is_running", Boolean),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(recovery_status(scan, rows))),
    ..SystemTable::IN_V_CATALOG
};

async fn recovery_status(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    let engine = &scan.viewpoint.engine;
    for (node, passes) in engine.ask_all(&requests::RecoveryPasses).await? {
        for pass in passes.iter().filter(|pass| pass.is_recovery) {
            let phase = if pass.phase == Phase::Offline {
                "offline catchup"
            } else {
                "online catchup"
            };
            rows.new_row()
                .set("node_name", &node.name)
                .set("recovery_phase", phase)
                .set("pass", pass.number)
                .set("current_pass_schema_changes", pass.left.table_count)
                .set("current_pass_row_changes", pass.left.row_count)
                .set("next_pass_schema_changes", pass.next.table_count)
                .set("next_pass_row_changes", pass.next.row_count)
                .set("file_count", pass.at_start.file_count)
                .set("files_left", pass.left.file_count)
                .set("bytes_left", pass.left.size_bytes)
                .set("percent_complete", pass.percent_complete())
                .set("is_running", pass.is_running);
        }
    }
    Ok(())
}

const REBALANCE_STATUS: SystemTable = SystemTable {
    name: "rebalance_status",
    columns: &[
        ("node_name", Text),
        ("shard_name", Text),
        ("action", Text),
        ("percent_complete", BigInt),
        ("is_running", Boolean),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(rebalance_status(scan, rows))),
    ..SystemTable::IN_V_CATALOG
};

async fn rebalance_status(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    let engine = &scan.viewpoint.engine;
    let mut warmed_percents = HashMap::new();
    for (node, passes) in engine.ask_all(&requests::RecoveryPasses).await? {
        for pass in passes.iter().filter(|pass| pass.is_running) {
            warmed_percents.insert(node.id, pass.percent_complete());
        }
    }
    let cluster = scan.cluster();
    let rebalance = cluster.rebalance();
    for &step in rebalance.moves.iter() {
        let Some(node) = cluster.node(step.node) else {
            continue;
        };
        let is_done = rebalance.state == RebalanceState::Complete || cluster.is_done(step);
        let is_running = rebalance.state == RebalanceState::Running && !is_done;
        let action = match step.action {
            Action::Subscribe | Action::Recover => "subscribe",
            Action::Unsubscribe => "unsubscribe",
        };
        let percent = match warmed_percents.get(&step.node) {
            _ if is_done => 100,
            Some(&warmed) if is_running && step.action != Action::Unsubscribe => warmed.min(99),
            _ => 0,
        };
        rows.new_row()
            .set("node_name", &node.name)
            .set("shard_name", step.shard.name())
            .set("action", action)
            .set("percent_complete", percent)
            .set("is_running", is_running);
    }
    Ok(())
}
