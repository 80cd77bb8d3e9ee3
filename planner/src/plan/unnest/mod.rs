//! Turns a subquery that reads the outer row into a join, so that it runs once and not once a row.
//!
//! Most such subqueries read the outer row only in filters, which can be pulled up into the join's
//! condition. Any other is run for all the outer values at once: see [`domain`].

mod domain;

use std::collections::HashMap;

use arrow::datatypes::DataType;
use covey_exec::functions::misc::fail;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::SqlType;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Aggregate, BinaryExpr, Expr, LogicalPlan, Operator, cast, lit};
use itertools::Itertools;

use super::JoinCondition;
use crate::plan::expr::{
    any_value, case, coalesce, column, columns_in, count_rows, is_risky, name_of, replace,
    row_number, visit, visit_plan,
};
use crate::plan::{Names, Series, Steps, build, may_vary};

/// The columns of outer queries that a plan reads.
pub fn outer_columns(plan: &LogicalPlan) -> Vec<String> {
    let mut names = Vec::new();
    visit_plan(plan, |part| names.extend(outer_name(part).cloned()));
    names.into_iter().unique().collect()
}

fn outer_name(expr: &Expr) -> Option<&String> {
    match expr {
        Expr::OuterReferenceColumn(_, column) => Some(&column.name),
        _ => None,
    }
}

/// Makes an expression read these outer columns from its own input, where they have these names.
fn localize(expr: Expr, outer: &[String], local: &[String]) -> Result<Expr> {
    replace(expr, |part| {
        outer_name(part)
            .and_then(|name| outer.iter().position(|own| own == name))
            .map(|place| column(&local[place]))
    })
}

fn reads(expr: &Expr, outer: &[String]) -> bool {
    let mut is_read = false;
    visit(expr, |part| {
        is_read |= outer_name(part).is_some_and(|name| outer.contains(name))
    });
    is_read
}

fn depends(plan: &LogicalPlan, outer: &[String]) -> bool {
    outer_columns(plan).iter().any(|name| outer.contains(name))
}

/// Whether it makes a volatile call on rows that follow the outer row, and so may differ for equal outer values.
fn varies_by_outer_row(plan: &LogicalPlan, outer: &[String]) -> bool {
    let varies = |node: &LogicalPlan| {
        node.expressions().iter().any(Expr::is_volatile) && depends(node, outer)
    };
    plan.exists(|node| Ok(varies(node))).unwrap_or(true)
}

/// An aggregate's value for an outer row that met no rows, where the outer join left NULL.
fn over_no_rows(aggregate: &Expr, name: &str) -> Expr {
    match aggregate.clone().unalias() {
        Expr::AggregateFunction(call) if call.func == count_udaf() => {
            coalesce(column(name), lit(0_i64))
        }
        _ => column(name),
    }
}

pub fn too_many_rows() -> Error {
    SqlState::CARDINALITY_VIOLATION
        .error("more than one row returned by a subquery used as an expression")
}

pub struct Unnester<'a> {
    pub names: &'a Names,
    pub steps: &'a mut Steps,
}

