//! One client's state, and the running of its statements.

mod admission;
mod backend;
mod configure;
mod copy;
mod cursor;
mod define;
mod design;
mod elasticity;
mod login;
mod manage;
mod outcome;
mod past;
mod prepared;
mod requests;
mod run;
mod statements;
mod steps;
mod temporary;
mod time_zones;
mod transaction;
mod write;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use admission::Admission;
pub(crate) use backend::{Activity, Backend, Backends, Signal};
pub use copy::CopyIn;
use covey_exec::trace::RequestId;
use covey_planner::bind::{Binder, Context, Home, Parameters, Secrets};
use covey_planner::place::{Team, check_safe};
use covey_planner::settings::Settings;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::syntax::Statement;
use covey_sql::types::datetime::{ZoneRules, now_micros};
use covey_sql::types::{Style, Value};
use covey_storage::ids::Epoch;
use datafusion::execution::memory_pool::MemoryConsumer;
pub(crate) use define::{automatic_name, made_name};
pub use login::Login;
pub use outcome::{Description, Notice, Outcome, RowStream, Tag};
pub use prepared::Prepared;
pub(crate) use requests::{QueryContext, RequestLog, Requested};
pub(crate) use run::Runner;
use tokio_util::sync::CancellationToken;
use transaction::Transaction;
pub use transaction::TransactionStatus;

use crate::cluster::Participation;
pub use crate::copy::{Chunk, CopyOut};
use crate::draws::Draws;
use crate::engine::Engine;
use crate::introspection::SessionEnvironment;
use crate::pg_catalog::Viewpoint;

pub struct Session {
    engine: Arc<Engine>,
    home: Home,
    backend: Arc<Backend>,
    /// As the client gave them when it connected. `RESET` goes back to these.
    initial_settings: Settings,
    settings: Settings,
    participation: Participation,
    transaction: Option<Transaction>,
    /// The statement reads tables as they were when this closed.
    epoch: Epoch,
    /// The time by which a query of the past chose that epoch, unless it gave its number.
    past_micros: Option<i64>,
    /// That of a prepared statement's literals.
    literal_style: Option<Style>,
    /// Those of the statement's query.
    secrets: Secrets,
    draws: Arc<Draws>,
    notices: Vec<Notice>,
    /// Of cursors.
    declared_count: u64,
    is_in_batch: bool,
    /// The statement's entry in `query_requests`.
    request: Option<RequestId>,
    /// How many plans the statement has run.
    plan_count: Arc<AtomicUsize>,
    admission: Admission,
    is_monitor: bool,
}

impl Session {
    /// The process id and the secret with which its client can cancel a statement.
    pub fn key(&self) -> (i32, i32) {
        (self.backend.pid, self.backend.secret)
    }

    /// It is cancelled when the session is told to end.
    pub fn termination(&self) -> CancellationToken {
        self.backend.terminated.clone()
    }

    /// Starts a statement, and gives what cancels it. A request that came before it does not touch it.
    /// `is_in_batch` says that its message has others, with which it makes a transaction block.
    pub fn begin_statement(
        &mut self,
        statement: Option<&Statement>,
        is_in_batch: bool,
    ) -> CancellationToken {
        let (now, token) = (now_micros(), CancellationToken::new());
        let (started, text) = (
            self.transaction().started_micros,
            statement.map(|statement| backend::shown(&statement.source)),
        );
        (*self.backend.statement.lock(), self.is_in_batch) = (token.clone(), is_in_batch);
        statement
            .into_iter()
            .for_each(|statement| self.begin_request(statement, now));
        self.admission.begin_statement();
        let mut activity = self.backend.activity.lock();
        (activity.status, activity.changed_micros) = (None, now);
        (activity.transaction_micros, activity.statement_micros) = (Some(started), Some(now));
        text.into_iter().for_each(|text| activity.statement = text);
        token
    }

