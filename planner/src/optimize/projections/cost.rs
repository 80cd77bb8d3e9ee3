//! What an access costs with one layout or another. The unit is the decoding of one value.

use covey_storage::catalog::{Column, TableDefinition};
use covey_storage::ids::ColumnId;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;

use super::Survey;
use super::access::{Access, JoinFilter, own_column};
use super::substitute::Substitution;

/// For a row that passes the scan, and for one that crosses the network.
const PASSED: f64 = 10.0;
const MOVED: f64 = 20.0;
/// With one node no row crosses it, but a design should still suit more.
const MOVED_ON_ONE_NODE: f64 = 0.2;
/// A range within a run of equal leading keys is read to about this many rows.
const GRAIN_ROWS: f64 = 65_536.0;
/// More of a column's keys than this, if they lie apart, are found about everywhere in its order.
const RARE_SHARE: f64 = 0.05;
/// Of the cost, for groups that come in order, and for values that are stored and need not be worked out.
const STREAMED: f64 = 0.7;
const PRECOMPUTED: f64 = 0.8;

/// The value by whose bounds a test can rule rows out.
fn subject(test: &Expr) -> Option<&Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, Or};
    match test {
        Expr::IsNull(value) => Some(value),
        Expr::InList(list)
            if !list.negated && list.list.iter().all(|item| item.as_literal().is_some()) =>
        {
            Some(&list.expr)
        }
        Expr::BinaryExpr(BinaryExpr { op: Or, .. }) => split_binary(test, Or)
            .into_iter()
            .map(subject)
            .all_equal_value()
            .ok()?,
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Eq | Lt | LtEq | Gt | GtEq,
            right,
        }) => right
            .as_literal()
            .map(|_| &**left)
            .or(left.as_literal().map(|_| &**right)),
        _ => None,
    }
}

