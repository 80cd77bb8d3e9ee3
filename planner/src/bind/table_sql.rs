//! Binds the stored SQL of a table: its defaults, checks and indexes.

use covey_sql::ast::{self, Node, Written};
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::parser::{parse_expr, parse_index};
use covey_storage::catalog::{Column, Rule, StoredSql, TableDefinition};
use covey_storage::ids::ColumnId;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::Binder;
use super::expr::Typed;
use super::fixed_literals::{Reading, with_former_types};
use super::mode::Mode;
use super::scope::{Output, Scope};

pub(super) fn refuse_subqueries(expr: &ast::Expr, clause: &str) -> Result<()> {
    let mut nodes = Node::Expr(expr).descendants();
    if nodes.any(|node| matches!(node, Node::Query(_))) {
        bail!(FEATURE_NOT_SUPPORTED, "cannot use subquery in {clause}");
    }
    Ok(())
}

/// Finds the columns that the expressions name, in the order in which they do. The bound
/// expressions would not tell, since binding may fold away a column that the text still needs.
pub(super) fn columns_named(exprs: &[ast::Expr], columns: &[Column]) -> Vec<(ColumnId, String)> {
    let parts = exprs.iter().flat_map(|expr| Node::Expr(expr).expressions());
    let mut named = Vec::new();
    for name in parts.filter_map(ast::Expr::column_name).unique() {
        if let Some(column) = columns.iter().find(|column| column.name == name) {
            named.push((column.id, column.name.clone()));
        }
    }
    named
}

/// Gives the columns that a stored expression reads, under the names that it has for them. The
/// `outputs` hold the values of the table's `columns`.
pub(super) fn row_for(stored: &StoredSql, columns: &[Column], outputs: &[Output]) -> Vec<Output> {
    let mut row = Vec::new();
    for (id, name) in &stored.columns {
        if let Some(position) = columns.iter().position(|column| column.id == *id) {
            row.push(Output {
                name: name.clone(),
                ..outputs[position].clone()
            });
        }
    }
    row
}

/// Parses an index's keys, and then its condition.
fn index_expressions(text: &str) -> Result<Vec<ast::Expr>> {
    let body = parse_index(text)?;
    let mut exprs: Vec<_> = body.keys.into_iter().map(|key| key.value.parsed).collect();
    if let Some(condition) = body.condition {
        exprs.push(condition.parsed);
    }
    Ok(exprs)
}

/// Defaults.
impl Binder<'_> {
    pub fn new_default(
        &mut self,
        default: &Written<ast::Expr>,
        column: &Column,
    ) -> Result<StoredSql> {
        refuse_subqueries(&default.parsed, "DEFAULT expression")?;
        let stored = self.store(&default.text, |binder, text| {
            binder.default_from(text, column)
        });
        match stored {
            Ok((stored, _)) => Ok(stored),
            Err(error) if error.state == SqlState::UNDEFINED_COLUMN => bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot use column reference in DEFAULT expression"
            ),
            Err(error) => Err(error),
        }
    }

    /// Binds the value that a column takes when none is given.
    pub fn default_of(&mut self, column: &Column) -> Result<Expr> {
        let Some(stored) = &column.default else {
            return Ok(Typed::null(column.sql_type).expr);
        };
        let mode = Mode {
            fills_identity: column.identity.is_some(),
            ..self.mode().clone()
        };
        self.in_mode(mode, |binder| {
            binder.in_stored(stored, |binder| binder.default_from(&stored.text, column))
        })
    }

    pub fn shown_default(&mut self, stored: &StoredSql, column: &Column) -> Result<String> {
        self.with_literals_shown(stored, |binder| binder.default_from(&stored.text, column))
    }

    fn default_from(&mut self, text: &str, column: &Column) -> Result<Expr> {
        let value = self.expr_without_row("DEFAULT expressions", &parse_expr(text)?)?;
        self.assign(value, column)
    }
}

