//! Arrays keep their values in a Parquet file and in the log, and old text is read as arrays.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, Date32Array, Int64Array, IntervalMonthDayNanoArray, RecordBatch,
    StringViewArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::IntervalMonthDayNano;
use object_store::memory::InMemory;

use super::arrays::{concat_arrays, sort};
use super::encoder::{Encoder, Finished};
use super::parquet::{ParquetFile, WholeFile};
use super::stored::{for_parquet, for_queries, vortex_type};
use super::{Body, Container, Part, Size, compact};
use crate::catalog::{Column, StoredContainer};
use crate::communal::{self, Communal};
use crate::ids::{ColumnId, Epoch, ShardId, StorageId, Version};
use crate::values::array::{Arrays, Dimension, array_column, encode_shape};
use crate::values::size::value_widths;
use crate::values::test_form::IntegerArrayText;
use crate::values::{DistinctSketch, Rows, SqlType, TextForm, key_fingerprints};

const ROWS: usize = 3000;
const CHUNK_BYTES: u64 = 1 << 20;

/// Cuts elements into pairs. Every third array starts at 0, and every fifth is NULL.
fn pairs(elements: ArrayRef) -> ArrayRef {
    let row_count = elements.len() / 2;
    let mut from_zero = Vec::new();
    let dimension = Dimension {
        lower: 0,
        length: 2,
    };
    encode_shape(&mut from_zero, &[dimension]);
    let shape = |row: usize| match row % 3 {
        0 => from_zero.clone(),
        _ => Vec::new(),
    };
    let shapes = BinaryArray::from_iter_values((0..row_count).map(shape));
    let nulls: NullBuffer = (0..row_count).map(|row| row % 5 > 0).collect();
    let offsets = OffsetBuffer::from_lengths(vec![2; row_count]);
    array_column(offsets, elements, shapes, Some(nulls))
}

/// A column of each of several types. A flat one comes last, after those with several leaves.
fn samples() -> (Vec<Column>, Vec<ArrayRef>) {
    let numbers = 0..2 * ROWS as i32;
    let text = |number: i32| (number % 7 > 0).then(|| format!("a text not inlined {number}"));
    let texts: StringViewArray = numbers.clone().map(text).collect();
    let intervals = numbers
        .clone()
        .map(|number| IntervalMonthDayNano::new(-1, number, 3));
    let dates = Date32Array::from_iter_values(numbers.map(|number| i32::MAX - number));
    let arrays = vec![
        pairs(Arc::new(texts)),
        pairs(Arc::new(IntervalMonthDayNanoArray::from_iter_values(
            intervals,
        ))),
        pairs(Arc::new(dates)),
        Arc::new(Int64Array::from_iter_values(0..ROWS as i64)),
    ];
    let types = [
        SqlType::Text.array(),
        SqlType::Interval(None).array(),
        SqlType::Date.array(),
        SqlType::BigInt,
    ];
    let mut columns = Vec::new();
    for (id, sql_type) in (1..).zip(types) {
        columns.push(Column::new(ColumnId(id), String::new(), sql_type));
    }
    (columns, arrays)
}

fn encoded(columns: &[Column], arrays: &[ArrayRef]) -> Finished {
    let mut encoder = Encoder::new(columns, CHUNK_BYTES).unwrap();
    encoder.push(arrays).unwrap();
    encoder.finish(StorageId(1), Version(1)).unwrap()
}

fn integer_arrays(texts: Vec<Option<&str>>) -> ArrayRef {
    let sql_type = SqlType::BigInt.array();
    IntegerArrayText.read(&texts.into(), sql_type).unwrap()
}

#[tokio::test]
async fn a_file_gives_back_arrays_by_block_and_as_a_stream() {
    let (columns, arrays) = samples();
    let Finished { file, bytes, .. } = encoded(&columns, &arrays);
    let store: Communal = Arc::new(InMemory::new());
    communal::upload(&store, &file.path(), bytes.clone())
        .await
        .unwrap();
    let parquet = ParquetFile::open(&store, file).await.unwrap();
    let whole = WholeFile::verified(file, bytes).unwrap();
    let chunks: Vec<_> = whole.chunks(10_000).map(Result::unwrap).collect();
    for (position, expected) in arrays.iter().enumerate() {
        let block = parquet.read(&store, 0, position).await.unwrap();
        assert_eq!(&for_queries(block, expected.data_type()).unwrap(), expected);

        let pieces = chunks.iter().map(|chunk| chunk.column(position).clone());
        let streamed = concat_arrays(&Vec::from_iter(pieces)).unwrap();
        let streamed = for_queries(streamed, expected.data_type()).unwrap();
        assert_eq!(&streamed, expected);
    }
}

