//! The rows of one group, in the order that the aggregate's call asks for.

use std::cmp::Ordering;

use arrow::array::AsArray;
use covey_sql::error::{Error, Result};
use covey_sql::types::array::Array;
use covey_sql::types::{SqlType, key_of};

use crate::functions::declaration::values::AnyValue;
use crate::functions::declaration::{Argument, Arrangement, Parameter, Reader, SortDirection};

/// A row has the aggregate's arguments and then its sort keys, as text in the stored style.
pub(super) type Row = Vec<Option<String>>;

/// One or more rows, in order.
pub(super) struct Rows<'a> {
    pub(super) rows: Vec<Row>,
    pub(super) types: &'a [SqlType],
}

impl Argument for Rows<'_> {
    type Value<'a> = Rows<'a>;
    const PARAMETER: Parameter = Parameter::Collected;

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        let Some(arrangement) = reader.call().arrangement() else {
            return Err(Error::bug("an aggregate's rows have no arrangement"));
        };
        let Some(cell) = reader.next_cell() else {
            return Ok(None);
        };
        let list = cell.array.as_list::<i32>().value(cell.index);
        let mut rows = Vec::new();
        // A NULL stands for a row that `FILTER` left out.
        for text in list.as_string_view().iter().flatten() {
            rows.push(Array::parse(text)?.elements);
        }
        if rows.is_empty() {
            return Ok(None);
        }
        Ok(Some(Rows {
            rows: arrange(rows, arrangement)?,
            types: &arrangement.types,
        }))
    }
}

impl Rows<'_> {
    /// Gives one of a row's values, with its type.
    pub(super) fn value<'r>(&self, row: &'r Row, index: usize) -> AnyValue<'r> {
        AnyValue {
            text: row[index].as_deref().map(Into::into),
            sql_type: self.types[index],
        }
    }

    /// Lists the values of the first argument that are not NULL.
    pub(super) fn first_values(&self) -> Vec<&str> {
        self.rows
            .iter()
            .filter_map(|row| row[0].as_deref())
            .collect()
    }
}

struct SortKey {
    /// The index of the key's value in a row.
    index: usize,
    direction: SortDirection,
}

struct KeyedRow {
    /// For each sort key, the bytes by which it compares. NULL compares as the greatest value.
    keys: Vec<Vec<u8>>,
    row: Row,
}

fn sort_keys(arrangement: &Arrangement) -> Vec<SortKey> {
    let arg_count = arrangement.types.len() - arrangement.order.len();
    let mut keys = Vec::new();
    for (&direction, index) in arrangement.order.iter().zip(arg_count..) {
        keys.push(SortKey { index, direction });
    }
    // Sorting by the arguments too brings equal rows together.
    if arrangement.is_distinct {
        let direction = SortDirection {
            is_ascending: true,
            has_nulls_first: false,
        };
        keys.extend((0..arg_count).map(|index| SortKey { index, direction }));
    }
    keys
}

fn arrange(rows: Vec<Row>, arrangement: &Arrangement) -> Result<Vec<Row>> {
    let sort_keys = sort_keys(arrangement);
    let mut keyed = Vec::with_capacity(rows.len());
    for row in rows {
        let mut keys = Vec::with_capacity(sort_keys.len());
        for &SortKey { index, .. } in &sort_keys {
            keys.push(key_of(row[index].as_deref(), arrangement.types[index])?);
        }
        keyed.push(KeyedRow { keys, row });
    }
    keyed.sort_by(|a, b| compare(a, b, &sort_keys));
    if arrangement.is_distinct {
        keyed.dedup_by(|later, kept| later.keys == kept.keys);
    }
    Ok(keyed.into_iter().map(|keyed| keyed.row).collect())
}

fn compare(a: &KeyedRow, b: &KeyedRow, sort_keys: &[SortKey]) -> Ordering {
    for (position, key) in sort_keys.iter().enumerate() {
        let ordering = a.keys[position].cmp(&b.keys[position]);
        if ordering.is_eq() {
            continue;
        }
        let has_null = a.row[key.index].is_none() || b.row[key.index].is_none();
        let is_reversed = if has_null {
            key.direction.has_nulls_first
        } else {
            !key.direction.is_ascending
        };
        return if is_reversed {
            ordering.reverse()
        } else {
            ordering
        };
    }
    Ordering::Equal
}
