//! Runs what comes before a query's plan: subqueries, shared rows, recursions, and the scans of
//! virtual tables.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use covey_exec::functions::{fail, not_yet_known};
use covey_exec::operators::used_bytes;
use covey_planner::explain::VirtualScan;
use covey_planner::optimize::{StepResults, VirtualScans, wanted_rows};
use covey_planner::plan::expr::null;
use covey_planner::plan::{Leaf, Query, Recursion, Step, build, steps_read_by, too_many_rows};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::SqlType;
use covey_storage::values::fingerprints;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::physical_plan::collect;
use datafusion::scalar::ScalarValue;

use super::{Explanation, Runner};

const MAX_RECURSION_BYTES: usize = 1 << 30;
/// Each round of a recursion counts as this many bytes more, so that the rounds are bounded too.
const ROUND_BYTES: usize = 1024;

impl Runner {
    /// Runs the steps that the query's plan needs.
    pub(super) async fn run_steps(
        &self,
        query: &Query,
        explanation: Option<&mut Explanation>,
    ) -> Result<StepResults> {
        let mut run = StepRun {
            runner: self,
            query,
            results: StepResults::default(),
            explanation,
        };
        run.run_each(&needed_steps(query)).await?;
        Ok(run.results)
    }

    /// Scans the virtual tables that a plan reads, and gives the plan with their rows in it.
    pub(super) async fn scan_virtual_tables(
        &self,
        plan: LogicalPlan,
        steps: &[Step],
        results: &StepResults,
        mut explanation: Option<&mut Explanation>,
    ) -> Result<LogicalPlan> {
        if !VirtualScans::are_needed(&plan, steps)? {
            return Ok(plan);
        }
        let mut state = self.engine.state.clone();
        state.config_mut().set_extension(Arc::new(self.clone()));
        let task_context = state.task_ctx();
        let mut scans = VirtualScans::new(plan, steps, results)?;
        while let Some(request) = scans.next_request()? {
            let provider = &request.source.provider;
            let scan = provider
                .scan(&state, Some(&request.projection), &request.filters, None)
                .await?;
            let batches = collect(scan, task_context.clone()).await?;
            if let Some(explanation) = &mut explanation
                && explanation.options.analyze
            {
                explanation.virtual_scans.push(VirtualScan {
                    table: request.source.name,
                    row_count: row_count(&batches),
                });
            }
            scans.finish(request, &batches)?;
            tokio::task::coop::consume_budget().await;
        }
        scans.into_plan()
    }
}

/// Gives the positions of the steps that a query's plan reads, directly or through other steps.
fn needed_steps(query: &Query) -> Vec<usize> {
    if query.steps.is_empty() {
        return Vec::new();
    }
    let mut needed = steps_read_by(&query.plan);
    // A step reads only those before it.
    for (position, step) in query.steps.iter().enumerate().rev() {
        if !needed.contains(&position) {
            continue;
        }
        for plan in step.plans() {
            needed.extend(steps_read_by(plan));
        }
        if let Step::Recursion(recursion) = step {
            needed.insert(recursion.working);
        }
    }
    needed.into_iter().collect()
}

/// The running of one query's steps.
struct StepRun<'a, 'e> {
    runner: &'a Runner,
    query: &'a Query,
    results: StepResults,
    explanation: Option<&'e mut Explanation>,
}

/// A recursion among the steps that are to be run.
struct PendingRecursion<'a> {
    position: usize,
    recursion: &'a Recursion,
    /// The positions of the steps that its recursive term needs.
    inner_steps: Vec<usize>,
}

impl StepRun<'_, '_> {
    async fn run_each(&mut self, mut positions: &[usize]) -> Result<()> {
        let query = self.query;
        while let Some(&position) = positions.split_off_first() {
            match &query.steps[position] {
                Step::Rows(plan) => self.run_shared(position, plan).await?,
                Step::Scalar(plan, sql_type) => self.run_scalar(position, plan, *sql_type).await?,
                Step::Working => {
                    // If none is found, these are the working rows of a recursion further out.
                    if let Some(pending) = recursion_over(query, position, positions) {
                        positions = &positions[pending.inner_steps.len() + 1..];
                        Box::pin(self.run_recursion(pending)).await?;
                    }
                }
                // A recursion is run from its working rows, and a virtual table by its readers.
                Step::Recursion(_) | Step::Virtual(_) => {}
            }
        }
        Ok(())
    }

