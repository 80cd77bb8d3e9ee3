//! The extended protocol, as a driver uses it.

use std::time::Duration;

use chrono::NaiveDate;
use futures::TryStreamExt;
use tokio_postgres::NoTls;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::{error, run, start, value};

const ENDLESS: &str = "SELECT count(*) FROM t, generate_series(1, 1000000000) g WHERE g % 7 = id";
const FILL: &str = "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 1000) g";

#[tokio::test]
async fn parameters_get_their_types_and_travel_in_binary() {
    let (_cluster, client) = start(1, &[]).await;
    run(
        &client,
        "CREATE TABLE t (a boolean, b smallint, c int, d bigint, e real, f float8, g varchar(5), h date, i timestamp)",
    )
    .await;
    let day = NaiveDate::from_ymd_opt(1999, 12, 31).unwrap();
    let moment = day.and_hms_micro_opt(1, 2, 3, 4).unwrap();
    let insert = "INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
    assert_eq!(
        client
            .execute(
                insert,
                &[
                    &true,
                    &-2_i16,
                    &3,
                    &None::<i64>,
                    &0.5_f32,
                    &-0.25,
                    &"é'",
                    &day,
                    &moment
                ]
            )
            .await
            .unwrap(),
        1
    );
    assert_eq!(
        value(&client, "TABLE t").await,
        "t|-2|3|NULL|0.5|-0.25|é'|1999-12-31|1999-12-31 01:02:03.000004"
    );

    let select = client
        .prepare("SELECT *, c + $2 AS total, count(*) OVER () FROM t WHERE h = $1 AND g LIKE $3 LIMIT $4")
        .await
        .unwrap();
    assert_eq!(
        select.params(),
        [Type::DATE, Type::INT4, Type::TEXT, Type::INT8]
    );
    let row = client
        .query_one(&select, &[&day, &10, &"é%", &1_i64])
        .await
        .unwrap();
    assert_eq!(
        (
            row.get("a"),
            row.get("b"),
            row.get("d"),
            row.get("e"),
            row.get("f")
        ),
        (true, -2_i16, None::<i64>, 0.5_f32, -0.25)
    );
    assert_eq!(
        (
            row.get("g"),
            row.get("h"),
            row.get("i"),
            row.get("total"),
            row.get("count")
        ),
        ("é'", day, moment, 13, 1_i64)
    );

    run(
        &client,
        "DROP TABLE t; CREATE TABLE t (c int, g text, h date)",
    )
    .await;
    let changed = client
        .query(&select, &[&day, &10, &"%", &1_i64])
        .await
        .unwrap_err();
    assert_eq!(changed.code(), Some(&SqlState::FEATURE_NOT_SUPPORTED));
}

#[tokio::test]
async fn result_columns_have_postgresqls_names() {
    let (_cluster, client) = start(1, &[]).await;
    let sql = "SELECT 1, 1::int8, max(x), max(x)::text, CASE WHEN true THEN 1 END, (SELECT 1 AS inner), date '2024-01-01', 1 AS \"A\", 2 AS \"A\"
        FROM generate_series(1, 2) x";
    let statement = client.prepare(sql).await.unwrap();
    let names: Vec<_> = statement
        .columns()
        .iter()
        .map(|column| column.name())
        .collect();
    assert_eq!(
        names,
        [
            "?column?", "int8", "max", "max", "case", "inner", "date", "A", "A"
        ]
    );
}

#[tokio::test]
async fn a_portal_gives_its_rows_in_parts() {
    let (_cluster, mut client) = start(3, &[]).await;
    run(&client, FILL).await;
    let transaction = client.transaction().await.unwrap();
    let portal = transaction
        .bind("SELECT id FROM t WHERE id < 6 ORDER BY id", &[])
        .await
        .unwrap();
    for expected in [&[1, 2][..], &[3, 4], &[5], &[]] {
        let part = transaction.query_portal(&portal, 2).await.unwrap();
        assert_eq!(
            part.iter().map(|row| row.get(0)).collect::<Vec<i32>>(),
            expected
        );
        transaction
            .query("SELECT count(*) FROM t", &[])
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn rows_are_sent_before_the_query_ends() {
    let (_cluster, client) = start(1, &[]).await;
    let stream = client
        .query_raw("SELECT generate_series(1, 1000000000000)", [0; 0])
        .await
        .unwrap();
    assert_eq!(
        std::pin::pin!(stream)
            .try_next()
            .await
            .unwrap()
            .unwrap()
            .get::<_, i64>(0),
        1
    );
}

#[tokio::test]
async fn a_statement_can_be_cancelled_or_timed_out() {
    let (_cluster, client) = start(3, &[]).await;
    run(&client, FILL).await;
    // A request that comes before the statement has begun is ignored, so they are repeated.
    let keep_cancelling = async {
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            client.cancel_token().cancel_query(NoTls).await.unwrap();
        }
    };
    let copy = format!("INSERT INTO t {ENDLESS}");
    let failure = tokio::select! { failure = error(&client, &copy) => failure, () = keep_cancelling => unreachable!() };
    assert_eq!(failure.message(), "canceling statement due to user request");

    run(&client, "SET statement_timeout = 200").await;
    assert_eq!(
        error(&client, ENDLESS).await.code(),
        &SqlState::QUERY_CANCELED
    );
    assert_eq!(
        value(&client, "RESET ALL; SELECT count(*) FROM t").await,
        "1000"
    );
}

#[tokio::test]
async fn each_connection_has_its_own_state() {
    let (cluster, client) = start(1, &[]).await;
    let other = covey_slt::connect(cluster.config(0).application_name("other"))
        .await
        .unwrap();
    run(
        &client,
        "SET application_name = mine; BEGIN; CREATE TABLE t (id int)",
    )
    .await;
    assert_eq!(value(&other, "SHOW application_name").await, "other");
    assert_eq!(
        error(&other, "TABLE t").await.code(),
        &SqlState::UNDEFINED_TABLE
    );

    let refusal = async |config: &mut tokio_postgres::Config| {
        covey_slt::connect(config)
            .await
            .unwrap_err()
            .code()
            .cloned()
    };
    assert_eq!(
        refusal(cluster.config(0).dbname("missing")).await,
        Some(SqlState::INVALID_CATALOG_NAME)
    );
    assert_eq!(
        refusal(cluster.config(0).user("missing")).await,
        Some(SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
    );
}
