//! A client cancels a statement by sending its connection's key on another connection.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use covey_planner::{Error, SqlState};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// A process id and a secret, as the protocol has them.
pub(super) type Key = (i32, i32);

#[derive(Default)]
pub(super) struct Registry(Mutex<HashMap<Key, CancellationToken>>);

impl Registry {
    pub(super) fn cancel(&self, key: Key) {
        self.0.lock().get(&key).inspect(|token| token.cancel());
    }
}

/// One connection's entry in the registry.
pub(super) struct Registration {
    registry: Arc<Registry>,
    pub(super) key: Key,
}

impl Registration {
    pub(super) fn new(registry: Arc<Registry>) -> Self {
        Self { registry, key: (rand::random_range(1..i32::MAX), rand::random()) }
    }

    /// Starts a statement. A request that came before it does not touch it.
    pub(super) fn arm(&self, timeout: Option<Duration>) -> Interrupt {
        let token = CancellationToken::new();
        self.registry.0.lock().insert(self.key, token.clone());
        Interrupt { token, deadline: timeout.map(|timeout| Instant::now() + timeout) }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.registry.0.lock().remove(&self.key);
    }
}

#[derive(Clone)]
pub(super) struct Interrupt {
    token: CancellationToken,
    deadline: Option<Instant>,
}

impl Interrupt {
    /// Does the work, unless the statement is cancelled or runs out of time first.
    pub(super) async fn guard<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let cause = tokio::select! {
            biased;
            () = self.token.cancelled() => "user request",
            Some(()) = futures::future::OptionFuture::from(self.deadline.map(tokio::time::sleep_until)) => "statement timeout",
            outcome = work => return outcome,
        };
        Err(SqlState::QUERY_CANCELED.error(format!("canceling statement due to {cause}")))
    }
}
