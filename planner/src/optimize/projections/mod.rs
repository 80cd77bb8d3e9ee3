//! Chooses the projection that each read of a table uses.
//!
//! A *region* is a run of filters, projections and joins. What the node above it needs of its rows
//! is a [`Demand`]: an aggregate, for one, accepts rows that have been aggregated already. The way
//! from each table to the top of its region is an [`Access`], which is costed for every projection
//! that can serve it, and rebuilt over the cheapest.

mod access;
mod cost;
mod region;
mod substitute;
mod survey;

use covey_sql::error::Result;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Aggregate, Expr, Join, LogicalPlan, lit};
use itertools::Itertools;

use self::access::Access;
use self::region::{Demand, is_within_region, needed_below, paths_to_tables, top_n_demand};
use self::substitute::{Rebuilt, Substitution};
pub use self::survey::{ProjectionCost, Survey};
use crate::plan::expr::{coalesce, column, unaliased};
use crate::plan::{ColumnSet, Estimator, JoinCondition, Leaf, Names, Side, build, columns_read_by};

pub(super) fn has_alternatives(plan: &LogicalPlan) -> bool {
    build::any_node(plan, |node| {
        Leaf::of(node).is_some_and(|leaf| !leaf.alternatives.is_empty())
    })
}

/// A plan that reads the cheapest projection of each table.
pub(super) struct Choice {
    pub(super) plan: LogicalPlan,
    pub(super) reads_aggregate_projection: bool,
}

pub(super) fn choose(plan: LogicalPlan, names: &Names, task_count: usize) -> Result<Choice> {
    let mut chooser = Chooser::new(&plan, names, task_count, Goal::Choose);
    Ok(Choice {
        plan: chooser.visit_root(plan)?,
        reads_aggregate_projection: chooser.reads_aggregate_projection,
    })
}

/// Costs each read of a table with each of its projections, and chooses none.
pub(super) fn survey(plan: LogicalPlan, names: &Names, task_count: usize) -> Result<Vec<Survey>> {
    let mut chooser = Chooser::new(&plan, names, task_count, Goal::Survey);
    chooser.visit_root(plan)?;
    Ok(chooser.surveys)
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Choose,
    Survey,
}

struct Chooser<'a> {
    estimator: Estimator,
    names: &'a Names,
    task_count: usize,
    goal: Goal,
    surveys: Vec<Survey>,
    reads_aggregate_projection: bool,
}

impl<'a> Chooser<'a> {
    fn new(plan: &LogicalPlan, names: &'a Names, task_count: usize, goal: Goal) -> Self {
        Self {
            estimator: Estimator::of(plan),
            names,
            task_count,
            goal,
            surveys: Vec::new(),
            reads_aggregate_projection: false,
        }
    }

    fn visit_root(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let outputs = build::names_of(&plan).cloned().collect_vec();
        let mut demand = Demand::for_columns(outputs.iter().cloned().collect());
        let plan = self.visit_region(plan, &mut demand)?;
        build::project(plan, outputs.into_iter().map(column))
    }

    /// Chooses for the tables of the region that starts at `plan`, and then for the regions below.
    /// The demand's calls are rewritten to suit the result.
    #[recursive::recursive]
    fn visit_region(&mut self, mut plan: LogicalPlan, demand: &mut Demand) -> Result<LogicalPlan> {
        // A table that has been replaced has no alternatives, so no path leads to it any more.
        let mut kept_count = 0;
        while let Some(path) = paths_to_tables(&plan).into_iter().nth(kept_count) {
            let Some(rebuilt) = self.visit_table(&plan, &path, demand)? else {
                kept_count += 1;
                continue;
            };
            if demand.calls.is_some() {
                demand.calls = Some(rebuilt.calls);
            }
            self.estimator.trace_columns(&rebuilt.plan);
            plan = rebuilt.plan;
        }
        self.descend(plan, &demand.needed_columns())
    }

