//! Finds the projections whose stored values would now be computed otherwise.

use covey_sql::error::Result;
use covey_storage::catalog::{Catalog, Change, Column, Derivation, Freshness, StoredSql};
use covey_storage::ids::ObjectId;

/// Some projections that are out of date.
#[derive(Default)]
pub(super) struct Outdated {
    /// The table of each projection.
    pub(super) tables: Vec<ObjectId>,
    /// The change that empties each projection.
    pub(super) changes: Vec<Change>,
}

/// Finds the projections that hold rows, and have a computed column whose formula is affected.
pub(super) fn outdated_projections(
    catalog: &Catalog,
    is_affected: impl Fn(&StoredSql, &[Column]) -> Result<bool>,
) -> Result<Outdated> {
    let mut outdated = Outdated::default();
    for table in catalog.tables() {
        for (derived, rows) in catalog.derived(table) {
            let origin = match rows.origin {
                Some(origin) if origin.freshness != Freshness::Stale => origin,
                _ => continue,
            };
            let mut is_outdated = false;
            for computed in derived.computed.values() {
                is_outdated |= is_affected(&computed.formula, &table.definition.columns)?;
            }
            if is_outdated {
                outdated.tables.push(table.id);
                outdated.changes.push(Change::Derive {
                    projection: derived.id,
                    generation: origin.generation,
                    step: Derivation::AbandonRefresh,
                });
            }
        }
    }
    Ok(outdated)
}
