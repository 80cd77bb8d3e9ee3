//! Converts JSON to other types.

use arrow::array::ArrayRef;
use arrow::datatypes::{ArrowPrimitiveType, Int16Type, Int32Type, Int64Type};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::json::{binary_as_text, parse_binary, quoted, write_binary_as_text};
use covey_sql::types::numeric::arithmetic::{Rounding, round};
use covey_sql::types::{ColumnBuilder, SqlType, Style, check_size, numeric};
use covey_storage::values::Decimal;
use covey_storage::values::jsonb::{Jsonb, Node};

use crate::functions::declaration::values::{Json, OwnedJson, OwnedJsonb};
use crate::functions::declaration::{Batch, Failure, Function, Row};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("jsonb_pretty", &pretty),
    &JSON_TO_JSONB,
    &JSONB_TO_JSON,
    &JSONB_TO_SCALAR,
];

pub static JSON_TO_JSONB: Function = Function::row("json_to_jsonb", &to_jsonb).cast();

pub static JSONB_TO_JSON: Function = Function::row("jsonb_to_json", &to_json).cast();

/// Casts a `jsonb` to a Boolean or a number.
pub static JSONB_TO_SCALAR: Function = Function::batch("jsonb_to_scalar", &[], to_scalar)
    .with_failure(Failure::OnOrdinaryValues)
    .cast();

fn to_jsonb(Json(text): Json) -> Result<OwnedJsonb> {
    let mut bytes = Vec::new();
    parse_binary(&mut bytes, text)?;
    Ok(OwnedJsonb(bytes))
}

fn to_json(value: Jsonb) -> OwnedJson {
    OwnedJson(binary_as_text(value))
}

fn to_scalar(batch: &Batch) -> Result<ArrayRef> {
    let target = batch.call.result_type();
    match target {
        SqlType::Boolean => batch.map_to_boolean(|row| boolean_in(row).map(Some)),
        SqlType::SmallInt => to_integers::<Int16Type>(batch, target),
        SqlType::Integer => to_integers::<Int32Type>(batch, target),
        SqlType::BigInt => to_integers::<Int64Type>(batch, target),
        SqlType::Numeric(_) => batch.map_to_numeric(|row| number_in(row, target).map(Some)),
        _ => to_floats(batch, target),
    }
}

fn cannot_cast(value: Jsonb, target: SqlType) -> Error {
    let message = format!(
        "cannot cast jsonb {} to type {}",
        value.kind(),
        target.name()
    );
    SqlState::INVALID_PARAMETER_VALUE.error(message)
}

fn boolean_in(row: Row) -> Result<bool> {
    let value = Jsonb(row.bytes(0));
    match value.node() {
        Node::Boolean(truth) => Ok(truth),
        _ => Err(cannot_cast(value, SqlType::Boolean)),
    }
}

fn number_in(row: Row, target: SqlType) -> Result<Decimal> {
    let value = Jsonb(row.bytes(0));
    match value.node() {
        Node::Number(number) => Ok(number),
        _ => Err(cannot_cast(value, target)),
    }
}

fn to_integers<T>(batch: &Batch, target: SqlType) -> Result<ArrayRef>
where
    T: ArrowPrimitiveType<Native: TryFrom<i128>>,
{
    batch.map::<T>(|row| {
        let whole = round(&number_in(row, target)?, 0, Rounding::HalfAwayFromZero)?;
        if let Decimal::Small(small) = whole
            && let Ok(integer) = T::Native::try_from(small.unscaled)
        {
            return Ok(integer);
        }
        Err(SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error(format!("{target} out of range")))
    })
}

/// Reading a number's digits gives the nearest float, which dividing by a power of ten may not.
fn to_floats(batch: &Batch, target: SqlType) -> Result<ArrayRef> {
    let mut floats = ColumnBuilder::new(target, batch.row_count, &Style::STORED);
    let mut digits = String::new();
    for row in batch.rows() {
        let Some(row) = row else {
            floats.push(None)?;
            continue;
        };
        digits.clear();
        numeric::write(&mut digits, &number_in(row, target)?).map_err(Error::bug)?;
        floats.push(Some(&digits))?;
    }
    Ok(floats.finish())
}

fn pretty(value: Jsonb) -> Result<String> {
    let mut out = String::new();
    write_pretty(&mut out, value, 0)?;
    Ok(out)
}

#[recursive::recursive]
fn write_pretty(out: &mut String, value: Jsonb, depth: usize) -> Result<()> {
    check_size(out.len())?;
    if let Some(array) = value.as_array() {
        out.push('[');
        for (index, element) in array.iter().enumerate() {
            start_member(out, index, depth + 1);
            write_pretty(out, element, depth + 1)?;
        }
        start_line(out, depth);
        out.push(']');
    } else if let Some(object) = value.as_object() {
        out.push('{');
        for (index, (key, member)) in object.iter().enumerate() {
            start_member(out, index, depth + 1);
            out.push_str(&quoted(key));
            out.push_str(": ");
            write_pretty(out, member, depth + 1)?;
        }
        start_line(out, depth);
        out.push('}');
    } else {
        write_binary_as_text(out, value).map_err(Error::bug)?;
    }
    Ok(())
}

fn start_member(out: &mut String, index: usize, depth: usize) {
    if index > 0 {
        out.push(',');
    }
    start_line(out, depth);
}

fn start_line(out: &mut String, depth: usize) {
    out.push('\n');
    for _ in 0..depth {
        out.push_str("    ");
    }
}
