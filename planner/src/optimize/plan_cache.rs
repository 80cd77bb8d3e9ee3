//! Remembers the optimised form of recent plans.
//!
//! A plan is found again only while none of its tables has changed.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use covey_exec::functions::has_caller;
use covey_sql::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::scalar::ScalarValue;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::Options;
use crate::plan::expr::visit_plan;
use crate::plan::{Alternative, Leaf, Source, build};

const CAPACITY_BYTES: u64 = 64 << 20;
/// A part of an expression takes about this much in the two forms of a plan and in their schemas.
const PART_BYTES: usize = 1024;
/// An unused plan is dropped after this long, because it keeps old versions of tables in memory.
const IDLE_TIME: Duration = Duration::from_secs(600);

pub struct PlanCache {
    plans: Cache<CacheKey, LogicalPlan>,
}

impl Default for PlanCache {
    fn default() -> Self {
        let plans = Cache::builder()
            .max_capacity(CAPACITY_BYTES)
            .time_to_idle(IDLE_TIME)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|key: &CacheKey, _| key.size_bytes())
            .build();
        Self { plans }
    }
}

impl PlanCache {
    pub(super) fn get_or_optimize(
        &self,
        plan: LogicalPlan,
        options: Options,
        optimize: fn(LogicalPlan, Options) -> Result<LogicalPlan>,
    ) -> Result<LogicalPlan> {
        let Some(key) = CacheKey::of(&plan, options) else {
            return optimize(plan, options);
        };
        if let Some(cached) = self.plans.get(&key) {
            return Ok(cached);
        }
        let optimized = optimize(plan, options)?;
        self.plans.insert(key, optimized.clone());
        Ok(optimized)
    }
}

/// All that the optimiser looks at.
struct CacheKey {
    plan: LogicalPlan,
    /// The leaves are kept apart, because plans compare them by their columns alone.
    leaves: Vec<Leaf>,
    options: Options,
}

impl CacheKey {
    /// Returns `None` for a plan that holds on to a session, that has rows which are not a table's,
    /// or that is optimised as quickly as it is looked up.
    fn of(plan: &LogicalPlan, options: Options) -> Option<Self> {
        let mut holds_session = false;
        visit_plan(plan, |part| holds_session |= has_caller(part));
        if holds_session {
            return None;
        }
        let mut leaves = Vec::new();
        let has_other_sources = build::any_node(plan, |node| match build::table_of(node) {
            Some((leaf, _)) => {
                leaves.push(leaf.clone());
                false
            }
            None => matches!(node, LogicalPlan::Extension(_)),
        });
        let has_choices =
            leaves.len() > 1 || leaves.iter().any(|leaf| !leaf.alternatives.is_empty());
        if has_other_sources || !has_choices {
            return None;
        }
        Some(Self {
            plan: plan.clone(),
            leaves,
            options,
        })
    }

    fn size_bytes(&self) -> u32 {
        let mut size_bytes = 0;
        visit_plan(&self.plan, |part| {
            size_bytes += PART_BYTES + part.as_literal().map_or(0, ScalarValue::size);
        });
        size_bytes.try_into().unwrap_or(u32::MAX)
    }
}

fn is_same_leaf(left: &Leaf, right: &Leaf) -> bool {
    let (Source::Table(left_table), Source::Table(right_table)) = (&left.source, &right.source)
    else {
        return false;
    };
    Arc::ptr_eq(left_table, right_table)
        && left.partition == right.partition
        && are_pairwise(&left.alternatives, &right.alternatives, is_same_alternative)
}

fn is_same_alternative(left: &Alternative, right: &Alternative) -> bool {
    Arc::ptr_eq(&left.rows, &right.rows) && left.values == right.values
}

fn are_pairwise<T>(left: &[T], right: &[T], is_same: fn(&T, &T) -> bool) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(a, b)| is_same(a, b))
}

impl PartialEq for CacheKey {
    fn eq(&self, other: &Self) -> bool {
        self.options == other.options
            && are_pairwise(&self.leaves, &other.leaves, is_same_leaf)
            && self.plan == other.plan
    }
}

impl Eq for CacheKey {}

impl Hash for CacheKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.plan.hash(state);
        for leaf in &self.leaves {
            if let Source::Table(table) = &leaf.source {
                Arc::as_ptr(table).hash(state);
            }
        }
    }
}
