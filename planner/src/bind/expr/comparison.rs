//! Compares values and rows, in the type that PostgreSQL's operators would compare them in.

use covey_sql::ast;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::{SqlType, needs_sort_key};
use datafusion::logical_expr::{Expr, Operator, binary_expr};
use itertools::Itertools;

use super::Typed;
use super::cast::{Strength, convert};
use super::common_type::{Mismatch, common_kind, numeric_holding};
use crate::bind::Binder;
use crate::plan::expr::{all, any, fold};

/// Gives the comparison that an operator's symbol stands for, if it is one.
pub(super) fn comparison(operator: &str) -> Option<Operator> {
    Some(match operator {
        "=" => Operator::Eq,
        "<>" => Operator::NotEq,
        "<" => Operator::Lt,
        "<=" => Operator::LtEq,
        ">" => Operator::Gt,
        ">=" => Operator::GtEq,
        _ => return None,
    })
}

/// Makes the error for a use of an operator, which is described as in `json = json`.
pub(in crate::bind) fn no_such_operator(call: &str) -> Error {
    SqlState::UNDEFINED_FUNCTION
        .error(format!("operator does not exist: {call}"))
        .with_hint("You might need to add explicit type casts.")
}

/// Gives the kind of type in which an operator compares these values. It is not always their
/// common type.
pub(super) fn comparison_kind(operator: &str, values: &[Typed]) -> Result<SqlType> {
    let common = match common_kind(values) {
        Ok(common) => common,
        Err(Mismatch { first, other }) => {
            let call = format!("{} {operator} {}", first.name(), other.name());
            return Err(no_such_operator(&call));
        }
    };
    let types = || {
        let typed = values.iter().filter(|value| value.untyped.is_none());
        typed.map(|value| value.sql_type)
    };
    let is_uniform = types().all(|sql_type| sql_type == common);
    Ok(match common {
        SqlType::Real if !is_uniform => SqlType::Double,
        // A constant is cut short as the other side's values are.
        SqlType::Name | SqlType::Letter if is_uniform => common,
        SqlType::Json | SqlType::JsonPath => {
            return Err(no_such_operator(&format!("{common} {operator} {common}")));
        }
        _ if common.is_text() => {
            let has_text =
                types().any(|sql_type| matches!(sql_type, SqlType::Text | SqlType::Name));
            let has_padded = types().any(|sql_type| matches!(sql_type, SqlType::Char(_)));
            if has_padded && !has_text {
                SqlType::Char(None)
            } else {
                SqlType::Text
            }
        }
        _ => common,
    })
}

/// The two sides of a comparison, as keys of one type.
pub(in crate::bind) struct KeyPair {
    pub(in crate::bind) left: Expr,
    pub(in crate::bind) right: Expr,
}

impl KeyPair {
    fn compare(&self, operator: Operator) -> Expr {
        fold(binary_expr(self.left.clone(), operator, self.right.clone()))
    }
}

/// Compares two rows by `<`, `<=`, `>` or `>=`. The first pair that differs decides.
fn lexicographic(earlier: &[KeyPair], last: &KeyPair, operator: Operator) -> Expr {
    let strict = match operator {
        Operator::Lt | Operator::LtEq => Operator::Lt,
        _ => Operator::Gt,
    };
    let mut outcome = last.compare(operator);
    for pair in earlier.iter().rev() {
        let is_decided_later = pair.compare(Operator::Eq).and(outcome);
        outcome = pair.compare(strict).or(is_decided_later);
    }
    outcome
}

/// Makes the key by which a value is compared with others. For numerics, `kind` holds them all.
fn comparison_key(value: Typed, kind: SqlType) -> Expr {
    match kind {
        _ if kind.is_variable_numeric() => value.numeric_key(),
        SqlType::Numeric(_) => convert(value, kind).expr,
        _ if needs_sort_key(kind) => value.key(),
        _ => value.expr,
    }
}

