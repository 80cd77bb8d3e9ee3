//! Builds `min` and `max`, in the order that PostgreSQL gives each type.

use covey_exec::functions::math::float;
use covey_sql::error::Result;
use covey_sql::types::SqlType::{BigInt, Double, Real, Text};
use covey_sql::types::{SqlType, without_modifier};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::AggregateFunction;

use super::parts::Parts;
use crate::bind::calls::unpack;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::convert;

/// Says whether `min` and `max` take this type.
pub(super) fn has_min_max(sql_type: SqlType) -> bool {
    use SqlType::{Boolean, Bytes, Json, JsonPath, Jsonb, Record, Reg, Uuid};

    !matches!(
        sql_type,
        Boolean | Bytes | Json | JsonPath | Jsonb | Uuid | Record(_) | Reg(_)
    )
}

/// Says whether the extremes of a type are found by sorting on a key that is not the value itself.
pub(super) fn needs_sort_key(sql_type: SqlType) -> bool {
    matches!(
        sql_type,
        SqlType::Interval(_) | SqlType::Array(_) | SqlType::Vector(_)
    )
}

pub(super) fn min_or_max(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [value] = unpack(args);
    let sql_type = value.sql_type;
    let is_min = parts.name == "min";
    if needs_sort_key(sql_type) {
        let order = vec![value.clone().key().sort(is_min, false)];
        let args = vec![value.expr];
        let part = AggregateFunction::new_udf(first_value_udaf(), args, false, None, order, None);
        let first = (parts.add_to_query)(part, sql_type);
        return Ok(Typed::new(first, without_modifier(sql_type)));
    }
    // Duplicates change no extreme.
    parts.is_distinct = false;
    let function = if is_min { min_udaf() } else { max_udaf() };
    Ok(match sql_type {
        // DataFusion's extremes of floats lose NaN and the infinities, so take those of their
        // ranks.
        Real | Double => {
            let rank = Typed::call(&float::RANK, [value.widen(Double)], BigInt);
            let extreme_rank = parts.add(function, vec![rank.expr], BigInt);
            let extreme = Typed::call(&float::OF_RANK, [extreme_rank], Double);
            convert(extreme, sql_type)
        }
        SqlType::Varchar(_) | SqlType::Name | SqlType::Letter => {
            parts.add(function, vec![value.expr], Text)
        }
        SqlType::Char(_) => parts.add(function, vec![value.expr], sql_type),
        _ => parts.add_unary(function, vec![value]),
    })
}
