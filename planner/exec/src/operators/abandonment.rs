//! Stops the work of a stage once nobody reads its rows, even in the middle of a batch.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use covey_sql::error::bail;
use covey_sql::interrupt::{self, Scope, Watch};
use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use futures::FutureExt;
use futures::future::BoxFuture;

/// Counts the streams of a stage's partitions. Those share work, such as that below a repartition,
/// so the stage is abandoned only when all of them have been dropped.
#[derive(Debug)]
pub(super) struct Readers {
    partition_count: usize,
    started: AtomicUsize,
    dropped: AtomicUsize,
}

/// The stream of one partition holds this.
pub(super) struct Reader(Arc<Readers>);

impl Readers {
    pub(super) fn new(partition_count: usize) -> Arc<Self> {
        Arc::new(Self {
            partition_count,
            started: AtomicUsize::new(0),
            dropped: AtomicUsize::new(0),
        })
    }

    pub(super) fn add(self: &Arc<Self>) -> Reader {
        self.started.fetch_add(1, Ordering::SeqCst);
        Reader(self.clone())
    }

    pub(super) fn watch(self: &Arc<Self>) -> Watch {
        let readers = self.clone();
        Arc::new(move || {
            let dropped = readers.dropped.load(Ordering::SeqCst);
            let started = readers.started.load(Ordering::SeqCst);
            if dropped >= started.max(readers.partition_count) {
                bail!(QUERY_CANCELED, "canceling a stage that has no readers");
            }
            Ok(())
        })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.dropped.fetch_add(1, Ordering::SeqCst);
    }
}

/// Makes [`interrupt::check`] work in this process, also in the tasks that DataFusion starts.
pub fn enable_interrupts() {
    interrupt::start_ticking();
    // This fails only if it has been done already.
    let _ = set_join_set_tracer(&InheritWatch);
}

struct InheritWatch;

type Output = Box<dyn Any + Send>;

impl JoinSetTracer for InheritWatch {
    fn trace_future(&self, work: BoxFuture<'static, Output>) -> BoxFuture<'static, Output> {
        match interrupt::stage_watch() {
            Some(watch) => interrupt::watched_future(Scope::Stage, watch, work).boxed(),
            None => work,
        }
    }

    fn trace_block(
        &self,
        work: Box<dyn FnOnce() -> Output + Send>,
    ) -> Box<dyn FnOnce() -> Output + Send> {
        match interrupt::stage_watch() {
            Some(watch) => Box::new(move || interrupt::watched(Scope::Stage, &watch, work)),
            None => work,
        }
    }
}
