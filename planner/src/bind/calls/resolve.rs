//! Picks one of a call's signatures by PostgreSQL's rules.

use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::{SqlType, is_same_kind};
use itertools::Itertools;

use super::{Signature, describe_call, is_operator, no_such_call};
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::{Strength, cast_strength, category, is_preferred};

/// The types of a signature's parameters, and what is to be called if it is picked.
type Candidate<T> = (Vec<SqlType>, T);

/// Says how well parameters suit the typed arguments. The fields are compared in their order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    /// Whether an operator's untyped operand would have the type of the other operand.
    is_mirrored: bool,
    exact_count: usize,
    /// The number of arguments that would be cast to the preferred type of their category.
    preferred_count: usize,
}

/// Gives `None` if the arguments cannot be cast implicitly to the parameters.
fn score(name: &str, parameters: &[SqlType], args: &[Typed]) -> Option<Score> {
    if parameters.len() != args.len() {
        return None;
    }
    let mut score = Score::default();
    let mut has_untyped = false;
    for (&parameter, arg) in parameters.iter().zip(args) {
        if arg.untyped.is_some() {
            has_untyped = true;
        } else if is_same_kind(arg.sql_type, parameter) {
            score.exact_count += 1;
        } else if cast_strength(arg.sql_type, parameter) != Some(Strength::Implicit) {
            return None;
        } else if is_preferred(parameter) && category(parameter) == category(arg.sql_type) {
            score.preferred_count += 1;
        }
    }
    score.is_mirrored =
        is_operator(name) && has_untyped && score.exact_count == 1 && parameters.iter().all_equal();
    Some(score)
}

/// Lists the types that the candidates have for one parameter.
fn types_at<T>(candidates: &[Candidate<T>], position: usize) -> impl Iterator<Item = SqlType> {
    candidates.iter().map(move |(types, _)| types[position])
}

/// Keeps the candidates whose parameter passes the test, unless none does.
fn prefer<T>(candidates: &mut Vec<Candidate<T>>, position: usize, test: fn(SqlType) -> bool) {
    if types_at(candidates, position).any(test) {
        candidates.retain(|(types, _)| test(types[position]));
    }
}

/// Picks the candidate for these arguments. The narrowest come first, which settles a tie between
/// typed arguments.
pub(super) fn best_candidate<T>(
    candidates: impl IntoIterator<Item = Candidate<T>>,
    name: &str,
    args: &[Typed],
) -> Result<Candidate<T>> {
    let mut best = Vec::new();
    let mut best_score = Score::default();
    for (types, body) in candidates {
        let Some(score) = score(name, &types, args) else {
            continue;
        };
        if score > best_score {
            best.clear();
            best_score = score;
        }
        if score == best_score {
            best.push((types, body));
        }
    }
    // An untyped argument is text if it can be. Otherwise it has the preferred type of its
    // category, if all the candidates agree on the category.
    let untyped_positions = args.iter().positions(|arg| arg.untyped.is_some());
    for position in untyped_positions.clone() {
        prefer(&mut best, position, SqlType::is_text);
        if types_at(&best, position).map(category).all_equal() {
            prefer(&mut best, position, is_preferred);
        }
    }
    for position in untyped_positions {
        if !types_at(&best, position).all_equal() {
            return Err(ambiguous_call(name, args));
        }
    }
    let first = best.into_iter().next();
    first.ok_or_else(|| no_such_call(name, args))
}

fn ambiguous_call(name: &str, args: &[Typed]) -> Error {
    let call = describe_call(name, args);
    let message = if is_operator(name) {
        format!("operator is not unique: {call}")
    } else {
        format!("function {call} is not unique")
    };
    SqlState::AMBIGUOUS_FUNCTION
        .error(message)
        .with_hint("You might need to add explicit type casts.")
}

impl Binder<'_> {
    /// Picks among the aggregates that have this name, and casts the arguments for the one picked.
    pub(super) fn resolve<'s, Body>(
        &mut self,
        signatures: impl IntoIterator<Item = &'s Signature<Body>>,
        name: &str,
        args: Vec<Typed>,
    ) -> Result<(&'s Body, Vec<Typed>)> {
        let candidates = signatures
            .into_iter()
            .filter(|signature| signature.name == name)
            .map(|signature| (signature.parameters.to_vec(), &signature.body));
        self.choose(candidates, name, args)
    }

    /// Picks the best candidate, and casts the arguments for it.
    pub(super) fn choose<T>(
        &mut self,
        candidates: impl Iterator<Item = Candidate<T>>,
        name: &str,
        args: Vec<Typed>,
    ) -> Result<(T, Vec<Typed>)> {
        let (types, chosen) = best_candidate(candidates, name, &args)?;
        let mut cast_args = Vec::with_capacity(args.len());
        for (arg, sql_type) in args.into_iter().zip(types) {
            cast_args.push(self.coerce_to_kind(arg, sql_type)?);
        }
        Ok((chosen, cast_args))
    }
}
