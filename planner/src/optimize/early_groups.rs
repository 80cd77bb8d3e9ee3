//! Sums up one side of a join before the join, where that leaves it far fewer rows.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use covey_sql::error::Result;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, Join, LogicalPlan};
use itertools::Itertools;

use crate::plan::expr::{column, columns_in, is_risky, name_of, replace};
use crate::plan::{Estimator, Halves, JoinCondition, Names, build};

/// Fewer rows are not worth another operator.
const LEAST_ROWS: f64 = 30_000.0;
const LEAST_ROWS_IN_GROUP: f64 = 4.0;

pub(super) struct EarlyGroups<'a> {
    pub(super) estimator: Estimator,
    pub(super) names: &'a Names,
    /// Whether to do it wherever it is right, for tests.
    pub(super) is_forced: bool,
}

/// An aggregate's keys and calls, in terms of the columns of the join below it.
struct OverJoin<'p> {
    keys: Vec<Expr>,
    calls: Vec<Expr>,
    join: &'p Join,
}

impl<'p> OverJoin<'p> {
    fn of(aggregate: &'p Aggregate) -> Option<Self> {
        const MAX_NODES: usize = 2000;
        let (mut exprs, mut input) = (
            [&aggregate.group_expr[..], &aggregate.aggr_expr].concat(),
            &*aggregate.input,
        );
        while let LogicalPlan::Projection(projection) = input {
            let values: HashMap<_, _> = build::names_of(input).zip(&projection.expr).collect();
            let inline = |expr| {
                replace(expr, |part| {
                    Some((*values.get(name_of(part)?)?).clone().unalias())
                })
            };
            (exprs, input) = (
                exprs.into_iter().map(inline).try_collect().ok()?,
                &projection.input,
            );
            let mut nodes = 0..MAX_NODES;
            let mut is_unfit = |part: &Expr| Ok(nodes.next().is_none() || part.is_volatile_node());
            if exprs
                .iter()
                .chain(&projection.expr)
                .any(|expr| expr.exists(&mut is_unfit).unwrap_or(true))
            {
                return None;
            }
        }
        let LogicalPlan::Join(join) = input else {
            return None;
        };
        let calls = exprs.split_off(aggregate.group_expr.len());
        (!calls.iter().chain(&join.filter).any(Expr::is_volatile)).then_some(Self {
            keys: exprs,
            calls,
            join,
        })
    }

    /// Whether the calls can be made on this side's rows alone, even on those that the join would drop.
    fn may_group(&self, side: &LogicalPlan, is_right: bool) -> bool {
        let args = self
            .calls
            .iter()
            .flat_map(|call| match call.clone().unalias() {
                Expr::AggregateFunction(call) => call.params.args,
                other => vec![other],
            });
        // Only decimals have room enough that ordinary values never overflow.
        let is_narrow = |part: &Expr| {
            Ok(matches!(part, Expr::ScalarFunction(_))
                && !matches!(part.get_type(side.schema())?, DataType::Decimal128(..)))
        };
        let is_fit = |arg: Expr| match (self.join.join_type, is_right) {
            _ if !columns_in(&arg)
                .iter()
                .all(|name| build::has_column(side, name)) =>
            {
                false
            }
            (JoinType::Inner, _) | (JoinType::Left, false) => {
                !is_risky(&arg) && !arg.exists(is_narrow).unwrap_or(true)
            }
            // A row that the join fills with NULL must add nothing.
            (JoinType::Left, true) => name_of(&arg).is_some(),
            _ => false,
        };
        matches!(self.join.join_type, JoinType::Inner | JoinType::Left)
            && args.into_iter().all(is_fit)
    }
}

impl EarlyGroups<'_> {
    pub(super) fn apply(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let rewritten = plan.transform_down(|node| {
            let LogicalPlan::Aggregate(aggregate) = &node else {
                return Ok(Transformed::no(node));
            };
            let Some(over) = OverJoin::of(aggregate) else {
                return Ok(Transformed::no(node));
            };
            let found = [false, true]
                .into_iter()
                .find_map(|is_right| self.split(&node, &over, is_right).transpose());
            Ok(found
                .transpose()?
                .map_or(Transformed::no(node), Transformed::yes))
        });
        Ok(rewritten?.data)
    }

    fn split(
        &self,
        aggregate: &LogicalPlan,
        over: &OverJoin,
        is_right: bool,
    ) -> Result<Option<LogicalPlan>> {
        let OverJoin { keys, calls, join } = over;
        let (side, other) = if is_right {
            (&*join.right, &*join.left)
        } else {
            (&*join.left, &*join.right)
        };
        let tests = JoinCondition::tests(join);
        let own = |exprs: &[Expr]| {
            exprs
                .iter()
                .flat_map(columns_in)
                .filter(|name| build::has_column(side, name))
                .unique()
                .collect_vec()
        };
        let (joined, kept) = (own(&tests), own(&[&tests[..], keys].concat()));
        // Grouping would make one of 0 and -0.
        let is_float = |name: &String| {
            column(name)
                .get_type(side.schema())
                .is_ok_and(|own| own.is_floating())
        };
        if joined.is_empty()
            || kept.iter().any(is_float)
            || is_grouped(side)
            || !over.may_group(side, is_right)
        {
            return Ok(None);
        }
        let is_text = |name: &String| {
            column(name)
                .get_type(other.schema())
                .is_ok_and(|own| own == DataType::Utf8View)
        };
        // Several texts are so slow to join and group that this pays even if the other keys leave many groups.
        let deciding = if keys.iter().flat_map(columns_in).filter(is_text).count() > 1 {
            &joined
        } else {
            &kept
        };
        let Some(halves) =
            Halves::of(calls, self.names).filter(|_| self.pays(join, side, deciding))
        else {
            return Ok(None);
        };

        let grouped = build::aggregate(side.clone(), &kept, halves.first)?;
        let (left, right) = if is_right {
            (other.clone(), grouped)
        } else {
            (grouped, other.clone())
        };
        let (plan, outputs) = (
            build::join(left, right, join.join_type, tests)?,
            build::names_of(aggregate),
        );
        let key_names = build::names_of(aggregate)
            .take(keys.len())
            .cloned()
            .collect_vec();
        let parts = halves.second.iter().flat_map(columns_in).map(column);
        let plan = build::project(
            plan,
            keys.iter()
                .zip(&key_names)
                .map(named)
                .chain(parts)
                .collect_vec(),
        )?;
        let plan = build::extend(
            build::aggregate(plan, &key_names, halves.second)?,
            halves.finish,
        )?;
        build::project(plan, outputs.map(column)).map(Some)
    }

    fn pays(&self, join: &Join, side: &LogicalPlan, keys: &[String]) -> bool {
        let rows = self.estimator.rows(side);
        let keys = keys.iter().map(column).collect_vec();
        self.is_forced
            || rows >= LEAST_ROWS
                && self.estimator.combinations(keys.iter(), rows) * LEAST_ROWS_IN_GROUP <= rows
                && self.estimator.rows(&LogicalPlan::Join(join.clone())) >= rows / 2.0
    }
}

fn named((value, name): (&Expr, &String)) -> Expr {
    if name_of(value) == Some(name) {
        value.clone()
    } else {
        value.clone().alias(name)
    }
}

/// Whether its rows are groups already, as they are where this has been done.
fn is_grouped(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_grouped(&projection.input),
        other => matches!(other, LogicalPlan::Aggregate(_)),
    }
}