    async fn run_shared(&mut self, position: usize, plan: &LogicalPlan) -> Result<()> {
        let step_plans = self.query.steps.iter().flat_map(Step::plans);
        let readers = step_plans
            .chain([&self.query.plan])
            .filter(|plan| steps_read_by(plan).contains(&position));
        let plan = wanted_rows(position, plan, readers)?;
        let rows = self.rows_of(position, &plan).await?;
        self.results.rows.insert(position, rows);
        Ok(())
    }

    async fn run_scalar(
        &mut self,
        position: usize,
        plan: &LogicalPlan,
        sql_type: SqlType,
    ) -> Result<()> {
        let rows = self.rows_of(position, plan).await;
        let is_only_explained = matches!(&self.explanation, Some(shown) if !shown.options.analyze);
        let value = match rows.and_then(|rows| only_value(&rows, sql_type)) {
            Ok(_) if is_only_explained => not_yet_known(position, sql_type),
            Ok(value) => value,
            Err(error) if is_only_explained || error.is_node_loss => return Err(error),
            // Like PostgreSQL, fail only if some row needs the value.
            Err(error) => fail(&error, sql_type),
        };
        self.results.values.insert(position, value);
        Ok(())
    }

    /// Runs one plan of the step at `position`. Under `EXPLAIN` without `ANALYZE` it gives no rows.
    async fn rows_of(&mut self, position: usize, plan: &LogicalPlan) -> Result<Vec<RecordBatch>> {
        let runner = self.runner;
        let explanation = self.explanation.as_deref_mut();
        let plan = runner
            .scan_virtual_tables(plan.clone(), &self.query.steps, &self.results, explanation)
            .await?;
        let Some(explanation) = &mut self.explanation else {
            return runner.all_rows(&plan, &self.results).await;
        };
        runner
            .explain_step(position, plan, &self.results, explanation)
            .await
    }

    async fn run_recursion(&mut self, pending: PendingRecursion<'_>) -> Result<()> {
        let PendingRecursion {
            position,
            recursion,
            mut inner_steps,
        } = pending;
        let step_bytes_before = self.runner.step_memory.size();
        let mut found = FoundRows::default();
        let mut suspended_explanation = None;
        let mut last_rows = self.rows_of(position, &recursion.start).await?;
        for round in 1_usize.. {
            let new_rows = found.add(&last_rows, recursion.width)?;
            // The rest of what the rounds have made is gone.
            self.runner
                .step_memory
                .resize(step_bytes_before + found.bytes);
            if found.bytes + round * ROUND_BYTES > MAX_RECURSION_BYTES {
                return Err(endless_recursion());
            }
            // The recursive term is explained even if it has no rows to start from.
            if new_rows.is_empty() && self.explanation.is_none() {
                break;
            }
            if round.is_power_of_two() && self.has_enough_rows(position, &found).await? {
                break;
            }
            self.results.rows.insert(recursion.working, new_rows);
            self.run_each(&inner_steps).await?;
            last_rows = self.rows_of(position, &recursion.next).await?;
            if round == 1 {
                // Only the first round is explained.
                suspended_explanation = self.explanation.take();
                inner_steps = changing_steps(self.query, recursion, &inner_steps);
            }
            tokio::task::coop::consume_budget().await;
        }
        if suspended_explanation.is_some() {
            self.explanation = suspended_explanation;
        }
        self.results.rows.insert(position, found.batches);
        Ok(())
    }

    /// Tells whether a recursion's rows so far fill the query's `LIMIT`. As in PostgreSQL, that
    /// stops a recursion which has no end of its own.
    async fn has_enough_rows(&mut self, position: usize, found: &FoundRows) -> Result<bool> {
        let Some(limit) = limit_over_step(self.query, position) else {
            return Ok(false);
        };
        self.results.rows.insert(position, found.batches.clone());
        let plan = &self.query.plan;
        let rows = self.runner.all_rows(plan, &self.results).await?;
        Ok(row_count(&rows) == limit)
    }
}

