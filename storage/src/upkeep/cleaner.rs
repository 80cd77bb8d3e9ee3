//! Lets go of the past: old epochs, dropped files, files that never committed, and log entries.
//!
//! It takes the time from the log, and never from its own clock.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use object_store::path::Path;
use tokio::time::Instant;

use super::Schedule;
use crate::catalog::container::{ContainerFile, DATA};
use crate::catalog::{Catalog, Change, ObjectKind, Parameter};
use crate::communal::Communal;
use crate::log::Trimmed;
use crate::values::SECOND_MICROS;
use crate::{Result, Storage, communal};

const FILES_PER_STEP: usize = 10_000;
/// Probes, and a folder's half-written files, are taken to be abandoned at this age.
const STAGING_SECONDS: i64 = 600;
const MAX_SWEEP_INTERVAL_SECONDS: i64 = 600;

pub struct Cleaner {
    /// The fewest entries between checkpoints. A large catalog gets more, so that the cost for each
    /// commit stays level.
    checkpoint_interval: u64,
    ahm: Schedule,
    sweep: Schedule,
    /// How the last trim left the log, or `None` before the first, which finds out what the log
    /// needs.
    trimmed: Option<Trimmed>,
}

impl Cleaner {
    pub fn new(checkpoint_interval: u64) -> Self {
        Self {
            checkpoint_interval,
            ahm: Schedule::default(),
            sweep: Schedule::default(),
            trimmed: None,
        }
    }

    /// Does whatever is due. One duty that fails does not stop the others.
    pub async fn step(&mut self, storage: &Storage) -> Result<()> {
        let catalog = storage.log.follow().await?;
        let outcomes = [
            self.advance_ahm(storage, &catalog).await,
            drop_temporary_schemas(storage, &catalog).await,
            delete_dropped_files(storage, &catalog).await,
            self.sweep(storage, &catalog).await,
            self.trim(storage, &catalog).await,
        ];
        outcomes.into_iter().collect()
    }

    async fn advance_ahm(&mut self, storage: &Storage, catalog: &Catalog) -> Result<()> {
        let retention_seconds = catalog.parameter(Parameter::HistoryRetentionTime);
        let interval_seconds = catalog.parameter(Parameter::AdvanceAHMInterval);
        let keeps_all_history = retention_seconds < 0;
        if keeps_all_history || !self.ahm.is_due(interval_seconds) {
            return Ok(());
        }
        let history = catalog.history();
        let cutoff_micros = catalog.time_before(retention_seconds * SECOND_MICROS);
        if let Some(epoch) = history.epoch_at(cutoff_micros)
            && epoch > history.ahm()
        {
            storage.commit(Change::AdvanceAhm(epoch)).await?;
        }
        self.ahm.last = Some(Instant::now());
        Ok(())
    }

    /// Deletes the files that no commit names, and that none can name any more.
    async fn sweep(&mut self, storage: &Storage, catalog: &Catalog) -> Result<()> {
        let delay_seconds = catalog.parameter(Parameter::DelayForDeletes);
        if !self
            .sweep
            .is_due(delay_seconds.min(MAX_SWEEP_INTERVAL_SECONDS))
        {
            return Ok(());
        }
        let store = &storage.log.store;
        let mut paths = uncommitted_files(store, catalog).await?;
        let abandoned_before = catalog.time_before(STAGING_SECONDS * SECOND_MICROS);
        for folder in [communal::STAGING, communal::PROBES] {
            for object in communal::list(store, folder).await? {
                if object.last_modified.timestamp_micros() < abandoned_before {
                    paths.push(object.location);
                }
            }
        }
        communal::delete(store, paths).await?;
        self.sweep.last = Some(Instant::now());
        Ok(())
    }

    async fn trim(&mut self, storage: &Storage, catalog: &Arc<Catalog>) -> Result<()> {
        let interval = self
            .checkpoint_interval
            .max(catalog.record_count() as u64 / 8);
        if self
            .trimmed
            .is_none_or(|trimmed| trimmed.is_outdated(catalog, interval))
        {
            self.trimmed = Some(storage.log.trim(catalog, interval).await?);
        }
        Ok(())
    }
}

/// The containers' files that the catalog does not name, and that were begun too long ago to
/// commit.
async fn uncommitted_files(store: &Communal, catalog: &Catalog) -> Result<Vec<Path>> {
    let retention = catalog.retention();
    let mut named: HashSet<_> = catalog.files().map(|stored| stored.container.id).collect();
    named.extend(retention.dropped.keys());
    let mut paths = Vec::new();
    for object in communal::list(store, DATA).await? {
        if let Some((id, begun)) = ContainerFile::parse_path(&object.location)
            && begun < retention.horizon
            && !named.contains(&id)
        {
            paths.push(object.location);
        }
    }
    Ok(paths)
}

/// Drops the temporary schemas of sessions whose node has started again since.
async fn drop_temporary_schemas(storage: &Storage, catalog: &Catalog) -> Result<()> {
    let objects = catalog.objects();
    let mut ids = BTreeSet::new();
    for object in objects.all() {
        if let ObjectKind::Schema { temporary_on } = object.kind
            && let Some(incarnation) = temporary_on
            && !catalog.cluster().is_current(incarnation)
        {
            ids.extend(objects.subtree(object.id));
        }
    }
    if !ids.is_empty() {
        storage.commit(Change::Drop(ids)).await?;
    }
    Ok(())
}

/// Deletes the dropped files that no lease holds, and whose delay is over.
async fn delete_dropped_files(storage: &Storage, catalog: &Catalog) -> Result<()> {
    let retention = catalog.retention();
    let delay_micros = catalog.parameter(Parameter::DelayForDeletes) * SECOND_MICROS;
    let due = retention.dropped.values().filter(|dropped| {
        dropped.version <= retention.horizon
            && dropped.time_micros + delay_micros <= catalog.running_micros()
    });
    let mut ids = Vec::new();
    let mut paths = Vec::new();
    for dropped in due.take(FILES_PER_STEP) {
        ids.push(dropped.file.id);
        paths.push(dropped.file.path());
    }
    if !ids.is_empty() {
        communal::delete(&storage.log.store, paths).await?;
        storage.commit(Change::Forget(ids)).await?;
    }
    Ok(())
}
