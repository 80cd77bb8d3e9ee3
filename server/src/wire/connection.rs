//! One client's loop: read a message, act on it, and answer.

use std::collections::HashMap;
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use covey_engine::Session;
use covey_engine::session::{Interrupt, Outcome, Run, TransactionStatus, termination};
use covey_sql::error::{Error, SqlState};
use covey_storage::log::CommitLog;
use futures::FutureExt;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::response::{self, CommandComplete, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus, SecretKey};
use tokio_util::sync::CancellationToken;

use super::decode::message_type::{FUNCTION_CALL, QUERY, SYNC, TERMINATE};
use super::extended::Portal;
use super::rows::{Cursor, describe_rows};
use super::socket::{Failure, Received, Result, Socket, protocol_violation};

pub(super) struct Connection {
    pub(super) socket: Socket,
    pub(super) session: Session,
    /// The open portals, by name. The unnamed portal's name is empty.
    pub(super) portals: HashMap<String, Portal>,
    /// The name and value of each setting that the client is kept told of, as it was last told.
    reported_settings: Vec<(&'static str, String)>,
    /// The log, if it was damaged when the client logged in.
    damaged_log: Option<Arc<CommitLog>>,
    /// How long the client may take over its next message, if that follows a ReadyForQuery.
    idle_timeout: Option<Duration>,
    /// Whether the client has been told that it is outside a transaction, and has sent nothing
    /// since.
    is_between_transactions: bool,
}

/// How far a statement has come.
pub(super) enum Progress {
    Reading(Box<Cursor>),
    Done { command_tag: String },
}

impl Connection {
    pub(super) fn new(
        mut socket: Socket,
        session: Session,
        damaged_log: Option<Arc<CommitLog>>,
    ) -> Self {
        socket.terminated = session.termination();
        Self {
            socket,
            session,
            portals: HashMap::new(),
            reported_settings: Vec::new(),
            damaged_log,
            idle_timeout: None,
            is_between_transactions: true,
        }
    }

    /// Serves a client that has logged in, until its connection ends.
    pub(super) async fn serve(mut self, draining: CancellationToken) -> io::Result<()> {
        let key = self.session.cancel_key();
        self.socket.send(Authentication::Ok);
        self.socket
            .send(BackendKeyData::new(key.pid, SecretKey::I32(key.secret)));
        self.send_ready().await?;
        match self.serve_messages(&draining).await {
            Ok(()) => Ok(()),
            Err(Failure::Statement(error) | Failure::Fatal(error)) => {
                self.socket.end_with(&error).await
            }
            Err(Failure::Gone(error)) => Err(error),
        }
    }

    /// Returns when the client says goodbye, or with a failure that ends the connection.
    async fn serve_messages(&mut self, draining: &CancellationToken) -> Result<()> {
        let terminated = self.session.termination();
        // After an error in the extended protocol, everything up to the next Sync is ignored.
        let mut is_skipping = false;
        loop {
            let Received { kind, message } = self.next_message(&terminated, draining).await?;
            if kind == TERMINATE {
                return Ok(());
            }
            if is_skipping && kind != SYNC {
                continue;
            }
            self.is_between_transactions = false;
            let outcome = match message {
                Ok(message) => self.act_without_panic(message).await,
                Err(error) => Err(error.into()),
            };
            let ends_exchange = matches!(kind, QUERY | SYNC | FUNCTION_CALL);
            is_skipping = outcome.is_err() && !ends_exchange;
            match outcome {
                Ok(()) => self.socket.flush_if_full().await?,
                Err(Failure::Statement(_)) if terminated.is_cancelled() => {
                    return Err(Failure::Fatal(termination()));
                }
                Err(Failure::Statement(error)) => self.report(&error).await?,
                Err(failure) => return Err(failure),
            }
            if ends_exchange {
                self.send_ready().await?;
            }
        }
    }

    /// Waits for the client's next message, unless the session must end first.
    async fn next_message(
        &mut self,
        terminated: &CancellationToken,
        draining: &CancellationToken,
    ) -> Result<Received> {
        let is_between_transactions = self.is_between_transactions;
        let error = tokio::select! {
            biased;
            () = terminated.cancelled() => termination(),
            () = draining.cancelled(), if is_between_transactions => termination(),
            received = self.socket.receive() => return received,
            () = sleep_if_set(self.idle_timeout.take()) => idle_too_long(is_between_transactions),
        };
        Err(Failure::Fatal(error))
    }

    /// Acts on a message. A panic fails only the statement.
    async fn act_without_panic(&mut self, message: Frontend) -> Result<()> {
        match AssertUnwindSafe(self.act_on(message)).catch_unwind().await {
            Ok(outcome) => outcome,
            Err(panic) => Err(Error::from_panic(panic).into()),
        }
    }

    async fn act_on(&mut self, message: Frontend) -> Result<()> {
        if let Some(log) = &self.damaged_log
            && matches!(message, Frontend::Query(_) | Frontend::Parse(_))
        {
            return Err(refusal_after_damage(log).await);
        }
        match message {
            Frontend::Query(query) => self.simple_query(&query.query).await,
            Frontend::Parse(parse) => self.parse(parse).await,
            Frontend::Bind(bind) => self.bind(bind),
            Frontend::Describe(describe) => self.describe(describe),
            Frontend::Execute(execute) => self.execute(execute).await,
            Frontend::Close(close) => self.close(close),
            Frontend::Flush(_) => Ok(self.socket.flush().await?),
            Frontend::Sync(_) => self.end_implicit().await,
            // These are what is left of a COPY that has failed.
            Frontend::CopyData(_) | Frontend::CopyDone(_) | Frontend::CopyFail(_) => Ok(()),
            _ => Err(Failure::Fatal(protocol_violation("unexpected message"))),
        }
    }

