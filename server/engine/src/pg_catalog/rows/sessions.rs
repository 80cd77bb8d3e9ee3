//! Sessions on every node, and the state of this one.

use covey_sql::error::Result;
use covey_sql::syntax::without_secrets;
use covey_sql::types::WireType;
use covey_sql::types::datetime::{Place, Zone, ZoneRules, now_micros};
use covey_storage::ids::ObjectId;

use super::{Row, array, moment, row};
use crate::backend::{Activity, TransactionStatus};
use crate::pg_catalog::Viewpoint;

impl Viewpoint {
    fn name_of(&self, id: ObjectId) -> Option<&String> {
        self.catalog.objects().get(id).map(|object| &object.name)
    }
}

pub(super) async fn activities(of: &Viewpoint) -> Result<Vec<Row>> {
    let row = |(_, own): (_, Activity)| {
        let open = row! {
            datid: of.oid_of(own.database), datname: of.name_of(own.database), pid: own.pid, usesysid: of.oid_of(own.user),
            usename: of.name_of(own.user), application_name: own.application,
        };
        if !own.is_shown_to(&of.rights) {
            return [open, row! { query: "<insufficient privilege>" }].concat();
        }
        let state = match own.status {
            None => "active",
            Some(TransactionStatus::Idle) => "idle",
            Some(TransactionStatus::Open) => "idle in transaction",
            Some(TransactionStatus::Failed) => "idle in transaction (aborted)",
        };
        let private = row! {
            client_addr: own.client.ip().to_string(), client_port: own.client.port(), backend_start: moment(own.connected_micros),
            xact_start: own.transaction_micros.map(moment), query_start: own.statement_micros.map(moment),
            state_change: moment(own.changed_micros), state: state, query: own.statement, backend_type: "client backend",
            wait_event_type: own.status.map(|_| "Client"), wait_event: own.status.map(|_| "ClientRead"),
        };
        [open, private].concat()
    };
    Ok(of.engine.activities().await?.into_iter().map(row).collect())
}

pub(super) async fn encryption(of: &Viewpoint) -> Result<Vec<Row>> {
    let shown = of
        .engine
        .activities()
        .await?
        .into_iter()
        .filter(|(_, own)| own.is_shown_to(&of.rights));
    Ok(shown
        .map(|(_, own)| row! { pid: own.pid, ssl: own.is_encrypted })
        .collect())
}

pub(super) fn prepared_statements(of: &Viewpoint) -> Vec<Row> {
    let all = of.backend.prepared.lock();
    let rows = all.iter().filter(|(name, _)| !name.is_empty()).map(|(name, prepared)| {
        let types =
            prepared.description.parameters.iter().map(|&each| format!("{} {}", WireType::of(each).oid, each.name()));
        row! {
            name: name, statement: without_secrets(&prepared.text), prepare_time: moment(prepared.prepared_micros),
            parameter_types: array(types), from_sql: prepared.is_from_sql,
        }
    });
    rows.collect()
}

pub(super) fn cursors(of: &Viewpoint) -> Vec<Row> {
    let all = of.backend.cursors.lock();
    let rows = all.iter().map(|(name, cursor)| {
        row! {
            name: name, statement: without_secrets(&cursor.text), is_holdable: cursor.is_held, is_binary: cursor.is_binary,
            is_scrollable: cursor.scrolls, creation_time: moment(cursor.declared_micros),
        }
    });
    rows.collect()
}

pub(super) fn settings(of: &Viewpoint) -> Vec<Row> {
    let rows = of.settings.described().map(|(name, value, unit, kind, is_free)| {
        row! { name: name, setting: value, unit: unit, vartype: kind, context: if is_free { "user" } else { "internal" }, pending_restart: false }
    });
    rows.collect()
}

pub(super) fn time_zones(of: &Viewpoint) -> Result<Vec<Row>> {
    let micros = now_micros();
    let row = |place: Place| {
        let zone = Zone::Named(place);
        row! {
            name: place.name(), abbrev: zone.abbreviation_at(micros), utc_offset: format!("{} seconds", zone.offset_at(micros)),
            is_dst: place.has_summer_time_at(micros),
        }
    };
    Ok(ZoneRules::of(&of.catalog)?.places().map(row).collect())
}
