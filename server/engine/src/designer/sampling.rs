//! Measures a candidate on a sample of its rows.

use arrow::array::RecordBatch;
use covey_planner::bind::{Binder, Parameters, RowSelection};
use covey_sql::error::Result;
use covey_storage::container::encoded_bytes;
use futures::TryStreamExt;

use super::candidates::Candidate;
use crate::introspection::pg_catalog::Viewpoint;
use crate::run::Runner;

const SAMPLED_ROWS: f64 = 65_536.0;
/// With smaller groups, a projection of the rows is as quick, serves more queries, and is cheaper
/// to keep.
const MIN_ROWS_IN_GROUP: f64 = 2.0;

impl Candidate {
    /// Estimates the candidate's rows and size, from a sample that is encoded as its containers
    /// would be. Gives `None` if the candidate is of no use.
    pub(super) async fn measured(
        mut self,
        runner: &Runner,
        viewpoint: &Viewpoint,
    ) -> Result<Option<Self>> {
        let table_rows = self.table.row_count() as f64;
        let max_useful_groups = table_rows / MIN_ROWS_IN_GROUP;
        let group_keys = self.hypothetical.derived.group_keys();
        let mut max_rows = table_rows;
        if let Some(keys) = &group_keys {
            let mut combinations = 1.0;
            for &key in keys {
                let distinct_count = self.table.distinct_count(key).max(1.0);
                if distinct_count > max_useful_groups {
                    return Ok(None);
                }
                combinations *= distinct_count;
            }
            max_rows = max_rows.min(combinations);
        }

        let share = (SAMPLED_ROWS / max_rows).min(1.0);
        let Some(sample) = self.sample(runner, viewpoint, share).await? else {
            return Ok(None);
        };
        let sampled_rows: usize = sample.iter().map(RecordBatch::num_rows).sum();
        let mut row_count = table_rows;
        if group_keys.is_some() {
            row_count = (sampled_rows.max(1) as f64 / share).min(max_rows);
            if row_count > max_useful_groups {
                return Ok(None);
            }
        }
        self.hypothetical.row_count = row_count;
        if sampled_rows > 0 {
            let definition = self.hypothetical.derived.definition(&self.table.definition);
            let sample_bytes = encoded_bytes(definition, sample).await?;
            self.size_bytes = (sample_bytes as f64 * row_count / sampled_rows as f64) as u64;
        }
        Ok(Some(self))
    }

    /// Makes a share of the candidate's rows. Gives `None` if an expression fails for some row,
    /// since such a projection could not be kept.
    async fn sample(
        &self,
        runner: &Runner,
        viewpoint: &Viewpoint,
        share: f64,
    ) -> Result<Option<Vec<RecordBatch>>> {
        let query = {
            let mut binder = Binder::new(viewpoint.context(), Parameters::Given(&[]));
            binder.derived_rows(
                &self.table,
                &self.hypothetical.derived,
                RowSelection::Sample(share),
            )?
        };
        match runner.rows(query).await?.try_collect().await {
            Ok(sample) => Ok(Some(sample)),
            Err(error) if error.state.is_data_exception() => Ok(None),
            Err(error) => Err(error),
        }
    }
}
