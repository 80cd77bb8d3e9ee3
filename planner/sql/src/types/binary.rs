//! The binary forms of PostgreSQL's wire protocol.

use std::fmt;
use std::net::IpAddr;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use bytes::{Buf, BufMut, BytesMut};
use covey_storage::values::{DAY_MICROS, Interval, Numeric, Opaque, SqlType};
use datafusion::scalar::ScalarValue;

use super::array::{self, Dimension};
use super::datetime::{EPOCH_DAYS, EPOCH_MICROS};
use super::record::{Field, Record};
use super::{
    Style, Value, WireType, datetime, element_text, float, numeric, parse_value, read_text,
    write_text,
};
use crate::error::{Error, Result, SqlState};

const JSONB_VERSION: u8 = 1;
const NUMERIC_NEGATIVE: u16 = 0x4000;

/// Writes a row's value, which is not NULL.
pub fn write_binary(
    out: &mut BytesMut,
    array: &dyn Array,
    row: usize,
    sql_type: SqlType,
) -> fmt::Result {
    match sql_type {
        SqlType::Boolean => out.put_u8(array.as_boolean().value(row).into()),
        SqlType::SmallInt => out.put_i16(array.as_primitive::<Int16Type>().value(row)),
        SqlType::Integer => out.put_i32(array.as_primitive::<Int32Type>().value(row)),
        SqlType::BigInt | SqlType::Time(_) => {
            out.put_i64(array.as_primitive::<Int64Type>().value(row))
        }
        SqlType::Real => out.put_f32(array.as_primitive::<Float32Type>().value(row)),
        SqlType::Double => out.put_f64(array.as_primitive::<Float64Type>().value(row)),
        SqlType::Numeric(numeric) => write_numeric(
            out,
            array.as_primitive::<Decimal128Type>().value(row),
            numeric,
        )?,
        SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_) | SqlType::Name | SqlType::Json => {
            write_text(out, array, row, sql_type, &Style::STORED)?
        }
        SqlType::Oid => out.put_u32(array.as_primitive::<Int64Type>().value(row) as u32),
        SqlType::Bytes | SqlType::Uuid => out.put_slice(array.as_binary_view().value(row)),
        SqlType::Letter
        | SqlType::Jsonb
        | SqlType::Reg(_)
        | SqlType::Array(_)
        | SqlType::Vector(_)
        | SqlType::Opaque(_)
        | SqlType::Record(_) => write_element(out, array.as_string_view().value(row), sql_type)
            .map_err(|_| fmt::Error)?,
        SqlType::Date => out.put_i32(match array.as_primitive::<Date32Type>().value(row) {
            infinite @ (i32::MIN | i32::MAX) => infinite,
            days => days - EPOCH_DAYS,
        }),
        SqlType::Timestamp(_) | SqlType::TimestampTz(_) => out.put_i64(
            match array.as_primitive::<TimestampMicrosecondType>().value(row) {
                infinite @ (i64::MIN | i64::MAX) => infinite,
                micros => micros - EPOCH_MICROS,
            },
        ),
        SqlType::Interval(_) => {
            let interval =
                Interval::from(array.as_primitive::<IntervalMonthDayNanoType>().value(row));
            out.put_i64(interval.micros);
            out.put_i32(interval.days);
            out.put_i32(interval.months);
        }
    }
    Ok(())
}

