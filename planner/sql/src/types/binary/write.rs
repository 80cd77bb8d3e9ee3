//! Writes values in their binary forms.

use std::fmt;
use std::net::IpAddr;

use arrow::array::AsArray;
use arrow::datatypes::{
    Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use bytes::{BufMut, BytesMut};
use covey_storage::values::{Decimal, Interval, Opaque, SqlType};

use super::numeric::write_numeric;
use super::{JSONB_VERSION, NULL_LENGTH};
use crate::error::{Error, Result};
use crate::types::array::Array;
use crate::types::datetime::{EPOCH_DAYS, EPOCH_MICROS};
use crate::types::output::value_at;
use crate::types::record::Record;
use crate::types::{Style, WireType, letter, oid_text, parse_value, write_text};

const IPV4_FAMILY: u8 = 2;
const IPV6_FAMILY: u8 = 3;

/// Writes a row's value, which must not be NULL.
pub fn write_binary(
    out: &mut BytesMut,
    array: &dyn arrow::array::Array,
    row: usize,
    sql_type: SqlType,
) -> fmt::Result {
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
        SqlType::Letter
        | SqlType::Jsonb
        | SqlType::Reg(_)
        | SqlType::Array(_)
        | SqlType::Vector(_)
        | SqlType::Opaque(_)
        | SqlType::Record(_) => {
            let text = array.as_string_view().value(row);
            write_from_text(out, text, sql_type).map_err(|_| fmt::Error)?;
        }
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

/// Writes a value that is given as text in the stored style.
fn write_from_text(out: &mut BytesMut, text: &str, sql_type: SqlType) -> Result<()> {
    match sql_type {
        SqlType::Letter => out.put_u8(letter::byte_of(text)),
        SqlType::Jsonb => {
            out.put_u8(JSONB_VERSION);
            out.put_slice(text.as_bytes());
        }
        SqlType::Reg(_) => {
            let oid = oid_text(text);
            out.put_u32(oid.parse().map_err(Error::bug)?);
        }
        SqlType::Opaque(Opaque::Xid) => out.put_u32(text.parse().map_err(Error::bug)?),
        SqlType::Opaque(Opaque::Inet) => match text.parse().map_err(Error::bug)? {
            IpAddr::V4(address) => write_host_address(out, IPV4_FAMILY, &address.octets()),
            IpAddr::V6(address) => write_host_address(out, IPV6_FAMILY, &address.octets()),
        },
        SqlType::Opaque(_) => out.put_slice(text.as_bytes()),
        SqlType::Array(element) | SqlType::Vector(element) => {
            write_array(out, &Array::parse(text)?, *element.sql_type)?;
        }
        SqlType::Record(_) => write_record(out, Record::from_stored(text)?)?,
        _ => {
            let value = parse_value(text, sql_type, &Style::STORED)?;
            let array = value.scalar.to_array()?;
            write_binary(out, &array, 0, value.sql_type).map_err(Error::bug)?;
        }
    }
    Ok(())
}

fn write_host_address(out: &mut BytesMut, family: u8, address: &[u8]) {
    let length = address.len() as u8;
    let mask_bits = length * 8;
    let is_network = false;
    out.put_slice(&[family, mask_bits, is_network.into(), length]);
    out.put_slice(address);
}

fn write_array(out: &mut BytesMut, array: &Array, element_type: SqlType) -> Result<()> {
    let has_nulls = array.elements.contains(&None);
    out.put_u32(array.dimensions.len() as u32);
    out.put_u32(has_nulls.into());
    out.put_u32(WireType::of(element_type).oid);
    for dimension in &array.dimensions {
        out.put_i32(dimension.length as i32);
        out.put_i32(dimension.lower);
    }
    for element in &array.elements {
        write_with_length(out, element.as_deref(), element_type)?;
    }
    Ok(())
}

fn write_record(out: &mut BytesMut, Record(fields): Record) -> Result<()> {
    out.put_u32(fields.len() as u32);
    for field in fields {
        out.put_u32(WireType::of(field.sql_type).oid);
        write_with_length(out, field.value.as_deref(), field.sql_type)?;
    }
    Ok(())
}

fn write_with_length(out: &mut BytesMut, text: Option<&str>, sql_type: SqlType) -> Result<()> {
    let Some(text) = text else {
        out.put_i32(NULL_LENGTH);
        return Ok(());
    };
    let mut value = BytesMut::new();
    write_from_text(&mut value, text, sql_type)?;
    out.put_i32(value.len() as i32);
    out.put_slice(&value);
    Ok(())
}
