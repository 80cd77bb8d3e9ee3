use serde::{Deserialize, Serialize};

/// A setting of the whole cluster. Its name is that of its variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Parameter {
    AdvanceAHMInterval,
    DelayForDeletes,
    HistoryRetentionTime,
}

impl Parameter {
    pub const ALL: [Self; 3] = [Self::AdvanceAHMInterval, Self::DelayForDeletes, Self::HistoryRetentionTime];

    pub fn name(self) -> String {
        format!("{self:?}")
    }

    pub fn default_value(self) -> i64 {
        match self {
            Self::AdvanceAHMInterval => 180,
            Self::DelayForDeletes => 7200,
            Self::HistoryRetentionTime => 3600,
        }
    }

    pub fn allowed(self) -> std::ops::RangeInclusive<i64> {
        let least = match self {
            Self::AdvanceAHMInterval => 1,
            Self::DelayForDeletes => 0,
            Self::HistoryRetentionTime => -1,
        };
        least..=i32::MAX.into()
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::AdvanceAHMInterval => "Seconds between advances of the Ancient History Mark",
            Self::DelayForDeletes => "Seconds for which dropped files stay in communal storage",
            Self::HistoryRetentionTime => "Seconds of history that are kept, or -1 to keep all",
        }
    }
}
