//! Picks one of a call's signatures by PostgreSQL's rules, and casts the arguments for it.

use covey_exec::functions::library::{Builtin, Parameter};
use covey_sql::error::{Result, SqlState};
use covey_sql::types::{SqlType, is_same_kind};
use itertools::Itertools;

use super::{Signature, describe_call, is_operator, no_such_call};
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::{Strength, cast_strength, category, is_preferred};
use crate::bind::expr::coerce::common_type;

/// How well parameters suit the typed arguments: greater is better, and `None` is not at all.
fn suitability(name: &str, parameters: &[SqlType], args: &[Typed]) -> Option<(bool, usize, usize)> {
    let (mut exact, mut preferred) = (0, 0);
    for (&parameter, arg) in parameters
        .iter()
        .zip(args)
        .filter(|(_, arg)| arg.untyped.is_none())
    {
        if is_same_kind(arg.sql_type, parameter) {
            exact += 1;
        } else {
            cast_strength(arg.sql_type, parameter)
                .filter(|&needed| needed == Strength::Implicit)?;
            preferred += usize::from(
                is_preferred(parameter) && category(parameter) == category(arg.sql_type),
            );
        }
    }
    // An untyped operand is first taken to have the type of the other.
    let is_mirrored = is_operator(name)
        && exact == 1
        && args.iter().any(|arg| arg.untyped.is_some())
        && parameters.iter().all_equal();
    (parameters.len() == args.len()).then_some((is_mirrored, exact, preferred))
}

/// An untyped argument is text if it can be. Else all its candidates must be of one category.
fn guess<T>(candidates: &mut Vec<(Vec<SqlType>, T)>, args: &[Typed]) {
    for place in args.iter().positions(|arg| arg.untyped.is_some()) {
        let mut keep_if_any = |test: fn(SqlType) -> bool| {
            if candidates
                .iter()
                .any(|(parameters, _)| test(parameters[place]))
            {
                candidates.retain(|(parameters, _)| test(parameters[place]));
            }
            candidates
                .iter()
                .map(|(parameters, _)| category(parameters[place]))
                .all_equal()
        };
        if keep_if_any(SqlType::is_text) {
            keep_if_any(is_preferred);
        }
    }
}

/// The types that a function's parameters have for these arguments, and that of its elements.
pub(super) fn instantiate(builtin: &Builtin, args: &[Typed]) -> Option<(Vec<SqlType>, SqlType)> {
    let mut parameters = builtin
        .parameters
        .iter()
        .copied()
        .filter(|&parameter| {
            !matches!(
                parameter,
                Parameter::Style
                    | Parameter::ZoneRules
                    | Parameter::Viewpoint
                    | Parameter::ResultType
            )
        })
        .collect_vec();
    if parameters.pop_if(|last| *last == Parameter::Rest).is_some() {
        parameters.resize(args.len().max(parameters.len()), Parameter::Any);
    }
    let mut elements = Vec::new();
    for (parameter, arg) in parameters
        .iter()
        .zip(args)
        .filter(|(_, arg)| arg.untyped.is_none())
    {
        match (parameter, arg.sql_type.element()) {
            (Parameter::Array, element) => elements.push(element?),
            (Parameter::Element, None) => elements.push(arg.sql_type),
            (Parameter::Element | Parameter::Collected, _) => return None,
            _ => {}
        }
    }
    let element = match common_type(elements.iter().copied()).ok()? {
        SqlType::Numeric(_) if !elements.iter().all_equal() => covey_sql::types::NUMERIC,
        common => common,
    };
    let type_of = |(parameter, arg): (&Parameter, &Typed)| match *parameter {
        Parameter::Is(sql_type) => sql_type,
        Parameter::Array => element.array(),
        Parameter::Element => element,
        _ => arg.sql_type,
    };
    (parameters.len() == args.len())
        .then(|| (parameters.iter().zip(args).map(type_of).collect(), element))
}

impl Binder<'_> {
    pub(super) fn resolve<'s, Body>(
        &mut self,
        signatures: impl IntoIterator<Item = &'s Signature<Body>>,
        name: &str,
        args: Vec<Typed>,
    ) -> Result<(&'s Body, Vec<Typed>)> {
        let named = signatures
            .into_iter()
            .filter(|signature| signature.name == name);
        self.choose(
            named.map(|signature| (signature.parameters.to_vec(), &signature.body)),
            name,
            args,
        )
    }

    /// Candidates are listed narrowest first, which settles a tie between typed arguments.
    pub(super) fn choose<T>(
        &mut self,
        candidates: impl Iterator<Item = (Vec<SqlType>, T)>,
        name: &str,
        args: Vec<Typed>,
    ) -> Result<(T, Vec<Typed>)> {
        let rated = candidates
            .filter_map(|candidate| Some((suitability(name, &candidate.0, &args)?, candidate)));
        let mut best = rated
            .max_set_by_key(|(rating, _)| *rating)
            .into_iter()
            .map(|(_, candidate)| candidate)
            .collect_vec();
        guess(&mut best, &args);
        let is_open = |place: usize| {
            !best
                .iter()
                .map(|(parameters, _)| parameters[place])
                .all_equal()
        };
        if args
            .iter()
            .positions(|arg| arg.untyped.is_some())
            .any(is_open)
        {
            let call = describe_call(name, &args);
            let message = if is_operator(name) {
                format!("operator is not unique: {call}")
            } else {
                format!("function {call} is not unique")
            };
            return Err(SqlState::AMBIGUOUS_FUNCTION
                .error(message)
                .with_hint("You might need to add explicit type casts."));
        }
        let (parameters, chosen) = best
            .into_iter()
            .next()
            .ok_or_else(|| no_such_call(name, &args))?;
        Ok((
            chosen,
            args.into_iter()
                .zip(parameters)
                .map(|(arg, parameter)| self.coerce_to_kind(arg, parameter))
                .try_collect()?,
        ))
    }
}
