//! The Tuple Mover: turns logged rows into files, and merges files. It changes no table's rows, and so fails no commit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::SECOND_MICROS;
use super::mergeout::{Candidate, Goal, choose};
use crate::catalog::{Catalog, Change, Merge, StoredContainer, Table};
use crate::container::{DecodedSize, Slice, input_bytes, merge};
use crate::ids::{ObjectId, ShardId, StorageId};
use crate::{Error, Result, Storage};

/// A shard's logged rows are moved out when the oldest has waited this long, or there are this many commits of them.
const LOGGED_MICROS: i64 = 3 * SECOND_MICROS;
const LOGGED_CONTAINERS: usize = 256;
const MAX_MOVED_CONTAINERS: usize = 4096;
/// A step starts no merge of files after this long, so that logged rows get their turn.
const STEP_TIME: Duration = Duration::from_secs(2);
/// How long a table's shard is left alone after a merge of it has failed.
const REST_TIME: Duration = Duration::from_secs(5);
const REMEMBERED_OPERATIONS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub started_micros: i64,
    pub name: String,
    pub status: String,
    pub table: ObjectId,
    pub table_name: String,
    pub projection_name: String,
    pub shard: ShardId,
    pub input_count: usize,
}

/// A table, a shard, and whether these are its logged containers.
type Place = (ObjectId, ShardId, bool);

pub struct TupleMover {
    storage: Arc<Storage>,
    /// Held through each merge, since two at once on one node would only clash.
    turn: tokio::sync::Mutex<()>,
    resting_until: Mutex<BTreeMap<Place, Instant>>,
    operations: Mutex<VecDeque<Operation>>,
    /// The sizes of files of format version 1, which the catalog lacks.
    measured: Mutex<BTreeMap<StorageId, DecodedSize>>,
}

impl TupleMover {
    pub fn new(storage: Arc<Storage>) -> Self {
        let (turn, resting_until, operations, measured) = Default::default();
        Self {
            storage,
            turn,
            resting_until,
            operations,
            measured,
        }
    }

    /// The latest, oldest first.
    pub fn operations(&self) -> Vec<Operation> {
        self.operations.lock().iter().cloned().collect()
    }

    /// Does the routine work that is due in these shards.
    pub async fn step(&self, is_mine: impl Fn(ShardId) -> bool) -> Result<()> {
        let mut outcome = Ok(());
        self.resting_until
            .lock()
            .retain(|_, until| *until > Instant::now());
        for is_logged in [true, false] {
            let _turn = self.turn.lock().await;
            let catalog = self.storage.log.cached();
            let started = Instant::now();
            let due: Vec<_> = catalog
                .tables()
                .flat_map(|table| self.due(&catalog, table, is_logged, Goal::Routine, &is_mine))
                .collect();
            for (place, inputs) in due {
                if !is_logged && started.elapsed() > STEP_TIME
                    || self.resting_until.lock().contains_key(&place)
                {
                    continue;
                }
                if let Err(error) = self.run(&catalog, place, &inputs).await {
                    self.resting_until
                        .lock()
                        .insert(place, Instant::now() + REST_TIME);
                    outcome = Err(error);
                }
            }
        }
        outcome
    }

    /// Works on a table's shards until the goal is met. Rows that come meanwhile do not keep it going.
    pub async fn reach(&self, goal: Goal, table: ObjectId, shards: &[ShardId]) -> Result<()> {
        const MAX_ROUNDS: usize = 100_000;
        for is_logged in [true, false] {
            let start = self.storage.log.latest().await?;
            let Some(ahm) = start.table(table).map(|table| start.purge_limit(table)) else {
                break;
            };
            let before = start.history().current_epoch();
            drop(start);
            for _ in 0..MAX_ROUNDS {
                let _turn = self.turn.lock().await;
                let catalog = self.storage.log.latest().await?;
                let Some(table) = catalog.table(table) else {
                    break;
                };
                let mut due = self.due(&catalog, table, is_logged, goal, &|shard| {
                    shards.contains(&shard)
                });
                due.retain(|(_, inputs)| {
                    let old = inputs.iter().filter(|stored| stored.epochs.0 < before);
                    old.clone().count() > usize::from(!is_logged)
                        || old.into_iter().any(|stored| {
                            stored.deleted_by(ahm).is_some()
                                || catalog.cluster().straddles(stored.container.shard)
                        })
                });
                if due.is_empty() {
                    break;
                }
                for (place, inputs) in due {
                    self.run(&catalog, place, &inputs).await?;
                }
            }
        }
        Ok(())
    }

