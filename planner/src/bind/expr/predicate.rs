//! Binds the predicates that are built from comparisons, such as `BETWEEN`, `IN` and `LIKE`.

use covey_exec::functions::text::like::LIKE_ESCAPE;
use covey_sql::ast::{self, Connective, PatternSyntax, Test};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, Operator};

use super::coerce::only_if;
use super::{Typed, check_repeatable};
use crate::bind::Binder;
use crate::plan::expr::{all, any, case, fold};

/// One side of `OVERLAPS`. If only one of its ends is known, that is the start.
struct Period {
    start: Typed,
    end: Typed,
}

/// Says whether `row IN (candidates)` can be a lookup in a set of constants.
fn is_set_lookup(row: &[Typed], candidates: &[Vec<Typed>]) -> bool {
    let is_one_constant =
        |candidate: &Vec<Typed>| matches!(&candidate[..], [only] if only.is_literal());
    let mut values = row.iter().chain(candidates.iter().flatten());
    // DataFusion's set of constants tells -0 from 0.
    let has_float = values.any(|value| value.sql_type.is_float());
    row.len() == 1 && candidates.len() > 1 && candidates.iter().all(is_one_constant) && !has_float
}

impl Binder<'_> {
    /// Binds a chain of `AND` or of `OR`. A chain of the same word in parentheses joins it.
    pub(super) fn connective(
        &mut self,
        connective: Connective,
        terms: &[ast::Expr],
    ) -> Result<Typed> {
        let (word, join): (_, fn(Vec<Expr>) -> Expr) = match connective {
            Connective::And => ("AND", all),
            Connective::Or => ("OR", any),
        };
        let mut pending: Vec<_> = terms.iter().rev().collect();
        let mut conditions = Vec::new();
        while let Some(term) = pending.pop() {
            match term {
                ast::Expr::Connective(inner, terms) if *inner == connective => {
                    pending.extend(terms.iter().rev());
                }
                _ => conditions.push(self.condition(word, term)?),
            }
        }
        Ok(Typed::boolean(join(conditions)))
    }

    /// Binds `IS NULL`, `IS TRUE` and the like.
    pub(super) fn is_test(
        &mut self,
        value: &ast::Expr,
        test: Test,
        is_negated: bool,
    ) -> Result<Typed> {
        let (clause, build): (_, fn(Expr) -> Expr) = match (test, is_negated) {
            (Test::Null, _) => return self.null_test(value, !is_negated),
            (Test::True, false) => ("IS TRUE", Expr::is_true),
            (Test::True, true) => ("IS NOT TRUE", Expr::is_not_true),
            (Test::False, false) => ("IS FALSE", Expr::is_false),
            (Test::False, true) => ("IS NOT FALSE", Expr::is_not_false),
            (Test::Unknown, false) => ("IS UNKNOWN", Expr::is_null),
            (Test::Unknown, true) => ("IS NOT UNKNOWN", Expr::is_not_null),
        };
        Ok(Typed::boolean(build(self.condition(clause, value)?)))
    }

    pub(super) fn between(&mut self, between: &ast::Between) -> Result<Typed> {
        let value = self.expr(&between.value)?;
        check_repeatable(&value, 2)?;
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
        let mut candidates = Vec::new();
        for item in list {
            // Only a row that is written out is compared member by member.
            let candidate = match value {
                ast::Expr::Row(_) => self.exprs(item.row_members())?,
                _ => vec![self.expr(item)?],
            };
            candidates.push(candidate);
        }
        self.is_among(row, candidates)
    }

    /// Tests whether a row equals one of the candidates. A single value is a row of one member.
    pub(super) fn is_among(
        &mut self,
        row: Vec<Typed>,
        candidates: Vec<Vec<Typed>>,
    ) -> Result<Typed> {
        if is_set_lookup(&row, &candidates) {
            let mut values = row;
            values.extend(candidates.into_iter().flatten());
            let mut keys = self.comparable("=", values)?;
            let sought = keys.remove(0);
            return Ok(Typed::boolean(sought.in_list(keys, false)));
        }
        for member in &row {
            check_repeatable(member, candidates.len())?;
        }
        let mut equalities = Vec::new();
        for candidate in candidates {
            equalities.push(self.compare_rows(row.clone(), Operator::Eq, candidate)?);
        }
        Ok(Typed::boolean(any(equalities)))
    }

    /// Binds `OVERLAPS`. A period includes its start and not its end, unless it is one instant.
    pub(super) fn overlaps(&mut self, left: &ast::Expr, right: &ast::Expr) -> Result<Typed> {
        let left = self.period(left)?;
        let right = self.period(right)?;
        let mut compare =
            |a: &Typed, operator, b: &Typed| self.compare_values(a.clone(), operator, b.clone());
        let left_starts_later = compare(&left.start, Operator::Gt, &right.start)?;
        let left_starts_within = compare(&left.start, Operator::Lt, &right.end)?;
        let right_starts_later = compare(&left.start, Operator::Lt, &right.start)?;
        let right_starts_within = compare(&right.start, Operator::Lt, &left.end)?;
        let branches = vec![
            (left_starts_later, left_starts_within),
            (right_starts_later, right_starts_within),
        ];
        // Periods that start together overlap, but the answer is NULL if an end is.
        let left_has_end = compare(&left.end, Operator::LtEq, &left.end)?;
        let right_has_end = compare(&right.end, Operator::LtEq, &right.end)?;
        Ok(Typed::boolean(case(
            branches,
            left_has_end.and(right_has_end),
        )))
    }

    /// Binds two points in time, in either order, or a point and an interval.
    fn period(&mut self, written: &ast::Expr) -> Result<Period> {
        let members = self.exprs(written.row_members())?;
        let Ok([first, mut second]) = <[Typed; 2]>::try_from(members) else {
            bail!(
                SYNTAX_ERROR,
                "wrong number of parameters on a side of OVERLAPS expression"
            );
        };
        if matches!(second.sql_type, SqlType::Interval(_)) {
            second = self.call("+", vec![first.clone(), second])?;
        }
        let is_open = first
            .expr
            .clone()
            .is_null()
            .or(second.expr.clone().is_null());
        let start = self.call("least", vec![first.clone(), second.clone()])?;
        let end = self.call("greatest", vec![first, second])?;
        Ok(Period {
            start,
            end: only_if(!is_open, end),
        })
    }

    pub(super) fn pattern_match(&mut self, test: &ast::PatternMatch) -> Result<Typed> {
        let value = self.expr(&test.value)?;
        let pattern = self.expr(&test.pattern)?;
        let escape = match &test.escape {
            Some(escape) => Some(self.expr(escape)?),
            None => None,
        };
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
        let Some(escape) = escape else {
            return Ok(pattern);
        };
        if !escape.sql_type.is_text() {
            let feature = format!("an ESCAPE of type {}", escape.type_name());
            return Err(Error::unsupported(feature));
        }
        if !pattern.sql_type.is_text() {
            return Ok(pattern);
        }
        let pattern = self.coerce_to_kind(pattern, SqlType::Text)?;
        let escape = self.coerce_to_kind(escape, SqlType::Text)?;
        Ok(Typed::call(&LIKE_ESCAPE, [pattern, escape], SqlType::Text))
    }
}
