//! Tests that need PostgreSQL's own programs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use covey_slt::{Comparison, Target, connect};
use tempfile::TempDir;
use tokio_postgres::Config;

use crate::sqllogictest::{assert_passes, files};
use crate::{run, start};

pub(crate) fn program(name: &str) -> PathBuf {
    let versions = Path::new("/usr/lib/postgresql")
        .read_dir()
        .expect("Debian's postgresql package is installed");
    versions
        .map(|version| version.unwrap().path().join("bin").join(name))
        .filter(|path| path.exists())
        .max()
        .unwrap()
}

/// A server that listens only on a socket in its own folder.
pub(crate) struct PostgreSql(pub(crate) TempDir);

impl PostgreSql {
    pub(crate) fn start() -> Self {
        let server = Self(TempDir::new().unwrap());
        std::fs::set_permissions(server.0.path(), std::fs::Permissions::from_mode(0o777)).unwrap();
        server.run(
            "initdb",
            &[
                "--username=postgres",
                "--auth=trust",
                "--locale=C",
                "--encoding=UTF8",
                "--no-sync",
            ],
        );
        let options = format!(
            "-c listen_addresses= -c fsync=off -k {}",
            server.0.path().display()
        );
        server.run("pg_ctl", &["start", "--wait", "--log=log", "-o", &options]);
        server
    }

    fn run(&self, name: &str, args: &[&str]) {
        // It refuses to run as root.
        let mut command = Command::new(if rustix::process::geteuid().is_root() {
            "runuser"
        } else {
            "env"
        });
        if rustix::process::geteuid().is_root() {
            command.args(["-u", "postgres", "--"]);
        }
        let output = command
            .arg(program(name))
            .args(args)
            .args(["-D", "data"])
            .current_dir(&self.0)
            .output()
            .unwrap();
        assert!(
            output.status.success() || std::thread::panicking(),
            "{output:?}"
        );
    }

    pub(crate) fn config(&self, database: &str) -> Config {
        Config::new()
            .host_path(&self.0)
            .user("postgres")
            .dbname(database)
            .clone()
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
        assert_passes(
            &Target {
                servers: vec![server.config(&format!("file{number}"))],
                is_forced: false,
            },
            file,
        )
        .await;
    }
}

/// `COVEY_SEEDS=100..600` runs other seeds, and `COVEY_QUERIES=500` asks more queries of each.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn generated_queries_get_postgresqls_answers_on_one_node_and_on_three() {
    let seeds = std::env::var("COVEY_SEEDS").unwrap_or("0..3".into());
    let query_count = std::env::var("COVEY_QUERIES").map_or(100, |count| count.parse().unwrap());
    let (first, end) = seeds.split_once("..").unwrap();
    let (server, (one, _), (three, _)) = (
        PostgreSql::start(),
        start(1, &[]).await,
        start(3, &[]).await,
    );
    let three: Vec<_> = (0..3).map(|node| three.config(node)).collect();
    let targets = [
        Target {
            servers: vec![one.config(0)],
            is_forced: false,
        },
        Target {
            servers: three.clone(),
            is_forced: false,
        },
        Target {
            servers: three,
            is_forced: true,
        },
    ];
    let mut comparison = Comparison::default();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let known_count = comparison.differences.len();
        comparison
            .run(&server.config("postgres"), &targets, seed, query_count)
            .await
            .unwrap();
        for case in &comparison.differences[known_count..] {
            println!("{case}");
        }
    }
    let Comparison {
        same_rows,
        same_order,
        same_error,
        plans,
        differences,
    } = comparison;
    println!(
        "{same_rows} runs gave the same rows, {same_order} of them in a checked order; \
         {same_error} the same error"
    );
    println!("{plans:?}");
    assert_eq!(differences.len(), 0, "queries differ");
    assert!(
        same_rows > 10 * same_error && same_order > same_rows / 10,
        "too few answers were checked"
    );
    assert!(
        plans.reading_derived_projection > 0,
        "no query read a projection"
    );
    assert!(
        plans.aggregating_below_join > 0,
        "no query aggregated below a join"
    );
    assert!(
        plans.distributed_unforced > 0,
        "no query left the initiator without being forced to"
    );
}
