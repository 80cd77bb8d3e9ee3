//! A transaction's changes. They wait here, seen by its own statements alone, and are committed as
//! one.
//!
//! Nothing is locked. The changes are applied again to each newer snapshot that the transaction
//! takes, and to the newest when it commits. If another commit got in their way, that fails.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::catalog::{Catalog, Change, ObjectKind, Table, UniqueKey};
use crate::claims::Claims;
use crate::container::{Loaded, Size, Slice, merge};
use crate::ids::{Epoch, ObjectId, StorageId, Version};
use crate::log::Request;
use crate::values::RowSet;
use crate::{Result, Storage};

type Changes = imbl::Vector<Arc<Change>>;

/// A transaction's changes up to some point.
#[derive(Clone, Default)]
pub struct Savepoint {
    changes: Changes,
    /// How many rows and bytes of them the log entry would carry.
    logged: Size,
    /// The sequences that the transaction has made or changed.
    sequences: imbl::OrdSet<ObjectId>,
}

pub struct Transaction {
    storage: Arc<Storage>,
    /// The first snapshot. Holding it keeps the files that the transaction reads or writes.
    first: Arc<Catalog>,
    /// The snapshot, with the changes applied.
    view: Arc<Catalog>,
    snapshot: Arc<Catalog>,
    staged: Savepoint,
    /// Tables that must stay as they were before these epochs. A rollback to a savepoint does not
    /// unread them.
    read: BTreeMap<ObjectId, Epoch>,
    claims: Claims,
}

impl Transaction {
    /// Begins a transaction on a snapshot that the log gave.
    pub fn new(storage: Arc<Storage>, snapshot: Arc<Catalog>) -> Self {
        Self {
            claims: Claims::new(storage.containers.clone()),
            storage,
            first: snapshot.clone(),
            view: snapshot.clone(),
            snapshot,
            staged: Savepoint::default(),
            read: BTreeMap::new(),
        }
    }

    /// What the next statement sees. Its files are kept only while [`Self::hold`] or the
    /// transaction lives.
    pub fn view(&self) -> &Arc<Catalog> {
        &self.view
    }

    /// A catalog that keeps the transaction's files for as long as it is held.
    pub fn hold(&self) -> Arc<Catalog> {
        self.first.clone()
    }

    /// The snapshot, without the transaction's own changes.
    pub fn snapshot(&self) -> &Catalog {
        &self.snapshot
    }

    /// The version with which to mark the files that the transaction writes.
    pub fn begun(&self) -> Version {
        self.snapshot.version()
    }

    fn has_changes(&self) -> bool {
        !self.staged.changes.is_empty()
    }

    /// The sequences that the transaction has made or changed. Its draws from them must be staged,
    /// because no one else sees them as it does.
    pub fn own_sequences(&self) -> impl Iterator<Item = ObjectId> {
        self.staged.sequences.iter().copied()
    }

