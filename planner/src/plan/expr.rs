//! Making and taking apart expressions.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, Schema};
use covey_exec::functions::like;
use covey_exec::operators::batch;
use covey_sql::error::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::{AggregateFunction, Case, Placeholder, WindowFunction};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    AggregateUDF, BinaryExpr, Expr, LogicalPlan, Operator, SortExpr, WindowFrame, binary_expr, lit,
};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

pub static PROPS: LazyLock<ExecutionProps> = LazyLock::new(|| {
    let mut props = ExecutionProps::new();
    props.config_options = Some(Arc::default());
    props
});

pub fn column(name: impl Into<String>) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

pub fn name_of(expr: &Expr) -> Option<&String> {
    expr.try_as_col().map(|column| &column.name)
}

pub fn text(value: impl Into<String>) -> Expr {
    lit(ScalarValue::Utf8View(Some(value.into())))
}

pub fn null(data_type: &DataType) -> Expr {
    lit(ScalarValue::try_from(data_type).unwrap_or(ScalarValue::Null))
}

/// The value of a scalar step of the query.
pub fn step_value(step: usize, data_type: DataType) -> Expr {
    Expr::Placeholder(Placeholder::new_with_field(
        format!("${step}"),
        Some(Arc::new(Field::new("", data_type, true))),
    ))
}

pub fn step_of(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Placeholder(placeholder) => placeholder.id.strip_prefix('$')?.parse().ok(),
        _ => None,
    }
}

/// The tree is balanced, so that thousands of terms do not make it deep.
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
    Expr::AggregateFunction(AggregateFunction::new_udf(
        function,
        args,
        false,
        None,
        Vec::new(),
        None,
    ))
}

pub fn count_rows() -> Expr {
    aggregate_call(
        datafusion::functions_aggregate::count::count_udaf(),
        vec![lit(1_i64)],
    )
}

pub fn any_value(value: Expr) -> Expr {
    aggregate_call(
        datafusion::functions_aggregate::first_last::first_value_udaf(),
        vec![value],
    )
}

/// An unsigned 64-bit number.
pub fn row_number(partition_by: Vec<Expr>, order_by: Vec<SortExpr>) -> Expr {
    let mut call = WindowFunction::new(
        datafusion::functions_window::row_number::row_number_udwf(),
        Vec::new(),
    );
    (call.params.partition_by, call.params.order_by) = (partition_by, order_by);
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

pub fn visit(expr: &Expr, mut f: impl FnMut(&Expr)) {
    let walked = expr.apply(|part| {
        f(part);
        Ok(TreeNodeRecursion::Continue)
    });
    debug_assert!(walked.is_ok());
}

/// Visits every part of every expression of a plan.
pub fn visit_plan(plan: &LogicalPlan, mut f: impl FnMut(&Expr)) {
    let walked = plan.apply(|node| {
        node.apply_expressions(|expr| {
            visit(expr, &mut f);
            Ok(TreeNodeRecursion::Continue)
        })
    });
    debug_assert!(walked.is_ok());
}

/// The names of the columns that an expression reads, in the order of their first use.
pub fn columns_in(expr: &Expr) -> Vec<String> {
    let mut names = Vec::new();
    visit(expr, |part| names.extend(name_of(part).cloned()));
    names.into_iter().unique().collect()
}

/// Whether it could raise an error for some row.
pub fn may_fail(expr: &Expr) -> bool {
    expr.exists(|part| Ok(matches!(part, Expr::ScalarFunction(_))))
        .unwrap_or(true)
}

/// Whether ordinary values could make it fail, and not only extreme ones.
pub fn is_risky(expr: &Expr) -> bool {
    let is_partial = |part: &Expr| match part {
        Expr::ScalarFunction(call) if ["divide", "modulo"].contains(&call.name()) => {
            call.args[1].as_literal().is_none()
        }
        Expr::ScalarFunction(call) => [
            "from_text",
            "square_root",
            "natural_log",
            "decimal_log",
            "call",
            "call_in_session",
            "fail",
        ]
        .contains(&call.name()),
        _ => false,
    };
    expr.exists(|part| Ok(is_partial(part))).unwrap_or(true)
}

/// Makes `b = 0 OR a / b > 1` divide only where the first test leaves the answer open.
fn short_circuit(expr: Expr) -> Expr {
    // The first test is written twice, which nesting would multiply.
    const MAX_GUARD_NODES: usize = 100;
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: op @ (Operator::And | Operator::Or),
        right,
    }) = &expr
    else {
        return expr;
    };
    let mut nodes = 0..MAX_GUARD_NODES;
    if left
        .exists(|part| Ok(nodes.next().is_none() || part.is_volatile_node()))
        .unwrap_or(true)
        || !may_fail(right)
    {
        return expr;
    }
    let decided = lit(*op == Operator::Or);
    case(
        vec![(left.as_ref().clone().eq(decided.clone()), decided)],
        expr,
    )
}

pub fn physical(expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let rewritten = |expr: Expr, rewrite: fn(Expr) -> Expr| {
        expr.transform_up(|part| Ok(Transformed::yes(rewrite(part))))
    };
    let expr = &rewritten(rewritten(expr.clone(), short_circuit)?.data, like::searched)?.data;
    Ok(create_physical_expr(
        expr,
        schema,
        &PROPS,
        &PhysicalPlanningContext::default(),
    )?)
}

/// The value of an expression that reads no column.
pub fn evaluate(expr: &Expr) -> Result<ScalarValue> {
    if let Expr::Literal(value, _) = expr {
        return Ok(value.clone());
    }
    let row = batch(&Arc::new(Schema::empty()), Vec::new(), 1)?;
    let value = physical(expr, &DFSchema::empty())?
        .evaluate(&row)?
        .into_array(1)?;
    Ok(ScalarValue::try_from_array(&value, 0)?)
}

/// Works out an operation on constants. One that fails is kept, to fail only if a row needs it.
pub fn fold(expr: Expr) -> Expr {
    let (mut has_parts, mut is_constant) = (false, !expr.is_volatile_node());
    let walked = expr.apply_children(|part| {
        has_parts = true;
        is_constant &= matches!(part, Expr::Literal(..));
        Ok(TreeNodeRecursion::Continue)
    });
    let is_operation = !matches!(
        expr,
        Expr::Alias(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_)
    );
    if walked.is_ok() && has_parts && is_constant && is_operation {
        evaluate(&expr).map_or(expr, lit)
    } else {
        expr
    }
}
