//! A transaction's changes. They wait here, seen by its own statements alone, and are committed as one.
//!
//! Nothing is locked. The changes are applied again to each newer snapshot that the transaction takes, and to the
//! newest when it commits. If another commit got in their way, that fails.

mod claims;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use claims::Claims;
use itertools::Itertools;

use crate::catalog::{Catalog, Change, Object, ObjectKind, UniqueKey};
use crate::container::{Loaded, Size, merge};
use crate::ids::{Epoch, ObjectId, StorageId, Version};
use crate::log::Request;
use crate::values::RowSet;
use crate::{Error, Result, Storage};

/// A transaction's changes up to some point.
#[derive(Clone, Default)]
pub struct Savepoint {
    changes: imbl::Vector<Arc<Change>>,
    logged: Size,
    sequences: imbl::OrdSet<ObjectId>,
}

pub struct Transaction {
    storage: Arc<Storage>,
    /// Holding it keeps the files that the transaction reads or writes.
    first: Arc<Catalog>,
    /// The snapshot, with the changes applied.
    view: Arc<Catalog>,
    snapshot: Arc<Catalog>,
    staged: Savepoint,
    /// Tables that must stay as they were before these epochs. A rollback to a savepoint does not unread them.
    read: BTreeMap<ObjectId, Epoch>,
    claims: Claims,
}

impl Transaction {
    /// `snapshot` is one that the log gave.
    pub fn new(storage: Arc<Storage>, snapshot: Arc<Catalog>) -> Self {
        let (first, view, claims) = (
            snapshot.clone(),
            snapshot.clone(),
            Claims::new(storage.containers.clone()),
        );
        Self {
            storage,
            first,
            view,
            snapshot,
            staged: Savepoint::default(),
            read: BTreeMap::new(),
            claims,
        }
    }

    /// What the next statement sees. Its files are kept only while [`Self::hold`] or the transaction lives.
    pub fn view(&self) -> &Arc<Catalog> {
        &self.view
    }

    pub fn hold(&self) -> Arc<Catalog> {
        self.first.clone()
    }

    /// The snapshot, without the transaction's own changes.
    pub fn snapshot(&self) -> &Catalog {
        &self.snapshot
    }

    /// For the files that it writes.
    pub fn begun(&self) -> Version {
        self.snapshot.version()
    }

    fn has_changes(&self) -> bool {
        !self.staged.changes.is_empty()
    }

    /// Those that it has made or changed. Its draws from them must be staged, because no one else sees them as it does.
    pub fn own_sequences(&self) -> impl Iterator<Item = ObjectId> {
        self.staged.sequences.iter().copied()
    }

    /// The tables whose rows it has changed, each with the containers that it has added.
    pub fn written(&self) -> BTreeMap<ObjectId, Vec<StorageId>> {
        let mut written = BTreeMap::<_, Vec<_>>::new();
        for change in &self.staged.changes {
            let added = change
                .written_table()
                .map(|table| written.entry(table).or_default());
            if let (Some(added), Change::Load { loaded, .. }) = (added, &**change) {
                added.extend(loaded.containers.iter().map(|container| container.id));
            }
        }
        written
    }

    /// Fails if a commit since the snapshot has changed any of these rows.
    pub async fn check_unchanged(
        &self,
        table: ObjectId,
        mut rows: BTreeMap<StorageId, Arc<RowSet>>,
    ) -> Result<()> {
        let Some(shared) = self.snapshot.table(table) else {
            return Ok(());
        };
        rows.retain(|&container, _| shared.container(container).is_some());
        applied(
            &self.storage.log.latest().await?,
            [&Arc::new(Change::Delete { table, rows })],
        )
        .map(drop)
    }

    /// Moves on to a newer snapshot, unless a statement would see one of its keys there twice.
    pub async fn advance(&mut self, snapshot: Arc<Catalog>) -> Result<()> {
        if snapshot.version() != self.snapshot.version() {
            let view = applied(&snapshot, &self.staged.changes)?;
            self.claims
                .check_since(&view, self.snapshot.history().current_epoch())
                .await?;
            (self.view, self.snapshot) = (view, snapshot);
        }
        Ok(())
    }

    pub fn savepoint(&self) -> Savepoint {
        self.staged.clone()
    }

    pub fn roll_back_to(&mut self, savepoint: Savepoint) -> Result<()> {
        self.view = applied(&self.snapshot, &savepoint.changes)?;
        self.staged = savepoint;
        Ok(())
    }

    pub fn stage(&mut self, change: Change) -> Result<()> {
        let change = Arc::new(change);
        self.view = applied(&self.view, [&change])?;
        match &*change {
            Change::Load { loaded, .. } => loaded
                .containers
                .iter()
                .for_each(|container| self.staged.logged += container.logged_size()),
            Change::Create(Object {
                id,
                kind: ObjectKind::Sequence(_),
                ..
            })
            | Change::Alter(Object {
                id,
                kind: ObjectKind::Sequence(_),
                ..
            })
            | Change::Restart { sequence: id, .. } => drop(self.staged.sequences.insert(*id)),
            _ => {}
        }
        self.staged.changes.push_back(change);
        Ok(())
    }

