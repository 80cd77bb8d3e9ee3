//! Estimates how many rows a plan gives, from row counts, column bounds and distinct-value
//! sketches.
//!
//! Columns are taken to be uniform and independent. A wrong estimate costs time, never an answer.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use covey_sql::types::constant_key;
use covey_storage::catalog::Table;
use covey_storage::ids::ColumnId;
use covey_storage::values::Key;
use datafusion::common::JoinType;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::expr::{all, columns_in, name_of, same_numeric};
use super::{JoinCondition, JoinKey, Leaf, Series, Source, build, comparison_with_constant};

// These selectivities are assumed when nothing is known of a predicate's columns.
const EQUALITY_SELECTIVITY: f64 = 0.05;
const PATTERN_SELECTIVITY: f64 = 0.1;
const NULL_SELECTIVITY: f64 = 0.1;
const DEFAULT_SELECTIVITY: f64 = 1.0 / 3.0;
const MIN_RANGE_SELECTIVITY: f64 = 1e-4;

/// A set-returning function whose arguments are not constants is taken to give this many rows.
const DEFAULT_SERIES_ROWS: f64 = 1000.0;
/// Groups by a computed key are taken to have this many rows.
const DEFAULT_ROWS_PER_GROUP: f64 = 10.0;
/// One column's range counts as a mere part of another's if it covers less than this fraction.
const MAX_SUBRANGE_FRACTION: f64 = 0.7;
/// Estimates stop at this many rows, so that products of them stay finite.
const MAX_ROWS: f64 = 1e100;

#[derive(Clone, Copy)]
struct Bounds {
    min: f64,
    max: f64,
}

/// The stored column that a plan's column is a copy of.
#[derive(Clone)]
struct Origin {
    table: Arc<Table>,
    column: ColumnId,
    /// This number tells apart two scans of one table.
    scan_id: usize,
    distinct_count: f64,
    bounds: OnceCell<Option<Bounds>>,
}

impl Origin {
    /// Returns the column's bounds, or `None` if it holds no numbers.
    fn bounds(&self) -> Option<Bounds> {
        *self.bounds.get_or_init(|| self.find_bounds())
    }

    fn find_bounds(&self) -> Option<Bounds> {
        let mut found: Option<Bounds> = None;
        for stored in self.table.containers() {
            if let Some(bounds) = stored.container.bounds.get(&self.column)
                && let Some((Key::Number(min), Key::Number(max))) = bounds.range
            {
                let all = found.get_or_insert(Bounds {
                    min: f64::INFINITY,
                    max: f64::NEG_INFINITY,
                });
                all.min = all.min.min(min as f64);
                all.max = all.max.max(max as f64);
            }
        }
        found
    }

    /// Estimates how many of the column's distinct values lie within another column's bounds.
    fn distinct_count_within(&self, other: &Self) -> Option<f64> {
        let bounds = self.bounds()?;
        let other = other.bounds()?;
        let overlap = bounds.max.min(other.max) - bounds.min.max(other.min) + 1.0;
        Some(self.distinct_count * overlap / (bounds.max - bounds.min + 1.0))
    }
}

#[derive(Default)]
pub struct Estimator {
    origins: HashMap<String, Origin>,
}

impl Estimator {
    pub fn of(plan: &LogicalPlan) -> Self {
        let mut estimator = Self::default();
        estimator.trace_columns(plan);
        estimator
    }

