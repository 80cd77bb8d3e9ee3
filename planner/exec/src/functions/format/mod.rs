//! `to_char`, and the functions that read what it writes.

mod number_template;
mod read_number;
mod read_time;
mod standard_template;
mod template;
mod time_fields;
mod write_number;
mod write_time;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use arrow::datatypes::{
    Date32Type, Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType,
    TimestampMicrosecondType,
};
use covey_sql::error::Result;
use covey_sql::types::SqlType::{self, BigInt, Date, Double, Integer, Real, Text};
use covey_sql::types::datetime::{ZoneOffsets, checked_timestamp, fit, is_infinite, midnight};
use covey_sql::types::{INTERVAL, NUMERIC, TIMESTAMP, TIMESTAMPTZ, check_size};

use number_template::Template;
pub(super) use standard_template::StandardTemplate;
use template::{TIME_KEYS, pieces};
use write_number::{write_float, write_numeric};
use write_time::{Parts, TimeTemplate};

use super::declaration::{Batch, Function, Prepared, Row, signature};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::checked_batch(
        "to_char",
        &[signature(&[TIMESTAMP, Text], Text)],
        write_timestamps,
    ),
    &Function::checked_batch(
        "to_char",
        &[signature(&[TIMESTAMPTZ, Text], Text)],
        write_timestamptzs,
    )
    .reads_style(),
    &Function::checked_batch(
        "to_char",
        &[signature(&[INTERVAL, Text], Text)],
        write_intervals,
    ),
    &Function::checked_batch(
        "to_char",
        &[
            signature(&[Integer, Text], Text),
            signature(&[BigInt, Text], Text),
            signature(&[NUMERIC, Text], Text),
            signature(&[Real, Text], Text),
            signature(&[Double, Text], Text),
        ],
        write_numbers,
    ),
    &Function::checked_batch("to_number", &[signature(&[Text, Text], NUMERIC)], to_number).costly(),
    &Function::checked_batch("to_date", &[signature(&[Text, Text], Date)], to_date).costly(),
    &Function::checked_batch(
        "to_timestamp",
        &[signature(&[Text, Text], TIMESTAMPTZ)],
        to_timestamp,
    )
    .reads_style()
    .costly(),
];

/// The templates in a call's second argument. One is parsed only if the row before had another.
struct Templates<'a, T> {
    texts: &'a StringViewArray,
    parse: fn(&'a str) -> Result<T>,
    parsed: Prepared<'a, T>,
}

impl<'a, T> Templates<'a, T> {
    fn new(batch: &'a Batch, parse: fn(&'a str) -> Result<T>) -> Self {
        Self {
            texts: batch.args[1].as_string_view(),
            parse,
            parsed: Prepared::default(),
        }
    }

    fn text(&self, row: Row) -> &'a str {
        self.texts.value(row.index(1))
    }

    fn get(&mut self, row: Row) -> Result<&T> {
        let text = self.text(row);
        let parse = self.parse;
        self.parsed.get(text, |_| parse(text))
    }
}

fn write_timestamps(batch: &Batch) -> Result<ArrayRef> {
    let values = batch.args[0].as_primitive::<TimestampMicrosecondType>();
    write_times(batch, |index| match values.value(index) {
        at if is_infinite(at) => Ok(None),
        at => Ok(Some(Parts::of_timestamp(at))),
    })
}

fn write_timestamptzs(batch: &Batch) -> Result<ArrayRef> {
    let values = batch.args[0].as_primitive::<TimestampMicrosecondType>();
    let zone = ZoneOffsets::new(batch.call.style().zone, batch.row_count);
    write_times(batch, |index| match values.value(index) {
        at if is_infinite(at) => Ok(None),
        at => Parts::of_timestamptz(at, &zone).map(Some),
    })
}

