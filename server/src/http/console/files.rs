//! The files of the console's page, which are built into the binary.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn;
use axum::routing::{MethodRouter, get};

use super::guard::redirect_if_exposed;
use crate::http::reply;
use crate::wire::Server;

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SVG: &str = "image/svg+xml";
const JS: &str = "text/javascript; charset=utf-8";

pub(super) fn router() -> Router<Arc<Server>> {
    Router::new()
        .route("/", file(HTML, include_str!("page/index.html")))
        .route("/console.css", file(CSS, include_str!("page/console.css")))
        .route("/icon.svg", file(SVG, include_str!("page/icon.svg")))
        .route("/console.js", file(JS, include_str!("page/console.js")))
        .route("/charts.js", file(JS, include_str!("page/charts.js")))
        .route("/elements.js", file(JS, include_str!("page/elements.js")))
        .route("/panels.js", file(JS, include_str!("page/panels.js")))
        .route("/plan.js", file(JS, include_str!("page/plan.js")))
}

fn file(content_type: &'static str, text: &'static str) -> MethodRouter<Arc<Server>> {
    get(move || async move { reply::content(StatusCode::OK, content_type, text) })
        .route_layer(from_fn(redirect_if_exposed))
}
