//! Runs the tests in `../clients`, which use real drivers and tools, on three nodes with a password and TLS.

use std::path::PathBuf;

use tempfile::TempDir;
use tokio::process::Command;

use crate::login::tls_flags;
use crate::postgresql::{PostgreSql, program};
use crate::{COVEY, PASSWORD, start_guarded};

#[tokio::test]
#[ignore = "needs PostgreSQL, Java, Node.js, a browser and the clients that .ci/clients installs"]
async fn real_clients_work() {
    let installed = PathBuf::from(
        std::env::var("COVEY_CLIENTS").expect("COVEY_CLIENTS names the clients' folder"),
    );
    let (peer, folder) = (PostgreSql::start(), TempDir::new().unwrap());
    let (cluster, _) = start_guarded(3, &tls_flags(&folder).each_ref().map(String::as_str)).await;
    let path = format!(
        "{}:{}",
        program("psql").parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let mut pytest = Command::new(installed.join("bin/python"));
    pytest.args([
        "-B",
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "-q",
        "--tb=short",
    ]);
    pytest.envs([
        ("PGHOST", "127.0.0.1"),
        ("PGUSER", "dbadmin"),
        ("PGPASSWORD", PASSWORD),
        ("PATH", &path),
    ]);
    pytest
        .env("PGPORT", cluster.port(1).to_string())
        .env("COVEY_BINARY", COVEY);
    pytest.env(
        "COVEY_PEER",
        format!("host={} port=5432 user=postgres", peer.0.path().display()),
    );
    let output = pytest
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
