//! Rewrites a logical plan into one that gives the same rows for less work.

mod early_groups;
mod join_order;
mod memo;
mod outer_joins;
mod projections;
mod push_filters;
mod shared_arguments;
mod shared_rows;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use covey_sql::error::{Error, Result};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use early_groups::EarlyGroups;
pub use memo::Memo;
use projections::Chooser;
pub use projections::Survey;
use push_filters::PushFilters;
pub use shared_rows::wanted_rows;

use crate::plan::expr::{all, column, fold, step_of};
use crate::plan::{Estimator, Leaf, Names, Source, build, conjuncts};

/// What the optimiser knows of the nodes that will run a plan.
#[derive(Clone, Copy)]
pub struct Options {
    pub task_count: usize,
    pub is_forced: bool,
}

/// What a query's steps came to, by their positions.
#[derive(Default)]
pub struct StepResults {
    pub values: HashMap<usize, Expr>,
    pub rows: HashMap<usize, Vec<RecordBatch>>,
}

impl StepResults {
    fn fill(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.values.is_empty() && self.rows.is_empty() {
            return Ok(plan);
        }
        Ok(plan
            .transform_up(|node| fill_in(node, self).map(Transformed::yes))?
            .data)
    }
}

pub fn optimize(
    plan: LogicalPlan,
    results: &StepResults,
    options: Options,
    memo: &Memo,
) -> Result<LogicalPlan> {
    memo.optimized(results.fill(plan)?, options, |plan| {
        best_plan(plan, options)
    })
}

fn best_plan(plan: LogicalPlan, options: Options) -> Result<LogicalPlan> {
    let (mut plan, names) = (over_tables(plan)?, Names::after_binding());
    if projections::has_choices(&plan) {
        let mut chooser = Chooser::new(&plan, &names, options.task_count, None);
        plan = chooser.choose(plan)?;
        if chooser.has_merged {
            plan = join_order::reorder(&Estimator::of(&plan), plan)?;
        }
    }
    if plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))? {
        plan = EarlyGroups {
            estimator: Estimator::of(&plan),
            names: &names,
            is_forced: options.is_forced,
        }
        .apply(plan)?;
    }
    shared_arguments::share_arguments(plan, &names)
}

/// What each read of a table would cost, with each projection that could serve it.
pub fn survey(plan: LogicalPlan, results: &StepResults, task_count: usize) -> Result<Vec<Survey>> {
    let (plan, mut surveys) = (over_tables(results.fill(plan)?)?, Vec::new());
    Chooser::new(
        &plan,
        &Names::after_binding(),
        task_count,
        Some(&mut surveys),
    )
    .choose(plan)?;
    Ok(surveys)
}

/// The best plan that reads only superprojections.
fn over_tables(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = with_filters_sunk(plan)?;
    let has_joins = plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))?;
    if has_joins {
        join_order::reorder(&Estimator::of(&plan), plan)
    } else {
        Ok(plan)
    }
}

fn with_filters_sunk(plan: LogicalPlan) -> Result<LogicalPlan> {
    // DataFusion's simplifier is left out: the binder has folded constants, by PostgreSQL's rules.
    static RULES: LazyLock<(Optimizer, OptimizerContext)> = LazyLock::new(|| {
        let rules = Optimizer::with_rules(vec![
            Arc::new(EliminateOuterJoin::new()),
            Arc::new(PushFilters),
            Arc::new(ExtractEquijoinPredicate::new()),
        ]);
        (rules, OptimizerContext::new())
    });

    let sunk = |plan| RULES.0.optimize(plan, &RULES.1, |_, _| {});
    let plan = sunk(
        plan.transform_up(|node| Ok(Transformed::yes(simplify(node)?)))?
            .data,
    )?;
    let tested = outer_joins::test_filled_keys(plan)?;
    Ok(if tested.transformed {
        sunk(tested.data)?
    } else {
        tested.data
    })
}

fn fill_in(node: LogicalPlan, results: &StepResults) -> FusionResult<LogicalPlan> {
    if let Some(
        leaf @ Leaf {
            source: Source::Step(step),
            ..
        },
    ) = Leaf::of(&node)
    {
        let rows = results
            .rows
            .get(step)
            .ok_or_else(|| Error::bug("a step has not run"))?;
        return Ok(Leaf {
            source: Source::Rows(rows.clone()),
            ..leaf.clone()
        }
        .into_plan());
    }
    if results.values.is_empty() {
        return Ok(node);
    }
    let fill = |part: Expr| {
        Ok(Transformed::yes(
            step_of(&part)
                .and_then(|step| results.values.get(&step))
                .cloned()
                .unwrap_or_else(|| fold(part)),
        ))
    };
    Ok(node.map_expressions(|expr| expr.transform_up(fill))?.data)
}

fn simplify(node: LogicalPlan) -> Result<LogicalPlan> {
    match node {
        LogicalPlan::Filter(filter) => match (
            conjuncts(filter.predicate),
            Arc::unwrap_or_clone(filter.input),
        ) {
            (conjuncts, input) if conjuncts == [lit(false)] => Ok(build::limit(input, 0, Some(0))),
            (conjuncts, input) => {
                let (volatile, stable) = conjuncts.into_iter().partition(Expr::is_volatile);
                filter_in_place(build::filter(input, stable)?, volatile)
            }
        },
        // DataFusion would sink a test that reads no column below this, which makes a row out of none.
        LogicalPlan::Aggregate(ref aggregate) if aggregate.group_expr.is_empty() => {
            Ok(build::limit(node, 0, Some(1)))
        }
        other => Ok(other),
    }
}

/// A test of `random()` must be made once for each of these rows. DataFusion would sink it below joins
/// and aggregates, but leaves it alone as a computed column.
fn filter_in_place(input: LogicalPlan, tests: Vec<Expr>) -> Result<LogicalPlan> {
    const VERDICT: &str = "passes";
    if tests.is_empty() {
        return Ok(input);
    }
    let columns: Vec<_> = build::names_of(&input).map(column).collect();
    build::project(
        build::filter(
            build::extend(input, vec![all(tests).alias(VERDICT)])?,
            vec![column(VERDICT)],
        )?,
        columns,
    )
}
