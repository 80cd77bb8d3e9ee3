//! Places an aggregate. Each partition aggregates its own rows first, so that only groups travel.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use covey_exec::operators::Plan;
use covey_exec::operators::group::GroupExec;
use covey_exec::operators::ordered::OrderedExec;
use covey_sql::error::Result;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};
use datafusion::physical_expr::aggregate::{AggregateFunctionExpr, LoweredAggregateBuilder};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};

use super::known_order::known_order;
use super::operators::{one_partition, one_row, partition_count, repartition, schema_of};
use super::placer::{Placed, Placer};
use super::stored_order::{RequiredOrdering, StoredKeys, is_merged_scan};
use crate::plan::expr::{PROPS, any_part, physical};
use crate::plan::{ColumnSet, build, columns_read_by};

impl Placer<'_> {
    /// Places an aggregate, which is the node at the top of `plan`.
    pub(super) fn aggregate(
        &mut self,
        plan: &LogicalPlan,
        aggregate: &Aggregate,
        needed: &ColumnSet,
    ) -> Result<Placed> {
        let keys = &aggregate.group_expr;
        let calls = build::needed_calls(aggregate, needed);
        if keys.is_empty() && calls.is_empty() {
            return Ok(Placed::at_initiator(one_row()));
        }
        let read = columns_read_by(keys.iter().chain(&calls));
        let ordering = self.streaming_order(plan, aggregate);
        let mut input = self.place_in_order(&aggregate.input, &read, ordering)?;
        input.distribution = input.distribution.run_once();

        let is_streamed = ordering.is_some() && is_merged_scan(&input.plan);
        let are_groups_together = if keys.is_empty() {
            !input.distribution.is_on_team()
        } else {
            input.distribution.keeps_together(keys)
        };
        // The partial results of an ordered call cannot be combined, so one partition must see all
        // of a group's rows.
        let needs_one_partition = !is_streamed && calls.iter().any(has_order_by);
        if needs_one_partition {
            if !are_groups_together {
                input = self.bring_groups_together(input.trimmed(&read)?, keys)?;
            }
            input.plan = one_partition(input.plan);
        }

        let phases = Phases::new(aggregate, &calls, &input.plan)?;
        input.distribution = input.distribution.map_columns(|hashed| {
            let mut columns = hashed.columns.clone();
            columns.retain(|name| phases.key_names.contains(name));
            columns
        });
        let is_alone = are_groups_together && partition_count(&input.plan) == 1;
        if is_streamed {
            input.plan = phases.streaming(input.plan)?;
        } else if needs_one_partition || is_alone {
            input.plan = phases.hashing(AggregateMode::Single, input.plan)?;
        } else {
            let partial = self.partial_aggregate(plan, &phases, input)?;
            return self.final_aggregate(plan, &phases, partial, are_groups_together);
        }
        Ok(input)
    }

    /// Returns the ordering to ask of the scan, if the groups are best finished one after another.
    fn streaming_order(
        &self,
        plan: &LogicalPlan,
        aggregate: &Aggregate,
    ) -> Option<RequiredOrdering> {
        let keys = StoredKeys::of(&aggregate.input, &aggregate.group_expr)?;
        let is_best = keys.indexes_in_sort_order().is_some()
            && keys.indexes_in_hash_order().is_some()
            && self.estimator.rows(plan) > self.placement.team.costs.max_hashed_groups;
        is_best.then_some(RequiredOrdering::Merged {
            key_count: aggregate.group_expr.len(),
        })
    }

    fn bring_groups_together(&mut self, input: Placed, keys: &[Expr]) -> Result<Placed> {
        if keys.is_empty() {
            self.gather(input)
        } else {
            self.shuffle(input, keys)
        }
    }

    fn partial_aggregate(
        &mut self,
        plan: &LogicalPlan,
        phases: &Phases,
        mut input: Placed,
    ) -> Result<Placed> {
        let mut partitions = partition_count(&input.plan);
        if input.distribution.is_on_team() {
            partitions *= self.task_count();
        }
        input.plan = phases.hashing(AggregateMode::Partial, input.plan)?;
        // Each partition may meet every group.
        self.estimate(&input.plan, |estimator| {
            let input_rows = estimator.rows(&phases.aggregate.input);
            input_rows.min(estimator.rows(plan) * partitions as f64)
        });
        Ok(input)
    }

    fn final_aggregate(
        &mut self,
        plan: &LogicalPlan,
        phases: &Phases,
        mut partial: Placed,
        are_groups_together: bool,
    ) -> Result<Placed> {
        let keys = &phases.aggregate.group_expr;
        let max_groups = self.placement.team.costs.max_groups_in_one_partition;
        if keys.is_empty() || self.estimator.rows(plan) <= max_groups {
            if !are_groups_together {
                partial = self.gather(partial)?;
            }
            partial.plan = phases.hashing(AggregateMode::Final, one_partition(partial.plan))?;
        } else {
            if are_groups_together {
                partial.plan = repartition(partial.plan, keys, self.placement.parallelism)?;
            } else {
                partial = self.shuffle(partial, keys)?;
            }
            partial.plan = phases.hashing(AggregateMode::FinalPartitioned, partial.plan)?;
        }
        Ok(partial)
    }
}

fn has_order_by(call: &Expr) -> bool {
    any_part(call, |part| match part {
        Expr::AggregateFunction(call) => !call.params.order_by.is_empty(),
        _ => false,
    })
}

/// Builds the operator for each phase of one aggregate.
struct Phases<'p> {
    aggregate: &'p Aggregate,
    key_names: Vec<String>,
    calls: Vec<Arc<AggregateFunctionExpr>>,
    /// This is the schema of the rows that the first phase reads.
    input_schema: SchemaRef,
}

impl<'p> Phases<'p> {
    fn new(aggregate: &'p Aggregate, calls: &[Expr], input: &Plan) -> Result<Self> {
        let logical_schema = schema_of(input)?;
        let input_schema = input.schema();
        let context = PhysicalPlanningContext::default();
        let mut compiled = Vec::new();
        for call in calls {
            let builder = LoweredAggregateBuilder::new(
                call,
                &logical_schema,
                &input_schema,
                &PROPS,
                &context,
            );
            compiled.push(builder.build()?.aggregate);
        }
        Ok(Self {
            aggregate,
            key_names: build::key_names_of(aggregate),
            calls: compiled,
            input_schema,
        })
    }

    /// Builds an operator that finishes each group as soon as the next one starts.
    fn streaming(&self, input: Plan) -> Result<Plan> {
        let ordered = OrderedExec::plan(known_order(&input), input);
        self.operator(AggregateMode::SinglePartitioned, ordered)
    }

    /// Builds an operator that assumes nothing about the order of its input.
    fn hashing(&self, mode: AggregateMode, input: Plan) -> Result<Plan> {
        self.operator(mode, OrderedExec::plan(None, input))
    }

    fn operator(&self, mode: AggregateMode, input: Plan) -> Result<Plan> {
        let schema = schema_of(&input)?;
        let mut keys = Vec::new();
        for (key, name) in self.aggregate.group_expr.iter().zip(&self.key_names) {
            keys.push((physical(key, &schema)?, name.clone()));
        }
        let model = AggregateExec::try_new(
            mode,
            PhysicalGroupBy::new_single(keys),
            self.calls.clone(),
            vec![None; self.calls.len()],
            input,
            self.input_schema.clone(),
        )?;
        Ok(GroupExec::replacing(model))
    }
}
