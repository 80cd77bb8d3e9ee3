//! Chooses the projection that each read of a table uses.
//!
//! A *region* is a run of filters, projections and joins. What the node above it wants of its rows is a [`Demand`]: an
//! aggregate, for one, takes rows that have been summed up already. The way from each table to the top of its region is
//! an [`Access`], which is costed for every projection that can serve it, and rebuilt over the cheapest.

mod access;
mod cost;
mod substitute;

use std::sync::Arc;

use access::Access;
use covey_exec::functions::has_effect;
use covey_sql::error::Result;
use covey_storage::catalog::Table;
use covey_storage::ids::{ColumnId, ObjectId};
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, Expr, Filter, LogicalPlan, Operator, SortExpr, Window, lit,
};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use substitute::Substitution;

use crate::plan::expr::{coalesce, column, name_of};
use crate::plan::{Estimator, JoinCondition, Leaf, Names, Needed, also, build};

#[derive(Clone, Default)]
struct Demand {
    outputs: Needed,
    /// If rows that agree in the outputs may be one, the aggregates that are wanted of them, with their aliases.
    calls: Option<Vec<Expr>>,
    /// Rows that agree in these will be brought together.
    keys: Vec<Expr>,
    /// The rows of the other side, if that is for a join.
    partner_rows: Option<f64>,
    first: Option<First>,
}

/// Only so many rows are wanted of each group of the demand's keys.
#[derive(Clone)]
struct First {
    order: Vec<SortExpr>,
    count: u64,
}

/// What one read of a table costs, for the designer.
pub struct Survey {
    pub table: Arc<Table>,
    pub own_cost: f64,
    /// Each projection that can serve it, with its cost and the columns that it would read.
    pub options: Vec<(ObjectId, f64, Vec<ColumnId>)>,
    /// The columns whose order would spare it rows, the best first.
    pub filtered: Vec<ColumnId>,
    /// Those by which its rows are joined or grouped.
    pub keys: Vec<ColumnId>,
}

pub(super) struct Chooser<'a> {
    estimator: Estimator,
    names: &'a Names,
    task_count: usize,
    /// If so, it only takes note, and changes nothing.
    surveys: Option<&'a mut Vec<Survey>>,
    /// Whether it has put groups in the place of rows, which may change the best order of joins.
    pub(super) has_merged: bool,
}

pub(super) fn has_choices(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(Leaf::of(node).is_some_and(|leaf| !leaf.alternatives.is_empty())))
        .unwrap_or(false)
}

/// Whether a row of this input goes on, with its own values, as often as it came.
fn is_within_region(plan: &LogicalPlan, input: usize) -> bool {
    let is_kind = match plan {
        LogicalPlan::Filter(_) | LogicalPlan::Projection(_) => true,
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::Inner => true,
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
                input == 0
            }
            _ => false,
        },
        _ => false,
    };
    is_kind && !plan.expressions().iter().any(Expr::is_volatile)
}

/// What a node reads of its inputs, when these columns are read of it.
fn needed_below(plan: &LogicalPlan, needed: &Needed) -> Needed {
    match plan {
        LogicalPlan::Projection(projection) => {
            let items = projection.expr.iter().zip(build::names_of(plan));
            also(
                &Needed::new(),
                items
                    .filter(|(expr, name)| needed.contains(*name) || has_effect(expr))
                    .map(|(expr, _)| expr),
            )
        }
        other => also(needed, &other.expressions()),
    }
}

/// The ways down to the region's tables, as places among inputs.
#[recursive::recursive]
fn routes(plan: &LogicalPlan) -> Vec<Vec<usize>> {
    if let Some(leaf) = Leaf::of(plan) {
        return Vec::from_iter((!leaf.alternatives.is_empty()).then(Vec::new));
    }
    let inputs = plan
        .inputs()
        .into_iter()
        .enumerate()
        .filter(|(place, _)| is_within_region(plan, *place));
    inputs
        .flat_map(|(place, input)| {
            routes(input)
                .into_iter()
                .map(move |route| [vec![place], route].concat())
        })
        .collect()
}

