//! Finds a part of a `jsonb`, without reading the rest of it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewBuilder, StringViewBuilder};
use arrow::datatypes::Int32Type;
use covey_sql::error::{Error, Result};
use covey_sql::types::json::write_binary_as_text;
use covey_sql::types::{SqlType, Style, TEXT_ARRAY, check_size};
use covey_storage::values::array::Arrays;
use covey_storage::values::jsonb::Jsonb;

use super::text_access::{ELEMENT_PARAMETERS, FIELD_PARAMETERS};
use super::{index_of, jsonb_as_text, owned_jsonb, subscript_of, value_at};
use crate::functions::declaration::values::{AnyValue, OwnedJsonb};
use crate::functions::declaration::{Batch, Function, Kernel, NullHandling, Signature, signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &JSONB_FIELD,
    &JSONB_FIELD_TEXT,
    &operator(
        "->",
        &[signature(
            &[SqlType::Jsonb, SqlType::Integer],
            SqlType::Jsonb,
        )],
        |batch| Ok(jsonb_column(elements(batch))),
    )
    .with_aliases(&["jsonb_array_element"])
    .with_named_parameters(ELEMENT_PARAMETERS),
    &operator(
        "->>",
        &[signature(
            &[SqlType::Jsonb, SqlType::Integer],
            SqlType::Text,
        )],
        |batch| text_column(elements(batch)),
    )
    .with_aliases(&["jsonb_array_element_text"])
    .with_named_parameters(ELEMENT_PARAMETERS),
    &JSONB_PATH,
    &JSONB_PATH_TEXT,
    &Function::row("jsonb_extract_path", &extract_path).seldom_fails(),
    &Function::row("jsonb_extract_path_text", &extract_path_text).seldom_fails(),
    &Function::row("jsonb_typeof", &type_name),
];

pub static JSONB_FIELD: Function = operator(
    "->",
    &[signature(&[SqlType::Jsonb, SqlType::Text], SqlType::Jsonb)],
    |batch| Ok(jsonb_column(fields(batch))),
)
.with_aliases(&["jsonb_object_field"])
.with_named_parameters(FIELD_PARAMETERS);

pub static JSONB_FIELD_TEXT: Function = operator(
    "->>",
    &[signature(&[SqlType::Jsonb, SqlType::Text], SqlType::Text)],
    |batch| text_column(fields(batch)),
)
.with_aliases(&["jsonb_object_field_text"])
.with_named_parameters(FIELD_PARAMETERS);

pub static JSONB_PATH: Function = operator(
    "#>",
    &[signature(&[SqlType::Jsonb, TEXT_ARRAY], SqlType::Jsonb)],
    |batch| Ok(jsonb_column(at_paths(batch))),
);

pub static JSONB_PATH_TEXT: Function = operator(
    "#>>",
    &[signature(&[SqlType::Jsonb, TEXT_ARRAY], SqlType::Text)],
    |batch| text_column(at_paths(batch)),
);

/// Declares an operator that gives NULL where it finds nothing.
const fn operator(
    name: &'static str,
    signatures: &'static [Signature],
    kernel: Kernel,
) -> Function {
    Function::batch(name, signatures, kernel).with_null_handling(NullHandling::PropagatesAndAdds)
}

fn jsonb_column<'a>(values: impl ExactSizeIterator<Item = Option<Jsonb<'a>>>) -> ArrayRef {
    let mut column = BinaryViewBuilder::with_capacity(values.len());
    for value in values {
        column.append_option(value.map(|Jsonb(bytes)| bytes));
    }
    Arc::new(column.finish())
}

/// A string loses its quotes, and JSON's null becomes SQL's.
fn text_column<'a>(values: impl ExactSizeIterator<Item = Option<Jsonb<'a>>>) -> Result<ArrayRef> {
    let mut column = StringViewBuilder::with_capacity(values.len());
    let mut text = String::new();
    for value in values {
        match value {
            Some(value) if let Some(string) = value.as_str() => column.append_value(string),
            Some(value) if !value.is_null() => {
                text.clear();
                write_binary_as_text(&mut text, value).map_err(Error::bug)?;
                check_size(text.len())?;
                column.append_value(&text);
            }
            _ => column.append_null(),
        }
    }
    Ok(Arc::new(column.finish()))
}

