//! Estimates of how many rows a plan gives, from row counts, column bounds and distinct-value sketches.
//!
//! Columns are taken to be uniform and independent. A wrong estimate costs time, never an answer.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use covey_storage::catalog::Table;
use covey_storage::ids::ColumnId;
use covey_storage::values::Key;
use datafusion::common::JoinType;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::{JoinCondition, comparison_with_constant};
use crate::plan::expr::{columns_in, name_of};
use crate::plan::{Leaf, Series, Source, build};

/// The shares of rows that tests pass when nothing is known of their columns.
const EQUAL_SHARE: f64 = 0.05;
const PATTERN_SHARE: f64 = 0.1;
const OTHER_SHARE: f64 = 1.0 / 3.0;
const SERIES_LENGTH: f64 = 1000.0;
const MAX_STRETCH_SHARE: f64 = 0.7;

/// The stored column that a plan's column is a copy of.
#[derive(Clone)]
struct Origin {
    table: Arc<Table>,
    column: ColumnId,
    /// Tells apart two reads of one table.
    leaf: usize,
    distinct_count: f64,
    range: OnceCell<Option<(f64, f64)>>,
}

impl Origin {
    fn range(&self) -> Option<(f64, f64)> {
        *self.range.get_or_init(|| self.find_range())
    }

    /// Of its values, those within the bounds of another column's.
    fn distinct_within(&self, other: &Self) -> Option<f64> {
        let ((least, greatest), (low, high)) = self.range().zip(other.range())?;
        Some(
            self.distinct_count * (greatest.min(high) - least.max(low) + 1.0)
                / (greatest - least + 1.0),
        )
    }

    fn find_range(&self) -> Option<(f64, f64)> {
        let ranges = self.table.containers().filter_map(|stored| {
            match stored.container.bounds.get(&self.column)?.range {
                Some((Key::Number(least), Key::Number(greatest))) => {
                    Some([least as f64, greatest as f64])
                }
                _ => None,
            }
        });
        ranges.flatten().minmax().into_option()
    }
}

#[derive(Default)]
pub struct Estimator {
    origins: HashMap<String, Origin>,
}

impl Estimator {
    pub fn of(plan: &LogicalPlan) -> Self {
        let mut estimator = Self::default();
        estimator.trace(plan);
        estimator
    }

    /// Learns of the plan's columns, besides those that it knows.
    pub(crate) fn trace(&mut self, plan: &LogicalPlan) {
        plan.inputs()
            .into_iter()
            .for_each(|input| self.trace(input));
        if let Some(Leaf {
            source: Source::Table(table),
            schema,
            ..
        }) = Leaf::of(plan)
        {
            let leaf = self.origins.len();
            for (field, column) in schema.fields().iter().zip(&table.definition.columns) {
                self.origins.entry(field.name().clone()).or_insert_with(|| {
                    let distinct_count = table
                        .distinct_count(column.id)
                        .min(table.row_count() as f64)
                        .max(1.0);
                    Origin {
                        table: table.clone(),
                        column: column.id,
                        leaf,
                        distinct_count,
                        range: OnceCell::new(),
                    }
                });
            }
        } else if let LogicalPlan::Projection(projection) = plan {
            for expr in &projection.expr {
                if let Expr::Alias(alias) = expr
                    && let Some(origin) = self.origin(&alias.expr).cloned()
                {
                    self.origins.insert(alias.name.clone(), origin);
                }
            }
        }
    }

    fn origin(&self, expr: &Expr) -> Option<&Origin> {
        match expr {
            Expr::Cast(cast) => self.origin(&cast.expr),
            other => self.origins.get(name_of(other)?),
        }
    }

    /// The values that an expression takes in its whole table, before any filter.
    pub fn distinct_count(&self, expr: &Expr) -> Option<f64> {
        self.origin(expr).map(|origin| origin.distinct_count)
    }

    pub(crate) fn table_rows(&self, expr: &Expr) -> f64 {
        self.origin(expr)
            .map_or(0.0, |origin| origin.table.row_count() as f64)
    }