    /// Call it before waiting for the client. Gives how long that may take.
    pub fn rest(&mut self) -> Option<Duration> {
        self.end_request(None);
        let (status, mut activity) = (self.transaction_status(), self.backend.activity.lock());
        (activity.status, activity.changed_micros) = (Some(status), now_micros());
        activity
            .transaction_micros
            .take_if(|_| status == TransactionStatus::Idle);
        activity.application = self.settings.value("application_name");
        let is_idle = status == TransactionStatus::Idle;
        self.settings.duration(if is_idle {
            "idle_session_timeout"
        } else {
            "idle_in_transaction_session_timeout"
        })
    }

    /// The settings that a client must be kept told of.
    pub fn reported_settings(&self) -> Vec<(&'static str, String)> {
        self.settings.all(true).collect()
    }

    /// How the session reads and writes values now.
    pub fn style(&self) -> Style {
        let started = self
            .transaction
            .as_ref()
            .map(|transaction| transaction.started_micros);
        self.settings
            .style(started.unwrap_or_else(now_micros), self.zone_rules())
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        self.settings.duration("statement_timeout")
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    fn notify(&mut self, message: String) {
        self.notify_with(SqlState::SUCCESSFUL_COMPLETION.error(message));
    }

    fn notify_with(&mut self, report: Error) {
        if self.settings.wants_notices() {
            self.notices.push(Notice {
                is_warning: false,
                report,
            });
        }
    }

    fn warn(&mut self, report: Error) {
        if self.settings.value("client_min_messages") != "error" {
            self.notices.push(Notice {
                is_warning: true,
                report,
            });
        }
    }

    fn environment(&self) -> SessionEnvironment {
        SessionEnvironment {
            engine: self.engine.clone(),
            backend: self.backend.clone(),
            draws: self.draws.clone(),
        }
    }

    fn viewpoint(&mut self) -> Result<Viewpoint> {
        let environment = self.environment();
        self.with_context(|context| Ok(Viewpoint::new(environment, context)))
    }

    /// For looking up names in what the statement sees.
    fn with_context<T>(&mut self, use_context: impl FnOnce(Context) -> Result<T>) -> Result<T> {
        let (catalog, style, rights) = (self.catalog()?, &self.style(), &self.rights()?);
        let (settings, home, is_past) = (&self.settings, &self.home, self.epoch != Epoch::LAST);
        let environment = &self.environment();
        use_context(Context {
            catalog: &catalog,
            settings,
            home,
            rights,
            environment,
            epoch: self.epoch,
            is_past,
            style,
            literal_style: self.literal_style.as_ref().unwrap_or(style),
        })
    }

    /// Binds something that is about to run.
    fn bind<T>(
        &mut self,
        parameters: &[Value],
        bind: impl FnOnce(&mut Binder) -> Result<T>,
    ) -> Result<T> {
        let (bound, reads) = self.with_context(|context| {
            let mut binder = Binder::new(context, Parameters::Given(parameters));
            Ok((bind(&mut binder)?, binder.into_reads()))
        })?;
        self.secrets.has_forbidden |= reads.secrets.has_forbidden;
        self.secrets.has_sequence |= reads.secrets.has_sequence;
        if !reads.all.is_empty() {
            check_safe(&self.engine.cluster())?;
        }
        if self.epoch != Epoch::LAST {
            return self.check_history(&reads).map(|()| bound);
        } else if !reads.locked.is_empty() {
            self.check_writable("SELECT FOR UPDATE")?;
        }
        let (guarded, work) = (
            if self.settings.is_serializable() {
                reads.all
            } else {
                reads.locked
            },
            self.work()?,
        );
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
            &self.participation.nodes,
            self.settings.forces_distribution(),
        );
        let participation = self.participation.clone();
        let (pool, request, plan_count) =
            (self.running_pool(), self.request, self.plan_count.clone());
        let zone_rules = ZoneRules::of(&catalog)?;
        let kept =
            Arc::new(MemoryConsumer::new("Steps").register(&engine.workload.memory(pool, request)));
        Ok(Runner {
            engine,
            catalog,
            zone_rules,
            held,
            epoch: self.epoch,
            participation,
            team,
            request,
            plan_count,
            pool,
            kept,
            secrets: self.secrets,
        })
    }
}
