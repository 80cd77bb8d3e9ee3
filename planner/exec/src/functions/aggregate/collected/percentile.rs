//! The aggregates that take their rows `WITHIN GROUP`: the mode and the percentiles.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, IntervalMonthDayNanoArray, UInt64Array,
};
use arrow::compute::take;
use arrow::datatypes::{Float64Type, IntervalMonthDayNanoType};
use covey_sql::error::{Result, bail};
use covey_sql::types::array::ArrayLayout;
use covey_sql::types::float::canonical;
use covey_sql::types::{SqlType, from_members, into_members};
use covey_storage::values::Interval;
use covey_storage::values::array::Arrays;

use super::rows::Groups;
use super::selection::Selector;
use crate::functions::datetime::interval::{add, scale, subtract};
use crate::functions::declaration::Batch;

/// A percentile lies this share of the way from one value to another. The two are first known by
/// their ranks, and then by their rows.
#[derive(Clone, Copy)]
struct Position {
    low: usize,
    high: usize,
    share: f64,
}

/// Gives the ranks for a fraction of this many values, of which there is at least one.
type Locate = fn(f64, usize) -> Position;
/// Gives the values at some positions, in member form.
type Evaluate = fn(&Groups, &[Option<Position>]) -> Result<ArrayRef>;

/// Of values that are equally frequent, the first in the order is the mode.
pub(super) fn mode(batch: &Batch) -> Result<ArrayRef> {
    let groups = Groups::of(batch)?;
    let order = groups.order()?;
    let mut modes = Vec::with_capacity(batch.row_count);
    for group in 0..batch.row_count {
        let mut rows = Vec::from_iter(groups.valid_rows(group));
        rows.sort_by(|&a, &b| order.compare(a, b));
        let runs = rows.chunk_by(|&a, &b| order.compare(a, b).is_eq());
        let longest = runs.rev().max_by_key(|run| run.len());
        modes.push(longest.map(|run| run[0] as u64));
    }
    let members = members_at(&groups, &modes.into())?;
    from_members(&members, batch.call.result_type())
}

pub(super) fn discrete(batch: &Batch) -> Result<ArrayRef> {
    percentiles(batch, discrete_position, discrete_values)
}

pub(super) fn continuous(batch: &Batch) -> Result<ArrayRef> {
    percentiles(batch, continuous_position, continuous_values)
}

fn percentiles(batch: &Batch, locate: Locate, evaluate: Evaluate) -> Result<ArrayRef> {
    let groups = Groups::of(batch)?;
    let mut finder = Finder {
        groups: &groups,
        selector: Selector::new(&groups)?,
        locate,
        ranks: Vec::new(),
        positions: Vec::new(),
    };
    if let Some(fractions) = batch.args[1].as_primitive_opt::<Float64Type>() {
        for group in 0..batch.row_count {
            let index = batch.index(1, group);
            let fraction = fractions.is_valid(index).then(|| fractions.value(index));
            finder.push(group, [fraction])?;
        }
        let members = evaluate(&groups, &finder.positions)?;
        return from_members(&members, batch.call.result_type());
    }
    let arrays = Arrays::of(&batch.args[1]);
    let fractions = arrays.elements().as_primitive::<Float64Type>();
    let mut layout = ArrayLayout::default();
    for group in 0..batch.row_count {
        let index = batch.index(1, group);
        if arrays.is_null(index) || groups.valid_rows(group).next().is_none() {
            layout.push_null();
            continue;
        }
        layout.push(&arrays.dimensions(index))?;
        let range = arrays.range(index);
        finder.push(group, fractions.slice(range.start, range.len()).iter())?;
    }
    layout.finish(evaluate(&groups, &finder.positions)?)
}

/// Finds the rows of one group's percentiles after another's.
struct Finder<'a> {
    groups: &'a Groups<'a>,
    selector: Selector,
    locate: Locate,
    /// These are the ranks that the current group's percentiles need.
    ranks: Vec<usize>,
    /// There is one for each fraction so far. It is `None` if the percentile is NULL.
    positions: Vec<Option<Position>>,
}

impl Finder<'_> {
    fn push(
        &mut self,
        group: usize,
        fractions: impl IntoIterator<Item = Option<f64>>,
    ) -> Result<()> {
        let value_count = self.selector.load(self.groups, group);
        let start = self.positions.len();
        self.ranks.clear();
        for fraction in fractions {
            let mut position = None;
            if let Some(fraction) = fraction {
                check_fraction(fraction)?;
                if value_count > 0 {
                    let ranks = (self.locate)(fraction, value_count);
                    self.ranks.extend([ranks.low, ranks.high]);
                    position = Some(ranks);
                }
            }
            self.positions.push(position);
        }
        self.ranks.sort_unstable();
        self.ranks.dedup();
        self.selector.select(&self.ranks);
        for position in self.positions[start..].iter_mut().flatten() {
            position.low = self.selector.row_at(position.low);
            position.high = self.selector.row_at(position.high);
        }
        Ok(())
    }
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

fn discrete_position(fraction: f64, value_count: usize) -> Position {
    let rank = ((fraction * value_count as f64).ceil() as usize).saturating_sub(1);
    Position {
        low: rank,
        high: rank,
        share: 0.0,
    }
}

fn continuous_position(fraction: f64, value_count: usize) -> Position {
    let rank = fraction * (value_count - 1) as f64;
    Position {
        low: rank.floor() as usize,
        high: rank.ceil() as usize,
        share: rank.fract(),
    }
}

fn members_at(groups: &Groups, rows: &UInt64Array) -> Result<ArrayRef> {
    into_members(&take(groups.column(0), rows, None)?, groups.sql_type(0))
}

fn discrete_values(groups: &Groups, positions: &[Option<Position>]) -> Result<ArrayRef> {
    let row_of = |position: &Option<Position>| position.map(|position| position.low as u64);
    members_at(groups, &positions.iter().map(row_of).collect())
}

fn continuous_values(groups: &Groups, positions: &[Option<Position>]) -> Result<ArrayRef> {
    let column = groups.column(0);
    if groups.sql_type(0) == SqlType::Double {
        let doubles = column.as_primitive::<Float64Type>();
        let value_at = |position: &Option<Position>| position.map(|at| double_at(doubles, at));
        let values: Float64Array = positions.iter().map(value_at).collect();
        return Ok(Arc::new(values));
    }
    let intervals = column.as_primitive::<IntervalMonthDayNanoType>();
    let mut values = IntervalMonthDayNanoArray::builder(positions.len());
    for &position in positions {
        match position {
            Some(position) => values.append_value(interval_at(intervals, position)?.into()),
            None => values.append_null(),
        }
    }
    Ok(Arc::new(values.finish()))
}

fn double_at(doubles: &Float64Array, position: Position) -> f64 {
    let low = doubles.value(position.low);
    if position.low == position.high {
        return low;
    }
    let high = doubles.value(position.high);
    canonical(low + position.share * (high - low))
}

fn interval_at(intervals: &IntervalMonthDayNanoArray, position: Position) -> Result<Interval> {
    let low = Interval::from(intervals.value(position.low));
    if position.low == position.high {
        return Ok(low);
    }
    let high = Interval::from(intervals.value(position.high));
    let step = scale(subtract(high, low)?, |part| part * position.share)?;
    add(low, step)
}
