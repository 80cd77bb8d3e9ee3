//! Runs a bound query: its steps, then its plan.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use arrow::array::RecordBatch;
use covey_storage::catalog::Catalog;
use covey_storage::ids::{Epoch, ObjectId};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::physical_plan::collect;
use datafusion::scalar::ScalarValue;
use datafusion_distributed::{DistributedMetricsFormat, rewrite_distributed_plan_with_metrics};
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::{RowStream, Settings};
use crate::cluster::{Participation, Team};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::functions::misc::{fail, not_yet_known};
use crate::optimize::{StepResults, optimize, too_many_rows};
use crate::place::{Executable, Placement, explain};
use crate::plan::expr::{null, step_of, visit_plan};
use crate::plan::{Leaf, Query, Source, Step};
use crate::system::{Provider, View};
use crate::types::SqlType;

const HELD_VALUES: usize = 1 << 19;
const HELD_BYTES: usize = 64 << 20;

/// What one statement runs on.
pub(super) struct Runner {
    pub(super) engine: Arc<Engine>,
    pub(super) catalog: Arc<Catalog>,
    /// Keeps the files of that catalog.
    pub(super) held: Arc<Catalog>,
    pub(super) epoch: Epoch,
    pub(super) database: ObjectId,
    pub(super) settings: Settings,
    pub(super) participation: Participation,
    pub(super) team: Team,
}

/// The lines of an `EXPLAIN`, as they are gathered.
struct Explanation {
    analyzes: bool,
    lines: Vec<String>,
}

impl Runner {
    pub(super) async fn rows(&self, query: Query) -> Result<RowStream> {
        let results = self.run_steps(&query, None).await?;
        self.start(&self.place(query.plan, &results, false)?, false)
    }

    /// Holds the first rows back, because a query whose node is lost can be run again only if it has sent none.
    pub(super) async fn rows_for_client(&self, query: Query) -> Result<RowStream> {
        let (mut rows, mut first) = (self.rows(query).await?.fuse(), Vec::new());
        let (mut value_count, mut bytes) = (0, 0);
        while self.team.has_others()
            && value_count < HELD_VALUES
            && bytes < HELD_BYTES
            && let Some(batch) = rows.try_next().await?
        {
            value_count += batch.num_rows() * batch.num_columns().max(1);
            bytes += batch.get_array_memory_size();
            first.push(Ok(batch));
        }
        Ok(futures::stream::iter(first).chain(rows).boxed())
    }

    pub(super) async fn explain(&self, query: Query, analyzes: bool) -> Result<Vec<String>> {
        let started = Instant::now();
        let mut explanation = Explanation { analyzes, lines: Vec::new() };
        let results = self.run_steps(&query, Some(&mut explanation)).await?;
        self.describe("Query", query.plan, &results, &mut explanation).await?;
        explanation
            .lines
            .extend(analyzes.then(|| format!("Execution Time: {:.3} ms", started.elapsed().as_secs_f64() * 1000.0)));
        Ok(explanation.lines)
    }

    fn place(&self, plan: LogicalPlan, results: &StepResults, collects_metrics: bool) -> Result<Executable> {
        let placement =
            Placement { team: &self.team, epoch: self.epoch, parallelism: self.engine.parallelism, collects_metrics };
        placement.place(&optimize(plan, results)?)
    }

    fn start(&self, executable: &Executable, collects_metrics: bool) -> Result<RowStream> {
        let mut rows = executable.plan.execute(0, self.engine.task_context(self.team.is_forced, collects_metrics)?)?;
        let mut loss = Box::pin(self.engine.liveness().loss_of(executable.nodes.clone()).fuse());
        let held = self.held.clone();
        let watched = futures::stream::poll_fn(move |waker| {
            let _kept_until_the_end = &held;
            match loss.as_mut().poll(waker) {
                Poll::Ready(lost) => Poll::Ready(Some(Err(lost))),
                Poll::Pending => rows.poll_next_unpin(waker).map_err(Error::from),
            }
        });
        Ok(watched.boxed())
    }

