//! Casts of numbers and text that can fail or round. Those that only widen are Arrow's.

mod numeric;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, Float32Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::{ColumnBuilder, SqlType, Style, datetime, fit_length, letter, output_text};

pub use self::numeric::{NUMERIC_KEY, WIDEN};
use super::declaration::{Batch, Failure, Function};
use super::math::{float_overflow, float_underflow, integer_out_of_range};

pub(super) static FUNCTIONS: &[&Function] = &[
    &CONVERT,
    &WIDEN,
    &NUMERIC_KEY,
    &FROM_TEXT,
    &TO_TEXT,
    &FIT_LENGTH,
    &OID_TO_INTEGER,
    &LETTER_TO_INTEGER,
    &INTEGER_TO_LETTER,
];

/// Converts between numbers, or between a date and a timestamp.
pub static CONVERT: Function = Function::batch("cast", &[], convert).cast();

pub static FROM_TEXT: Function = Function::batch("from_text", &[], from_text)
    .reads_style()
    .with_failure(Failure::OnOrdinaryValues)
    .cast();

pub static TO_TEXT: Function = Function::batch("to_text", &[], to_text)
    .reads_style()
    .cast();

/// Converts text to a type of text that has a length.
pub static FIT_LENGTH: Function = Function::batch("fit_length", &[], |batch| {
    let target = batch.call.result_type();
    batch.map_to_text(|row| fit_length(row.text(0), target))
})
.cast();

pub static OID_TO_INTEGER: Function =
    Function::row("oid_to_integer", &|oid: i64| oid as i32).cast();
pub static LETTER_TO_INTEGER: Function =
    Function::row("letter_to_integer", &letter_to_integer).cast();
pub static INTEGER_TO_LETTER: Function =
    Function::row("integer_to_letter", &integer_to_letter).cast();

/// Gives the style for a cast of this type to or from text. A cast that no setting can affect gets
/// the stored style, so that it is the same expression in every session.
pub fn style_for(sql_type: SqlType, session_style: &Style) -> &Style {
    let ignores_style = sql_type.is_text()
        || sql_type.is_integer()
        || matches!(
            sql_type,
            SqlType::Numeric(_)
                | SqlType::Boolean
                | SqlType::Uuid
                | SqlType::Json
                | SqlType::Jsonb
                | SqlType::JsonPath
        );
    if ignores_style {
        &Style::STORED
    } else {
        session_style
    }
}

fn from_text(batch: &Batch) -> Result<ArrayRef> {
    let call = batch.call;
    let mut builder = ColumnBuilder::new(call.result_type(), batch.row_count, call.style());
    for text in batch.args[0].as_string_view() {
        builder.push(text)?;
    }
    Ok(builder.finish())
}

fn to_text(batch: &Batch) -> Result<ArrayRef> {
    let source = batch.call.argument_types()[0];
    let style = batch.call.style();
    batch.map_to_text(|row| output_text(&batch.args[0], row.index(0), source, style))
}

fn letter_to_integer(text: &str) -> i32 {
    letter::byte_of(text).cast_signed().into()
}

fn integer_to_letter(number: i32) -> Result<String> {
    let Ok(byte) = i8::try_from(number) else {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "\"char\" out of range");
    };
    Ok(letter::text_of(byte.cast_unsigned()).into())
}

fn convert(batch: &Batch) -> Result<ArrayRef> {
    use DataType::{Date32, Decimal128, Float32, Float64, LargeBinary, Timestamp};

    let source = &batch.args[0];
    let widened = |data_type: DataType| -> Result<Batch> {
        Ok(batch.step(cast(source, &data_type)?, batch.result.clone()))
    };
    match (source.data_type(), &batch.result) {
        (Date32, _) => batch.unary::<Date32Type, TimestampMicrosecondType>(
            |days| Some(datetime::midnight(days)),
            Error::bug,
        ),
        (Timestamp(..), _) => batch.unary::<TimestampMicrosecondType, Date32Type>(
            |micros| Some(datetime::day_of(micros)),
            Error::bug,
        ),
        (Decimal128(..) | LargeBinary, Decimal128(..) | LargeBinary) => numeric::rescale(batch),
        (Decimal128(..) | LargeBinary, Float32) => numeric::to_real(batch),
        (Decimal128(..) | LargeBinary, Float64) => numeric::to_double(batch),
        (Decimal128(..) | LargeBinary, _) => numeric::to_integer(batch),
        (Float32, Decimal128(..) | LargeBinary) => {
            numeric::from_float(&widened(Float64)?, f32::DIGITS)
        }
        (Float32, _) => convert(&widened(Float64)?),
        (Float64, Decimal128(..) | LargeBinary) => numeric::from_float(batch, f64::DIGITS),
        (Float64, Float32) => double_to_real(batch),
        (Float64, _) => double_to_integer(batch),
        (_, Decimal128(..) | LargeBinary) => numeric::rescale(&widened(Decimal128(19, 0))?),
        _ => narrow_integers(source, &batch.result),
    }
}

fn narrow_integers(wide: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let failing_on_overflow = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    cast_with_options(wide, target, &failing_on_overflow).map_err(|_| integer_out_of_range(target))
}

fn double_to_real(batch: &Batch) -> Result<ArrayRef> {
    let narrow = |double: f64| {
        let real = double as f32;
        let is_kept =
            real.is_infinite() == double.is_infinite() && (real == 0.0) == (double == 0.0);
        is_kept.then_some(real)
    };
    batch.unary::<Float64Type, Float32Type>(narrow, |double| {
        if double.abs() > 1.0 {
            float_overflow()
        } else {
            float_underflow()
        }
    })
}

fn double_to_integer(batch: &Batch) -> Result<ArrayRef> {
    let round = |double: f64| {
        let whole = double.round_ties_even();
        let fits = (i64::MIN as f64..i64::MAX as f64).contains(&whole);
        fits.then_some(whole as i64)
    };
    let step = batch.step(batch.args[0].clone(), DataType::Int64);
    let wide =
        step.unary::<Float64Type, Int64Type>(round, |_| integer_out_of_range(&batch.result))?;
    narrow_integers(&wide, &batch.result)
}
