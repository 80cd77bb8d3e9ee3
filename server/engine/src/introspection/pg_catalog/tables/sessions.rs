//! The tables about the sessions on every node, and about the state of this one.

use covey_sql::error::Result;
use covey_sql::parser::without_secrets;
use covey_sql::types::SqlType::{BigInt, Boolean, Integer, Name, Oid, Text};
use covey_sql::types::WireType;
use covey_sql::types::datetime::{SECOND_MICROS, Zone, ZoneRules, now_micros};
use covey_storage::values::Interval;

use super::array;
use crate::backend::{Activity, TransactionStatus};
use crate::introspection::column_types::{
    INET, INTERVAL, NUMERIC, REGTYPE_ARRAY, TEXT_ARRAY, TIMESTAMPTZ, XID,
};
use crate::introspection::{Row, RowSource, Rows, Scan, SystemTable, Timestamp};

pub(super) const TABLES: &[SystemTable] = &[
    PG_STAT_ACTIVITY,
    PG_STAT_SSL,
    PG_PREPARED_STATEMENTS,
    PG_CURSORS,
    PG_SETTINGS,
    PG_TIMEZONE_NAMES,
];

const PG_STAT_ACTIVITY: SystemTable = SystemTable {
    name: "pg_stat_activity",
    oid: Some(12_222),
    columns: &[
        ("datid", Oid),
        ("datname", Name),
        ("pid", Integer),
        ("leader_pid", Integer),
        ("usesysid", Oid),
        ("usename", Name),
        ("application_name", Text),
        ("client_addr", INET),
        ("client_hostname", Text),
        ("client_port", Integer),
        ("backend_start", TIMESTAMPTZ),
        ("xact_start", TIMESTAMPTZ),
        ("query_start", TIMESTAMPTZ),
        ("state_change", TIMESTAMPTZ),
        ("wait_event_type", Text),
        ("wait_event", Text),
        ("state", Text),
        ("backend_xid", XID),
        ("backend_xmin", XID),
        ("query_id", BigInt),
        ("query", Text),
        ("backend_type", Text),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(activities(scan, rows))),
    ..SystemTable::IN_PG_CATALOG
};

async fn activities(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    let viewpoint = scan.viewpoint;
    let name_of = |id| Some(&viewpoint.catalog.objects().get(id)?.name);
    for (_node, activity) in viewpoint.engine.activities().await? {
        let mut row = rows.new_row();
        row.set("datid", viewpoint.oid_of(activity.database))
            .set("datname", name_of(activity.database))
            .set("pid", activity.pid)
            .set("usesysid", viewpoint.oid_of(activity.user))
            .set("usename", name_of(activity.user))
            .set("application_name", &activity.application);
        if activity.is_shown_to(&viewpoint.rights) {
            describe_activity(&activity, &mut row);
        } else {
            row.set("query", "<insufficient privilege>");
        }
    }
    Ok(())
}

/// Sets the columns of `pg_stat_activity` that are hidden from other users.
fn describe_activity(activity: &Activity, row: &mut Row) {
    let state = match activity.status {
        None => "active",
        Some(TransactionStatus::Idle) => "idle",
        Some(TransactionStatus::Open) => "idle in transaction",
        Some(TransactionStatus::Failed) => "idle in transaction (aborted)",
    };
    row.set("client_addr", activity.client.ip().to_string())
        .set("client_port", activity.client.port())
        .set("backend_start", Timestamp(activity.connected_micros))
        .set("xact_start", activity.transaction_micros.map(Timestamp))
        .set("query_start", activity.statement_micros.map(Timestamp))
        .set("state_change", Timestamp(activity.changed_micros))
        .set("state", state)
        .set("query", &activity.statement)
        .set("backend_type", "client backend");
    if activity.status.is_some() {
        row.set("wait_event_type", "Client")
            .set("wait_event", "ClientRead");
    }
}

const PG_STAT_SSL: SystemTable = SystemTable {
    name: "pg_stat_ssl",
    oid: Some(12_249),
    columns: &[
        ("pid", Integer),
        ("ssl", Boolean),
        ("version", Text),
        ("cipher", Text),
        ("bits", Integer),
        ("client_dn", Text),
        ("client_serial", NUMERIC),
        ("issuer_dn", Text),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(encryption(scan, rows))),
    ..SystemTable::IN_PG_CATALOG
};

