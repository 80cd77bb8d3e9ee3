//! Chooses which containers of one table and shard to merge.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::catalog::StoredContainer;
use crate::ids::Epoch;

/// A tier holds the containers with fewer rows than its bound. Larger ones are left as they are.
const TIERS: [u64; 3] = [1 << 14, 1 << 16, 1 << 18];
/// A wide row counts as several of this size, whether stored or decoded.
const ROW_BYTES: u64 = 32;
const DECODED_ROW_BYTES: u64 = 512;
/// A tier is merged when it has this many containers.
const TIER_CONTAINERS: usize = 4;
/// The limits on what one merge reads, so that it ends soon and its output is quick to fetch.
const MAX_ROWS: u64 = 1 << 21;
const MAX_BYTES: u64 = 64 << 20;
const MAX_DECODED_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 64;
/// A container is rewritten once one in this many of its rows can be dropped.
const PURGED_ONE_IN: u64 = 5;
/// A container is also rewritten once it has this many delete vectors that can go, since every node
/// holds them in memory.
const PURGED_VECTORS: usize = 1000;

/// How far the Tuple Mover goes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Goal {
    /// Only the merges that repay their work are done.
    Routine,
    /// No row is left only in the log.
    FilesOnly,
    /// Files are merged for as long as any two fit in one.
    FewestContainers,
    /// Every row that was deleted at or before the AHM is dropped.
    Purge,
}

/// A file that might be merged.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub(super) stored: &'a StoredContainer,
    pub(super) file_bytes: u64,
    pub(super) decoded_bytes: u64,
    /// How much memory a merge would hold for the file.
    pub(super) held_bytes: u64,
    /// Whether format version 1 kept some of the table's columns in other forms.
    pub(super) has_changed_forms: bool,
}

impl Candidate<'_> {
    fn purgeable_rows(&self, ahm: Epoch) -> u64 {
        self.stored
            .delete_vectors
            .range(..=ahm)
            .map(|(_, rows)| rows.0.len())
            .sum()
    }

    fn kept_rows(&self, ahm: Epoch) -> u64 {
        self.stored.container.row_count - self.purgeable_rows(ahm)
    }

    fn tier(&self, ahm: Epoch) -> usize {
        let row_count = self.stored.container.row_count.max(1);
        let weight = row_count
            .max(self.file_bytes / ROW_BYTES)
            .max(self.decoded_bytes / DECODED_ROW_BYTES);
        let kept_weight = weight * self.kept_rows(ahm) / row_count;
        TIERS.partition_point(|&bound| bound <= kept_weight)
    }

    fn is_worth_purging(&self, goal: Goal, ahm: Epoch) -> bool {
        let purgeable_rows = self.purgeable_rows(ahm);
        if purgeable_rows == 0 {
            return false;
        }
        let purgeable_vectors = self.stored.delete_vectors.range(..=ahm).count();
        goal != Goal::Routine
            || purgeable_rows * PURGED_ONE_IN >= self.stored.container.row_count
            || purgeable_vectors >= PURGED_VECTORS
    }
}

/// The next merge among these files, if one is due. Its inputs hold no more than `memory_bytes`,
/// unless there is one.
pub(super) fn choose<'a>(
    mut files: Vec<Candidate<'a>>,
    goal: Goal,
    ahm: Epoch,
    memory_bytes: u64,
) -> Option<Vec<&'a StoredContainer>> {
    files.sort_by_key(|file| file.held_bytes);
    let merge = match goal {
        Goal::Routine => merge_of_one_tier(&files, ahm, memory_bytes),
        Goal::FewestContainers => as_many_as_fit(&files, ahm, memory_bytes),
        Goal::FilesOnly => return None,
        Goal::Purge => None,
    };
    if merge.is_some() {
        return merge;
    }
    if let Some(purged) = files.iter().find(|file| file.is_worth_purging(goal, ahm)) {
        return Some(vec![purged.stored]);
    }
    if goal == Goal::Purge {
        return None;
    }
    // With nothing else due, an old file is rewritten, so that scans need not convert its values.
    let is_wanted = |file: &&Candidate| goal != Goal::Routine || file.has_changed_forms;
    let mut wanted = files.iter().filter(is_wanted);
    let old = wanted.find(|file| file.stored.container.is_format_1_file())?;
    Some(vec![old.stored])
}

/// A merge in the lowest tier that has enough files for one.
fn merge_of_one_tier<'a>(
    smallest_first: &[Candidate<'a>],
    ahm: Epoch,
    memory_bytes: u64,
) -> Option<Vec<&'a StoredContainer>> {
    let by_tier = smallest_first
        .iter()
        .copied()
        .into_group_map_by(|file| file.tier(ahm));
    for tier in 0..TIERS.len() {
        if let Some(files) = by_tier.get(&tier)
            && files.len() >= TIER_CONTAINERS
            && let Some(merge) = as_many_as_fit(files, ahm, memory_bytes)
        {
            return Some(merge);
        }
    }
    None
}

/// The first files that fit in one merge, or `None` if they are fewer than two.
fn as_many_as_fit<'a>(
    smallest_first: &[Candidate<'a>],
    ahm: Epoch,
    memory_bytes: u64,
) -> Option<Vec<&'a StoredContainer>> {
    // A file may be small and yet too full to take another, so it must not stand in the way of
    // those after it.
    let is_half_full = |file: &Candidate| {
        file.kept_rows(ahm) > MAX_ROWS / 2 || file.decoded_bytes > MAX_DECODED_BYTES / 2
    };
    let mut chosen = Vec::new();
    let mut rows = 0;
    let mut file_bytes = 0;
    let mut decoded_bytes = 0;
    let mut held_bytes = 0;
    let half_full_last = smallest_first
        .iter()
        .sorted_by_key(|file| is_half_full(file));
    for file in half_full_last.take(MAX_FILES) {
        rows += file.kept_rows(ahm);
        file_bytes += file.file_bytes;
        decoded_bytes += file.decoded_bytes;
        held_bytes += file.held_bytes;
        if rows > MAX_ROWS
            || file_bytes > MAX_BYTES
            || decoded_bytes > MAX_DECODED_BYTES
            || held_bytes > memory_bytes
        {
            break;
        }
        chosen.push(file.stored);
    }
    (chosen.len() > 1).then_some(chosen)
}