    async fn report(&mut self, error: &Error) -> io::Result<()> {
        self.session.fail(error);
        self.send_notices();
        self.socket.send_error("ERROR", error);
        self.socket.flush().await
    }

    fn send_notices(&mut self) {
        for notice in self.session.take_notices() {
            let severity = if notice.is_warning {
                "WARNING"
            } else {
                "NOTICE"
            };
            self.socket.send_notice(severity, &notice.report);
        }
    }

    /// Tells the client that it may send its next query.
    async fn send_ready(&mut self) -> io::Result<()> {
        self.send_changed_settings();
        let status = match self.session.transaction_status() {
            TransactionStatus::Idle => response::TransactionStatus::Idle,
            TransactionStatus::Open => response::TransactionStatus::Transaction,
            TransactionStatus::Failed => response::TransactionStatus::Error,
        };
        self.is_between_transactions = status == response::TransactionStatus::Idle;
        if self.is_between_transactions {
            self.portals.clear();
        }
        self.socket.send(ReadyForQuery::new(status));
        self.idle_timeout = self.session.become_idle();
        self.socket.flush().await
    }

    fn send_changed_settings(&mut self) {
        let settings = self.session.reported_settings();
        for setting in &settings {
            if !self.reported_settings.contains(setting) {
                let (name, value) = setting.clone();
                self.socket.send(ParameterStatus::new(name.into(), value));
            }
        }
        self.reported_settings = settings;
    }

    /// Runs the statements of one message, which are one transaction unless they say otherwise.
    async fn simple_query(&mut self, sql: &str) -> Result<()> {
        self.session.deallocate("");
        self.portals.remove("");
        let statements = covey_sql::parser::parse(sql)?;
        if statements.is_empty() {
            self.socket.send(EmptyQueryResponse::new());
        }
        let is_in_batch = statements.len() > 1;
        for (position, statement) in statements.iter().enumerate() {
            let is_last = position + 1 == statements.len();
            let interrupt = self.session.begin_statement(Some(statement), is_in_batch);
            let run = Run {
                statement,
                parameters: &[],
                expected_columns: None,
                is_last,
            };
            let command_tag = match self.start(run, &interrupt).await? {
                Progress::Done { command_tag } => command_tag,
                Progress::Reading(cursor) => self.send_whole_result(cursor, &interrupt).await?,
            };
            self.session.end_statement()?;
            // The last tag tells the client that all is done, so the commit comes first.
            if is_last {
                self.end_implicit().await?;
            }
            self.socket.send(CommandComplete::new(command_tag));
        }
        self.end_implicit().await
    }

    /// Describes a result and sends all its rows. Gives the command tag.
    async fn send_whole_result(
        &mut self,
        mut cursor: Box<Cursor>,
        interrupt: &Interrupt,
    ) -> Result<String> {
        let format_codes = cursor.default_format_codes();
        self.socket
            .send(describe_rows(&cursor.columns, format_codes));
        let command_tag = cursor
            .send_rows(&mut self.socket, interrupt, format_codes, None)
            .await?;
        Ok(command_tag.unwrap_or_default())
    }

    async fn end_implicit(&mut self) -> Result<()> {
        self.session.end_implicit(&mut self.socket).await
    }

    /// Runs a statement up to its first rows, or to its end if it has none.
    pub(super) async fn start(&mut self, run: Run<'_>, interrupt: &Interrupt) -> Result<Progress> {
        if run.statement.ends_transaction() {
            self.portals.clear();
        }
        let outcome = self.session.run(run, interrupt, &mut self.socket).await?;
        self.send_notices();
        let command_tag = match outcome {
            Outcome::Rows { columns, rows, tag } => {
                let cursor = Cursor::new(columns, rows, tag, self.session.style());
                return Ok(Progress::Reading(Box::new(cursor)));
            }
            Outcome::Done(command_tag) => command_tag,
            Outcome::CopyIn(copy) => {
                let row_count = self.copy_in(*copy, interrupt).await?;
                self.send_notices();
                format!("COPY {row_count}")
            }
            Outcome::CopyOut(copy) => {
                let row_count = self.copy_out(*copy, interrupt).await?;
                format!("COPY {row_count}")
            }
        };
        Ok(Progress::Done { command_tag })
    }
}

/// Gives the reason why a session that began while the log was damaged cannot run a statement.
async fn refusal_after_damage(log: &Arc<CommitLog>) -> Failure {
    if let Err(error) = log.latest().await {
        return Failure::Statement(error.into());
    }
    // The entries that have come back may have changed the user's password or rights.
    let error = SqlState::ADMIN_SHUTDOWN
        .error("terminating connection that began while the log was damaged")
        .with_hint("The log has been mended. Connect again.");
    Failure::Fatal(error)
}

/// Sleeps for the duration, or for ever if there is none.
async fn sleep_if_set(duration: Option<Duration>) {
    match duration {
        Some(duration) => tokio::time::sleep(duration).await,
        None => std::future::pending().await,
    }
}

fn idle_too_long(is_between_transactions: bool) -> Error {
    if is_between_transactions {
        SqlState::IDLE_SESSION_TIMEOUT.error("terminating connection due to idle-session timeout")
    } else {
        SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT
            .error("terminating connection due to idle-in-transaction timeout")
    }
}
