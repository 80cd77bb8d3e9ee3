//! Bounds the time and the memory that a path may take for one document.
//!
//! A short path can do work that is exponential in its length, as a run of `.**` does.

use covey_sql::error::{Result, bail};
use covey_sql::interrupt;

const MAX_STEPS: usize = 100_000_000;
const MAX_HELD_ITEMS: usize = 10_000_000;

#[derive(Default)]
pub(super) struct Budget {
    steps: usize,
    /// The items in the result so far, and in the operands that are being evaluated.
    pub(super) held_items: usize,
}

impl Budget {
    pub(super) fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps += steps;
        if self.steps > MAX_STEPS {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "jsonpath takes more than {MAX_STEPS} steps"
            );
        }
        interrupt::check()
    }

    pub(super) fn hold(&mut self, item_count: usize) -> Result<()> {
        self.held_items += item_count;
        if self.held_items > MAX_HELD_ITEMS {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "jsonpath finds more than {MAX_HELD_ITEMS} items"
            );
        }
        Ok(())
    }
}
