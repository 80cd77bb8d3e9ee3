//! Lets go of the past: old epochs, dropped files, files that never committed, and log entries.
//!
//! It takes the time from the log, and never from its own clock.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::{SECOND_MICROS, Schedule};
use crate::catalog::{Catalog, Change, ObjectKind, Parameter};
use crate::container::{ContainerFile, DATA};
use crate::log::{PROBES, Trimmed};
use crate::{Result, Storage, communal};

const FILES_PER_STEP: usize = 10_000;
/// Probes, and a folder's half-written files, are taken to be abandoned at this age.
const STAGING_SECONDS: i64 = 600;

pub struct Cleaner {
    /// The fewest entries between checkpoints. A large catalog gets more, so that the cost for each commit stays level.
    checkpoint_interval: u64,
    ahm: Schedule,
    sweep: Schedule,
    /// `None` until the first trim, which finds out what the log needs.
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
        let retention = catalog.parameter(Parameter::HistoryRetentionTime);
        if retention >= 0
            && self
                .ahm
                .is_due(catalog.parameter(Parameter::AdvanceAHMInterval))
        {
            let history = catalog.history();
            if let Some(epoch) = history
                .epoch_at(catalog.time_before(retention * SECOND_MICROS))
                .filter(|&epoch| epoch > history.ahm())
            {
                storage.commit(Change::AdvanceAhm(epoch)).await?;
            }
            self.ahm.last = Some(Instant::now());
        }
        Ok(())
    }

    /// Deletes the files that no commit names, and that none can name any more.
    async fn sweep(&mut self, storage: &Storage, catalog: &Catalog) -> Result<()> {
        if !self
            .sweep
            .is_due(catalog.parameter(Parameter::DelayForDeletes).min(600))
        {
            return Ok(());
        }
        let (store, retention) = (&storage.log.store, catalog.retention());
        let live = catalog
            .tables()
            .flat_map(|table| table.files())
            .map(|stored| stored.container.id);
        let named: HashSet<_> = live.chain(retention.dropped.keys().copied()).collect();
        let mut objects = communal::list(store, DATA).await?;
        objects.retain(|object| {
            ContainerFile::parse_path(&object.location)
                .is_some_and(|(id, begun)| begun < retention.horizon && !named.contains(&id))
        });
        let abandoned_before = catalog.time_before(STAGING_SECONDS * SECOND_MICROS);
        for folder in [communal::STAGING, PROBES] {
            let found = communal::list(store, folder).await?.into_iter();
            objects.extend(
                found.filter(|object| object.last_modified.timestamp_micros() < abandoned_before),
            );
        }
        communal::delete(
            store,
            objects.into_iter().map(|object| object.location).collect(),
        )
        .await?;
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

/// Those of sessions whose node has started again since.
async fn drop_temporary_schemas(storage: &Storage, catalog: &Catalog) -> Result<()> {
    let is_abandoned = |kind: &ObjectKind| matches!(kind, ObjectKind::Schema { temporary_on: Some(node) } if !catalog.cluster().is_current(*node));
    let objects = catalog.objects();
    let ids: BTreeSet<_> = objects
        .all()
        .filter(|object| is_abandoned(&object.kind))
        .flat_map(|schema| objects.subtree(schema.id))
        .collect();
    if ids.is_empty() {
        Ok(())
    } else {
        storage.commit(Change::Drop(ids)).await.map(drop)
    }
}

async fn delete_dropped_files(storage: &Storage, catalog: &Catalog) -> Result<()> {
    let (retention, delay) = (
        catalog.retention(),
        catalog.parameter(Parameter::DelayForDeletes) * SECOND_MICROS,
    );
    let due = retention.dropped.values().filter(|dropped| {
        dropped.version <= retention.horizon
            && dropped.time_micros + delay <= catalog.running_micros()
    });
    let (ids, paths): (Vec<_>, Vec<_>) = due
        .take(FILES_PER_STEP)
        .map(|dropped| (dropped.file.id, dropped.file.path()))
        .unzip();
    if !ids.is_empty() {
        communal::delete(&storage.log.store, paths).await?;
        storage.commit(Change::Forget(ids)).await?;
    }
    Ok(())
}
