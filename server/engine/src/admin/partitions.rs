//! Drops a range of a table's partitions.

use covey_planner::bind::{Format1Keys, has_outdated_partitions};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::datetime::is_infinite;
use covey_sql::types::numeric;
use covey_sql::types::numeric::arithmetic::{Rounding, round};
use covey_sql::types::{SqlType, Style, TIMESTAMP, parse_value, without_modifier};
use covey_storage::catalog::{Change, Derivation};
use covey_storage::values::decimal::FIXED_INFINITY;
use covey_storage::values::{DAY_MICROS, Decimal, Key};

use super::table_named;
use crate::context::StatementContext;
use crate::projections::derive::stage_derived;

/// Drops the partitions from the first to the last. Unlike the other management functions, and
/// like `TRUNCATE`, this is part of the transaction.
pub(super) fn drop_partitions(
    cx: &mut StatementContext,
    table: &str,
    first_text: &str,
    last_text: &str,
) -> Result<String> {
    let table = table_named(cx, table)?;
    let style = cx.style();
    let Some(sql_type) = cx.bind(&[], |binder| binder.partition_type(&table))? else {
        bail!(
            WRONG_OBJECT_TYPE,
            "table \"{}\" is not partitioned",
            table.name
        )
    };
    let first = partition_key(first_text, sql_type, &style)?;
    let last = partition_key(last_text, sql_type, &style)?;
    let (first, last) = match (first, last) {
        (Some(first), Some(last)) if first <= last => (first, last),
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            "the first partition, {first_text}, is after the last, {last_text}"
        ),
    };
    let catalog = cx.catalog()?;
    let mut ranges = vec![(first, last)];
    match Format1Keys::of(&table, sql_type, &catalog) {
        Format1Keys::Alike => {}
        Format1Keys::Scaled(scale) => ranges.push((
            format_1_key(first_text, scale, Rounding::Ceiling)?,
            format_1_key(last_text, scale, Rounding::Floor)?,
        )),
        Format1Keys::Unreadable => return Err(unreadable_keys(&table.name)),
    }
    cx.spare_later_rows(table.id)?;
    for (first, last) in ranges {
        cx.stage(Change::DropPartitions {
            table: table.id,
            design: table.definition.design,
            first,
            last,
        })?;
    }
    // A projection was filled by today's rules, so it has not lost the same rows.
    if has_outdated_partitions(&table, &catalog)? {
        for derived in &table.definition.derived {
            stage_derived(cx, derived.id, Derivation::AbandonRefresh)?;
        }
    }
    Ok("Partition dropped".into())
}

/// Reads one end of a range of partitions. It is never rounded, since the range might then take in
/// another partition.
fn partition_key(text: &str, sql_type: SqlType, style: &Style) -> Result<Option<Key>> {
    match sql_type {
        SqlType::Numeric(numeric_type) => {
            let written = numeric::parse(text)?;
            let Some(digits) = numeric_type.fixed_point() else {
                return Ok(Some(Key::of_decimal(&written)));
            };
            let scaled = round(&written, digits.scale.into(), Rounding::TowardZero)?;
            if scaled != written {
                return Err(between_values(text, sql_type));
            }
            let unscaled = scaled.to_fixed().ok_or_else(numeric::too_large)?;
            Ok(Some(Key::Number(unscaled)))
        }
        SqlType::Date => {
            let key = parse_key(text, sql_type, style)?;
            if has_time_of_day(text, style)? {
                return Err(between_values(text, sql_type));
            }
            Ok(key)
        }
        _ => parse_key(text, without_modifier(sql_type), style),
    }
}

/// Reads one end of a range as a key of format version 1, rounding it into the range.
fn format_1_key(text: &str, scale: u8, inward: Rounding) -> Result<Key> {
    let end = round(&numeric::parse(text)?, scale.into(), inward)?;
    let beyond_every_key = if end < Decimal::from(0_i64) {
        -FIXED_INFINITY
    } else {
        FIXED_INFINITY
    };
    Ok(Key::Number(end.to_fixed().unwrap_or(beyond_every_key)))
}

fn unreadable_keys(table: &str) -> Error {
    let message = format!("table \"{table}\" has partitions whose keys an older release computed");
    SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE
        .error(message)
        .with_hint("Partition the table again, with ALTER TABLE and PARTITION BY.")
}

fn parse_key(text: &str, sql_type: SqlType, style: &Style) -> Result<Option<Key>> {
    let array = parse_value(text, sql_type, style)?.scalar.to_array()?;
    Ok(Key::of(&array, 0))
}

/// Whether the text, read as a timestamp, is at another time than midnight.
fn has_time_of_day(text: &str, style: &Style) -> Result<bool> {
    let Some(Key::Number(micros)) = parse_key(text, TIMESTAMP, style)? else {
        return Ok(false);
    };
    let micros = micros as i64;
    Ok(!is_infinite(micros) && micros % DAY_MICROS != 0)
}

fn between_values(text: &str, sql_type: SqlType) -> Error {
    SqlState::INVALID_PARAMETER_VALUE.error(format!(
        "\"{text}\" lies between two values of the partitions' type, {}",
        sql_type.name()
    ))
}
