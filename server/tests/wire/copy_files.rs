//! COPY reads and writes the server's own files.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use tempfile::TempDir;
use tokio_postgres::Client;

use crate::{assert_message_has, error, outcome, run, start, value};

/// This makes the table `source`, with a column of each type: 300 rows, and one more of NULLs.
pub(crate) const ALL_TYPES: &str = r#"CREATE TABLE source AS SELECT
        g::int2 AS a,
        g::int AS b,
        g * 1e12::int8 AS c,
        (g / 7.0)::numeric(12, 3) AS d,
        g / 3.0 AS e,
        g / 3::float4 AS f,
        (g / 3.0)::float4 AS g,
        g % 2 = 0 AS h,
        E'é"\n,\\' || g AS i,
        g::char(5) AS j,
        date '1969-12-01' + g AS k,
        timestamp '1960-01-01' + g * interval '1.5 s' AS l,
        timestamptz '2024-03-31 00:00+02' + g * interval '1 h' AS m,
        time '23:00' + g * interval '1 s' AS n,
        g * interval '1 mon 2 days 3.5 s' AS o,
        md5(g::text)::uuid AS p,
        decode(md5(g::text), 'hex') AS q,
        ARRAY[g, NULL] AS r,
        ARRAY['x y', g::text] AS s,
        jsonb_build_object('k', g) AS t
    FROM generate_series(1, 300) g;
    INSERT INTO source DEFAULT VALUES"#;

/// Writes each kind of file below `folder`, and reads it back.
pub(crate) async fn assert_round_trips(client: &Client, folder: &str) {
    run(client, ALL_TYPES).await;
    for (extension, options) in [
        ("txt", "FORMAT text"),
        ("csv", "FORMAT csv, HEADER"),
        ("csv.gz", "FORMAT csv"),
        ("csv.zst", "FORMAT csv"),
        ("bin", "FORMAT binary"),
        ("jsonl", "FORMAT json"),
        ("parquet", "FORMAT parquet"),
    ] {
        for part in 0..3 {
            let rows = format!("SELECT * FROM source WHERE coalesce(b, 0) % 3 = {part}");
            let export = format!("COPY ({rows}) TO '{folder}/part {part}.{extension}' ({options})");
            run(client, &export).await;
        }
        let reset = "DROP TABLE IF EXISTS t; CREATE TABLE t AS TABLE source WITH NO DATA";
        run(client, reset).await;
        let load = format!("COPY t FROM '{folder}/part *.{extension}' ({options})");
        match client.execute(&load, &[]).await {
            Ok(row_count) => assert_eq!(row_count, 301),
            Err(error) => panic!("{extension}: {error:?}"),
        }
        // A Parquet file has one scale for a column, so a bare numeric loses the zeros at its end.
        let quotient = if extension == "parquet" {
            "trim_scale(e)"
        } else {
            "e"
        };
        let list = format!("a, b, c, d, {quotient}, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t");
        let loaded = value(client, &format!("SELECT {list} FROM t ORDER BY b")).await;
        let original = value(client, &format!("SELECT {list} FROM source ORDER BY b")).await;
        assert_eq!(loaded, original, "{extension}");
    }
}

#[tokio::test]
async fn every_type_comes_back_from_every_kind_of_file() {
    let (_cluster, client) = start(3, &[]).await;
    let folder = TempDir::new().unwrap();
    assert_round_trips(&client, folder.path().to_str().unwrap()).await;
}

#[tokio::test]
async fn a_load_of_many_files_is_all_or_nothing_and_names_the_bad_one() {
    let (_cluster, client) = start(3, &[]).await;
    let folder = TempDir::new().unwrap();
    let create = "CREATE TABLE t
        (id int GENERATED ALWAYS AS IDENTITY, n int CHECK (n > 0), note text DEFAULT 'x')";
    run(&client, create).await;
    for number in 1..=9 {
        let file = folder.path().join(format!("{number}.csv"));
        fs::write(file, format!("\u{feff}n\r\n{number}\r\n")).unwrap();
    }
    let bad_file = folder.path().join("7.csv");
    fs::write(&bad_file, "n\n7\nseven\n").unwrap();
    let copy = format!("COPY t (n) FROM '{}/*.csv'", folder.path().display());
    let strict_load = format!("{copy} (FORMAT csv, HEADER)");
    let lenient_load = format!("{copy} (FORMAT csv, HEADER, ON_ERROR ignore)");

    let failure = error(&client, &strict_load).await;
    let context = failure.where_().unwrap_or_default();
    assert!(context.contains("7.csv"), "{failure:?}");
    assert!(context.contains("line 3"), "{failure:?}");
    run(&client, &format!("BEGIN; {lenient_load}; ROLLBACK")).await;
    assert_eq!(value(&client, "SELECT count(*) FROM t").await, "0");

    run(&client, &lenient_load).await;
    let totals = "SELECT count(DISTINCT id), sum(n), count(note) FROM t";
    assert_eq!(value(&client, totals).await, "9|45|9");
    fs::write(&bad_file, "n\n-7\n").unwrap();
    assert_eq!(outcome(&client, &strict_load).await, "23514");
}

