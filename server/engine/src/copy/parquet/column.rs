//! The values of one of a Parquet file's columns, as text or arrays for a table's column.
//!
//! A list becomes an array if the table's column is one. Any other nested value becomes JSON.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::{
    Array as _, ArrayRef, AsArray, Float32Array, Int64Array, LargeBinaryArray, OffsetSizeTrait,
    StringViewArray,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use covey_sql::error::{Error, Result};
use covey_sql::types::array::Array;
use covey_sql::types::json::{self, quoted};
use covey_sql::types::{NUMERIC, SqlType, text_from_bytes};
use covey_storage::values::decimal::SMALL_DIGITS;
use parquet::basic::LogicalType;

use super::datetime::{DAY_MILLIS, date_text, time_text, timestamp_text};
use super::{Leaves, PADDED_SCALE};
use crate::copy::collector::Field;
use crate::copy::json::{is_json, without_zero_fraction};
use crate::copy::layout::bad_format;

pub(super) struct FileColumn {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Text(StringViewArray),
    /// Booleans, integers and decimals, which JSON does not quote.
    Literals(StringViewArray),
    /// Decimals of a type that stands for a `numeric` with no scale.
    PaddedDecimals(StringViewArray),
    /// Text that the file marks as JSON.
    Json(StringViewArray),
    Floats {
        texts: StringViewArray,
        /// The numbers themselves, if they are of single precision.
        singles: Option<Float32Array>,
    },
    Bytes {
        bytes: LargeBinaryArray,
        is_uuid: bool,
    },
    Dates {
        ticks: Int64Array,
        ticks_per_day: i64,
    },
    /// The zone that Arrow's metadata may name says only how to show a moment, so it plays no part.
    Timestamps {
        ticks: Int64Array,
        unit: TimeUnit,
        is_utc: bool,
    },
    /// Times of day, and durations.
    Times {
        ticks: Int64Array,
        unit: TimeUnit,
    },
    List {
        offsets: Offsets,
        members: Box<FileColumn>,
    },
    Map {
        offsets: Offsets,
        keys: Box<FileColumn>,
        values: Box<FileColumn>,
    },
    /// The name and the values of each field.
    Struct(Vec<(String, FileColumn)>),
}

/// Where each row's members start, in the column that has the members of all rows.
struct Offsets(Vec<usize>);

impl Offsets {
    fn new(offsets: &[impl OffsetSizeTrait]) -> Self {
        Self(offsets.iter().map(|offset| offset.as_usize()).collect())
    }

    fn members_of(&self, row: usize) -> Range<usize> {
        self.0[row]..self.0[row + 1]
    }
}

impl FileColumn {
    /// `leaves` must start with this column's, and is left after them.
    pub(super) fn new(array: &ArrayRef, leaves: &mut Leaves) -> Result<Self> {
        let values = match array.data_type() {
            DataType::Dictionary(_, plain) => return Self::new(&cast(array, plain)?, leaves),
            DataType::List(member)
            | DataType::LargeList(member)
            | DataType::ListView(member)
            | DataType::LargeListView(member)
            | DataType::FixedSizeList(member, _) => {
                let lists = cast(array, &DataType::LargeList(member.clone()))?;
                let lists = lists.as_list::<i64>();
                Values::List {
                    offsets: Offsets::new(lists.value_offsets()),
                    members: Self::new(lists.values(), leaves)?.into(),
                }
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                Values::Map {
                    offsets: Offsets::new(maps.value_offsets()),
                    keys: Self::new(maps.keys(), leaves)?.into(),
                    values: Self::new(maps.values(), leaves)?.into(),
                }
            }
            DataType::Struct(fields) => {
                let mut columns = Vec::new();
                for (field, values) in fields.iter().zip(array.as_struct().columns()) {
                    columns.push((field.name().clone(), Self::new(values, leaves)?));
                }
                Values::Struct(columns)
            }
            _ => {
                let logical_type = leaves.next().and_then(|leaf| leaf.logical_type_ref());
                Values::of_leaf(array, logical_type)?
            }
        };
        Ok(Self {
            nulls: array.logical_nulls(),
            values,
        })
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Gives a value for a column of the type `target`.
    pub(super) fn field(&self, row: usize, target: SqlType) -> Result<Field<'_>> {
        if let Values::List { offsets, members } = &self.values
            && let Some(element) = target.element()
            && !self.is_null(row)
        {
            let array = members.array(offsets.members_of(row), element)?;
            return Ok(Field::Array(array));
        }
        Ok(self.text(row, target)?.map_or(Field::Null, Field::Text))
    }

