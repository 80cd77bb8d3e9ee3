//! Subqueries in expressions.
//!
//! One that needs no outer row becomes a step, and runs first. Any other is stood for by a column,
//! and is joined to the plan just before the node that reads that column.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, lit};
use sqlparser::ast;

use super::predicate::{comparison, row_members};
use super::{Typed, negate_if};
use crate::bind::scope::{Output, Subquery, outer_reference};
use crate::bind::{Binder, Bound};
use crate::error::{Error, Result, bail};
use crate::optimize::{conjuncts, outer_columns};
use crate::plan::expr::{all, any, column, columns_in, name_of, null, replace, step_value};
use crate::plan::{Step, build, readable};
use crate::types::SqlType;

impl Binder<'_> {
    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed> {
        self.subquery_column(query, 0, 1)
    }

    /// One value of the only row of a subquery, which must have `width` columns.
    pub(in crate::bind) fn subquery_column(&mut self, query: &ast::Query, place: usize, width: usize) -> Result<Typed> {
        let Bound { plan, mut columns } = self.query(query)?;
        let value = match width {
            _ if columns.len() == width => columns.swap_remove(place),
            1 => bail!(SYNTAX_ERROR, "subquery must return only one column"),
            _ => bail!(SYNTAX_ERROR, "number of columns does not match number of values"),
        };
        let sql_type = value.sql_type;
        if outer_columns(&plan).is_empty() {
            // A second row is enough to show that there are too many.
            let plan = build::limit(build::project(plan, [column(&value.id)])?, 0, Some(2));
            return Ok(Typed::new(
                step_value(self.steps.add(Step::Scalar(plan, sql_type)), sql_type.arrow()),
                sql_type,
            ));
        }
        Ok(self.defer(plan, Some(value), sql_type))
    }

    pub(super) fn exists(&mut self, query: &ast::Query) -> Result<Typed> {
        let plan = self.query(query)?.plan;
        self.has_rows(plan).map(Typed::boolean)
    }

    fn has_rows(&mut self, plan: LogicalPlan) -> Result<Expr> {
        if outer_columns(&plan).is_empty() {
            let plan = build::limit(build::project(plan, [lit(true).alias(self.names.fresh("exists"))])?, 0, Some(1));
            return Ok(
                step_value(self.steps.add(Step::Scalar(plan, SqlType::Boolean)), DataType::Boolean).is_not_null()
            );
        }
        Ok(self.defer(plan, None, SqlType::Boolean).expr)
    }

    fn defer(&mut self, plan: LogicalPlan, value: Option<Output>, sql_type: SqlType) -> Typed {
        let stand_in = self.new_column("subquery", sql_type);
        self.scope().subqueries.push(Subquery { id: stand_in.id.clone(), plan, value });
        stand_in.typed()
    }

    /// `x > ALL (…)` is `NOT (x <= ANY (…))`.
    pub(super) fn quantified(
        &mut self,
        left: &ast::Expr,
        operator: &ast::BinaryOperator,
        right: &ast::Expr,
        is_all: bool,
    ) -> Result<Typed> {
        let operator =
            comparison(operator).and_then(|operator| if is_all { operator.negate() } else { Some(operator) });
        match (operator, super::unparenthesized(right)) {
            (Some(operator), ast::Expr::Subquery(query)) => self.any_row(left, operator, query).map(negate_if(is_all)),
            _ => Err(Error::unsupported("ANY or ALL with an array")),
        }
    }

    /// True if the comparison holds for some row; else NULL if it is NULL for some row; else false.
    pub(super) fn any_row(&mut self, left: &ast::Expr, operator: Operator, query: &ast::Query) -> Result<Typed> {
        let left = self.exprs(row_members(left))?;
        left.iter().try_for_each(|value| super::check_repeatable(value, 2))?;
        let Bound { plan, columns } = self.query(query)?;
        if left.len() != columns.len() {
            bail!(SYNTAX_ERROR, "subquery has too {} columns", if columns.len() > left.len() { "many" } else { "few" });
        }
        let right: Vec<_> = columns.iter().map(|output| output.typed().labelled(output.sql_type)).collect();
        let outer =
            left.iter().map(|value| Ok(Typed { expr: self.seen_from_subquery(value.expr.clone())?, ..value.clone() }));
        let outer = outer.collect::<Result<_>>()?;
        let test = self.compare_rows(outer, operator, right.clone())?;
        let matches = self.has_rows(build::filter(plan.clone(), vec![test.clone()])?)?;

        let schema = Arc::clone(&self.scope().schema);
        let left_may_be_null = left.iter().any(|value| value.expr.nullable(&schema).unwrap_or(true));
        let right_may_be_null = right.iter().any(|value| value.expr.nullable(plan.schema()).unwrap_or(true));
        let mut doubts = Vec::new();
        if let ([left], [right]) = (&left[..], &right[..]) {
            // Asked apart, so that neither question pairs every row with every other.
            if left_may_be_null {
                doubts.push(left.expr.clone().is_null().and(self.has_rows(plan.clone())?));
            }
            if right_may_be_null {
                doubts.push(self.has_rows(build::filter(plan, vec![right.expr.clone().is_null()])?)?);
            }
        } else if left_may_be_null || right_may_be_null {
            doubts.push(self.has_rows(build::filter(plan, vec![test.is_null()])?)?);
        }
        Ok(Typed::boolean(if doubts.is_empty() {
            matches
        } else {
            matches.or(all(vec![any(doubts), null(&DataType::Boolean)]))
        }))
    }

    pub(in crate::bind) fn seen_from_subquery(&self, expr: Expr) -> Result<Expr> {
        replace(expr, |part| name_of(part).and_then(|id| Some(outer_reference(id, *self.types.get(id)?))))
    }

    fn deferred(&mut self, id: &str) -> Option<Subquery> {
        self.scope().subqueries.iter().find(|subquery| subquery.id == id).cloned()
    }

    /// Makes the plan supply every column that these expressions read.
    pub(in crate::bind) fn supply<'e>(
        &mut self,
        plan: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<LogicalPlan> {
        exprs.into_iter().flat_map(columns_in).try_fold(plan, |plan, id| self.supply_column(plan, &id))
    }

    fn supply_column(&mut self, plan: LogicalPlan, id: &str) -> Result<LogicalPlan> {
        if build::has_column(&plan, id) {
            return Ok(plan);
        }
        // Only grouping takes a query's columns away.
        let Some(subquery) = self.deferred(id) else {
            bail!(
                GROUPING_ERROR,
                "column \"{}\" must appear in the GROUP BY clause or be used in an aggregate function",
                self.full_name(id)
            );
        };
        let plan = self.supply_subquery(plan, &subquery)?;
        match subquery.value {
            Some(value) => self.unnester().join_scalar(plan, subquery.plan, &value.id, value.sql_type, id),
            None => self.unnester().join_mark(plan, subquery.plan, id),
        }
    }

    /// Supplies the columns of this query that the subquery reads. The rest belong to queries further out.
    fn supply_subquery(&mut self, mut plan: LogicalPlan, subquery: &Subquery) -> Result<LogicalPlan> {
        for id in outer_columns(&subquery.plan) {
            if self.scope().schema.has_column_with_unqualified_name(&id) || self.deferred(&id).is_some() {
                plan = self.supply_column(plan, &id)?;
            }
        }
        Ok(plan)
    }

    fn full_name(&mut self, id: &str) -> String {
        let relations = &self.scope().namespace.relations;
        let found =
            relations.iter().find_map(|(table, columns)| Some((table, columns.iter().find(|column| column.id == id)?)));
        found.map_or_else(|| readable(id).to_owned(), |(table, column)| format!("{table}.{}", column.name))
    }

    /// Filters the plan. A test for rows in a subquery becomes a semi-join or an anti-join.
    pub(in crate::bind) fn apply_condition(&mut self, plan: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
        let is_ready = |conjunct: &Expr| columns_in(conjunct).iter().all(|id| build::has_column(&plan, id));
        let (ready, waiting): (Vec<_>, Vec<_>) = conjuncts(condition).into_iter().partition(is_ready);
        let mut plan = build::filter(plan, ready)?;
        for conjunct in waiting {
            let (tested, kind) = match &conjunct {
                Expr::Not(inner) => (&**inner, JoinType::LeftAnti),
                other => (other, JoinType::LeftSemi),
            };
            plan = match name_of(tested).and_then(|id| self.deferred(id)).filter(|subquery| subquery.value.is_none()) {
                Some(subquery) => {
                    let plan = self.supply_subquery(plan, &subquery)?;
                    self.unnester().join(plan, subquery.plan, kind, Vec::new())?
                }
                None => build::filter(self.supply(plan, [&conjunct])?, vec![conjunct])?,
            };
        }
        Ok(plan)
    }
}
