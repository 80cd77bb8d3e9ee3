//! The settings that `SET` and `SHOW` reach. A value that covey would not honour is refused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::datetime::{Zone, ZoneRules, offset_text};
use covey_sql::types::encoding::is_utf8;
use covey_sql::types::interval::Unit;
use covey_sql::types::style::{DateFormat, DateOrder, IntervalFormat, Style};
use covey_sql::types::{interval, parse_boolean};
use covey_storage::catalog::{Catalog, Parameter};

enum Accepts {
    Nothing,
    Anything,
    Boolean,
    IsolationLevel,
    Milliseconds,
    TimeZone,
    DateStyle,
    /// In lowercase.
    Matching(fn(&str) -> bool),
    /// Only values that mean the same as the default.
    SameAsDefault(fn(&str) -> bool),
    /// These values are kept as given, but change nothing.
    Harmless(fn(&str) -> bool),
}

struct Setting {
    name: &'static str,
    default: &'static str,
    /// Whether clients are told of its value, and of changes to it.
    is_reported: bool,
    accepts: Accepts,
}

const fn setting(
    name: &'static str,
    default: &'static str,
    is_reported: bool,
    accepts: Accepts,
) -> Setting {
    Setting {
        name,
        default,
        is_reported,
        accepts,
    }
}

const FORCE_DISTRIBUTED: &str = "covey.force_distributed";
pub const RESOURCE_POOL: &str = "resource_pool";
pub const ROLE: &str = "role";
pub const SESSION_USER: &str = "session_authorization";
const ISOLATION: &str = "transaction_isolation";
const READ_ONLY: &str = "transaction_read_only";
const TRANSACTION_MODES: [&str; 3] = [ISOLATION, READ_ONLY, "transaction_deferrable"];
const ISOLATION_LEVELS: [&str; 4] = [
    "read uncommitted",
    "read committed",
    "repeatable read",
    "serializable",
];

const INTERVAL_STYLES: [(&str, IntervalFormat); 4] = [
    ("postgres", IntervalFormat::Postgres),
    ("postgres_verbose", IntervalFormat::Verbose),
    ("sql_standard", IntervalFormat::Standard),
    ("iso_8601", IntervalFormat::Iso),
];