    /// The next merge for each shard and partition of a table, among its logged containers or among its files.
    fn due<'a>(
        &self,
        catalog: &Catalog,
        table: &'a Table,
        is_logged: bool,
        goal: Goal,
        is_mine: &impl Fn(ShardId) -> bool,
    ) -> Vec<(Place, Vec<&'a StoredContainer>)> {
        let mut by_slice: BTreeMap<Slice, Vec<&StoredContainer>> = BTreeMap::new();
        let cluster = catalog.cluster();
        let add = |stored: &'a StoredContainer| {
            let slice = Slice {
                shard: cluster.home_of(stored.container.shard),
                ..stored.container.slice()
            };
            by_slice.entry(slice).or_default().push(stored)
        };
        if is_logged {
            table.logged().for_each(add)
        } else {
            table.files().for_each(add)
        }

        let (history, ahm, now) = (
            catalog.history(),
            catalog.purge_limit(table),
            (self.storage.log.clock)(),
        );
        let has_waited = |stored: &&StoredContainer| {
            history
                .close_time(stored.epochs.0)
                .is_none_or(|closed| (now - closed).abs() >= LOGGED_MICROS)
        };
        let memory_bytes = self.storage.containers.budget.merge_bytes();
        let inputs = |mut containers: Vec<&'a StoredContainer>| {
            if !is_logged {
                let straddling = containers
                    .iter()
                    .find(|stored| cluster.straddles(stored.container.shard));
                if let Some(&stored) = straddling {
                    return Some(vec![stored]);
                }
                let files = containers
                    .into_iter()
                    .filter_map(|stored| self.candidate(table, stored))
                    .collect();
                return choose(files, goal, ahm, memory_bytes);
            }
            containers.sort_by_key(|stored| stored.epochs.0);
            containers.truncate(MAX_MOVED_CONTAINERS);
            (goal != Goal::Routine
                || containers.len() >= LOGGED_CONTAINERS
                || containers.iter().any(has_waited))
            .then(|| first_that_fit(table, containers, memory_bytes))
        };
        let mine = by_slice
            .into_iter()
            .filter(|(slice, _)| is_mine(slice.shard));
        mine.filter_map(|(slice, containers)| {
            Some(((table.id, slice.shard, is_logged), inputs(containers)?))
        })
        .collect()
    }

    fn candidate<'a>(&self, table: &Table, stored: &'a StoredContainer) -> Option<Candidate<'a>> {
        let file = stored.container.file()?;
        // One that has not been measured passes for as small as its file, until a merge would take it.
        let size = self.decoded_size(stored).unwrap_or(DecodedSize {
            bytes: file.size_bytes,
            widest_row_bytes: 0,
        });
        let held_bytes = input_bytes(
            &table.definition,
            file,
            size,
            &self.storage.containers.budget,
        );
        Some(Candidate {
            stored,
            file_bytes: file.size_bytes,
            decoded_bytes: size.bytes,
            held_bytes,
        })
    }

    fn decoded_size(&self, stored: &StoredContainer) -> Option<DecodedSize> {
        stored
            .container
            .decoded_size()
            .or_else(|| self.measured.lock().get(&stored.container.id).copied())
    }

    /// Learns the sizes that are unknown. False if there were none.
    async fn measure(&self, inputs: &[&StoredContainer]) -> Result<bool> {
        let mut has_learned = false;
        for stored in inputs {
            if let Some(file) = stored.container.file()
                && self.decoded_size(stored).is_none()
            {
                let size = self.storage.containers.measure(file).await?;
                self.measured.lock().insert(file.id, size);
                has_learned = true;
            }
        }
        Ok(has_learned)
    }

    /// Does nothing if the inputs were chosen by sizes that were guessed. The next round chooses by their true ones.
    async fn run(
        &self,
        catalog: &Catalog,
        (table, shard, is_logged): Place,
        inputs: &[&StoredContainer],
    ) -> Result<()> {
        if inputs.len() > 1 && self.measure(inputs).await? {
            return Ok(());
        }
        let (storage, table) = (&self.storage, catalog.table(table).ok_or(Error::Dropped)?);
        self.operations.lock().push_back(Operation {
            started_micros: (storage.log.clock)(),
            name: if is_logged { "Moveout" } else { "Mergeout" }.into(),
            status: "Running".into(),
            table: table.anchor(),
            table_name: table.name.clone(),
            projection_name: table.definition.superprojection.name.clone(),
            shard,
            input_count: inputs.len(),
        });
        let mut record = Record {
            operations: &self.operations,
            status: "Abort",
        };
        let ahm = catalog.purge_limit(table);
        let outputs = merge(storage, &table.definition, inputs, ahm, catalog).await?;
        let inputs = inputs.iter().map(|stored| stored.container.id).collect();
        match storage
            .commit(Change::Merge(Merge {
                table: table.id,
                inputs,
                ahm,
                outputs,
            }))
            .await
        {
            Ok(_) => record.status = "Complete",
            Err(Error::Conflict(_) | Error::Dropped) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// A moveout sorts its rows in memory. It takes at least one container.
fn first_that_fit<'a>(
    table: &Table,
    logged: Vec<&'a StoredContainer>,
    memory_bytes: u64,
) -> Vec<&'a StoredContainer> {
    // A row that is older than a column is given that column's value.
    let missing = table
        .definition
        .columns
        .iter()
        .filter_map(|column| column.missing.as_ref());
    let added_row_bytes: u64 = missing.map(|value| DecodedSize::of(&value.0).bytes).sum();
    let mut chosen = Vec::new();
    let mut bytes = 0;
    for stored in logged {
        bytes += stored.container.decoded_size().unwrap_or_default().bytes;
        bytes += stored.container.row_count * added_row_bytes;
        if bytes > memory_bytes && !chosen.is_empty() {
            break;
        }
        chosen.push(stored);
    }
    chosen
}

/// Gives the last operation its status, however it ends.
struct Record<'a> {
    operations: &'a Mutex<VecDeque<Operation>>,
    status: &'static str,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let mut operations = self.operations.lock();
        operations
            .back_mut()
            .into_iter()
            .for_each(|last| last.status = self.status.into());
        if operations.len() > REMEMBERED_OPERATIONS {
            operations.pop_front();
        }
    }
}
