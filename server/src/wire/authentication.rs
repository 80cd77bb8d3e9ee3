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
use super::{Approach, Door};

const PLAIN: &str = "SCRAM-SHA-256";
/// The proof is also bound to the TLS certificate.
const BOUND: &str = "SCRAM-SHA-256-PLUS";

fn password_of(role: &Object) -> Option<&Password> {
    role.role()?.password.as_ref()
}

pub(crate) fn superuser_has_password(catalog: &Catalog) -> bool {
    catalog
        .objects()
        .get(ObjectId::SUPERUSER)
        .is_some_and(|role| password_of(role).is_some())
}

/// Whether `hashed` was made from this text.
pub(crate) fn is_password(text: &str, hashed: &Password) -> bool {
    let iterations = hashed.iterations as usize;
    let salted = gen_salted_password(text, &hashed.salt, iterations);
    let secret =
        ScramSecret::verifier_from_salted_password(hashed.salt.clone(), salted, iterations);
    matches!(secret, ScramSecret::Verifier { stored_key, .. } if stored_key == hashed.stored_key)
}

/// One that nothing matches. Its salt is the same at each try, so that it does not show that there is no such user.
fn decoy(catalog: &Catalog, user: &str) -> Password {
    let salt = Sha256::new()
        .chain_update(user)
        .chain_update(catalog.database().cluster_key)
        .chain_update("salt")
        .finalize();
    Password {
        iterations: SCRAM_ITERATIONS as u32,
        salt: salt[..16].into(),
        stored_key: rand::random(),
        server_key: rand::random(),
    }
}

/// The catalog that a log-in is checked against.
pub(super) struct LoginCatalog {
    pub(super) catalog: Arc<Catalog>,
    /// The log, if it is damaged. Commits past the damage may have changed the user, so the session must run nothing.
    pub(super) damaged_log: Option<Arc<CommitLog>>,
}

impl LoginCatalog {
    async fn read(door: &Door, approach: Approach) -> Result<Self> {
        match door.log.latest().await {
            Ok(catalog) => Ok(Self {
                catalog,
                damaged_log: None,
            }),
            // A new session then meets the damage as an older one does, in the error of each statement.
            Err(covey_storage::Error::Damaged { .. }) if !approach.is_console => Ok(Self {
                catalog: door.log.cached(),
                damaged_log: Some(door.log.clone()),
            }),
            Err(error) => Err(Error::from(error).into()),
        }
    }
}

/// Gives the user's role, and the catalog that has it.
pub(super) async fn authenticate(
    socket: &mut Socket,
    door: &Door,
    user: &str,
    approach: Approach,
) -> Result<(Arc<Object>, LoginCatalog)> {
    let before = LoginCatalog::read(door, approach).await?;
    let catalog = &before.catalog;
    let role = catalog.objects().named(ObjectId::ROLES, user).cloned();
    let password = match (role.as_deref().and_then(password_of), &role) {
        (Some(password), _) => password.clone(),
        (None, Some(role)) if approach.is_loopback => return Ok((role.clone(), before)),
        (None, None) if approach.is_loopback && !superuser_has_password(catalog) => {
            let error = SqlState::INVALID_AUTHORIZATION_SPECIFICATION
                .error(format!("role \"{user}\" does not exist"));
            return Err(error.with_hint(format!("Connect as {SUPERUSER}.")).into());
        }
        (None, _) => decoy(catalog, user),
    };
    drop(before);
    let certificate = door
        .tls
        .as_ref()
        .filter(|_| approach.is_encrypted && !approach.is_console)
        .map(|tls| &tls.certificate[..]);
    let signature = exchange(socket, &password, certificate).await?;

    // The password may have changed while the client thought.
    let after = LoginCatalog::read(door, approach).await?;
    let now = covey_storage::system_clock()();
    let is_current = |role: &&Arc<Object>| {
        password_of(role) == Some(&password)
            && role
                .role()
                .and_then(|role| role.valid_until_micros)
                .is_none_or(|end| now < end)
    };
    let Some((role, signature)) = after
        .catalog
        .objects()
        .named(ObjectId::ROLES, user)
        .filter(is_current)
        .cloned()
        .zip(signature)
    else {
        tracing::warn!("password authentication failed for user {user:.63?}");
        return Err(SqlState::INVALID_PASSWORD
            .error(format!(
                "password authentication failed for user \"{user}\""
            ))
            .into());
    };
    socket.send(Authentication::SASLFinal(signature.into()));
    Ok((role, after))
}

/// Gives the server's last message, or `None` if the client's proof is wrong.
async fn exchange(
    socket: &mut Socket,
    password: &Password,
    certificate: Option<&[u8]>,
) -> Result<Option<String>> {
    let mut scram = ScramServerAuth::new();
    // Some kinds of certificate name no hash to bind with.
    let binds =
        certificate.is_some_and(|certificate| scram.configure_certificate(certificate).is_ok());
    let offered = [BOUND, PLAIN].map(String::from)[usize::from(!binds)..].to_vec();
    socket.send(Authentication::SASL(offered.clone()));

    let malformed = || protocol_violation("malformed SCRAM message");
    let reply = socket.exchange_secret().await?;
    let after = |name: &String| {
        reply
            .strip_prefix(name.as_bytes())?
            .strip_prefix(&[0])?
            .get(size_of::<i32>()..)
    };
    let secret = ScramSecret::Verifier {
        salt: password.salt.clone(),
        iterations: password.iterations as usize,
        stored_key: password.stored_key.into(),
        server_key: password.server_key.into(),
    };
    let first = offered.iter().find_map(after).ok_or_else(malformed)?;
    let (challenge, waiting) = scram
        .on_client_first_message_with_secret(first, secret)
        .map_err(|_| malformed())?;
    socket.send(Authentication::SASLContinue(challenge.into()));
    Ok(waiting
        .on_client_final_message(&socket.exchange_secret().await?)
        .ok())
}
