//! The operators and functions of numbers that are written in terms of others.

use covey_exec::functions::declaration::{Function, Signature, signature};
use covey_exec::functions::math::arithmetic::{ADD, DIVIDE, MULTIPLY, SUBTRACT};
use covey_exec::functions::math::decimal::NEGATE;
use covey_sql::types::SqlType::{self, BigInt, Double, Integer, Real, SmallInt};
use covey_sql::types::{NUMERIC, without_modifier};
use datafusion::logical_expr::{Operator, binary_expr, lit};

use super::Rewrite::Pure;
use crate::bind::calls::unpack;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::convert;

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::rewrite("+", OF_ONE_NUMBER, &Pure(unchanged)),
    &Function::rewrite("-", OF_ONE_NUMBER, &Pure(negative)),
    &Function::rewrite("+", OF_MIXED_FLOATS, &Pure(|args| in_double(&ADD, args))),
    &Function::rewrite(
        "-",
        OF_MIXED_FLOATS,
        &Pure(|args| in_double(&SUBTRACT, args)),
    ),
    &Function::rewrite(
        "*",
        OF_MIXED_FLOATS,
        &Pure(|args| in_double(&MULTIPLY, args)),
    ),
    &Function::rewrite("/", OF_MIXED_FLOATS, &Pure(|args| in_double(&DIVIDE, args))),
    &Function::rewrite(
        "&",
        OF_TWO_INTEGERS,
        &Pure(|args| bitwise(Operator::BitwiseAnd, args)),
    ),
    &Function::rewrite(
        "|",
        OF_TWO_INTEGERS,
        &Pure(|args| bitwise(Operator::BitwiseOr, args)),
    ),
    &Function::rewrite(
        "#",
        OF_TWO_INTEGERS,
        &Pure(|args| bitwise(Operator::BitwiseXor, args)),
    ),
];

const OF_ONE_NUMBER: &[Signature] = &[
    signature(&[SmallInt], SmallInt),
    signature(&[Integer], Integer),
    signature(&[BigInt], BigInt),
    signature(&[NUMERIC], NUMERIC),
    signature(&[Real], Real),
    signature(&[Double], Double),
];

const OF_TWO_INTEGERS: &[Signature] = &[
    signature(&[SmallInt, SmallInt], SmallInt),
    signature(&[Integer, Integer], Integer),
    signature(&[BigInt, BigInt], BigInt),
];

const OF_MIXED_FLOATS: &[Signature] = &[
    signature(&[Real, Double], Double),
    signature(&[Double, Real], Double),
];

fn unchanged(args: Vec<Typed>) -> Typed {
    let [value] = unpack(args);
    value
}

fn negative(args: Vec<Typed>) -> Typed {
    let [value] = unpack(args);
    negate(value)
}

pub(super) fn negate(value: Typed) -> Typed {
    let sql_type = without_modifier(value.sql_type);
    if let SqlType::Numeric(_) = sql_type {
        return Typed::call(&NEGATE, [value], sql_type);
    }
    // Multiplication fails on the smallest integer, where Arrow's negation would wrap around.
    let minus_one = Typed::new(lit(-1_i16), SmallInt);
    let minus_one = convert(minus_one, sql_type);
    Typed::call(&MULTIPLY, [value, minus_one], sql_type)
}

fn bitwise(operator: Operator, args: Vec<Typed>) -> Typed {
    let [left, right] = unpack(args);
    Typed::new(binary_expr(left.expr, operator, right.expr), left.sql_type)
}

fn in_double(function: &'static Function, args: Vec<Typed>) -> Typed {
    let to_double = |arg| convert(arg, Double);
    Typed::call(function, args.into_iter().map(to_double), Double)
}
