//! Casts arrays, by casting the column of their elements as a column of scalars.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::Field;
use covey_sql::error::{Error, Result};
use covey_sql::types::{
    ColumnBuilder, INTERVAL, SqlType, Style, TIME, TIMESTAMP, TIMESTAMPTZ, into_members,
    output_text, without_modifier,
};
use covey_storage::values::array::Arrays;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs};

use super::arguments::{element_type, without_unused_elements};
use crate::functions::cast::{CONVERT, INTEGER_TO_LETTER, LETTER_TO_INTEGER, OID_TO_INTEGER};
use crate::functions::datetime::conversion as times;
use crate::functions::declaration::{Batch, Failure, Function, Operand};
use crate::functions::json::conversion::JSONB_TO_SCALAR;
use crate::functions::registered::TO_OID;

pub static CAST_ARRAY: Function = Function::batch("cast_array", &[], cast_arrays)
    .reads_style()
    .with_failure(Failure::OnOrdinaryValues)
    .cast();

/// Casts an array of text to one of `varchar(n)` or `char(n)`, and cuts what is too long.
pub static CUT_ARRAY: Function = Function::batch("cut_array", &[], cut_arrays).cast();

/// One step of a cast. Its result may need further steps.
enum Step {
    /// Arrow's cast agrees with PostgreSQL's.
    Arrow,
    Function(&'static Function, SqlType),
    ThroughText(SqlType),
}

fn target_type(batch: &Batch) -> SqlType {
    let target = batch.call.result_type();
    target.element().unwrap_or(target)
}

fn cast_arrays(batch: &Batch) -> Result<ArrayRef> {
    let column = without_unused_elements(&batch.args[0])?;
    let arrays = Arrays::of(&column);
    let style = batch.call.style();
    let target = target_type(batch);
    let mut source = element_type(batch, 0);
    let mut elements = arrays.elements().clone();
    while source != target && without_modifier(source) != target {
        (elements, source) = match next_step(source, target) {
            Step::Arrow => (arrow_cast(&elements, &target.arrow())?, target),
            Step::Function(function, to) => (apply(function, elements, source, to, style)?, to),
            Step::ThroughText(to) => (through_text(&elements, source, to, style)?, to),
        };
    }
    Ok(arrays.with_elements(elements))
}

fn next_step(source: SqlType, target: SqlType) -> Step {
    use SqlType::*;

    match (source, target) {
        (Integer, Letter) => Step::Function(&INTEGER_TO_LETTER, target),
        (Letter, Integer) => Step::Function(&LETTER_TO_INTEGER, target),
        (Text | Varchar(_) | Name, Text | Varchar(None))
        | (Boolean, Integer)
        | (Integer, Boolean)
        | (Oid, BigInt)
        | (Real, Double)
        | (SmallInt | Integer | BigInt, Real | Double) => Step::Arrow,
        _ if target.is_text() => Step::ThroughText(target),
        // Only a constant is read in the unit of the type's last field.
        (_, Interval(_)) if source.is_text() => Step::ThroughText(INTERVAL),
        (Reg(_), _) => Step::Function(&TO_OID, Oid),
        (Oid, Integer) => Step::Function(&OID_TO_INTEGER, target),
        (Jsonb, _) if target != Json => Step::Function(&JSONB_TO_SCALAR, target),
        _ if source.is_number() && target.is_number() => Step::Function(&CONVERT, target),
        (Time(_), Time(_)) => Step::Function(&times::FIT_TIME, target),
        (Interval(_), Interval(_)) => Step::Function(&times::FIT_INTERVAL, target),
        (Timestamp(_), Timestamp(_)) | (TimestampTz(_), TimestampTz(_)) => {
            Step::Function(&times::FIT_TIMESTAMP, target)
        }
        (Time(_), _) => Step::Function(&times::TIME_TO_INTERVAL, INTERVAL),
        (Interval(_), _) => Step::Function(&times::INTERVAL_TO_TIME, TIME),
        (Date, _) => Step::Function(&CONVERT, TIMESTAMP),
        (Timestamp(_), Date) => Step::Function(&CONVERT, Date),
        (Timestamp(_), Time(_)) => Step::Function(&times::TIMESTAMP_TO_TIME, TIME),
        (Timestamp(_), _) => Step::Function(&times::TO_UTC, TIMESTAMPTZ),
        (TimestampTz(_), _) => Step::Function(&times::TO_LOCAL, TIMESTAMP),
        _ => Step::ThroughText(target),
    }
}

/// Runs a cast of scalars on a column of elements.
fn apply(
    function: &'static Function,
    elements: ArrayRef,
    source: SqlType,
    target: SqlType,
    style: &Style,
) -> Result<ArrayRef> {
    let operand = Operand {
        expr: Expr::default(),
        sql_type: source.member(),
    };
    let call = function.call(target).with_style(style).on(vec![operand]);
    let Expr::ScalarFunction(call) = call else {
        return Err(Error::bug("a cast is not a call"));
    };
    let count = elements.len();
    let field = |sql_type: SqlType| Arc::new(Field::new("element", sql_type.arrow(), true));
    let converted = call.func.invoke_with_args(ScalarFunctionArgs {
        args: vec![ColumnarValue::Array(elements)],
        arg_fields: vec![field(source.member())],
        number_rows: count,
        return_field: field(target),
        config_options: Arc::default(),
    })?;
    into_members(&converted.into_array(count)?, target)
}

fn through_text(
    elements: &ArrayRef,
    source: SqlType,
    target: SqlType,
    style: &Style,
) -> Result<ArrayRef> {
    let mut builder = ColumnBuilder::of_members(target, elements.len(), style);
    for index in 0..elements.len() {
        if elements.is_null(index) {
            builder.push(None)?;
            continue;
        }
        let text = match source {
            SqlType::Boolean if elements.as_boolean().value(index) => Cow::from("true"),
            SqlType::Boolean => Cow::from("false"),
            SqlType::Char(_) => {
                let padded = elements.as_string_view().value(index);
                Cow::from(padded.trim_end_matches(' '))
            }
            _ => output_text(elements, index, source, style)?,
        };
        builder.push(Some(&*text))?;
    }
    Ok(builder.finish())
}

fn cut_arrays(batch: &Batch) -> Result<ArrayRef> {
    let target = target_type(batch);
    let max_length = match target {
        SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) => length as usize,
        _ => usize::MAX,
    };
    let arrays = Arrays::of(&batch.args[0]);
    let texts = arrays.used_elements();
    let mut builder = ColumnBuilder::of_members(target, texts.len(), &Style::STORED);
    for text in texts.as_string_view() {
        builder.push(text.map(|text| prefix(text, max_length)))?;
    }
    Ok(arrays.with_elements(builder.finish()))
}

fn prefix(text: &str, character_count: usize) -> &str {
    match text.char_indices().nth(character_count) {
        Some((end, _)) => &text[..end],
        None => text,
    }
}
