//! COPY reads from the client and writes to it, in text and CSV.

use std::pin::pin;

use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use tokio_postgres::Client;
use tokio_postgres::error::DbError;

use crate::{assert_message_has, outcome, run, start, value};

const TABLE: &str = "CREATE TABLE t (id int NOT NULL, note varchar(12), price numeric(5,2))";

/// Sends data in messages that end anywhere, even within a character.
async fn send_in_pieces(
    client: &Client,
    sql: &str,
    data: &[u8],
) -> Result<u64, tokio_postgres::Error> {
    let mut sink = pin!(client.copy_in(sql).await?);
    for piece in data.chunks(data.len() / 50 + 3) {
        sink.send(Bytes::copy_from_slice(piece)).await?;
        sink.flush().await?;
    }
    sink.finish().await
}

/// Loads data into the table `t`, and returns the count of rows or the server's error.
pub(crate) async fn copy_in(client: &Client, options: &str, data: &[u8]) -> Result<u64, DbError> {
    let sql = format!("COPY t FROM STDIN {options}");
    let result = send_in_pieces(client, &sql, data).await;
    result.map_err(|error| error.as_db_error().unwrap().clone())
}

/// Returns all that a `COPY ... TO STDOUT` sends.
pub(crate) async fn copy_out_bytes(client: &Client, sql: &str) -> Vec<u8> {
    let stream = client.copy_out(sql).await.unwrap();
    let pieces: Vec<Bytes> = stream.try_collect().await.unwrap();
    pieces.concat()
}

/// Returns the rows of the table `t` in a text format.
async fn copy_out(client: &Client, options: &str) -> String {
    let sql = format!("COPY (SELECT * FROM t ORDER BY id) TO STDOUT {options}");
    String::from_utf8(copy_out_bytes(client, &sql).await).unwrap()
}

#[tokio::test]
async fn a_file_as_people_save_it_loads_like_a_clean_one() {
    let (_cluster, client) = start(2, &[]).await;
    let clean = "1,\"a,\"\"é\"\"\",1.50\n2,,\n3,\"\",-2.00\n";
    for (options, data) in [
        ("CSV", clean.to_owned()),
        ("CSV", format!("\u{feff}{clean}")),
        ("CSV", clean.replace('\n', "\r\n")),
        ("CSV", clean.replace('\n', "\r")),
        ("CSV", clean.replacen('\n', "\r\n", 1)),
        ("CSV", clean.trim_end().to_owned()),
        ("CSV", format!("{clean}\n\r\n")),
        ("CSV", format!("{clean}\\.\n")),
        (
            "(FORMAT csv, HEADER match)",
            format!("\u{feff}\"id\",note,price\n{clean}"),
        ),
        (
            "(FORMAT csv, DELIMITER ';', NULL 'NA', QUOTE '''')",
            " 1 ;'a,\"é\"';1.5\n'2';NA;NA\n+3;;-2e0\n".into(),
        ),
        (
            "(FORMAT csv, ESCAPE '\\', FORCE_NULL (price))",
            "1,\"a,\\\"é\\\"\",1.499\n2,,\"\"\n3,\"\",-2\n".into(),
        ),
        (
            "",
            "1\ta,\"\\303\\xa9\"\t1.5\n2\t\\N\t\\N\n3\t\t-2\n".into(),
        ),
    ] {
        run(&client, &format!("DROP TABLE IF EXISTS t; {TABLE}")).await;
        let loaded = copy_in(&client, options, data.as_bytes()).await;
        assert_eq!(loaded, Ok(3), "{data:?}");
        assert_eq!(copy_out(&client, "CSV").await, clean, "{data:?}");
    }
}

