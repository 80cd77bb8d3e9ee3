//! Gives values the types that their places ask for, and finds the type that several have in common.

use arrow::datatypes::DataType;
use covey_sql::error::{Result, bail};
use covey_sql::types::{SqlType, has_own_key, without_modifier};
use covey_storage::values::{Numeric, Places};
use datafusion::logical_expr::{Expr, cast, lit};

use super::cast::{Strength, cast_strength, category};
use super::{Typed, Untyped, numeric};
use crate::bind::{Binder, Parameters};
use crate::plan::expr::{case, fold};

/// The kind of type that all of these can become, or the first two that do not go together.
pub(in crate::bind) fn common_type(
    types: impl Iterator<Item = SqlType> + Clone,
) -> Result<SqlType, (SqlType, SqlType)> {
    let is_implicit = |from, to| cast_strength(from, to) == Some(Strength::Implicit);
    let wider = |common, next| {
        if is_implicit(common, next) && !is_implicit(next, common) {
            next
        } else {
            common
        }
    };
    let (first, common) = (
        types.clone().next().unwrap_or(SqlType::Text),
        types.clone().reduce(wider).unwrap_or(SqlType::Text),
    );
    match types
        .into_iter()
        .find(|&each| category(each) != category(first) || !is_implicit(each, common))
    {
        Some(odd) => Err((first, odd)),
        None => Ok(common),
    }
}

fn common_kind(values: &[Typed]) -> Result<SqlType, (SqlType, SqlType)> {
    common_type(
        values
            .iter()
            .filter(|value| value.untyped.is_none())
            .map(|value| value.sql_type),
    )
}

/// The kind of type in which an operator compares these values. It is not always their common type.
pub(super) fn comparison_kind(operator: &str, values: &[Typed]) -> Result<SqlType> {
    let has = |test: fn(SqlType) -> bool| {
        values
            .iter()
            .any(|value| value.untyped.is_none() && test(value.sql_type))
    };
    let kind = match common_kind(values) {
        Ok(SqlType::Real) if has(|other| other != SqlType::Real) => SqlType::Double,
        // A constant is cut short as the other side's values are.
        Ok(SqlType::Name) if !has(|other| other != SqlType::Name) => SqlType::Name,
        Ok(SqlType::Letter) if !has(|other| other != SqlType::Letter) => SqlType::Letter,
        Ok(kind)
            if kind.is_text() && has(|other| matches!(other, SqlType::Text | SqlType::Name)) =>
        {
            SqlType::Text
        }
        Ok(kind) if kind.is_text() && has(|other| matches!(other, SqlType::Char(_))) => {
            SqlType::Char(None)
        }
        Ok(kind) if kind.is_text() => SqlType::Text,
        Ok(SqlType::Json) => {
            return Err(crate::bind::calls::no_such_operator(&format!(
                "json {operator} json"
            )));
        }
        Ok(kind) => kind,
        Err((one, other)) => {
            return Err(crate::bind::calls::no_such_operator(&format!(
                "{} {operator} {}",
                one.name(),
                other.name()
            )));
        }
    };
    Ok(kind)
}

/// The whole digits and the scale that hold all of these numerics.
fn widest(values: &[Typed]) -> (u8, u8) {
    let shapes = values.iter().filter(|value| {
        !value
            .expr
            .as_literal()
            .is_some_and(|literal| literal.is_null())
    });
    shapes
        .map(|value| numeric::shape(value.sql_type))
        .fold((1, 0), |(whole, scale), next| {
            (whole.max(next.whole_digits()), scale.max(next.scale))
        })
}

