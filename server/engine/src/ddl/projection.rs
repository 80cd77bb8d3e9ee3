//! `CREATE`, `ALTER` and `DROP PROJECTION`, and a table's partitions.

use covey_sql::ast::{self, CreateProjection, ObjectName, Written};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_storage::catalog::{Change, Derived, Freshness, Projection, TableDefinition};
use covey_storage::ids::ObjectId;

use super::column::rewrite_table;
use super::object_to_change;
use super::table::Draft;
use crate::context::StatementContext;
use crate::naming::{automatic_name, made_name};

/// Each write is repeated for every one.
const MAX_PROJECTIONS: usize = 100;

/// Vertica names buddies `_b0`, `_b1` and so on.
fn is_buddy(name: &str) -> bool {
    name.rsplit_once("_b")
        .is_some_and(|(_, number)| number.parse::<u8>().is_ok_and(|number| number > 0))
}

/// The name of a projection that has the same rows in the same shards.
fn twin<'t>(table: &'t TableDefinition, new: &Derived) -> Option<&'t String> {
    let is_alike = |old: &Projection| {
        old.is_designed
            && (&old.order_by, &old.segmented_by)
                == (&new.projection.order_by, &new.projection.segmented_by)
    };
    let has_same_rows = |old: &&Derived| {
        (&old.columns, &old.computed, &old.shape) == (&new.columns, &new.computed, &new.shape)
    };
    let others = table
        .derived
        .iter()
        .filter(has_same_rows)
        .map(|old| &old.projection);
    others
        .chain(new.is_super(table).then_some(&table.superprojection))
        .find(|old| is_alike(old))
        .map(|old| &old.name)
}

fn own_table(cx: &mut StatementContext, id: ObjectId) -> Result<Draft> {
    let draft = Draft::of(&object_to_change(cx, id)?)?;
    cx.rights()?.check_owner(&draft.base).map(|()| draft)
}

fn is_projection_name_taken(
    cx: &mut StatementContext,
    schema: ObjectId,
    name: &str,
) -> Result<bool> {
    cx.with_context(|context| {
        Ok(context.catalog.objects().named(schema, name).is_some()
            || context.projection_owner(schema, name).is_some())
    })
}

/// A name for a table's first superprojection that no other projection has.
pub(super) fn superprojection_name(
    cx: &mut StatementContext,
    schema: ObjectId,
    table: &str,
) -> Result<String> {
    cx.with_context(|context| {
        let is_taken = |name: &str| context.projection_owner(schema, name).is_some();
        let usual = Some(automatic_name(table)).filter(|name| !is_taken(name));
        Ok(usual.unwrap_or_else(|| made_name(table, "super", is_taken)))
    })
}

pub(super) fn create_projection(
    cx: &mut StatementContext,
    create: &CreateProjection,
) -> Result<()> {
    let (table, id) = (
        cx.with_context(|context| context.table(&create.table))?,
        cx.new_id(),
    );
    let mut draft = own_table(cx, table.id)?;
    let (schema, name) = cx.with_context(|context| {
        let (schema, name) = context.split_name(&create.name)?;
        Ok((
            schema
                .map(|schema| context.schema(&schema).map(|schema| schema.id))
                .transpose()?,
            name,
        ))
    })?;
    if schema.is_some_and(|schema| schema != draft.schema) {
        bail!(
            INVALID_OBJECT_DEFINITION,
            "a projection must be in the schema of its table"
        );
    }
    let mut derived = cx.bind(&[], |binder| {
        binder.new_projection(create, &table.definition, id)
    })?;
    // Vertica exports a set of buddies under their base name, which may be the table's.
    let name = if name == table.name {
        format!("{name}_b0")
    } else {
        name
    };
    derived.projection.name.clone_from(&name);
    let (definition, is_taken) = (
        &mut draft.definition,
        is_projection_name_taken(cx, draft.schema, &name)?,
    );
    let has_own_name = definition.superprojection.name == name;
    // In Vertica a new table has no projection yet, so an exported design brings its own.
    let replaces = !definition.superprojection.is_designed
        && derived.is_super(definition)
        && table.container_count() == 0
        && (has_own_name || create.is_exported && !is_taken);
    if replaces {
        (definition.superprojection, definition.design) =
            (derived.projection, definition.design + 1);
        cx.work()?.exclude_writers(table.id)?;
    } else if is_taken && !create.if_not_exists {
        bail!(DUPLICATE_TABLE, "relation \"{name}\" already exists");
    } else if is_taken {
        cx.notify(format!("relation \"{name}\" already exists, skipping"));
        return Ok(());
    } else if let Some(twin) =
        twin(definition, &derived).filter(|_| create.design.is_copy || is_buddy(&name))
    {
        cx.notify(format!(
            "projection \"{name}\" is a copy of \"{twin}\", skipping: subscriptions keep the copies"
        ));
        return Ok(());
    } else if definition.derived.len() + 1 == MAX_PROJECTIONS {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "a table may have at most {MAX_PROJECTIONS} projections"
        );
    } else {
        definition.derived.push(derived);
    }
    cx.stage(Change::Alter(draft.object()))?;
    if table.container_count() > 0 {
        let stale =
            SqlState::SUCCESSFUL_COMPLETION.error(format!("projection \"{name}\" is out of date"));
        cx.notify_with(
            stale.with_hint("Queries will use it once refresh() or start_refresh() has filled it."),
        );
    }
    Ok(())
}