#[tokio::test]
async fn what_goes_out_comes_back_the_same() {
    let (_cluster, client) = start(1, &[]).await;
    let fill = r#"INSERT INTO t
        VALUES (1, E'a\tb\r\nc\\', 1), (2, '\N', NULL), (3, '\.', 3), (4, '|"', 4)"#;
    run(&client, &format!("{TABLE}; {fill}")).await;
    let text = "1\ta\\tb\\r\\nc\\\\\t1.00\n2\t\\\\N\t\\N\n3\t\\\\.\t3.00\n4\t|\"\t4.00\n";
    for options in [
        "",
        "(DELIMITER '|', HEADER)",
        "CSV HEADER",
        "(FORMAT csv, NULL '\\N', ESCAPE '\\')",
    ] {
        let data = copy_out(&client, options).await;
        run(&client, &format!("DROP TABLE t; {TABLE}")).await;
        assert_eq!(copy_in(&client, options, data.as_bytes()).await, Ok(4));
        assert_eq!(copy_out(&client, "").await, text, "{options}");
    }
}

#[tokio::test]
async fn a_bad_row_is_named_and_nothing_is_kept() {
    let (_cluster, client) = start(3, &[]).await;
    run(&client, TABLE).await;
    for (data, state, position) in [
        (
            &b"1,\"two\nlines\",1\nx,a,1\n"[..],
            "22P02",
            "line 3, column id: \"x\"",
        ),
        (b"1,a,1\n2,a,1000\n", "22003", "line 2, column price"),
        (b"1,thirteen char,1\n", "22001", "line 1, column note"),
        (b"1,a,1\n,a,1\n", "23502", "line 2, column id"),
        (b"1,caf\xe9,1\n", "22021", "line 1, column note"),
        (b"1,a\0,1\n", "22021", "line 1, column note"),
        (b"\xff\xfe1\0", "22021", "line 1"),
        (b"1,a\n", "22P04", "line 1"),
        (b"1;a;1\n", "22P04", "line 1"),
        (b"1,a,1,\n", "22P04", "line 1"),
        (b"1,a,1\n\n2,b,2\n", "22P04", "line 2"),
        (b"1,a,1\n\\.\n2,b,2\n", "22P04", "line 2"),
        (b"1,a,1\n2,a\rb,2\n", "22P04", "line 2"),
        (b"1,a,1\n2,\"open,2\n3,c,3\n", "22P04", "line 2"),
    ] {
        let failure = copy_in(&client, "CSV", data).await.unwrap_err();
        assert_eq!(failure.code().code(), state, "{failure:?}");
        let context = failure.where_().unwrap();
        let expected = format!("COPY t, {position}");
        assert!(context.starts_with(&expected), "{failure:?}");
    }

    let many_rows: String = (1..=200_000)
        .map(|id| format!("{id},\"some\ntext\",1\n"))
        .collect();
    let with_bad_end = format!("{many_rows}0,a,b\n");
    let failure = copy_in(&client, "CSV", with_bad_end.as_bytes())
        .await
        .unwrap_err();
    assert_eq!(
        failure.where_(),
        Some("COPY t, line 400001, column price: \"b\"")
    );
    assert_eq!(value(&client, "SELECT count(*) FROM t").await, "0");

    let loaded = copy_in(&client, "CSV", many_rows.as_bytes()).await;
    assert_eq!(loaded, Ok(200_000));
    let distinct_counts = "SELECT count(DISTINCT id), count(DISTINCT note) FROM t";
    assert_eq!(value(&client, distinct_counts).await, "200000|1");
}

#[tokio::test]
async fn a_copy_that_the_client_abandons_keeps_nothing() {
    let (_cluster, client) = start(1, &[]).await;
    run(&client, TABLE).await;
    let mut sink = Box::pin(client.copy_in("COPY t FROM STDIN").await.unwrap());
    sink.send(Bytes::from("1\ta\t1\n")).await.unwrap();
    drop(sink);
    assert_eq!(value(&client, "SELECT count(*) FROM t").await, "0");

    for (options, state) in [
        ("(QUOTE '\"')", "0A000"),
        ("(FORMAT xml)", "22023"),
        ("(COLOUR red)", "42601"),
        ("(REJECT_LIMIT 1)", "22023"),
    ] {
        let sql = format!("COPY t FROM STDIN {options}");
        assert_eq!(outcome(&client, &sql).await, state);
    }
}

