//! `CREATE INDEX` and `DROP INDEX`.
//!
//! An index is recorded among its table's constraints. None is built, but a unique one is enforced.

use covey_sql::ast::{CreateIndex, IndexBody, ObjectName};
use covey_sql::error::{Error, Result, bail};
use covey_storage::catalog::{Objects, Rule, UniqueKey};
use covey_storage::ids::ObjectId;
use itertools::Itertools;

use super::dependents::DropSet;
use super::draft::Draft;
use super::drop::{DropBehavior, drop_with_dependents};
use super::lookup::object_to_change;
use super::validate::stage_and_validate;
use crate::context::StatementContext;

/// An index that a name has been resolved to.
pub(super) struct FoundIndex {
    pub(super) table: ObjectId,
    /// Whether the index is that of a `PRIMARY KEY` or `UNIQUE` constraint.
    backs_constraint: bool,
}

pub(super) async fn create_index(
    cx: &mut StatementContext<'_>,
    create: &CreateIndex,
) -> Result<()> {
    let table = cx.with_context(|context| context.table(&create.table))?;
    let mut draft = Draft::of_owned_table(cx, table.id)?;
    if let Some(name) = &create.name
        && is_name_taken(cx.catalog()?.objects(), draft.schema, name)
    {
        if !create.if_not_exists {
            bail!(DUPLICATE_TABLE, "relation \"{name}\" already exists");
        }
        cx.notify(format!("relation \"{name}\" already exists, skipping"));
        return Ok(());
    }
    let body = cx.bind(&[], |binder| {
        binder.new_index(&create.body.text, &table.definition.columns)
    })?;
    let key = if create.is_unique {
        Some(unique_key(&draft, &create.body.parsed)?)
    } else {
        None
    };
    let name = draft.add_constraint(create.name.as_deref(), Rule::Index { body, key })?;
    cx.notify(format!(
        "index \"{name}\" is recorded, but not built: a table's projections do that job"
    ));
    stage_and_validate(cx, draft).await
}

/// Gives the key that a unique index enforces, which must be on plain columns and for all rows.
fn unique_key(draft: &Draft, body: &IndexBody) -> Result<UniqueKey> {
    let unsupported = || Error::unsupported("a unique index on an expression, or with WHERE,");
    if body.condition.is_some() {
        return Err(unsupported());
    }
    let mut names = Vec::new();
    for key in &body.keys {
        let name = key.value.parsed.unqualified_name();
        names.push(name.ok_or_else(unsupported)?.to_owned());
    }
    let distinct_names = names.into_iter().unique().collect_vec();
    Ok(UniqueKey {
        columns: draft.column_ids(&distinct_names)?,
        is_primary: false,
        nulls_are_equal: body.nulls_are_equal,
    })
}

pub(super) fn drop_index(
    cx: &mut StatementContext,
    name: &ObjectName,
    if_exists: bool,
    behavior: DropBehavior,
) -> Result<()> {
    let found = find_index(cx, name)?;
    let name = name.last();
    let Some(index) = found else {
        if !if_exists {
            bail!(UNDEFINED_OBJECT, "index \"{name}\" does not exist");
        }
        cx.notify(format!("index \"{name}\" does not exist, skipping"));
        return Ok(());
    };
    let table = object_to_change(cx, index.table)?;
    cx.rights()?.check_owner(&table)?;
    if index.backs_constraint {
        bail!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "cannot drop index {name} because a constraint requires it"
        );
    }
    let dropped = DropSet::of_constraint(table.id, name);
    drop_with_dependents(cx, dropped, &format!("index {name}"), behavior)
}

/// Looks for an index in the schema that the name has, or else along the search path.
pub(super) fn find_index(
    cx: &mut StatementContext,
    name: &ObjectName,
) -> Result<Option<FoundIndex>> {
    let catalog = cx.catalog()?;
    let (schemas, name) = cx.with_context(|context| context.schemas_for(name))?;
    let mut schemas = schemas.into_iter();
    Ok(schemas.find_map(|schema| index_in_schema(catalog.objects(), schema, &name)))
}

/// Whether a relation or an index has this name. The two share a schema's namespace.
fn is_name_taken(objects: &Objects, schema: ObjectId, name: &str) -> bool {
    objects.named(schema, name).is_some() || index_in_schema(objects, schema, name).is_some()
}

fn index_in_schema(objects: &Objects, schema: ObjectId, name: &str) -> Option<FoundIndex> {
    for object in objects.using_name_in(schema, name) {
        let Some(definition) = object.definition() else {
            continue;
        };
        for constraint in &definition.constraints {
            if constraint.name == name && constraint.rule.has_index() {
                return Some(FoundIndex {
                    table: object.id,
                    backs_constraint: !matches!(constraint.rule, Rule::Index { .. }),
                });
            }
        }
    }
    None
}
