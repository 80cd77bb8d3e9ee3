//! The segmentation hash, which is also SQL's `hash()`. Stored data depends on it: it never changes.
//!
//! Equal values hash alike across integer widths, numeric scales and text types.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use twox_hash::XxHash3_64;

use crate::values::{DAY_MICROS, Interval};
use crate::{Error, Result};

const NULL_WORD: u64 = 0x6e75_6c6c_6e75_6c6c;
/// 2^64 over the golden ratio.
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// Hashes each row of these columns, which are of one length.
pub fn hash_rows(columns: &[ArrayRef]) -> Result<Vec<u32>> {
    let mut states = vec![0; columns.first().map_or(0, |column| column.len())];
    for column in columns {
        let states = states.as_mut_slice();
        match column.data_type() {
            DataType::Boolean => absorb(states, column.as_boolean(), u64::from),
            DataType::Int16 => absorb(states, column.as_primitive::<Int16Type>(), |v| {
                i64::from(v).cast_unsigned()
            }),
            DataType::Int32 => absorb(states, column.as_primitive::<Int32Type>(), |v| {
                i64::from(v).cast_unsigned()
            }),
            DataType::Int64 => absorb(
                states,
                column.as_primitive::<Int64Type>(),
                i64::cast_unsigned,
            ),
            DataType::Float32 => absorb(states, column.as_primitive::<Float32Type>(), |v| {
                float_word(v.into())
            }),
            DataType::Float64 => absorb(states, column.as_primitive::<Float64Type>(), float_word),
            DataType::Decimal128(_, scale) => {
                absorb(states, column.as_primitive::<Decimal128Type>(), |v| {
                    decimal_word(v, *scale)
                });
            }
            DataType::Utf8View => absorb(states, column.as_string_view(), |v| {
                XxHash3_64::oneshot(v.as_bytes())
            }),
            DataType::BinaryView => absorb(states, column.as_binary_view(), XxHash3_64::oneshot),
            DataType::Date32 => absorb(states, column.as_primitive::<Date32Type>(), |days| {
                i64::from(days).wrapping_mul(DAY_MICROS).cast_unsigned()
            }),
            DataType::Timestamp(..) => {
                absorb(
                    states,
                    column.as_primitive::<TimestampMicrosecondType>(),
                    i64::cast_unsigned,
                );
            }
            DataType::Interval(_) => absorb(
                states,
                column.as_primitive::<IntervalMonthDayNanoType>(),
                |v| decimal_word(Interval::from(v).span_micros(), 0),
            ),
            other => return Err(Error::Codec(format!("no hash is defined for {other}"))),
        }
    }
    Ok(states
        .into_iter()
        .map(|state| (state >> 32) as u32)
        .collect())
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

fn float_word(value: f64) -> u64 {
    if value.is_nan() {
        0x7ff8_0000_0000_0000
    } else if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        (value as i64).cast_unsigned()
    } else {
        value.to_bits()
    }
}

fn decimal_word(mut digits: i128, mut scale: i8) -> u64 {
    // Dividing 128 bits is slow.
    let tenth = |digits: i128| {
        i64::try_from(digits).map_or_else(|_| digits / 10, |narrow| (narrow / 10).into())
    };
    while scale > 0 && tenth(digits) * 10 == digits {
        (digits, scale) = (tenth(digits), scale - 1);
    }
    match i64::try_from(digits) {
        Ok(whole) if scale == 0 => whole.cast_unsigned(),
        _ => XxHash3_64::oneshot_with_seed(scale.cast_unsigned().into(), &digits.to_le_bytes()),
    }
}
