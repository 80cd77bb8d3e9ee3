//! The settings that hold for the whole cluster.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// A setting of the whole cluster. Its name is that of its variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Parameter {
    AdoptOrphanedShards,
    AdvanceAHMInterval,
    AuthenticationTimeout,
    DelayForDeletes,
    EnableDepotWarmingFromPeers,
    HistoryRetentionTime,
    MaxClientSessions,
}

impl Parameter {
    pub const ALL: [Self; 7] = [
        Self::AdoptOrphanedShards,
        Self::AdvanceAHMInterval,
        Self::AuthenticationTimeout,
        Self::DelayForDeletes,
        Self::EnableDepotWarmingFromPeers,
        Self::HistoryRetentionTime,
        Self::MaxClientSessions,
    ];

    pub fn name(self) -> String {
        format!("{self:?}")
    }

    pub fn default_value(self) -> i64 {
        match self {
            Self::AdoptOrphanedShards => 0,
            Self::EnableDepotWarmingFromPeers => 1,
            Self::AdvanceAHMInterval => 180,
            Self::DelayForDeletes => 7200,
            Self::HistoryRetentionTime => 3600,
            Self::AuthenticationTimeout => 60,
            Self::MaxClientSessions => 500,
        }
    }

    /// The values to which the parameter may be set.
    pub fn allowed(self) -> RangeInclusive<i64> {
        let max = i64::from(i32::MAX);
        match self {
            Self::AdoptOrphanedShards | Self::EnableDepotWarmingFromPeers => 0..=1,
            Self::AdvanceAHMInterval | Self::AuthenticationTimeout => 1..=max,
            Self::DelayForDeletes | Self::MaxClientSessions => 0..=max,
            Self::HistoryRetentionTime => -1..=max,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::AdoptOrphanedShards => {
                "1 if a majority of nodes subscribes to shards whose subscribers are all down"
            }
            Self::EnableDepotWarmingFromPeers => {
                "1 if a node warms its depot before a subscription turns active"
            }
            Self::AdvanceAHMInterval => "Seconds between advances of the Ancient History Mark",
            Self::DelayForDeletes => "Seconds for which dropped files stay in communal storage",
            Self::HistoryRetentionTime => "Seconds of history that are kept, or -1 to keep all",
            Self::AuthenticationTimeout => "Seconds that a client has to log in",
            Self::MaxClientSessions => "Sessions that each node takes, besides five for superusers",
        }
    }
}
