//! Remembers what optimising made of recent plans. A plan is met again only while none of its tables has changed.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use covey_exec::functions::has_caller;
use covey_sql::error::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use datafusion::scalar::ScalarValue;

use super::Options;
use crate::plan::expr::visit_plan;
use crate::plan::{Alternative, Leaf, Source};

const CAPACITY_BYTES: u64 = 64 << 20;
/// About what a part of an expression takes, with its share of the schemas, in the plan and in the optimised one.
const PART_BYTES: usize = 1024;
/// A plan keeps its tables' old versions in memory.
const IDLE_TIME: Duration = Duration::from_secs(600);

/// All that the optimiser looks at.
struct Asked {
    plan: LogicalPlan,
    /// Plans compare these by their columns alone.
    leaves: Vec<Leaf>,
    task_count: usize,
    is_forced: bool,
}

impl Asked {
    /// `None` if it has rows that are not a table's, or is optimised as quickly as it is looked up.
    fn of(plan: &LogicalPlan, options: Options) -> Option<Self> {
        let mut belongs_to_session = false;
        visit_plan(plan, |part| belongs_to_session |= has_caller(part));
        if belongs_to_session {
            return None;
        }
        let mut leaves = Vec::new();
        let walked = plan.apply(|node| {
            match (node, Leaf::of(node)) {
                (
                    _,
                    Some(
                        leaf @ Leaf {
                            source: Source::Table(_),
                            ..
                        },
                    ),
                ) => leaves.push(leaf.clone()),
                (LogicalPlan::Extension(_), _) => return Ok(TreeNodeRecursion::Stop),
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        });
        let is_slow = leaves.len() > 1 || leaves.iter().any(|leaf| !leaf.alternatives.is_empty());
        (walked.ok()? == TreeNodeRecursion::Continue && is_slow).then(|| Self {
            plan: plan.clone(),
            leaves,
            task_count: options.task_count,
            is_forced: options.is_forced,
        })
    }

    fn bytes(&self) -> u32 {
        let mut bytes = 0;
        visit_plan(&self.plan, |part| {
            bytes += PART_BYTES + part.as_literal().map_or(0, ScalarValue::size)
        });
        bytes.try_into().unwrap_or(u32::MAX)
    }
}

fn is_same_leaf(a: &Leaf, b: &Leaf) -> bool {
    let is_same = |(a, b): (&Alternative, &Alternative)| {
        Arc::ptr_eq(&a.rows, &b.rows) && a.values == b.values
    };
    matches!((&a.source, &b.source), (Source::Table(a), Source::Table(b)) if Arc::ptr_eq(a, b))
        && a.partition == b.partition
        && a.alternatives.len() == b.alternatives.len()
        && a.alternatives
            .iter()
            .zip(b.alternatives.iter())
            .all(is_same)
}

impl PartialEq for Asked {
    fn eq(&self, other: &Self) -> bool {
        (self.task_count, self.is_forced) == (other.task_count, other.is_forced)
            && self
                .leaves
                .iter()
                .zip(&other.leaves)
                .all(|(a, b)| is_same_leaf(a, b))
            && self.plan == other.plan
    }
}

impl Eq for Asked {}

impl Hash for Asked {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.plan.hash(state);
        for leaf in &self.leaves {
            if let Source::Table(table) = &leaf.source {
                Arc::as_ptr(table).hash(state);
            }
        }
    }
}

pub struct Memo(moka::sync::Cache<Asked, LogicalPlan>);

impl Default for Memo {
    fn default() -> Self {
        let cache = moka::sync::Cache::builder()
            .max_capacity(CAPACITY_BYTES)
            .time_to_idle(IDLE_TIME);
        Self(
            cache
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .weigher(|asked: &Asked, _| asked.bytes())
                .build(),
        )
    }
}

impl Memo {
    pub(super) fn optimized(
        &self,
        plan: LogicalPlan,
        options: Options,
        optimize: impl FnOnce(LogicalPlan) -> Result<LogicalPlan>,
    ) -> Result<LogicalPlan> {
        let Some(asked) = Asked::of(&plan, options) else {
            return optimize(plan);
        };
        match self.0.get(&asked) {
            Some(known) => Ok(known),
            None => optimize(plan).inspect(|optimized| self.0.insert(asked, optimized.clone())),
        }
    }
}
