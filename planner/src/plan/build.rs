//! Constructors of plan nodes. Unlike DataFusion's builder, they resolve and rewrite nothing.

use std::sync::Arc;

use covey_sql::error::{Error, Result};
use datafusion::common::{DFSchema, JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, Filter, Join, Limit, LogicalPlan, Projection, Sort, SortExpr,
    Union, Window, lit,
};
use datafusion::scalar::ScalarValue;

use super::expr::{all, column, evaluate};

pub fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation {
        produce_one_row: true,
        schema: Arc::new(DFSchema::empty()),
    })
}

pub fn names_of(plan: &LogicalPlan) -> impl Iterator<Item = &String> {
    plan.schema().fields().iter().map(|field| field.name())
}

pub fn has_column(plan: &LogicalPlan, name: &str) -> bool {
    names_of(plan).any(|own| own == name)
}

pub fn project(input: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(
        exprs.into_iter().collect(),
        Arc::new(input),
    )?))
}

/// Adds columns to those of the input.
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
    Ok(LogicalPlan::Filter(Filter::try_new(
        all(conjuncts),
        Arc::new(input),
    )?))
}

pub fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    conjuncts: Vec<Expr>,
) -> Result<LogicalPlan> {
    let condition = (!conjuncts.is_empty()).then(|| all(conjuncts));
    let (left, right, nulls) = (
        Arc::new(left),
        Arc::new(right),
        NullEquality::NullEqualsNothing,
    );
    Ok(LogicalPlan::Join(Join::try_new(
        left,
        right,
        Vec::new(),
        condition,
        kind,
        JoinConstraint::On,
        nulls,
        false,
    )?))
}

/// `aggregates` have aliases.
pub fn aggregate(
    input: LogicalPlan,
    keys: &[String],
    aggregates: Vec<Expr>,
) -> Result<LogicalPlan> {
    if keys.is_empty() && aggregates.is_empty() {
        return Ok(one_row());
    }
    Ok(LogicalPlan::Aggregate(Aggregate::try_new(
        Arc::new(input),
        keys.iter().map(column).collect(),
        aggregates,
    )?))
}

pub fn window(input: LogicalPlan, function: Expr) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Window(Window::try_new(
        vec![function],
        Arc::new(input),
    )?))
}

pub fn sort(input: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    if keys.is_empty() {
        input
    } else {
        LogicalPlan::Sort(Sort {
            expr: keys,
            input: Arc::new(input),
            fetch: None,
        })
    }
}

pub fn limit(input: LogicalPlan, skip: i64, fetch: Option<i64>) -> LogicalPlan {
    limit_by(input, lit(skip), lit(ScalarValue::Int64(fetch)))
}

/// The counts are `bigint`s that read no column. A NULL `fetch` is no limit.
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

/// The rows to skip, and to fetch. It fails if a subquery has yet to give one of them.
pub fn limits_of(limit: &Limit) -> Result<(usize, Option<usize>)> {
    let count = |expr: &Option<Box<Expr>>| match expr.as_deref().map(evaluate).transpose()? {
        Some(ScalarValue::Int64(Some(count))) => Ok::<_, Error>(usize::try_from(count).ok()),
        _ => Ok(None),
    };
    Ok((count(&limit.skip)?.unwrap_or(0), count(&limit.fetch)?))
}

/// The inputs have the same column names.
pub fn union(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.remove(0));
    }
    Ok(LogicalPlan::Union(Union::try_new(
        inputs.into_iter().map(Arc::new).collect(),
    )?))
}