async fn encryption(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    for (_node, activity) in scan.viewpoint.engine.activities().await? {
        if activity.is_shown_to(&scan.viewpoint.rights) {
            rows.new_row()
                .set("pid", activity.pid)
                .set("ssl", activity.is_encrypted);
        }
    }
    Ok(())
}

const PG_PREPARED_STATEMENTS: SystemTable = SystemTable {
    name: "pg_prepared_statements",
    oid: Some(12_095),
    columns: &[
        ("name", Text),
        ("statement", Text),
        ("prepare_time", TIMESTAMPTZ),
        ("parameter_types", REGTYPE_ARRAY),
        ("from_sql", Boolean),
        ("generic_plans", BigInt),
        ("custom_plans", BigInt),
    ],
    rows: RowSource::Computed(prepared_statements),
    ..SystemTable::IN_PG_CATALOG
};

fn prepared_statements(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for (name, prepared) in scan.viewpoint.backend.prepared.lock().iter() {
        if name.is_empty() {
            continue;
        }
        // A `regtype` is kept as its OID, a space and its name.
        let mut types = Vec::new();
        for &sql_type in &prepared.description.parameters {
            let oid = WireType::of(sql_type).oid;
            types.push(format!("{oid} {}", sql_type.name()));
        }
        rows.new_row()
            .set("name", name)
            .set("statement", without_secrets(&prepared.text).to_string())
            .set("prepare_time", Timestamp(prepared.prepared_micros))
            .set("parameter_types", array(types))
            .set("from_sql", prepared.is_from_sql);
    }
    Ok(())
}

const PG_CURSORS: SystemTable = SystemTable {
    name: "pg_cursors",
    oid: Some(12_077),
    columns: &[
        ("name", Text),
        ("statement", Text),
        ("is_holdable", Boolean),
        ("is_binary", Boolean),
        ("is_scrollable", Boolean),
        ("creation_time", TIMESTAMPTZ),
    ],
    rows: RowSource::Computed(cursors),
    ..SystemTable::IN_PG_CATALOG
};

fn cursors(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for (name, cursor) in scan.viewpoint.backend.cursors.lock().iter() {
        rows.new_row()
            .set("name", name)
            .set("statement", without_secrets(&cursor.text).to_string())
            .set("is_holdable", cursor.is_held)
            .set("is_binary", cursor.is_binary)
            .set("is_scrollable", cursor.scrolls)
            .set("creation_time", Timestamp(cursor.declared_micros));
    }
    Ok(())
}

const PG_SETTINGS: SystemTable = SystemTable {
    name: "pg_settings",
    oid: Some(12_104),
    columns: &[
        ("name", Text),
        ("setting", Text),
        ("unit", Text),
        ("category", Text),
        ("short_desc", Text),
        ("extra_desc", Text),
        ("context", Text),
        ("vartype", Text),
        ("source", Text),
        ("min_val", Text),
        ("max_val", Text),
        ("enumvals", TEXT_ARRAY),
        ("boot_val", Text),
        ("reset_val", Text),
        ("sourcefile", Text),
        ("sourceline", Integer),
        ("pending_restart", Boolean),
    ],
    rows: RowSource::Computed(settings),
    ..SystemTable::IN_PG_CATALOG
};

fn settings(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for (name, value, unit, kind, is_settable) in scan.viewpoint.settings.described() {
        rows.new_row()
            .set("name", name)
            .set("setting", value)
            .set("unit", unit)
            .set("vartype", kind)
            .set("context", if is_settable { "user" } else { "internal" })
            .set("pending_restart", false);
    }
    Ok(())
}

const PG_TIMEZONE_NAMES: SystemTable = SystemTable {
    name: "pg_timezone_names",
    oid: Some(12_126),
    columns: &[
        ("name", Text),
        ("abbrev", Text),
        ("utc_offset", INTERVAL),
        ("is_dst", Boolean),
    ],
    rows: RowSource::Computed(time_zones),
    ..SystemTable::IN_PG_CATALOG
};

fn time_zones(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let now = now_micros();
    for place in ZoneRules::of(&scan.viewpoint.catalog)?.places() {
        let zone = Zone::Named(place);
        let offset = Interval {
            micros: i64::from(zone.offset_at(now)) * SECOND_MICROS,
            ..Interval::default()
        };
        rows.new_row()
            .set("name", place.name())
            .set("abbrev", zone.abbreviation_at(now))
            .set("utc_offset", offset)
            .set("is_dst", place.has_summer_time_at(now));
    }
    Ok(())
}
