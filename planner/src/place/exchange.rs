//! Moves rows across the network. Each exchange ends a stage, and routes that stage to its nodes.

use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_exec::operators::stage::{Stage, StageExec};
use covey_exec::peer::Peer;
use covey_exec::trace::StageId;
use covey_sql::error::Result;
use datafusion::logical_expr::Expr;
use datafusion_distributed::{
    BroadcastExec, NetworkBoundary, NetworkBroadcastExec, NetworkCoalesceExec, NetworkShuffleExec,
};

use super::distribution::{Distribution, HashedValue, Routing};
use super::operators::{Output, column_names, one_partition, project, repartition, select};
use super::placer::{Placed, Placer};
use crate::plan::expr::{any_part, column, name_of};

/// The stage whose rows an exchange moves.
struct Producer {
    plan: Plan,
    task_count: usize,
}

impl Placer<'_> {
    pub(super) fn task_count(&self) -> usize {
        self.placement.team.tasks.len()
    }

    /// Describes a stage of the plan. The initiator's own stage has the number 0.
    pub(super) fn stage(&self, number: usize, nodes: Vec<Peer>) -> Stage {
        Stage {
            id: StageId {
                plan: self.placement.plan_number,
                number,
            },
            nodes,
            may_block: false,
            request: self.placement.request,
            pool: self.placement.pool,
        }
    }

    /// Brings the rows to the initiator, as one partition from each task.
    pub(super) fn gather(&mut self, input: Placed) -> Result<Placed> {
        if matches!(
            input.distribution,
            Distribution::Anywhere | Distribution::Initiator
        ) {
            return Ok(input);
        }
        Ok(Placed::at_initiator(self.coalesce(input, 1)?))
    }

    /// Puts each row in some task of the team.
    pub(super) fn move_onto_team(&mut self, input: Placed) -> Result<Plan> {
        if input.distribution.is_on_team() {
            return Ok(input.plan);
        }
        self.coalesce(input, self.task_count())
    }

    /// Gives every task of the team all the rows.
    pub(super) fn broadcast(&mut self, input: Placed) -> Result<Plan> {
        if input.distribution == Distribution::Anywhere {
            return Ok(input.plan);
        }
        let producer = self.end_stage(one_partition(input.plan), &input.distribution);
        // This is set up for one consumer. Each producer multiplies it by their count as it starts.
        let copies = Arc::new(BroadcastExec::new(producer.plan, 1));
        self.numbered(NetworkBroadcastExec::try_new(copies, producer.task_count)?)
    }

    /// Sends rows with equal keys to the same task of the team, and to the same partition of it.
    pub(super) fn shuffle(&mut self, input: Placed, keys: &[Expr]) -> Result<Placed> {
        let names = column_names(&input.plan);
        let (plan, hashed_keys) = with_key_columns(input.plan, keys)?;
        let producer = self.end_stage(plan, &input.distribution);
        let hashed = repartition(producer.plan, &hashed_keys, self.placement.parallelism)?;
        let shuffled = self.numbered(NetworkShuffleExec::try_new(hashed, producer.task_count)?)?;
        let plan = select(shuffled, &names)?;
        let hashed_values = keys.iter().map(|key| HashedValue {
            columns: name_of(key).map_or_else(Vec::new, |name| vec![name.clone()]),
        });
        Ok(Placed {
            plan,
            distribution: Distribution::Team(Routing::ByShuffle(hashed_values.collect())),
        })
    }

    /// Hands all the rows of each producing task to one of `consumer_count` tasks.
    fn coalesce(&mut self, input: Placed, consumer_count: usize) -> Result<Plan> {
        let Producer { plan, task_count } =
            self.end_stage(one_partition(input.plan), &input.distribution);
        let exchange = NetworkCoalesceExec::try_new(plan, task_count, consumer_count)?;
        self.numbered(exchange)
    }

    fn end_stage(&mut self, plan: Plan, distribution: &Distribution) -> Producer {
        let team = self.placement.team;
        let nodes = match distribution {
            Distribution::Anywhere | Distribution::Initiator => vec![team.initiator.clone()],
            Distribution::Task(task) => vec![team.tasks[*task].node.clone()],
            Distribution::Team(_) => team.tasks.iter().map(|task| task.node.clone()).collect(),
        };
        self.nodes.extend(nodes.iter().cloned());
        self.stage_count += 1;
        Producer {
            task_count: nodes.len(),
            plan: StageExec::plan(self.stage(self.stage_count, nodes), plan),
        }
    }

    /// Gives an exchange the number of the stage that has just ended. The library's own pass for
    /// this would drop an exchange between two single tasks, and so scan a shard on the wrong node.
    fn numbered(&self, exchange: impl NetworkBoundary) -> Result<Plan> {
        let mut stage = exchange.input_stage().clone();
        if let datafusion_distributed::Stage::Local(local) = &mut stage {
            local.query_id = self.query_id;
            local.num = self.stage_count;
        }
        Ok(exchange.with_input_stage(stage)?)
    }
}

/// Adds a column for each key that calls a function, and gives the keys to hash. A call can be sent
/// to another node only within a stage, and an exchange lies outside its stage.
fn with_key_columns(input: Plan, keys: &[Expr]) -> Result<(Plan, Vec<Expr>)> {
    let names = column_names(&input);
    let mut outputs: Vec<_> = names.iter().map(|name| Output::unchanged(name)).collect();
    let mut hashed_keys = Vec::new();
    for (index, key) in keys.iter().enumerate() {
        if any_part(key, |part| matches!(part, Expr::ScalarFunction(_))) {
            let name = format!("shuffle_key_{index}");
            hashed_keys.push(column(&name));
            outputs.push(Output {
                value: key.clone(),
                name,
            });
        } else {
            hashed_keys.push(key.clone());
        }
    }
    Ok((project(input, outputs)?, hashed_keys))
}