/// Finds the recursion whose working rows are at `working`, among the steps that follow those.
fn recursion_over<'a>(
    query: &'a Query,
    working: usize,
    later_steps: &[usize],
) -> Option<PendingRecursion<'a>> {
    for (index, &position) in later_steps.iter().enumerate() {
        if let Step::Recursion(recursion) = &query.steps[position]
            && recursion.working == working
        {
            return Some(PendingRecursion {
                position,
                recursion,
                inner_steps: later_steps[..index].to_vec(),
            });
        }
    }
    None
}

/// Picks the inner steps of a recursion that must be run again in each round.
fn changing_steps(query: &Query, recursion: &Recursion, inner_steps: &[usize]) -> Vec<usize> {
    let mut changing = BTreeSet::from([recursion.working]);
    for &position in inner_steps {
        let step = &query.steps[position];
        let is_nested_recursion = matches!(step, Step::Working | Step::Recursion(_));
        let reads_changing = |plan: &&LogicalPlan| !steps_read_by(plan).is_disjoint(&changing);
        if is_nested_recursion || step.plans().iter().any(reads_changing) {
            changing.insert(position);
        }
    }
    changing.remove(&recursion.working);
    changing.into_iter().collect()
}

/// The rows that the rounds of a recursion have made.
#[derive(Default)]
struct FoundRows {
    batches: Vec<RecordBatch>,
    bytes: usize,
    /// For `UNION` without `ALL`, the fingerprints of the rows' keys.
    seen: HashSet<Option<u128>>,
}

impl FoundRows {
    /// Adds the rows of a round that are new, and gives those. Their keys, if they have any, follow
    /// the first `width` columns, and are not kept.
    fn add(&mut self, round: &[RecordBatch], width: usize) -> Result<Vec<RecordBatch>> {
        let mut new_batches = Vec::new();
        for batch in round {
            let mut rows = batch.project(&Vec::from_iter(0..width))?;
            let keys = &batch.columns()[width..];
            if !keys.is_empty() {
                let is_new: BooleanArray = fingerprints(keys, true)?
                    .into_iter()
                    .map(|key| Some(self.seen.insert(key)))
                    .collect();
                rows = filter_record_batch(&rows, &is_new)?;
            }
            if rows.num_rows() > 0 {
                self.bytes += used_bytes(&rows);
                new_batches.push(rows);
            }
        }
        self.batches.extend_from_slice(&new_batches);
        Ok(new_batches)
    }
}

fn endless_recursion() -> Error {
    SqlState::PROGRAM_LIMIT_EXCEEDED
        .error("a recursive query has made too many rows")
        .with_hint("Make sure that it ends. UNION drops the rows that it has met before.")
}

/// Gives the `LIMIT` of a query that does nothing but filter and project the rows of this step.
fn limit_over_step(query: &Query, position: usize) -> Option<usize> {
    let mut plan = &query.plan;
    let mut fetch = None;
    while Leaf::of(plan).is_none() {
        plan = match plan {
            LogicalPlan::Limit(limit) if fetch.is_none() => {
                (_, fetch) = build::limits_of(limit).ok()?;
                &limit.input
            }
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Filter(filter) => &filter.input,
            _ => return None,
        };
    }
    // Any later step that the plan reads has yet to run.
    let is_last_step = steps_read_by(&query.plan).last() == Some(&position);
    if Leaf::step_of(plan) == Some(position) && is_last_step {
        fetch
    } else {
        None
    }
}

fn only_value(batches: &[RecordBatch], sql_type: SqlType) -> Result<Expr> {
    if row_count(batches) > 1 {
        return Err(too_many_rows());
    }
    match batches.iter().find(|batch| batch.num_rows() == 1) {
        Some(row) => Ok(lit(ScalarValue::try_from_array(row.column(0), 0)?)),
        None => Ok(null(&sql_type.arrow())),
    }
}

fn row_count(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}
