//! `CREATE`, `ALTER` and `DROP PROJECTION`.

use covey_sql::ast::{CreateProjection, ObjectName};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_storage::catalog::{Catalog, Change, Derived, Freshness, Projection, TableDefinition};
use covey_storage::ids::ObjectId;

use super::draft::Draft;
use crate::context::StatementContext;

/// A table's projections are bounded because each write is repeated for every one of them.
const MAX_PROJECTIONS: usize = 100;

/// A projection that a name has been resolved to.
struct FoundProjection {
    table: Draft,
    /// The projection's name in the catalog, which may have a suffix that the statement left out.
    name: String,
}

pub(super) fn create_projection(
    cx: &mut StatementContext,
    create: &CreateProjection,
) -> Result<()> {
    let table = cx.with_context(|context| context.table(&create.table))?;
    let id = cx.new_id();
    let mut draft = Draft::of_owned_table(cx, table.id)?;
    let name = new_projection_name(cx, &create.name, &draft)?;
    let mut derived = cx.bind(&[], |binder| {
        binder.new_projection(create, &table.definition, id)
    })?;
    derived.projection.name = name.clone();

    let is_taken = is_name_taken(cx, draft.schema, &name)?;
    let is_empty = table.container_count() == 0;
    let definition = &mut draft.definition;
    // In Vertica a new table has no projection yet, so an exported design brings its own.
    let may_replace =
        is_empty && !definition.superprojection.is_designed && derived.is_super(definition);
    let asks_to_replace =
        definition.superprojection.name == name || (create.is_exported && !is_taken);
    let may_be_copy = create.design.is_copy || is_buddy_name(&name);
    if may_replace && asks_to_replace {
        set_superprojection(definition, derived.projection);
        cx.work()?.exclude_writers(table.id)?;
    } else if is_taken {
        if !create.if_not_exists {
            bail!(DUPLICATE_TABLE, "relation \"{name}\" already exists");
        }
        cx.notify(format!("relation \"{name}\" already exists, skipping"));
        return Ok(());
    } else if may_be_copy && let Some(original) = find_identical(definition, &derived) {
        cx.notify(format!(
            "projection \"{name}\" is a copy of \"{}\", skipping: subscriptions keep the copies",
            original.name
        ));
        return Ok(());
    } else {
        add_derived(definition, derived)?;
    }
    cx.stage(Change::Alter(draft.to_object()))?;
    if !is_empty {
        cx.notify_with(out_of_date(&name));
    }
    Ok(())
}

/// Checks that a new projection is in its table's schema, and gives the name that it gets.
fn new_projection_name(
    cx: &mut StatementContext,
    written: &ObjectName,
    table: &Draft,
) -> Result<String> {
    let (schema_name, name) = cx.with_context(|context| context.split_name(written))?;
    if let Some(schema_name) = schema_name {
        let schema = cx.with_context(|context| Ok(context.schema(&schema_name)?.id))?;
        if schema != table.schema {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "a projection must be in the schema of its table"
            );
        }
    }
    // Vertica exports a set of buddies under their base name, which may be the table's.
    if name == table.name {
        return Ok(format!("{name}_b0"));
    }
    Ok(name)
}

/// Whether a relation or a projection of the schema has this name.
fn is_name_taken(cx: &mut StatementContext, schema: ObjectId, name: &str) -> Result<bool> {
    cx.with_context(|context| {
        let is_relation = context.catalog.objects().named(schema, name).is_some();
        Ok(is_relation || context.projection_owner(schema, name).is_some())
    })
}

/// Whether a name is that of a buddy other than the first. Vertica's end in `_b0`, `_b1` and so on.
fn is_buddy_name(name: &str) -> bool {
    let Some((_, digits)) = name.rsplit_once("_b") else {
        return false;
    };
    digits.parse::<u8>().is_ok_and(|number| number > 0)
}

/// Finds a designed projection that has the same rows, in the same shards and order, as a new one.
fn find_identical<'t>(table: &'t TableDefinition, new: &Derived) -> Option<&'t Projection> {
    let has_same_layout = |old: &Projection| {
        old.is_designed
            && old.order_by == new.projection.order_by
            && old.segmented_by == new.projection.segmented_by
    };
    for old in &table.derived {
        let has_same_rows =
            old.columns == new.columns && old.computed == new.computed && old.shape == new.shape;
        if has_same_rows && has_same_layout(&old.projection) {
            return Some(&old.projection);
        }
    }
    if new.is_super(table) && has_same_layout(&table.superprojection) {
        return Some(&table.superprojection);
    }
    None
}

