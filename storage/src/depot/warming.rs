//! Keeps a node's depot in step with the catalog: new, pinned and missed files come in, and dropped ones go.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;

use super::{Arrival, DepotFile, Passes, Source};
use crate::catalog::{Catalog, Node, Table};
use crate::container::ContainerFile;
use crate::ids::{ObjectId, ShardId, StorageId};
use crate::{Result, Storage};

/// Reading this few rows wherever they are wanted costs less than asking another node. So every depot keeps such tables.
pub const TINY_ROWS: u64 = 256;
/// A copy that no commit names may belong to a load that is still running.
const UNCOMMITTED_GRACE: Duration = Duration::from_secs(3600);

/// The depots of other nodes. Whatever they fail to give can be had from communal storage.
#[async_trait]
pub trait Peers: Send + Sync {
    /// The other nodes that are up, and subscribe to any of these shards.
    fn subscribers(&self, shards: &[ShardId]) -> Vec<Node>;
    async fn files(&self, node: &Node) -> Vec<DepotFile>;
    /// `None` also if the copy is larger than `max_bytes`.
    async fn file(&self, node: &Node, id: StorageId, max_bytes: u64) -> Option<Bytes>;
}

/// A container that this node's depot may hold.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) file: ContainerFile,
    pub(super) shard: ShardId,
    pub(super) table: ObjectId,
    pub(super) row_count: u64,
    /// It is fetched before anyone reads it.
    is_eager: bool,
    is_pinned: bool,
    /// If not, a scan of its table would only push out everything else, and then its own files.
    table_fits: bool,
}

pub struct Warmer {
    pub(super) storage: Arc<Storage>,
    pub(super) peers: Arc<dyn Peers>,
    pub(super) passes: Arc<Passes>,
    /// A copy, which keeps no file from being deleted.
    followed: Option<Catalog>,
    pub(super) wanted: HashMap<StorageId, Wanted>,
    /// Each with the time before which the files that it displaces must last have been used.
    pub(super) due: VecDeque<(StorageId, SystemTime)>,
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

    /// Takes up subscriptions that are not active, or else fetches one file. False if there was nothing to do.
    pub async fn step(&mut self) -> Result<bool> {
        self.follow();
        if self.take_up_subscriptions().await? {
            return Ok(true);
        }
        if self.due.is_empty() {
            let misses = self.storage.containers.depot().take_misses().into_iter();
            self.due.extend(misses.filter_map(|(id, is_repeated)| {
                let may_evict = is_repeated || self.wanted.get(&id)?.table_fits;
                Some((
                    id,
                    if may_evict {
                        SystemTime::now()
                    } else {
                        SystemTime::UNIX_EPOCH
                    },
                ))
            }));
        }
        let Some((id, displaces_before)) = self.due.pop_front() else {
            return Ok(false);
        };
        self.fetch(id, displaces_before).await.map(|()| true)
    }

    /// Does nothing if the file has been dropped, is there already, or would not fit.
    pub(super) async fn fetch(&self, id: StorageId, displaces_before: SystemTime) -> Result<()> {
        let (containers, arrival) = (
            &self.storage.containers,
            Arrival {
                source: Source::Peer,
                displaces_before,
            },
        );
        let depot = containers.depot();
        let is_needed = |wanted: &&Wanted| {
            !depot.contains(id) && depot.would_take(id, wanted.file.size_bytes, arrival)
        };
        let Some(&Wanted { file, shard, .. }) = self.wanted.get(&id).filter(is_needed) else {
            return Ok(());
        };
        for peer in self.peers.subscribers(&[shard]) {
            if let Some(bytes) = self
                .peers
                .file(&peer, id, containers.budget.transfer_bytes())
                .await
                && containers.keep_copy(file, bytes, arrival).await.is_ok()
            {
                return Ok(());
            }
        }
        containers
            .warm(
                file,
                Arrival {
                    source: Source::Communal,
                    ..arrival
                },
            )
            .await
    }

    /// Looks at the newest catalog, drops the copies that it no longer asks for, and notes what it adds.
    pub(super) fn follow(&mut self) {
        let catalog = self.storage.log.cached();
        if self
            .followed
            .as_ref()
            .is_some_and(|followed| followed.has_same_files(&catalog))
        {
            return;
        }
        let (storage, now) = (self.storage.clone(), SystemTime::now());
        let wanted: HashMap<_, _> = catalog
            .tables()
            .flat_map(|table| self.wanted_of(&catalog, table))
            .map(|each| (each.file.id, each))
            .collect();
        let live: HashSet<_> = catalog
            .tables()
            .flat_map(|table| table.files())
            .map(|stored| stored.container.id)
            .collect();

        let depot = storage.containers.depot();
        depot.pin_only(
            wanted
                .values()
                .filter(|each| each.is_pinned)
                .map(|each| each.file.id)
                .collect(),
        );
        for DepotFile {
            id,
            last_access,
            source,
            ..
        } in depot.files()
        {
            let was_committed = live.contains(&id)
                || self.wanted.contains_key(&id)
                || catalog.retention().dropped.contains_key(&id);
            let is_abandoned = source == Source::Restart || last_access + UNCOMMITTED_GRACE < now;
            if !wanted.contains_key(&id) && (was_committed || is_abandoned) {
                depot.remove(id);
            }
        }

        let is_new = |each: &Wanted| {
            let had = |before: &Catalog| {
                before
                    .table(each.table)
                    .is_some_and(|table| table.container(each.file.id).is_some())
            };
            !self.followed.as_ref().is_none_or(had)
        };
        let is_due = |each: &&Wanted| match self.wanted.get(&each.file.id) {
            Some(before) => each.is_eager && !before.is_eager,
            None => each.is_eager || is_new(each),
        };
        let due: Vec<_> = wanted
            .values()
            .filter(is_due)
            .map(|each| (each.file.id, now))
            .collect();
        self.due.extend(due);
        self.due
            .retain(|(id, _)| wanted.contains_key(id) && !depot.contains(*id));
        (self.followed, self.wanted) = (Some(catalog.as_ref().clone()), wanted);
    }

    fn wanted_of(&self, catalog: &Catalog, table: &Table) -> Vec<Wanted> {
        let (cluster, is_pinned) = (catalog.cluster(), catalog.is_pinned(table.id));
        let is_tiny = table
            .files()
            .map(|stored| stored.container.row_count)
            .sum::<u64>()
            <= TINY_ROWS;
        let mut wanted: Vec<_> = (table.files())
            .filter_map(|stored| {
                let (container, shard) =
                    (&stored.container, cluster.home_of(stored.container.shard));
                let file = container.file().filter(|_| {
                    is_tiny || cluster.subscription(self.storage.node, shard).is_some()
                })?;
                let (table, row_count, is_eager) =
                    (table.id, container.row_count, is_tiny || is_pinned);
                Some(Wanted {
                    file,
                    shard,
                    table,
                    row_count,
                    is_eager,
                    is_pinned,
                    table_fits: false,
                })
            })
            .collect();
        let table_bytes: u64 = wanted.iter().map(|each| each.file.size_bytes).sum();
        let fits = table_bytes <= self.storage.containers.depot().capacity_bytes();
        wanted.iter_mut().for_each(|each| each.table_fits = fits);
        wanted
    }
}
