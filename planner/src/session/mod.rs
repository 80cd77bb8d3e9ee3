//! One client's state, and the running of its statements.

mod outcome;
mod run;
mod settings;
mod statements;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

pub use outcome::{CopyIn, Description, Notice, Outcome, RowStream};
pub(crate) use settings::{Settings, is_utf8};
use transaction::Transaction;
pub use transaction::TransactionStatus;

use crate::cluster::Participation;
pub use crate::copy::Encoder as CopyEncoder;
use crate::engine::Engine;
use crate::error::{Result, SqlState, bail};

/// The PostgreSQL whose behaviour covey follows.
pub(crate) const SERVER_VERSION: &str = "15.0";
pub const SUPERUSER: &str = "dbadmin";

pub struct Session {
    engine: Arc<Engine>,
    database: String,
    /// As the client gave them when it connected. `RESET` goes back to these.
    initial_settings: Settings,
    settings: Settings,
    participation: Participation,
    transaction: Option<Transaction>,
    notices: Vec<Notice>,
}

impl Session {
    pub fn new(engine: Arc<Engine>, user: &str, database: &str, given_settings: &[(String, String)]) -> Result<Self> {
        let own_database = engine.log.cached().database().name.clone();
        if user != SUPERUSER {
            let error = SqlState::INVALID_AUTHORIZATION_SPECIFICATION.error(format!("role \"{user}\" does not exist"));
            return Err(error.with_hint(format!("Connect as {SUPERUSER}.")));
        }
        if database != own_database && database != "postgres" {
            let error = SqlState::INVALID_CATALOG_NAME.error(format!("database \"{database}\" does not exist"));
            return Err(error.with_hint(format!("Connect to {own_database}.")));
        }
        let mut settings = Settings::default();
        given_settings.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(Self {
            engine,
            database: database.into(),
            initial_settings: settings.clone(),
            settings,
            participation: Participation::default(),
            transaction: None,
            notices: Vec::new(),
        })
    }

    /// The settings that a client must be kept told of.
    pub fn reported_settings(&self) -> Vec<(&'static str, String)> {
        self.settings.all(true).collect()
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        self.settings.statement_timeout()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    fn notify(&mut self, message: String) {
        if self.settings.wants_notices() {
            self.notices.push(Notice { is_warning: false, report: SqlState::SUCCESSFUL_COMPLETION.error(message) });
        }
    }

    fn change_setting(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result<()> {
        let value = match (value, self.initial_settings.show(name)) {
            (Some(value), _) => value.to_owned(),
            (None, Ok((_, initial))) => initial,
            (None, Err(_)) if name.contains('.') => String::new(),
            (None, Err(_)) => bail!(UNDEFINED_OBJECT, "unrecognized configuration parameter \"{name}\""),
        };
        self.settings.set(name, &value)?;
        if is_local { Ok(()) } else { self.transaction().settings_after.set(name, &value) }
    }
}
