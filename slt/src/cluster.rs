//! A cluster of `covey serve` processes in a temporary folder, on free loopback ports.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio_postgres::{Client, Config, NoTls};

struct Process {
    child: Child,
    port: u16,
    /// What the node prints after it is ready.
    output: Lines<BufReader<ChildStdout>>,
    flags: Vec<String>,
}

/// A cluster of running nodes. Dropping it kills them and removes their data.
pub struct Cluster {
    binary: PathBuf,
    flags: Vec<String>,
    /// The environment variables of the nodes that are started after it is set.
    pub environment: Vec<(&'static str, String)>,
    /// The file to which those nodes write their logs, in place of standard error.
    pub log: Option<PathBuf>,
    nodes: Vec<Process>,
    folder: TempDir,
}

pub async fn connect(config: &Config) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

impl Cluster {
    /// Makes a cluster that has no nodes yet. Each node will get these flags.
    pub fn new(binary: impl AsRef<Path>, flags: &[&str]) -> Result<Self> {
        Ok(Self {
            binary: binary.as_ref().to_owned(),
            flags: to_strings(flags),
            environment: Vec::new(),
            log: None,
            nodes: Vec::new(),
            folder: TempDir::new()?,
        })
    }

    pub async fn start(
        binary: impl AsRef<Path>,
        node_count: usize,
        flags: &[&str],
    ) -> Result<Self> {
        let mut cluster = Self::new(binary, flags)?;
        cluster.grow(node_count).await?;
        Ok(cluster)
    }

    /// Adds nodes, and balances the shards.
    pub async fn grow(&mut self, added_count: usize) -> Result<()> {
        for _ in 0..added_count {
            self.add_node(&[]).await?;
        }
        let client = self.connect(0).await?;
        client.batch_execute("SELECT rebalance_shards()").await?;
        Ok(())
    }

    /// Starts another node, with some flags of its own. Returns its number, which counts from 0.
    pub async fn add_node(&mut self, own_flags: &[&str]) -> Result<usize> {
        let node = self.nodes.len();
        let process = self.launch(node, to_strings(own_flags)).await?;
        self.nodes.push(process);
        Ok(node)
    }

    pub fn storage(&self) -> PathBuf {
        self.folder.path().join("communal")
    }

    pub fn node_dir(&self, node: usize) -> PathBuf {
        self.folder.path().join(format!("node{node}"))
    }

    pub fn port(&self, node: usize) -> u16 {
        self.nodes[node].port
    }

    /// The HTTP port of a node that was started with `--http-listen`. Call it only once for each
    /// start, since it consumes a line of the node's output.
    pub async fn http_port(&mut self, node: usize) -> Result<u16> {
        let line = self.nodes[node].output.next_line().await?;
        let line = line.context("the node has stopped")?;
        parse_port(line.trim_end_matches('/'))
    }

    pub fn config(&self, node: usize) -> Config {
        let mut config = Config::new();
        config
            .host("127.0.0.1")
            .port(self.port(node))
            .user("dbadmin")
            .dbname("covey");
        let mut variables = self.environment.iter();
        if let Some((_, password)) = variables.find(|(name, _)| *name == "COVEY_PASSWORD") {
            config.password(password);
        }
        config
    }

    pub async fn connect(&self, node: usize) -> Result<Client> {
        Ok(connect(&self.config(node)).await?)
    }

    /// Kills all of these nodes at once, as `kill -9` does.
    pub async fn kill(&mut self, nodes: impl IntoIterator<Item = usize> + Clone) -> Result<()> {
        for node in nodes.clone() {
            self.nodes[node].child.start_kill()?;
        }
        for node in nodes {
            self.nodes[node].child.wait().await?;
        }
        Ok(())
    }

    pub fn pid(&self, node: usize) -> Result<Pid> {
        self.nodes[node]
            .child
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()))
            .context("the node has stopped")
    }

    pub fn signal(&self, node: usize, signal: Signal) -> Result<()> {
        Ok(kill_process(self.pid(node)?, signal)?)
    }

    pub async fn exit_of(&mut self, node: usize) -> Result<ExitStatus> {
        // Waiting would close the node's standard input, and so stop the node.
        let _input = self.nodes[node].child.stdin.take();
        Ok(self.nodes[node].child.wait().await?)
    }

    /// Starts a node that was killed. It gets a new port.
    pub async fn restart(&mut self, node: usize) -> Result<()> {
        self.nodes[node] = self.launch(node, self.nodes[node].flags.clone()).await?;
        Ok(())
    }

    /// The command that starts a node, for tests that expect it to fail.
    pub fn command(&self, node: usize) -> Command {
        let log_filter = std::env::var("COVEY_LOG").unwrap_or("covey=error".into());
        let mut command = Command::new(&self.binary);
        command
            .args(["serve", "--stop-with-stdin"])
            .args(&self.flags)
            .env("COVEY_LISTEN", "127.0.0.1:0")
            .env("COVEY_STORAGE", self.storage())
            .env("COVEY_NODE_DIR", self.node_dir(node))
            .env("COVEY_LOG", log_filter)
            .envs(self.environment.clone())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    async fn launch(&self, node: usize, flags: Vec<String>) -> Result<Process> {
        let mut command = self.command(node);
        if let Some(log) = &self.log {
            let file = File::options().create(true).append(true).open(log)?;
            command.stderr(file);
        }
        let spawned = command.args(&flags).spawn();
        let mut child = spawned.with_context(|| format!("cannot run {}", self.binary.display()))?;
        let stdout = child.stdout.take().context("a node has no output")?;
        let mut output = BufReader::new(stdout).lines();
        let Some(ready) = output.next_line().await? else {
            bail!("node {node} stopped as it started");
        };
        Ok(Process {
            child,
            port: parse_port(&ready)?,
            output,
            flags,
        })
    }
}

fn to_strings(flags: &[&str]) -> Vec<String> {
    flags.iter().map(|&flag| flag.to_owned()).collect()
}

/// The port at the end of a line that a node has printed.
fn parse_port(line: &str) -> Result<u16> {
    let port = line.rsplit(':').next().unwrap_or_default();
    Ok(port.parse()?)
}
