//! `ALTER COLUMN … TYPE`.

use covey_sql::ast::{self, Action, ColumnAction};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::SqlType;
use covey_storage::catalog::{Change, Column, Derived, Object, ObjectKind, TableDefinition};
use covey_storage::ids::{ColumnId, ObjectId};

use super::column::is_partitioned_by;
use super::draft::Draft;
use super::rewrite::rewrite_table;
use super::sequence::{identity_sequence, retype_sequence};
use crate::context::StatementContext;

/// Refuses a `USING` that reads a column whose type an earlier action of the statement changes.
/// Actions run in turn, but each `USING` must see the row as it was before any of them.
pub(super) fn check_using_clauses(actions: &[Action]) -> Result<()> {
    let mut retyped = Vec::new();
    for action in actions {
        let Action::Column(name, ColumnAction::SetType(_, using)) = action else {
            continue;
        };
        if let Some(using) = using {
            check_reads_none_of(using, &retyped)?;
        }
        retyped.push(name.as_str());
    }
    Ok(())
}

fn check_reads_none_of(using: &ast::Expr, retyped: &[&str]) -> Result<()> {
    for expr in ast::Node::Expr(using).expressions() {
        if let Some(name) = expr.column_name()
            && retyped.contains(&name)
        {
            let feature = format!("USING of column \"{name}\" after its own type has changed");
            return Err(Error::unsupported(feature)
                .with_hint("Put this action first, or in a statement of its own."));
        }
    }
    Ok(())
}

pub(super) async fn set_type(
    cx: &mut StatementContext<'_>,
    mut draft: Draft,
    position: usize,
    new_type: SqlType,
    using: Option<&ast::Expr>,
) -> Result<()> {
    let old_columns = draft.definition.columns.clone();
    let old_column = &old_columns[position];
    check_design_allows(&draft.definition, old_column)?;
    draft.definition.columns[position].sql_type = new_type;
    cx.bind(&[], |binder| {
        binder.keep_literal_types(&old_columns, &mut draft.definition)
    })?;

    let column = &draft.definition.columns[position];
    check_no_view_reads(cx, draft.id, column)?;
    check_default_casts(cx, column)?;
    if let Some(sequence) = identity_sequence(cx, draft.id, column)? {
        retype_sequence(cx, sequence, new_type)?;
    }
    if using.is_some() || !is_binary_coercible(old_column.sql_type, new_type) {
        return rewrite_table(cx, draft, Some(old_column.id), using).await;
    }
    cx.stage(Change::Alter(draft.to_object()))
}

/// Whether every stored value of the old type is, unchanged, the same value of the new.
fn is_binary_coercible(old: SqlType, new: SqlType) -> bool {
    match (old, new) {
        (SqlType::Text | SqlType::Varchar(_), SqlType::Text | SqlType::Varchar(None)) => true,
        (SqlType::Varchar(Some(old)), SqlType::Varchar(Some(new))) => old <= new,
        _ => old == new,
    }
}

/// Fails if a projection or the partitioning has stored values that were computed from the column,
/// since those are for its old type.
fn check_design_allows(definition: &TableDefinition, column: &Column) -> Result<()> {
    let mut projections = definition.derived.iter();
    let user = match projections.find(|derived| computes_from(derived, column.id)) {
        Some(derived) => format!("projection \"{}\"", derived.projection.name),
        None if is_partitioned_by(definition, column.id) => "PARTITION BY".to_owned(),
        None => return Ok(()),
    };
    let feature = format!(
        "altering the type of column \"{}\", which {user} uses,",
        column.name
    );
    Err(Error::unsupported(feature).with_hint("Drop that, alter the type, and make it again."))
}

/// Whether a projection computes values from this column, or groups or ranks rows by it.
fn computes_from(derived: &Derived, column: ColumnId) -> bool {
    let mut computed_columns = derived.computed.values();
    computed_columns.any(|computed| computed.formula.reads(column))
        || (derived.group_keys().is_some() && derived.depends_on(column))
}

fn check_no_view_reads(cx: &mut StatementContext, table: ObjectId, column: &Column) -> Result<()> {
    let catalog = cx.catalog()?;
    for object in catalog.objects().all() {
        if matches!(object.kind, ObjectKind::View(_)) && depends_on(object, table, column.id) {
            return Err(SqlState::FEATURE_NOT_SUPPORTED
                .error("cannot alter type of a column used by a view or rule")
                .with_detail(format!(
                    "view {} depends on column \"{}\"",
                    object.name, column.name
                )));
        }
    }
    Ok(())
}

fn depends_on(object: &Object, table: ObjectId, column: ColumnId) -> bool {
    let mut dependencies = object.dependencies().into_iter();
    dependencies.any(|(needed, columns)| needed == table && columns.contains(&column))
}

/// Checks that the default of a column, which has its new type, can be assigned to it.
fn check_default_casts(cx: &mut StatementContext, column: &Column) -> Result<()> {
    if cx.bind(&[], |binder| binder.default_of(column)).is_err() {
        bail!(
            DATATYPE_MISMATCH,
            "default for column \"{}\" cannot be cast automatically to type {}",
            column.name,
            column.sql_type.name()
        );
    }
    Ok(())
}
