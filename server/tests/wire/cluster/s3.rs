use tokio_postgres::NoTls;
use tokio_postgres::error::SqlState;

use super::minio::MinIo;
use super::{FILL, FILLED, TOTAL, bulky};
use crate::startup::refusal;
use crate::{error, outcome, run, until, value, wait_for_warm_depots};

fn container_reads(minio: &MinIo) -> usize {
    minio
        .proxy
        .take_requests()
        .iter()
        .filter(|line| line.starts_with("GET ") && line.contains(".parquet"))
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
    assert_eq!(container_reads(&minio), 0);

    drop(cluster);
    let mut revived = minio.cluster("s3://bucket/some/prefix/", &[]);
    revived.grow(3).await.unwrap();
    assert_eq!(
        value(&revived.connect(2).await.unwrap(), TOTAL).await,
        FILLED
    );
    assert!(container_reads(&minio) >= 4);

    let mut beside = minio.cluster("s3://bucket/some/prefix2", &[]);
    beside.grow(1).await.unwrap();
    assert_eq!(
        error(&beside.connect(0).await.unwrap(), TOTAL).await.code(),
        &SqlState::UNDEFINED_TABLE
    );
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
    assert!(
        minio
            .proxy
            .take_requests()
            .iter()
            .any(|line| line.starts_with("PUT ") && line.contains("partNumber=2"))
    );
    for id in 1..=100 {
        run(
            &client,
            &format!("INSERT INTO big VALUES (-{id}, md5('-{id}big'))"),
        )
        .await;
    }
    let whole = "SELECT count(*), count(*) FILTER (WHERE note = md5(id || 'big')) FROM big";
    assert_eq!(value(&client, whole).await, "600100|600100");
    assert!(minio.proxy.fault_count() > 30);

    minio.proxy.spoil(1.0);
    assert_eq!(
        error(&client, "DELETE FROM big").await.code(),
        &SqlState::IO_ERROR
    );
    minio.proxy.spoil(0.0);
    assert_eq!(value(&client, "SELECT count(*) FROM big").await, "600100");
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_wrong_bucket_or_key_is_named_at_the_start() {
    let minio = MinIo::start().await;
    let message = refusal(&mut minio.cluster("s3://missing/prefix", &[]).command(0)).await;
    assert!(message.contains("bucket does not exist"), "{message}");
    let message = refusal(
        minio
            .cluster("s3://bucket", &[])
            .command(0)
            .env("AWS_SECRET_ACCESS_KEY", "mistyped"),
    )
    .await;
    assert!(
        message.contains("SignatureDoesNotMatch") && !message.contains("mistyped"),
        "{message}"
    );
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn copy_writes_and_reads_files_in_a_bucket() {
    let server = MinIo::start().await;
    let mut cluster = server.cluster("s3://bucket/database", &[]);
    cluster.grow(3).await.unwrap();
    crate::copy_files::assert_round_trips(
        &cluster.connect(1).await.unwrap(),
        "s3://bucket/exports",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_backup_goes_between_folders_and_s3_in_any_direction() {
    let (minio, (cluster, client)) = (MinIo::start().await, crate::start(1, &[]).await);
    let settings = minio.cluster("s3://bucket/unused", &[]).environment;
    run(&client, super::FILL).await;
    crate::backup::back_up(cluster.storage(), "s3://bucket/one", &settings)
        .await
        .unwrap();
    crate::backup::back_up("s3://bucket/one", "s3://bucket/two", &settings)
        .await
        .unwrap();
    assert_eq!(
        value(
            &crate::backup::restored("s3://bucket/two", &settings)
                .await
                .1,
            super::TOTAL
        )
        .await,
        super::FILLED
    );
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_read_that_gets_no_answer_is_made_again() {
    let minio = MinIo::start().await;
    let mut cluster = minio.cluster("s3://bucket", &["--depot-size", "0"]);
    cluster.grow(1).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    run(&client, FILL).await;
    let _never = minio.proxy.hold_next("GET", ".parquet");
    assert_eq!(value(&client, TOTAL).await, FILLED);
    assert!(minio.proxy.has_held());
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_file_that_is_replaced_during_its_load_fails_it() {
    let minio = MinIo::start().await;
    let mut cluster = minio.cluster("s3://bucket/database", &[]);
    cluster.grow(2).await.unwrap();
    let [client, other] = [
        cluster.connect(0).await.unwrap(),
        cluster.connect(1).await.unwrap(),
    ];
    run(&client, "CREATE TABLE t (id int)").await;
    for format in ["csv", "parquet"] {
        // As long as the first, and shorter.
        for replacement in ["SELECT 2000 AS id", "SELECT 1 AS id LIMIT 0"] {
            let export = |rows, name| {
                format!("COPY ({rows}) TO 's3://bucket/{format}/{name}' (FORMAT {format})")
            };
            // With two files, each node reads one.
            run(&other, &export("SELECT 1000 AS id", "kept")).await;
            run(&other, &export("SELECT 1000 AS id", "replaced")).await;
            let release = minio.proxy.hold_next("GET", "/replaced");
            let replace = async {
                until(|| minio.proxy.has_held()).await;
                run(&other, &export(replacement, "replaced")).await;
                release.cancel();
            };
            let load = format!("COPY t FROM 's3://bucket/{format}/*' (FORMAT {format})");
            let (failure, ()) = tokio::join!(error(&client, &load), replace);
            assert!(
                failure
                    .message()
                    .contains("replaced or removed during the load"),
                "{failure}"
            );
            assert_eq!(failure.code(), &SqlState::IO_ERROR);
        }
    }
    assert_eq!(value(&client, "SELECT count(*) FROM t").await, "0");
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn an_export_that_fails_or_is_cancelled_aborts_its_upload() {
    let minio = MinIo::start().await;
    let mut cluster = minio.cluster("s3://bucket/database", &[]);
    cluster.grow(1).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    // The rows take 25 MB.
    let export = |number: &str| {
        let rows = format!("SELECT {number}, repeat('x', 250) FROM generate_series(1, 100000) g");
        format!("COPY ({rows}) TO 's3://bucket/large.bin' (FORMAT binary)")
    };
    let load = "COPY t FROM 's3://bucket/large.bin' (FORMAT binary)";
    run(&client, "CREATE TABLE t (id int, note text)").await;

    assert_eq!(outcome(&client, &export("1 / (g - 100000)")).await, "22012");
    assert!(
        minio
            .proxy
            .take_requests()
            .iter()
            .any(|line| line.starts_with("POST ") && line.contains("?uploads"))
    );
    assert_eq!(minio.open_upload_count(), 0);

    let _never = minio.proxy.hold_next("PUT", "partNumber=1");
    let cancel = async {
        until(|| minio.proxy.has_held()).await;
        assert_eq!(minio.open_upload_count(), 1);
        client.cancel_token().cancel_query(NoTls).await.unwrap();
    };
    let whole = export("g");
    assert_eq!(tokio::join!(outcome(&client, &whole), cancel).0, "57014");
    until(|| minio.open_upload_count() == 0).await;
    assert_eq!(outcome(&client, load).await, "58P01");

    run(&client, &format!("{whole}; {load}")).await;
    assert_eq!(
        value(&client, "SELECT count(*), sum(id) FROM t").await,
        "100000|5000050000"
    );
}
