//! Places a join, and chooses its operator: a merge, a hash table of the smaller input, or a nested
//! loop.

use std::sync::Arc;

use arrow::datatypes::Schema;
use covey_exec::operators::join::{BUILD, JoinExec, Layout, PROBE};
use covey_exec::operators::throttle::ThrottleExec;
use covey_exec::operators::{Plan, has_nested_column};
use covey_sql::error::Result;
use covey_storage::container::SORT_OPTIONS;
use datafusion::common::{DFSchema, JoinSide, JoinType, NullEquality};
use datafusion::logical_expr::{Expr, Join, lit};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{NestedLoopJoinExec, SortMergeJoinExec};
use itertools::Itertools;

use super::colocate::{JoinInput, Movement};
use super::key_filters::add_key_filters;
use super::operators::{filter, one_partition, schema_of};
use super::placer::{Placed, Placer};
use super::stored_order::{RequiredOrdering, StoredKeys, is_merged_scan};
use crate::plan::expr::{all, case, columns_in, may_fail, physical};
use crate::plan::{ColumnSet, JoinCondition, Side, with_columns_read_by};

/// Every task builds the whole of a broadcast input, but only its part of any other. The penalty is
/// less than the count of tasks, because a build of the whole can filter the other input's scans.
const BROADCAST_BUILD_PENALTY: f64 = 1.5;

/// A join whose inputs are colocated, and have been given their roles.
pub(super) struct BuildAndProbe {
    pub(super) build: JoinInput,
    pub(super) probe: JoinInput,
    /// The build input is the left one of this kind of join.
    pub(super) kind: JoinType,
    pub(super) nulls: NullEquality,
}

