//! The command line. The doc comments of commands and flags are their `--help`.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use covey_storage::shards::MAX_SHARDS;

use crate::machine::MIN_MEMORY;

/// An analytic database that speaks PostgreSQL's wire protocol.
#[derive(Parser)]
#[command(name = "covey", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// The form of the log, on standard error. COVEY_LOG=covey=debug logs every statement
    #[arg(
        long,
        global = true,
        env = "COVEY_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    pub(crate) log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run one node. It creates the database if the storage is empty, and else joins it.
    Serve(Serve),
    /// Run a balanced cluster of nodes on this machine. Ctrl-C stops them, and the data stays.
    Local(Local),
    /// Copy one consistent snapshot, while the database runs. The copy opens as a database of its
    /// own.
    Backup(Backup),
    /// Print the script that completes covey's commands and flags in a shell.
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// Print TPC-H's queries, for the tests and the benchmark.
    #[command(hide = true)]
    TpchQueries { scale_factor: f64 },
}

// The flags that `serve` and `local` have in common. A doc comment would become their help.
#[derive(Args)]
pub(crate) struct Shared {
    /// Communal storage: a folder, or s3://bucket/prefix with the usual AWS_* settings
    #[arg(
        long,
        env = "COVEY_STORAGE",
        value_name = "PATH",
        default_value = "covey-data/communal"
    )]
    pub(crate) storage: PathBuf,
    /// How many segment shards to have; used only when the database is created
    #[arg(long, env = "COVEY_SHARDS", value_name = "N", default_value_t = 4)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_SHARDS)))]
    pub(crate) shards: u32,
    /// The database's name; used only when it is created
    #[arg(
        long,
        env = "COVEY_DATABASE",
        value_name = "NAME",
        default_value = "covey"
    )]
    #[arg(value_parser = parse_name)]
    pub(crate) database: String,
    /// The most that a node's depot may hold, such as 20GB, or 0 for no depot [default: 60% of its
    /// disk]
    #[arg(long, env = "COVEY_DEPOT_SIZE", value_name = "SIZE")]
    pub(crate) depot_size: Option<ByteSize>,
    /// The most memory for a node's statements, loads, mergeouts and caches, such as 8GB [default:
    /// 75% of the machine's or its cgroup's, which the nodes of `local` share]
    #[arg(long, env = "COVEY_MEMORY_LIMIT", value_name = "SIZE", value_parser = parse_memory_limit)]
    pub(crate) memory_limit: Option<ByteSize>,
    /// A file whose first line is the superuser's password, or set COVEY_PASSWORD. It is set if
    /// there is none, and must match if there is one
    #[arg(long, env = "COVEY_PASSWORD_FILE", value_name = "FILE")]
    pub(crate) password_file: Option<PathBuf>,
}

impl Shared {
    /// Reads the superuser's password. It is not a flag, since anyone on the machine can read
    /// those.
    pub(crate) fn password(&self) -> Result<Option<String>> {
        let Some(path) = &self.password_file else {
            let password = std::env::var("COVEY_PASSWORD").ok();
            return Ok(password.filter(|text| !text.is_empty()));
        };
        let text = std::fs::read_to_string(path)
            .map_err(|cause| anyhow!("cannot read \"{}\": {cause}", path.display()))?;
        let without_byte_order_mark = text.trim_start_matches('\u{feff}');
        match without_byte_order_mark.lines().next() {
            None | Some("") => bail!("the first line of \"{}\" is empty", path.display()),
            Some(first_line) => Ok(Some(first_line.into())),
        }
    }
}

