//! Who may use the console: only its own page, and beyond loopback only over HTTPS.

use std::net::IpAddr;

use axum::Extension;
use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::Refusal;
use crate::http::reply;
use crate::wire::ConnectionInfo;

const HTTP_PORT: u16 = 80;

/// The sender of a call that has passed the checks of this file, and may try to log in.
pub(super) struct Caller {
    pub(super) info: ConnectionInfo,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let mut info = match parts.extensions.get::<ConnectionInfo>() {
            Some(info) if !is_exposed(info) => *info,
            _ => {
                let message = "beyond loopback, the console takes a log-in only over HTTPS";
                return Err(Refusal::new(StatusCode::FORBIDDEN, message));
            }
        };
        if !is_from_own_page(&parts.headers) {
            let message = "only the console's own page may call this";
            return Err(Refusal::new(StatusCode::FORBIDDEN, message));
        }
        // Another site can point its own name at a loopback address. Its page then passes for this
        // one's, so it must not be let in without a password.
        if !has_loopback_host(&parts.headers) {
            info.is_loopback = false;
        }
        Ok(Self { info })
    }
}

/// Sends the browser to HTTPS, on the same port, rather than serve a page that asks for a password
/// which would cross a network in the clear.
pub(super) async fn redirect_if_exposed(
    Extension(info): Extension<ConnectionInfo>,
    request: Request,
    next: Next,
) -> Response {
    if !is_exposed(&info) {
        return next.run(request).await;
    }
    let authority = match host(request.headers()) {
        Some(host) => format!("{}:{}", host.host(), host.port_u16().unwrap_or(HTTP_PORT)),
        None => info.server_address.to_string(),
    };
    let location = format!("https://{authority}{}", request.uri().path());
    let mut response = reply::text(StatusCode::TEMPORARY_REDIRECT, "Use HTTPS.\n");
    if let Ok(location) = HeaderValue::try_from(location) {
        response.headers_mut().insert(header::LOCATION, location);
    }
    response
}

/// Whether what the client sends may cross a network in the clear.
fn is_exposed(info: &ConnectionInfo) -> bool {
    !info.is_loopback && !info.is_encrypted
}

/// A browser sends JSON to another site only if that site allows it, which this one never does.
/// The origin is checked besides.
fn is_from_own_page(headers: &HeaderMap) -> bool {
    if header_text(headers, header::CONTENT_TYPE) != Some(reply::JSON) {
        return false;
    }
    let Some(origin) = header_text(headers, header::ORIGIN) else {
        return true;
    };
    let origin_host = origin.split_once("://").map(|(_scheme, host)| host);
    origin_host == header_text(headers, header::HOST)
}

fn has_loopback_host(headers: &HeaderMap) -> bool {
    let Some(authority) = host(headers) else {
        return false;
    };
    let name = authority.host().trim_matches(['[', ']']);
    name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

fn host(headers: &HeaderMap) -> Option<Authority> {
    header_text(headers, header::HOST)?.parse().ok()
}

/// Gives a header's value. One that is not ASCII counts as empty, and not as absent.
fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let value = headers.get(name)?;
    Some(value.to_str().unwrap_or_default())
}