#[test]
fn damage_to_any_leaf_is_noticed() {
    let (columns, arrays) = samples();
    let Finished { file, bytes, .. } = encoded(&columns, &arrays);
    for offset in (0..file.tail_offset as usize).step_by(50) {
        let mut damaged = bytes.to_vec();
        damaged[offset] ^= 1;
        assert!(WholeFile::verified(file, damaged.into()).is_err());
    }
}

#[test]
fn arrays_come_back_from_the_types_that_vortex_holds() {
    let (_, arrays) = samples();
    for array in arrays {
        let array = array.slice(7, 100);
        let stored = cast(&for_parquet(&array), &vortex_type(array.data_type())).unwrap();
        assert_eq!(&for_queries(stored, array.data_type()).unwrap(), &array);
    }
}

#[test]
fn a_compacted_slice_holds_only_its_own_elements() {
    let (_, arrays) = samples();
    for array in &arrays[..3] {
        let slice = array.slice(1001, 3);
        let compacted = compact(slice.clone());
        assert_eq!(&compacted, &slice);
        assert_eq!(Arrays::of(&compacted).elements().len(), 6);
        assert!(compacted.get_buffer_memory_size() < 4000);
        let rows = RecordBatch::try_from_iter([("value", compacted)]).unwrap();
        assert!(Size::of(&rows).bytes < 400);
    }
}

#[test]
fn an_array_is_as_wide_as_its_elements() {
    let arrays = integer_arrays(vec![Some("{1}"), Some("{1,2,3}"), Some("{}"), None]);
    assert_eq!(value_widths(&arrays.slice(1, 3)), [32, 8, 8]);
}

#[test]
fn equal_arrays_sort_together_and_count_once() {
    let arrays = integer_arrays(vec![Some("{10}"), None, Some("{9,1}"), Some("{10}")]);
    let expected = integer_arrays(vec![Some("{9,1}"), Some("{10}"), Some("{10}"), None]);
    assert_eq!(DistinctSketch::of(&arrays).unwrap().estimate(), 3.0);
    assert_eq!(sort(&[0], vec![vec![arrays]]).unwrap(), [expected]);
}

#[test]
fn arrays_of_json_are_keys_by_their_text() {
    let texts = StringViewArray::from_iter_values(["0", "0", "1", "2", "1", "2", "1", "2"]);
    let arrays = pairs(Arc::new(texts));
    let keys = key_fingerprints([(SqlType::Json.array(), &arrays)], false).unwrap();
    assert_eq!(keys[0], None);
    assert_eq!(keys[1], keys[2]);
    assert_ne!(keys[2], keys[3]);
}

#[test]
fn logged_and_missing_values_of_format_1_are_read_from_their_text() {
    let text_row = |text: &str| {
        let texts: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
        Rows(RecordBatch::try_from_iter([("c1", texts)]).unwrap())
    };
    let container = Container {
        id: StorageId(1),
        shard: ShardId::REPLICA,
        row_count: 1,
        first_row: Some(0),
        body: Body::Logged(text_row("{1,2}")),
        bounds: Default::default(),
        decoded: None,
    };
    let record = serde_json::json!({"container": container, "epochs": [Epoch(1), Epoch(1)]});
    let stored: StoredContainer = serde_json::from_value(record).unwrap();
    let logged = Column::new(ColumnId(1), String::new(), SqlType::BigInt.array());
    let added = Column {
        id: ColumnId(2),
        missing: Some(text_row("{3}")),
        ..logged.clone()
    };
    let parts = Part::all_at(Epoch::LAST, [&stored], &[logged, added], &IntegerArrayText).unwrap();
    let Body::Logged(Rows(rows)) = &parts[0].body else {
        panic!("logged rows have no file");
    };
    assert_eq!(rows.column(0), &integer_arrays(vec![Some("{1,2}")]));
    assert_eq!(rows.column(1), &integer_arrays(vec![Some("{3}")]));
}