    /// Rebuilds a region over a projection of the table at the end of the path, if one is cheaper.
    fn visit_table(
        &mut self,
        region: &LogicalPlan,
        path: &[usize],
        demand: &Demand,
    ) -> Result<Option<Rebuilt>> {
        let access = Access::along(region, path, demand, &self.estimator)?;
        let substitutions = access
            .leaf
            .alternatives
            .iter()
            .filter_map(|alternative| Substitution::new(&access, alternative, self.names));
        if self.goal == Goal::Survey {
            let survey = Survey::of(&access, substitutions, self.task_count);
            self.surveys.push(survey);
            return Ok(None);
        }
        let mut cheapest = None;
        let mut min_cost = access.superprojection_cost(self.task_count);
        for substitution in substitutions {
            let cost = access.cost_with(&substitution, self.task_count);
            if cost < min_cost {
                min_cost = cost;
                cheapest = Some(substitution);
            }
        }
        let Some(cheapest) = cheapest else {
            return Ok(None);
        };
        self.reads_aggregate_projection |= cheapest.is_aggregated();
        cheapest.rebuild(&access).map(Some)
    }

    /// Goes down through a region whose tables have been visited, to the regions below it.
    #[recursive::recursive]
    fn descend(&mut self, plan: LogicalPlan, needed: &ColumnSet) -> Result<LogicalPlan> {
        if let LogicalPlan::Aggregate(aggregate) = &plan {
            return self.visit_aggregate(aggregate, needed);
        }
        let needed = needed_below(&plan, needed);
        if let Some(mut demand) = top_n_demand(&plan, &needed) {
            // That demand is made by two nodes together, so the region starts below both.
            let visited = plan.map_children(|lower| {
                lower.map_children(|input| {
                    Ok(Transformed::yes(self.visit_region(input, &mut demand)?))
                })
            })?;
            return Ok(visited.data);
        }

        // An input that is within the region makes no demand of its own.
        let mut demands = Vec::new();
        for index in 0..plan.inputs().len() {
            demands.push(match &plan {
                _ if is_within_region(&plan, index) => None,
                LogicalPlan::Join(join) => Some(self.join_demand(&plan, join, index, &needed)),
                _ => Some(Demand::for_columns(needed.clone())),
            });
        }
        let mut demands = demands.into_iter();
        let visited = plan.map_children(|input| {
            let visited = match demands.next().flatten() {
                Some(mut demand) => self.visit_region(input, &mut demand)?,
                None => self.descend(input, &needed)?,
            };
            Ok(Transformed::yes(visited))
        })?;
        Ok(visited.data)
    }

    fn join_demand(
        &self,
        plan: &LogicalPlan,
        join: &Join,
        input_index: usize,
        needed: &ColumnSet,
    ) -> Demand {
        let side = region::side_at(input_index);
        let mut demand = Demand::for_columns(needed.clone());
        demand.keys = JoinCondition::of(join).keys_of(side).to_vec();
        demand.partner_rows = Some(self.estimator.rows(side.other().input_of(join)));
        let asks_only_for_existence = matches!(
            join.join_type,
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark
        );
        // Duplicates make no difference to such a join, unless its condition is volatile.
        if side == Side::Right && asks_only_for_existence && is_within_region(plan, 0) {
            demand.calls = Some(Vec::new());
        }
        demand
    }

    fn visit_aggregate(
        &mut self,
        aggregate: &Aggregate,
        needed: &ColumnSet,
    ) -> Result<LogicalPlan> {
        let keys = &aggregate.group_expr;
        let original_calls = build::needed_calls(aggregate, needed);
        let mut demand = Demand::for_columns(columns_read_by(keys));
        demand.keys = keys.clone();
        demand.calls = Some(original_calls.clone());
        let input = self.visit_region(aggregate.input.as_ref().clone(), &mut demand)?;

        let calls = demand.calls.unwrap_or_default();
        let are_calls_unchanged = calls == original_calls;
        let grouped = build::aggregate(input, &build::key_names_of(aggregate), calls)?;
        if !keys.is_empty() || are_calls_unchanged {
            return Ok(grouped);
        }
        // A count of no rows is 0, but a sum of no counts is NULL.
        let mut outputs = Vec::new();
        for (name, call) in build::names_of(&grouped).zip(&original_calls) {
            outputs.push(match unaliased(call) {
                Expr::AggregateFunction(call) if call.func.name() == "count" => {
                    coalesce(column(name), lit(0_i64)).alias(name)
                }
                _ => column(name),
            });
        }
        build::project(grouped, outputs)
    }
}
