//! The kernels of `nextval`, `setval` and `currval`.
//!
//! The binder looks up the sequence's name, so the first argument of each is a sequence's id.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use covey_sql::error::{Error, Result};
use covey_storage::catalog::SequenceState;
use covey_storage::ids::ObjectId;

use super::declaration::{Batch, Effect, Function, Kernel};

pub(super) static FUNCTIONS: &[&Function] = &[&NEXTVAL, &SETVAL, &CURRVAL];

pub static NEXTVAL: Function = on_sequence("nextval", next_value);
pub static SETVAL: Function = on_sequence("setval", set_value);
pub static CURRVAL: Function = on_sequence("currval", current_value);

const fn on_sequence(name: &'static str, kernel: Kernel) -> Function {
    Function::batch(name, &[], kernel)
        .reads_caller()
        .with_effect(Effect::UsesSequence)
        .internal()
}

fn sequence_of(batch: &Batch) -> ObjectId {
    ObjectId(batch.first_row().get::<Int64Type>(0).cast_unsigned())
}

fn next_value(batch: &Batch) -> Result<ArrayRef> {
    let caller = batch.call.caller()?;
    let values = caller.next_values(sequence_of(batch), batch.row_count)?;
    one_for_each_row(batch, values)
}

fn current_value(batch: &Batch) -> Result<ArrayRef> {
    let caller = batch.call.caller()?;
    let values = caller.current_values(sequence_of(batch), batch.row_count)?;
    one_for_each_row(batch, values)
}

fn set_value(batch: &Batch) -> Result<ArrayRef> {
    let caller = batch.call.caller()?;
    batch.map::<Int64Type>(|row| {
        let state = SequenceState {
            last_value: row.get::<Int64Type>(1),
            is_called: batch.args[2].as_boolean().value(row.index(2)),
        };
        caller.set_sequence(sequence_of(batch), state)?;
        Ok(state.last_value)
    })
}

fn one_for_each_row(batch: &Batch, values: Vec<i64>) -> Result<ArrayRef> {
    let mut values = values.into_iter();
    let too_few = || Error::bug("a sequence gave too few values");
    batch.map::<Int64Type>(|_| values.next().ok_or_else(too_few))
}
