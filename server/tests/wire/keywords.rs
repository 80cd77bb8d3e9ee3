//! Each of PostgreSQL's keywords may be a name here wherever it may be one there.

use covey_slt::connect;

use crate::postgresql::PostgreSql;
use crate::{outcome, rows, run, start};

/// `WORD` stands for the keyword.
const USES: [&str; 9] = [
    "SELECT 1 AS WORD",
    "SELECT 1 WORD",
    "SELECT 1 + 1 WORD, 2 FROM (SELECT) t",
    "SELECT WORD FROM (SELECT 1 AS \"WORD\") t",
    "SELECT t.WORD FROM (SELECT 1 AS \"WORD\") t",
    "SELECT \"WORD\".a FROM (SELECT 1 AS a) WORD",
    "SELECT \"WORD\".a FROM (SELECT 1 AS a) AS WORD",
    "CREATE TABLE t (a int, WORD int); INSERT INTO t (WORD) VALUES (1); UPDATE t SET WORD = 2",
    "CREATE TABLE WORD (a int); INSERT INTO WORD VALUES (1); SELECT WORD.a FROM WORD",
];

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_keyword_is_a_name_where_it_is_one_in_postgresql() {
    let server = PostgreSql::start();
    let postgresql = connect(&server.config("postgres")).await.unwrap();
    let (_cluster, covey) = start(1, &[]).await;
    let listing = "SELECT * FROM pg_get_keywords()";
    assert_eq!(
        rows(&covey, listing).await,
        rows(&postgresql, listing).await
    );

    let mut differences = Vec::new();
    for word in rows(&postgresql, "SELECT word FROM pg_get_keywords()").await {
        for template in USES {
            let sql = template.replace("WORD", &word);
            let mut outcomes = Vec::new();
            for client in [&postgresql, &covey] {
                outcomes.push(outcome(client, &format!("BEGIN; {sql}")).await);
                run(client, "ROLLBACK").await;
            }
            if outcomes[0] != outcomes[1] {
                differences.push(format!("{sql}: {outcomes:?}"));
            }
        }
    }
    // There the word is a function whose type covey lacks.
    let expected = r#"SELECT current_time FROM (SELECT 1 AS "current_time") t: ["ok", "0A000"]"#;
    assert_eq!(differences, [expected]);
}
