//! Each node listens to every other's heartbeats. A closed connection or a long silence means that
//! the other is lost.
//!
//! A beat is a line of JSON, which lists the nodes that its sender cannot hear.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use covey_engine::Engine;
use covey_engine::cluster::{Credentials, Liveness, PeerStream, Purpose};
use covey_storage::catalog::{Catalog, Node};
use covey_storage::ids::Incarnation;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::client;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use tokio_util::task::AbortOnDropHandle;

const BEAT_INTERVAL: Duration = Duration::from_millis(500);
const MAX_MISSED_BEATS: usize = 8;

/// The nodes that a beat's sender cannot hear.
type Beat = BTreeSet<Incarnation>;
type BeatLines = Lines<BufReader<client::TlsStream<TcpStream>>>;

/// Sends a beat at each interval, and at once when what it says has changed.
pub(super) async fn send(mut stream: PeerStream, liveness: Liveness) -> io::Result<()> {
    let mut changes = liveness.changes();
    loop {
        let hearing = changes.borrow_and_update().clone();
        let beat: Beat = hearing.unheard.keys().copied().collect();
        let line = serde_json::to_string(&beat)? + "\n";
        stream.write_all(line.as_bytes()).await?;
        stream.flush().await?;
        let beat_changed = changes.wait_for(|hearing| !hearing.unheard.keys().eq(&beat));
        tokio::select! {
            _ = beat_changed => {}
            () = sleep(BEAT_INTERVAL) => {}
        }
    }
}

/// Fails if the work takes as long as the most beats that may be missed. The wait is counted in
/// intervals, so that a pause of this process is not taken for a silence of the other.
async fn with_timeout<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let mut work = std::pin::pin!(work);
    for _ in 0..MAX_MISSED_BEATS {
        if let Ok(outcome) = timeout(BEAT_INTERVAL, &mut work).await {
            return outcome;
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

async fn next_beat(lines: &mut BeatLines) -> io::Result<Beat> {
    match lines.next_line().await? {
        Some(line) => Ok(serde_json::from_str(&line)?),
        None => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// Connects to a node, and reads its first beat.
async fn connect(credentials: &Credentials, node: &Node) -> io::Result<(BeatLines, Beat)> {
    let stream = credentials
        .connect(&node.address, node.incarnation, Purpose::Heartbeats)
        .await?;
    let mut lines = BufReader::new(stream).lines();
    let first_beat = next_beat(&mut lines).await?;
    Ok((lines, first_beat))
}

/// Whether a member answers. Fails if it runs a build that this one cannot work with.
pub(super) async fn is_running(credentials: &Credentials, node: &Node) -> anyhow::Result<bool> {
    match with_timeout(connect(credentials, node)).await {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
            anyhow::bail!("cannot join node {}: {error}", node.name)
        }
        Err(_) => Ok(false),
    }
}

/// Keeps one listener running for each other member.
pub(super) struct Watcher {
    engine: Arc<Engine>,
    credentials: Credentials,
    me: Incarnation,
    listeners: HashMap<Incarnation, AbortOnDropHandle<()>>,
}

/// A future that is ready once a member has been heard, or given up on, for the first time.
type FirstContact = WaitForCancellationFutureOwned;

impl Watcher {
    pub(super) fn new(engine: Arc<Engine>, credentials: Credentials, me: Incarnation) -> Self {
        Self {
            engine,
            credentials,
            me,
            listeners: HashMap::new(),
        }
    }

    /// Matches the listeners to the catalog's members. The caller may wait for the first contact
    /// with each new member, or not.
    pub(super) fn follow(&mut self, catalog: &Catalog) -> Vec<FirstContact> {
        let mut members = BTreeSet::new();
        let mut first_contacts = Vec::new();
        for node in catalog.cluster().nodes() {
            members.insert(node.incarnation);
            if node.incarnation != self.me && !self.listeners.contains_key(&node.incarnation) {
                first_contacts.push(self.start_listener(node));
            }
        }
        self.stop_listeners_of_former_members(&members);
        first_contacts
    }

    fn start_listener(&mut self, node: &Node) -> FirstContact {
        let contacted = CancellationToken::new();
        let task = tokio::spawn(listen(
            self.engine.clone(),
            self.credentials.clone(),
            node.clone(),
            contacted.clone(),
        ));
        self.listeners
            .insert(node.incarnation, AbortOnDropHandle::new(task));
        contacted.cancelled_owned()
    }

    /// A process that has ceased to be a member is watched for as long as statements may be waiting
    /// on it.
    fn stop_listeners_of_former_members(&mut self, members: &BTreeSet<Incarnation>) {
        let liveness = self.engine.liveness();
        let hearing = liveness.now();
        let stopped = self
            .listeners
            .extract_if(|node, _| !members.contains(node) && hearing.has_long_lost(*node));
        for (node, _listener) in stopped {
            liveness.forget(node);
        }
    }
}

/// Listens to one node for ever. Cancels `contacted` once the node has been heard or lost.
async fn listen(
    engine: Arc<Engine>,
    credentials: Credentials,
    node: Node,
    contacted: CancellationToken,
) {
    loop {
        if let Ok((mut lines, first_beat)) = with_timeout(connect(&credentials, &node)).await {
            engine.liveness().hear(node.incarnation, first_beat);
            contacted.cancel();
            let error = loop {
                match with_timeout(next_beat(&mut lines)).await {
                    Ok(beat) => engine.liveness().hear(node.incarnation, beat),
                    Err(error) => break error,
                }
            };
            tracing::warn!("node {} is not answering: {error}", node.name);
        }
        engine.lose(node.incarnation);
        contacted.cancel();
        sleep(BEAT_INTERVAL).await;
    }
}