impl Unnester<'_> {
    /// Joins two plans, of which the right may read the left's columns.
    pub fn join(
        &mut self,
        mut left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        mut tests: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let mut outer: Vec<_> = outer_columns(&right)
            .into_iter()
            .filter(|name| build::has_column(&left, name))
            .collect();
        if kind == JoinType::Inner
            && !outer.is_empty()
            && let Some(inlined) = inline(&left, &right, &outer)?
        {
            return build::filter(inlined, tests);
        }
        let pulled = if varies_by_outer_row(&right, &outer) {
            // With its number among the outer values, no two rows share a run of the subquery.
            let number = self.names.fresh("row_number");
            left = self.numbered(left, &number)?;
            outer.push(number);
            None
        } else {
            self.pull_up(&right, &outer)?
        };
        let right = match pulled {
            Some((right, pulled)) => {
                tests.extend(
                    pulled
                        .into_iter()
                        .map(|test| localize(test, &outer, &outer))
                        .collect::<Result<Vec<_>>>()?,
                );
                right
            }
            None => {
                if domain::is_costly_to_copy(&left, &outer) && outer_columns(&left).is_empty() {
                    left = self.share(left)?;
                } else if may_vary(&left) {
                    left = self.share_varying_parts(left)?;
                }
                let (right, conditions) =
                    domain::Domain::of(self.names, self.steps, &left, &outer)?.unnest(&right)?;
                tests.extend(conditions);
                right
            }
        };
        build::join(left, right, kind, tests)
    }

    /// Gives each row a number that is the same in every copy of the plan.
    fn numbered(&mut self, plan: LogicalPlan, name: &str) -> Result<LogicalPlan> {
        if !outer_columns(&plan).is_empty() {
            return Err(Error::unsupported(
                "a volatile function in a correlated subquery within another",
            ));
        }
        let unsigned = self.names.fresh(name);
        let plan = build::window(plan, row_number(Vec::new(), Vec::new()).alias(&unsigned))?;
        let kept = build::names_of(&plan)
            .filter(|own| **own != unsigned)
            .map(column)
            .collect_vec();
        let number = cast(column(&unsigned), DataType::Int64).alias(name);
        self.share(build::project(plan, kept.into_iter().chain([number]))?)
    }

    fn share(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let columns = build::names_of(&plan).cloned().collect();
        self.steps.share(plan, columns)
    }

    /// Has each part that could give other rows on a second run be run once, unless it reads an outer row.
    fn share_varying_parts(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let shared = plan.transform_down(|node| {
            // A sort stays with the limit above it, which needs its keys.
            if matches!(node, LogicalPlan::Sort(_)) || !outer_columns(&node).is_empty() {
                return Ok(Transformed::no(node));
            }
            let node = if may_vary(&node) {
                self.share(node)?
            } else {
                node
            };
            Ok(Transformed::new(node, true, TreeNodeRecursion::Jump))
        });
        Ok(shared?.data)
    }

    /// Adds a column that says whether the subquery has rows.
    pub fn join_mark(
        &mut self,
        left: LogicalPlan,
        subquery: LogicalPlan,
        name: &str,
    ) -> Result<LogicalPlan> {
        let kept: Vec<_> = build::names_of(&left).map(column).collect();
        let marked = self.join(left, subquery, JoinType::LeftMark, Vec::new())?;
        build::project(marked, kept.into_iter().chain([column("mark").alias(name)]))
    }

    /// Adds a column with the subquery's one `value`.
    pub fn join_scalar(
        &mut self,
        left: LogicalPlan,
        subquery: LogicalPlan,
        value: &str,
        sql_type: SqlType,
        name: &str,
    ) -> Result<LogicalPlan> {
        let outer: Vec<_> = outer_columns(&subquery)
            .into_iter()
            .filter(|name| build::has_column(&left, name))
            .collect();
        let (input, aggregates, value) = match over_one_aggregate(&subquery, column(value))? {
            Some((aggregate, value)) => (
                aggregate.input.as_ref().clone(),
                aggregate.aggr_expr.clone(),
                value,
            ),
            None => {
                let (count, first) = (self.names.fresh("count"), self.names.fresh(value));
                let checked = case(
                    vec![(
                        column(&count).gt(lit(1_i64)),
                        fail(&too_many_rows(), sql_type),
                    )],
                    column(&first),
                );
                (
                    subquery,
                    vec![
                        count_rows().alias(count),
                        any_value(column(value)).alias(first),
                    ],
                    checked,
                )
            }
        };

        let kept: Vec<_> = build::names_of(&left).map(column).collect();
        let (joined, value) = match self.grouped_by_correlation(&input, &aggregates, &outer)? {
            Some((grouped, tests)) => {
                let filled = |part: &Expr| {
                    let name = name_of(part)?;
                    aggregates
                        .iter()
                        .find(|aggregate| matches!(aggregate, Expr::Alias(alias) if alias.name == *name))
                        .map(|aggregate| over_no_rows(aggregate, name))
                };
                (
                    build::join(left, grouped, JoinType::Left, tests)?,
                    replace(value, filled)?,
                )
            }
            None => (
                self.join(
                    left,
                    build::aggregate(input, &[], aggregates)?,
                    JoinType::Inner,
                    Vec::new(),
                )?,
                value,
            ),
        };
        build::project(
            joined,
            kept.into_iter()
                .chain([localize(value, &outer, &outer)?.alias(name)]),
        )
    }

    /// If the input only compares its own values with the outer row's for equality, groups by those
    /// values. Gives the tests that match each outer row with its group.
    fn grouped_by_correlation(
        &self,
        input: &LogicalPlan,
        aggregates: &[Expr],
        outer: &[String],
    ) -> Result<Option<(LogicalPlan, Vec<Expr>)>> {
        if varies_by_outer_row(input, outer) || aggregates.iter().any(Expr::is_volatile) {
            return Ok(None);
        }
        // What could fail must not meet the rows that no outer row asks for.
        let pulled = self.pull_up(input, outer)?.filter(|_| {
            aggregates
                .iter()
                .all(|aggregate| !reads(aggregate, outer) && !is_risky(aggregate))
        });
        let Some((input, correlations)) = pulled else {
            return Ok(None);
        };
        let (mut keys, mut added, mut tests) = (Vec::new(), Vec::new(), Vec::new());
        for correlation in correlations {
            let Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Eq,
                right,
            }) = correlation
            else {
                return Ok(None);
            };
            let (outer_value, own) = if reads(&left, outer) {
                (*left, *right)
            } else {
                (*right, *left)
            };
            if outer_value.any_column_refs() || reads(&own, outer) {
                return Ok(None);
            }
            let key = self
                .names
                .fresh(name_of(&own).map_or("key", String::as_str));
            tests.push(localize(outer_value, outer, outer)?.eq(column(&key)));
            added.push(own.alias(&key));
            keys.push(key);
        }
        Ok(Some((
            build::aggregate(build::extend(input, added)?, &keys, aggregates.to_vec())?,
            tests,
        )))
    }

    /// The plan without its tests of the `outer` columns, and those tests. `None` if it has other uses for them.
    fn pull_up(
        &self,
        plan: &LogicalPlan,
        outer: &[String],
    ) -> Result<Option<(LogicalPlan, Vec<Expr>)>> {
        if outer.is_empty() || !depends(plan, outer) {
            return Ok(Some((plan.clone(), Vec::new())));
        }
        macro_rules! pulled {
            ($input:expr) => {
                match self.pull_up($input, outer)? {
                    Some(pulled) => pulled,
                    None => return Ok(None),
                }
            };
        }
        let correlated = |tests: Vec<Expr>| -> (Vec<_>, Vec<_>) {
            tests.into_iter().partition(|test| reads(test, outer))
        };
        Ok(Some(match plan {
            LogicalPlan::Filter(filter) if !filter.predicate.is_volatile() => {
                let ((input, below), (own, kept)) = (
                    pulled!(&filter.input),
                    correlated(split_conjunction_owned(filter.predicate.clone())),
                );
                (build::filter(input, kept)?, [below, own].concat())
            }
            LogicalPlan::Sort(sort) => pulled!(&sort.input),
            LogicalPlan::Projection(projection)
                if projection
                    .expr
                    .iter()
                    .all(|expr| !reads(expr, outer) && !is_risky(expr)) =>
            {
                let (input, tests) = pulled!(&projection.input);
                let carried: Vec<_> = tests
                    .iter()
                    .flat_map(columns_in)
                    .unique()
                    .map(|name| (self.names.fresh(&name), name))
                    .collect();
                let new_names: HashMap<_, _> =
                    carried.iter().map(|(new, old)| (old, new)).collect();
                let rename = |test| {
                    replace(test, |part| {
                        new_names.get(name_of(part)?).map(|&new| column(new))
                    })
                };
                let tests = tests.into_iter().map(rename).collect::<Result<_>>()?;
                (
                    build::project(
                        input,
                        projection
                            .expr
                            .iter()
                            .cloned()
                            .chain(carried.iter().map(|(new, old)| column(old).alias(new))),
                    )?,
                    tests,
                )
            }
            LogicalPlan::Join(join) if join.join_type != JoinType::Full => {
                let ((left, from_left), (right, from_right)) =
                    (pulled!(&join.left), pulled!(&join.right));
                let (own, kept) = correlated(JoinCondition::tests(join));
                if join.join_type != JoinType::Inner && own.len() + from_right.len() > 0 {
                    return Ok(None);
                }
                (
                    build::join(left, right, join.join_type, kept)?,
                    [from_left, from_right, own].concat(),
                )
            }
            _ => return Ok(None),
        }))
    }
}

