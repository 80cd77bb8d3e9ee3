//! `UPDATE` and `DELETE`, and the assignments that other statements share.

use covey_sql::error::{Result, SqlState, bail};
use covey_sql::syntax::name_parts;
use covey_storage::catalog::Identity;
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, lit};
use itertools::Itertools;
use sqlparser::ast::{
    self, Assignment, AssignmentTarget, FromTable, JoinConstraint, TableWithJoins,
    UpdateTableFromKind,
};

use super::{Effect, Existing, Modification, Target, scope_over};
use crate::bind::expr::{row_members, unparenthesized};
use crate::bind::query::{Sources, is_default};
use crate::bind::{Binder, places_of};
use crate::plan::expr::column;

/// The parts that `UPDATE` and `DELETE` have alike.
struct Search<'a> {
    command: &'static str,
    table: &'a TableWithJoins,
    others: &'a [TableWithJoins],
    condition: Option<&'a ast::Expr>,
    returning: Option<&'a [ast::SelectItem]>,
}

impl Binder<'_> {
    pub(super) fn update(&mut self, update: &ast::Update) -> Result<Modification> {
        let others = match &update.from {
            _ if update.or.is_some() || update.limit.is_some() || !update.order_by.is_empty() => {
                bail!(SYNTAX_ERROR, "syntax error in UPDATE")
            }
            Some(UpdateTableFromKind::BeforeSet(_)) => {
                bail!(SYNTAX_ERROR, "syntax error at or near \"FROM\"")
            }
            Some(UpdateTableFromKind::AfterSet(others)) => &others[..],
            None => &[],
        };
        let search = Search {
            command: "UPDATE",
            table: &update.table,
            others,
            condition: update.selection.as_ref(),
            returning: update.returning.as_deref(),
        };
        self.change_found(search, Some(&update.assignments))
    }

    pub(super) fn delete(&mut self, delete: &ast::Delete) -> Result<Modification> {
        let is_plain =
            delete.tables.is_empty() && delete.limit.is_none() && delete.order_by.is_empty();
        let table = match &delete.from {
            FromTable::WithFromKeyword(tables) if is_plain && tables.len() == 1 => &tables[0],
            _ => bail!(SYNTAX_ERROR, "syntax error in DELETE"),
        };
        let others = delete.using.as_deref().unwrap_or_default();
        self.change_found(
            Search {
                command: "DELETE",
                table,
                others,
                condition: delete.selection.as_ref(),
                returning: delete.returning.as_deref(),
            },
            None,
        )
    }

    fn change_found(
        &mut self,
        search: Search,
        assignments: Option<&[Assignment]>,
    ) -> Result<Modification> {
        if !search.table.joins.is_empty() {
            bail!(SYNTAX_ERROR, "syntax error at or near \"JOIN\"");
        }
        let target = self.written_target(&search.table.relation)?;
        let existing = self.existing(&target)?;
        let Sources {
            mut plan,
            namespace,
        } = match search.others {
            [] => existing.sources(),
            others => self.from(others).and_then(|others| {
                self.join(
                    existing.sources(),
                    others,
                    JoinType::Inner,
                    &JoinConstraint::None,
                )
            })?,
        };
        self.within(
            scope_over(&plan, namespace.clone(), search.command),
            |binder| {
                if let Some(condition) = search.condition {
                    let condition =
                        binder.in_clause("WHERE", |binder| binder.condition("WHERE", condition))?;
                    plan = binder.apply_condition(plan, condition)?;
                }
                let mut effect = Effect::over(plan, existing.locators.clone());
                if let Some(assignments) = assignments {
                    let (added, assigned) = binder.updated_row(&target, &existing, assignments)?;
                    effect = Effect {
                        adds_if: Some(lit(true)),
                        added,
                        assigned: Some(assigned),
                        ..effect
                    };
                }
                binder.conclude(target, effect, namespace, search.returning)
            },
        )
    }

    /// A value for each of the target's columns, and the places of those that are assigned.
    pub(super) fn updated_row(
        &mut self,
        target: &Target,
        existing: &Existing,
        assignments: &[Assignment],
    ) -> Result<(Vec<Expr>, Vec<usize>)> {
        let (mut row, mut assigned): (Vec<_>, _) = (
            existing
                .namespace
                .columns
                .iter()
                .map(|old| column(&old.id))
                .collect(),
            Vec::new(),
        );
        for Assignment {
            target: written,
            value,
        } in assignments
        {
            let (names, values, selected) = match (written, unparenthesized(value)) {
                (AssignmentTarget::ColumnName(name), _) => {
                    (std::slice::from_ref(name), vec![value], None)
                }
                (AssignmentTarget::Tuple(names), ast::Expr::Subquery(query)) => (
                    &names[..],
                    vec![value; names.len()],
                    Some(self.row_subquery(query, names.len())?),
                ),
                (AssignmentTarget::Tuple(names), _) => {
                    (&names[..], row_members(value).iter().collect(), None)
                }
            };
            if names.len() != values.len() {
                bail!(
                    SYNTAX_ERROR,
                    "number of columns does not match number of values"
                );
            }
            for (position, (name, value)) in names.iter().zip(values).enumerate() {
                let place = places_of(
                    &target.table.name,
                    target.columns().iter().map(|column| &column.name),
                    &name_parts(name)[..1],
                )?[0];
                let column = &target.columns()[place];
                assigned.push(place);
                row[place] = match &selected {
                    _ if is_default(value) => self.default_of(column)?,
                    _ if column.identity == Some(Identity::Always) => {
                        return Err((SqlState::GENERATED_ALWAYS.error(format!(
                            "column \"{}\" can only be updated to DEFAULT",
                            column.name
                        )))
                        .with_detail(format!(
                            "Column \"{}\" is an identity column defined as GENERATED ALWAYS.",
                            column.name
                        )));
                    }
                    Some(selected) => self.assign(selected[position].clone(), column)?,
                    None => self
                        .expr(value)
                        .and_then(|value| self.assign(value, column))?,
                };
            }
        }
        if let Some(&place) = assigned.iter().duplicates().next() {
            bail!(
                SYNTAX_ERROR,
                "multiple assignments to same column \"{}\"",
                target.columns()[place].name
            );
        }
        Ok((row, assigned))
    }
}
