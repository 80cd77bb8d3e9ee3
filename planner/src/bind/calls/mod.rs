//! Binds operators and functions: picks a signature by PostgreSQL's rules, and builds the call.

mod aggregate;
mod defaults;
mod exact_pattern;
mod frame;
mod json_records;
mod listing;
mod resolve;
mod rewrites;
mod scalar;
mod sequence;
mod sets;
mod special;
mod unbuilt;
mod variadic;
mod window;

use covey_sql::ast::{self, Argument};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

pub(super) use self::aggregate::Rows;
pub(super) use self::json_records::makes_json_records;
pub use self::listing::{Routine, signatures};
pub use self::rewrites::rewritten_functions;
use super::Binder;
use super::expr::{Typed, no_such_operator};

/// One form of an aggregate.
struct Signature<Body> {
    name: &'static str,
    parameters: &'static [SqlType],
    body: Body,
}

/// Takes apart the arguments of a call, whose signature has fixed their number.
fn unpack<const N: usize>(args: Vec<Typed>) -> [Typed; N] {
    args.try_into()
        .expect("a call has as many arguments as its signature")
}

fn is_operator(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

/// Writes a call with its arguments' types, as errors show it.
fn describe_call(name: &str, args: &[Typed]) -> String {
    match args {
        [left, right] if is_operator(name) => {
            format!("{} {name} {}", left.type_name(), right.type_name())
        }
        [only] if is_operator(name) => format!("{name} {}", only.type_name()),
        _ => format!("{name}({})", args.iter().map(Typed::type_name).join(", ")),
    }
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
    /// Binds a call of any kind of function: plain, aggregate or window.
    pub(super) fn function(&mut self, call: &ast::Call) -> Result<Typed> {
        let name = function_name(&call.name)?;
        if let Some(over) = &call.over {
            return self.window_call(name, call, over);
        }
        if aggregate::is_aggregate(name) || call.is_within_group {
            return self.aggregate_call(name, call);
        }
        if window::is_window_function(name) {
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

    /// Binds a call of a function that is neither an aggregate nor a window function.
    pub(super) fn plain_call(&mut self, name: &str, args: &[Argument]) -> Result<Typed> {
        match name {
            "nextval" | "currval" | "setval" | "lastval" => self.sequence_call(name, args),
            "grouping" => self.grouping_call(args),
            _ if makes_json_records(name) => self.json_records(name, args),
            _ if args.last().is_some_and(|last| last.is_variadic) => {
                let args = self.arguments_with_defaults(name, args)?;
                self.variadic_call(name, args)
            }
            _ => {
                let args = self.arguments_with_defaults(name, args)?;
                self.call(name, args)
            }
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

    /// Binds the condition of a call's `FILTER`, if it has one.
    fn filter_of(&mut self, call: &ast::Call) -> Result<Option<Expr>> {
        match &call.filter {
            Some(filter) => Ok(Some(self.condition("FILTER", filter)?)),
            None => Ok(None),
        }
    }

    /// Casts one argument of a function to the best of the types that its parameter may have.
    fn cast_argument(&mut self, function: &str, arg: Typed, types: &[SqlType]) -> Result<Typed> {
        let candidates = types.iter().map(|&sql_type| (vec![sql_type], sql_type));
        let (_, args) = self.choose(candidates, function, vec![arg])?;
        let [arg] = unpack(args);
        Ok(arg)
    }
}

/// Gives a function's name without its schema, which can only be a system schema.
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
