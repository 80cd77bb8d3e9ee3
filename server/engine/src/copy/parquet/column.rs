//! The values of one of a Parquet file's columns, as text for a table's column.
//!
//! A list becomes an array if the table's column is one. Any other nested value becomes JSON.

use std::borrow::Cow;

use arrow::array::{
    Array as _, ArrayRef, AsArray, Float32Array, Int64Array, LargeBinaryArray, StringViewArray,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use chrono::{Datelike, NaiveDate};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::array::Array;
use covey_sql::types::json::quoted;
use covey_sql::types::{SqlType, text_from_bytes};
use parquet::basic::LogicalType;
use parquet::schema::types::ColumnDescPtr;

use crate::copy::json::without_zero_fraction;
use crate::copy::records::bad_format;

const DAY_SECONDS: i64 = 86_400;

pub(super) struct FileColumn {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Text(StringViewArray),
    /// Booleans, integers and decimals, which JSON does not quote.
    Literals(StringViewArray),
    Floats {
        texts: StringViewArray,
        singles: Option<Float32Array>,
    },
    Bytes {
        bytes: LargeBinaryArray,
        is_uuid: bool,
    },
    Dates {
        counts: Int64Array,
        per_day: i64,
    },
    /// The zone that Arrow's metadata may name says only how to show a moment, so it plays no part.
    Timestamps {
        counts: Int64Array,
        per_second: i64,
        is_utc: bool,
    },
    /// Times of day, and durations.
    Clocks {
        counts: Int64Array,
        per_second: i64,
    },
    List {
        offsets: Vec<usize>,
        members: Box<FileColumn>,
    },
    Map {
        offsets: Vec<usize>,
        keys: Box<FileColumn>,
        values: Box<FileColumn>,
    },
    Struct(Vec<(String, FileColumn)>),
}

fn converted(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let cast = cast_with_options(
        values,
        to,
        &CastOptions {
            safe: false,
            ..CastOptions::default()
        },
    );
    cast.map_err(|_| {
        bad_format(format!(
            "cannot read values of the Parquet type {}",
            values.data_type()
        ))
    })
}

impl FileColumn {
    /// `leaves` are the file's columns from this one's first on, and it takes its own.
    pub(super) fn new(
        array: &ArrayRef,
        leaves: &mut std::slice::Iter<ColumnDescPtr>,
    ) -> Result<Self> {
        let values = match array.data_type() {
            DataType::Dictionary(_, plain) => return Self::new(&converted(array, plain)?, leaves),
            DataType::List(member)
            | DataType::LargeList(member)
            | DataType::ListView(member)
            | DataType::LargeListView(member)
            | DataType::FixedSizeList(member, _) => {
                let lists = converted(array, &DataType::LargeList(member.clone()))?;
                let lists = lists.as_list::<i64>();
                let offsets = lists
                    .offsets()
                    .iter()
                    .map(|&offset| offset as usize)
                    .collect();
                Values::List {
                    offsets,
                    members: Self::new(lists.values(), leaves)?.into(),
                }
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                Values::Map {
                    offsets: maps
                        .offsets()
                        .iter()
                        .map(|&offset| offset as usize)
                        .collect(),
                    keys: Self::new(maps.keys(), leaves)?.into(),
                    values: Self::new(maps.values(), leaves)?.into(),
                }
            }
            DataType::Struct(fields) => {
                let mut named = Vec::new();
                for (field, values) in fields.iter().zip(array.as_struct().columns()) {
                    named.push((field.name().clone(), Self::new(values, leaves)?));
                }
                Values::Struct(named)
            }
            _ => Values::of_leaf(
                array,
                leaves.next().and_then(|leaf| leaf.logical_type_ref()),
            )?,
        };
        Ok(Self {
            nulls: array.logical_nulls(),
            values,
        })
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub(super) fn text(&self, row: usize, target: SqlType) -> Result<Option<Cow<'_, str>>> {
        if self.is_null(row) {
            return Ok(None);
        }
        Ok(Some(match &self.values {
            Values::Text(texts) => text_from_bytes(texts.value(row).as_bytes())?.into(),
            Values::Literals(texts) => texts.value(row).into(),
            // Its shortest text would be read as another double.
            Values::Floats {
                singles: Some(singles),
                ..
            } if target == SqlType::Double => format!("{:e}", f64::from(singles.value(row))).into(),
            Values::Floats { texts, .. } => match texts.value(row) {
                "inf" => "Infinity".into(),
                "-inf" => "-Infinity".into(),
                number => without_zero_fraction(number, target).into(),
            },
            Values::Bytes { bytes, is_uuid } => bytes_text(bytes.value(row), *is_uuid, target)?,
            Values::Dates { counts, per_day } => {
                date_text(counts.value(row).div_euclid(*per_day))?.into()
            }
            Values::Timestamps {
                counts,
                per_second,
                is_utc,
            } => timestamp_text(counts.value(row), *per_second, *is_utc)?.into(),
            Values::Clocks { counts, per_second } => {
                clock_text(counts.value(row), *per_second).into()
            }
            Values::List { offsets, members } if let Some(element) = target.element() => members
                .array(offsets[row]..offsets[row + 1], element)?
                .to_string()
                .into(),
            Values::List { .. } | Values::Map { .. } | Values::Struct(_) => {
                let mut json = String::new();
                self.write_json(&mut json, row)?;
                json.into()
            }
        }))
    }

    /// The array whose members are these rows.
    fn array(&self, rows: std::ops::Range<usize>, element: SqlType) -> Result<Array> {
        match &self.values {
            Values::List { offsets, members }
                if !matches!(element, SqlType::Json | SqlType::Jsonb) =>
            {
                let inner = |row: usize| match self.is_null(row) {
                    true => Ok(Array::default()),
                    false => members.array(offsets[row]..offsets[row + 1], element),
                };
                Array::stack(rows.map(inner).collect::<Result<_>>()?)
            }
            _ => rows
                .map(|row| Ok(self.text(row, element)?.map(String::from)))
                .collect(),
        }
    }

    fn write_json(&self, out: &mut String, row: usize) -> Result<()> {
        match &self.values {
            _ if self.is_null(row) => out.push_str("null"),
            Values::List { offsets, members } => {
                write_each(
                    out,
                    ['[', ']'],
                    offsets[row]..offsets[row + 1],
                    |out, member| members.write_json(out, member),
                )?;
            }
            Values::Map {
                offsets,
                keys,
                values,
            } => {
                write_each(
                    out,
                    ['{', '}'],
                    offsets[row]..offsets[row + 1],
                    |out, entry| values.write_json_field(out, &keys.json_text(entry)?, entry),
                )?;
            }
            Values::Struct(fields) => {
                write_each(out, ['{', '}'], fields, |out, (name, field)| {
                    field.write_json_field(out, name, row)
                })?;
            }
            Values::Literals(texts) => out.push_str(texts.value(row)),
            // JSON has no number for the others, so they are strings, as in `to_json`.
            Values::Floats { texts, .. } if !matches!(texts.value(row), "NaN" | "inf" | "-inf") => {
                out.push_str(texts.value(row));
            }
            _ => out.push_str(&quoted(&self.json_text(row)?)),
        }
        Ok(())
    }

    fn write_json_field(&self, out: &mut String, key: &str, row: usize) -> Result<()> {
        out.push_str(&quoted(key));
        out.push(':');
        self.write_json(out, row)
    }

    /// What a JSON string or key holds for a value.
    fn json_text(&self, row: usize) -> Result<Cow<'_, str>> {
        match &self.values {
            Values::Bytes {
                bytes,
                is_uuid: false,
            } => Ok(hex::encode(bytes.value(row)).into()),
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
        let texts =
            || converted(array, &DataType::Utf8View).map(|texts| texts.as_string_view().clone());
        let counts = || {
            let narrow = array.data_type().primitive_width() == Some(4);
            let integers = if narrow {
                converted(array, &DataType::Int32)?
            } else {
                array.clone()
            };
            converted(&integers, &DataType::Int64).map(|counts| counts.as_primitive().clone())
        };
        Ok(match array.data_type() {
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_) => {
                let bytes = converted(array, &DataType::LargeBinary)?
                    .as_binary()
                    .clone();
                Self::Bytes {
                    bytes,
                    is_uuid: logical_type == Some(&LogicalType::Uuid),
                }
            }
            DataType::Float16 => Self::of_leaf(&converted(array, &DataType::Float32)?, None)?,
            DataType::Float32 | DataType::Float64 => Self::Floats {
                texts: texts()?,
                singles: array.as_primitive_opt().cloned(),
            },
            DataType::Date32 => Self::Dates {
                counts: counts()?,
                per_day: 1,
            },
            DataType::Date64 => Self::Dates {
                counts: counts()?,
                per_day: DAY_SECONDS * 1000,
            },
            DataType::Timestamp(unit, zone) => Self::Timestamps {
                counts: counts()?,
                per_second: per_second(*unit),
                is_utc: zone.is_some(),
            },
            DataType::Time32(unit) | DataType::Time64(unit) | DataType::Duration(unit) => {
                Self::Clocks {
                    counts: counts()?,
                    per_second: per_second(*unit),
                }
            }
            // The library has dropped its months by now.
            DataType::Interval(IntervalUnit::DayTime) => {
                return Err(Error::unsupported("Parquet's INTERVAL type")
                    .with_hint("Write the column as text."));
            }
            other if other.is_numeric() || *other == DataType::Boolean => Self::Literals(texts()?),
            _ => Self::Text(texts()?),
        })
    }
}

