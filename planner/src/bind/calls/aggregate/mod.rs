//! Aggregates, whether they are grouped or go over a window. Each is made of parts that skip a NULL first argument.

mod hypothetical;
mod numbers;

use std::sync::Arc;

use covey_exec::functions::aggregate::collected;
use covey_exec::functions::array::construction::ARRAY;
use covey_exec::functions::declaration::{Arrangement, Function, SortDirection};
use covey_exec::functions::math::float;
use covey_sql::ast;
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType::{
    BigInt, Boolean, Bytes, Double, Integer, Json, Jsonb, Real, SmallInt, Text,
};
use covey_sql::types::{INTERVAL, SqlType, TEXT_ARRAY, without_modifier};
use datafusion::functions_aggregate::{
    array_agg, bit_and_or_xor, bool_and_or, count, first_last, min_max,
};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, lit};
use hypothetical::is_hypothetical;
use numbers::{average, count_values, of_pairs, spread, total};

use super::{NUMERIC, Signature, no_such_call, unpack};
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::{Strength, convert};
use crate::bind::expr::coerce::only_if;
use crate::bind::sort_keys::direction;
use crate::plan::expr::{column, name_of};

/// What a call says of the rows that it takes.
#[derive(Default)]
pub(in crate::bind) struct Rows {
    pub(in crate::bind) args: Vec<Typed>,
    pub(in crate::bind) condition: Option<Expr>,
    /// Each key with its direction.
    pub(in crate::bind) order: Vec<(Typed, (bool, bool))>,
    pub(in crate::bind) is_distinct: bool,
    /// For `WITHIN GROUP`, the arguments that are worked out once.
    pub(in crate::bind) direct: Option<Vec<Typed>>,
}

/// Adds one of DataFusion's aggregates to the query, and gives the column that will hold its value.
pub(super) struct Parts<'a> {
    name: &'a str,
    is_distinct: bool,
    add: &'a mut dyn FnMut(AggregateFunction, SqlType) -> Expr,
}

impl Parts<'_> {
    fn of(
        &mut self,
        function: Arc<AggregateUDF>,
        args: Vec<Expr>,
        result: SqlType,
    ) -> Result<Typed> {
        Ok(Typed::new(
            (self.add)(
                AggregateFunction::new_udf(
                    function,
                    args,
                    self.is_distinct,
                    None,
                    Vec::new(),
                    None,
                ),
                result,
            ),
            result,
        ))
    }

    fn of_one(&mut self, function: Arc<AggregateUDF>, args: Vec<Typed>) -> Result<Typed> {
        let [value] = unpack(args);
        self.of(function, vec![value.expr], without_modifier(value.sql_type))
    }
}

type Aggregate = Signature<fn(&mut Parts, Vec<Typed>) -> Result<Typed>>;

/// Each name takes each of the listed parameter lists.
macro_rules! aggregates {
    (@each $name:literal [$($($parameter:ident),+);+] $body:expr) => {
        [$(Signature { name: $name, parameters: &[$($parameter),+], body: $body }),+]
    };
    ($($($name:literal)|+ : $parameters:tt => $body:expr,)*) => {
        &[$($(&aggregates!(@each $name $parameters $body),)+)*]
    };
}

static AGGREGATES: &[&[Aggregate]] = aggregates! {
    "sum": [SmallInt; Integer; BigInt; NUMERIC; Real; Double; INTERVAL] => total,
    "avg": [SmallInt; Integer; BigInt; NUMERIC; Double; INTERVAL] => average,
    "bool_and" | "every": [Boolean] => |parts, args| parts.of_one(bool_and_or::bool_and_udaf(), args),
    "bool_or": [Boolean] => |parts, args| parts.of_one(bool_and_or::bool_or_udaf(), args),
    "stddev" | "stddev_samp" | "stddev_pop" | "variance" | "var_samp" | "var_pop":
        [SmallInt; Integer; BigInt; NUMERIC; Double] => spread,
    "bit_and": [SmallInt; Integer; BigInt] => |parts, args| parts.of_one(bit_and_or_xor::bit_and_udaf(), args),
    "bit_or": [SmallInt; Integer; BigInt] => |parts, args| parts.of_one(bit_and_or_xor::bit_or_udaf(), args),
    "bit_xor": [SmallInt; Integer; BigInt] => |parts, args| parts.of_one(bit_and_or_xor::bit_xor_udaf(), args),
    "corr" | "covar_pop" | "covar_samp" | "regr_avgx" | "regr_avgy" | "regr_count" | "regr_intercept" | "regr_r2"
        | "regr_slope" | "regr_sxx" | "regr_sxy" | "regr_syy": [Double, Double] => of_pairs,
};

