//! COPY with the server's own files.

use std::ffi::OsStr;
use std::fs::write;
use std::os::unix::ffi::OsStrExt;

use tempfile::TempDir;
use tokio_postgres::Client;

use crate::{error, outcome, run, start, value};

pub(crate) const ALL_TYPES: &str = r#"CREATE TABLE source AS SELECT g::int2 AS a, g::int AS b, g * 1e12::int8 AS c,
    (g / 7.0)::numeric(12, 3) AS d, g / 3.0 AS e, g / 3::float4 AS f, (g / 3.0)::float4 AS g, g % 2 = 0 AS h,
    E'é"\n,\\' || g AS i, g::char(5) AS j, date '1969-12-01' + g AS k, timestamp '1960-01-01' + g * interval '1.5 s' AS l,
    timestamptz '2024-03-31 00:00+02' + g * interval '1 h' AS m, time '23:00' + g * interval '1 s' AS n,
    g * interval '1 mon 2 days 3.5 s' AS o, md5(g::text)::uuid AS p, decode(md5(g::text), 'hex') AS q,
    ARRAY[g, NULL] AS r, ARRAY['x y', g::text] AS s, jsonb_build_object('k', g) AS t
    FROM generate_series(1, 300) g; INSERT INTO source DEFAULT VALUES"#;

/// Writes each kind of file below `folder`, and reads it back.
pub(crate) async fn assert_round_trips(client: &Client, folder: &str) {
    run(client, ALL_TYPES).await;
    for (name, options) in [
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
            run(
                client,
                &format!("COPY ({rows}) TO '{folder}/part {part}.{name}' ({options})"),
            )
            .await;
        }
        run(
            client,
            "DROP TABLE IF EXISTS t; CREATE TABLE t AS TABLE source WITH NO DATA",
        )
        .await;
        let load = format!("COPY t FROM '{folder}/part *.{name}' ({options})");
        assert_eq!(
            client
                .execute(&load, &[])
                .await
                .unwrap_or_else(|error| panic!("{name}: {error:?}")),
            301
        );
        assert_eq!(
            value(client, "TABLE t ORDER BY b").await,
            value(client, "TABLE source ORDER BY b").await,
            "{name}"
        );
    }
}

#[tokio::test]
async fn every_type_comes_back_from_every_kind_of_file() {
    let ((_cluster, client), folder) = (start(3, &[]).await, TempDir::new().unwrap());
    assert_round_trips(&client, folder.path().to_str().unwrap()).await;
}

#[tokio::test]
async fn a_load_of_many_files_is_all_or_nothing_and_names_the_bad_one() {
    let ((_cluster, client), folder) = (start(3, &[]).await, TempDir::new().unwrap());
    run(&client, "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, n int CHECK (n > 0), note text DEFAULT 'x')")
        .await;
    for number in 1..=9 {
        write(
            folder.path().join(format!("{number}.csv")),
            format!("\u{feff}n\r\n{number}\r\n"),
        )
        .unwrap();
    }
    write(folder.path().join("7.csv"), "n\n7\nseven\n").unwrap();
    let load = format!(
        "COPY t (n) FROM '{}/*.csv' (FORMAT csv, HEADER",
        folder.path().display()
    );
    let failure = error(&client, &format!("{load})")).await;
    assert!(
        failure
            .where_()
            .is_some_and(|at| at.contains("7.csv") && at.contains("line 3")),
        "{failure:?}"
    );
    run(
        &client,
        &format!("BEGIN; {load}, ON_ERROR ignore); ROLLBACK"),
    )
    .await;
    assert_eq!(value(&client, "SELECT count(*) FROM t").await, "0");

    run(&client, &format!("{load}, ON_ERROR ignore)")).await;
    assert_eq!(
        value(
            &client,
            "SELECT count(DISTINCT id), sum(n), count(note) FROM t"
        )
        .await,
        "9|45|9"
    );
    write(folder.path().join("7.csv"), "n\n-7\n").unwrap();
    assert_eq!(outcome(&client, &format!("{load})")).await, "23514");
}

#[tokio::test]
async fn a_file_that_cannot_be_used_gets_a_clear_error() {
    let ((_cluster, client), folder) = (start(1, &[]).await, TempDir::new().unwrap());
    let path = folder.path().display();
    run(
        &client,
        &format!(
            "CREATE TABLE t AS SELECT generate_series(1, 9999) AS id; COPY t TO '{path}/a.gz'"
        ),
    )
    .await;
    write(
        folder.path().join("cut.gz"),
        &std::fs::read(folder.path().join("a.gz")).unwrap()[..5000],
    )
    .unwrap();
    write(folder.path().join("bad.jsonl"), "{\"id\": 1}\n{\"id\": \n").unwrap();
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
    let ((_cluster, client), folder) = (start(1, &[]).await, TempDir::new().unwrap());
    let inner = folder.path().join("x/x");
    std::fs::create_dir_all(&inner).unwrap();
    std::os::unix::fs::symlink("x", folder.path().join("latest")).unwrap();
    for name in ["a.jsonl", "._a.jsonl"] {
        write(inner.join(name), "{\"id\": 7.0, \"grid\": [[1], [2]]}").unwrap();
    }
    let load = format!(
        "COPY t FROM '{}/**/x/**/*.jsonl' (FORMAT json)",
        folder.path().display()
    );
    assert_eq!(
        value(
            &client,
            &format!("CREATE TABLE t (id int, grid int[]); {load}; TABLE t")
        )
        .await,
        "7|{{1},{2}}"
    );

    write(
        inner.join("deep.jsonl"),
        format!(
            "{{\"grid\": {}{}}}",
            "[".repeat(100_000),
            "]".repeat(100_000)
        ),
    )
    .unwrap();
    assert!(outcome(&client, &load).await.starts_with("5400"));
    write(inner.join(OsStr::from_bytes(b"caf\xe9.jsonl")), "{}").unwrap();
    assert!(
        error(&client, &load)
            .await
            .message()
            .contains("its name is not in UTF-8")
    );
}
