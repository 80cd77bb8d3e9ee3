//! Unnests any subquery, by the method of Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).
//!
//! The *domain* is the distinct outer values that the subquery reads. It is joined in below the nodes
//! that read them, and every node above then keeps the rows of different outer values apart.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::DataType;
use covey_sql::error::{Error, Result};
use datafusion::common::JoinType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, Limit, LogicalPlan, Operator, SortExpr, binary_expr, cast, lit,
};

use super::{depends, outer_columns, outer_name, over_no_rows};
use crate::plan::expr::{coalesce, column, replace, row_number};
use crate::plan::{JoinCondition, Names, Series, Steps, build, may_vary};

/// The outer plan is copied into the domain, so each subquery doubles it. Past this size it is run once, if it can be.
const LARGE_OUTER_NODES: usize = 400;
const MAX_OUTER_NODES: usize = 5000;

pub(super) struct Domain<'a> {
    names: &'a Names,
    steps: &'a mut Steps,
    outer: &'a [String],
    /// The outer columns that are floats, with their types. The domain holds these as text: 0 and -0 would be one
    /// value to a group or a join, but the subquery can tell them apart.
    floats: HashMap<&'a String, DataType>,
    values: LogicalPlan,
    /// The subplans that may vary and that the subquery has more than once.
    repeated: HashSet<LogicalPlan>,
    /// What those of them that have been met have become.
    unnested: HashMap<LogicalPlan, Unnested>,
}

/// A plan with no outer references, and the names of its columns that hold the outer values.
type Unnested = (LogicalPlan, Vec<String>);

fn same_values(left: &[String], right: &[String]) -> Vec<Expr> {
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
            LogicalPlan::Join(Join {
                join_type: JoinType::Left | JoinType::LeftMark,
                left,
                ..
            }) => left,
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
fn steady_source_of<'p>(plan: &'p LogicalPlan, columns: &[String]) -> Option<&'p LogicalPlan> {
    let mut plan = source_of(plan, columns);
    while may_vary(plan) {
        let inputs = match plan {
            LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
                vec![&*join.left, &*join.right]
            }
            LogicalPlan::Join(join) if join.join_type != JoinType::Full => vec![&*join.left],
            LogicalPlan::Join(_) | LogicalPlan::Union(_) => Vec::new(),
            other => other.inputs(),
        };
        plan = inputs
            .into_iter()
            .find(|input| columns.iter().all(|name| build::has_column(input, name)))?;
    }
    Some(plan)
}

fn repeated_varying_subplans(subquery: &LogicalPlan) -> HashSet<LogicalPlan> {
    let mut seen = HashSet::new();
    let mut repeated = HashSet::new();
    let mut pending = vec![subquery];
    while let Some(subplan) = pending.pop() {
        if !may_vary(subplan) {
            continue;
        }
        if seen.insert(subplan) {
            pending.extend(subplan.inputs());
        } else {
            repeated.insert(subplan.clone());
        }
    }
    repeated
}

/// An outer column, as the domain holds it.
fn encoded(name: &String, floats: &HashMap<&String, DataType>) -> Expr {
    if floats.contains_key(name) {
        cast(column(name), DataType::Utf8View)
    } else {
        column(name)
    }
}

fn has_more_nodes(plan: &LogicalPlan, count: usize) -> bool {
    let mut nodes = 0..count;
    plan.exists(|_| Ok(nodes.next().is_none())).unwrap_or(true)
}

pub(super) fn is_costly_to_copy(plan: &LogicalPlan, outer: &[String]) -> bool {
    has_more_nodes(source_of(plan, outer), LARGE_OUTER_NODES)
}

impl<'a> Domain<'a> {
    pub(super) fn of(
        names: &'a Names,
        steps: &'a mut Steps,
        outer_plan: &LogicalPlan,
        outer: &'a [String],
    ) -> Result<Self> {
        // What still varies reads a row further out. That row's domain will have its copies run as one.
        let outer_plan =
            steady_source_of(outer_plan, outer).unwrap_or_else(|| source_of(outer_plan, outer));
        if has_more_nodes(outer_plan, MAX_OUTER_NODES) {
            return Err(covey_sql::syntax::too_deep());
        }
        let mut floats = HashMap::new();
        for name in outer {
            let data_type = column(name).get_type(outer_plan.schema())?;
            if data_type.is_floating() {
                floats.insert(name, data_type);
            }
        }
        let mut rows = outer_plan.clone();
        if !floats.is_empty() {
            rows = build::project(
                rows,
                outer.iter().map(|name| encoded(name, &floats).alias(name)),
            )?;
        }
        let values = build::aggregate(rows, outer, Vec::new())?;
        Ok(Self {
            names,
            steps,
            outer,
            floats,
            values,
            repeated: HashSet::new(),
            unnested: HashMap::new(),
        })
    }

