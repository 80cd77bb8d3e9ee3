use covey_planner::bind::{ResultColumn, places_of};
use covey_sql::ast::{self, NewName, Written};
use covey_sql::error::{Result, bail};
use covey_storage::catalog::{Change, Object, ObjectKind, View};
use itertools::Itertools;

use super::{new_relation, object_to_change, place_for};
use crate::context::StatementContext;

pub(super) fn create_view(
    cx: &mut StatementContext,
    new: &NewName,
    replaces: bool,
    names: &[String],
    query: &Written<Box<ast::Query>>,
) -> Result<()> {
    let (query, mut columns) = cx.bind(&[], |binder| binder.new_view(query))?;
    if names.len() > columns.len() {
        bail!(
            SYNTAX_ERROR,
            "CREATE VIEW specifies more column names than columns"
        );
    }
    columns
        .iter_mut()
        .zip(names)
        .for_each(|(column, name)| column.name = name.clone());
    if let Some(name) = columns
        .iter()
        .map(|column| &column.name)
        .duplicates()
        .next()
    {
        bail!(
            DUPLICATE_COLUMN,
            "column \"{name}\" specified more than once"
        );
    }
    let (catalog, temporary) = (cx.catalog()?, cx.home().temporary_schema);
    let reads_temporary = catalog
        .objects()
        .children(temporary)
        .any(|relation| query.names(relation.id));
    let (schema, name) = cx.with_context(|context| {
        context.place_for(&new.name, new.is_temporary || reads_temporary)
    })?;
    if reads_temporary && !new.is_temporary {
        cx.notify(format!("view \"{name}\" will be a temporary view"));
    }

    let kind = ObjectKind::View(View {
        columns: columns
            .iter()
            .map(|column| (column.name.clone(), column.sql_type))
            .collect(),
        query,
    });
    match catalog.objects().named(schema, &name).filter(|_| replaces) {
        Some(old) => {
            cx.rights()?.check_owner(old)?;
            check_replacement(cx, old, &columns)?;
            cx.stage(Change::Alter(Object {
                kind,
                ..old.as_ref().clone()
            }))?;
            // This fails if the view now reads itself.
            object_to_change(cx, old.id)
                .and_then(|new| view_columns(cx, &new))
                .map(drop)
        }
        None => match place_for(
            cx,
            &NewName {
                name: new.name.clone(),
                is_temporary: schema == temporary,
                if_not_exists: new.if_not_exists,
            },
        )? {
            Some((schema, name)) => {
                new_relation(cx, schema, name, kind).and_then(|view| cx.stage(Change::Create(view)))
            }
            None => Ok(()),
        },
    }
}

fn view_columns(cx: &mut StatementContext, relation: &Object) -> Result<Vec<ResultColumn>> {
    cx.bind(&[], |binder| binder.columns_of(relation))
}

/// Others may read the view, so columns may only be added at its end.
fn check_replacement(
    cx: &mut StatementContext,
    old: &Object,
    columns: &[ResultColumn],
) -> Result<()> {
    let ObjectKind::View(view) = &old.kind else {
        bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a view", old.name);
    };
    // Replacing it is the way to mend a view that an older release stored and this one refuses.
    let old_columns = match view_columns(cx, old) {
        Ok(bound) => bound
            .into_iter()
            .map(|column| (column.name, column.sql_type))
            .collect(),
        Err(_) => view.columns.clone(),
    };
    for (place, (name, sql_type)) in old_columns.iter().enumerate() {
        match columns.get(place) {
            None => bail!(INVALID_TABLE_DEFINITION, "cannot drop columns from view"),
            Some(new) if new.name != *name => {
                bail!(
                    INVALID_TABLE_DEFINITION,
                    "cannot change name of view column \"{name}\" to \"{}\"",
                    new.name
                )
            }
            Some(new) if new.sql_type.to_string() != sql_type.to_string() => bail!(
                INVALID_TABLE_DEFINITION,
                "cannot change data type of view column \"{name}\" from {sql_type} to {}",
                new.sql_type
            ),
            Some(_) => {}
        }
    }
    Ok(())
}

pub(super) fn rename_view_column(
    cx: &mut StatementContext,
    mut object: Object,
    old: &String,
    new: &String,
) -> Result<()> {
    if let ObjectKind::View(view) = &mut object.kind {
        let place = places_of(
            &object.name,
            view.columns.iter().map(|(name, _)| name),
            std::slice::from_ref(old),
        )?[0];
        if view.columns.iter().any(|(name, _)| name == new) {
            bail!(
                DUPLICATE_COLUMN,
                "column \"{new}\" of relation \"{}\" already exists",
                object.name
            );
        }
        view.columns[place].0 = new.clone();
    }
    cx.stage(Change::Alter(object))
}
