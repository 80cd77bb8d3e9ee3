//! Aggregates that need all of a group's rows. The rows are collected as arrays of text, and put in order at the end.

use std::cmp::Ordering;

use arrow::array::AsArray;
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::array::Array;
use covey_sql::types::interval::Unit;
use covey_sql::types::{
    SqlType, Style, bytea, check_size, element_text, float, interval, json, key_of,
};
use covey_storage::values::Interval;
use itertools::Itertools;

use super::argument::{Any, Argument, Doubles, Element, Json, Jsonb, Parameter, Reader};
use super::json::key_text;
use super::{Arrangement, Builtin, builtins};
use crate::functions::datetime::{add_intervals, checked_interval, scale};

type Row = Vec<Option<String>>;

/// At least one row, in order.
struct Rows<'a> {
    rows: Vec<Row>,
    types: &'a [SqlType],
}

impl<'a> Argument<'a> for Rows<'a> {
    const PARAMETER: Parameter = Parameter::Collected;

    fn read(reader: &mut Reader<'a>) -> Result<Option<Self>> {
        let Some((arrangement, (lists, row))) =
            reader.header.arrangement.as_ref().zip(reader.next())
        else {
            return Ok(None);
        };
        // A NULL stands for a row that `FILTER` left out.
        let rows = lists
            .as_list::<i32>()
            .value(row)
            .as_string_view()
            .iter()
            .flatten()
            .map(|row| Array::parse(row).map(|row| row.elements))
            .try_collect()?;
        Ok(Some(Self {
            rows: arranged(rows, arrangement)?,
            types: &arrangement.types,
        })
        .filter(|all| !all.rows.is_empty()))
    }
}

fn arranged(
    rows: Vec<Row>,
    Arrangement {
        types,
        order,
        is_distinct,
    }: &Arrangement,
) -> Result<Vec<Row>> {
    let arg_count = types.len() - order.len();
    let distinct = (0..arg_count)
        .filter(|_| *is_distinct)
        .map(|place| (place, (true, false)));
    let order = (arg_count..)
        .zip(order.iter().copied())
        .chain(distinct)
        .collect_vec();
    let key = |row: &Row| {
        order
            .iter()
            .map(|&(place, _)| key_of(row[place].as_deref(), types[place]))
            .collect::<Result<Vec<_>>>()
    };
    let mut keyed: Vec<_> = rows
        .into_iter()
        .map(|row| key(&row).map(|key| (key, row)))
        .try_collect()?;
    keyed.sort_by(|(a, row_a), (b, row_b)| {
        let compare =
            |(key, &(place, (is_ascending, has_nulls_first))): (usize, &(usize, (bool, bool)))| {
                let (a, b) = (&a[key], &b[key]);
                let is_reversed = if row_a[place].is_none() || row_b[place].is_none() {
                    has_nulls_first
                } else {
                    !is_ascending
                };
                if is_reversed {
                    a.cmp(b).reverse()
                } else {
                    a.cmp(b)
                }
            };
        order
            .iter()
            .enumerate()
            .map(compare)
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    });
    keyed.dedup_by(|later, kept| *is_distinct && later.0 == kept.0);
    Ok(keyed.into_iter().map(|(_, row)| row).collect())
}

