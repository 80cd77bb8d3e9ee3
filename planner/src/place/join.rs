//! Places a join: brings matching rows together, and builds a hash table of the smaller side.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use covey_exec::operators::Plan;
use covey_exec::operators::join::{BUILD, JoinExec, Layout, PROBE};
use covey_exec::operators::pace::PaceExec;
use covey_sql::error::Result;
use covey_storage::container::SORT_OPTIONS;
use datafusion::common::{DFSchema, JoinSide, JoinType, NullEquality};
use datafusion::logical_expr::{Expr, Join};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{NestedLoopJoinExec, SortMergeJoinExec};
use itertools::Itertools;

use super::sorted::{Scanned, Wish};
use super::{
    Needed, Placed, Placer, Split, Spread, also, apply_tests, one_partition, schema_of, trim,
};
use crate::plan::JoinCondition;
use crate::plan::expr::{all, case, columns_in, may_fail, name_of, physical};

/// Less than the count of tasks, because a copy that is built can filter the other side's scans.
const COPY_PENALTY: f64 = 1.5;
/// A hash table is quicker than a merge, but one of more rows than this takes too much memory.
const MERGED_ROWS: f64 = 2e7;

/// One input of a join.
pub(super) struct Side {
    pub(super) plan: Plan,
    spread: Spread,
    pub(super) keys: Vec<Expr>,
    pub(super) rows: f64,
    /// Whether the join outputs this side's rows only along with the other's. Only then may tasks share copies of it.
    may_be_copied: bool,
    /// Whether every task has all of its rows.
    pub(super) is_copied: bool,
    is_just_shuffled: bool,
}

impl Side {
    fn placed(&self) -> Placed {
        Placed {
            plan: self.plan.clone(),
            spread: self.spread.clone(),
        }
    }

    fn is_on_team(&self) -> bool {
        matches!(self.spread, Spread::Team(_))
    }

    /// For two merged scans, whether partitions of the same number hold the same shard.
    fn has_lanes_of(&self, other: &Self) -> bool {
        self.is_on_team() && other.is_on_team() || self.spread == other.spread
    }

    fn bytes(&self) -> f64 {
        let width = |data_type: &DataType| data_type.primitive_width().unwrap_or(32) as f64;
        self.rows
            * self
                .plan
                .schema()
                .fields()
                .iter()
                .map(|field| width(field.data_type()))
                .sum::<f64>()
                .max(1.0)
    }
}