static SETTINGS: &[Setting] = &[
    setting("application_name", "", true, Accepts::Anything),
    setting("array_nulls", "on", false, Accepts::SameAsDefault(is_on)),
    setting("block_size", "8192", false, Accepts::Nothing),
    setting(
        "bytea_output",
        "hex",
        false,
        Accepts::Matching(|form| form == "hex" || form == "escape"),
    ),
    setting("check_function_bodies", "on", false, Accepts::Boolean),
    setting(
        "client_encoding",
        "UTF8",
        true,
        Accepts::SameAsDefault(|name| is_utf8(name) || name == "sql_ascii"),
    ),
    setting(
        "client_min_messages",
        "notice",
        false,
        Accepts::Harmless(|level| {
            ["log", "notice", "warning", "error"].contains(&level) || level.starts_with("debug")
        }),
    ),
    setting(FORCE_DISTRIBUTED, "off", false, Accepts::Boolean),
    setting("DateStyle", "ISO, MDY", true, Accepts::DateStyle),
    setting(
        "default_table_access_method",
        "heap",
        false,
        Accepts::SameAsDefault(|method| method == "heap"),
    ),
    setting(
        "default_tablespace",
        "",
        false,
        Accepts::Harmless(|name| name.is_empty() || name == "pg_default"),
    ),
    setting(
        "default_transaction_deferrable",
        "off",
        false,
        Accepts::Boolean,
    ),
    setting(
        "default_transaction_isolation",
        "read committed",
        false,
        Accepts::IsolationLevel,
    ),
    setting(
        "default_transaction_read_only",
        "off",
        true,
        Accepts::Boolean,
    ),
    setting(
        "default_with_oids",
        "off",
        false,
        Accepts::SameAsDefault(|value| !is_on(value)),
    ),
    setting("escape_string_warning", "on", false, Accepts::Boolean),
    setting(
        "extra_float_digits",
        "1",
        false,
        Accepts::Matching(|digits| matches!(digits.parse(), Ok(-15..=3))),
    ),
    setting(
        "idle_in_transaction_session_timeout",
        "0",
        false,
        Accepts::Milliseconds,
    ),
    setting("idle_session_timeout", "0", false, Accepts::Milliseconds),
    setting("in_hot_standby", "off", true, Accepts::Nothing),
    setting("integer_datetimes", "on", true, Accepts::Nothing),
    setting(
        "IntervalStyle",
        "postgres",
        true,
        Accepts::Matching(|style| INTERVAL_STYLES.iter().any(|(name, _)| *name == style)),
    ),
    setting("is_superuser", "on", true, Accepts::Nothing),
    setting("jit", "off", false, Accepts::Boolean),
    setting("lc_collate", "C", false, Accepts::Nothing),
    setting("lc_ctype", "C", false, Accepts::Nothing),
    setting("lc_messages", "C", false, Accepts::Anything),
    setting(
        "lc_monetary",
        "C",
        false,
        Accepts::SameAsDefault(|locale| locale == "c"),
    ),
    setting(
        "lc_numeric",
        "C",
        false,
        Accepts::SameAsDefault(|locale| locale == "c"),
    ),
    setting(
        "lc_time",
        "C",
        false,
        Accepts::SameAsDefault(|locale| locale == "c"),
    ),
    setting("lock_timeout", "0", false, Accepts::Milliseconds),
    setting("max_connections", "", false, Accepts::Nothing),
    setting("max_identifier_length", "63", false, Accepts::Nothing),
    setting("max_index_keys", "32", false, Accepts::Nothing),
    setting(
        "password_encryption",
        "scram-sha-256",
        false,
        Accepts::SameAsDefault(|method| method == "scram-sha-256"),
    ),
    setting(
        "quote_all_identifiers",
        "off",
        false,
        Accepts::SameAsDefault(|value| !is_on(value)),
    ),
    setting(RESOURCE_POOL, "general", false, Accepts::Anything),
    setting(ROLE, "none", false, Accepts::Anything),
    setting("row_security", "on", false, Accepts::Boolean),
    setting("search_path", "\"$user\", public", false, Accepts::Anything),
    setting("server_encoding", "UTF8", true, Accepts::Nothing),
    setting("server_version", SERVER_VERSION, true, Accepts::Nothing),
    setting("server_version_num", "150000", false, Accepts::Nothing),
    setting(SESSION_USER, "", true, Accepts::Anything),
    setting(
        "standard_conforming_strings",
        "on",
        true,
        Accepts::SameAsDefault(is_on),
    ),
    setting("statement_timeout", "0", false, Accepts::Milliseconds),
    setting("synchronize_seqscans", "on", false, Accepts::Boolean),
    setting("synchronous_commit", "on", false, Accepts::Anything),
    setting("TimeZone", "UTC", true, Accepts::TimeZone),
    setting("transaction_deferrable", "off", false, Accepts::Boolean),
    setting(ISOLATION, "read committed", false, Accepts::IsolationLevel),
    setting(READ_ONLY, "off", false, Accepts::Boolean),
    setting("work_mem", "4MB", false, Accepts::Anything),
    setting(
        "xmloption",
        "content",
        false,
        Accepts::Matching(|form| form == "content" || form == "document"),
    ),
];

fn is_on(value: &str) -> bool {
    matches!(parse_boolean(value), Ok(true))
}

/// One of these lasts only for its transaction. Until it is set, it has the value of its `default_` setting.
pub fn is_transaction_mode(name: &str) -> bool {
    TRANSACTION_MODES.contains(&name)
}

const TIME_UNITS: [(&str, u64); 5] = [
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("min", 60_000),
    ("s", 1000),
    ("ms", 1),
];