/// Checks.
impl Binder<'_> {
    pub fn new_check(&mut self, check: &Written<ast::Expr>, columns: &[Column]) -> Result<Rule> {
        refuse_subqueries(&check.parsed, "check constraint")?;
        let outputs = self.outputs_for(columns);
        let (mut stored, _) = self.store(&check.text, |binder, text| {
            binder.check_over(text, outputs.clone())
        })?;
        stored.columns = columns_named(std::slice::from_ref(&check.parsed), columns);
        Ok(Rule::Check(stored))
    }

    /// Makes a predicate that holds for the rows which violate a check. The `outputs` hold the
    /// values of the table's `columns`.
    pub(super) fn violates_check(
        &mut self,
        check: &StoredSql,
        columns: &[Column],
        outputs: &[Output],
    ) -> Result<Expr> {
        let row = row_for(check, columns, outputs);
        let condition = self.in_stored(check, |binder| binder.check_over(&check.text, row))?;
        Ok(condition.is_false())
    }

    pub fn shown_check(&mut self, check: &StoredSql, columns: &[Column]) -> Result<String> {
        let row = row_for(check, columns, &self.outputs_for(columns));
        self.with_literals_shown(check, |binder| binder.check_over(&check.text, row))
    }

    fn check_over(&mut self, text: &str, row: Vec<Output>) -> Result<Expr> {
        let check = parse_expr(text)?;
        let scope = Scope::over_row(row, "check constraints");
        self.within(scope, |binder| binder.condition("CHECK", &check))
    }
}

/// Indexes.
impl Binder<'_> {
    /// `text` is what follows the table's name in `CREATE INDEX`.
    pub fn new_index(&mut self, text: &str, columns: &[Column]) -> Result<StoredSql> {
        let exprs = index_expressions(text)?;
        for expr in &exprs {
            refuse_subqueries(expr, "index expression")?;
        }
        let outputs = self.outputs_for(columns);
        let (mut stored, _) = self.store(text, |binder, text| {
            binder.index_over(text, outputs.clone())
        })?;
        stored.columns = columns_named(&exprs, columns);
        Ok(stored)
    }

    pub fn shown_index(&mut self, body: &StoredSql, columns: &[Column]) -> Result<String> {
        let row = row_for(body, columns, &self.outputs_for(columns));
        self.with_literals_shown(body, |binder| binder.index_over(&body.text, row))
    }

    fn index_over(&mut self, text: &str, row: Vec<Output>) -> Result<Vec<Typed>> {
        let exprs = index_expressions(text)?;
        let scope = Scope::over_row(row, "index expressions");
        self.within(scope, |binder| binder.exprs(&exprs))
    }
}

/// Changes of a column's type.
impl Binder<'_> {
    /// Rewrites a table's defaults and checks, whose literals must keep the types that the old
    /// columns gave them.
    pub fn keep_literal_types(
        &mut self,
        old_columns: &[Column],
        table: &mut TableDefinition,
    ) -> Result<()> {
        for (old, new) in old_columns.iter().zip(&mut table.columns) {
            if old.sql_type != new.sql_type
                && let Some(default) = &old.default
            {
                let before = self.default_readings(default, old);
                let after = self.default_readings(default, new);
                new.default = Some(StoredSql {
                    text: with_former_types(&default.text, &before, &after)?,
                    ..default.clone()
                });
            }
        }
        for constraint in &mut table.constraints {
            if let Rule::Check(check) = &mut constraint.rule {
                let before = self.check_readings(check, old_columns);
                let after = self.check_readings(check, &table.columns);
                check.text = with_former_types(&check.text, &before, &after)?;
            }
        }
        Ok(())
    }

    fn default_readings(&mut self, default: &StoredSql, column: &Column) -> Vec<Reading> {
        self.readings_in(default, |binder| binder.default_from(&default.text, column))
    }

    fn check_readings(&mut self, check: &StoredSql, columns: &[Column]) -> Vec<Reading> {
        let row = row_for(check, columns, &self.outputs_for(columns));
        self.readings_in(check, |binder| binder.check_over(&check.text, row))
    }
}
