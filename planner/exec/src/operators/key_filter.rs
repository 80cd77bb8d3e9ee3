//! Filters made from the keys of a join's build side, for scans on its probe side.
//!
//! A filter may pass a row that will not match, and a scan may go without one. So they change
//! only how soon rows are dropped. They are handed over in a node's memory, and never cross the network.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{max, min};
use arrow::datatypes::Int32Type;
use covey_storage::values::{Bounds, Key};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use datafusion_distributed::DistributedTaskContext;
use futures::StreamExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use uuid::Uuid;

use super::bits::verdicts;
use super::integers::{SCATTERER, integers};
use super::spill::spillable_memory;
use super::{Host, Plan, display_as_name, operator_basics};

/// A range of keys up to this wide gets a bit for each. A wider one is hashed into the bits.
const EXACT_BITS: u64 = 1 << 26;
const HASHED_BITS_PER_KEY: usize = 16;
/// While a filter is made.
const BYTES_PER_KEY: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FilterId {
    pub id: Uuid,
    /// Whether the build side has all the keys in every task, so that any task's filter serves any scan.
    pub is_complete: bool,
}

#[derive(Debug)]
pub struct KeyFilter {
    least: i64,
    greatest: i64,
    /// A key's bit is its distance from the least, times `multiplier`, shifted right.
    multiplier: u64,
    shift: u32,
    /// The last is empty, and stands for all that would follow.
    words: Vec<u64>,
}

impl KeyFilter {
    fn of(batches: &[ArrayRef]) -> Self {
        let batches: Vec<_> = batches.iter().map(integers).collect();
        let (least, greatest) = batches
            .iter()
            .filter_map(min)
            .min()
            .zip(batches.iter().filter_map(max).max())
            .unwrap_or((0, 0));
        let span = greatest.abs_diff(least);
        let hashed_bits = (batches.iter().map(Array::len).sum::<usize>() * HASHED_BITS_PER_KEY)
            .next_power_of_two()
            .max(64) as u64;
        let (multiplier, shift, bits) = match span < EXACT_BITS.max(hashed_bits) {
            true => (1, 0, span + 1),
            false => (SCATTERER, u64::BITS - hashed_bits.ilog2(), hashed_bits),
        };
        let mut filter = Self {
            least,
            greatest,
            multiplier,
            shift,
            words: vec![0; bits.div_ceil(64) as usize + 1],
        };
        for key in batches.iter().flatten().flatten() {
            let bit = filter.bit(key);
            filter.words[(bit / 64) as usize] |= 1 << (bit % 64);
        }
        filter
    }

    fn bit(&self, key: i64) -> u64 {
        key.wrapping_sub(self.least)
            .cast_unsigned()
            .wrapping_mul(self.multiplier)
            >> self.shift
    }

    /// False only if none of so many keys within these bounds would match.
    pub fn may_pass(&self, bounds: &Bounds, row_count: usize) -> bool {
        let Some((Key::Number(low), Key::Number(high))) = bounds.range else {
            return bounds.null_count < row_count as u64;
        };
        let (low, high) = (low.max(self.least.into()), high.min(self.greatest.into()));
        if low > high || self.multiplier != 1 {
            return low <= high;
        }
        let [first, last] = [low, high].map(|key| self.bit(key as i64));
        (first / 64..=last / 64).any(|word| {
            let within = (u64::MAX << first.saturating_sub(word * 64))
                & (u64::MAX >> (word * 64 + 63).saturating_sub(last));
            self.words[word as usize] & within != 0
        })
    }

    pub fn test(&self, keys: &ArrayRef) -> BooleanBuffer {
        match keys.as_primitive_opt::<Int32Type>() {
            Some(narrow) => self.test_all(narrow.values()),
            None => self.test_all(integers(keys).values()),
        }
    }

    fn test_all<K: Copy + Into<i64>>(&self, keys: &[K]) -> BooleanBuffer {
        let Some(last) = self.words.len().checked_sub(1) else {
            return BooleanBuffer::new_unset(keys.len());
        };
        let (
            words,
            &Self {
                least,
                multiplier,
                shift,
                ..
            },
        ) = (&self.words[..=last], self);
        let has = move |bit: u64| words[((bit / 64) as usize).min(last)] >> (bit % 64) & 1 == 1;
        let distance = move |key: K| key.into().wrapping_sub(least).cast_unsigned();
        match multiplier {
            1 => verdicts(keys, move |key| has(distance(key))),
            _ => verdicts(keys, move |key| {
                has(distance(key).wrapping_mul(multiplier) >> shift)
            }),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub enum Offer {
    #[default]
    Pending,
    Ready(Arc<KeyFilter>),
    /// The join ended without reading its build side, or its keys do not fit in memory.
    Withdrawn,
}

pub type Slot = Arc<watch::Sender<Offer>>;

/// Where a node's joins and scans meet. A slot lasts while the plan of either does.
#[derive(Default)]
pub struct Slots(Mutex<HashMap<FilterInTask, Weak<watch::Sender<Offer>>>>);

type FilterInTask = (Uuid, usize);

impl Slots {
    pub fn get(&self, filter: FilterId, context: &Arc<TaskContext>) -> Slot {
        let task = if filter.is_complete {
            0
        } else {
            DistributedTaskContext::from_ctx(context).task_index
        };
        let mut slots = self.0.lock();
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| slot.strong_count() > 0);
        }
        let entry = slots.entry((filter.id, task)).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let slot = Slot::default();
            *entry = Arc::downgrade(&slot);
            slot
        })
    }
}

