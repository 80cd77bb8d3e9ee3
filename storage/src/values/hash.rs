//! The segmentation hash, which is also SQL's `hash()`. Stored data depends on it: it never
//! changes.
//!
//! Equal values hash alike across integer widths, numeric scales and text types. An array or a
//! `jsonb` is hashed as its text, so equal ones such as `[1]` and `[1.0]` may hash apart.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use twox_hash::XxHash3_64;

use super::{DAY_MICROS, Decimal, Interval, SmallDecimal, SqlType, TextForm};
use crate::{Error, Result};

const NULL_WORD: u64 = 0x6e75_6c6c_6e75_6c6c;
/// 2^64 over the golden ratio.
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// Gives a column the form that [`hash_rows`] takes.
pub fn hashed_form(column: &ArrayRef, sql_type: SqlType, form: &dyn TextForm) -> Result<ArrayRef> {
    if !sql_type.is_nested() {
        return Ok(column.clone());
    }
    Ok(Arc::new(form.write(column.as_ref(), sql_type)?))
}

/// Hashes each row of these columns, which are of one length. A column of a nested type must be in
/// its [`hashed_form`].
pub fn hash_rows(columns: &[ArrayRef]) -> Result<Vec<u32>> {
    let row_count = columns.first().map_or(0, |column| column.len());
    let mut states = vec![0; row_count];
    for column in columns {
        absorb_column(&mut states, column)?;
    }
    Ok(states
        .into_iter()
        .map(|state| (state >> 32) as u32)
        .collect())
}

/// Mixes each of a column's values, as one word, into its row's state.
fn absorb_column(states: &mut [u64], column: &ArrayRef) -> Result<()> {
    match column.data_type() {
        DataType::Boolean => absorb(states, column.as_boolean(), u64::from),
        DataType::Int16 => absorb(states, column.as_primitive::<Int16Type>(), integer_word),
        DataType::Int32 => absorb(states, column.as_primitive::<Int32Type>(), integer_word),
        DataType::Int64 => absorb(states, column.as_primitive::<Int64Type>(), integer_word),
        DataType::Float32 => absorb(states, column.as_primitive::<Float32Type>(), float_word),
        DataType::Float64 => absorb(states, column.as_primitive::<Float64Type>(), float_word),
        DataType::Decimal128(_, scale) => {
            let values = column.as_primitive::<Decimal128Type>();
            let scale = scale.cast_unsigned();
            absorb(states, values, |unscaled| fixed_point_word(unscaled, scale));
        }
        DataType::LargeBinary => absorb(states, column.as_binary::<i64>(), variable_word),
        DataType::Utf8View => absorb(states, column.as_string_view(), text_word),
        DataType::BinaryView => absorb(states, column.as_binary_view(), XxHash3_64::oneshot),
        DataType::Date32 => absorb(states, column.as_primitive::<Date32Type>(), date_word),
        DataType::Timestamp(..) => {
            let values = column.as_primitive::<TimestampMicrosecondType>();
            absorb(states, values, integer_word);
        }
        DataType::Interval(_) => {
            let values = column.as_primitive::<IntervalMonthDayNanoType>();
            absorb(states, values, interval_word);
        }
        other => return Err(Error::Codec(format!("no hash is defined for {other}"))),
    }
    Ok(())
}

fn absorb<T>(
    states: &mut [u64],
    values: impl IntoIterator<Item = Option<T>>,
    word: impl Fn(T) -> u64,
) {
    for (state, value) in states.iter_mut().zip(values) {
        *state = mix(state.wrapping_add(STEP) ^ value.map_or(NULL_WORD, &word));
    }
}

/// The finaliser of SplitMix64.
fn mix(word: u64) -> u64 {
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

fn integer_word(value: impl Into<i64>) -> u64 {
    value.into().cast_unsigned()
}

fn text_word(text: &str) -> u64 {
    XxHash3_64::oneshot(text.as_bytes())
}

/// The word of a date, which is that of the timestamp of its midnight.
fn date_word(days: i32) -> u64 {
    i64::from(days).wrapping_mul(DAY_MICROS).cast_unsigned()
}

fn interval_word(value: IntervalMonthDayNano) -> u64 {
    small_word(SmallDecimal {
        unscaled: Interval::from(value).span_micros(),
        scale: 0,
    })
}

fn float_word(value: impl Into<f64>) -> u64 {
    let value: f64 = value.into();
    if value.is_nan() {
        0x7ff8_0000_0000_0000
    } else if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        (value as i64).cast_unsigned()
    } else {
        value.to_bits()
    }
}

fn fixed_point_word(unscaled: i128, scale: u8) -> u64 {
    match SmallDecimal::new(unscaled, scale.into()) {
        Some(small) => small_word(small),
        None => decimal_word(&Decimal::from_fixed(unscaled, scale)),
    }
}

fn variable_word(bytes: &[u8]) -> u64 {
    match SmallDecimal::decode(bytes) {
        Some(small) => small_word(small),
        None => decimal_word(&Decimal::decode(bytes)),
    }
}

/// The word of any numeric. A large one may equal a small one that has fewer zeros at its end.
fn decimal_word(value: &Decimal) -> u64 {
    match value.trimmed() {
        Decimal::Small(small) => small_word(small),
        other => XxHash3_64::oneshot(&other.key()),
    }
}

fn small_word(value: SmallDecimal) -> u64 {
    let SmallDecimal { unscaled, scale } = value.trimmed();
    match i64::try_from(unscaled) {
        Ok(whole) if scale == 0 => whole.cast_unsigned(),
        _ => XxHash3_64::oneshot_with_seed(scale.into(), &unscaled.to_le_bytes()),
    }
}
