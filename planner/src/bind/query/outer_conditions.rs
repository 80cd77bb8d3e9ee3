//! Lets the non-recursive term of a recursive query choose its rows by an outer row.
//!
//! A recursion is a step, which runs once and sees no outer row. So it starts from every row that
//! it might start from. Each row that it finds carries the columns that the conditions on the outer
//! row read, and those conditions are applied to its result.

use arrow::datatypes::Field;
use covey_sql::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};

use crate::plan::build;
use crate::plan::expr::{column, columns_in};

/// The conjuncts of a `WHERE` clause that read an outer row.
#[derive(Default)]
pub(super) struct OuterConditions {
    pub(super) conjuncts: Vec<Expr>,
    /// The conjuncts also read these columns of the query itself.
    pub(super) fields: Vec<Field>,
}

/// Takes the conditions on an outer row out of the `WHERE` clause of a plain `SELECT`.
pub(super) fn take_outer_conditions(plan: &mut LogicalPlan) -> Result<OuterConditions> {
    let LogicalPlan::Projection(projection) = &*plan else {
        return Ok(OuterConditions::default());
    };
    let LogicalPlan::Filter(filter) = projection.input.as_ref() else {
        return Ok(OuterConditions::default());
    };
    let (conjuncts, local): (Vec<_>, Vec<_>) = split_conjunction_owned(filter.predicate.clone())
        .into_iter()
        .partition(Expr::contains_outer);
    let read: Vec<_> = conjuncts.iter().flat_map(columns_in).collect();
    let mut fields = Vec::new();
    for field in filter.input.schema().fields() {
        if read.contains(field.name()) {
            fields.push(Field::new(field.name(), field.data_type().clone(), true));
        }
    }
    let filtered = build::filter(filter.input.as_ref().clone(), local)?;
    *plan = build::project(filtered, projection.expr.clone())?;
    Ok(OuterConditions { conjuncts, fields })
}

/// Makes a column from within a plan one of the plan's own. It gives `None` if some operator
/// cannot pass the column on.
pub(super) fn passing_on(plan: &LogicalPlan, name: &str) -> Result<Option<LogicalPlan>> {
    if build::has_column(plan, name) {
        return Ok(Some(plan.clone()));
    }
    match plan {
        LogicalPlan::Projection(projection) => {
            let Some(input) = passing_on(&projection.input, name)? else {
                return Ok(None);
            };
            let mut exprs = projection.expr.clone();
            exprs.push(column(name));
            build::project(input, exprs).map(Some)
        }
        LogicalPlan::Filter(filter) => {
            let Some(input) = passing_on(&filter.input, name)? else {
                return Ok(None);
            };
            build::filter(input, vec![filter.predicate.clone()]).map(Some)
        }
        LogicalPlan::Join(join) => join_passing_on(join, name),
        _ => Ok(None),
    }
}

/// A join passes on a column only from a side that it never fills with NULL.
fn join_passing_on(join: &Join, name: &str) -> Result<Option<LogicalPlan>> {
    if !join.on.is_empty() || matches!(join.join_type, JoinType::Full | JoinType::Right) {
        return Ok(None);
    }
    let left = passing_on(&join.left, name)?;
    let right = passing_on(&join.right, name)?;
    let can_pass_on = left.is_some() || (right.is_some() && join.join_type == JoinType::Inner);
    if !can_pass_on {
        return Ok(None);
    }
    let left = left.unwrap_or_else(|| join.left.as_ref().clone());
    let right = right.unwrap_or_else(|| join.right.as_ref().clone());
    let conjuncts = join.filter.as_slice().to_vec();
    let joined = build::join(left, right, join.join_type, conjuncts)?;
    if !build::has_column(&joined, name) {
        return Ok(None);
    }
    Ok(Some(joined))
}
