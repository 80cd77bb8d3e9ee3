//! Adds, drops and changes a table's columns.
//!
//! Rows are rewritten only for a new type, or for a new column whose default is volatile or a
//! large array.

use arrow::array::RecordBatch;
use covey_planner::plan::expr::evaluate;
use covey_sql::ast::{ColumnAction, ColumnDefault, ColumnElement};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_storage::catalog::{Change, Column, TableDefinition};
use covey_storage::ids::{ColumnId, ObjectId};
use covey_storage::values::Rows;
use covey_storage::values::size::value_widths;

use super::constraint::add_constraints;
use super::dependents::DropSet;
use super::draft::Draft;
use super::drop::{DropBehavior, drop_objects, drop_with_dependents};
use super::retype::set_type;
use super::rewrite::rewrite_table;
use super::sequence::{alter_sequence, create_column_sequence, identity_sequence};
use super::validate::stage_and_validate;
use crate::context::StatementContext;

/// A scan copies a new column's array into each of a chunk's older rows, where it would share a
/// text. So a larger array is written out, in chunks that are cut to fit it.
const MAX_MISSING_ARRAY_BYTES: u64 = 1024;

const MAX_COLUMNS: usize = 1600;

/// Checks that a table may have so many columns.
pub(super) fn check_column_count(count: usize) -> Result<()> {
    if count == 0 {
        return Err(Error::unsupported("a table with no columns"));
    }
    if count > MAX_COLUMNS {
        bail!(
            TOO_MANY_COLUMNS,
            "tables can have at most {MAX_COLUMNS} columns"
        );
    }
    Ok(())
}

pub(super) async fn add_column(
    cx: &mut StatementContext<'_>,
    mut draft: Draft,
    element: &ColumnElement,
    if_not_exists: bool,
) -> Result<()> {
    if let Err(exists) = draft.check_column_name_is_free(&element.name) {
        if !if_not_exists {
            return Err(exists);
        }
        cx.notify(format!("{exists}, skipping"));
        return Ok(());
    }
    let position = draft.definition.columns.len();
    check_column_count(position + 1)?;
    let id = append_column(&mut draft.definition, element)?;
    set_default(cx, &mut draft, position, element.default.as_ref())?;
    add_constraints(cx, &mut draft, &element.constraints)?;

    let column = &mut draft.definition.columns[position];
    let default = cx.bind(&[], |binder| binder.default_of(column))?;
    if default.is_volatile() {
        return rewrite_table(cx, draft, Some(id), None).await;
    }
    // The rows that exist all get the same value, so the definition can keep it for them.
    let value = evaluate(&default)?;
    if !value.is_null() {
        let value = value.to_array()?;
        let is_array = column.sql_type.element().is_some();
        if is_array && value_widths(value.as_ref())[0] > MAX_MISSING_ARRAY_BYTES {
            return rewrite_table(cx, draft, Some(id), None).await;
        }
        let row = RecordBatch::try_from_iter([("value", value)])?;
        column.missing = Some(Rows(row));
    }
    stage_and_validate(cx, draft).await
}

/// Adds a column to a table, and to each of its projections that has all the other columns.
fn append_column(definition: &mut TableDefinition, element: &ColumnElement) -> Result<ColumnId> {
    let sql_type = element.data_type.column_type()?;
    let before = definition.clone();
    let id = ColumnId(definition.last_column.0 + 1);
    definition.last_column = id;
    for derived in &mut definition.derived {
        if derived.is_super(&before) {
            derived.columns.push(id);
        }
    }
    if let Some(encoding) = &element.encoding {
        let encodings = &mut definition.superprojection.encodings;
        encodings.insert(id, encoding.clone());
    }
    definition.columns.push(Column {
        not_null: element.not_null,
        ..Column::new(id, element.name.clone(), sql_type)
    });
    Ok(id)
}

/// Sets or clears a column's default and identity. A serial or identity column gets its sequence.
pub(super) fn set_default(
    cx: &mut StatementContext,
    draft: &mut Draft,
    position: usize,
    declared: Option<&ColumnDefault>,
) -> Result<()> {
    let column = &draft.definition.columns[position];
    let default = match declared {
        Some(ColumnDefault::Expr(expr)) => {
            Some(cx.bind(&[], |binder| binder.new_default(expr, column))?)
        }
        Some(ColumnDefault::Sequence(_, options)) => {
            Some(create_column_sequence(cx, draft, column, options)?)
        }
        None => None,
    };
    let column = &mut draft.definition.columns[position];
    column.default = default;
    column.identity = match declared {
        Some(ColumnDefault::Sequence(identity, _)) => *identity,
        Some(ColumnDefault::Expr(_)) | None => None,
    };
    Ok(())
}

