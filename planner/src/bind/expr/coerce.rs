//! Casts, written or implied, and the type that several values have in common.

use arrow::datatypes::DataType;
use covey_storage::values::{Numeric, Places};
use datafusion::functions::string::rtrim;
use datafusion::logical_expr::{Expr, cast, lit};

use super::{Typed, Untyped, numeric};
use crate::bind::{Binder, Parameters};
use crate::error::{Result, bail};
use crate::functions::{cast as casts, text as texts};
use crate::plan::expr::{case, fold, text};
use crate::types::{SqlType, is_same_kind, parse_value, without_modifier};

/// Where a cast may happen unasked. Each allows more than the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(in crate::bind) enum Strength {
    Implicit,
    Assignment,
    Explicit,
}

/// Within a category, a type is cast implicitly to those of higher rank.
fn category_and_rank(sql_type: SqlType) -> (char, u8) {
    match sql_type {
        SqlType::Boolean => ('B', 0),
        SqlType::SmallInt => ('N', 0),
        SqlType::Integer => ('N', 1),
        SqlType::BigInt => ('N', 2),
        SqlType::Numeric(_) => ('N', 3),
        SqlType::Real => ('N', 4),
        SqlType::Double => ('N', 5),
        SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_) => ('S', 0),
        SqlType::Date => ('D', 0),
        SqlType::Timestamp => ('D', 1),
        SqlType::Interval => ('T', 0),
    }
}

/// The least that a cast between these types needs, if there is one.
pub(in crate::bind) fn cast_strength(from: SqlType, to: SqlType) -> Option<Strength> {
    let ((from_category, from_rank), (to_category, to_rank)) = (category_and_rank(from), category_and_rank(to));
    match (from, to) {
        _ if from_category == to_category => {
            Some(if from_rank <= to_rank { Strength::Implicit } else { Strength::Assignment })
        }
        _ if to.is_text() => Some(Strength::Assignment),
        _ if from.is_text() => Some(Strength::Explicit),
        (SqlType::Integer, SqlType::Boolean) | (SqlType::Boolean, SqlType::Integer) => Some(Strength::Explicit),
        _ => None,
    }
}

fn with_type(kernel: &'static crate::functions::Kernel, value: Typed, argument: SqlType, result: SqlType) -> Typed {
    Typed::new(kernel.call(vec![value.expr, casts::type_argument(argument)], result.arrow()), result)
}

/// A value's text as it is output, which for `char(n)` has the padding.
pub(in crate::bind) fn output_text(value: Typed) -> Typed {
    match value.sql_type {
        SqlType::Text | SqlType::Varchar(_) | SqlType::Char(None) => value.labelled(SqlType::Text),
        source => with_type(&casts::TO_TEXT, value, source, SqlType::Text),
    }
}

/// Converts a typed value to exactly `target`. There must be such a cast.
pub(in crate::bind) fn convert(value: Typed, target: SqlType, strength: Strength) -> Typed {
    let source = value.sql_type;
    match (source, target) {
        _ if source == target => value.labelled(target),
        _ if target.is_text() => to_text(value, target, strength),
        _ if source.is_text() => with_type(&casts::FROM_TEXT, value, target, target),
        (SqlType::Boolean, _) | (_, SqlType::Boolean) => value.widen(target),
        (SqlType::SmallInt | SqlType::Integer | SqlType::BigInt | SqlType::Numeric(_), SqlType::Numeric(to)) => {
            let from = numeric::shape(source);
            if from.whole_digits() <= to.whole_digits() && from.scale <= to.scale {
                return value.widen(target);
            }
            let must_keep_digits =
                strength == Strength::Assignment && to.places != Places::Declared && from.least_places() > to.scale;
            Typed::kernel(if must_keep_digits { &casts::RESCALE_EXACTLY } else { &casts::CONVERT }, [value], target)
        }
        _ if (source.is_integer() || source.is_float())
            && cast_strength(source, target) == Some(Strength::Implicit) =>
        {
            value.widen(target)
        }
        _ => Typed::kernel(&casts::CONVERT, [value], target),
    }
}

fn to_text(value: Typed, target: SqlType, strength: Strength) -> Typed {
    let source = value.sql_type;
    let value = match source {
        SqlType::Boolean => {
            let branches = vec![(value.expr.clone(), text("true")), (fold(!value.expr), text("false"))];
            Typed::new(case(branches, Typed::null(SqlType::Text).expr), SqlType::Text)
        }
        _ if source.is_text() => value,
        _ => output_text(value),
    };
    match target {
        SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) if strength == Strength::Explicit => {
            let cut = Typed::kernel(
                &texts::SUBSTRING,
                [value, Typed::integer(1), Typed::integer(length.cast_signed())],
                SqlType::Text,
            );
            to_text(cut, without_modifier(target), strength).labelled(target)
        }
        SqlType::Varchar(Some(_)) | SqlType::Char(Some(_)) => with_type(&casts::FIT_LENGTH, value, target, target),
        SqlType::Char(None) if !matches!(source, SqlType::Char(_)) => {
            Typed::fusion(rtrim(), [value, Typed::text(" ")], target)
        }
        _ => value.labelled(target),
    }
}

