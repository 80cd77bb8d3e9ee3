//! The stored SQL of a table: its defaults, checks and indexes.

use covey_sql::ast::{self, Node, Written};
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::parser::{parse_expr, parse_index};
use covey_storage::catalog::{Column, Rule, StoredSql, TableDefinition};
use covey_storage::ids::ColumnId;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::Binder;
use super::expr::Typed;
use super::fixed_literals::with_former_types;
use super::scope::{Namespace, Output, Scope};

pub(super) fn refuse_subqueries(expr: &ast::Expr, place: &str) -> Result<()> {
    if Node::Expr(expr)
        .descendants()
        .any(|node| matches!(node, Node::Query(_)))
    {
        bail!(FEATURE_NOT_SUPPORTED, "cannot use subquery in {place}");
    }
    Ok(())
}

/// The columns that these name, in the order in which they do. Binding may fold away one that the text still needs.
pub(super) fn columns_named(exprs: &[ast::Expr], columns: &[Column]) -> Vec<(ColumnId, String)> {
    let parts = exprs.iter().flat_map(|expr| Node::Expr(expr).expressions());
    let with_id = |name: &str| {
        let column = columns.iter().find(|column| column.name == name)?;
        Some((column.id, column.name.clone()))
    };
    parts
        .filter_map(ast::Expr::column_name)
        .unique()
        .filter_map(with_id)
        .collect()
}

/// Some of the `outputs`, which hold the values of a table's `columns`, under the names that a stored text has for them.
pub(super) fn named_as(stored: &StoredSql, columns: &[Column], outputs: &[Output]) -> Vec<Output> {
    let output = |(id, name): &(ColumnId, String)| {
        Some(Output {
            name: name.clone(),
            ..outputs[columns.iter().position(|column| column.id == *id)?].clone()
        })
    };
    stored.columns.iter().filter_map(output).collect()
}

/// Its keys, and then its condition.
fn index_expressions(text: &str) -> Result<Vec<ast::Expr>> {
    let body = parse_index(text)?;
    let mut exprs: Vec<_> = body.keys.into_iter().map(|key| key.value.parsed).collect();
    if let Some(condition) = body.condition {
        exprs.push(condition.parsed);
    }
    Ok(exprs)
}

impl Binder<'_> {
    pub fn new_default(
        &mut self,
        default: &Written<ast::Expr>,
        column: &Column,
    ) -> Result<StoredSql> {
        refuse_subqueries(&default.parsed, "DEFAULT expression")?;
        match self.store(&default.text, |binder, text| {
            binder.default_from(text, column)
        }) {
            Err(error) if error.state == SqlState::UNDEFINED_COLUMN => {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "cannot use column reference in DEFAULT expression"
                )
            }
            other => Ok(other?.0),
        }
    }

    fn default_from(&mut self, text: &str, column: &Column) -> Result<Expr> {
        let expr = parse_expr(text)?;
        let value = self.within(
            Scope::bare(Namespace::default(), "DEFAULT expressions"),
            |binder| binder.expr(&expr),
        )?;
        self.assign(value, column)
    }

    /// The value that a column takes when none is given.
    pub fn default_of(&mut self, column: &Column) -> Result<Expr> {
        let Some(stored) = &column.default else {
            return Ok(Typed::null(column.sql_type).expr);
        };
        self.fills_identity = column.identity.is_some();
        let value = self.in_stored(stored, |binder| binder.default_from(&stored.text, column));
        self.fills_identity = false;
        value
    }

    pub fn shown_default(&mut self, stored: &StoredSql, column: &Column) -> Result<String> {
        self.with_literals_shown(stored, |binder| binder.default_from(&stored.text, column))
    }

    pub fn new_check(&mut self, check: &Written<ast::Expr>, columns: &[Column]) -> Result<Rule> {
        refuse_subqueries(&check.parsed, "check constraint")?;
        let outputs = self.outputs_for(columns);
        let (stored, _) = self.store(&check.text, |binder, text| {
            binder.check_over(text, outputs.clone())
        })?;
        let columns = columns_named(std::slice::from_ref(&check.parsed), columns);
        Ok(Rule::Check(StoredSql { columns, ..stored }))
    }

    /// Whether a row breaks a check. `outputs` hold the values of the table's `columns`.
    pub(super) fn breach(
        &mut self,
        check: &StoredSql,
        columns: &[Column],
        outputs: &[Output],
    ) -> Result<Expr> {
        let row = named_as(check, columns, outputs);
        Ok(self
            .in_stored(check, |binder| binder.check_over(&check.text, row))?
            .is_false())
    }

    fn check_over(&mut self, text: &str, columns: Vec<Output>) -> Result<Expr> {
        let check = parse_expr(text)?;
        let scope = Scope::over_row(columns, "check constraints");
        self.within(scope, |binder| binder.condition("CHECK", &check))
    }

    /// `text` is what follows the table's name.
    pub fn new_index(&mut self, text: &str, columns: &[Column]) -> Result<StoredSql> {
        let exprs = index_expressions(text)?;
        for expr in &exprs {
            refuse_subqueries(expr, "index expression")?;
        }
        let outputs = self.outputs_for(columns);
        let (stored, _) = self.store(text, |binder, text| {
            binder.index_over(text, outputs.clone())
        })?;
        Ok(StoredSql {
            columns: columns_named(&exprs, columns),
            ..stored
        })
    }

    fn index_over(&mut self, text: &str, columns: Vec<Output>) -> Result<Vec<Typed>> {
        let exprs = index_expressions(text)?;
        let scope = Scope::over_row(columns, "index expressions");
        self.within(scope, |binder| binder.exprs(&exprs))
    }

    pub fn shown_check(&mut self, check: &StoredSql, columns: &[Column]) -> Result<String> {
        let row = named_as(check, columns, &self.outputs_for(columns));
        self.with_literals_shown(check, |binder| binder.check_over(&check.text, row))
    }

    /// Rewrites a table's defaults and checks, whose literals must keep the types that the `old` columns gave them.
    pub fn keep_literal_types(
        &mut self,
        old: &[Column],
        table: &mut TableDefinition,
    ) -> Result<()> {
        for (old, new) in old
            .iter()
            .zip(&mut table.columns)
            .filter(|(old, new)| old.sql_type != new.sql_type)
        {
            let Some(default) = &old.default else {
                continue;
            };
            let [before, after] = [old, new].map(|column| {
                self.readings_in(default, |binder| binder.default_from(&default.text, column))
            });
            let text = with_former_types(&default.text, &before, &after)?;
            new.default = Some(StoredSql {
                text,
                ..default.clone()
            });
        }
        for constraint in &mut table.constraints {
            let Rule::Check(check) = &mut constraint.rule else {
                continue;
            };
            let [before, after] = [old, &table.columns].map(|columns| {
                let row = named_as(check, columns, &self.outputs_for(columns));
                self.readings_in(check, |binder| binder.check_over(&check.text, row))
            });
            check.text = with_former_types(&check.text, &before, &after)?;
        }
        Ok(())
    }

    pub fn shown_index(&mut self, body: &StoredSql, columns: &[Column]) -> Result<String> {
        let row = named_as(body, columns, &self.outputs_for(columns));
        self.with_literals_shown(body, |binder| binder.index_over(&body.text, row))
    }
}
