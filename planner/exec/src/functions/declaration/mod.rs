//! The one way to declare a function or an operator: a [`Function`].
//!
//! Most are plain Rust functions of one row, whose Rust types give the SQL signature:
//!
//! ```
//! # use covey_exec::functions::Function;
//! static FUNCTIONS: &[&Function] = &[&Function::row("bit_length", &bit_length)];
//!
//! fn bit_length(text: &str) -> i32 {
//!     text.len() as i32 * 8
//! }
//! ```
//!
//! The binder resolves a call among the declarations, `pg_proc` lists them, and the planner asks
//! them what a call may do. A declaration is a constant, so no code is compiled to build it.

mod argument;
mod batch;
mod call;
mod caller;
mod dictionary;
mod output;
mod prepared;
pub(super) mod properties;
mod registry;
mod row;
mod signature;
pub mod values;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use covey_sql::error::Result;
use datafusion::logical_expr::ScalarUDF;
pub use datafusion::logical_expr::Volatility;

pub use argument::{Argument, Reader};
pub use batch::Batch;
pub(super) use batch::Row;
pub use call::{Arrangement, Call, Operand, SortDirection};
pub use caller::Caller;
pub use output::{Datum, Output};
pub use prepared::Prepared;
pub use registry::FunctionRegistry;
pub use row::{ErasedRowFunction, Outcome, RowFunction};
pub use signature::{NamedParameter, Parameter, Returns, Signature, signature};

/// A function or an operator, with one implementation. Overloads that are implemented differently
/// are several declarations with one name.
#[derive(Clone, Copy)]
pub struct Function {
    /// The name or the symbol in SQL, by which `EXPLAIN` shows a call.
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// The narrowest types come first, which settles a tie between signatures.
    pub signatures: &'static [Signature],
    /// This is empty unless arguments may be given by name, or left out.
    pub named_parameters: &'static [NamedParameter],
    pub implementation: Implementation,
    pub visibility: Visibility,
    pub volatility: Volatility,
    pub null_handling: NullHandling,
    pub failure: Failure,
    pub effect: Effect,
    pub settings: Settings,
    /// Whether it takes a [`Caller`], and so runs only on the initiator.
    pub needs_caller: bool,
    /// Whether a row takes so long that it pays to compute each distinct argument only once.
    pub is_costly: bool,
}

/// Computes a function for all the rows of a batch.
pub type Kernel = fn(&Batch) -> Result<ArrayRef>;

#[derive(Clone, Copy)]
pub enum Implementation {
    Row(ErasedRowFunction),
    Batch(Kernel),
    DataFusion(fn() -> Arc<ScalarUDF>),
    /// The binder replaces a call with another expression. Only it knows this value's real type.
    Rewrite(&'static (dyn Any + Sync)),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    Public,
    /// Only the binder calls it, and `pg_proc` does not list it.
    Internal,
    /// It is internal, and converts its one argument to the call's result type.
    Cast,
}

/// Says when a function's result is NULL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NullHandling {
    /// The result is NULL if an argument is, and only then.
    Propagates,
    /// The result is NULL if an argument is, and for some other values too.
    PropagatesAndAdds,
    NeverNull,
    /// The result may or may not be NULL, whatever the arguments are.
    Custom,
}

/// Says which arguments make a function raise an error. One that ordinary values can make fail is
/// never computed for rows that the query would not have given it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// Only such things as an overflow or a malformed constant make it fail.
    Seldom,
    OnOrdinaryValues,
    /// It fails if its second argument is zero, and otherwise seldom.
    OnZeroDivisor,
}

/// Says what a function does besides giving a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    None,
    UsesSequence,
    ChangesSession,
    /// It blocks its thread.
    Waits,
    /// It signals another session, and blocks its thread while it does.
    Signals,
}

/// Says which of the session's settings a function reads. A call keeps only those, so that calls
/// from sessions that differ in other ways are equal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Settings {
    None,
    /// It reads the rules of the time zones that its arguments name.
    ZoneRules,
    /// It reads the whole style, which includes those rules.
    Style,
}

impl Function {
    const fn new(
        name: &'static str,
        signatures: &'static [Signature],
        implementation: Implementation,
    ) -> Self {
        Self {
            name,
            aliases: &[],
            signatures,
            named_parameters: &[],
            implementation,
            visibility: Visibility::Public,
            volatility: Volatility::Immutable,
            null_handling: NullHandling::Propagates,
            failure: Failure::Seldom,
            effect: Effect::None,
            settings: Settings::None,
            needs_caller: false,
            is_costly: false,
        }
    }

