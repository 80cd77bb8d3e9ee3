//! A session's values of the settings that `SET` and `SHOW` reach. A value that covey would not
//! honour is refused.

mod definitions;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::datetime::{Zone, ZoneRules};
use covey_sql::types::parse_boolean;
use covey_sql::types::style::{IntervalFormat, Style};
use covey_storage::catalog::{Catalog, Parameter};

use self::definitions::{
    DEFERRABLE, DEFINITIONS, Definition, FORCE_DISTRIBUTED, IS_SUPERUSER, ISOLATION, READ_ONLY,
};
pub use self::definitions::{RESOURCE_POOL, ROLE, SERVER_VERSION, SESSION_USER};
use self::values::{
    Accepts, DateStyle, boolean_text, interval_format, isolation_level, millis_text, parse_millis,
    zone_name,
};

const TRANSACTION_MODES: [&str; 3] = [ISOLATION, READ_ONLY, DEFERRABLE];
/// These settings say who the user is.
const IDENTITY: [&str; 3] = [SESSION_USER, ROLE, IS_SUPERUSER];

/// A row of `pg_settings` has the name, the value as a bare number if it has a unit, that unit, the
/// type, and whether `SET` may change the setting.
type Description = (
    &'static str,
    String,
    Option<&'static str>,
    &'static str,
    bool,
);

/// Says whether a setting is a transaction mode, which lasts only for its transaction. Until a mode
/// is set, it has the value of the setting whose name is `default_` and its own.
pub fn is_transaction_mode(name: &str) -> bool {
    TRANSACTION_MODES.contains(&name)
}

/// Finds a parameter of the whole cluster, which the catalog keeps.
pub fn parameter_named(name: &str) -> Result<Parameter> {
    Parameter::ALL
        .into_iter()
        .find(|parameter| parameter.name().eq_ignore_ascii_case(name))
        .ok_or_else(|| unrecognized(name))
}

fn unrecognized(name: &str) -> Error {
    SqlState::UNDEFINED_OBJECT.error(format!("unrecognized configuration parameter \"{name}\""))
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// These are the values that have been set, by lowercase name. The rest have their defaults.
    overrides: Arc<BTreeMap<String, String>>,
}

impl Settings {
    /// Makes the settings with which a user's session starts.
    pub fn of_user(name: &str, catalog: &Catalog) -> Self {
        let max_sessions = catalog.parameter(Parameter::MaxClientSessions);
        let mut settings = Self::default();
        settings.insert(SESSION_USER, name.into());
        settings.insert("max_connections", max_sessions.to_string());
        settings
    }

    fn get(&self, lowercase_name: &str) -> Option<&str> {
        self.overrides.get(lowercase_name).map(String::as_str)
    }

    fn insert(&mut self, lowercase_name: &str, value: String) {
        Arc::make_mut(&mut self.overrides).insert(lowercase_name.into(), value);
    }

    pub fn note_superuser(&mut self, is_superuser: bool) {
        self.insert(IS_SUPERUSER, boolean_text(is_superuser));
    }

    /// Gives these settings with the user and the role of others.
    pub fn with_user_of(&self, other: &Self) -> Self {
        let mut settings = self.clone();
        for name in IDENTITY {
            settings.insert(name, other.value(name));
        }
        settings
    }

    pub fn session_user(&self) -> &str {
        self.get(SESSION_USER).unwrap_or_default()
    }

    pub fn role(&self) -> Option<&str> {
        self.get(ROLE).filter(|&role| role != "none")
    }

