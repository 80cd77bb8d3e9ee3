//! The extended protocol works as a driver uses it.

use std::pin::pin;
use std::time::Duration;

use chrono::{NaiveDate, NaiveDateTime};
use covey_slt::connect;
use futures::TryStreamExt;
use tokio_postgres::NoTls;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use crate::{error, eventually, run, start, value};

const ENDLESS: &str = "SELECT count(*) FROM t, generate_series(1, 1000000000) g WHERE g % 7 = id";
const FILL: &str = "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 1000) g";

/// An empty list of parameters for `query_raw`, which must be told a type for them all the same.
pub(crate) const NO_PARAMETERS: [i32; 0] = [];

#[tokio::test]
async fn both_offsets_of_a_frame_may_be_parameters() {
    let (_cluster, client) = start(1, &[]).await;
    let sql = "SELECT sum(g) OVER (ORDER BY g ROWS BETWEEN $1 PRECEDING AND $2 FOLLOWING)
        FROM generate_series(1, 3) g ORDER BY g";
    let select = client.prepare(sql).await.unwrap();
    assert_eq!(select.params(), [Type::INT8, Type::INT8]);
    let rows = client.query(&select, &[&0_i64, &1_i64]).await.unwrap();
    let sums: Vec<i64> = rows.iter().map(|row| row.get(0)).collect();
    assert_eq!(sums, [3, 5, 3]);
}

#[tokio::test]
async fn any_byte_travels_in_binary_as_a_letter() {
    let (_cluster, client) = start(1, &[]).await;
    let echo = r#"SELECT $1::"char", $1::"char"::text"#;
    for (byte, text) in [(0_i8, ""), (65, "A"), (92, "\\"), (-61, "\\303")] {
        let row = client.query_one(echo, &[&byte]).await.unwrap();
        assert_eq!(row.get::<_, i8>(0), byte);
        assert_eq!(row.get::<_, &str>(1), text);
    }
}

#[tokio::test]
async fn parameters_get_their_types_and_travel_in_binary() {
    let (_cluster, client) = start(1, &[]).await;
    let create = "CREATE TABLE t (a boolean, b smallint, c int, d bigint, e real, f float8,
        g varchar(5), h date, i timestamp)";
    run(&client, create).await;
    let day = NaiveDate::from_ymd_opt(1999, 12, 31).unwrap();
    let moment = day.and_hms_micro_opt(1, 2, 3, 4).unwrap();
    let insert = "INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
    let parameters: &[&(dyn ToSql + Sync)] = &[
        &true,
        &-2_i16,
        &3,
        &None::<i64>,
        &0.5_f32,
        &-0.25,
        &"é'",
        &day,
        &moment,
    ];
    assert_eq!(client.execute(insert, parameters).await.unwrap(), 1);
    assert_eq!(
        value(&client, "TABLE t").await,
        "t|-2|3|NULL|0.5|-0.25|é'|1999-12-31|1999-12-31 01:02:03.000004"
    );

    let sql = "SELECT *, c + $2 AS total, count(*) OVER () FROM t
        WHERE h = $1 AND g LIKE $3 LIMIT $4";
    let select = client.prepare(sql).await.unwrap();
    assert_eq!(
        select.params(),
        [Type::DATE, Type::INT4, Type::TEXT, Type::INT8]
    );
    let row = client
        .query_one(&select, &[&day, &10, &"é%", &1_i64])
        .await
        .unwrap();
    assert!(row.get::<_, bool>("a"));
    assert_eq!(row.get::<_, i16>("b"), -2);
    assert_eq!(row.get::<_, Option<i64>>("d"), None);
    assert_eq!(row.get::<_, f32>("e"), 0.5);
    assert_eq!(row.get::<_, f64>("f"), -0.25);
    assert_eq!(row.get::<_, &str>("g"), "é'");
    assert_eq!(row.get::<_, NaiveDate>("h"), day);
    assert_eq!(row.get::<_, NaiveDateTime>("i"), moment);
    assert_eq!(row.get::<_, i32>("total"), 13);
    assert_eq!(row.get::<_, i64>("count"), 1);

    let change_columns = "DROP TABLE t; CREATE TABLE t (c int, g text, h date)";
    run(&client, change_columns).await;
    let failure = client
        .query(&select, &[&day, &10, &"%", &1_i64])
        .await
        .unwrap_err();
    assert_eq!(failure.code(), Some(&SqlState::FEATURE_NOT_SUPPORTED));
}

