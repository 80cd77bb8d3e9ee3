//! What one statement may use of its session.
//!
//! DDL, DML, projection upkeep and administration are plain functions that borrow a
//! [`StatementContext`]. Through it they look up names, run queries and stage changes. They can
//! also run a whole statement from inside their own, but they do not see the connection.

mod admission;
mod environment;
mod outcome;
mod past;
mod rollback;
mod snapshot;
mod state;
mod transaction;

use std::sync::Arc;

use covey_planner::bind::{Binder, Context, Home, Parameters, Reads, SensitiveReads, is_temporary};
use covey_planner::place::{Team, check_safe};
use covey_planner::plan::Costs;
use covey_planner::rights::{Rights, Users};
use covey_planner::settings::Settings;
use covey_sql::ast::Statement;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::datetime::ZoneRules;
use covey_sql::types::{Style, Value};
use covey_storage::Storage;
use covey_storage::catalog::{Catalog, Change, Table};
use covey_storage::ids::ObjectId;
use covey_storage::transaction::Transaction as Work;
use datafusion::execution::memory_pool::MemoryConsumer;
use futures::future::BoxFuture;

pub(crate) use self::admission::{Queue, no_such_pool};
pub(crate) use self::outcome::text_columns;
pub use self::outcome::{CopyIn, Notice, Outcome, Tag};
use self::past::AsOf;
pub(crate) use self::state::SessionState;
pub(crate) use self::transaction::Transaction;
use crate::backend::TransactionStatus;
use crate::cluster::Engine;
use crate::introspection::pg_catalog::Viewpoint;
use crate::run::Runner;

/// A session, as the statements that it runs see it.
pub(crate) trait SessionHandle: Send + Sync {
    fn state(&self) -> &SessionState;

    fn state_mut(&mut self) -> &mut SessionState;

    /// Runs a statement in the open transaction, or in an implicit one.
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
    /// The moment at which the statement reads tables.
    as_of: AsOf,
    /// A prepared statement reads its literals in the style that the session had at its `PREPARE`.
    literal_style: Option<Style>,
    /// What the statement has read so far that its plans must not give away.
    secrets: SensitiveReads,
}

