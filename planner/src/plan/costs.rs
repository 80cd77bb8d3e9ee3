//! The thresholds at which one way to run a statement becomes cheaper than another.
//!
//! This is the only file that knows of the setting `covey.force_distributed`. That setting prices
//! every plan that is meant for large tables as the cheapest, so that tests with a few rows run it.

use covey_storage::upkeep::TINY_ROWS;

use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    /// A node that serves more shards than this runs several tasks.
    pub max_shards_per_task: usize,
    /// Whether the initiator hands work to itself directly, and not over the network.
    pub skips_network_locally: bool,
    /// A scan of fewer rows than this runs wherever its rows are wanted.
    pub min_distributed_scan_rows: u64,
    /// Up to this many groups are merged in one partition. More are merged in parallel.
    pub max_groups_in_one_partition: f64,
    /// A hash table of more groups than this outgrows the processor's cache, so groups that come
    /// in order are best finished as they come.
    pub max_hashed_groups: f64,
    /// A hash join is quicker than a merge join, but takes too much memory when both of its inputs
    /// have more rows than this.
    pub max_hash_join_rows: f64,
    /// A join with no keys may hold this many rows in a hash table, which it could not spill.
    pub max_keyless_hash_rows: f64,
    /// An input of a join with fewer rows than this is not worth aggregating before the join.
    pub min_early_aggregation_rows: f64,
    /// Aggregating before a join must put at least this many rows in the average group.
    pub min_early_aggregation_rows_per_group: f64,
    /// A join that keeps a smaller fraction of an input's rows should run before they are grouped.
    pub min_early_aggregation_join_selectivity: f64,
    /// Whether the rows of a small load are written in the commit log, and not in files.
    pub logs_small_loads: bool,
    /// A refresh reads its table in at least this many ranges of the projection's sort key.
    pub min_refresh_passes: u64,
}

impl Costs {
    pub const DEFAULT: Self = Self {
        max_shards_per_task: usize::MAX,
        skips_network_locally: true,
        min_distributed_scan_rows: TINY_ROWS + 1,
        max_groups_in_one_partition: 4096.0,
        max_hashed_groups: 100_000.0,
        max_hash_join_rows: 2e7,
        max_keyless_hash_rows: 50_000.0,
        min_early_aggregation_rows: 30_000.0,
        min_early_aggregation_rows_per_group: 4.0,
        min_early_aggregation_join_selectivity: 0.5,
        logs_small_loads: true,
        min_refresh_passes: 1,
    };

    /// Every estimate is at least one row, so every estimate passes a threshold of zero.
    const FORCED_DISTRIBUTION: Self = Self {
        max_shards_per_task: 1,
        skips_network_locally: false,
        min_distributed_scan_rows: 0,
        max_groups_in_one_partition: 0.0,
        max_hashed_groups: 0.0,
        max_hash_join_rows: 0.0,
        max_keyless_hash_rows: Self::DEFAULT.max_keyless_hash_rows,
        min_early_aggregation_rows: 0.0,
        min_early_aggregation_rows_per_group: 0.0,
        min_early_aggregation_join_selectivity: 0.0,
        logs_small_loads: false,
        min_refresh_passes: 3,
    };

    pub fn of(settings: &Settings) -> Self {
        if settings.forces_distribution() {
            Self::FORCED_DISTRIBUTION
        } else {
            Self::DEFAULT
        }
    }
}
