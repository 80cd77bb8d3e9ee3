//! Lets a node warm its depot from the others'.

use async_trait::async_trait;
use bytes::Bytes;
use covey_storage::catalog::Node;
use covey_storage::depot::{DepotFile, Peers};
use covey_storage::ids::{ShardId, StorageId};
use rand::seq::SliceRandom;

use super::Ask;
use crate::engine::Engine;

#[async_trait]
impl Peers for Engine {
    fn subscribers(&self, shards: &[ShardId]) -> Vec<Node> {
        let subscribes = |node: &&Node| {
            shards
                .iter()
                .any(|shard| node.subscriptions.contains_key(shard))
        };
        let mut nodes: Vec<_> = self
            .cluster()
            .up_nodes()
            .filter(|node| node.id != self.storage.node)
            .filter(subscribes)
            .cloned()
            .collect();
        nodes.shuffle(&mut rand::rng());
        nodes
    }

    async fn files(&self, node: &Node) -> Vec<DepotFile> {
        self.ask(node, &Ask::DepotFiles).await.unwrap_or_default()
    }

    async fn file(&self, node: &Node, id: StorageId, max_bytes: u64) -> Option<Bytes> {
        self.ask_for_part(node, &Ask::DepotFile { id, max_bytes })
            .await
            .ok()
            .map(|part| part.bytes)
    }
}
