//! Good input with seeded damage gets an answer or a clear error, and other sessions go on.

use covey_slt::Cluster;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::Client;

use crate::copy::{copy_in, copy_out_bytes};
use crate::copy_files::ALL_TYPES;
use crate::raw::{BINARY, Message, Wire, bind, execute, parse, sync};
use crate::{log_of, outcome, rows, run, start_guarded, value};

/// Returns a copy of `good` that is cut short, spliced or overwritten at up to three positions.
fn damage(rng: &mut StdRng, good: &[u8]) -> Vec<u8> {
    let mut bytes = good.to_vec();
    for _ in 0..rng.random_range(1..4) {
        let start = rng.random_range(0..=bytes.len());
        let end = bytes.len().min(start + rng.random_range(0..5));
        let patches: [&[u8]; 8] = [
            b"",
            b"\0",
            b"\xff\xff\xff\xff",
            b"\x7f\xff\xff\xff",
            b"\x80\0",
            b"\"",
            b"\\",
            &[rng.random()],
        ];
        let patch = patches[rng.random_range(0..patches.len())];
        match rng.random_range(0..6) {
            0 => bytes.truncate(start),
            1 | 2 => bytes = [&bytes[..start], patch, &bytes[end..]].concat(),
            _ => {
                for (byte, &replacement) in bytes[start..].iter_mut().zip(patch) {
                    *byte = replacement;
                }
            }
        }
    }
    bytes
}

/// Starts a node that keeps a log, has the table `source`, and asks for no password.
async fn start_with_source() -> (Cluster, Client) {
    let (cluster, client) = start_guarded(1, &[]).await;
    let setup = format!("ALTER USER dbadmin PASSWORD NULL; {ALL_TYPES}");
    run(&client, &setup).await;
    (cluster, client)
}

async fn assert_unharmed(cluster: &Cluster, client: &Client) {
    assert_eq!(value(client, "SELECT count(*) FROM source").await, "301");
    let log = log_of(cluster);
    assert_eq!(log.lines().find(|line| line.contains("panicked")), None);
}

/// Checks that a message's kind and length alone get a fatal error, and end the connection.
async fn assert_header_is_fatal(cluster: &Cluster, header: &[u8]) {
    let mut wire = Wire::connect(cluster.port(0)).await;
    wire.stream.write_all(header).await.unwrap();
    let mut reply = Vec::new();
    wire.stream.read_to_end(&mut reply).await.unwrap();
    assert!(reply.starts_with(b"E"), "{header:?}");
    assert!(reply[5..].starts_with(b"SFATAL"), "{header:?}");
}

#[tokio::test]
async fn damaged_messages() {
    let (cluster, client) = start_with_source().await;
    let mut wire = Wire::connect(cluster.port(0)).await;
    let mut rng = StdRng::seed_from_u64(1);
    let good = [
        parse("SELECT $1::int"),
        bind(&[BINARY], &[b"\0\0\0\x07"], &[BINARY]),
        Message::new(b'D', b"P\0"),
        execute(),
        Message::new(b'C', b"S\0"),
        sync(),
    ];
    let mut error_count = 0;
    for _ in 0..1500 {
        let index = rng.random_range(0..good.len() - 1);
        let good_body = &good[index].body;
        let bad_body = damage(&mut rng, good_body);
        let is_cut_short = bad_body.len() < good_body.len() && good_body.starts_with(&bad_body);
        let mut messages = good.clone();
        messages[index].body = bad_body;

        let outline = wire.outline(&messages).await;
        assert!(!outline.contains("E(XX"), "{messages:?}");
        if outline.contains('E') {
            error_count += 1;
        } else {
            assert!(!is_cut_short, "{messages:?}");
        }
    }
    assert!(error_count > 750, "{error_count}");

    for header in [
        b"?\0\0\0\x04",
        b"Q\0\0\0\x03",
        b"Q\x7f\xff\xff\xff",
        b"d\xff\xff\xff\xff",
    ] {
        assert_header_is_fatal(&cluster, header).await;
    }
    assert_unharmed(&cluster, &client).await;
}