impl Placer<'_> {
    pub(super) fn join(&mut self, join: &Join, needed: &ColumnSet) -> Result<Placed> {
        let kind = join.join_type;
        let condition = JoinCondition::of(join);
        let keys = condition.left_keys.iter().chain(&condition.right_keys);
        let read = with_columns_read_by(needed, keys.chain(&condition.residual));
        let merge_order = self.merge_order(join, &condition);
        let ordering = merge_order.as_ref().map(|order| RequiredOrdering::Merged {
            key_count: order.len(),
        });
        let mut left = self.join_input(join, &condition, Side::Left, &read, ordering)?;
        let mut right = self.join_input(join, &condition, Side::Right, &read, ordering)?;
        if let Some(order) = merge_order
            && can_merge(&left, &right)
        {
            return merge_join(left, right, kind, &order);
        }

        let distribution = self.colocate(&mut left, &mut right, &condition.keys(), kind)?;
        let inputs = BuildAndProbe::new(left, right, kind, condition.nulls);
        // An inner hash join's predicates that may fail come after it, so that they see only the
        // rows that passed the rest.
        let has_keys = !condition.left_keys.is_empty();
        let (deferred, residual): (Vec<_>, Vec<_>) = condition
            .residual
            .into_iter()
            .partition(|predicate| kind == JoinType::Inner && has_keys && may_fail(predicate));
        let outputs = with_columns_read_by(needed, &deferred);
        // DataFusion's nested loop fills its batches however wide the values that it repeats are.
        // But only it can spill a large side that has no keys.
        let is_build_small = inputs.build.rows <= self.placement.team.costs.max_keyless_hash_rows;
        let uses_hash_table = has_keys || (is_build_small && inputs.has_nested_column());
        let mut plan = if uses_hash_table {
            self.hash_join(inputs, residual, &outputs)?
        } else {
            nested_loop_join(inputs, residual, &outputs)?
        };
        self.estimate(&plan, |estimator| estimator.join_rows(join));
        if !uses_hash_table {
            // A nested loop can work for long without waiting, and a cancel must get its turn.
            plan = Arc::new(CooperativeExec::new(plan));
        }
        Ok(Placed {
            plan: filter(plan, deferred)?,
            distribution,
        })
    }

    fn join_input(
        &mut self,
        join: &Join,
        condition: &JoinCondition,
        side: Side,
        read: &ColumnSet,
        ordering: Option<RequiredOrdering>,
    ) -> Result<JoinInput> {
        let input = side.input_of(join);
        let placed = self.place_in_order(input, read, ordering)?.trimmed(read)?;
        let rows = self.estimator.rows(input);
        let keys = condition.keys_of(side);
        Ok(JoinInput::new(placed, keys, rows, join.join_type, side))
    }

    /// Returns the indexes of the keys in the order by which both tables are sorted, if the join is
    /// best done by merging those.
    fn merge_order(&self, join: &Join, condition: &JoinCondition) -> Option<Vec<usize>> {
        let left = StoredKeys::of(&join.left, &condition.left_keys)?;
        let right = StoredKeys::of(&join.right, &condition.right_keys)?;
        let order = left.indexes_in_sort_order()?;
        let are_stored_alike = order == right.indexes_in_sort_order()?
            && left.indexes_in_hash_order()? == right.indexes_in_hash_order()?;
        let is_supported = condition.residual.is_empty()
            && condition.nulls == NullEquality::NullEqualsNothing
            && matches!(
                join.join_type,
                JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti
            );
        if !are_stored_alike || !is_supported {
            return None;
        }
        let build_rows = f64::min(
            self.estimator.rows(&join.left),
            self.estimator.rows(&join.right),
        );
        (build_rows > self.placement.team.costs.max_hash_join_rows).then_some(order)
    }

    fn hash_join(
        &mut self,
        mut inputs: BuildAndProbe,
        residual: Vec<Expr>,
        outputs: &ColumnSet,
    ) -> Result<Plan> {
        let is_partitioned = inputs.build.movement == Movement::Shuffled
            && inputs.probe.movement == Movement::Shuffled;
        if !is_partitioned {
            inputs.build.placed.plan = one_partition(inputs.build.placed.plan.clone());
            add_key_filters(&mut inputs, &mut self.annotations)?;
        }
        let build_schema = schema_of(&inputs.build.placed.plan)?;
        let probe_schema = schema_of(&inputs.probe.placed.plan)?;
        let mut keys = Vec::new();
        for (build_key, probe_key) in inputs.build.keys.iter().zip(&inputs.probe.keys) {
            keys.push([
                physical(build_key, &build_schema)?,
                physical(probe_key, &probe_schema)?,
            ]);
        }
        if keys.is_empty() {
            // One key for all rows pairs each with every other.
            let constant = physical(&lit(0_i64), &build_schema)?;
            keys.push([constant.clone(), constant]);
        }
        let mut layout = Layout {
            matches_nulls: inputs.nulls == NullEquality::NullEqualsNull,
            is_partitioned,
            projection: inputs.projection(outputs),
            filter_columns: Vec::new(),
        };
        let mut predicate = None;
        if let Some(filter) = inputs.residual_filter(residual)? {
            for column in filter.column_indices() {
                let input = match column.side {
                    JoinSide::Left => BUILD,
                    _ => PROBE,
                };
                layout.filter_columns.push((input, column.index));
            }
            predicate = Some(filter.expression().clone());
        }
        let plans = vec![inputs.build.placed.plan, inputs.probe.placed.plan];
        JoinExec::plan(inputs.kind, layout, keys, predicate, plans)
    }
}

impl BuildAndProbe {
    /// Makes the cheaper input the one that is built.
    fn new(left: JoinInput, right: JoinInput, kind: JoinType, nulls: NullEquality) -> Self {
        let build_cost = |input: &JoinInput| match input.movement {
            Movement::Broadcast => input.rows * BROADCAST_BUILD_PENALTY,
            Movement::None | Movement::Shuffled => input.rows,
        };
        if build_cost(&right) < build_cost(&left) {
            return Self {
                build: right,
                probe: left,
                kind: kind.swap(),
                nulls,
            };
        }
        Self {
            build: left,
            probe: right,
            kind,
            nulls,
        }
    }

