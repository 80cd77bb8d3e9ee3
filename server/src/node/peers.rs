//! Takes other nodes' connections, once they have proved that they are of this database.

use std::time::Duration;

use covey_engine::cluster::{Credentials, Liveness, Proven, Purpose};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::heartbeat;
use crate::listener::Listener;

pub(super) const MAX_UNPROVEN: usize = 1024;
const PROOF_PATIENCE: Duration = Duration::from_secs(10);

/// Heartbeats stay on this runtime. Calls move to the one for queries.
pub(super) async fn accept(
    listener: Listener,
    credentials: Credentials,
    liveness: Liveness,
    queries: Handle,
    calls: mpsc::UnboundedSender<Proven>,
) {
    while let Ok((mut stream, place)) = listener.accept().await {
        let (credentials, liveness, queries, calls) = (
            credentials.clone(),
            liveness.clone(),
            queries.clone(),
            calls.clone(),
        );
        let deadline = Instant::now() + PROOF_PATIENCE;
        let prove = async move |stream| {
            let _until_proven = place;
            let proven = timeout_at(deadline, credentials.accept(stream)).await?;
            proven.inspect_err(|error| {
                if error.kind() == std::io::ErrorKind::Unsupported {
                    tracing::warn!("refused a node: {error}");
                }
            })
        };
        tokio::spawn(async move {
            match timeout_at(deadline, Purpose::of(&mut stream)).await?? {
                Purpose::Heartbeats => heartbeat::send(prove(stream).await?, liveness).await?,
                Purpose::Calls => {
                    let stream = stream.into_std()?;
                    queries.spawn(async move {
                        anyhow::Ok(calls.send(prove(TcpStream::from_std(stream)?).await?)?)
                    });
                }
            }
            anyhow::Ok(())
        });
    }
}