/// These need all of a group's rows at once.
const COLLECTING: [&str; 9] = [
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
const AGGREGATE: &str = "an aggregate's arguments";

pub(super) fn signatures() -> impl Iterator<Item = &'static Aggregate> {
    AGGREGATES.iter().copied().flatten()
}

pub(super) fn of_any_type() -> impl Iterator<Item = &'static str> {
    ["count", "min", "max"].into_iter().chain(COLLECTING)
}

pub(super) fn result_type(aggregate: &Aggregate, args: Vec<Typed>) -> Option<SqlType> {
    let mut parts = Parts {
        name: aggregate.name,
        is_distinct: false,
        add: &mut |_, _| column("part"),
    };
    (aggregate.body)(&mut parts, args)
        .ok()
        .map(|result| result.sql_type)
}

pub(super) fn is_aggregate(name: &str) -> bool {
    of_any_type().any(|known| known == name) || signatures().any(|signature| signature.name == name)
}

pub(super) fn check_count_has_star(name: &str, call: &ast::Call) -> Result<()> {
    if name == "count" && call.args.is_empty() && !call.has_star {
        bail!(
            WRONG_OBJECT_TYPE,
            "count(*) must be used to call a parameterless aggregate function"
        );
    }
    Ok(())
}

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

fn extreme(parts: &mut Parts, is_least: bool, value: Typed) -> Result<Typed> {
    parts.is_distinct = false;
    let function = if is_least {
        min_max::min_udaf()
    } else {
        min_max::max_udaf()
    };
    match value.sql_type {
        sql_type @ (SqlType::Interval(_) | SqlType::Array(_)) => {
            let order = vec![value.clone().key().sort(is_least, false)];
            let first = AggregateFunction::new_udf(
                first_last::first_value_udaf(),
                vec![value.expr],
                false,
                None,
                order,
                None,
            );
            Ok(Typed::new(
                (parts.add)(first, sql_type),
                without_modifier(sql_type),
            ))
        }
        // DataFusion's extremes of floats lose NaN and the infinities, so take those of their ranks.
        float @ (Real | Double) => {
            let rank = parts.of(
                function,
                vec![Typed::call(&float::RANK, [value.widen(Double)], BigInt).expr],
                BigInt,
            )?;
            Ok(convert(
                Typed::call(&float::OF_RANK, [rank], Double),
                float,
                Strength::Explicit,
            ))
        }
        SqlType::Varchar(_) | SqlType::Name | SqlType::Letter => {
            parts.of(function, vec![value.expr], Text)
        }
        padded @ SqlType::Char(_) => parts.of(function, vec![value.expr], padded),
        _ => parts.of_one(function, vec![value]),
    }
}