    /// Gives a value as text for the type `target`, or `None` if it is null.
    fn text(&self, row: usize, target: SqlType) -> Result<Option<Cow<'_, str>>> {
        if self.is_null(row) {
            return Ok(None);
        }
        let text = match &self.values {
            Values::Text(texts) | Values::Json(texts) => {
                text_from_bytes(texts.value(row).as_bytes())?.into()
            }
            Values::PaddedDecimals(texts) if target == NUMERIC => {
                let trimmed = texts.value(row).trim_end_matches('0');
                trimmed.trim_end_matches('.').into()
            }
            Values::Literals(texts) | Values::PaddedDecimals(texts) => texts.value(row).into(),
            Values::Floats { texts, singles } => match singles {
                // A single's shortest text would be read as another double.
                Some(singles) if target == SqlType::Double => {
                    format!("{:e}", f64::from(singles.value(row))).into()
                }
                _ => float_text(texts.value(row), target).into(),
            },
            Values::Bytes { bytes, is_uuid } => bytes_text(bytes.value(row), *is_uuid, target)?,
            Values::Dates {
                ticks,
                ticks_per_day,
            } => date_text(ticks.value(row).div_euclid(*ticks_per_day))?.into(),
            Values::Timestamps {
                ticks,
                unit,
                is_utc,
            } => timestamp_text(ticks.value(row), *unit, *is_utc)?.into(),
            Values::Times { ticks, unit } => time_text(ticks.value(row), *unit).into(),
            Values::List { .. } | Values::Map { .. } | Values::Struct(_) => {
                let mut json = String::new();
                self.write_json(&mut json, row)?;
                json.into()
            }
        };
        Ok(Some(text))
    }

    /// Makes the array whose members are these rows. Lists among them are a further dimension,
    /// unless the elements are JSON and the file marks nothing inside the lists as that.
    fn array(&self, rows: Range<usize>, element: SqlType) -> Result<Array> {
        if let Values::List { offsets, members } = &self.values
            && (!is_json(element) || members.has_json_elements())
        {
            let mut inner_arrays = Vec::new();
            for row in rows {
                if self.is_null(row) {
                    inner_arrays.push(Array::default());
                } else {
                    inner_arrays.push(members.array(offsets.members_of(row), element)?);
                }
            }
            return Array::stack(inner_arrays);
        }
        rows.map(|row| Ok(self.text(row, element)?.map(String::from)))
            .collect()
    }

    /// Whether the values are marked as JSON, or are lists of any depth whose elements are.
    fn has_json_elements(&self) -> bool {
        match &self.values {
            Values::List { members, .. } => members.has_json_elements(),
            other => matches!(other, Values::Json(_)),
        }
    }

    fn write_json(&self, out: &mut String, row: usize) -> Result<()> {
        match &self.values {
            _ if self.is_null(row) => out.push_str("null"),
            Values::List { offsets, members } => {
                out.push('[');
                for (index, member) in offsets.members_of(row).enumerate() {
                    write_separator(out, index);
                    members.write_json(out, member)?;
                }
                out.push(']');
            }
            Values::Map {
                offsets,
                keys,
                values,
            } => {
                out.push('{');
                for (index, entry) in offsets.members_of(row).enumerate() {
                    write_separator(out, index);
                    values.write_json_member(out, &keys.json_string(entry)?, entry)?;
                }
                out.push('}');
            }
            Values::Struct(fields) => {
                out.push('{');
                for (index, (name, field)) in fields.iter().enumerate() {
                    write_separator(out, index);
                    field.write_json_member(out, name, row)?;
                }
                out.push('}');
            }
            Values::Literals(texts) | Values::PaddedDecimals(texts) => {
                out.push_str(texts.value(row));
            }
            Values::Json(texts) => {
                json::check(texts.value(row))?;
                out.push_str(texts.value(row));
            }
            // JSON has no number for the other floats, so they are strings, as in `to_json`.
            Values::Floats { texts, .. } if !matches!(texts.value(row), "NaN" | "inf" | "-inf") => {
                out.push_str(texts.value(row));
            }
            _ => out.push_str(&quoted(&self.json_string(row)?)),
        }
        Ok(())
    }

    fn write_json_member(&self, out: &mut String, key: &str, row: usize) -> Result<()> {
        out.push_str(&quoted(key));
        out.push(':');
        self.write_json(out, row)
    }

    /// Gives what a JSON string or key holds for a value.
    fn json_string(&self, row: usize) -> Result<Cow<'_, str>> {
        match &self.values {
            Values::Bytes { bytes, is_uuid } if !is_uuid => {
                Ok(hex::encode(bytes.value(row)).into())
            }
            // JSON has an escape for the zero byte, which text cannot hold.
            Values::Text(texts) => Ok(texts.value(row).into()),
            _ => self
                .text(row, SqlType::Text)?
                .ok_or_else(|| bad_format("a map has a null key")),
        }
    }
}

