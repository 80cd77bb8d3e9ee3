//! Each node listens to every other's heartbeats. A closed connection or a long silence means that it is down.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use covey_planner::cluster::{Greeting, Liveness, Purpose};
use covey_storage::catalog::{Catalog, Database, Node};
use covey_storage::ids::Incarnation;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

const BEAT_INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_SILENCE: Duration = Duration::from_secs(4);

pub(super) async fn send(mut stream: TcpStream) -> io::Result<()> {
    loop {
        stream.write_u8(0).await?;
        sleep(BEAT_INTERVAL).await;
    }
}

/// A connection on which the first beat has come.
async fn connect(greeting: Greeting, address: &str) -> io::Result<TcpStream> {
    let mut stream = timeout(LONGEST_SILENCE, greeting.connect(address, Purpose::Heartbeats)).await??;
    timeout(LONGEST_SILENCE, stream.read_u8()).await??;
    Ok(stream)
}

fn greeting_for(database: &Database, node: &Node) -> Greeting {
    Greeting { cluster_key: database.cluster_key, incarnation: node.incarnation }
}

pub(super) async fn is_running(database: &Database, node: &Node) -> bool {
    connect(greeting_for(database, node), &node.address).await.is_ok()
}

/// Keeps one listener running for each other member.
pub(super) struct Watcher {
    liveness: Liveness,
    me: Incarnation,
    listeners: HashMap<Incarnation, AbortOnDropHandle<()>>,
}

impl Watcher {
    pub(super) fn new(liveness: Liveness, me: Incarnation) -> Self {
        Self { liveness, me, listeners: HashMap::new() }
    }

    /// Returns once it is known whether each new member is up.
    pub(super) async fn follow(&mut self, catalog: &Catalog) {
        let members = || catalog.cluster().nodes().filter(|node| node.incarnation != self.me);
        for (replaced, _) in
            self.listeners.extract_if(|&incarnation, _| members().all(|node| node.incarnation != incarnation))
        {
            self.liveness.mark_down(replaced);
        }
        let mut verdicts = Vec::new();
        for node in members() {
            self.listeners.entry(node.incarnation).or_insert_with(|| {
                let (known, verdict) = oneshot::channel();
                verdicts.push(verdict);
                AbortOnDropHandle::new(tokio::spawn(listen(
                    self.liveness.clone(),
                    greeting_for(catalog.database(), node),
                    node.clone(),
                    known,
                )))
            });
        }
        futures::future::join_all(verdicts).await;
    }
}

/// Drops `known` once the node has been marked up or down for the first time.
async fn listen(liveness: Liveness, greeting: Greeting, node: Node, known: oneshot::Sender<()>) {
    let mut known = Some(known);
    loop {
        if let Ok(mut stream) = connect(greeting, &node.address).await {
            liveness.mark_up(node.incarnation);
            known.take();
            while let Ok(Ok(_)) = timeout(LONGEST_SILENCE, stream.read_u8()).await {}
            tracing::warn!("node {} is down", node.name);
        }
        liveness.mark_down(node.incarnation);
        known.take();
        sleep(BEAT_INTERVAL).await;
    }
}
