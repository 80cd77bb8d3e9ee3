//! The tables about resource pools.

use covey_sql::error::Result;
use covey_sql::types::SqlType::{BigInt, Boolean, Text};
use covey_storage::catalog::{Amount, Pool};
use covey_storage::values::Interval;

use crate::cluster::requests;
use crate::introspection::column_types::INTERVAL;
use crate::introspection::{RowSource, Rows, Scan, SystemTable};

pub(super) const TABLES: &[SystemTable] = &[RESOURCE_POOLS, RESOURCE_POOL_STATUS];

const RESOURCE_POOLS: SystemTable = SystemTable {
    name: "resource_pools",
    columns: &[
        ("name", Text),
        ("is_internal", Boolean),
        ("memorysize", Text),
        ("maxmemorysize", Text),
        ("plannedconcurrency", Text),
        ("maxconcurrency", BigInt),
        ("executionparallelism", Text),
        ("priority", BigInt),
        ("queuetimeout", INTERVAL),
        ("runtimecap", INTERVAL),
    ],
    rows: RowSource::Computed(resource_pools),
    ..SystemTable::IN_V_CATALOG
};

fn resource_pools(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for (object, pool) in scan.runner.catalog.objects().pools() {
        rows.new_row()
            .set("name", &object.name)
            .set("is_internal", Pool::is_built_in(object.id))
            .set("memorysize", amount_text(pool.memory_size))
            .set("maxmemorysize", pool.max_memory_size.map(amount_text))
            .set("plannedconcurrency", or_auto(pool.planned_concurrency))
            .set("maxconcurrency", pool.max_concurrency)
            .set("executionparallelism", or_auto(pool.execution_parallelism))
            .set("priority", i64::from(pool.priority))
            .set("queuetimeout", pool.queue_timeout_micros.map(interval))
            .set("runtimecap", pool.runtime_cap_micros.map(interval));
    }
    Ok(())
}

/// Writes an amount as `CREATE RESOURCE POOL` takes it, in the largest unit that is exact.
fn amount_text(amount: Amount) -> String {
    const UNITS: [&str; 4] = ["K", "M", "G", "T"];
    match amount {
        Amount::Percent(percent) => format!("{percent}%"),
        Amount::Bytes(bytes) => {
            let power_of_1024 = (bytes.trailing_zeros() / 10).clamp(1, 4);
            let unit = UNITS[power_of_1024 as usize - 1];
            format!("{}{unit}", bytes >> (10 * power_of_1024))
        }
    }
}

fn or_auto(count: Option<u32>) -> String {
    count.map_or("AUTO".into(), |count| count.to_string())
}

fn interval(micros: u64) -> Interval {
    Interval {
        micros: micros.cast_signed(),
        ..Interval::default()
    }
}

const RESOURCE_POOL_STATUS: SystemTable = SystemTable {
    name: "resource_pool_status",
    columns: &[
        ("node_name", Text),
        ("pool_name", Text),
        ("memory_size_kb", BigInt),
        ("max_memory_size_kb", BigInt),
        ("memory_inuse_kb", BigInt),
        ("running_query_count", BigInt),
        ("queued_query_count", BigInt),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(resource_pool_status(scan, rows))),
    ..SystemTable::IN_V_CATALOG
};

async fn resource_pool_status(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    let engine = &scan.viewpoint.engine;
    for (node, pools) in engine.ask_all(&requests::Pools).await? {
        for pool in pools {
            rows.new_row()
                .set("node_name", &node.name)
                .set("pool_name", pool.name)
                .set("memory_size_kb", pool.reserved_bytes.div_ceil(1024))
                .set("max_memory_size_kb", pool.max_bytes.div_ceil(1024))
                .set("memory_inuse_kb", pool.used_bytes.div_ceil(1024))
                .set("running_query_count", pool.running_count)
                .set("queued_query_count", pool.queued_count);
        }
    }
    Ok(())
}
