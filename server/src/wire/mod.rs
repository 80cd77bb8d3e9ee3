//! PostgreSQL's wire protocol. `pgwire` encodes and decodes the messages, and the loop around them is ours.

mod cancel;
mod connection;
mod copy;
mod extended;
mod rows;
mod socket;
mod startup;

use std::sync::Arc;

use covey_planner::Engine;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone)]
pub(crate) struct Sessions {
    pub(crate) running: TaskTracker,
    /// Once this is cancelled, no session starts, and each ends when it is between transactions.
    pub(crate) draining: CancellationToken,
}

/// Greets clients on this runtime, and then serves each on `queries`.
pub(crate) async fn accept_clients(listener: TcpListener, engine: Arc<Engine>, queries: &Handle, sessions: Sessions) {
    let cancels = Arc::new(cancel::Registry::default());
    loop {
        let stream = crate::node::accept(&listener).await;
        let greeted = startup::greet(stream, engine.clone(), cancels.clone(), queries.clone(), sessions.clone());
        tokio::spawn(async {
            if let Err(error) = greeted.await {
                tracing::debug!("a client left while connecting: {error}");
            }
        });
    }
}