impl Binder<'_> {
    pub(super) fn build_aggregate(
        &mut self,
        name: &str,
        mut rows: Rows,
        is_over_window: bool,
        mut add: impl FnMut(&mut Self, AggregateFunction, SqlType) -> Expr,
    ) -> Result<Typed> {
        // A sort key may repeat an argument, and must then have the same value.
        for (key, _) in &mut rows.order {
            if let Some(arg) = rows.args.iter_mut().find(|arg| arg.expr == key.expr) {
                *arg = self.drawn_once(arg.clone());
                *key = arg.clone();
            }
        }
        let is_ordered_set = name == "mode" || name.starts_with("percentile_");
        if is_ordered_set != rows.direct.is_some() {
            bail!(
                WRONG_OBJECT_TYPE,
                "WITHIN GROUP is {} for aggregate {name}",
                if is_ordered_set {
                    "required"
                } else {
                    "not allowed"
                }
            );
        }
        let body = match (
            name,
            rows.args
                .iter()
                .map(|arg| arg.sql_type)
                .collect::<Vec<_>>()
                .as_slice(),
        ) {
            _ if COLLECTING.contains(&name) => return self.collect(name, rows, add),
            ("min" | "max", [SqlType::Interval(_) | SqlType::Array(_)]) if is_over_window => {
                rows.args[0] = self.drawn_once(rows.args[0].clone());
                let order = vec![(rows.args[0].clone(), (name == "min", false))];
                return self.collect(
                    "percentile_disc",
                    Rows {
                        order,
                        direct: Some(vec![Typed::integer(0)]),
                        ..rows
                    },
                    add,
                );
            }
            ("count", [] | [_]) => None,
            ("min" | "max", [only])
                if !matches!(
                    only,
                    Boolean
                        | Bytes
                        | Json
                        | Jsonb
                        | SqlType::Uuid
                        | SqlType::Record(_)
                        | SqlType::Reg(_)
                ) =>
            {
                None
            }
            ("count" | "min" | "max", _) => return Err(no_such_call(name, &rows.args)),
            _ => {
                let body;
                (body, rows.args) = self.resolve(signatures(), name, rows.args)?;
                Some(body)
            }
        };
        // A row that `FILTER` leaves out raises no error this way.
        let given = if rows.args.is_empty() {
            vec![Typed::new(lit(1_i64), BigInt)]
        } else {
            rows.args
        };
        let condition = self
            .drawn_once(Typed::boolean(rows.condition.unwrap_or(lit(true))))
            .expr;
        let mut args: Vec<_> = given
            .into_iter()
            .map(|arg| self.drawn_once(only_if(condition.clone(), arg)))
            .collect();
        let parts = &mut Parts {
            name,
            is_distinct: rows.is_distinct,
            add: &mut |part, result| add(self, part, result),
        };
        match (body, name) {
            (Some(body), _) => body(parts, args),
            (None, "count") => count_values(parts, args.remove(0)),
            (None, _) => extreme(parts, name == "min", args.remove(0)),
        }
    }

    fn collect(
        &mut self,
        name: &str,
        rows: Rows,
        add: impl FnOnce(&mut Self, AggregateFunction, SqlType) -> Expr,
    ) -> Result<Typed> {
        let Rows {
            mut args,
            condition,
            mut order,
            is_distinct,
            direct,
        } = rows;
        let mut direct = direct.unwrap_or_default();
        let result = match (name, &args[..], &direct[..]) {
            ("array_agg", [value], _) => without_modifier(value.sql_type).array(),
            ("json_agg", [_], _) | ("json_object_agg", [_, _], _) => Json,
            ("jsonb_agg", [_], _) | ("jsonb_object_agg", [_, _], _) => Jsonb,
            ("string_agg", ..) => {
                let sql_type;
                (sql_type, args) = self.choose(
                    [Text, Bytes].into_iter().map(|each| (vec![each; 2], each)),
                    name,
                    args,
                )?;
                sql_type
            }
            ("mode", [value], []) => without_modifier(value.sql_type),
            ("percentile_cont" | "percentile_disc", [_], [_]) => {
                if name == "percentile_cont" {
                    args = self
                        .choose(
                            [Double, INTERVAL].into_iter().map(|each| (vec![each], ())),
                            name,
                            args,
                        )?
                        .1;
                    order[0].0 = args[0].clone();
                }
                let is_many = direct[0].sql_type.element().is_some();
                direct = self
                    .choose(
                        [(vec![if is_many { Double.array() } else { Double }], ())].into_iter(),
                        name,
                        direct,
                    )?
                    .1;
                if is_many {
                    without_modifier(args[0].sql_type).array()
                } else {
                    without_modifier(args[0].sql_type)
                }
            }
            _ => return Err(no_such_call(name, &[direct, args].concat())),
        };
        let (keys, directions): (Vec<_>, Vec<_>) = order.into_iter().unzip();
        let order = directions
            .into_iter()
            .map(|(is_ascending, has_nulls_first)| SortDirection {
                is_ascending,
                has_nulls_first,
            })
            .collect();
        let values = [args, keys].concat();
        let arrangement = Arrangement {
            types: values.iter().map(|value| value.sql_type).collect(),
            order,
            is_distinct,
        };
        let row = only_if(
            condition.unwrap_or(lit(true)),
            Typed::call(&ARRAY, values, TEXT_ARRAY),
        );
        let row = self.drawn_once(row);
        let all = add(
            self,
            AggregateFunction::new_udf(
                array_agg::array_agg_udaf(),
                vec![row.expr],
                false,
                None,
                Vec::new(),
                None,
            ),
            TEXT_ARRAY,
        );
        let call = finisher(name, result, &direct)?
            .call(result)
            .with_style(self.style())
            .with_arrangement(arrangement);
        let args = [Typed::new(all, TEXT_ARRAY)].into_iter().chain(direct);
        Ok(Typed::of_call(call, args))
    }

    pub(super) fn aggregate_call(&mut self, name: &str, call: &ast::Call) -> Result<Typed> {
        if !is_aggregate(name) && !is_hypothetical(name) {
            return Err(Error::unsupported(format_args!("{name}() WITHIN GROUP")));
        }
        check_count_has_star(name, call)?;
        let &ast::Call {
            args: ref written,
            order_by: ref keys,
            is_within_group,
            is_distinct,
            ..
        } = call;
        let (mut rows, owner) = self.with_owner(|binder| {
            binder.in_clause(AGGREGATE, |binder| {
                let values = binder.exprs(keys.iter().map(|key| &key.value))?;
                let args = if is_within_group {
                    values.clone()
                } else {
                    binder.arguments(written)?
                };
                let condition = call
                    .filter
                    .as_ref()
                    .map(|filter| binder.condition("FILTER", filter))
                    .transpose()?;
                let order = values.into_iter().zip(keys.iter().map(direction)).collect();
                Ok(Rows {
                    args,
                    condition,
                    order,
                    is_distinct,
                    direct: None,
                })
            })
        })?;
        let mut direct_owner = None;
        if is_within_group {
            let (direct, found) = self
                .with_owner(|binder| binder.in_clause(AGGREGATE, |own| own.arguments(written)))?;
            let reads_own_column = direct.iter().any(|arg| arg.expr.any_column_refs());
            direct_owner = found.or(reads_own_column.then_some(self.scopes.len() - 1));
            rows.direct = Some(direct);
        }
        if let Some(owner) = owner {
            if direct_owner > Some(owner) {
                bail!(
                    GROUPING_ERROR,
                    "outer-level aggregate cannot contain a lower-level variable in its direct arguments"
                );
            }
            return self.in_outer_query(owner, |binder| binder.aggregate_call(name, call));
        }
        let is_argument = |key: &Typed| {
            rows.args
                .iter()
                .any(|arg| arg.expr == key.expr && arg.sql_type == key.sql_type)
        };
        match self.scope().no_aggregates_in {
            Some(AGGREGATE) => bail!(GROUPING_ERROR, "aggregate function calls cannot be nested"),
            Some(clause) => bail!(
                GROUPING_ERROR,
                "aggregate functions are not allowed in {clause}"
            ),
            None if is_distinct && !rows.order.iter().all(|(key, _)| is_argument(key)) => {
                bail!(
                    INVALID_COLUMN_REFERENCE,
                    "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
                )
            }
            None if is_hypothetical(name) => self.hypothetical(name, rows),
            None => self.grouped_aggregate(name, rows),
        }
    }

    pub(in crate::bind) fn grouped_aggregate(&mut self, name: &str, rows: Rows) -> Result<Typed> {
        self.build_aggregate(name, rows, false, |binder, part, result| {
            binder.add_aggregate(name, part, result)
        })
    }

    fn add_aggregate(&mut self, name: &str, mut part: AggregateFunction, result: SqlType) -> Expr {
        let schema = self.scope().schema.clone();
        let is_never_null = |value: &Expr| {
            name_of(value).is_some_and(|id| {
                schema
                    .field_with_unqualified_name(id)
                    .is_ok_and(|field| !field.is_nullable())
            })
        };
        if part.func == count::count_udaf()
            && !part.params.distinct
            && is_never_null(&part.params.args[0])
        {
            part.params.args = vec![lit(1_i64)];
        }
        let part = Expr::AggregateFunction(part);
        if let Some((_, id)) = self
            .scope()
            .aggregates
            .iter()
            .find(|(earlier, _)| *earlier == part)
        {
            return column(id);
        }
        let id = self.new_column(name, result).id;
        self.scope().aggregates.push((part, id.clone()));
        column(id)
    }
}