fn write_each<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut String, T) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for (place, item) in items.into_iter().enumerate() {
        if place > 0 {
            out.push(',');
        }
        write(out, item)?;
    }
    out.push(close);
    Ok(())
}

fn bytes_text(bytes: &[u8], is_uuid: bool, target: SqlType) -> Result<Cow<'_, str>> {
    Ok(match target {
        SqlType::Bytes => format!("\\x{}", hex::encode(bytes)).into(),
        _ if (is_uuid || target == SqlType::Uuid)
            && let Ok(uuid) = uuid::Uuid::from_slice(bytes) =>
        {
            uuid.to_string().into()
        }
        // Older writers do not mark their text as such.
        _ => text_from_bytes(bytes)?.into(),
    })
}

fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// DuckDB writes the infinities as the greatest count and its negation. Others write the least count instead.
fn infinity(count: i64, greatest: i64) -> Option<String> {
    match count {
        _ if count == greatest => Some("infinity".into()),
        _ if count <= -greatest => Some("-infinity".into()),
        _ => None,
    }
}

fn date_text(days: i64) -> Result<String> {
    infinity(days, i32::MAX.into()).map_or_else(|| moment_text(days, ""), Ok)
}

fn timestamp_text(count: i64, per_second: i64, is_utc: bool) -> Result<String> {
    if let Some(text) = infinity(count, i64::MAX) {
        return Ok(text);
    }
    let per_day = per_second * DAY_SECONDS;
    let clock = clock_text(count.rem_euclid(per_day), per_second);
    moment_text(
        count.div_euclid(per_day),
        &format!("T{clock}{}", if is_utc { "Z" } else { "" }),
    )
}

/// ISO 8601, but with PostgreSQL's years before 1 and after 9999.
fn moment_text(days: i64, time: &str) -> Result<String> {
    let date = i32::try_from(days)
        .ok()
        .and_then(NaiveDate::from_epoch_days);
    let date =
        date.ok_or_else(|| SqlState::DATETIME_FIELD_OVERFLOW.error("a date is out of range"))?;
    let (is_ad, year) = date.year_ce();
    Ok(format!(
        "{year:04}-{:02}-{:02}{time}{}",
        date.month(),
        date.day(),
        if is_ad { "" } else { " BC" }
    ))
}

/// The fraction has three, six or nine places, as few as it needs.
fn clock_text(count: i64, per_second: i64) -> String {
    let sign = if count < 0 { "-" } else { "" };
    let seconds = (count / per_second).unsigned_abs();
    let clock = format!(
        "{sign}{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    );
    match (count % per_second).abs() * (1_000_000_000 / per_second) {
        0 => clock,
        nanos if nanos % 1_000_000 == 0 => format!("{clock}.{:03}", nanos / 1_000_000),
        nanos if nanos % 1_000 == 0 => format!("{clock}.{:06}", nanos / 1_000),
        nanos => format!("{clock}.{nanos:09}"),
    }
}