    /// The subquery with no outer references, and the conditions that join each outer row to its own rows of it.
    pub(super) fn unnest(mut self, subquery: &LogicalPlan) -> Result<(LogicalPlan, Vec<Expr>)> {
        self.repeated = repeated_varying_subplans(subquery);
        let (plan, values) = self.push_into(subquery)?;
        let mut conditions = Vec::new();
        for (name, value) in self.outer.iter().zip(values) {
            conditions.push(binary_expr(
                encoded(name, &self.floats),
                Operator::IsNotDistinctFrom,
                column(value),
            ));
        }
        Ok((plan, conditions))
    }

    /// Makes an expression read the outer columns from these columns of the domain.
    fn localize(&self, expr: Expr, values: &[String]) -> Result<Expr> {
        replace(expr, |part| {
            let name = outer_name(part)?;
            let value = column(&values[self.outer.iter().position(|own| own == name)?]);
            Some(match self.floats.get(name) {
                Some(data_type) => cast(value, data_type.clone()),
                None => value,
            })
        })
    }

    fn fresh_names(&self) -> Vec<String> {
        self.outer
            .iter()
            .map(|name| self.names.fresh(name))
            .collect()
    }

    fn copy(&self) -> Result<Unnested> {
        let names = self.fresh_names();
        Ok((
            build::project(
                self.values.clone(),
                self.outer
                    .iter()
                    .zip(&names)
                    .map(|(old, new)| column(old).alias(new)),
            )?,
            names,
        ))
    }

    fn localize_all(&self, exprs: &[Expr], values: &[String]) -> Result<Vec<Expr>> {
        exprs
            .iter()
            .map(|expr| self.localize(expr.clone(), values))
            .collect()
    }

    #[recursive::recursive]
    fn push_into(&mut self, plan: &LogicalPlan) -> Result<Unnested> {
        if !depends(plan, self.outer) {
            let (domain, values) = self.copy()?;
            return Ok((
                build::join(plan.clone(), domain, JoinType::Inner, Vec::new())?,
                values,
            ));
        }
        if !self.repeated.contains(plan) {
            return self.push_into_node(plan);
        }
        let (rows, values) = self.push_into_once(plan)?;
        // The copies meet in a join, so each needs its own names for the outer values.
        let names = self.fresh_names();
        let renamed = values
            .iter()
            .zip(&names)
            .map(|(old, new)| column(old).alias(new));
        Ok((
            build::project(rows, build::names_of(plan).map(column).chain(renamed))?,
            names,
        ))
    }

    /// Every copy must see the same rows, so they are made once, as soon as they need no outer row.
    fn push_into_once(&mut self, plan: &LogicalPlan) -> Result<Unnested> {
        if let Some(unnested) = self.unnested.get(plan) {
            return Ok(unnested.clone());
        }
        let (mut rows, values) = self.push_into_node(plan)?;
        if outer_columns(&rows).is_empty() {
            rows = self.steps.share(
                rows,
                build::names_of(plan).chain(&values).cloned().collect(),
            )?;
        }
        self.unnested
            .insert(plan.clone(), (rows.clone(), values.clone()));
        Ok((rows, values))
    }