    /// Adds rows that were made for the table as the view has it, and checks these of its keys.
    pub async fn load(
        &mut self,
        table: ObjectId,
        loaded: Loaded,
        keys: &[UniqueKey],
    ) -> Result<()> {
        let added: BTreeSet<_> = loaded
            .containers
            .iter()
            .map(|container| container.id)
            .collect();
        if added.is_empty() {
            return Ok(());
        }
        let design = self
            .view
            .table(table)
            .ok_or(Error::Dropped)?
            .definition
            .design;
        self.stage(Change::Load {
            table,
            design,
            loaded,
        })?;
        // An update that keeps a key may still bring a rival's row for it into this transaction, where no commit looks.
        let keys: BTreeSet<_> = keys
            .iter()
            .chain(self.claims.keys_of(table))
            .cloned()
            .collect();
        for key in &keys {
            self.claims.add(&self.view, table, key, &added).await?;
        }
        if self.staged.logged.is_small() {
            Ok(())
        } else {
            self.move_out().await
        }
    }

    /// Checks a key that the table has just been given.
    pub async fn check_key(&mut self, table: ObjectId, key: &UniqueKey) -> Result<()> {
        let all = self
            .view
            .table(table)
            .ok_or(Error::Dropped)?
            .containers()
            .map(|stored| stored.container.id)
            .collect();
        Claims::new(self.storage.containers.clone())
            .add(&self.view, table, key, &all)
            .await
    }

    /// Makes the commit fail if anyone else changes the table's rows after the snapshot.
    pub fn depend_on(&mut self, table: ObjectId) {
        if self.snapshot.table(table).is_some() {
            self.read
                .entry(table)
                .or_insert(self.snapshot.history().current_epoch());
        }
    }

    /// For changes that are right only while the table has just these rows. Unlike [`Self::depend_on`], it also keeps
    /// the transaction from moving on to a snapshot that has others.
    pub fn exclude_writers(&mut self, table: ObjectId) -> Result<()> {
        self.stage(Change::Unchanged {
            table,
            since: self.snapshot.history().current_epoch(),
        })
    }

    /// Gives the catalog just after the commit, or `None` if there was nothing to commit.
    /// After [`Error::Underived`] it may be mended, and committed again.
    pub async fn commit(&mut self) -> Result<Option<Catalog>> {
        if !self.has_changes() {
            return Ok(None);
        }
        // Most of the checking is done here, where it holds up no other session's commit.
        if self.claims.are_many() {
            self.advance(self.storage.log.latest().await?).await?;
            self.claims.check_newcomers(&self.view).await?;
            self.claims.settle(&self.view);
        }
        let reads = self
            .read
            .iter()
            .map(|(&table, &since)| Arc::new(Change::Unchanged { table, since }));
        let changes = reads.chain(self.staged.changes.iter().cloned()).collect();
        let request = Request {
            writer: Some(self.storage.incarnation),
            changes,
            claims: Some(self.claims.clone()),
        };
        Ok(Some(self.storage.log.submit(request).await?.after))
    }

    /// Writes to files the rows that the log entry would have carried, because they have become too many.
    async fn move_out(&mut self) -> Result<()> {
        let (mut moved, mut changes, mut loads) = (
            BTreeMap::<ObjectId, BTreeSet<StorageId>>::new(),
            imbl::Vector::new(),
            Vec::new(),
        );
        for change in &self.staged.changes {
            let mut change = change.clone();
            match change.as_ref().clone() {
                Change::Load {
                    table,
                    design,
                    mut loaded,
                } => {
                    let logged = loaded
                        .containers
                        .extract_if(.., |container| container.file().is_none());
                    moved
                        .entry(table)
                        .or_default()
                        .extend(logged.map(|container| container.id));
                    match loaded.containers.is_empty() {
                        true => loads.push((table, loaded)),
                        false => changes.push_back(Arc::new(Change::Load {
                            table,
                            design,
                            loaded,
                        })),
                    }
                    continue;
                }
                Change::Delete { table, mut rows } if let Some(moved) = moved.get(&table) => {
                    rows.retain(|container, _| !moved.contains(container));
                    if rows.is_empty() {
                        continue;
                    }
                    change = Arc::new(Change::Delete { table, rows });
                }
                _ => {}
            }
            changes.push_back(change);
        }

        for (id, moved) in moved {
            let Some(table) = self.view.table(id) else {
                continue;
            };
            let mut loaded = Loaded::default();
            loads
                .extract_if(.., |(table, _)| *table == id)
                .for_each(|(_, sketches)| loaded.merge(sketches));
            let sources = moved.into_iter().filter_map(|id| table.container(id));
            for (_, sources) in &sources
                .into_group_map_by(|stored| stored.container.slice())
                .into_iter()
                .sorted_by(|a, b| a.0.cmp(&b.0))
                .collect_vec()
            {
                let outputs = merge(
                    &self.storage,
                    &table.definition,
                    sources,
                    Epoch::LAST,
                    &self.snapshot,
                )
                .await?;
                loaded
                    .containers
                    .extend(outputs.into_iter().map(|output| output.container));
            }
            changes.push_back(Arc::new(Change::Load {
                table: id,
                design: table.definition.design,
                loaded,
            }));
        }
        self.roll_back_to(Savepoint {
            changes,
            logged: Size::default(),
            ..self.savepoint()
        })
    }
}

fn applied<'a>(
    catalog: &Arc<Catalog>,
    changes: impl IntoIterator<Item = &'a Arc<Change>>,
) -> Result<Arc<Catalog>> {
    let mut catalog = catalog.clone();
    changes
        .into_iter()
        .try_for_each(|change| Arc::make_mut(&mut catalog).apply(change))?;
    Ok(catalog)
}
