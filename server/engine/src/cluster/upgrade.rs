//! Brings a catalog of format version 1 up to date.

use std::sync::Arc;

use arrow::datatypes::DataType;
use covey_exec::functions::FunctionRegistry;
use covey_planner::bind::{differed_in_format_1, formula_type};
use covey_sql::error::Result;
use covey_sql::parser::StoredForm;
use covey_sql::text::upgraded_from_format_1;
use covey_sql::types::SqlType;
use covey_storage::Error as StorageError;
use covey_storage::catalog::{
    Catalog, Change, Derivation, Derived, Object, ObjectKind, Rule, StoredSql, TableDefinition,
};
use covey_storage::retry::Backoff;

use super::Engine;
use super::outdated::outdated_projections;

impl Engine {
    /// Call it before the node stores time zone rules, since those mark a catalog as upgraded.
    /// Nodes that start together may each do it: a second pass changes nothing.
    pub async fn upgrade_from_format_1(&self, functions: &FunctionRegistry) -> Result<()> {
        self.commit_upgrade_step(upgrade_stored_sql).await?;
        // These parse formulas, so they must follow the step that rewrites them.
        self.commit_upgrade_step(|catalog| Ok(retype_projections(catalog, functions)))
            .await?;
        self.commit_upgrade_step(empty_outdated_projections).await
    }

    async fn commit_upgrade_step(
        &self,
        step: impl Fn(&Catalog) -> Result<Vec<Change>>,
    ) -> Result<()> {
        let mut retry = Backoff::CONFLICT.start();
        loop {
            let catalog = self.storage.log.latest().await?;
            if catalog.format_2_since().is_some() {
                return Ok(());
            }
            let changes = step(&catalog)?;
            if changes.is_empty() {
                return Ok(());
            }
            let writer = Some(self.storage.incarnation);
            match self.storage.log.commit(writer, changes).await {
                Ok(_) => return Ok(()),
                Err(
                    StorageError::Conflict(_) | StorageError::Dropped | StorageError::Underived,
                ) if retry.has_attempts_left() => retry.pause().await,
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Rewrites the stored SQL that today's grammar would not read alike.
fn upgrade_stored_sql(catalog: &Catalog) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for object in catalog.objects().all() {
        let upgraded = upgraded(object);
        if upgraded != **object {
            changes.push(Change::Alter(upgraded));
        }
    }
    Ok(changes)
}

/// Gives each computed column of a projection the type that its formula has today, and empties the
/// projections whose stored values cannot be read as those types.
fn retype_projections(catalog: &Catalog, functions: &FunctionRegistry) -> Vec<Change> {
    let mut changes = Vec::new();
    for object in catalog.objects().all() {
        let Some(old) = object.definition() else {
            continue;
        };
        let new = Arc::new(with_current_types(catalog, functions, object, old));
        // A checkpoint has its own record of the types in the table that keeps a projection's rows.
        let is_recorded = |derived: &Derived| {
            let rows = catalog.table(derived.id);
            rows.is_none_or(|rows| {
                column_types(&rows.definition) == column_types(&derived.definition(&new))
            })
        };
        if new.derived == old.derived && new.derived.iter().all(is_recorded) {
            continue;
        }
        changes.push(Change::Alter(Object {
            kind: ObjectKind::Table(new.clone()),
            ..Object::clone(object)
        }));
        for (before, after) in old.derived.iter().zip(&new.derived) {
            if !can_keep_rows(before, after)
                && let Some(origin) = catalog.table(after.id).and_then(|rows| rows.origin)
            {
                let name = &after.projection.name;
                tracing::warn!(
                    "this build puts projection {name} out of date: run SELECT refresh()"
                );
                changes.push(Change::Derive {
                    projection: after.id,
                    generation: origin.generation,
                    step: Derivation::AbandonRefresh,
                });
            }
        }
    }
    changes
}

fn with_current_types(
    catalog: &Catalog,
    functions: &FunctionRegistry,
    object: &Object,
    old: &TableDefinition,
) -> TableDefinition {
    let mut new = old.clone();
    for derived in &mut new.derived {
        for computed in derived.computed.values_mut() {
            // A formula that cannot be bound must not keep the node from starting.
            match formula_type(catalog, functions, object, &old.columns, &computed.formula) {
                Ok(sql_type) => computed.sql_type = sql_type,
                Err(error) => tracing::warn!("cannot read {}: {error}", computed.formula.text),
            }
        }
    }
    new
}

fn column_types(table: &TableDefinition) -> Vec<SqlType> {
    table.columns.iter().map(|column| column.sql_type).collect()
}

/// Whether a projection's stored values mean the same under its new types.
fn can_keep_rows(before: &Derived, after: &Derived) -> bool {
    let mut columns = before.computed.values().zip(after.computed.values());
    columns.all(
        |(old, new)| match (old.sql_type.arrow(), new.sql_type.arrow()) {
            (DataType::Decimal128(_, old_scale), DataType::Decimal128(_, scale)) => {
                old_scale == scale
            }
            (old_form, form) => old_form == form,
        },
    )
}

/// Empties the projections whose values the release computed otherwise.
fn empty_outdated_projections(catalog: &Catalog) -> Result<Vec<Change>> {
    let outdated = outdated_projections(catalog, differed_in_format_1)?;
    if !outdated.tables.is_empty() {
        tracing::warn!("this build puts some projections out of date: run SELECT refresh()");
    }
    Ok(outdated.changes)
}

fn upgraded(object: &Object) -> Object {
    let mut object = object.clone();
    match &mut object.kind {
        ObjectKind::View(view) => upgrade(&mut view.query, StoredForm::Query),
        ObjectKind::Table(table) => upgrade_table(Arc::make_mut(table)),
        _ => {}
    }
    object
}

fn upgrade_table(table: &mut TableDefinition) {
    for column in &mut table.columns {
        if let Some(default) = &mut column.default {
            upgrade(default, StoredForm::Expression);
        }
    }
    for constraint in &mut table.constraints {
        match &mut constraint.rule {
            Rule::Check(check) => upgrade(check, StoredForm::Expression),
            Rule::Index { body, .. } => upgrade(body, StoredForm::Index),
            Rule::Unique(_) | Rule::ForeignKey { .. } => {}
        }
    }
    if let Some(formula) = &mut table.partition_by {
        upgrade(formula, StoredForm::Expression);
    }
    for derived in &mut table.derived {
        for computed in derived.computed.values_mut() {
            upgrade(&mut computed.formula, StoredForm::Expression);
        }
    }
}

fn upgrade(sql: &mut StoredSql, form: StoredForm) {
    sql.text = upgraded_from_format_1(&sql.text, form);
}
