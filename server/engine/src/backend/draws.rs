//! One session's use of sequences.
//!
//! A draw is a commit of its own, so no value is given out twice, whatever becomes of the
//! transaction. The exception is a sequence that the transaction itself has made or changed. No
//! one else sees that as it does, so its draws are staged with the transaction's other changes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use covey_sql::error::{Error, Result, SqlState, bail};
use covey_storage::Storage;
use covey_storage::catalog::{Catalog, Change, ObjectKind, SequenceState};
use covey_storage::ids::ObjectId;
use covey_storage::log::Committed;
use covey_storage::transaction::Transaction;
use parking_lot::Mutex;
use tokio::task::block_in_place;

pub(crate) struct Draws {
    state: Mutex<State>,
}

struct State {
    storage: Arc<Storage>,
    /// A copy of the catalog that the statement sees, which keeps no file from being deleted.
    view: Catalog,
    /// The states of the sequences that the transaction has made or changed.
    uncommitted: BTreeMap<ObjectId, SequenceState>,
    /// The values that were drawn from each sequence for the latest batch of rows. Once the
    /// statement is over, only the last of them is kept.
    latest_values: HashMap<ObjectId, Vec<i64>>,
    /// The sequence that `lastval` reads.
    last_drawn: ObjectId,
}

impl Draws {
    pub(crate) fn new(storage: Arc<Storage>) -> Arc<Self> {
        let state = State {
            storage,
            view: Catalog::default(),
            uncommitted: BTreeMap::new(),
            latest_values: HashMap::new(),
            last_drawn: ObjectId::default(),
        };
        Arc::new(Self {
            state: Mutex::new(state),
        })
    }

    /// Does the work of `nextval` for `count` rows.
    pub(crate) fn next_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        block_in_place(|| self.state.lock().draw(sequence, count))
    }

    /// Does the work of `currval` for `count` rows, or that of `lastval` for [`ObjectId::ROOT`].
    pub(crate) fn current_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        block_in_place(|| self.state.lock().current_values(sequence, count))
    }

    /// Does the work of `setval`.
    pub(crate) fn set(&self, sequence: ObjectId, to: SequenceState) -> Result<()> {
        block_in_place(|| self.state.lock().set(sequence, to))
    }

    /// Stages the draws from the transaction's uncommitted sequences, and adopts its view.
    pub(crate) fn settle(&self, transaction: &mut Transaction) -> Result<()> {
        let mut state = self.state.lock();
        for (sequence, to) in std::mem::take(&mut state.uncommitted) {
            let from = state.view.sequence_state(sequence);
            if from != Some(to) && transaction.view().sequence_state(sequence) == from {
                transaction.stage(Change::Restart { sequence, from, to })?;
            }
        }
        for values in state.latest_values.values_mut() {
            if let [_, .., last] = values[..] {
                *values = vec![last];
            }
        }
        let view = transaction.view();
        for sequence in transaction.own_sequences() {
            if let Some(current) = view.sequence_state(sequence) {
                state.uncommitted.insert(sequence, current);
            }
        }
        state.view = view.as_ref().clone();
        Ok(())
    }

    /// Forgets the values that `currval` and `lastval` would give.
    pub(crate) fn forget(&self) {
        self.state.lock().latest_values.clear();
    }

    /// Lets go of the view and the sequences of a transaction that is over.
    pub(crate) fn release(&self) {
        let mut state = self.state.lock();
        state.uncommitted.clear();
        state.view = Catalog::default();
    }
}

impl State {
    fn draw(&mut self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        let values = if let Some(state) = self.uncommitted.get_mut(&sequence) {
            let (values, after) = self.view.draw(sequence, Some(*state), count)?;
            *state = after;
            values
        } else {
            let committed = self.commit(Change::Draw { sequence, count })?;
            let (values, _) = committed.before.draw(sequence, None, count)?;
            values
        };
        if count > 0 {
            self.latest_values.insert(sequence, values.clone());
        }
        self.last_drawn = sequence;
        Ok(values)
    }

    fn set(&mut self, sequence: ObjectId, to: SequenceState) -> Result<()> {
        self.check_bounds(sequence, to.last_value)?;
        if let Some(state) = self.uncommitted.get_mut(&sequence) {
            *state = to;
        } else {
            self.commit(Change::Restart {
                sequence,
                from: None,
                to,
            })?;
        }
        if to.is_called {
            self.latest_values.insert(sequence, vec![to.last_value]);
        }
        Ok(())
    }

    fn check_bounds(&self, sequence: ObjectId, value: i64) -> Result<()> {
        if let Some(object) = self.view.objects().get(sequence)
            && let ObjectKind::Sequence(definition) = &object.kind
            && !(definition.min..=definition.max).contains(&value)
        {
            bail!(
                NUMERIC_VALUE_OUT_OF_RANGE,
                "setval: value {value} is out of bounds for sequence \"{}\" ({}..{})",
                object.name,
                definition.min,
                definition.max
            );
        }
        Ok(())
    }

    /// A call of `currval` beside `nextval` gets the value that was drawn for its own row.
    fn current_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        let source = if sequence == ObjectId::ROOT {
            self.last_drawn
        } else {
            sequence
        };
        match self.latest_values.get(&source).map(Vec::as_slice) {
            Some(values) if values.len() == count => Ok(values.to_vec()),
            Some(&[only]) => Ok(vec![only; count]),
            Some(_) => Err(Error::unsupported(
                "currval() for only some of the rows that call nextval()",
            )),
            None => Err(self.not_yet_drawn(sequence)),
        }
    }

    fn not_yet_drawn(&self, sequence: ObjectId) -> Error {
        let subject = match self.view.objects().get(sequence) {
            Some(object) => format!("currval of sequence \"{}\"", object.name),
            None => "lastval".into(),
        };
        SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE
            .error(format!("{subject} is not yet defined in this session"))
    }

    /// Commits a change at once, and blocks the thread until that is done.
    fn commit(&self, change: Change) -> Result<Committed> {
        let runtime = tokio::runtime::Handle::current();
        Ok(runtime.block_on(self.storage.commit(change))?)
    }
}
