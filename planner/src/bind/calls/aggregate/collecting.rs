//! Binds the aggregates that need all of a group's rows at once. The rows are gathered in an
//! array, and a scalar function finishes the value.

use covey_exec::functions::aggregate::collected;
use covey_exec::functions::array::construction::ARRAY;
use covey_exec::functions::declaration::{Arrangement, Function, SortDirection};
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType::{Bytes, Double, Json, Jsonb, Text};
use covey_sql::types::{INTERVAL, SqlType, TEXT_ARRAY, without_modifier};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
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

/// Gives the function that finishes one of the [`COLLECTING`] aggregates.
fn finisher(name: &str, result: SqlType, direct: &[Typed]) -> Result<&'static Function> {
    let has_many_fractions = direct.iter().any(|arg| arg.sql_type.element().is_some());
    Ok(match name {
        "array_agg" => &collected::ARRAY_AGG,
        "string_agg" if result == Bytes => &collected::BYTEA_AGG,
        "string_agg" => &collected::STRING_AGG,
        "json_agg" => &collected::JSON_AGG,
        "jsonb_agg" => &collected::JSONB_AGG,
        "json_object_agg" => &collected::JSON_OBJECT_AGG,
        "jsonb_object_agg" => &collected::JSONB_OBJECT_AGG,
        "mode" => &collected::MODE,
        "percentile_cont" if has_many_fractions => &collected::PERCENTILES_CONT,
        "percentile_cont" => &collected::PERCENTILE_CONT,
        "percentile_disc" if has_many_fractions => &collected::PERCENTILES_DISC,
        "percentile_disc" => &collected::PERCENTILE_DISC,
        _ => return Err(Error::bug(format_args!("{name} collects no rows"))),
    })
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
        let arrangement = Arrangement {
            types: values.iter().map(|value| value.sql_type).collect(),
            order,
            is_distinct: rows.is_distinct,
        };

        let row = Typed::call(&ARRAY, values, TEXT_ARRAY);
        let row = self.evaluated_once(only_if(rows.condition.unwrap_or(lit(true)), row));
        let gather = AggregateFunction::new_udf(
            array_agg_udaf(),
            vec![row.expr],
            false,
            None,
            Vec::new(),
            None,
        );
        let gathered = add(self, gather, TEXT_ARRAY);

        let call = finisher(name, result, &direct)?
            .call(result)
            .with_style(self.style())
            .with_arrangement(arrangement);
        let mut args = vec![Typed::new(gathered, TEXT_ARRAY)];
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
            *fraction = self.cast_argument(name, fraction.clone(), &[Double.array()])?;
            Ok(result.array())
        } else {
            *fraction = self.cast_argument(name, fraction.clone(), &[Double])?;
            Ok(result)
        }
    }
}
