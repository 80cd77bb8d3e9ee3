//! Makes plan nodes and reads them back. Unlike DataFusion's builder, it resolves and rewrites
//! nothing.

use std::sync::Arc;

use covey_exec::functions::needs_unknown_value;
use covey_sql::error::Result;
use covey_storage::catalog::Table;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, Filter, Join, Limit, LogicalPlan, Projection, Sort, SortExpr,
    Union, Window, lit,
};
use datafusion::scalar::ScalarValue;

use super::expr::{all, column, evaluate, unaliased};
use super::{ColumnSet, Leaf, Source};

pub fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation {
        produce_one_row: true,
        schema: Arc::new(DFSchema::empty()),
    })
}

pub fn project(input: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    let projection = Projection::try_new(exprs.into_iter().collect(), Arc::new(input))?;
    Ok(LogicalPlan::Projection(projection))
}

/// Adds columns after those of the input.
pub fn extend(input: LogicalPlan, added: Vec<Expr>) -> Result<LogicalPlan> {
    if added.is_empty() {
        return Ok(input);
    }
    let exprs: Vec<_> = names_of(&input).map(column).chain(added).collect();
    project(input, exprs)
}

pub fn filter(input: LogicalPlan, conjuncts: Vec<Expr>) -> Result<LogicalPlan> {
    if conjuncts.is_empty() {
        return Ok(input);
    }
    let filter = Filter::try_new(all(conjuncts), Arc::new(input))?;
    Ok(LogicalPlan::Filter(filter))
}

pub fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    conjuncts: Vec<Expr>,
) -> Result<LogicalPlan> {
    let condition = if conjuncts.is_empty() {
        None
    } else {
        Some(all(conjuncts))
    };
    let join = Join::try_new(
        Arc::new(left),
        Arc::new(right),
        Vec::new(),
        condition,
        kind,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    )?;
    Ok(LogicalPlan::Join(join))
}

/// Groups the input by the named columns. Each of the `aggregates` must have an alias.
pub fn aggregate(
    input: LogicalPlan,
    keys: &[String],
    aggregates: Vec<Expr>,
) -> Result<LogicalPlan> {
    if keys.is_empty() && aggregates.is_empty() {
        return Ok(one_row());
    }
    let keys = keys.iter().map(column).collect();
    let aggregate = Aggregate::try_new(Arc::new(input), keys, aggregates)?;
    Ok(LogicalPlan::Aggregate(aggregate))
}

pub fn window(input: LogicalPlan, function: Expr) -> Result<LogicalPlan> {
    let window = Window::try_new(vec![function], Arc::new(input))?;
    Ok(LogicalPlan::Window(window))
}

pub fn sort(input: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    if keys.is_empty() {
        return input;
    }
    LogicalPlan::Sort(Sort {
        expr: keys,
        input: Arc::new(input),
        fetch: None,
    })
}

pub fn limit(input: LogicalPlan, skip: i64, fetch: Option<i64>) -> LogicalPlan {
    limit_by(input, lit(skip), lit(ScalarValue::Int64(fetch)))
}

/// Limits the input by counts that are `bigint`s and read no column. A NULL `fetch` is no limit.
pub fn limit_by(input: LogicalPlan, skip: Expr, fetch: Expr) -> LogicalPlan {
    if skip == lit(0_i64) && fetch == lit(ScalarValue::Int64(None)) {
        return input;
    }
    LogicalPlan::Limit(Limit {
        skip: Some(Box::new(skip)),
        fetch: Some(Box::new(fetch)),
        input: Arc::new(input),
    })
}

/// Appends the rows of plans that have the same column names.
pub fn union(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.remove(0));
    }
    let union = Union::try_new(inputs.into_iter().map(Arc::new).collect())?;
    Ok(LogicalPlan::Union(union))
}

pub fn names_of(plan: &LogicalPlan) -> impl Iterator<Item = &String> {
    plan.schema().fields().iter().map(|field| field.name())
}

pub fn has_column(plan: &LogicalPlan, name: &str) -> bool {
    names_of(plan).any(|column| column == name)
}

pub(crate) fn has_columns(plan: &LogicalPlan, names: &[String]) -> bool {
    names.iter().all(|name| has_column(plan, name))
}

/// Returns the expression that computes one of a projection's columns, without its alias.
pub(crate) fn definition_of<'p>(projection: &'p Projection, name: &str) -> Option<&'p Expr> {
    let fields = projection.schema.fields();
    let index = fields.iter().position(|field| field.name() == name)?;
    Some(unaliased(&projection.expr[index]))
}

/// Returns the names of an aggregate's grouping columns.
pub(crate) fn key_names_of(aggregate: &Aggregate) -> Vec<String> {
    let fields = aggregate.schema.fields().iter();
    let keys = fields.take(aggregate.group_expr.len());
    keys.map(|field| field.name().clone()).collect()
}

/// Returns those of an aggregate's calls whose results are needed.
pub(crate) fn needed_calls(aggregate: &Aggregate, needed: &ColumnSet) -> Vec<Expr> {
    let results = &aggregate.schema.fields()[aggregate.group_expr.len()..];
    let mut calls = Vec::new();
    for (call, result) in aggregate.aggr_expr.iter().zip(results) {
        if needed.contains(result.name()) {
            calls.push(call.clone());
        }
    }
    calls
}

/// Returns the leaf and its table, if this node reads a stored table.
pub(crate) fn table_of(plan: &LogicalPlan) -> Option<(&Leaf, &Arc<Table>)> {
    let leaf = Leaf::of(plan)?;
    match &leaf.source {
        Source::Table(table) => Some((leaf, table)),
        _ => None,
    }
}

/// Returns how many rows a limit skips and how many it fetches. It fails if a subquery has yet to
/// give one of the counts.
pub fn limits_of(limit: &Limit) -> Result<(usize, Option<usize>)> {
    let skip = row_count(limit.skip.as_deref())?.unwrap_or(0);
    let fetch = row_count(limit.fetch.as_deref())?;
    Ok((skip, fetch))
}

fn row_count(count: Option<&Expr>) -> Result<Option<usize>> {
    if count.is_some_and(needs_unknown_value) {
        // A plan that is only shown is made as if it had no such count.
        return Ok(None);
    }
    match count.map(evaluate).transpose()? {
        Some(ScalarValue::Int64(Some(count))) => Ok(usize::try_from(count).ok()),
        _ => Ok(None),
    }
}

/// Tells whether the predicate holds for some node of the plan.
pub(crate) fn any_node(plan: &LogicalPlan, mut holds: impl FnMut(&LogicalPlan) -> bool) -> bool {
    plan.exists(|node| Ok(holds(node))).unwrap_or(true)
}
