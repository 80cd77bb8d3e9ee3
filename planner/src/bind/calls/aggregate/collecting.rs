//! Binds the aggregates that need all of a group's rows at once. The rows are gathered in a
//! list, and a scalar function finishes the value.

use covey_exec::functions::aggregate::collected::{COLLECT, finisher_named};
use covey_exec::functions::declaration::{Arrangement, SortDirection};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType::{Bytes, Double, Json, Jsonb, Text};
use covey_sql::types::{INTERVAL, RECORD, SqlType, without_modifier};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, lit};

use super::Rows;
use crate::bind::Binder;
use crate::bind::calls::no_such_call;
use crate::bind::expr::Typed;
use crate::bind::expr::coerce::only_if;

pub(super) const COLLECTING: [&str; 9] = [
    "array_agg",
    "string_agg",
    "json_agg",
    "jsonb_agg",
    "json_object_agg",
    "jsonb_object_agg",
    "mode",
    "percentile_cont",
    "percentile_disc",
];

/// Lists the values that differ, and gives for each value the index of its equal among those.
fn shared_columns(values: Vec<Typed>) -> (Vec<Typed>, Vec<usize>) {
    let mut columns: Vec<Typed> = Vec::new();
    let mut indexes = Vec::new();
    for value in values {
        match columns.iter().position(|column| column.expr == value.expr) {
            // Two calls of `random()` are written alike, but differ.
            Some(index) if !value.expr.is_volatile() => indexes.push(index),
            _ => {
                indexes.push(columns.len());
                columns.push(value);
            }
        }
    }
    (columns, indexes)
}

impl Binder<'_> {
    pub(super) fn collecting_aggregate(
        &mut self,
        name: &str,
        mut rows: Rows,
        add: impl FnOnce(&mut Self, AggregateFunction, SqlType) -> Expr,
    ) -> Result<Typed> {
        let mut direct = rows.direct.take().unwrap_or_default();
        let result = self.resolve_collecting(name, &mut rows, &mut direct)?;

        let mut values = rows.args;
        let mut order = Vec::new();
        for (key, (is_ascending, has_nulls_first)) in rows.order {
            values.push(key);
            order.push(SortDirection {
                is_ascending,
                has_nulls_first,
            });
        }
        let types = values.iter().map(|value| value.sql_type).collect();
        let (columns, indexes) = shared_columns(values);
        let arrangement = Arrangement {
            types,
            columns: indexes,
            order,
            is_distinct: rows.is_distinct,
        };

        let condition = Typed::boolean(rows.condition.unwrap_or(lit(true)));
        let condition = self.evaluated_once(condition).expr;
        let mut inputs = vec![condition.clone()];
        for column in columns {
            // A row that `FILTER` leaves out raises no error.
            inputs.push(self.evaluated_once(only_if(condition.clone(), column)).expr);
        }
        let collect =
            AggregateFunction::new_udf(COLLECT.clone(), inputs, false, None, Vec::new(), None);
        // Only the finisher reads the list, so this type is no more than a label.
        let list_type = RECORD.array();
        let list = add(self, collect, list_type);

        let Some(finisher) = finisher_named(name) else {
            return Err(Error::bug(format_args!("{name} collects no rows")));
        };
        let call = finisher
            .call(result)
            .with_style(self.style())
            .with_arrangement(arrangement);
        let mut args = vec![Typed::new(list, list_type)];
        args.extend(direct);
        Ok(Typed::of_call(call, args))
    }

    /// Casts a call's arguments to the types that the aggregate takes, and gives its result's type.
    fn resolve_collecting(
        &mut self,
        name: &str,
        rows: &mut Rows,
        direct: &mut [Typed],
    ) -> Result<SqlType> {
        match (name, &mut rows.args[..], direct) {
            ("array_agg", [value], _) => Ok(without_modifier(value.sql_type).array()),
            ("json_agg", [_], _) | ("json_object_agg", [_, _], _) => Ok(Json),
            ("jsonb_agg", [_], _) | ("jsonb_object_agg", [_, _], _) => Ok(Jsonb),
            ("string_agg", args, _) => {
                let candidates = [(vec![Text, Text], Text), (vec![Bytes, Bytes], Bytes)];
                let (result, args) = self.choose(candidates.into_iter(), name, args.to_vec())?;
                rows.args = args;
                Ok(result)
            }
            ("mode", [value], []) => Ok(without_modifier(value.sql_type)),
            ("percentile_cont", [value], [fraction]) => {
                *value = self.cast_argument(name, value.clone(), &[Double, INTERVAL])?;
                // The value is also the sort key.
                let (key, _) = &mut rows.order[0];
                *key = value.clone();
                self.resolve_fraction(name, fraction, value.sql_type)
            }
            ("percentile_disc", [value], [fraction]) => {
                self.resolve_fraction(name, fraction, value.sql_type)
            }
            (_, args, direct) => Err(no_such_call(name, &[&*direct, &*args].concat())),
        }
    }

    /// Casts the fraction of a percentile, and gives the result's type. An array of fractions
    /// gives an array of values.
    fn resolve_fraction(
        &mut self,
        name: &str,
        fraction: &mut Typed,
        value_type: SqlType,
    ) -> Result<SqlType> {
        let result = without_modifier(value_type);
        if fraction.sql_type.element().is_some() {
            if result.element().is_some() {
                bail!(
                    UNDEFINED_OBJECT,
                    "could not find array type for data type {result}"
                );
            }
            *fraction = self.cast_argument(name, fraction.clone(), &[Double.array()])?;
            Ok(result.array())
        } else {
            *fraction = self.cast_argument(name, fraction.clone(), &[Double])?;
            Ok(result)
        }
    }
}
