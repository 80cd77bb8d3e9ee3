//! Adds, renames and drops a table's constraints.

use covey_planner::bind::Context;
use covey_sql::ast::{ConstraintElement, ObjectName, RuleElement};
use covey_sql::error::{Result, bail};
use covey_storage::catalog::{Change, Privilege, Rule, Subject, UniqueKey};
use covey_storage::ids::ColumnId;
use itertools::Itertools;

use super::dependents::DropSet;
use super::draft::Draft;
use super::drop::{DropBehavior, drop_with_dependents};
use crate::context::StatementContext;

/// Adds constraints to a draft. Foreign keys come last, since they may refer to one of the others.
pub(super) fn add_constraints<'e>(
    cx: &mut StatementContext,
    draft: &mut Draft,
    elements: impl IntoIterator<Item = &'e ConstraintElement>,
) -> Result<()> {
    let elements = elements.into_iter();
    for element in elements.sorted_by_key(|element| is_foreign_key(element)) {
        let rule = bind_rule(cx, draft, &element.rule)?;
        if let Rule::Unique(key) = &rule
            && key.is_primary
        {
            for position in draft.definition.positions(&key.columns) {
                draft.definition.columns[position].not_null = true;
            }
        }
        let name = draft.add_constraint(element.name.as_deref(), rule)?;
        if is_foreign_key(element) {
            cx.notify(format!(
                "foreign key \"{name}\" is recorded, but not enforced"
            ));
        }
    }
    Ok(())
}

fn is_foreign_key(element: &ConstraintElement) -> bool {
    matches!(element.rule, RuleElement::ForeignKey { .. })
}

/// Resolves the names in a constraint, and gives the rule that the catalog keeps.
fn bind_rule(cx: &mut StatementContext, draft: &Draft, element: &RuleElement) -> Result<Rule> {
    match element {
        RuleElement::Unique {
            columns,
            is_primary,
            nulls_are_equal,
        } => {
            if *is_primary {
                draft.check_no_primary_key()?;
            }
            Ok(Rule::Unique(UniqueKey {
                columns: draft.column_ids(columns)?,
                is_primary: *is_primary,
                nulls_are_equal: *nulls_are_equal,
            }))
        }
        RuleElement::Check(check) => {
            let columns = &draft.definition.columns;
            cx.bind(&[], |binder| binder.new_check(check, columns))
        }
        RuleElement::ForeignKey {
            columns,
            table,
            referenced,
            actions,
        } => {
            let other = find_referenced_table(cx, draft, table)?;
            let referenced_table = other.as_ref().unwrap_or(draft);
            let referenced = referenced_columns(referenced_table, referenced)?;
            if columns.len() != referenced.len() {
                bail!(
                    INVALID_FOREIGN_KEY,
                    "number of referencing and referenced columns for foreign key disagree"
                );
            }
            Ok(Rule::ForeignKey {
                columns: draft.column_ids(columns)?,
                table: referenced_table.id,
                referenced,
                actions: actions.clone(),
            })
        }
    }
}

/// Finds the table that a foreign key refers to, and checks that the user may refer to it.
/// Gives `None` if that is the draft itself, which may not be in the catalog yet.
fn find_referenced_table(
    cx: &mut StatementContext,
    draft: &Draft,
    name: &ObjectName,
) -> Result<Option<Draft>> {
    if cx.with_context(|context| names_draft(context, name, draft))? {
        return Ok(None);
    }
    let object = cx.with_context(|context| context.relation(name)?.into_stored())?;
    let table = Draft::of(&object)?;
    cx.rights()?.check(&[Privilege::References], table.id)?;
    Ok(Some(table))
}

fn names_draft(context: Context, name: &ObjectName, draft: &Draft) -> Result<bool> {
    let (schema_name, table_name) = context.split_name(name)?;
    if table_name != draft.name {
        return Ok(false);
    }
    if schema_name.is_none() {
        return Ok(true);
    }
    let (schema, _) = context.resolve_new_name(name, false)?;
    Ok(schema == draft.schema)
}

/// Gives the columns of the key that a foreign key refers to. No names means the primary key.
fn referenced_columns(table: &Draft, names: &[String]) -> Result<Vec<ColumnId>> {
    if names.is_empty() {
        let Some(primary_key) = table.primary_key() else {
            bail!(
                UNDEFINED_OBJECT,
                "there is no primary key for referenced table \"{}\"",
                table.name
            );
        };
        return Ok(primary_key);
    }
    let columns = table.column_ids(names)?;
    let mut keys = table.definition.unique_keys();
    if !keys.any(|(_, key)| is_key_on(key, &columns)) {
        bail!(
            INVALID_FOREIGN_KEY,
            "there is no unique constraint matching given keys for referenced table \"{}\"",
            table.name
        );
    }
    Ok(columns)
}

/// Whether a key has exactly these columns, in any order.
pub(super) fn is_key_on(key: &UniqueKey, columns: &[ColumnId]) -> bool {
    key.columns.iter().sorted().eq(columns.iter().sorted())
}

pub(super) fn rename_constraint(
    cx: &mut StatementContext,
    mut draft: Draft,
    old: &str,
    new: &str,
) -> Result<()> {
    let position = draft.constraint_position(old)?;
    draft.check_constraint_name_is_free(new)?;
    draft.definition.constraints[position].name = new.to_owned();
    // Comments refer to a constraint by its name.
    for (subject, _) in &mut draft.base.comments {
        if let Subject::Constraint(name) | Subject::Index(name) = subject
            && name == old
        {
            *name = new.to_owned();
        }
    }
    cx.stage(Change::Alter(draft.to_object()))
}

pub(super) fn drop_constraint(
    cx: &mut StatementContext,
    table: &Draft,
    name: &str,
    if_exists: bool,
    behavior: DropBehavior,
) -> Result<()> {
    if let Err(missing) = table.constraint_position(name) {
        if !if_exists {
            return Err(missing);
        }
        cx.notify(format!("{missing}, skipping"));
        return Ok(());
    }
    let dropped = DropSet::of_constraint(table.id, name);
    let subject = format!("constraint {name} on table {}", table.name);
    drop_with_dependents(cx, dropped, &subject, behavior)
}