/// Converts to the kind of `target`, whatever its modifier. A number keeps the digits that it has.
pub(in crate::bind) fn convert_to_kind(value: Typed, target: SqlType, strength: Strength) -> Typed {
    match (target, value.expr.as_literal().and_then(|literal| literal.to_string().parse::<i64>().ok())) {
        _ if is_same_kind(value.sql_type, target) => value,
        (SqlType::Numeric(_), Some(whole)) if value.sql_type.is_integer() => {
            value.widen(numeric::exact(whole.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1, 0))
        }
        (SqlType::Numeric(_), _) => convert(value.clone(), SqlType::Numeric(numeric::shape(value.sql_type)), strength),
        _ => convert(value, without_modifier(target), strength),
    }
}

/// The kind of type that all the typed values can become, or the first two that do not go together.
fn common_kind(values: &[Typed]) -> Result<SqlType, (SqlType, SqlType)> {
    let mut types = values.iter().filter(|value| value.untyped.is_none()).map(|value| value.sql_type);
    let first = types.next().unwrap_or(SqlType::Text);
    types.try_fold(first, |common, next| match (category_and_rank(common), category_and_rank(next)) {
        ((category, _), (other, _)) if category != other => Err((common, next)),
        ((_, rank), (_, other)) => Ok(if other > rank { next } else { common }),
    })
}

/// The whole digits and the scale that hold all of these numerics.
fn widest(values: &[Typed]) -> (u8, u8) {
    let shapes = values.iter().filter(|value| !value.expr.as_literal().is_some_and(|literal| literal.is_null()));
    shapes
        .map(|value| numeric::shape(value.sql_type))
        .fold((1, 0), |(whole, scale), next| (whole.max(next.whole_digits()), scale.max(next.scale)))
}

