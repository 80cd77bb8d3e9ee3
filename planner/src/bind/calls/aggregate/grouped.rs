//! Binds a call of an aggregate that has no `OVER`, and adds it to the query that it belongs to.

use covey_sql::ast;
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, lit};

use super::hypothetical::is_hypothetical;
use super::{Rows, Usage, is_aggregate};
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::sort_keys::direction;
use crate::plan::expr::{column, name_of};

/// Errors give this name to the parts of a call of an aggregate.
const ARGUMENTS: &str = "an aggregate's arguments";

pub(in crate::bind::calls) fn check_count_has_star(name: &str, call: &ast::Call) -> Result<()> {
    if name == "count" && call.args.is_empty() && !call.has_star {
        bail!(
            WRONG_OBJECT_TYPE,
            "count(*) must be used to call a parameterless aggregate function"
        );
    }
    Ok(())
}

fn check_distinct_order(rows: &Rows) -> Result<()> {
    let is_argument = |key: &Typed| {
        let mut args = rows.args.iter();
        args.any(|arg| arg.expr == key.expr && arg.sql_type == key.sql_type)
    };
    if rows.is_distinct && !rows.order.iter().all(|(key, _)| is_argument(key)) {
        bail!(
            INVALID_COLUMN_REFERENCE,
            "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
        );
    }
    Ok(())
}

impl Binder<'_> {
    pub(in crate::bind::calls) fn aggregate_call(
        &mut self,
        name: &str,
        call: &ast::Call,
    ) -> Result<Typed> {
        if !is_aggregate(name) && !is_hypothetical(name) {
            return Err(Error::unsupported(format_args!("{name}() WITHIN GROUP")));
        }
        check_count_has_star(name, call)?;
        let (mut rows, outer_owner) = self.with_owner(|binder| {
            binder.in_clause(ARGUMENTS, |binder| binder.aggregated_rows(call))
        })?;
        if call.is_within_group {
            rows.direct = Some(self.direct_arguments(call, outer_owner)?);
        }
        if let Some(owner) = outer_owner {
            return self.in_outer_query(owner, |binder| binder.aggregate_call(name, call));
        }
        self.check_aggregates_allowed()?;
        check_distinct_order(&rows)?;
        if is_hypothetical(name) {
            self.hypothetical(name, rows)
        } else {
            self.grouped_aggregate(name, rows)
        }
    }

    /// Binds the parts of a call that are computed for each row. With `WITHIN GROUP`, the sort keys
    /// are what is aggregated.
    fn aggregated_rows(&mut self, call: &ast::Call) -> Result<Rows> {
        let keys = self.exprs(call.order_by.iter().map(|key| &key.value))?;
        let args = if call.is_within_group {
            keys.clone()
        } else {
            self.arguments(&call.args)?
        };
        let condition = self.filter_of(call)?;
        let directions = call.order_by.iter().map(direction);
        Ok(Rows {
            args,
            condition,
            order: keys.into_iter().zip(directions).collect(),
            is_distinct: call.is_distinct,
            direct: None,
        })
    }

    /// Binds the arguments before `WITHIN GROUP`. If the aggregate belongs to an outer query,
    /// `outer_owner` is the position of that query's scope, and they may read no query within it.
    fn direct_arguments(
        &mut self,
        call: &ast::Call,
        outer_owner: Option<usize>,
    ) -> Result<Vec<Typed>> {
        let (args, outer_level) = self.with_owner(|binder| {
            binder.in_clause(ARGUMENTS, |binder| binder.arguments(&call.args))
        })?;
        let Some(owner) = outer_owner else {
            return Ok(args);
        };
        let reads_inner_query = match outer_level {
            Some(level) => level > owner,
            None => args.iter().any(|arg| arg.expr.any_column_refs()),
        };
        if reads_inner_query {
            bail!(
                GROUPING_ERROR,
                "outer-level aggregate cannot contain a lower-level variable in its direct \
                 arguments"
            );
        }
        Ok(args)
    }

    fn check_aggregates_allowed(&mut self) -> Result<()> {
        match self.scope().no_aggregates_in {
            None => Ok(()),
            Some(ARGUMENTS) => bail!(GROUPING_ERROR, "aggregate function calls cannot be nested"),
            Some(clause) => bail!(
                GROUPING_ERROR,
                "aggregate functions are not allowed in {clause}"
            ),
        }
    }

    /// Builds an aggregate over each group of the query that is being bound.
    pub(in crate::bind) fn grouped_aggregate(&mut self, name: &str, rows: Rows) -> Result<Typed> {
        self.build_aggregate(name, rows, Usage::Grouped, |binder, part, result| {
            binder.add_aggregate(name, part, result)
        })
    }

    /// Adds a part to the query, unless it has an equal one, and gives the column for its value.
    fn add_aggregate(&mut self, name: &str, mut part: AggregateFunction, result: SqlType) -> Expr {
        // Rows can be counted without reading a column.
        let is_plain_count = part.func == count_udaf() && !part.params.distinct;
        if is_plain_count && self.is_not_null_column(&part.params.args[0]) {
            part.params.args = vec![lit(1_i64)];
        }
        let part = Expr::AggregateFunction(part);
        for (earlier, id) in &self.scope().aggregates {
            if *earlier == part {
                return column(id);
            }
        }
        let id = self.new_column(name, result).id;
        self.scope().aggregates.push((part, id.clone()));
        column(id)
    }

    fn is_not_null_column(&mut self, value: &Expr) -> bool {
        let Some(id) = name_of(value) else {
            return false;
        };
        let field = self.scope().schema.field_with_unqualified_name(id);
        field.is_ok_and(|field| !field.is_nullable())
    }
}
