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
    pub least: i64,
    pub greatest: i64,
    pub cycles: bool,
    /// It is dropped with this column.
    pub owner: Option<(ObjectId, ColumnId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SequenceState {
    pub last_value: i64,
    /// If not, `last_value` is the next to be given out.
    pub is_called: bool,
}

impl SequenceState {
    pub fn before(next: i64) -> Self {
        Self {
            last_value: next,
            is_called: false,
        }
    }
}

impl Catalog {
    pub fn sequence_state(&self, id: ObjectId) -> Option<SequenceState> {
        self.sequences.get(&id).copied()
    }

    /// The values that a draw gives, and the state that it leaves. With no state given, it starts from this catalog's.
    pub fn draw(
        &self,
        id: ObjectId,
        from: Option<SequenceState>,
        count: usize,
    ) -> Result<(Vec<i64>, SequenceState)> {
        let (object, mut state) = self
            .objects
            .get(id)
            .zip(from.or(self.sequence_state(id)))
            .ok_or(Error::Dropped)?;
        let ObjectKind::Sequence(sequence) = &object.kind else {
            return Err(Error::Dropped);
        };
        let (first, limit, end) = match sequence.increment {
            ..0 => (sequence.greatest, sequence.least, "minimum"),
            _ => (sequence.least, sequence.greatest, "maximum"),
        };
        let mut values = Vec::with_capacity(count);
        for _ in 0..count {
            let next = state.last_value.checked_add(if state.is_called {
                sequence.increment
            } else {
                0
            });
            let next = next.filter(|next| (sequence.least..=sequence.greatest).contains(next));
            let Some(last_value) = next.or(sequence.cycles.then_some(first)) else {
                return Err(Error::SequenceExhausted {
                    name: object.name.clone(),
                    end,
                    limit,
                });
            };
            state = SequenceState {
                last_value,
                is_called: true,
            };
            values.push(last_value);
        }
        Ok((values, state))
    }
}
