//! The calls that `vortex-io` makes to label its tasks for a profiler, as no-ops.

pub struct Labelset;

impl Labelset {
    pub fn clone_from_current() -> Self {
        Self
    }

    pub fn enter<T>(&mut self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

pub mod asynchronous {
    pub trait Label: Sized {
        fn with_current_labels(self) -> Self {
            self
        }
    }

    impl<F: Future> Label for F {}
}
