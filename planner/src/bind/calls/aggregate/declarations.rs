//! Lists the aggregates, and the types that each takes.

use std::sync::LazyLock;

use covey_sql::error::Result;
use covey_sql::types::SqlType::{BigInt, Boolean, Double, Integer, Real, SmallInt};
use covey_sql::types::{INTERVAL, NUMERIC, SqlType};
use datafusion::functions_aggregate::bit_and_or_xor::{bit_and_udaf, bit_or_udaf, bit_xor_udaf};
use datafusion::functions_aggregate::bool_and_or::{bool_and_udaf, bool_or_udaf};

use super::collecting::COLLECTING;
use super::numbers;
use super::parts::Parts;
use crate::bind::calls::Signature;
use crate::bind::expr::Typed;
use crate::plan::expr::column;

/// Builds an aggregate's value from parts, for arguments that have its parameters' types.
pub(super) type Body = fn(&mut Parts, Vec<Typed>) -> Result<Typed>;

/// Aggregates that share a body. Each of the names takes each of the lists of parameters.
struct Family {
    names: &'static [&'static str],
    parameter_lists: &'static [&'static [SqlType]],
    body: Body,
}

const ANY_INTEGER: &[&[SqlType]] = &[&[SmallInt], &[Integer], &[BigInt]];

const FAMILIES: &[Family] = &[
    Family {
        names: &["sum"],
        parameter_lists: &[
            &[SmallInt],
            &[Integer],
            &[BigInt],
            &[NUMERIC],
            &[Real],
            &[Double],
            &[INTERVAL],
        ],
        body: numbers::sum,
    },
    Family {
        names: &["avg"],
        parameter_lists: &[
            &[SmallInt],
            &[Integer],
            &[BigInt],
            &[NUMERIC],
            &[Double],
            &[INTERVAL],
        ],
        body: numbers::average,
    },
    Family {
        names: &["bool_and", "every"],
        parameter_lists: &[&[Boolean]],
        body: |parts, args| Ok(parts.add_unary(bool_and_udaf(), args)),
    },
    Family {
        names: &["bool_or"],
        parameter_lists: &[&[Boolean]],
        body: |parts, args| Ok(parts.add_unary(bool_or_udaf(), args)),
    },
    Family {
        names: &[
            "stddev",
            "stddev_samp",
            "stddev_pop",
            "variance",
            "var_samp",
            "var_pop",
        ],
        parameter_lists: &[&[SmallInt], &[Integer], &[BigInt], &[NUMERIC], &[Double]],
        body: numbers::dispersion,
    },
    Family {
        names: &["bit_and"],
        parameter_lists: ANY_INTEGER,
        body: |parts, args| Ok(parts.add_unary(bit_and_udaf(), args)),
    },
    Family {
        names: &["bit_or"],
        parameter_lists: ANY_INTEGER,
        body: |parts, args| Ok(parts.add_unary(bit_or_udaf(), args)),
    },
    Family {
        names: &["bit_xor"],
        parameter_lists: ANY_INTEGER,
        body: |parts, args| Ok(parts.add_unary(bit_xor_udaf(), args)),
    },
    Family {
        names: &[
            "corr",
            "covar_pop",
            "covar_samp",
            "regr_avgx",
            "regr_avgy",
            "regr_count",
            "regr_intercept",
            "regr_r2",
            "regr_slope",
            "regr_sxx",
            "regr_sxy",
            "regr_syy",
        ],
        parameter_lists: &[&[Double, Double]],
        body: numbers::pair_statistic,
    },
];

static SIGNATURES: LazyLock<Vec<Signature<Body>>> = LazyLock::new(|| {
    let mut signatures = Vec::new();
    for family in FAMILIES {
        for name in family.names {
            for parameters in family.parameter_lists {
                signatures.push(Signature {
                    name,
                    parameters,
                    body: family.body,
                });
            }
        }
    }
    signatures
});

/// Lists the signatures of the aggregates that take fixed types.
pub(in crate::bind::calls) fn signatures() -> impl Iterator<Item = &'static Signature<Body>> {
    SIGNATURES.iter()
}

/// Lists the names of the aggregates that have no signatures, and check their arguments themselves.
pub(in crate::bind::calls) fn of_any_type() -> impl Iterator<Item = &'static str> {
    ["count", "min", "max"].into_iter().chain(COLLECTING)
}

pub(in crate::bind::calls) fn is_aggregate(name: &str) -> bool {
    of_any_type().any(|known| known == name) || signatures().any(|signature| signature.name == name)
}

/// Finds the type of an aggregate's result, by building a call whose parts go into no query.
pub(in crate::bind::calls) fn result_type(
    aggregate: &Signature<Body>,
    args: Vec<Typed>,
) -> Option<SqlType> {
    let mut parts = Parts {
        name: aggregate.name,
        is_distinct: false,
        add_to_query: &mut |_, _| column("part"),
    };
    let result = (aggregate.body)(&mut parts, args).ok()?;
    Some(result.sql_type)
}
