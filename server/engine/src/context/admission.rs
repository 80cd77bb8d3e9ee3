//! A statement's slot in a resource pool.
//!
//! The slot is held until the client has been told that the statement is done, or that a portal is
//! suspended. So a session never waits for itself.

use std::time::Duration;

use covey_exec::workload::Ticket;
use covey_planner::settings::RESOURCE_POOL;
use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::{Catalog, Privilege};
use covey_storage::ids::ObjectId;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::SessionState;

/// The queue in which a statement waits for its slot.
#[derive(Clone, Copy)]
pub(crate) enum Queue {
    /// The queue of the session's own pool.
    Session,
    /// The queue for queries that read only system tables. They do not wait behind statements
    /// that work, and a superuser's do not wait at all.
    System,
}

#[derive(Default)]
pub(super) struct Admission {
    slot: Option<Slot>,
    /// The task that cancels `capped` when the time is up.
    cap_timer: Option<AbortOnDropHandle<()>>,
    capped: CancellationToken,
}

struct Slot {
    /// Dropping the ticket lets the next statement in.
    _ticket: Ticket,
    /// The pool whose memory and cores the statement uses.
    pool: ObjectId,
}

impl Admission {
    /// Keeps a cap that an earlier statement has reached from stopping the next.
    pub(super) fn begin_statement(&mut self) {
        if self.slot.is_none() && self.capped.is_cancelled() {
            self.capped = CancellationToken::new();
        }
    }
}

pub(crate) fn no_such_pool(name: &str) -> Error {
    SqlState::UNDEFINED_OBJECT.error(format!("resource pool \"{name}\" does not exist"))
}

impl SessionState {
    /// Waits for a slot, unless the statement has one.
    pub(crate) async fn enter_pool(&mut self, queue: Queue) -> Result<()> {
        if self.admission.slot.is_some() {
            return Ok(());
        }
        let session_pool = self.running_pool();
        let queue_pool = match queue {
            Queue::Session => session_pool,
            Queue::System => ObjectId::SYSQUERY_POOL,
        };
        let skips_queue = queue_pool == ObjectId::SYSQUERY_POOL && self.rights()?.is_superuser();
        let ticket = self.engine.workload.admit(queue_pool, skips_queue).await?;
        // Any query can name a system table, which must not free it from its own pool's limits.
        let pool = if skips_queue {
            queue_pool
        } else {
            session_pool
        };
        self.admission.slot = Some(Slot {
            _ticket: ticket,
            pool,
        });
        self.start_cap_timer(&[session_pool, queue_pool]);
        Ok(())
    }

    /// Starts the runtime cap anew for a suspended portal, which needs no slot to go on.
    pub(crate) fn resume_in_pool(&mut self) {
        let pool = self.running_pool();
        self.start_cap_timer(&[pool]);
    }

    /// Gives up the statement's slot, and stops its runtime cap.
    pub(crate) fn leave_pool(&mut self) {
        self.admission.slot = None;
        self.admission.cap_timer = None;
    }

    /// Gives the token that is cancelled when the statement has run for its pool's `RUNTIMECAP`.
    pub(crate) fn runtime_cap(&self) -> CancellationToken {
        self.admission.capped.clone()
    }

    /// Gives the pool that the session's setting names, if the user may use it.
    pub(crate) fn chosen_pool(&mut self) -> Result<ObjectId> {
        let name = self.settings.value(RESOURCE_POOL);
        let newest = self.engine.storage.log.cached();
        let mut pool = pool_named(&newest, &name);
        if let Some(work) = self.transaction().work() {
            pool = pool.or_else(|| pool_named(work.view(), &name));
        }
        let pool = pool.ok_or_else(|| no_such_pool(&name))?;
        if pool != self.default_pool() {
            self.rights()?.check(&[Privilege::Usage], pool)?;
        }
        Ok(pool)
    }

    /// Gives the pool in which the statement runs. Once the chosen pool has been dropped or
    /// revoked, that is the user's default pool.
    pub(super) fn running_pool(&mut self) -> ObjectId {
        match &self.admission.slot {
            Some(slot) => slot.pool,
            None => self.chosen_pool().unwrap_or_else(|_| self.default_pool()),
        }
    }

    /// Gives the pool that is assigned to the user who logged in.
    fn default_pool(&self) -> ObjectId {
        let catalog = self.engine.storage.log.cached();
        let user = catalog.objects().get(self.home.login.id);
        user.and_then(|user| user.role()?.resource_pool)
            .unwrap_or(ObjectId::GENERAL_POOL)
    }

    /// Starts the timer for the shortest runtime cap of these pools, if any has one.
    fn start_cap_timer(&mut self, pools: &[ObjectId]) {
        let cap_micros = pools
            .iter()
            .filter_map(|&pool| self.engine.workload.pool_limits(pool).runtime_cap_micros)
            .min();
        let Some(cap_micros) = cap_micros else {
            self.admission.cap_timer = None;
            return;
        };
        let capped = self.runtime_cap();
        let timer = tokio::spawn(async move {
            tokio::time::sleep(Duration::from_micros(cap_micros)).await;
            capped.cancel();
        });
        self.admission.cap_timer = Some(AbortOnDropHandle::new(timer));
    }
}

fn pool_named(catalog: &Catalog, name: &str) -> Option<ObjectId> {
    Some(catalog.objects().named(ObjectId::POOLS, name)?.id)
}
