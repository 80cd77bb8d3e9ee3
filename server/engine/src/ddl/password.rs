//! Turns a password into the SCRAM-SHA-256 verifier that the catalog keeps.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use covey_sql::error::{Error, Result};
use covey_storage::catalog::Password;
use itertools::Itertools;

const MD5_HEX_DIGITS: usize = 32;

/// Hashes a password, unless the client has done so. An empty text means no password.
pub fn hashed_password(text: &str) -> Result<Option<Password>> {
    if text.is_empty() {
        return Ok(None);
    }
    if is_md5_hash(text) {
        return Err(Error::unsupported("an MD5 password")
            .with_hint("Give the password, or its SCRAM-SHA-256 form."));
    }
    if let Some(password) = parse_verifier(text) {
        return Ok(Some(password));
    }
    let verifier = postgres_protocol::password::scram_sha_256(text.as_bytes());
    Ok(parse_verifier(&verifier))
}

fn is_md5_hash(text: &str) -> bool {
    text.strip_prefix("md5")
        .is_some_and(|digest| digest.len() == MD5_HEX_DIGITS && hex::decode(digest).is_ok())
}

/// Parses a text of the form `SCRAM-SHA-256$iterations:salt$stored key:server key`.
fn parse_verifier(text: &str) -> Option<Password> {
    let fields = text.strip_prefix("SCRAM-SHA-256$")?;
    let (iterations, salt, stored_key, server_key) =
        fields.splitn(4, [':', '$']).collect_tuple()?;
    let decode = |field| BASE64_STANDARD.decode(field).ok();
    Some(Password {
        iterations: iterations.parse().ok().filter(|&count| count > 0)?,
        salt: decode(salt)?,
        stored_key: decode(stored_key)?.try_into().ok()?,
        server_key: decode(server_key)?.try_into().ok()?,
    })
}
