//! Makes expressions, takes them apart and evaluates them.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, Schema};
use covey_exec::functions::aggregate::any_value::ANY_VALUE;
use covey_exec::functions::is_risky_call;
use covey_exec::functions::text::like;
use covey_exec::functions::{Call, cast as casts};
use covey_exec::operators::batch;
use covey_sql::error::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::{AggregateFunction, Case, Placeholder, WindowFunction};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    AggregateUDF, BinaryExpr, Expr, LogicalPlan, Operator, SortExpr, WindowFrame, binary_expr, lit,
};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

/// Every expression is compiled with these properties, since none depends on the session.
pub static PROPS: LazyLock<ExecutionProps> = LazyLock::new(|| {
    let mut props = ExecutionProps::new();
    props.config_options = Some(Arc::default());
    props
});

pub fn column(name: impl Into<String>) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

/// Returns the name of the column, if the expression is just a column.
pub fn name_of(expr: &Expr) -> Option<&String> {
    expr.try_as_col().map(|column| &column.name)
}

pub(crate) fn unaliased(expr: &Expr) -> &Expr {
    match expr {
        Expr::Alias(alias) => &alias.expr,
        other => other,
    }
}

pub fn text(value: impl Into<String>) -> Expr {
    lit(ScalarValue::Utf8View(Some(value.into())))
}

pub fn null(data_type: &DataType) -> Expr {
    lit(ScalarValue::try_from(data_type).unwrap_or(ScalarValue::Null))
}

/// Makes a placeholder for the value of a scalar step of the query.
pub fn step_value(step: usize, data_type: DataType) -> Expr {
    let field = Arc::new(Field::new("", data_type, true));
    Expr::Placeholder(Placeholder::new_with_field(format!("${step}"), Some(field)))
}

/// Returns the position of the step whose value the expression stands for, if it is a placeholder.
pub fn step_of(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Placeholder(placeholder) => placeholder.id.strip_prefix('$')?.parse().ok(),
        _ => None,
    }
}

/// Joins terms into a balanced tree, so that thousands of them do not make it deep.
fn connect(terms: Vec<Expr>, operator: Operator) -> Option<Expr> {
    terms
        .into_iter()
        .tree_reduce(|left, right| binary_expr(left, operator, right))
}

pub fn all(terms: Vec<Expr>) -> Expr {
    connect(terms, Operator::And).unwrap_or(lit(true))
}

pub fn any(terms: Vec<Expr>) -> Expr {
    connect(terms, Operator::Or).unwrap_or(lit(false))
}

pub fn case(branches: Vec<(Expr, Expr)>, otherwise: Expr) -> Expr {
    if branches.is_empty() {
        return otherwise;
    }
    let branches = branches
        .into_iter()
        .map(|(when, then)| (Box::new(when), Box::new(then)))
        .collect();
    Expr::Case(Case::new(None, branches, Some(Box::new(otherwise))))
}

pub fn coalesce(first: Expr, second: Expr) -> Expr {
    case(vec![(first.clone().is_not_null(), first)], second)
}

pub fn aggregate_call(function: Arc<AggregateUDF>, args: Vec<Expr>) -> Expr {
    let call = AggregateFunction::new_udf(function, args, false, None, Vec::new(), None);
    Expr::AggregateFunction(call)
}

/// Returns the arguments of a call of an aggregate, which may have an alias.
pub(crate) fn arguments_of(call: &Expr) -> &[Expr] {
    match unaliased(call) {
        Expr::AggregateFunction(call) => &call.params.args,
        _ => &[],
    }
}

pub fn count_rows() -> Expr {
    aggregate_call(count_udaf(), vec![lit(1_i64)])
}

pub fn any_value(value: Expr) -> Expr {
    aggregate_call(ANY_VALUE.clone(), vec![value])
}

/// Makes a call of `row_number()`, whose result is an unsigned 64-bit number.
pub fn row_number(partition_by: Vec<Expr>, order_by: Vec<SortExpr>) -> Expr {
    let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
    call.params.partition_by = partition_by;
    call.params.order_by = order_by;
    call.params.window_frame = WindowFrame::new(Some(true));
    call.into()
}