    /// Checks a value and sets it. A name with a dot in it is the application's own, and takes any
    /// value.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let value = match Definition::find(name) {
            Some(definition) => self.checked_value(definition, value)?,
            None if name.contains('.') && !name.starts_with("covey.") => value.into(),
            None => return Err(unrecognized(name)),
        };
        let name = name.to_lowercase();
        if name == SESSION_USER {
            Arc::make_mut(&mut self.overrides).remove(ROLE);
        }
        self.insert(&name, value);
        Ok(())
    }

    /// Checks a new value for a setting, and gives it as `SHOW` will.
    fn checked_value(&self, definition: &Definition, value: &str) -> Result<String> {
        let name = definition.name;
        let lowercase = value.to_lowercase();
        let checked = match definition.accepts {
            Accepts::Nothing => bail!(
                CANT_CHANGE_RUNTIME_PARAM,
                "parameter \"{name}\" cannot be changed"
            ),
            Accepts::Anything => Some(value.into()),
            Accepts::Boolean => parse_boolean(value).ok().map(boolean_text),
            Accepts::IsolationLevel => isolation_level(value).map(String::from),
            Accepts::Milliseconds => parse_millis(value).map(millis_text),
            Accepts::TimeZone => zone_name(value),
            Accepts::DateStyle => self
                .date_style()
                .updated(value)
                .map(|style| style.to_string()),
            Accepts::Matching(is_valid) if is_valid(&lowercase) => Some(lowercase),
            Accepts::Matching(_) => None,
            Accepts::SameAsDefault(is_same) if is_same(&lowercase) => {
                Some(definition.default.into())
            }
            Accepts::Harmless(is_harmless) if is_harmless(&lowercase) => Some(value.into()),
            Accepts::SameAsDefault(_) | Accepts::Harmless(_) => {
                return Err(Error::unsupported(format_args!("{name} = \"{value}\"")));
            }
        };
        checked.ok_or_else(|| {
            let message = format!("invalid value for parameter \"{name}\": \"{value}\"");
            SqlState::INVALID_PARAMETER_VALUE.error(message)
        })
    }

    /// Gives a setting's proper name, and its value.
    pub fn show(&self, name: &str) -> Result<(String, String)> {
        let mut value = self.get(&name.to_lowercase());
        if value.is_none() && is_transaction_mode(name) {
            value = self.get(&format!("default_{name}"));
        }
        match (Definition::find(name), value) {
            (Some(definition), _) => {
                let value = value.unwrap_or(definition.default);
                Ok((definition.name.into(), value.into()))
            }
            (None, Some(value)) => Ok((name.into(), value.into())),
            (None, None) => Err(unrecognized(name)),
        }
    }

    /// Gives a setting's value, which is empty if there is no such setting.
    pub fn value(&self, name: &str) -> String {
        self.show(name).map(|(_, value)| value).unwrap_or_default()
    }

    /// Lists the names and values of all settings, or only of those that clients are told of.
    pub fn all(&self, only_reported: bool) -> impl Iterator<Item = (&'static str, String)> {
        DEFINITIONS
            .iter()
            .filter(move |definition| definition.is_reported || !only_reported)
            .map(|definition| (definition.name, self.value(definition.name)))
    }

    /// Lists the settings that have been set to another value than their default, with that value.
    pub fn changed(&self) -> Vec<(&'static str, String)> {
        let mut changed = Vec::new();
        for definition in DEFINITIONS {
            let is_settable = !matches!(definition.accepts, Accepts::Nothing);
            let value = self.value(definition.name);
            if is_settable && !IDENTITY.contains(&definition.name) && value != definition.default {
                changed.push((definition.name, value));
            }
        }
        changed
    }

    /// Lists the rows of `pg_settings`.
    pub fn described(&self) -> impl Iterator<Item = Description> {
        DEFINITIONS
            .iter()
            .filter(|definition| !IDENTITY.contains(&definition.name))
            .map(|definition| self.describe(definition))
    }

    fn describe(&self, definition: &Definition) -> Description {
        let mut value = self.value(definition.name);
        let mut unit = None;
        if matches!(definition.accepts, Accepts::Milliseconds) {
            value = parse_millis(&value).unwrap_or(0).to_string();
            unit = Some("ms");
        }
        let type_name = if matches!(definition.default, "on" | "off") {
            "bool"
        } else if value.parse::<i64>().is_ok() {
            "integer"
        } else {
            "string"
        };
        let is_settable = !matches!(definition.accepts, Accepts::Nothing);
        (definition.name, value, unit, type_name, is_settable)
    }

    /// Copies the transaction modes from other settings.
    pub fn take_transaction_modes(&mut self, other: &Self) -> Result<()> {
        for name in TRANSACTION_MODES {
            self.set(name, &other.value(name))?;
        }
        Ok(())
    }

    /// Checks a change to the settings of a transaction that has already read something.
    pub fn check_late_change(&self, before: &Self) -> Result<()> {
        if self.value(ISOLATION) != before.value(ISOLATION) {
            bail!(
                ACTIVE_SQL_TRANSACTION,
                "SET TRANSACTION ISOLATION LEVEL must be called before any query"
            );
        }
        if before.is_read_only() && !self.is_read_only() {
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

    /// Says whether all of a transaction's statements see one snapshot.
    pub fn keeps_snapshot(&self) -> bool {
        let level = self.value(ISOLATION);
        level == "repeatable read" || level == "serializable"
    }

    pub fn is_serializable(&self) -> bool {
        self.value(ISOLATION) == "serializable"
    }

    /// Lists the names of the schemas on the search path.
    pub fn search_path(&self, user: &str) -> Vec<String> {
        let Some(path) = self.get("search_path") else {
            return vec![user.into(), "public".into()];
        };
        let name = |name: String| if name == "$user" { user.into() } else { name };
        covey_sql::text::listed_names(path)
            .into_iter()
            .map(name)
            .collect()
    }

    /// Gathers the settings that decide how values are read and written.
    pub fn style(&self, now_micros: i64, zone_rules: ZoneRules) -> Style {
        let date_style = self.date_style();
        let intervals = self.get("intervalstyle").and_then(interval_format);
        let extra_float_digits = self
            .get("extra_float_digits")
            .and_then(|digits| digits.parse().ok());
        Style {
            zone: self.zone(zone_rules).unwrap_or(Zone::Utc),
            zone_rules,
            dates: date_style.format,
            order: date_style.order,
            intervals: intervals.unwrap_or(IntervalFormat::Postgres),
            extra_float_digits: extra_float_digits.unwrap_or(1),
            escapes_bytes: self.get("bytea_output") == Some("escape"),
            now_micros,
        }
    }

    fn date_style(&self) -> DateStyle {
        self.get("datestyle")
            .and_then(|value| DateStyle::DEFAULT.updated(value))
            .unwrap_or(DateStyle::DEFAULT)
    }

    fn zone(&self, rules: ZoneRules) -> Option<Zone> {
        let name = self.get("timezone")?;
        // A transaction may name a place that is newer than its snapshot.
        Zone::named(name, rules).or_else(|| ZoneRules::zone_in_any(name))
    }

    pub fn forces_distribution(&self) -> bool {
        self.value(FORCE_DISTRIBUTED) == "on"
    }

    pub fn wants_notices(&self) -> bool {
        let min_level = self.value("client_min_messages");
        !matches!(min_level.as_str(), "warning" | "error")
    }

    /// Gives the value of a timeout, or `None` if it is off.
    pub fn duration(&self, name: &str) -> Option<Duration> {
        match parse_millis(self.get(name)?)? {
            0 => None,
            millis => Some(Duration::from_millis(millis)),
        }
    }
}
