//! The channels through which a node's joins hand key filters to its scans.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use datafusion::execution::TaskContext;
use datafusion_distributed::DistributedTaskContext;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use uuid::Uuid;

use super::KeyFilter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FilterId {
    pub id: Uuid,
    /// Whether the build side has all the keys in every task, so that any task's filter serves any
    /// scan.
    pub is_complete: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum FilterState {
    #[default]
    Pending,
    Ready(Arc<KeyFilter>),
    /// The join ended without reading its build side, or its keys do not fit in memory.
    Abandoned,
}

impl FilterState {
    pub(crate) fn is_pending(&self) -> bool {
        matches!(self, Self::Pending)
    }
}

pub(crate) type FilterChannel = Arc<watch::Sender<FilterState>>;

/// A join and a scan find their channel in the registry. It lasts while the plan of either does.
#[derive(Default)]
pub struct Registry {
    channels: Mutex<HashMap<ChannelId, Weak<watch::Sender<FilterState>>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct ChannelId {
    filter: Uuid,
    task: usize,
}

impl Registry {
    /// Finds the channel of a filter in the context's task, or opens it.
    pub(crate) fn channel(&self, filter: FilterId, context: &Arc<TaskContext>) -> FilterChannel {
        let task = if filter.is_complete {
            0
        } else {
            DistributedTaskContext::from_ctx(context).task_index
        };
        let id = ChannelId {
            filter: filter.id,
            task,
        };
        let mut channels = self.channels.lock();
        // Closed channels are cleared out only when the map would otherwise grow.
        if channels.len() == channels.capacity() {
            channels.retain(|_, channel| channel.strong_count() > 0);
        }
        if let Some(channel) = channels.get(&id).and_then(Weak::upgrade) {
            return channel;
        }
        let channel = FilterChannel::default();
        channels.insert(id, Arc::downgrade(&channel));
        channel
    }
}