/// Its table, and its whole name. `None` if there is none, and that is allowed.
fn find_projection(
    cx: &mut StatementContext,
    name: &ObjectName,
    if_exists: bool,
) -> Result<Option<(Draft, String)>> {
    let missing = format!("projection \"{}\" does not exist", name.dotted());
    match cx.with_context(|context| context.find_projection(name))? {
        Some((table, name)) => return Ok(Some((own_table(cx, table.id)?, name))),
        // A buddy was skipped when it was created.
        None if if_exists || is_buddy(name.last()) => cx.notify(format!("{missing}, skipping")),
        None => return Err(SqlState::UNDEFINED_OBJECT.error(missing)),
    }
    Ok(None)
}

pub(super) fn rename_projection(
    cx: &mut StatementContext,
    old: &ObjectName,
    new: &str,
    if_exists: bool,
) -> Result<()> {
    let Some((mut draft, old)) = find_projection(cx, old, if_exists)? else {
        return Ok(());
    };
    if is_projection_name_taken(cx, draft.schema, new)? {
        bail!(DUPLICATE_TABLE, "relation \"{new}\" already exists");
    }
    let TableDefinition {
        superprojection,
        derived,
        ..
    } = &mut draft.definition;
    let all = derived
        .iter_mut()
        .map(|derived| &mut derived.projection)
        .chain([superprojection]);
    all.filter(|projection| projection.name == old)
        .for_each(|projection| projection.name = new.into());
    cx.stage(Change::Alter(draft.object()))
}

pub(super) fn drop_projection(
    cx: &mut StatementContext,
    name: &ObjectName,
    if_exists: bool,
) -> Result<()> {
    let Some((mut draft, name)) = find_projection(cx, name, if_exists)? else {
        return Ok(());
    };
    if draft.definition.superprojection.name == name {
        promote(cx, &mut draft)?;
    }
    draft
        .definition
        .derived
        .retain(|derived| derived.projection.name != name);
    cx.stage(Change::Alter(draft.object()))
}

/// Gives the superprojection's place to another that has every column.
fn promote(cx: &mut StatementContext, draft: &mut Draft) -> Result<()> {
    let (catalog, table, definition) = (cx.catalog()?, cx.table(draft.id)?, &mut draft.definition);
    let is_current = |id| {
        catalog
            .table(id)
            .is_some_and(|rows| rows.freshness() == Freshness::Current)
    };
    let heir = definition
        .derived
        .iter()
        .position(|own| own.is_super(definition) && is_current(own.id));
    let Some(heir) = heir.map(|place| definition.derived.remove(place)) else {
        let (name, table) = (&definition.superprojection.name, &table.name);
        return Err(SqlState::DEPENDENT_OBJECTS_STILL_EXIST
            .error(format!(
                "cannot drop projection \"{name}\": it is the last up-to-date superprojection of \"{table}\""
            ))
            .with_hint("Create and refresh another that has every column, or drop the table."));
    };
    if cx.work()?.written().contains_key(&table.id) {
        bail!(
            OBJECT_IN_USE,
            "cannot drop the superprojection of a table whose rows this transaction has changed"
        );
    }
    (definition.superprojection, definition.design) = (heir.projection, definition.design + 1);
    cx.stage(Change::Promote {
        table: table.id,
        projection: heir.id,
    })
}

pub(super) async fn set_partitioning(
    cx: &mut StatementContext<'_>,
    mut draft: Draft,
    by: Option<&Written<ast::Expr>>,
) -> Result<()> {
    let formula = by.map(|by| {
        cx.bind(&[], |binder| {
            binder.new_partitioning(by, &draft.definition.columns)
        })
    });
    draft.definition.partition_by = formula.transpose()?;
    rewrite_table(cx, draft, None, None).await
}

impl Draft {
    /// Stored values were worked out for a column's old type.
    pub(super) fn check_retyping(&self, place: usize) -> Result<()> {
        let (definition, column) = (&self.definition, &self.definition.columns[place]);
        let needs_type = |derived: &&Derived| {
            derived
                .computed
                .values()
                .any(|computed| computed.formula.reads(column.id))
                || derived.group_keys().is_some() && derived.rests_on(column.id)
        };
        let user = match definition.derived.iter().find(needs_type) {
            Some(derived) => format!("projection \"{}\"", derived.projection.name),
            None if definition
                .partition_by
                .as_ref()
                .is_some_and(|by| by.reads(column.id)) =>
            {
                "PARTITION BY".into()
            }
            None => return Ok(()),
        };
        Err(Error::unsupported(format_args!(
            "altering the type of column \"{}\", which {user} uses,",
            column.name
        ))
        .with_hint("Drop that, alter the type, and make it again."))
    }
}