impl Binder<'_> {
    pub(super) fn compare(
        &mut self,
        left: &ast::Expr,
        operator: Operator,
        right: &ast::Expr,
    ) -> Result<Typed> {
        let outcome = match (left, right) {
            (ast::Expr::Row(left), ast::Expr::Row(right)) => {
                let left = self.members(left)?;
                let right = self.members(right)?;
                self.compare_rows(left, operator, right)?
            }
            (ast::Expr::Row(left), ast::Expr::Subquery(query)) => {
                let right = self.row_subquery(query, left.len())?;
                let left = self.members(left)?;
                self.compare_rows(left, operator, right)?
            }
            _ => {
                let left = self.expr(left)?;
                let right = self.expr(right)?;
                self.compare_values(left, operator, right)?
            }
        };
        Ok(Typed::boolean(outcome))
    }

    pub(in crate::bind) fn compare_values(
        &mut self,
        left: Typed,
        operator: Operator,
        right: Typed,
    ) -> Result<Expr> {
        self.compare_rows(vec![left], operator, vec![right])
    }

    pub(super) fn compare_rows(
        &mut self,
        left: Vec<Typed>,
        operator: Operator,
        right: Vec<Typed>,
    ) -> Result<Expr> {
        if left.len() != right.len() {
            bail!(SYNTAX_ERROR, "unequal number of entries in row expressions");
        }
        let is_distinctness = matches!(
            operator,
            Operator::IsDistinctFrom | Operator::IsNotDistinctFrom
        );
        if left.is_empty() && !is_distinctness {
            bail!(FEATURE_NOT_SUPPORTED, "cannot compare rows of zero length");
        }
        let symbol = match operator {
            _ if is_distinctness => "=".to_owned(),
            Operator::NotEq => "<>".to_owned(),
            other => other.to_string(),
        };
        let mut pairs = Vec::new();
        for (left, right) in left.into_iter().zip(right) {
            pairs.push(self.comparable_pair(&symbol, left, right)?);
        }
        let outcomes = pairs.iter().map(|pair| pair.compare(operator));
        Ok(match operator {
            Operator::Eq | Operator::IsNotDistinctFrom => all(outcomes.collect()),
            Operator::NotEq | Operator::IsDistinctFrom => any(outcomes.collect()),
            _ => {
                let (last, earlier) = pairs.split_last().expect("empty rows were refused");
                lexicographic(earlier, last, operator)
            }
        })
    }

    pub(in crate::bind) fn comparable_pair(
        &mut self,
        operator: &str,
        left: Typed,
        right: Typed,
    ) -> Result<KeyPair> {
        let mut keys = self.comparable(operator, vec![left, right])?;
        let right = keys.remove(1);
        let left = keys.remove(0);
        Ok(KeyPair { left, right })
    }

    /// Gives keys of one type for comparing the first value with each of the others.
    pub(in crate::bind) fn comparable(
        &mut self,
        operator: &str,
        values: Vec<Typed>,
    ) -> Result<Vec<Expr>> {
        let mut kind = comparison_kind(operator, &values)?;
        let values: Vec<_> = values
            .into_iter()
            .map(|value| self.resolve_untyped(value, kind))
            .collect::<Result<_>>()?;
        if let Some(keys) = self.in_type_of_only_variable(&values, kind) {
            return Ok(keys);
        }
        if matches!(kind, SqlType::Reg(_)) {
            kind = SqlType::Oid;
        }
        let values: Vec<_> = values
            .into_iter()
            .map(|value| self.cast_to_kind(value, kind))
            .collect();
        if matches!(kind, SqlType::Numeric(_)) {
            kind = numeric_holding(&values);
        }
        let keys = values.into_iter().map(|value| comparison_key(value, kind));
        Ok(keys.collect())
    }

    /// If all values but one are constants that its type holds exactly, casts those and not it.
    /// A bare column is faster to compare, and its bounds can rule out containers.
    fn in_type_of_only_variable(&self, values: &[Typed], kind: SqlType) -> Option<Vec<Expr>> {
        let is_exact_kind = kind.is_integer()
            || matches!(
                kind,
                SqlType::Numeric(_) | SqlType::Timestamp(_) | SqlType::TimestampTz(_)
            );
        if !is_exact_kind {
            return None;
        }
        let variables = values.iter().filter(|value| !value.is_literal());
        let variable = variables.exactly_one().ok()?;
        if needs_sort_key(variable.sql_type) {
            return None;
        }
        let mut keys = Vec::new();
        for value in values {
            if value.is_literal() {
                keys.push(self.cast_exactly(value, variable.sql_type)?);
            } else {
                keys.push(value.expr.clone());
            }
        }
        Some(keys)
    }

    /// Casts a constant, unless that fails or changes its value.
    fn cast_exactly(&self, constant: &Typed, target: SqlType) -> Option<Expr> {
        let converted = self.cast(constant.clone(), target, Strength::Explicit);
        if !converted.is_literal() {
            return None;
        }
        let restored = self.cast(converted.clone(), constant.sql_type, Strength::Explicit);
        (restored.expr == constant.expr).then_some(converted.expr)
    }
}
