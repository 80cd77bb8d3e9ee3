//! S3 holds a database, its backups and the files of COPY, even when requests fail.

use tokio_postgres::NoTls;
use tokio_postgres::error::SqlState;

use super::minio::MinIo;
use super::{FILL, FILLED, TOTAL, bulky};
use crate::backup::{back_up, restored};
use crate::copy_files::assert_round_trips;
use crate::startup::refusal;
use crate::{assert_message_has, error, outcome, run, start, until, value, wait_for_warm_depots};

/// Counts the requests since the last count that have this method, and `part` in their first line.
fn take_request_count(minio: &MinIo, method: &str, part: &str) -> usize {
    let first_lines = minio.proxy.take_requests();
    first_lines
        .iter()
        .filter(|line| line.starts_with(method) && line.contains(part))
        .count()
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_bucket_holds_the_database_and_a_warm_depot_spares_it() {
    let minio = MinIo::start().await;
    let mut cluster = minio.cluster("s3://bucket/some/prefix", &[]);
    cluster.grow(3).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    run(&client, FILL).await;
    wait_for_warm_depots(&client).await;
    assert_eq!(value(&client, TOTAL).await, FILLED);
    assert_eq!(take_request_count(&minio, "GET", ".parquet"), 0);

    drop(cluster);
    let mut revived = minio.cluster("s3://bucket/some/prefix/", &[]);
    revived.grow(3).await.unwrap();
    let client = revived.connect(2).await.unwrap();
    assert_eq!(value(&client, TOTAL).await, FILLED);
    assert!(take_request_count(&minio, "GET", ".parquet") >= 4);

    let mut beside = minio.cluster("s3://bucket/some/prefix2", &[]);
    beside.grow(1).await.unwrap();
    let client = beside.connect(0).await.unwrap();
    let failure = error(&client, TOTAL).await;
    assert_eq!(failure.code(), &SqlState::UNDEFINED_TABLE);
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn large_files_go_up_in_parts_and_failed_requests_are_made_again() {
    let minio = MinIo::start().await;
    let mut cluster = minio.cluster("s3://bucket", &["--shards", "1", "--depot-size", "0"]);
    minio.proxy.spoil(0.1);
    cluster.grow(1).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    run(&client, &bulky("big", 600_000)).await;
    assert!(take_request_count(&minio, "PUT", "partNumber=2") > 0);
    for id in 1..=100 {
        let insert = format!("INSERT INTO big VALUES (-{id}, md5('-{id}big'))");
        run(&client, &insert).await;
    }
    let intact = "SELECT count(*), count(*) FILTER (WHERE note = md5(id || 'big')) FROM big";
    assert_eq!(value(&client, intact).await, "600100|600100");
    assert!(minio.proxy.fault_count() > 30);

    minio.proxy.spoil(1.0);
    let failure = error(&client, "DELETE FROM big").await;
    assert_eq!(failure.code(), &SqlState::IO_ERROR);
    minio.proxy.spoil(0.0);
    assert_eq!(value(&client, "SELECT count(*) FROM big").await, "600100");
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_wrong_bucket_or_key_is_named_at_the_start() {
    let minio = MinIo::start().await;
    let cluster = minio.cluster("s3://missing/prefix", &[]);
    let message = refusal(&mut cluster.command(0)).await;
    assert!(message.contains("bucket does not exist"), "{message}");

    let cluster = minio.cluster("s3://bucket", &[]);
    let message = refusal(cluster.command(0).env("AWS_SECRET_ACCESS_KEY", "mistyped")).await;
    assert!(message.contains("SignatureDoesNotMatch"), "{message}");
    assert!(!message.contains("mistyped"), "{message}");
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn copy_writes_and_reads_files_in_a_bucket() {
    let minio = MinIo::start().await;
    let mut cluster = minio.cluster("s3://bucket/database", &[]);
    cluster.grow(3).await.unwrap();
    let client = cluster.connect(1).await.unwrap();
    assert_round_trips(&client, "s3://bucket/exports").await;
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_backup_goes_between_folders_and_s3_in_any_direction() {
    let minio = MinIo::start().await;
    let (cluster, client) = start(1, &[]).await;
    let environment = minio.cluster("s3://bucket/unused", &[]).environment;
    run(&client, FILL).await;
    back_up(cluster.storage(), "s3://bucket/one", &environment)
        .await
        .unwrap();
    back_up("s3://bucket/one", "s3://bucket/two", &environment)
        .await
        .unwrap();
    let (_restored, client) = restored("s3://bucket/two", &environment).await;
    assert_eq!(value(&client, TOTAL).await, FILLED);
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_read_that_gets_no_answer_is_made_again() {
    let minio = MinIo::start().await;
    let mut cluster = minio.cluster("s3://bucket", &["--depot-size", "0"]);
    cluster.grow(1).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    run(&client, FILL).await;
    let _never_released = minio.proxy.hold_next("GET", ".parquet");
    assert_eq!(value(&client, TOTAL).await, FILLED);
    assert!(minio.proxy.has_held());
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_file_that_is_replaced_during_its_load_fails_it() {
    let minio = MinIo::start().await;
    let mut cluster = minio.cluster("s3://bucket/database", &[]);
    cluster.grow(2).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    let other = cluster.connect(1).await.unwrap();
    run(&client, "CREATE TABLE t (id int)").await;
    for format in ["csv", "parquet"] {
        let export = |rows: &str, name: &str| {
            format!("COPY ({rows}) TO 's3://bucket/{format}/{name}' (FORMAT {format})")
        };
        let load = format!("COPY t FROM 's3://bucket/{format}/*' (FORMAT {format})");
        // One replacement is as long as the file that it replaces, and the other is shorter.
        for replacement in ["SELECT 2000 AS id", "SELECT 1 AS id LIMIT 0"] {
            // With two files, each node reads one.
            run(&other, &export("SELECT 1000 AS id", "kept")).await;
            run(&other, &export("SELECT 1000 AS id", "replaced")).await;
            let release = minio.proxy.hold_next("GET", "/replaced");
            let replace = async {
                until(|| minio.proxy.has_held()).await;
                run(&other, &export(replacement, "replaced")).await;
                release.cancel();
            };
            let (failure, ()) = tokio::join!(error(&client, &load), replace);
            assert_message_has(&failure, "replaced or removed during the load");
            assert_eq!(failure.code(), &SqlState::IO_ERROR);
        }
    }
    assert_eq!(value(&client, "SELECT count(*) FROM t").await, "0");
}

/// Returns a statement that exports 25 MB of rows, whose ids are the given expression of `g`.
fn large_export(id: &str) -> String {
    let rows = format!("SELECT {id}, repeat('x', 250) FROM generate_series(1, 100000) g");
    format!("COPY ({rows}) TO 's3://bucket/large.bin' (FORMAT binary)")
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn an_export_that_fails_or_is_cancelled_aborts_its_upload() {
    let minio = MinIo::start().await;
    let mut cluster = minio.cluster("s3://bucket/database", &[]);
    cluster.grow(1).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    run(&client, "CREATE TABLE t (id int, note text)").await;

    let failing_export = large_export("1 / (g - 100000)");
    assert_eq!(outcome(&client, &failing_export).await, "22012");
    assert!(take_request_count(&minio, "POST", "?uploads") > 0);
    assert_eq!(minio.open_upload_count(), 0);

    let export = large_export("g");
    let _never_released = minio.proxy.hold_next("PUT", "partNumber=1");
    let cancel = async {
        until(|| minio.proxy.has_held()).await;
        assert_eq!(minio.open_upload_count(), 1);
        client.cancel_token().cancel_query(NoTls).await.unwrap();
    };
    let (state, ()) = tokio::join!(outcome(&client, &export), cancel);
    assert_eq!(state, "57014");
    until(|| minio.open_upload_count() == 0).await;
    let load = "COPY t FROM 's3://bucket/large.bin' (FORMAT binary)";
    assert_eq!(outcome(&client, load).await, "58P01");

    run(&client, &format!("{export}; {load}")).await;
    assert_eq!(value(&client, TOTAL).await, "100000|5000050000");
}
