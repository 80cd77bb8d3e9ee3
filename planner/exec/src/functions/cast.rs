//! Casts that can fail or round. Those that only widen are Arrow's.

use std::fmt::Write;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int64Type,
    TimestampMicrosecondType,
};
use covey_sql::error::{Error, Result};
use covey_sql::types::numeric::{Written, divide_rounding, overflow, ten_to, too_many_places};
use covey_sql::types::{ColumnBuilder, Style, datetime, fit_length, write_text};
use covey_storage::values::SqlType;
use datafusion::logical_expr::{Expr, lit};
use datafusion::scalar::ScalarValue;

use super::arithmetic::{float_out_of_range, out_of_range};
use super::numeric::shape;
use super::{Call, Kernel, declare};

declare! {
    /// Between numbers, or between a date and a timestamp.
    CONVERT = Kernel::new("cast", convert);
    /// Between decimals, refusing to round.
    RESCALE_EXACTLY = Kernel::new("cast_exactly", |call| rescale(call, false));
    /// The second argument of these three is a `type_argument`: the target, the source, the target.
    FROM_TEXT = Kernel::new("from_text", from_text);
    TO_TEXT = Kernel::new("to_text", to_text);
    FIT_LENGTH = Kernel::new("fit_length", |call| {
        let sql_type = type_of(call)?.0;
        call.map_to_text(|row| fit_length(row.text(0), sql_type))
    });
}

pub fn type_argument(sql_type: SqlType, style: &Style) -> Expr {
    let is_plain = matches!(
        sql_type,
        SqlType::Numeric(_) | SqlType::Boolean | SqlType::Uuid | SqlType::Json | SqlType::Jsonb
    );
    let style = (!is_plain && !sql_type.is_text() && !sql_type.is_integer()).then_some(style);
    lit(ScalarValue::Utf8View(Some(
        serde_json::json!((sql_type, style)).to_string(),
    )))
}

fn type_of(call: &Call) -> Result<(SqlType, Style)> {
    let (sql_type, style): (_, Option<_>) = serde_json::from_str(call.first_row().text(1))?;
    Ok((sql_type, style.unwrap_or(Style::STORED)))
}

fn from_text(call: &Call) -> Result<ArrayRef> {
    let (sql_type, style) = type_of(call)?;
    let mut builder = ColumnBuilder::new(sql_type, call.row_count, &style);
    call.args[0]
        .as_string_view()
        .iter()
        .try_for_each(|text| builder.push(text))?;
    Ok(builder.finish())
}

fn to_text(call: &Call) -> Result<ArrayRef> {
    let (sql_type, style) = type_of(call)?;
    call.map_to_text(|row| {
        let mut text = String::new();
        write_text(&mut text, &call.args[0], row.place(0), sql_type, &style).map_err(Error::bug)?;
        Ok(text)
    })
}