/// Replaces the largest parts for which `replacement` has an answer.
pub fn replace(expr: Expr, mut replacement: impl FnMut(&Expr) -> Option<Expr>) -> Result<Expr> {
    let replaced = expr.transform_down(|part| {
        Ok(match replacement(&part) {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    });
    Ok(replaced?.data)
}

/// Visits an expression and every part of it.
pub fn visit(expr: &Expr, mut visitor: impl FnMut(&Expr)) {
    let walked = expr.apply(|part| {
        visitor(part);
        Ok(TreeNodeRecursion::Continue)
    });
    debug_assert!(walked.is_ok());
}

/// Visits every part of every expression of a plan.
pub fn visit_plan(plan: &LogicalPlan, mut visitor: impl FnMut(&Expr)) {
    let walked = plan.apply(|node| {
        node.apply_expressions(|expr| {
            visit(expr, &mut visitor);
            Ok(TreeNodeRecursion::Continue)
        })
    });
    debug_assert!(walked.is_ok());
}

/// Tells whether something holds of any expression of one node. Unlike `LogicalPlan::expressions`,
/// it does not copy them.
pub(crate) fn any_expression(node: &LogicalPlan, holds: impl Fn(&Expr) -> bool) -> bool {
    let mut is_found = false;
    let walked = node.apply_expressions(|expr| {
        is_found = is_found || holds(expr);
        Ok(TreeNodeRecursion::Continue)
    });
    debug_assert!(walked.is_ok());
    is_found
}

/// Returns the names of the columns that an expression reads, in the order of their first use.
pub fn columns_in(expr: &Expr) -> Vec<String> {
    let mut names = Vec::new();
    visit(expr, |part| {
        if let Some(name) = name_of(part) {
            names.push(name.clone());
        }
    });
    names.into_iter().unique().collect()
}

/// Tells whether the predicate holds for some part of the expression, or for the whole.
pub(crate) fn any_part(expr: &Expr, mut holds: impl FnMut(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(holds(part))).unwrap_or(true)
}

/// Tells whether an expression has more than `max_parts` parts, and looks at no more than that.
pub(crate) fn is_larger_than(expr: &Expr, max_parts: usize) -> bool {
    let mut part_count = 0;
    any_part(expr, |_| {
        part_count += 1;
        part_count > max_parts
    })
}

/// Tells whether an expression could raise an error for some row.
pub fn may_fail(expr: &Expr) -> bool {
    any_part(expr, |part| matches!(part, Expr::ScalarFunction(_)))
}

/// Tells whether ordinary values could make an expression fail, and not only extreme ones.
pub fn is_risky(expr: &Expr) -> bool {
    any_part(expr, is_risky_call)
}

/// Makes `b = 0 OR a / b > 1` divide only where its first operand leaves the answer open.
fn short_circuit(expr: Expr) -> Expr {
    // The first operand is written twice, which nesting would multiply.
    const MAX_GUARD_PARTS: usize = 100;
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &expr else {
        return expr;
    };
    let deciding_value = match op {
        Operator::And => lit(false),
        Operator::Or => lit(true),
        _ => return expr,
    };
    if is_larger_than(left, MAX_GUARD_PARTS) || left.is_volatile() || !may_fail(right) {
        return expr;
    }
    let is_decided = left.as_ref().clone().eq(deciding_value.clone());
    case(vec![(is_decided, deciding_value)], expr)
}

/// Gives the operand of a call that changes only how a numeric is held, and not its value.
pub(crate) fn same_numeric(expr: &Expr) -> Option<&Expr> {
    let Expr::ScalarFunction(call) = expr else {
        return None;
    };
    let function = Call::of(&call.func)?.function();
    if *function == casts::WIDEN || *function == casts::NUMERIC_KEY {
        call.args.first()
    } else {
        None
    }
}

/// Applies a rewrite to every part of an expression, the innermost first.
fn rewrite_parts(expr: Expr, rewrite: fn(Expr) -> Expr) -> Result<Expr> {
    let rewritten = expr.transform_up(|part| Ok(Transformed::yes(rewrite(part))))?;
    Ok(rewritten.data)
}

/// Compiles an expression for rows that have this schema.
pub fn physical(expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let expr = rewrite_parts(expr.clone(), short_circuit)?;
    let expr = rewrite_parts(expr, like::searched)?;
    let context = PhysicalPlanningContext::default();
    Ok(create_physical_expr(&expr, schema, &PROPS, &context)?)
}

/// Computes the value of an expression that reads no column.
pub fn evaluate(expr: &Expr) -> Result<ScalarValue> {
    if let Expr::Literal(value, _) = expr {
        return Ok(value.clone());
    }
    let row = batch(&Arc::new(Schema::empty()), Vec::new(), 1)?;
    let value = physical(expr, &DFSchema::empty())?.evaluate(&row)?;
    Ok(ScalarValue::try_from_array(&value.into_array(1)?, 0)?)
}

/// Computes an operation on constants. One that fails is kept, to fail only if a row needs it.
pub fn fold(expr: Expr) -> Expr {
    if !is_operation_on_constants(&expr) {
        return expr;
    }
    match evaluate(&expr) {
        Ok(value) => lit(value),
        Err(_) => expr,
    }
}

fn is_operation_on_constants(expr: &Expr) -> bool {
    let is_operation = !matches!(
        expr,
        Expr::Alias(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_)
    );
    if !is_operation || expr.is_volatile_node() {
        return false;
    }
    let mut has_operands = false;
    let mut are_constants = true;
    let walked = expr.apply_children(|operand| {
        has_operands = true;
        are_constants &= matches!(operand, Expr::Literal(..));
        Ok(TreeNodeRecursion::Continue)
    });
    let is_call = matches!(expr, Expr::ScalarFunction(_));
    walked.is_ok() && (has_operands || is_call) && are_constants
}
