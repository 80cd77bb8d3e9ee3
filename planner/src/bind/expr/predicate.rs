//! Comparisons, and the tests that are built from them.

use covey_exec::functions::text::LIKE_ESCAPE;
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, Operator, binary_expr};
use sqlparser::ast::{self, BinaryOperator};

use super::{Typed, unparenthesized};
use crate::bind::Binder;
use crate::plan::expr::{all, any, fold};

pub(super) fn comparison(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        _ => return None,
    })
}

/// The members of `(a, b)`. Any other expression is a row of one.
pub(in crate::bind) fn row_members(expr: &ast::Expr) -> &[ast::Expr] {
    match unparenthesized(expr) {
        ast::Expr::Tuple(members) => members,
        single => std::slice::from_ref(single),
    }
}

impl Binder<'_> {
    /// A chain of `AND` or of `OR`. It is walked with a loop, since tools write thousands of terms.
    pub(super) fn connective(
        &mut self,
        chain: &ast::Expr,
        connective: &BinaryOperator,
    ) -> Result<Typed> {
        let (mut waiting, mut terms) = (vec![chain], Vec::new());
        while let Some(next) = waiting.pop() {
            match unparenthesized(next) {
                ast::Expr::BinaryOp { left, op, right } if op == connective => {
                    waiting.extend([&**right, left])
                }
                term => terms.push(self.condition(&connective.to_string(), term)?),
            }
        }
        Ok(Typed::boolean(if *connective == BinaryOperator::And {
            all(terms)
        } else {
            any(terms)
        }))
    }

    pub(super) fn compare(
        &mut self,
        left: &ast::Expr,
        operator: Operator,
        right: &ast::Expr,
    ) -> Result<Typed> {
        let (left, right) = match [left, right].map(unparenthesized) {
            [ast::Expr::Tuple(left), ast::Expr::Tuple(right)] => {
                (self.members(left)?, self.members(right)?)
            }
            [ast::Expr::Tuple(left), ast::Expr::Subquery(query)] => {
                let right = self.row_subquery(query, left.len())?;
                (self.members(left)?, right)
            }
            _ => (vec![self.expr(left)?], vec![self.expr(right)?]),
        };
        self.compare_rows(left, operator, right).map(Typed::boolean)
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
        } else if left.is_empty()
            && !matches!(
                operator,
                Operator::IsDistinctFrom | Operator::IsNotDistinctFrom
            )
        {
            bail!(FEATURE_NOT_SUPPORTED, "cannot compare rows of zero length");
        }
        let symbol = match operator {
            Operator::NotEq => "<>".to_owned(),
            Operator::IsDistinctFrom | Operator::IsNotDistinctFrom => "=".to_owned(),
            other => other.to_string(),
        };
        let pairs: Vec<_> = left
            .into_iter()
            .zip(right)
            .map(|(left, right)| self.comparable(&symbol, vec![left, right]))
            .collect::<Result<_>>()?;
        let test = |pair: &Vec<Expr>, operator| {
            fold(binary_expr(pair[0].clone(), operator, pair[1].clone()))
        };
        let each = || pairs.iter().map(|pair| test(pair, operator)).collect();
        Ok(match operator {
            Operator::Eq | Operator::IsNotDistinctFrom => all(each()),
            Operator::NotEq | Operator::IsDistinctFrom => any(each()),
            _ => {
                // The first pair that differs decides.
                let strict = if matches!(operator, Operator::Lt | Operator::LtEq) {
                    Operator::Lt
                } else {
                    Operator::Gt
                };
                let decide = |later: Option<Expr>, pair| match later {
                    None => Some(test(pair, operator)),
                    Some(later) => Some(test(pair, strict).or(test(pair, Operator::Eq).and(later))),
                };
                all(pairs.iter().rev().fold(None, decide).into_iter().collect())
            }
        })
    }

    pub(super) fn between(
        &mut self,
        value: &ast::Expr,
        low: &ast::Expr,
        high: &ast::Expr,
    ) -> Result<Typed> {
        let (value, low, high) = (self.repeatable(value)?, self.expr(low)?, self.expr(high)?);
        let above = self.compare_values(value.clone(), Operator::GtEq, low)?;
        Ok(Typed::boolean(above.and(self.compare_values(
            value,
            Operator::LtEq,
            high,
        )?)))
    }

    pub(super) fn in_list(&mut self, value: &ast::Expr, list: &[ast::Expr]) -> Result<Typed> {
        let row = self.exprs(row_members(value))?;
        let rows: Vec<_> = list
            .iter()
            .map(|item| self.exprs(row_members(item)))
            .collect::<Result<_>>()?;
        self.is_among(row, rows)
    }

    pub(super) fn is_among(&mut self, row: Vec<Typed>, rows: Vec<Vec<Typed>>) -> Result<Typed> {
        // DataFusion's set of constants tells -0 from 0.
        let is_set = row.len() == 1
            && rows.len() > 1
            && rows
                .iter()
                .all(|item| matches!(&item[..], [only] if only.is_literal()));
        if is_set
            && !row
                .iter()
                .chain(rows.iter().flatten())
                .any(|value| value.sql_type.is_float())
        {
            let mut keys = self.comparable(
                "=",
                row.into_iter().chain(rows.into_iter().flatten()).collect(),
            )?;
            return Ok(Typed::boolean(keys.remove(0).in_list(keys, false)));
        }
        row.iter()
            .try_for_each(|member| super::conditional::check_repeatable(member, rows.len()))?;
        let tests = rows
            .into_iter()
            .map(|item| self.compare_rows(row.clone(), Operator::Eq, item));
        Ok(Typed::boolean(any(tests.collect::<Result<_>>()?)))
    }

    /// Periods have their start and not their end, unless they are one instant.
    pub(super) fn overlaps(&mut self, left: &ast::Expr, right: &ast::Expr) -> Result<Typed> {
        let mut period = |written| {
            let Ok([start, mut end]) = <[Typed; 2]>::try_from(self.exprs(row_members(written))?)
            else {
                bail!(
                    SYNTAX_ERROR,
                    "wrong number of parameters on a side of OVERLAPS expression"
                );
            };
            if matches!(end.sql_type, SqlType::Interval(_)) {
                end = self.call("+", vec![start.clone(), end])?;
            }
            let is_open = start.expr.clone().is_null().or(end.expr.clone().is_null());
            let (first, last) = (
                self.call("least", vec![start.clone(), end.clone()])?,
                self.call("greatest", vec![start, end])?,
            );
            Ok::<_, covey_sql::error::Error>((first, super::coerce::only_if(!is_open, last)))
        };
        let ((start, end), (other_start, other_end)) = (period(left)?, period(right)?);
        let mut test =
            |a: &Typed, operator, b: &Typed| self.compare_values(a.clone(), operator, b.clone());
        let branches = vec![
            (
                test(&start, Operator::Gt, &other_start)?,
                test(&start, Operator::Lt, &other_end)?,
            ),
            (
                test(&start, Operator::Lt, &other_start)?,
                test(&other_start, Operator::Lt, &end)?,
            ),
        ];
        let together =
            test(&end, Operator::LtEq, &end)?.and(test(&other_end, Operator::LtEq, &other_end)?);
        Ok(Typed::boolean(crate::plan::expr::case(branches, together)))
    }

    pub(super) fn like(
        &mut self,
        operator: &str,
        value: &ast::Expr,
        pattern: &ast::Expr,
        escape: &Option<ast::ValueWithSpan>,
    ) -> Result<Typed> {
        let (value, mut pattern) = (self.expr(value)?, self.expr(pattern)?);
        if let Some(escape) = escape.as_ref().filter(|_| pattern.sql_type.is_text()) {
            let escape = self.literal(escape)?;
            let args = [
                self.coerce_to_kind(pattern, SqlType::Text)?,
                self.coerce_to_kind(escape, SqlType::Text)?,
            ];
            pattern = Typed::kernel(&LIKE_ESCAPE, args, SqlType::Text);
        }
        self.call(operator, vec![value, pattern])
    }
}
