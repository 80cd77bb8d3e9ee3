//! Adds and drops a table's constraints.

use covey_planner::plan::Query;
use covey_sql::ast::{ConstraintElement, ObjectName, RuleElement};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_storage::catalog::{Change, Column, Constraint, Privilege, Rule, UniqueKey};
use covey_storage::ids::{ColumnId, ObjectId};
use futures::TryStreamExt;
use itertools::Itertools;

use super::check_lifetimes;
use super::table::Draft;
use crate::context::StatementContext;
use crate::naming::made_name;

impl Draft {
    pub(super) fn check_constraint_name(&self, name: &str) -> Result<()> {
        if self.constraint_place(name).is_ok() {
            bail!(
                DUPLICATE_OBJECT,
                "constraint \"{name}\" for relation \"{}\" already exists",
                self.name
            );
        }
        Ok(())
    }

    pub(super) fn check_no_primary_key(&self) -> Result<()> {
        if self.primary_key().is_some() {
            bail!(
                INVALID_TABLE_DEFINITION,
                "multiple primary keys for table \"{}\" are not allowed",
                self.name
            );
        }
        Ok(())
    }

    pub(super) fn constraint_place(&self, name: &str) -> Result<usize> {
        let place = self
            .definition
            .constraints
            .iter()
            .position(|constraint| constraint.name == name);
        place.ok_or_else(|| {
            SqlState::UNDEFINED_OBJECT.error(format!(
                "constraint \"{name}\" of relation \"{}\" does not exist",
                self.name
            ))
        })
    }

    pub(super) fn name_for(&self, rule: &Rule) -> String {
        let (named, suffix) = match rule {
            Rule::Unique(UniqueKey {
                is_primary: true, ..
            }) => (Vec::new(), "pkey"),
            Rule::Unique(_) => (rule.columns(), "key"),
            Rule::Check(check) => (
                if check.columns.len() == 1 {
                    rule.columns()
                } else {
                    Vec::new()
                },
                "check",
            ),
            Rule::Index { .. } => (rule.columns(), "idx"),
            Rule::ForeignKey { .. } => (rule.columns(), "fkey"),
        };
        let names = self
            .definition
            .positions(&named)
            .into_iter()
            .map(|place| &self.definition.columns[place].name);
        made_name(
            &[&self.name].into_iter().chain(names).join("_"),
            suffix,
            |name| self.constraint_place(name).is_ok(),
        )
    }

    /// The columns that a foreign key refers to.
    fn referenced(&self, names: &[String]) -> Result<Vec<ColumnId>> {
        if names.is_empty() {
            return self.primary_key().ok_or_else(|| {
                SqlState::UNDEFINED_OBJECT.error(format!(
                    "there is no primary key for referenced table \"{}\"",
                    self.name
                ))
            });
        }
        let ids = self.ids(names)?;
        if !self
            .definition
            .unique_keys()
            .any(|(_, key)| is_same_set(&key.columns, &ids))
        {
            bail!(
                INVALID_FOREIGN_KEY,
                "there is no unique constraint matching given keys for referenced table \"{}\"",
                self.name
            );
        }
        Ok(ids)
    }
}

pub(super) fn is_same_set(one: &[ColumnId], other: &[ColumnId]) -> bool {
    one.iter().sorted().eq(other.iter().sorted())
}

/// Foreign keys come last, since they may refer to one of the others.
pub(super) fn add_constraints<'e>(
    cx: &mut StatementContext,
    draft: &mut Draft,
    elements: impl Iterator<Item = &'e ConstraintElement>,
) -> Result<()> {
    for element in
        elements.sorted_by_key(|element| matches!(element.rule, RuleElement::ForeignKey { .. }))
    {
        let rule = match &element.rule {
            &RuleElement::Unique {
                ref columns,
                is_primary,
                nulls_are_equal,
            } => {
                if is_primary {
                    draft.check_no_primary_key()?;
                }
                draft
                    .places(columns)?
                    .into_iter()
                    .for_each(|place| draft.definition.columns[place].not_null |= is_primary);
                Rule::Unique(UniqueKey {
                    columns: draft.ids(columns)?,
                    is_primary,
                    nulls_are_equal,
                })
            }
            RuleElement::Check(check) => cx.bind(&[], |binder| {
                binder.new_check(check, &draft.definition.columns)
            })?,
            RuleElement::ForeignKey {
                columns,
                table,
                referenced,
                actions,
            } => {
                let (table, referenced) = foreign_key(cx, draft, table, referenced)?;
                if columns.len() != referenced.len() {
                    bail!(
                        INVALID_FOREIGN_KEY,
                        "number of referencing and referenced columns for foreign key disagree"
                    );
                }
                Rule::ForeignKey {
                    columns: draft.ids(columns)?,
                    table,
                    referenced,
                    actions: actions.clone(),
                }
            }
        };
        let name = element
            .name
            .clone()
            .unwrap_or_else(|| draft.name_for(&rule));
        draft.check_constraint_name(&name)?;
        if matches!(rule, Rule::ForeignKey { .. }) {
            cx.notify(format!(
                "foreign key \"{name}\" is recorded, but not enforced"
            ));
        }
        draft.definition.constraints.push(Constraint { name, rule });
    }
    Ok(())
}

