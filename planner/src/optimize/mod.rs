//! Rewrites a logical plan into one that gives the same rows for less work.

mod common_arguments;
mod early_aggregation;
mod join_order;
mod jsonb_paths;
mod numeric_shortcuts;
mod outer_joins;
mod plan_cache;
mod projections;
mod push_down;
mod shared_rows;
mod step_results;
mod virtual_scans;

use covey_sql::error::Result;
use datafusion::logical_expr::LogicalPlan;

use self::common_arguments::compute_common_arguments_once;
use self::early_aggregation::aggregate_before_joins;
use self::join_order::reorder_joins;
use self::jsonb_paths::read_paths_in_scans;
use self::numeric_shortcuts::fuse_arithmetic;
pub use self::plan_cache::PlanCache;
pub use self::projections::{ProjectionCost, Survey};
use self::push_down::push_down_filters;
pub use self::shared_rows::wanted_rows;
pub use self::step_results::StepResults;
pub use self::virtual_scans::{ScanRequest, VirtualScans};
use crate::plan::{Costs, Names, build};

/// All that the optimiser knows besides the plan.
#[derive(Clone, Copy, PartialEq)]
pub struct Options {
    /// A stage that runs on the whole team has this many tasks.
    pub task_count: usize,
    pub costs: Costs,
}

pub fn optimize(
    plan: LogicalPlan,
    results: &StepResults,
    options: Options,
    cache: &PlanCache,
) -> Result<LogicalPlan> {
    let plan = results.substitute_into(plan)?;
    cache.get_or_optimize(plan, options, best_plan)
}

/// Works out what each read of a table would cost with each projection that could serve it.
pub fn survey(plan: LogicalPlan, results: &StepResults, task_count: usize) -> Result<Vec<Survey>> {
    let plan = best_plan_over_superprojections(results.substitute_into(plan)?)?;
    projections::survey(plan, &Names::after_binding(), task_count)
}

fn best_plan(plan: LogicalPlan, options: Options) -> Result<LogicalPlan> {
    let names = Names::after_binding();
    let mut plan = best_plan_over_superprojections(plan)?;
    if projections::has_alternatives(&plan) {
        let choice = projections::choose(plan, &names, options.task_count)?;
        plan = choice.plan;
        // An aggregate projection has fewer rows than its table, which may change the best order.
        if choice.reads_aggregate_projection {
            plan = reorder_joins(plan)?;
        }
    }
    if has_joins(&plan) {
        plan = aggregate_before_joins(plan, &names, &options.costs)?;
    }
    // Projections are matched by the expressions that this replaces, so they are chosen first.
    plan = read_paths_in_scans(plan, &names)?;
    fuse_arithmetic(compute_common_arguments_once(plan, &names)?)
}

fn best_plan_over_superprojections(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = push_down_filters(plan)?;
    if has_joins(&plan) {
        reorder_joins(plan)
    } else {
        Ok(plan)
    }
}

fn has_joins(plan: &LogicalPlan) -> bool {
    build::any_node(plan, |node| matches!(node, LogicalPlan::Join(_)))
}
