//! Lets a node warm its depot from the others'.

use async_trait::async_trait;
use bytes::Bytes;
use covey_storage::catalog::Node;
use covey_storage::depot::DepotFile;
use covey_storage::ids::{ShardId, StorageId};
use covey_storage::upkeep::Peers;
use rand::seq::SliceRandom;

use super::Engine;
use super::requests::{CopyDepotFile, DepotFiles};

#[async_trait]
impl Peers for Engine {
    fn subscribers(&self, shards: &[ShardId]) -> Vec<Node> {
        let mut subscribers = Vec::new();
        for node in self.cluster().up_nodes() {
            let subscribes = |shard| node.subscriptions.contains_key(shard);
            if node.id != self.storage.node && shards.iter().any(subscribes) {
                subscribers.push(node.clone());
            }
        }
        subscribers.shuffle(&mut rand::rng());
        subscribers
    }

    async fn files(&self, node: &Node) -> Vec<DepotFile> {
        self.ask(node, &DepotFiles).await.unwrap_or_default()
    }

    async fn file(&self, node: &Node, id: StorageId, max_bytes: u64) -> Option<Bytes> {
        let request = CopyDepotFile { id, max_bytes };
        let copy = self.ask(node, &request).await.ok()?;
        Some(copy.bytes)
    }
}
