//! A statement's place in a resource pool. It is held until the client has been told that the statement is done, or
//! that a portal is suspended. So a session never waits for itself.

use std::time::Duration;

use covey_exec::workload::Ticket;
use covey_planner::settings::RESOURCE_POOL;
use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::{Catalog, Privilege};
use covey_storage::ids::ObjectId;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::SessionState;

#[derive(Default)]
pub(crate) struct Admission {
    /// With the pool whose memory and cores it uses.
    place: Option<(Ticket, ObjectId)>,
    cap_timer: Option<AbortOnDropHandle<()>>,
    capped: CancellationToken,
}

impl Admission {
    pub(crate) fn begin_statement(&mut self) {
        if self.place.is_none() && self.capped.is_cancelled() {
            self.capped = CancellationToken::new();
        }
    }
}

pub(crate) fn no_such_pool(name: &str) -> Error {
    SqlState::UNDEFINED_OBJECT.error(format!("resource pool \"{name}\" does not exist"))
}

impl SessionState {
    /// It is cancelled when the statement has run for its pool's `RUNTIMECAP`.
    pub(crate) fn runtime_cap(&self) -> CancellationToken {
        self.admission.capped.clone()
    }

    fn users_pool(&self) -> ObjectId {
        let catalog = self.engine.storage.log.cached();
        let role = catalog
            .objects()
            .get(self.home.login.id)
            .and_then(|role| role.role());
        role.and_then(|role| role.resource_pool)
            .unwrap_or(ObjectId::GENERAL_POOL)
    }

    /// The one that the setting names, if the user may use it.
    pub(crate) fn chosen_pool(&mut self) -> Result<ObjectId> {
        let (name, newest) = (
            self.settings.value(RESOURCE_POOL),
            self.engine.storage.log.cached(),
        );
        let seen = self
            .transaction()
            .has_snapshot()
            .then(|| self.catalog())
            .transpose()?;
        let named = |catalog: &Catalog| {
            catalog
                .objects()
                .named(ObjectId::POOLS, &name)
                .map(|pool| pool.id)
        };
        let pool = (named(&newest).or_else(|| named(seen.as_deref()?)))
            .ok_or_else(|| no_such_pool(&name))?;
        if pool != self.users_pool() {
            self.rights()?.check(&[Privilege::Usage], pool)?;
        }
        Ok(pool)
    }

    /// Once the chosen one has been dropped or revoked, that is the user's own.
    pub(crate) fn running_pool(&mut self) -> ObjectId {
        match &self.admission.place {
            Some((_, pool)) => *pool,
            None => self.chosen_pool().unwrap_or_else(|_| self.users_pool()),
        }
    }

    /// Waits for a place, unless the statement has one. One that `only_looks` at the system does not wait behind those
    /// that work, and a superuser's does not wait at all.
    pub(crate) async fn enter_pool(&mut self, only_looks: bool) -> Result<()> {
        if self.admission.place.is_some() {
            return Ok(());
        }
        let own = self.running_pool();
        let queue = if only_looks {
            ObjectId::SYSQUERY_POOL
        } else {
            own
        };
        let is_privileged = queue == ObjectId::SYSQUERY_POOL && self.rights()?.is_superuser();
        let ticket = self.engine.workload.admit(queue, is_privileged).await?;
        // Any query can name a system table, which must not free it from its own pool's limits.
        self.admission.place = Some((ticket, if is_privileged { queue } else { own }));
        self.start_cap([own, queue]);
        Ok(())
    }

    /// Call it before a portal goes on. That needs no place, but is capped anew.
    pub(crate) fn resume_in_pool(&mut self) {
        let own = self.running_pool();
        self.start_cap([own]);
    }

    /// The end of a request does this too, but a client may pause before that.
    pub(crate) fn leave_pool(&mut self) {
        (self.admission.place, self.admission.cap_timer) = (None, None);
    }

    fn start_cap(&mut self, pools: impl IntoIterator<Item = ObjectId>) {
        let cap_micros = pools
            .into_iter()
            .filter_map(|id| self.engine.workload.terms(id).runtime_cap_micros)
            .min();
        let capped = self.runtime_cap();
        self.admission.cap_timer = cap_micros.map(|micros| {
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(Duration::from_micros(micros)).await;
                capped.cancel();
            }))
        });
    }
}
