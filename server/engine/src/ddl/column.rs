//! Adds, drops and changes a table's columns. Rows are rewritten only for a new type, or a default that varies.

use arrow::array::RecordBatch;
use covey_planner::plan::expr::evaluate;
use covey_sql::ast::{self, ColumnAction, ColumnElement, Filler};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::SqlType;
use covey_storage::catalog::{Change, Column, ObjectKind, TableDefinition};
use covey_storage::ids::ColumnId;
use covey_storage::values::Rows;

use super::check_lifetimes;
use super::constraint::{add_constraints, tighten};
use super::drop::{Doomed, drop_objects, remove_objects};
use super::sequence::{alter_sequence, create_column_sequence, retype_sequence};
use super::table::{Draft, MAX_COLUMNS, fill_table, too_many_columns};
use crate::context::StatementContext;

/// Whether every stored value of the one type is, as it lies, the same value of the other.
fn holds_alike(old: SqlType, new: SqlType) -> bool {
    match (old, new) {
        (SqlType::Text | SqlType::Varchar(_), SqlType::Text | SqlType::Varchar(None)) => true,
        (SqlType::Varchar(Some(old)), SqlType::Varchar(Some(new))) => old <= new,
        _ => old == new,
    }
}

impl Draft {
    fn check_column_name(&self, name: &String) -> Result<()> {
        if self
            .definition
            .columns
            .iter()
            .any(|column| column.name == *name)
        {
            bail!(
                DUPLICATE_COLUMN,
                "column \"{name}\" of relation \"{}\" already exists",
                self.name
            );
        }
        Ok(())
    }
}

pub(super) fn set_filler(
    cx: &mut StatementContext,
    draft: &mut Draft,
    place: usize,
    filler: Option<&Filler>,
) -> Result<()> {
    let column = &draft.definition.columns[place];
    let (default, identity) = match filler {
        None => (None, None),
        Some(Filler::Default(default)) => (
            Some(cx.bind(&[], |binder| binder.new_default(default, column))?),
            None,
        ),
        Some(Filler::Sequence(identity, options)) => (
            Some(create_column_sequence(cx, draft, column, options)?),
            *identity,
        ),
    };
    let column = &mut draft.definition.columns[place];
    (column.default, column.identity) = (default, identity);
    Ok(())
}

pub(super) async fn add_column(
    cx: &mut StatementContext<'_>,
    mut draft: Draft,
    element: &ColumnElement,
    if_not_exists: bool,
) -> Result<()> {
    let place = draft.definition.columns.len();
    match draft.check_column_name(&element.name) {
        Err(exists) if if_not_exists => {
            cx.notify(format!("{exists}, skipping"));
            return Ok(());
        }
        Ok(()) if place == MAX_COLUMNS => return Err(too_many_columns()),
        checked => checked?,
    }
    draft.definition.last_column.0 += 1;
    let (id, before) = (draft.definition.last_column, draft.definition.clone());
    let supers = draft
        .definition
        .derived
        .iter_mut()
        .filter(|derived| derived.is_super(&before));
    supers.for_each(|derived| derived.columns.push(id));
    draft
        .definition
        .superprojection
        .encodings
        .extend(element.encoding.clone().map(|encoding| (id, encoding)));
    draft.definition.columns.push(Column {
        not_null: element.not_null,
        ..Column::new(id, element.name.clone(), element.data_type.column_type()?)
    });
    set_filler(cx, &mut draft, place, element.filler.as_ref())?;
    add_constraints(cx, &mut draft, element.constraints.iter())?;

    let default = cx.bind(&[], |binder| {
        binder.default_of(&draft.definition.columns[place])
    })?;
    if default.is_volatile() {
        return rewrite_table(cx, draft, Some(id), None).await;
    }
    let value = evaluate(&default)?;
    if !value.is_null() {
        draft.definition.columns[place].missing = Some(Rows(RecordBatch::try_from_iter([(
            "value",
            value.to_array()?,
        )])?));
    }
    tighten(cx, draft).await
}

pub(super) fn drop_column(
    cx: &mut StatementContext,
    draft: Draft,
    name: &String,
    if_exists: bool,
    cascades: bool,
) -> Result<()> {
    let id = match draft.ids(std::slice::from_ref(name)) {
        Err(missing) if if_exists => {
            cx.notify(format!("{missing}, skipping"));
            return Ok(());
        }
        Ok(_) if draft.definition.columns.len() == 1 => {
            return Err(Error::unsupported("a table with no columns"));
        }
        found => found?[0],
    };
    let TableDefinition {
        superprojection,
        partition_by,
        ..
    } = &draft.definition;
    if partition_by.as_ref().is_some_and(|by| by.reads(id)) {
        bail!(
            INVALID_TABLE_DEFINITION,
            "cannot drop column \"{name}\" because the table is partitioned by it"
        );
    } else if superprojection.is_designed && superprojection.order_by.contains(&id) && !cascades {
        return Err(SqlState::DEPENDENT_OBJECTS_STILL_EXIST
            .error(format!(
                "cannot drop column \"{name}\" because projection \"{}\" is sorted on it",
                superprojection.name
            ))
            .with_hint("With CASCADE, the projection stays sorted on the columns before it."));
    }
    remove_objects(
        cx,
        Doomed {
            column: Some((draft.id, id)),
            ..Doomed::default()
        },
        &format!("column {name} of table {}", draft.name),
        cascades,
    )
}

