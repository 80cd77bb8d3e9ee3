//! The rules of time zones. They are part of the catalog, so that every node and every backup has
//! the same ones.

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
    /// The release of the rules, as IANA names it, such as `2026f`.
    pub version: String,
    /// The newest version that a node's binary had brought when these rules were stored.
    pub newest_bundle: String,
    /// The rules, in an encoding that storage does not read.
    pub rules: Blob,
}

impl Catalog {
    /// The rules that are in use, or `None` until a node has stored its own.
    pub fn time_zones(&self) -> Option<&Arc<TimeZones>> {
        self.time_zones.as_ref().map(|(zones, _)| zones)
    }

    /// The epoch in which the rules came into use. Rows of earlier epochs were written under other
    /// rules.
    pub fn time_zones_since(&self) -> Option<Epoch> {
        self.time_zones.as_ref().map(|&(_, since)| since)
    }

    /// The first epoch of format version 2. It is the epoch in which rules were first stored, which
    /// a node of that version or a later one does before it serves clients.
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
        let epoch = self.history.current_epoch();
        self.time_zones = Some((zones.clone(), epoch));
        self.format_2_since.get_or_insert(epoch);
        Ok(())
    }
}