impl Access<'_> {
    fn own_values(&self) -> Vec<Expr> {
        self.leaf
            .schema
            .fields()
            .iter()
            .map(|field| own_column(field.name()))
            .collect()
    }

    pub(super) fn own_cost(&self, task_count: usize) -> f64 {
        let read = self
            .uses()
            .chain(self.calls.iter().flatten())
            .flat_map(Expr::column_refs);
        let width = read
            .filter(|column| column.relation.is_some())
            .unique()
            .count();
        self.cost(
            &self.table.definition,
            &self.own_values(),
            self.table.row_count() as f64,
            width,
            task_count,
        )
    }

    pub(super) fn cost_of(&self, option: &Substitution, task_count: usize) -> f64 {
        let (alternative, used) = (option.alternative, option.used_columns());
        let cost = self.cost(
            &alternative.rows.definition,
            &option.values,
            alternative.row_count,
            used.len(),
            task_count,
        );
        let is_precomputed = alternative.derived.group_keys().is_some()
            || used
                .iter()
                .any(|id| alternative.derived.computed.contains_key(id));
        if is_precomputed {
            cost * PRECOMPUTED
        } else {
            cost
        }
    }

    fn tests_of<'s>(&'s self, value: &'s Expr) -> impl Iterator<Item = &'s Expr> + Clone {
        self.tests
            .iter()
            .filter(move |test| subject(test) == Some(value))
    }

    /// Of rows that are sorted on this value, the share that would be read.
    fn sorted_share(&self, value: &Expr) -> f64 {
        // Keys that lie apart rule out few chunks, but if they are rare they leave their rows in a few runs.
        let share = |filter: &JoinFilter| {
            if filter.is_stretch {
                filter.share
            } else {
                (filter.share / RARE_SHARE).cbrt()
            }
        };
        let joined = self
            .join_filters
            .iter()
            .filter(|filter| filter.key == *value)
            .map(share);
        self.share(self.tests_of(value)) * joined.fold(1.0, f64::min)
    }

    /// Of the rows, those in the chunks that bounds do not rule out.
    fn scanned_share(&self, order: &[&Expr], rows: f64) -> f64 {
        let (mut share, mut run_rows) = (1.0, f64::INFINITY);
        for value in order {
            share *= (self.sorted_share(value) + GRAIN_ROWS / run_rows).min(1.0);
            run_rows = run_rows.min(rows) / self.estimator.distinct_count(value).unwrap_or(rows);
        }
        match &self.first {
            Some(first)
                if self.keys.is_empty()
                    && first.order.len() <= order.len()
                    && first
                        .order
                        .iter()
                        .zip(order)
                        .all(|(key, own)| key.expr == **own) =>
            {
                share.min(
                    first.count as f64 / (rows * self.share(self.tests.iter())).max(1.0) + 0.03,
                )
            }
            _ => share,
        }
    }

    /// `values` are those of the layout's columns, and `width` of them are read.
    fn cost(
        &self,
        layout: &TableDefinition,
        values: &[Expr],
        rows: f64,
        width: usize,
        task_count: usize,
    ) -> f64 {
        let (rows, tasks) = (rows.max(1.0), task_count as f64);
        let values_at =
            |places: Vec<usize>| places.into_iter().map(|place| &values[place]).collect_vec();
        let order = values_at(layout.positions(&layout.superprojection.order_by));
        let scanned = rows * self.scanned_share(&order, rows);
        let passed = scanned.min(
            rows * self.share(self.tests.iter())
                * self
                    .join_filters
                    .iter()
                    .map(|filter| filter.share)
                    .product::<f64>(),
        );

        let is_key = |value: &&Expr| {
            self.keys.iter().any(|key| {
                key == *value || matches!(key, Expr::Cast(cast) if *cast.expr == **value)
            })
        };
        let is_streamed = self.partner_rows.is_none()
            && !self.keys.is_empty()
            && order.iter().take_while(|key| is_key(key)).count() == self.keys.len();
        let work = scanned * (1 + width) as f64
            + passed * PASSED * if is_streamed { STREAMED } else { 1.0 };
        let crossing = if task_count > 1 {
            MOVED
        } else {
            MOVED_ON_ONE_NODE
        };
        match (
            &layout.superprojection.segmented_by,
            layout.hashed_positions().map(values_at),
            self.partner_rows,
        ) {
            // Each task of a join reads all of it. Alone, it is read by one node, with no help.
            (None, ..) => work + scanned * (tasks - 1.0),
            (_, Some(hashed), _) if hashed.iter().all(is_key) => work,
            _ if self.keys.is_empty() => work,
            (_, _, Some(partner_rows)) => work + crossing * passed.min(partner_rows * tasks),
            (_, _, None) => {
                let groups: f64 = self
                    .keys
                    .iter()
                    .map(|key| self.estimator.distinct_count(key).unwrap_or(passed))
                    .product();
                work + crossing * passed.min(groups * tasks)
            }
        }
    }

    pub(super) fn survey<'s>(
        &self,
        own_cost: f64,
        options: impl Iterator<Item = (f64, Substitution<'s>)>,
    ) -> Survey {
        let values = self.own_values();
        let columns = || self.table.definition.columns.iter().zip(&values);
        let shares = columns().map(|(column, value)| (self.sorted_share(value), column));
        let filtered = shares
            .filter(|(share, _)| *share < 0.5)
            .sorted_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, column)| column);
        let column_of = |value: &Expr| {
            columns()
                .find(|(_, own)| *own == value)
                .map(|(column, _)| column)
        };
        let ordered = self
            .first
            .iter()
            .filter(|_| self.keys.is_empty())
            .flat_map(|first| &first.order);
        let ids = |columns: Vec<&Column>| {
            columns
                .into_iter()
                .map(|column| column.id)
                .collect::<Vec<ColumnId>>()
        };
        Survey {
            table: self.table.clone(),
            own_cost,
            options: options
                .map(|(cost, option)| (option.alternative.derived.id, cost, option.used_columns()))
                .collect(),
            filtered: ids(filtered
                .chain(ordered.map_while(|key| column_of(&key.expr)))
                .collect()),
            keys: ids(self.keys.iter().filter_map(column_of).collect()),
        }
    }
}
