//! Places a window function, so that each window partition's rows come together and in order.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use covey_exec::operators::Plan;
use covey_exec::operators::ordered::OrderedExec;
use covey_exec::operators::window::WindowExec;
use covey_sql::error::{Error, Result};
use covey_storage::values::array::SHAPE_FIELD;
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, ExprSchemable, Window, cast};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_planner::create_window_expr;

use super::operators::{
    Output, column_names, one_partition, partition_count, project, repartition, schema_of,
};
use super::placer::{Placed, Placer};
use super::sort::{compile_ordering, sort_partitions};
use crate::plan::expr::{PROPS, column, name_of, replace};
use crate::plan::{ColumnSet, with_columns_read_by};

impl Placer<'_> {
    pub(super) fn window(&mut self, window: &Window, needed: &ColumnSet) -> Result<Placed> {
        let [Expr::Alias(alias)] = window.window_expr.as_slice() else {
            return Err(Error::bug("a window has no name"));
        };
        let Expr::WindowFunction(function) = &*alias.expr else {
            return Err(Error::bug("a window has no function"));
        };
        if !needed.contains(&alias.name) {
            return self.place(&window.input, needed);
        }
        let read = with_columns_read_by(needed, &window.window_expr);
        let input = self.place(&window.input, &read)?.trimmed(&read)?;
        let input = self.partitioned_by(input, &function.params.partition_by)?;

        let call = compile(function, &alias.name, &input.plan)?;
        let plan = if call.uses_bounded_memory() {
            streaming_window(function.as_ref().clone(), &alias.name, input.plan)?
        } else {
            WindowExec::plan(call, sorted_for(function, input.plan)?)?
        };
        Ok(Placed {
            plan,
            distribution: input.distribution.run_once(),
        })
    }

    /// Puts the rows that agree in the keys in one partition of one task.
    fn partitioned_by(&mut self, mut input: Placed, keys: &[Expr]) -> Result<Placed> {
        if keys.is_empty() {
            input = self.gather(input)?;
            input.plan = one_partition(input.plan);
        } else if !input.distribution.keeps_together(keys) {
            input = self.shuffle(input, keys)?;
        } else if partition_count(&input.plan) > 1 {
            input.plan = repartition(input.plan, keys, self.placement.parallelism)?;
        }
        Ok(input)
    }
}

fn compile(function: &WindowFunction, name: &str, input: &Plan) -> Result<Arc<dyn WindowExpr>> {
    let call = Expr::from(function.clone()).alias(name);
    let schema = schema_of(input)?;
    let context = PhysicalPlanningContext::default();
    Ok(create_window_expr(&call, &schema, &PROPS, &context)?)
}

/// Sorts each partition of the input by the window's partition keys, and then by its order.
fn sorted_for(function: &WindowFunction, mut input: Plan) -> Result<Plan> {
    let mut keys = Vec::new();
    for key in &function.params.partition_by {
        keys.push(key.clone().sort(true, false));
    }
    keys.extend_from_slice(&function.params.order_by);
    let ordering = compile_ordering(&input, &keys)?;
    if let Some(ordering) = &ordering {
        input = sort_partitions(input, ordering, None);
    }
    Ok(OrderedExec::plan(ordering, input))
}

/// Builds DataFusion's operator for a window that needs only a few rows at a time. That would keep
/// every buffer that a view has ever pointed to, so texts and bytes are packed for it.
fn streaming_window(mut function: WindowFunction, name: &str, input: Plan) -> Result<Plan> {
    let params = &mut function.params;
    // A constant splits no partition, and is in no ordering in which the operator could find it.
    params.partition_by.retain(|key| key.as_literal().is_none());
    let input = with_keys_as_columns(input, &mut params.partition_by, name)?;
    let schema = schema_of(&input)?;
    let sort_keys = params.order_by.iter_mut().map(|key| &mut key.expr);
    for value in params.args.iter_mut().chain(sort_keys) {
        if name_of(value).is_none() {
            *value = over_packed_columns(value.clone(), &schema)?;
        }
    }
    let input = sorted_for(&function, cast_columns(input, packed_type)?)?;
    let calls = vec![compile(&function, name, &input)?];
    let window = BoundedWindowAggExec::try_new(calls, input, InputOrderMode::Sorted, true)?;
    cast_columns(Arc::new(window), view_type)
}

/// Computes the keys that are not columns, and puts those columns in their places. DataFusion's
/// operator must find each partition key in its input's ordering, and misses some expressions.
fn with_keys_as_columns(input: Plan, keys: &mut [Expr], window_name: &str) -> Result<Plan> {
    let names = column_names(&input);
    let mut outputs: Vec<_> = names.iter().map(|name| Output::unchanged(name)).collect();
    let mut names_of_keys = HashMap::new();
    for key in keys.iter_mut().filter(|key| name_of(key).is_none()) {
        let name = names_of_keys.entry(key.clone()).or_insert_with(|| {
            let name = format!("{window_name}.{}", outputs.len());
            outputs.push(Output {
                value: key.clone(),
                name: name.clone(),
            });
            name
        });
        *key = column(name.clone());
    }
    project(input, outputs)
}

/// Returns the type that has the values of a type of view in one buffer.
fn packed_type(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Utf8View => Some(DataType::LargeUtf8),
        // A `LargeBinary` is a numeric.
        DataType::BinaryView => Some(DataType::Binary),
        _ => with_members_changed(data_type, packed_type),
    }
}

fn view_type(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::LargeUtf8 => Some(DataType::Utf8View),
        DataType::Binary => Some(DataType::BinaryView),
        _ => with_members_changed(data_type, view_type),
    }
}

/// Changes the types within an array or a row. The result is `None` if `target_of` changes none.
fn with_members_changed(
    data_type: &DataType,
    target_of: fn(&DataType) -> Option<DataType>,
) -> Option<DataType> {
    let changed = |field: &FieldRef| {
        // An array's shape is a `Binary` that was never a view.
        if field.name() == SHAPE_FIELD {
            return field.clone();
        }
        match target_of(field.data_type()) {
            Some(target) => Arc::new(field.as_ref().clone().with_data_type(target)),
            None => field.clone(),
        }
    };
    let target = match data_type {
        DataType::List(element) => DataType::List(changed(element)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(changed).collect()),
        _ => return None,
    };
    (target != *data_type).then_some(target)
}

/// Rewrites a value to read columns that have been packed, and to give a packed result.
fn over_packed_columns(value: Expr, schema: &DFSchema) -> Result<Expr> {
    let result_type = value.get_type(schema)?;
    let rewritten = replace(value, |part| {
        let field = schema.field_with_unqualified_name(name_of(part)?).ok()?;
        let is_packed = packed_type(field.data_type()).is_some();
        is_packed.then(|| cast(part.clone(), field.data_type().clone()))
    })?;
    match packed_type(&result_type) {
        Some(packed) => Ok(cast(rewritten, packed)),
        None => Ok(rewritten),
    }
}

/// Casts each column for whose type `target_of` has an answer.
fn cast_columns(input: Plan, target_of: fn(&DataType) -> Option<DataType>) -> Result<Plan> {
    let mut outputs = Vec::new();
    for field in input.schema().fields() {
        let mut output = Output::unchanged(field.name());
        if let Some(target) = target_of(field.data_type()) {
            output.value = cast(output.value, target);
        }
        outputs.push(output);
    }
    project(input, outputs)
}
