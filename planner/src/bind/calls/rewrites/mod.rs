//! The functions and operators that the binder writes in terms of others, in files by subject.
//!
//! Each is a [`Function`] like any other, whose implementation is a [`Rewrite`].

mod math;
mod session;
mod text;
mod time;

use covey_exec::functions::Function;
use covey_sql::error::Result;

use super::{sequence, sets};
use crate::bind::Binder;
use crate::bind::expr::Typed;

/// Builds the expression for a call, from arguments that have the types of its parameters.
pub(super) enum Rewrite {
    Pure(fn(Vec<Typed>) -> Typed),
    /// It reads the statement's context, or adds to the query.
    WithBinder(fn(&mut Binder, Vec<Typed>) -> Result<Typed>),
}

/// Lists the functions that the binder declares, for the engine to put in its registry.
pub fn rewritten_functions() -> Vec<&'static Function> {
    let lists = [
        math::FUNCTIONS,
        text::FUNCTIONS,
        time::FUNCTIONS,
        session::FUNCTIONS,
        sequence::FUNCTIONS,
        sets::FUNCTIONS,
    ];
    lists.concat()
}
