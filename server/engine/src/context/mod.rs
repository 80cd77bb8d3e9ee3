//! What one statement may use of its session.
//!
//! DDL, DML, projection upkeep and administration are plain functions that borrow a
//! [`StatementContext`]. Through it they look up names, run queries and stage changes. They can
//! also run a whole statement from inside their own, but they do not see the connection.

mod admission;
mod outcome;
mod past;
mod state;
mod transaction;

use std::sync::Arc;

pub(crate) use admission::no_such_pool;
use covey_planner::bind::{Binder, Context, Home, Parameters, Secrets, is_temporary};
use covey_planner::place::{Team, check_safe};
use covey_planner::rights::Rights;
use covey_planner::settings::Settings;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::syntax::Statement;
use covey_sql::types::datetime::ZoneRules;
use covey_sql::types::{Style, Value};
use covey_storage::catalog::{Catalog, Change, Table};
use covey_storage::ids::{Epoch, ObjectId};
use covey_storage::transaction::Transaction as Work;
use datafusion::execution::memory_pool::MemoryConsumer;
use futures::future::BoxFuture;
pub(crate) use outcome::text_columns;
pub use outcome::{CopyIn, Notice, Outcome, Tag};
pub(crate) use state::SessionState;
pub(crate) use transaction::{Mark, Transaction};

use crate::backend::TransactionStatus;
use crate::engine::Engine;
use crate::pg_catalog::Viewpoint;
use crate::run::Runner;

/// A session, as the statements that it runs see it.
pub(crate) trait SessionHandle: Send + Sync {
    fn state(&self) -> &SessionState;

    fn state_mut(&mut self) -> &mut SessionState;

    fn execute<'a>(
        &'a mut self,
        statement: &'a Statement,
        parameters: &'a [Value],
    ) -> BoxFuture<'a, Result<Outcome>>;

    /// Commits the transaction, unless a `BEGIN` opened it.
    fn commit_implicit(&mut self) -> BoxFuture<'_, Result<()>>;

    /// Opens another session of the same user, which has transactions of its own.
    fn open_another(&self, application: &str) -> Result<Box<dyn SessionHandle>>;
}

pub(crate) struct StatementContext<'a> {
    session: &'a mut dyn SessionHandle,
    /// The statement reads tables as they were when this epoch closed.
    epoch: Epoch,
    /// The time by which a query of the past chose its epoch, unless it gave the epoch's number.
    past_micros: Option<i64>,
    /// A prepared statement reads its literals in the style that the session had at its `PREPARE`.
    literal_style: Option<Style>,
    secrets: Secrets,
}

impl<'a> StatementContext<'a> {
    pub(crate) fn new(session: &'a mut dyn SessionHandle) -> Self {
        Self {
            session,
            epoch: Epoch::LAST,
            past_micros: None,
            literal_style: None,
            secrets: Secrets::default(),
        }
    }

    pub(crate) fn with_literal_style(self, literal_style: Option<Style>) -> Self {
        Self {
            literal_style,
            ..self
        }
    }

    fn state(&self) -> &SessionState {
        self.session.state()
    }

    fn state_mut(&mut self) -> &mut SessionState {
        self.session.state_mut()
    }

    /// Runs a statement from inside this one, in the same transaction and with a context of its own.
    pub(crate) async fn execute(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Outcome> {
        self.session.execute(statement, parameters).await
    }

    /// Opens a session of the same user, for work that commits whatever becomes of this transaction.
    pub(crate) fn open_session(&self, application: &str) -> Result<Box<dyn SessionHandle>> {
        self.session.open_another(application)
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.state().engine
    }

    pub(crate) fn home(&self) -> &Home {
        &self.state().home
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.state().settings
    }

    pub(crate) fn style(&self) -> Style {
        self.state().style()
    }

    /// Gives the rights of the session's user, and then those of the current user.
    pub(crate) fn users(&mut self) -> Result<[Rights; 2]> {
        self.state_mut().users()
    }

    pub(crate) fn rights(&mut self) -> Result<Rights> {
        self.state_mut().rights()
    }

    pub(crate) fn notify(&mut self, message: String) {
        self.notify_with(SqlState::SUCCESSFUL_COMPLETION.error(message));
    }

    pub(crate) fn notify_with(&mut self, report: Error) {
        self.state_mut().notify_with(report);
    }

    pub(crate) fn warn(&mut self, report: Error) {
        self.state_mut().warn(report);
    }

    /// Waits for a slot in the session's resource pool, unless the statement has one.
    pub(crate) async fn enter_pool(&mut self, reads_only_system: bool) -> Result<()> {
        self.state_mut().enter_pool(reads_only_system).await
    }

    pub(crate) fn transaction_status(&self) -> TransactionStatus {
        self.state().transaction_status()
    }

    pub(crate) fn is_in_block(&self) -> bool {
        self.state().is_in_block()
    }

    pub(crate) fn transaction(&mut self) -> &mut Transaction {
        self.state_mut().transaction()
    }

    /// Gives up the transaction, and begins another on the newest catalog.
    pub(crate) async fn restart_transaction(&mut self) -> Result<()> {
        self.state_mut().transaction = None;
        self.state_mut().take_snapshot().await
    }

    pub(crate) fn work(&mut self) -> Result<&mut Work> {
        self.state_mut().work()
    }

    /// Gives the catalog that the statement sees, with the changes that it has staged so far.
    pub(crate) fn catalog(&mut self) -> Result<Arc<Catalog>> {
        self.state_mut().catalog()
    }

    pub(crate) fn stage(&mut self, change: Change) -> Result<()> {
        self.state_mut().stage(change)
    }

    pub(crate) fn check_writable(&self, command: &str) -> Result<()> {
        if self.settings().is_read_only() {
            bail!(
                READ_ONLY_SQL_TRANSACTION,
                "cannot execute {command} in a read-only transaction"
            );
        }
        Ok(())
    }

    pub(crate) fn check_writable_table(&mut self, command: &str, table: &Table) -> Result<()> {
        let catalog = self.catalog()?;
        if catalog
            .objects()
            .get(table.id)
            .is_some_and(|object| is_temporary(&catalog, object))
        {
            Ok(())
        } else {
            self.check_writable(command)
        }
    }

    /// Rows that others add once the client has been told that a table is emptied or dropped must not be taken along.
    pub(crate) fn spare_later_rows(&mut self, table: ObjectId) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Open {
            self.work()?.depend_on(table);
        }
        Ok(())
    }

