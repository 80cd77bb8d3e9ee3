//! Creates and replaces views, and renames their columns.

use covey_planner::bind::ResultColumn;
use covey_sql::ast::{self, NewName, Written};
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use covey_storage::catalog::{Change, Object, ObjectKind, View};

use super::create::{new_relation, resolve_new_name};
use super::lookup::{column_position, object_to_change};
use super::table::check_distinct_names;
use crate::context::StatementContext;

pub(super) fn create_view(
    cx: &mut StatementContext,
    new: &NewName,
    replaces: bool,
    column_names: &[String],
    query: &Written<Box<ast::Query>>,
) -> Result<()> {
    let view = bind_view(cx, column_names, query)?;
    let catalog = cx.catalog()?;
    let temporary_schema = cx.home().temporary_schema;
    let mut temporary_relations = catalog.objects().children(temporary_schema);
    let reads_temporary = temporary_relations.any(|relation| view.query.names(relation.id));
    let is_temporary = new.is_temporary || reads_temporary;
    let (schema, name) =
        cx.with_context(|context| context.resolve_new_name(&new.name, is_temporary))?;
    if reads_temporary && !new.is_temporary {
        cx.notify(format!("view \"{name}\" will be a temporary view"));
    }
    if replaces && let Some(old) = catalog.objects().named(schema, &name) {
        return replace_view(cx, old, view);
    }

    let new = NewName {
        is_temporary: schema == temporary_schema,
        ..new.clone()
    };
    let Some(name) = resolve_new_name(cx, &new)? else {
        return Ok(());
    };
    let object = new_relation(cx, name, ObjectKind::View(view))?;
    cx.stage(Change::Create(object))
}

/// Binds a view's query. Its first columns take the names that the statement lists.
fn bind_view(
    cx: &mut StatementContext,
    column_names: &[String],
    query: &Written<Box<ast::Query>>,
) -> Result<View> {
    let (query, mut columns) = cx.bind(&[], |binder| binder.new_view(query))?;
    if column_names.len() > columns.len() {
        bail!(
            SYNTAX_ERROR,
            "CREATE VIEW specifies more column names than columns"
        );
    }
    for (column, name) in columns.iter_mut().zip(column_names) {
        column.name = name.clone();
    }
    check_distinct_names(columns.iter().map(|column| column.name.as_str()))?;
    Ok(View {
        columns: names_and_types(columns),
        query,
    })
}

/// Gives columns in the form that [`View::columns`] has.
fn names_and_types(columns: Vec<ResultColumn>) -> Vec<(String, SqlType)> {
    columns
        .into_iter()
        .map(|column| (column.name, column.sql_type))
        .collect()
}

fn replace_view(cx: &mut StatementContext, old: &Object, view: View) -> Result<()> {
    cx.rights()?.check_owner(old)?;
    check_replacement(cx, old, &view)?;
    cx.stage(Change::Alter(Object {
        kind: ObjectKind::View(view),
        ..old.clone()
    }))?;
    // Binding the staged view fails if it reads itself.
    let staged = object_to_change(cx, old.id)?;
    cx.bind(&[], |binder| binder.columns_of(&staged))?;
    Ok(())
}

/// Checks that a new view only adds columns at the end of the old one, which others may read.
fn check_replacement(cx: &mut StatementContext, old: &Object, new: &View) -> Result<()> {
    let ObjectKind::View(old_view) = &old.kind else {
        bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a view", old.name);
    };
    let old_columns = match cx.bind(&[], |binder| binder.columns_of(old)) {
        Ok(columns) => names_and_types(columns),
        // Replacing is the way to mend a view that an older release stored and this one refuses.
        Err(_) => old_view.columns.clone(),
    };
    for (position, (name, old_type)) in old_columns.iter().enumerate() {
        let Some((new_name, new_type)) = new.columns.get(position) else {
            bail!(INVALID_TABLE_DEFINITION, "cannot drop columns from view");
        };
        if new_name != name {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot change name of view column \"{name}\" to \"{new_name}\""
            );
        }
        if new_type.to_string() != old_type.to_string() {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot change data type of view column \"{name}\" from {old_type} to {new_type}"
            );
        }
    }
    Ok(())
}

pub(super) fn rename_view_column(
    cx: &mut StatementContext,
    mut object: Object,
    old: &str,
    new: &str,
) -> Result<()> {
    let ObjectKind::View(view) = &mut object.kind else {
        bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a view", object.name);
    };
    let position = view_column_position(&object.name, view, old)?;
    if view.columns.iter().any(|(name, _)| name == new) {
        bail!(
            DUPLICATE_COLUMN,
            "column \"{new}\" of relation \"{}\" already exists",
            object.name
        );
    }
    let (name, _) = &mut view.columns[position];
    *name = new.to_owned();
    cx.stage(Change::Alter(object))
}

pub(super) fn view_column_position(view_name: &str, view: &View, column: &str) -> Result<usize> {
    let names = view.columns.iter().map(|(name, _)| name);
    column_position(view_name, names, column)
}
