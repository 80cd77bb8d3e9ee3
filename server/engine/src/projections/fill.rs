//! Derives all of a projection's rows from its table.
//!
//! A large table is read in several passes, each for a range of the projection's first sort key.
//! A container then covers only one range, and a filter on the key reads few containers.

use std::sync::Arc;

use covey_planner::bind::{Binder, RowSelection};
use covey_planner::plan::Costs;
use covey_sql::error::Result;
use covey_storage::catalog::{Derivation, Derived, Table};
use covey_storage::container::Loaded;
use covey_storage::ids::Epoch;
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use itertools::Itertools;

use super::derive::{load_derived, run_internal_query, stage_derived};
use crate::context::StatementContext;

const ROWS_PER_PASS: u64 = 2 << 20;
const MAX_PASSES: u64 = 16;
/// About this many keys are sampled to choose the ranges.
const SAMPLED_KEYS: f64 = 4096.0;

/// Stages the projection's rows for those that the table had when `epoch` closed.
pub(super) async fn fill_derived(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
    epoch: Epoch,
) -> Result<()> {
    let boundaries = range_boundaries(cx, table, derived).await?;
    let mut loaded = Loaded::default();
    for range in ranges(boundaries) {
        loaded.merge(load_derived(cx, table, derived, range, epoch).await?);
    }
    stage_derived(cx, derived.id, Derivation::Fill(loaded))
}

/// Gives the ranges into which ascending boundaries divide all keys.
fn ranges(boundaries: Vec<ScalarValue>) -> Vec<RowSelection> {
    let mut ranges = Vec::new();
    let mut low = None;
    for boundary in boundaries {
        ranges.push(RowSelection::Between(low, Some(boundary.clone())));
        low = Some(boundary);
    }
    ranges.push(RowSelection::Between(low, None));
    ranges
}

/// Gives values of the projection's first sort key that divide the table's rows evenly.
async fn range_boundaries(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
) -> Result<Vec<ScalarValue>> {
    let pass_count = pass_count(cx, table) as usize;
    if pass_count < 2 {
        return Ok(Vec::new());
    }
    let keys = sample_keys(cx, table, derived).await?;
    let quantiles = (1..pass_count).filter_map(|pass| keys.get(pass * keys.len() / pass_count));
    Ok(quantiles.dedup().cloned().collect())
}

fn pass_count(cx: &StatementContext, table: &Table) -> u64 {
    let min_passes = Costs::of(cx.settings()).min_refresh_passes;
    (table.row_count() / ROWS_PER_PASS).clamp(min_passes, MAX_PASSES)
}

/// Gives a sample of the values of the projection's first sort key, in ascending order.
async fn sample_keys(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
) -> Result<Vec<ScalarValue>> {
    let fraction = (SAMPLED_KEYS / table.row_count() as f64).min(1.0);
    let bind = |binder: &mut Binder| binder.sampled_keys(table, derived, fraction);
    let mut sample = run_internal_query(cx, Epoch::LAST, bind).await?;
    let mut keys = Vec::new();
    while let Some(batch) = sample.try_next().await? {
        for row in 0..batch.num_rows() {
            keys.push(ScalarValue::try_from_array(batch.column(0), row)?);
        }
    }
    Ok(keys)
}
