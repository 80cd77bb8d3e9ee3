//! The database, the temporary schema and the user that a session logged in with.

use std::sync::Arc;

use covey_sql::error::{Result, SqlState};
use covey_storage::catalog::Object;
use covey_storage::ids::ObjectId;

use crate::rights::{Rights, Versions, denied, no_such_role};
use crate::settings::Settings;

/// Where a session's names are looked for.
#[derive(Clone)]
pub struct Home {
    pub database: ObjectId,
    pub database_name: String,
    /// The schema is made when it is first needed.
    pub temporary_schema: ObjectId,
    pub temporary_name: String,
    /// The role that logged in, as it was then.
    pub login: Arc<Object>,
}

impl Home {
    /// The session's user, and the current one. It is checked each time that the settings may name them.
    pub fn users(&self, versions: &Versions, settings: &Settings) -> Result<[Rights; 2]> {
        let Versions { seen, newest, .. } = versions;
        newest
            .get(self.login.id)
            .ok_or_else(|| no_such_role(&self.login.name))?;
        let named = |name: &str| {
            let role = seen
                .named(ObjectId::ROLES, name)
                .or(newest.named(ObjectId::ROLES, name));
            role.map(|role| role.id).ok_or_else(|| {
                SqlState::INVALID_PARAMETER_VALUE.error(no_such_role(name).to_string())
            })
        };
        let mut user = Rights::new(versions.clone(), self.database, Some(self.login.id));
        if settings.session_user() != self.login.name {
            user.check_superuser("set session authorization")?;
            user = user.of(Some(named(settings.session_user())?));
        }
        match settings
            .role()
            .map(|name| named(name).map(|role| (name, role)))
            .transpose()?
        {
            None => Ok([user.clone(), user]),
            Some((_, role)) if user.may_become(role) => Ok([user.clone(), user.of(Some(role))]),
            Some((name, _)) => Err(denied(format!("permission denied to set role \"{name}\""))),
        }
    }
}
