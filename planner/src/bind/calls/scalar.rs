//! The signatures of the functions of one row.

use covey_exec::functions::arithmetic::MODULO;
use covey_exec::functions::case::{INITCAP, LOWER, UPPER};
use covey_exec::functions::datetime::Field;
use covey_exec::functions::{Kernel, datetime, math, numeric as decimals, text};
use covey_sql::types::SqlType::{
    BigInt, Boolean, Char, Date, Double, Integer, Real, SmallInt, Text,
};
use covey_sql::types::{INTERVAL, SqlType, TIME, TIMESTAMP, TIMESTAMPTZ};
use covey_storage::values::{Numeric, Places};
use datafusion::functions::{math as fusion_math, string, unicode};
use datafusion::logical_expr::lit;
use datafusion::scalar::ScalarValue;

use super::operators::{decimal, in_first_type, negate, padded, swapped};
use super::{NUMERIC, Scalar, scalar, unpack};
use crate::bind::expr::cast::{Strength, convert};
use crate::bind::expr::{Typed, numeric};
use crate::plan::expr::{case, fold};

pub(super) static FUNCTIONS: &[Scalar] = &[
    scalar("abs", &[SmallInt], absolute),
    scalar("abs", &[Integer], absolute),
    scalar("abs", &[BigInt], absolute),
    scalar("abs", &[NUMERIC], absolute),
    scalar("abs", &[Real], |args| {
        Typed::fusion(fusion_math::abs(), args, Real)
    }),
    scalar("abs", &[Double], |args| {
        Typed::fusion(fusion_math::abs(), args, Double)
    }),
    scalar("sign", &[Double], |args| {
        Typed::fusion(fusion_math::signum(), args, Double)
    }),
    scalar("sign", &[NUMERIC], |args| {
        to_numeric(
            Typed::fusion(fusion_math::signum(), in_double(args), Double),
            numeric::exact(1, 0),
        )
    }),
    scalar("mod", &[SmallInt, SmallInt], |args| {
        in_first_type(&MODULO, args)
    }),
    scalar("mod", &[Integer, Integer], |args| {
        in_first_type(&MODULO, args)
    }),
    scalar("mod", &[BigInt, BigInt], |args| {
        in_first_type(&MODULO, args)
    }),
    scalar("mod", &[NUMERIC, NUMERIC], |args| {
        decimal(&MODULO, args, numeric::sum)
    }),
    scalar("round", &[Double], |args| in_first_type(&math::ROUND, args)),
    scalar("round", &[NUMERIC], |args| {
        to_places(&decimals::ROUND, args)
    }),
    scalar("round", &[NUMERIC, Integer], |args| {
        to_places(&decimals::ROUND, args)
    }),
    scalar("trunc", &[Double], |args| {
        Typed::fusion(fusion_math::trunc(), args, Double)
    }),
    scalar("trunc", &[NUMERIC], |args| {
        to_places(&decimals::TRUNCATE, args)
    }),
    scalar("trunc", &[NUMERIC, Integer], |args| {
        to_places(&decimals::TRUNCATE, args)
    }),
    scalar("floor", &[Double], |args| {
        Typed::fusion(fusion_math::floor(), args, Double)
    }),
    scalar("floor", &[NUMERIC], |args| {
        to_places(&decimals::FLOOR, args)
    }),
    scalar("ceil", &[Double], |args| {
        Typed::fusion(fusion_math::ceil(), args, Double)
    }),
    scalar("ceil", &[NUMERIC], |args| {
        to_places(&decimals::CEILING, args)
    }),
    scalar("ceiling", &[Double], |args| {
        Typed::fusion(fusion_math::ceil(), args, Double)
    }),
    scalar("ceiling", &[NUMERIC], |args| {
        to_places(&decimals::CEILING, args)
    }),
    scalar("sqrt", &[Double], |args| in_first_type(&math::SQRT, args)),
    scalar("sqrt", &[NUMERIC], |args| through_double(&math::SQRT, args)),
    scalar("exp", &[Double], |args| in_first_type(&math::EXP, args)),
    scalar("exp", &[NUMERIC], |args| through_double(&math::EXP, args)),
    scalar("ln", &[Double], |args| in_first_type(&math::LN, args)),
    scalar("ln", &[NUMERIC], |args| through_double(&math::LN, args)),
    scalar("log", &[Double], |args| in_first_type(&math::LOG10, args)),
    scalar("log", &[NUMERIC], |args| through_double(&math::LOG10, args)),
    scalar("log10", &[Double], |args| in_first_type(&math::LOG10, args)),
    scalar("log10", &[NUMERIC], |args| {
        through_double(&math::LOG10, args)
    }),
    scalar("power", &[Double, Double], |args| {
        in_first_type(&math::POWER, args)
    }),
    scalar("power", &[NUMERIC, NUMERIC], |args| {
        through_double(&math::POWER, args)
    }),
    scalar("pow", &[Double, Double], |args| {
        in_first_type(&math::POWER, args)
    }),
    scalar("pow", &[NUMERIC, NUMERIC], |args| {
        through_double(&math::POWER, args)
    }),
    scalar("pi", &[], |_| Typed::new(lit(std::f64::consts::PI), Double)),
    scalar("random", &[], |args| {
        Typed::kernel(&math::RANDOM, args, Double)
    }),
    scalar("length", &[Text], |args| {
        Typed::fusion(unicode::character_length(), args, Integer)
    }),
    scalar("char_length", &[Text], |args| {
        Typed::fusion(unicode::character_length(), args, Integer)
    }),
    scalar("character_length", &[Text], |args| {
        Typed::fusion(unicode::character_length(), args, Integer)
    }),
    scalar("octet_length", &[Text], |args| {
        Typed::fusion(string::octet_length(), args, Integer)
    }),
    scalar("octet_length", &[Char(None)], |args| {
        Typed::fusion(
            string::octet_length(),
            args.into_iter().map(padded),
            Integer,
        )
    }),
    scalar("lower", &[Text], |args| Typed::kernel(&LOWER, args, Text)),
    scalar("upper", &[Text], |args| Typed::kernel(&UPPER, args, Text)),
    scalar("initcap", &[Text], |args| {
        Typed::kernel(&INITCAP, args, Text)
    }),
    scalar("substring", &[Text, Integer], |args| {
        in_first_type(&text::SUBSTRING, args)
    }),
    scalar("substring", &[Text, Integer, Integer], |args| {
        in_first_type(&text::SUBSTRING, args)
    }),
    scalar("substr", &[Text, Integer], |args| {
        in_first_type(&text::SUBSTRING, args)
    }),
    scalar("substr", &[Text, Integer, Integer], |args| {
        in_first_type(&text::SUBSTRING, args)
    }),
    scalar("left", &[Text, Integer], |args| {
        Typed::fusion(unicode::left(), args, Text)
    }),
    scalar("right", &[Text, Integer], |args| {
        Typed::fusion(unicode::right(), args, Text)
    }),
    scalar("btrim", &[Text], |args| {
        Typed::fusion(string::btrim(), args, Text)
    }),
    scalar("btrim", &[Text, Text], |args| {
        Typed::fusion(string::btrim(), args, Text)
    }),
    scalar("ltrim", &[Text], |args| {
        Typed::fusion(string::ltrim(), args, Text)
    }),
    scalar("ltrim", &[Text, Text], |args| {
        Typed::fusion(string::ltrim(), args, Text)
    }),
    scalar("rtrim", &[Text], |args| {
        Typed::fusion(string::rtrim(), args, Text)
    }),
    scalar("rtrim", &[Text, Text], |args| {
        Typed::fusion(string::rtrim(), args, Text)
    }),
    scalar("lpad", &[Text, Integer], |args| {
        Typed::fusion(unicode::lpad(), bounded(args, Typed::text(" ")), Text)
    }),
    scalar("lpad", &[Text, Integer, Text], |args| {
        Typed::fusion(unicode::lpad(), bounded(args, Typed::text(" ")), Text)
    }),
    scalar("rpad", &[Text, Integer], |args| {
        Typed::fusion(unicode::rpad(), bounded(args, Typed::text(" ")), Text)
    }),
    scalar("rpad", &[Text, Integer, Text], |args| {
        Typed::fusion(unicode::rpad(), bounded(args, Typed::text(" ")), Text)
    }),
    scalar("repeat", &[Text, Integer], |args| {
        Typed::fusion(
            string::repeat(),
            bounded(args.clone(), args[0].clone()),
            Text,
        )
    }),
    scalar("replace", &[Text, Text, Text], |args| {
        in_first_type(&text::REPLACE, args)
    }),
    scalar("translate", &[Text, Text, Text], |args| {
        Typed::fusion(unicode::translate(), args, Text)
    }),
    scalar("reverse", &[Text], |args| {
        Typed::fusion(unicode::reverse(), args, Text)
    }),
    scalar("strpos", &[Text, Text], |args| {
        Typed::fusion(unicode::strpos(), args, Integer)
    }),
    scalar("split_part", &[Text, Text, Integer], |args| {
        in_first_type(&text::SPLIT_PART, args)
    }),
    scalar("starts_with", &[Text, Text], |args| {
        Typed::fusion(string::starts_with(), args, Boolean)
    }),
    scalar("ascii", &[Text], |args| {
        Typed::fusion(string::ascii(), args, Integer)
    }),
    scalar("md5", &[Text], |args| in_first_type(&text::MD5, args)),
    scalar("chr", &[Integer], |args| {
        Typed::kernel(&text::CHARACTER, args, Text)
    }),
    scalar("extract", &[Text, Date], extract),
    scalar("extract", &[Text, TIMESTAMP], extract),
    scalar("extract", &[Text, INTERVAL], extract),
    scalar("extract", &[Text, TIME], extract),
    // With the zone's offset.
    scalar(":extract", &[Text, TIMESTAMPTZ, Integer], extract),
    scalar("date_trunc", &[Text, TIMESTAMP], |args| {
        in_first_type(&datetime::TRUNCATE, swapped(args))
    }),
    scalar("date_trunc", &[Text, INTERVAL], |args| {
        in_first_type(&datetime::TRUNCATE, swapped(args))
    }),
    scalar("make_date", &[Integer, Integer, Integer], |args| {
        Typed::kernel(&datetime::MAKE_DATE, args, Date)
    }),
];

