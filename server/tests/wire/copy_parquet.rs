//! COPY reads Parquet files in the shapes that other programs write, and writes theirs.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Date32Array, DurationMillisecondArray, Float32Array, Float64Builder,
    Int32Array, Int32Builder, ListBuilder, MapBuilder, RecordBatch, Time64MicrosecondArray,
    TimestampMicrosecondArray, TimestampMillisecondArray,
};
use arrow::datatypes::{Date32Type, TimestampMicrosecondType};
use covey_slt::Cluster;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tokio_postgres::Client;

use crate::{outcome, run, start, value};

/// Returns a session whose time zone is far from UTC, and a path for the test's file.
async fn start_with_path() -> (Cluster, Client, PathBuf) {
    let (cluster, client) = start(1, &[]).await;
    run(&client, "SET TimeZone = 'America/New_York'").await;
    let path = cluster.storage().with_file_name("file.parquet");
    (cluster, client, path)
}

/// Writes a file with one column, `a`.
fn write(path: &Path, values: ArrayRef) {
    let rows = RecordBatch::try_from_iter([("a", values)]).unwrap();
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.close().unwrap();
}

/// Loads one of a file's columns as `sql_type`, and returns its values in the order of their texts.
async fn loaded(client: &Client, path: &Path, column: &str, sql_type: &str) -> String {
    let create = format!("DROP TABLE IF EXISTS t; CREATE TABLE t ({column} {sql_type})");
    run(client, &create).await;
    let load = format!("COPY t FROM '{}' (FORMAT parquet)", path.display());
    run(client, &load).await;
    let list = format!("SELECT string_agg({column}::text, ' | ' ORDER BY {column}::text) FROM t");
    value(client, &list).await
}

/// Returns 12:00:00.123456 on a day.
fn just_past_noon(julian_day: u32) -> Int96 {
    let nanos = 12 * 3600 * 1_000_000_000_u64 + 123_456_000;
    Int96::from(vec![nanos as u32, (nanos >> 32) as u32, julian_day])
}