/// The session, and its user.
impl<'a> StatementContext<'a> {
    pub(crate) fn new(session: &'a mut dyn SessionHandle) -> Self {
        Self {
            session,
            as_of: AsOf::NOW,
            literal_style: None,
            secrets: SensitiveReads::default(),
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

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.state().engine
    }

    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.engine().storage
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

    /// Gives the rights of the session's user and of the current user.
    pub(crate) fn users(&mut self) -> Result<Users> {
        self.state_mut().users()
    }

    /// Gives the rights of the current user.
    pub(crate) fn rights(&mut self) -> Result<Rights> {
        self.state_mut().rights()
    }

    pub(crate) fn notify(&mut self, message: String) {
        self.notify_with(SqlState::SUCCESSFUL_COMPLETION.error(message));
    }

    /// Queues a notice that may have a detail or a hint.
    pub(crate) fn notify_with(&mut self, report: Error) {
        self.state_mut().notify(report);
    }

    pub(crate) fn warn(&mut self, report: Error) {
        self.state_mut().warn(report);
    }

    /// Runs a statement from inside this one, in the same transaction and with its own context.
    pub(crate) async fn execute(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Outcome> {
        self.session.execute(statement, parameters).await
    }

    /// Opens a session of the same user, for work that must outlast this transaction.
    pub(crate) fn open_session(&self, application: &str) -> Result<Box<dyn SessionHandle>> {
        self.session.open_another(application)
    }
}

/// The transaction, and the changes that the statement stages in it.
impl StatementContext<'_> {
    pub(crate) fn transaction(&mut self) -> &mut Transaction {
        self.state_mut().transaction()
    }

    pub(crate) fn transaction_status(&self) -> TransactionStatus {
        self.state().transaction_status()
    }

    /// Whether the statement is in a transaction block, or in a message that makes one.
    pub(crate) fn is_in_block(&self) -> bool {
        self.state().is_in_block()
    }

    /// Gives up the transaction, and begins another on the newest catalog.
    pub(crate) async fn restart_transaction(&mut self) -> Result<()> {
        let state = self.state_mut();
        state.forget_transaction();
        state.take_snapshot().await
    }

    /// Gives the transaction's snapshot and staged changes.
    pub(crate) fn work(&mut self) -> Result<&mut Work> {
        self.state_mut().work()
    }

    /// Gives the catalog that the statement sees, with the changes that it has staged so far.
    pub(crate) fn catalog(&mut self) -> Result<Arc<Catalog>> {
        self.state_mut().catalog()
    }

    pub(crate) fn table(&mut self, id: ObjectId) -> Result<Arc<Table>> {
        let catalog = self.catalog()?;
        let table = catalog.table(id).ok_or(covey_storage::Error::Dropped)?;
        Ok(table.clone())
    }

    pub(crate) fn new_id(&self) -> ObjectId {
        self.storage().ids.object()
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

    /// Checks that a table may be changed. A read-only transaction may change a temporary one.
    pub(crate) fn check_writable_table(&mut self, command: &str, table: &Table) -> Result<()> {
        let catalog = self.catalog()?;
        let object = catalog.objects().get(table.id);
        if object.is_some_and(|object| is_temporary(&catalog, object)) {
            return Ok(());
        }
        self.check_writable(command)
    }

    /// Makes a block's commit fail if others change the table first. The client is about to be told
    /// that the table is emptied or dropped, and rows that come after that must not be taken along.
    pub(crate) fn spare_later_rows(&mut self, table: ObjectId) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Open {
            self.work()?.depend_on(table);
        }
        Ok(())
    }
}

/// Binding and running queries.
impl StatementContext<'_> {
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
            epoch: self.as_of.epoch,
            is_past: self.as_of.is_past(),
            session_style: &style,
            literal_style: self.literal_style.as_ref().unwrap_or(&style),
        })
    }

    pub(crate) fn viewpoint(&mut self) -> Result<Viewpoint> {
        let environment = self.state().environment();
        self.with_context(|context| Ok(environment.viewpoint(context)))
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
        if self.as_of.is_past() {
            self.check_history(&reads)?;
        } else {
            self.depend_on_reads(reads)?;
        }
        Ok(bound)
    }

    /// Makes the commit fail if others change a table that the statement has locked or, in a
    /// serializable transaction, read.
    fn depend_on_reads(&mut self, reads: Reads) -> Result<()> {
        if !reads.locked.is_empty() {
            self.check_writable("SELECT FOR UPDATE")?;
        }
        let tables = if self.settings().is_serializable() {
            reads.all
        } else {
            reads.locked
        };
        let work = self.work()?;
        for table in tables {
            work.depend_on(table);
        }
        Ok(())
    }

    /// Waits for a slot in a resource pool, unless the statement has one.
    pub(crate) async fn enter_pool(&mut self, queue: Queue) -> Result<()> {
        self.state_mut().enter_pool(queue).await
    }

    /// Chooses the nodes and the memory on which the statement's queries run.
    pub(crate) fn runner(&mut self) -> Result<Runner> {
        let catalog = self.catalog()?;
        let file_hold = self.work()?.hold();
        let state = self.session.state_mut();
        let engine = state.engine.clone();
        let outlook = engine.outlook();
        state.participation.refresh(&outlook, engine.storage.node);
        let team = Team::new(
            engine.me.clone(),
            outlook.cluster.clone(),
            &state.participation.nodes,
            Costs::of(&state.settings),
        );
        let pool = state.running_pool();
        let memory = engine.workload.memory(pool, state.request());
        Ok(Runner {
            engine,
            zone_rules: ZoneRules::of(&catalog)?,
            catalog,
            file_hold,
            epoch: self.as_of.epoch,
            participation: state.participation.clone(),
            team,
            request: state.request(),
            plan_count: state.plan_count.clone(),
            pool,
            step_memory: Arc::new(MemoryConsumer::new("Steps").register(&memory)),
            secrets: self.secrets,
        })
    }
}
