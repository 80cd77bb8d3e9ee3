//! The stages of the latest statements: their operators at the initiator, and their rows and times on each node.

use std::collections::{BTreeMap, VecDeque};

use datafusion::physical_plan::metrics::{Count, Time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::RequestId;

/// A recursion runs a plan for each round.
const MAX_PLANS_OF_REQUEST: usize = 32;
const MAX_STAGES: usize = 2000;
const MAX_RUNS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StageId {
    /// Subqueries that run first have plans of their own.
    pub plan: usize,
    pub number: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Outline {
    pub id: StageId,
    /// The number of the stage that gets its rows, and how they travel. `None` for the initiator's own.
    pub consumer: Option<(usize, String)>,
    pub operators: String,
}

/// All that one node has of one stage.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Effort {
    pub row_count: u64,
    /// Of its slowest partition, from the start until the last of its rows so far.
    pub elapsed_nanos: u64,
}

/// One node's answer.
#[derive(Serialize, Deserialize)]
pub struct Profiled {
    pub outlines: Vec<(RequestId, Outline)>,
    pub efforts: Vec<((RequestId, StageId), Effort)>,
}

/// The rows and time of one partition of a stage, which grow while it runs.
type Run = ((RequestId, StageId), Count, Time);

#[derive(Default)]
pub struct Profiles {
    outlines: Mutex<VecDeque<(RequestId, Outline)>>,

    runs: Mutex<VecDeque<Run>>,
}

fn push<T>(recent: &Mutex<VecDeque<T>>, most: usize, item: T) {
    let mut recent = recent.lock();
    if recent.len() == most {
        recent.pop_front();
    }
    recent.push_back(item);
}

impl Profiles {
    pub fn add_plan(
        &self,
        request: RequestId,
        plan_number: usize,
        outline: impl FnOnce() -> Vec<Outline>,
    ) {
        if plan_number < MAX_PLANS_OF_REQUEST {
            outline()
                .into_iter()
                .for_each(|stage| push(&self.outlines, MAX_STAGES, (request, stage)));
        }
    }

    pub fn add_run(&self, request: RequestId, stage: StageId, row_count: Count, elapsed: Time) {
        if stage.plan < MAX_PLANS_OF_REQUEST {
            push(&self.runs, MAX_RUNS, ((request, stage), row_count, elapsed));
        }
    }

    pub fn all(&self) -> Profiled {
        let mut efforts = BTreeMap::<_, Effort>::new();
        for (stage, row_count, elapsed) in self.runs.lock().iter() {
            let effort = efforts.entry(*stage).or_default();
            effort.row_count += row_count.value() as u64;
            effort.elapsed_nanos = effort.elapsed_nanos.max(elapsed.value() as u64);
        }
        Profiled {
            outlines: self.outlines.lock().iter().cloned().collect(),
            efforts: efforts.into_iter().collect(),
        }
    }
}
