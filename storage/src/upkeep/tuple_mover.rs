//! The Tuple Mover, which turns logged rows into files, and merges files. It changes no table's
//! rows, and so fails no commit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::mergeout::{Candidate, Goal, choose};
use crate::catalog::{Catalog, Change, Merge, StoredContainer, Table};
use crate::container::{Slice, input_bytes, merge};
use crate::ids::{Epoch, ObjectId, ShardId, StorageId};
use crate::values::SECOND_MICROS;
use crate::values::size::DecodedSize;
use crate::{Error, Result, Storage};

/// A shard's logged rows are moved out when the oldest has waited this long, or there are this many
/// commits of them.
const LOGGED_MICROS: i64 = 3 * SECOND_MICROS;
const LOGGED_CONTAINERS: usize = 256;
const MAX_MOVED_CONTAINERS: usize = 4096;
/// A step starts no merge of files after this long, so that logged rows get their turn.
const STEP_TIME: Duration = Duration::from_secs(2);
/// How long a table's shard is left alone after a merge of it has failed.
const REST_TIME: Duration = Duration::from_secs(5);
const REMEMBERED_OPERATIONS: usize = 1000;

/// A merge that has run or is running, as the system tables show it.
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    /// Merges logged containers into a file.
    Moveout,
    /// Merges files.
    Mergeout,
}

/// One task in one shard of one table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Scope {
    table: ObjectId,
    shard: ShardId,
    task: Task,
}

/// A merge that is due.
struct Job<'a> {
    scope: Scope,
    inputs: Vec<&'a StoredContainer>,
}

impl Job<'_> {
    fn rewrites_one_old_file(&self) -> bool {
        matches!(self.inputs[..], [only] if only.container.is_format_1_file())
    }

    /// Whether the merge would be due even without the containers that were added in the epoch
    /// `start` or since.
    fn was_due_before(&self, start: Epoch, ahm: Epoch, catalog: &Catalog) -> bool {
        let mut old = self.inputs.clone();
        old.retain(|stored| stored.first_epoch() < start);
        let min_input_count = match self.scope.task {
            Task::Moveout => 1,
            Task::Mergeout => 2,
        };
        let needs_rewrite = |stored: &StoredContainer| {
            stored.deleted_by(ahm).is_some()
                || stored.container.is_format_1_file()
                || catalog.cluster().straddles(stored.container.shard)
        };
        old.len() >= min_input_count || old.into_iter().any(needs_rewrite)
    }
}

pub struct TupleMover {
    storage: Arc<Storage>,
    /// A lock that is held through each merge, since two at once on one node would only clash.
    turn: tokio::sync::Mutex<()>,
    resting_until: Mutex<BTreeMap<Scope, Instant>>,
    operations: Mutex<VecDeque<Operation>>,
    /// The sizes of files of format version 1, which the catalog lacks.
    measured: Mutex<BTreeMap<StorageId, DecodedSize>>,
}

impl TupleMover {
    pub fn new(storage: Arc<Storage>) -> Self {
        Self {
            storage,
            turn: tokio::sync::Mutex::default(),
            resting_until: Mutex::default(),
            operations: Mutex::default(),
            measured: Mutex::default(),
        }
    }

    /// The latest merges, oldest first.
    pub fn operations(&self) -> Vec<Operation> {
        self.operations.lock().iter().cloned().collect()
    }

    /// Does the routine work that is due in the shards that `is_mine` accepts. One merge that fails
    /// does not stop the others.
    pub async fn step(&self, is_mine: impl Fn(ShardId) -> bool) -> Result<()> {
        let mut outcome = Ok(());
        self.resting_until
            .lock()
            .retain(|_, until| *until > Instant::now());
        for task in [Task::Moveout, Task::Mergeout] {
            let _turn = self.turn.lock().await;
            let catalog = self.storage.log.cached();
            let started = Instant::now();
            let mut jobs = Vec::new();
            for table in catalog.tables() {
                jobs.extend(self.due_jobs(&catalog, table, task, Goal::Routine, &is_mine));
            }
            // Old files get only the time that the other merges leave.
            jobs.sort_by_key(Job::rewrites_one_old_file);
            for job in jobs {
                if task == Task::Mergeout && started.elapsed() > STEP_TIME {
                    break;
                }
                if self.resting_until.lock().contains_key(&job.scope) {
                    continue;
                }
                if let Err(error) = self.run(&catalog, &job).await {
                    let until = Instant::now() + REST_TIME;
                    self.resting_until.lock().insert(job.scope, until);
                    outcome = Err(error);
                }
            }
        }
        outcome
    }

    /// Works on a table's shards until the goal is met. Rows that come meanwhile do not keep it
    /// going.
    pub async fn reach(&self, goal: Goal, table: ObjectId, shards: &[ShardId]) -> Result<()> {
        self.reach_by(Task::Moveout, goal, table, shards).await?;
        self.reach_by(Task::Mergeout, goal, table, shards).await
    }

    async fn reach_by(
        &self,
        task: Task,
        goal: Goal,
        table: ObjectId,
        shards: &[ShardId],
    ) -> Result<()> {
        const MAX_ROUNDS: usize = 100_000;
        let first = self.storage.log.latest().await?;
        let Some(ahm) = first.table(table).map(|table| first.purge_limit(table)) else {
            return Ok(());
        };
        let start = first.history().current_epoch();
        // Holding the catalog would keep every file that the merges replace.
        drop(first);

        let is_mine = |shard| shards.contains(&shard);
        for _ in 0..MAX_ROUNDS {
            let _turn = self.turn.lock().await;
            let catalog = self.storage.log.latest().await?;
            let Some(table) = catalog.table(table) else {
                break;
            };
            let mut jobs = self.due_jobs(&catalog, table, task, goal, &is_mine);
            jobs.retain(|job| job.was_due_before(start, ahm, &catalog));
            if jobs.is_empty() {
                break;
            }
            for job in jobs {
                self.run(&catalog, &job).await?;
            }
        }
        Ok(())
    }

