//! The database, the temporary schema and the user that a session logged in with.

use std::sync::Arc;

use covey_sql::error::{Result, SqlState};
use covey_storage::catalog::Object;
use covey_storage::ids::ObjectId;

use crate::rights::{Rights, Users, Versions, denied, no_such_role};
use crate::settings::Settings;

/// What is fixed about a session when it logs in.
#[derive(Clone)]
pub struct Home {
    pub database: ObjectId,
    pub database_name: String,
    /// The temporary schema is made when it is first needed.
    pub temporary_schema: ObjectId,
    pub temporary_name: String,
    /// The role that logged in, as it was then.
    pub login: Arc<Object>,
}

impl Home {
    /// Gives the rights of the session's user, and those of the current user. Each call checks
    /// again that the settings may name these users.
    pub fn users(&self, versions: &Versions, settings: &Settings) -> Result<Users> {
        if versions.newest.get(self.login.id).is_none() {
            return Err(no_such_role(&self.login.name));
        }
        let mut session_user = Rights::new(versions.clone(), self.database, Some(self.login.id));
        if settings.session_user() != self.login.name {
            session_user.check_superuser("set session authorization")?;
            let role = role_in_setting(versions, settings.session_user())?;
            session_user = session_user.for_role(Some(role));
        }
        let Some(name) = settings.role() else {
            return Ok(Users {
                session: session_user.clone(),
                current: session_user,
            });
        };
        let role = role_in_setting(versions, name)?;
        if !session_user.may_become(role) {
            return Err(denied(format!("permission denied to set role \"{name}\"")));
        }
        let current_user = session_user.for_role(Some(role));
        Ok(Users {
            session: session_user,
            current: current_user,
        })
    }
}

fn role_in_setting(versions: &Versions, name: &str) -> Result<ObjectId> {
    let seen = versions.seen.named(ObjectId::ROLES, name);
    match seen.or(versions.newest.named(ObjectId::ROLES, name)) {
        Some(role) => Ok(role.id),
        None => Err(SqlState::INVALID_PARAMETER_VALUE.error(no_such_role(name).to_string())),
    }
}
