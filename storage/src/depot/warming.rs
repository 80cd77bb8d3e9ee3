use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::catalog::Catalog;
use crate::container::{ContainerFile, Containers};
use crate::ids::{NodeId, StorageId, Version};

/// A copy that no commit names may belong to a load that is still running.
const UNCOMMITTED_GRACE: Duration = Duration::from_secs(3600);

/// Keeps a node's depot in step with the containers of the shards that it subscribes to.
pub struct Warmer {
    node: NodeId,
    version: Version,
    wanted: HashMap<StorageId, ContainerFile>,
    /// Those that failed or did not fit. They are tried again after the next commit.
    given_up: HashSet<StorageId>,
}

impl Warmer {
    pub fn new(node: NodeId) -> Self {
        Self { node, version: Version(0), wanted: HashMap::new(), given_up: HashSet::new() }
    }

    /// Drops the copies that `catalog` no longer asks for, and makes one that is missing.
    /// False if there was none to make.
    pub async fn step(&mut self, catalog: &Catalog, containers: &Containers) -> bool {
        if catalog.version() != self.version {
            self.follow(catalog, containers);
        }
        let depot = containers.depot();
        let is_due = |file: &&ContainerFile| {
            !depot.contains(file.id) && !self.given_up.contains(&file.id) && depot.has_room(file.size_bytes)
        };
        let Some(&file) = self.wanted.values().find(is_due) else { return false };
        let kept = containers.warm(file).await.inspect_err(|error| tracing::warn!("cannot warm the depot: {error}"));
        if !kept.unwrap_or(false) {
            self.given_up.insert(file.id);
        }
        true
    }

    fn follow(&mut self, catalog: &Catalog, containers: &Containers) {
        let wanted: HashMap<_, _> = (catalog.tables().flat_map(|table| table.containers()))
            .filter(|stored| catalog.cluster().subscribes(self.node, stored.container.shard))
            .map(|stored| (stored.container.file.id, stored.container.file))
            .collect();
        let is_first = self.version == Version(0);
        for file in containers.depot().files() {
            let is_stale = file.last_access.elapsed().is_ok_and(|idle| idle > UNCOMMITTED_GRACE);
            if !wanted.contains_key(&file.id) && (is_first || is_stale || self.wanted.contains_key(&file.id)) {
                containers.depot().remove(file.id);
            }
        }
        (self.version, self.wanted) = (catalog.version(), wanted);
        self.given_up.clear();
    }
}
