//! The aggregates that take their rows `WITHIN GROUP`: the mode and the percentiles.

use covey_sql::error::{Error, Result, bail};
use covey_sql::types::array::Array;
use covey_sql::types::interval::Unit;
use covey_sql::types::{SqlType, Style, element_text, float, interval, key_of};
use datafusion::scalar::ScalarValue;

use super::rows::Rows;
use crate::functions::datetime::interval::{add, scale, subtract};
use crate::functions::declaration::values::{AnyElement, DoubleArray};

/// Of values that are equally frequent, the first in the order is the mode.
pub(super) fn mode(group: Rows) -> Result<Option<AnyElement>> {
    let mut keyed = Vec::new();
    for text in group.first_values() {
        keyed.push((key_of(Some(text), group.types[0])?, text));
    }
    let runs = keyed.chunk_by(|(a, _), (b, _)| a == b);
    let Some([(_, text), ..]) = runs.rev().max_by_key(|run| run.len()) else {
        return Ok(None);
    };
    Ok(Some(AnyElement((*text).into())))
}

pub(super) fn discrete(group: Rows, fraction: f64) -> Result<Option<AnyElement>> {
    Ok(discrete_value(&group, fraction)?.map(AnyElement))
}

pub(super) fn continuous(group: Rows, fraction: f64) -> Result<Option<AnyElement>> {
    Ok(continuous_value(&group, fraction)?.map(AnyElement))
}

pub(super) fn several_discrete(group: Rows, fractions: DoubleArray) -> Result<Option<Array>> {
    at_each_fraction(&group, fractions, discrete_value)
}

pub(super) fn several_continuous(group: Rows, fractions: DoubleArray) -> Result<Option<Array>> {
    at_each_fraction(&group, fractions, continuous_value)
}

fn at_each_fraction(
    group: &Rows,
    DoubleArray(fractions): DoubleArray,
    percentile: fn(&Rows, f64) -> Result<Option<String>>,
) -> Result<Option<Array>> {
    if group.first_values().is_empty() {
        return Ok(None);
    }
    let values = fractions.try_map(|text| {
        let fraction = float::parse(text, SqlType::Double)?;
        percentile(group, fraction)?.ok_or_else(|| Error::bug("a percentile of no values"))
    });
    values.map(Some)
}

fn check_fraction(fraction: f64) -> Result<()> {
    if !(0.0..=1.0).contains(&fraction) {
        bail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "percentile value {fraction} is not between 0 and 1"
        );
    }
    Ok(())
}

fn discrete_value(group: &Rows, fraction: f64) -> Result<Option<String>> {
    check_fraction(fraction)?;
    let values = group.first_values();
    let rank = (fraction * values.len() as f64).ceil() as usize;
    Ok(values.get(rank.saturating_sub(1)).map(|&text| text.into()))
}

fn continuous_value(group: &Rows, fraction: f64) -> Result<Option<String>> {
    check_fraction(fraction)?;
    let values = group.first_values();
    let Some(last_index) = values.len().checked_sub(1) else {
        return Ok(None);
    };
    let position = fraction * last_index as f64;
    let low = values[position.floor() as usize];
    let high = values[position.ceil() as usize];
    if position.fract() == 0.0 {
        return Ok(Some(low.into()));
    }
    let sql_type = group.types[0];
    let between = match sql_type {
        SqlType::Double => interpolate_doubles(low, high, position.fract())?,
        _ => interpolate_intervals(low, high, position.fract())?,
    };
    let array = between.to_array()?;
    Ok(Some(element_text(&array, 0, sql_type)?.into()))
}

fn interpolate_doubles(low: &str, high: &str, share: f64) -> Result<ScalarValue> {
    let low: f64 = float::parse(low, SqlType::Double)?;
    let high: f64 = float::parse(high, SqlType::Double)?;
    Ok(ScalarValue::from(low + share * (high - low)))
}

fn interpolate_intervals(low: &str, high: &str, share: f64) -> Result<ScalarValue> {
    let low = interval::parse(low, Unit::Second, &Style::STORED)?;
    let high = interval::parse(high, Unit::Second, &Style::STORED)?;
    let step = scale(subtract(high, low)?, |part| part * share)?;
    let between = add(low, step)?;
    Ok(ScalarValue::IntervalMonthDayNano(Some(between.into())))
}