    /// Declares a Rust function of one row. Its types say the rest:
    ///
    /// - Each parameter is an [`Argument`]. NULL gives NULL, unless the parameter is an `Option`.
    /// - One that takes a `&Style` or the [`Caller`] is stable, and any other is immutable.
    /// - The result is an [`Output`]. If it is in a `Result`, ordinary values can make it fail.
    pub const fn row<F: RowFunction<Types>, Types>(name: &'static str, body: &'static F) -> Self {
        let implementation = Implementation::Row(ErasedRowFunction::new(body));
        Self::new(name, F::SIGNATURES, implementation)
            .with_context_for(F::PARAMETERS)
            .with_null_handling(F::NULL_HANDLING)
            .with_failure(F::FAILURE)
            .costly()
    }

    const fn with_context_for(mut self, mut parameters: &[Parameter]) -> Self {
        while let [parameter, rest @ ..] = parameters {
            match parameter {
                Parameter::Style => self = self.reads_style(),
                Parameter::ZoneRules => self.settings = Settings::ZoneRules,
                Parameter::Caller => self = self.reads_caller(),
                _ => {}
            }
            parameters = rest;
        }
        self
    }

    /// Declares a kernel that takes whole columns, for a function whose speed matters. An internal
    /// one needs no signatures, since the binder chooses the types of its calls.
    pub const fn batch(
        name: &'static str,
        signatures: &'static [Signature],
        kernel: Kernel,
    ) -> Self {
        Self::new(name, signatures, Implementation::Batch(kernel))
    }

    /// Declares a kernel that ordinary values can make fail, or give NULL.
    pub const fn checked_batch(
        name: &'static str,
        signatures: &'static [Signature],
        kernel: Kernel,
    ) -> Self {
        Self::batch(name, signatures, kernel)
            .with_null_handling(NullHandling::PropagatesAndAdds)
            .with_failure(Failure::OnOrdinaryValues)
    }

    /// Declares one of DataFusion's functions that has PostgreSQL's meaning.
    pub const fn datafusion(
        name: &'static str,
        signatures: &'static [Signature],
        udf: fn() -> Arc<ScalarUDF>,
    ) -> Self {
        Self::new(name, signatures, Implementation::DataFusion(udf))
    }

    /// Declares a function that the binder writes in terms of others.
    pub const fn rewrite(
        name: &'static str,
        signatures: &'static [Signature],
        rewrite: &'static (dyn Any + Sync),
    ) -> Self {
        Self::new(name, signatures, Implementation::Rewrite(rewrite))
    }

    pub const fn with_aliases(mut self, aliases: &'static [&'static str]) -> Self {
        self.aliases = aliases;
        self
    }

    /// Replaces the signature that a row function's Rust types give with more exact ones.
    pub const fn with_signatures(mut self, signatures: &'static [Signature]) -> Self {
        self.signatures = signatures;
        self
    }

    pub const fn with_named_parameters(mut self, parameters: &'static [NamedParameter]) -> Self {
        self.named_parameters = parameters;
        self
    }

    pub const fn with_null_handling(mut self, null_handling: NullHandling) -> Self {
        self.null_handling = null_handling;
        self
    }

    pub const fn with_failure(mut self, failure: Failure) -> Self {
        self.failure = failure;
        self
    }

    /// Marks a row function that gives a `Result`, but that ordinary values do not make fail.
    pub const fn seldom_fails(self) -> Self {
        self.with_failure(Failure::Seldom)
    }

    /// Gives the function an effect, which makes it volatile.
    pub const fn with_effect(mut self, effect: Effect) -> Self {
        self.effect = effect;
        self.volatile()
    }

    pub const fn stable(mut self) -> Self {
        self.volatility = Volatility::Stable;
        self
    }

    pub const fn volatile(mut self) -> Self {
        self.volatility = Volatility::Volatile;
        self
    }

    /// Gives a kernel the session's style, which makes it stable.
    pub const fn reads_style(mut self) -> Self {
        self.settings = Settings::Style;
        self.stable()
    }

    /// Gives a kernel the rules of the time zones that its arguments name.
    pub const fn reads_zone_rules(mut self) -> Self {
        self.settings = Settings::ZoneRules;
        self
    }

    pub const fn costly(mut self) -> Self {
        self.is_costly = true;
        self
    }

    /// Gives a kernel the [`Caller`], which makes it stable.
    pub const fn reads_caller(mut self) -> Self {
        self.needs_caller = true;
        self.stable()
    }

    pub const fn internal(mut self) -> Self {
        self.visibility = Visibility::Internal;
        self
    }

    pub const fn cast(mut self) -> Self {
        self.visibility = Visibility::Cast;
        self
    }

    /// Lists its name, and then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    pub fn returns_set(&self) -> bool {
        let first = self.signatures.first();
        first.is_some_and(|signature| matches!(signature.returns, Returns::Set(_)))
    }

    /// Gives the parameters that tell it from the other declarations with its name.
    fn identifying_parameters(&self) -> Vec<Parameter> {
        let first = self.signatures.first();
        first.map(Signature::parameters).unwrap_or_default()
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (self.name == other.name
                && self.identifying_parameters() == other.identifying_parameters())
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.identifying_parameters())
    }
}