    fn push_into_node(&mut self, plan: &LogicalPlan) -> Result<Unnested> {
        let input = match plan {
            LogicalPlan::Join(join) => return self.push_into_join(join),
            LogicalPlan::Limit(limit) => return self.push_into_limit(limit),
            LogicalPlan::Union(union) => return self.push_into_union(plan, &union.inputs),
            other => other
                .inputs()
                .pop()
                .ok_or_else(|| Error::bug("a leaf reads an outer row"))?,
        };
        let (input, values) = self.push_into(input)?;
        let unnested = match plan {
            LogicalPlan::Sort(_) => input,
            LogicalPlan::Filter(filter) => build::filter(
                input,
                vec![self.localize(filter.predicate.clone(), &values)?],
            )?,
            LogicalPlan::Projection(projection) => build::project(
                input,
                self.localize_all(&projection.expr, &values)?
                    .into_iter()
                    .chain(values.iter().map(column)),
            )?,
            LogicalPlan::Window(window) => {
                let by_outer_value = |call: Expr| {
                    replace(call, |part| {
                        let Expr::WindowFunction(mut call) = part.clone() else {
                            return None;
                        };
                        call.params.partition_by.extend(values.iter().map(column));
                        Some(Expr::WindowFunction(call))
                    })
                };
                self.localize_all(&window.window_expr, &values)?
                    .into_iter()
                    .try_fold(input, |input, call| {
                        build::window(input, by_outer_value(call)?)
                    })?
            }
            LogicalPlan::Aggregate(aggregate) => {
                let keys: Vec<_> = build::names_of(plan)
                    .take(aggregate.group_expr.len())
                    .chain(&values)
                    .cloned()
                    .collect();
                let grouped = build::aggregate(
                    input,
                    &keys,
                    self.localize_all(&aggregate.aggr_expr, &values)?,
                )?;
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
                let joined = build::join(
                    domain,
                    grouped,
                    JoinType::Left,
                    same_values(&all_values, &values),
                )?;
                return Ok((
                    build::project(joined, filled.chain(all_values.iter().map(column)))?,
                    all_values,
                ));
            }
            other => {
                let series = Series::of(other)
                    .ok_or_else(|| Error::bug(format_args!("cannot unnest {}", other.display())))?;
                series.over(input, self.localize_all(&series.args, &values)?)?
            }
        };
        Ok((unnested, values))
    }

    fn push_into_join(&mut self, join: &Join) -> Result<Unnested> {
        let (kind, tests) = (join.join_type, JoinCondition::tests(join));
        if kind != JoinType::Full && !depends(&join.right, self.outer) {
            let (left, values) = self.push_into(&join.left)?;
            return Ok((
                build::join(
                    left,
                    join.right.as_ref().clone(),
                    kind,
                    self.localize_all(&tests, &values)?,
                )?,
                values,
            ));
        }
        let (right, right_values) = self.push_into(&join.right)?;
        if kind == JoinType::Inner && !depends(&join.left, self.outer) {
            return Ok((
                build::join(
                    join.left.as_ref().clone(),
                    right,
                    kind,
                    self.localize_all(&tests, &right_values)?,
                )?,
                right_values,
            ));
        }
        let (left, values) = self.push_into(&join.left)?;
        let joined = build::join(
            left,
            right,
            kind,
            [
                self.localize_all(&tests, &values)?,
                same_values(&values, &right_values),
            ]
            .concat(),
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
    fn push_into_limit(&mut self, limit: &Limit) -> Result<Unnested> {
        let (input, order) = match &*limit.input {
            LogicalPlan::Sort(sort) => (&sort.input, &sort.expr[..]),
            _ => (&limit.input, &[][..]),
        };
        let (input, values) = self.push_into(input)?;
        let order = order
            .iter()
            .map(|key| Ok(key.with_expr(self.localize(key.expr.clone(), &values)?)))
            .collect::<Result<Vec<SortExpr>>>()?;
        let number = self.names.fresh("row_number");
        let numbered = build::window(
            input,
            row_number(values.iter().map(column).collect(), order).alias(&number),
        )?;
        let count = |count: &Option<Box<Expr>>| {
            self.localize(count.as_deref().cloned().unwrap_or_default(), &values)
        };
        let (place, fetch) = (
            cast(column(number), DataType::Int64) - count(&limit.skip)?,
            count(&limit.fetch)?,
        );
        let tests = vec![
            place.clone().gt(lit(0_i64)),
            fetch.clone().is_null().or(place.lt_eq(fetch)),
        ];
        Ok((build::filter(numbered, tests)?, values))
    }

    fn push_into_union(
        &mut self,
        union: &LogicalPlan,
        inputs: &[std::sync::Arc<LogicalPlan>],
    ) -> Result<Unnested> {
        let merged = self.fresh_names();
        let branch = |input: &std::sync::Arc<LogicalPlan>| {
            let (input, values) = self.push_into(input)?;
            build::project(
                input,
                build::names_of(union).map(column).chain(
                    values
                        .iter()
                        .zip(&merged)
                        .map(|(old, new)| column(old).alias(new)),
                ),
            )
        };
        Ok((
            build::union(inputs.iter().map(branch).collect::<Result<_>>()?)?,
            merged,
        ))
    }
}
