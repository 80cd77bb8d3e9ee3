//! Binds the hypothetical-set aggregates, such as `rank(…) WITHIN GROUP`. Each gives the position
//! that one more row would have in a group, by counting the rows before it.

use covey_exec::functions::declaration::SortDirection;
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::Rows;
use crate::bind::Binder;
use crate::bind::calls::no_such_call;
use crate::bind::expr::{Typed, check_repeatable};
use crate::plan::expr::{all, case};

pub(super) fn is_hypothetical(name: &str) -> bool {
    matches!(name, "rank" | "dense_rank" | "percent_rank" | "cume_dist")
}

/// Gives `cume_dist` or `percent_rank` from the counts of a group's rows.
fn relative_rank(name: &str, earlier_count: Typed, total_count: Typed) -> Typed {
    let earlier = earlier_count.widen(SqlType::Double).expr;
    let total = total_count.widen(SqlType::Double).expr;
    let fraction = if name == "cume_dist" {
        (earlier + lit(1.0)) / (total + lit(1.0))
    } else {
        let is_empty = total.clone().eq(lit(0.0));
        case(vec![(is_empty, lit(0.0))], earlier / total)
    };
    Typed::new(fraction, SqlType::Double)
}

impl Rows {
    /// Takes the rows that pass all of these filters, with no arguments, as `count(*)` does.
    fn matching(filters: Vec<Expr>) -> Self {
        Self {
            condition: Some(all(filters)),
            ..Self::default()
        }
    }
}

impl Binder<'_> {
    pub(super) fn hypothetical(&mut self, name: &str, rows: Rows) -> Result<Typed> {
        let direct = rows.direct.unwrap_or_default();
        if direct.len() != rows.order.len() {
            return Err(no_such_call(name, &[direct, rows.args].concat()));
        }
        let mut order = rows.order;
        for (key, _) in &mut order {
            *key = self.evaluated_once(key.clone());
        }
        let keys: Vec<_> = order.iter().map(|(key, _)| key.clone()).collect();
        let mut filters = Vec::new();
        if let Some(condition) = rows.condition {
            filters.push(self.evaluated_once(Typed::boolean(condition)).expr);
        }

        // Only `cume_dist` counts the rows that tie with the hypothetical one.
        let mut is_before = lit(name == "cume_dist");
        for ((key, (is_ascending, has_nulls_first)), value) in order.into_iter().zip(direct).rev() {
            let direction = SortDirection {
                is_ascending,
                has_nulls_first,
            };
            is_before = self.sorts_before(key, value, direction, is_before)?;
        }

        let mut earlier_filters = filters.clone();
        earlier_filters.push(is_before);
        let mut earlier = Rows::matching(earlier_filters);
        if name == "dense_rank" {
            let fields = keys.into_iter().zip(1..);
            let fields = fields.map(|(key, position)| (format!("f{position}"), key));
            earlier.args = vec![self.record(fields.collect())?];
            earlier.is_distinct = true;
        }
        let earlier_count = self.grouped_aggregate("count", earlier)?;
        if matches!(name, "rank" | "dense_rank") {
            return Ok(Typed::new(earlier_count.expr + lit(1_i64), SqlType::BigInt));
        }
        let total_count = self.grouped_aggregate("count", Rows::matching(filters))?;
        Ok(relative_rank(name, earlier_count, total_count))
    }

    /// Tests whether a row's key sorts before the hypothetical row's value. If the two are equal,
    /// `on_tie` decides.
    fn sorts_before(
        &mut self,
        key: Typed,
        value: Typed,
        direction: SortDirection,
        on_tie: Expr,
    ) -> Result<Expr> {
        let value = self.direct_argument(value)?;
        let pair = self.comparable_pair("<", key, value)?;
        let key = pair.left;
        let value = pair.right;
        let is_tie = binary_expr(key.clone(), Operator::IsNotDistinctFrom, value.clone());
        let branches = vec![
            (is_tie, on_tie),
            (key.clone().is_null(), lit(direction.has_nulls_first)),
            (value.clone().is_null(), lit(!direction.has_nulls_first)),
        ];
        let otherwise = if direction.is_ascending {
            key.lt(value)
        } else {
            key.gt(value)
        };
        Ok(case(branches, otherwise))
    }

    /// Gives a column that stands for a direct argument. Each row is compared with the argument's
    /// value for its group, in which a grouping set may have made a key NULL.
    fn direct_argument(&mut self, value: Typed) -> Result<Typed> {
        check_repeatable(&value, 2)?;
        if value.is_literal() {
            return Ok(value);
        }
        let stand_in = self.new_column("argument", value.sql_type);
        self.scope()
            .direct_arguments
            .push((value.expr, stand_in.id.clone()));
        Ok(stand_in.typed())
    }
}
