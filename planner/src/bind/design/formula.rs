//! Expressions whose values are stored. They must give the same value in every session, for ever.

use arrow::datatypes::DataType;
use covey_sql::ast::{self, Written, storable};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::parser::parse_expr;
use covey_sql::types::{SqlType, Style, has_own_key};
use covey_storage::catalog::{Column, StoredSql, Table};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;

use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::scope::{Output, Scope};
use crate::bind::table_sql::{columns_named, named_as, refuse_subqueries};
use crate::plan::expr::{name_of, replace};

pub(super) fn has_aggregate(value: &Expr) -> bool {
    value
        .exists(|part| Ok(matches!(part, Expr::AggregateFunction(_))))
        .unwrap_or(true)
}

impl Binder<'_> {
    /// `outputs` hold the values of the table's `columns`. Calls of aggregates stay within the expression.
    pub(super) fn formula(
        &mut self,
        formula: &StoredSql,
        columns: &[Column],
        outputs: &[Output],
    ) -> Result<Typed> {
        let row = named_as(formula, columns, outputs);
        self.in_stored(formula, |binder| {
            binder.in_style(&Style::STORED, &formula.text, row)
        })
    }

    fn in_style(
        &mut self,
        style: &'static Style,
        text: &str,
        columns: Vec<Output>,
    ) -> Result<Typed> {
        const PLACE: &str = "a projection or a partition";
        let expr = parse_expr(text)?;
        let scope = Scope {
            no_aggregates_in: None,
            ..Scope::over_row(columns, PLACE)
        };
        let session_style = std::mem::replace(&mut self.context.style, style);
        let bound = self.within(scope, |binder| {
            let value = binder.expr(&expr)?;
            let scope = binder.scope();
            if scope.sets.len() + scope.groupings.len() > 0 {
                return Err(Error::unsupported(format_args!(
                    "a set-returning function or GROUPING in {PLACE}"
                )));
            }
            let mut expr = value.expr;
            for named in [&scope.aggregates, &scope.drawn] {
                let source = |part: &Expr| named.iter().find(|(_, id)| name_of(part) == Some(id));
                expr = replace(expr, |part| Some(source(part)?.0.clone()))?;
            }
            Ok(Typed { expr, ..value })
        });
        self.context.style = session_style;
        bound
    }

    /// Checks an expression that is to be stored.
    pub(super) fn new_formula(
        &mut self,
        text: &str,
        columns: &[Column],
        outputs: &[Output],
    ) -> Result<(StoredSql, Typed)> {
        let expr = parse_expr(text)?;
        refuse_subqueries(&expr, "a projection or a partition")?;
        let (formula, value) = self.store(text, |binder, text| {
            binder.in_style(&Style::STORED, text, outputs.to_vec())
        })?;
        // Whatever reads a setting or the clock is bound otherwise under another style.
        let other = self.in_stored(&formula, |binder| {
            binder.in_style(&Style::UNLIKE_STORED, &formula.text, outputs.to_vec())
        });
        let is_fixed = other.is_ok_and(|other| other.expr == value.expr);
        if !is_fixed || value.expr.is_volatile() || self.reads_session() || self.reads_moment.get()
        {
            let error = SqlState::INVALID_OBJECT_DEFINITION
                .error(format!(
                    "the expression {text} is volatile, or depends on the session"
                ))
                .with_detail("Functions in a projection or a partition must be immutable.");
            const HINT: &str = "For a timestamptz, name a zone: at AT TIME ZONE 'UTC'. For a date, write day::timestamp.";
            return Err(if is_fixed || self.reads_moment.get() {
                error
            } else {
                error.with_hint(HINT)
            });
        }
        storable(value.sql_type)?;
        Ok((
            StoredSql {
                columns: columns_named(&[expr], columns),
                ..formula
            },
            value,
        ))
    }

    pub(in crate::bind) fn outputs_for(&mut self, columns: &[Column]) -> Vec<Output> {
        columns
            .iter()
            .map(|column| self.new_column(&column.name, column.sql_type))
            .collect()
    }

    pub(super) fn partitioning<T>(&mut self, bind: impl FnOnce(&mut Self) -> T) -> T {
        self.is_partitioning = true;
        let bound = bind(self);
        self.is_partitioning = false;
        bound
    }

    pub fn new_partitioning(
        &mut self,
        expr: &Written<ast::Expr>,
        columns: &[Column],
    ) -> Result<StoredSql> {
        let outputs = self.outputs_for(columns);
        let (formula, value) =
            self.partitioning(|binder| binder.new_formula(&expr.text, columns, &outputs))?;
        if has_aggregate(&value.expr) {
            bail!(
                GROUPING_ERROR,
                "aggregate functions are not allowed in PARTITION BY"
            );
        } else if formula.columns.is_empty() {
            bail!(INVALID_OBJECT_DEFINITION, "PARTITION BY must read a column");
        } else if has_own_key(value.sql_type)
            || matches!(value.sql_type.arrow(), DataType::BinaryView)
        {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "cannot partition by a value of type {}",
                value.sql_type.name()
            );
        }
        Ok(formula)
    }

    pub fn partition_type(&mut self, table: &Table) -> Result<Option<SqlType>> {
        let outputs = self.outputs_for(&table.definition.columns);
        Ok(self
            .partition_of(table, &outputs)?
            .map(|value| value.sql_type))
    }
}
