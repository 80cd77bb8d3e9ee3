//! Keeps a node's depot in step with the catalog: new, pinned and missed files come in, and dropped
//! ones go.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;

use super::Passes;
use crate::catalog::{Catalog, Node, Table};
use crate::container::ContainerFile;
use crate::depot::{Arrival, DepotFile, Source};
use crate::ids::{ObjectId, ShardId, StorageId};
use crate::{Result, Storage};

/// Reading this few rows wherever they are wanted costs less than asking another node. So every
/// depot keeps such tables.
pub const TINY_ROWS: u64 = 256;
/// How long a copy that no commit names is kept, since it may belong to a load that is still
/// running.
const UNCOMMITTED_GRACE: Duration = Duration::from_secs(3600);

/// The depots of other nodes. Whatever they fail to give can be had from communal storage.
#[async_trait]
pub trait Peers: Send + Sync {
    /// The other nodes that are up, and subscribe to any of these shards.
    fn subscribers(&self, shards: &[ShardId]) -> Vec<Node>;
    async fn files(&self, node: &Node) -> Vec<DepotFile>;
    /// A node's copy of a container, or `None` if it cannot give one of at most `max_bytes`.
    async fn file(&self, node: &Node, id: StorageId, max_bytes: u64) -> Option<Bytes>;
}

/// A container that this node's depot may hold.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) file: ContainerFile,
    pub(super) shard: ShardId,
    pub(super) table: ObjectId,
    pub(super) row_count: u64,
    /// Whether the file is fetched before anyone reads it.
    is_eager: bool,
    is_pinned: bool,
    /// Whether the depot could hold all of this node's files of the table. If it could not, a scan
    /// would only push out everything else, and then the table's own files.
    table_fits: bool,
}

/// A file that waits to be fetched.
#[derive(Clone, Copy)]
pub(super) struct Fetch {
    pub(super) id: StorageId,
    /// The file may displace only files that were last used before this time.
    pub(super) displaces_before: SystemTime,
}

pub struct Warmer {
    pub(super) storage: Arc<Storage>,
    pub(super) peers: Arc<dyn Peers>,
    pub(super) passes: Arc<Passes>,
    /// The catalog that the depot was last brought in step with. It is a copy, which keeps no file
    /// from being deleted.
    followed: Option<Catalog>,
    pub(super) wanted: HashMap<StorageId, Wanted>,
    pub(super) due: VecDeque<Fetch>,
}

impl Warmer {
    pub fn new(storage: Arc<Storage>, peers: Arc<dyn Peers>, passes: Arc<Passes>) -> Self {
        Self {
            storage,
            peers,
            passes,
            followed: None,
            wanted: HashMap::new(),
            due: VecDeque::new(),
        }
    }

    /// Takes up subscriptions that are not active, or else fetches one file. Returns false if there
    /// was nothing to do.
    pub async fn step(&mut self) -> Result<bool> {
        self.follow();
        if self.take_up_subscriptions().await? {
            return Ok(true);
        }
        if self.due.is_empty() {
            self.queue_misses();
        }
        let Some(next) = self.due.pop_front() else {
            return Ok(false);
        };
        self.fetch(next).await?;
        Ok(true)
    }

    fn queue_misses(&mut self) {
        for (id, is_repeated) in self.storage.containers.depot().take_misses() {
            let Some(wanted) = self.wanted.get(&id) else {
                continue;
            };
            let may_evict = is_repeated || wanted.table_fits;
            let displaces_before = if may_evict {
                SystemTime::now()
            } else {
                SystemTime::UNIX_EPOCH
            };
            self.due.push_back(Fetch {
                id,
                displaces_before,
            });
        }
    }

    /// Gets a file from a peer, or else from communal storage. It does nothing if the file has been
    /// dropped, is there already, or would not fit.
    pub(super) async fn fetch(&self, fetch: Fetch) -> Result<()> {
        let Fetch {
            id,
            displaces_before,
        } = fetch;
        let Some(&Wanted { file, shard, .. }) = self.wanted.get(&id) else {
            return Ok(());
        };
        let containers = &self.storage.containers;
        let depot = containers.depot();
        let from_peer = Arrival {
            source: Source::Peer,
            displaces_before,
        };
        if depot.contains(id) || !depot.would_take(id, file.size_bytes, from_peer) {
            return Ok(());
        }
        let max_bytes = containers.budget.transfer_bytes();
        for peer in self.peers.subscribers(&[shard]) {
            if let Some(bytes) = self.peers.file(&peer, id, max_bytes).await
                && containers.keep_copy(file, bytes, from_peer).await.is_ok()
            {
                return Ok(());
            }
        }
        let from_communal = Arrival {
            source: Source::Communal,
            displaces_before,
        };
        containers.warm(file, from_communal).await
    }