#[derive(Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    pub(crate) shared: Shared,
    /// The folder for this node's name, depot and spill files
    #[arg(
        long,
        env = "COVEY_NODE_DIR",
        value_name = "DIR",
        default_value = "covey-data/node"
    )]
    pub(crate) node_dir: PathBuf,
    /// Where clients connect. Beyond loopback, the superuser must have a password
    #[arg(
        long,
        env = "COVEY_LISTEN",
        value_name = "ADDR:PORT",
        default_value = "127.0.0.1:5433"
    )]
    pub(crate) listen: String,
    /// Where other nodes connect, under the same rule. Port 0 takes a free one
    #[arg(
        long,
        env = "COVEY_CLUSTER_LISTEN",
        value_name = "ADDR:PORT",
        default_value = "127.0.0.1:0"
    )]
    pub(crate) cluster_listen: String,
    /// The address that other nodes are told to use [default: that of --cluster-listen]
    #[arg(long, env = "COVEY_ADVERTISE", value_name = "ADDR:PORT", value_parser = parse_address)]
    pub(crate) advertise: Option<String>,
    /// Be this member, or join under this name [default: the name in --node-dir; else the place of
    /// a member that is not running; else a new member]
    #[arg(long, env = "COVEY_NODE", value_name = "NAME", value_parser = parse_name)]
    pub(crate) node: Option<String>,
    /// Where the console, /metrics and /health are served, under the same rule as --listen
    /// [default: nowhere]
    #[arg(long, env = "COVEY_HTTP_LISTEN", value_name = "ADDR:PORT")]
    pub(crate) http_listen: Option<String>,
    /// A PEM file with the certificate, and its chain, for clients and browsers that ask for TLS
    /// [default: none for clients, and for the console one that the node makes]
    #[arg(
        long,
        env = "COVEY_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    pub(crate) tls_cert: Option<PathBuf>,
    /// A PEM file with that certificate's key
    #[arg(
        long,
        env = "COVEY_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    pub(crate) tls_key: Option<PathBuf>,
    /// Refuse clients that do not use TLS
    #[arg(long, env = "COVEY_REQUIRE_TLS", requires = "tls_cert")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub(crate) require_tls: bool,
    /// Stop when standard input closes, so as not to outlive the process that started this one
    #[arg(long, hide = true)]
    pub(crate) stop_with_stdin: bool,
}

#[derive(Args)]
pub(crate) struct Local {
    /// How many nodes to run. A database that has more runs them all
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=64))]
    pub(crate) nodes: u16,
    /// Load TPC-H at scale factor 0.1, unless its tables are there already
    #[arg(long)]
    pub(crate) sample: bool,
    /// The first node's port. The others take the next ones; 0 takes any that are free
    #[arg(long, default_value_t = 5433)]
    pub(crate) port: u16,
    /// Where the first node serves the console, /metrics and /health. The others take the next
    /// ports [default: 3000 above each node's port, or any that is free]
    #[arg(long, env = "COVEY_HTTP_LISTEN", value_name = "ADDR:PORT")]
    pub(crate) http_listen: Option<SocketAddr>,
    /// The folder in which each node gets one of its own
    #[arg(long, value_name = "DIR", default_value = "covey-data")]
    pub(crate) nodes_dir: PathBuf,
    #[command(flatten)]
    pub(crate) shared: Shared,
}

#[derive(Args)]
pub(crate) struct Backup {
    /// The database's communal storage: a folder, or s3://bucket/prefix with the usual AWS_*
    /// settings
    #[arg(
        long,
        env = "COVEY_STORAGE",
        value_name = "PATH",
        default_value = "covey-data/communal"
    )]
    pub(crate) storage: PathBuf,
    /// Where the copy goes, in the same form: a place with no database, or with an earlier backup
    /// of this one
    #[arg(long, value_name = "PATH")]
    pub(crate) to: PathBuf,
}

fn parse_memory_limit(text: &str) -> Result<ByteSize, String> {
    match text.parse() {
        Ok(size) if size >= MIN_MEMORY => Ok(size),
        _ => Err(format!(
            "give a size of at least {}, such as 8GB",
            MIN_MEMORY.display().si()
        )),
    }
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_allowed = |character: char| character.is_alphanumeric() || "_-.".contains(character);
    if text.chars().all(is_allowed) && (1..=63).contains(&text.len()) {
        Ok(text.into())
    } else {
        Err("use 1 to 63 letters, digits, '_', '-' or '.'")
    }
}

fn parse_address(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<NonZeroU16>().is_ok() => {
            Ok(text.into())
        }
        _ => Err("give a host and a port, such as 127.0.0.1:7433"),
    }
}

fn is_host(text: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-.:[]".contains(character);
    !text.is_empty() && text.chars().all(is_allowed)
}