#[tokio::test]
async fn csv_means_the_same_wherever_a_message_ends() {
    let (_cluster, client) = start(1, &[]).await;
    run(&client, TABLE).await;
    let data = b"1,,1\r\n2,\"\",2\r\n3,\"\\.\",3\r\n4,\"a\r\n\\.\r\nb\",4\r\n";
    for cut in 1..data.len() {
        let mut sink = pin!(client.copy_in("COPY t FROM STDIN CSV").await.unwrap());
        for piece in [&data[..cut], &data[cut..]] {
            sink.send(Bytes::copy_from_slice(piece)).await.unwrap();
        }
        assert_eq!(sink.finish().await.unwrap(), 4, "{cut}");
    }
    let distinct = "SELECT DISTINCT id, note FROM t ORDER BY id";
    assert_eq!(
        value(&client, distinct).await,
        "1|NULL\n2|\n3|\\.\n4|a\r\n\\.\r\nb"
    );
}

#[tokio::test]
async fn another_kind_of_file_gets_an_error_that_names_the_option() {
    let (_cluster, client) = start(1, &[]).await;
    let utf16: Vec<u8> = "\u{feff}1,é,2024-12-31\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (data, line, hint, options) in [
        (
            &b"1;\xc3\xa9;2024-12-31\n"[..],
            1,
            "DELIMITER",
            "DELIMITER ';'",
        ),
        (
            b"1,\xe9,2024-12-31\n",
            1,
            "ENCODING 'WIN1252'",
            "ENCODING 'WIN1252'",
        ),
        (&utf16, 1, "ENCODING 'UTF16'", "ENCODING 'UTF16'"),
        (
            b"id,note,day\n1,\xc3\xa9,2024-12-31\n",
            1,
            "HEADER option",
            "HEADER",
        ),
        (
            b"Sales,,\n\nid,note,day\n1,\xc3\xa9,2024-12-31\n",
            2,
            "HEADER 3",
            "HEADER 3",
        ),
        (
            b"1,\xc3\xa9,31/12/2024\n",
            1,
            "DateStyle = 'ISO, DMY'",
            "HEADER false",
        ),
    ] {
        let reset = "RESET DateStyle; DROP TABLE IF EXISTS t;
            CREATE TABLE t (id int, note text, day date)";
        run(&client, reset).await;
        let failure = copy_in(&client, "CSV", data).await.unwrap_err();
        let given_hint = failure.hint().unwrap_or_default();
        assert!(given_hint.contains(hint), "{failure:?}");
        let context = failure.where_().unwrap();
        assert!(context.contains(&format!("line {line}")), "{failure:?}");

        run(&client, "SET DateStyle = 'ISO, DMY'").await;
        let as_hinted = format!("(FORMAT csv, {options})");
        assert_eq!(copy_in(&client, &as_hinted, data).await, Ok(1));
        assert_eq!(value(&client, "TABLE t").await, "1|é|2024-12-31");
    }
}

#[tokio::test]
async fn bad_rows_can_be_skipped_up_to_a_limit() {
    let (_cluster, client) = start(2, &[]).await;
    run(&client, TABLE).await;
    let data = b"1,a,1\nx,b,2\n3,c\n4,d,1000\n5,e,5\n";
    let skip_two = "(FORMAT csv, ON_ERROR ignore, REJECT_LIMIT 2)";
    let failure = copy_in(&client, skip_two, data).await.unwrap_err();
    assert_message_has(&failure, "REJECT_LIMIT (2)");
    let skip_three = "(FORMAT csv, ON_ERROR ignore, REJECT_LIMIT 3)";
    assert_eq!(copy_in(&client, skip_three, data).await, Ok(2));
    assert_eq!(copy_out(&client, "CSV").await, "1,a,1.00\n5,e,5.00\n");
}
