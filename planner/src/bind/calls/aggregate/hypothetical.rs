//! `rank(…) WITHIN GROUP` and its kin: the place that one more row would have in a group. Each counts the rows before it.

use covey_exec::functions::array::construction::ARRAY;
use covey_sql::error::Result;
use covey_sql::types::{SqlType, TEXT_ARRAY};
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::Rows;
use crate::bind::Binder;
use crate::bind::calls::no_such_call;
use crate::bind::expr::{Typed, check_repeatable};
use crate::plan::expr::{all, case};

pub(super) fn is_hypothetical(name: &str) -> bool {
    matches!(name, "rank" | "dense_rank" | "percent_rank" | "cume_dist")
}

impl Binder<'_> {
    pub(super) fn hypothetical(&mut self, name: &str, rows: Rows) -> Result<Typed> {
        let Rows {
            args,
            condition,
            mut order,
            direct,
            ..
        } = rows;
        let direct = direct.unwrap_or_default();
        if direct.len() != order.len() {
            return Err(no_such_call(name, &[direct, args].concat()));
        }
        for (key, _) in &mut order {
            *key = self.drawn_once(key.clone());
        }
        let args: Vec<_> = order.iter().map(|(key, _)| key.clone()).collect();
        let condition = condition.map(|condition| self.drawn_once(Typed::boolean(condition)).expr);
        let mut is_before = lit(name == "cume_dist");
        for ((key, (is_ascending, has_nulls_first)), value) in order.into_iter().zip(direct).rev() {
            let value = self.direct_argument(value)?;
            let pair = self.comparable("<", vec![key, value])?;
            let (key, value) = (pair[0].clone(), pair[1].clone());
            let tests = vec![
                (
                    binary_expr(key.clone(), Operator::IsNotDistinctFrom, value.clone()),
                    is_before,
                ),
                (key.clone().is_null(), lit(has_nulls_first)),
                (value.clone().is_null(), lit(!has_nulls_first)),
            ];
            is_before = case(
                tests,
                if is_ascending {
                    key.lt(value)
                } else {
                    key.gt(value)
                },
            );
        }
        let mut count = |args: Vec<Typed>, test: Option<Expr>| {
            let condition = Some(all(condition
                .iter()
                .cloned()
                .chain(test)
                .chain([lit(true)])
                .collect()));
            self.grouped_aggregate(
                "count",
                Rows {
                    is_distinct: !args.is_empty(),
                    args,
                    condition,
                    ..Rows::default()
                },
            )
        };
        let keys = (name == "dense_rank").then(|| Typed::call(&ARRAY, args, TEXT_ARRAY));
        let before = count(Vec::from_iter(keys), Some(is_before))?;
        if matches!(name, "rank" | "dense_rank") {
            return Ok(Typed::new(before.expr + lit(1_i64), SqlType::BigInt));
        }
        let (before, total) = (
            before.widen(SqlType::Double).expr,
            count(Vec::new(), None)?.widen(SqlType::Double).expr,
        );
        let share = match name {
            "cume_dist" => (before + lit(1.0)) / (total + lit(1.0)),
            _ => case(vec![(total.clone().eq(lit(0.0)), lit(0.0))], before / total),
        };
        Ok(Typed::new(share, SqlType::Double))
    }

    /// Each row is compared with the argument's value for its group, in which a grouping set may have made a key NULL.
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
