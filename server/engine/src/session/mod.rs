//! One client's session: its settings, its transaction, its prepared statements and its cursors.

mod client;
mod commit;
mod configure;
mod cursors;
mod describe;
mod execute;
mod interrupt;
mod login;
mod prepared;
mod requests;
mod show;
mod statements;
mod transaction;

use std::time::Duration;

use bytes::Bytes;
use covey_planner::settings::Settings;
use covey_sql::ast::Statement;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::{Style, Value};
use covey_storage::catalog::Change;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

pub use self::client::{Client, Run};
pub use self::interrupt::{Interrupt, termination};
pub use self::login::Login;
use crate::backend::shown_text;
pub use crate::backend::{CancelKey, Description, Prepared, TransactionStatus};
pub use crate::context::{CopyIn, Notice, Outcome, Tag};
use crate::context::{SessionHandle, SessionState, StatementContext};
pub use crate::copy::{Chunk, CopyOut};
use crate::dml;
pub use crate::rows::RowStream;

pub struct Session {
    state: SessionState,
    /// The settings that the client connected with. `RESET` goes back to these.
    initial_settings: Settings,
    /// Whether the session's queries are left out of `query_requests`.
    is_monitor: bool,
}

impl Session {
    /// Starts a statement, and gives what can stop it.
    /// `is_in_batch` says that its message has others, with which it makes a transaction block.
    pub fn begin_statement(
        &mut self,
        statement: Option<&Statement>,
        is_in_batch: bool,
    ) -> Interrupt {
        self.state.set_in_batch(is_in_batch);
        if let Some(statement) = statement {
            self.begin_request(statement);
        }
        let text = statement.map(|statement| shown_text(&statement.source));
        let cancelled = self.state.begin_activity(text);
        Interrupt::new(cancelled, &self.state)
    }

    /// Ends the statement as a failure, and aborts the transaction. Call it after any error.
    pub fn fail(&mut self, error: &Error) {
        self.end_request(Some(error));
        self.state.abort();
    }

    /// Makes the session idle. Call it before waiting for the client.
    /// Gives how long that wait may take, or `None` if it has no limit.
    pub fn become_idle(&mut self) -> Option<Duration> {
        self.end_request(None);
        self.state.end_activity();
        let timeout = if self.transaction_status() == TransactionStatus::Idle {
            "idle_session_timeout"
        } else {
            "idle_in_transaction_session_timeout"
        };
        self.state.settings.duration(timeout)
    }

    /// Gives the process id and the secret with which the client can cancel a statement.
    pub fn cancel_key(&self) -> CancelKey {
        CancelKey {
            pid: self.state.backend.pid,
            secret: self.state.backend.secret,
        }
    }

    /// Gives the token that is cancelled when the session is told to end.
    pub fn termination(&self) -> CancellationToken {
        self.state.backend.terminated.clone()
    }

    /// Gives the settings that a client must be kept told of.
    pub fn reported_settings(&self) -> Vec<(&'static str, String)> {
        self.state.settings.all(true).collect()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.state.take_notices()
    }

    pub fn transaction_status(&self) -> TransactionStatus {
        self.state.transaction_status()
    }

    /// Gives the style in which the session reads and writes values.
    pub fn style(&self) -> Style {
        self.state.style()
    }

    /// Starts the pool's time limit anew. Call it before a suspended portal goes on.
    pub fn resume_portal(&mut self) {
        self.state.resume_in_pool();
    }

    /// Gives up the statement's slot in its pool. Call it when a portal has sent its rows, since
    /// the client may pause before it ends the request.
    pub fn suspend_portal(&mut self) {
        self.state.leave_pool();
    }

    /// Loads the data of a `COPY … FROM STDIN`, and gives the count of rows.
    pub async fn copy_in(
        &mut self,
        copy: CopyIn,
        data: BoxStream<'_, Result<Bytes>>,
    ) -> Result<u64> {
        dml::copy::copy_in(&mut StatementContext::new(self), copy, data).await
    }

    /// Drops the session's temporary schema in the background, if it has one. If that fails, the
    /// schema goes once the node has started again.
    fn drop_temporary_schema(&self) {
        let storage = self.state.engine.storage.clone();
        let schema = self.state.home.temporary_schema;
        let catalog = storage.log.cached();
        if catalog.objects().get(schema).is_none() {
            return;
        }
        let Ok(runtime) = Handle::try_current() else {
            return;
        };
        runtime.spawn(async move {
            let change = Change::Drop(catalog.objects().subtree(schema));
            if let Err(error) = storage.commit(change).await {
                tracing::warn!("cannot drop a session's temporary tables: {error}");
            }
        });
    }
}

impl SessionHandle for Session {
    fn state(&self) -> &SessionState {
        &self.state
    }

    fn state_mut(&mut self) -> &mut SessionState {
        &mut self.state
    }

    fn execute<'a>(
        &'a mut self,
        statement: &'a Statement,
        parameters: &'a [Value],
    ) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(Session::execute(self, statement, parameters))
    }

    fn commit_implicit(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(Session::commit_implicit(self))
    }

    fn open_another(&self, application: &str) -> Result<Box<dyn SessionHandle>> {
        let activity = self.state.backend.activity.lock().clone();
        let login = Login {
            role: self.state.home.login.clone(),
            database: self.state.home.database_name.clone(),
            settings: vec![("application_name".into(), application.into())],
            client: activity.client,
            server: activity.server,
            is_encrypted: activity.is_encrypted,
            is_monitor: false,
        };
        let engine = &self.state.engine;
        let catalog = engine.storage.log.cached();
        Ok(Box::new(Session::new(engine.clone(), &catalog, login)?))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.state.request().is_some() {
            let error = SqlState::CONNECTION_FAILURE.error("the session has ended");
            self.end_request(Some(&error));
        }
        self.state.engine.backends.remove(&self.state.backend);
        self.drop_temporary_schema();
    }
}