    /// Looks at the newest catalog, drops the copies that it does not ask for, and queues what it
    /// adds.
    pub(super) fn follow(&mut self) {
        let catalog = self.storage.log.cached();
        if let Some(followed) = &self.followed
            && followed.has_same_files(&catalog)
        {
            return;
        }
        let mut wanted = HashMap::new();
        let mut pinned = HashSet::new();
        for table in catalog.tables() {
            for entry in self.wanted_of(&catalog, table) {
                if entry.is_pinned {
                    pinned.insert(entry.file.id);
                }
                wanted.insert(entry.file.id, entry);
            }
        }
        self.storage.containers.depot().pin_only(pinned);
        self.remove_unwanted(&catalog, &wanted);
        self.queue_newly_wanted(&wanted);
        self.followed = Some(catalog.as_ref().clone());
        self.wanted = wanted;
    }

    fn remove_unwanted(&self, catalog: &Catalog, wanted: &HashMap<StorageId, Wanted>) {
        let depot = self.storage.containers.depot();
        let mut unwanted = depot.files();
        unwanted.retain(|copy| !wanted.contains_key(&copy.id));
        if unwanted.is_empty() {
            return;
        }
        let live: HashSet<_> = catalog.files().map(|stored| stored.container.id).collect();
        let now = SystemTime::now();
        for copy in unwanted {
            let was_committed = live.contains(&copy.id)
                || self.wanted.contains_key(&copy.id)
                || catalog.retention().dropped.contains_key(&copy.id);
            let is_abandoned =
                copy.source == Source::Restart || copy.last_access + UNCOMMITTED_GRACE < now;
            if was_committed || is_abandoned {
                depot.remove(copy.id);
            }
        }
    }

    /// Queues the files that have been committed, or have become eager, since the catalog was last
    /// followed.
    fn queue_newly_wanted(&mut self, wanted: &HashMap<StorageId, Wanted>) {
        let displaces_before = SystemTime::now();
        for (&id, entry) in wanted {
            let is_due = match self.wanted.get(&id) {
                Some(before) => entry.is_eager && !before.is_eager,
                None => entry.is_eager || self.is_newly_committed(entry),
            };
            if is_due {
                self.due.push_back(Fetch {
                    id,
                    displaces_before,
                });
            }
        }
        let depot = self.storage.containers.depot();
        self.due
            .retain(|fetch| wanted.contains_key(&fetch.id) && !depot.contains(fetch.id));
    }

    /// Whether a file was committed after the catalog that was last followed. At a start, none
    /// counts as new.
    fn is_newly_committed(&self, wanted: &Wanted) -> bool {
        let Some(followed) = &self.followed else {
            return false;
        };
        let table = followed.table(wanted.table);
        table.is_none_or(|table| table.container(wanted.file.id).is_none())
    }

    /// The files of a table that this node's depot may hold: those of its shards, or all if the
    /// table is tiny.
    fn wanted_of(&self, catalog: &Catalog, table: &Table) -> Vec<Wanted> {
        let cluster = catalog.cluster();
        let is_pinned = catalog.is_pinned(table.id);
        let table_rows: u64 = table.files().map(|stored| stored.container.row_count).sum();
        let is_tiny = table_rows <= TINY_ROWS;
        let mut wanted = Vec::new();
        for stored in table.files() {
            let shard = cluster.home_of(stored.container.shard);
            let is_subscribed = cluster.subscription(self.storage.node, shard).is_some();
            if let Some(file) = stored.container.file()
                && (is_tiny || is_subscribed)
            {
                wanted.push(Wanted {
                    file,
                    shard,
                    table: table.id,
                    row_count: stored.container.row_count,
                    is_eager: is_tiny || is_pinned,
                    is_pinned,
                    table_fits: false,
                });
            }
        }
        let wanted_bytes: u64 = wanted.iter().map(|entry| entry.file.size_bytes).sum();
        let table_fits = wanted_bytes <= self.storage.containers.depot().capacity_bytes();
        for entry in &mut wanted {
            entry.table_fits = table_fits;
        }
        wanted
    }
}
