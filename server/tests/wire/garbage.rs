//! Good input with seeded damage. It gets an answer or a clear error, and other sessions go on.

use futures::TryStreamExt;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::io::AsyncReadExt;

use crate::copy::copy_in;
use crate::copy_files::ALL_TYPES;
use crate::raw::{Wire, bind, execute, parse, sync};
use crate::{log_of, outcome, run, start_guarded, value};

fn damage(random: &mut StdRng, good: &[u8]) -> Vec<u8> {
    let mut bytes = good.to_vec();
    for _ in 0..random.random_range(1..4) {
        let place = random.random_range(0..=bytes.len());
        let end = bytes.len().min(place + random.random_range(0..5));
        let patches: [&[u8]; 8] = [
            b"",
            b"\0",
            b"\xff\xff\xff\xff",
            b"\x7f\xff\xff\xff",
            b"\x80\0",
            b"\"",
            b"\\",
            &[random.random()],
        ];
        let patch = patches[random.random_range(0..patches.len())];
        match random.random_range(0..6) {
            0 => bytes.truncate(place),
            1 | 2 => drop(bytes.splice(place..end, patch.iter().copied())),
            _ => bytes[place..]
                .iter_mut()
                .zip(patch)
                .for_each(|(byte, new)| *byte = *new),
        }
    }
    bytes
}

async fn open_wire() -> (covey_slt::Cluster, tokio_postgres::Client, Wire) {
    let (cluster, client) = start_guarded(1, &[]).await;
    run(
        &client,
        &format!("ALTER USER dbadmin PASSWORD NULL; {ALL_TYPES}"),
    )
    .await;
    let wire = Wire::connect(cluster.port(0)).await;
    (cluster, client, wire)
}

async fn assert_unharmed(cluster: &covey_slt::Cluster, client: &tokio_postgres::Client) {
    assert_eq!(value(client, "SELECT count(*) FROM source").await, "301");
    assert_eq!(
        log_of(cluster)
            .lines()
            .find(|line| line.contains("panicked")),
        None
    );
}

#[tokio::test]
async fn damaged_messages() {
    let ((cluster, client, mut wire), mut random) = (open_wire().await, StdRng::seed_from_u64(1));
    let good = [
        parse("SELECT $1::int"),
        bind(&[1], &[b"\0\0\0\x07"], &[1]),
        (b'D', b"P\0".into()),
        execute(),
        (b'C', b"S\0".into()),
        sync(),
    ];
    let mut error_count = 0;
    for _ in 0..1500 {
        let (mut messages, place) = (good.clone(), random.random_range(0..good.len() - 1));
        messages[place].1 = damage(&mut random, &good[place].1);
        let outline = wire.outline(&messages).await;
        assert!(!outline.contains("E(XX"), "{messages:?}");
        let is_cut_short =
            messages[place].1 != good[place].1 && good[place].1.starts_with(&messages[place].1);
        assert!(outline.contains('E') || !is_cut_short, "{messages:?}");
        error_count += usize::from(outline.contains('E'));
    }
    assert!(error_count > 750, "{error_count}");
    for header in [
        b"?\0\0\0\x04",
        b"Q\0\0\0\x03",
        b"Q\x7f\xff\xff\xff",
        b"d\xff\xff\xff\xff",
    ] {
        let (mut wire, mut reply) = (Wire::connect(cluster.port(0)).await, Vec::new());
        tokio::io::AsyncWriteExt::write_all(&mut wire.0, header)
            .await
            .unwrap();
        wire.0.read_to_end(&mut reply).await.unwrap();
        assert!(
            reply.starts_with(b"E") && reply[5..].starts_with(b"SFATAL"),
            "{header:?}"
        );
    }
    assert_unharmed(&cluster, &client).await;
}

#[tokio::test]
async fn damaged_binary_values() {
    let ((cluster, client, mut wire), mut random) = (open_wire().await, StdRng::seed_from_u64(2));
    let types = "SELECT attname, atttypid::regtype FROM pg_attribute WHERE attrelid = 'source'::regclass AND attnum > 0";
    for line in crate::rows(&client, types).await {
        let (column, sql_type) = line.split_once('|').unwrap();
        let select = parse(&format!("SELECT {column} FROM source WHERE b = 7"));
        let good = wire
            .exchange(&[select, bind(&[], &[], &[1]), execute(), sync()])
            .await[2]
            .1[6..]
            .to_vec();
        wire.exchange(&[parse(&format!("SELECT $1::{sql_type}, $1::text")), sync()])
            .await;
        assert_eq!(
            wire.outline(&[bind(&[1], &[&good], &[1]), execute(), sync()])
                .await,
            "2DCZ",
            "{sql_type}"
        );
        let mut error_count = 0;
        for _ in 0..150 {
            let bad = damage(&mut random, &good);
            let outline = wire
                .outline(&[bind(&[1], &[&bad], &[1]), execute(), sync()])
                .await;
            assert!(!outline.contains("E(XX"), "{sql_type} {bad:?}");
            error_count += usize::from(outline.contains('E'));
        }
        assert_eq!(error_count > 0, sql_type != "bytea", "{sql_type}");
    }
    assert_unharmed(&cluster, &client).await;
}

#[tokio::test]
async fn damaged_copy_data() {
    let ((cluster, client, _), mut random) = (open_wire().await, StdRng::seed_from_u64(3));
    run(&client, "CREATE TABLE t AS TABLE source WITH NO DATA").await;
    let (rows, mut loaded) = ("COPY (SELECT * FROM source WHERE b < 3)", 0);
    for format in ["text", "csv", "binary", "json"] {
        let stream = client
            .copy_out(&format!("{rows} TO STDOUT (FORMAT {format})"))
            .await
            .unwrap();
        let (good, mut error_count) = (stream.try_collect::<Vec<_>>().await.unwrap().concat(), 0);
        for _ in 0..200 {
            match copy_in(
                &client,
                &format!("(FORMAT {format})"),
                &damage(&mut random, &good),
            )
            .await
            {
                Ok(count) => loaded += count,
                Err(error) if error.code().code().starts_with("XX") => {
                    panic!("{format}: {error:?}")
                }
                Err(_) => error_count += 1,
            }
        }
        assert!(error_count > 100, "{format}: {error_count}");
    }
    assert_eq!(
        value(&client, "SELECT count(*) FROM t").await,
        loaded.to_string()
    );

    let path = cluster.storage().with_file_name("rows.parquet");
    run(
        &client,
        &format!("{rows} TO '{}' (FORMAT parquet)", path.display()),
    )
    .await;
    assert_unharmed(&cluster, &client).await;
    let good = std::fs::read(&path).unwrap();
    for _ in 0..100 {
        std::fs::write(&path, damage(&mut random, &good)).unwrap();
        let found = outcome(
            &client,
            &format!("COPY t FROM '{}' (FORMAT parquet)", path.display()),
        )
        .await;
        assert!(!found.starts_with("XX"), "{found}");
    }
}
