//! One client's session: its settings, its transaction, its prepared statements and its cursors.

mod client;
mod configure;
mod cursors;
mod interrupt;
mod login;
mod prepared;
mod requests;
mod statements;
mod transaction;

use std::time::Duration;

use bytes::Bytes;
pub use client::{Client, Run};
use covey_sql::error::{Result, SqlState};
use covey_sql::syntax::Statement;
use covey_sql::types::datetime::now_micros;
use covey_sql::types::{Style, Value};
use covey_storage::catalog::Change;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
pub use interrupt::{Interrupt, termination};
pub use login::Login;
use tokio_util::sync::CancellationToken;

pub use crate::backend::{Description, Prepared, TransactionStatus};
pub use crate::context::{CopyIn, Notice, Outcome, Tag};
use crate::context::{SessionHandle, SessionState, StatementContext};
pub use crate::copy::{Chunk, CopyOut};
pub use crate::rows::RowStream;
use crate::{backend, dml};

pub struct Session {
    state: SessionState,
    /// Whether its queries are left out of `query_requests`.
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
        self.state.is_in_batch = is_in_batch;
        if let Some(statement) = statement {
            self.begin_request(statement, now_micros());
        }
        let text = statement.map(|statement| backend::shown(&statement.source));
        let cancelled = self.state.begin_activity(text);
        Interrupt::new(cancelled, &self.state)
    }

    /// The process id and the secret with which its client can cancel a statement.
    pub fn key(&self) -> (i32, i32) {
        (self.state.backend.pid, self.state.backend.secret)
    }

    /// It is cancelled when the session is told to end.
    pub fn termination(&self) -> CancellationToken {
        self.state.backend.terminated.clone()
    }

    /// Call it before waiting for the client. Gives how long that may take.
    pub fn rest(&mut self) -> Option<Duration> {
        self.end_request(None);
        let (status, mut activity) = (
            self.transaction_status(),
            self.state.backend.activity.lock(),
        );
        (activity.status, activity.changed_micros) = (Some(status), now_micros());
        activity
            .transaction_micros
            .take_if(|_| status == TransactionStatus::Idle);
        activity.application = self.state.settings.value("application_name");
        let is_idle = status == TransactionStatus::Idle;
        self.state.settings.duration(if is_idle {
            "idle_session_timeout"
        } else {
            "idle_in_transaction_session_timeout"
        })
    }

    /// The settings that a client must be kept told of.
    pub fn reported_settings(&self) -> Vec<(&'static str, String)> {
        self.state.settings.all(true).collect()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.state.notices)
    }

    pub fn transaction_status(&self) -> TransactionStatus {
        self.state.transaction_status()
    }

    /// How the session reads and writes values now.
    pub fn style(&self) -> Style {
        self.state.style()
    }

    /// Call it before a suspended portal goes on, so that its pool's time limit starts anew.
    pub fn resume_portal(&mut self) {
        self.state.resume_in_pool();
    }

    /// Call it when a portal has sent its rows, since the client may pause before it ends the request.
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
        let catalog = self.state.engine.storage.log.cached();
        Ok(Box::new(Session::new(
            self.state.engine.clone(),
            &catalog,
            login,
        )?))
    }
}

impl Drop for Session {
    /// If this fails, the schema goes once the node has started again.
    fn drop(&mut self) {
        if self.state.request.is_some() {
            self.end_request(Some(
                &SqlState::CONNECTION_FAILURE.error("the session has ended"),
            ));
        }
        self.state.engine.backends.remove(&self.state.backend);
        let (storage, schema) = (
            self.state.engine.storage.clone(),
            self.state.home.temporary_schema,
        );
        let catalog = storage.log.cached();
        if let (Some(_), Ok(runtime)) = (
            catalog.objects().get(schema),
            tokio::runtime::Handle::try_current(),
        ) {
            runtime.spawn(async move {
                if let Err(error) = storage
                    .commit(Change::Drop(catalog.objects().subtree(schema)))
                    .await
                {
                    tracing::warn!("cannot drop a session's temporary tables: {error}");
                }
            });
        }
    }
}
