//! Operators and functions: picks a signature by PostgreSQL's rules, and builds the call.

mod aggregate;
mod operators;
mod scalar;
mod sequence;
mod special;
mod unbuilt;
mod window;

use covey_storage::values::Numeric;
use itertools::Itertools;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::Binder;
use super::expr::coerce::{Strength, cast_strength};
use super::expr::{Typed, numeric};
use crate::error::{Error, Result, SqlState, bail};
use crate::sql::name_parts;
use crate::types::{SqlType, is_same_kind};

/// As a parameter, it takes a numeric of any precision and scale.
const NUMERIC: SqlType = SqlType::Numeric(Numeric::BARE);

/// One form of an operator or function.
struct Signature<Body> {
    name: &'static str,
    parameters: &'static [SqlType],
    body: Body,
}

/// Builds the call from arguments that have the parameters' types.
type Scalar = Signature<fn(Vec<Typed>) -> Typed>;

const fn scalar(name: &'static str, parameters: &'static [SqlType], body: fn(Vec<Typed>) -> Typed) -> Scalar {
    Signature { name, parameters, body }
}

/// The arguments, of which the signature has fixed the number.
fn unpack<const N: usize>(args: Vec<Typed>) -> [Typed; N] {
    args.try_into().expect("a call has as many arguments as its signature")
}

