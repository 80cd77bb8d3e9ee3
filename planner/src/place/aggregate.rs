//! Places an aggregate. Each partition sums up its own rows first, so that only groups travel.

use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_exec::operators::group::GroupExec;
use covey_exec::operators::ordered::OrderedExec;
use covey_sql::error::Result;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};
use datafusion::physical_expr::aggregate::{AggregateFunctionExpr, LoweredAggregateBuilder};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;

use super::exchange::by_hash;
use super::known_order::known_order;
use super::sorted::{Scanned, Wish};
use super::{
    Needed, Placed, Placer, Spread, also, one_partition, partition_count, schema_of, trim,
};
use crate::plan::build;
use crate::plan::expr::{PROPS, physical, visit};

/// Up to this many groups are merged in one partition, at the initiator. More are merged on the nodes.
const FEW_GROUPS: f64 = 4096.0;
/// A table of more than these outgrows the processor's cache, so groups that come in order are best finished as they come.
const MANY_GROUPS: f64 = 100_000.0;

impl Placer<'_> {
    pub(super) fn aggregate(
        &mut self,
        plan: &LogicalPlan,
        aggregate: &Aggregate,
        needed: &Needed,
    ) -> Result<Placed> {
        let keys = &aggregate.group_expr;
        let named = aggregate
            .aggr_expr
            .iter()
            .zip(build::names_of(plan).skip(keys.len()));
        let calls: Vec<&Expr> = named
            .filter(|(_, name)| needed.contains(*name))
            .map(|(call, _)| call)
            .collect();
        if keys.is_empty() && calls.is_empty() {
            return Ok(Placed {
                plan: Arc::new(PlaceholderRowExec::new(Arc::new(
                    arrow::datatypes::Schema::empty(),
                ))),
                spread: Spread::Initiator,
            });
        }
        let read = also(&Needed::new(), keys.iter().chain(calls.iter().copied()));
        let is_worth_streaming =
            || self.placement.team.is_forced || self.estimator.rows(plan) > MANY_GROUPS;
        let scanned = Scanned::of(&aggregate.input, keys)
            .filter(|own| own.places_in_order().is_some() && own.hashed_places().is_some());
        let wish = scanned
            .filter(|_| is_worth_streaming())
            .map(|_| Wish::Merged {
                key_count: keys.len(),
            });
        let (mut input, is_streamed) = self.place_wishing(&aggregate.input, &read, wish)?;
        input.spread = input.spread.run_once();

        let (mut is_ordered, key_names) = (
            false,
            build::names_of(plan).take(keys.len()).collect::<Vec<_>>(),
        );
        calls.iter().for_each(|call| {
            visit(call, |part| {
                is_ordered |= matches!(part, Expr::AggregateFunction(call) if !call.params.order_by.is_empty())
            })
        });
        let is_together = input.spread.keeps_together(keys)
            && !(keys.is_empty() && matches!(input.spread, Spread::Team(_)));
        if is_ordered && !is_streamed {
            // Its parts cannot be merged, so one partition sees all of a group's rows.
            input = match (is_together, keys.is_empty()) {
                (true, _) => input,
                (false, true) => self.gather(trim(input, &read)?)?,
                (false, false) => self.shuffle(trim(input, &read)?, keys)?,
            };
            input.plan = one_partition(input.plan);
        }

        let (schema, input_schema) = (schema_of(&input.plan)?, input.plan.schema());
        let lower = |call: &Expr| {
            Ok(LoweredAggregateBuilder::new(
                call,
                &schema,
                &input_schema,
                &PROPS,
                &PhysicalPlanningContext::default(),
            )
            .build()?
            .aggregate)
        };
        let calls: Vec<Arc<AggregateFunctionExpr>> =
            calls.into_iter().map(lower).collect::<Result<_>>()?;
        let phase = |mode, input: Plan| -> Result<Plan> {
            // Given an order, the operator finishes each group as soon as the next one starts.
            let order = if is_streamed {
                known_order(&input)
            } else {
                None
            };
            let input = OrderedExec::plan(order, input);
            let schema = schema_of(&input)?;
            let keys = keys
                .iter()
                .zip(&key_names)
                .map(|(key, &name)| Ok((physical(key, &schema)?, name.clone())))
                .collect::<Result<_>>()?;
            Ok(GroupExec::replacing(AggregateExec::try_new(
                mode,
                PhysicalGroupBy::new_single(keys),
                calls.clone(),
                vec![None; calls.len()],
                input,
                input_schema.clone(),
            )?))
        };

        let spread = input.spread.map_keys(|holders| {
            holders
                .iter()
                .filter(|name| key_names.contains(name))
                .cloned()
                .collect()
        });
        if is_streamed {
            return Ok(Placed {
                plan: phase(AggregateMode::SinglePartitioned, input.plan)?,
                spread,
            });
        } else if (is_together || is_ordered) && partition_count(&input.plan) == 1 {
            return Ok(Placed {
                plan: phase(AggregateMode::Single, input.plan)?,
                spread,
            });
        }
        let partial = Placed {
            plan: phase(AggregateMode::Partial, input.plan)?,
            spread,
        };
        let has_few_groups = keys.is_empty()
            || !self.placement.team.is_forced && self.estimator.rows(plan) <= FEW_GROUPS;
        let Placed { plan, spread } = match (is_together, has_few_groups) {
            (true, true) => partial,
            (true, false) => Placed {
                plan: by_hash(partial.plan, keys, self.placement.parallelism)?,
                ..partial
            },
            (false, true) => self.gather(partial)?,
            (false, false) => self.shuffle(partial, keys)?,
        };
        let plan = if has_few_groups {
            phase(AggregateMode::Final, one_partition(plan))
        } else {
            phase(AggregateMode::FinalPartitioned, plan)
        };
        Ok(Placed {
            plan: plan?,
            spread,
        })
    }
}
