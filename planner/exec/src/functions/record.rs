//! What the binder needs for rows as values, and to compare the types that are kept as text.

use covey_sql::error::Result;
use covey_sql::types::key_of;
use covey_sql::types::record::{Field, Record};

use super::declaration::Function;
use super::declaration::values::{AnyElement, AnyValue, TextArray};

pub(super) static FUNCTIONS: &[&Function] = &[&ROW, &FIELD, &ALL_FIELDS_NULL, &SORT_KEY];

pub static ROW: Function = Function::row("row", &record).internal();
pub static FIELD: Function = Function::row("field", &field).internal();
pub static ALL_FIELDS_NULL: Function =
    Function::row("all_fields_null", &all_fields_null).internal();
pub static SORT_KEY: Function = Function::row("sort_key", &sort_key)
    .seldom_fails()
    .internal();

fn record(TextArray(names): TextArray, values: Vec<AnyValue>) -> Record {
    let mut fields = Vec::with_capacity(values.len());
    for (name, value) in names.elements.into_iter().zip(values) {
        fields.push(Field {
            name: name.unwrap_or_default(),
            sql_type: value.sql_type,
            value: value.text.map(String::from),
        });
    }
    Record(fields)
}

fn field(Record(fields): Record, index: i32) -> Option<AnyElement> {
    let chosen = fields.into_iter().nth(index as usize)?;
    chosen.value.map(AnyElement)
}

/// Tests that every field is NULL or, if `is_null` is false, that none is.
fn all_fields_null(Record(fields): Record, is_null: bool) -> bool {
    fields.iter().all(|field| field.value.is_none() == is_null)
}

/// Gives the bytes by which a value compares.
fn sort_key(value: AnyValue) -> Result<Option<Vec<u8>>> {
    let text = value.text.as_deref();
    text.map(|text| key_of(Some(text), value.sql_type))
        .transpose()
}
