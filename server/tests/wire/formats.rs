//! Each folder of `fixtures/` holds a database as some build stored it, and queries with their answers.

use std::path::Path;

use covey_slt::Target;

use crate::durability::files_under;
use crate::sqllogictest::assert_passes;
use crate::start;

#[tokio::test]
async fn every_stored_database_opens_whole() {
    let fixtures: Vec<_> = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").read_dir().unwrap().collect();
    assert!(!fixtures.is_empty());
    for fixture in fixtures.into_iter().map(|entry| entry.unwrap().path()) {
        let (mut cluster, _) = start(1, &[]).await;
        cluster.kill([0]).await.unwrap();
        std::fs::remove_dir_all(cluster.storage()).unwrap();
        for file in files_under(&fixture.join("communal")) {
            let copy = cluster.storage().join(file.strip_prefix(fixture.join("communal")).unwrap());
            std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
            std::fs::copy(file, copy).unwrap();
        }
        cluster.restart(0).await.unwrap();
        assert_passes(&Target { servers: vec![cluster.config(0)], is_forced: false }, &fixture.join("contents.slt"))
            .await;
    }
}
