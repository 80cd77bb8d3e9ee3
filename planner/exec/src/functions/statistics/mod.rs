//! Variances, covariances and regressions. An aggregate sums up a group's *moments*, and a kernel works out the
//! statistic from those. So all the statistics of one argument share one aggregate.
//!
//! The moments of numerics are exact. Those of floats keep twice a double's digits, so neither the order of the rows
//! nor the way that they are divided among nodes shows in a result.

mod aggregate;
mod double_double;
mod exact;
mod float;

use std::sync::{Arc, LazyLock};

use aggregate::Moments;
use arrow::array::AsArray;
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};
use covey_sql::error::{Error, Result};
use datafusion::logical_expr::AggregateUDF;
use exact::ExactMoments;
use float::{FloatMoments, PairMoments};

use super::call::Row;
use super::numeric::shape;
use super::{Call, Kernel, Nulls, declare};

/// Each gives its moments as bytes. They take a decimal, a double, and two doubles: `y` and `x`.
pub static EXACT_MOMENTS: LazyLock<Arc<AggregateUDF>> =
    LazyLock::new(aggregate::of::<ExactMoments>);
pub static FLOAT_MOMENTS: LazyLock<Arc<AggregateUDF>> =
    LazyLock::new(aggregate::of::<FloatMoments>);
pub static PAIR_MOMENTS: LazyLock<Arc<AggregateUDF>> = LazyLock::new(aggregate::of::<PairMoments>);

declare! {
    /// Each of these takes moments, and the name of a statistic.
    OF_FLOATS = Kernel::new("float_statistic", |call| call.map_to_option::<Float64Type>(|row| {
        moments::<FloatMoments>(call, row)?.spread(Spread::named(row.text(1))?)
    })).with_nulls(Nulls::AlsoForSomeValues);
    OF_PAIRS = Kernel::new("pair_statistic", |call| call.map_to_option::<Float64Type>(|row| {
        moments::<PairMoments>(call, row)?.statistic(row.text(1))
    })).with_nulls(Nulls::AlsoForSomeValues);
    /// It also takes the scale of the values, and the places with which they are shown.
    OF_NUMERICS = Kernel::new("exact_statistic", |call| call.map_to_option::<Decimal128Type>(|row| {
        let spread = Spread::named(row.text(1))?;
        moments::<ExactMoments>(call, row)?.spread(spread, row.integer(2), row.integer(3), shape(&call.result))
    })).with_nulls(Nulls::AlsoForSomeValues);
    PAIR_COUNT = Kernel::new("pair_count", |call| call.map::<Int64Type>(|row| Ok(moments::<PairMoments>(call, row)?.count())));
}

fn moments<M: Moments>(call: &Call, row: Row) -> Result<M> {
    M::decode(call.args[0].as_binary_view().value(row.place(0)))
}

/// A variance, or its root.
#[derive(Clone, Copy)]
pub struct Spread {
    is_of_sample: bool,
    pub is_root: bool,
}

impl Spread {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "var_pop" => Self {
                is_of_sample: false,
                is_root: false,
            },
            "var_samp" | "variance" => Self {
                is_of_sample: true,
                is_root: false,
            },
            "stddev_pop" => Self {
                is_of_sample: false,
                is_root: true,
            },
            "stddev_samp" | "stddev" => Self {
                is_of_sample: true,
                is_root: true,
            },
            _ => return Err(unknown_statistic(name)),
        })
    }
}

fn unknown_statistic(name: &str) -> Error {
    Error::bug(format_args!("no statistic is {name}"))
}
