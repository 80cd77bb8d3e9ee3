//! Our own physical operators, and what they need of the node that runs them.

mod abandonment;
mod basics;
mod bits;
mod codec;
pub mod group;
pub mod integers;
pub mod join;
pub mod key_filter;
mod merge;
pub mod ordered;
mod rows;
#[cfg(test)]
mod samples;
pub mod scan;
pub mod series;
pub mod sort;
pub mod spill;
pub mod stage;
mod stage_codec;
pub mod throttle;
pub mod width;
pub mod window;

use std::sync::Arc;

use covey_sql::error::{Error, Result};
use covey_storage::container::Containers;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;

pub use self::abandonment::enable_interrupts;
pub use self::codec::Codec;
pub use self::rows::{BATCH_ROWS, batch, has_nested_column, used_bytes};
use crate::trace::{Profiles, ReadLog};
use crate::workload::Workload;

pub type Plan = Arc<dyn ExecutionPlan>;

/// The host gives operators the services of the node that they run on.
pub struct Host {
    pub containers: Arc<Containers>,
    pub key_filters: key_filter::Registry,
    pub reads: Arc<ReadLog>,
    pub profiles: Arc<Profiles>,
    pub workload: Arc<Workload>,
}

impl Host {
    fn from_context(context: &TaskContext) -> Result<Arc<Self>> {
        context
            .session_config()
            .get_extension()
            .ok_or_else(|| Error::bug("a task has no host"))
    }
}