/// `text` is in the stored style.
fn write_element(out: &mut BytesMut, text: &str, sql_type: SqlType) -> Result<()> {
    let with_length = |out: &mut BytesMut, text: &Option<String>, sql_type| {
        let mut value = BytesMut::new();
        text.iter()
            .try_for_each(|text| write_element(&mut value, text, sql_type))?;
        out.put_i32(if text.is_some() {
            value.len() as i32
        } else {
            -1
        });
        out.put_slice(&value);
        Ok::<_, Error>(())
    };
    match sql_type {
        SqlType::Letter => out.put_u8(text.bytes().next().unwrap_or(0)),
        SqlType::Jsonb => out.extend([JSONB_VERSION].into_iter().chain(text.bytes())),
        SqlType::Reg(_) => out.put_u32(
            text.split(' ')
                .next()
                .unwrap_or_default()
                .parse()
                .map_err(Error::bug)?,
        ),
        SqlType::Opaque(Opaque::Xid) => out.put_u32(text.parse().map_err(Error::bug)?),
        // The family, the bits of the mask, that it is no network, and the address after its length.
        SqlType::Opaque(Opaque::Inet) => match text.parse().map_err(Error::bug)? {
            IpAddr::V4(address) => out.extend([2, 32, 0, 4].into_iter().chain(address.octets())),
            IpAddr::V6(address) => out.extend([3, 128, 0, 16].into_iter().chain(address.octets())),
        },
        SqlType::Opaque(_) => out.put_slice(text.as_bytes()),
        SqlType::Array(element) | SqlType::Vector(element) => {
            let array::Array {
                dimensions,
                elements,
            } = array::Array::parse(text)?;
            out.put_u32(dimensions.len() as u32);
            out.put_u32(elements.contains(&None).into());
            out.put_u32(WireType::of(*element.0).oid);
            dimensions
                .iter()
                .flat_map(|each| [each.length as i32, each.lower])
                .for_each(|number| out.put_i32(number));
            elements
                .iter()
                .try_for_each(|text| with_length(out, text, *element.0))?;
        }
        SqlType::Record(_) => {
            let fields = Record::from_stored(text)?.0;
            out.put_u32(fields.len() as u32);
            for Field(_, sql_type, text) in fields {
                out.put_u32(WireType::of(sql_type).oid);
                with_length(out, &text, sql_type)?;
            }
        }
        _ => {
            let Value { scalar, sql_type } = parse_value(text, sql_type, &Style::STORED)?;
            write_binary(out, &scalar.to_array()?, 0, sql_type).map_err(Error::bug)?;
        }
    }
    Ok(())
}

/// `None` if it is malformed.
fn read_array(mut bytes: &[u8], element: SqlType) -> Option<Result<array::Array>> {
    let [count, _, oid] = [(); 3].map(|()| bytes.try_get_u32().ok());
    oid.filter(|&oid| oid == WireType::of(element).oid)?;
    let dimension = |_| {
        Some(Dimension {
            length: bytes.try_get_u32().ok()? as usize,
            lower: bytes.try_get_i32().ok()?,
        })
    };
    let dimensions: Vec<_> = (0..count?).map(dimension).collect::<Option<_>>()?;
    let total = dimensions
        .iter()
        .try_fold(usize::from(!dimensions.is_empty()), |total, each| {
            total.checked_mul(each.length)
        })?;
    let cell = |_| match bytes.try_get_i32().ok()? {
        -1 => Some(None),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Some),
    };
    let cells: Vec<_> = (0..total).map(cell).collect::<Option<_>>()?;
    let text = |cell| {
        let Value { scalar, sql_type } = read_binary(cell, element)?;
        Ok(element_text(&scalar.to_array()?, 0, sql_type)?.into_owned())
    };
    let elements: Result<_> = cells
        .into_iter()
        .map(|cell| cell.map(text).transpose())
        .collect();
    bytes
        .is_empty()
        .then(|| array::Array::new(dimensions, elements?))
}

/// A numeric travels as digits of base 10,000, with the place of the first.
fn write_numeric(out: &mut BytesMut, value: i128, numeric: Numeric) -> fmt::Result {
    let mut text = String::new();
    numeric::write(&mut text, value.abs(), numeric)?;
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let (whole_groups, fraction_groups) = (whole.len().div_ceil(4), fraction.len().div_ceil(4));
    let aligned = format!(
        "{whole:0>0$}{fraction:0<1$}",
        whole_groups * 4,
        fraction_groups * 4
    );
    let group = |digits: &[u8]| {
        digits
            .iter()
            .fold(0, |group, digit| group * 10 + i16::from(digit - b'0'))
    };
    let groups: Vec<i16> = aligned.as_bytes().chunks(4).map(group).collect();
    let first = groups.iter().position(|&group| group != 0).unwrap_or(0);
    let end = groups
        .iter()
        .rposition(|&group| group != 0)
        .map_or(0, |last| last + 1);

    out.put_i16((end - first) as i16);
    out.put_i16(whole_groups as i16 - 1 - first as i16);
    out.put_u16(if value < 0 { NUMERIC_NEGATIVE } else { 0 });
    out.put_i16(fraction.len() as i16);
    groups[first..end]
        .iter()
        .for_each(|&group| out.put_i16(group));
    Ok(())
}

