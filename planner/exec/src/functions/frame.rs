//! Window functions over any frame, for those that DataFusion lacks or gets wrong: `RANGE` offsets, `EXCLUDE`, counts
//! that vary, and moving sums of floats, which one large value would spoil if values were subtracted as they leave.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, make_comparator};
use arrow::compute::{SortOptions, concat, partition, take};
use arrow::datatypes::{Field, FieldRef, Int64Type, Schema};
use covey_sql::ast::Exclusion;
use covey_sql::error::{Error, Result, bail};
use datafusion::error::Result as FusionResult;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Accumulator, PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::{Literal, col};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Its arguments are a [`Plan`] as JSON, a NULL of the result's type, the function's own, and the keys of the order.
/// Then come, for each end that is a [`Bound::Value`], the row's key as it is compared and the value at that end.
pub static OVER_FRAME: LazyLock<Arc<WindowUDF>> = LazyLock::new(|| {
    Arc::new(WindowUDF::new_from_impl(OverFrame(
        Signature::variadic_any(Volatility::Immutable),
    )))
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Bound {
    Unbounded,
    /// These count from the current row, or its group of peers.
    Rows(i64),
    Groups(i64),
    Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// An aggregate, or `first_value`, `last_value`, `nth_value`, `lead`, `lag` or `ntile`.
    pub function: String,
    pub is_aggregate: bool,
    pub arg_count: usize,
    /// Whether each key is descending, and whether it has NULLs first.
    pub order: Vec<(bool, bool)>,
    pub bounds: [Bound; 2],
    pub exclusion: Exclusion,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OverFrame(Signature);

impl WindowUDFImpl for OverFrame {
    fn name(&self) -> &str {
        "over_frame"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn partition_evaluator(
        &self,
        args: PartitionEvaluatorArgs,
    ) -> FusionResult<Box<dyn PartitionEvaluator>> {
        let text = args.input_exprs()[0]
            .downcast_ref::<Literal>()
            .and_then(|literal| literal.value().try_as_str()?);
        Ok(Box::new(
            serde_json::from_str::<Plan>(text.unwrap_or_default()).map_err(Error::from)?,
        ))
    }

    fn field(&self, args: WindowUDFFieldArgs) -> FusionResult<FieldRef> {
        Ok(Arc::new(Field::new(
            args.name(),
            args.input_fields()[1].data_type().clone(),
            true,
        )))
    }
}

impl PartitionEvaluator for Plan {
    fn evaluate_all(&mut self, values: &[ArrayRef], row_count: usize) -> FusionResult<ArrayRef> {
        let (args, keys) = values[2..].split_at(self.arg_count);
        let frames = self.frames(keys, row_count)?;
        Ok(if self.is_aggregate {
            self.aggregate(args, frames)
        } else {
            self.pick(args, frames)
        }?)
    }
}

/// The rows before those that are excluded, the row itself if only its ties are, and the rows after.
type Frame = [Range<usize>; 3];

impl Plan {
    fn frames(&self, keys: &[ArrayRef], count: usize) -> Result<Vec<Frame>> {
        let (keys, mut limits) = (
            &keys[..self.order.len()],
            keys[self.order.len()..].iter().tuples(),
        );
        let groups = if keys.is_empty() {
            Vec::from_iter(Some(0..count))
        } else {
            partition(keys)?.ranges()
        };
        let rows = || {
            groups
                .iter()
                .enumerate()
                .flat_map(|(group, peers)| peers.clone().map(move |row| (row, group)))
        };
        let mut edges = Vec::new();
        for (is_end, bound) in [false, true].into_iter().zip(self.bounds) {
            let shifted = |place: usize, offset: i64| {
                (place as i64 + i64::from(is_end))
                    .saturating_add(offset)
                    .max(0) as usize
            };
            edges.push(match bound {
                Bound::Unbounded => vec![if is_end { count } else { 0 }; count],
                Bound::Rows(offset) => rows()
                    .map(|(row, _)| shifted(row, offset).min(count))
                    .collect(),
                Bound::Groups(offset) => rows()
                    .map(|(_, group)| {
                        groups
                            .get(shifted(group, offset))
                            .map_or(count, |peers| peers.start)
                    })
                    .collect(),
                Bound::Value => {
                    let (keys, limits) = limits
                        .next()
                        .ok_or_else(|| Error::bug("a frame has no limits"))?;
                    let compare = make_comparator(
                        keys,
                        limits,
                        SortOptions::new(self.order[0].0, self.order[0].1),
                    )?;
                    let is_before = |peers: &Range<usize>, row| {
                        if is_end {
                            compare(peers.start, row).is_le()
                        } else {
                            compare(peers.start, row).is_lt()
                        }
                    };
                    let edge = |row| {
                        groups
                            .get(groups.partition_point(|peers| is_before(peers, row)))
                            .map_or(count, |peers| peers.start)
                    };
                    (0..count).map(edge).collect()
                }
            });
        }
        let frame = |(row, group): (usize, usize)| {
            let (start, end) = (edges[0][row], edges[1][row].max(edges[0][row]));
            let clip =
                |range: Range<usize>| range.start.clamp(start, end)..range.end.clamp(start, end);
            let (excluded, kept) = match self.exclusion {
                Exclusion::Nothing => return [start..end, 0..0, 0..0],
                Exclusion::Row => (row..row + 1, 0..0),
                Exclusion::Group => (groups[group].clone(), 0..0),
                Exclusion::Ties => (groups[group].clone(), row..row + 1),
            };
            [0..excluded.start, kept, excluded.end..count].map(clip)
        };
        Ok(rows().map(frame).collect())
    }

    fn aggregate(&self, args: &[ArrayRef], frames: Vec<Frame>) -> Result<ArrayRef> {
        static KNOWN: LazyLock<Vec<Arc<datafusion::logical_expr::AggregateUDF>>> =
            LazyLock::new(|| [all_default_aggregate_functions(), super::aggregates()].concat());
        let function = KNOWN
            .iter()
            .find(|known| known.name() == self.function)
            .ok_or_else(|| Error::bug("an unknown aggregate"))?;
        let fields = args
            .iter()
            .enumerate()
            .map(|(place, arg)| Field::new(place.to_string(), arg.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let columns = schema
            .fields()
            .iter()
            .map(|field| col(field.name(), &schema))
            .try_collect()?;
        let call = AggregateExprBuilder::new(function.clone(), columns)
            .schema(schema)
            .alias("frame")
            .build()?;
        let slices = |rows: Range<usize>| {
            args.iter()
                .map(|arg| arg.slice(rows.start, rows.len()))
                .collect_vec()
        };
        let add = |to: &mut Box<dyn Accumulator>, rows: Range<usize>| {
            if rows.is_empty() {
                Ok(())
            } else {
                to.update_batch(&slices(rows))
            }
        };

        // Only exact sums can take rows out again.
        let slides = [
            "count",
            super::sum::SUM.name(),
            super::statistics::EXACT_MOMENTS.name(),
        ]
        .contains(&self.function.as_str());
        let (mut accumulator, mut held, mut values) = (
            call.create_accumulator()?,
            None::<Range<usize>>,
            Vec::<ScalarValue>::new(),
        );
        for [frame, row, after] in frames {
            let is_whole = row.is_empty() && after.is_empty();
            match held.replace(frame.clone()).filter(|_| is_whole) {
                Some(held)
                    if held == frame
                        && let Some(last) = values.last() =>
                {
                    values.push(last.clone());
                    continue;
                }
                Some(held)
                    if held.end <= frame.end
                        && (held.start == frame.start || slides && held.contains(&frame.start)) =>
                {
                    add(&mut accumulator, held.end..frame.end)?;
                    if held.start < frame.start {
                        accumulator.retract_batch(&slices(held.start..frame.start))?;
                    }
                }
                _ => {
                    accumulator = call.create_accumulator()?;
                    [frame, row, after]
                        .into_iter()
                        .try_for_each(|rows| add(&mut accumulator, rows))?;
                    held = held.filter(|_| is_whole);
                }
            }
            values.push(accumulator.evaluate()?);
        }
        Ok(ScalarValue::iter_to_array(values)?)
    }

    fn pick(&self, args: &[ArrayRef], frames: Vec<Frame>) -> Result<ArrayRef> {
        let count = frames.len();
        let numbers = args
            .get(usize::from(self.function != "ntile"))
            .map(|numbers| numbers.as_primitive::<Int64Type>());
        let number = |row: usize| {
            numbers.and_then(|numbers| numbers.is_valid(row).then(|| numbers.value(row)))
        };
        let mut places = Vec::with_capacity(count);
        for (row, frame) in frames.into_iter().enumerate() {
            let mut rows = frame[0]
                .clone()
                .chain(frame[1].clone())
                .chain(frame[2].clone());
            // The defaults follow the values.
            let shifted = |offset: i64| {
                usize::try_from(row as i64 + offset)
                    .ok()
                    .filter(|&place| place < count)
                    .unwrap_or(count + row)
            };
            let place = match (
                self.function.as_str(),
                number(if self.function == "ntile" { 0 } else { row }),
            ) {
                ("first_value", _) => rows.next(),
                ("last_value", _) => rows.next_back(),
                ("nth_value", Some(..=0)) => {
                    bail!(
                        INVALID_ARGUMENT_FOR_NTH_VALUE,
                        "argument of nth_value must be greater than zero"
                    )
                }
                ("nth_value", Some(n)) => rows.nth(n as usize - 1),
                ("ntile", Some(..=0)) => {
                    bail!(
                        INVALID_ARGUMENT_FOR_NTILE,
                        "argument of ntile must be greater than zero"
                    )
                }
                ("ntile", Some(tiles)) => {
                    // The first tiles have a row more.
                    let (size, larger) = (count / tiles as usize, count % tiles as usize);
                    Some(
                        1 + if row < larger * (size + 1) {
                            row / (size + 1)
                        } else {
                            (row - larger) / size
                        },
                    )
                }
                ("lead", Some(offset)) => Some(shifted(offset)),
                ("lag", Some(offset)) => Some(shifted(-offset)),
                _ => None,
            };
            places.push(place.map(|place| place as u64));
        }
        let places = UInt64Array::from(places);
        match args {
            _ if self.function == "ntile" => {
                Ok(arrow::compute::cast(&places, args[0].data_type())?)
            }
            [values, _, defaults] => Ok(take(&concat(&[values, defaults])?, &places, None)?),
            _ => Ok(take(&args[0], &places, None)?),
        }
    }
}
