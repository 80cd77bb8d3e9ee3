//! Operators and functions: picks a signature by PostgreSQL's rules, and builds the call.

mod aggregate;
mod defaults;
mod exact_pattern;
mod frame;
mod listing;

mod resolve;
mod rewrites;
mod scalar;
mod sequence;
mod sets;
mod special;
mod unbuilt;
mod window;

pub(super) use aggregate::Rows;
use covey_sql::ast::{self, Argument};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::{NUMERIC, SqlType};
use itertools::Itertools;
pub use listing::{Routine, signatures};
pub use rewrites::rewritten_functions;

use super::Binder;
use super::expr::Typed;

/// One form of an aggregate.
struct Signature<Body> {
    name: &'static str,
    parameters: &'static [SqlType],
    body: Body,
}

/// The arguments, of which the signature has fixed the number.
fn unpack<const N: usize>(args: Vec<Typed>) -> [Typed; N] {
    args.try_into()
        .expect("a call has as many arguments as its signature")
}

fn is_operator(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

fn describe_call(name: &str, args: &[Typed]) -> String {
    match args {
        [left, right] if is_operator(name) => {
            format!("{} {name} {}", left.type_name(), right.type_name())
        }
        [only] if is_operator(name) => format!("{name} {}", only.type_name()),
        _ => format!("{name}({})", args.iter().map(Typed::type_name).join(", ")),
    }
}

pub(super) fn no_such_operator(call: &str) -> Error {
    SqlState::UNDEFINED_FUNCTION
        .error(format!("operator does not exist: {call}"))
        .with_hint("You might need to add explicit type casts.")
}

fn no_such_call(name: &str, args: &[Typed]) -> Error {
    let call = describe_call(name, args);
    match (unbuilt::is_unbuilt(name), is_operator(name)) {
        (true, true) => Error::unsupported(format_args!("the operator {call}")),
        (true, false) => Error::unsupported(format_args!("the function {call}")),
        (false, true) => no_such_operator(&call),
        (false, false) => SqlState::UNDEFINED_FUNCTION
            .error(format!("function {call} does not exist"))
            .with_hint("You might need to add explicit type casts."),
    }
}

impl Binder<'_> {
    pub(super) fn function(&mut self, call: &ast::Call) -> Result<Typed> {
        let name = function_name(&call.name)?;
        if let Some(over) = &call.over {
            return self.window_call(name, call, over);
        } else if aggregate::is_aggregate(name) || call.is_within_group {
            return self.aggregate_call(name, call);
        } else if window::is_window_function(name) {
            bail!(
                WRONG_OBJECT_TYPE,
                "window function {name} requires an OVER clause"
            );
        }
        let value = self.plain_call(name, &call.args)?;
        if call.has_aggregate_clause() {
            bail!(
                WRONG_OBJECT_TYPE,
                "DISTINCT, ORDER BY or FILTER specified, but {name} is not an aggregate function"
            );
        }
        Ok(value)
    }

    pub(super) fn plain_call(&mut self, name: &str, args: &[Argument]) -> Result<Typed> {
        match name {
            "nextval" | "currval" | "setval" | "lastval" => self.sequence_call(name, args),
            "grouping" => self.grouping_call(args),
            _ => self
                .arguments_with_defaults(name, args)
                .and_then(|args| self.call(name, args)),
        }
    }

    /// Binds the arguments of a function whose parameters have no names.
    pub(super) fn arguments(&mut self, args: &[Argument]) -> Result<Vec<Typed>> {
        if let Some(name) = args.iter().find_map(|arg| arg.name.as_ref()) {
            return Err(Error::unsupported(format_args!(
                "the named argument \"{name}\""
            )));
        }
        self.exprs(args.iter().map(|arg| &arg.value))
    }
}

pub(super) fn function_name(name: &ast::ObjectName) -> Result<&str> {
    match &name.parts[..] {
        [name] if !is_operator(name) => Ok(name),
        [schema, name] if super::is_system_schema(schema) && !is_operator(name) => Ok(name),
        _ => bail!(
            UNDEFINED_FUNCTION,
            "function {} does not exist",
            name.dotted()
        ),
    }
}
