//! Runs a bound query: its steps, then its plan.

mod explain;
mod steps;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

use arrow::array::RecordBatch;
use covey_exec::operators::{compacted, used_bytes};
use covey_exec::trace::RequestId;
use covey_planner::bind::Secrets;
use covey_planner::explain::{Hidden, outline};
use covey_planner::optimize::{Options, StepResults, optimize};
use covey_planner::place::{Executable, Placement, Purpose, Team};
use covey_planner::plan::{Query, constant_rows, steps_read_by};
use covey_sql::error::{Error, Result};
use covey_sql::types::datetime::ZoneRules;
use covey_storage::catalog::Catalog;
use covey_storage::ids::{Epoch, ObjectId};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::LogicalPlan;
use futures::{FutureExt, StreamExt, TryStreamExt};

use self::explain::Explanation;
use crate::cluster::Participation;
use crate::engine::Engine;
use crate::rows::RowStream;

const HELD_VALUES: usize = 1 << 19;
const HELD_BYTES: usize = 64 << 20;

/// What one statement runs on.
#[derive(Clone)]
pub(crate) struct Runner {
    pub(crate) engine: Arc<Engine>,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) zone_rules: ZoneRules,
    /// Keeps the files of that catalog.
    pub(crate) held: Arc<Catalog>,
    pub(crate) epoch: Epoch,
    pub(crate) participation: Participation,
    pub(crate) team: Team,
    pub(crate) request: Option<RequestId>,
    pub(crate) plan_count: Arc<AtomicUsize>,
    pub(crate) pool: ObjectId,
    /// For the rows of steps, which are held until the statement ends.
    pub(crate) kept: Arc<MemoryReservation>,
    pub(crate) secrets: Secrets,
}

/// Whether the value of a subquery becomes a constant of this plan.
fn uses_values(plan: &LogicalPlan, results: &StepResults) -> bool {
    !results.values.is_empty()
        && steps_read_by(plan)
            .iter()
            .any(|step| results.values.contains_key(step))
}

impl Runner {
    pub(crate) async fn rows(&self, query: Query) -> Result<RowStream> {
        let results = self.run_steps(&query, None).await?;
        if let Some(rows) = constant_rows(&query.plan) {
            return Ok(futures::stream::iter([Ok(rows)]).boxed());
        }
        let plan = self
            .scan_virtual_tables(query.plan, &query.steps, &results, None)
            .await?;
        let executable = self.place(plan, &results, Purpose::Run)?;
        self.start(&executable, Purpose::Run).await
    }

    /// Holds the first rows back, because a query whose node is lost can be run again only if it has sent none.
    pub(crate) async fn rows_for_client(&self, query: Query) -> Result<RowStream> {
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

    /// Nothing runs until the first row is wanted.
    pub(crate) fn rows_when_asked(self, query: Query) -> RowStream {
        futures::stream::once(async move { self.rows(query).await })
            .try_flatten()
            .boxed()
    }

    fn place(
        &self,
        plan: LogicalPlan,
        results: &StepResults,
        purpose: Purpose,
    ) -> Result<Executable> {
        let (Self { team, engine, .. }, workload) = (self, &self.engine.workload);
        let most_partitions = workload
            .terms(self.pool)
            .execution_parallelism
            .map_or(usize::MAX, |most| most as usize);
        let placement = Placement {
            team,
            epoch: self.epoch,
            request: self.request,
            plan_number: self.plan_count.fetch_add(1, Ordering::Relaxed),
            pool: self.pool,
            max_broadcast_bytes: workload.capacity_bytes() as f64 / 8.0,
            parallelism: engine.parallelism.min(most_partitions),
            purpose,
        };
        // Others can see the outline, and may not be able to read what this user can.
        let constants = self.secrets.has_sequence || uses_values(&plan, results);
        let hidden = Hidden {
            constants,
            statistics: constants || self.secrets.has_forbidden,
        };
        let options = Options {
            task_count: team.tasks.len(),
            costs: team.costs,
        };
        let executable = placement.place(&optimize(plan, results, options, &engine.plans)?)?;
        if let Some(request) = self.request {
            engine
                .profiles
                .add_plan(request, placement.plan_number, || {
                    outline(&executable, hidden)
                });
        }
        Ok(executable)
    }

    async fn start(&self, executable: &Executable, purpose: Purpose) -> Result<RowStream> {
        self.engine
            .send_zone_rules(self.zone_rules, &executable.nodes)
            .await?;
        let skips_network = self.team.costs.skips_network_locally;
        let collects_metrics = purpose == Purpose::ExplainAnalyze;
        let context = self.engine.task_context(skips_network, collects_metrics)?;
        let mut rows = executable.plan.execute(0, context)?;
        let mut loss = Box::pin(
            self.engine
                .liveness()
                .loss_of(executable.nodes.clone())
                .fuse(),
        );
        let held = (self.held.clone(), self.kept.clone());
        let watched = futures::stream::poll_fn(move |waker| {
            let _kept_until_the_end = &held;
            match loss.as_mut().poll(waker) {
                Poll::Ready(lost) => Poll::Ready(Some(Err(lost))),
                Poll::Pending => rows.poll_next_unpin(waker).map_err(Error::from),
            }
        });
        Ok(watched.boxed())
    }

    pub(crate) async fn all_rows(
        &self,
        plan: &LogicalPlan,
        results: &StepResults,
    ) -> Result<Vec<RecordBatch>> {
        let executable = self.place(plan.clone(), results, Purpose::Run)?;
        let rows = self.start(&executable, Purpose::Run).await?;
        // The plan would keep each join's hash table in memory until all the rows have been read.
        drop(executable);
        rows.map(|batch| self.keep(&batch?)).try_collect().await
    }

    fn keep(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        self.kept.try_grow(used_bytes(rows))?;
        compacted(rows)
    }
}
