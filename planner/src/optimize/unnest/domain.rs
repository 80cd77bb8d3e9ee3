//! Unnests any subquery, by the method of Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).
//!
//! The *domain* is the distinct outer values that the subquery reads. It is joined in below the nodes
//! that read them, and every node above then keeps the rows of different outer values apart.

use arrow::datatypes::DataType;
use datafusion::common::JoinType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, Join, Limit, LogicalPlan, Operator, SortExpr, binary_expr, cast, lit};

use super::{depends, localize, over_no_rows};
use crate::error::{Error, Result};
use crate::optimize::JoinCondition;
use crate::plan::expr::{coalesce, column, row_number};
use crate::plan::{Names, Series, build, may_vary};

/// The outer plan is copied into the domain, so each subquery doubles it. Past this size it is run once, if it can be.
const LARGE_OUTER_NODES: usize = 400;
const MAX_OUTER_NODES: usize = 5000;

pub(super) struct Domain<'a> {
    names: &'a Names,
    outer: &'a [String],
    values: LogicalPlan,
}

/// A plan with no outer references, and the names of its columns that hold the outer values.
type Unnested = (LogicalPlan, Vec<String>);

pub(super) fn same_values(left: &[String], right: &[String]) -> Vec<Expr> {
    left.iter()
        .zip(right)
        .map(|(left, right)| binary_expr(column(left), Operator::IsNotDistinctFrom, column(right)))
        .collect()
}

/// The least part of a plan in which these columns take the same values. It leaves out the joins of other subqueries.
fn source_of<'p>(mut plan: &'p LogicalPlan, columns: &[String]) -> &'p LogicalPlan {
    loop {
        let input = match plan {
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Join(Join { join_type: JoinType::Left | JoinType::LeftMark, left, .. }) => left,
            _ => return plan,
        };
        if !columns.iter().all(|name| build::has_column(input, name)) {
            return plan;
        }
        plan = input;
    }
}

/// A part of the plan that gives the same rows on each run, and in which these columns take at least the same values.
/// The subquery may then be run for values that no outer row has, and those results are never read.
fn steady_source_of<'p>(plan: &'p LogicalPlan, columns: &[String]) -> Result<&'p LogicalPlan> {
    let mut plan = source_of(plan, columns);
    while may_vary(plan) {
        let inputs = match plan {
            LogicalPlan::Join(join) if join.join_type == JoinType::Inner => vec![&*join.left, &*join.right],
            LogicalPlan::Join(join) if join.join_type != JoinType::Full => vec![&*join.left],
            LogicalPlan::Join(_) | LogicalPlan::Union(_) => Vec::new(),
            other => other.inputs(),
        };
        plan = (inputs.into_iter().find(|input| columns.iter().all(|name| build::has_column(input, name))))
            .ok_or_else(|| Error::unsupported("this nesting of subqueries over rows that may vary"))?;
    }
    Ok(plan)
}

fn has_more_nodes(plan: &LogicalPlan, count: usize) -> bool {
    let mut nodes = 0..count;
    plan.exists(|_| Ok(nodes.next().is_none())).unwrap_or(true)
}

pub(super) fn is_costly_to_copy(plan: &LogicalPlan, outer: &[String]) -> bool {
    has_more_nodes(source_of(plan, outer), LARGE_OUTER_NODES)
}

impl<'a> Domain<'a> {
    pub(super) fn of(names: &'a Names, outer_plan: &LogicalPlan, outer: &'a [String]) -> Result<Self> {
        let outer_plan = steady_source_of(outer_plan, outer)?;
        if has_more_nodes(outer_plan, MAX_OUTER_NODES) {
            return Err(crate::sql::too_deep());
        }
        Ok(Self { names, outer, values: build::aggregate(outer_plan.clone(), outer, Vec::new())? })
    }

    fn fresh_names(&self) -> Vec<String> {
        self.outer.iter().map(|name| self.names.fresh(name)).collect()
    }

    fn copy(&self) -> Result<Unnested> {
        let names = self.fresh_names();
        Ok((
            build::project(
                self.values.clone(),
                self.outer.iter().zip(&names).map(|(old, new)| column(old).alias(new)),
            )?,
            names,
        ))
    }

