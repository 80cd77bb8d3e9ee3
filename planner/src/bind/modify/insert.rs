//! Binds `INSERT`, and the new rows that `MERGE` shares with it.

use covey_sql::ast::{self, Overriding, QueryBody};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::SqlType;
use covey_storage::catalog::{Column, Identity};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::{Effect, Modification, Target, scope_over};
use crate::bind::expr::Typed;
use crate::bind::query::is_default;
use crate::bind::scope::Namespace;
use crate::bind::{Binder, Bound};
use crate::plan::build;
use crate::plan::expr::{case, column};

/// A value that a statement gives for a column of a new row.
pub(super) struct GivenValue {
    /// The position of the column in the target.
    position: usize,
    value: Typed,
    /// This holds for the rows that take the column's default in place of the value.
    takes_default: Option<Expr>,
}

impl GivenValue {
    pub(super) fn new(position: usize, value: Typed) -> Self {
        Self {
            position,
            value,
            takes_default: None,
        }
    }
}

/// The rows that an `INSERT` gives.
struct GivenRows {
    plan: LogicalPlan,
    values: Vec<GivenValue>,
}

/// Finds the positions of the columns that so many values go to.
pub(super) fn listed_positions(
    target: &Target,
    names: &[String],
    value_count: usize,
) -> Result<Vec<usize>> {
    let mut positions = target.positions_of(names)?;
    if value_count > positions.len() {
        bail!(
            SYNTAX_ERROR,
            "INSERT has more expressions than target columns"
        );
    }
    if value_count < names.len() {
        bail!(
            SYNTAX_ERROR,
            "INSERT has more target columns than expressions"
        );
    }
    positions.truncate(value_count);
    Ok(positions)
}

pub(super) fn generated_always(column: &Column, message: String) -> Error {
    let name = &column.name;
    let detail = format!("Column \"{name}\" is an identity column defined as GENERATED ALWAYS.");
    SqlState::GENERATED_ALWAYS
        .error(message)
        .with_detail(detail)
}

/// Checks that a new row may be given a value for this column.
pub(super) fn check_identity(column: &Column, overriding: Option<Overriding>) -> Result<()> {
    if column.identity != Some(Identity::Always) || overriding.is_some() {
        return Ok(());
    }
    let name = &column.name;
    let message = format!("cannot insert a non-DEFAULT value into column \"{name}\"");
    Err(generated_always(column, message).with_hint("Use OVERRIDING SYSTEM VALUE to override."))
}

impl Binder<'_> {
    pub(super) fn insert(
        &mut self,
        target: &Target,
        insert: &ast::Insert,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let GivenRows { plan, values } = self.given_rows(target, insert)?;
        let row = self.new_row(target, values, insert.overriding)?;
        match &insert.on_conflict {
            Some(conflict) => self.upsert(target, plan, row, conflict, returning),
            None => self.finish_insert(target, Effect::adding(plan, row), returning),
        }
    }

    pub(super) fn finish_insert(
        &mut self,
        target: &Target,
        effect: Effect,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let scope = scope_over(&effect.plan, Namespace::default(), "INSERT");
        self.within(scope, |binder| {
            binder.finish_modification(target, effect, Namespace::default(), returning)
        })
    }

    fn given_rows(&mut self, target: &Target, insert: &ast::Insert) -> Result<GivenRows> {
        let Some(query) = insert.source.as_deref() else {
            return Ok(GivenRows {
                plan: build::one_row(),
                values: Vec::new(),
            });
        };
        if query.is_bare()
            && let QueryBody::Values(rows) = &query.body
        {
            return self.listed_rows(target, insert, rows);
        }
        let Bound { plan, columns } = self.query(query)?;
        let positions = listed_positions(target, &insert.columns, columns.len())?;
        let mut values = Vec::new();
        for (position, output) in positions.into_iter().zip(&columns) {
            check_identity(&target.columns()[position], insert.overriding)?;
            values.push(GivenValue::new(position, output.typed()));
        }
        Ok(GivenRows { plan, values })
    }

    /// Binds a plain `VALUES` list. Each value is cast to its column, and need not match those
    /// above and below it. A column that takes its default in some rows is followed by a flag that
    /// says in which.
    fn listed_rows(
        &mut self,
        target: &Target,
        insert: &ast::Insert,
        rows: &[Vec<ast::Expr>],
    ) -> Result<GivenRows> {
        let width = rows.first().map_or(0, Vec::len);
        let positions = listed_positions(target, &insert.columns, width)?;
        let mut has_flags = Vec::new();
        let Bound { plan, columns } = self.values_with(rows, |binder, index, cells| {
            let column = &target.columns()[positions[index]];
            let values = binder.assign_cells(&cells, column, insert.overriding)?;
            let mut bound_columns = vec![(values, column.sql_type)];
            let has_flag = column.default.is_some() && cells.iter().any(|cell| is_default(cell));
            if has_flag {
                let flags = cells.iter().map(|cell| lit(is_default(cell))).collect();
                bound_columns.push((flags, SqlType::Boolean));
            }
            has_flags.push(has_flag);
            Ok(bound_columns)
        })?;

        let mut values = Vec::new();
        let mut index = 0;
        for (position, has_flag) in positions.into_iter().zip(has_flags) {
            let mut given = GivenValue::new(position, columns[index].typed());
            index += 1;
            if has_flag {
                given.takes_default = Some(column(&columns[index].id));
                index += 1;
            }
            values.push(given);
        }
        Ok(GivenRows { plan, values })
    }

    /// Binds the cells of a `VALUES` list that go to one column. `DEFAULT` becomes NULL.
    fn assign_cells(
        &mut self,
        cells: &[&ast::Expr],
        column: &Column,
        overriding: Option<Overriding>,
    ) -> Result<Vec<Expr>> {
        let mut values = Vec::with_capacity(cells.len());
        for cell in cells {
            if is_default(cell) {
                values.push(Typed::null(column.sql_type).expr);
            } else {
                check_identity(column, overriding)?;
                values.push(self.assign_expr(cell, column)?);
            }
        }
        Ok(values)
    }

    /// Gives a value for each of the target's columns: the one that is given, or else its default.
    pub(super) fn new_row(
        &mut self,
        target: &Target,
        mut given: Vec<GivenValue>,
        overriding: Option<Overriding>,
    ) -> Result<Vec<Expr>> {
        let ignores_identities = overriding == Some(Overriding::UserValue);
        given.sort_by_key(|value| value.position);
        let mut given = given.into_iter().peekable();
        let mut row = Vec::new();
        for (position, column) in target.columns().iter().enumerate() {
            let is_ignored = ignores_identities && column.identity.is_some();
            let value = match given.next_if(|value| value.position == position) {
                Some(value) if !is_ignored => self.assign_given(value, column)?,
                _ => self.default_of(column)?,
            };
            row.push(value);
        }
        Ok(row)
    }

    fn assign_given(&mut self, given: GivenValue, column: &Column) -> Result<Expr> {
        let Some(takes_default) = given.takes_default else {
            return self.assign(given.value, column);
        };
        let default = self.default_of(column)?;
        let value = self.assign(given.value, column)?;
        Ok(case(vec![(takes_default, default)], value))
    }
}
