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
use futures::future::OptionFuture;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::response::{self, CommandComplete, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus, SecretKey};
use tokio_util::sync::CancellationToken;

use super::extended::Portal;
use super::rows::{Cursor, describe_rows};
use super::socket::{Failure, Result, Socket, protocol_violation};

pub(super) struct Connection {
    pub(super) socket: Socket,
    pub(super) session: Session,
    /// By name. The unnamed one's is empty.
    pub(super) portals: HashMap<String, Portal>,
    reported_settings: Vec<(&'static str, String)>,
    /// The log, if it was damaged when the client logged in.
    damaged_log: Option<Arc<CommitLog>>,
}

/// How far a statement has come.
pub(super) enum Progress {
    Reading(Box<Cursor>),
    /// Holds the command tag.
    Done(String),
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
        }
    }

    pub(super) async fn serve(mut self, draining: CancellationToken) -> io::Result<()> {
        let ((process_id, secret), terminated) = (self.session.key(), self.session.termination());
        self.socket.send(Authentication::Ok);
        self.socket
            .send(BackendKeyData::new(process_id, SecretKey::I32(secret)));
        let mut patience = self.ready().await?;
        // After an error in the extended protocol, everything up to the next Sync is ignored.
        let (mut is_skipping, mut is_at_rest) = (false, true);
        loop {
            let received = tokio::select! {
                biased;
                () = terminated.cancelled() => Err(Failure::Fatal(termination())),
                () = draining.cancelled(), if is_at_rest => Err(Failure::Fatal(termination())),
                received = self.socket.receive() => received,
                Some(()) = OptionFuture::from(patience.take().map(tokio::time::sleep)) => Err(Failure::Fatal(idle_too_long(is_at_rest))),
            };
            let (kind, outcome) = match received {
                Ok((b'X', _)) => return Ok(()),
                Ok((kind, _)) if is_skipping && kind != b'S' => continue,
                Ok((kind, Ok(message))) => {
                    let caught = AssertUnwindSafe(self.act_on(message)).catch_unwind().await;
                    (
                        kind,
                        caught.unwrap_or_else(|panic| Err(Error::from_panic(panic).into())),
                    )
                }
                Ok((kind, Err(error))) => (kind, Err(error.into())),
                Err(failure) => (0, Err(failure)),
            };
            let ends_exchange = b"QSF".contains(&kind);
            is_skipping = outcome.is_err() && !ends_exchange;
            match outcome {
                Ok(()) => self.socket.flush_if_full().await?,
                Err(Failure::Statement(_)) if terminated.is_cancelled() => {
                    return self.socket.end_with(&termination()).await;
                }
                Err(Failure::Statement(error)) => self.report(&error).await?,
                Err(Failure::Fatal(error)) => return self.socket.end_with(&error).await,
                Err(Failure::Gone(error)) => return Err(error),
            }
            if ends_exchange {
                patience = self.ready().await?;
            }
            is_at_rest =
                ends_exchange && self.session.transaction_status() == TransactionStatus::Idle;
        }
    }

    async fn act_on(&mut self, message: Frontend) -> Result<()> {
        if let (Some(log), Frontend::Query(_) | Frontend::Parse(_)) = (&self.damaged_log, &message)
        {
            log.latest().await.map_err(Error::from)?;
            // The entries that have come back may have changed the user's password or rights.
            let error = SqlState::ADMIN_SHUTDOWN
                .error("terminating connection that began while the log was damaged");
            return Err(Failure::Fatal(
                error.with_hint("The log has been mended. Connect again."),
            ));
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
            // What is left of a COPY that has failed.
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
            self.socket.send_notice(
                if notice.is_warning {
                    "WARNING"
                } else {
                    "NOTICE"
                },
                &notice.report,
            );
        }
    }

    /// Gives how long the client may now be silent.
    async fn ready(&mut self) -> io::Result<Option<Duration>> {
        let settings = self.session.reported_settings();
        for (name, value) in settings
            .iter()
            .filter(|setting| !self.reported_settings.contains(setting))
        {
            self.socket
                .send(ParameterStatus::new((*name).into(), value.clone()));
        }
        self.reported_settings = settings;
        let status = match self.session.transaction_status() {
            TransactionStatus::Idle => response::TransactionStatus::Idle,
            TransactionStatus::Open => response::TransactionStatus::Transaction,
            TransactionStatus::Failed => response::TransactionStatus::Error,
        };
        if status == response::TransactionStatus::Idle {
            self.portals.clear();
        }
        self.socket.send(ReadyForQuery::new(status));
        let patience = self.session.rest();
        self.socket.flush().await.map(|()| patience)
    }

    /// The statements of one message are one transaction, unless they say otherwise.
    async fn simple_query(&mut self, sql: &str) -> Result<()> {
        self.session.deallocate("");
        self.portals.remove("");
        let statements = covey_sql::syntax::parse(sql)?;
        if statements.is_empty() {
            self.socket.send(EmptyQueryResponse::new());
        }
        for (position, statement) in statements.iter().enumerate() {
            let interrupt = self
                .session
                .begin_statement(Some(statement), statements.len() > 1);
            let run = Run {
                statement,
                parameters: &[],
                expected_columns: None,
                is_last: position + 1 == statements.len(),
            };
            let tag = match self.start(run, &interrupt).await? {
                Progress::Done(tag) => tag,
                Progress::Reading(mut cursor) => {
                    let format_codes = cursor.own_format_codes();
                    self.socket
                        .send(describe_rows(&cursor.columns, format_codes));
                    cursor
                        .send_rows(&mut self.socket, &interrupt, format_codes, None)
                        .await?
                        .unwrap_or_default()
                }
            };
            self.session.end_statement()?;
            // The last tag tells the client that all is done, so the commit comes first.
            if position + 1 == statements.len() {
                self.end_implicit().await?;
            }
            self.socket.send(CommandComplete::new(tag));
        }
        self.end_implicit().await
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
        Ok(Progress::Done(match outcome {
            Outcome::Rows { columns, rows, tag } => {
                return Ok(Progress::Reading(Box::new(Cursor::new(
                    columns,
                    rows,
                    tag,
                    self.session.style(),
                ))));
            }
            Outcome::Done(tag) => tag,
            Outcome::CopyIn(copy) => {
                let row_count = self.copy_in(*copy, interrupt).await?;
                self.send_notices();
                format!("COPY {row_count}")
            }
            Outcome::CopyOut(copy) => format!("COPY {}", self.copy_out(*copy, interrupt).await?),
        }))
    }
}

fn idle_too_long(is_between_transactions: bool) -> Error {
    match is_between_transactions {
        true => SqlState::IDLE_SESSION_TIMEOUT
            .error("terminating connection due to idle-session timeout"),
        false => SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT
            .error("terminating connection due to idle-in-transaction timeout"),
    }
}