fn absolute(args: Vec<Typed>) -> Typed {
    let negated = negate(args.clone());
    let [value] = unpack(args);
    let zero = ScalarValue::new_zero(&value.sql_type.arrow()).unwrap_or(ScalarValue::Null);
    Typed::new(
        case(
            vec![(fold(value.expr.clone().lt(lit(zero))), negated.expr)],
            value.expr,
        ),
        negated.sql_type,
    )
}

fn in_double(args: Vec<Typed>) -> impl Iterator<Item = Typed> {
    args.into_iter()
        .map(|arg| convert(arg, Double, Strength::Implicit))
}

fn to_numeric(value: Typed, target: SqlType) -> Typed {
    convert(value, target, Strength::Explicit)
}

/// A function of numerics that is worked out in double precision, and so has 15 digits.
pub(super) fn through_double(kernel: &'static Kernel, args: Vec<Typed>) -> Typed {
    to_numeric(Typed::kernel(kernel, in_double(args), Double), NUMERIC)
}

fn to_places(kernel: &'static Kernel, mut args: Vec<Typed>) -> Typed {
    args.resize(2, Typed::integer(0));
    let source = numeric::shape(args[0].sql_type);
    let whole_digits = source.whole_digits() + 1;
    let result = match args[1].expr.as_literal() {
        Some(ScalarValue::Int32(Some(places))) => {
            let places = (*places).clamp(0, Numeric::MAX_DIGITS.into()) as u8;
            numeric::sized(
                whole_digits,
                places,
                if places <= source.scale.max(18) {
                    Places::AtLeast(places)
                } else {
                    Places::AtLeast(places - 1)
                },
            )
        }
        _ => numeric::sized(whole_digits, source.scale, Places::AtLeast(0)),
    };
    Typed::kernel(kernel, args, result)
}

/// Refuses a second argument that would repeat `unit` into too long a text.
fn bounded(mut args: Vec<Typed>, unit: Typed) -> Vec<Typed> {
    args[1] = Typed::kernel(&text::CHECK_LENGTH, [args[1].clone(), unit], Integer);
    args
}

fn extract(args: Vec<Typed>) -> Typed {
    let field = args[0]
        .expr
        .as_literal()
        .and_then(|name| Field::named(name.try_as_str()??));
    let result = field.map_or(numeric::sized(18, 12, Places::AtLeast(0)), |field| {
        numeric::exact(
            18,
            if args[1].sql_type == Date {
                0
            } else {
                field.scale()
            },
        )
    });
    Typed::kernel(&datetime::EXTRACT, swapped(args), result)
}