fn is_operator(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

fn describe_call(name: &str, args: &[Typed]) -> String {
    match args {
        [left, right] if is_operator(name) => format!("{} {name} {}", left.type_name(), right.type_name()),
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
    match (unbuilt::is_unbuilt(name, args), is_operator(name)) {
        (true, true) => Error::unsupported(format_args!("the operator {call}")),
        (true, false) => Error::unsupported(format_args!("the function {call}")),
        (false, true) => no_such_operator(&call),
        (false, false) => SqlState::UNDEFINED_FUNCTION
            .error(format!("function {call} does not exist"))
            .with_hint("You might need to add explicit type casts."),
    }
}

/// How well parameters suit arguments: greater is better, and `None` is not at all.
fn suitability(name: &str, parameters: &[SqlType], args: &[Typed]) -> Option<(bool, usize, usize, usize)> {
    let (mut exact, mut preferred, mut guessed) = (0, 0, 0);
    for (&parameter, arg) in parameters.iter().zip(args) {
        let weight = match parameter {
            SqlType::Text => 2,
            SqlType::Double => 1,
            _ => 0,
        };
        match arg.untyped {
            Some(_) => guessed += weight,
            None if is_same_kind(arg.sql_type, parameter) => exact += 1,
            None if cast_strength(arg.sql_type, parameter) == Some(Strength::Implicit) => preferred += weight,
            None => return None,
        }
    }
    // An untyped operand is first taken to have the type of the other.
    let is_mirrored = is_operator(name)
        && exact == 1
        && args.iter().any(|arg| arg.untyped.is_some())
        && parameters.iter().all_equal();
    (parameters.len() == args.len()).then_some((is_mirrored, exact, preferred, guessed))
}

impl Binder<'_> {
    /// Picks the best of the signatures with this name, and casts the arguments for it.
    fn resolve<'s, Body>(
        &mut self,
        signatures: impl IntoIterator<Item = &'s Signature<Body>>,
        name: &str,
        args: Vec<Typed>,
    ) -> Result<(&'s Body, Vec<Typed>)> {
        let named = signatures.into_iter().filter(|signature| signature.name == name);
        let rated = named.filter_map(|signature| Some((suitability(name, signature.parameters, &args)?, signature)));
        let is_blind = is_operator(name)
            && name.len() == 1
            && name != "~"
            && name != "^"
            && args.iter().all(|arg| arg.untyped.is_some());
        let signature = match rated.max_set_by_key(|(rating, _)| *rating)[..] {
            [] => return Err(no_such_call(name, &args)),
            // Signatures are listed narrowest first, which settles a tie between typed arguments.
            [(_, only)] if !is_blind => only,
            [(_, first), ..] if args.iter().all(|arg| arg.untyped.is_none()) => first,
            _ if is_operator(name) => {
                bail!(AMBIGUOUS_FUNCTION, "operator is not unique: {}", describe_call(name, &args))
            }
            _ => bail!(AMBIGUOUS_FUNCTION, "function {} is not unique", describe_call(name, &args)),
        };
        let args =
            args.into_iter().zip(signature.parameters).map(|(arg, &parameter)| self.coerce_to_kind(arg, parameter));
        Ok((&signature.body, args.collect::<Result<_>>()?))
    }

    /// Calls an operator, or a function of one row.
    pub(super) fn call(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let args = match self.special_call(name, args)? {
            Ok(value) => return Ok(value),
            Err(args) => args,
        };
        let (body, args) = self.resolve(operators::OPERATORS.iter().chain(scalar::FUNCTIONS), name, args)?;
        Ok(body(args))
    }

    pub(super) fn function(&mut self, call: &ast::Function) -> Result<Typed> {
        let name = function_name(&call.name)?;
        if !call.within_group.is_empty() || call.null_treatment.is_some() {
            return Err(Error::unsupported(format_args!("this form of {name}()")));
        }
        let list = match &call.args {
            FunctionArguments::None => None,
            FunctionArguments::List(list) => Some(list),
            FunctionArguments::Subquery(_) => return Err(Error::unsupported(format_args!("{name}() of a query"))),
        };
        if let Some(over) = &call.over {
            return self.window_call(&name, call, list, over);
        }
        if aggregate::is_aggregate(&name) {
            return self.aggregate_call(&name, call, list);
        }
        if window::is_window_function(&name) {
            bail!(WRONG_OBJECT_TYPE, "window function {name} requires an OVER clause");
        }
        let args = list.map_or(&[][..], |list| &list.args);
        let value = match name.as_str() {
            "nextval" | "currval" | "setval" | "lastval" => self.sequence_call(&name, args)?,
            "generate_series" => self.arguments(args).and_then(|args| self.series_in_select_list(args))?,
            _ => self.arguments(args).and_then(|args| self.call(&name, args))?,
        };
        if call.filter.is_some()
            || list.is_some_and(|list| list.duplicate_treatment.is_some() || !list.clauses.is_empty())
        {
            bail!(WRONG_OBJECT_TYPE, "DISTINCT, ORDER BY or FILTER specified, but {name} is not an aggregate function");
        }
        Ok(value)
    }

    /// `*` counts as no argument.
    pub(super) fn arguments(&mut self, args: &[FunctionArg]) -> Result<Vec<Typed>> {
        let bind = |arg: &FunctionArg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(self.expr(expr)),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if args.len() == 1 => None,
            other => Some(Err(Error::unsupported(format_args!("the argument {other}")))),
        };
        args.iter().filter_map(bind).collect()
    }

    /// Casts the arguments of `generate_series` to its start, stop and step.
    pub(super) fn series_arguments(&mut self, mut args: Vec<Typed>) -> Result<Vec<Typed>> {
        use SqlType::{BigInt, Integer, Interval, Timestamp};

        static SERIES: [Signature<()>; 6] = {
            const fn series(parameters: &'static [SqlType]) -> Signature<()> {
                Signature { name: "generate_series", parameters, body: () }
            }
            [
                series(&[Integer, Integer]),
                series(&[Integer, Integer, Integer]),
                series(&[BigInt, BigInt]),
                series(&[BigInt, BigInt, BigInt]),
                series(&[NUMERIC, NUMERIC, NUMERIC]),
                series(&[Timestamp, Timestamp, Interval]),
            ]
        };
        if args.len() == 2 && args.iter().any(|arg| matches!(arg.sql_type, SqlType::Numeric(_))) {
            args.push(Typed::integer(1));
        }
        let mut args = self.resolve(&SERIES, "generate_series", args)?.1;
        if args[0].sql_type == Timestamp {
            return Ok(args);
        }
        args.resize(3, Typed::integer(1));
        let (exprs, sql_type) = self.unify("generate_series", args)?;
        let sql_type = match sql_type {
            SqlType::Numeric(shape) if shape.scale < Numeric::BARE.scale => {
                numeric::exact(shape.whole_digits(), shape.scale)
            }
            other => other,
        };
        Ok(exprs.into_iter().map(|expr| Typed::new(expr, sql_type)).collect())
    }

    fn series_in_select_list(&mut self, args: Vec<Typed>) -> Result<Typed> {
        if let Some(clause) = self.scope().no_windows_in {
            bail!(FEATURE_NOT_SUPPORTED, "set-returning functions are not allowed in {clause}");
        }
        let args = self.series_arguments(args)?;
        let value = self.new_column("generate_series", args[0].sql_type);
        let args: Vec<_> = args.into_iter().map(|arg| arg.expr).collect();
        match self.scope().series.get_or_insert((args.clone(), value)) {
            (first, value) if *first == args => Ok(value.typed()),
            _ => Err(Error::unsupported("more than one set-returning function in a select list")),
        }
    }
}

pub(super) fn function_name(name: &ast::ObjectName) -> Result<String> {
    match &mut name_parts(name)[..] {
        [name] => Ok(std::mem::take(name)),
        [schema, name] if ["pg_catalog", "v_catalog"].contains(&schema.as_str()) => Ok(std::mem::take(name)),
        path => bail!(UNDEFINED_FUNCTION, "function {} does not exist", path.join(".")),
    }
}

pub(super) fn no_such_table_function(name: &str, args: &[Typed]) -> Error {
    match scalar::FUNCTIONS.iter().any(|function| function.name == name) {
        true => Error::unsupported(format_args!("{name}() in FROM")),
        false => no_such_call(name, args),
    }
}
