//! What a connection keeps from one statement to the next.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use covey_exec::trace::RequestId;
use covey_planner::bind::Home;
use covey_planner::rights::{Rights, Users, Versions};
use covey_planner::settings::Settings;
use covey_sql::error::{Error, Result};
use covey_sql::types::Style;
use covey_sql::types::datetime::{ZoneRules, now_micros};
use tokio_util::sync::CancellationToken;

use super::admission::Admission;
use super::environment::SessionEnvironment;
use super::{Notice, Transaction};
use crate::backend::{Backend, Draws, TransactionStatus};
use crate::cluster::{Engine, Participation};

pub(crate) struct SessionState {
    pub(crate) engine: Arc<Engine>,
    pub(crate) home: Home,
    pub(crate) backend: Arc<Backend>,
    pub(crate) settings: Settings,
    pub(super) participation: Participation,
    pub(super) transaction: Option<Transaction>,
    pub(super) draws: Arc<Draws>,
    /// How many cursors the session has declared.
    pub(super) cursor_count: u64,
    /// How many plans the statement has run.
    pub(super) plan_count: Arc<AtomicUsize>,
    pub(super) admission: Admission,
    /// The notices that the client has not been sent yet.
    notices: Vec<Notice>,
    /// Whether the statement came in one message with others.
    is_in_batch: bool,
    /// The statement's entry in `query_requests`.
    request: Option<RequestId>,
}

impl SessionState {
    pub(crate) fn new(
        engine: Arc<Engine>,
        home: Home,
        backend: Arc<Backend>,
        settings: Settings,
    ) -> Self {
        let draws = Draws::new(engine.storage.clone());
        Self {
            engine,
            home,
            backend,
            settings,
            participation: Participation::default(),
            transaction: None,
            draws,
            cursor_count: 0,
            plan_count: Arc::default(),
            admission: Admission::default(),
            notices: Vec::new(),
            is_in_batch: false,
            request: None,
        }
    }

    /// Shows other sessions that a statement has begun, and gives the token that cancels it.
    /// A request to cancel that came earlier does not touch it.
    pub(crate) fn begin_activity(&mut self, text: Option<String>) -> CancellationToken {
        let now = now_micros();
        let cancelled = CancellationToken::new();
        *self.backend.statement.lock() = cancelled.clone();
        self.admission.begin_statement();
        let transaction_micros = self.transaction().started_micros();

        let mut activity = self.backend.activity.lock();
        activity.status = None;
        activity.changed_micros = now;
        activity.transaction_micros = Some(transaction_micros);
        activity.statement_micros = Some(now);
        if let Some(text) = text {
            activity.statement = text;
        }
        cancelled
    }

    /// Shows other sessions that this one waits for its client.
    pub(crate) fn end_activity(&self) {
        let status = self.transaction_status();
        let mut activity = self.backend.activity.lock();
        activity.status = Some(status);
        activity.changed_micros = now_micros();
        if status == TransactionStatus::Idle {
            activity.transaction_micros = None;
        }
        activity.application = self.settings.value("application_name");
    }

    /// Counts the plans that run from here on towards this entry of `query_requests`.
    pub(crate) fn begin_request(&mut self, id: RequestId) {
        self.plan_count = Arc::default();
        self.request = Some(id);
    }

    pub(crate) fn request(&self) -> Option<RequestId> {
        self.request
    }

    pub(crate) fn take_request(&mut self) -> Option<RequestId> {
        self.request.take()
    }

    pub(crate) fn set_in_batch(&mut self, is_in_batch: bool) {
        self.is_in_batch = is_in_batch;
    }

    /// Whether the statement is in a transaction block, or in a message that makes one.
    pub(crate) fn is_in_block(&self) -> bool {
        self.transaction_status() != TransactionStatus::Idle || self.is_in_batch
    }

    /// Counts a new cursor, and gives how many the session had declared before it.
    pub(crate) fn next_cursor_number(&mut self) -> u64 {
        let number = self.cursor_count;
        self.cursor_count += 1;
        number
    }

    /// Forgets the values that `currval` and `lastval` would give.
    pub(crate) fn forget_draws(&self) {
        self.draws.forget();
    }

    /// Gives the rights of the session's user and of the current user.
    pub(super) fn users(&mut self) -> Result<Users> {
        let mut versions = Versions::only(self.engine.storage.log.cached().objects());
        if let Some(work) = self.transaction().work() {
            versions.snapshot = work.snapshot().objects().clone();
            versions.seen = work.view().objects().clone();
        }
        self.home.users(&versions, &self.settings)
    }

    /// Gives the rights of the current user.
    pub(crate) fn rights(&mut self) -> Result<Rights> {
        Ok(self.users()?.current)
    }

    pub(super) fn environment(&self) -> SessionEnvironment {
        SessionEnvironment {
            engine: self.engine.clone(),
            backend: self.backend.clone(),
            draws: self.draws.clone(),
        }
    }

    /// Gives the style in which the session reads and writes values.
    pub(crate) fn style(&self) -> Style {
        let started_micros = match &self.transaction {
            Some(transaction) => transaction.started_micros(),
            None => now_micros(),
        };
        self.settings.style(started_micros, self.zone_rules())
    }

    /// Gives the snapshot's time zone rules, since those agree with what its projections hold.
    fn zone_rules(&self) -> ZoneRules {
        let rules = match self.open_work() {
            Some(work) => ZoneRules::of(work.view()),
            None => ZoneRules::of(&self.engine.storage.log.cached()),
        };
        // Rules that cannot be unpacked fail the statement when it starts to run.
        rules.unwrap_or(ZoneRules::BUNDLED)
    }

    pub(super) fn notify(&mut self, report: Error) {
        if self.settings.wants_notices() {
            self.notices.push(Notice {
                is_warning: false,
                report,
            });
        }
    }

    pub(crate) fn warn(&mut self, report: Error) {
        if self.settings.value("client_min_messages") != "error" {
            self.notices.push(Notice {
                is_warning: true,
                report,
            });
        }
    }

    pub(crate) fn notice_count(&self) -> usize {
        self.notices.len()
    }

    /// Keeps only the first `count` notices. A statement that runs again gives its notices again.
    pub(crate) fn truncate_notices(&mut self, count: usize) {
        self.notices.truncate(count);
    }

    pub(crate) fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }
}