/// For a filter that keeps the first rows of each of a window's partitions, the keys of those and which rows it keeps.
fn first_of_window(filter: &Filter, window: &Window) -> Option<(Vec<Expr>, First)> {
    let [Expr::Alias(alias)] = &window.window_expr[..] else {
        return None;
    };
    let Expr::WindowFunction(call) = &*alias.expr else {
        return None;
    };
    let bound = |test: &&Expr| {
        let Expr::BinaryExpr(test) = test else {
            return None;
        };
        let number = if let Expr::Cast(cast) = &*test.left {
            &cast.expr
        } else {
            &test.left
        };
        let count = match *test
            .right
            .as_literal()
            .filter(|_| name_of(number) == Some(&alias.name))?
        {
            ScalarValue::Int64(count) => u64::try_from(count?).ok()?,
            ScalarValue::UInt64(count) => count?,
            _ => return None,
        };
        match test.op {
            Operator::Eq | Operator::LtEq => Some(count),
            Operator::Lt => count.checked_sub(1),
            _ => None,
        }
    };
    let count = split_conjunction(&filter.predicate)
        .iter()
        .filter_map(bound)
        .min()?;
    (call.fun.name() == "row_number").then(|| {
        (
            call.params.partition_by.clone(),
            First {
                order: call.params.order_by.clone(),
                count,
            },
        )
    })
}

impl<'a> Chooser<'a> {
    pub(super) fn new(
        plan: &LogicalPlan,
        names: &'a Names,
        task_count: usize,
        surveys: Option<&'a mut Vec<Survey>>,
    ) -> Self {
        Self {
            estimator: Estimator::of(plan),
            names,
            task_count,
            surveys,
            has_merged: false,
        }
    }

    pub(super) fn choose(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let outputs = build::names_of(&plan).cloned().collect_vec();
        let plan = self.region(
            plan,
            &mut Demand {
                outputs: outputs.iter().cloned().collect(),
                ..Demand::default()
            },
        )?;
        build::project(plan, outputs.into_iter().map(column))
    }

    /// The demand's calls are changed to suit the result.
    #[recursive::recursive]
    fn region(&mut self, mut plan: LogicalPlan, demand: &mut Demand) -> Result<LogicalPlan> {
        let mut kept_count = 0;
        while let Some(route) = routes(&plan).into_iter().nth(kept_count) {
            let access = Access::along(&plan, &route, demand, &self.estimator)?;
            let own_cost = access.own_cost(self.task_count);
            let options = access
                .leaf
                .alternatives
                .iter()
                .filter_map(|each| Substitution::new(&access, each, self.names));
            let options = options.map(|option| (access.cost_of(&option, self.task_count), option));
            if let Some(surveys) = &mut self.surveys {
                surveys.push(access.survey(own_cost, options));
            } else if let Some((_, best)) = options
                .filter(|(cost, _)| *cost < own_cost)
                .min_by(|a, b| a.0.total_cmp(&b.0))
            {
                self.has_merged |= best.merges();
                let (rebuilt, calls) = best.rebuild(&access)?;
                drop(access);
                demand.calls = demand.calls.take().map(|_| calls);
                self.estimator.trace(&rebuilt);
                plan = rebuilt;
                continue;
            }
            kept_count += 1;
        }
        self.descend(plan, &also(&demand.outputs, demand.calls.iter().flatten()))
    }

