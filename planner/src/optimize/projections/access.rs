//! The way from a table to the top of its region, with every expression on it put in terms of the table's columns.

use std::collections::HashMap;
use std::sync::Arc;

use covey_sql::error::{Error, Result};
use covey_storage::catalog::Table;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Join, LogicalPlan};
use itertools::Itertools;

use super::{Demand, First, needed_below};
use crate::plan::expr::{all, column, name_of, replace};
use crate::plan::{Estimator, JoinCondition, Leaf, Source, also, build};

/// A larger value is worked out where it stands, and not copied into those that read it.
const MAX_INLINED_NODES: usize = 200;

/// A column of the table. A copy of the table elsewhere in the plan may have the same names, so these have a qualifier.
pub(super) fn own_column(name: &str) -> Expr {
    Expr::Column(Column::new(Some("own"), name))
}

/// For an expression that reads only the table.
pub(super) fn as_own(expr: &Expr) -> Result<Expr> {
    replace(expr.clone(), |part| {
        name_of(part).map(|name| own_column(name))
    })
}

pub(super) fn reads_own(expr: &Expr) -> bool {
    expr.column_refs()
        .iter()
        .any(|column| column.relation.is_some())
}

fn reads_only_own(expr: &Expr) -> bool {
    reads_own(expr)
        && expr
            .column_refs()
            .iter()
            .all(|column| column.relation.is_some())
}

pub(super) enum Stage<'p> {
    Filter(Vec<Expr>),
    /// The items that are not of the table alone, with their aliases.
    Project(Vec<Expr>),
    Join {
        join: &'p Join,
        side: usize,
        tests: Vec<Expr>,
    },
}

/// A join on the way, whose other side's keys let the scan drop rows.
pub(super) struct JoinFilter {
    pub(super) key: Expr,
    /// Of the table's rows, those that will find a match.
    pub(super) share: f64,
    /// Whether the keys that pass are likely to be neighbours.
    pub(super) is_stretch: bool,
}

impl JoinFilter {
    /// For each pair of the table's key and the other side's, which has so many rows. Only the strictest counts.
    fn of(pairs: Vec<(Expr, Expr)>, rows: f64, estimator: &Estimator) -> Option<Self> {
        let filter = |(key, other): (Expr, Expr)| {
            let stretch = estimator.stretch(&other, rows, &key);
            let domain = estimator
                .distinct_count(&other)?
                .max(estimator.distinct_count(&key)?);
            Some(Self {
                share: rows / stretch.unwrap_or(domain),
                is_stretch: stretch.is_some(),
                key,
            })
        };
        let filters = pairs
            .into_iter()
            .filter(|(key, _)| reads_only_own(key))
            .filter_map(filter);
        filters
            .filter(|filter| filter.share < 1.0)
            .min_by(|a, b| a.share.total_cmp(&b.share))
    }
}

pub(super) struct Access<'p> {
    pub(super) leaf: &'p Leaf,
    pub(super) table: &'p Arc<Table>,
    pub(super) estimator: &'p Estimator,
    /// From the table up.
    pub(super) stages: Vec<Stage<'p>>,
    /// These two have aliases.
    pub(super) outputs: Vec<Expr>,
    pub(super) calls: Option<Vec<Expr>>,
    /// Those before any join.
    pub(super) tests: Vec<Expr>,
    /// Of the first join, or else of the demand.
    pub(super) keys: Vec<Expr>,
    /// The rows of the other side of the first join.
    pub(super) partner_rows: Option<f64>,
    pub(super) join_filters: Vec<JoinFilter>,
    /// `None` if there is a join.
    pub(super) first: Option<First>,
}

