//! Indexes are recorded with their table's constraints. None is built, but a unique one is enforced.

use covey_sql::ast::{self, CreateIndex, ObjectName};
use covey_sql::error::{Error, Result, bail};
use covey_storage::catalog::{Catalog, Constraint, ObjectKind, Rule, UniqueKey};
use covey_storage::ids::ObjectId;
use itertools::Itertools;

use super::constraint::tighten;
use super::drop::{Doomed, remove_objects};
use super::object_to_change;
use super::table::Draft;
use crate::context::StatementContext;

/// The table, and the index or key of this name. Such names are shared by all of a schema's tables.
fn index_named<'c>(
    catalog: &'c Catalog,
    schema: ObjectId,
    name: &str,
) -> Option<(ObjectId, &'c Rule)> {
    catalog
        .objects()
        .using_name_in(schema, name)
        .find_map(|object| {
            let ObjectKind::Table(table) = &object.kind else {
                return None;
            };
            let rule = &table
                .constraints
                .iter()
                .find(|constraint| constraint.name == name)?
                .rule;
            rule.has_index().then_some((object.id, rule))
        })
}

pub(super) async fn create_index(
    cx: &mut StatementContext<'_>,
    create: &CreateIndex,
) -> Result<()> {
    let (table, catalog, body) = (
        cx.with_context(|context| context.table(&create.table))?,
        cx.catalog()?,
        &create.body.parsed,
    );
    let mut draft = Draft::of(&object_to_change(cx, table.id)?)?;
    cx.rights()?.check_owner(&draft.base)?;
    let is_taken = |name: &&String| {
        catalog.objects().named(draft.schema, name).is_some()
            || index_named(&catalog, draft.schema, name).is_some()
    };
    match create.name.as_ref().filter(is_taken) {
        Some(name) if create.if_not_exists => {
            cx.notify(format!("relation \"{name}\" already exists, skipping"));
            return Ok(());
        }
        Some(name) => bail!(DUPLICATE_TABLE, "relation \"{name}\" already exists"),
        None => {}
    }
    let keys = || body.keys.iter().map(|key| &key.value.parsed);
    let stored = cx.bind(&[], |binder| {
        binder.new_index(&create.body.text, &table.definition.columns)
    })?;
    let name_of = |key: &ast::Expr| key.unqualified_name().map(String::from);
    let key = match keys()
        .map(name_of)
        .collect::<Option<Vec<_>>>()
        .filter(|_| body.condition.is_none())
    {
        _ if !create.is_unique => None,
        Some(names) => {
            let columns = draft.ids(&names.into_iter().unique().collect_vec())?;
            Some(UniqueKey {
                columns,
                is_primary: false,
                nulls_are_equal: body.nulls_are_equal,
            })
        }
        None => {
            return Err(Error::unsupported(
                "a unique index on an expression, or with WHERE,",
            ));
        }
    };
    let rule = Rule::Index { body: stored, key };
    let name = create.name.clone().unwrap_or_else(|| draft.name_for(&rule));
    draft.check_constraint_name(&name)?;
    cx.notify(format!(
        "index \"{name}\" is recorded, but not built: a table's projections do that job"
    ));
    draft.definition.constraints.push(Constraint { name, rule });
    tighten(cx, draft).await
}

/// The last part of the name, and the table and rule of the index if there is one.
pub(super) fn find_index(
    cx: &mut StatementContext,
    name: &ObjectName,
) -> Result<(String, Option<(ObjectId, Rule)>)> {
    let (catalog, (schemas, name)) = (
        cx.catalog()?,
        cx.with_context(|context| context.schemas_for(name))?,
    );
    let found = schemas
        .into_iter()
        .find_map(|schema| index_named(&catalog, schema, &name));
    Ok((name, found.map(|(table, rule)| (table, rule.clone()))))
}

pub(super) fn drop_index(
    cx: &mut StatementContext,
    name: &ObjectName,
    if_exists: bool,
    cascades: bool,
) -> Result<()> {
    let (name, found) = find_index(cx, name)?;
    found
        .iter()
        .try_for_each(|&(table, _)| cx.rights()?.check_owner(&object_to_change(cx, table)?))?;
    match found {
        Some((table, Rule::Index { .. })) => remove_objects(
            cx,
            Doomed {
                constraint: Some((table, name.clone())),
                ..Doomed::default()
            },
            &format!("index {name}"),
            cascades,
        ),
        Some(_) => {
            bail!(
                DEPENDENT_OBJECTS_STILL_EXIST,
                "cannot drop index {name} because a constraint requires it"
            )
        }
        None if if_exists => {
            cx.notify(format!("index \"{name}\" does not exist, skipping"));
            Ok(())
        }
        None => bail!(UNDEFINED_OBJECT, "index \"{name}\" does not exist"),
    }
}