    /// Learns which stored columns the plan's columns come from, and keeps what it knew before.
    pub(crate) fn trace_columns(&mut self, plan: &LogicalPlan) {
        for input in plan.inputs() {
            self.trace_columns(input);
        }
        if let Some((leaf, table)) = build::table_of(plan) {
            self.trace_scan(leaf, table);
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

    fn trace_scan(&mut self, leaf: &Leaf, table: &Arc<Table>) {
        let scan_id = self.origins.len();
        for (field, column) in leaf.schema.fields().iter().zip(&table.definition.columns) {
            if self.origins.contains_key(field.name()) {
                continue;
            }
            let sketched = table.distinct_count(column.id);
            let origin = Origin {
                table: table.clone(),
                column: column.id,
                scan_id,
                distinct_count: sketched.min(table.row_count() as f64).max(1.0),
                bounds: OnceCell::new(),
            };
            self.origins.insert(field.name().clone(), origin);
        }
    }

    fn origin(&self, expr: &Expr) -> Option<&Origin> {
        match expr {
            Expr::Cast(cast) => self.origin(&cast.expr),
            _ if let Some(operand) = same_numeric(expr) => self.origin(operand),
            other => self.origins.get(name_of(other)?),
        }
    }

    /// Estimates how many values an expression takes in its whole table, before any filter.
    pub(crate) fn distinct_count(&self, expr: &Expr) -> Option<f64> {
        self.origin(expr).map(|origin| origin.distinct_count)
    }

    /// Returns the row count of the table that an expression is a column of, or else 0.
    pub(crate) fn table_rows(&self, expr: &Expr) -> f64 {
        self.origin(expr)
            .map_or(0.0, |origin| origin.table.row_count() as f64)
    }

    /// Estimates how many combinations some values take. The columns of one table take no more
    /// than it has rows, and all the computed values together take `computed_count`.
    pub(crate) fn combination_count<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        computed_count: f64,
    ) -> f64 {
        let mut counts_by_scan = BTreeMap::new();
        let mut untraced_count = 1.0;
        for expr in exprs {
            let Some(origin) = self.origin(expr) else {
                untraced_count = computed_count;
                continue;
            };
            let table_rows = origin.table.row_count().max(1) as f64;
            let count = counts_by_scan.entry(origin.scan_id).or_insert(1.0);
            *count = (*count * origin.distinct_count).min(table_rows);
        }
        counts_by_scan.values().product::<f64>() * untraced_count
    }

    /// Estimates how many rows a plan gives. The estimate is never below one.
    #[recursive::recursive]
    pub fn rows(&self, plan: &LogicalPlan) -> f64 {
        let rows = match plan {
            LogicalPlan::Filter(filter) => {
                self.rows(&filter.input) * self.selectivity(&filter.predicate)
            }
            LogicalPlan::Join(join) => self.join_rows(join),
            LogicalPlan::Aggregate(aggregate) => {
                let input_rows = self.rows(&aggregate.input);
                let computed_count = (input_rows / DEFAULT_ROWS_PER_GROUP).max(1.0);
                let group_count = self.combination_count(&aggregate.group_expr, computed_count);
                group_count.min(input_rows)
            }
            LogicalPlan::Limit(limit) => {
                let input_rows = self.rows(&limit.input);
                match build::limits_of(limit) {
                    Ok((_, Some(fetch))) => input_rows.min(fetch as f64),
                    _ => input_rows,
                }
            }
            _ if let Some(leaf) = Leaf::of(plan) => leaf_rows(leaf),
            _ if let Some(series) = Series::of(plan) => {
                let length = series_length(&series.args).unwrap_or(DEFAULT_SERIES_ROWS);
                self.rows(&series.input) * length
            }
            _ => plan
                .inputs()
                .into_iter()
                .map(|input| self.rows(input))
                .sum(),
        };
        Self::clamped(rows)
    }

    /// Brings a number of rows into the range that estimates keep to.
    pub(crate) fn clamped(rows: f64) -> f64 {
        rows.clamp(1.0, MAX_ROWS)
    }

    pub(crate) fn join_rows(&self, join: &Join) -> f64 {
        let left_rows = self.rows(&join.left);
        let right_rows = self.rows(&join.right);
        let condition = JoinCondition::of(join);
        let key_selectivity = self.key_selectivity(&condition.keys(), left_rows, right_rows);
        let residual = condition.residual.iter();
        let residual_selectivity: f64 = residual.map(|term| self.selectivity(term)).product();
        let match_count = left_rows * right_rows * key_selectivity * residual_selectivity;
        let rows = match join.join_type {
            JoinType::Inner => match_count,
            JoinType::LeftSemi => match_count.min(left_rows),
            JoinType::LeftAnti => (left_rows - match_count).max(left_rows * DEFAULT_SELECTIVITY),
            JoinType::LeftMark => left_rows,
            JoinType::Full => match_count.max(left_rows + right_rows),
            _ => match_count.max(left_rows),
        };
        Self::clamped(rows)
    }

    /// Counts the values of `wide` within the range of `narrow`, as when a table of sales uses only
    /// some years of a calendar. A filter that has left `wide` no more than that many rows is taken
    /// to have picked among those values. If more are left, the result is `None`.
    pub(crate) fn subrange_count(&self, wide: &Expr, wide_rows: f64, narrow: &Expr) -> Option<f64> {
        let wide = self.origin(wide)?;
        let narrow = self.origin(narrow)?;
        let overlap_count = wide.distinct_count_within(narrow)?;
        let count = overlap_count.max(narrow.distinct_count);
        let is_subrange = count < wide.distinct_count * MAX_SUBRANGE_FRACTION;
        (is_subrange && wide_rows <= count).then_some(count)
    }

    /// Estimates the fraction of all pairs of rows whose keys are equal.
    pub(crate) fn key_selectivity(&self, keys: &[JoinKey], left_rows: f64, right_rows: f64) -> f64 {
        let mut max_domain_size = 1.0_f64;
        let mut left_columns = Vec::new();
        let mut right_columns = Vec::new();
        for &key in keys {
            max_domain_size = max_domain_size.max(self.domain_size(key, left_rows, right_rows));
            if self.origin(key.left).is_some() && self.origin(key.right).is_some() {
                left_columns.push(key.left);
                right_columns.push(key.right);
            }
        }
        let left_count = self.combination_count(left_columns.iter().copied(), 1.0);
        let right_count = self.combination_count(right_columns.iter().copied(), 1.0);
        // Several keys between two tables are most likely one table's key, which the other cites.
        let combined_size = if self.is_one_scan(&left_columns) && self.is_one_scan(&right_columns) {
            left_count.min(right_count)
        } else {
            left_count.max(right_count)
        };
        1.0 / max_domain_size.max(combined_size)
    }

    /// Estimates how many values the two sides of a key are drawn from.
    fn domain_size(&self, key: JoinKey, left_rows: f64, right_rows: f64) -> f64 {
        match (
            self.distinct_count(key.left),
            self.distinct_count(key.right),
        ) {
            (None, None) => left_rows.min(right_rows),
            // A computed key is taken to be drawn from the values of the stored one that it meets.
            (Some(count), None) | (None, Some(count)) => count,
            (Some(left_count), Some(right_count)) => self
                .subrange_count(key.left, left_rows, key.right)
                .or_else(|| self.subrange_count(key.right, right_rows, key.left))
                .unwrap_or(left_count.max(right_count)),
        }
    }

    fn is_one_scan(&self, columns: &[&Expr]) -> bool {
        let origins = columns.iter().filter_map(|column| self.origin(column));
        origins.map(|origin| origin.scan_id).all_equal()
    }

    /// Estimates the fraction of rows that pass a predicate.
    #[recursive::recursive]
    pub(crate) fn selectivity(&self, predicate: &Expr) -> f64 {
        let of_one_value = |value: &Expr| self.distinct_count(value).map(|count| 1.0 / count);
        match predicate {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => self.conjunction_selectivity(predicate),
                Operator::Or => {
                    1.0 - (1.0 - self.selectivity(left)) * (1.0 - self.selectivity(right))
                }
                Operator::Eq | Operator::IsNotDistinctFrom => {
                    match (of_one_value(left), of_one_value(right)) {
                        (Some(left), Some(right)) => left.min(right),
                        (left, right) => left.or(right).unwrap_or(EQUALITY_SELECTIVITY),
                    }
                }
                Operator::NotEq | Operator::IsDistinctFrom => {
                    let equal = of_one_value(left).or(of_one_value(right));
                    1.0 - equal.unwrap_or(EQUALITY_SELECTIVITY)
                }
                _ => self
                    .range_selectivity(predicate)
                    .unwrap_or(DEFAULT_SELECTIVITY),
            },
            Expr::InList(list) => {
                let equal = of_one_value(&list.expr).unwrap_or(EQUALITY_SELECTIVITY);
                let listed = (equal * list.list.len() as f64).min(1.0);
                if list.negated { 1.0 - listed } else { listed }
            }
            Expr::Not(inner) => 1.0 - self.selectivity(inner),
            Expr::Like(like) if like.negated => 1.0 - PATTERN_SELECTIVITY,
            Expr::Like(_) => PATTERN_SELECTIVITY,
            Expr::IsNull(_) => NULL_SELECTIVITY,
            Expr::IsNotNull(_) => 1.0 - NULL_SELECTIVITY,
            _ => DEFAULT_SELECTIVITY,
        }
    }

