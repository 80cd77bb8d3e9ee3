//! The frequent paths of `jsonb` columns, which a depot copy keeps as text columns of their own.
//!
//! A path is a list of object keys. Its column holds exactly what `->>` gives at the last key, so a
//! scan gets the same answer whether a copy has the path or not. Each copy picks its own paths,
//! from a sample of its first chunk.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, RecordBatch, StringViewArray};
use arrow::datatypes::{Field, Schema};
use serde::{Deserialize, Serialize};

use super::index::{CHUNK_ROWS, Index};
use crate::Result;
use crate::catalog::Column;
use crate::values::jsonb::Jsonb;
use crate::values::{Bounds, SqlType, TextForm};

/// A copy has at most this many paths, in all its columns together, since each slows a load.
const MAX_PATHS: usize = 32;
/// A chunk of a path's column takes this much memory, even if all its values are NULL.
const PATH_CHUNK_BYTES: u64 = 16 * CHUNK_ROWS as u64;
const MAX_DEPTH: usize = 4;
/// Keys are kept in the copy's trailer, which has to stay small.
const MAX_KEY_BYTES: usize = 128;
const SAMPLE_ROWS: usize = 256;
/// No more of a sampled value's fields are looked at, however many it has.
const MAX_SAMPLED_FIELDS: usize = 256;
/// A path is frequent if it leads to a scalar in at least one of this many rows.
const MAX_ROWS_PER_SCALAR: usize = 10;

/// The text that `->>` gives at the end of some object keys in a `jsonb` column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnPath {
    pub column: Column,
    /// There is at least one key.
    pub keys: Vec<String>,
}

/// A path that a copy has a column for.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredPath {
    /// The position of the `jsonb` column in the container.
    pub(super) column: usize,
    pub(super) keys: Vec<String>,
    /// The bounds of the path's text in each chunk.
    pub(super) bounds: Vec<Bounds>,
}

/// Picks the paths of a copy that is being written, and makes their columns.
pub(super) struct PathWriter<'a> {
    form: &'a dyn TextForm,
    jsonb_positions: Vec<usize>,
    max_paths: usize,
    /// The paths are `None` until the first chunk has been seen.
    paths: Option<Vec<StoredPath>>,
}

impl<'a> PathWriter<'a> {
    /// `chunk_bytes` is the most memory for the rows of a chunk. Encoding has room for three times
    /// that, so the paths get twice as much.
    pub(super) fn new(index: &Index, chunk_bytes: u64, form: &'a dyn TextForm) -> Self {
        let mut jsonb_positions = Vec::new();
        for (position, id) in index.columns.iter().enumerate() {
            if index.jsonb_columns.contains(id) {
                jsonb_positions.push(position);
            }
        }
        let affordable_count = 2 * chunk_bytes / PATH_CHUNK_BYTES;
        Self {
            form,
            jsonb_positions,
            max_paths: MAX_PATHS.min(affordable_count as usize),
            paths: None,
        }
    }

    /// Records the next chunk, and returns it with the paths' columns after its own.
    pub(super) fn add(&mut self, chunk: &RecordBatch) -> Result<RecordBatch> {
        let paths = self
            .paths
            .get_or_insert_with(|| frequent_paths(chunk, &self.jsonb_positions, self.max_paths));
        let extended = with_path_columns(chunk, paths, self.form)?;
        let added = &extended.columns()[chunk.num_columns()..];
        for (path, texts) in paths.iter_mut().zip(added) {
            path.bounds.push(Bounds::of(texts));
        }
        Ok(extended)
    }

    pub(super) fn finish(self) -> Vec<StoredPath> {
        self.paths.unwrap_or_default()
    }
}

/// Adds a column for each path after the chunk's own.
pub(super) fn with_path_columns(
    chunk: &RecordBatch,
    paths: &[StoredPath],
    form: &dyn TextForm,
) -> Result<RecordBatch> {
    let mut fields = chunk.schema_ref().fields().to_vec();
    let mut columns = chunk.columns().to_vec();
    for (number, path) in paths.iter().enumerate() {
        let texts = texts_at(chunk.column(path.column), &path.keys, form)?;
        let field = Field::new(format!("p{number}"), texts.data_type().clone(), true);
        fields.push(Arc::new(field));
        columns.push(texts);
    }
    let schema = Arc::new(Schema::new(fields));
    Ok(RecordBatch::try_new(schema, columns)?)
}

