//! The profiles of the latest statements: the operators of each stage, which the initiator knows,
//! and the rows and the time of each stage on this node.

use std::collections::{BTreeMap, VecDeque};

use datafusion::physical_plan::metrics::{Count, Time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::RequestId;

/// Only the first plans of a statement are recorded, since a recursion runs one for each round.
const MAX_PLANS_PER_REQUEST: usize = 32;
const MAX_STAGES: usize = 2000;
const MAX_RUNS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StageId {
    /// A statement's plans are numbered, since subqueries that run first have plans of their own.
    pub plan: usize,
    pub number: usize,
}

/// An outline describes one stage of a plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct StageOutline {
    pub id: StageId,
    /// The consumer is the number of the stage that gets this one's rows, with how they travel.
    /// The initiator's own stage has none.
    pub consumer: Option<(usize, String)>,
    pub operators: String,
}

/// These are the totals of one stage on one node.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct StageTotals {
    pub row_count: u64,
    /// This is the time of the slowest partition, from its start until the last of its rows so far.
    pub elapsed_nanos: u64,
}

/// A node answers a request for its profiles with this.
#[derive(Serialize, Deserialize)]
pub struct NodeProfiles {
    pub outlines: Vec<(RequestId, StageOutline)>,
    pub totals: Vec<((RequestId, StageId), StageTotals)>,
}

/// The metrics of one partition of a stage grow while it runs.
struct PartitionRun {
    request: RequestId,
    stage: StageId,
    row_count: Count,
    elapsed: Time,
}

#[derive(Default)]
pub struct Profiles {
    outlines: Mutex<VecDeque<(RequestId, StageOutline)>>,
    runs: Mutex<VecDeque<PartitionRun>>,
}

/// Appends an item, and drops the oldest if there would be more than `capacity`.
fn push_bounded<T>(recent: &mut VecDeque<T>, capacity: usize, item: T) {
    if recent.len() == capacity {
        recent.pop_front();
    }
    recent.push_back(item);
}

impl Profiles {
    /// Records the stages of a plan. `outline` is called only if they will be kept.
    pub fn add_plan(
        &self,
        request: RequestId,
        plan_number: usize,
        outline: impl FnOnce() -> Vec<StageOutline>,
    ) {
        if plan_number >= MAX_PLANS_PER_REQUEST {
            return;
        }
        for stage in outline() {
            push_bounded(&mut self.outlines.lock(), MAX_STAGES, (request, stage));
        }
    }

    pub fn add_run(&self, request: RequestId, stage: StageId, row_count: Count, elapsed: Time) {
        if stage.plan >= MAX_PLANS_PER_REQUEST {
            return;
        }
        let run = PartitionRun {
            request,
            stage,
            row_count,
            elapsed,
        };
        push_bounded(&mut self.runs.lock(), MAX_RUNS, run);
    }

    pub fn all(&self) -> NodeProfiles {
        let mut by_stage = BTreeMap::<_, StageTotals>::new();
        for run in self.runs.lock().iter() {
            let totals = by_stage.entry((run.request, run.stage)).or_default();
            totals.row_count += run.row_count.value() as u64;
            totals.elapsed_nanos = totals.elapsed_nanos.max(run.elapsed.value() as u64);
        }
        NodeProfiles {
            outlines: self.outlines.lock().iter().cloned().collect(),
            totals: by_stage.into_iter().collect(),
        }
    }
}
