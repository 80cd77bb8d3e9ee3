//! Binds the expressions whose values are stored: a projection's computed columns, and a table's
//! partition key. They must give the same value in every session, for ever.

use arrow::datatypes::DataType;
use covey_sql::ast::{self, Written, storable};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::parser::parse_expr;
use covey_sql::types::{SqlType, Style, needs_sort_key};
use covey_storage::catalog::{Column, StoredSql, Table};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;

use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::mode::Mode;
use crate::bind::scope::{Output, Scope};
use crate::bind::table_sql::{columns_named, refuse_subqueries, row_for};
use crate::plan::expr::{name_of, replace};

/// Errors have this name for the clause that a computed expression stands in.
const CLAUSE: &str = "a projection or a partition";

pub(super) fn has_aggregate(value: &Expr) -> bool {
    value
        .exists(|part| Ok(matches!(part, Expr::AggregateFunction(_))))
        .unwrap_or(true)
}

/// Whether storage can tell which values of a type are equal, so that they can be the keys of
/// partitions or of a projection's groups.
pub(super) fn can_be_stored_key(sql_type: SqlType) -> bool {
    sql_type.is_variable_numeric() || !needs_sort_key(sql_type)
}

/// Puts each of the values in place of the column that stands for it.
fn inline(expr: Expr, values: &[(Expr, String)]) -> Result<Expr> {
    replace(expr, |part| {
        let name = name_of(part)?;
        let (value, _) = values.iter().find(|(_, id)| id == name)?;
        Some(value.clone())
    })
}

fn not_immutable(text: &str) -> Error {
    let message = format!("the expression {text} is volatile, or depends on the session");
    SqlState::INVALID_OBJECT_DEFINITION
        .error(message)
        .with_detail("Functions in a projection or a partition must be immutable.")
}

impl Binder<'_> {
    /// Binds a stored expression over the `outputs`, which hold the values of the table's
    /// `columns`. Calls of aggregates stay within the expression.
    pub(super) fn computed_value(
        &mut self,
        stored: &StoredSql,
        columns: &[Column],
        outputs: &[Output],
    ) -> Result<Typed> {
        let row = row_for(stored, columns, outputs);
        self.in_stored(stored, |binder| {
            binder.computed_in_style(&Style::STORED, &stored.text, row)
        })
    }

    fn computed_in_style(
        &mut self,
        style: &'static Style,
        text: &str,
        row: Vec<Output>,
    ) -> Result<Typed> {
        let expr = parse_expr(text)?;
        let mode = Mode {
            style,
            ..self.mode().clone()
        };
        let scope = Scope {
            no_aggregates_in: None,
            ..Scope::over_row(row, CLAUSE)
        };
        self.in_mode(mode, |binder| {
            binder.within(scope, |binder| binder.self_contained_expr(&expr))
        })
    }

    /// Binds an expression that leaves nothing for a plan around it to compute.
    fn self_contained_expr(&mut self, expr: &ast::Expr) -> Result<Typed> {
        let mut value = self.expr(expr)?;
        let scope = self.scope();
        if !scope.sets.is_empty() || !scope.groupings.is_empty() {
            return Err(Error::unsupported(format_args!(
                "a set-returning function or GROUPING in {CLAUSE}"
            )));
        }
        value.expr = inline(value.expr, &scope.aggregates)?;
        value.expr = inline(value.expr, &scope.drawn)?;
        Ok(value)
    }

    /// Checks an expression whose values are to be stored. Gives what the catalog keeps of it, and
    /// its value over the `outputs`.
    pub(super) fn new_computed(
        &mut self,
        text: &str,
        columns: &[Column],
        outputs: &[Output],
    ) -> Result<(StoredSql, Typed)> {
        let expr = parse_expr(text)?;
        refuse_subqueries(&expr, CLAUSE)?;
        let (mut stored, value) = self.store(text, |binder, text| {
            binder.computed_in_style(&Style::STORED, text, outputs.to_vec())
        })?;
        // Whatever reads a setting or the clock is bound otherwise under another style.
        let in_other_style = self.in_stored(&stored, |binder| {
            binder.computed_in_style(&Style::UNLIKE_STORED, &stored.text, outputs.to_vec())
        });
        let ignores_style = in_other_style.is_ok_and(|other| other.expr == value.expr);
        if self.reads.has_statement_value {
            return Err(not_immutable(text));
        }
        if !ignores_style {
            return Err(not_immutable(text).with_hint(
                "For a timestamptz, name a zone: at AT TIME ZONE 'UTC'. \
                 For a date, write day::timestamp.",
            ));
        }
        if value.expr.is_volatile() || self.reads_session() {
            return Err(not_immutable(text));
        }
        storable(value.sql_type)?;
        stored.columns = columns_named(&[expr], columns);
        Ok((stored, value))
    }
}

/// Partition keys.
impl<'a> Binder<'a> {
    fn partitioning_mode(&self) -> Mode<'a> {
        Mode {
            is_partitioning: true,
            ..self.mode().clone()
        }
    }

    pub fn new_partitioning(
        &mut self,
        expr: &Written<ast::Expr>,
        columns: &[Column],
    ) -> Result<StoredSql> {
        let outputs = self.outputs_for(columns);
        let (stored, key) = self.in_mode(self.partitioning_mode(), |binder| {
            binder.new_computed(&expr.text, columns, &outputs)
        })?;
        if has_aggregate(&key.expr) {
            bail!(
                GROUPING_ERROR,
                "aggregate functions are not allowed in PARTITION BY"
            );
        }
        if stored.columns.is_empty() {
            bail!(INVALID_OBJECT_DEFINITION, "PARTITION BY must read a column");
        }
        if !can_be_stored_key(key.sql_type) || key.sql_type.arrow() == DataType::BinaryView {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "cannot partition by a value of type {}",
                key.sql_type.name()
            );
        }
        Ok(stored)
    }

    /// Binds a table's partition key over the `outputs`, which hold the values of its columns.
    pub(in crate::bind) fn partition_of(
        &mut self,
        table: &Table,
        outputs: &[Output],
    ) -> Result<Option<Typed>> {
        let Some(stored) = &table.definition.partition_by else {
            return Ok(None);
        };
        let key = self.in_mode(self.partitioning_mode(), |binder| {
            binder.computed_value(stored, &table.definition.columns, outputs)
        })?;
        Ok(Some(key))
    }

    pub fn partition_type(&mut self, table: &Table) -> Result<Option<SqlType>> {
        let outputs = self.outputs_for(&table.definition.columns);
        let key = self.partition_of(table, &outputs)?;
        Ok(key.map(|key| key.sql_type))
    }
}