/// A plan that makes its rows from the outer row alone can make them from each row of `left` in turn.
#[recursive::recursive]
fn inline(left: &LogicalPlan, plan: &LogicalPlan, outer: &[String]) -> Result<Option<LogicalPlan>> {
    let input = match plan {
        LogicalPlan::EmptyRelation(_) => return Ok(Some(left.clone())),
        _ if matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Filter(_))
            || Series::of(plan).is_some() =>
        {
            plan.inputs()[0]
        }
        _ => return Ok(None),
    };
    let Some(input) = inline(left, input, outer)? else {
        return Ok(None);
    };
    let exprs: Vec<_> = plan
        .expressions()
        .into_iter()
        .map(|expr| localize(expr, outer, outer))
        .try_collect()?;
    Ok(Some(match (plan, Series::of(plan)) {
        (_, Some(series)) => series.over(input, exprs)?,
        (LogicalPlan::Filter(_), _) => build::filter(input, exprs)?,
        _ => build::project(input, build::names_of(left).map(column).chain(exprs))?,
    }))
}

/// If the plan only computes from an aggregate with no keys, that aggregate and `value` in its terms.
fn over_one_aggregate(plan: &LogicalPlan, value: Expr) -> Result<Option<(&Aggregate, Expr)>> {
    match plan {
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
            Ok(Some((aggregate, value)))
        }
        LogicalPlan::Projection(projection) => {
            let definition = |part: &Expr| {
                Some(
                    projection.expr
                        [build::names_of(plan).position(|name| Some(name) == name_of(part))?]
                    .clone()
                    .unalias(),
                )
            };
            over_one_aggregate(&projection.input, replace(value, definition)?)
        }
        _ => Ok(None),
    }
}