impl Rows<'_> {
    fn any<'r>(&self, row: &'r Row, place: usize) -> Any<'r> {
        Any {
            text: row[place].as_deref().map(Into::into),
            sql_type: self.types[place],
        }
    }

    /// Of the first argument, without NULLs.
    fn values(&self) -> Vec<&str> {
        self.rows
            .iter()
            .filter_map(|row| row[0].as_deref())
            .collect()
    }

    fn json_fields(&self, style: &Style) -> Result<Vec<(String, String)>> {
        self.rows
            .iter()
            .map(|row| {
                Ok((
                    key_text(&self.any(row, 0), style)?,
                    self.any(row, 1).json(style)?,
                ))
            })
            .collect()
    }

    /// Each value but the first comes after its row's delimiter.
    fn pieces(&self) -> Result<Option<Vec<&str>>> {
        let pairs = self
            .rows
            .iter()
            .filter_map(|row| Some([row[1].as_deref(), Some(row[0].as_deref()?)]));
        let pieces = pairs.flatten().skip(1).flatten().collect_vec();
        check_size(pieces.iter().map(|piece| piece.len()).sum())?;
        Ok((!pieces.is_empty()).then_some(pieces))
    }
}

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        ":array_agg"(all: Rows) -> Array {
            let (is_nested, values) = (all.types[0].element().is_some(), all.rows.into_iter().map(|mut row| row.swap_remove(0)));
            let parse = |text: Option<String>| match text.as_deref() {
                None => bail!(NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays"),
                Some("{}") => bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate empty arrays"),
                Some(text) => Array::parse(text),
            };
            if is_nested { Array::stack(values.map(parse).try_collect()?)? } else { values.collect() }
        }
        ":string_agg"(all: Rows) -> Option<String> { all.pieces()?.map(|pieces| pieces.concat()) }
        ":bytea_agg"(all: Rows) -> Option<Vec<u8>> {
            all.pieces()?.map(|pieces| pieces.into_iter().map(bytea::parse).flatten_ok().try_collect()).transpose()?
        }
        ":json_agg"(all: Rows, style: &Style) -> Json<false> {
            let comma = if matches!(all.types[0], SqlType::Array(_) | SqlType::Record(_)) { ", \n " } else { ", " };
            let mut text = String::from("[");
            for (place, row) in all.rows.iter().enumerate() {
                text += if place == 0 { "" } else if row[0].is_none() { ", " } else { comma };
                text += &all.any(row, 0).json(style)?;
            }
            Json((text + "]").into())
        }
        ":jsonb_agg"(all: Rows, style: &Style) -> Jsonb {
            Json(json::normalized(&json::array(all.rows.iter().map(|row| all.any(row, 0).json(style)).collect::<Result<Vec<_>>>()?))?.into())
        }
        ":json_object_agg"(all: Rows, style: &Style) -> Json<false> {
            let fields = all.json_fields(style)?.into_iter().map(|(key, value)| format!("{} : {value}", json::quoted(&key))).join(", ");
            Json(format!("{{ {fields} }}").into())
        }
        ":jsonb_object_agg"(all: Rows, style: &Style) -> Jsonb { Json(json::normalized(&json::object(all.json_fields(style)?))?.into()) }
        ":mode"(all: Rows) -> Option<Element> {
            let keyed: Vec<_> = all.values().into_iter().map(|text| key_of(Some(text), all.types[0]).map(|key| (key, text))).try_collect()?;
            keyed.chunk_by(|a, b| a.0 == b.0).rev().max_by_key(|run| run.len()).map(|run| Element(run[0].1.into()))
        }
        ":percentile_disc"(all: Rows, fraction: f64) -> Option<Element> { discrete(&all, fraction)?.map(Element) }
        ":percentile_cont"(all: Rows, fraction: f64) -> Option<Element> { continuous(&all, fraction)?.map(Element) }
        ":percentiles_disc"(all: Rows, fractions: Doubles) -> Option<Array> { for_each(&all, fractions.0, discrete)? }
        ":percentiles_cont"(all: Rows, fractions: Doubles) -> Option<Array> { for_each(&all, fractions.0, continuous)? }
    }
}

fn checked(fraction: f64) -> Result<f64> {
    if !(0.0..=1.0).contains(&fraction) {
        bail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "percentile value {fraction} is not between 0 and 1"
        );
    }
    Ok(fraction)
}

fn discrete(all: &Rows, fraction: f64) -> Result<Option<String>> {
    let values = all.values();
    Ok(values
        .get(((checked(fraction)? * values.len() as f64).ceil() as usize).saturating_sub(1))
        .map(|&text| text.into()))
}

fn continuous(all: &Rows, fraction: f64) -> Result<Option<String>> {
    let (values, sql_type) = (all.values(), all.types[0]);
    let place = checked(fraction)? * values.len().saturating_sub(1) as f64;
    let Some((low, high)) = values
        .get(place.floor() as usize)
        .zip(values.get(place.ceil() as usize))
    else {
        return Ok(None);
    };
    let between = match sql_type {
        _ if place.fract() == 0.0 => return Ok(Some(low.to_string())),
        SqlType::Double => {
            let (low, high) = (
                float::parse::<f64>(low, sql_type)?,
                float::parse::<f64>(high, sql_type)?,
            );
            datafusion::scalar::ScalarValue::from(low + place.fract() * (high - low))
        }
        _ => {
            let [low, high] =
                [low, high].map(|text| interval::parse(text, Unit::Second, &Style::STORED));
            let (
                low @ Interval {
                    months,
                    days,
                    micros,
                },
                high,
            ) = (low?, high?);
            let gap = checked_interval(
                high.months.checked_sub(months),
                high.days.checked_sub(days),
                high.micros.checked_sub(micros),
            )?;
            datafusion::scalar::ScalarValue::IntervalMonthDayNano(Some(
                add_intervals(low, scale(gap, |part| part * place.fract())?)?.into(),
            ))
        }
    };
    Ok(Some(
        element_text(&between.to_array()?, 0, sql_type)?.into(),
    ))
}

fn for_each(
    all: &Rows,
    fractions: Array,
    of: fn(&Rows, f64) -> Result<Option<String>>,
) -> Result<Option<Array>> {
    let value = |text: &str| {
        of(all, float::parse(text, SqlType::Double)?)?
            .ok_or_else(|| Error::bug("a percentile of no values"))
    };
    (!all.values().is_empty())
        .then(|| fractions.try_map(value))
        .transpose()
}
