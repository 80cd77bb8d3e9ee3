//! What binding has found a statement to read, for those who run it.

use std::collections::BTreeSet;

use covey_storage::ids::ObjectId;

use super::past_names::PastName;

#[derive(Default)]
pub struct Reads {
    /// The tables whose rows the statement reads.
    pub all: BTreeSet<ObjectId>,
    /// The tables that it reads with `FOR UPDATE` or the like.
    pub locked: BTreeSet<ObjectId>,
    pub secrets: SensitiveReads,
    /// Every table, view and sequence that the statement uses.
    pub relations: BTreeSet<ObjectId>,
    /// The relations that the statement names itself, and not through a view.
    pub named: BTreeSet<ObjectId>,
    /// In a query of the past, the other names on which its meaning rests.
    pub past_names: BTreeSet<PastName>,
    /// Whether the statement reads a system table, or signals another session.
    pub(super) has_system: bool,
    /// Whether a value has been bound that holds only for this statement, such as the user's name.
    pub(super) has_statement_value: bool,
}

/// What a statement reads that its plan must not give away.
#[derive(Clone, Copy, Default)]
pub struct SensitiveReads {
    /// Whether a view reads what the user may not.
    pub has_forbidden: bool,
    /// Whether the row of a sequence is read, since that is bound as constants.
    pub has_sequence: bool,
}

impl Reads {
    pub fn is_only_system(&self) -> bool {
        self.has_system && self.all.is_empty()
    }
}
