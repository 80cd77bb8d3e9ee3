//! Works out what an access costs with one projection or another.
//!
//! The unit of cost is the decoding of one value.

use covey_storage::catalog::TableDefinition;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;

use super::access::{Access, is_of_table};
use super::substitute::Substitution;

/// Each row that passes the scan costs this much in the operators above it.
const PASSED_ROW_COST: f64 = 10.0;
/// Each row that crosses the network costs this much.
const MOVED_ROW_COST: f64 = 20.0;
/// With one node no row crosses the network, but a design should still suit more nodes.
const MOVED_ROW_COST_ON_ONE_NODE: f64 = 0.2;
/// A range within a run of equal leading keys is read with about this many rows around it.
const GRANULE_ROWS: f64 = 65_536.0;
/// Scattered keys that are more than this fraction of a column's are found in about every chunk.
const MAX_RARE_KEY_SELECTIVITY: f64 = 0.05;
/// A scan that stops after its first rows still reads this fraction of the table.
const MIN_TOP_N_SCANNED_FRACTION: f64 = 0.03;
/// Rows that come in the order of their groups cost this fraction of what others do.
const STREAMING_DISCOUNT: f64 = 0.7;
/// An access to values that are stored, and need not be computed, costs this fraction.
const PRECOMPUTED_DISCOUNT: f64 = 0.8;

/// A projection, as one access would read it.
struct Layout<'a> {
    definition: &'a TableDefinition,
    /// Each of the projection's columns holds one of these values, over the table's columns.
    values: &'a [Expr],
    rows: f64,
    read_column_count: usize,
}

impl Layout<'_> {
    fn values_at(&self, positions: Vec<usize>) -> Vec<&Expr> {
        let positions = positions.into_iter();
        positions.map(|position| &self.values[position]).collect()
    }
}

/// Returns the value by whose bounds a predicate can rule rows out.
fn bounded_value(predicate: &Expr) -> Option<&Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, Or};

    let is_constant = |expr: &Expr| expr.as_literal().is_some();
    match predicate {
        Expr::IsNull(value) => Some(value),
        Expr::InList(list) if !list.negated && list.list.iter().all(is_constant) => {
            Some(&list.expr)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Or => {
                let disjuncts = split_binary(predicate, Or).into_iter();
                disjuncts.map(bounded_value).all_equal_value().ok()?
            }
            Eq | Lt | LtEq | Gt | GtEq if is_constant(right) => Some(left),
            Eq | Lt | LtEq | Gt | GtEq if is_constant(left) => Some(right),
            _ => None,
        },
        _ => None,
    }
}

