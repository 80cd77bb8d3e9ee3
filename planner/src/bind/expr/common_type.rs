//! Finds the type that several values have in common, and casts them to it.

use covey_sql::error::{Result, bail};
use covey_sql::types::{NUMERIC, SqlType, without_modifier};
use covey_storage::values::{DisplayScale, Numeric};
use datafusion::logical_expr::Expr;
use datafusion::scalar::ScalarValue;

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

/// The numbers of digits that a numeric has before and after its point.
#[derive(Clone, Copy)]
pub(super) struct Digits {
    pub(super) whole: u8,
    pub(super) scale: u8,
}

impl Digits {
    /// Gives the fewest digits that hold all of these numerics. A constant NULL needs none.
    pub(super) fn to_hold(values: &[Typed]) -> Self {
        let mut digits = Self { whole: 1, scale: 0 };
        for value in values {
            if value.expr.as_literal().is_some_and(ScalarValue::is_null) {
                continue;
            }
            let shape = numeric::shape(value.sql_type);
            digits.whole = digits.whole.max(shape.whole_digits());
            digits.scale = digits.scale.max(shape.scale);
        }
        digits
    }
}

/// Chooses the decimal places with which all of these numerics are shown. Those of a column win
/// over those of a constant, as in `coalesce(price, 0)`.
fn common_display_scale(values: &[Typed]) -> DisplayScale {
    let shape = |value: &Typed| numeric::shape(value.sql_type);
    let variables = values.iter().filter(|value| !value.is_literal());
    let Some(finest) = variables.map(shape).max_by_key(|shape| shape.scale) else {
        let min = values
            .iter()
            .map(shape)
            .map(Numeric::min_display_scale)
            .min();
        return DisplayScale::AtLeast(min.unwrap_or(0));
    };
    match finest.display_scale {
        DisplayScale::Quotient(_) => finest.display_scale,
        _ => DisplayScale::AtLeast(finest.min_display_scale()),
    }
}

/// Gives the type that holds all of these values, which are of one kind but differ in modifiers.
fn covering_type(kind: SqlType, values: &[Typed]) -> SqlType {
    match kind {
        SqlType::Numeric(_) => {
            let digits = Digits::to_hold(values);
            numeric::sized(digits.whole, digits.scale, common_display_scale(values))
        }
        SqlType::Array(element) if matches!(element.sql_type, SqlType::Numeric(_)) => {
            NUMERIC.array()
        }
        _ => without_modifier(kind),
    }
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
            covering_type(kind, &values)
        };
        let exprs = values
            .into_iter()
            .map(|value| self.cast(value, common, Strength::Implicit).expr)
            .collect();
        Ok((exprs, common))
    }
}
