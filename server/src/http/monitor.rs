//! What needs no log-in: `/health`, and `/metrics` in Prometheus's text format.

use covey_engine::Metric;
use hyper::StatusCode;

use super::{JSON, Response, respond};
use crate::node::machine;
use crate::wire::Door;

/// A node that answers is alive. Restarting one that is only not ready would not help.
pub(super) fn health(door: &Door, needs_readiness: bool) -> Response {
    let reason = match door.draining.is_cancelled() {
        true => Some("the node is shutting down".into()),
        false => door
            .engine
            .check_ready()
            .err()
            .map(|error| error.to_string()),
    };
    let status = if needs_readiness && reason.is_some() {
        StatusCode::SERVICE_UNAVAILABLE
    } else {
        StatusCode::OK
    };
    respond(
        status,
        JSON,
        format!(
            "{}\n",
            serde_json::json!({ "live": true, "ready": reason.is_none(), "reason": reason })
        ),
    )
}

pub(super) fn metrics(door: &Door) -> Response {
    let (mut metrics, mut text) = (door.engine.metrics(), String::new());
    if let Some((resident_bytes, file_count)) = machine::usage() {
        metrics.push(Metric::of(
            "process_resident_memory_bytes",
            "Resident memory.",
            resident_bytes,
        ));
        metrics.push(Metric::of(
            "process_open_fds",
            "Open files and sockets.",
            file_count as u64,
        ));
    }
    for Metric {
        name,
        help,
        samples,
    } in metrics
    {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        for (label, value) in samples {
            let escaped = |own: String| {
                own.replace('\\', "\\\\")
                    .replace('"', "\\\"")
                    .replace('\n', "\\n")
            };
            let label = label
                .map(|(label, own)| format!("{{{label}=\"{}\"}}", escaped(own)))
                .unwrap_or_default();
            text += &format!("{name}{label} {value}\n");
        }
    }
    respond(
        StatusCode::OK,
        "text/plain; version=0.0.4; charset=utf-8",
        text,
    )
}
