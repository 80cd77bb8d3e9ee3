//! Places a window function. Each window partition's rows come together, in order.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use covey_exec::operators::Plan;
use covey_exec::operators::ordered::OrderedExec;
use covey_exec::operators::window::WindowExec;
use covey_sql::error::{Error, Result};
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, ExprSchemable, Window, cast};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_planner::create_window_expr;
use itertools::Itertools;

use super::exchange::by_hash;
use super::order::{ordering, sort_partitions};
use super::{
    Needed, Placed, Placer, also, one_partition, partition_count, project, schema_of, trim,
};
use crate::plan::expr::{PROPS, column, name_of, replace};

/// Each type of view, and the type that has the same values in one buffer.
const PACKINGS: [(DataType, DataType); 2] = [
    (DataType::Utf8View, DataType::LargeUtf8),
    (DataType::BinaryView, DataType::LargeBinary),
];

impl Placer<'_> {
    pub(super) fn window(&mut self, window: &Window, needed: &Needed) -> Result<Placed> {
        let [call @ Expr::Alias(alias)] = &window.window_expr[..] else {
            return Err(Error::bug("a window has no name"));
        };
        let Expr::WindowFunction(function) = &*alias.expr else {
            return Err(Error::bug("a window has no function"));
        };
        if !needed.contains(&alias.name) {
            return self.place(&window.input, needed);
        }
        let (keys, read) = (&function.params.partition_by, also(needed, [call]));
        let input = trim(self.place(&window.input, &read)?, &read)?;
        let Placed { plan, spread } = match input.spread {
            _ if keys.is_empty() => self.gather(input).map(|all| Placed {
                plan: one_partition(all.plan),
                ..all
            })?,
            _ if !input.spread.keeps_together(keys) => self.shuffle(input, keys)?,
            _ if partition_count(&input.plan) > 1 => Placed {
                plan: by_hash(input.plan, keys, self.placement.parallelism)?,
                ..input
            },
            _ => input,
        };

        let call = lowered(function, &alias.name, &plan)?;
        let plan = match call.uses_bounded_memory() {
            true => streamed(function.as_ref().clone(), &alias.name, plan)?,
            false => WindowExec::plan(call, sorted(function, plan)?)?,
        };
        Ok(Placed {
            plan,
            spread: spread.run_once(),
        })
    }
}

fn lowered(function: &WindowFunction, name: &str, input: &Plan) -> Result<Arc<dyn WindowExpr>> {
    let call = Expr::from(function.clone()).alias(name);
    Ok(create_window_expr(
        &call,
        &schema_of(input)?,
        &PROPS,
        &PhysicalPlanningContext::default(),
    )?)
}

fn sorted(function: &WindowFunction, input: Plan) -> Result<Plan> {
    let keys = function
        .params
        .partition_by
        .iter()
        .map(|key| key.clone().sort(true, false));
    let ordering = ordering(
        &input,
        &keys
            .chain(function.params.order_by.iter().cloned())
            .collect_vec(),
    )?;
    let input = match &ordering {
        Some(ordering) => sort_partitions(input, ordering, None),
        None => input,
    };
    Ok(OrderedExec::plan(ordering, input))
}

/// DataFusion's operator would keep every buffer that a view has ever pointed to, so it is given no views.
fn streamed(mut function: WindowFunction, name: &str, input: Plan) -> Result<Plan> {
    let schema = schema_of(&input)?;
    let params = &mut function.params;
    // A constant splits no partition, and is in no ordering in which the operator could find it.
    params.partition_by.retain(|key| key.as_literal().is_none());
    let keys = params
        .partition_by
        .iter_mut()
        .chain(params.order_by.iter_mut().map(|key| &mut key.expr));
    for value in params
        .args
        .iter_mut()
        .chain(keys)
        .filter(|value| name_of(value).is_none())
    {
        *value = over_packed(value.clone(), &schema)?;
    }
    let input = sorted(&function, recast(input, packed)?)?;
    let calls = vec![lowered(&function, name, &input)?];
    recast(
        Arc::new(BoundedWindowAggExec::try_new(
            calls,
            input,
            InputOrderMode::Sorted,
            true,
        )?),
        unpacked,
    )
}

fn packed(data_type: &DataType) -> Option<DataType> {
    PACKINGS
        .into_iter()
        .find_map(|(view, packed)| (view == *data_type).then_some(packed))
}

fn unpacked(data_type: &DataType) -> Option<DataType> {
    PACKINGS
        .into_iter()
        .find_map(|(view, packed)| (packed == *data_type).then_some(view))
}

/// The value, packed, from columns that have been packed.
fn over_packed(value: Expr, schema: &DFSchema) -> Result<Expr> {
    let as_view = |part: &Expr| {
        let own = name_of(part).and_then(|_| part.get_type(schema).ok())?;
        packed(&own).map(|_| cast(part.clone(), own))
    };
    let result = packed(&value.get_type(schema)?);
    Ok(result.into_iter().fold(replace(value, as_view)?, cast))
}

fn recast(input: Plan, new_type: fn(&DataType) -> Option<DataType>) -> Result<Plan> {
    let item = |field: &FieldRef| {
        (
            new_type(field.data_type())
                .into_iter()
                .fold(column(field.name()), cast),
            field.name().clone(),
        )
    };
    let items = input.schema().fields().iter().map(item).collect();
    project(input, items)
}
