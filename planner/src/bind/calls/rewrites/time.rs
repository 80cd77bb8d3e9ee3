//! The operators and functions of dates and times that are written in terms of others.

use covey_exec::functions::datetime::arithmetic::{ADD_DAYS, ADD_INTERVAL};
use covey_exec::functions::datetime::interval;
use covey_exec::functions::declaration::{Function, Signature, signature};
use covey_sql::error::Result;
use covey_sql::types::SqlType::{Date, Double, Integer, Text};
use covey_sql::types::{INTERVAL, TIME, TIMESTAMP, TIMESTAMPTZ};

use super::Rewrite::{self, Pure, WithBinder};
use super::math::negate;
use crate::bind::Binder;
use crate::bind::calls::unpack;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::{Strength, convert};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::rewrite(
        "+",
        &[signature(&[Integer, Date], Date)],
        &Pure(days_plus_date),
    ),
    &Function::rewrite(
        "-",
        &[signature(&[Date, Integer], Date)],
        &Pure(date_minus_days),
    ),
    &Function::rewrite(
        "+",
        &[signature(&[Date, INTERVAL], TIMESTAMP)],
        &Pure(date_plus_interval),
    ),
    &Function::rewrite(
        "+",
        &[
            signature(&[INTERVAL, Date], TIMESTAMP),
            signature(&[INTERVAL, TIMESTAMP], TIMESTAMP),
        ],
        &Pure(interval_plus_start),
    ),
    &Function::rewrite(
        "-",
        &[
            signature(&[Date, INTERVAL], TIMESTAMP),
            signature(&[TIMESTAMP, INTERVAL], TIMESTAMP),
        ],
        &Pure(start_minus_interval),
    ),
    &Function::rewrite(
        "-",
        &[signature(&[INTERVAL, INTERVAL], INTERVAL)],
        &Pure(interval_minus_interval),
    ),
    &Function::rewrite(
        "*",
        &[signature(&[Double, INTERVAL], INTERVAL)],
        &Pure(factor_times_interval),
    ),
    &Function::rewrite(
        "date_part",
        &[
            signature(&[Text, Date], Double),
            signature(&[Text, TIMESTAMP], Double),
            signature(&[Text, INTERVAL], Double),
            signature(&[Text, TIME], Double),
        ],
        &WithBinder(date_part),
    ),
    &Function::rewrite(
        "date_part",
        &[signature(&[Text, TIMESTAMPTZ], Double)],
        &WithBinder(date_part),
    )
    .stable(),
    // These are Vertica's, whose designs partition by them.
    &Function::rewrite("year", LOCAL_FIELD, &YEAR),
    &Function::rewrite("year", ZONED_FIELD, &YEAR).stable(),
    &Function::rewrite("quarter", LOCAL_FIELD, &QUARTER),
    &Function::rewrite("quarter", ZONED_FIELD, &QUARTER).stable(),
    &Function::rewrite("month", LOCAL_FIELD, &MONTH),
    &Function::rewrite("month", ZONED_FIELD, &MONTH).stable(),
    &Function::rewrite("day", LOCAL_FIELD, &DAY),
    &Function::rewrite("day", ZONED_FIELD, &DAY).stable(),
];

const LOCAL_FIELD: &[Signature] = &[
    signature(&[Date], Integer),
    signature(&[TIMESTAMP], Integer),
];
const ZONED_FIELD: &[Signature] = &[signature(&[TIMESTAMPTZ], Integer)];

static YEAR: Rewrite = WithBinder(|binder, args| integer_field(binder, "year", args));
static QUARTER: Rewrite = WithBinder(|binder, args| integer_field(binder, "quarter", args));
static MONTH: Rewrite = WithBinder(|binder, args| integer_field(binder, "month", args));
static DAY: Rewrite = WithBinder(|binder, args| integer_field(binder, "day", args));

fn days_plus_date(args: Vec<Typed>) -> Typed {
    let [days, date] = unpack(args);
    Typed::call(&ADD_DAYS, [date, days], Date)
}

fn date_minus_days(args: Vec<Typed>) -> Typed {
    let [date, days] = unpack(args);
    Typed::call(&ADD_DAYS, [date, negate(days)], Date)
}

/// Makes a date the timestamp of its midnight, and leaves any other value as it is.
fn at_midnight(value: Typed) -> Typed {
    if value.sql_type == Date {
        convert(value, TIMESTAMP)
    } else {
        value
    }
}

/// `start` is a date or a timestamp.
fn add_interval(start: Typed, interval: Typed) -> Typed {
    Typed::call(&ADD_INTERVAL, [at_midnight(start), interval], TIMESTAMP)
}

fn negate_interval(value: Typed) -> Typed {
    Typed::call(&interval::NEGATE, [value], INTERVAL)
}

fn date_plus_interval(args: Vec<Typed>) -> Typed {
    let [date, interval] = unpack(args);
    add_interval(date, interval)
}

fn interval_plus_start(args: Vec<Typed>) -> Typed {
    let [interval, start] = unpack(args);
    add_interval(start, interval)
}

fn start_minus_interval(args: Vec<Typed>) -> Typed {
    let [start, interval] = unpack(args);
    add_interval(start, negate_interval(interval))
}

fn interval_minus_interval(args: Vec<Typed>) -> Typed {
    let [left, right] = unpack(args);
    Typed::call(&interval::ADD, [left, negate_interval(right)], INTERVAL)
}

fn factor_times_interval(args: Vec<Typed>) -> Typed {
    let [factor, value] = unpack(args);
    Typed::call(&interval::MULTIPLY, [value, factor], INTERVAL)
}

/// Unlike `extract`, it gives a double, and finds hours and minutes in a date too.
fn date_part(binder: &mut Binder, args: Vec<Typed>) -> Result<Typed> {
    let [field, source] = unpack(args);
    let part = binder.call("extract", vec![field, at_midnight(source)])?;
    Ok(binder.cast(part, Double, Strength::Implicit))
}

fn integer_field(binder: &mut Binder, field: &str, args: Vec<Typed>) -> Result<Typed> {
    let [source] = unpack(args);
    let part = binder.call("extract", vec![Typed::text(field), source])?;
    Ok(binder.cast(part, Integer, Strength::Explicit))
}