fn milliseconds(value: &str) -> Option<u64> {
    let (amount, unit) = value.split_at(
        value
            .find(|c: char| c.is_alphabetic())
            .unwrap_or(value.len()),
    );
    let unit = if unit.is_empty() {
        1
    } else {
        TIME_UNITS.iter().find(|(name, _)| *name == unit)?.1
    };
    Some(amount.trim().parse::<f64>().ok()? * unit as f64)
        .filter(|total| (0.0..=i32::MAX.into()).contains(total))
        .map(|total| total.round() as u64)
}

/// A number is hours to the east, and is shown as POSIX has it.
fn zone_name(value: &str) -> Option<String> {
    let span = |text: &str| {
        interval::parse(text.trim().trim_matches('\''), Unit::Second, &Style::STORED).ok()
    };
    let seconds = match value.to_lowercase().strip_prefix("interval") {
        Some(text) => Some(span(text)?.span_micros() as f64 / 1e6),
        None => value.parse::<f64>().ok().map(|hours| hours * 3600.0),
    };
    if let Some(seconds) = seconds {
        let offset = (seconds.abs() < 168.0 * 3600.0).then_some(seconds as i32)?;
        return Some(format!("<{}>{}", offset_text(offset), offset_text(-offset)));
    }
    Some(if let Zone::Named(zone) = ZoneRules::zone_in_any(value)? {
        zone.name().into()
    } else {
        value.to_uppercase()
    })
}

/// What the text leaves out stays as it is.
fn date_style(text: &str, current: &Style) -> Option<(DateFormat, DateOrder)> {
    let (mut format, mut order) = (None, None);
    for word in text.to_lowercase().split(',').map(str::trim) {
        match word {
            "iso" => format = Some(DateFormat::Iso),
            "sql" => format = Some(DateFormat::Sql),
            "postgres" => format = Some(DateFormat::Postgres),
            "german" => {
                (format, order) = (Some(DateFormat::German), order.or(Some(DateOrder::Dmy)))
            }
            "ymd" => order = Some(DateOrder::Ymd),
            "dmy" | "euro" | "european" => order = Some(DateOrder::Dmy),
            "mdy" | "us" | "noneuro" | "noneuropean" => order = Some(DateOrder::Mdy),
            _ => return None,
        }
    }
    Some((
        format.unwrap_or(current.dates),
        order.unwrap_or(current.order),
    ))
}

impl Setting {
    fn find(name: &str) -> Option<&'static Self> {
        SETTINGS
            .iter()
            .find(|setting| setting.name.eq_ignore_ascii_case(name))
    }

    /// The value as `SHOW` will give it.
    fn check(&self, value: &str, current: &Settings) -> Result<String> {
        let name = self.name;
        let invalid = || {
            SqlState::INVALID_PARAMETER_VALUE.error(format!(
                "invalid value for parameter \"{name}\": \"{value}\""
            ))
        };
        Ok(match self.accepts {
            Accepts::Nothing => bail!(
                CANT_CHANGE_RUNTIME_PARAM,
                "parameter \"{name}\" cannot be changed"
            ),
            Accepts::Anything => value.into(),
            Accepts::Boolean => if parse_boolean(value).map_err(|_| invalid())? {
                "on"
            } else {
                "off"
            }
            .into(),
            Accepts::IsolationLevel => ISOLATION_LEVELS
                .into_iter()
                .find(|level| level.eq_ignore_ascii_case(value))
                .ok_or_else(invalid)?
                .into(),
            Accepts::Milliseconds => match milliseconds(value).ok_or_else(invalid)? {
                0 => "0".into(),
                total => TIME_UNITS
                    .iter()
                    .find(|(_, unit)| total % unit == 0)
                    .map(|(name, unit)| format!("{}{name}", total / unit))
                    .ok_or_else(invalid)?,
            },
            Accepts::TimeZone => zone_name(value).ok_or_else(invalid)?,
            Accepts::DateStyle => {
                let (format, order) =
                    date_style(value, &current.style(0, ZoneRules::BUNDLED)).ok_or_else(invalid)?;
                format!(
                    "{}, {}",
                    ["ISO", "SQL", "Postgres", "German"][format as usize],
                    format!("{order:?}").to_uppercase()
                )
            }
            Accepts::Matching(is_known) => Some(value.to_lowercase())
                .filter(|value| is_known(value))
                .ok_or_else(invalid)?,
            Accepts::SameAsDefault(is_same) if is_same(&value.to_lowercase()) => {
                self.default.into()
            }
            Accepts::Harmless(is_harmless) if is_harmless(&value.to_lowercase()) => value.into(),
            Accepts::SameAsDefault(_) | Accepts::Harmless(_) => {
                return Err(Error::unsupported(format_args!("{name} = \"{value}\"")));
            }
        })
    }
}

