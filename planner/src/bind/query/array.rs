//! Binds `ARRAY(SELECT …)`, as a scalar subquery that aggregates the rows of the query.

use arrow::datatypes::DataType;
use covey_sql::ast;
use covey_sql::error::{Result, bail};
use covey_sql::types::{SqlType, Value};
use datafusion::logical_expr::{LogicalPlan, SortExpr, cast};

use super::grouping::take_aliased;
use crate::bind::calls::Rows;
use crate::bind::expr::Typed;
use crate::bind::scope::{Namespace, Scope};
use crate::bind::{Binder, Bound};
use crate::plan::build;
use crate::plan::expr::{coalesce, column, row_number};

impl Binder<'_> {
    pub(in crate::bind) fn array_subquery(&mut self, query: &ast::Query) -> Result<Typed> {
        let Bound { mut plan, columns } = self.query(query)?;
        let [element] = &columns[..] else {
            bail!(SYNTAX_ERROR, "subquery must return only one column")
        };
        let mut rows = Rows {
            args: vec![element.typed().labelled(element.sql_type)],
            ..Rows::default()
        };
        // Unnesting keeps no order, so the rows carry theirs.
        if let Some(sort_keys) = final_sort_keys(&plan) {
            let number = self.names.fresh("row_number");
            plan = build::window(plan, row_number(Vec::new(), sort_keys).alias(&number))?;
            let position = Typed::new(cast(column(number), DataType::Int64), SqlType::BigInt);
            let ascending_nulls_last = (true, false);
            rows.order.push((position, ascending_nulls_last));
        }
        let scope = Scope::new(Namespace::default(), plan.schema().clone());
        let (array, calls) = self.within(scope, |binder| {
            let array = binder.grouped_aggregate("array_agg", rows)?;
            Ok((array, take_aliased(&mut binder.scope().aggregates)))
        })?;
        let aggregated = build::aggregate(plan, &[], calls)?;
        // The aggregate of no rows is NULL, but their array is empty.
        let empty = Typed::from(Value::empty_array(array.sql_type));
        let array = Typed::new(coalesce(array.expr, empty.expr), array.sql_type);
        self.only_computed_value(aggregated, "array", array)
    }
}

/// Finds the keys of a query's `ORDER BY` at the top of its plan.
fn final_sort_keys(plan: &LogicalPlan) -> Option<Vec<SortExpr>> {
    let unlimited = match plan {
        LogicalPlan::Limit(limit) => limit.input.as_ref(),
        _ => plan,
    };
    match unlimited {
        LogicalPlan::Sort(sort) => Some(sort.expr.clone()),
        _ => None,
    }
}
