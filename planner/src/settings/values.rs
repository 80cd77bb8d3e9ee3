//! Parses the values of settings, and spells them as `SHOW` does.

use std::fmt;

use covey_sql::types::datetime::{Zone, ZoneRules, offset_text};
use covey_sql::types::interval::{self, Unit};
use covey_sql::types::parse_boolean;
use covey_sql::types::style::{DateFormat, DateOrder, IntervalFormat, Style};

/// This says which values a setting accepts. The functions are given a value in lowercase.
pub(super) enum Accepts {
    Nothing,
    Anything,
    Boolean,
    IsolationLevel,
    Milliseconds,
    TimeZone,
    DateStyle,
    /// The values for which the function holds are kept in lowercase. Any other is invalid.
    Matching(fn(&str) -> bool),
    /// The values for which the function holds mean the same as the default. Any other is not
    /// supported.
    SameAsDefault(fn(&str) -> bool),
    /// The values for which the function holds are kept as they are given. Any other is not
    /// supported.
    Harmless(fn(&str) -> bool),
}

pub(super) fn is_on(value: &str) -> bool {
    matches!(parse_boolean(value), Ok(true))
}

pub(super) fn is_off(value: &str) -> bool {
    matches!(parse_boolean(value), Ok(false))
}

pub(super) fn boolean_text(value: bool) -> String {
    String::from(if value { "on" } else { "off" })
}

pub(super) fn isolation_level(value: &str) -> Option<&'static str> {
    const LEVELS: [&str; 4] = [
        "read uncommitted",
        "read committed",
        "repeatable read",
        "serializable",
    ];
    LEVELS
        .into_iter()
        .find(|level| level.eq_ignore_ascii_case(value))
}

pub(super) fn interval_format(style: &str) -> Option<IntervalFormat> {
    match style {
        "postgres" => Some(IntervalFormat::Postgres),
        "postgres_verbose" => Some(IntervalFormat::Verbose),
        "sql_standard" => Some(IntervalFormat::Standard),
        "iso_8601" => Some(IntervalFormat::Iso),
        _ => None,
    }
}

/// These are the units of a duration with their milliseconds, from the longest down.
const TIME_UNITS: [(&str, u64); 5] = [
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("min", 60_000),
    ("s", 1000),
    ("ms", 1),
];

/// Parses a duration such as `1.5s`. A bare number is milliseconds.
pub(super) fn parse_millis(value: &str) -> Option<u64> {
    let (amount, unit) = match value.find(char::is_alphabetic) {
        Some(unit_start) => value.split_at(unit_start),
        None => (value, "ms"),
    };
    let (_, unit_millis) = TIME_UNITS.into_iter().find(|(name, _)| *name == unit)?;
    let millis = amount.trim().parse::<f64>().ok()? * unit_millis as f64;
    if !(0.0..=i32::MAX.into()).contains(&millis) {
        return None;
    }
    Some(millis.round() as u64)
}

/// Spells a duration in the longest unit that divides it. Zero has no unit.
pub(super) fn millis_text(millis: u64) -> String {
    for (name, unit_millis) in TIME_UNITS {
        if millis > 0 && millis.is_multiple_of(unit_millis) {
            return format!("{}{name}", millis / unit_millis);
        }
    }
    "0".into()
}

/// Spells a time zone. It may be given by its name, or by its offset to the east as a number of
/// hours or as an interval.
pub(super) fn zone_name(value: &str) -> Option<String> {
    if let Some(literal) = value.to_lowercase().strip_prefix("interval") {
        let text = literal.trim().trim_matches('\'');
        let interval = interval::parse(text, Unit::Second, &Style::STORED).ok()?;
        return posix_zone_name(interval.span_micros() as f64 / 1e6);
    }
    if let Ok(hours) = value.parse::<f64>() {
        return posix_zone_name(hours * 3600.0);
    }
    match ZoneRules::zone_in_any(value)? {
        Zone::Named(place) => Some(place.name().into()),
        _ => Some(value.to_uppercase()),
    }
}

/// Spells an offset as POSIX does, such as `<+03>-03`: a name, and then the offset to the west.
fn posix_zone_name(eastward_seconds: f64) -> Option<String> {
    const WEEK_SECONDS: f64 = 7.0 * 24.0 * 3600.0;
    let is_in_range = eastward_seconds.abs() < WEEK_SECONDS;
    if !is_in_range {
        return None;
    }
    let offset = eastward_seconds as i32;
    Some(format!("<{}>{}", offset_text(offset), offset_text(-offset)))
}

#[derive(Clone, Copy)]
pub(super) struct DateStyle {
    pub(super) format: DateFormat,
    pub(super) order: DateOrder,
}

impl DateStyle {
    pub(super) const DEFAULT: Self = Self {
        format: DateFormat::Iso,
        order: DateOrder::Mdy,
    };

    /// Applies a value such as `SQL, DMY`. What the value leaves out stays as it is.
    pub(super) fn updated(self, value: &str) -> Option<Self> {
        let mut format = self.format;
        let mut order = None;
        for word in value.to_lowercase().split(',').map(str::trim) {
            match word {
                "iso" => format = DateFormat::Iso,
                "sql" => format = DateFormat::Sql,
                "postgres" => format = DateFormat::Postgres,
                "german" => {
                    format = DateFormat::German;
                    order = order.or(Some(DateOrder::Dmy));
                }
                "ymd" => order = Some(DateOrder::Ymd),
                "dmy" | "euro" | "european" => order = Some(DateOrder::Dmy),
                "mdy" | "us" | "noneuro" | "noneuropean" => order = Some(DateOrder::Mdy),
                _ => return None,
            }
        }
        Some(Self {
            format,
            order: order.unwrap_or(self.order),
        })
    }
}

impl fmt::Display for DateStyle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = match self.format {
            DateFormat::Iso => "ISO",
            DateFormat::Sql => "SQL",
            DateFormat::Postgres => "Postgres",
            DateFormat::German => "German",
        };
        let order = match self.order {
            DateOrder::Mdy => "MDY",
            DateOrder::Dmy => "DMY",
            DateOrder::Ymd => "YMD",
        };
        write!(f, "{format}, {order}")
    }
}