pub fn read_binary(mut bytes: &[u8], sql_type: SqlType) -> Result<Value> {
    let malformed = || {
        SqlState::INVALID_BINARY_REPRESENTATION
            .error(format!("incorrect binary data format for type {sql_type}"))
    };
    let style = &Style::STORED;
    if sql_type != SqlType::Name
        && usize::try_from(WireType::of(sql_type).size_bytes).is_ok_and(|size| size != bytes.len())
    {
        return Err(malformed());
    }
    let scalar = match sql_type {
        SqlType::Boolean => ScalarValue::from(bytes.get_u8() != 0),
        SqlType::SmallInt => bytes.get_i16().into(),
        SqlType::Integer => bytes.get_i32().into(),
        SqlType::BigInt => bytes.get_i64().into(),
        SqlType::Real => (float::canonical(bytes.get_f32().into()) as f32).into(),
        SqlType::Double => float::canonical(bytes.get_f64()).into(),
        SqlType::Numeric(_) => {
            return parse_value(&numeric_text(bytes).ok_or_else(malformed)?, sql_type, style);
        }
        SqlType::Letter if bytes == [0] => return read_text(b"", sql_type, style),
        SqlType::Text
        | SqlType::Varchar(_)
        | SqlType::Char(_)
        | SqlType::Name
        | SqlType::Letter
        | SqlType::Json
        | SqlType::Opaque(_)
        | SqlType::Record(_) => {
            return read_text(bytes, sql_type, style);
        }
        SqlType::Jsonb => {
            return read_text(
                bytes.strip_prefix(&[JSONB_VERSION]).ok_or_else(malformed)?,
                sql_type,
                style,
            );
        }
        SqlType::Oid | SqlType::Reg(_) => {
            return parse_value(&bytes.get_u32().to_string(), sql_type, style);
        }
        SqlType::Bytes | SqlType::Uuid => ScalarValue::BinaryView(Some(bytes.into())),
        SqlType::Array(element) | SqlType::Vector(element) => ScalarValue::Utf8View(Some(
            read_array(bytes, *element.0)
                .ok_or_else(malformed)??
                .to_string(),
        )),
        SqlType::Time(_) => match bytes.get_i64() {
            micros @ 0..=DAY_MICROS => micros.into(),
            _ => return Err(SqlState::DATETIME_FIELD_OVERFLOW.error("time out of range")),
        },
        SqlType::Date => ScalarValue::Date32(Some(match bytes.get_i32() {
            infinite @ (i32::MIN | i32::MAX) => infinite,
            days => datetime::checked_date(days.checked_add(EPOCH_DAYS))?,
        })),
        SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
            let micros = match bytes.get_i64() {
                infinite @ (i64::MIN | i64::MAX) => infinite,
                micros => datetime::checked_timestamp(micros.checked_add(EPOCH_MICROS))?,
            };
            ScalarValue::TimestampMicrosecond(Some(micros), None)
        }
        SqlType::Interval(_) => {
            let (micros, days, months) = (bytes.get_i64(), bytes.get_i32(), bytes.get_i32());
            ScalarValue::IntervalMonthDayNano(Some(
                Interval {
                    months,
                    days,
                    micros,
                }
                .into(),
            ))
        }
    };
    Ok(Value { scalar, sql_type })
}

fn numeric_text(mut bytes: &[u8]) -> Option<String> {
    let (count, weight) = (bytes.try_get_u16().ok()?, bytes.try_get_i16().ok()?);
    let (sign, places) = (bytes.try_get_u16().ok()?, bytes.try_get_u16().ok()?);
    let sign = match sign {
        0 => "",
        NUMERIC_NEGATIVE => "-",
        _ => return Some("NaN".into()),
    };
    let mut digits = String::from("0");
    for _ in 0..count {
        digits += &format!(
            "{:04}",
            bytes.try_get_u16().ok().filter(|&group| group < 10_000)?
        );
    }
    // Pad or cut the digits so that exactly `places` of them follow the point.
    let padding = (isize::from(weight) + 1 - count as isize) * 4 + places as isize;
    let length = digits.len().saturating_add_signed(padding).max(1);
    let digits: String = digits
        .chars()
        .chain(std::iter::repeat('0'))
        .take(length)
        .collect();
    bytes
        .is_empty()
        .then(|| format!("{sign}{digits}e-{places}"))
}