pub(super) fn drop_column(
    cx: &mut StatementContext,
    table: &Draft,
    name: &str,
    if_exists: bool,
    behavior: DropBehavior,
) -> Result<()> {
    let id = match table.column_id(name) {
        Ok(id) => id,
        Err(missing) if if_exists => {
            cx.notify(format!("{missing}, skipping"));
            return Ok(());
        }
        Err(missing) => return Err(missing),
    };
    let definition = &table.definition;
    check_column_count(definition.columns.len() - 1)?;
    if is_partitioned_by(definition, id) {
        bail!(
            INVALID_TABLE_DEFINITION,
            "cannot drop column \"{name}\" because the table is partitioned by it"
        );
    }
    let superprojection = &definition.superprojection;
    let is_chosen_sort_key = superprojection.is_designed && superprojection.order_by.contains(&id);
    if is_chosen_sort_key && behavior == DropBehavior::Restrict {
        return Err(SqlState::DEPENDENT_OBJECTS_STILL_EXIST
            .error(format!(
                "cannot drop column \"{name}\" because projection \"{}\" is sorted on it",
                superprojection.name
            ))
            .with_hint("With CASCADE, the projection stays sorted on the columns before it."));
    }
    let subject = format!("column {name} of table {}", table.name);
    drop_with_dependents(cx, DropSet::of_column(table.id, id), &subject, behavior)
}

/// Whether the table's partition expression reads this column.
pub(super) fn is_partitioned_by(definition: &TableDefinition, column: ColumnId) -> bool {
    let partition_by = definition.partition_by.as_ref();
    partition_by.is_some_and(|expr| expr.reads(column))
}

pub(super) async fn alter_column(
    cx: &mut StatementContext<'_>,
    mut draft: Draft,
    name: &str,
    action: &ColumnAction,
) -> Result<()> {
    let position = draft.column_position(name)?;
    let column = &draft.definition.columns[position];
    let sequence = identity_sequence(cx, draft.id, column)?;
    let is_identity = sequence.is_some();
    match action {
        ColumnAction::Rename(new) => {
            draft.check_column_name_is_free(new)?;
            draft.definition.columns[position].name = new.clone();
        }
        ColumnAction::SetNotNull(not_null) => {
            if !not_null {
                check_may_be_null(&draft, column, is_identity)?;
            }
            draft.definition.columns[position].not_null = *not_null;
        }
        ColumnAction::SetDefault(declared) => {
            if let Some(ColumnDefault::Sequence(..)) = declared {
                check_may_become_identity(&draft, column, is_identity)?;
            } else if is_identity {
                return Err(identity_forbids(&draft, column));
            }
            set_default(cx, &mut draft, position, declared.as_ref())?;
        }
        ColumnAction::DropIdentity { if_exists } => {
            if let Some(sequence) = sequence {
                return drop_identity(cx, draft, position, sequence.id);
            }
            let missing = no_identity(&draft, column);
            if !if_exists {
                return Err(missing);
            }
            cx.notify(format!("{missing}, skipping"));
        }
        ColumnAction::Restart(options) => {
            let sequence = sequence.ok_or_else(|| no_identity(&draft, column))?;
            return alter_sequence(cx, sequence, options);
        }
        ColumnAction::SetType(type_name, using) => {
            let new_type = type_name.column_type()?;
            return set_type(cx, draft, position, new_type, using.as_deref()).await;
        }
    }
    stage_and_validate(cx, draft).await
}

fn drop_identity(
    cx: &mut StatementContext,
    mut draft: Draft,
    position: usize,
    sequence: ObjectId,
) -> Result<()> {
    set_default(cx, &mut draft, position, None)?;
    cx.stage(Change::Alter(draft.to_object()))?;
    drop_objects(cx, [sequence].into(), DropBehavior::Restrict)
}

fn check_may_be_null(table: &Draft, column: &Column, is_identity: bool) -> Result<()> {
    let primary_key = table.primary_key().unwrap_or_default();
    if primary_key.contains(&column.id) {
        bail!(
            INVALID_TABLE_DEFINITION,
            "column \"{}\" is in a primary key",
            column.name
        );
    }
    if is_identity {
        return Err(identity_forbids(table, column));
    }
    Ok(())
}

fn check_may_become_identity(table: &Draft, column: &Column, is_identity: bool) -> Result<()> {
    let subject = describe_column(table, column);
    if is_identity {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "{subject} is already an identity column"
        );
    }
    if !column.not_null || column.default.is_some() {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "{subject} must be NOT NULL, with no default, before identity can be added"
        );
    }
    Ok(())
}

/// Makes the error for a change that an identity column does not allow.
fn identity_forbids(table: &Draft, column: &Column) -> Error {
    let subject = describe_column(table, column);
    SqlState::SYNTAX_ERROR.error(format!("{subject} is an identity column"))
}

fn no_identity(table: &Draft, column: &Column) -> Error {
    let subject = describe_column(table, column);
    SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE.error(format!("{subject} is not an identity column"))
}

fn describe_column(table: &Draft, column: &Column) -> String {
    format!("column \"{}\" of relation \"{}\"", column.name, table.name)
}
