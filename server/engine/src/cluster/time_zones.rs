//! Keeps all nodes on one set of time zone rules, whatever their binaries hold.
//!
//! The catalog has the rules. A node that starts with a newer bundle than the cluster has seen
//! commits it. A statement uses the rules of its snapshot, which another node may not have yet, or
//! may have replaced. So its initiator sends them first.

use std::sync::Arc;

use covey_exec::peer::Peer;
use covey_planner::bind::follows_zone_rules;
use covey_sql::error::Result;
use covey_sql::types::datetime::ZoneRules;
use covey_sql::types::datetime::tzdata::{Tzdata, bundled_version};
use covey_storage::Error as StorageError;
use covey_storage::catalog::{Change, TimeZones};
use covey_storage::ids::ObjectId;
use covey_storage::retry::Backoff;

use super::Engine;
use super::outdated::{Outdated, outdated_projections};
use super::requests::UseTimeZones;

impl Engine {
    /// Commits this binary's rules if they are new to the cluster. Call it before serving clients.
    /// Older rules that an operator has loaded stay until a newer binary comes.
    pub async fn adopt_bundled_time_zones(&self) -> Result<()> {
        let is_older_than_bundle = |current: &TimeZones| {
            bundled_version() > current.version.as_str().max(&current.newest_bundle)
        };
        let outdated_tables = self
            .replace_time_zones(Tzdata::bundled, is_older_than_bundle)
            .await?;
        if !outdated_tables.is_empty() {
            tracing::warn!("this build puts some projections out of date: run SELECT refresh()");
        }
        // Rules that cannot be read should stop the node here, and not fail every statement.
        ZoneRules::of(&self.storage.log.cached())?;
        Ok(())
    }

    /// Commits new rules. Gives the tables whose projections this has put out of date.
    pub(crate) async fn replace_time_zones(
        &self,
        new_rules: impl Fn() -> Tzdata,
        may_replace: impl Fn(&TimeZones) -> bool,
    ) -> Result<Vec<ObjectId>> {
        let log = &self.storage.log;
        let mut retry = Backoff::CONFLICT.start();
        loop {
            let catalog = log.latest().await?;
            let current = catalog.time_zones();
            if current.is_some_and(|current| !may_replace(current)) {
                return Ok(Vec::new());
            }
            let zones = pack_over(new_rules(), current.map(|current| &**current))?;
            let replaces = current.map(|current| current.id);
            if replaces == Some(zones.id) {
                return Ok(Vec::new());
            }
            let rules = ZoneRules::unpacked(&zones)?;
            let Outdated {
                tables,
                mut changes,
            } = outdated_projections(&catalog, |formula, _| follows_zone_rules(formula, rules))?;
            changes.push(Change::SetTimeZones { replaces, zones });
            match log.commit(Some(self.storage.incarnation), changes).await {
                Ok(_) => return Ok(tables),
                Err(StorageError::Conflict(_) | StorageError::Underived)
                    if retry.has_attempts_left() =>
                {
                    retry.pause().await
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Sends the rules to the nodes. Each start of a node is sent each version once.
    pub(crate) async fn send_zone_rules(&self, rules: ZoneRules, nodes: &[Peer]) -> Result<()> {
        let Some(zones) = rules.stored() else {
            return Ok(());
        };
        for node in nodes {
            let key = (node.incarnation, zones.id);
            let has_rules = node.incarnation == self.me.incarnation
                || self.sent_zone_rules.lock().contains(&key);
            if !has_rules {
                let zones = zones.clone();
                self.ask_peer(node, &UseTimeZones { zones }).await?;
                self.sent_zone_rules.lock().insert(key);
            }
        }
        Ok(())
    }
}

/// Packs new rules for the catalog, with the zones that only the current rules have.
fn pack_over(mut data: Tzdata, current: Option<&TimeZones>) -> Result<Arc<TimeZones>> {
    let mut newest_bundle = bundled_version();
    if let Some(current) = current {
        data.keep_missing_from(Tzdata::unpack(current)?);
        newest_bundle = newest_bundle.max(&current.newest_bundle);
    }
    Ok(Arc::new(data.pack(newest_bundle)?))
}
