//! Unnests any subquery, by the method of Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).
//!
//! The *domain* is the distinct outer values that the subquery reads. It is joined in below the
//! nodes that read them, and every node above then keeps the rows of different outer values apart.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::DataType;
use covey_sql::error::{Error, Result};
use datafusion::common::JoinType;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Join, Limit, LogicalPlan, Operator, Window, binary_expr, cast,
    lit,
};

use super::outer::{is_correlated, outer_columns, outer_name};
use super::pull_up::PulledUp;
use super::scalar::result_after_outer_join;
use crate::plan::expr::{coalesce, column, replace, row_number};
use crate::plan::{JoinCondition, Names, Series, Steps, build, may_vary};

/// The outer plan is copied into the domain, so each subquery doubles it. A plan of more nodes than
/// this is run once instead, if it can be.
const LARGE_OUTER_NODES: usize = 400;
const MAX_OUTER_NODES: usize = 5000;

pub(super) struct Domain<'a> {
    names: &'a Names,
    steps: &'a mut Steps,
    /// These are the names of the outer columns.
    outer: &'a [String],
    /// This map has the types of the outer columns that are floats. The domain holds those as text:
    /// 0 and -0 would be one value to a group or a join, but the subquery can tell them apart.
    float_types: HashMap<&'a String, DataType>,
    /// This plan gives the distinct outer values.
    distinct_values: LogicalPlan,
    /// These subplans may vary between runs, and the subquery has each of them more than once.
    repeated: HashSet<LogicalPlan>,
    /// This map has what each repeated subplan became when it was first met.
    unnested: HashMap<LogicalPlan, Unnested>,
}

/// A plan with no outer references.
#[derive(Clone)]
struct Unnested {
    plan: LogicalPlan,
    /// These columns of the plan hold the outer values, in the order of the outer columns.
    domain_columns: Vec<String>,
}

fn is_same_value(left: Expr, right: Expr) -> Expr {
    binary_expr(left, Operator::IsNotDistinctFrom, right)
}

fn are_same_values(left: &[String], right: &[String]) -> Vec<Expr> {
    let pairs = left.iter().zip(right);
    pairs
        .map(|(left, right)| is_same_value(column(left), column(right)))
        .collect()
}

fn renamed(old_names: &[String], new_names: &[String]) -> Vec<Expr> {
    let pairs = old_names.iter().zip(new_names);
    pairs.map(|(old, new)| column(old).alias(new)).collect()
}

/// Finds the smallest part of a plan in which these columns take the same values. That leaves out
/// the joins of other subqueries.
fn source_of<'p>(mut plan: &'p LogicalPlan, columns: &[String]) -> &'p LogicalPlan {
    loop {
        let input = match plan {
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Join(join) => match join.join_type {
                JoinType::Left | JoinType::LeftMark => &join.left,
                _ => return plan,
            },
            _ => return plan,
        };
        if !build::has_columns(input, columns) {
            return plan;
        }
        plan = input;
    }
}

