//! The web server's URLs, and the headers that every response carries.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::get;

use super::{console, monitor, reply};
use crate::wire::Server;

/// The page can load nothing from another site, run nothing that is written in it, and be framed by
/// no other.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";

/// Builds the router. Each request must bring its connection's `ConnectionInfo` as an extension.
pub(super) fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route("/health", get(monitor::readiness))
        .route("/health/ready", get(monitor::readiness))
        .route("/health/live", get(monitor::liveness))
        .route("/metrics", get(monitor::metrics))
        .merge(console::router())
        .fallback(no_route)
        .method_not_allowed_fallback(no_route)
        .layer(map_response(add_security_headers))
        .with_state(server)
}

async fn no_route(method: Method) -> Response {
    if matches!(method, Method::GET | Method::HEAD) {
        reply::text(StatusCode::NOT_FOUND, "There is no such page.\n")
    } else {
        reply::text(StatusCode::METHOD_NOT_ALLOWED, "Use GET.\n")
    }
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}
