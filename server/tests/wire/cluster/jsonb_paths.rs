//! What a scan reads of a `jsonb` column whose frequent paths the depot keeps.

use tokio_postgres::Client;

use crate::{run, start, value, wait_for_warm_depots};

/// The rows make three chunks, of which only the last has the phase `late`.
const EVENTS: &str = "CREATE TABLE events (id int, props jsonb, tags text[]) ORDER BY id;
    INSERT INTO events
    SELECT g,
        jsonb_build_object(
            'os', 'os' || g % 3,
            'trace', md5(g::text),
            'run', jsonb_build_object('phase', CASE WHEN g > 80000 THEN 'late' ELSE 'early' END)
        ),
        CASE WHEN g % 5 > 0 THEN ARRAY['tag' || g % 7, NULL] END
    FROM generate_series(1, 90000) g";

/// Returns how many bytes a query reads from the depot, and checks that it reads no others.
async fn bytes_read(client: &Client, query: &str) -> u64 {
    let plan = value(client, &format!("EXPLAIN (ANALYZE, BUFFERS) {query}")).await;
    let (_, counts) = plan.split_once("Bytes read: ").unwrap();
    let (depot, communal) = counts.split_once(" from the depot, ").unwrap();
    assert!(communal.starts_with("0 "), "{plan}");
    depot.parse().unwrap()
}

async fn check_reads(client: &Client) {
    let whole = bytes_read(client, "SELECT count(props) FROM events").await;
    let by_os = "SELECT props ->> 'os', count(*) FROM events GROUP BY 1 ORDER BY 1";
    assert_eq!(
        value(client, by_os).await,
        "os0|30000\nos1|30000\nos2|30000"
    );
    assert!(bytes_read(client, by_os).await < whole / 10);

    let traces = "SELECT count(props ->> 'trace') FROM events";
    let late = format!("{traces} WHERE props #>> '{{run,phase}}' = 'late'");
    assert_eq!(value(client, &late).await, "10000");
    assert!(bytes_read(client, &late).await < bytes_read(client, traces).await / 2);
    let ruled_out = format!("{traces} WHERE props ->> 'os' = 'zz'");
    assert_eq!(bytes_read(client, &ruled_out).await, 0);

    let tagged = "SELECT count(tags[1]) FROM events";
    assert_eq!(value(client, tagged).await, "72000");
    assert!(bytes_read(client, tagged).await > 0);
}

#[tokio::test]
async fn a_frequent_path_is_read_alone_and_its_bounds_skip_chunks() {
    let (_cluster, client) = start(1, &["--shards", "1"]).await;
    run(&client, EVENTS).await;
    wait_for_warm_depots(&client).await;
    check_reads(&client).await;

    // A copy that is made from communal storage has the paths too.
    run(&client, "SELECT clear_data_depot()").await;
    let count = "SELECT count(props ->> 'os') FROM events";
    assert_eq!(value(&client, count).await, "90000");
    wait_for_warm_depots(&client).await;
    check_reads(&client).await;
}