/// The values that differ from the defaults, by lowercase name.
#[derive(Clone, Debug, Default)]
pub struct Settings(Arc<BTreeMap<String, String>>);

fn unrecognized(name: &str) -> Error {
    SqlState::UNDEFINED_OBJECT.error(format!("unrecognized configuration parameter \"{name}\""))
}

impl Settings {
    pub fn of_user(name: &str, catalog: &Catalog) -> Self {
        let limit = catalog.parameter(Parameter::MaxClientSessions).to_string();
        Self(Arc::new(
            [
                (SESSION_USER.into(), name.into()),
                ("max_connections".into(), limit),
            ]
            .into(),
        ))
    }

    pub fn note_superuser(&mut self, is_superuser: bool) {
        Arc::make_mut(&mut self.0).insert(
            "is_superuser".into(),
            if is_superuser { "on" } else { "off" }.into(),
        );
    }

    pub fn with_user_of(&self, other: &Self) -> Self {
        let user =
            [SESSION_USER, ROLE, "is_superuser"].map(|name| (name.to_owned(), other.value(name)));
        Self(Arc::new(
            self.0.as_ref().clone().into_iter().chain(user).collect(),
        ))
    }

    pub fn session_user(&self) -> &str {
        self.0.get(SESSION_USER).map_or("", String::as_str)
    }

    pub fn role(&self) -> Option<&str> {
        self.0
            .get(ROLE)
            .map(String::as_str)
            .filter(|&role| role != "none")
    }

