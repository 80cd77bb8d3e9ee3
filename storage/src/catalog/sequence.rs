//! Sequences, and how values are drawn from them.

use serde::{Deserialize, Serialize};

use super::{Catalog, ObjectKind};
use crate::ids::{ColumnId, ObjectId};
use crate::values::SqlType;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sequence {
    pub sql_type: SqlType,
    pub start: i64,
    pub increment: i64,
    #[serde(rename = "least")]
    pub min: i64,
    #[serde(rename = "greatest")]
    pub max: i64,
    pub cycles: bool,
    /// The table and column with which the sequence is dropped.
    pub owner: Option<(ObjectId, ColumnId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SequenceState {
    pub last_value: i64,
    /// Whether `last_value` has been given out. If it has not, it is the next value.
    pub is_called: bool,
}

impl SequenceState {
    /// The state of a sequence whose next value is `next`.
    pub fn before(next: i64) -> Self {
        Self {
            last_value: next,
            is_called: false,
        }
    }
}

impl Sequence {
    /// The value that follows a state, or `None` if the sequence is exhausted.
    fn next_value(&self, state: SequenceState) -> Option<i64> {
        let step = if state.is_called { self.increment } else { 0 };
        match state.last_value.checked_add(step) {
            Some(next) if (self.min..=self.max).contains(&next) => Some(next),
            _ if !self.cycles => None,
            _ if self.increment < 0 => Some(self.max),
            _ => Some(self.min),
        }
    }

    fn exhausted(&self, name: &str) -> Error {
        let (end, limit) = if self.increment < 0 {
            ("minimum", self.min)
        } else {
            ("maximum", self.max)
        };
        Error::SequenceExhausted {
            name: name.into(),
            end,
            limit,
        }
    }
}

impl Catalog {
    pub fn sequence_state(&self, id: ObjectId) -> Option<SequenceState> {
        self.sequences.get(&id).copied()
    }

    /// The values that a draw gives, and the state that it leaves. With no state given, it starts
    /// from this catalog's.
    pub fn draw(
        &self,
        id: ObjectId,
        from: Option<SequenceState>,
        count: usize,
    ) -> Result<(Vec<i64>, SequenceState)> {
        let object = self.objects.get(id).ok_or(Error::Dropped)?;
        let ObjectKind::Sequence(sequence) = &object.kind else {
            return Err(Error::Dropped);
        };
        let mut state = from.or(self.sequence_state(id)).ok_or(Error::Dropped)?;
        let mut values = Vec::with_capacity(count);
        for _ in 0..count {
            let Some(last_value) = sequence.next_value(state) else {
                return Err(sequence.exhausted(&object.name));
            };
            state = SequenceState {
                last_value,
                is_called: true,
            };
            values.push(last_value);
        }
        Ok((values, state))
    }

    pub(super) fn advance_sequence(&mut self, id: ObjectId, count: usize) -> Result<()> {
        let (_, state) = self.draw(id, None, count)?;
        self.sequences.insert(id, state);
        Ok(())
    }

    pub(super) fn restart_sequence(
        &mut self,
        id: ObjectId,
        expected: Option<SequenceState>,
        new: SequenceState,
    ) -> Result<()> {
        let found = self.sequence_state(id).ok_or(Error::Dropped)?;
        if expected.is_some_and(|expected| expected != found) {
            return Err(Error::Conflict(
                "concurrent use of a sequence that the transaction altered",
            ));
        }
        self.sequences.insert(id, new);
        Ok(())
    }
}