    /// Adds a plan's lines. If the plan is to be analysed it is run, and its rows are given if they are a step's.
    async fn describe(
        &self,
        title: &str,
        plan: LogicalPlan,
        results: &StepResults,
        explanation: &mut Explanation,
    ) -> Result<Vec<RecordBatch>> {
        let Explanation { analyzes, lines } = explanation;
        let (mut executable, mut kept) = (self.place(plan, results, *analyzes)?, Vec::new());
        if *analyzes {
            let mut rows = self.start(&executable, true)?;
            while let Some(batch) = rows.try_next().await? {
                kept.extend((title != "Query").then_some(batch));
            }
            executable.plan =
                rewrite_distributed_plan_with_metrics(executable.plan, DistributedMetricsFormat::PerTask).await?;
        }
        lines.push(format!("{title} at initiator {}", self.team.initiator.name));
        lines.extend(explain(&executable.plan, *analyzes));
        Ok(kept)
    }

    async fn run_steps(&self, query: &Query, mut explanation: Option<&mut Explanation>) -> Result<StepResults> {
        let mut results = StepResults::default();
        for position in steps_in_use(query)? {
            let (Step::Scalar(plan, _) | Step::Rows(plan)) = &query.steps[position] else {
                results.rows.insert(position, self.system_rows(&query.steps[position]).await?);
                continue;
            };
            let rows = match &mut explanation {
                Some(explanation) => {
                    self.describe(&format!("Subquery {position}"), plan.clone(), &results, explanation).await
                }
                None => {
                    async { self.start(&self.place(plan.clone(), &results, false)?, false)?.try_collect().await }.await
                }
            };
            match query.steps[position] {
                Step::Scalar(_, sql_type) if explanation.as_ref().is_some_and(|explanation| !explanation.analyzes) => {
                    rows?;
                    results.values.insert(position, not_yet_known(position, sql_type))
                }
                // Like PostgreSQL, fail only if some row needs the value.
                Step::Scalar(_, sql_type) => {
                    let value = rows.and_then(|rows| only_value(&rows, sql_type));
                    results.values.insert(position, value.unwrap_or_else(|error| fail(&error, sql_type)))
                }
                _ => results.rows.insert(position, rows?).and(None),
            };
        }
        Ok(results)
    }

    async fn system_rows(&self, step: &Step) -> Result<Vec<RecordBatch>> {
        let &Step::System(table) = step else { return Err(Error::bug("a step has no plan")) };
        let view = View {
            engine: self.engine.clone(),
            catalog: self.catalog.clone(),
            cluster: self.team.cluster.clone(),
            database: self.database,
            settings: self.settings.clone(),
            participation: self.participation.clone(),
        };
        let plan = Provider { table, view }.scan(&self.engine.state, None, &[], None).await?;
        Ok(collect(plan, self.engine.state.task_ctx()).await?)
    }
}

fn only_value(rows: &[RecordBatch], sql_type: SqlType) -> Result<Expr> {
    let mut filled = rows.iter().filter(|batch| batch.num_rows() > 0);
    match (filled.next(), filled.next()) {
        (None, _) => Ok(null(&sql_type.arrow())),
        (Some(only), None) if only.num_rows() == 1 => Ok(lit(ScalarValue::try_from_array(only.column(0), 0)?)),
        _ => Err(too_many_rows()),
    }
}

/// A step refers only to those before it.
fn steps_in_use(query: &Query) -> Result<BTreeSet<usize>> {
    fn add_used(plan: &LogicalPlan, used: &mut BTreeSet<usize>) -> Result<()> {
        visit_plan(plan, |part| used.extend(step_of(part)));
        plan.apply(|node| {
            if let Some(Leaf { source: Source::Step(step), .. }) = Leaf::of(node) {
                used.insert(*step);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(())
    }

    let mut used = BTreeSet::new();
    if !query.steps.is_empty() {
        add_used(&query.plan, &mut used)?;
    }
    for (position, step) in query.steps.iter().enumerate().rev() {
        if let (true, Step::Scalar(plan, _) | Step::Rows(plan)) = (used.contains(&position), step) {
            add_used(plan, &mut used)?;
        }
    }
    Ok(used)
}
