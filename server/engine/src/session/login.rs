//! Opens a session for a client that has proved who it is.

use std::net::SocketAddr;
use std::sync::Arc;

use covey_planner::bind::Home;
use covey_planner::rights::{Rights, Versions};
use covey_planner::settings::{RESOURCE_POOL, Settings, is_transaction_mode};
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::datetime::now_micros;
use covey_storage::catalog::{Catalog, Object, Parameter, Privilege, Role};
use covey_storage::ids::ObjectId;

use super::Session;
use super::configure::names_pool;
use crate::backend::{Activity, TransactionStatus};
use crate::cluster::Engine;
use crate::context::SessionState;

/// Superusers may exceed a node's limit by this many sessions, so that an administrator can get in
/// when others cannot.
const RESERVED_SESSIONS: usize = 5;

pub struct Login {
    pub role: Arc<Object>,
    pub database: String,
    /// The names and values of the settings that the client asks for.
    pub settings: Vec<(String, String)>,
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub is_encrypted: bool,
    /// Whether the session's queries are left out of `query_requests`, where a monitor's would soon
    /// be all that there is.
    pub is_monitor: bool,
}

impl Session {
    /// Opens a session. `catalog` must be the newest.
    pub fn new(engine: Arc<Engine>, catalog: &Catalog, login: Login) -> Result<Self> {
        let role = login.permitted_role()?;
        let home = login.home(&engine, catalog)?;
        let settings = login.initial_settings(role, &home, catalog)?;
        let activity = login.activity(home.database);
        let admit = |users: &[ObjectId]| login.check_session_limits(role, catalog, users);
        let backend = engine.backends.add(engine.storage.node, activity, admit)?;

        let mut session = Self {
            initial_settings: settings.clone(),
            state: SessionState::new(engine, home, backend, settings),
            is_monitor: login.is_monitor,
        };
        if login.settings.iter().any(|(name, _)| names_pool(name)) {
            session.state.chosen_pool()?;
            // Checking the pool has begun a transaction.
            session.state.forget_transaction();
        }
        Ok(session)
    }
}

impl Login {
    /// Gives the role's attributes, if it may log in.
    fn permitted_role(&self) -> Result<&Role> {
        match self.role.role() {
            Some(role) if role.logs_in => Ok(role),
            _ => bail!(
                INVALID_AUTHORIZATION_SPECIFICATION,
                "role \"{}\" is not permitted to log in",
                self.role.name
            ),
        }
    }

    /// Finds the database, and checks that the user may connect to it.
    fn home(&self, engine: &Engine, catalog: &Catalog) -> Result<Home> {
        let objects = catalog.objects();
        let name = &self.database;
        let Some(database) = objects.named(ObjectId::ROOT, name) else {
            return Err(SqlState::INVALID_CATALOG_NAME
                .error(format!("database \"{name}\" does not exist"))
                .with_hint(format!("Connect to {}.", catalog.database().name)));
        };
        let temporary_schema = engine.storage.ids.object();
        let rights = Rights::new(Versions::only(objects), database.id, Some(self.role.id));
        rights.check(&[Privilege::Connect], database.id)?;
        Ok(Home {
            database: database.id,
            database_name: name.clone(),
            temporary_schema,
            temporary_name: format!("pg_temp_{temporary_schema}"),
            login: self.role.clone(),
        })
    }

    /// Gives the defaults, overridden by the role's stored settings and then by the client's.
    fn initial_settings(&self, role: &Role, home: &Home, catalog: &Catalog) -> Result<Settings> {
        let objects = catalog.objects();
        let versions = Versions::only(objects);
        let mut settings = Settings::of_user(&self.role.name, catalog);
        if let Some(pool) = role.resource_pool.and_then(|pool| objects.get(pool)) {
            settings.set(RESOURCE_POOL, &pool.name)?;
        }
        for (name, value) in &role.settings {
            if is_transaction_mode(name) {
                continue;
            }
            // A stored setting may name a role that has gone, which must not lock the user out.
            let mut changed = settings.clone();
            if changed.set(name, value).is_ok() && home.users(&versions, &changed).is_ok() {
                settings = changed;
            }
        }
        for (name, value) in &self.settings {
            if !is_transaction_mode(name) {
                settings.set(name, value)?;
            }
        }
        let current_user = home.users(&versions, &settings)?.current;
        settings.note_superuser(current_user.is_superuser());
        Ok(settings)
    }

    /// Gives the new session's activity, which gets its process id when it is registered.
    fn activity(&self, database: ObjectId) -> Activity {
        let now = now_micros();
        Activity {
            pid: 0,
            user: self.role.id,
            database,
            application: String::new(),
            client: self.client,
            server: self.server,
            is_encrypted: self.is_encrypted,
            connected_micros: now,
            transaction_micros: None,
            statement_micros: None,
            changed_micros: now,
            status: Some(TransactionStatus::Idle),
            statement: String::new(),
        }
    }

    /// Checks that there is room for one more session. `users` has the user of each session that
    /// the node has.
    fn check_session_limits(
        &self,
        role: &Role,
        catalog: &Catalog,
        users: &[ObjectId],
    ) -> Result<()> {
        let mut max_sessions = catalog.parameter(Parameter::MaxClientSessions) as usize;
        if role.is_superuser {
            max_sessions += RESERVED_SESSIONS;
        }
        if users.len() >= max_sessions {
            return Err(SqlState::TOO_MANY_CONNECTIONS
                .error("sorry, too many clients already")
                .with_hint("MaxClientSessions sets the limit for each node."));
        }
        if !role.is_superuser
            && let Some(limit) = role.connection_limit
            && users.iter().filter(|&&user| user == self.role.id).count() >= limit as usize
        {
            bail!(
                TOO_MANY_CONNECTIONS,
                "too many connections for role \"{}\"",
                self.role.name
            );
        }
        Ok(())
    }
}
