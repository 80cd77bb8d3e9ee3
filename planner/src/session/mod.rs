//! One client's state, and the running of its statements.

mod copy;
mod define;
mod elasticity;
mod manage;
mod outcome;
mod past;
mod run;
mod settings;
mod statements;
mod steps;
mod temporary;
mod transaction;
mod write;

use std::sync::Arc;
use std::time::Duration;

pub use copy::CopyIn;
use covey_storage::ids::{Epoch, ObjectId};
pub(crate) use manage::parameter_named;
pub use outcome::{Description, Notice, Outcome, RowStream};
use run::Runner;
pub(crate) use settings::{Settings, is_utf8};
use transaction::Transaction;
pub use transaction::TransactionStatus;

use crate::bind::{Binder, Context, Home, Parameters};
use crate::cluster::{Participation, Team, check_safe};
pub use crate::copy::Encoder as CopyEncoder;
use crate::engine::Engine;
use crate::error::{Error, Result, SqlState, bail};
use crate::functions::sequence::Draws;
use crate::types::{Style, Value};

/// The PostgreSQL whose behaviour covey follows.
pub(crate) const SERVER_VERSION: &str = "15.0";
pub const SUPERUSER: &str = "dbadmin";

pub struct Session {
    engine: Arc<Engine>,
    home: Home,
    /// As the client gave them when it connected. `RESET` goes back to these.
    initial_settings: Settings,
    settings: Settings,
    participation: Participation,
    transaction: Option<Transaction>,
    /// The statement reads tables as they were when this closed.
    epoch: Epoch,
    draws: Arc<Draws>,
    notices: Vec<Notice>,
}

impl Session {
    pub async fn new(
        engine: Arc<Engine>,
        user: &str,
        database: &str,
        given_settings: &[(String, String)],
    ) -> Result<Self> {
        let catalog = engine.storage.log.latest().await?;
        if user != SUPERUSER {
            let error = SqlState::INVALID_AUTHORIZATION_SPECIFICATION.error(format!("role \"{user}\" does not exist"));
            return Err(error.with_hint(format!("Connect as {SUPERUSER}.")));
        }
        let Some(found) = catalog.objects().named(ObjectId::ROOT, database) else {
            let error = SqlState::INVALID_CATALOG_NAME.error(format!("database \"{database}\" does not exist"));
            return Err(error.with_hint(format!("Connect to {}.", catalog.database().name)));
        };
        let mut settings = Settings::default();
        let mut lasting = given_settings.iter().filter(|(name, _)| !settings::is_transaction_mode(name));
        lasting.try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(Self {
            home: Home {
                database: found.id,
                database_name: database.into(),
                temporary_schema: engine.storage.ids.object(),
            },
            initial_settings: settings.clone(),
            settings,
            participation: Participation::default(),
            transaction: None,
            epoch: Epoch::LAST,
            draws: Draws::new(engine.storage.clone()),
            notices: Vec::new(),
            engine,
        })
    }

    /// The settings that a client must be kept told of.
    pub fn reported_settings(&self) -> Vec<(&'static str, String)> {
        self.settings.all(true).collect()
    }

    /// How the session reads and writes values now.
    pub fn style(&self) -> Style {
        let started = self.transaction.as_ref().map(|transaction| transaction.started_micros);
        self.settings.style(started.unwrap_or_else(|| chrono::Utc::now().timestamp_micros()))
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        self.settings.statement_timeout()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    fn notify(&mut self, message: String) {
        self.notify_with(SqlState::SUCCESSFUL_COMPLETION.error(message));
    }

    fn notify_with(&mut self, report: Error) {
        if self.settings.wants_notices() {
            self.notices.push(Notice { is_warning: false, report });
        }
    }

    fn warn(&mut self, report: Error) {
        self.notices.push(Notice { is_warning: true, report });
    }

    /// For looking up names in what the statement sees.
    fn with_context<T>(&mut self, use_context: impl FnOnce(Context) -> Result<T>) -> Result<T> {
        let (catalog, style) = (self.catalog()?, &self.style());
        let (settings, home, is_past) = (&self.settings, &self.home, self.epoch != Epoch::LAST);
        use_context(Context { catalog: &catalog, settings, home, draws: self.draws.number, is_past, style })
    }

    /// Binds something that is about to run.
    fn bind<T>(&mut self, parameters: &[Value], bind: impl FnOnce(&mut Binder) -> Result<T>) -> Result<T> {
        let (bound, reads) = self.with_context(|context| {
            let mut binder = Binder::new(context, Parameters::Given(parameters));
            Ok((bind(&mut binder)?, binder.reads))
        })?;
        if !reads.all.is_empty() {
            check_safe(&self.engine.cluster())?;
        }
        if self.epoch != Epoch::LAST {
            return self.check_history(&reads.all).map(|()| bound);
        } else if !reads.locked.is_empty() {
            self.check_writable("SELECT FOR UPDATE")?;
        }
        let (guarded, work) = (if self.settings.is_serializable() { reads.all } else { reads.locked }, self.work()?);
        guarded.into_iter().for_each(|table| work.depend_on(table));
        Ok(bound)
    }

    fn runner(&mut self) -> Result<Runner> {
        let (catalog, held, engine) = (self.catalog()?, self.work()?.hold(), self.engine.clone());
        let outlook = engine.outlook();
        self.participation.refresh(&outlook, engine.storage.node);
        let team = Team::new(
            engine.me.clone(),
            outlook.cluster.clone(),
            &self.participation,
            self.settings.forces_distribution(),
        );
        let participation = self.participation.clone();
        Ok(Runner { engine, catalog, held, epoch: self.epoch, database: self.home.database, participation, team })
    }

    fn change_setting(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result<()> {
        let value = match (value, self.initial_settings.show(name)) {
            (Some(value), _) => value.to_owned(),
            (None, Ok((_, initial))) => initial,
            (None, Err(_)) if name.contains('.') => String::new(),
            (None, Err(_)) => bail!(UNDEFINED_OBJECT, "unrecognized configuration parameter \"{name}\""),
        };
        let before = self.settings.clone();
        // A new default is for later transactions.
        self.settings.take_transaction_modes(&before)?;
        self.settings.set(name, &value)?;
        if self.transaction().has_snapshot() {
            self.settings.check_late_change(&before)?;
        }
        if is_local || settings::is_transaction_mode(name) {
            Ok(())
        } else {
            self.transaction().settings_after.set(name, &value)
        }
    }
}
