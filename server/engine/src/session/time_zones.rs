//! The time zone rules that a session uses, and the loading of newer ones.

use std::path::PathBuf;

use covey_sql::error::{Error, Result, bail};
use covey_sql::types::datetime::ZoneRules;
use covey_sql::types::datetime::tzdata::Tzdata;

use super::Session;

impl Session {
    /// Those of the snapshot, so that they agree with what its projections hold.
    pub(super) fn zone_rules(&self) -> ZoneRules {
        let rules = match self
            .transaction
            .as_ref()
            .and_then(|transaction| transaction.work.as_ref())
        {
            Some(work) => ZoneRules::of(work.view()),
            None => ZoneRules::of(&self.engine.storage.log.cached()),
        };
        // Rules that cannot be unpacked fail the statement when it starts to run.
        rules.unwrap_or(ZoneRules::BUNDLED)
    }

    /// The folder is on this node.
    pub(super) async fn load_time_zones(
        &mut self,
        folder: &str,
        version: Option<&str>,
    ) -> Result<String> {
        let path = PathBuf::from(folder);
        if !path.is_absolute() {
            bail!(
                INVALID_NAME,
                "the folder of time zones must have an absolute path"
            );
        }
        let version = version.map(String::from);
        let read = tokio::task::spawn_blocking(move || Tzdata::read(&path, version.as_deref()));
        let data = read.await.map_err(Error::bug)??;
        let tables = self
            .engine
            .replace_time_zones(|| data.clone(), |_| true)
            .await?;
        let refreshed = self.helper()?.refresh_online(tables).await?;
        Ok(format!(
            "Loaded {} time zones of version {}{refreshed}",
            data.zones.len(),
            data.version
        ))
    }
}