    /// A name with a dot in it is the application's own, and takes any value.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let value = match Setting::find(name) {
            Some(setting) => setting.check(value, self)?,
            None if name.contains('.') && !name.starts_with("covey.") => value.into(),
            None => return Err(unrecognized(name)),
        };
        let (values, name) = (Arc::make_mut(&mut self.0), name.to_lowercase());
        if name == SESSION_USER {
            values.remove(ROLE);
        }
        values.insert(name, value);
        Ok(())
    }

    /// The setting's proper name, and its value.
    pub fn show(&self, name: &str) -> Result<(String, String)> {
        let (setting, value) = (
            Setting::find(name),
            self.0.get(&name.to_lowercase()).map(String::as_str),
        );
        let value = value.or_else(|| {
            is_transaction_mode(name)
                .then(|| self.0.get(&format!("default_{name}")))?
                .map(String::as_str)
        });
        let value = value
            .or(setting.map(|setting| setting.default))
            .ok_or_else(|| unrecognized(name))?;
        Ok((
            setting.map_or(name, |setting| setting.name).into(),
            value.into(),
        ))
    }

    pub fn value(&self, name: &str) -> String {
        self.show(name).map(|(_, value)| value).unwrap_or_default()
    }

    pub fn all(&self, only_reported: bool) -> impl Iterator<Item = (&'static str, String)> {
        SETTINGS
            .iter()
            .filter(move |setting| setting.is_reported || !only_reported)
            .map(|setting| (setting.name, self.value(setting.name)))
    }

    /// For `pg_settings`: the value as a bare number if it has a unit, that unit, the type, and whether `SET` may change it.
    pub fn described(
        &self,
    ) -> impl Iterator<
        Item = (
            &'static str,
            String,
            Option<&'static str>,
            &'static str,
            bool,
        ),
    > {
        SETTINGS
            .iter()
            .filter(|setting| ![ROLE, SESSION_USER, "is_superuser"].contains(&setting.name))
            .map(|setting| {
                let (name, value) = (setting.name, self.value(setting.name));
                let is_free = !matches!(setting.accepts, Accepts::Nothing);
                match setting.accepts {
                    Accepts::Milliseconds => (
                        name,
                        milliseconds(&value).unwrap_or(0).to_string(),
                        Some("ms"),
                        "integer",
                        is_free,
                    ),
                    _ if ["on", "off"].contains(&setting.default) => {
                        (name, value, None, "bool", is_free)
                    }
                    _ if value.parse::<i64>().is_ok() => (name, value, None, "integer", is_free),
                    _ => (name, value, None, "string", is_free),
                }
            })
    }

    pub fn take_transaction_modes(&mut self, other: &Self) -> Result<()> {
        TRANSACTION_MODES
            .into_iter()
            .try_for_each(|name| self.set(name, &other.value(name)))
    }

    /// For a transaction that has already read something.
    pub fn check_late_change(&self, before: &Self) -> Result<()> {
        if self.value(ISOLATION) != before.value(ISOLATION) {
            bail!(
                ACTIVE_SQL_TRANSACTION,
                "SET TRANSACTION ISOLATION LEVEL must be called before any query"
            );
        } else if before.is_read_only() && !self.is_read_only() {
            bail!(
                ACTIVE_SQL_TRANSACTION,
                "transaction read-write mode must be set before any query"
            );
        }
        Ok(())
    }

    pub fn is_read_only(&self) -> bool {
        self.value(READ_ONLY) == "on"
    }

    /// Whether all of a transaction's statements see one snapshot.
    pub fn keeps_snapshot(&self) -> bool {
        !self.value(ISOLATION).starts_with("read")
    }

    pub fn is_serializable(&self) -> bool {
        self.value(ISOLATION) == "serializable"
    }

    /// The names of its schemas.
    pub fn search_path(&self, user: &str) -> Vec<String> {
        let Some(path) = self.0.get("search_path") else {
            return vec![user.into(), "public".into()];
        };
        let name = |name: String| if name == "$user" { user.into() } else { name };
        covey_sql::syntax::listed_names(path)
            .into_iter()
            .map(name)
            .collect()
    }

    pub fn style(&self, now_micros: i64, zone_rules: ZoneRules) -> Style {
        let given = |name: &str| self.0.get(name).map(String::as_str);
        let (dates, order) = given("datestyle")
            .and_then(|text| date_style(text, &Style::STORED))
            .unwrap_or((DateFormat::Iso, DateOrder::Mdy));
        // A transaction may name a place that is newer than its snapshot.
        let zone = |name| Zone::named(name, zone_rules).or_else(|| ZoneRules::zone_in_any(name));
        Style {
            zone: given("timezone").and_then(zone).unwrap_or(Zone::Utc),
            zone_rules,
            dates,
            order,
            intervals: INTERVAL_STYLES
                .into_iter()
                .find(|(name, _)| Some(*name) == given("intervalstyle"))
                .map_or(IntervalFormat::Postgres, |(_, format)| format),
            extra_float_digits: given("extra_float_digits")
                .and_then(|digits| digits.parse().ok())
                .unwrap_or(1),
            escapes_bytes: given("bytea_output") == Some("escape"),
            now_micros,
        }
    }

    pub fn forces_distribution(&self) -> bool {
        self.value(FORCE_DISTRIBUTED) == "on"
    }

    pub fn wants_notices(&self) -> bool {
        !["warning", "error"].contains(&self.value("client_min_messages").to_lowercase().as_str())
    }

    /// `None` if the timeout is off.
    pub fn duration(&self, name: &str) -> Option<Duration> {
        milliseconds(self.0.get(name)?)
            .filter(|&total| total > 0)
            .map(Duration::from_millis)
    }
}

/// The PostgreSQL whose behaviour covey follows.
pub const SERVER_VERSION: &str = "15.0";

pub fn parameter_named(name: &str) -> Result<Parameter> {
    match Parameter::ALL
        .into_iter()
        .find(|parameter| parameter.name().eq_ignore_ascii_case(name))
    {
        Some(parameter) => Ok(parameter),
        None => bail!(
            UNDEFINED_OBJECT,
            "unrecognized configuration parameter \"{name}\""
        ),
    }
}
