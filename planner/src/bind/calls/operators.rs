//! The signatures of the operators, other than comparisons.

use covey_exec::functions::arithmetic::{ADD, DIVIDE, MODULO, MULTIPLY, SUBTRACT};
use covey_exec::functions::{Kernel, case, datetime, math, text};
use covey_sql::types::SqlType::{BigInt, Char, Date, Double, Integer, Real, SmallInt, Text};
use covey_sql::types::{INTERVAL, SqlType, Style, TIMESTAMP};
use datafusion::logical_expr::expr::Like;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::exact_pattern::only_match;
use super::{NUMERIC, Scalar, scalar, unpack};
use crate::bind::expr::cast::{Strength, convert, output_text};
use crate::bind::expr::{Typed, negate_if, numeric};

macro_rules! operators {
    (numbers: $($symbol:literal $kernel:ident $numeric_type:ident),*; integers: $($bit_symbol:literal $body:expr),*; $($other:expr,)*) => {
        &[
            $(
                scalar($symbol, &[SmallInt, SmallInt], |args| in_first_type(&$kernel, args)),
                scalar($symbol, &[Integer, Integer], |args| in_first_type(&$kernel, args)),
                scalar($symbol, &[BigInt, BigInt], |args| in_first_type(&$kernel, args)),
                scalar($symbol, &[NUMERIC, NUMERIC], |args| decimal(&$kernel, args, numeric::$numeric_type)),
                scalar($symbol, &[Real, Real], |args| in_first_type(&$kernel, args)),
                scalar($symbol, &[Double, Double], |args| in_first_type(&$kernel, args)),
                scalar($symbol, &[Real, Double], |args| in_double(&$kernel, args)),
                scalar($symbol, &[Double, Real], |args| in_double(&$kernel, args)),
            )*
            $(
                scalar($bit_symbol, &[SmallInt, SmallInt], $body),
                scalar($bit_symbol, &[Integer, Integer], $body),
                scalar($bit_symbol, &[BigInt, BigInt], $body),
            )*
            $($other,)*
        ]
    };
}

pub(super) static OPERATORS: &[Scalar] = operators! {
    numbers: "+" ADD sum, "-" SUBTRACT sum, "*" MULTIPLY product, "/" DIVIDE quotient;
    integers:
        "%" |args| in_first_type(&MODULO, args),
        "&" |args| native(Operator::BitwiseAnd, args),
        "|" |args| native(Operator::BitwiseOr, args),
        "#" |args| native(Operator::BitwiseXor, args);
    scalar("%", &[NUMERIC, NUMERIC], |args| decimal(&MODULO, args, numeric::sum)),
    scalar("^", &[Double, Double], |args| in_first_type(&math::POWER, args)),
    scalar("^", &[NUMERIC, NUMERIC], |args| super::scalar::through_double(&math::POWER, args)),

    scalar("-", &[SmallInt], negate),
    scalar("-", &[Integer], negate),
    scalar("-", &[BigInt], negate),
    scalar("-", &[NUMERIC], negate),
    scalar("-", &[Real], negate),
    scalar("-", &[Double], negate),
    scalar("-", &[INTERVAL], negate),
    scalar("+", &[SmallInt], itself),
    scalar("+", &[Integer], itself),
    scalar("+", &[BigInt], itself),
    scalar("+", &[NUMERIC], itself),
    scalar("+", &[Real], itself),
    scalar("+", &[Double], itself),

    scalar("+", &[Date, Integer], |args| in_first_type(&datetime::ADD_DAYS, args)),
    scalar("+", &[Integer, Date], |args| in_first_type(&datetime::ADD_DAYS, swapped(args))),
    scalar("-", &[Date, Integer], |args| in_first_type(&datetime::ADD_DAYS, second_negated(args))),
    scalar("-", &[Date, Date], |args| Typed::kernel(&datetime::DAYS_BETWEEN, args, Integer)),
    scalar("+", &[Date, INTERVAL], |args| in_first_type(&datetime::ADD_INTERVAL, from_midnight(args))),
    scalar("+", &[INTERVAL, Date], |args| in_first_type(&datetime::ADD_INTERVAL, from_midnight(swapped(args)))),
    scalar("-", &[Date, INTERVAL], |args| in_first_type(&datetime::ADD_INTERVAL, from_midnight(second_negated(args)))),
    scalar("+", &[TIMESTAMP, INTERVAL], |args| in_first_type(&datetime::ADD_INTERVAL, args)),
    scalar("+", &[INTERVAL, TIMESTAMP], |args| in_first_type(&datetime::ADD_INTERVAL, swapped(args))),
    scalar("-", &[TIMESTAMP, INTERVAL], |args| in_first_type(&datetime::ADD_INTERVAL, second_negated(args))),
    scalar("-", &[TIMESTAMP, TIMESTAMP], |args| Typed::kernel(&datetime::TIME_BETWEEN, args, INTERVAL)),
    scalar("+", &[INTERVAL, INTERVAL], |args| in_first_type(&datetime::ADD_INTERVALS, args)),
    scalar("-", &[INTERVAL, INTERVAL], |args| in_first_type(&datetime::ADD_INTERVALS, second_negated(args))),
    scalar("*", &[INTERVAL, Double], |args| in_first_type(&datetime::MULTIPLY_INTERVAL, args)),
    scalar("*", &[Double, INTERVAL], |args| in_first_type(&datetime::MULTIPLY_INTERVAL, swapped(args))),
    scalar("/", &[INTERVAL, Double], |args| in_first_type(&datetime::DIVIDE_INTERVAL, args)),

    scalar("||", &[Text, Text], |args| native(Operator::StringConcat, args)),
    scalar("~~", &[Text, Text], |args| like(args, false)),
    scalar("~~", &[Char(None), Text], |args| like(args, false)),
    scalar("~~*", &[Text, Text], |args| like(args, true)),
    scalar("~~*", &[Char(None), Text], |args| like(args, true)),
    scalar("!~~", &[Text, Text], |args| negate_if(true)(like(args, false))),
    scalar("!~~", &[Char(None), Text], |args| negate_if(true)(like(args, false))),
    scalar("!~~*", &[Text, Text], |args| negate_if(true)(like(args, true))),
    scalar("!~~*", &[Char(None), Text], |args| negate_if(true)(like(args, true))),
    scalar("~", &[Text, Text], |args| regex(args, "s")),
    scalar("~", &[Char(None), Text], |args| regex(args, "s")),
    scalar("~*", &[Text, Text], |args| regex(args, "si")),
    scalar("~*", &[Char(None), Text], |args| regex(args, "si")),
    scalar("!~", &[Text, Text], |args| negate_if(true)(regex(args, "s"))),
    scalar("!~", &[Char(None), Text], |args| negate_if(true)(regex(args, "s"))),
    scalar("!~*", &[Text, Text], |args| negate_if(true)(regex(args, "si"))),
    scalar("!~*", &[Char(None), Text], |args| negate_if(true)(regex(args, "si"))),
};