fn convert(call: &Call) -> Result<ArrayRef> {
    let source = &call.args[0];
    let via = |array: ArrayRef| Call {
        caller: None,
        args: vec![array],
        row_count: call.row_count,
        result: call.result.clone(),
    };
    let to_bigint = Call {
        result: DataType::Int64,
        ..via(source.clone())
    };
    let narrow = |wide: &ArrayRef| {
        cast_with_options(
            wide,
            &call.result,
            &CastOptions {
                safe: false,
                ..Default::default()
            },
        )
        .map_err(|_| out_of_range(&call.result))
    };
    match (source.data_type(), &call.result) {
        (DataType::Date32, _) => call.unary::<Date32Type, TimestampMicrosecondType>(
            |days| Some(datetime::midnight(days)),
            Error::bug,
        ),
        (DataType::Timestamp(..), _) => call.unary::<TimestampMicrosecondType, Date32Type>(
            |micros| Some(datetime::day_of(micros)),
            Error::bug,
        ),
        (DataType::Decimal256(..), _) => {
            let (precision, scale) = shape(&call.result);
            let fits = |value: &i128| value.unsigned_abs() < ten_to(precision).unsigned_abs();
            call.unary::<Decimal256Type, Decimal128Type>(
                |wide| wide.to_i128().filter(fits),
                |_| overflow(precision, scale),
            )
        }
        (DataType::Decimal128(..), DataType::Decimal128(..)) => rescale(call, true),
        (DataType::Decimal128(_, scale), DataType::Float32 | DataType::Float64) => {
            let scale = *scale;
            let doubles = Call {
                result: DataType::Float64,
                ..via(source.clone())
            }
            .unary::<Decimal128Type, Float64Type>(
                |value| decimal_to_float(value, scale),
                Error::bug,
            )?;
            Ok(cast(&doubles, &call.result)?)
        }
        (DataType::Decimal128(_, scale), _) => {
            let unit = ten_to(scale.cast_unsigned());
            narrow(&to_bigint.unary::<Decimal128Type, Int64Type>(
                |value| divide_rounding(value, unit).try_into().ok(),
                |_| out_of_range(&call.result),
            )?)
        }
        (DataType::Float32, DataType::Decimal128(..)) => {
            float_to_decimal(&via(cast(source, &DataType::Float64)?), f32::DIGITS)
        }
        (DataType::Float64, DataType::Decimal128(..)) => float_to_decimal(call, f64::DIGITS),
        (DataType::Float32, _) => convert(&via(cast(source, &DataType::Float64)?)),
        (DataType::Float64, DataType::Float32) => call.unary::<Float64Type, Float32Type>(
            |wide| {
                Some(wide as f32).filter(|narrow| {
                    narrow.is_infinite() == wide.is_infinite() && (*narrow == 0.0) == (wide == 0.0)
                })
            },
            |wide| float_out_of_range(wide.abs() > 1.0),
        ),
        (DataType::Float64, _) => narrow(&to_bigint.unary::<Float64Type, Int64Type>(
            |value| {
                Some(value.round_ties_even())
                    .filter(|whole| (i64::MIN as f64..i64::MAX as f64).contains(whole))
                    .map(|whole| whole as i64)
            },
            |_| out_of_range(&call.result),
        )?),
        (_, DataType::Decimal128(..)) => {
            rescale(&via(cast(source, &DataType::Decimal128(19, 0))?), true)
        }
        _ => narrow(source),
    }
}

/// The nearest double. One division gives that only while both of its operands are exact.
fn decimal_to_float(value: i128, scale: i8) -> Option<f64> {
    if value.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= 22 {
        return Some(value as i64 as f64 / ten_to(scale.cast_unsigned()) as f64);
    }
    format!("{value}e-{scale}").parse().ok()
}

fn float_to_decimal(call: &Call, significant_digits: u32) -> Result<ArrayRef> {
    let (precision, scale) = shape(&call.result);
    let mut text = String::new();
    call.map::<Decimal128Type>(|row| {
        text.clear();
        write!(
            text,
            "{:.*e}",
            significant_digits as usize - 1,
            row.get::<Float64Type>(0)
        )
        .map_err(Error::bug)?;
        Ok(Written::parse(&text)?.round(precision, scale)?.0)
    })
}

fn rescale(call: &Call, may_round: bool) -> Result<ArrayRef> {
    let from = shape(call.args[0].data_type()).1;
    let (precision, scale) = shape(&call.result);
    let fits = |value: &i128| value.unsigned_abs() < ten_to(precision).unsigned_abs();
    let unit = ten_to(from.abs_diff(scale));
    if scale >= from {
        return call.unary::<Decimal128Type, Decimal128Type>(
            |value| value.checked_mul(unit).filter(fits),
            |_| overflow(precision, scale),
        );
    }
    let is_allowed = |value: i128| may_round || value % unit == 0;
    call.unary::<Decimal128Type, Decimal128Type>(
        |value| {
            Some(divide_rounding(value, unit)).filter(|rounded| is_allowed(value) && fits(rounded))
        },
        |value| {
            if is_allowed(value) {
                overflow(precision, scale)
            } else {
                too_many_places(scale)
            }
        },
    )
}