    /// The combinations that these values take, which for one table are no more than its rows.
    pub(crate) fn combinations<'e>(&self, exprs: impl Iterator<Item = &'e Expr>, rows: f64) -> f64 {
        let (mut by_table, mut untraced) = (BTreeMap::new(), 1.0);
        for expr in exprs {
            match self.origin(expr) {
                Some(origin) => {
                    let count = by_table.entry(origin.leaf).or_insert(1.0);
                    *count = (*count * origin.distinct_count)
                        .min(origin.table.row_count().max(1) as f64);
                }
                None => untraced = rows,
            }
        }
        by_table.values().product::<f64>() * untraced
    }

    pub fn rows(&self, plan: &LogicalPlan) -> f64 {
        let rows = match plan {
            LogicalPlan::Filter(filter) => self.rows(&filter.input) * self.share(&filter.predicate),
            LogicalPlan::Join(join) => self.join_rows(join),
            LogicalPlan::Aggregate(aggregate) => {
                let input = self.rows(&aggregate.input);
                self.combinations(aggregate.group_expr.iter(), (input / 10.0).max(1.0))
                    .min(input)
            }
            LogicalPlan::Limit(limit) => {
                let fetch = build::limits_of(limit).ok().and_then(|(_, fetch)| fetch);
                self.rows(&limit.input)
                    .min(fetch.map_or(f64::MAX, |fetch| fetch as f64))
            }
            _ => match (Leaf::of(plan).map(|leaf| &leaf.source), Series::of(plan)) {
                (Some(Source::Table(table)), _) => table.row_count() as f64,
                (Some(Source::Rows(batches)), _) => {
                    batches.iter().map(|batch| batch.num_rows() as f64).sum()
                }
                (_, Some(series)) => {
                    self.rows(&series.input) * series_length(&series.args).unwrap_or(SERIES_LENGTH)
                }
                _ => plan
                    .inputs()
                    .into_iter()
                    .map(|input| self.rows(input))
                    .sum(),
            },
        };
        rows.clamp(1.0, 1e100)
    }

    fn join_rows(&self, join: &Join) -> f64 {
        let (left, right) = (self.rows(&join.left), self.rows(&join.right));
        let JoinCondition { keys, rest, .. } = JoinCondition::of(join);
        let keys: Vec<_> = keys.iter().map(|(left, right)| (left, right)).collect();
        let pairs = left
            * right
            * self.key_share(&keys, left, right)
            * rest.iter().map(|test| self.share(test)).product::<f64>();
        match join.join_type {
            JoinType::Inner => pairs,
            JoinType::LeftSemi => pairs.min(left),
            JoinType::LeftAnti => (left - pairs).max(left * OTHER_SHARE),
            JoinType::LeftMark => left,
            JoinType::Full => pairs.max(left + right),
            _ => pairs.max(left),
        }
    }

    /// For a column like a calendar's, of which another uses only a stretch: the values in that stretch.
    /// `None` unless a filter has left no more `rows` than those. It is then taken to have picked among them.
    pub(crate) fn stretch(&self, wide: &Expr, rows: f64, narrow: &Expr) -> Option<f64> {
        let (wide, narrow) = self.origin(wide).zip(self.origin(narrow))?;
        let count = wide.distinct_within(narrow)?.max(narrow.distinct_count);
        (rows <= count && count < wide.distinct_count * MAX_STRETCH_SHARE).then_some(count)
    }

    /// The share of all pairs of rows whose keys are equal.
    pub(crate) fn key_share(
        &self,
        keys: &[(&Expr, &Expr)],
        left_rows: f64,
        right_rows: f64,
    ) -> f64 {
        // A computed key is taken to be drawn from the values of the stored one that it meets.
        let single = |&(left, right): &(&Expr, &Expr)| match (
            self.distinct_count(left),
            self.distinct_count(right),
        ) {
            (None, None) => left_rows.min(right_rows),
            (own, other) => (self
                .stretch(left, left_rows, right)
                .or_else(|| self.stretch(right, right_rows, left)))
            .unwrap_or(own.unwrap_or(1.0).max(other.unwrap_or(1.0))),
        };
        let most_distinct = keys.iter().map(single).fold(1.0, f64::max);
        let (lefts, rights): (Vec<_>, Vec<_>) = keys
            .iter()
            .copied()
            .filter(|(a, b)| self.origin(a).is_some() && self.origin(b).is_some())
            .unzip();
        let is_one_table = |side: &[&Expr]| {
            side.iter()
                .filter_map(|key| self.origin(key))
                .map(|origin| origin.leaf)
                .all_equal()
        };
        let (left, right) = (
            self.combinations(lefts.iter().copied(), 1.0),
            self.combinations(rights.iter().copied(), 1.0),
        );
        // Several keys between two tables are most likely one table's key, which the other refers to.
        let together = if is_one_table(&lefts) && is_one_table(&rights) {
            left.min(right)
        } else {
            left.max(right)
        };
        1.0 / most_distinct.max(together)
    }

    /// The share of rows that pass a test.
    #[recursive::recursive]
    pub fn share(&self, test: &Expr) -> f64 {
        let equal = |value: &Expr| self.distinct_count(value).map(|count| 1.0 / count);
        match test {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::Or => 1.0 - (1.0 - self.share(left)) * (1.0 - self.share(right)),
                Operator::Eq | Operator::IsNotDistinctFrom => equal(left)
                    .into_iter()
                    .chain(equal(right))
                    .reduce(f64::min)
                    .unwrap_or(EQUAL_SHARE),
                Operator::NotEq | Operator::IsDistinctFrom => {
                    1.0 - equal(left).or(equal(right)).unwrap_or(EQUAL_SHARE)
                }
                Operator::And => self.share_of_all(test),
                _ => self.range_share(test).unwrap_or(OTHER_SHARE),
            },
            Expr::InList(list) => {
                (equal(&list.expr).unwrap_or(EQUAL_SHARE) * list.list.len() as f64).min(1.0)
            }
            Expr::Not(inner) => 1.0 - self.share(inner),
            Expr::Like(_) | Expr::IsNull(_) => PATTERN_SHARE,
            Expr::IsNotNull(_) => 1.0 - PATTERN_SHARE,
            _ => OTHER_SHARE,
        }
    }

    /// The two ends of a range on one column are not independent: each cuts off its own part.
    fn share_of_all(&self, tests: &Expr) -> f64 {
        let (mut ranges, mut others) = (BTreeMap::new(), 1.0);
        for test in split_conjunction(tests) {
            match self.range_share(test) {
                Some(share) => *ranges.entry(columns_in(test)).or_insert(1.0) -= 1.0 - share,
                None => others *= self.share(test),
            }
        }
        ranges
            .values()
            .map(|share: &f64| share.max(1e-4))
            .product::<f64>()
            * others
    }

    fn range_share(&self, test: &Expr) -> Option<f64> {
        let (column, operator, constant) = comparison_with_constant(test)
            .filter(|(_, _, constant)| !constant.data_type().is_floating())?;
        let is_upper_bound = match operator {
            Operator::Lt | Operator::LtEq => true,
            Operator::Gt | Operator::GtEq => false,
            _ => return None,
        };
        let (least, greatest) = self.origins.get(column)?.range()?;
        let cut = number(constant)? + f64::from(matches!(operator, Operator::LtEq | Operator::Gt));
        let below = ((cut - least) / (greatest + 1.0 - least)).clamp(0.0, 1.0);
        Some(if is_upper_bound { below } else { 1.0 - below })
    }
}

fn number(constant: &ScalarValue) -> Option<f64> {
    match Key::of(&constant.to_array().ok()?, 0)? {
        Key::Number(number) => Some(number as f64),
        Key::Text(_) => None,
    }
}

fn series_length(args: &[Expr]) -> Option<f64> {
    let (start, stop, step) = args
        .iter()
        .map(|arg| number(arg.as_literal()?))
        .collect_tuple()?;
    Some((stop? - start?) / step? + 1.0).filter(|length| length.is_finite())
}