/// Returns one value of a column of `source`, in its binary form.
async fn binary_value(wire: &mut Wire, column: &str) -> Vec<u8> {
    let select = parse(&format!("SELECT {column} FROM source WHERE b = 7"));
    let messages = [select, bind(&[], &[], &[BINARY]), execute(), sync()];
    let replies = wire.exchange(&messages).await;
    // The row begins with its count of values, and the length of the first.
    replies[2].body[6..].to_vec()
}

async fn execute_with_binary(wire: &mut Wire, parameter: &[u8]) -> String {
    let messages = [bind(&[BINARY], &[parameter], &[BINARY]), execute(), sync()];
    wire.outline(&messages).await
}

#[tokio::test]
async fn damaged_binary_values() {
    let (cluster, client) = start_with_source().await;
    let mut wire = Wire::connect(cluster.port(0)).await;
    let mut rng = StdRng::seed_from_u64(2);
    let types = "SELECT attname, atttypid::regtype FROM pg_attribute
        WHERE attrelid = 'source'::regclass AND attnum > 0";
    for line in rows(&client, types).await {
        let (column, sql_type) = line.split_once('|').unwrap();
        let good = binary_value(&mut wire, column).await;
        let select = parse(&format!("SELECT $1::{sql_type}, $1::text"));
        wire.exchange(&[select, sync()]).await;
        let outline = execute_with_binary(&mut wire, &good).await;
        assert_eq!(outline, "2DCZ", "{sql_type}");

        let mut error_count = 0;
        for _ in 0..150 {
            let bad = damage(&mut rng, &good);
            let outline = execute_with_binary(&mut wire, &bad).await;
            assert!(!outline.contains("E(XX"), "{sql_type} {bad:?}");
            if outline.contains('E') {
                error_count += 1;
            }
        }
        // Any bytes are a valid bytea.
        assert_eq!(error_count > 0, sql_type != "bytea", "{sql_type}");
    }
    assert_unharmed(&cluster, &client).await;
}

#[tokio::test]
async fn damaged_copy_data() {
    const COPY_ROWS: &str = "COPY (SELECT * FROM source WHERE b < 3)";
    let (cluster, client) = start_with_source().await;
    let mut rng = StdRng::seed_from_u64(3);
    run(&client, "CREATE TABLE t AS TABLE source WITH NO DATA").await;
    let mut loaded_count = 0;
    for format in ["text", "csv", "binary", "json"] {
        let options = format!("(FORMAT {format})");
        let good = copy_out_bytes(&client, &format!("{COPY_ROWS} TO STDOUT {options}")).await;
        let mut error_count = 0;
        for _ in 0..200 {
            let bad = damage(&mut rng, &good);
            match copy_in(&client, &options, &bad).await {
                Ok(row_count) => loaded_count += row_count,
                Err(error) => {
                    let state = error.code().code();
                    assert!(!state.starts_with("XX"), "{format}: {error:?}");
                    error_count += 1;
                }
            }
        }
        assert!(error_count > 100, "{format}: {error_count}");
    }
    let stored_count = value(&client, "SELECT count(*) FROM t").await;
    assert_eq!(stored_count, loaded_count.to_string());

    let path = cluster.storage().with_file_name("rows.parquet");
    let export = format!("{COPY_ROWS} TO '{}' (FORMAT parquet)", path.display());
    run(&client, &export).await;
    assert_unharmed(&cluster, &client).await;
    let good = std::fs::read(&path).unwrap();
    let load = format!("COPY t FROM '{}' (FORMAT parquet)", path.display());
    for _ in 0..100 {
        std::fs::write(&path, damage(&mut rng, &good)).unwrap();
        let state = outcome(&client, &load).await;
        assert!(!state.starts_with("XX"), "{state}");
    }
}