    /// Goes down to the regions below this one.
    #[recursive::recursive]
    fn descend(&mut self, plan: LogicalPlan, needed: &Needed) -> Result<LogicalPlan> {
        let below = Demand {
            outputs: needed_below(&plan, needed),
            ..Demand::default()
        };
        let mut demands = vec![below.clone(); plan.inputs().len().min(2)];
        match &plan {
            LogicalPlan::Aggregate(aggregate) => return self.aggregate(&plan, aggregate, needed),
            LogicalPlan::Filter(filter)
                if let LogicalPlan::Window(window) = &*filter.input
                    && let Some((keys, first)) = first_of_window(filter, window) =>
            {
                return self.beneath(
                    plan,
                    Demand {
                        keys,
                        first: Some(first),
                        ..below
                    },
                );
            }
            LogicalPlan::Limit(limit)
                if let (LogicalPlan::Sort(sort), Ok((skip, Some(fetch)))) =
                    (&*limit.input, build::limits_of(limit)) =>
            {
                let first = Some(First {
                    order: sort.expr.clone(),
                    count: skip.saturating_add(fetch) as u64,
                });
                return self.beneath(plan, Demand { first, ..below });
            }
            LogicalPlan::Join(join) => {
                let (left, right) = JoinCondition::of(join).keys.into_iter().unzip();
                (demands[0].keys, demands[0].partner_rows) =
                    (left, Some(self.estimator.rows(&join.right)));
                (demands[1].keys, demands[1].partner_rows) =
                    (right, Some(self.estimator.rows(&join.left)));
                let is_tested = matches!(
                    join.join_type,
                    JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark
                );
                demands[1].calls = (is_tested && is_within_region(&plan, 0)).then(Vec::new);
            }
            _ => {}
        }
        let are_within = (0..plan.inputs().len())
            .map(|input| input < 2 && is_within_region(&plan, input))
            .collect_vec();
        let mut places = 0..;
        let chosen = plan.map_children(|input| {
            let place = places.next().unwrap_or_default();
            let mut demand = demands.get(place).unwrap_or(&below).clone();
            Ok(Transformed::yes(match are_within[place] {
                true => self.descend(input, &demand.outputs)?,
                false => self.region(input, &mut demand)?,
            }))
        });
        Ok(chosen?.data)
    }

    /// For two nodes that together want only the first rows.
    fn beneath(&mut self, plan: LogicalPlan, mut demand: Demand) -> Result<LogicalPlan> {
        demand.outputs = needed_below(plan.inputs()[0], &demand.outputs);
        let chosen = plan.map_children(|lower| {
            lower.map_children(|input| Ok(Transformed::yes(self.region(input, &mut demand)?)))
        });
        Ok(chosen?.data)
    }

    fn aggregate(
        &mut self,
        plan: &LogicalPlan,
        aggregate: &Aggregate,
        needed: &Needed,
    ) -> Result<LogicalPlan> {
        let (keys, named) = (
            &aggregate.group_expr,
            aggregate
                .aggr_expr
                .iter()
                .zip(build::names_of(plan).skip(aggregate.group_expr.len())),
        );
        let calls = named
            .filter(|(_, name)| needed.contains(*name))
            .map(|(call, _)| call.clone())
            .collect_vec();
        let outputs = also(&Needed::new(), keys);
        let mut demand = Demand {
            outputs,
            calls: Some(calls.clone()),
            keys: keys.clone(),
            ..Demand::default()
        };
        let input = self.region(aggregate.input.as_ref().clone(), &mut demand)?;
        let key_names = build::names_of(plan)
            .take(keys.len())
            .cloned()
            .collect_vec();
        let grouped =
            build::aggregate(input, &key_names, demand.calls.clone().unwrap_or_default())?;
        if !keys.is_empty() || demand.calls.as_ref() == Some(&calls) {
            return Ok(grouped);
        }
        // A count of no rows is 0, but a sum of no counts is NULL.
        let is_count = |call: &Expr| matches!(call.clone().unalias(), Expr::AggregateFunction(call) if call.func.name() == "count");
        let value = |(name, call): (&String, &Expr)| match is_count(call) {
            true => coalesce(column(name), lit(0_i64)).alias(name),
            false => column(name),
        };
        let values = build::names_of(&grouped)
            .zip(&calls)
            .map(value)
            .collect_vec();
        build::project(grouped, values)
    }
}
