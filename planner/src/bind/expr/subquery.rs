//! Subqueries in expressions.
//!
//! One that needs no outer row becomes a step, and runs first. Any other is stood for by a column,
//! and is joined to the plan just before the node that reads that column.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::DataType;
use covey_sql::ast;
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType;
use covey_sql::types::array::Array;
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, cast, lit};

use super::coerce::{comparison_kind, only_if};
use super::predicate::comparison;
use super::{Typed, negate_if};
use crate::bind::calls::Rows;
use crate::bind::scope::{Namespace, Output, Scope, Subquery, outer_reference};
use crate::bind::{Binder, Bound};
use crate::plan::expr::{
    all, any, case, coalesce, column, columns_in, is_risky, name_of, null, replace, row_number,
    step_value, text, visit_plan,
};
use crate::plan::{Step, build, conjuncts, outer_columns, readable};

fn could_fail(subquery: &Subquery) -> bool {
    let is_one_row = matches!(subquery.plan.inputs()[..], [LogicalPlan::Aggregate(total)] if total.group_expr.is_empty());
    let mut could_fail = subquery.value.is_some() && !is_one_row;
    visit_plan(&subquery.plan, |part| {
        could_fail = could_fail || matches!(part, Expr::ScalarFunction(_)) && is_risky(part)
    });
    could_fail
}