impl Binder<'_> {
    /// Gives an untyped value the kind of `target`.
    fn settle(&mut self, value: Typed, target: SqlType) -> Result<Typed> {
        let target = without_modifier(target);
        Ok(match value.untyped {
            None => value,
            Some(Untyped::Null) => Typed::null(target),
            Some(Untyped::Literal(written)) if let SqlType::Reg(registry) = target => {
                self.read_registered(&written, registry)?
            }
            Some(Untyped::Literal(written)) if let Some(SqlType::Reg(_)) = target.element() => {
                self.registered_array(Typed::text(written.text), target)
            }
            Some(Untyped::Literal(written)) => self.read_literal(&written, target)?,
            Some(Untyped::Parameter(position)) => {
                if let Parameters::Described(types) = &mut self.parameters {
                    types[position].get_or_insert(if matches!(target, SqlType::Reg(_)) {
                        SqlType::Text
                    } else {
                        target
                    });
                }
                Typed::null(target)
            }
        })
    }

    /// `None` if no cast of this strength exists.
    pub(in crate::bind) fn coerce(
        &mut self,
        value: Typed,
        target: SqlType,
        strength: Strength,
    ) -> Result<Option<Typed>> {
        let value = match (&value.untyped, target) {
            // Read at the target's scale, since it may have more digits than a numeric holds.
            (
                Some(Untyped::Literal(written)),
                SqlType::Numeric(Numeric {
                    places: Places::Declared,
                    ..
                })
                | SqlType::Interval(_),
            ) => self.read_literal(written, target)?,
            _ => self.settle(value, target)?,
        };
        let is_allowed =
            cast_strength(value.sql_type, target).is_some_and(|needed| needed <= strength);
        Ok(is_allowed.then(|| self.cast(value, target, strength)))
    }

    /// An implicit cast that is known to exist.
    pub(in crate::bind) fn coerce_to_kind(
        &mut self,
        value: Typed,
        target: SqlType,
    ) -> Result<Typed> {
        self.settle(value, target)
            .map(|value| self.cast_to_kind(value, target))
    }

    pub(in crate::bind) fn explicit_cast(
        &mut self,
        value: Typed,
        target: SqlType,
    ) -> Result<Typed> {
        let source = value.sql_type;
        if target == SqlType::Numeric(Numeric::BARE)
            && (value.untyped.is_some() || source.is_number())
        {
            let value = self.coerce_to_kind(value, target)?;
            return Ok(value.clone().labelled(without_modifier(value.sql_type)));
        }
        match self.coerce(value, target, Strength::Explicit)? {
            Some(cast) => Ok(cast),
            None => bail!(
                CANNOT_COERCE,
                "cannot cast type {} to {}",
                source.name(),
                target.name()
            ),
        }
    }

    /// The value of a clause that needs a type, such as `WHERE` or `LIMIT`.
    pub(in crate::bind) fn argument_of(
        &mut self,
        clause: &str,
        value: Typed,
        target: SqlType,
    ) -> Result<Expr> {
        let source = value.type_name();
        match self.coerce(value, target, Strength::Assignment)? {
            Some(value) => Ok(value.expr),
            None => bail!(
                DATATYPE_MISMATCH,
                "argument of {clause} must be type {target}, not type {source}"
            ),
        }
    }

    /// Gives one type to the results of a `CASE`, the rows of a `UNION`, and the like.
    pub(in crate::bind) fn unify(
        &mut self,
        construct: &str,
        values: Vec<Typed>,
    ) -> Result<(Vec<Expr>, SqlType)> {
        let kind = match common_kind(&values) {
            Ok(kind) => kind,
            Err((one, other)) => {
                bail!(
                    DATATYPE_MISMATCH,
                    "{construct} types {} and {} cannot be matched",
                    one.name(),
                    other.name()
                )
            }
        };
        let is_uniform = values
            .iter()
            .all(|value| value.sql_type == kind && value.untyped.is_none());
        let values: Vec<_> = values
            .into_iter()
            .map(|value| self.coerce_to_kind(value, kind))
            .collect::<Result<_>>()?;
        let common = match kind {
            _ if is_uniform => kind,
            SqlType::Numeric(_) => {
                // One scale must show them all. A column's wins over a constant's, as in `coalesce(price, 0)`.
                let (constants, others): (Vec<_>, Vec<_>) =
                    values.iter().partition(|value| value.is_literal());
                let shown = |value: &&Typed| numeric::shape(value.sql_type);
                let places = match others.iter().map(shown).max_by_key(|shape| shape.scale) {
                    Some(Numeric {
                        places: quotient @ Places::Quotient(_),
                        ..
                    }) => quotient,
                    Some(shape) => Places::AtLeast(shape.least_places()),
                    None => Places::AtLeast(
                        constants
                            .iter()
                            .map(shown)
                            .map(Numeric::least_places)
                            .min()
                            .unwrap_or(0),
                    ),
                };
                let (whole_digits, scale) = widest(&values);
                numeric::sized(whole_digits, scale, places)
            }
            SqlType::Array(element) if matches!(element.0, SqlType::Numeric(_)) => {
                covey_sql::types::NUMERIC.array()
            }
            _ => without_modifier(kind),
        };
        Ok((
            values
                .into_iter()
                .map(|value| self.cast(value, common, Strength::Implicit).expr)
                .collect(),
            common,
        ))
    }

    /// Keys of one type for comparing the first value with each of the others.
    pub(in crate::bind) fn comparable(
        &mut self,
        operator: &str,
        values: Vec<Typed>,
    ) -> Result<Vec<Expr>> {
        let kind = comparison_kind(operator, &values)?;
        let values: Vec<_> = values
            .into_iter()
            .map(|value| self.settle(value, kind))
            .collect::<Result<_>>()?;
        if let Some(keys) = self.in_type_of_only_variable(&values, kind) {
            return Ok(keys);
        }
        let kind = if matches!(kind, SqlType::Reg(_)) {
            SqlType::Oid
        } else {
            kind
        };
        let values: Vec<_> = values
            .into_iter()
            .map(|value| self.cast_to_kind(value, kind))
            .collect();
        let (whole_digits, scale) = widest(&values);
        let key = |value: Typed| match kind {
            SqlType::Numeric(_) if whole_digits + scale > Numeric::MAX_DIGITS => fold(cast(
                value.expr,
                DataType::Decimal256(2 * Numeric::MAX_DIGITS, scale.cast_signed()),
            )),
            SqlType::Numeric(_) => value.widen(numeric::exact(whole_digits, scale)).expr,
            _ if has_own_key(kind) => value.key(),
            _ => value.expr,
        };
        Ok(values.into_iter().map(key).collect())
    }

    /// If all values but one are constants that its type holds exactly, casts those and not it.
    /// A bare column is faster to compare, and its bounds can rule out containers.
    fn in_type_of_only_variable(&self, values: &[Typed], kind: SqlType) -> Option<Vec<Expr>> {
        let variable =
            itertools::Itertools::exactly_one(values.iter().filter(|value| !value.is_literal()))
                .ok()?;
        if !(kind.is_integer()
            || matches!(
                kind,
                SqlType::Numeric(_) | SqlType::Timestamp(_) | SqlType::TimestampTz(_)
            ))
        {
            return None;
        }
        let narrow = |value: &Typed| {
            let narrowed = self.cast(value.clone(), variable.sql_type, Strength::Explicit);
            let is_exact = || {
                self.cast(narrowed.clone(), value.sql_type, Strength::Explicit)
                    .expr
                    == value.expr
            };
            (!value.is_literal() || narrowed.is_literal() && is_exact()).then_some(narrowed.expr)
        };
        values.iter().map(narrow).collect()
    }
}

/// `value` where `condition` is true, and NULL elsewhere.
pub(in crate::bind) fn only_if(condition: Expr, value: Typed) -> Typed {
    match condition {
        always if always == lit(true) => value,
        condition => Typed::new(
            case(
                vec![(condition, value.expr)],
                Typed::null(value.sql_type).expr,
            ),
            value.sql_type,
        ),
    }
}
