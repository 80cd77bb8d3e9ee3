use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use crate::Storage;
use crate::catalog::Catalog;
use crate::container::ContainerFile;
use crate::ids::StorageId;

/// A copy that no commit names may belong to a load that is still running.
const UNCOMMITTED_GRACE: Duration = Duration::from_secs(3600);

/// Keeps a node's depot in step with the containers of the shards that it subscribes to.
#[derive(Default)]
pub struct Warmer {
    /// A copy, which keeps no file from being deleted.
    followed: Option<Catalog>,
    wanted: BTreeMap<StorageId, ContainerFile>,
    /// Those that failed or did not fit. They are tried again when the files change.
    given_up: HashSet<StorageId>,
    /// Where the search for a missing copy goes on.
    next: StorageId,
}

impl Warmer {
    /// Drops the copies that the catalog no longer asks for, and makes one that is missing.
    /// False if there was none to make.
    pub async fn step(&mut self, storage: &Storage) -> bool {
        let (catalog, depot) = (storage.log.cached(), storage.containers.depot());
        if !self.followed.as_ref().is_some_and(|followed| followed.has_same_files(&catalog)) {
            self.follow(&catalog, storage);
        }
        if !depot.has_room(1) {
            return false;
        }
        let is_due = |file: &&ContainerFile| !depot.contains(file.id) && !self.given_up.contains(&file.id);
        let in_turn = self.wanted.range(self.next..).chain(self.wanted.range(..self.next));
        let Some(&file) = in_turn.map(|(_, file)| file).find(is_due) else { return false };
        self.next = file.id;
        let kept =
            storage.containers.warm(file).await.inspect_err(|error| tracing::warn!("cannot warm the depot: {error}"));
        if !kept.unwrap_or(false) {
            self.given_up.insert(file.id);
        }
        true
    }

    fn follow(&mut self, catalog: &Catalog, storage: &Storage) {
        let wanted: BTreeMap<_, _> = (catalog.tables().flat_map(|table| table.files()))
            .filter(|stored| catalog.cluster().subscribes(storage.node, stored.container.shard))
            .filter_map(|stored| Some((stored.container.id, stored.container.file()?)))
            .collect();
        let depot = storage.containers.depot();
        for file in depot.files() {
            let is_stale = file.last_access.elapsed().is_ok_and(|idle| idle > UNCOMMITTED_GRACE);
            let was_committed =
                self.wanted.contains_key(&file.id) || catalog.retention().dropped.contains_key(&file.id);
            if !wanted.contains_key(&file.id) && (self.followed.is_none() || is_stale || was_committed) {
                depot.remove(file.id);
            }
        }
        (self.followed, self.wanted) = (Some(catalog.clone()), wanted);
        self.given_up.clear();
    }
}
