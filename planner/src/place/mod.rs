//! Turns a logical plan into operators, and decides which nodes run them.
//!
//! One pass, from the leaves up, tracks the distribution of each subtree's rows, and moves rows
//! over the network only where an operator needs them together. Each node of the plan is asked for
//! just the columns that are read above it.

mod aggregate;
mod annotations;
mod colocate;
mod distribution;
mod exchange;
mod join;
mod key_filters;
mod known_order;
mod operators;
mod placer;
mod pruning;
mod safety;
mod scan;
mod sort;
mod stored_order;
mod team;
mod window;

use std::sync::Arc;

use covey_exec::functions::may_block;
use covey_exec::operators::Plan;
use covey_exec::operators::stage::StageExec;
use covey_exec::peer::Peer;
use covey_exec::trace::RequestId;
use covey_sql::error::Result;
use covey_storage::ids::{Epoch, ObjectId};
use datafusion::logical_expr::LogicalPlan;
use datafusion_distributed::DistributedExec;

pub(crate) use self::annotations::{Annotations, Pruning};
use self::operators::{one_partition, select};
pub(crate) use self::operators::{partition_count, row_width_bytes};
use self::placer::Placer;
pub use self::safety::{check_safe, unserved};
pub use self::team::{Task, Team};
use crate::plan::build;
use crate::plan::expr::visit_plan;

/// Where and how one plan is to run.
pub struct Placement<'a> {
    pub team: &'a Team,
    /// Tables are read as they were when this epoch closed.
    pub epoch: Epoch,
    pub request: Option<RequestId>,
    /// This is the plan's number among those of its request.
    pub plan_number: usize,
    pub pool: ObjectId,
    /// A join broadcasts no more than this to every node, if there is another way.
    pub max_broadcast_bytes: f64,
    /// A task may run this many partitions at once.
    pub parallelism: usize,
    pub purpose: Purpose,
}

/// What a plan is placed for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Run,
    /// Each operator gets an estimate of its rows.
    Explain,
    /// Each operator gets an estimate, and the nodes send back its metrics when it has run.
    ExplainAnalyze,
}

/// A plan of one partition, which runs at the initiator.
pub struct Executable {
    pub plan: Plan,
    /// These nodes run the plan's stages.
    pub nodes: Vec<Peer>,
    pub(crate) annotations: Annotations,
}

impl Placement<'_> {
    pub fn place(&self, plan: &LogicalPlan) -> Result<Executable> {
        let mut placer = Placer::new(self, plan);
        let mut placed = placer.place(plan, &build::names_of(plan).cloned().collect())?;
        placed.plan = select(placed.plan, build::names_of(plan))?;
        let gathered = placer.gather(placed)?;

        let mut stage = placer.stage(0, vec![self.team.initiator.clone()]);
        visit_plan(plan, |part| stage.may_block |= may_block(part));
        let mut root = StageExec::plan(stage, one_partition(gathered.plan));
        if placer.stage_count > 0 {
            let collects_metrics = self.purpose == Purpose::ExplainAnalyze;
            root = Arc::new(DistributedExec::new(root).with_metrics_collection(collects_metrics));
        }
        Ok(Executable {
            plan: root,
            nodes: placer.nodes,
            annotations: placer.annotations,
        })
    }
}
