//! Finds out whether a client is the user that it says it is.

use std::sync::Arc;

use covey_sql::error::{Error, SqlState};
use covey_storage::catalog::{Catalog, Object, Password, SUPERUSER};
use covey_storage::ids::ObjectId;
use covey_storage::log::CommitLog;
use pgwire::api::auth::sasl::scram::{
    SCRAM_ITERATIONS, ScramSecret, ScramServerAuth, gen_salted_password,
};
use pgwire::messages::startup::Authentication;
use sha2::{Digest, Sha256};

use super::socket::{Result, Socket, protocol_violation};
use super::{ConnectionInfo, Server};

const SCRAM: &str = "SCRAM-SHA-256";
/// With channel binding, the client's proof also covers the TLS certificate.
const SCRAM_WITH_CHANNEL_BINDING: &str = "SCRAM-SHA-256-PLUS";
const SALT_BYTES: usize = 16;

fn password_of(role: &Object) -> Option<&Password> {
    role.role()?.password.as_ref()
}

pub(crate) fn superuser_has_password(catalog: &Catalog) -> bool {
    let superuser = catalog.objects().get(ObjectId::SUPERUSER);
    superuser.is_some_and(|role| password_of(role).is_some())
}

/// Whether `hashed` was made from this text.
pub(crate) fn matches_password(text: &str, hashed: &Password) -> bool {
    let iterations = hashed.iterations as usize;
    let salted = gen_salted_password(text, &hashed.salt, iterations);
    let secret =
        ScramSecret::verifier_from_salted_password(hashed.salt.clone(), salted, iterations);
    matches!(secret, ScramSecret::Verifier { stored_key, .. } if stored_key == hashed.stored_key)
}

/// Makes a password that nothing matches. Its salt is the same at each try, so that it does not
/// show that there is no such user.
fn decoy_password(catalog: &Catalog, user: &str) -> Password {
    let salt = Sha256::new()
        .chain_update(user)
        .chain_update(catalog.database().cluster_key)
        .chain_update("salt")
        .finalize();
    Password {
        iterations: SCRAM_ITERATIONS as u32,
        salt: salt[..SALT_BYTES].into(),
        stored_key: rand::random(),
        server_key: rand::random(),
    }
}

/// The catalog that a log-in is checked against.
pub(super) struct LoginCatalog {
    pub(super) catalog: Arc<Catalog>,
    /// The log, if it is damaged. Commits past the damage may have changed the user, so the session
    /// must run nothing.
    pub(super) damaged_log: Option<Arc<CommitLog>>,
}

impl LoginCatalog {
    async fn read(server: &Server, info: ConnectionInfo) -> Result<Self, Error> {
        match server.log.latest().await {
            Ok(catalog) => Ok(Self {
                catalog,
                damaged_log: None,
            }),
            // A new session meets the damage as an older one does, in the error of each statement.
            Err(covey_storage::Error::Damaged { .. }) if !info.is_console => Ok(Self {
                catalog: server.log.cached(),
                damaged_log: Some(server.log.clone()),
            }),
            Err(error) => Err(error.into()),
        }
    }

    fn role(&self, user: &str) -> Option<Arc<Object>> {
        self.catalog.objects().named(ObjectId::ROLES, user).cloned()
    }
}

/// Authenticates a client. Gives the user's role, and the catalog that has it.
pub(super) async fn authenticate(
    socket: &mut Socket,
    server: &Server,
    user: &str,
    info: ConnectionInfo,
) -> Result<(Arc<Object>, LoginCatalog)> {
    let before = LoginCatalog::read(server, info).await?;
    let password = match before.role(user) {
        Some(role) => match password_of(&role) {
            Some(password) => password.clone(),
            None if info.is_loopback => return Ok((role, before)),
            None => decoy_password(&before.catalog, user),
        },
        None if info.is_loopback && !superuser_has_password(&before.catalog) => {
            let error = SqlState::INVALID_AUTHORIZATION_SPECIFICATION
                .error(format!("role \"{user}\" does not exist"))
                .with_hint(format!("Connect as {SUPERUSER}."));
            return Err(error.into());
        }
        None => decoy_password(&before.catalog, user),
    };
    // A slow client must not keep an old catalog alive.
    drop(before);
    let certificate_pem = match &server.tls {
        Some(tls) if info.is_encrypted && !info.is_console => Some(&tls.certificate_pem[..]),
        _ => None,
    };
    let final_message = run_scram(socket, &password, certificate_pem).await?;

    // The password may have changed while the client was working out its proof.
    let after = LoginCatalog::read(server, info).await?;
    match (after.role(user), final_message) {
        (Some(role), Some(final_message)) if has_valid_password(&role, &password) => {
            socket.send(Authentication::SASLFinal(final_message.into()));
            Ok((role, after))
        }
        _ => {
            tracing::warn!("password authentication failed for user {user:.63?}");
            let message = format!("password authentication failed for user \"{user}\"");
            Err(SqlState::INVALID_PASSWORD.error(message).into())
        }
    }
}

/// Whether this is the role's password, and has not expired.
fn has_valid_password(role: &Object, password: &Password) -> bool {
    let now_micros = covey_storage::system_clock()();
    let expiry_micros = role.role().and_then(|role| role.valid_until_micros);
    password_of(role) == Some(password) && expiry_micros.is_none_or(|expiry| now_micros < expiry)
}

/// Runs the SCRAM exchange. Gives the server's last message, which is not sent yet, or `None` if
/// the client's proof is wrong.
async fn run_scram(
    socket: &mut Socket,
    password: &Password,
    certificate_pem: Option<&[u8]>,
) -> Result<Option<String>> {
    let mut scram = ScramServerAuth::new();
    let mut mechanisms = Vec::new();
    // Some kinds of certificate name no hash to bind with.
    if let Some(certificate_pem) = certificate_pem
        && scram.configure_certificate(certificate_pem).is_ok()
    {
        mechanisms.push(SCRAM_WITH_CHANNEL_BINDING.to_owned());
    }
    mechanisms.push(SCRAM.to_owned());
    socket.send(Authentication::SASL(mechanisms.clone()));

    let malformed = || protocol_violation("malformed SCRAM message");
    let response = socket.receive_sasl_response().await?;
    let first_message = mechanisms
        .iter()
        .find_map(|mechanism| client_first_message(&response, mechanism))
        .ok_or_else(malformed)?;
    let secret = ScramSecret::Verifier {
        salt: password.salt.clone(),
        iterations: password.iterations as usize,
        stored_key: password.stored_key.into(),
        server_key: password.server_key.into(),
    };
    let (challenge, awaiting_proof) = scram
        .on_client_first_message_with_secret(first_message, secret)
        .map_err(|_| malformed())?;
    socket.send(Authentication::SASLContinue(challenge.into()));

    let proof = socket.receive_sasl_response().await?;
    Ok(awaiting_proof.on_client_final_message(&proof).ok())
}

/// Gives the message within the client's first response, if that chooses this mechanism. The
/// response has the mechanism's name, a zero byte, the message's length and the message.
fn client_first_message<'a>(response: &'a [u8], mechanism: &str) -> Option<&'a [u8]> {
    response
        .strip_prefix(mechanism.as_bytes())?
        .strip_prefix(&[0])?
        .get(size_of::<i32>()..)
}
