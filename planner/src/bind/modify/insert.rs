//! Binds `INSERT`, and the new rows that `MERGE` shares with it.

use covey_sql::ast::{self, Overriding, PartStep, QueryBody, TargetColumn};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::SqlType;
use covey_storage::catalog::{Column, Identity};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::part::{check_takes_default, part_type};
use super::{Effect, Modification, Target, repeated_column, scope_over};
use crate::bind::expr::Typed;
use crate::bind::query::is_default;
use crate::bind::scope::Namespace;
use crate::bind::{Binder, Bound};
use crate::plan::build;
use crate::plan::expr::{case, column};

/// The column, or the part of one, that a value goes to.
#[derive(Clone, Copy)]
pub(super) struct Destination<'a> {
    /// The position of the column in the target.
    pub(super) position: usize,
    pub(super) steps: &'a [PartStep],
}

/// A value that a statement gives for a column of a new row.
pub(super) struct GivenValue<'a> {
    destination: Destination<'a>,
    value: Typed,
    /// This holds for the rows that take the column's default in place of the value.
    takes_default: Option<Expr>,
}

impl<'a> GivenValue<'a> {
    pub(super) fn new(destination: Destination<'a>, value: Typed) -> Self {
        Self {
            destination,
            value,
            takes_default: None,
        }
    }
}

/// The rows that an `INSERT` gives.
struct GivenRows<'a> {
    plan: LogicalPlan,
    values: Vec<GivenValue<'a>>,
}

/// Finds where so many values go: to the listed columns, or to the first ones if none are listed.
pub(super) fn destinations<'a>(
    target: &Target,
    listed: &'a [TargetColumn],
    value_count: usize,
) -> Result<Vec<Destination<'a>>> {
    if let Some(name) = repeated_column(&listed.iter().collect::<Vec<_>>()) {
        bail!(
            DUPLICATE_COLUMN,
            "column \"{name}\" specified more than once"
        );
    }
    let mut destinations = Vec::new();
    for column in listed {
        destinations.push(Destination {
            position: target.position_of(column)?,
            steps: &column.steps,
        });
    }
    if listed.is_empty() {
        for position in 0..target.columns().len() {
            destinations.push(Destination {
                position,
                steps: &[],
            });
        }
    }
    if value_count > destinations.len() {
        bail!(
            SYNTAX_ERROR,
            "INSERT has more expressions than target columns"
        );
    }
    if value_count < listed.len() {
        bail!(
            SYNTAX_ERROR,
            "INSERT has more target columns than expressions"
        );
    }
    destinations.truncate(value_count);
    Ok(destinations)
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
        // The subscripts of the listed columns are expressions, which may have subqueries.
        let scope = scope_over(&plan, Namespace::default(), "INSERT");
        let (plan, row) = self.within(scope, |binder| {
            let row = binder.new_row(target, values, insert.overriding)?;
            Ok((binder.supply(plan, &row)?, row))
        })?;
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

    fn given_rows<'a>(
        &mut self,
        target: &Target,
        insert: &'a ast::Insert,
    ) -> Result<GivenRows<'a>> {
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
        let destinations = destinations(target, &insert.columns, columns.len())?;
        let mut values = Vec::new();
        for (destination, output) in destinations.into_iter().zip(&columns) {
            check_identity(&target.columns()[destination.position], insert.overriding)?;
            values.push(GivenValue::new(destination, output.typed()));
        }
        Ok(GivenRows { plan, values })
    }

    /// Binds a plain `VALUES` list. Each value is cast to its column, and need not match those
    /// above and below it. A column that takes its default in some rows is followed by a flag that
    /// says in which.
    fn listed_rows<'a>(
        &mut self,
        target: &Target,
        insert: &'a ast::Insert,
        rows: &[Vec<ast::Expr>],
    ) -> Result<GivenRows<'a>> {
        let width = rows.first().map_or(0, Vec::len);
        let destinations = destinations(target, &insert.columns, width)?;
        let mut has_flags = Vec::new();
        let Bound { plan, columns } = self.values_with(rows, |binder, index, cells| {
            let Destination { position, steps } = destinations[index];
            let column = &target.columns()[position];
            let values = binder.assign_cells(&cells, column, steps, insert.overriding)?;
            let mut bound_columns = vec![(values, part_type(column, steps)?)];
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
        for (destination, has_flag) in destinations.into_iter().zip(has_flags) {
            let mut given = GivenValue::new(destination, columns[index].typed());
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
        steps: &[PartStep],
        overriding: Option<Overriding>,
    ) -> Result<Vec<Expr>> {
        let mut values = Vec::with_capacity(cells.len());
        for cell in cells {
            if is_default(cell) {
                check_takes_default(steps)?;
                values.push(Typed::null(column.sql_type).expr);
            } else {
                check_identity(column, overriding)?;
                let value = self.expr(cell)?;
                values.push(self.cast_to_part(value, column, steps)?.expr);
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
        given.sort_by_key(|value| value.destination.position);
        let mut given = given.into_iter().peekable();
        let mut row = Vec::new();
        for (position, column) in target.columns().iter().enumerate() {
            let is_ignored = ignores_identities && column.identity.is_some();
            let mut assigned = None;
            while let Some(value) = given.next_if(|value| value.destination.position == position) {
                if !is_ignored {
                    // Parts are assigned to NULL, and not to the column's default.
                    let old = assigned.unwrap_or_else(|| Typed::null(column.sql_type).expr);
                    assigned = Some(self.assign_given(old, value, column)?);
                }
            }
            row.push(match assigned {
                Some(value) => value,
                None => self.default_of(column)?,
            });
        }
        Ok(row)
    }

    fn assign_given(&mut self, old: Expr, given: GivenValue, column: &Column) -> Result<Expr> {
        let value = self.assign_part(old, column, given.destination.steps, given.value)?;
        let Some(takes_default) = given.takes_default else {
            return Ok(value);
        };
        Ok(case(vec![(takes_default, self.default_of(column)?)], value))
    }
}
