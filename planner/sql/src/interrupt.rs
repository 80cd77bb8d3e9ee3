//! Lets work that runs long without waiting be stopped, and keeps it from holding up other tasks.
//!
//! A future is stopped by being dropped, which cannot happen while it computes. So a loop that may
//! run long calls [`check`], which asks whoever is polling it whether the work is still wanted.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};

use crate::error::Result;

const TICK: Duration = Duration::from_millis(25);
/// A poll that has lasted this many ticks leaves its thread's other tasks to another thread.
const MAX_TICKS_PER_POLL: u64 = 4;

/// Reading this is far cheaper than reading a clock.
static TICKS: AtomicU64 = AtomicU64::new(0);

/// Gives an error once some work is to stop.
pub type Watch = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// Says whose work a watch is over.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The watch holds only while its statement polls. A cursor's tasks outlive each `FETCH`.
    Statement,
    /// The watch holds for the tasks that a stage's operators start too.
    Stage,
}

struct Entry {
    scope: Scope,
    watch: Watch,
    entered_at_tick: u64,
}

thread_local! {
    /// The watches of the polls that are under way on this thread, the outermost first.
    static ENTRIES: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
    static CHECKED_AT_TICK: Cell<u64> = const { Cell::new(0) };
}

/// Starts the thread that makes [`check`] look now and then. A second call does nothing.
pub fn start_ticking() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(TICK);
                TICKS.fetch_add(1, Ordering::Relaxed);
            }
        });
    });
}

/// Fails if the work that this thread is doing is to stop. It is cheap enough to call for each row.
#[inline]
pub fn check() -> Result<()> {
    let tick = TICKS.load(Ordering::Relaxed);
    if CHECKED_AT_TICK.get() == tick {
        return Ok(());
    }
    check_watches(tick)
}

#[cold]
fn check_watches(tick: u64) -> Result<()> {
    let outermost = ENTRIES.with_borrow(|entries| Some(entries.first()?.entered_at_tick));
    if outermost.is_some_and(|start| tick.saturating_sub(start) >= MAX_TICKS_PER_POLL) {
        let_other_tasks_run();
    }
    for scope in [Scope::Statement, Scope::Stage] {
        if let Some(watch) = innermost(scope) {
            watch()?;
        }
    }
    // After a failure every check fails, even if a caller has passed over the first.
    CHECKED_AT_TICK.set(tick);
    Ok(())
}

/// Waits until the runtime has shown that it has a worker to spare. Tokio starts one if this thread
/// was the last, and this thread then finishes its poll beside the workers.
fn let_other_tasks_run() {
    if let Ok(runtime) = Handle::try_current()
        && runtime.runtime_flavor() == RuntimeFlavor::MultiThread
    {
        // The task fails only if the runtime is shutting down.
        let _ = tokio::task::block_in_place(|| runtime.block_on(runtime.spawn(async {})));
    }
}

/// Does some work, in which [`check`] asks this watch too.
pub fn watched<T>(scope: Scope, watch: &Watch, work: impl FnOnce() -> T) -> T {
    struct Leave;

    impl Drop for Leave {
        fn drop(&mut self) {
            ENTRIES.with_borrow_mut(Vec::pop);
        }
    }

    let entry = Entry {
        scope,
        watch: watch.clone(),
        entered_at_tick: TICKS.load(Ordering::Relaxed),
    };
    ENTRIES.with_borrow_mut(|entries| entries.push(entry));
    let _leave = Leave;
    work()
}

/// Runs a future, in whose polls [`check`] asks this watch too.
pub async fn watched_future<F: Future>(scope: Scope, watch: Watch, work: F) -> F::Output {
    let mut work = std::pin::pin!(work);
    std::future::poll_fn(|task| watched(scope, &watch, || work.as_mut().poll(task))).await
}

/// Whether this thread is polling for a session, whose statement's watch then holds.
pub fn is_in_statement() -> bool {
    innermost(Scope::Statement).is_some()
}

/// Gives the watch of the stage that this thread is polling, for a task that it starts.
pub fn stage_watch() -> Option<Watch> {
    innermost(Scope::Stage)
}

/// A stage that feeds several others is not stopped with the one that happens to poll it.
fn innermost(scope: Scope) -> Option<Watch> {
    ENTRIES.with_borrow(|entries| {
        let entry = entries.iter().rfind(|entry| entry.scope == scope)?;
        Some(entry.watch.clone())
    })
}
