//! Keeps all nodes on one set of time zone rules, whatever their binaries hold.
//!
//! The catalog has the rules. A node that starts with a newer bundle than the cluster has seen commits it. A statement
//! uses the rules of its snapshot, which another node may not have yet, or no longer. So its initiator sends them first.

use std::sync::Arc;

use covey_exec::peer::Peer;
use covey_planner::bind::{differed_in_format_1, follows_zone_rules};
use covey_sql::error::Result;
use covey_sql::types::datetime::ZoneRules;
use covey_sql::types::datetime::tzdata::{Tzdata, bundled_version};
use covey_storage::Error as StorageError;
use covey_storage::catalog::{Catalog, Change, Derivation, Freshness, TimeZones};
use covey_storage::ids::ObjectId;

use super::Ask;
use super::service::{ASK, Part, call};
use crate::engine::Engine;

impl Engine {
    /// Call it before serving clients. Older rules that an operator has loaded stay until a newer binary comes.
    pub async fn adopt_bundled_time_zones(&self) -> Result<()> {
        let is_outdated = |current: &TimeZones| {
            bundled_version() > current.version.as_str().max(&current.newest_bundle)
        };
        if !self
            .replace_time_zones(Tzdata::bundled, is_outdated)
            .await?
            .is_empty()
        {
            tracing::warn!("this build puts some projections out of date: run SELECT refresh()");
        }
        ZoneRules::of(&self.storage.log.cached()).map(drop)
    }

    /// Gives the tables whose projections this has put out of date.
    pub(crate) async fn replace_time_zones(
        &self,
        new: impl Fn() -> Tzdata,
        may_replace: impl Fn(&TimeZones) -> bool,
    ) -> Result<Vec<ObjectId>> {
        loop {
            let catalog = self.storage.log.latest().await?;
            let current = catalog.time_zones();
            if current.is_some_and(|current| !may_replace(current)) {
                return Ok(Vec::new());
            }
            let mut data = new();
            let mut newest_bundle = bundled_version();
            if let Some(current) = current {
                data.keep_missing_from(Tzdata::unpack(current)?);
                newest_bundle = newest_bundle.max(&current.newest_bundle);
            }
            let zones = Arc::new(data.pack(newest_bundle)?);
            let replaces = current.map(|current| current.id);
            if replaces == Some(zones.id) {
                return Ok(Vec::new());
            }
            let (tables, mut changes) =
                outdated_projections(&catalog, ZoneRules::unpacked(&zones)?)?;
            changes.push(Change::SetTimeZones { replaces, zones });
            match self
                .storage
                .log
                .commit(Some(self.storage.incarnation), changes)
                .await
            {
                Ok(_) => return Ok(tables),
                Err(StorageError::Conflict(_) | StorageError::Underived) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Each start of a node is sent each version once.
    pub(crate) async fn send_zone_rules(&self, rules: ZoneRules, nodes: &[Peer]) -> Result<()> {
        let Some(zones) = rules.stored() else {
            return Ok(());
        };
        for node in nodes {
            let key = (node.incarnation, zones.id);
            if node.incarnation == self.me.incarnation || self.sent_zone_rules.lock().contains(&key)
            {
                continue;
            }
            let ask = Part::of(&Ask::UseTimeZones(zones.clone()))?;
            call(self, node, ASK, futures::stream::iter([ask])).await?;
            self.sent_zone_rules.lock().insert(key);
        }
        Ok(())
    }
}

/// The changes that empty the projections whose values follow the rules, and those projections' tables.
/// The first rules come with the upgrade from format version 1, which also empties those that it computed otherwise.
fn outdated_projections(
    catalog: &Catalog,
    rules: ZoneRules,
) -> Result<(Vec<ObjectId>, Vec<Change>)> {
    let is_upgrade = catalog.format_2_since().is_none();
    let mut tables = Vec::new();
    let mut changes = Vec::new();
    for table in catalog.tables() {
        for (derived, rows) in catalog.derived(table) {
            let Some(origin) = rows
                .origin
                .filter(|origin| origin.freshness != Freshness::Stale)
            else {
                continue;
            };
            let mut is_outdated = false;
            for computed in derived.computed.values() {
                is_outdated |= follows_zone_rules(&computed.formula, rules)?;
                is_outdated |= is_upgrade && differed_in_format_1(&computed.formula)?;
            }
            if is_outdated {
                let step = Derivation::AbandonRefresh;
                changes.push(Change::Derive {
                    projection: derived.id,
                    generation: origin.generation,
                    step,
                });
                tables.push(table.id);
            }
        }
    }
    Ok((tables, changes))
}