pub(super) fn in_first_type(kernel: &'static Kernel, args: Vec<Typed>) -> Typed {
    let result = covey_sql::types::without_modifier(args[0].sql_type);
    Typed::kernel(kernel, args, result)
}

fn in_double(kernel: &'static Kernel, args: Vec<Typed>) -> Typed {
    Typed::kernel(
        kernel,
        args.into_iter().map(|arg| arg.widen(Double)),
        Double,
    )
}

pub(super) fn decimal(
    kernel: &'static Kernel,
    args: Vec<Typed>,
    result: fn(Shape, Shape) -> SqlType,
) -> Typed {
    let result = result(
        numeric::shape(args[0].sql_type),
        numeric::shape(args[1].sql_type),
    );
    Typed::kernel(kernel, args, result)
}

type Shape = covey_storage::values::Numeric;

fn native(operator: Operator, args: Vec<Typed>) -> Typed {
    let [left, right] = unpack(args);
    Typed::new(binary_expr(left.expr, operator, right.expr), left.sql_type)
}

fn itself(args: Vec<Typed>) -> Typed {
    let [value] = unpack(args);
    value
}

pub(super) fn negate(args: Vec<Typed>) -> Typed {
    match unpack(args) {
        [value] if matches!(value.sql_type, SqlType::Interval(_)) => {
            in_first_type(&datetime::NEGATE_INTERVAL, vec![value])
        }
        [value] if matches!(value.sql_type, SqlType::Numeric(_)) => Typed::new(
            Expr::Negative(Box::new(value.expr)),
            covey_sql::types::without_modifier(value.sql_type),
        ),
        [value] => {
            let minus_one = convert(
                Typed::new(lit(-1_i16), SmallInt),
                value.sql_type,
                Strength::Implicit,
            );
            in_first_type(&MULTIPLY, vec![value, minus_one])
        }
    }
}

pub(super) fn swapped(mut args: Vec<Typed>) -> Vec<Typed> {
    args.swap(0, 1);
    args
}

fn second_negated(mut args: Vec<Typed>) -> Vec<Typed> {
    let second = negate(args.split_off(1));
    args.push(second);
    args
}

fn from_midnight(mut args: Vec<Typed>) -> Vec<Typed> {
    args[0] = convert(args[0].clone(), TIMESTAMP, Strength::Implicit);
    args
}

pub(super) fn padded(text: Typed) -> Typed {
    output_text(text, &Style::STORED)
}

/// Patterns see the padding of a `char(n)`.
fn like(args: Vec<Typed>, ignores_case: bool) -> Typed {
    let [value, pattern] = unpack(args);
    let pattern = Typed::kernel(&text::LIKE_ESCAPE, [pattern, Typed::text("\\")], Text);
    // DataFusion's `ILIKE` folds case by other rules than `lower` does.
    let compared = |text: Typed| {
        if ignores_case {
            Typed::kernel(&case::LOWER, [text], Text).expr
        } else {
            text.expr
        }
    };
    let like = Like::new(
        false,
        Box::new(compared(padded(value))),
        Box::new(compared(pattern)),
        None,
        false,
    );
    Typed::boolean(Expr::Like(like))
}

fn regex(args: Vec<Typed>, flags: &str) -> Typed {
    let [value, pattern] = unpack(args);
    if !flags.contains('i')
        && let Some(text) = pattern.constant_text().and_then(only_match)
    {
        return Typed::boolean(padded(value).expr.eq(Typed::text(text).expr));
    }
    Typed::internal(
        ":matches",
        [padded(value), pattern, Typed::text(flags)],
        SqlType::Boolean,
        &Style::STORED,
    )
}
