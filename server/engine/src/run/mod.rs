//! Runs a bound query: its steps, then its plan.

mod explain;
mod steps;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;

use arrow::array::RecordBatch;
use covey_exec::operators::used_bytes;
use covey_exec::trace::RequestId;
use covey_planner::bind::SensitiveReads;
use covey_planner::explain::{Hidden, outline};
use covey_planner::optimize::{Options, StepResults, optimize};
use covey_planner::place::{Executable, Placement, Purpose, Team};
use covey_planner::plan::{Query, constant_rows, steps_read_by};
use covey_sql::error::{Error, Result};
use covey_sql::types::datetime::ZoneRules;
use covey_storage::catalog::Catalog;
use covey_storage::container::compact_rows;
use covey_storage::ids::{Epoch, ObjectId};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::LogicalPlan;
use futures::{FutureExt, StreamExt, TryStreamExt};

use self::explain::Explanation;
use crate::cluster::{Engine, Participation, TaskOptions};
use crate::rows::RowStream;

/// The first rows of a distributed query are buffered until they have this many values.
const MAX_BUFFERED_VALUES: usize = 1 << 19;
/// The buffering also ends once the rows take this much memory.
const MAX_BUFFERED_BYTES: usize = 64 << 20;
/// A broadcast input may take this share of a node's memory for queries.
const MAX_BROADCAST_SHARE: f64 = 1.0 / 8.0;

/// The snapshot, the nodes and the memory on which one statement's queries run.
#[derive(Clone)]
pub(crate) struct Runner {
    pub(crate) engine: Arc<Engine>,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) zone_rules: ZoneRules,
    /// While this is held, the files that the statement reads are not deleted.
    pub(crate) file_hold: Arc<Catalog>,
    pub(crate) epoch: Epoch,
    pub(crate) participation: Participation,
    pub(crate) team: Team,
    pub(crate) request: Option<RequestId>,
    /// How many plans the request has made, which numbers them in its profile.
    pub(crate) plan_count: Arc<AtomicUsize>,
    pub(crate) pool: ObjectId,
    /// The memory for the rows of steps, which are held until the statement ends.
    pub(crate) step_memory: Arc<MemoryReservation>,
    pub(crate) secrets: SensitiveReads,
}

impl Runner {
    /// Runs a query's steps, starts its plan, and gives the stream of its rows.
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

    /// Does as [`Self::rows`], but buffers the first rows, because a query that loses a node can be
    /// run again only if it has sent none.
    pub(crate) async fn rows_for_client(&self, query: Query) -> Result<RowStream> {
        let mut rows = self.rows(query).await?.fuse();
        let mut buffered = Vec::new();
        let mut value_count = 0;
        let mut size_bytes = 0;
        while self.team.has_others()
            && value_count < MAX_BUFFERED_VALUES
            && size_bytes < MAX_BUFFERED_BYTES
            && let Some(batch) = rows.try_next().await?
        {
            value_count += batch.num_rows() * batch.num_columns().max(1);
            size_bytes += batch.get_array_memory_size();
            buffered.push(Ok(batch));
        }
        Ok(futures::stream::iter(buffered).chain(rows).boxed())
    }

    /// Does as [`Self::rows`], but runs nothing until the first row is wanted.
    pub(crate) fn rows_when_asked(self, query: Query) -> RowStream {
        futures::stream::once(async move { self.rows(query).await })
            .try_flatten()
            .boxed()
    }

    /// Runs a plan to its end, and charges its rows to the statement's memory.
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

    /// Optimizes a plan, assigns its work to nodes, and adds its outline to the request's profile.
    fn place(
        &self,
        plan: LogicalPlan,
        results: &StepResults,
        purpose: Purpose,
    ) -> Result<Executable> {
        let engine = &self.engine;
        let plan_number = self.plan_count.fetch_add(1, Ordering::Relaxed);
        let placement = Placement {
            team: &self.team,
            epoch: self.epoch,
            request: self.request,
            plan_number,
            pool: self.pool,
            max_broadcast_bytes: engine.workload.capacity_bytes() as f64 * MAX_BROADCAST_SHARE,
            parallelism: self.parallelism(),
            purpose,
        };
        let hidden = self.hidden_in_profile(&plan, results);
        let options = Options {
            task_count: self.team.tasks.len(),
            costs: self.team.costs,
        };
        let optimized = optimize(plan, results, options, &engine.plans)?;
        let executable = placement.place(&optimized)?;
        if let Some(request) = self.request {
            let make_outline = || outline(&executable, hidden);
            engine.profiles.add_plan(request, plan_number, make_outline);
        }
        Ok(executable)
    }

    /// Gives how many partitions a plan may have on a node, which the pool may limit.
    fn parallelism(&self) -> usize {
        let engine = &self.engine;
        match engine.workload.pool_limits(self.pool).execution_parallelism {
            Some(max) => engine.parallelism.min(max as usize),
            None => engine.parallelism,
        }
    }

    /// Says what a plan's outline must leave out. Others can see the outline, and may not be able
    /// to read what this user can.
    fn hidden_in_profile(&self, plan: &LogicalPlan, results: &StepResults) -> Hidden {
        let constants = self.secrets.has_sequence || uses_values(plan, results);
        Hidden {
            constants,
            statistics: constants || self.secrets.has_forbidden,
        }
    }

    /// Starts a plan. Its stream fails as soon as one of the plan's nodes is lost.
    async fn start(&self, executable: &Executable, purpose: Purpose) -> Result<RowStream> {
        let engine = &self.engine;
        let nodes = &executable.nodes;
        engine.send_zone_rules(self.zone_rules, nodes).await?;
        let options = TaskOptions {
            skips_network: self.team.costs.skips_network_locally,
            collects_metrics: purpose == Purpose::ExplainAnalyze,
        };
        let context = engine.task_context(options)?;
        let mut rows = executable.plan.execute(0, context)?;
        let mut node_loss = Box::pin(engine.liveness().loss_of(nodes.clone()).fuse());
        let file_hold = self.file_hold.clone();
        let step_memory = self.step_memory.clone();
        let watched = futures::stream::poll_fn(move |task| {
            // The stream may outlive the runner, so it must own these too.
            let _held = (&file_hold, &step_memory);
            match node_loss.as_mut().poll(task) {
                Poll::Ready(error) => Poll::Ready(Some(Err(error))),
                Poll::Pending => rows.poll_next_unpin(task).map_err(Error::from),
            }
        });
        Ok(watched.boxed())
    }

    /// Charges rows to the statement's memory, and gives a copy that holds no spare buffers.
    fn keep(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        self.step_memory.try_grow(used_bytes(rows))?;
        Ok(compact_rows(rows)?)
    }
}

/// Whether the value of a subquery becomes a constant of this plan.
fn uses_values(plan: &LogicalPlan, results: &StepResults) -> bool {
    if results.values.is_empty() {
        return false;
    }
    let steps = steps_read_by(plan);
    steps.iter().any(|step| results.values.contains_key(step))
}
