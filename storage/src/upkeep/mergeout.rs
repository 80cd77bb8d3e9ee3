//! Chooses which containers of one table and shard to merge.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::catalog::StoredContainer;
use crate::container::decoded_bytes;
use crate::ids::Epoch;

/// A tier holds the containers with fewer rows than its bound. Larger ones are left as they are.
const TIERS: [u64; 3] = [1 << 14, 1 << 16, 1 << 18];
/// A wide row counts as several of this size.
const ROW_BYTES: u64 = 32;
/// A tier is merged when it has this many containers.
const TIER_CONTAINERS: usize = 4;
/// Of what one merge writes. A container's copy for the depot is made in memory.
const MAX_ROWS: u64 = 1 << 21;
const MAX_BYTES: u64 = 64 << 20;
const MAX_FILES: usize = 64;
/// A container is rewritten once one in this many of its rows can be dropped.
const PURGED_ONE_IN: u64 = 5;
/// Or once it has this many delete vectors that can go, since every node holds them in memory.
const PURGED_VECTORS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Goal {
    /// Only merges that repay their work.
    Routine,
    /// No row is left only in the log.
    FilesOnly,
    FewestContainers,
    /// Every row that was deleted at or before the AHM is dropped.
    Purge,
}

fn purgeable(stored: &StoredContainer, ahm: Epoch) -> u64 {
    stored.delete_vectors.range(..=ahm).map(|(_, rows)| rows.0.len()).sum()
}

/// The next merge among these files, if one is due. Its rows take no more than `memory_bytes`, unless it has one input.
pub(super) fn choose<'a>(
    files: &[&'a StoredContainer],
    goal: Goal,
    ahm: Epoch,
    memory_bytes: u64,
) -> Option<Vec<&'a StoredContainer>> {
    let sized: Vec<_> = files
        .iter()
        .map(|&stored| (stored.container.row_count - purgeable(stored, ahm), stored))
        .sorted_by_key(|(rows, _)| *rows)
        .collect();
    let merge = match goal {
        Goal::Routine => {
            let tier = |&(rows, stored): &(u64, &StoredContainer)| {
                let bytes = stored.container.file().map_or(0, |file| file.size_bytes) * rows
                    / stored.container.row_count.max(1);
                TIERS.partition_point(|&bound| bound <= rows.max(bytes / ROW_BYTES))
            };
            let by_tier = sized.iter().copied().sorted_by_key(tier).collect_vec();
            let tiers = by_tier.chunk_by(|a, b| tier(a) == tier(b));
            tiers
                .filter(|same| same.len() >= TIER_CONTAINERS && tier(&same[0]) < TIERS.len())
                .find_map(|same| as_many_as_fit(same, memory_bytes))
        }
        Goal::FewestContainers => as_many_as_fit(&sized, memory_bytes),
        Goal::FilesOnly => return None,
        Goal::Purge => None,
    };
    let is_worth_purging = |(kept, stored): &&(u64, &StoredContainer)| {
        let dropped = stored.container.row_count - kept;
        let has_many_vectors = || stored.delete_vectors.range(..=ahm).nth(PURGED_VECTORS - 1).is_some();
        dropped > 0
            && (goal != Goal::Routine || has_many_vectors() || dropped * PURGED_ONE_IN >= stored.container.row_count)
    };
    merge.or_else(|| sized.iter().find(is_worth_purging).map(|&(_, stored)| vec![stored]))
}

/// `None` if that is fewer than two.
fn as_many_as_fit<'a>(
    smallest_first: &[(u64, &'a StoredContainer)],
    memory_bytes: u64,
) -> Option<Vec<&'a StoredContainer>> {
    let (mut rows, mut bytes) = (0, 0);
    let fits = |(kept, stored): &&(u64, &StoredContainer)| {
        rows += kept;
        bytes += stored.container.file().map_or(0, |file| file.size_bytes);
        rows <= MAX_ROWS
            && bytes <= MAX_BYTES
            && decoded_bytes(rows, stored.container.bounds.len(), bytes) <= memory_bytes
    };
    let chosen: Vec<_> = smallest_first.iter().take(MAX_FILES).take_while(fits).map(|&(_, stored)| stored).collect();
    (chosen.len() > 1).then_some(chosen)
}
