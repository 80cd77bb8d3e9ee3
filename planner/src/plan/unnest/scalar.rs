//! Unnests a subquery that gives one value for each outer row.

use covey_exec::functions::fail;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::SqlType;
use datafusion::common::JoinType;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit};

use super::Unnester;
use super::outer::{correlated_columns, localize, reads_outer, varies_by_outer_row};
use super::pull_up::{PulledUp, pull_up};
use crate::plan::build;
use crate::plan::expr::{
    any_value, case, coalesce, column, count_rows, is_risky, name_of, replace, unaliased,
};

pub fn too_many_rows() -> Error {
    SqlState::CARDINALITY_VIOLATION
        .error("more than one row returned by a subquery used as an expression")
}

/// A scalar subquery in the form of an aggregate with no keys.
struct ScalarAggregate {
    input: LogicalPlan,
    calls: Vec<Expr>,
    /// The subquery's value is computed from the results of the calls.
    value: Expr,
}

impl ScalarAggregate {
    /// Finds this form in a plan that only computes `value` from an aggregate with no keys.
    fn within(plan: &LogicalPlan, value: Expr) -> Result<Option<Self>> {
        match plan {
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                Ok(Some(Self {
                    input: aggregate.input.as_ref().clone(),
                    calls: aggregate.aggr_expr.clone(),
                    value,
                }))
            }
            LogicalPlan::Projection(projection) => {
                let inlined = replace(value, |part| {
                    build::definition_of(projection, name_of(part)?).cloned()
                })?;
                Self::within(&projection.input, inlined)
            }
            _ => Ok(None),
        }
    }
}

/// Returns an aggregate's result after an outer join, which leaves NULL where it met no rows.
pub(super) fn result_after_outer_join(call: &Expr, name: &str) -> Expr {
    match unaliased(call) {
        Expr::AggregateFunction(call) if call.func == count_udaf() => {
            coalesce(column(name), lit(0_i64))
        }
        _ => column(name),
    }
}

/// Rewrites a value that reads the results of these calls, for use after an outer join.
fn value_after_outer_join(value: Expr, calls: &[Expr]) -> Result<Expr> {
    replace(value, |part| {
        let name = name_of(part)?;
        let has_name = |call: &&Expr| matches!(call, Expr::Alias(alias) if alias.name == *name);
        let call = calls.iter().find(has_name)?;
        Some(result_after_outer_join(call, name))
    })
}

impl Unnester<'_> {
    /// Adds to `left` a column called `name`, which has the subquery's one `value`.
    pub fn join_scalar(
        &mut self,
        left: LogicalPlan,
        subquery: LogicalPlan,
        value: &str,
        sql_type: SqlType,
        name: &str,
    ) -> Result<LogicalPlan> {
        let outer = correlated_columns(&subquery, &left);
        let scalar = match ScalarAggregate::within(&subquery, column(value))? {
            Some(scalar) => scalar,
            None => self.only_row(subquery, value, sql_type),
        };
        let mut outputs: Vec<_> = build::names_of(&left).map(column).collect();
        let mut value = scalar.value.clone();
        let joined = match self.grouped_by_correlation(&scalar, &outer)? {
            Some(grouped) => {
                value = value_after_outer_join(value, &scalar.calls)?;
                build::join(left, grouped.plan, JoinType::Left, grouped.predicates)?
            }
            None => {
                let aggregate = build::aggregate(scalar.input, &[], scalar.calls)?;
                self.join(left, aggregate, JoinType::Inner, Vec::new())?
            }
        };
        outputs.push(localize(value, &outer)?.alias(name));
        build::project(joined, outputs)
    }

    /// Makes an aggregate that takes the value from the subquery's only row, or fails.
    fn only_row(&self, subquery: LogicalPlan, value: &str, sql_type: SqlType) -> ScalarAggregate {
        let count = self.names.fresh("count");
        let first = self.names.fresh(value);
        let has_several_rows = column(&count).gt(lit(1_i64));
        let error = fail(&too_many_rows(), sql_type);
        ScalarAggregate {
            input: subquery,
            value: case(vec![(has_several_rows, error)], column(&first)),
            calls: vec![
                count_rows().alias(count),
                any_value(column(value)).alias(first),
            ],
        }
    }

    /// Groups the aggregate's input by the values that it equates with the outer row's, if it has
    /// no other use for that row. The result's predicates match each outer row with its group.
    fn grouped_by_correlation(
        &self,
        scalar: &ScalarAggregate,
        outer: &[String],
    ) -> Result<Option<PulledUp>> {
        // A call that could fail must not meet the rows that no outer row asks for.
        let needs_outer_row =
            |call: &Expr| call.is_volatile() || reads_outer(call, outer) || is_risky(call);
        if varies_by_outer_row(&scalar.input, outer) || scalar.calls.iter().any(needs_outer_row) {
            return Ok(None);
        }
        let Some(input) = pull_up(&scalar.input, outer, self.names)? else {
            return Ok(None);
        };
        let mut key_names = Vec::new();
        let mut keys = Vec::new();
        let mut predicates = Vec::new();
        for predicate in input.predicates {
            let Some(equality) = CorrelatedEquality::of(predicate, outer) else {
                return Ok(None);
            };
            let like = name_of(&equality.inner_value).map_or("key", String::as_str);
            let key_name = self.names.fresh(like);
            predicates.push(localize(equality.outer_value, outer)?.eq(column(&key_name)));
            keys.push(equality.inner_value.alias(&key_name));
            key_names.push(key_name);
        }
        let with_keys = build::extend(input.plan, keys)?;
        Ok(Some(PulledUp {
            plan: build::aggregate(with_keys, &key_names, scalar.calls.clone())?,
            predicates,
        }))
    }
}

/// A predicate that equates a value of the outer row alone with one of the subquery's row alone.
struct CorrelatedEquality {
    outer_value: Expr,
    inner_value: Expr,
}

impl CorrelatedEquality {
    fn of(predicate: Expr, outer: &[String]) -> Option<Self> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = predicate else {
            return None;
        };
        let mut outer_value = *left;
        let mut inner_value = *right;
        if !reads_outer(&outer_value, outer) {
            std::mem::swap(&mut outer_value, &mut inner_value);
        }
        if op != Operator::Eq || outer_value.any_column_refs() || reads_outer(&inner_value, outer) {
            return None;
        }
        Some(Self {
            outer_value,
            inner_value,
        })
    }
}
