//! The rules of time zones. They are part of the catalog, so that every node and every backup has the same ones.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Catalog;
use crate::ids::Epoch;
use crate::values::Blob;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeZones {
    /// A hash of the version and the rules.
    pub id: u64,
    /// As IANA names its releases, such as `2026f`.
    pub version: String,
    /// The newest version that a node's binary had brought when these were stored.
    pub newest_bundle: String,
    /// Only the planner reads them.
    pub rules: Blob,
}

impl Catalog {
    /// `None` until a node has stored its own.
    pub fn time_zones(&self) -> Option<&Arc<TimeZones>> {
        self.time_zones.as_ref().map(|(zones, _)| zones)
    }

    /// Rows of earlier epochs were written under other rules.
    pub fn time_zones_since(&self) -> Option<Epoch> {
        self.time_zones.as_ref().map(|&(_, since)| since)
    }

    /// Rows of earlier epochs are from format version 1. A node of any later one stores rules before it serves clients.
    pub fn format_2_since(&self) -> Option<Epoch> {
        self.format_2_since
    }

    pub(super) fn set_time_zones(
        &mut self,
        replaces: Option<u64>,
        zones: &Arc<TimeZones>,
    ) -> Result<()> {
        if self.time_zones().map(|current| current.id) != replaces {
            return Err(Error::Conflict("another change of the time zone rules"));
        }
        self.time_zones = Some((zones.clone(), self.history.current_epoch()));
        self.format_2_since
            .get_or_insert(self.history.current_epoch());
        Ok(())
    }
}
