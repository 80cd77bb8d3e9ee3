//! The tables about sessions and their statements. Each node that is up is asked for its own rows.

use std::collections::{BTreeSet, HashMap};

use covey_exec::trace::{RequestId, StageOutline};
use covey_sql::error::Result;
use covey_sql::types::SqlType::{BigInt, Boolean, Double, Text};
use covey_storage::ids::ObjectId;

use crate::backend::RequestRecord;
use crate::cluster::requests;
use crate::introspection::column_types::TIMESTAMPTZ;
use crate::introspection::pg_catalog::Viewpoint;
use crate::introspection::{Row, RowSource, Rows, Scan, SystemTable, Timestamp};

pub(super) const TABLES: &[SystemTable] = &[SESSIONS, QUERY_REQUESTS, QUERY_STAGES, LOAD_STREAMS];

/// Gives a user's name, or nothing if the user has been dropped.
fn user_name<'a>(scan: &Scan<'a>, user: ObjectId) -> &'a str {
    let user = scan.runner.catalog.objects().get(user);
    user.map_or("", |user| &user.name)
}

/// Fetches the requests that the user may see, each after the name of its node.
async fn visible_requests(viewpoint: &Viewpoint) -> Result<Vec<(String, RequestRecord)>> {
    let rights = &viewpoint.rights;
    let mut requests = viewpoint.engine.requests().await?;
    if !rights.acts_as(ObjectId::READ_ALL_STATS) {
        requests.retain(|(_, request)| rights.acts_as(request.user));
    }
    Ok(requests)
}

const SESSIONS: SystemTable = SystemTable {
    name: "sessions",
    columns: &[
        ("node_name", Text),
        ("user_name", Text),
        ("session_id", Text),
        ("login_timestamp", TIMESTAMPTZ),
        ("statement_start", TIMESTAMPTZ),
        ("current_statement", Text),
        ("last_statement", Text),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(sessions(scan, rows))),
    ..SystemTable::IN_V_CATALOG
};

async fn sessions(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    for (node_name, activity) in scan.viewpoint.engine.activities().await? {
        if !activity.is_shown_to(&scan.viewpoint.rights) {
            continue;
        }
        let mut row = rows.new_row();
        row.set("node_name", node_name)
            .set("user_name", user_name(scan, activity.user))
            .set("session_id", activity.pid.to_string())
            .set("login_timestamp", Timestamp(activity.connected_micros))
            .set("statement_start", activity.statement_micros.map(Timestamp));
        let is_active = activity.status.is_none();
        if is_active {
            row.set("current_statement", activity.statement)
                .set("last_statement", "");
        } else {
            row.set("current_statement", "")
                .set("last_statement", activity.statement);
        }
    }
    Ok(())
}

const QUERY_REQUESTS: SystemTable = SystemTable {
    name: "query_requests",
    columns: &[
        ("node_name", Text),
        ("user_name", Text),
        ("session_id", Text),
        ("request_id", BigInt),
        ("request", Text),
        ("start_timestamp", TIMESTAMPTZ),
        ("request_duration_ms", BigInt),
        ("success", Boolean),
        ("is_executing", Boolean),
        ("bytes_read_from_depot", BigInt),
        ("bytes_read_from_communal", BigInt),
        ("query_id", Text),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(query_requests(scan, rows))),
    ..SystemTable::IN_V_CATALOG
};

async fn query_requests(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    for (node_name, request) in visible_requests(scan.viewpoint).await? {
        let mut row = rows.new_row();
        row.set("node_name", node_name)
            .set("user_name", user_name(scan, request.user))
            .set("session_id", request.pid.to_string())
            .set("request_id", request.id.number)
            .set("request", request.text)
            .set("start_timestamp", Timestamp(request.started_micros))
            .set("is_executing", request.end.is_none())
            .set("bytes_read_from_depot", request.read_bytes.depot)
            .set("bytes_read_from_communal", request.read_bytes.communal)
            .set("query_id", request.id.to_string());
        if let Some(end) = request.end {
            let duration_millis = (end.ended_micros - request.started_micros) / 1000;
            row.set("request_duration_ms", duration_millis)
                .set("success", end.has_succeeded);
        }
    }
    Ok(())
}

