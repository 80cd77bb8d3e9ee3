//! One node's figures, for those who watch it without logging in.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::cluster::Engine;

/// A series of figures. Its name ends in `_total` if they only grow.
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    pub samples: Vec<Sample>,
}

pub struct Sample {
    /// What tells this sample from the metric's others, if it has several.
    pub label: Option<Label>,
    pub value: f64,
}

pub struct Label {
    pub name: &'static str,
    pub value: String,
}

impl Metric {
    /// Makes a metric with a single sample.
    pub fn of(name: &'static str, help: &'static str, value: u64) -> Self {
        Self::fractional(name, help, value as f64)
    }

    fn fractional(name: &'static str, help: &'static str, value: f64) -> Self {
        Self {
            name,
            help,
            samples: vec![Sample { label: None, value }],
        }
    }

    /// Makes a metric with a sample for each value of a label.
    fn labelled<'a>(
        name: &'static str,
        help: &'static str,
        label_name: &'static str,
        values: impl IntoIterator<Item = (&'a str, u64)>,
    ) -> Self {
        let mut samples = Vec::new();
        for (label_value, value) in values {
            let label = Label {
                name: label_name,
                value: label_value.into(),
            };
            samples.push(Sample {
                label: Some(label),
                value: value as f64,
            });
        }
        Self {
            name,
            help,
            samples,
        }
    }
}

fn read(counter: &AtomicU64) -> u64 {
    counter.load(Ordering::Relaxed)
}

impl Engine {
    pub fn metrics(&self) -> Vec<Metric> {
        let mut metrics = self.statement_metrics();
        metrics.extend(self.pool_metrics());
        metrics.extend(self.disk_metrics());
        metrics.extend(self.cluster_metrics());
        metrics.extend(self.catalog_metrics());
        metrics
    }

    fn statement_metrics(&self) -> Vec<Metric> {
        let totals = &self.request_log.totals;
        vec![
            Metric::labelled(
                "covey_statements_total",
                "Statements that have ended.",
                "outcome",
                [
                    ("success", read(&totals.succeeded_count)),
                    ("error", read(&totals.failed_count)),
                ],
            ),
            Metric::fractional(
                "covey_statement_seconds_total",
                "The time that they took.",
                read(&totals.elapsed_micros) as f64 / 1e6,
            ),
            Metric::of(
                "covey_sessions",
                "Open sessions.",
                self.backends.activities().len() as u64,
            ),
        ]
    }

    fn pool_metrics(&self) -> Vec<Metric> {
        let pools = self.workload.statuses();
        vec![
            Metric::labelled(
                "covey_pool_running_statements",
                "Statements that have a place.",
                "pool",
                pools.iter().map(|pool| (&*pool.name, pool.running_count)),
            ),
            Metric::labelled(
                "covey_pool_queued_statements",
                "Statements that wait for one.",
                "pool",
                pools.iter().map(|pool| (&*pool.name, pool.queued_count)),
            ),
            Metric::labelled(
                "covey_pool_memory_bytes",
                "Memory that operators hold.",
                "pool",
                pools.iter().map(|pool| (&*pool.name, pool.used_bytes)),
            ),
            Metric::of(
                "covey_memory_limit_bytes",
                "The memory limit.",
                self.workload.limit_bytes(),
            ),
        ]
    }

    fn disk_metrics(&self) -> Vec<Metric> {
        let depot = self.storage.containers.depot();
        let scanned_bytes = self.reads.total();
        vec![
            Metric::of(
                "covey_spilled_bytes_total",
                "Rows that operators wrote to disk.",
                read(&self.spill_folder.written_bytes),
            ),
            Metric::labelled(
                "covey_scanned_bytes_total",
                "Stored bytes that scans have read.",
                "source",
                [
                    ("communal", scanned_bytes.communal),
                    ("depot", scanned_bytes.depot),
                ],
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
        ]
    }

    fn cluster_metrics(&self) -> Vec<Metric> {
        let cluster = self.cluster();
        let up_count = cluster.up_nodes().count() as u64;
        let down_count = cluster.nodes().len() as u64 - up_count;
        vec![
            Metric::labelled(
                "covey_nodes",
                "Members, as this node sees them.",
                "state",
                [("up", up_count), ("down", down_count)],
            ),
            Metric::of(
                "covey_fault_tolerance",
                "How many more nodes may go down.",
                cluster.fault_tolerance() as u64,
            ),
        ]
    }

    fn catalog_metrics(&self) -> Vec<Metric> {
        let catalog = self.storage.log.cached();
        let mut container_count = 0;
        let mut stored_bytes = 0;
        for table in catalog.tables() {
            container_count += table.container_count() as u64;
            stored_bytes += table.size_bytes();
        }
        vec![
            Metric::of(
                "covey_epoch",
                "The current epoch.",
                catalog.history().current_epoch().0,
            ),
            Metric::of(
                "covey_containers",
                "Containers of all projections.",
                container_count,
            ),
            Metric::of(
                "covey_stored_bytes",
                "Their size in communal storage.",
                stored_bytes,
            ),
        ]
    }
}
