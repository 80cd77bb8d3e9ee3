//! Parquet files in the shapes that other programs write.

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
use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tokio_postgres::Client;

use crate::{outcome, run, start, value};

/// The session's zone is far from UTC.
async fn start_with_path() -> (Cluster, Client, PathBuf) {
    let (cluster, client) = start(1, &[]).await;
    run(&client, "SET TimeZone = 'America/New_York'").await;
    let path = cluster.storage().with_file_name("file.parquet");
    (cluster, client, path)
}

/// A file with one column, `a`.
fn write(path: &Path, values: ArrayRef) {
    let rows = RecordBatch::try_from_iter([("a", values)]).unwrap();
    let mut writer =
        ArrowWriter::try_new(File::create(path).unwrap(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.close().unwrap();
}

/// The values of one of the file's columns in a column of this type, in the order of their texts.
async fn loaded(client: &Client, path: &Path, name: &str, sql_type: &str) -> String {
    run(
        client,
        &format!("DROP TABLE IF EXISTS t; CREATE TABLE t ({name} {sql_type})"),
    )
    .await;
    run(
        client,
        &format!("COPY t FROM '{}' (FORMAT parquet)", path.display()),
    )
    .await;
    value(
        client,
        &format!("SELECT string_agg({name}::text, ' | ' ORDER BY {name}::text) FROM t"),
    )
    .await
}

#[tokio::test]
async fn int96_is_a_moment_in_utc_of_any_year_at_any_depth() {
    let (_cluster, client, path) = start_with_path().await;
    let schema = "message m {
        required int96 a;
        required group list (LIST) { repeated group list { required int96 element; } }
        required group pair { required int96 at; }
    }";
    let noon_of = |julian_day: u32| {
        let nanos = 12 * 3600 * 1_000_000_000_u64 + 123_456_000;
        Int96::from(vec![nanos as u32, (nanos >> 32) as u32, julian_day])
    };
    let moments = [1_721_426, 2_460_311, 5_373_484].map(noon_of);
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer =
        SerializedFileWriter::new(File::create(&path).unwrap(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    while let Some(mut column) = group.next_column().unwrap() {
        column
            .typed::<Int96Type>()
            .write_batch(&moments, Some(&[1; 3]), Some(&[0; 3]))
            .unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    writer.close().unwrap();

    assert_eq!(
        loaded(&client, &path, "a", "timestamp").await,
        "0001-01-01 12:00:00.123456 | 2024-01-01 12:00:00.123456 | 9999-12-31 12:00:00.123456"
    );
    assert!(
        loaded(&client, &path, "a", "timestamptz")
            .await
            .contains("2024-01-01 07:00:00.123456-05")
    );
    assert!(
        loaded(&client, &path, "list", "timestamptz[]")
            .await
            .ends_with(r#"{"9999-12-31 07:00:00.123456-05"}"#)
    );
    assert!(
        loaded(&client, &path, "pair", "jsonb")
            .await
            .ends_with(r#"{"at": "9999-12-31T12:00:00.123456Z"}"#)
    );
}

#[tokio::test]
async fn the_zone_in_arrows_metadata_moves_no_moment() {
    let (_cluster, client, path) = start_with_path().await;
    for zone in ["UTC", "Asia/Tokyo", "-11:00", "No/Where"] {
        write(
            &path,
            Arc::new(TimestampMillisecondArray::from(vec![1_704_146_400_000]).with_timezone(zone)),
        );
        for (sql_type, expected) in [
            ("timestamp", "2024-01-01 22:00:00"),
            ("timestamptz", "2024-01-01 17:00:00-05"),
            ("date", "2024-01-01"),
            ("text", "2024-01-01T22:00:00Z"),
        ] {
            assert_eq!(
                loaded(&client, &path, "a", sql_type).await,
                expected,
                "{zone}"
            );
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
    let load = format!("COPY dates FROM '{}' (FORMAT parquet", path.display());
    run(&client, "CREATE TABLE dates (a date)").await;
    assert_eq!(outcome(&client, &format!("{load})")).await, "22008");
    assert_eq!(
        value(&client, &format!("{load}, ON_ERROR ignore); TABLE dates")).await,
        "1970-01-01"
    );
}

#[tokio::test]
async fn a_footer_may_give_zero_for_the_total_of_rows_or_the_dictionarys_offset() {
    let (_cluster, client, path) = start_with_path().await;
    write(&path, Arc::new(Int32Array::from(vec![7, 8, 9])));
    let sound = std::fs::read(&path).unwrap();

    // In Thrift's compact form, the total is the i64 that is followed by a list of one row group.
    let total_at = sound
        .windows(4)
        .position(|bytes| bytes == [0x16, 6, 0x19, 0x1c])
        .unwrap();
    let mut bytes = sound.clone();
    bytes[total_at + 1] = 0;
    std::fs::write(&path, bytes).unwrap();
    let footer = ParquetMetaDataReader::new()
        .parse_and_finish(&File::open(&path).unwrap())
        .unwrap();
    assert_eq!(footer.file_metadata().num_rows(), 0);
    assert_eq!(loaded(&client, &path, "a", "int").await, "7 | 8 | 9");

    let mut group = footer.row_group(0).clone();
    let (start, length) = group.column(0).byte_range();
    let column = group
        .column(0)
        .clone()
        .into_builder()
        .set_dictionary_page_offset(Some(0));
    group.columns_mut()[0] = column.set_data_page_offset(start as i64).build().unwrap();
    let mut bytes = sound[..(start + length) as usize].to_vec();
    ParquetMetaDataWriter::new(
        &mut bytes,
        &footer.into_builder().set_row_groups(vec![group]).build(),
    )
    .finish()
    .unwrap();
    std::fs::write(&path, bytes).unwrap();
    assert_eq!(loaded(&client, &path, "a", "int").await, "7 | 8 | 9");
}

#[tokio::test]
async fn infinities_are_exported_as_duckdb_has_them() {
    let (_cluster, client, path) = start_with_path().await;
    let rows = "SELECT v::date AS a, v::timestamp AS b, v::timestamptz AS c
        FROM unnest(ARRAY['-infinity', 'infinity', '0044-03-15 00:00+00 BC']) v";
    run(
        &client,
        &format!("COPY ({rows}) TO '{}' (FORMAT parquet)", path.display()),
    )
    .await;

    let written = ParquetRecordBatchReader::try_new(File::open(&path).unwrap(), 2)
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(
        written.column(0).as_primitive::<Date32Type>().values(),
        &[-i32::MAX, i32::MAX]
    );
    for moments in &written.columns()[1..] {
        assert_eq!(
            moments.as_primitive::<TimestampMicrosecondType>().values(),
            &[-i64::MAX, i64::MAX]
        );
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