fn write_intervals(batch: &Batch) -> Result<ArrayRef> {
    let values = batch.args[0].as_primitive::<IntervalMonthDayNanoType>();
    write_times(batch, |index| {
        Ok(Some(Parts::of_interval(values.value(index).into())))
    })
}

/// `parts_at` takes an index in the first argument, and gives `None` for an infinity. That gives
/// NULL, as an empty template does.
fn write_times(
    batch: &Batch,
    parts_at: impl Fn(usize) -> Result<Option<Parts>>,
) -> Result<ArrayRef> {
    let mut templates = Templates::new(batch, |text| Ok(TimeTemplate::parse(text)));
    let mut results = StringViewBuilder::with_capacity(batch.row_count);
    let mut out = String::new();
    for row in batch.rows() {
        if let Some(row) = row
            && !templates.text(row).is_empty()
            && let Some(parts) = parts_at(row.index(0))?
        {
            out.clear();
            templates.get(row)?.write(&mut out, &parts)?;
            check_size(out.len())?;
            results.append_value(&out);
        } else {
            results.append_null();
        }
    }
    Ok(Arc::new(results.finish()))
}

fn write_numbers(batch: &Batch) -> Result<ArrayRef> {
    let source = batch.call.argument_types()[0];
    let mut templates = Templates::new(batch, Template::parse);
    let mut results = StringViewBuilder::with_capacity(batch.row_count);
    let mut out = String::new();
    let mut digits = String::new();
    for row in batch.rows() {
        let Some(row) = row else {
            results.append_null();
            continue;
        };
        out.clear();
        write_number_at(&mut out, &mut digits, row, source, templates.get(row)?)?;
        check_size(out.len())?;
        results.append_value(&out);
    }
    Ok(Arc::new(results.finish()))
}

/// `digits` is room to work in.
fn write_number_at(
    out: &mut String,
    digits: &mut String,
    row: Row,
    source: SqlType,
    template: &Template,
) -> Result<()> {
    match source {
        Real => write_float(
            out,
            digits,
            row.get::<Float32Type>(0).into(),
            f32::DIGITS,
            template,
        ),
        Double => write_float(
            out,
            digits,
            row.get::<Float64Type>(0),
            f64::DIGITS,
            template,
        ),
        Integer => write_numeric(out, digits, &i64::from(row.integer(0)).into(), template),
        BigInt => write_numeric(out, digits, &row.get::<Int64Type>(0).into(), template),
        _ => write_numeric(out, digits, &row.decimal(0), template),
    }
}

fn to_number(batch: &Batch) -> Result<ArrayRef> {
    let mut templates = Templates::new(batch, read_number::parse_template);
    let mut digits = String::new();
    batch.map_to_numeric(|row| {
        if templates.text(row).is_empty() {
            return Ok(None);
        }
        read_number::read(row.text(0), templates.get(row)?, &mut digits).map(Some)
    })
}

fn to_date(batch: &Batch) -> Result<ArrayRef> {
    let mut templates = Templates::new(batch, |text| Ok(pieces(text, TIME_KEYS)));
    batch.map::<Date32Type>(|row| {
        let text = row.text(0);
        let fields = read_time::read(text, templates.get(row)?)?;
        Ok(fields.clock_time(text)?.days)
    })
}

fn to_timestamp(batch: &Batch) -> Result<ArrayRef> {
    let mut templates = Templates::new(batch, |text| Ok(pieces(text, TIME_KEYS)));
    let session_zone = ZoneOffsets::new(batch.call.style().zone, batch.row_count);
    batch.map::<TimestampMicrosecondType>(|row| {
        let text = row.text(0);
        let fields = read_time::read(text, templates.get(row)?)?;
        let local = fields.clock_time(text)?;
        let local_micros = midnight(local.days) + local.micros;
        let at = match local.zone {
            Some(zone) => zone.to_utc(local_micros)?,
            None => session_zone.to_utc(local_micros)?,
        };
        checked_timestamp(Some(fit(at, SqlType::TimestampTz(fields.places))))
    })
}