fn foreign_key(
    cx: &mut StatementContext,
    draft: &Draft,
    table: &ObjectName,
    columns: &[String],
) -> Result<(ObjectId, Vec<ColumnId>)> {
    let other = cx.with_context(|context| {
        let (schema, name) = context.split_name(table)?;
        let is_itself = name == draft.name
            && (schema.is_none() || context.place_for(table, false)?.0 == draft.schema);
        (!is_itself)
            .then(|| Draft::of(&*context.relation(table)?.into_own()?))
            .transpose()
    })?;
    other
        .iter()
        .try_for_each(|other| cx.rights()?.check(&[Privilege::References], other.id))?;
    let other = other.as_ref().unwrap_or(draft);
    Ok((other.id, other.referenced(columns)?))
}

/// Stages a definition that may ask more of the rows than the one before, and checks the rows that there are.
pub(super) async fn tighten(cx: &mut StatementContext<'_>, mut draft: Draft) -> Result<()> {
    let before = cx.table(draft.id)?.definition.clone();
    let may_hold_null = |column: &Column| {
        before
            .positions(&[column.id])
            .first()
            .map_or(column.missing.is_none(), |&place| {
                !before.columns[place].not_null
            })
    };
    let columns = draft
        .definition
        .columns
        .iter()
        .enumerate()
        .filter(|(_, column)| column.not_null && may_hold_null(column));
    let columns: Vec<_> = columns
        .map(|(place, column)| (place, column.name.clone()))
        .collect();
    let is_new = |constraint: &&Constraint| {
        !before.constraints.contains(constraint)
            && !matches!(
                constraint.rule,
                Rule::ForeignKey { .. } | Rule::Index { key: None, .. }
            )
    };
    let constraints: Vec<_> = draft
        .definition
        .constraints
        .iter()
        .filter(is_new)
        .cloned()
        .collect();
    if columns.len() + constraints.len() > 0 {
        // Rows that others add meanwhile would go unchecked: either their commit fails, or this one does.
        draft.definition.design += 1;
        cx.work()?.depend_on(draft.id);
    }
    check_lifetimes(cx, &draft.object())?;
    cx.stage(Change::Alter(draft.object()))?;

    let table = cx.table(draft.id)?;
    for (place, name) in columns {
        let search = cx.bind(&[], |binder| binder.null_search(&table, place))?;
        if finds_row(cx, search).await? {
            bail!(
                NOT_NULL_VIOLATION,
                "column \"{name}\" of relation \"{}\" contains null values",
                table.name
            );
        }
    }
    for Constraint { name, rule } in constraints {
        if let Some(key) = rule.key() {
            cx.work()?
                .check_key(table.id, key)
                .await
                .map_err(|error| repeated_key(error.into(), &name))?;
            continue;
        }
        let search = cx.bind(&[], |binder| binder.breach_search(&table, &rule))?;
        if finds_row(cx, search).await? {
            bail!(
                CHECK_VIOLATION,
                "check constraint \"{name}\" of relation \"{}\" is violated by some row",
                table.name
            );
        }
    }
    Ok(())
}

async fn finds_row(cx: &mut StatementContext<'_>, search: Query) -> Result<bool> {
    cx.runner()?
        .rows(search)
        .await?
        .try_any(|rows| std::future::ready(rows.num_rows() > 0))
        .await
}

fn repeated_key(error: Error, constraint: &str) -> Error {
    match &error.detail {
        Some(detail) if error.state == SqlState::UNIQUE_VIOLATION => (SqlState::UNIQUE_VIOLATION
            .error(format!(
                "could not create unique constraint \"{constraint}\""
            )))
        .with_detail(format!(
            "{} is duplicated.",
            detail.trim_end_matches(" already exists.")
        )),
        _ => error,
    }
}