impl Binder<'_> {
    /// Gives an untyped value the kind of `target`.
    fn settle(&mut self, value: Typed, target: SqlType) -> Result<Typed> {
        let target = without_modifier(target);
        Ok(match value.untyped {
            None => value,
            Some(Untyped::Null) => Typed::null(target),
            Some(Untyped::Literal(written)) => parse_value(&written, target)?.into(),
            Some(Untyped::Parameter(position)) => {
                if let Parameters::Described(types) = &mut self.parameters {
                    types[position].get_or_insert(target);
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
            (Some(Untyped::Literal(written)), SqlType::Numeric(Numeric { places: Places::Declared, .. })) => {
                parse_value(written, target)?.into()
            }
            _ => self.settle(value, target)?,
        };
        let is_allowed = cast_strength(value.sql_type, target).is_some_and(|needed| needed <= strength);
        Ok(is_allowed.then(|| convert(value, target, strength)))
    }

    /// An implicit cast that is known to exist.
    pub(in crate::bind) fn coerce_to_kind(&mut self, value: Typed, target: SqlType) -> Result<Typed> {
        Ok(convert_to_kind(self.settle(value, target)?, target, Strength::Implicit))
    }

    pub(in crate::bind) fn explicit_cast(&mut self, value: Typed, target: SqlType) -> Result<Typed> {
        let source = value.sql_type;
        if target == SqlType::Numeric(Numeric::BARE) && (value.untyped.is_some() || source.is_number()) {
            let value = self.coerce_to_kind(value, target)?;
            return Ok(value.clone().labelled(without_modifier(value.sql_type)));
        }
        match self.coerce(value, target, Strength::Explicit)? {
            Some(cast) => Ok(cast),
            None => bail!(CANNOT_COERCE, "cannot cast type {} to {}", source.name(), target.name()),
        }
    }

    /// The value of a clause that needs a type, such as `WHERE` or `LIMIT`.
    pub(in crate::bind) fn argument_of(&mut self, clause: &str, value: Typed, target: SqlType) -> Result<Expr> {
        let source = value.type_name();
        match self.coerce(value, target, Strength::Assignment)? {
            Some(value) => Ok(value.expr),
            None => bail!(DATATYPE_MISMATCH, "argument of {clause} must be type {target}, not type {source}"),
        }
    }

    /// Gives one type to the results of a `CASE`, the rows of a `UNION`, and the like.
    pub(in crate::bind) fn unify(&mut self, construct: &str, values: Vec<Typed>) -> Result<(Vec<Expr>, SqlType)> {
        let kind = match common_kind(&values) {
            Ok(kind) => kind,
            Err((one, other)) => {
                bail!(DATATYPE_MISMATCH, "{construct} types {} and {} cannot be matched", one.name(), other.name())
            }
        };
        let is_uniform = values.iter().all(|value| value.sql_type == kind && value.untyped.is_none());
        let values: Vec<_> = values.into_iter().map(|value| self.coerce_to_kind(value, kind)).collect::<Result<_>>()?;
        let common = match kind {
            _ if is_uniform => kind,
            SqlType::Numeric(_) => {
                // One scale must show them all. A column's wins over a constant's, as in `coalesce(price, 0)`.
                let (constants, others): (Vec<_>, Vec<_>) = values.iter().partition(|value| value.is_literal());
                let shown = |value: &&Typed| numeric::shape(value.sql_type);
                let places = match others.iter().map(shown).max_by_key(|shape| shape.scale) {
                    Some(Numeric { places: quotient @ Places::Quotient(_), .. }) => quotient,
                    Some(shape) => Places::AtLeast(shape.least_places()),
                    None => Places::AtLeast(constants.iter().map(shown).map(Numeric::least_places).min().unwrap_or(0)),
                };
                let (whole_digits, scale) = widest(&values);
                numeric::sized(whole_digits, scale, places)
            }
            _ => without_modifier(kind),
        };
        Ok((values.into_iter().map(|value| convert(value, common, Strength::Implicit).expr).collect(), common))
    }

    /// Keys of one type for comparing the first value with each of the others.
    pub(in crate::bind) fn comparable(&mut self, operator: &str, values: Vec<Typed>) -> Result<Vec<Expr>> {
        let has =
            |test: fn(SqlType) -> bool| values.iter().any(|value| value.untyped.is_none() && test(value.sql_type));
        let kind = match common_kind(&values) {
            Ok(SqlType::Real) if has(|other| other != SqlType::Real) => SqlType::Double,
            Ok(kind) if kind.is_text() && has(|other| other == SqlType::Text) => SqlType::Text,
            Ok(kind) if kind.is_text() && has(|other| matches!(other, SqlType::Char(_))) => SqlType::Char(None),
            Ok(kind) if kind.is_text() => SqlType::Text,
            Ok(kind) => kind,
            Err((one, other)) => {
                return Err(crate::bind::calls::no_such_operator(&format!(
                    "{} {operator} {}",
                    one.name(),
                    other.name()
                )));
            }
        };
        let values: Vec<_> = values.into_iter().map(|value| self.settle(value, kind)).collect::<Result<_>>()?;
        if let Some(keys) = in_type_of_only_variable(&values, kind) {
            return Ok(keys);
        }
        let values: Vec<_> = values.into_iter().map(|value| convert_to_kind(value, kind, Strength::Implicit)).collect();
        let (whole_digits, scale) = widest(&values);
        let key = |value: Typed| match kind {
            SqlType::Numeric(_) if whole_digits + scale > Numeric::MAX_DIGITS => {
                fold(cast(value.expr, DataType::Decimal256(2 * Numeric::MAX_DIGITS, scale.cast_signed())))
            }
            SqlType::Numeric(_) => value.widen(numeric::exact(whole_digits, scale)).expr,
            SqlType::Interval => value.key(),
            _ => value.expr,
        };
        Ok(values.into_iter().map(key).collect())
    }
}

/// If all values but one are constants that its type holds exactly, casts those and not it.
/// A bare column is faster to compare, and its bounds can rule out containers.
fn in_type_of_only_variable(values: &[Typed], kind: SqlType) -> Option<Vec<Expr>> {
    let variable = itertools::Itertools::exactly_one(values.iter().filter(|value| !value.is_literal())).ok()?;
    if !(kind.is_integer() || matches!(kind, SqlType::Numeric(_) | SqlType::Timestamp)) {
        return None;
    }
    let narrow = |value: &Typed| {
        let narrowed = convert(value.clone(), variable.sql_type, Strength::Explicit);
        let is_exact = || convert(narrowed.clone(), value.sql_type, Strength::Explicit).expr == value.expr;
        (!value.is_literal() || narrowed.is_literal() && is_exact()).then_some(narrowed.expr)
    };
    values.iter().map(narrow).collect()
}

/// `value` where `condition` is true, and NULL elsewhere.
pub(in crate::bind) fn only_if(condition: Expr, value: Typed) -> Typed {
    match condition {
        always if always == lit(true) => value,
        condition => Typed::new(case(vec![(condition, value.expr)], Typed::null(value.sql_type).expr), value.sql_type),
    }
}
