//! Binds `UPDATE` and `DELETE`, and the assignments that other statements share with `UPDATE`.

use covey_sql::ast::{self, Assignment, JoinCondition, PartStep, Search, TargetColumn};
use covey_sql::error::{Error, Result, bail};
use covey_storage::catalog::{Column, Identity};
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::insert::generated_always;
use super::part::check_takes_default;
use super::{Effect, Existing, Modification, Target, repeated_column, scope_over};
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::query::{Sources, is_default};
use crate::plan::expr::column;

/// A row of the target after some assignments.
pub(super) struct UpdatedRow {
    pub(super) values: Vec<Expr>,
    /// The positions of the columns that are assigned.
    assigned: Vec<usize>,
}

/// What an assignment gives one column.
enum NewValue<'e> {
    Written(&'e ast::Expr),
    /// A column of a subquery that assigns several at once.
    Selected(Typed),
}

impl Binder<'_> {
    pub(super) fn update(
        &mut self,
        target: &Target,
        assignments: &[Assignment],
        search: &Search,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let existing = self.existing(target)?;
        let Sources { plan, namespace } = self.searched_rows(&existing, search)?;
        let scope = scope_over(&plan, namespace.clone(), "UPDATE");
        self.within(scope, |binder| {
            let plan = binder.filter_searched_rows(plan, search)?;
            let row = binder.updated_row(target, &existing, assignments)?;
            let effect = Effect {
                adds_if: Some(lit(true)),
                added: row.values,
                assigned: Some(row.assigned),
                ..Effect::removing(plan, existing.locators)
            };
            binder.finish_modification(target, effect, namespace, returning)
        })
    }

    pub(super) fn delete(
        &mut self,
        target: &Target,
        search: &Search,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let existing = self.existing(target)?;
        let Sources { plan, namespace } = self.searched_rows(&existing, search)?;
        let scope = scope_over(&plan, namespace.clone(), "DELETE");
        self.within(scope, |binder| {
            let plan = binder.filter_searched_rows(plan, search)?;
            let effect = Effect::removing(plan, existing.locators);
            binder.finish_modification(target, effect, namespace, returning)
        })
    }

    /// Joins the target to the entries of `FROM` or `USING`.
    fn searched_rows(&mut self, existing: &Existing, search: &Search) -> Result<Sources> {
        let target_rows = existing.sources();
        if search.others.is_empty() {
            return Ok(target_rows);
        }
        let others = self.from(&search.others)?;
        self.join(target_rows, others, JoinType::Inner, &JoinCondition::Cross)
    }

    fn filter_searched_rows(&mut self, plan: LogicalPlan, search: &Search) -> Result<LogicalPlan> {
        let Some(condition) = &search.condition else {
            return Ok(plan);
        };
        let predicate = self.in_clause("WHERE", |binder| binder.condition("WHERE", condition))?;
        self.apply_condition(plan, predicate)
    }

    pub(super) fn updated_row(
        &mut self,
        target: &Target,
        existing: &Existing,
        assignments: &[Assignment],
    ) -> Result<UpdatedRow> {
        let old_row = &existing.namespace.columns;
        let mut values: Vec<_> = old_row.iter().map(|old| column(&old.id)).collect();
        let mut assigned = Vec::new();
        let mut written = Vec::new();
        for assignment in assignments {
            for (part, value) in self.split_assignment(assignment)? {
                let position = target.position_of(part)?;
                let old = std::mem::take(&mut values[position]);
                let column = &target.columns()[position];
                values[position] = self.updated_value(old, column, &part.steps, value)?;
                assigned.push(position);
                written.push(part);
            }
        }
        if let Some(name) = repeated_column(&written) {
            bail!(
                SYNTAX_ERROR,
                "multiple assignments to same column \"{name}\""
            );
        }
        Ok(UpdatedRow { values, assigned })
    }

    /// Pairs each column that an assignment names with its value.
    fn split_assignment<'e>(
        &mut self,
        assignment: &'e Assignment,
    ) -> Result<Vec<(&'e TargetColumn, NewValue<'e>)>> {
        match assignment {
            Assignment::Column(name, value) => Ok(vec![(name, NewValue::Written(value))]),
            Assignment::Columns(names, ast::Expr::Subquery(query)) => {
                let selected = self.row_subquery(query, names.len())?;
                let values = selected.into_iter().map(NewValue::Selected);
                Ok(names.iter().zip(values).collect())
            }
            Assignment::Columns(names, row) => {
                let members = row.row_members();
                let is_wildcard = |member: &ast::Expr| matches!(member, ast::Expr::AllColumns(_));
                if members.iter().any(is_wildcard) {
                    return Err(Error::unsupported(
                        "assigning all of a table's columns with \"*\"",
                    ));
                }
                if names.len() != members.len() {
                    bail!(
                        SYNTAX_ERROR,
                        "number of columns does not match number of values"
                    );
                }
                let values = members.iter().map(NewValue::Written);
                Ok(names.iter().zip(values).collect())
            }
        }
    }

    fn updated_value(
        &mut self,
        old: Expr,
        column: &Column,
        steps: &[PartStep],
        value: NewValue,
    ) -> Result<Expr> {
        match value {
            NewValue::Written(expr) if is_default(expr) => {
                check_takes_default(steps)?;
                self.default_of(column)
            }
            _ if column.identity == Some(Identity::Always) => {
                let message = format!("column \"{}\" can only be updated to DEFAULT", column.name);
                Err(generated_always(column, message))
            }
            NewValue::Written(expr) => {
                let value = self.expr(expr)?;
                self.assign_part(old, column, steps, value)
            }
            NewValue::Selected(value) => self.assign_part(old, column, steps, value),
        }
    }
}