/// Passes on the rows of a build side, which is one partition, and offers a filter of each key column at the end.
#[derive(Debug)]
pub struct CollectKeysExec {
    pub filters: Vec<(String, FilterId)>,
    slots: OnceLock<Vec<Slot>>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl CollectKeysExec {
    pub fn plan(filters: Vec<(String, FilterId)>, input: Plan) -> Plan {
        let (properties, metrics) = (input.properties().clone(), ExecutionPlanMetricsSet::new());
        Arc::new(Self {
            filters,
            slots: OnceLock::new(),
            inputs: vec![input],
            properties,
            metrics,
        })
    }

    fn over(&self, mut inputs: Vec<Plan>) -> Plan {
        Self::plan(self.filters.clone(), inputs.remove(0))
    }
}

struct Collector {
    column: usize,
    keys: Vec<ArrayRef>,
    slot: Slot,
}

impl Collector {
    fn offer(&self, offer: Offer) {
        self.slot.send_if_modified(|current| {
            matches!(current, Offer::Pending)
                .then(|| *current = offer)
                .is_some()
        });
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.offer(Offer::Withdrawn);
    }
}

display_as_name!(CollectKeysExec);

impl ExecutionPlan for CollectKeysExec {
    operator_basics!("CollectKeys");

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let (host, schema) = (Host::of(&context)?, self.schema());
        let slots = self.slots.get_or_init(|| {
            self.filters
                .iter()
                .map(|&(_, id)| host.key_filters.get(id, &context))
                .collect()
        });
        let mut collectors = Vec::new();
        for ((name, _), slot) in self.filters.iter().zip(slots) {
            collectors.push(Collector {
                column: schema.index_of(name)?,
                keys: Vec::new(),
                slot: slot.clone(),
            });
        }
        let memory = spillable_memory("CollectKeys", &context);
        let mut input = self.inputs[0].execute(partition, context)?;
        let batches = futures::stream::poll_fn(move |waker| {
            let next = std::task::ready!(input.poll_next_unpin(waker));
            match &next {
                Some(Ok(batch))
                    if memory
                        .try_grow(batch.num_rows() * collectors.len() * BYTES_PER_KEY)
                        .is_ok() =>
                {
                    collectors.iter_mut().for_each(|collector| {
                        collector.keys.push(batch.column(collector.column).clone())
                    })
                }
                Some(_) => {
                    collectors.clear();
                    memory.free();
                }
                None => {
                    for collector in collectors.drain(..) {
                        collector.offer(Offer::Ready(Arc::new(KeyFilter::of(&collector.keys))));
                    }
                    memory.free();
                }
            }
            next.into()
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_key_of_the_build_side_passes(keys in prop::collection::vec(any::<i64>(), 0..200), narrowing in 0..64_u32) {
            let keys: ArrayRef = Arc::new(Int64Array::from_iter_values(keys.iter().map(|key| key >> narrowing)));
            let passed = KeyFilter::of(std::slice::from_ref(&keys)).test(&keys);
            prop_assert_eq!(passed.count_set_bits(), keys.len());
        }

        #[test]
        fn bounds_pass_only_around_a_key(keys in prop::collection::vec(-200..200_i64, 0..6), low in -220..220_i64, width in 0..200_i64) {
            let filter = KeyFilter::of(&[Arc::new(Int64Array::from(keys.clone()))]);
            let bounds = Bounds { range: Some((Key::Number(low.into()), Key::Number((low + width).into()))), null_count: 0 };
            prop_assert_eq!(filter.may_pass(&bounds, 1), keys.iter().any(|key| (low..=low + width).contains(key)));
        }
    }

    #[test]
    fn a_narrow_range_passes_nothing_else() {
        let filter = KeyFilter::of(&[Arc::new(Int64Array::from(vec![Some(-2), None, Some(70)]))]);
        let passed = filter.test(&(Arc::new(Int64Array::from_iter_values(-200..200)) as ArrayRef));
        assert_eq!(passed.set_indices().collect::<Vec<_>>(), [198, 270]);
    }
}
