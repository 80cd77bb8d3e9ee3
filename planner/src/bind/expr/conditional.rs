//! `CASE` and the functions that are short for it. None evaluates a branch that is not taken.

use covey_sql::ast;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, Operator, lit};

use super::Typed;
use crate::bind::Binder;
use crate::plan::expr::{case, fold, visit};

/// Some constructs are bound by writing a value out several times, so nesting them multiplies.
const MAX_REPEATED_NODES: usize = 1_000_000;

pub(in crate::bind) fn check_repeatable(value: &Typed, times: usize) -> Result<()> {
    if times > 1 && value.expr.is_volatile() {
        return Err(Error::unsupported("using one random value several times")
            .with_hint("Compute it in a subquery."));
    }
    let mut node_count = 0;
    visit(&value.expr, |_| node_count += 1);
    if node_count * times > MAX_REPEATED_NODES {
        Err(covey_sql::parser::too_deep())
    } else {
        Ok(())
    }
}

impl Binder<'_> {
    /// Binds a value that the plan will hold twice.
    pub(super) fn repeatable(&mut self, expr: &ast::Expr) -> Result<Typed> {
        let value = self.expr(expr)?;
        check_repeatable(&value, 2).map(|()| value)
    }

    pub(super) fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseBranch],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Typed> {
        let operand = self
            .exprs(operand)?
            .pop()
            .map(|operand| operand.clone().labelled(operand.sql_type));
        operand
            .iter()
            .try_for_each(|operand| check_repeatable(operand, branches.len()))?;
        let mut conditions = Vec::new();
        for branch in branches {
            conditions.push(match &operand {
                None => self.condition("CASE/WHEN", &branch.condition)?,
                Some(operand) => {
                    let value = self.expr(&branch.condition)?;
                    self.compare_values(operand.clone(), Operator::Eq, value)?
                }
            });
        }
        // PostgreSQL lets the ELSE branch lead in choosing the type.
        let mut results = vec![
            otherwise.map_or(Ok(Typed::unknown(super::Untyped::Null)), |otherwise| {
                self.expr(otherwise)
            })?,
        ];
        results.extend(self.exprs(branches.iter().map(|branch| &branch.result))?);
        let (mut results, sql_type) = self.unify("CASE", results)?;
        self.refuse_sets("CASE", conditions.iter().chain(&results))?;
        let otherwise = results.remove(0);
        Ok(self.choose_branch(conditions.into_iter().zip(results), otherwise, sql_type))
    }

    pub(in crate::bind) fn coalesce(&mut self, values: Vec<Typed>) -> Result<Typed> {
        values
            .iter()
            .rev()
            .skip(1)
            .try_for_each(|value| check_repeatable(value, 2))?;
        let (mut values, sql_type) = self.unify("COALESCE", values)?;
        self.refuse_sets("COALESCE", &values)?;
        let last = values
            .pop()
            .ok_or_else(|| SqlState::SYNTAX_ERROR.error("syntax error at or near \")\""))?;
        Ok(self.choose_branch(
            values
                .into_iter()
                .map(|value| (fold(value.clone().is_not_null()), value)),
            last,
            sql_type,
        ))
    }

    pub(in crate::bind) fn null_if(&mut self, value: Typed, other: Typed) -> Result<Typed> {
        check_repeatable(&value, 2)?;
        let is_equal = self.compare_values(value.clone(), Operator::Eq, other.clone())?;
        let is_widened = value.untyped.is_some()
            || value.sql_type.is_integer()
                && !other.sql_type.is_integer()
                && other.untyped.is_none();
        let value = match other.sql_type {
            SqlType::Real if is_widened => self.coerce_to_kind(value, SqlType::Double)?,
            kind if is_widened => self.coerce_to_kind(value, kind)?,
            _ => value,
        };
        Ok(self.choose_branch(
            [(is_equal, Typed::null(value.sql_type).expr)],
            value.expr,
            value.sql_type,
        ))
    }

    /// A set would be expanded even for the rows that take another branch.
    fn refuse_sets<'e>(
        &mut self,
        construct: &str,
        parts: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<()> {
        if parts.into_iter().any(|part| self.reads_set(part)) {
            let error = SqlState::FEATURE_NOT_SUPPORTED.error(format!(
                "set-returning functions are not allowed in {construct}"
            ));
            return Err(error.with_hint("Move the function into a LATERAL item of FROM."));
        }
        Ok(())
    }

    /// Drops the branches that constants rule out.
    fn choose_branch(
        &mut self,
        branches: impl IntoIterator<Item = (Expr, Expr)>,
        mut otherwise: Expr,
        sql_type: SqlType,
    ) -> Typed {
        let mut open = Vec::new();
        for (condition, result) in branches {
            if condition == lit(true) {
                otherwise = result;
                break;
            } else if condition.as_literal().is_none() {
                open.push((condition, result));
            }
        }
        self.guard_subqueries(&open, &otherwise);
        Typed::new(case(open, otherwise), sql_type)
    }
}
