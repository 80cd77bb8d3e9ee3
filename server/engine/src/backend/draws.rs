//! One session's use of sequences.
//!
//! A draw is a commit of its own, so no value is given out twice, whatever becomes of the
//! transaction.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use covey_sql::error::{Error, Result, bail};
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
    /// A copy of what the statement sees, which keeps no file from being deleted.
    view: Catalog,
    /// Of the transaction's own sequences, whose draws are not commits.
    own: BTreeMap<ObjectId, SequenceState>,
    /// The values of the last batch of rows, while its statement runs. Then only the last of them.
    current: HashMap<ObjectId, Vec<i64>>,
    last_drawn: ObjectId,
}

impl Draws {
    pub(crate) fn new(storage: Arc<Storage>) -> Arc<Self> {
        let state = State {
            storage,
            view: Catalog::default(),
            own: BTreeMap::new(),
            current: HashMap::new(),
            last_drawn: ObjectId::default(),
        };
        Arc::new(Self {
            state: Mutex::new(state),
        })
    }

    pub(crate) fn next_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        block_in_place(|| self.state.lock().draw(sequence, count))
    }

    pub(crate) fn current_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        block_in_place(|| self.state.lock().current(sequence, count))
    }

    pub(crate) fn set(&self, sequence: ObjectId, to: SequenceState) -> Result<()> {
        block_in_place(|| self.state.lock().set(sequence, to))
    }

    /// Stages the draws from the transaction's own sequences, and takes up its view.
    pub(crate) fn settle(&self, transaction: &mut Transaction) -> Result<()> {
        let mut state = self.state.lock();
        for (sequence, to) in std::mem::take(&mut state.own) {
            let from = state.view.sequence_state(sequence);
            if from != Some(to) && transaction.view().sequence_state(sequence) == from {
                transaction.stage(Change::Restart { sequence, from, to })?;
            }
        }
        state
            .current
            .values_mut()
            .for_each(|values| *values = values.split_off(values.len().saturating_sub(1)));
        let view = transaction.view();
        state.own = transaction
            .own_sequences()
            .filter_map(|id| Some((id, view.sequence_state(id)?)))
            .collect();
        state.view = view.as_ref().clone();
        Ok(())
    }

    pub(crate) fn forget(&self) {
        self.state.lock().current.clear();
    }

    /// For when the transaction is over.
    pub(crate) fn release(&self) {
        let mut state = self.state.lock();
        (state.own, state.view) = Default::default();
    }
}

impl State {
    fn commit(&self, change: Change) -> Result<Committed> {
        Ok(tokio::runtime::Handle::current().block_on(self.storage.commit(change))?)
    }

    fn draw(&mut self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        let (values, after) = match self.own.get(&sequence) {
            Some(&state) => self.view.draw(sequence, Some(state), count)?,
            None => self
                .commit(Change::Draw { sequence, count })?
                .before
                .draw(sequence, None, count)?,
        };
        self.own.entry(sequence).and_modify(|state| *state = after);
        self.current
            .extend((count > 0).then(|| (sequence, values.clone())));
        self.last_drawn = sequence;
        Ok(values)
    }

    fn set(&mut self, sequence: ObjectId, to: SequenceState) -> Result<()> {
        if let Some(object) = self.view.objects().get(sequence)
            && let ObjectKind::Sequence(defined) = &object.kind
            && !(defined.least..=defined.greatest).contains(&to.last_value)
        {
            let (value, name, least, greatest) =
                (to.last_value, &object.name, defined.least, defined.greatest);
            bail!(
                NUMERIC_VALUE_OUT_OF_RANGE,
                "setval: value {value} is out of bounds for sequence \"{name}\" ({least}..{greatest})"
            );
        }
        match self.own.get_mut(&sequence) {
            Some(state) => *state = to,
            None => drop(self.commit(Change::Restart {
                sequence,
                from: None,
                to,
            })?),
        }
        self.current
            .extend(to.is_called.then(|| (sequence, vec![to.last_value])));
        Ok(())
    }

    /// A call beside `nextval` gets the value that was drawn for its own row.
    fn current(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        let drawn = self.current.get(if sequence == ObjectId::ROOT {
            &self.last_drawn
        } else {
            &sequence
        });
        match drawn.map(Vec::as_slice) {
            Some(values) if values.len() == count => return Ok(values.to_vec()),
            Some(&[only]) => return Ok(vec![only; count]),
            Some(_) => {
                return Err(Error::unsupported(
                    "currval() for only some of the rows that call nextval()",
                ));
            }
            None => {}
        }
        let named = self
            .view
            .objects()
            .get(sequence)
            .map(|object| format!("currval of sequence \"{}\"", object.name));
        let what = named.unwrap_or("lastval".into());
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "{what} is not yet defined in this session"
        )
    }
}
