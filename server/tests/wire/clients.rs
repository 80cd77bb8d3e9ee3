//! Runs the tests in `../clients`, which use real drivers and tools, on three nodes with a password
//! and TLS.

use std::path::Path;

use tempfile::TempDir;
use tokio::process::Command;

use crate::login::tls_flags;
use crate::postgresql::{PostgreSql, program};
use crate::{COVEY, PASSWORD, start_guarded};

/// Returns the `PATH`, with the folder of PostgreSQL's programs in front.
fn path_with_postgresql() -> String {
    let psql = program("psql");
    let folder = psql.parent().unwrap();
    format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())
}

#[tokio::test]
#[ignore = "needs PostgreSQL, Java, Node.js, a browser and the clients that .ci/clients installs"]
async fn real_clients_work() {
    let clients_folder =
        std::env::var("COVEY_CLIENTS").expect("COVEY_CLIENTS names the clients' folder");
    let peer = PostgreSql::start();
    let peer_address = format!("host={} port=5432 user=postgres", peer.0.path().display());
    let tls_folder = TempDir::new().unwrap();
    let [certificate_flag, key_flag] = tls_flags(&tls_folder);
    let (cluster, _) = start_guarded(3, &[&certificate_flag, &key_flag]).await;

    let output = Command::new(Path::new(&clients_folder).join("bin/python"))
        .args(["-B", "-m", "pytest"])
        .args(["-p", "no:cacheprovider", "-q", "--tb=short"])
        .env("PGHOST", "127.0.0.1")
        .env("PGPORT", cluster.port(1).to_string())
        .env("PGUSER", "dbadmin")
        .env("PGPASSWORD", PASSWORD)
        .env("PATH", path_with_postgresql())
        .env("COVEY_BINARY", COVEY)
        .env("COVEY_PEER", peer_address)
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients"))
        .output()
        .await
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}
