//! Keeps long computations off the threads that run async tasks.

use tokio::runtime::{Handle, RuntimeFlavor};

use crate::Result;

/// Does long work on a thread of its own. A runtime of one thread does it in place, so that its
/// runs repeat exactly.
pub(crate) async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::spawn_blocking(work).await?,
    }
}