    fn localize_all(&self, exprs: &[Expr], values: &[String]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| localize(expr.clone(), self.outer, values)).collect()
    }

    #[recursive::recursive]
    pub(super) fn push_into(&self, plan: &LogicalPlan) -> Result<Unnested> {
        if !depends(plan, self.outer) {
            let (domain, values) = self.copy()?;
            return Ok((build::join(plan.clone(), domain, JoinType::Inner, Vec::new())?, values));
        }
        let input = match plan {
            LogicalPlan::Join(join) => return self.push_into_join(join),
            LogicalPlan::Limit(limit) => return self.push_into_limit(limit),
            LogicalPlan::Union(union) => return self.push_into_union(plan, &union.inputs),
            other => other.inputs().pop().ok_or_else(|| Error::bug("a leaf reads an outer row"))?,
        };
        let (input, values) = self.push_into(input)?;
        let unnested = match plan {
            LogicalPlan::Sort(_) => input,
            LogicalPlan::Filter(filter) => {
                build::filter(input, vec![localize(filter.predicate.clone(), self.outer, &values)?])?
            }
            LogicalPlan::Projection(projection) => build::project(
                input,
                self.localize_all(&projection.expr, &values)?.into_iter().chain(values.iter().map(column)),
            )?,
            LogicalPlan::Window(window) => {
                let by_outer_value = |call: Expr| {
                    crate::plan::expr::replace(call, |part| {
                        let Expr::WindowFunction(mut call) = part.clone() else { return None };
                        call.params.partition_by.extend(values.iter().map(column));
                        Some(Expr::WindowFunction(call))
                    })
                };
                self.localize_all(&window.window_expr, &values)?
                    .into_iter()
                    .try_fold(input, |input, call| build::window(input, by_outer_value(call)?))?
            }
            LogicalPlan::Aggregate(aggregate) => {
                let keys: Vec<_> =
                    build::names_of(plan).take(aggregate.group_expr.len()).chain(&values).cloned().collect();
                let grouped = build::aggregate(input, &keys, self.localize_all(&aggregate.aggr_expr, &values)?)?;
                if !aggregate.group_expr.is_empty() {
                    return Ok((grouped, values));
                }
                // With no keys there is a row even for an outer value that met none.
                let (domain, all_values) = self.copy()?;
                let filled = aggregate
                    .aggr_expr
                    .iter()
                    .zip(build::names_of(plan))
                    .map(|(call, name)| over_no_rows(call, name).alias(name));
                let joined = build::join(domain, grouped, JoinType::Left, same_values(&all_values, &values))?;
                return Ok((build::project(joined, filled.chain(all_values.iter().map(column)))?, all_values));
            }
            other => {
                let series =
                    Series::of(other).ok_or_else(|| Error::bug(format_args!("cannot unnest {}", other.display())))?;
                series.over(input, self.localize_all(&series.args, &values)?)?
            }
        };
        Ok((unnested, values))
    }

    fn push_into_join(&self, join: &Join) -> Result<Unnested> {
        let (kind, tests) = (join.join_type, JoinCondition::tests(join));
        if kind != JoinType::Full && !depends(&join.right, self.outer) {
            let (left, values) = self.push_into(&join.left)?;
            return Ok((
                build::join(left, join.right.as_ref().clone(), kind, self.localize_all(&tests, &values)?)?,
                values,
            ));
        }
        let (right, right_values) = self.push_into(&join.right)?;
        if kind == JoinType::Inner && !depends(&join.left, self.outer) {
            return Ok((
                build::join(join.left.as_ref().clone(), right, kind, self.localize_all(&tests, &right_values)?)?,
                right_values,
            ));
        }
        let (left, values) = self.push_into(&join.left)?;
        let joined = build::join(
            left,
            right,
            kind,
            [self.localize_all(&tests, &values)?, same_values(&values, &right_values)].concat(),
        )?;
        if kind != JoinType::Full {
            return Ok((joined, values));
        }
        let merged = self.fresh_names();
        let either = values
            .iter()
            .zip(&right_values)
            .zip(&merged)
            .map(|((left, right), name)| coalesce(column(left), column(right)).alias(name));
        Ok((build::extend(joined, either.collect())?, merged))
    }

    /// A limit for each outer value is a test of the row's number among that value's rows.
    fn push_into_limit(&self, limit: &Limit) -> Result<Unnested> {
        let (input, order) = match &*limit.input {
            LogicalPlan::Sort(sort) => (&sort.input, &sort.expr[..]),
            _ => (&limit.input, &[][..]),
        };
        let (input, values) = self.push_into(input)?;
        let order = order
            .iter()
            .map(|key| Ok(key.with_expr(localize(key.expr.clone(), self.outer, &values)?)))
            .collect::<Result<Vec<SortExpr>>>()?;
        let number = self.names.fresh("row_number");
        let numbered = build::window(input, row_number(values.iter().map(column).collect(), order).alias(&number))?;
        let count =
            |count: &Option<Box<Expr>>| localize(count.as_deref().cloned().unwrap_or_default(), self.outer, &values);
        let (place, fetch) = (cast(column(number), DataType::Int64) - count(&limit.skip)?, count(&limit.fetch)?);
        let tests = vec![place.clone().gt(lit(0_i64)), fetch.clone().is_null().or(place.lt_eq(fetch))];
        Ok((build::filter(numbered, tests)?, values))
    }

    fn push_into_union(&self, union: &LogicalPlan, inputs: &[std::sync::Arc<LogicalPlan>]) -> Result<Unnested> {
        let merged = self.fresh_names();
        let branch = |input: &std::sync::Arc<LogicalPlan>| {
            let (input, values) = self.push_into(input)?;
            build::project(
                input,
                build::names_of(union)
                    .map(column)
                    .chain(values.iter().zip(&merged).map(|(old, new)| column(old).alias(new))),
            )
        };
        Ok((build::union(inputs.iter().map(branch).collect::<Result<_>>()?)?, merged))
    }
}
