//! Tests that need PostgreSQL's own programs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use covey_slt::{Target, compare, connect};
use tempfile::TempDir;
use tokio_postgres::Config;

use crate::sqllogictest::{assert_passes, files};
use crate::{run, start};

pub(crate) fn program(name: &str) -> PathBuf {
    let versions = Path::new("/usr/lib/postgresql").read_dir().expect("Debian's postgresql package is installed");
    versions.map(|version| version.unwrap().path().join("bin").join(name)).filter(|path| path.exists()).max().unwrap()
}

/// A server that listens only on a socket in its own folder.
pub(crate) struct PostgreSql(pub(crate) TempDir);

impl PostgreSql {
    pub(crate) fn start() -> Self {
        let server = Self(TempDir::new().unwrap());
        std::fs::set_permissions(server.0.path(), std::fs::Permissions::from_mode(0o777)).unwrap();
        server.run("initdb", &["--username=postgres", "--auth=trust", "--locale=C", "--encoding=UTF8", "--no-sync"]);
        let options = format!("-c listen_addresses= -c fsync=off -k {}", server.0.path().display());
        server.run("pg_ctl", &["start", "--wait", "--log=log", "-o", &options]);
        server
    }

    fn run(&self, name: &str, args: &[&str]) {
        // It refuses to run as root.
        let mut command = Command::new(if rustix::process::geteuid().is_root() { "runuser" } else { "env" });
        if rustix::process::geteuid().is_root() {
            command.args(["-u", "postgres", "--"]);
        }
        let output = command.arg(program(name)).args(args).args(["-D", "data"]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success() || std::thread::panicking(), "{output:?}");
    }

    fn config(&self, database: &str) -> Config {
        Config::new().host_path(&self.0).user("postgres").dbname(database).clone()
    }
}

impl Drop for PostgreSql {
    fn drop(&mut self) {
        self.run("pg_ctl", &["stop", "--mode=immediate"]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_standard_files_expect_postgresqls_own_answers() {
    let server = PostgreSql::start();
    let admin = connect(&server.config("postgres")).await.unwrap();
    for (number, file) in files("standard").iter().enumerate() {
        run(&admin, &format!("CREATE DATABASE file{number}")).await;
        assert_passes(&Target { servers: vec![server.config(&format!("file{number}"))], is_forced: false }, file).await;
    }
}

/// `COVEY_SEEDS=100..600` runs other seeds, and `COVEY_QUERIES=500` asks more queries of each.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn generated_queries_get_postgresqls_answers_on_one_node_and_on_three() {
    let seeds = std::env::var("COVEY_SEEDS").unwrap_or("0..3".into());
    let query_count = std::env::var("COVEY_QUERIES").map_or(100, |count| count.parse().unwrap());
    let (first, end) = seeds.split_once("..").unwrap();
    let (server, (one, _), (three, _)) = (PostgreSql::start(), start(1, &[]).await, start(3, &[]).await);
    let targets = [
        Target { servers: vec![one.config(0)], is_forced: false },
        Target { servers: (0..3).map(|node| three.config(node)).collect(), is_forced: true },
    ];
    let (mut agreed, mut unjudged, mut refused, mut differing, mut derived) = (0, 0, 0, 0, 0);
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let found = compare(&server.config("postgres"), &targets, seed, query_count).await.unwrap();
        found.differences.iter().for_each(|case| println!("# Seed {seed}\n{case}"));
        (differing, derived) = (differing + found.differences.len(), derived + found.derived);
        (agreed, unjudged, refused) = (agreed + found.agreed, unjudged + found.unjudged, refused + found.refused);
    }
    println!("{agreed} agreed, {unjudged} failed on PostgreSQL, {refused} refused by covey");
    println!("{derived} of the plans that were looked at, a tenth of all, read a derived projection");
    assert_eq!(differing, 0, "queries differ");
    assert!(derived > 0, "no query read a projection");
    assert!(agreed > 4 * unjudged && agreed > 30 * refused, "too few queries were answered");
}
