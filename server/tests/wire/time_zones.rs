//! The rules of time zones: loading newer ones, and keeping all nodes on one version.

use std::path::Path;

use tempfile::TempDir;
use tokio_postgres::Client;

use crate::backup::{back_up, restored};
use crate::{log_in, outcome, run, start, value};

const VERSION: &str = "SELECT get_time_zone_version()";

/// The events fill a day's hours, of which the last seven are on the next day in Bangkok.
const FILL: &str = "CREATE TABLE event (id int, at timestamptz, zone text);
    INSERT INTO event
    SELECT g, timestamptz '2030-01-10 00:00Z' + g % 24 * interval '1 hour', 'Asia/Bangkok'
    FROM generate_series(0, 479) g";

/// This query gives Bangkok's offset in hours, once for each way in which a plan can hold rules.
const OFFSETS: &str = "SELECT DISTINCT
    extract(hour FROM at AT TIME ZONE zone - at AT TIME ZONE 'UTC'),
    extract(timezone_hour FROM at),
    extract(hour FROM at - (at AT TIME ZONE 'UTC' || ' ' || zone)::timestamptz)
    FROM event a JOIN event b USING (id, at, zone)";

/// Writes the TZif file of a zone whose offset never changes.
fn write_zone(folder: &Path, name: &str, offset_hours: i32) {
    const TYPE_COUNT: u32 = 1;
    const ABBREVIATION_BYTES: u32 = 4;
    let mut bytes = b"TZif".to_vec();
    // The version and the header's other counts are zero.
    bytes.resize(36, 0);
    bytes.extend(TYPE_COUNT.to_be_bytes());
    bytes.extend(ABBREVIATION_BYTES.to_be_bytes());
    bytes.extend((offset_hours * 3600).to_be_bytes());
    bytes.extend(b"\0\0XYZ\0");
    let file = folder.join(name);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, bytes).unwrap();
}

/// Makes a folder with the rules of two zones, and a second name for one of them.
fn zone_folder(version: &str, bangkok_offset_hours: i32) -> TempDir {
    let folder = TempDir::new().unwrap();
    write_zone(folder.path(), "Asia/Bangkok", bangkok_offset_hours);
    write_zone(folder.path(), "Asia/Newtown", 3);
    let index = format!("# version {version}\nL Asia/Bangkok Siam\n");
    std::fs::write(folder.path().join("tzdata.zi"), index).unwrap();
    folder
}

fn load_sql(folder: &Path) -> String {
    format!("SELECT load_time_zones('{}')", folder.display())
}

async fn offsets(client: &Client) -> String {
    let settings = "SET covey.force_distributed = on; SET TimeZone = 'Asia/Bangkok'";
    run(client, settings).await;
    value(client, OFFSETS).await
}

#[tokio::test]
async fn loaded_rules_reach_every_node_and_outlast_restarts_and_backups() {
    let (mut cluster, client) = start(3, &[]).await;
    run(&client, FILL).await;
    let other = cluster.connect(1).await.unwrap();
    let prepare = format!("SET TimeZone = 'Asia/Bangkok'; PREPARE offsets AS {OFFSETS}");
    run(&other, &prepare).await;
    assert_eq!(value(&other, "EXECUTE offsets").await, "7|7|7");
    let earlier = cluster.connect(2).await.unwrap();
    let take_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM event";
    run(&earlier, take_snapshot).await;

    let folder = zone_folder("2999a", 9);
    let report = value(&client, &load_sql(folder.path())).await;
    assert_eq!(report, "Loaded 3 time zones of version 2999a");
    drop(folder);
    assert_eq!(value(&other, "EXECUTE offsets").await, "9|9|9");
    for node in 0..3 {
        let client = cluster.connect(node).await.unwrap();
        assert_eq!(value(&client, VERSION).await, "2999a");
        assert_eq!(offsets(&client).await, "9|9|9");
    }
    let hours = "SELECT extract(hour FROM timestamptz '2030-01-10 00:00Z' AT TIME ZONE zone)
        FROM unnest('{Siam,Asia/Newtown,Asia/Kolkata}'::text[]) zone";
    assert_eq!(value(&other, hours).await, "9\n3\n5");

    // The restarted node has never had the rules that the open transaction uses.
    cluster.kill([0]).await.unwrap();
    cluster.restart(0).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    assert_eq!(offsets(&client).await, "9|9|9");
    assert_eq!(offsets(&earlier).await, "7|7|7");

    let backup = TempDir::new().unwrap();
    back_up(cluster.storage(), backup.path(), &[])
        .await
        .unwrap();
    let (_restored, client) = restored(backup.path(), &[]).await;
    assert_eq!(value(&client, VERSION).await, "2999a");
    assert_eq!(offsets(&client).await, "9|9|9");
}

