//! The three ways in which rows cross the network. Each ends a stage, and routes it to its nodes.

use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_exec::operators::stage::{Stage, StageExec};
use covey_exec::peer::Peer;
use covey_exec::trace::StageId;
use covey_sql::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion_distributed::{
    BroadcastExec, NetworkBoundary, NetworkBroadcastExec, NetworkCoalesceExec, NetworkShuffleExec,
};

use super::{Placed, Placement, Placer, Split, Spread, one_partition, schema_of};
use crate::plan::expr::{name_of, physical};

pub(super) fn by_hash(input: Plan, keys: &[Expr], partition_count: usize) -> Result<Plan> {
    let schema = schema_of(&input)?;
    let keys = keys
        .iter()
        .map(|key| physical(key, &schema))
        .collect::<Result<_>>()?;
    Ok(Arc::new(RepartitionExec::try_new(
        input,
        Partitioning::Hash(keys, partition_count),
    )?))
}

impl Placer<'_> {
    pub(super) fn task_count(&self) -> usize {
        self.placement.team.tasks.len()
    }

    /// The stage, and how many tasks it has.
    fn end_stage(&mut self, plan: Plan, spread: &Spread) -> (Plan, usize) {
        let team = self.placement.team;
        let nodes = match spread {
            Spread::Anywhere | Spread::Initiator => vec![team.initiator.clone()],
            Spread::Task(task) => vec![team.tasks[*task].node.clone()],
            Spread::Team(_) => team.tasks.iter().map(|task| task.node.clone()).collect(),
        };
        self.nodes.extend(nodes.iter().cloned());
        self.stage_count += 1;
        let task_count = nodes.len();
        (
            StageExec::plan(self.stage(self.stage_count, nodes), plan),
            task_count,
        )
    }

    /// The initiator's own is number 0.
    pub(super) fn stage(&self, number: usize, nodes: Vec<Peer>) -> Stage {
        let (
            &Placement {
                request,
                pool,
                plan_number,
                ..
            },
            may_block,
        ) = (self.placement, false);
        Stage {
            id: StageId {
                plan: plan_number,
                number,
            },
            nodes,
            may_block,
            request,
            pool,
        }
    }

    /// Numbers the stage here. The library's own pass would drop a boundary between two single tasks,
    /// and so run a one-shard scan on the wrong node.
    fn number(&mut self, boundary: impl NetworkBoundary) -> Result<Plan> {
        let mut stage = boundary.input_stage().clone();
        if let datafusion_distributed::Stage::Local(local) = &mut stage {
            (local.query_id, local.num) = (self.query_id, self.stage_count);
        }
        Ok(boundary.with_input_stage(stage)?)
    }

    /// Brings the rows to the initiator, as one partition from each task.
    pub(super) fn gather(&mut self, Placed { plan, spread }: Placed) -> Result<Placed> {
        if matches!(spread, Spread::Anywhere | Spread::Initiator) {
            return Ok(Placed { plan, spread });
        }
        let (stage, task_count) = self.end_stage(one_partition(plan), &spread);
        Ok(Placed {
            plan: self.number(NetworkCoalesceExec::try_new(stage, task_count, 1)?)?,
            spread: Spread::Initiator,
        })
    }

    /// Puts each row in some task of the team.
    pub(super) fn onto_team(&mut self, Placed { plan, spread }: Placed) -> Result<Plan> {
        if matches!(spread, Spread::Team(_)) {
            return Ok(plan);
        }
        let (stage, task_count) = self.end_stage(one_partition(plan), &spread);
        self.number(NetworkCoalesceExec::try_new(
            stage,
            task_count,
            self.task_count(),
        )?)
    }

    /// Gives every task of the team all the rows.
    pub(super) fn broadcast(&mut self, Placed { plan, spread }: Placed) -> Result<Plan> {
        if spread == Spread::Anywhere {
            return Ok(plan);
        }
        let (stage, task_count) = self.end_stage(one_partition(plan), &spread);
        // This is the share of one consumer. Each producer multiplies it by their count as it starts.
        self.number(NetworkBroadcastExec::try_new(
            Arc::new(BroadcastExec::new(stage, 1)),
            task_count,
        )?)
    }

    /// Sends rows with equal keys to the same task of the team, and the same partition of it.
    pub(super) fn shuffle(
        &mut self,
        Placed { plan, spread }: Placed,
        keys: &[Expr],
    ) -> Result<Placed> {
        let (stage, task_count) = self.end_stage(plan, &spread);
        let plan = self.number(NetworkShuffleExec::try_new(
            by_hash(stage, keys, self.placement.parallelism)?,
            task_count,
        )?)?;
        let holders = keys
            .iter()
            .map(|key| name_of(key).cloned().into_iter().collect())
            .collect();
        Ok(Placed {
            plan,
            spread: Spread::Team(Split::ByShuffle(holders)),
        })
    }
}
