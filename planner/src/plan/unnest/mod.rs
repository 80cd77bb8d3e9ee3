//! Turns a subquery that reads the outer row into a join, so that it runs once and not once a row.
//!
//! Most such subqueries read the outer row only in filters, which can be pulled up into the join's
//! condition: see [`pull_up`]. Any other is run for all the outer values at once: see [`domain`].

mod domain;
mod outer;
mod pull_up;
mod scalar;

use arrow::datatypes::DataType;
use covey_sql::error::{Error, Result};
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, cast};
use itertools::Itertools;

use self::domain::Domain;
pub use self::outer::outer_columns;
use self::outer::{correlated_columns, localize, varies_by_outer_row};
use self::pull_up::pull_up;
pub use self::scalar::too_many_rows;
use super::expr::{column, row_number};
use super::{Names, Series, Steps, build, may_vary};

pub struct Unnester<'a> {
    pub names: &'a Names,
    pub steps: &'a mut Steps,
}

impl Unnester<'_> {
    /// Joins two plans, of which the right may read the left's columns.
    pub fn join(
        &mut self,
        mut left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        mut predicates: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let mut outer = correlated_columns(&right, &left);
        if kind == JoinType::Inner
            && !outer.is_empty()
            && let Some(inlined) = inline(&left, &right, &outer)?
        {
            return build::filter(inlined, predicates);
        }
        if varies_by_outer_row(&right, &outer) {
            // With its number among the outer values, no two rows share a run of the subquery.
            let number = self.names.fresh("row_number");
            left = self.numbered(left, &number)?;
            outer.push(number);
        } else if let Some(pulled) = pull_up(&right, &outer, self.names)? {
            for predicate in pulled.predicates {
                predicates.push(localize(predicate, &outer)?);
            }
            return build::join(left, pulled.plan, kind, predicates);
        }

        // The domain holds a copy of the left plan.
        if domain::is_costly_to_copy(&left, &outer) && outer_columns(&left).is_empty() {
            left = self.run_once(left)?;
        } else if may_vary(&left) {
            left = self.run_varying_parts_once(left)?;
        }
        let unnested = Domain::of(self.names, self.steps, &left, &outer)?.unnest(&right)?;
        predicates.extend(unnested.predicates);
        build::join(left, unnested.plan, kind, predicates)
    }

    /// Adds to `left` a column called `name`, which tells whether the subquery has rows.
    pub fn join_mark(
        &mut self,
        left: LogicalPlan,
        subquery: LogicalPlan,
        name: &str,
    ) -> Result<LogicalPlan> {
        let mut outputs: Vec<_> = build::names_of(&left).map(column).collect();
        outputs.push(column("mark").alias(name));
        let marked = self.join(left, subquery, JoinType::LeftMark, Vec::new())?;
        build::project(marked, outputs)
    }

    /// Gives each row a number that is the same in every copy of the plan.
    fn numbered(&mut self, plan: LogicalPlan, name: &str) -> Result<LogicalPlan> {
        if !outer_columns(&plan).is_empty() {
            return Err(Error::unsupported(
                "a volatile function in a correlated subquery within another",
            ));
        }
        let unsigned = self.names.fresh(name);
        let mut outputs: Vec<_> = build::names_of(&plan).map(column).collect();
        outputs.push(cast(column(&unsigned), DataType::Int64).alias(name));
        let call = row_number(Vec::new(), Vec::new()).alias(&unsigned);
        let numbered = build::project(build::window(plan, call)?, outputs)?;
        self.run_once(numbered)
    }

    /// Makes the plan a step, whose rows all its copies read.
    fn run_once(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let columns = build::names_of(&plan).cloned().collect();
        self.steps.materialize(plan, columns)
    }

    /// Makes a step of each part that could give other rows on a second run, unless that part reads
    /// an outer row.
    fn run_varying_parts_once(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let rewritten = plan.transform_down(|mut node| {
            // A sort stays with the limit above it, which needs its keys.
            if matches!(node, LogicalPlan::Sort(_)) || !outer_columns(&node).is_empty() {
                return Ok(Transformed::no(node));
            }
            if may_vary(&node) {
                node = self.run_once(node)?;
            }
            Ok(Transformed::new(node, true, TreeNodeRecursion::Jump))
        })?;
        Ok(rewritten.data)
    }
}

/// Rebuilds over `left` a plan that makes its rows from the outer row alone, so that no join is
/// needed. The result is `None` for any other plan.
#[recursive::recursive]
fn inline(left: &LogicalPlan, plan: &LogicalPlan, outer: &[String]) -> Result<Option<LogicalPlan>> {
    let input = match plan {
        LogicalPlan::EmptyRelation(_) => return Ok(Some(left.clone())),
        LogicalPlan::Projection(projection) => &*projection.input,
        LogicalPlan::Filter(filter) => &*filter.input,
        _ if let Some(series) = Series::of(plan) => &series.input,
        _ => return Ok(None),
    };
    let Some(input) = inline(left, input, outer)? else {
        return Ok(None);
    };
    let exprs: Vec<_> = plan
        .expressions()
        .into_iter()
        .map(|expr| localize(expr, outer))
        .try_collect()?;
    let inlined = match plan {
        LogicalPlan::Filter(_) => build::filter(input, exprs)?,
        _ if let Some(series) = Series::of(plan) => series.over(input, exprs)?,
        _ => build::project(input, build::names_of(left).map(column).chain(exprs))?,
    };
    Ok(Some(inlined))
}
