//! Opens a session for a client that has proved who it is.

use std::net::SocketAddr;
use std::sync::Arc;

use covey_planner::bind::Home;
use covey_planner::rights::{Rights, Versions};
use covey_planner::settings::{self, Settings};
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::datetime::now_micros;
use covey_storage::catalog::{Catalog, Object, Parameter, Privilege};
use covey_storage::ids::ObjectId;

use super::Session;
use crate::backend::{Activity, TransactionStatus};
use crate::context::SessionState;
use crate::engine::Engine;

/// An administrator can get in when others cannot.
const RESERVED_SESSIONS: usize = 5;

pub struct Login {
    pub role: Arc<Object>,
    pub database: String,
    pub settings: Vec<(String, String)>,
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub is_encrypted: bool,
    /// If so, its queries are left out of `query_requests`, where they would soon be all that there is.
    pub is_monitor: bool,
}

impl Login {
    /// `others` are the users of the node's sessions.
    fn check_room(&self, catalog: &Catalog, is_superuser: bool, others: &[ObjectId]) -> Result<()> {
        let room = catalog.parameter(Parameter::MaxClientSessions) as usize
            + usize::from(is_superuser) * RESERVED_SESSIONS;
        let own_room = self
            .role
            .role()
            .and_then(|role| role.connection_limit)
            .filter(|_| !is_superuser);
        if others.len() >= room {
            return Err(SqlState::TOO_MANY_CONNECTIONS
                .error("sorry, too many clients already")
                .with_hint("MaxClientSessions sets the limit for each node."));
        } else if own_room.is_some_and(|room| {
            others.iter().filter(|&&user| user == self.role.id).count() >= room as usize
        }) {
            bail!(
                TOO_MANY_CONNECTIONS,
                "too many connections for role \"{}\"",
                self.role.name
            );
        }
        Ok(())
    }
}

impl Session {
    /// `catalog` is the newest.
    pub fn new(engine: Arc<Engine>, catalog: &Catalog, login: Login) -> Result<Self> {
        let (objects, name) = (catalog.objects(), &login.database);
        let Some(role) = login.role.role().filter(|role| role.logs_in) else {
            bail!(
                INVALID_AUTHORIZATION_SPECIFICATION,
                "role \"{}\" is not permitted to log in",
                login.role.name
            );
        };
        let Some(database) = objects.named(ObjectId::ROOT, name) else {
            let error =
                SqlState::INVALID_CATALOG_NAME.error(format!("database \"{name}\" does not exist"));
            return Err(error.with_hint(format!("Connect to {}.", catalog.database().name)));
        };
        let temporary_schema = engine.storage.ids.object();
        let home = Home {
            database: database.id,
            database_name: name.clone(),
            temporary_schema,
            temporary_name: format!("pg_temp_{temporary_schema}"),
            login: login.role.clone(),
        };
        let versions = Versions::only(objects);
        Rights::new(versions.clone(), database.id, Some(login.role.id))
            .check(&[Privilege::Connect], database.id)?;

        let mut settings = Settings::of_user(&login.role.name, catalog);
        if let Some(pool) = role.resource_pool.and_then(|pool| objects.get(pool)) {
            settings.set(settings::RESOURCE_POOL, &pool.name)?;
        }
        // A stored setting may name a role that has gone, which must not lock the user out.
        for (name, value) in role
            .settings
            .iter()
            .filter(|(name, _)| !settings::is_transaction_mode(name))
        {
            let mut changed = settings.clone();
            if changed.set(name, value).is_ok() && home.users(&versions, &changed).is_ok() {
                settings = changed;
            }
        }
        (login.settings.iter())
            .filter(|(name, _)| !settings::is_transaction_mode(name))
            .try_for_each(|(name, value)| settings.set(name, value))?;
        settings.note_superuser(home.users(&versions, &settings)?[1].is_superuser());

        let now = now_micros();
        let activity = Activity {
            pid: 0,
            user: login.role.id,
            database: database.id,
            application: String::new(),
            client: login.client,
            server: login.server,
            is_encrypted: login.is_encrypted,
            connected_micros: now,
            transaction_micros: None,
            statement_micros: None,
            changed_micros: now,
            status: Some(TransactionStatus::Idle),
            statement: String::new(),
        };
        let backend = engine
            .backends
            .add(engine.storage.node, activity, |others| {
                login.check_room(catalog, role.is_superuser, others)
            })?;
        let chooses_pool = login
            .settings
            .iter()
            .any(|(name, _)| settings::RESOURCE_POOL.eq_ignore_ascii_case(name));
        let state = SessionState::new(engine, home, backend, settings);
        let mut session = Self {
            state,
            is_monitor: login.is_monitor,
        };
        if chooses_pool {
            session.state.chosen_pool()?;
            session.state.transaction = None;
        }
        Ok(session)
    }
}
