//! Makes rows of JSON objects. The binder chooses the type of the rows.
//!
//! A call's last argument is the JSON. If there is another, it is the row that supplies the fields
//! that an object lacks.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::Field;
use covey_sql::error::Result;
use covey_sql::types::{RECORD, SqlType};
use covey_storage::values::jsonb::Jsonb;

use super::typed_columns::{Source, populated_rows};
use super::value_at;
use crate::functions::declaration::{
    Batch, Failure, Function, Kernel, NamedParameter, NullHandling, Returns, Signature,
};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &declare("json_to_record", &[row(&[SqlType::Json])], records),
    &declare("jsonb_to_record", &[row(&[SqlType::Jsonb])], records),
    &declare("json_to_recordset", &[set(&[SqlType::Json])], record_sets),
    &declare("jsonb_to_recordset", &[set(&[SqlType::Jsonb])], record_sets),
    &declare("json_populate_record", &[row(BASE_AND_JSON)], records).with_named_parameters(NAMES),
    &declare("jsonb_populate_record", &[row(BASE_AND_JSONB)], records),
    &declare(
        "json_populate_recordset",
        &[set(BASE_AND_JSON)],
        record_sets,
    )
    .with_named_parameters(NAMES),
    &declare(
        "jsonb_populate_recordset",
        &[set(BASE_AND_JSONB)],
        record_sets,
    ),
    &SINGLE_ROW,
];

/// Makes a set of one row, which is then computed once however many of its fields are read.
pub static SINGLE_ROW: Function = Function::batch("single_row", &[set(&[RECORD])], single_row)
    .with_null_handling(NullHandling::Custom)
    .internal();

const BASE_AND_JSONB: &[SqlType] = &[RECORD, SqlType::Jsonb];

/// The Boolean has no effect.
const BASE_AND_JSON: &[SqlType] = &[RECORD, SqlType::Json, SqlType::Boolean];
const NAMES: &[NamedParameter] = &[
    NamedParameter::required("base"),
    NamedParameter::required("from_json"),
    NamedParameter::optional("use_json_as_text", "false"),
];

const fn row(parameters: &'static [SqlType]) -> Signature {
    Signature::returning(parameters, Returns::Is(RECORD))
}

const fn set(parameters: &'static [SqlType]) -> Signature {
    const ROWS: Returns = Returns::Set(&Returns::Is(RECORD));
    Signature::returning(parameters, ROWS)
}

const fn declare(name: &'static str, signatures: &'static [Signature], kernel: Kernel) -> Function {
    Function::batch(name, signatures, kernel)
        .with_null_handling(NullHandling::Custom)
        .with_failure(Failure::OnOrdinaryValues)
        .reads_style()
}

fn source<'a>(batch: &'a Batch, row: usize) -> Option<Source<'a>> {
    let json = batch.args.last()?;
    match json.as_binary_view_opt() {
        Some(values) => Some(Source::Jsonb(Jsonb(value_at(values, row)?))),
        None => Some(Source::Json(
            value_at(json.as_string_view(), row)?.trim_ascii(),
        )),
    }
}

/// Makes a row of each object. `origins` says which row of the batch each came from.
fn populate(batch: &Batch, objects: &[Option<Source>], origins: &[usize]) -> Result<ArrayRef> {
    let base = match &batch.args[..] {
        [base, _] => {
            let indices = origins.iter().map(|&row| batch.index(0, row) as u32);
            Some(take(
                base.as_ref(),
                &UInt32Array::from_iter_values(indices),
                None,
            )?)
        }
        _ => None,
    };
    let call = batch.call;
    populated_rows(objects, call.result_type(), base.as_ref(), call.style())
}

fn records(batch: &Batch) -> Result<ArrayRef> {
    let origins: Vec<_> = (0..batch.row_count).collect();
    let objects: Vec<_> = origins.iter().map(|&row| source(batch, row)).collect();
    populate(batch, &objects, &origins)
}

fn record_sets(batch: &Batch) -> Result<ArrayRef> {
    let mut objects = Vec::new();
    let mut origins = Vec::new();
    let mut lengths = Vec::with_capacity(batch.row_count);
    for row in 0..batch.row_count {
        let elements = match source(batch, row) {
            Some(array) => array.elements()?,
            None => Vec::new(),
        };
        lengths.push(elements.len());
        objects.extend(elements.into_iter().map(Some));
        origins.resize(objects.len(), row);
    }
    Ok(sets(populate(batch, &objects, &origins)?, lengths))
}

fn single_row(batch: &Batch) -> Result<ArrayRef> {
    Ok(sets(batch.args[0].clone(), vec![1; batch.row_count]))
}

fn sets(rows: ArrayRef, lengths: Vec<usize>) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(rows.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(lengths);
    Arc::new(ListArray::new(field, offsets, rows, None))
}