#[tokio::test]
async fn older_rules_that_were_loaded_stay_when_the_same_binary_starts() {
    let (mut cluster, client) = start(1, &[]).await;
    assert!(value(&client, VERSION).await.as_str() >= "2026f");
    run(&client, &load_sql(zone_folder("2001a", 9).path())).await;
    cluster.kill([0]).await.unwrap();
    cluster.restart(0).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    assert_eq!(value(&client, VERSION).await, "2001a");
}

#[tokio::test]
async fn projections_and_partitions_do_not_answer_by_the_old_rules() {
    const DAY: &str = "(at AT TIME ZONE 'Asia/Bangkok')::date";
    let (_cluster, client) = start(1, &[]).await;
    run(&client, FILL).await;
    let partitioned = format!("CREATE TABLE parted (at timestamptz) PARTITION BY ({DAY})");
    run(&client, &partitioned).await;
    run(&client, "INSERT INTO parted SELECT at FROM event").await;
    let in_bangkok = format!(
        "CREATE PROJECTION local_days AS SELECT {DAY} AS d, count(*) FROM event GROUP BY 1"
    );
    run(&client, &in_bangkok).await;
    let in_utc = "CREATE PROJECTION utc_days AS
        SELECT (at AT TIME ZONE 'UTC')::date AS d, count(*) FROM event GROUP BY 1";
    run(&client, in_utc).await;
    run(&client, "SELECT refresh()").await;
    let by_day = format!("SELECT count(*) FROM event GROUP BY {DAY} ORDER BY {DAY}");
    let on_second_day = format!("SELECT count(*) FROM parted WHERE {DAY} = '2030-01-11'");
    assert_eq!(value(&client, &by_day).await, "340\n140");
    assert_eq!(value(&client, &on_second_day).await, "140");

    let report = value(&client, &load_sql(zone_folder("2999a", 9).path())).await;
    assert!(report.contains("local_days"), "{report}");
    assert!(!report.contains("utc_days"), "{report}");
    let plan = value(&client, &format!("EXPLAIN {by_day}")).await;
    assert!(plan.contains("local_days"), "{plan}");
    assert_eq!(value(&client, &by_day).await, "300\n180");
    assert_eq!(value(&client, &on_second_day).await, "180");
}

#[tokio::test]
async fn bad_rules_and_ordinary_users_are_refused() {
    let (cluster, client) = start(1, &[]).await;
    let version_before = value(&client, VERSION).await;
    let folder = TempDir::new().unwrap();
    let path = folder.path();
    let from_missing = load_sql(&path.join("missing"));
    assert_eq!(outcome(&client, &from_missing).await, "58P01");
    let from_relative = load_sql(Path::new("relative"));
    assert_eq!(outcome(&client, &from_relative).await, "42602");
    assert_eq!(outcome(&client, &load_sql(path)).await, "22023");
    write_zone(path, "Asia/Bangkok", 9);
    assert_eq!(outcome(&client, &load_sql(path)).await, "22023");

    let with_version = format!("SELECT load_time_zones('{}', '2999a')", path.display());
    std::fs::write(path.join("Asia/Tokyo"), "TZif, and no more").unwrap();
    assert_eq!(outcome(&client, &with_version).await, "22023");
    std::fs::remove_file(path.join("Asia/Tokyo")).unwrap();
    run(&client, "CREATE USER ann PASSWORD 'secret'").await;
    let ann = log_in(&cluster, 0, "ann", "secret").await.unwrap();
    assert_eq!(outcome(&ann, &with_version).await, "42501");
    assert_eq!(value(&client, VERSION).await, version_before);
    assert_eq!(outcome(&client, &with_version).await, "ok");
}
