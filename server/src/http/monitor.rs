//! The pages that need no log-in: `/health`, and `/metrics` in Prometheus's text format.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use covey_engine::Metric;
use serde::Serialize;

use super::reply;
use crate::machine;
use crate::wire::Server;

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Serialize)]
struct Health {
    live: bool,
    ready: bool,
    /// Why the node is not ready.
    reason: Option<String>,
}

impl Health {
    fn of(server: &Server) -> Self {
        let reason = if server.draining.is_cancelled() {
            Some("the node is shutting down".into())
        } else {
            let error = server.engine.check_ready().err();
            error.map(|error| error.to_string())
        };
        Self {
            live: true,
            ready: reason.is_none(),
            reason,
        }
    }
}

/// A node that answers is alive. Restarting one that is only not ready would not help.
pub(super) async fn liveness(State(server): State<Arc<Server>>) -> Response {
    reply::json(StatusCode::OK, &Health::of(&server))
}

pub(super) async fn readiness(State(server): State<Arc<Server>>) -> Response {
    let health = Health::of(&server);
    let status = if health.ready {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    reply::json(status, &health)
}

pub(super) async fn metrics(State(server): State<Arc<Server>>) -> Response {
    let mut metrics = server.engine.metrics();
    if let Some(usage) = machine::process_usage() {
        metrics.push(Metric::of(
            "process_resident_memory_bytes",
            "Resident memory.",
            usage.resident_bytes,
        ));
        metrics.push(Metric::of(
            "process_open_fds",
            "Open files and sockets.",
            usage.open_file_count as u64,
        ));
    }
    let text: String = metrics.iter().map(prometheus_text).collect();
    reply::content(StatusCode::OK, PROMETHEUS_TEXT, text)
}

fn prometheus_text(metric: &Metric) -> String {
    let Metric { name, help, .. } = metric;
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    let mut text = format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
    for sample in &metric.samples {
        let label = match &sample.label {
            Some(label) => format!("{{{}=\"{}\"}}", label.name, escape_label(&label.value)),
            None => String::new(),
        };
        text += &format!("{name}{label} {}\n", sample.value);
    }
    text
}

fn escape_label(value: &str) -> String {
    value
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n")
}
