//! Operators and functions: picks a signature by PostgreSQL's rules, and builds the call.

mod aggregate;
mod defaults;
mod exact_pattern;
mod frame;
mod listing;
mod operators;
mod resolve;
mod scalar;
mod sequence;
mod sets;
mod special;
mod unbuilt;
mod window;

pub(super) use aggregate::Rows;
use covey_exec::functions::library;
use covey_exec::functions::library::Returns;
use covey_exec::operators::series::Generator;
use covey_sql::ast::{self, Argument};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::{NUMERIC, SqlType, without_modifier};
use itertools::Itertools;
pub use listing::{Routine, signatures};

use super::Binder;
use super::expr::Typed;

/// One form of an operator or function.
struct Signature<Body> {
    name: &'static str,
    parameters: &'static [SqlType],
    body: Body,
}

/// Builds the call from arguments that have the parameters' types.
type Scalar = Signature<fn(Vec<Typed>) -> Typed>;

const fn scalar(
    name: &'static str,
    parameters: &'static [SqlType],
    body: fn(Vec<Typed>) -> Typed,
) -> Scalar {
    Signature {
        name,
        parameters,
        body,
    }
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
    /// Calls an operator, or a function that is no aggregate.
    pub(super) fn call(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let args = match self.special_call(name, args)? {
            Ok(value) => return Ok(value),
            Err(args) => args,
        };
        let composed = operators::OPERATORS
            .iter()
            .chain(scalar::FUNCTIONS)
            .filter(|signature| signature.name == name);
        let declared = library::named(name).iter().filter_map(|&builtin| {
            resolve::instantiate(builtin, &args)
                .map(|(parameters, element)| (parameters, Err((builtin, element))))
        });
        let candidates = composed
            .map(|signature| (signature.parameters.to_vec(), Ok(signature.body)))
            .chain(declared)
            .collect_vec();
        let (builtin, element, args) = match self.choose(candidates.into_iter(), name, args)? {
            (Ok(body), args) => return Ok(body(args)),
            (Err((builtin, element)), args) => (builtin, element, args),
        };
        let result = self.result_type(builtin.returns, element);
        let call = self.builtin_call(builtin, args, result);
        match builtin.returns {
            Returns::Set(_) => self.add_set(name, Generator::List, vec![call], result),
            _ => Ok(Typed::new(call, result)),
        }
    }

    fn result_type(&mut self, returns: Returns, element: SqlType) -> SqlType {
        match returns {
            Returns::Is(sql_type) => sql_type,
            Returns::Array => without_modifier(element).array(),
            Returns::Element => element,
            Returns::Set(each) => self.result_type(*each, element),
            Returns::Record(fields) => self.record_type(
                fields
                    .iter()
                    .map(|&(name, sql_type)| (name.into(), sql_type))
                    .collect(),
            ),
        }
    }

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
