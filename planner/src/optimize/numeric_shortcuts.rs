//! Keeps arithmetic on fixed-point numerics from going by way of variable ones, which are slower.

use arrow::datatypes::DataType;
use covey_exec::functions::aggregate::variable_sum::{SUM_OF_PRODUCTS, VARIABLE_SUM};
use covey_exec::functions::cast::NUMERIC_KEY;
use covey_exec::functions::declaration::{Call, Function, Operand};
use covey_exec::functions::math::arithmetic::{DIVIDE, MULTIPLY};
use covey_exec::functions::math::decimal::{ROUND, ROUNDED_QUOTIENT};
use covey_sql::error::Result;
use covey_sql::types::numeric::arithmetic::{Rounding, round};
use covey_sql::types::numeric::ten_to;
use covey_sql::types::{NUMERIC, SqlType};
use covey_storage::values::Decimal;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr, lit};
use datafusion::scalar::ScalarValue;

use crate::plan::expr::aggregate_call;

/// Does in one step a sum of products, and the rounding of a quotient. Other passes know those by
/// their parts, so this one comes last.
pub(super) fn fuse_arithmetic(plan: LogicalPlan) -> Result<LogicalPlan> {
    let fuse = |part: Expr| {
        Ok(
            match sum_of_products(&part).or_else(|| rounded_quotient(&part)) {
                Some(fused) => Transformed::yes(fused),
                None => Transformed::no(part),
            },
        )
    };
    let fused = plan.transform_up(|node| match node {
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => {
            node.map_expressions(|expr| expr.transform_up(fuse))
        }
        _ => Ok(Transformed::no(node)),
    })?;
    Ok(fused.data)
}

/// Gives the arguments of an expression that is a call of this function.
fn operands_of(expr: &Expr, function: &Function) -> Option<Vec<Operand>> {
    let Expr::ScalarFunction(scalar) = expr else {
        return None;
    };
    let call = Call::of(&scalar.func).filter(|call| call.function() == function)?;
    let args = scalar.args.iter().cloned().zip(call.argument_types());
    Some(
        args.map(|(expr, &sql_type)| Operand { expr, sql_type })
            .collect(),
    )
}

fn fixed_point_operands_of(expr: &Expr, function: &Function) -> Option<Vec<Operand>> {
    let is_fixed_point = |arg: &Operand| matches!(arg.sql_type.arrow(), DataType::Decimal128(..));
    operands_of(expr, function).filter(|args| !args.is_empty() && args.iter().all(is_fixed_point))
}

fn sum_of_products(expr: &Expr) -> Option<Expr> {
    let Expr::AggregateFunction(sum) = expr else {
        return None;
    };
    if sum.func != *VARIABLE_SUM || sum.params.distinct {
        return None;
    }
    let factors = fixed_point_operands_of(sum.params.args.first()?, &MULTIPLY)?;
    let factors = factors.into_iter().map(|factor| factor.expr);
    Some(aggregate_call(SUM_OF_PRODUCTS.clone(), factors.collect()))
}

fn rounded_quotient(expr: &Expr) -> Option<Expr> {
    let args = operands_of(expr, &ROUND)?;
    let mut operands = fixed_point_operands_of(&args.first()?.expr, &DIVIDE)?;
    operands.push(match args.get(1) {
        Some(places) if places.expr.as_literal().is_some() => places.clone(),
        Some(_) => return None,
        None => Operand {
            expr: lit(0_i32),
            sql_type: SqlType::Integer,
        },
    });
    Some(ROUNDED_QUOTIENT.call(NUMERIC).on(operands))
}

/// Compares a fixed-point value with a constant of its own type, in place of a variable one. A bare
/// column is faster to compare, and its bounds can rule out containers.
pub(super) fn compared_as_fixed_point(expr: &Expr) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else {
        return None;
    };
    let (key, operator, constant) = match (left.as_literal(), right.as_literal()) {
        (None, Some(constant)) => (left, *op, constant),
        (Some(constant), None) => (right, op.swap()?, constant),
        _ => return None,
    };
    let ScalarValue::LargeBinary(Some(constant)) = constant else {
        return None;
    };
    let rounding = match operator {
        Operator::Gt | Operator::LtEq => Rounding::Floor,
        Operator::Lt | Operator::GtEq => Rounding::Ceiling,
        _ => return None,
    };
    let value = fixed_point_operands_of(key, &NUMERIC_KEY)?.pop()?;
    let DataType::Decimal128(precision, scale) = value.sql_type.arrow() else {
        return None;
    };
    let limit = round(&Decimal::decode(constant), scale.into(), rounding).ok()?;
    let limit = limit
        .to_fixed()
        .filter(|limit| limit.abs() < ten_to(precision))?;
    let limit = ScalarValue::Decimal128(Some(limit), precision, scale);
    Some(binary_expr(value.expr, operator, lit(limit)))
}