fn add_derived(definition: &mut TableDefinition, derived: Derived) -> Result<()> {
    let count_with_superprojection = definition.derived.len() + 1;
    if count_with_superprojection == MAX_PROJECTIONS {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "a table may have at most {MAX_PROJECTIONS} projections"
        );
    }
    definition.derived.push(derived);
    Ok(())
}

fn set_superprojection(definition: &mut TableDefinition, projection: Projection) {
    definition.superprojection = projection;
    definition.design += 1;
}

fn out_of_date(name: &str) -> Error {
    SqlState::SUCCESSFUL_COMPLETION
        .error(format!("projection \"{name}\" is out of date"))
        .with_hint("Queries will use it once refresh() or start_refresh() has filled it.")
}

pub(super) fn rename_projection(
    cx: &mut StatementContext,
    old: &ObjectName,
    new: &str,
    if_exists: bool,
) -> Result<()> {
    let Some(FoundProjection { mut table, name }) = find_projection(cx, old, if_exists)? else {
        return Ok(());
    };
    if is_name_taken(cx, table.schema, new)? {
        bail!(DUPLICATE_TABLE, "relation \"{new}\" already exists");
    }
    if table.definition.superprojection.name == name {
        table.definition.superprojection.name = new.to_owned();
    }
    for derived in &mut table.definition.derived {
        if derived.projection.name == name {
            derived.projection.name = new.to_owned();
        }
    }
    cx.stage(Change::Alter(table.to_object()))
}

pub(super) fn drop_projection(
    cx: &mut StatementContext,
    name: &ObjectName,
    if_exists: bool,
) -> Result<()> {
    let Some(FoundProjection { mut table, name }) = find_projection(cx, name, if_exists)? else {
        return Ok(());
    };
    if table.definition.superprojection.name == name {
        promote_replacement(cx, &mut table)?;
    }
    let projections = &mut table.definition.derived;
    projections.retain(|derived| derived.projection.name != name);
    cx.stage(Change::Alter(table.to_object()))
}

/// Replaces a table's superprojection by another projection that has every column.
fn promote_replacement(cx: &mut StatementContext, table: &mut Draft) -> Result<()> {
    let catalog = cx.catalog()?;
    let definition = &mut table.definition;
    let position = definition
        .derived
        .iter()
        .position(|derived| derived.is_super(definition) && is_up_to_date(&catalog, derived));
    let Some(position) = position else {
        let message = format!(
            "cannot drop projection \"{}\": it is the last up-to-date superprojection of \"{}\"",
            definition.superprojection.name, table.name
        );
        return Err(SqlState::DEPENDENT_OBJECTS_STILL_EXIST
            .error(message)
            .with_hint("Create and refresh another that has every column, or drop the table."));
    };
    if cx.work()?.written().contains_key(&table.id) {
        bail!(
            OBJECT_IN_USE,
            "cannot drop the superprojection of a table whose rows this transaction has changed"
        );
    }
    let replacement = definition.derived.remove(position);
    set_superprojection(definition, replacement.projection);
    cx.stage(Change::Promote {
        table: table.id,
        projection: replacement.id,
    })
}

fn is_up_to_date(catalog: &Catalog, derived: &Derived) -> bool {
    let rows = catalog.table(derived.id);
    rows.is_some_and(|rows| rows.freshness() == Freshness::Current)
}

/// Finds a projection, whose table the user must own. Gives `None`, after a notice, if there is no
/// such projection and that is allowed.
fn find_projection(
    cx: &mut StatementContext,
    written: &ObjectName,
    if_exists: bool,
) -> Result<Option<FoundProjection>> {
    if let Some((table, name)) = cx.with_context(|context| context.find_projection(written))? {
        let table = Draft::of_owned_table(cx, table.id)?;
        return Ok(Some(FoundProjection { table, name }));
    }
    let missing = format!("projection \"{}\" does not exist", written.dotted());
    // A buddy may be missing because its creation was skipped.
    if !if_exists && !is_buddy_name(written.last()) {
        return Err(SqlState::UNDEFINED_OBJECT.error(missing));
    }
    cx.notify(format!("{missing}, skipping"));
    Ok(None)
}