impl Binder<'_> {
    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed> {
        Ok(self.row_subquery(query, 1)?.remove(0))
    }

    /// The values of the only row of a subquery, which must have `width` columns.
    pub(in crate::bind) fn row_subquery(
        &mut self,
        query: &ast::Query,
        width: usize,
    ) -> Result<Vec<Typed>> {
        let Bound { plan, mut columns } = self.query(query)?;
        match (width, columns.len()) {
            (1, 1) => return Ok(vec![self.only_value(plan, columns.remove(0))?]),
            (1, _) => bail!(SYNTAX_ERROR, "subquery must return only one column"),
            (_, count) if count != width => bail!(
                SYNTAX_ERROR,
                "number of columns does not match number of values"
            ),
            _ => {}
        }
        // The values travel as one row, since two runs of the subquery could find different ones.
        let fields = columns.iter().map(|output| {
            (
                output.name.clone(),
                output.typed().labelled(output.sql_type),
            )
        });
        let row = self.record(fields.collect());
        let (exprs, mut packed) = self.name_all([("row".into(), row)]);
        let row = self.only_value(build::project(plan, exprs)?, packed.remove(0))?;
        let fields = self
            .fields_of(&row)
            .ok_or_else(|| Error::bug("a row has no fields"))?;
        Ok(fields.into_iter().map(|(_, value)| value).collect())
    }

    /// `ARRAY(SELECT …)`.
    pub(in crate::bind) fn array_subquery(&mut self, query: &ast::Query) -> Result<Typed> {
        let Bound { mut plan, columns } = self.query(query)?;
        let [value] = &columns[..] else {
            bail!(SYNTAX_ERROR, "subquery must return only one column")
        };
        // Unnesting keeps no order, so the rows carry theirs.
        let mut order = Vec::new();
        if let LogicalPlan::Sort(sort) = if let LogicalPlan::Limit(limit) = &plan {
            &*limit.input
        } else {
            &plan
        } {
            let number = self.names.fresh("row_number");
            order.push((
                Typed::new(cast(column(&number), DataType::Int64), SqlType::BigInt),
                (true, false),
            ));
            plan = build::window(
                plan.clone(),
                row_number(Vec::new(), sort.expr.clone()).alias(number),
            )?;
        }
        let scope = Scope::new(Namespace::default(), plan.schema().clone());
        let (array, calls) = self.within(scope, |binder| {
            let rows = Rows {
                args: vec![value.typed().labelled(value.sql_type)],
                order,
                ..Rows::default()
            };
            Ok((
                binder.grouped_aggregate("array_agg", rows)?,
                std::mem::take(&mut binder.scope().aggregates),
            ))
        })?;
        let (exprs, mut columns) = self.name_all([(
            "array".into(),
            Typed::new(coalesce(array.expr, text("{}")), array.sql_type),
        )]);
        let plan = build::aggregate(
            plan,
            &[],
            calls.into_iter().map(|(call, id)| call.alias(id)).collect(),
        )?;
        self.only_value(build::project(plan, exprs)?, columns.remove(0))
    }

    fn only_value(&mut self, plan: LogicalPlan, value: Output) -> Result<Typed> {
        let sql_type = value.sql_type;
        if outer_columns(&plan).is_empty() {
            // A second row is enough to show that there are too many.
            let plan = build::limit(build::project(plan, [column(&value.id)])?, 0, Some(2));
            return Ok(Typed::new(
                step_value(
                    self.steps.add(Step::Scalar(plan, sql_type)),
                    sql_type.arrow(),
                ),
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
            let plan = build::limit(
                build::project(plan, [lit(true).alias(self.names.fresh("exists"))])?,
                0,
                Some(1),
            );
            return Ok(step_value(
                self.steps.add(Step::Scalar(plan, SqlType::Boolean)),
                DataType::Boolean,
            )
            .is_not_null());
        }
        Ok(self.defer(plan, None, SqlType::Boolean).expr)
    }

    fn defer(&mut self, plan: LogicalPlan, value: Option<Output>, sql_type: SqlType) -> Typed {
        let stand_in = self.new_column("subquery", sql_type);
        self.scope().subqueries.push(Subquery {
            id: stand_in.id.clone(),
            plan,
            value,
            guard: None,
        });
        stand_in.typed()
    }

    /// `x > ALL (…)` is `NOT (x <= ANY (…))`.
    pub(super) fn quantified(
        &mut self,
        left: &ast::Expr,
        operator: &str,
        right: &ast::Expr,
        is_all: bool,
    ) -> Result<Typed> {
        let compared = comparison(operator).and_then(|operator| {
            if is_all {
                operator.negate()
            } else {
                Some(operator)
            }
        });
        let test = |binder: &mut Self, left: Vec<Typed>, right: Vec<Typed>| match compared {
            Some(operator) => binder.compare_rows(left, operator, right),
            None => {
                let value = binder.call(operator, [left, right].concat())?;
                binder
                    .argument_of("ANY", value, SqlType::Boolean)
                    .map(|test| if is_all { !test } else { test })
            }
        };
        if let ast::Expr::Subquery(query) = right {
            let (left, rows) = (self.exprs(left.row_members())?, self.query(query)?);
            return self.holds_for_some(left, rows, test).map(negate_if(is_all));
        }
        let (value, mut array) = (self.expr(left)?, self.expr(right)?);
        if array.untyped.is_some() {
            array = self.coerce_to_kind(array, value.sql_type.array())?;
        }
        let Some(element) = array.sql_type.element() else {
            bail!(
                WRONG_OBJECT_TYPE,
                "op ANY/ALL (array) requires array on right side"
            )
        };
        let found = match (
            array.constant_text().map(Array::parse).transpose()?,
            compared,
        ) {
            (Some(Array { elements, .. }), _) => {
                let constant = |text: Option<String>| {
                    text.map_or(Ok(Typed::null(element)), |text| {
                        Typed::of_element(&text, element)
                    })
                };
                let rows: Vec<_> = elements
                    .into_iter()
                    .map(|text| constant(text).map(|value| vec![value]))
                    .collect::<Result<_>>()?;
                if compared == Some(Operator::Eq) {
                    self.is_among(vec![value], rows)?
                } else {
                    super::check_repeatable(&value, rows.len())?;
                    Typed::boolean(any(rows
                        .into_iter()
                        .map(|row| test(self, vec![value.clone()], row))
                        .collect::<Result<_>>()?))
                }
            }
            (None, Some(Operator::Eq)) => self.equals_some_element(value, array, element)?,
            (None, Some(operator)) if !array.expr.is_volatile() => {
                self.holds_for_some_element(value, operator, array)?
            }
            (None, _) => {
                let outer = Typed {
                    expr: self.seen_from_subquery(array.expr.clone())?,
                    ..array.clone()
                };
                let rows = self.rows_of_calls(false, |binder| {
                    Ok(vec![("unnest".into(), binder.call("unnest", vec![outer])?)])
                })?;
                only_if(
                    array.expr.is_not_null(),
                    self.holds_for_some(vec![value], rows, test)?,
                )
            }
        };
        Ok(negate_if(is_all)(found))
    }

    fn equals_some_element(
        &mut self,
        mut value: Typed,
        mut array: Typed,
        element: SqlType,
    ) -> Result<Typed> {
        self.compare_values(value.clone(), Operator::Eq, Typed::null(element))?;
        // The call would take the common type, in which a `real` rounds an integer and a `varchar` counts padding.
        let kind = comparison_kind("=", &[value.clone(), Typed::null(element)])?;
        if kind.is_float() || kind.is_text() {
            value = self.coerce_to_kind(value, kind)?;
            array = self.coerce_to_kind(array, kind.array())?;
        }
        self.call(":equals_any", vec![value, array])
    }

    /// An inequality holds for some element only if it holds for the least or the greatest, so it needs no subquery.
    fn holds_for_some_element(
        &mut self,
        value: Typed,
        operator: Operator,
        array: Typed,
    ) -> Result<Typed> {
        let extremes: &[&str] = match operator {
            Operator::Gt | Operator::GtEq => &[":least_element"],
            Operator::Lt | Operator::LtEq => &[":greatest_element"],
            _ => &[":least_element", ":greatest_element"],
        };
        super::check_repeatable(&value, extremes.len())?;
        super::check_repeatable(&array, extremes.len() + 2)?;
        let mut outcomes = Vec::new();
        for extreme in extremes {
            let element = self.call(extreme, vec![array.clone()])?;
            outcomes.push(self.compare_values(value.clone(), operator, element)?);
        }
        let has_null = self.call(":has_null_element", vec![array.clone()])?.expr;
        outcomes.push(has_null.and(null(&DataType::Boolean)));
        let has_elements = self.call("cardinality", vec![array])?.expr.gt(lit(0_i32));
        Ok(Typed::boolean(any(outcomes).and(has_elements)))
    }

    /// True if the comparison holds for some row; else NULL if it is NULL for some row; else false.
    pub(super) fn any_row(
        &mut self,
        left: &ast::Expr,
        operator: Operator,
        query: &ast::Query,
    ) -> Result<Typed> {
        let (left, rows) = (self.exprs(left.row_members())?, self.query(query)?);
        self.holds_for_some(left, rows, |binder, left, right| {
            binder.compare_rows(left, operator, right)
        })
    }

    fn holds_for_some(
        &mut self,
        left: Vec<Typed>,
        Bound { plan, columns }: Bound,
        test: impl FnOnce(&mut Self, Vec<Typed>, Vec<Typed>) -> Result<Expr>,
    ) -> Result<Typed> {
        left.iter()
            .try_for_each(|value| super::check_repeatable(value, 2))?;
        if left.len() != columns.len() {
            bail!(
                SYNTAX_ERROR,
                "subquery has too {} columns",
                if columns.len() > left.len() {
                    "many"
                } else {
                    "few"
                }
            );
        }
        let right: Vec<_> = columns
            .iter()
            .map(|output| output.typed().labelled(output.sql_type))
            .collect();
        let outer = left.iter().map(|value| {
            Ok(Typed {
                expr: self.seen_from_subquery(value.expr.clone())?,
                ..value.clone()
            })
        });
        let outer = outer.collect::<Result<_>>()?;
        let test = test(self, outer, right.clone())?;
        let matches = self.has_rows(build::filter(plan.clone(), vec![test.clone()])?)?;

        let schema = Arc::clone(&self.scope().schema);
        let left_may_be_null = left
            .iter()
            .any(|value| value.expr.nullable(&schema).unwrap_or(true));
        let right_may_be_null = right
            .iter()
            .any(|value| value.expr.nullable(plan.schema()).unwrap_or(true));
        let mut doubts = Vec::new();
        if let ([left], [right]) = (&left[..], &right[..]) {
            // Asked apart, so that neither question pairs every row with every other.
            if left_may_be_null {
                doubts.push(
                    left.expr
                        .clone()
                        .is_null()
                        .and(self.has_rows(plan.clone())?),
                );
            }
            if right_may_be_null {
                doubts
                    .push(self.has_rows(build::filter(plan, vec![right.expr.clone().is_null()])?)?);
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
        replace(expr, |part| {
            name_of(part).and_then(|id| Some(outer_reference(id, *self.types.get(id)?)))
        })
    }

    /// Has each subquery of a `CASE` that could fail see only the rows that reach it.
    pub(super) fn guard_subqueries(&mut self, branches: &[(Expr, Expr)], otherwise: &Expr) {
        let Some(scope) = self
            .scopes
            .last_mut()
            .filter(|scope| !scope.subqueries.is_empty())
        else {
            return;
        };
        let (mut seen, mut passed) = (HashSet::new(), Vec::new());
        for (condition, result) in branches
            .iter()
            .map(|(condition, result)| (condition, result))
            .chain([(&lit(true), otherwise)])
        {
            for (part, last_test) in [(condition, lit(true)), (result, condition.clone())] {
                let ids: Vec<_> = columns_in(part)
                    .into_iter()
                    .filter(|id| seen.insert(id.clone()))
                    .collect();
                for subquery in scope
                    .subqueries
                    .iter_mut()
                    .filter(|subquery| ids.contains(&subquery.id) && could_fail(subquery))
                {
                    let inner = subquery.guard.take().unwrap_or(lit(true));
                    let guard = case(
                        [passed.clone(), vec![(last_test.clone(), inner)]].concat(),
                        lit(false),
                    );
                    subquery.guard = Some(guard).filter(|guard| !guard.is_volatile());
                }
            }
            passed.push((condition.clone(), lit(false)));
        }
    }

    /// For rows that do not need the subquery, it reads NULL in place of the outer values.
    fn apply_guard(&mut self, plan: LogicalPlan, subquery: &mut Subquery) -> Result<LogicalPlan> {
        let Some(guard) = subquery.guard.take() else {
            return Ok(plan);
        };
        let (plan, mut added, mut renamed) =
            (self.supply(plan, [&guard])?, Vec::new(), HashMap::new());
        for id in outer_columns(&subquery.plan) {
            if let (true, Some(&sql_type)) = (build::has_column(&plan, &id), self.types.get(&id)) {
                let copy = self.new_column(&id, sql_type).id;
                added.push(
                    only_if(guard.clone(), Typed::new(column(&id), sql_type))
                        .expr
                        .alias(&copy),
                );
                renamed.insert(id, outer_reference(&copy, sql_type));
            }
        }
        subquery.replace(|part| {
            if let Expr::OuterReferenceColumn(_, old) = part {
                renamed.get(&old.name).cloned()
            } else {
                None
            }
        })?;
        build::extend(plan, added)
    }

    fn deferred(&mut self, id: &str) -> Option<Subquery> {
        self.scope()
            .subqueries
            .iter()
            .find(|subquery| subquery.id == id)
            .cloned()
    }

    /// The outer columns that it reads, also by way of other subqueries' values.
    pub(in crate::bind) fn read_by_subquery(&mut self, subquery: &Subquery) -> Vec<String> {
        let ids = outer_columns(&subquery.plan)
            .into_iter()
            .chain(subquery.guard.iter().flat_map(columns_in));
        ids.flat_map(|id| {
            self.deferred(&id)
                .map_or(vec![id], |inner| self.read_by_subquery(&inner))
        })
        .collect()
    }

    /// Makes the plan supply every column that these expressions read.
    pub(in crate::bind) fn supply<'e>(
        &mut self,
        plan: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<LogicalPlan> {
        exprs
            .into_iter()
            .flat_map(columns_in)
            .try_fold(plan, |plan, id| self.supply_column(plan, &id))
    }

    fn supply_column(&mut self, plan: LogicalPlan, id: &str) -> Result<LogicalPlan> {
        if build::has_column(&plan, id) {
            return Ok(plan);
        }
        if let Some((value, _)) = self
            .scope()
            .drawn
            .iter()
            .find(|(_, own)| own == id)
            .cloned()
        {
            return build::extend(self.supply(plan, [&value])?, vec![value.alias(id)]);
        }
        // Only grouping takes a query's columns away.
        let Some(mut subquery) = self.deferred(id) else {
            bail!(
                GROUPING_ERROR,
                "column \"{}\" must appear in the GROUP BY clause or be used in an aggregate function",
                self.full_name(id)
            );
        };
        let plan = self.supply_subquery(plan, &subquery)?;
        let plan = self.apply_guard(plan, &mut subquery)?;
        match subquery.value {
            Some(value) => {
                self.unnester()
                    .join_scalar(plan, subquery.plan, &value.id, value.sql_type, id)
            }
            None => self.unnester().join_mark(plan, subquery.plan, id),
        }
    }

    /// Supplies the columns of this query that the subquery reads. The rest belong to queries further out.
    fn supply_subquery(
        &mut self,
        mut plan: LogicalPlan,
        subquery: &Subquery,
    ) -> Result<LogicalPlan> {
        for id in outer_columns(&subquery.plan) {
            let scope = self.scope();
            let is_drawn = scope.drawn.iter().any(|(_, own)| *own == id);
            if is_drawn
                || scope.schema.has_column_with_unqualified_name(&id)
                || self.deferred(&id).is_some()
            {
                plan = self.supply_column(plan, &id)?;
            }
        }
        Ok(plan)
    }

    fn full_name(&mut self, id: &str) -> String {
        let relations = &self.scope().namespace.relations;
        let found = relations.iter().find_map(|(table, columns)| {
            Some((table, columns.iter().find(|column| column.id == id)?))
        });
        found.map_or_else(
            || readable(id).to_owned(),
            |(table, column)| format!("{table}.{}", column.name),
        )
    }

    /// Filters the plan. A test for rows in a subquery becomes a semi-join or an anti-join.
    pub(in crate::bind) fn apply_condition(
        &mut self,
        plan: LogicalPlan,
        condition: Expr,
    ) -> Result<LogicalPlan> {
        let is_ready = |conjunct: &Expr| {
            columns_in(conjunct)
                .iter()
                .all(|id| build::has_column(&plan, id))
        };
        let (ready, waiting): (Vec<_>, Vec<_>) =
            conjuncts(condition).into_iter().partition(is_ready);
        let mut plan = build::filter(plan, ready)?;
        for conjunct in waiting {
            let (tested, kind) = match &conjunct {
                Expr::Not(inner) => (&**inner, JoinType::LeftAnti),
                other => (other, JoinType::LeftSemi),
            };
            plan = match name_of(tested)
                .and_then(|id| self.deferred(id))
                .filter(|subquery| subquery.value.is_none())
            {
                Some(subquery) => {
                    let plan = self.supply_subquery(plan, &subquery)?;
                    self.unnester()
                        .join(plan, subquery.plan, kind, Vec::new())?
                }
                None => build::filter(self.supply(plan, [&conjunct])?, vec![conjunct])?,
            };
        }
        Ok(plan)
    }
}
