//! The table of all settings: their names, their defaults, and the values that they accept.

use covey_sql::types::encoding::is_utf8;

use super::values::{Accepts, interval_format, is_off, is_on};

/// covey follows the behaviour of this version of PostgreSQL.
pub const SERVER_VERSION: &str = "15.0";

pub const RESOURCE_POOL: &str = "resource_pool";
pub const ROLE: &str = "role";
pub const SESSION_USER: &str = "session_authorization";
pub(super) const FORCE_DISTRIBUTED: &str = "covey.force_distributed";
pub(super) const IS_SUPERUSER: &str = "is_superuser";
pub(super) const ISOLATION: &str = "transaction_isolation";
pub(super) const READ_ONLY: &str = "transaction_read_only";
pub(super) const DEFERRABLE: &str = "transaction_deferrable";

pub(super) struct Definition {
    pub(super) name: &'static str,
    pub(super) default: &'static str,
    pub(super) accepts: Accepts,
    /// Whether clients are told of the setting's value, and of changes to it.
    pub(super) is_reported: bool,
}

impl Definition {
    pub(super) fn find(name: &str) -> Option<&'static Self> {
        DEFINITIONS
            .iter()
            .find(|definition| definition.name.eq_ignore_ascii_case(name))
    }

    const fn reported(mut self) -> Self {
        self.is_reported = true;
        self
    }
}

const fn setting(name: &'static str, default: &'static str, accepts: Accepts) -> Definition {
    Definition {
        name,
        default,
        accepts,
        is_reported: false,
    }
}

const fn constant(name: &'static str, value: &'static str) -> Definition {
    setting(name, value, Accepts::Nothing)
}

const fn boolean(name: &'static str, default: &'static str) -> Definition {
    setting(name, default, Accepts::Boolean)
}

const fn timeout(name: &'static str) -> Definition {
    setting(name, "0", Accepts::Milliseconds)
}

/// Defines a setting that can be set only to some spelling of the one value that covey honours.
const fn fixed(name: &'static str, value: &'static str, is_same: fn(&str) -> bool) -> Definition {
    setting(name, value, Accepts::SameAsDefault(is_same))
}

/// `SHOW ALL` lists the settings in this order.
pub(super) static DEFINITIONS: &[Definition] = &[
    setting("application_name", "", Accepts::Anything).reported(),
    fixed("array_nulls", "on", is_on),
    constant("block_size", "8192"),
    setting("bytea_output", "hex", Accepts::Matching(is_bytea_format)),
    boolean("check_function_bodies", "on"),
    fixed("client_encoding", "UTF8", needs_no_conversion).reported(),
    setting(
        "client_min_messages",
        "notice",
        Accepts::Matching(is_message_level),
    ),
    boolean(FORCE_DISTRIBUTED, "off"),
    setting("DateStyle", "ISO, MDY", Accepts::DateStyle).reported(),
    fixed("default_table_access_method", "heap", is_heap),
    setting(
        "default_tablespace",
        "",
        Accepts::Harmless(is_default_tablespace),
    ),
    boolean("default_transaction_deferrable", "off"),
    setting(
        "default_transaction_isolation",
        "read committed",
        Accepts::IsolationLevel,
    ),
    boolean("default_transaction_read_only", "off").reported(),
    fixed("default_with_oids", "off", is_off),
    boolean("escape_string_warning", "on"),
    setting(
        "extra_float_digits",
        "1",
        Accepts::Matching(is_extra_digits),
    ),
    timeout("idle_in_transaction_session_timeout"),
    timeout("idle_session_timeout"),
    constant("in_hot_standby", "off").reported(),
    constant("integer_datetimes", "on").reported(),
    setting(
        "IntervalStyle",
        "postgres",
        Accepts::Matching(is_interval_style),
    )
    .reported(),
    constant(IS_SUPERUSER, "on").reported(),
    boolean("jit", "off"),
    constant("lc_collate", "C"),
    constant("lc_ctype", "C"),
    setting("lc_messages", "C", Accepts::Anything),
    fixed("lc_monetary", "C", is_c_locale),
    fixed("lc_numeric", "C", is_c_locale),
    fixed("lc_time", "C", is_c_locale),
    timeout("lock_timeout"),
    constant("max_connections", ""),
    constant("max_identifier_length", "63"),
    constant("max_index_keys", "32"),
    fixed("password_encryption", "scram-sha-256", is_scram),
    fixed("quote_all_identifiers", "off", is_off),
    setting(RESOURCE_POOL, "general", Accepts::Anything),
    setting(ROLE, "none", Accepts::Anything),
    boolean("row_security", "on"),
    setting("search_path", "\"$user\", public", Accepts::Anything),
    constant("server_encoding", "UTF8").reported(),
    constant("server_version", SERVER_VERSION).reported(),
    constant("server_version_num", "150000"),
    setting(SESSION_USER, "", Accepts::Anything).reported(),
    fixed("standard_conforming_strings", "on", is_on).reported(),
    timeout("statement_timeout"),
    boolean("synchronize_seqscans", "on"),
    setting("synchronous_commit", "on", Accepts::Anything),
    setting("TimeZone", "UTC", Accepts::TimeZone).reported(),
    boolean(DEFERRABLE, "off"),
    setting(ISOLATION, "read committed", Accepts::IsolationLevel),
    boolean(READ_ONLY, "off"),
    setting("work_mem", "4MB", Accepts::Anything),
    setting("xmloption", "content", Accepts::Matching(is_xml_option)),
];

fn is_bytea_format(value: &str) -> bool {
    matches!(value, "hex" | "escape")
}

fn needs_no_conversion(encoding: &str) -> bool {
    is_utf8(encoding) || encoding == "sql_ascii"
}

fn is_message_level(value: &str) -> bool {
    matches!(value, "log" | "info" | "notice" | "warning" | "error") || value.starts_with("debug")
}

fn is_heap(value: &str) -> bool {
    value == "heap"
}

fn is_default_tablespace(value: &str) -> bool {
    matches!(value, "" | "pg_default")
}

fn is_extra_digits(value: &str) -> bool {
    matches!(value.parse(), Ok(-15..=3))
}

fn is_interval_style(value: &str) -> bool {
    interval_format(value).is_some()
}

fn is_c_locale(value: &str) -> bool {
    value == "c"
}

fn is_scram(value: &str) -> bool {
    value == "scram-sha-256"
}

fn is_xml_option(value: &str) -> bool {
    matches!(value, "content" | "document")
}