impl<'p> Access<'p> {
    pub(super) fn along(
        top: &'p LogicalPlan,
        route: &[usize],
        demand: &Demand,
        estimator: &'p Estimator,
    ) -> Result<Self> {
        let (mut plan, mut needed, mut steps) = (
            top,
            also(&demand.outputs, demand.calls.iter().flatten()),
            Vec::new(),
        );
        for &side in route {
            let below = needed_below(plan, &needed);
            steps.push((plan, side, std::mem::replace(&mut needed, below)));
            plan = plan.inputs()[side];
        }
        let Some(
            leaf @ Leaf {
                source: Source::Table(table),
                ..
            },
        ) = Leaf::of(plan)
        else {
            return Err(Error::bug("a route does not end at a table"));
        };
        let mut values: HashMap<_, _> = build::names_of(plan)
            .map(|name| (name.clone(), own_column(name)))
            .collect();
        let (mut stages, mut tests, mut join_filters, mut first_join) =
            (Vec::new(), Vec::new(), Vec::new(), None);
        for (plan, side, needed) in steps.into_iter().rev() {
            let inline = |expr: Expr| replace(expr, |part| values.get(name_of(part)?).cloned());
            stages.push(match plan {
                LogicalPlan::Filter(filter) => {
                    let own = split_conjunction_owned(inline(filter.predicate.clone())?);
                    tests.extend(own.iter().filter(|_| first_join.is_none()).cloned());
                    Stage::Filter(own)
                }
                LogicalPlan::Join(join) => {
                    let (rows, mut pairs) = (estimator.rows(plan.inputs()[1 - side]), Vec::new());
                    for (left, right) in JoinCondition::of(join).keys {
                        pairs.push(if side == 0 {
                            (inline(left)?, right)
                        } else {
                            (inline(right)?, left)
                        });
                    }
                    first_join.get_or_insert_with(|| {
                        (
                            pairs.iter().map(|(key, _)| key.clone()).collect(),
                            Some(rows),
                        )
                    });
                    if matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi) {
                        join_filters.extend(JoinFilter::of(pairs, rows, estimator));
                    }
                    Stage::Join {
                        join,
                        side,
                        tests: JoinCondition::tests(join)
                            .into_iter()
                            .map(inline)
                            .try_collect()?,
                    }
                }
                projection => {
                    let (mut deferred, mut items) = (HashMap::new(), Vec::new());
                    let named = projection
                        .expressions()
                        .into_iter()
                        .zip(build::names_of(projection));
                    for (item, name) in named.filter(|(_, name)| needed.contains(*name)) {
                        let (value, mut nodes) = (inline(item.unalias())?, 0..MAX_INLINED_NODES);
                        match reads_only_own(&value)
                            && !value.exists(|_| Ok(nodes.next().is_none()))?
                        {
                            true => drop(deferred.insert(name.clone(), value)),
                            false => items.push(value.alias(name)),
                        }
                    }
                    values = deferred;
                    Stage::Project(items)
                }
            });
        }

        let inline =
            |expr: &Expr| replace(expr.clone(), |part| values.get(name_of(part)?).cloned());
        let outputs = build::names_of(top).filter(|name| demand.outputs.contains(*name));
        let first =
            demand
                .first
                .as_ref()
                .filter(|_| first_join.is_none())
                .map(|First { order, count }| {
                    let order = order
                        .iter()
                        .map(|key| inline(&key.expr).map(|value| key.with_expr(value)))
                        .try_collect()?;
                    Ok::<_, Error>(First {
                        order,
                        count: *count,
                    })
                });
        let (keys, partner_rows) = match first_join {
            Some(joined) => joined,
            None => (
                demand.keys.iter().map(inline).try_collect()?,
                demand.partner_rows,
            ),
        };
        Ok(Self {
            outputs: outputs
                .map(|name| inline(&column(name)).map(|value| value.alias(name)))
                .try_collect()?,
            calls: demand
                .calls
                .as_ref()
                .map(|calls| calls.iter().map(inline).try_collect())
                .transpose()?,
            first: first.transpose()?,
            leaf,
            table,
            estimator,
            stages,
            tests,
            keys,
            partner_rows,
            join_filters,
        })
    }

    /// All that is worked out from the table's rows, but for the calls.
    pub(super) fn uses(&self) -> impl Iterator<Item = &Expr> {
        let of_stages = self.stages.iter().flat_map(|stage| match stage {
            Stage::Filter(exprs) | Stage::Project(exprs) | Stage::Join { tests: exprs, .. } => {
                exprs
            }
        });
        of_stages.chain(&self.outputs)
    }

    /// Of the rows, those that pass these of its tests.
    pub(super) fn share<'e>(&self, tests: impl Iterator<Item = &'e Expr>) -> f64 {
        let tests = tests.cloned().collect_vec();
        if tests.is_empty() {
            1.0
        } else {
            self.estimator.share(&all(tests))
        }
    }
}
