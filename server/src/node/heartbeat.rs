//! Each node listens to every other's heartbeats. A closed connection or a long silence means that it is lost.
//!
//! A beat is a line of JSON, which lists the nodes that its sender cannot hear.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use covey_engine::Engine;
use covey_engine::cluster::{Credentials, Liveness, Proven, Purpose};
use covey_storage::catalog::{Catalog, Node};
use covey_storage::ids::Incarnation;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_rustls::client;
use tokio_util::task::AbortOnDropHandle;

const BEAT_INTERVAL: Duration = Duration::from_millis(500);
const MISSED_BEATS: usize = 8;

type Beats = Lines<BufReader<client::TlsStream<TcpStream>>>;

pub(super) async fn send(mut stream: Proven, liveness: Liveness) -> io::Result<()> {
    let mut changes = liveness.changes();
    loop {
        let unheard: Vec<_> = changes
            .borrow_and_update()
            .unheard
            .keys()
            .copied()
            .collect();
        stream
            .write_all(format!("{}\n", serde_json::json!(unheard)).as_bytes())
            .await?;
        stream.flush().await?;
        _ = timeout(
            BEAT_INTERVAL,
            changes.wait_for(|now| !now.unheard.keys().eq(&unheard)),
        )
        .await;
    }
}

/// The wait is counted in intervals, so that a pause of this process is not taken for a silence of the other.
async fn patiently<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let mut work = std::pin::pin!(work);
    for _ in 0..MISSED_BEATS {
        if let Ok(outcome) = timeout(BEAT_INTERVAL, &mut work).await {
            return outcome;
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

async fn next_beat(beats: &mut Beats) -> io::Result<BTreeSet<Incarnation>> {
    Ok(serde_json::from_str(
        &beats
            .next_line()
            .await?
            .ok_or(io::ErrorKind::UnexpectedEof)?,
    )?)
}

/// A connection, and its first beat.
async fn connect(
    credentials: &Credentials,
    node: &Node,
) -> io::Result<(Beats, BTreeSet<Incarnation>)> {
    patiently(async {
        let mut beats = BufReader::new(
            credentials
                .connect(&node.address, node.incarnation, Purpose::Heartbeats)
                .await?,
        )
        .lines();
        next_beat(&mut beats).await.map(|first| (beats, first))
    })
    .await
}

/// An error if it runs a build that this one cannot work with.
pub(super) async fn is_running(credentials: &Credentials, node: &Node) -> anyhow::Result<bool> {
    match connect(credentials, node).await {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
            anyhow::bail!("cannot join node {}: {error}", node.name)
        }
        outcome => Ok(outcome.is_ok()),
    }
}

/// Keeps one listener running for each other member.
pub(super) struct Watcher {
    engine: Arc<Engine>,
    credentials: Credentials,
    me: Incarnation,
    listeners: HashMap<Incarnation, AbortOnDropHandle<()>>,
}

impl Watcher {
    pub(super) fn new(engine: Arc<Engine>, credentials: Credentials, me: Incarnation) -> Self {
        Self {
            engine,
            credentials,
            me,
            listeners: HashMap::new(),
        }
    }

    /// What this gives is ready once each new member has been heard, or given up on.
    pub(super) fn follow(&mut self, catalog: &Catalog) -> impl Future + use<> {
        let members = || {
            catalog
                .cluster()
                .nodes()
                .filter(|node| node.incarnation != self.me)
        };
        let current: BTreeSet<_> = members().map(|node| node.incarnation).collect();
        let mut verdicts = Vec::new();
        for node in members() {
            self.listeners.entry(node.incarnation).or_insert_with(|| {
                let ((known, verdict), credentials) =
                    (oneshot::channel(), self.credentials.clone());
                verdicts.push(verdict);
                AbortOnDropHandle::new(tokio::spawn(listen(
                    self.engine.clone(),
                    credentials,
                    node.clone(),
                    known,
                )))
            });
        }
        // A process that is no longer a member is watched for as long as statements may be waiting on it.
        let hearing = self.engine.liveness().now();
        let is_over = |node: &Incarnation| !current.contains(node) && hearing.has_long_lost(*node);
        self.listeners
            .extract_if(|node, _| is_over(node))
            .for_each(|(gone, _)| self.engine.liveness().forget(gone));
        futures::future::join_all(verdicts)
    }
}

/// Drops `known` once the node has been heard or lost for the first time.
async fn listen(
    engine: Arc<Engine>,
    credentials: Credentials,
    node: Node,
    known: oneshot::Sender<()>,
) {
    let mut known = Some(known);
    loop {
        if let Ok((mut beats, first)) = connect(&credentials, &node).await {
            engine.liveness().hear(node.incarnation, first);
            known.take();
            let silence = loop {
                match patiently(next_beat(&mut beats)).await {
                    Ok(report) => engine.liveness().hear(node.incarnation, report),
                    Err(error) => break error,
                }
            };
            tracing::warn!("node {} is not answering: {silence}", node.name);
        }
        engine.lose(node.incarnation);
        known.take();
        sleep(BEAT_INTERVAL).await;
    }
}