impl Access<'_> {
    pub(super) fn superprojection_cost(&self, task_count: usize) -> f64 {
        let exprs = self.expressions().chain(self.calls());
        let columns = exprs.flat_map(Expr::column_refs).unique();
        let layout = Layout {
            definition: &self.table.definition,
            values: &self.table_columns(),
            rows: self.table.row_count() as f64,
            read_column_count: columns.filter(|column| is_of_table(column)).count(),
        };
        self.cost(&layout, task_count)
    }

    pub(super) fn cost_with(&self, substitution: &Substitution, task_count: usize) -> f64 {
        let alternative = substitution.alternative;
        let used_columns = substitution.used_columns();
        let layout = Layout {
            definition: &alternative.rows.definition,
            values: &substitution.values,
            rows: alternative.row_count,
            read_column_count: used_columns.len(),
        };
        let cost = self.cost(&layout, task_count);
        let derived = &alternative.derived;
        let reads_computed = used_columns
            .iter()
            .any(|id| derived.computed.contains_key(id));
        if derived.group_keys().is_some() || reads_computed {
            cost * PRECOMPUTED_DISCOUNT
        } else {
            cost
        }
    }

    fn cost(&self, layout: &Layout, task_count: usize) -> f64 {
        let definition = layout.definition;
        let rows = layout.rows.max(1.0);
        let order = layout.values_at(definition.positions(&definition.superprojection.order_by));
        let scanned_rows = rows * self.scanned_fraction(&order, rows);
        let key_filters = self.key_filters.iter();
        let key_selectivity: f64 = key_filters.map(|filter| filter.selectivity).product();
        let matching_rows =
            rows * self.estimator.selectivity_of_all(&self.predicates) * key_selectivity;
        let passed_rows = scanned_rows.min(matching_rows);

        let scan_cost = scanned_rows * (1 + layout.read_column_count) as f64;
        let mut processing_cost = passed_rows * PASSED_ROW_COST;
        if self.is_streamed(&order) {
            processing_cost *= STREAMING_DISCOUNT;
        }
        let distribution_cost = if definition.superprojection.segmented_by.is_some() {
            self.network_cost(layout, passed_rows, task_count)
        } else {
            // Each task of a join reads all of it. Alone, it is read by one node, with no help.
            scanned_rows * (task_count as f64 - 1.0)
        };
        scan_cost + processing_cost + distribution_cost
    }

    /// Estimates the cost of bringing together the rows that agree in the keys.
    fn network_cost(&self, layout: &Layout, passed_rows: f64, task_count: usize) -> f64 {
        let hashed = layout.definition.colocated_positions();
        let is_segmented_by_keys = hashed.is_some_and(|positions| {
            let values = layout.values_at(positions);
            values.into_iter().all(|value| self.is_key(value))
        });
        if is_segmented_by_keys || self.keys.is_empty() {
            return 0.0;
        }
        // A join may broadcast its other input instead, and an aggregate sends only its groups.
        let rows_per_task = self.partner_rows.unwrap_or_else(|| {
            let distinct_count = |key| self.estimator.distinct_count(key).unwrap_or(passed_rows);
            self.keys.iter().map(distinct_count).product()
        });
        let moved_rows = passed_rows.min(rows_per_task * task_count as f64);
        if task_count > 1 {
            MOVED_ROW_COST * moved_rows
        } else {
            MOVED_ROW_COST_ON_ONE_NODE * moved_rows
        }
    }

    fn is_key(&self, value: &Expr) -> bool {
        self.keys.iter().any(|key| match key {
            Expr::Cast(cast) if *cast.expr == *value => true,
            key => key == value,
        })
    }

    /// Tells whether rows in this order come one group after another.
    fn is_streamed(&self, order: &[&Expr]) -> bool {
        let leading_keys = order.iter().take_while(|value| self.is_key(value));
        self.partner_rows.is_none()
            && !self.keys.is_empty()
            && leading_keys.count() == self.keys.len()
    }

    /// Estimates the fraction of the rows that would be read if they were sorted by this value.
    pub(super) fn scanned_fraction_if_sorted_by(&self, value: &Expr) -> f64 {
        let mut key_fraction = 1.0_f64;
        for filter in self
            .key_filters
            .iter()
            .filter(|filter| filter.key == *value)
        {
            let fraction = if filter.is_contiguous {
                filter.selectivity
            } else {
                // Scattered keys rule out few chunks, but rare ones leave their rows in a few runs.
                (filter.selectivity / MAX_RARE_KEY_SELECTIVITY).cbrt()
            };
            key_fraction = key_fraction.min(fraction);
        }
        let predicates = self.predicates.iter();
        let bounds = predicates.filter(|predicate| bounded_value(predicate) == Some(value));
        self.estimator.selectivity_of_all(bounds) * key_fraction
    }

    /// Estimates the fraction of the rows that are in chunks which their bounds do not rule out.
    fn scanned_fraction(&self, order: &[&Expr], rows: f64) -> f64 {
        let mut fraction = 1.0_f64;
        let mut run_rows = f64::INFINITY;
        for value in order {
            let wanted = self.scanned_fraction_if_sorted_by(value);
            fraction *= (wanted + GRANULE_ROWS / run_rows).min(1.0);
            run_rows = run_rows.min(rows) / self.estimator.distinct_count(value).unwrap_or(rows);
        }
        if let Some(top_n) = &self.top_n
            && self.keys.is_empty()
            && order.starts_with(&top_n.order.iter().map(|key| &key.expr).collect_vec())
        {
            let matching_rows =
                (rows * self.estimator.selectivity_of_all(&self.predicates)).max(1.0);
            let wanted = top_n.count as f64 / matching_rows;
            fraction = fraction.min(wanted + MIN_TOP_N_SCANNED_FRACTION);
        }
        fraction
    }
}