impl Values {
    fn of_leaf(array: &ArrayRef, logical_type: Option<&LogicalType>) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_) => Self::Bytes {
                bytes: cast(array, &DataType::LargeBinary)?.as_binary().clone(),
                is_uuid: logical_type == Some(&LogicalType::Uuid),
            },
            DataType::Float16 => Self::of_leaf(&cast(array, &DataType::Float32)?, None)?,
            DataType::Float32 | DataType::Float64 => Self::Floats {
                texts: as_texts(array)?,
                singles: array.as_primitive_opt().cloned(),
            },
            DataType::Date32 => Self::Dates {
                ticks: as_ticks(array)?,
                ticks_per_day: 1,
            },
            DataType::Date64 => Self::Dates {
                ticks: as_ticks(array)?,
                ticks_per_day: DAY_MILLIS,
            },
            DataType::Timestamp(unit, zone) => Self::Timestamps {
                ticks: as_ticks(array)?,
                unit: *unit,
                is_utc: zone.is_some(),
            },
            DataType::Time32(unit) | DataType::Time64(unit) | DataType::Duration(unit) => {
                Self::Times {
                    ticks: as_ticks(array)?,
                    unit: *unit,
                }
            }
            // The library drops an interval's months as it reads it.
            DataType::Interval(IntervalUnit::DayTime) => {
                return Err(Error::unsupported("Parquet's INTERVAL type")
                    .with_hint("Write the column as text."));
            }
            DataType::Decimal128(SMALL_DIGITS, scale) if *scale >= PADDED_SCALE.cast_signed() => {
                Self::PaddedDecimals(as_texts(array)?)
            }
            other if other.is_numeric() || *other == DataType::Boolean => {
                Self::Literals(as_texts(array)?)
            }
            _ if logical_type == Some(&LogicalType::Json) => Self::Json(as_texts(array)?),
            _ => Self::Text(as_texts(array)?),
        })
    }
}

/// Casts values, and fails rather than make one NULL.
fn cast(values: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    cast_with_options(values, target, &options).map_err(|_| {
        let source = values.data_type();
        bad_format(format!("cannot read values of the Parquet type {source}"))
    })
}

fn as_texts(array: &ArrayRef) -> Result<StringViewArray> {
    Ok(cast(array, &DataType::Utf8View)?.as_string_view().clone())
}

/// Gives the integers that dates or times are stored as.
fn as_ticks(array: &ArrayRef) -> Result<Int64Array> {
    let integers = if array.data_type().primitive_width() == Some(size_of::<i32>()) {
        cast(array, &DataType::Int32)?
    } else {
        array.clone()
    };
    Ok(cast(&integers, &DataType::Int64)?.as_primitive().clone())
}

/// Writes the comma that comes before each item of JSON but the first.
fn write_separator(out: &mut String, index: usize) {
    if index > 0 {
        out.push(',');
    }
}

fn float_text(arrow_text: &str, target: SqlType) -> &str {
    match arrow_text {
        "inf" => "Infinity",
        "-inf" => "-Infinity",
        number => without_zero_fraction(number, target),
    }
}

fn bytes_text(bytes: &[u8], is_uuid: bool, target: SqlType) -> Result<Cow<'_, str>> {
    if target == SqlType::Bytes {
        return Ok(format!("\\x{}", hex::encode(bytes)).into());
    }
    if (is_uuid || target == SqlType::Uuid)
        && let Ok(uuid) = uuid::Uuid::from_slice(bytes)
    {
        return Ok(uuid.to_string().into());
    }
    // Older writers do not mark their text as such.
    Ok(text_from_bytes(bytes)?.into())
}
