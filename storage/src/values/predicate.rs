//! Predicates that bounds can rule out, so that a scan may skip a container or a chunk.

use std::ops::{Bound, RangeBounds};

use serde::{Deserialize, Serialize};

use super::{Bounds, Key};
use crate::ids::ColumnId;

/// A predicate that every wanted row satisfies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Predicate {
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Within {
        column: ColumnId,
        low: Bound<Key>,
        high: Bound<Key>,
    },
    IsNull(ColumnId),
}

impl Predicate {
    /// Returns false only if none of `row_count` rows with these bounds can satisfy the predicate.
    pub fn may_hold<'a>(
        &self,
        row_count: u64,
        bounds: &impl Fn(ColumnId) -> Option<&'a Bounds>,
    ) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.may_hold(row_count, bounds)),
            Self::Any(parts) => parts.iter().any(|part| part.may_hold(row_count, bounds)),
            Self::IsNull(column) => bounds(*column).is_none_or(|bounds| bounds.null_count > 0),
            Self::Within { column, low, high } => {
                let Some(bounds) = bounds(*column) else {
                    return true;
                };
                let Some((min, max)) = &bounds.range else {
                    return bounds.null_count < row_count;
                };
                let from_low = (comparable(low, max), Bound::Unbounded);
                let up_to_high = (Bound::Unbounded, comparable(high, min));
                from_low.contains(max) && up_to_high.contains(min)
            }
        }
    }
}

/// Gives one end of a range, or no end if it cannot be compared with the key.
fn comparable<'a>(end: &'a Bound<Key>, key: &Key) -> Bound<&'a Key> {
    match end {
        Bound::Included(limit) | Bound::Excluded(limit) if limit.compares_with(key) => end.as_ref(),
        _ => Bound::Unbounded,
    }
}
