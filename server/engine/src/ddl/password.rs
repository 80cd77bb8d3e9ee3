use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use covey_sql::error::{Error, Result};
use covey_storage::catalog::Password;

/// Hashes a password, unless the client has. An empty one is none.
pub fn hashed_password(text: &str) -> Result<Option<Password>> {
    if text
        .strip_prefix("md5")
        .is_some_and(|digest| digest.len() == 32 && hex::decode(digest).is_ok())
    {
        return Err(Error::unsupported("an MD5 password")
            .with_hint("Give the password, or its SCRAM-SHA-256 form."));
    }
    let hash = || parse(&postgres_protocol::password::scram_sha_256(text.as_bytes()));
    Ok(if text.is_empty() {
        None
    } else {
        parse(text).or_else(hash)
    })
}

/// `SCRAM-SHA-256$iterations:salt$stored key:server key`.
fn parse(text: &str) -> Option<Password> {
    let [iterations, salt, stored_key, server_key] = text
        .strip_prefix("SCRAM-SHA-256$")?
        .splitn(4, [':', '$'])
        .collect::<Vec<_>>()
        .try_into()
        .ok()?;
    let bytes = |text| BASE64_STANDARD.decode(text).ok();
    Some(Password {
        iterations: iterations.parse().ok().filter(|&count| count > 0)?,
        salt: bytes(salt)?,
        stored_key: bytes(stored_key)?.try_into().ok()?,
        server_key: bytes(server_key)?.try_into().ok()?,
    })
}
