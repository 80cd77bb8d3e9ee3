//! Writes values in their binary forms.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use bytes::{BufMut, BytesMut};
use covey_storage::values::array::Arrays;
use covey_storage::values::record::RecordType;
use covey_storage::values::{Decimal, Interval, Opaque, SqlType};

use super::numeric::write_numeric;
use super::{JSONB_VERSION, NULL_LENGTH};
use crate::types::datetime::{EPOCH_DAYS, EPOCH_MICROS};
use crate::types::output::value_at;
use crate::types::{Style, WireType, letter, oid_text, write_text};

const IPV4_FAMILY: u8 = 2;
const IPV6_FAMILY: u8 = 3;

/// Writes a row's value, which must not be NULL.
pub fn write_binary(
    out: &mut BytesMut,
    array: &dyn Array,
    row: usize,
    sql_type: SqlType,
) -> fmt::Result {
    let text = || array.as_string_view().value(row);
    match sql_type {
        SqlType::Boolean => out.put_u8(array.as_boolean().value(row).into()),
        SqlType::SmallInt => out.put_i16(value_at::<Int16Type>(array, row)),
        SqlType::Integer => out.put_i32(value_at::<Int32Type>(array, row)),
        SqlType::BigInt | SqlType::Time(_) => out.put_i64(value_at::<Int64Type>(array, row)),
        SqlType::Real => out.put_f32(value_at::<Float32Type>(array, row)),
        SqlType::Double => out.put_f64(value_at::<Float64Type>(array, row)),
        SqlType::Numeric(_) => write_numeric(out, &Decimal::at(array, row)),
        SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_) | SqlType::Name | SqlType::Json => {
            write_text(out, array, row, sql_type, &Style::STORED)?;
        }
        SqlType::Oid => out.put_u32(value_at::<Int64Type>(array, row) as u32),
        SqlType::Bytes | SqlType::Uuid => out.put_slice(array.as_binary_view().value(row)),
        SqlType::Letter => out.put_u8(letter::byte_of(text())),
        SqlType::Jsonb | SqlType::JsonPath => {
            out.put_u8(JSONB_VERSION);
            write_text(out, array, row, sql_type, &Style::STORED)?;
        }
        SqlType::Reg(_) => out.put_u32(parsed(oid_text(text()))?),
        SqlType::Opaque(Opaque::Xid) => out.put_u32(parsed(text())?),
        SqlType::Opaque(Opaque::Inet) => match parsed(text())? {
            IpAddr::V4(address) => write_host_address(out, IPV4_FAMILY, &address.octets()),
            IpAddr::V6(address) => write_host_address(out, IPV6_FAMILY, &address.octets()),
        },
        SqlType::Opaque(_) => out.put_slice(text().as_bytes()),
        SqlType::Array(element) | SqlType::Vector(element) => {
            write_array(out, Arrays::of(array), row, *element.sql_type)?;
        }
        SqlType::Record(rows) => write_record(out, array, row, rows)?,
        SqlType::Date => match value_at::<Date32Type>(array, row) {
            infinite @ (i32::MIN | i32::MAX) => out.put_i32(infinite),
            days => out.put_i32(days - EPOCH_DAYS),
        },
        SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
            match value_at::<TimestampMicrosecondType>(array, row) {
                infinite @ (i64::MIN | i64::MAX) => out.put_i64(infinite),
                micros => out.put_i64(micros - EPOCH_MICROS),
            }
        }
        SqlType::Interval(_) => {
            let interval = Interval::from(value_at::<IntervalMonthDayNanoType>(array, row));
            out.put_i64(interval.micros);
            out.put_i32(interval.days);
            out.put_i32(interval.months);
        }
    }
    Ok(())
}

fn parsed<T: FromStr>(text: &str) -> Result<T, fmt::Error> {
    text.parse().map_err(|_| fmt::Error)
}

fn write_host_address(out: &mut BytesMut, family: u8, address: &[u8]) {
    let length = address.len() as u8;
    let mask_bits = length * 8;
    let is_network = false;
    out.put_slice(&[family, mask_bits, is_network.into(), length]);
    out.put_slice(address);
}

fn write_array(out: &mut BytesMut, arrays: Arrays, row: usize, element: SqlType) -> fmt::Result {
    let dimensions = arrays.dimensions(row);
    let elements = arrays.elements();
    let has_nulls = arrays.range(row).any(|index| elements.is_null(index));
    out.put_u32(dimensions.len() as u32);
    out.put_u32(has_nulls.into());
    out.put_u32(WireType::of(element).oid);
    for dimension in dimensions {
        out.put_i32(dimension.length as i32);
        out.put_i32(dimension.lower);
    }
    for index in arrays.range(row) {
        write_with_length(out, elements, index, element)?;
    }
    Ok(())
}

fn write_record(
    out: &mut BytesMut,
    array: &dyn Array,
    row: usize,
    rows: RecordType,
) -> fmt::Result {
    let (fields, columns) = rows.at(array, row);
    out.put_u32(fields.len() as u32);
    for (field, values) in fields.iter().zip(columns) {
        out.put_u32(WireType::of(field.sql_type).oid);
        write_with_length(out, values, row, field.sql_type)?;
    }
    Ok(())
}

fn write_with_length(
    out: &mut BytesMut,
    array: &dyn Array,
    row: usize,
    sql_type: SqlType,
) -> fmt::Result {
    let length_at = out.len();
    out.put_i32(NULL_LENGTH);
    if array.is_null(row) {
        return Ok(());
    }
    let start = out.len();
    write_binary(out, array, row, sql_type)?;
    let length = (out.len() - start) as i32;
    out[length_at..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}