fn fields<'a>(batch: &'a Batch) -> impl ExactSizeIterator<Item = Option<Jsonb<'a>>> {
    let values = batch.args[0].as_binary_view();
    let keys = batch.args[1].as_string_view();
    (0..batch.row_count).map(move |row| {
        let object = Jsonb(value_at(values, row)?).as_object()?;
        object.get(value_at(keys, row)?)
    })
}

fn elements<'a>(batch: &'a Batch) -> impl ExactSizeIterator<Item = Option<Jsonb<'a>>> {
    let values = batch.args[0].as_binary_view();
    let subscripts = batch.args[1].as_primitive::<Int32Type>();
    (0..batch.row_count).map(move |row| {
        let index = row.min(subscripts.len() - 1);
        if subscripts.is_null(index) {
            return None;
        }
        element(Jsonb(value_at(values, row)?), subscripts.value(index))
    })
}

fn element(value: Jsonb<'_>, subscript: i32) -> Option<Jsonb<'_>> {
    // To `->`, a scalar is an array of itself.
    if value.is_scalar() {
        return index_of(subscript, 1).map(|_| value);
    }
    let array = value.as_array()?;
    array.get(index_of(subscript, array.len())?)
}

/// One step of a path, ready for an object and for an array.
#[derive(Clone, Copy)]
struct Step<'a> {
    key: &'a str,
    subscript: Option<i32>,
}

impl<'a> Step<'a> {
    fn new(key: &'a str) -> Self {
        Self {
            key,
            subscript: subscript_of(key),
        }
    }

    fn take(self, value: Jsonb<'_>) -> Option<Jsonb<'_>> {
        if let Some(object) = value.as_object() {
            return object.get(self.key);
        }
        let array = value.as_array()?;
        array.get(index_of(self.subscript?, array.len())?)
    }
}

/// The paths of a call. The one that was last used is kept, so a constant is read once.
struct Paths<'a> {
    arrays: Arrays<'a>,
    prepared_index: Option<usize>,
    steps: Vec<Option<Step<'a>>>,
}

impl<'a> Paths<'a> {
    fn follow<'v>(&mut self, mut value: Jsonb<'v>, row: usize) -> Option<Jsonb<'v>> {
        let index = row.min(self.arrays.row_count() - 1);
        if self.arrays.is_null(index) {
            return None;
        }
        if self.prepared_index != Some(index) {
            self.prepare(index);
        }
        for &step in &self.steps {
            value = step?.take(value)?;
        }
        Some(value)
    }

    fn prepare(&mut self, index: usize) {
        let keys = self.arrays.elements().as_string_view();
        self.steps.clear();
        for position in self.arrays.range(index) {
            let step: Option<Step<'a>> = value_at(keys, position).map(Step::new);
            self.steps.push(step);
        }
        self.prepared_index = Some(index);
    }
}

fn at_paths<'a>(batch: &'a Batch) -> impl ExactSizeIterator<Item = Option<Jsonb<'a>>> {
    let values = batch.args[0].as_binary_view();
    let mut paths = Paths {
        arrays: Arrays::of(batch.args[1].as_ref()),
        prepared_index: None,
        steps: Vec::new(),
    };
    (0..batch.row_count).map(move |row| paths.follow(Jsonb(value_at(values, row)?), row))
}

fn follow_arguments<'a>(mut value: Jsonb<'a>, steps: &[AnyValue]) -> Result<Option<Jsonb<'a>>> {
    for step in steps {
        let key = step.shown(&Style::STORED)?;
        let Some(next) = key.and_then(|key| Step::new(&key).take(value)) else {
            return Ok(None);
        };
        value = next;
    }
    Ok(Some(value))
}

fn extract_path(value: Jsonb, steps: Vec<AnyValue>) -> Result<Option<OwnedJsonb>> {
    Ok(follow_arguments(value, &steps)?.map(owned_jsonb))
}

fn extract_path_text(value: Jsonb, steps: Vec<AnyValue>) -> Result<Option<String>> {
    Ok(follow_arguments(value, &steps)?.and_then(jsonb_as_text))
}

fn type_name(value: Jsonb) -> String {
    value.kind().into()
}
