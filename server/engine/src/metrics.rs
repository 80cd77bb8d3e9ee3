//! One node's figures, for those who watch it without logging in.

use std::sync::atomic::{AtomicU64, Ordering};

use covey_exec::workload::PoolStatus;

use crate::engine::Engine;

/// A series of figures. Its name ends in `_total` if they only grow.
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    /// Each may have a label, with its value.
    pub samples: Vec<(Option<(&'static str, String)>, f64)>,
}

impl Metric {
    pub fn of(name: &'static str, help: &'static str, value: u64) -> Self {
        Self {
            name,
            help,
            samples: vec![(None, value as f64)],
        }
    }

    fn by<'a>(
        name: &'static str,
        help: &'static str,
        label: &'static str,
        values: impl IntoIterator<Item = (&'a str, u64)>,
    ) -> Self {
        let sample = |(own, value): (&str, u64)| (Some((label, own.into())), value as f64);
        Self {
            name,
            help,
            samples: values.into_iter().map(sample).collect(),
        }
    }
}

impl Engine {
    pub fn metrics(&self) -> Vec<Metric> {
        let (catalog, cluster, totals) = (
            self.storage.log.cached(),
            self.cluster(),
            &self.request_log.totals,
        );
        let (depot, pools, now) = (
            self.storage.containers.depot(),
            self.workload.statuses(),
            |count: &AtomicU64| count.load(Ordering::Relaxed),
        );
        let by_pool = |name, help, value: fn(&PoolStatus) -> u64| {
            Metric::by(
                name,
                help,
                "pool",
                pools.iter().map(|pool| (pool.name.as_str(), value(pool))),
            )
        };
        let (node_count, up_count) = (
            cluster.nodes().len() as u64,
            cluster.up_nodes().count() as u64,
        );
        let outcomes = [
            ("success", now(&totals.succeeded_count)),
            ("error", now(&totals.failed_count)),
        ];
        let [communal, depot_read] = &*self.reads.total;
        let sources = [("communal", now(communal)), ("depot", now(depot_read))];
        let seconds = vec![(None, now(&totals.elapsed_micros) as f64 / 1e6)];
        vec![
            Metric::by(
                "covey_statements_total",
                "Statements that have ended.",
                "outcome",
                outcomes,
            ),
            Metric {
                name: "covey_statement_seconds_total",
                help: "The time that they took.",
                samples: seconds,
            },
            Metric::of(
                "covey_sessions",
                "Open sessions.",
                self.backends.activities().len() as u64,
            ),
            by_pool(
                "covey_pool_running_statements",
                "Statements that have a place.",
                |pool| pool.running_count,
            ),
            by_pool(
                "covey_pool_queued_statements",
                "Statements that wait for one.",
                |pool| pool.queued_count,
            ),
            by_pool(
                "covey_pool_memory_bytes",
                "Memory that operators hold.",
                |pool| pool.used_bytes,
            ),
            Metric::of(
                "covey_memory_limit_bytes",
                "The memory limit.",
                self.workload.limit_bytes(),
            ),
            Metric::of(
                "covey_spilled_bytes_total",
                "Rows that operators wrote to disk.",
                now(&self.spill_folder.written_bytes),
            ),
            Metric::by(
                "covey_scanned_bytes_total",
                "Stored bytes that scans have read.",
                "source",
                sources,
            ),
            Metric::of(
                "covey_depot_used_bytes",
                "What the depot holds.",
                depot.used_bytes(),
            ),
            Metric::of(
                "covey_depot_capacity_bytes",
                "The most that it may hold.",
                depot.capacity_bytes(),
            ),
            Metric::by(
                "covey_nodes",
                "Members, as this node sees them.",
                "state",
                [("up", up_count), ("down", node_count - up_count)],
            ),
            Metric::of(
                "covey_fault_tolerance",
                "How many more nodes may go down.",
                cluster.fault_tolerance() as u64,
            ),
            Metric::of(
                "covey_epoch",
                "The current epoch.",
                catalog.history().current_epoch().0,
            ),
            Metric::of(
                "covey_containers",
                "Containers of all projections.",
                catalog
                    .tables()
                    .map(|table| table.container_count() as u64)
                    .sum(),
            ),
            Metric::of(
                "covey_stored_bytes",
                "Their size in communal storage.",
                catalog.tables().map(|table| table.size_bytes()).sum(),
            ),
        ]
    }
}