    fn has_nested_column(&self) -> bool {
        has_nested_column(&self.build.placed.plan.schema())
            || has_nested_column(&self.probe.placed.plan.schema())
    }

    /// Returns the indexes of the wanted outputs, among all the columns that such a join has.
    fn projection(&self, outputs: &ColumnSet) -> Vec<usize> {
        let build_schema = self.build.placed.plan.schema();
        let probe_schema = self.probe.placed.plan.schema();
        let (schema, _) = build_join_schema(&build_schema, &probe_schema, &self.kind);
        let fields = schema.fields().iter();
        fields
            .positions(|field| outputs.contains(field.name()))
            .collect()
    }

    /// Compiles the predicates that a pair of rows must pass besides having equal keys.
    fn residual_filter(&self, predicates: Vec<Expr>) -> Result<Option<JoinFilter>> {
        if predicates.is_empty() {
            return Ok(None);
        }
        let (fallible, safe): (Vec<_>, Vec<_>) = predicates.into_iter().partition(may_fail);
        let predicate = if fallible.is_empty() || safe.is_empty() {
            all([safe, fallible].concat())
        } else {
            // The predicates that may fail see only the pairs that passed the others.
            case(vec![(all(safe), all(fallible))], lit(false))
        };

        let read = columns_in(&predicate);
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for (input, side) in [
            (&self.build, JoinSide::Left),
            (&self.probe, JoinSide::Right),
        ] {
            for (index, field) in input.placed.plan.schema().fields().iter().enumerate() {
                if read.contains(field.name()) {
                    fields.push(field.clone());
                    columns.push(ColumnIndex { index, side });
                }
            }
        }
        let schema = Arc::new(Schema::new(fields));
        let predicate = physical(&predicate, &DFSchema::try_from(schema.clone())?)?;
        Ok(Some(JoinFilter::new(predicate, columns, schema)))
    }
}

fn nested_loop_join(
    inputs: BuildAndProbe,
    predicates: Vec<Expr>,
    outputs: &ColumnSet,
) -> Result<Plan> {
    let filter = inputs.residual_filter(predicates)?;
    let projection = inputs.projection(outputs);
    let join = NestedLoopJoinExec::try_new(
        one_partition(inputs.build.placed.plan),
        ThrottleExec::plan(inputs.probe.placed.plan),
        filter,
        &inputs.kind,
        Some(projection),
    )?;
    Ok(Arc::new(join))
}

/// Tells whether both inputs are sorted, and their partitions of the same number hold one shard.
fn can_merge(left: &JoinInput, right: &JoinInput) -> bool {
    let are_on_team = left.distribution().is_on_team() && right.distribution().is_on_team();
    is_merged_scan(&left.placed.plan)
        && is_merged_scan(&right.placed.plan)
        && (are_on_team || left.distribution() == right.distribution())
}

/// Joins two inputs that are sorted by the keys at the indexes in `order`.
fn merge_join(
    left: JoinInput,
    right: JoinInput,
    kind: JoinType,
    order: &[usize],
) -> Result<Placed> {
    let left_schema = schema_of(&left.placed.plan)?;
    let right_schema = schema_of(&right.placed.plan)?;
    let mut keys = Vec::new();
    for &index in order {
        let left_key = physical(&left.keys[index], &left_schema)?;
        let right_key = physical(&right.keys[index], &right_schema)?;
        keys.push((left_key, right_key));
    }
    let join = SortMergeJoinExec::try_new(
        left.placed.plan,
        right.placed.plan,
        keys,
        None,
        kind,
        vec![SORT_OPTIONS; order.len()],
        NullEquality::NullEqualsNothing,
    )?;
    Ok(Placed {
        plan: Arc::new(join),
        distribution: left.placed.distribution,
    })
}