    /// Estimates the fraction of rows that pass all these predicates.
    pub(crate) fn selectivity_of_all<'e>(
        &self,
        predicates: impl IntoIterator<Item = &'e Expr>,
    ) -> f64 {
        let predicates = predicates.into_iter().cloned().collect_vec();
        if predicates.is_empty() {
            1.0
        } else {
            self.selectivity(&all(predicates))
        }
    }

    fn conjunction_selectivity(&self, conjunction: &Expr) -> f64 {
        let mut ranges_by_column = BTreeMap::<_, f64>::new();
        let mut others = 1.0;
        for predicate in split_conjunction(conjunction) {
            match self.range_selectivity(predicate) {
                // The two ends of a range are not independent: each cuts off its own rows.
                Some(selectivity) => {
                    let range = ranges_by_column.entry(columns_in(predicate));
                    *range.or_insert(1.0) -= 1.0 - selectivity;
                }
                None => others *= self.selectivity(predicate),
            }
        }
        let ranges: f64 = ranges_by_column
            .values()
            .map(|selectivity| selectivity.max(MIN_RANGE_SELECTIVITY))
            .product();
        ranges * others
    }

    /// Estimates the selectivity of a bound on a column, from the bounds of the column's values.
    fn range_selectivity(&self, predicate: &Expr) -> Option<f64> {
        let (column, operator, constant) = comparison_with_constant(predicate)?;
        if constant.data_type().is_floating() {
            return None;
        }
        let is_upper_bound = match operator {
            Operator::Lt | Operator::LtEq => true,
            Operator::Gt | Operator::GtEq => false,
            _ => return None,
        };
        let Bounds { min, max } = self.origins.get(column)?.bounds()?;
        let mut cut = number(constant)?;
        if matches!(operator, Operator::LtEq | Operator::Gt) {
            cut += 1.0;
        }
        let below = ((cut - min) / (max + 1.0 - min)).clamp(0.0, 1.0);
        Some(if is_upper_bound { below } else { 1.0 - below })
    }
}

fn leaf_rows(leaf: &Leaf) -> f64 {
    match &leaf.source {
        Source::Table(table) => table.row_count() as f64,
        Source::Rows(batches) => batches.iter().map(|batch| batch.num_rows() as f64).sum(),
        Source::Step(_) => 0.0,
    }
}

fn number(constant: &ScalarValue) -> Option<f64> {
    match constant_key(constant)? {
        Key::Number(number) => Some(number as f64),
        _ => None,
    }
}

/// Returns the length of a series whose start, stop and step are constants.
fn series_length(args: &[Expr]) -> Option<f64> {
    let [start, stop, step] = args else {
        return None;
    };
    let value = |arg: &Expr| number(arg.as_literal()?);
    let length = (value(stop)? - value(start)?) / value(step)? + 1.0;
    length.is_finite().then_some(length)
}