/// Finds a part of the plan that gives the same rows on each run, and in which these columns take
/// at least the same values. The subquery may then be run for values that no outer row has, and
/// those results are never read.
fn deterministic_source_of<'p>(
    plan: &'p LogicalPlan,
    columns: &[String],
) -> Option<&'p LogicalPlan> {
    let mut plan = source_of(plan, columns);
    while may_vary(plan) {
        let inputs = match plan {
            LogicalPlan::Join(join) => match join.join_type {
                JoinType::Inner => vec![&*join.left, &*join.right],
                JoinType::Full => return None,
                _ => vec![&*join.left],
            },
            LogicalPlan::Union(_) => return None,
            other => other.inputs(),
        };
        plan = inputs
            .into_iter()
            .find(|input| build::has_columns(input, columns))?;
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

/// Returns an outer column's value as the domain holds it.
fn encoded(name: &String, float_types: &HashMap<&String, DataType>) -> Expr {
    if float_types.contains_key(name) {
        cast(column(name), DataType::Utf8View)
    } else {
        column(name)
    }
}

fn has_more_nodes(plan: &LogicalPlan, max_nodes: usize) -> bool {
    let mut node_count = 0;
    build::any_node(plan, |_| {
        node_count += 1;
        node_count > max_nodes
    })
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
        // A source that still varies reads a row further out. The domain of that row will have the
        // copies of the source run as one.
        let source = deterministic_source_of(outer_plan, outer)
            .unwrap_or_else(|| source_of(outer_plan, outer));
        if has_more_nodes(source, MAX_OUTER_NODES) {
            return Err(covey_sql::parser::too_deep());
        }
        let mut float_types = HashMap::new();
        for name in outer {
            let data_type = column(name).get_type(source.schema())?;
            if data_type.is_floating() {
                float_types.insert(name, data_type);
            }
        }
        let mut rows = source.clone();
        if !float_types.is_empty() {
            let values = outer
                .iter()
                .map(|name| encoded(name, &float_types).alias(name));
            rows = build::project(rows, values)?;
        }
        Ok(Self {
            names,
            steps,
            outer,
            float_types,
            distinct_values: build::aggregate(rows, outer, Vec::new())?,
            repeated: HashSet::new(),
            unnested: HashMap::new(),
        })
    }

    /// Returns the subquery with no outer references, and the predicates that join each outer row
    /// to the subquery's rows for it.
    pub(super) fn unnest(mut self, subquery: &LogicalPlan) -> Result<PulledUp> {
        self.repeated = repeated_varying_subplans(subquery);
        let unnested = self.push_into(subquery)?;
        let mut predicates = Vec::new();
        for (name, domain_column) in self.outer.iter().zip(unnested.domain_columns) {
            let outer_value = encoded(name, &self.float_types);
            predicates.push(is_same_value(outer_value, column(domain_column)));
        }
        Ok(PulledUp {
            plan: unnested.plan,
            predicates,
        })
    }

    /// Makes an expression read the outer columns from these columns of the domain.
    fn localize(&self, expr: Expr, domain_columns: &[String]) -> Result<Expr> {
        replace(expr, |part| {
            let name = outer_name(part)?;
            let index = self.outer.iter().position(|outer| outer == name)?;
            let value = column(&domain_columns[index]);
            match self.float_types.get(name) {
                Some(data_type) => Some(cast(value, data_type.clone())),
                None => Some(value),
            }
        })
    }

    fn localize_all(&self, exprs: &[Expr], domain_columns: &[String]) -> Result<Vec<Expr>> {
        exprs
            .iter()
            .map(|expr| self.localize(expr.clone(), domain_columns))
            .collect()
    }

    fn fresh_columns(&self) -> Vec<String> {
        self.outer
            .iter()
            .map(|name| self.names.fresh(name))
            .collect()
    }

    /// Returns the distinct outer values, under new names.
    fn copy(&self) -> Result<Unnested> {
        let domain_columns = self.fresh_columns();
        let values = renamed(self.outer, &domain_columns);
        Ok(Unnested {
            plan: build::project(self.distinct_values.clone(), values)?,
            domain_columns,
        })
    }

    /// Pushes the join with the domain down into a plan, as far as the nodes that read it.
    #[recursive::recursive]
    fn push_into(&mut self, plan: &LogicalPlan) -> Result<Unnested> {
        if !is_correlated(plan, self.outer) {
            let domain = self.copy()?;
            return Ok(Unnested {
                plan: build::join(plan.clone(), domain.plan, JoinType::Inner, Vec::new())?,
                domain_columns: domain.domain_columns,
            });
        }
        if !self.repeated.contains(plan) {
            return self.push_into_node(plan);
        }
        let shared = self.push_into_once(plan)?;
        // The copies meet in a join, so each needs its own names for the outer values.
        let domain_columns = self.fresh_columns();
        let outputs = build::names_of(plan)
            .map(column)
            .chain(renamed(&shared.domain_columns, &domain_columns));
        Ok(Unnested {
            plan: build::project(shared.plan, outputs)?,
            domain_columns,
        })
    }

    /// Unnests a repeated subplan. Every copy must see the same rows, so those are made once, as
    /// soon as they need no outer row.
    fn push_into_once(&mut self, plan: &LogicalPlan) -> Result<Unnested> {
        if let Some(unnested) = self.unnested.get(plan) {
            return Ok(unnested.clone());
        }
        let mut unnested = self.push_into_node(plan)?;
        if outer_columns(&unnested.plan).is_empty() {
            let columns = build::names_of(plan).chain(&unnested.domain_columns);
            unnested.plan = self
                .steps
                .materialize(unnested.plan, columns.cloned().collect())?;
        }
        self.unnested.insert(plan.clone(), unnested.clone());
        Ok(unnested)
    }

    fn push_into_node(&mut self, plan: &LogicalPlan) -> Result<Unnested> {
        match plan {
            LogicalPlan::Join(join) => self.push_into_join(join),
            LogicalPlan::Limit(limit) => self.push_into_limit(limit),
            LogicalPlan::Union(_) => self.push_into_union(plan),
            LogicalPlan::Window(window) => self.push_into_window(window),
            LogicalPlan::Aggregate(aggregate) => self.push_into_aggregate(aggregate),
            LogicalPlan::Sort(sort) => self.push_into(&sort.input),
            LogicalPlan::Filter(filter) => {
                let mut rows = self.push_into(&filter.input)?;
                let predicate = self.localize(filter.predicate.clone(), &rows.domain_columns)?;
                rows.plan = build::filter(rows.plan, vec![predicate])?;
                Ok(rows)
            }
            LogicalPlan::Projection(projection) => {
                let mut rows = self.push_into(&projection.input)?;
                let mut outputs = self.localize_all(&projection.expr, &rows.domain_columns)?;
                outputs.extend(rows.domain_columns.iter().map(column));
                rows.plan = build::project(rows.plan, outputs)?;
                Ok(rows)
            }
            _ if let Some(series) = Series::of(plan) => {
                let mut rows = self.push_into(&series.input)?;
                let args = self.localize_all(&series.args, &rows.domain_columns)?;
                rows.plan = series.over(rows.plan, args)?;
                Ok(rows)
            }
            _ => Err(Error::bug(format_args!("cannot unnest {}", plan.display()))),
        }
    }

    /// Unnests a window, by partitioning it by the outer values too.
    fn push_into_window(&mut self, window: &Window) -> Result<Unnested> {
        let mut rows = self.push_into(&window.input)?;
        for call in self.localize_all(&window.window_expr, &rows.domain_columns)? {
            let call = replace(call, |part| {
                let Expr::WindowFunction(mut call) = part.clone() else {
                    return None;
                };
                let outer_values = rows.domain_columns.iter().map(column);
                call.params.partition_by.extend(outer_values);
                Some(Expr::WindowFunction(call))
            })?;
            rows.plan = build::window(rows.plan, call)?;
        }
        Ok(rows)
    }

    /// Unnests an aggregate, by grouping it by the outer values too.
    fn push_into_aggregate(&mut self, aggregate: &Aggregate) -> Result<Unnested> {
        let mut groups = self.push_into(&aggregate.input)?;
        let mut keys = build::key_names_of(aggregate);
        keys.extend(groups.domain_columns.iter().cloned());
        let calls = self.localize_all(&aggregate.aggr_expr, &groups.domain_columns)?;
        groups.plan = build::aggregate(groups.plan, &keys, calls)?;
        if !aggregate.group_expr.is_empty() {
            return Ok(groups);
        }

        // An aggregate with no keys gives a row even for an outer value that met no rows.
        let domain = self.copy()?;
        let predicates = are_same_values(&domain.domain_columns, &groups.domain_columns);
        let joined = build::join(domain.plan, groups.plan, JoinType::Left, predicates)?;
        let mut outputs = Vec::new();
        for (call, field) in aggregate.aggr_expr.iter().zip(aggregate.schema.fields()) {
            outputs.push(result_after_outer_join(call, field.name()).alias(field.name()));
        }
        outputs.extend(domain.domain_columns.iter().map(column));
        Ok(Unnested {
            plan: build::project(joined, outputs)?,
            domain_columns: domain.domain_columns,
        })
    }

    fn push_into_join(&mut self, join: &Join) -> Result<Unnested> {
        let kind = join.join_type;
        let predicates = JoinCondition::predicates(join);
        if kind != JoinType::Full && !is_correlated(&join.right, self.outer) {
            let mut rows = self.push_into(&join.left)?;
            let predicates = self.localize_all(&predicates, &rows.domain_columns)?;
            rows.plan = build::join(rows.plan, join.right.as_ref().clone(), kind, predicates)?;
            return Ok(rows);
        }
        if kind == JoinType::Inner && !is_correlated(&join.left, self.outer) {
            let mut rows = self.push_into(&join.right)?;
            let predicates = self.localize_all(&predicates, &rows.domain_columns)?;
            rows.plan = build::join(join.left.as_ref().clone(), rows.plan, kind, predicates)?;
            return Ok(rows);
        }

        let right = self.push_into(&join.right)?;
        let left = self.push_into(&join.left)?;
        let mut predicates = self.localize_all(&predicates, &left.domain_columns)?;
        predicates.extend(are_same_values(&left.domain_columns, &right.domain_columns));
        let joined = build::join(left.plan, right.plan, kind, predicates)?;
        if kind != JoinType::Full {
            return Ok(Unnested {
                plan: joined,
                domain_columns: left.domain_columns,
            });
        }

        // A row of a full join may have its outer values from either side.
        let domain_columns = self.fresh_columns();
        let mut merged = Vec::new();
        for (index, name) in domain_columns.iter().enumerate() {
            let from_left = column(&left.domain_columns[index]);
            let from_right = column(&right.domain_columns[index]);
            merged.push(coalesce(from_left, from_right).alias(name));
        }
        Ok(Unnested {
            plan: build::extend(joined, merged)?,
            domain_columns,
        })
    }

    /// Unnests a limit, as a filter on each row's number among the rows of its outer value.
    fn push_into_limit(&mut self, limit: &Limit) -> Result<Unnested> {
        let (input, sort_keys) = match &*limit.input {
            LogicalPlan::Sort(sort) => (&sort.input, sort.expr.as_slice()),
            _ => (&limit.input, [].as_slice()),
        };
        let mut rows = self.push_into(input)?;
        let mut order_by = Vec::new();
        for key in sort_keys {
            order_by.push(key.with_expr(self.localize(key.expr.clone(), &rows.domain_columns)?));
        }
        let partition_by = rows.domain_columns.iter().map(column).collect();
        let number = self.names.fresh("row_number");
        let call = row_number(partition_by, order_by).alias(&number);

        let skip = limit.skip.as_deref().cloned().unwrap_or_default();
        let fetch = limit.fetch.as_deref().cloned().unwrap_or_default();
        let predicates = within_limits(
            cast(column(number), DataType::Int64),
            self.localize(skip, &rows.domain_columns)?,
            self.localize(fetch, &rows.domain_columns)?,
        );
        rows.plan = build::filter(build::window(rows.plan, call)?, predicates)?;
        Ok(rows)
    }

    fn push_into_union(&mut self, union: &LogicalPlan) -> Result<Unnested> {
        let domain_columns = self.fresh_columns();
        let mut branches = Vec::new();
        for input in union.inputs() {
            let branch = self.push_into(input)?;
            let outputs = build::names_of(union)
                .map(column)
                .chain(renamed(&branch.domain_columns, &domain_columns));
            branches.push(build::project(branch.plan, outputs)?);
        }
        Ok(Unnested {
            plan: build::union(branches)?,
            domain_columns,
        })
    }
}

/// Makes the predicates that keep the rows of `OFFSET skip LIMIT fetch`, given each row's number.
fn within_limits(row_number: Expr, skip: Expr, fetch: Expr) -> Vec<Expr> {
    let mut predicates = Vec::new();
    let mut position = row_number;
    if skip != lit(0_i64) {
        predicates.push(position.clone().gt(skip.clone()));
        position = position - skip;
    }
    match fetch.as_literal() {
        Some(count) if count.is_null() => {}
        Some(_) => predicates.push(position.lt_eq(fetch)),
        None => predicates.push(fetch.clone().is_null().or(position.lt_eq(fetch))),
    }
    predicates
}
