//! The rules of time zones: loading newer ones, and keeping all nodes on one version.

use std::path::Path;

use tempfile::TempDir;
use tokio_postgres::Client;

use crate::backup::{back_up, restored};
use crate::{log_in, outcome, run, start, value};

const VERSION: &str = "SELECT get_time_zone_version()";

/// A day of hours, of which the last seven or so are on the next day east of Greenwich.
const FILL: &str = "CREATE TABLE event (id int, at timestamptz, zone text);
    INSERT INTO event SELECT g, timestamptz '2030-01-10 00:00Z' + g % 24 * interval '1 hour', 'Asia/Bangkok'
    FROM generate_series(0, 479) g";

/// Each way in which a plan can hold rules. They all give Bangkok's offset in hours.
const OFFSETS: &str = "SELECT DISTINCT
    extract(hour FROM at AT TIME ZONE zone - at AT TIME ZONE 'UTC'),
    extract(timezone_hour FROM at),
    extract(hour FROM at - (at AT TIME ZONE 'UTC' || ' ' || zone)::timestamptz)
    FROM event a JOIN event b USING (id, at, zone)";

/// A TZif file of a zone whose offset never changes.
fn write_zone(folder: &Path, name: &str, hours: i32) {
    let mut bytes = b"TZif".to_vec();
    bytes.resize(36, 0);
    for count in [1_u32, 4] {
        bytes.extend(count.to_be_bytes());
    }
    bytes.extend((hours * 3600).to_be_bytes());
    bytes.extend(b"\0\0XYZ\0");
    let file = folder.join(name);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, bytes).unwrap();
}

fn zone_folder(version: &str, bangkok_hours: i32) -> TempDir {
    let folder = TempDir::new().unwrap();
    write_zone(folder.path(), "Asia/Bangkok", bangkok_hours);
    write_zone(folder.path(), "Asia/Newtown", 3);
    std::fs::write(
        folder.path().join("tzdata.zi"),
        format!("# version {version}\nL Asia/Bangkok Siam\n"),
    )
    .unwrap();
    folder
}

fn load(folder: &Path) -> String {
    format!("SELECT load_time_zones('{}')", folder.display())
}

async fn offsets(client: &Client) -> String {
    run(
        client,
        "SET covey.force_distributed = on; SET TimeZone = 'Asia/Bangkok'",
    )
    .await;
    value(client, OFFSETS).await
}

#[tokio::test]
async fn loaded_rules_reach_every_node_and_outlast_restarts_and_backups() {
    let (mut cluster, client) = start(3, &[]).await;
    run(&client, FILL).await;
    let other = cluster.connect(1).await.unwrap();
    run(
        &other,
        &format!("SET TimeZone = 'Asia/Bangkok'; PREPARE offsets AS {OFFSETS}"),
    )
    .await;
    assert_eq!(value(&other, "EXECUTE offsets").await, "7|7|7");
    let earlier = cluster.connect(2).await.unwrap();
    run(
        &earlier,
        "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM event",
    )
    .await;

    let folder = zone_folder("2999a", 9);
    assert_eq!(
        value(&client, &load(folder.path())).await,
        "Loaded 3 time zones of version 2999a"
    );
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
    run(&client, &load(zone_folder("2001a", 9).path())).await;
    cluster.kill([0]).await.unwrap();
    cluster.restart(0).await.unwrap();
    assert_eq!(
        value(&cluster.connect(0).await.unwrap(), VERSION).await,
        "2001a"
    );
}

#[tokio::test]
async fn projections_and_partitions_do_not_answer_by_the_old_rules() {
    const DAY: &str = "(at AT TIME ZONE 'Asia/Bangkok')::date";
    let (_cluster, client) = start(1, &[]).await;
    run(&client, FILL).await;
    run(
        &client,
        &format!("CREATE TABLE parted (at timestamptz) PARTITION BY ({DAY})"),
    )
    .await;
    run(&client, "INSERT INTO parted SELECT at FROM event").await;
    run(
        &client,
        &format!(
            "CREATE PROJECTION local_days AS SELECT {DAY} AS d, count(*) FROM event GROUP BY 1"
        ),
    )
    .await;
    let in_utc = "CREATE PROJECTION utc_days AS SELECT (at AT TIME ZONE 'UTC')::date AS d, count(*) FROM event GROUP BY 1";
    run(&client, in_utc).await;
    run(&client, "SELECT refresh()").await;
    let by_day = format!("SELECT count(*) FROM event GROUP BY {DAY} ORDER BY {DAY}");
    let on_second_day = format!("SELECT count(*) FROM parted WHERE {DAY} = '2030-01-11'");
    assert_eq!(value(&client, &by_day).await, "340\n140");
    assert_eq!(value(&client, &on_second_day).await, "140");

    let report = value(&client, &load(zone_folder("2999a", 9).path())).await;
    assert!(
        report.contains("local_days") && !report.contains("utc_days"),
        "{report}"
    );
    assert!(
        value(&client, &format!("EXPLAIN {by_day}"))
            .await
            .contains("local_days")
    );
    assert_eq!(value(&client, &by_day).await, "300\n180");
    assert_eq!(value(&client, &on_second_day).await, "180");
}

#[tokio::test]
async fn bad_rules_and_ordinary_users_are_refused() {
    let (cluster, client) = start(1, &[]).await;
    let before = value(&client, VERSION).await;
    let folder = TempDir::new().unwrap();
    let path = folder.path();
    assert_eq!(
        outcome(&client, &load(&path.join("missing"))).await,
        "58P01"
    );
    assert_eq!(
        outcome(&client, &load(Path::new("relative"))).await,
        "42602"
    );
    assert_eq!(outcome(&client, &load(path)).await, "22023");
    write_zone(path, "Asia/Bangkok", 9);
    assert_eq!(outcome(&client, &load(path)).await, "22023");

    let with_version = format!("SELECT load_time_zones('{}', '2999a')", path.display());
    std::fs::write(path.join("Asia/Tokyo"), "TZif, and no more").unwrap();
    assert_eq!(outcome(&client, &with_version).await, "22023");
    std::fs::remove_file(path.join("Asia/Tokyo")).unwrap();
    run(&client, "CREATE USER ann PASSWORD 'secret'").await;
    assert_eq!(
        outcome(
            &log_in(&cluster, 0, "ann", "secret").await.unwrap(),
            &with_version
        )
        .await,
        "42501"
    );
    assert_eq!(value(&client, VERSION).await, before);
    assert_eq!(outcome(&client, &with_version).await, "ok");
}
