//! Finds the type that several values have in common, and casts them to it.

use covey_sql::error::{Result, bail};
use covey_sql::types::record::{covering, rows_in};
use covey_sql::types::{NUMERIC, SqlType, without_modifier};
use covey_storage::values::{FixedPoint, Numeric};
use datafusion::logical_expr::Expr;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::cast::{Strength, cast_strength, category};
use super::{Typed, numeric};
use crate::bind::Binder;

/// The first type of a list, and the first other one that does not go with the rest.
pub(in crate::bind) struct Mismatch {
    pub(super) first: SqlType,
    pub(super) other: SqlType,
}

fn is_implicit(from: SqlType, to: SqlType) -> bool {
    cast_strength(from, to) == Some(Strength::Implicit)
}

/// Gives the kind of type that all of these can become. With no types at all, that is text.
pub(in crate::bind) fn common_type(
    types: impl Iterator<Item = SqlType> + Clone,
) -> Result<SqlType, Mismatch> {
    let Some(first) = types.clone().next() else {
        return Ok(SqlType::Text);
    };
    let mut common = first;
    for next in types.clone() {
        if is_implicit(common, next) && !is_implicit(next, common) {
            common = next;
        }
    }
    for other in types {
        if category(other) != category(first) || !is_implicit(other, common) {
            return Err(Mismatch { first, other });
        }
    }
    Ok(common)
}

/// Gives the common type of those values that have a type.
pub(super) fn common_kind(values: &[Typed]) -> Result<SqlType, Mismatch> {
    let typed = values.iter().filter(|value| value.untyped.is_none());
    common_type(typed.map(|value| value.sql_type))
}

/// Lists the digits of those numerics that are not a constant NULL. Gives `None` if one of them is
/// variable.
fn fixed_points(values: &[Typed]) -> Option<Vec<FixedPoint>> {
    let is_null = |value: &Typed| value.expr.as_literal().is_some_and(ScalarValue::is_null);
    let others = values.iter().filter(|value| !is_null(value));
    others.map(|value| numeric::shape(value.sql_type)).collect()
}

/// Gives the narrowest type that holds the values of all these numerics, if not their scales.
pub(super) fn numeric_holding(values: &[Typed]) -> SqlType {
    let Some(all) = fixed_points(values) else {
        return NUMERIC;
    };
    let whole_digits = all.iter().map(|digits| digits.whole_digits()).max();
    let scale = all.iter().map(|digits| digits.scale).max();
    SqlType::Numeric(Numeric::computed(
        whole_digits.unwrap_or(1).into(),
        scale.unwrap_or(0).into(),
    ))
}

fn have_one_scale(values: &[Typed]) -> bool {
    fixed_points(values).is_some_and(|all| all.iter().map(|digits| digits.scale).all_equal())
}

/// Gives the type that holds all of these values, which are of one kind but differ in modifiers.
fn covering_type(kind: SqlType, values: &[Typed]) -> Result<SqlType> {
    Ok(match kind {
        _ if rows_in(kind).is_some() => covering(values.iter().map(|value| value.sql_type))?,
        SqlType::Numeric(_) if have_one_scale(values) => numeric_holding(values),
        SqlType::Numeric(_) => NUMERIC,
        _ => without_modifier(kind),
    })
}

impl Binder<'_> {
    /// Gives one type to the results of a `CASE`, the rows of a `UNION`, and the like.
    pub(in crate::bind) fn unify(
        &mut self,
        construct: &str,
        values: Vec<Typed>,
    ) -> Result<(Vec<Expr>, SqlType)> {
        let kind = match common_kind(&values) {
            Ok(kind) => kind,
            Err(Mismatch { first, other }) => bail!(
                DATATYPE_MISMATCH,
                "{construct} types {} and {} cannot be matched",
                first.name(),
                other.name()
            ),
        };
        let is_uniform = values
            .iter()
            .all(|value| value.sql_type == kind && value.untyped.is_none());
        let values: Vec<_> = values
            .into_iter()
            .map(|value| self.coerce_to_kind(value, kind))
            .collect::<Result<_>>()?;
        let common = if is_uniform {
            kind
        } else {
            covering_type(kind, &values)?
        };
        let exprs = values
            .into_iter()
            .map(|value| self.cast(value, common, Strength::Implicit).expr)
            .collect();
        Ok((exprs, common))
    }
}
