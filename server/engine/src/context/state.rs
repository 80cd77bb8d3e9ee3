//! What a connection keeps from one statement to the next.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use covey_exec::trace::RequestId;
use covey_planner::bind::Home;
use covey_planner::rights::{Rights, Versions};
use covey_planner::settings::Settings;
use covey_sql::error::{Error, Result};
use covey_sql::types::Style;
use covey_sql::types::datetime::{ZoneRules, now_micros};
use tokio_util::sync::CancellationToken;

use super::Notice;
use super::admission::Admission;
use super::transaction::Transaction;
use crate::backend::{Backend, Draws};
use crate::cluster::Participation;
use crate::engine::Engine;
use crate::introspection::SessionEnvironment;

pub(crate) struct SessionState {
    pub(crate) engine: Arc<Engine>,
    pub(crate) home: Home,
    pub(crate) backend: Arc<Backend>,
    /// The settings that the client connected with. `RESET` goes back to these.
    pub(crate) initial_settings: Settings,
    pub(crate) settings: Settings,
    pub(super) participation: Participation,
    pub(crate) transaction: Option<Transaction>,
    pub(crate) draws: Arc<Draws>,
    pub(crate) notices: Vec<Notice>,
    /// How many cursors the session has declared.
    pub(crate) declared_count: u64,
    /// Whether the statement came in one message with others.
    pub(crate) is_in_batch: bool,
    /// The statement's entry in `query_requests`.
    pub(crate) request: Option<RequestId>,
    /// How many plans the statement has run.
    pub(crate) plan_count: Arc<AtomicUsize>,
    pub(super) admission: Admission,
}

impl SessionState {
    pub(crate) fn new(
        engine: Arc<Engine>,
        home: Home,
        backend: Arc<Backend>,
        settings: Settings,
    ) -> Self {
        Self {
            home,
            backend,
            initial_settings: settings.clone(),
            settings,
            participation: Participation::default(),
            transaction: None,
            draws: Draws::new(engine.storage.clone()),
            notices: Vec::new(),
            declared_count: 0,
            is_in_batch: false,
            request: None,
            plan_count: Arc::default(),
            admission: Admission::default(),
            engine,
        }
    }

    /// Shows other sessions that a statement has begun, and gives the token that cancels it.
    /// A request to cancel that came earlier does not touch it.
    pub(crate) fn begin_activity(&mut self, text: Option<String>) -> CancellationToken {
        let now = now_micros();
        let cancelled = CancellationToken::new();
        *self.backend.statement.lock() = cancelled.clone();
        self.admission.begin_statement();
        let transaction_micros = self.transaction().started_micros;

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

    /// Gives the rights of the session's user, and then those of the current user.
    pub(crate) fn users(&mut self) -> Result<[Rights; 2]> {
        let mut versions = Versions::only(self.engine.storage.log.cached().objects());
        if let Some(work) = &self.transaction().work {
            versions.snapshot = work.snapshot().objects().clone();
            versions.seen = work.view().objects().clone();
        }
        self.home.users(&versions, &self.settings)
    }

    pub(crate) fn rights(&mut self) -> Result<Rights> {
        let [_, current] = self.users()?;
        Ok(current)
    }

    pub(super) fn environment(&self) -> SessionEnvironment {
        SessionEnvironment {
            engine: self.engine.clone(),
            backend: self.backend.clone(),
            draws: self.draws.clone(),
        }
    }

    /// How the session reads and writes values now.
    pub(crate) fn style(&self) -> Style {
        let started = self
            .transaction
            .as_ref()
            .map(|transaction| transaction.started_micros);
        self.settings
            .style(started.unwrap_or_else(now_micros), self.zone_rules())
    }

    pub(crate) fn notify_with(&mut self, report: Error) {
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

    /// Those of the snapshot, so that they agree with what its projections hold.
    pub(crate) fn zone_rules(&self) -> ZoneRules {
        let rules = match self
            .transaction
            .as_ref()
            .and_then(|transaction| transaction.work.as_ref())
        {
            Some(work) => ZoneRules::of(work.view()),
            None => ZoneRules::of(&self.engine.storage.log.cached()),
        };
        // Rules that cannot be unpacked fail the statement when it starts to run.
        rules.unwrap_or(ZoneRules::BUNDLED)
    }
}
