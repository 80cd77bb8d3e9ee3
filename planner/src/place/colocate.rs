//! Brings the matching rows of a join's inputs into the same task, moving as few bytes as it can.

use covey_sql::error::Result;
use datafusion::common::JoinType;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::distribution::{Distribution, Routing};
use super::operators::row_width_bytes;
use super::placer::{Placed, Placer};
use crate::plan::expr::name_of;
use crate::plan::{JoinKey, Side};

/// An input that a shuffle leaves in place counts as moving this fraction of its bytes. It loses
/// the key filter that a broadcast of the other input would have given its scans.
const UNMOVED_INPUT_COST: f64 = 0.5;

/// One input of a join.
pub(super) struct JoinInput {
    pub(super) placed: Placed,
    pub(super) keys: Vec<Expr>,
    pub(super) rows: f64,
    /// Whether the join outputs this input's rows only along with the other's. Only then may every
    /// task have a copy of it.
    may_be_broadcast: bool,
    pub(super) movement: Movement,
}

/// How an input has been moved for its join.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Movement {
    None,
    /// Every task has all of its rows.
    Broadcast,
    /// Its partitions match those of any other input that has been shuffled for this join.
    Shuffled,
}

impl JoinInput {
    pub(super) fn new(
        placed: Placed,
        keys: &[Expr],
        rows: f64,
        kind: JoinType,
        side: Side,
    ) -> Self {
        let may_be_broadcast = match side {
            Side::Left => matches!(kind, JoinType::Inner | JoinType::Right),
            Side::Right => !matches!(kind, JoinType::Right | JoinType::Full),
        };
        Self {
            placed,
            keys: keys.to_vec(),
            rows,
            may_be_broadcast,
            movement: Movement::None,
        }
    }

    pub(super) fn distribution(&self) -> &Distribution {
        &self.placed.distribution
    }

    fn size_bytes(&self) -> f64 {
        self.rows * row_width_bytes(&self.placed.plan).max(1) as f64
    }

    fn is_shuffled_by_keys(&self) -> bool {
        self.distribution().is_shuffled_by(&self.keys)
    }

    /// Returns the cost of a shuffle in bytes, which is infinite if there are no keys.
    fn shuffle_cost(&self) -> f64 {
        if self.keys.is_empty() {
            f64::INFINITY
        } else if self.is_shuffled_by_keys() {
            self.size_bytes() * UNMOVED_INPUT_COST
        } else {
            self.size_bytes()
        }
    }
}

impl Placer<'_> {
    /// Moves the inputs as the join needs, and returns the distribution of the join's result.
    pub(super) fn colocate(
        &mut self,
        left: &mut JoinInput,
        right: &mut JoinInput,
        keys: &[JoinKey],
        kind: JoinType,
    ) -> Result<Distribution> {
        if !left.distribution().is_on_team() && !right.distribution().is_on_team() {
            return match (left.distribution(), right.distribution()) {
                (Distribution::Anywhere, only) | (only, Distribution::Anywhere) => Ok(only.clone()),
                (one, other) if one == other => Ok(one.clone()),
                _ => self.gather_both(left, right),
            };
        }
        if left
            .distribution()
            .is_colocated_with(right.distribution(), keys)
        {
            return Ok(result_distribution(left, right, keys, kind));
        }

        let left_broadcast_cost = self.broadcast_cost(left, right);
        let right_broadcast_cost = self.broadcast_cost(right, left);
        let broadcast_cost = left_broadcast_cost.min(right_broadcast_cost);
        if left.shuffle_cost() + right.shuffle_cost() < broadcast_cost {
            self.shuffle_input(left)?;
            self.shuffle_input(right)?;
        } else if broadcast_cost.is_infinite() {
            return self.gather_both(left, right);
        } else if left_broadcast_cost < right_broadcast_cost {
            self.broadcast_input(left)?;
        } else {
            self.broadcast_input(right)?;
        }
        Ok(result_distribution(left, right, keys, kind))
    }

    /// Returns the cost in bytes of broadcasting an input, which is infinite if it cannot be.
    fn broadcast_cost(&self, input: &JoinInput, other: &JoinInput) -> f64 {
        if !input.may_be_broadcast || !other.distribution().is_on_team() {
            return f64::INFINITY;
        }
        if *input.distribution() == Distribution::Anywhere {
            return 0.0;
        }
        // A broadcast waits in memory for its readers, and cannot spill.
        let can_shuffle = !input.keys.is_empty();
        if can_shuffle && input.size_bytes() > self.placement.max_broadcast_bytes {
            return f64::INFINITY;
        }
        input.size_bytes() * self.task_count() as f64
    }

    fn shuffle_input(&mut self, input: &mut JoinInput) -> Result<()> {
        if !input.is_shuffled_by_keys() {
            input.placed = self.shuffle(input.placed.clone(), &input.keys)?;
            input.movement = Movement::Shuffled;
        }
        Ok(())
    }

    fn broadcast_input(&mut self, input: &mut JoinInput) -> Result<()> {
        input.placed.plan = self.broadcast(input.placed.clone())?;
        input.movement = Movement::Broadcast;
        Ok(())
    }

    fn gather_both(&mut self, left: &mut JoinInput, right: &mut JoinInput) -> Result<Distribution> {
        left.placed = self.gather(left.placed.clone())?;
        right.placed = self.gather(right.placed.clone())?;
        Ok(Distribution::Initiator)
    }
}

/// Returns the distribution of a join that runs on the team.
fn result_distribution(
    left: &JoinInput,
    right: &JoinInput,
    keys: &[JoinKey],
    kind: JoinType,
) -> Distribution {
    match kind {
        JoinType::Full => Distribution::Team(Routing::Arbitrary),
        JoinType::Right => right.distribution().clone(),
        JoinType::Inner if left.movement == Movement::Broadcast => {
            with_equated_columns(right.distribution().clone(), keys)
        }
        JoinType::Inner => with_equated_columns(left.distribution().clone(), keys),
        _ => left.distribution().clone(),
    }
}

/// Adds that, after an inner join, a hashed value is also in the columns that it was equated with.
fn with_equated_columns(distribution: Distribution, keys: &[JoinKey]) -> Distribution {
    distribution.map_columns(|hashed| {
        let mut columns = hashed.columns.clone();
        for key in keys {
            let (Some(left), Some(right)) = (name_of(key.left), name_of(key.right)) else {
                continue;
            };
            if hashed.columns.contains(left) {
                columns.push(right.clone());
            }
            if hashed.columns.contains(right) {
                columns.push(left.clone());
            }
        }
        columns.into_iter().unique().collect()
    })
}
