//! The operator that makes key filters from the rows of a join's build side.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{StreamExt, stream};

use super::{FilterChannel, FilterId, FilterState, KeyFilter};
use crate::operators::basics::{display_as_name, operator_basics};
use crate::operators::rows::batch_stream;
use crate::operators::spill::spillable_memory;
use crate::operators::{Host, Plan};

/// Each key takes about this much memory while a filter is made.
const BYTES_PER_KEY: usize = 16;

/// This operator passes on the rows of a build side, which is one partition. At their end it
/// publishes a filter for each key column.
#[derive(Debug)]
pub struct CollectKeysExec {
    /// Each filter comes after the name of its key column.
    pub filters: Vec<(String, FilterId)>,
    /// The plan keeps the channels open, for scans that start after the build side has ended.
    channels: OnceLock<Vec<FilterChannel>>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl CollectKeysExec {
    pub fn plan(filters: Vec<(String, FilterId)>, input: Plan) -> Plan {
        let properties = input.properties().clone();
        Arc::new(Self {
            filters,
            channels: OnceLock::new(),
            inputs: vec![input],
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    fn with_inputs(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(self.filters.clone(), inputs.remove(0))
    }

    fn collector(&self, context: &Arc<TaskContext>) -> Result<Collector> {
        let host = Host::from_context(context)?;
        let channels = self.channels.get_or_init(|| {
            self.filters
                .iter()
                .map(|&(_, id)| host.key_filters.channel(id, context))
                .collect()
        });
        let mut builders = Vec::new();
        for ((name, _), channel) in self.filters.iter().zip(channels) {
            builders.push(FilterBuilder {
                column: self.schema().index_of(name)?,
                keys: Vec::new(),
                channel: channel.clone(),
            });
        }
        Ok(Collector {
            builders,
            memory: spillable_memory("CollectKeys", context),
        })
    }
}

display_as_name!(CollectKeysExec);

impl ExecutionPlan for CollectKeysExec {
    operator_basics!("CollectKeys");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut collector = self.collector(&context)?;
        let mut input = self.inputs[0].execute(partition, context)?;
        let batches = stream::poll_fn(move |waker| {
            let next = std::task::ready!(input.poll_next_unpin(waker));
            match &next {
                Some(Ok(batch)) => collector.add(batch),
                Some(Err(_)) => collector.abandon(),
                None => collector.finish(),
            }
            next.into()
        });
        Ok(batch_stream(self.schema(), batches))
    }
}

struct Collector {
    builders: Vec<FilterBuilder>,
    memory: MemoryReservation,
}

impl Collector {
    fn add(&mut self, batch: &RecordBatch) {
        let bytes = batch.num_rows() * self.builders.len() * BYTES_PER_KEY;
        if self.memory.try_grow(bytes).is_err() {
            self.abandon();
            return;
        }
        for builder in &mut self.builders {
            builder.keys.push(batch.column(builder.column).clone());
        }
    }

    fn abandon(&mut self) {
        self.builders.clear();
        self.memory.free();
    }

    fn finish(&mut self) {
        for builder in self.builders.drain(..) {
            let filter = KeyFilter::new(&builder.keys);
            builder.publish(FilterState::Ready(Arc::new(filter)));
        }
        self.memory.free();
    }
}

/// A builder gathers the keys of one filter. If it is dropped early, it tells scans not to wait.
struct FilterBuilder {
    column: usize,
    keys: Vec<ArrayRef>,
    channel: FilterChannel,
}

impl FilterBuilder {
    /// Only the first state that is published for a filter counts.
    fn publish(&self, state: FilterState) {
        self.channel.send_if_modified(|current| {
            let is_first = current.is_pending();
            if is_first {
                *current = state;
            }
            is_first
        });
    }
}

impl Drop for FilterBuilder {
    fn drop(&mut self) {
        self.publish(FilterState::Abandoned);
    }
}