impl Placer<'_> {
    pub(super) fn join(&mut self, join: &Join, needed: &Needed) -> Result<Placed> {
        let (mut condition, mut kind) = (JoinCondition::of(join), join.join_type);
        let read = also(
            needed,
            condition
                .keys
                .iter()
                .flat_map(|(left, right)| [left, right])
                .chain(&condition.rest),
        );
        let (left_keys, right_keys) = condition.keys.iter().cloned().unzip();
        let merge_order = self.merge_order(join, &condition);
        let (wish, mut are_merged) = (
            merge_order.as_ref().map(|order| Wish::Merged {
                key_count: order.len(),
            }),
            true,
        );
        let mut side = |input, keys, may_be_copied| -> Result<Side> {
            let (placed, is_merged) = self.place_wishing(input, &read, wish)?;
            let Placed { plan, spread } = trim(placed, &read)?;
            are_merged &= is_merged;
            Ok(Side {
                plan,
                spread,
                keys,
                rows: self.estimator.rows(input),
                may_be_copied,
                is_copied: false,
                is_just_shuffled: false,
            })
        };
        let mut left = side(
            &join.left,
            left_keys,
            matches!(kind, JoinType::Inner | JoinType::Right),
        )?;
        let mut right = side(
            &join.right,
            right_keys,
            !matches!(kind, JoinType::Right | JoinType::Full),
        )?;
        if let Some(order) = merge_order.filter(|_| are_merged && left.has_lanes_of(&right)) {
            return merge_join(left, right, kind, &order);
        }
        let spread = self.bring_together(&mut left, &mut right, &condition.keys, kind)?;

        // Every task builds a copy whole, and only its share of any other side.
        let build_cost = |side: &Side| side.rows * if side.is_copied { COPY_PENALTY } else { 1.0 };
        if build_cost(&right) < build_cost(&left) {
            (left, right, kind) = (right, left, kind.swap());
        }
        // An inner join's tests that may fail come after it, so that they see only rows that passed the rest.
        let later: Vec<_> = condition
            .rest
            .extract_if(.., |test| {
                kind == JoinType::Inner && !left.keys.is_empty() && may_fail(test)
            })
            .collect();
        let plan = self.operator(left, right, kind, condition, &also(needed, &later))?;
        Ok(Placed {
            plan: apply_tests(plan, later)?,
            spread,
        })
    }

    /// The places of the keys, in the order of both tables' rows, if the join is best done by merging those.
    fn merge_order(&self, join: &Join, condition: &JoinCondition) -> Option<Vec<usize>> {
        let left = Scanned::of(&join.left, condition.keys.iter().map(|(own, _)| own))?;
        let right = Scanned::of(&join.right, condition.keys.iter().map(|(_, own)| own))?;
        let is_plain = condition.rest.is_empty()
            && condition.nulls == NullEquality::NullEqualsNothing
            && matches!(
                join.join_type,
                JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti
            );
        let is_large = || {
            [&join.left, &join.right]
                .iter()
                .all(|side| self.estimator.rows(side) > MERGED_ROWS)
        };
        let is_alike = left.hashed_places()? == right.hashed_places()?
            && left.places_in_order()? == right.places_in_order()?;
        (is_plain && is_alike && (self.placement.team.is_forced || is_large()))
            .then(|| left.places_in_order())?
    }

    /// Moves as few bytes as will put matching rows in the same task. Returns the spread of the result.
    fn bring_together(
        &mut self,
        left: &mut Side,
        right: &mut Side,
        pairs: &[(Expr, Expr)],
        kind: JoinType,
    ) -> Result<Spread> {
        if !left.is_on_team() && !right.is_on_team() {
            return match (&left.spread, &right.spread) {
                (Spread::Anywhere, only) | (only, Spread::Anywhere) => Ok(only.clone()),
                (one, other) if one == other => Ok(one.clone()),
                _ => self.gather_both(left, right),
            };
        }
        if !left.spread.pairs_with(&right.spread, pairs) {
            let copying = |side: &Side, other: &Side| match side.spread {
                _ if !side.may_be_copied || !other.is_on_team() => f64::INFINITY,
                Spread::Anywhere => 0.0,
                // A copy waits in memory for its readers, and cannot spill.
                _ if !pairs.is_empty() && side.bytes() > self.placement.copied_bytes => {
                    f64::INFINITY
                }
                _ => side.bytes() * self.task_count() as f64,
            };
            // A side that need not move still loses the filter that a copy of the other would give its scans.
            let shuffling = |side: &Side| {
                side.bytes()
                    * if side.spread.is_shuffled_by(&side.keys) {
                        0.5
                    } else {
                        1.0
                    }
            };
            let (copy_left, copy_right) = (copying(left, right), copying(right, left));
            let shuffle_both = if pairs.is_empty() {
                f64::INFINITY
            } else {
                shuffling(left) + shuffling(right)
            };
            if shuffle_both < copy_left.min(copy_right) {
                for side in [&mut *left, &mut *right]
                    .into_iter()
                    .filter(|side| !side.spread.is_shuffled_by(&side.keys))
                {
                    Placed {
                        plan: side.plan,
                        spread: side.spread,
                    } = self.shuffle(side.placed(), &side.keys)?;
                    side.is_just_shuffled = true;
                }
            } else if copy_left.min(copy_right).is_finite() {
                let copied = if copy_left < copy_right {
                    &mut *left
                } else {
                    &mut *right
                };
                (copied.plan, copied.is_copied) = (self.broadcast(copied.placed())?, true);
            } else {
                return self.gather_both(left, right);
            }
        }

        Ok(match kind {
            JoinType::Full => Spread::Team(Split::Arbitrary),
            JoinType::Right => right.spread.clone(),
            JoinType::Inner => {
                // Each key now also stands in the columns that it was matched with.
                let pairs: Vec<_> = pairs
                    .iter()
                    .filter_map(|(a, b)| name_of(a).zip(name_of(b)))
                    .flat_map(|(a, b)| [(a, b), (b, a)])
                    .collect();
                let with_matches = |holders: &[String]| {
                    let matched = pairs
                        .iter()
                        .filter(|(own, _)| holders.contains(own))
                        .map(|&(_, other)| other);
                    holders.iter().chain(matched).unique().cloned().collect()
                };
                if left.is_copied {
                    &right.spread
                } else {
                    &left.spread
                }
                .map_keys(with_matches)
            }
            _ => left.spread.clone(),
        })
    }

    fn gather_both(&mut self, left: &mut Side, right: &mut Side) -> Result<Spread> {
        for side in [left, right] {
            side.plan = self.gather(side.placed())?.plan;
        }
        Ok(Spread::Initiator)
    }

    fn operator(
        &mut self,
        mut build: Side,
        mut probe: Side,
        kind: JoinType,
        condition: JoinCondition,
        needed: &Needed,
    ) -> Result<Plan> {
        let filter = residual_filter(condition.rest, &build.plan, &probe.plan)?;
        let output = build_join_schema(&build.plan.schema(), &probe.plan.schema(), &kind).0;
        let projection = output
            .fields()
            .iter()
            .positions(|field| needed.contains(field.name()))
            .collect();
        let is_partitioned = build.is_just_shuffled && probe.is_just_shuffled;
        if !is_partitioned {
            build.plan = one_partition(build.plan);
        }
        if build.keys.is_empty() {
            let join = NestedLoopJoinExec::try_new(
                build.plan,
                PaceExec::plan(probe.plan),
                filter,
                &kind,
                Some(projection),
            )?;
            // It can work for long without waiting on its inputs, and a cancel must get its turn.
            return Ok(Arc::new(CooperativeExec::new(Arc::new(join))));
        }
        if !is_partitioned {
            self.add_key_filters(&mut build, &mut probe, kind, condition.nulls)?;
        }
        let (build_schema, probe_schema) = (schema_of(&build.plan)?, schema_of(&probe.plan)?);
        let keys = build
            .keys
            .iter()
            .zip(&probe.keys)
            .map(|(a, b)| Ok([physical(a, &build_schema)?, physical(b, &probe_schema)?]));
        let place = |own: &ColumnIndex| {
            (
                if own.side == JoinSide::Left {
                    BUILD
                } else {
                    PROBE
                },
                own.index,
            )
        };
        let layout = Layout {
            matches_nulls: condition.nulls == NullEquality::NullEqualsNull,
            tested: filter
                .iter()
                .flat_map(JoinFilter::column_indices)
                .map(place)
                .collect(),
            is_partitioned,
            projection,
        };
        let test = filter.map(|filter| filter.expression().clone());
        JoinExec::plan(
            kind,
            layout,
            keys.collect::<Result<_>>()?,
            test,
            vec![build.plan, probe.plan],
        )
    }
}

