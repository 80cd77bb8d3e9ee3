//! `nextval`, `setval` and `currval`. The first argument of each is the id of its sequence.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use covey_sql::error::{Error, Result};
use covey_storage::catalog::SequenceState;
use covey_storage::ids::ObjectId;

use super::{Call, Kernel, declare};

declare! {
    NEXTVAL = Kernel { is_volatile: true, ..Kernel::new("nextval", next_value) };
    SETVAL = Kernel { is_volatile: true, ..Kernel::new("setval", set_value) };
    CURRVAL = Kernel { is_volatile: true, ..Kernel::new("currval", current_value) };
}

fn sequence_of(call: &Call) -> ObjectId {
    ObjectId(call.first_row().get::<Int64Type>(0).cast_unsigned())
}

fn next_value(call: &Call) -> Result<ArrayRef> {
    let values = call
        .caller()?
        .next_values(sequence_of(call), call.row_count)?;
    one_for_each_row(call, values)
}

fn current_value(call: &Call) -> Result<ArrayRef> {
    let values = call
        .caller()?
        .current_values(sequence_of(call), call.row_count)?;
    one_for_each_row(call, values)
}

fn set_value(call: &Call) -> Result<ArrayRef> {
    let caller = call.caller()?;
    call.map::<Int64Type>(|row| {
        let state = SequenceState {
            last_value: row.get::<Int64Type>(1),
            is_called: call.args[2].as_boolean().value(row.place(2)),
        };
        caller.set_sequence(sequence_of(call), state)?;
        Ok(state.last_value)
    })
}

fn one_for_each_row(call: &Call, values: Vec<i64>) -> Result<ArrayRef> {
    let mut values = values.into_iter();
    call.map::<Int64Type>(|_| {
        values
            .next()
            .ok_or_else(|| Error::bug("a sequence gave too few values"))
    })
}
