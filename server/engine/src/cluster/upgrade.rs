//! Brings a catalog of format version 1 up to date.

use std::sync::Arc;

use covey_planner::bind::differed_in_format_1;
use covey_sql::error::Result;
use covey_sql::parser::StoredForm;
use covey_sql::text::upgraded_from_format_1;
use covey_storage::Error as StorageError;
use covey_storage::catalog::{
    Catalog, Change, Object, ObjectKind, Rule, StoredSql, TableDefinition,
};
use covey_storage::retry::Backoff;

use super::Engine;
use super::outdated::outdated_projections;

impl Engine {
    /// Call it before the node stores time zone rules, since those mark a catalog as upgraded.
    /// Nodes that start together may each do it: a second pass changes nothing.
    pub async fn upgrade_from_format_1(&self) -> Result<()> {
        self.commit_upgrade_step(upgrade_stored_sql).await?;
        // This parses formulas, so it must follow the step that rewrites them.
        self.commit_upgrade_step(empty_outdated_projections).await
    }

    async fn commit_upgrade_step(&self, step: fn(&Catalog) -> Result<Vec<Change>>) -> Result<()> {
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
