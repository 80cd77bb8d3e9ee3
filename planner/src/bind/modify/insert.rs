use covey_sql::ast::{self, Overriding, QueryBody};
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::SqlType;
use covey_storage::catalog::{Column, Identity};
use datafusion::logical_expr::{Expr, lit};

use super::{Effect, Modification, Target, scope_over};
use crate::bind::expr::Typed;
use crate::bind::query::is_default;
use crate::bind::scope::Namespace;
use crate::bind::{Binder, Bound, places_of};
use crate::plan::build;
use crate::plan::expr::{case, column};

/// A value for a column, and the test of whether the default is wanted in its place.
pub(super) type Given = (Typed, Option<Expr>);

/// The places of the columns that `count` values go to.
pub(super) fn listed_places(target: &Target, names: &[String], count: usize) -> Result<Vec<usize>> {
    let places = places_of(
        &target.table.name,
        target.columns().iter().map(|column| &column.name),
        names,
    )?;
    if count > places.len() {
        bail!(
            SYNTAX_ERROR,
            "INSERT has more expressions than target columns"
        );
    } else if count < names.len() {
        bail!(
            SYNTAX_ERROR,
            "INSERT has more target columns than expressions"
        );
    }
    Ok(places[..count].to_vec())
}

pub(super) fn check_identity(column: &Column, overriding: Option<Overriding>) -> Result<()> {
    if column.identity != Some(Identity::Always) || overriding.is_some() {
        return Ok(());
    }
    Err((SqlState::GENERATED_ALWAYS.error(format!(
        "cannot insert a non-DEFAULT value into column \"{}\"",
        column.name
    )))
    .with_detail(format!(
        "Column \"{}\" is an identity column defined as GENERATED ALWAYS.",
        column.name
    ))
    .with_hint("Use OVERRIDING SYSTEM VALUE to override."))
}

impl Binder<'_> {
    pub(super) fn insert(
        &mut self,
        target: Target,
        insert: &ast::Insert,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let names = &insert.columns;
        let overriding = insert.overriding;
        let (plan, given) = match insert.source.as_deref() {
            None => (build::one_row(), Vec::new()),
            Some(query)
                if query.is_bare()
                    && let QueryBody::Values(rows) = &query.body =>
            {
                self.listed_rows(&target, names, rows, overriding)?
            }
            Some(query) => {
                let Bound { plan, columns } = self.query(query)?;
                let places = listed_places(&target, names, columns.len())?;
                places
                    .iter()
                    .try_for_each(|&place| check_identity(&target.columns()[place], overriding))?;
                (
                    plan,
                    places
                        .into_iter()
                        .zip(columns.iter().map(|output| (output.typed(), None)))
                        .collect(),
                )
            }
        };
        let added = self.new_row(&target, given, overriding)?;
        if let Some(conflict) = &insert.on_conflict {
            return self.upsert(target, plan, added, conflict, returning);
        }
        self.within(
            scope_over(&plan, Namespace::default(), "INSERT"),
            |binder| {
                binder.conclude(
                    target,
                    Effect {
                        added,
                        ..Effect::over(plan, Vec::new())
                    },
                    Namespace::default(),
                    returning,
                )
            },
        )
    }

    /// Each value of a plain list is cast to its column, and need not match those above and below it.
    fn listed_rows(
        &mut self,
        target: &Target,
        names: &[String],
        rows: &[Vec<ast::Expr>],
        overriding: Option<Overriding>,
    ) -> Result<(datafusion::logical_expr::LogicalPlan, Vec<(usize, Given)>)> {
        let places = listed_places(target, names, rows.first().map_or(0, Vec::len))?;
        let mut has_flags = Vec::new();
        let Bound { plan, columns } = self.values_with(rows, |binder, position, cells| {
            let column = &target.columns()[places[position]];
            let bind = |cell: &&ast::Expr| match is_default(cell) {
                true => Ok(Typed::null(column.sql_type).expr),
                false => check_identity(column, overriding)
                    .and_then(|()| binder.expr(cell))
                    .and_then(|value| binder.assign(value, column)),
            };
            let mut made = vec![(
                cells.iter().map(bind).collect::<Result<_>>()?,
                column.sql_type,
            )];
            if column.default.is_some() && cells.iter().any(|cell| is_default(cell)) {
                made.push((
                    cells.iter().map(|cell| lit(is_default(cell))).collect(),
                    SqlType::Boolean,
                ));
            }
            has_flags.push(made.len() > 1);
            Ok(made)
        })?;
        let mut columns = columns.iter();
        let given = |(place, has_flag): (usize, bool)| {
            Some((
                place,
                (
                    columns.next()?.typed(),
                    if has_flag {
                        Some(column(&columns.next()?.id))
                    } else {
                        None
                    },
                ),
            ))
        };
        Ok((
            plan,
            places
                .into_iter()
                .zip(has_flags)
                .filter_map(given)
                .collect(),
        ))
    }

    /// A value for each of the target's columns: the one given for its place, or else its default.
    pub(super) fn new_row(
        &mut self,
        target: &Target,
        given: Vec<(usize, Given)>,
        overriding: Option<Overriding>,
    ) -> Result<Vec<Expr>> {
        let mut by_place = vec![None; target.columns().len()];
        given
            .into_iter()
            .for_each(|(place, value)| by_place[place] = Some(value));
        let value = |(column, given): (&Column, Option<Given>)| match given {
            None => self.default_of(column),
            Some(_) if column.identity.is_some() && overriding == Some(Overriding::UserValue) => {
                self.default_of(column)
            }
            Some((value, None)) => self.assign(value, column),
            Some((value, Some(wants_default))) => Ok(case(
                vec![(wants_default, self.default_of(column)?)],
                self.assign(value, column)?,
            )),
        };
        target.columns().iter().zip(by_place).map(value).collect()
    }
}