    pub(crate) fn new_id(&self) -> ObjectId {
        self.engine().storage.ids.object()
    }

    pub(crate) fn table(&mut self, id: ObjectId) -> Result<Arc<Table>> {
        Ok(self
            .catalog()?
            .table(id)
            .ok_or(covey_storage::Error::Dropped)?
            .clone())
    }

    /// Lends the binder's context, for looking up names in what the statement sees.
    pub(crate) fn with_context<T>(
        &mut self,
        use_context: impl FnOnce(Context) -> Result<T>,
    ) -> Result<T> {
        let catalog = self.catalog()?;
        let rights = self.rights()?;
        let style = self.style();
        use_context(Context {
            catalog: &catalog,
            settings: self.settings(),
            home: self.home(),
            rights: &rights,
            environment: &self.state().environment(),
            epoch: self.epoch,
            is_past: self.epoch != Epoch::LAST,
            style: &style,
            literal_style: self.literal_style.as_ref().unwrap_or(&style),
        })
    }

    pub(crate) fn viewpoint(&mut self) -> Result<Viewpoint> {
        let environment = self.state().environment();
        self.with_context(|context| Ok(Viewpoint::new(environment, context)))
    }

    /// Binds something that is about to run, and records what it reads in the transaction.
    pub(crate) fn bind<T>(
        &mut self,
        parameters: &[Value],
        bind: impl FnOnce(&mut Binder) -> Result<T>,
    ) -> Result<T> {
        let (bound, reads) = self.with_context(|context| {
            let mut binder = Binder::new(context, Parameters::Given(parameters));
            let bound = bind(&mut binder)?;
            Ok((bound, binder.into_reads()))
        })?;
        self.secrets.has_forbidden |= reads.secrets.has_forbidden;
        self.secrets.has_sequence |= reads.secrets.has_sequence;
        if !reads.all.is_empty() {
            check_safe(&self.engine().cluster())?;
        }
        if self.epoch != Epoch::LAST {
            self.check_history(&reads)?;
            return Ok(bound);
        }
        if !reads.locked.is_empty() {
            self.check_writable("SELECT FOR UPDATE")?;
        }
        let guarded = if self.settings().is_serializable() {
            reads.all
        } else {
            reads.locked
        };
        let work = self.work()?;
        for table in guarded {
            work.depend_on(table);
        }
        Ok(bound)
    }

    /// Chooses the nodes and the memory on which the statement's queries run.
    pub(crate) fn runner(&mut self) -> Result<Runner> {
        let catalog = self.catalog()?;
        let held = self.work()?.hold();
        let state = self.session.state_mut();
        let engine = state.engine.clone();
        let outlook = engine.outlook();
        state.participation.refresh(&outlook, engine.storage.node);
        let team = Team::new(
            engine.me.clone(),
            outlook.cluster.clone(),
            &state.participation.nodes,
            state.settings.forces_distribution(),
        );
        let pool = state.running_pool();
        let memory = engine.workload.memory(pool, state.request);
        Ok(Runner {
            engine,
            zone_rules: ZoneRules::of(&catalog)?,
            catalog,
            held,
            epoch: self.epoch,
            participation: state.participation.clone(),
            team,
            request: state.request,
            plan_count: state.plan_count.clone(),
            pool,
            kept: Arc::new(MemoryConsumer::new("Steps").register(&memory)),
            secrets: self.secrets,
        })
    }
}
