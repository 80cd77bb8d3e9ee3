//! `UPDATE` and `DELETE`, and the assignments that other statements share.

use covey_sql::ast::{self, Assignment, JoinCondition, Search};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_storage::catalog::Identity;
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, lit};
use itertools::Itertools;

use super::{Effect, Existing, Modification, Target, scope_over};

use crate::bind::query::{Sources, is_default};
use crate::bind::{Binder, places_of};
use crate::plan::expr::column;

impl Binder<'_> {
    /// Binds `UPDATE`, or with no assignments `DELETE`.
    pub(super) fn change_found(
        &mut self,
        target: Target,
        search: &Search,
        assignments: Option<&[Assignment]>,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let command = if assignments.is_some() {
            "UPDATE"
        } else {
            "DELETE"
        };
        let existing = self.existing(&target)?;
        let Sources {
            mut plan,
            namespace,
        } = match &search.others[..] {
            [] => existing.sources(),
            others => self.from(others).and_then(|others| {
                self.join(
                    existing.sources(),
                    others,
                    JoinType::Inner,
                    &JoinCondition::Cross,
                )
            })?,
        };
        self.within(scope_over(&plan, namespace.clone(), command), |binder| {
            if let Some(condition) = &search.condition {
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
            binder.conclude(target, effect, namespace, returning)
        })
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
        for assignment in assignments {
            let (names, values, selected) = match assignment {
                Assignment::Column(name, value) => (std::slice::from_ref(name), vec![value], None),
                Assignment::Columns(names, value @ ast::Expr::Subquery(query)) => (
                    &names[..],
                    vec![value; names.len()],
                    Some(self.row_subquery(query, names.len())?),
                ),
                Assignment::Columns(names, value) => {
                    let members = value.row_members();
                    if members
                        .iter()
                        .any(|member| matches!(member, ast::Expr::AllColumns(_)))
                    {
                        return Err(Error::unsupported(
                            "assigning all of a table's columns with \"*\"",
                        ));
                    }
                    (&names[..], members.iter().collect(), None)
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
                    std::slice::from_ref(name),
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