pub(super) async fn alter_column(
    cx: &mut StatementContext<'_>,
    mut draft: Draft,
    name: &String,
    action: &ColumnAction,
) -> Result<()> {
    let place = draft.place(name)?;
    let (column, catalog) = (draft.definition.columns[place].clone(), cx.catalog()?);
    let subject = format!("column \"{name}\" of relation \"{}\"", draft.name);
    let identity_sequence = catalog
        .objects()
        .sequence_of(draft.id, column.id)
        .filter(|_| column.identity.is_some());
    match (action, identity_sequence) {
        (ColumnAction::Rename(new), _) => {
            draft.check_column_name(new)?;
            draft.definition.columns[place].name = new.clone();
        }
        (ColumnAction::SetNotNull(false), _)
            if draft
                .primary_key()
                .is_some_and(|key| key.contains(&column.id)) =>
        {
            bail!(
                INVALID_TABLE_DEFINITION,
                "column \"{name}\" is in a primary key"
            )
        }
        (ColumnAction::SetFiller(Some(Filler::Sequence(..))), Some(_)) => {
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "{subject} is already an identity column"
            )
        }
        (ColumnAction::SetNotNull(false) | ColumnAction::SetFiller(_), Some(_)) => {
            bail!(SYNTAX_ERROR, "{subject} is an identity column")
        }
        (ColumnAction::SetNotNull(not_null), _) => {
            draft.definition.columns[place].not_null = *not_null
        }
        (ColumnAction::SetFiller(Some(Filler::Sequence(..))), _)
            if !column.not_null || column.default.is_some() =>
        {
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "{subject} must be NOT NULL, with no default, before identity can be added"
            )
        }
        (ColumnAction::SetFiller(filler), _) => set_filler(cx, &mut draft, place, filler.as_ref())?,
        (ColumnAction::DropIdentity { .. }, Some(sequence)) => {
            set_filler(cx, &mut draft, place, None)?;
            cx.stage(Change::Alter(draft.object()))?;
            return drop_objects(cx, [sequence.id].into(), false);
        }
        (ColumnAction::Restart(options), Some(sequence)) => {
            return alter_sequence(cx, sequence.as_ref().clone(), options);
        }
        (ColumnAction::DropIdentity { if_exists: true }, None) => {
            cx.notify(format!("{subject} is not an identity column, skipping"))
        }
        (ColumnAction::DropIdentity { .. } | ColumnAction::Restart(_), None) => {
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "{subject} is not an identity column"
            )
        }
        (ColumnAction::SetType(written, using), _) => {
            return set_type(cx, draft, place, written.column_type()?, using.as_deref()).await;
        }
    }
    tighten(cx, draft).await
}

async fn set_type(
    cx: &mut StatementContext<'_>,
    mut draft: Draft,
    place: usize,
    new_type: SqlType,
    using: Option<&ast::Expr>,
) -> Result<()> {
    draft.check_retyping(place)?;
    let old_columns = draft.definition.columns.clone();
    let Column {
        id,
        sql_type: old_type,
        ..
    } = old_columns[place];
    draft.definition.columns[place].sql_type = new_type;
    cx.bind(&[], |binder| {
        binder.keep_literal_types(&old_columns, &mut draft.definition)
    })?;
    let catalog = cx.catalog()?;
    let column = &draft.definition.columns[place];
    let uses_column = |(table, columns): &(_, Vec<_>)| *table == draft.id && columns.contains(&id);
    if let Some(view) = catalog.objects().all().find(|object| {
        matches!(object.kind, ObjectKind::View(_)) && object.dependencies().iter().any(uses_column)
    }) {
        return Err((SqlState::FEATURE_NOT_SUPPORTED
            .error("cannot alter type of a column used by a view or rule"))
        .with_detail(format!(
            "view {} depends on column \"{}\"",
            view.name, column.name
        )));
    }
    let no_cast = |_| {
        SqlState::DATATYPE_MISMATCH.error(format!(
            "default for column \"{}\" cannot be cast automatically to type {}",
            column.name,
            new_type.name()
        ))
    };
    cx.bind(&[], |binder| binder.default_of(column))
        .map_err(no_cast)?;
    if let Some(object) = catalog
        .objects()
        .sequence_of(draft.id, id)
        .filter(|_| column.identity.is_some())
    {
        retype_sequence(cx, object.as_ref().clone(), new_type)?;
    }
    if using.is_some() || !holds_alike(old_type, new_type) {
        return rewrite_table(cx, draft, Some(id), using).await;
    }
    cx.stage(Change::Alter(draft.object()))
}

/// Replaces every row, for a definition in which the partitions have changed, or one column has or is new.
pub(super) async fn rewrite_table(
    cx: &mut StatementContext<'_>,
    mut draft: Draft,
    changed: Option<ColumnId>,
    using: Option<&ast::Expr>,
) -> Result<()> {
    let old = cx.table(draft.id)?;
    let query = cx.bind(&[], |binder| {
        binder.rewritten(&old, &draft.definition.columns, changed, using)
    })?;
    draft
        .definition
        .columns
        .iter_mut()
        .for_each(|column| column.missing = None);
    draft.definition.design += 1;
    check_lifetimes(cx, &draft.object())?;
    cx.work()?.depend_on(draft.id);
    cx.stage(Change::Truncate(draft.id))?;
    cx.stage(Change::Alter(draft.object()))?;
    fill_table(cx, draft.id, query).await.map(drop)
}