    /// The tables whose rows the transaction has changed, each with the containers that it has
    /// added.
    pub fn written(&self) -> BTreeMap<ObjectId, Vec<StorageId>> {
        let mut written = BTreeMap::<_, Vec<_>>::new();
        for change in &self.staged.changes {
            let Some(table) = change.written_table() else {
                continue;
            };
            let added = written.entry(table).or_default();
            if let Change::Load { loaded, .. } = &**change {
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
        let latest = self.storage.log.latest().await?;
        applied(&latest, [&Arc::new(Change::Delete { table, rows })])?;
        Ok(())
    }

    /// Moves on to a newer snapshot, unless a statement would see one of its keys there twice.
    pub async fn advance(&mut self, snapshot: Arc<Catalog>) -> Result<()> {
        if snapshot.version() != self.snapshot.version() {
            let view = applied(&snapshot, &self.staged.changes)?;
            let since = self.snapshot.history().current_epoch();
            self.claims.check_since(&view, since).await?;
            self.view = view;
            self.snapshot = snapshot;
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

    /// Applies a change to the view, and keeps it for the commit.
    pub fn stage(&mut self, change: Change) -> Result<()> {
        let change = Arc::new(change);
        self.view = applied(&self.view, [&change])?;
        match &*change {
            Change::Load { loaded, .. } => {
                for container in &loaded.containers {
                    self.staged.logged += container.logged_size();
                }
            }
            Change::Create(object) | Change::Alter(object) => {
                if let ObjectKind::Sequence(_) = object.kind {
                    self.staged.sequences.insert(object.id);
                }
            }
            Change::Restart { sequence, .. } => {
                self.staged.sequences.insert(*sequence);
            }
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
        let design = self.view.existing_table(table)?.definition.design;
        self.stage(Change::Load {
            table,
            design,
            loaded,
        })?;
        // An update that keeps a key may still bring a rival's row for it into this transaction,
        // where no commit looks.
        let keys: BTreeSet<_> = keys
            .iter()
            .chain(self.claims.keys_of(table))
            .cloned()
            .collect();
        for key in &keys {
            self.claims.add(&self.view, table, key, &added).await?;
        }
        if !self.staged.logged.is_small() {
            self.move_out().await?;
        }
        Ok(())
    }

    /// Checks a key that the table has just been given.
    pub async fn check_key(&mut self, table: ObjectId, key: &UniqueKey) -> Result<()> {
        let containers = self.view.existing_table(table)?.containers();
        let all = containers.map(|stored| stored.container.id).collect();
        let mut claims = Claims::new(self.storage.containers.clone());
        claims.add(&self.view, table, key, &all).await
    }

    /// Makes the commit fail if anyone else changes the table's rows after the snapshot.
    pub fn depend_on(&mut self, table: ObjectId) {
        if self.snapshot.table(table).is_some() {
            self.read
                .entry(table)
                .or_insert(self.snapshot.history().current_epoch());
        }
    }

    /// Guards changes that are right only while the table has just these rows. Unlike
    /// [`Self::depend_on`], it also keeps the transaction from moving on to a snapshot that has
    /// others.
    pub fn exclude_writers(&mut self, table: ObjectId) -> Result<()> {
        self.stage(Change::Unchanged {
            table,
            since: self.snapshot.history().current_epoch(),
        })
    }

    /// Commits, and returns the catalog just after that, or `None` if there was nothing to commit.
    /// After [`crate::Error::Underived`] the transaction may be mended, and committed again.
    pub async fn commit(&mut self) -> Result<Option<Catalog>> {
        if !self.has_changes() {
            return Ok(None);
        }
        // Most of the checking is done here, where it holds up no other session's commit.
        if self.claims.are_many() {
            self.advance(self.storage.log.latest().await?).await?;
            self.claims.check_new_rows(&self.view).await?;
            self.claims.mark_checked(&self.view);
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
        let committed = self.storage.log.submit(request).await?;
        Ok(Some(committed.after))
    }

    /// Writes to files the rows that the log entry would have carried, because they have become too
    /// many.
    async fn move_out(&mut self) -> Result<()> {
        let (mut changes, logged_by_table) = take_logged_rows(&self.staged.changes);
        for (id, logged) in logged_by_table {
            let Some(table) = self.view.table(id) else {
                continue;
            };
            let loaded = self.write_files(table, logged).await?;
            let design = table.definition.design;
            changes.push_back(Arc::new(Change::Load {
                table: id,
                design,
                loaded,
            }));
        }
        self.roll_back_to(Savepoint {
            changes,
            logged: Size::default(),
            ..self.savepoint()
        })
    }

    /// Merges a table's logged containers into files, less the rows that the transaction has
    /// deleted.
    async fn write_files(&self, table: &Table, logged: LoggedRows) -> Result<Loaded> {
        let mut by_slice: BTreeMap<Slice, Vec<_>> = BTreeMap::new();
        for id in logged.containers {
            if let Some(stored) = table.container(id) {
                by_slice
                    .entry(stored.container.slice())
                    .or_default()
                    .push(stored);
            }
        }
        let definition = &table.definition;
        let mut loaded = logged.sketches;
        for sources in by_slice.values() {
            let merging = merge(
                &self.storage,
                definition,
                sources,
                Epoch::LAST,
                &self.snapshot,
            );
            for output in merging.await? {
                loaded.containers.push(output.container);
            }
        }
        Ok(loaded)
    }
}

/// The rows of one table that have been taken out of a transaction's changes.
#[derive(Default)]
struct LoggedRows {
    containers: BTreeSet<StorageId>,
    /// A load with no containers, which has the sketches of the loads that were taken out whole.
    sketches: Loaded,
}

/// Splits changes into those that remain without their logged containers, and those containers by
/// table. Deletes from them are dropped too.
fn take_logged_rows(changes: &Changes) -> (Changes, BTreeMap<ObjectId, LoggedRows>) {
    let mut remaining = Changes::new();
    let mut logged_by_table: BTreeMap<ObjectId, LoggedRows> = BTreeMap::new();
    for change in changes {
        let mut change = change.as_ref().clone();
        match &mut change {
            Change::Load { table, loaded, .. } => {
                let logged = logged_by_table.entry(*table).or_default();
                let taken = loaded
                    .containers
                    .extract_if(.., |container| container.file().is_none());
                logged
                    .containers
                    .extend(taken.map(|container| container.id));
                if loaded.containers.is_empty() {
                    logged.sketches.merge(std::mem::take(loaded));
                    continue;
                }
            }
            Change::Delete { table, rows } if let Some(logged) = logged_by_table.get(table) => {
                rows.retain(|container, _| !logged.containers.contains(container));
                if rows.is_empty() {
                    continue;
                }
            }
            _ => {}
        }
        remaining.push_back(Arc::new(change));
    }
    (remaining, logged_by_table)
}

/// A catalog with changes applied. It is copied only if there are some.
fn applied<'a>(
    catalog: &Arc<Catalog>,
    changes: impl IntoIterator<Item = &'a Arc<Change>>,
) -> Result<Arc<Catalog>> {
    let mut catalog = catalog.clone();
    for change in changes {
        Arc::make_mut(&mut catalog).apply(change)?;
    }
    Ok(catalog)
}
