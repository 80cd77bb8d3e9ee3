//! Runs a plain Rust function of one row over a batch.
//!
//! What is generic here is compiled once for each of hundreds of functions, so it only reads the
//! arguments and makes the call. The loop over the rows and the building of the result are shared.

use std::any::Any;

use arrow::array::ArrayRef;
use covey_sql::error::{Error, Result};
use covey_sql::interrupt;

use super::output::into_array;
use super::{
    Argument, Batch, Datum, Failure, NullHandling, Output, Parameter, Reader, Returns, Signature,
};

/// What a row function may return: an [`Output`], or a `Result` of one.
pub trait Outcome {
    const RETURNS: Returns;
    const FAILURE: Failure;

    fn into_result(self) -> Result<Datum>;
}

impl<T: Output> Outcome for T {
    const RETURNS: Returns = <T as Output>::RETURNS;
    const FAILURE: Failure = Failure::Seldom;

    fn into_result(self) -> Result<Datum> {
        Ok(self.into_datum())
    }
}

impl<T: Output> Outcome for Result<T> {
    const RETURNS: Returns = <T as Output>::RETURNS;
    const FAILURE: Failure = Failure::OnOrdinaryValues;

    fn into_result(self) -> Result<Datum> {
        Ok(self?.into_datum())
    }
}

/// A Rust function whose parameters are [`Argument`]s and whose result is an [`Outcome`].
///
/// `Types` is a tuple of those types, which lets the compiler choose the implementation.
pub trait RowFunction<Types>: Any + Sync {
    const PARAMETERS: &'static [Parameter];
    const SIGNATURES: &'static [Signature];
    const NULL_HANDLING: NullHandling;
    const FAILURE: Failure;

    fn call_on_row(&self, reader: &mut Reader) -> Result<Datum>;
}

/// Implements [`RowFunction`] for one number of parameters. The first `Fn` bound finds their
/// types, and the second lets the arguments borrow from a batch.
macro_rules! row_function {
    ($($arg:ident: $type:ident),*) => {
        impl<Body, R: Outcome, $($type: Argument),*> RowFunction<(R, $($type),*)> for Body
        where
            Body: Fn($($type),*) -> R,
            Body: for<'a> Fn($($type::Value<'a>),*) -> R,
            Body: Any + Sync,
        {
            const PARAMETERS: &'static [Parameter] = &[$($type::PARAMETER),*];
            const SIGNATURES: &'static [Signature] =
                &[Signature::general(&[$($type::PARAMETER),*], R::RETURNS)];
            const NULL_HANDLING: NullHandling = null_handling(&[$($type::IS_STRICT),*]);
            const FAILURE: Failure = R::FAILURE;

            fn call_on_row(&self, _reader: &mut Reader) -> Result<Datum> {
                // A direct call would be checked against the first bound.
                fn invoke<R, $($type),*>(body: impl Fn($($type),*) -> R, args: ($($type,)*)) -> R {
                    let ($($arg,)*) = args;
                    body($($arg),*)
                }
                $(
                    let Some($arg) = $type::read(_reader)? else {
                        return Ok(Datum::Null);
                    };
                )*
                invoke::<R, $($type::Value<'_>),*>(self, ($($arg,)*)).into_result()
            }
        }
    };
}

row_function!();
row_function!(a: A);
row_function!(a: A, b: B);
row_function!(a: A, b: B, c: C);
row_function!(a: A, b: B, c: C, d: D);
row_function!(a: A, b: B, c: C, d: D, e: E);
row_function!(a: A, b: B, c: C, d: D, e: E, f: F);
row_function!(a: A, b: B, c: C, d: D, e: E, f: F, g: G);
row_function!(a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H);

/// A function propagates NULL only if it is strict in every parameter.
const fn null_handling(is_strict: &[bool]) -> NullHandling {
    match is_strict {
        [] => NullHandling::PropagatesAndAdds,
        [true, rest @ ..] => null_handling(rest),
        [false, ..] => NullHandling::Custom,
    }
}

/// A [`RowFunction`] without its types, in a form that a constant can hold.
#[derive(Clone, Copy)]
pub struct ErasedRowFunction {
    body: &'static (dyn Any + Sync),
    call_on_row: fn(&dyn Any, &mut Reader) -> Result<Datum>,
}

impl ErasedRowFunction {
    pub(super) const fn new<F: RowFunction<Types>, Types>(body: &'static F) -> Self {
        Self {
            body,
            call_on_row: call_erased::<F, Types>,
        }
    }

    pub(super) fn run(self, batch: &Batch) -> Result<ArrayRef> {
        let mut values = Vec::with_capacity(batch.row_count);
        for row in 0..batch.row_count {
            interrupt::check()?;
            let mut reader = Reader::new(batch, row);
            values.push((self.call_on_row)(self.body, &mut reader)?);
        }
        into_array(values, batch.call.result_type(), &batch.result)
    }
}

fn call_erased<F: RowFunction<Types>, Types>(body: &dyn Any, reader: &mut Reader) -> Result<Datum> {
    match body.downcast_ref::<F>() {
        Some(body) => body.call_on_row(reader),
        None => Err(wrong_body()),
    }
}

#[cold]
fn wrong_body() -> Error {
    Error::bug("a row function has the body of another")
}
