//! The console: a page, and the one call through which it reads the system tables and acts.
//!
//! Each call logs in over the wire protocol, as any client does, with what the user typed into the
//! page. There is no cookie or other credential that a browser adds by itself, so another site has
//! nothing to borrow.

mod call;
mod files;
mod guard;
mod statements;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde::Serialize;

use super::reply;
use crate::wire::Server;

const MAX_CALL_BYTES: usize = 16 << 10;

pub(super) fn router() -> Router<Arc<Server>> {
    let call = post(call::answer).layer(DefaultBodyLimit::max(MAX_CALL_BYTES));
    files::router().route("/console", call)
}

/// The answer to a call of which nothing is run.
#[derive(Serialize)]
struct Refusal {
    #[serde(skip)]
    status: StatusCode,
    error: String,
}

impl Refusal {
    fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            error: message.into(),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        reply::json(self.status, &self)
    }
}
