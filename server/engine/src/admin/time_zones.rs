//! Loads newer time zone rules.

use std::path::PathBuf;

use covey_sql::error::{Error, Result, bail};
use covey_sql::types::datetime::tzdata::Tzdata;

use crate::context::StatementContext;
use crate::projections::refresh::{open_refresh_session, refresh_in};

/// Loads the rules from a folder on this node, and refreshes the projections that this puts out of
/// date.
pub(super) async fn load_time_zones(
    cx: &mut StatementContext<'_>,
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
    let engine = cx.engine();
    let tables = engine.replace_time_zones(|| data.clone(), |_| true).await?;
    let mut session = open_refresh_session(cx)?;
    let refreshed = refresh_in(session.as_mut(), tables).await?;
    Ok(format!(
        "Loaded {} time zones of version {}{refreshed}",
        data.zones.len(),
        data.version
    ))
}