#[tokio::test]
async fn result_columns_have_postgresqls_names() {
    let (_cluster, client) = start(1, &[]).await;
    let sql = "SELECT 1, 1::int8, max(x), max(x)::text, CASE WHEN true THEN 1 END,
            (SELECT 1 AS inner), date '2024-01-01', 1 AS \"A\", 2 AS \"A\"
        FROM generate_series(1, 2) x";
    let statement = client.prepare(sql).await.unwrap();
    let columns = statement.columns();
    let names: Vec<_> = columns.iter().map(|column| column.name()).collect();
    let expected = [
        "?column?", "int8", "max", "max", "case", "inner", "date", "A", "A",
    ];
    assert_eq!(names, expected);
}

#[tokio::test]
async fn a_portal_gives_its_rows_in_parts() {
    let (_cluster, mut client) = start(3, &[]).await;
    run(&client, FILL).await;
    let transaction = client.transaction().await.unwrap();
    let select = "SELECT id FROM t WHERE id < 6 ORDER BY id";
    let portal = transaction.bind(select, &[]).await.unwrap();
    for expected in [&[1, 2][..], &[3, 4], &[5], &[]] {
        let part = transaction.query_portal(&portal, 2).await.unwrap();
        let ids: Vec<i32> = part.iter().map(|row| row.get(0)).collect();
        assert_eq!(ids, expected);
        let between_parts = "SELECT count(*) FROM t";
        transaction.query(between_parts, &[]).await.unwrap();
    }
}

#[tokio::test]
async fn rows_are_sent_before_the_query_ends() {
    let (_cluster, client) = start(1, &[]).await;
    let endless = "SELECT generate_series(1, 1000000000000)";
    let mut stream = pin!(client.query_raw(endless, NO_PARAMETERS).await.unwrap());
    let first_row = stream.try_next().await.unwrap().unwrap();
    assert_eq!(first_row.get::<_, i64>(0), 1);
}

#[tokio::test]
async fn a_statement_can_be_cancelled_or_timed_out() {
    let (cluster, client) = start(3, &[]).await;
    run(&client, FILL).await;
    let watcher = cluster.connect(0).await.unwrap();
    let insert = format!("INSERT INTO t {ENDLESS}");
    // A request that comes before the statement has begun is ignored. One that is repeated could
    // come after its end, and hit the next statement.
    let cancel_once_running = async {
        let running = format!("SELECT count(*) FROM sessions WHERE current_statement = '{insert}'");
        eventually(&watcher, &running, "1").await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        client.cancel_token().cancel_query(NoTls).await.unwrap();
    };
    let (failure, ()) = tokio::join!(error(&client, &insert), cancel_once_running);
    assert_eq!(failure.message(), "canceling statement due to user request");

    run(&client, "SET statement_timeout = 200").await;
    let failure = error(&client, ENDLESS).await;
    assert_eq!(failure.code(), &SqlState::QUERY_CANCELED);
    let row_count = value(&client, "RESET ALL; SELECT count(*) FROM t").await;
    assert_eq!(row_count, "1000");
}

#[tokio::test]
async fn each_connection_has_its_own_state() {
    let (cluster, client) = start(1, &[]).await;
    let other = connect(cluster.config(0).application_name("other"))
        .await
        .unwrap();
    let changes = "SET application_name = mine; BEGIN; CREATE TABLE t (id int)";
    run(&client, changes).await;
    assert_eq!(value(&other, "SHOW application_name").await, "other");
    let failure = error(&other, "TABLE t").await;
    assert_eq!(failure.code(), &SqlState::UNDEFINED_TABLE);

    let to_missing_database = connect(cluster.config(0).dbname("missing")).await;
    assert_eq!(
        to_missing_database.unwrap_err().code(),
        Some(&SqlState::INVALID_CATALOG_NAME)
    );
    let as_missing_user = connect(cluster.config(0).user("missing")).await;
    assert_eq!(
        as_missing_user.unwrap_err().code(),
        Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
    );
}
