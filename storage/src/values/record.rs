//! The types of rows as values, and columns of them.
//!
//! A column of rows that have one shape is a struct of their fields. PostgreSQL's `record` lets
//! each row have a shape of its own, as the sides of a `UNION` may. Such a column is a struct with
//! one struct for each shape, of which only one is not NULL in any row.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::SqlType;
use crate::{Error, Result};

/// The types of rows are never freed, so a process keeps only this much of them.
const MAX_INTERNED_BYTES: usize = 128 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RecordField {
    pub name: String,
    pub sql_type: SqlType,
}

/// The fields of a row.
pub type Shape = Vec<RecordField>;

/// The shapes that the rows of a column may have. Each type is made once and kept, so that types
/// can be copied freely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct RecordType {
    pub shapes: &'static [Shape],
}

#[derive(Default)]
struct Interned {
    known: HashSet<&'static [Shape]>,
    bytes: usize,
}

impl RecordType {
    /// As a parameter, this stands for any row. The only value that has the type itself is NULL.
    pub const ANY: Self = Self { shapes: &[] };

    pub fn new(shapes: Vec<Shape>) -> Result<Self> {
        static INTERNED: LazyLock<Mutex<Interned>> = LazyLock::new(Mutex::default);
        let mut interned = INTERNED.lock();
        if let Some(&shapes) = interned.known.get(shapes.as_slice()) {
            return Ok(Self { shapes });
        }
        let field_bytes = |field: &RecordField| size_of::<RecordField>() + field.name.len();
        let bytes: usize = shapes.iter().flatten().map(field_bytes).sum();
        if interned.bytes + bytes > MAX_INTERNED_BYTES {
            return Err(Error::Refused(
                "this node has seen too many types of rows since it started".into(),
            ));
        }
        interned.bytes += bytes;
        let shapes: &[Shape] = shapes.leak();
        interned.known.insert(shapes);
        Ok(Self { shapes })
    }

    /// The fields, if every row has the same.
    pub fn fields(self) -> Option<&'static [RecordField]> {
        match self.shapes {
            [only] => Some(only),
            _ => None,
        }
    }

    pub(super) fn arrow(self) -> DataType {
        match self.fields() {
            Some(fields) => shape_type(fields),
            None => struct_type(self.shapes.iter().map(|shape| shape_type(shape))),
        }
    }

    /// Finds the shape of a row that is not NULL, and the columns that have its fields. Those are
    /// in the form of [`SqlType::member`].
    pub fn at(self, column: &dyn Array, row: usize) -> (&'static [RecordField], &[ArrayRef]) {
        let column = column.as_struct();
        if let Some(fields) = self.fields() {
            return (fields, &column.columns()[..fields.len()]);
        }
        for (fields, of_shape) in self.shapes.iter().zip(column.columns()) {
            if of_shape.is_valid(row) {
                return (fields, &of_shape.as_struct().columns()[..fields.len()]);
            }
        }
        (&[], &[])
    }
}

impl<'de> Deserialize<'de> for RecordType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Vec::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// Many of Arrow's kernels take a struct's length from its first field, so a struct that has none
/// is given one of this type.
const FILLER: DataType = DataType::Boolean;

fn shape_type(fields: &[RecordField]) -> DataType {
    struct_type(fields.iter().map(|field| field.sql_type.member().arrow()))
}

fn struct_type(types: impl Iterator<Item = DataType>) -> DataType {
    let mut types: Vec<_> = types.collect();
    if types.is_empty() {
        types.push(FILLER);
    }
    DataType::Struct(numbered(types))
}

/// Fields are named by their positions, since a row's own names may repeat.
fn numbered(types: impl IntoIterator<Item = DataType>) -> Fields {
    let field = |(data_type, number)| Field::new(format!("f{number}"), data_type, true);
    types.into_iter().zip(1_u32..).map(field).collect()
}

/// Makes a column of rows from a column for each field, or from one for each shape.
pub fn record_column(
    mut columns: Vec<ArrayRef>,
    row_count: usize,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    if columns.is_empty() {
        columns.push(new_null_array(&FILLER, row_count));
    }
    let fields = numbered(columns.iter().map(|column| column.data_type().clone()));
    Arc::new(StructArray::new(fields, columns, nulls))
}