/// Writes a file that has each moment as a column's value, in a list and in a struct.
fn write_int96(path: &Path, moments: [Int96; 3]) {
    let schema = "message m {
        required int96 a;
        required group list (LIST) { repeated group list { required int96 element; } }
        required group pair { required int96 at; }
    }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let file = File::create(path).unwrap();
    let mut writer = SerializedFileWriter::new(file, schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let definition_levels = [1; 3];
    let repetition_levels = [0; 3];
    while let Some(mut column) = group.next_column().unwrap() {
        column
            .typed::<Int96Type>()
            .write_batch(&moments, Some(&definition_levels), Some(&repetition_levels))
            .unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    writer.close().unwrap();
}

#[tokio::test]
async fn int96_is_a_moment_in_utc_of_any_year_at_any_depth() {
    let (_cluster, client, path) = start_with_path().await;
    write_int96(&path, [1_721_426, 2_460_311, 5_373_484].map(just_past_noon));

    assert_eq!(
        loaded(&client, &path, "a", "timestamp").await,
        "0001-01-01 12:00:00.123456 | 2024-01-01 12:00:00.123456 | 9999-12-31 12:00:00.123456"
    );
    let with_zone = loaded(&client, &path, "a", "timestamptz").await;
    assert!(with_zone.contains("2024-01-01 07:00:00.123456-05"));
    let in_lists = loaded(&client, &path, "list", "timestamptz[]").await;
    assert!(in_lists.ends_with(r#"{"9999-12-31 07:00:00.123456-05"}"#));
    let in_structs = loaded(&client, &path, "pair", "jsonb").await;
    assert!(in_structs.ends_with(r#"{"at": "9999-12-31T12:00:00.123456Z"}"#));
}

#[tokio::test]
async fn the_zone_in_arrows_metadata_moves_no_moment() {
    let (_cluster, client, path) = start_with_path().await;
    for zone in ["UTC", "Asia/Tokyo", "-11:00", "No/Where"] {
        let moments = TimestampMillisecondArray::from(vec![1_704_146_400_000]);
        write(&path, Arc::new(moments.with_timezone(zone)));
        for (sql_type, expected) in [
            ("timestamp", "2024-01-01 22:00:00"),
            ("timestamptz", "2024-01-01 17:00:00-05"),
            ("date", "2024-01-01"),
            ("text", "2024-01-01T22:00:00Z"),
        ] {
            let found = loaded(&client, &path, "a", sql_type).await;
            assert_eq!(found, expected, "{zone}");
        }
    }
}

#[tokio::test]
async fn nested_values_keep_nan_the_infinities_and_keys_of_any_type() {
    let (_cluster, client, path) = start_with_path().await;
    let mut grid = ListBuilder::new(ListBuilder::new(Float64Builder::new()));
    grid.append_value([
        Some([Some(1.5), Some(f64::NAN)]),
        Some([Some(f64::NEG_INFINITY), None]),
    ]);
    write(&path, Arc::new(grid.finish()));
    assert_eq!(
        loaded(&client, &path, "a", "float8[]").await,
        "{{1.5,NaN},{-Infinity,NULL}}"
    );
    assert_eq!(
        loaded(&client, &path, "a", "jsonb").await,
        r#"[[1.5, "NaN"], ["-Infinity", null]]"#
    );

    let mut map = MapBuilder::new(None, Int32Builder::new(), Float64Builder::new());
    map.keys().append_slice(&[1, -2]);
    map.values().append_slice(&[0.5, f64::INFINITY]);
    map.append(true).unwrap();
    write(&path, Arc::new(map.finish()));
    assert_eq!(
        loaded(&client, &path, "a", "jsonb").await,
        r#"{"1": 0.5, "-2": "Infinity"}"#
    );
}

#[tokio::test]
async fn values_at_the_edges_of_their_types_are_kept() {
    let (_cluster, client, path) = start_with_path().await;
    let cases: [(ArrayRef, &str, &str); 5] = [
        (
            Arc::new(Float32Array::from(vec![0.1, f32::NAN])),
            "float8",
            "0.10000000149011612 | NaN",
        ),
        (
            Arc::new(Date32Array::from(vec![-719_163, 2_932_897])),
            "date",
            "0001-12-31 BC | 10000-01-01",
        ),
        (
            Arc::new(TimestampMicrosecondArray::from(vec![-1])),
            "timestamp",
            "1969-12-31 23:59:59.999999",
        ),
        (
            Arc::new(Time64MicrosecondArray::from(vec![86_400_000_000])),
            "time",
            "24:00:00",
        ),
        (
            Arc::new(DurationMillisecondArray::from(vec![-90_000_500])),
            "interval",
            "-25:00:00.5",
        ),
    ];
    for (values, sql_type, expected) in cases {
        write(&path, values);
        assert_eq!(loaded(&client, &path, "a", sql_type).await, expected);
    }

    write(&path, Arc::new(Date32Array::from(vec![0, 2_000_000_000])));
    run(&client, "CREATE TABLE dates (a date)").await;
    let copy = format!("COPY dates FROM '{}'", path.display());
    let strict_load = format!("{copy} (FORMAT parquet)");
    assert_eq!(outcome(&client, &strict_load).await, "22008");
    let lenient_load = format!("{copy} (FORMAT parquet, ON_ERROR ignore); TABLE dates");
    assert_eq!(value(&client, &lenient_load).await, "1970-01-01");
}

/// Returns a copy of a file of three rows, whose footer says that it has none.
fn with_zero_row_total(sound: &[u8]) -> Vec<u8> {
    // In Thrift's compact form, the total is the i64 that is followed by a list of one row group.
    let total_offset = sound
        .windows(4)
        .position(|bytes| bytes == [0x16, 6, 0x19, 0x1c])
        .unwrap();
    let mut bytes = sound.to_vec();
    bytes[total_offset + 1] = 0;
    bytes
}

/// Returns a copy of a file of one column, whose footer gives zero for the dictionary's offset, and
/// the dictionary's true offset for that of the first data page.
fn with_zero_dictionary_offset(sound: &[u8], footer: ParquetMetaData) -> Vec<u8> {
    let mut group = footer.row_group(0).clone();
    let (start, length) = group.column(0).byte_range();
    let column = group.column(0).clone().into_builder();
    group.columns_mut()[0] = column
        .set_dictionary_page_offset(Some(0))
        .set_data_page_offset(start as i64)
        .build()
        .unwrap();
    let footer = footer.into_builder().set_row_groups(vec![group]).build();
    let mut bytes = sound[..(start + length) as usize].to_vec();
    ParquetMetaDataWriter::new(&mut bytes, &footer)
        .finish()
        .unwrap();
    bytes
}

#[tokio::test]
async fn a_footer_may_give_zero_for_the_total_of_rows_or_the_dictionarys_offset() {
    let (_cluster, client, path) = start_with_path().await;
    write(&path, Arc::new(Int32Array::from(vec![7, 8, 9])));
    let sound = std::fs::read(&path).unwrap();

    std::fs::write(&path, with_zero_row_total(&sound)).unwrap();
    let footer = ParquetMetaDataReader::new()
        .parse_and_finish(&File::open(&path).unwrap())
        .unwrap();
    assert_eq!(footer.file_metadata().num_rows(), 0);
    assert_eq!(loaded(&client, &path, "a", "int").await, "7 | 8 | 9");

    std::fs::write(&path, with_zero_dictionary_offset(&sound, footer)).unwrap();
    assert_eq!(loaded(&client, &path, "a", "int").await, "7 | 8 | 9");
}

#[tokio::test]
async fn infinities_are_exported_as_duckdb_has_them() {
    let (_cluster, client, path) = start_with_path().await;
    let rows = "SELECT v::date AS a, v::timestamp AS b, v::timestamptz AS c
        FROM unnest(ARRAY['-infinity', 'infinity', '0044-03-15 00:00+00 BC']) v";
    let export = format!("COPY ({rows}) TO '{}' (FORMAT parquet)", path.display());
    run(&client, &export).await;

    let mut reader = ParquetRecordBatchReader::try_new(File::open(&path).unwrap(), 2).unwrap();
    let infinities = reader.next().unwrap().unwrap();
    let dates = infinities.column(0).as_primitive::<Date32Type>();
    assert_eq!(dates.values(), &[-i32::MAX, i32::MAX]);
    for column in &infinities.columns()[1..] {
        let moments = column.as_primitive::<TimestampMicrosecondType>();
        assert_eq!(moments.values(), &[-i64::MAX, i64::MAX]);
    }

    run(&client, "SET TimeZone = 'UTC'").await;
    assert_eq!(
        loaded(&client, &path, "a", "date").await,
        "-infinity | 0044-03-15 BC | infinity"
    );
    assert_eq!(
        loaded(&client, &path, "b", "timestamp").await,
        "-infinity | 0044-03-15 00:00:00 BC | infinity"
    );
    assert_eq!(
        loaded(&client, &path, "c", "timestamptz").await,
        "-infinity | 0044-03-15 00:00:00+00 BC | infinity"
    );
}