/// Gives the text at the end of these keys in each value of a `jsonb` column.
pub(super) fn texts_at(
    documents: &ArrayRef,
    keys: &[String],
    form: &dyn TextForm,
) -> Result<ArrayRef> {
    let documents = documents.as_binary_view().iter();
    let values: Vec<_> = documents
        .map(|document| value_at(Jsonb(document?), keys))
        .collect();

    // A string is its own text, and any other value has the text that it is output as.
    let found = values.iter().flatten();
    let others = found.filter(|value| value.kind() != "string");
    let others = BinaryViewArray::from_iter_values(others.map(|value| value.0));
    let written = form.write(&others, SqlType::Jsonb)?;
    let mut written = written.iter().flatten();
    let texts: StringViewArray = values
        .into_iter()
        .map(|value| value?.as_str().or_else(|| written.next()))
        .collect();
    Ok(Arc::new(texts))
}

/// Follows keys through objects. A JSON null at the end counts as no value.
fn value_at<'a>(mut value: Jsonb<'a>, keys: &[String]) -> Option<Jsonb<'a>> {
    for key in keys {
        value = value.as_object()?.get(key)?;
    }
    if value.is_null() { None } else { Some(value) }
}

/// Finds the frequent paths of the `jsonb` columns at these positions, the most frequent first.
fn frequent_paths(chunk: &RecordBatch, positions: &[usize], max_paths: usize) -> Vec<StoredPath> {
    let sample = sampled_rows(chunk.num_rows());
    let mut candidates = Vec::new();
    for &column in positions {
        let documents = chunk.column(column).as_binary_view();
        let mut counter = ScalarCounter::default();
        for &row in &sample {
            if documents.is_valid(row) {
                counter.add(Jsonb(documents.value(row)));
            }
        }
        for (keys, count) in counter.counts {
            if count * MAX_ROWS_PER_SCALAR >= sample.len() {
                candidates.push((count, column, keys));
            }
        }
    }
    candidates.sort_by_key(|(count, _, keys)| (Reverse(*count), keys.len()));

    let mut paths = Vec::new();
    for (_, column, keys) in candidates.into_iter().take(max_paths) {
        paths.push(StoredPath {
            column,
            keys: keys.into_iter().map(str::to_owned).collect(),
            bounds: Vec::new(),
        });
    }
    paths
}

/// Picks rows from all over a chunk. Even steps would miss kinds of row that take turns, so these
/// go round the chunk by a prime that is larger than it.
fn sampled_rows(row_count: usize) -> Vec<usize> {
    const STEP: usize = 1_000_003;
    let steps = 0..row_count.min(SAMPLE_ROWS);
    steps.map(|step| step * STEP % row_count).collect()
}

/// Counts, for each path, the values in which it leads to a scalar other than null.
#[derive(Default)]
struct ScalarCounter<'a> {
    counts: BTreeMap<Vec<&'a str>, usize>,
    /// How many fields of the current value have been looked at.
    field_count: usize,
}

impl<'a> ScalarCounter<'a> {
    fn add(&mut self, document: Jsonb<'a>) {
        self.field_count = 0;
        self.add_fields(document, &mut Vec::new());
    }

    fn add_fields(&mut self, value: Jsonb<'a>, keys: &mut Vec<&'a str>) {
        let Some(object) = value.as_object() else {
            return;
        };
        for (key, field) in object.iter() {
            // Keys come in order of length, so none after a long one is short enough.
            if self.field_count == MAX_SAMPLED_FIELDS || key.len() > MAX_KEY_BYTES {
                return;
            }
            self.field_count += 1;
            keys.push(key);
            if field.is_scalar() && !field.is_null() {
                *self.counts.entry(keys.clone()).or_default() += 1;
            } else if keys.len() < MAX_DEPTH {
                self.add_fields(field, keys);
            }
            keys.pop();
        }
    }
}
