//! Comparisons, and the tests that are built from them.

use covey_exec::functions::text::like::LIKE_ESCAPE;
use covey_sql::ast::{self, Connective, PatternSyntax};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use super::{Typed, check_repeatable};
use crate::bind::Binder;
use crate::plan::expr::{all, any, fold};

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

impl Binder<'_> {
    /// Binds a chain of `AND` or of `OR`. A like chain in parentheses is part of it.
    pub(super) fn connective(
        &mut self,
        connective: Connective,
        terms: &[ast::Expr],
    ) -> Result<Typed> {
        let (word, join): (_, fn(Vec<Expr>) -> Expr) = match connective {
            Connective::And => ("AND", all),
            Connective::Or => ("OR", any),
        };
        let mut waiting: Vec<_> = terms.iter().rev().collect();
        let mut conditions = Vec::new();
        while let Some(term) = waiting.pop() {
            match term {
                ast::Expr::Connective(inner, terms) if *inner == connective => {
                    waiting.extend(terms.iter().rev());
                }
                _ => conditions.push(self.condition(word, term)?),
            }
        }
        Ok(Typed::boolean(join(conditions)))
    }

    pub(super) fn compare(
        &mut self,
        left: &ast::Expr,
        operator: Operator,
        right: &ast::Expr,
    ) -> Result<Typed> {
        let (left, right) = match [left, right] {
            [ast::Expr::Row(left), ast::Expr::Row(right)] => {
                (self.members(left)?, self.members(right)?)
            }
            [ast::Expr::Row(left), ast::Expr::Subquery(query)] => {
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

    pub(super) fn between(&mut self, between: &ast::Between) -> Result<Typed> {
        let value = self.repeatable(&between.value)?;
        let low = self.expr(&between.low)?;
        let high = self.expr(&between.high)?;
        if !between.is_symmetric {
            return self.is_within(value, low, high).map(Typed::boolean);
        }
        check_repeatable(&value, 4)?;
        check_repeatable(&low, 2)?;
        check_repeatable(&high, 2)?;
        let forward = self.is_within(value.clone(), low.clone(), high.clone())?;
        let backward = self.is_within(value, high, low)?;
        Ok(Typed::boolean(any(vec![forward, backward])))
    }

    fn is_within(&mut self, value: Typed, low: Typed, high: Typed) -> Result<Expr> {
        let is_above = self.compare_values(value.clone(), Operator::GtEq, low)?;
        let is_below = self.compare_values(value, Operator::LtEq, high)?;
        Ok(fold(is_above.and(is_below)))
    }

    pub(super) fn in_list(&mut self, value: &ast::Expr, list: &[ast::Expr]) -> Result<Typed> {
        let row = self.exprs(value.row_members())?;
        let mut rows = Vec::new();
        for item in list {
            // Only a row that is written out is compared member by member.
            rows.push(match value {
                ast::Expr::Row(_) => self.exprs(item.row_members())?,
                _ => vec![self.expr(item)?],
            });
        }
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
            .try_for_each(|member| check_repeatable(member, rows.len()))?;
        let tests = rows
            .into_iter()
            .map(|item| self.compare_rows(row.clone(), Operator::Eq, item));
        Ok(Typed::boolean(any(tests.collect::<Result<_>>()?)))
    }

    /// Periods have their start and not their end, unless they are one instant.
    pub(super) fn overlaps(&mut self, left: &ast::Expr, right: &ast::Expr) -> Result<Typed> {
        let mut period = |written: &ast::Expr| {
            let Ok([start, mut end]) = <[Typed; 2]>::try_from(self.exprs(written.row_members())?)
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

    pub(super) fn pattern_match(&mut self, test: &ast::PatternMatch) -> Result<Typed> {
        let value = self.expr(&test.value)?;
        let pattern = self.expr(&test.pattern)?;
        let escape = test
            .escape
            .as_ref()
            .map(|escape| self.expr(escape))
            .transpose()?;
        let (operator, pattern) = match test.syntax {
            PatternSyntax::Like => ("~~", self.like_pattern(pattern, escape)?),
            PatternSyntax::ILike => ("~~*", self.like_pattern(pattern, escape)?),
            PatternSyntax::SimilarTo => {
                let args = vec![pattern, escape.unwrap_or(Typed::text("\\"))];
                ("~", self.call("similar_to_escape", args)?)
            }
        };
        self.call(operator, vec![value, pattern])
    }

    /// Gives a pattern whose escape is a backslash.
    fn like_pattern(&mut self, pattern: Typed, escape: Option<Typed>) -> Result<Typed> {
        match escape {
            Some(escape) if !escape.sql_type.is_text() => Err(Error::unsupported(format_args!(
                "an ESCAPE of type {}",
                escape.type_name()
            ))),
            Some(escape) if pattern.sql_type.is_text() => {
                let args = [
                    self.coerce_to_kind(pattern, SqlType::Text)?,
                    self.coerce_to_kind(escape, SqlType::Text)?,
                ];
                Ok(Typed::call(&LIKE_ESCAPE, args, SqlType::Text))
            }
            _ => Ok(pattern),
        }
    }
}
