//! Chooses the type that a column has in an exported file.
//!
//! A Parquet column has one scale and one depth of lists, where each `numeric` and each array has
//! its own. These are chosen from the result's first rows. Values that no such type holds are
//! written as text, which loses nothing.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{is_null, nullif, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use covey_storage::values::FixedPoint;
use covey_storage::values::array::Arrays;
use covey_storage::values::decimal::{Decimals, SMALL_DIGITS, digit_count};
use covey_storage::values::record::RecordField;
use itertools::Itertools;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{LogicalType, Repetition, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::PADDED_SCALE;

pub(super) const UUID_BYTES: i32 = 16;
/// Parquet's readers and writers recurse, so a value inside more rows and arrays than this is text.
const MAX_NESTING: usize = 16;
/// These are the names that Parquet's specification gives the parts of a list.
const LIST_NAME: &str = "list";
const ELEMENT_NAME: &str = "element";

/// A column of the file, or a field of a struct.
pub(super) struct FileField {
    pub(super) name: String,
    pub(super) file_type: FileType,
}

pub(super) enum FileType {
    /// The library knows how to write this Arrow type.
    Plain(DataType),
    Decimal(FixedPoint),
    /// The values of this type are written as they are output.
    Text(SqlType),
    /// The values are of the type `json` or `jsonb`.
    Json(SqlType),
    Uuid,
    /// An array has a level of lists for each of its dimensions.
    List {
        depth: usize,
        element: Box<FileType>,
    },
    Struct(Vec<FileField>),
}

/// Chooses types from the first rows of a result.
#[derive(Clone, Copy)]
pub(super) struct Chooser {
    has_seen_all_rows: bool,
    /// How many rows and arrays are around the values.
    nesting: usize,
}

impl Chooser {
    pub(super) fn new(has_seen_all_rows: bool) -> Self {
        Self {
            has_seen_all_rows,
            nesting: 0,
        }
    }

    fn inside(self) -> Self {
        Self {
            nesting: self.nesting + 1,
            ..self
        }
    }

    /// `sample` has the first values, in pieces.
    pub(super) fn choose(self, sql_type: SqlType, sample: &[ArrayRef]) -> Result<FileType> {
        let may_nest = self.nesting < MAX_NESTING;
        Ok(match sql_type {
            SqlType::Boolean
            | SqlType::SmallInt
            | SqlType::Integer
            | SqlType::BigInt
            | SqlType::Oid
            | SqlType::Real
            | SqlType::Double
            | SqlType::Bytes
            | SqlType::Date
            | SqlType::Timestamp(_) => FileType::Plain(sql_type.arrow()),
            SqlType::TimestampTz(_) => {
                let zone = Some("UTC".into());
                FileType::Plain(DataType::Timestamp(TimeUnit::Microsecond, zone))
            }
            SqlType::Time(_) => FileType::Plain(DataType::Time64(TimeUnit::Microsecond)),
            SqlType::Numeric(numeric) => {
                let digits = numeric.fixed_point().or_else(|| self.digits_of(sample));
                digits.map_or(FileType::Text(sql_type), FileType::Decimal)
            }
            SqlType::Uuid => FileType::Uuid,
            SqlType::Json | SqlType::Jsonb => FileType::Json(sql_type),
            SqlType::Array(element) if may_nest && let Some(depth) = common_depth(sample) => {
                self.list(depth, *element.sql_type, sample)?
            }
            SqlType::Record(record_type)
                if may_nest
                    && let Some(fields) = record_type.fields()
                    && can_be_struct(fields) =>
            {
                self.structure(fields, sample)?
            }
            _ => FileType::Text(sql_type),
        })
    }

    /// Finds a `DECIMAL` that holds each of these variable numerics exactly.
    fn digits_of(self, sample: &[ArrayRef]) -> Option<FixedPoint> {
        let mut scale = u16::from(PADDED_SCALE);
        let mut whole_digits = 0;
        for values in sample {
            let decimals = Decimals::of(values.as_ref());
            for row in (0..values.len()).filter(|&row| values.is_valid(row)) {
                let value = decimals.small(row)?.trimmed();
                let digits = u16::from(digit_count(value.unscaled.unsigned_abs()));
                scale = scale.max(value.scale);
                whole_digits = whole_digits.max(digits.saturating_sub(value.scale));
            }
        }
        // Such values are quotients or the like, so a later one may well have more places still.
        let may_grow = scale > u16::from(PADDED_SCALE) && !self.has_seen_all_rows;
        if may_grow || whole_digits + scale > u16::from(SMALL_DIGITS) {
            return None;
        }
        Some(FixedPoint {
            precision: SMALL_DIGITS,
            scale: scale as u8,
        })
    }

    fn list(self, depth: usize, element_type: SqlType, sample: &[ArrayRef]) -> Result<FileType> {
        let mut elements = Vec::new();
        for values in sample {
            elements.push(elements_of(Arrays::of(values.as_ref()))?);
        }
        let element = Box::new(self.inside().choose(element_type, &elements)?);
        Ok(FileType::List { depth, element })
    }

    fn structure(self, fields: &[RecordField], sample: &[ArrayRef]) -> Result<FileType> {
        let mut file_fields = Vec::new();
        for (position, field) in fields.iter().enumerate() {
            let mut values = Vec::new();
            for records in sample {
                values.push(field_of(records, position)?);
            }
            file_fields.push(FileField {
                name: field.name.clone(),
                file_type: self.inside().choose(field.sql_type, &values)?,
            });
        }
        Ok(FileType::Struct(file_fields))
    }
}

/// A struct must have a field, and readers find its fields by name.
fn can_be_struct(fields: &[RecordField]) -> bool {
    !fields.is_empty() && fields.iter().map(|field| &field.name).all_unique()
}

/// Gives the number of dimensions of these arrays, if they agree in it and all start at 1. An empty
/// array agrees with any.
fn common_depth(sample: &[ArrayRef]) -> Option<usize> {
    let mut depth = None;
    for values in sample {
        let arrays = Arrays::of(values.as_ref());
        for row in (0..arrays.row_count()).filter(|&row| !arrays.is_null(row)) {
            let dimensions = arrays.dimensions(row);
            if dimensions.is_empty() {
                continue;
            }
            let agrees = *depth.get_or_insert(dimensions.len()) == dimensions.len();
            if !agrees || dimensions.iter().any(|dimension| dimension.lower != 1) {
                return None;
            }
        }
    }
    Some(depth.unwrap_or(1))
}

/// Gives the elements of the arrays that are not NULL.
pub(super) fn elements_of(arrays: Arrays) -> Result<ArrayRef> {
    if arrays.nulls().is_none() {
        return Ok(arrays.used_elements());
    }
    let rows = (0..arrays.row_count()).filter(|&row| !arrays.is_null(row));
    let indices = rows.flat_map(|row| arrays.range(row));
    let indices = UInt32Array::from_iter_values(indices.map(|index| index as u32).collect_vec());
    Ok(take(arrays.elements().as_ref(), &indices, None)?)
}

/// Gives one field of a column of rows. It is NULL where the row is.
pub(super) fn field_of(records: &ArrayRef, position: usize) -> Result<ArrayRef> {
    let values = records.as_struct().column(position);
    if records.null_count() == 0 {
        return Ok(values.clone());
    }
    Ok(nullif(values.as_ref(), &is_null(records.as_ref())?)?)
}

pub(super) fn element_field(element_type: DataType) -> FieldRef {
    Arc::new(Field::new(ELEMENT_NAME, element_type, true))
}

pub(super) fn arrow_fields(fields: &[FileField]) -> Fields {
    let arrow_field = |field: &FileField| Field::new(&field.name, field.file_type.arrow(), true);
    fields.iter().map(arrow_field).collect()
}

/// Makes the file's schema. The one that the library would make marks no column as UUID or JSON.
pub(super) fn parquet_schema(columns: &[FileField]) -> Result<SchemaDescriptor, ParquetError> {
    let root = Type::group_type_builder("schema")
        .with_fields(parquet_fields(columns)?)
        .build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

fn parquet_fields(fields: &[FileField]) -> Result<Vec<TypePtr>, ParquetError> {
    fields
        .iter()
        .map(|field| field.file_type.parquet(&field.name))
        .collect()
}

impl FileType {
    /// Gives the type in which the values are handed to the library.
    fn arrow(&self) -> DataType {
        match self {
            Self::Plain(data_type) => data_type.clone(),
            Self::Decimal(digits) => {
                DataType::Decimal128(digits.precision, digits.scale.cast_signed())
            }
            Self::Text(_) | Self::Json(_) => DataType::Utf8View,
            Self::Uuid => DataType::FixedSizeBinary(UUID_BYTES),
            Self::List { depth, element } => {
                let mut data_type = element.arrow();
                for _ in 0..*depth {
                    data_type = DataType::List(element_field(data_type));
                }
                data_type
            }
            Self::Struct(fields) => DataType::Struct(arrow_fields(fields)),
        }
    }

    fn parquet(&self, name: &str) -> Result<TypePtr, ParquetError> {
        let parquet_type = match self {
            Self::Plain(_) | Self::Decimal(_) | Self::Text(_) => {
                let schema = Schema::new(vec![Field::new(name, self.arrow(), true)]);
                let converted = ArrowSchemaConverter::new().convert(&schema)?;
                return Ok(converted.column(0).self_type_ptr());
            }
            Self::Json(_) => Type::primitive_type_builder(name, PhysicalType::BYTE_ARRAY)
                .with_logical_type(Some(LogicalType::Json))
                .build()?,
            Self::Uuid => Type::primitive_type_builder(name, PhysicalType::FIXED_LEN_BYTE_ARRAY)
                .with_length(UUID_BYTES)
                .with_logical_type(Some(LogicalType::Uuid))
                .build()?,
            Self::List { depth, element } => {
                let mut inner = element.parquet(ELEMENT_NAME)?;
                for _ in 1..*depth {
                    inner = Arc::new(parquet_list(ELEMENT_NAME, inner)?);
                }
                parquet_list(name, inner)?
            }
            Self::Struct(fields) => Type::group_type_builder(name)
                .with_repetition(Repetition::OPTIONAL)
                .with_fields(parquet_fields(fields)?)
                .build()?,
        };
        Ok(Arc::new(parquet_type))
    }
}

fn parquet_list(name: &str, element: TypePtr) -> Result<Type, ParquetError> {
    let repeated = Type::group_type_builder(LIST_NAME)
        .with_repetition(Repetition::REPEATED)
        .with_fields(vec![element])
        .build()?;
    Type::group_type_builder(name)
        .with_repetition(Repetition::OPTIONAL)
        .with_logical_type(Some(LogicalType::List))
        .with_fields(vec![Arc::new(repeated)])
        .build()
}