    /// The next merge of one kind for each shard and partition of a table.
    fn due_jobs<'a>(
        &self,
        catalog: &Catalog,
        table: &'a Table,
        task: Task,
        goal: Goal,
        is_mine: &impl Fn(ShardId) -> bool,
    ) -> Vec<Job<'a>> {
        let containers: Vec<_> = match task {
            Task::Moveout => table.logged().collect(),
            Task::Mergeout => table.files().collect(),
        };
        let mut by_slice: BTreeMap<Slice, Vec<&StoredContainer>> = BTreeMap::new();
        for stored in containers {
            let mut slice = stored.container.slice();
            slice.shard = catalog.cluster().home_of(slice.shard);
            by_slice.entry(slice).or_default().push(stored);
        }

        let mut jobs = Vec::new();
        for (Slice { shard, .. }, containers) in by_slice {
            if !is_mine(shard) {
                continue;
            }
            let inputs = match task {
                Task::Moveout => self.moveout_inputs(catalog, table, containers, goal),
                Task::Mergeout => self.mergeout_inputs(catalog, table, containers, goal),
            };
            if let Some(inputs) = inputs {
                let scope = Scope {
                    table: table.id,
                    shard,
                    task,
                };
                jobs.push(Job { scope, inputs });
            }
        }
        jobs
    }

    /// The logged containers of one slice to move out next, if that is due.
    fn moveout_inputs<'a>(
        &self,
        catalog: &Catalog,
        table: &Table,
        mut logged: Vec<&'a StoredContainer>,
        goal: Goal,
    ) -> Option<Vec<&'a StoredContainer>> {
        logged.sort_by_key(|stored| stored.first_epoch());
        logged.truncate(MAX_MOVED_CONTAINERS);
        let now_micros = (self.storage.log.clock)();
        let has_waited = |stored: &&StoredContainer| {
            let closed_micros = catalog.history().close_time(stored.first_epoch());
            closed_micros.is_none_or(|closed| (now_micros - closed).abs() >= LOGGED_MICROS)
        };
        let is_due = goal != Goal::Routine
            || logged.len() >= LOGGED_CONTAINERS
            || logged.iter().any(has_waited);
        if !is_due {
            return None;
        }
        let memory_bytes = self.storage.containers.budget.merge_bytes();
        Some(first_that_fit(table, logged, memory_bytes))
    }

    /// The files of one slice to merge next, if any are due. One that straddles shards is split
    /// before all else.
    fn mergeout_inputs<'a>(
        &self,
        catalog: &Catalog,
        table: &Table,
        files: Vec<&'a StoredContainer>,
        goal: Goal,
    ) -> Option<Vec<&'a StoredContainer>> {
        for &stored in &files {
            if catalog.cluster().straddles(stored.container.shard) {
                return Some(vec![stored]);
            }
        }
        let candidates = files
            .into_iter()
            .filter_map(|stored| self.candidate(table, stored))
            .collect();
        let memory_bytes = self.storage.containers.budget.merge_bytes();
        choose(candidates, goal, catalog.purge_limit(table), memory_bytes)
    }

    fn candidate<'a>(&self, table: &Table, stored: &'a StoredContainer) -> Option<Candidate<'a>> {
        let file = stored.container.file()?;
        // A file that has not been measured is taken to be no larger in memory, until a merge would
        // take it.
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
        let mut columns = table.definition.columns.iter();
        Some(Candidate {
            has_changed_forms: columns
                .any(|column| column.sql_type.is_nested() || column.format_1.is_some()),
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

    /// Measures the inputs whose sizes are unknown. Returns false if there were none.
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

    /// Merges a job's inputs, and commits the result. It does nothing if they were chosen by sizes
    /// that were guessed: the next round chooses by their true ones.
    async fn run(&self, catalog: &Catalog, job: &Job<'_>) -> Result<()> {
        if job.inputs.len() > 1 && self.measure(&job.inputs).await? {
            return Ok(());
        }
        let table = catalog.existing_table(job.scope.table)?;
        let mut record = self.record_start(table, job);
        let ahm = catalog.purge_limit(table);
        let outputs = merge(&self.storage, &table.definition, &job.inputs, ahm, catalog).await?;
        let inputs = job
            .inputs
            .iter()
            .map(|stored| stored.container.id)
            .collect();
        let change = Change::Merge(Merge {
            table: table.id,
            inputs,
            ahm,
            outputs,
        });
        match self.storage.commit(change).await {
            Ok(_) => record.status = "Complete",
            Err(Error::Conflict(_) | Error::Dropped) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn record_start(&self, table: &Table, job: &Job) -> Record<'_> {
        let name = match job.scope.task {
            Task::Moveout => "Moveout",
            Task::Mergeout => "Mergeout",
        };
        self.operations.lock().push_back(Operation {
            started_micros: (self.storage.log.clock)(),
            name: name.into(),
            status: "Running".into(),
            table: table.anchor(),
            table_name: table.name.clone(),
            projection_name: table.definition.superprojection.name.clone(),
            shard: job.scope.shard,
            input_count: job.inputs.len(),
        });
        Record {
            operations: &self.operations,
            status: "Abort",
        }
    }
}

/// The first logged containers whose rows a moveout can sort in memory, and at least one.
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
        if let Some(last) = operations.back_mut() {
            last.status = self.status.into();
        }
        if operations.len() > REMEMBERED_OPERATIONS {
            operations.pop_front();
        }
    }
}