const QUERY_STAGES: SystemTable = SystemTable {
    name: "query_stages",
    columns: &[
        ("query_id", Text),
        ("plan_number", BigInt),
        ("stage_number", BigInt),
        ("consumer_stage_number", BigInt),
        ("exchange", Text),
        ("operators", Text),
        ("node_name", Text),
        ("row_count", BigInt),
        ("duration_ms", Double),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(query_stages(scan, rows))),
    ..SystemTable::IN_V_CATALOG
};

/// Adds a row for each stage and each node that has run a part of it.
async fn query_stages(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    let requests = visible_requests(scan.viewpoint).await?;
    let visible: BTreeSet<_> = requests.iter().map(|(_, request)| request.id).collect();
    let engine = &scan.viewpoint.engine;
    let answers = engine.ask_all(&requests::Profiles).await?;
    let mut totals_by_stage: HashMap<_, Vec<_>> = HashMap::new();
    for (node, profiles) in &answers {
        for &(stage, totals) in &profiles.totals {
            let by_node = totals_by_stage.entry(stage).or_default();
            by_node.push((node, totals));
        }
    }
    for (request, outline) in answers.iter().flat_map(|(_, profiles)| &profiles.outlines) {
        if !visible.contains(request) {
            continue;
        }
        let Some(by_node) = totals_by_stage.get(&(*request, outline.id)) else {
            // A stage that has not begun has one row, with no node.
            new_stage_row(rows, *request, outline);
            continue;
        };
        for (node, totals) in by_node {
            let elapsed_micros = totals.elapsed_nanos / 1000;
            new_stage_row(rows, *request, outline)
                .set("node_name", &node.name)
                .set("row_count", totals.row_count)
                .set("duration_ms", elapsed_micros as f64 / 1000.0);
        }
    }
    Ok(())
}

fn new_stage_row<'r>(rows: &'r mut Rows, request: RequestId, outline: &StageOutline) -> Row<'r> {
    let mut row = rows.new_row();
    row.set("query_id", request.to_string())
        .set("plan_number", outline.id.plan)
        .set("stage_number", outline.id.number)
        .set("operators", outline.operators.trim_end());
    if let Some((consumer_number, exchange)) = &outline.consumer {
        row.set("consumer_stage_number", *consumer_number)
            .set("exchange", exchange);
    }
    row
}

const LOAD_STREAMS: SystemTable = SystemTable {
    name: "load_streams",
    columns: &[
        ("node_name", Text),
        ("table_name", Text),
        ("projection_name", Text),
        ("load_start", TIMESTAMPTZ),
        ("load_duration_ms", BigInt),
        ("is_executing", Boolean),
        ("accepted_row_count", BigInt),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(load_streams(scan, rows))),
    ..SystemTable::IN_V_CATALOG
};

async fn load_streams(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    let engine = &scan.viewpoint.engine;
    let rights = &scan.viewpoint.rights;
    for (node, streams) in engine.ask_all(&requests::LoadStreams).await? {
        for stream in streams {
            if !rights.is_superuser() && !rights.sees(stream.table) {
                continue;
            }
            let duration_millis = stream
                .ended_micros
                .map(|ended_micros| (ended_micros - stream.started_micros) / 1000);
            rows.new_row()
                .set("node_name", &node.name)
                .set("table_name", stream.table_name)
                .set("projection_name", stream.projection_name)
                .set("load_start", Timestamp(stream.started_micros))
                .set("load_duration_ms", duration_millis)
                .set("is_executing", stream.ended_micros.is_none())
                .set("accepted_row_count", stream.row_count);
        }
    }
    Ok(())
}
