//! A statement's place in a resource pool. It is held until the client has been told that the statement is done, or
//! that a portal is suspended. So a session never waits for itself.

use std::time::Duration;

use covey_storage::catalog::{Catalog, Privilege};
use covey_storage::ids::ObjectId;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Session;
use super::settings::RESOURCE_POOL;
use crate::error::{Result, SqlState};
use crate::workload::Ticket;

#[derive(Default)]
pub(super) struct Admission {
    /// With the timer of its pool's `RUNTIMECAP`.
    place: Option<(Ticket, Option<AbortOnDropHandle<()>>)>,
    capped: CancellationToken,
}

impl Admission {
    pub(super) fn begin_statement(&mut self) {
        if self.place.is_none() && self.capped.is_cancelled() {
            self.capped = CancellationToken::new();
        }
    }

    pub(super) fn leave(&mut self) {
        self.place = None;
    }
}

impl Session {
    /// It is cancelled when the statement has run for its pool's `RUNTIMECAP`.
    pub fn runtime_cap(&self) -> CancellationToken {
        self.admission.capped.clone()
    }

    fn users_pool(&self) -> ObjectId {
        let catalog = self.engine.storage.log.cached();
        let role = catalog.objects().get(self.home.login.id).and_then(|role| role.role());
        role.and_then(|role| role.resource_pool).unwrap_or(ObjectId::GENERAL_POOL)
    }

    /// The one that the setting names, if the user may use it.
    pub(super) fn chosen_pool(&mut self) -> Result<ObjectId> {
        let (name, newest) = (self.settings.value(RESOURCE_POOL), self.engine.storage.log.cached());
        let seen = self.transaction().has_snapshot().then(|| self.catalog()).transpose()?;
        let named = |catalog: &Catalog| catalog.objects().named(ObjectId::POOLS, &name).map(|pool| pool.id);
        let pool = (named(&newest).or_else(|| named(seen.as_deref()?)))
            .ok_or_else(|| SqlState::UNDEFINED_OBJECT.error(format!("resource pool \"{name}\" does not exist")))?;
        if pool != self.users_pool() {
            self.rights()?.check(&[Privilege::Usage], pool)?;
        }
        Ok(pool)
    }

    /// Once the chosen one has been dropped or revoked, that is the user's own.
    pub(super) fn running_pool(&mut self) -> ObjectId {
        match &self.admission.place {
            Some((ticket, _)) => ticket.pool,
            None => self.chosen_pool().unwrap_or_else(|_| self.users_pool()),
        }
    }

    /// Waits for a place, unless the statement has one. One that `only_looks` at the system does not wait behind those
    /// that work, and a superuser's does not wait at all.
    pub(super) async fn enter_pool(&mut self, only_looks: bool) -> Result<()> {
        if self.admission.place.is_some() {
            return Ok(());
        }
        let (own, workload) = (self.running_pool(), self.engine.workload.clone());
        let pool = if only_looks { ObjectId::SYSQUERY_POOL } else { own };
        let skips_queue = pool == ObjectId::SYSQUERY_POOL && self.rights()?.is_superuser();
        let ticket = workload.admit(pool, skips_queue).await?;
        let cap_micros = [own, pool].into_iter().filter_map(|id| workload.terms(id).runtime_cap_micros).min();
        let timer = cap_micros.map(|micros| {
            let capped = self.runtime_cap();
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(Duration::from_micros(micros)).await;
                capped.cancel();
            }))
        });
        self.admission.place = Some((ticket, timer));
        Ok(())
    }
}
