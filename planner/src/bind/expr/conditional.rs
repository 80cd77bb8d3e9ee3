//! Binds `CASE` and the functions that are short for it. None of them evaluates a branch that is
//! not taken.

use covey_sql::ast;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, Operator, lit};

use super::{Typed, Untyped};
use crate::bind::Binder;
use crate::plan::expr::{case, fold, visit};

/// Some constructs are bound by writing a value out several times, so nesting them multiplies.
const MAX_REPEATED_NODES: usize = 1_000_000;

/// Checks that a plan may hold this many copies of a value: they must all agree, and not be huge.
pub(in crate::bind) fn check_repeatable(value: &Typed, times: usize) -> Result<()> {
    if times > 1 && value.expr.is_volatile() {
        return Err(Error::unsupported("using one random value several times")
            .with_hint("Compute it in a subquery."));
    }
    let mut node_count = 0;
    visit(&value.expr, |_| node_count += 1);
    if node_count * times > MAX_REPEATED_NODES {
        return Err(covey_sql::parser::too_deep());
    }
    Ok(())
}

impl Binder<'_> {
    pub(super) fn case(&mut self, case: &ast::Case) -> Result<Typed> {
        let conditions = self.case_conditions(case)?;
        // PostgreSQL lets the ELSE branch lead in choosing the type.
        let otherwise = match &case.otherwise {
            Some(otherwise) => self.expr(otherwise)?,
            None => Typed::unknown(Untyped::Null),
        };
        let mut results = vec![otherwise];
        for branch in &case.branches {
            results.push(self.expr(&branch.result)?);
        }
        let (mut results, sql_type) = self.unify("CASE", results)?;
        self.refuse_sets("CASE", conditions.iter().chain(&results))?;
        let otherwise = results.remove(0);
        Ok(self.choose_branch(conditions.into_iter().zip(results), otherwise, sql_type))
    }

    /// Binds the condition of each `WHEN`, which is an equality if the `CASE` has an operand.
    fn case_conditions(&mut self, case: &ast::Case) -> Result<Vec<Expr>> {
        let mut conditions = Vec::new();
        let Some(operand) = &case.operand else {
            for branch in &case.branches {
                conditions.push(self.condition("CASE/WHEN", &branch.condition)?);
            }
            return Ok(conditions);
        };
        let mut operand = self.expr(operand)?;
        // An untyped operand is text, whatever it is compared with.
        operand.untyped = None;
        check_repeatable(&operand, case.branches.len())?;
        for branch in &case.branches {
            let value = self.expr(&branch.condition)?;
            conditions.push(self.compare_values(operand.clone(), Operator::Eq, value)?);
        }
        Ok(conditions)
    }

    pub(in crate::bind) fn coalesce(&mut self, values: Vec<Typed>) -> Result<Typed> {
        // Each value but the last is both tested and returned.
        for value in values.iter().rev().skip(1) {
            check_repeatable(value, 2)?;
        }
        let (mut values, sql_type) = self.unify("COALESCE", values)?;
        self.refuse_sets("COALESCE", &values)?;
        let Some(last) = values.pop() else {
            bail!(SYNTAX_ERROR, "syntax error at or near \")\"");
        };
        let branches = values
            .into_iter()
            .map(|value| (fold(value.clone().is_not_null()), value));
        Ok(self.choose_branch(branches, last, sql_type))
    }

    pub(in crate::bind) fn null_if(&mut self, mut value: Typed, other: Typed) -> Result<Typed> {
        check_repeatable(&value, 2)?;
        let is_equal = self.compare_values(value.clone(), Operator::Eq, other.clone())?;
        // The result has the type that the equality gives its left operand.
        let is_other_wider = !other.sql_type.is_integer() && other.untyped.is_none();
        if value.untyped.is_some() || (value.sql_type.is_integer() && is_other_wider) {
            let kind = match other.sql_type {
                SqlType::Real => SqlType::Double,
                kind => kind,
            };
            value = self.coerce_to_kind(value, kind)?;
        }
        let null = Typed::null(value.sql_type).expr;
        Ok(self.choose_branch([(is_equal, null)], value.expr, value.sql_type))
    }

    /// Refuses set-returning functions, which would be expanded even for the rows that take
    /// another branch.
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

    /// Makes a `CASE` of conditions and their results, less the branches that constants rule out.
    fn choose_branch(
        &mut self,
        branches: impl IntoIterator<Item = (Expr, Expr)>,
        mut otherwise: Expr,
        sql_type: SqlType,
    ) -> Typed {
        let mut possible = Vec::new();
        for (condition, result) in branches {
            if condition == lit(true) {
                otherwise = result;
                break;
            }
            if condition.as_literal().is_none() {
                possible.push((condition, result));
            }
        }
        self.guard_subqueries(&possible, &otherwise);
        Typed::new(case(possible, otherwise), sql_type)
    }
}