fn merge_join(left: Side, right: Side, kind: JoinType, order: &[usize]) -> Result<Placed> {
    let (left_schema, right_schema) = (schema_of(&left.plan)?, schema_of(&right.plan)?);
    let pair = |&place: &usize| {
        Ok((
            physical(&left.keys[place], &left_schema)?,
            physical(&right.keys[place], &right_schema)?,
        ))
    };
    let (keys, directions) = (
        order.iter().map(pair).collect::<Result<_>>()?,
        vec![SORT_OPTIONS; order.len()],
    );
    let join = SortMergeJoinExec::try_new(
        left.plan,
        right.plan,
        keys,
        None,
        kind,
        directions,
        NullEquality::NullEqualsNothing,
    )?;
    Ok(Placed {
        plan: Arc::new(join),
        spread: left.spread,
    })
}

fn residual_filter(tests: Vec<Expr>, left: &Plan, right: &Plan) -> Result<Option<JoinFilter>> {
    if tests.is_empty() {
        return Ok(None);
    }
    let test = match tests.into_iter().partition::<Vec<_>, _>(may_fail) {
        (fallible, safe) if fallible.is_empty() || safe.is_empty() => {
            all([safe, fallible].concat())
        }
        (fallible, safe) => case(
            vec![(all(safe), all(fallible))],
            datafusion::logical_expr::lit(false),
        ),
    };
    let read = columns_in(&test);
    let (mut fields, mut places) = (Vec::new(), Vec::new());
    for (schema, side) in [
        (left.schema(), JoinSide::Left),
        (right.schema(), JoinSide::Right),
    ] {
        for (index, field) in schema
            .fields()
            .iter()
            .enumerate()
            .filter(|(_, field)| read.contains(field.name()))
        {
            fields.push(field.clone());
            places.push(ColumnIndex { index, side });
        }
    }
    let schema = Arc::new(Schema::new(fields));
    Ok(Some(JoinFilter::new(
        physical(&test, &DFSchema::try_from(schema.clone())?)?,
        places,
        schema,
    )))
}