#[tokio::test]
async fn a_file_that_cannot_be_used_gets_a_clear_error() {
    let (_cluster, client) = start(1, &[]).await;
    let folder = TempDir::new().unwrap();
    let path = folder.path().display();
    let setup =
        format!("CREATE TABLE t AS SELECT generate_series(1, 9999) AS id; COPY t TO '{path}/a.gz'");
    run(&client, &setup).await;
    let whole = fs::read(folder.path().join("a.gz")).unwrap();
    fs::write(folder.path().join("cut.gz"), &whole[..5000]).unwrap();
    fs::write(folder.path().join("bad.jsonl"), "{\"id\": 1}\n{\"id\": \n").unwrap();
    for (sql, state) in [
        (format!("COPY t FROM '{path}/missing'"), "58P01"),
        (format!("COPY t FROM '{path}/*.none'"), "58P01"),
        (format!("COPY t FROM '{path}/cut.gz'"), "22P04"),
        (
            format!("COPY t FROM '{path}/a.gz' (FORMAT parquet)"),
            "22P04",
        ),
        (
            format!("COPY t FROM '{path}/bad.jsonl' (FORMAT json)"),
            "22P02",
        ),
        (format!("COPY t TO '{path}'"), "42809"),
        (
            format!("COPY (SELECT 1 / (id - 9000) FROM t) TO '{path}/partial'"),
            "22012",
        ),
        (
            format!("COPY (SELECT id, id FROM t) TO '{path}/partial' (FORMAT parquet)"),
            "42701",
        ),
        (
            format!("COPY (SELECT id, id FROM t) TO '{path}/partial' (FORMAT json)"),
            "42701",
        ),
        ("COPY t TO 'relative'".into(), "42602"),
        ("COPY t TO PROGRAM 'true'".into(), "0A000"),
    ] {
        assert_eq!(outcome(&client, &sql).await, state, "{sql}");
    }
    assert!(!folder.path().join("partial").exists());
    assert_eq!(value(&client, "SELECT count(*) FROM t").await, "9999");
}

#[tokio::test]
async fn a_glob_loads_each_file_once_and_passes_over_only_hidden_ones() {
    let (_cluster, client) = start(1, &[]).await;
    let folder = TempDir::new().unwrap();
    let inner = folder.path().join("x/x");
    fs::create_dir_all(&inner).unwrap();
    std::os::unix::fs::symlink("x", folder.path().join("latest")).unwrap();
    for name in ["a.jsonl", "._a.jsonl"] {
        fs::write(inner.join(name), "{\"id\": 7.0, \"grid\": [[1], [2]]}").unwrap();
    }
    let path = folder.path().display();
    let load = format!("COPY t FROM '{path}/**/x/**/*.jsonl' (FORMAT json)");
    let load_and_read = format!("CREATE TABLE t (id int, grid int[]); {load}; TABLE t");
    assert_eq!(value(&client, &load_and_read).await, "7|{{1},{2}}");

    let deep_array = "[".repeat(100_000) + &"]".repeat(100_000);
    let deep_row = format!("{{\"grid\": {deep_array}}}");
    fs::write(inner.join("deep.jsonl"), deep_row).unwrap();
    assert!(outcome(&client, &load).await.starts_with("5400"));

    fs::write(inner.join(OsStr::from_bytes(b"caf\xe9.jsonl")), "{}").unwrap();
    let failure = error(&client, &load).await;
    assert_message_has(&failure, "its name is not in UTF-8");
}
