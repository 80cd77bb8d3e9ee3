//! Variances, covariances and regressions. An aggregate sums up a group's *moments*, and a kernel
//! works out the statistic from those. So all the statistics of one argument share one aggregate.
//!
//! The moments of numerics are exact. Those of floats keep twice a double's digits, so neither the
//! order of the rows nor the way that they are divided among nodes shows in a result.

mod double_double;
mod exact;
mod float;
mod moments;
mod narrow;
mod pair;

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Float64Type, Int64Type};
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType::{Bytes, Double};
use covey_sql::types::float::canonical;
use datafusion::logical_expr::AggregateUDF;

use exact::ExactMoments;
use float::FloatMoments;
use moments::{Moments, aggregate_of};
use pair::{PairMoments, PairSums};

use crate::functions::declaration::{
    Batch, Function, Kernel, NullHandling, Row, Signature, signature,
};

/// Gives the moments of a numeric, as bytes.
pub static EXACT_MOMENTS: LazyLock<Arc<AggregateUDF>> = LazyLock::new(aggregate_of::<ExactMoments>);
/// Gives the moments of a double, as bytes.
pub static FLOAT_MOMENTS: LazyLock<Arc<AggregateUDF>> = LazyLock::new(aggregate_of::<FloatMoments>);
/// Gives the moments of two doubles, `y` and `x`, as bytes.
pub static PAIR_MOMENTS: LazyLock<Arc<AggregateUDF>> = LazyLock::new(aggregate_of::<PairMoments>);

pub(crate) static FUNCTIONS: &[&Function] = &[
    &VAR_POP.of_floats,
    &VAR_POP.of_numerics,
    &VAR_SAMP.of_floats,
    &VAR_SAMP.of_numerics,
    &STDDEV_POP.of_floats,
    &STDDEV_POP.of_numerics,
    &STDDEV_SAMP.of_floats,
    &STDDEV_SAMP.of_numerics,
    &REGR_COUNT,
    &of_pair("regr_avgx", |batch| map_pairs(batch, PairSums::mean_x)),
    &of_pair("regr_avgy", |batch| map_pairs(batch, PairSums::mean_y)),
    &of_pair("regr_sxx", |batch| map_pairs(batch, |sums| Some(sums.sxx))),
    &of_pair("regr_syy", |batch| map_pairs(batch, |sums| Some(sums.syy))),
    &of_pair("regr_sxy", |batch| map_pairs(batch, |sums| Some(sums.sxy))),
    &of_pair("covar_pop", |batch| {
        map_pairs(batch, PairSums::population_covariance)
    }),
    &of_pair("covar_samp", |batch| {
        map_pairs(batch, PairSums::sample_covariance)
    }),
    &of_pair("corr", |batch| map_pairs(batch, PairSums::correlation)),
    &of_pair("regr_slope", |batch| map_pairs(batch, PairSums::slope)),
    &of_pair("regr_intercept", |batch| {
        map_pairs(batch, PairSums::intercept)
    }),
    &of_pair("regr_r2", |batch| map_pairs(batch, PairSums::r_squared)),
];

static VAR_POP: Dispersion = Dispersion::new::<false, false>("var_pop");
static VAR_SAMP: Dispersion = Dispersion::new::<true, false>("variance");
static STDDEV_POP: Dispersion = Dispersion::new::<false, true>("stddev_pop");
static STDDEV_SAMP: Dispersion = Dispersion::new::<true, true>("stddev");

pub static REGR_COUNT: Function = Function::batch("regr_count", &[], |batch| {
    batch.map::<Int64Type>(|row| Ok(moments_at::<PairMoments>(batch, row)?.count()))
})
.internal();

/// A variance or a standard deviation.
pub struct Dispersion {
    /// This function takes [`FLOAT_MOMENTS`].
    pub of_floats: Function,
    /// This function takes [`EXACT_MOMENTS`].
    pub of_numerics: Function,
}

/// Says which variance is meant, and whether its root is taken.
#[derive(Clone, Copy)]
struct Variance {
    is_of_sample: bool,
    is_root: bool,
}

impl Dispersion {
    const fn new<const IS_OF_SAMPLE: bool, const IS_ROOT: bool>(name: &'static str) -> Self {
        Self {
            of_floats: statistic(name, OF_MOMENTS, |batch| {
                float_dispersion(
                    batch,
                    Variance {
                        is_of_sample: IS_OF_SAMPLE,
                        is_root: IS_ROOT,
                    },
                )
            }),
            // A plan tells the two apart by their signatures, so this one has none.
            of_numerics: statistic(name, &[], |batch| {
                exact_dispersion(
                    batch,
                    Variance {
                        is_of_sample: IS_OF_SAMPLE,
                        is_root: IS_ROOT,
                    },
                )
            }),
        }
    }

    /// Finds the dispersion that an aggregate of SQL's gives.
    pub fn named(name: &str) -> Result<&'static Self> {
        match name {
            "var_pop" => Ok(&VAR_POP),
            "var_samp" | "variance" => Ok(&VAR_SAMP),
            "stddev_pop" => Ok(&STDDEV_POP),
            "stddev_samp" | "stddev" => Ok(&STDDEV_SAMP),
            _ => Err(unknown_statistic(name)),
        }
    }
}

/// Finds the function of [`PAIR_MOMENTS`] that finishes an aggregate such as `corr`.
pub fn pair_statistic(name: &str) -> Result<&'static Function> {
    let found = FUNCTIONS.iter().find(|function| function.name == name);
    found.copied().ok_or_else(|| unknown_statistic(name))
}

/// Whether a function works out a statistic from the moments that are its first argument.
pub fn is_statistic(function: &Function) -> bool {
    FUNCTIONS.contains(&function)
}

fn unknown_statistic(name: &str) -> Error {
    Error::bug(format_args!("no statistic is {name}"))
}

const OF_MOMENTS: &[Signature] = &[signature(&[Bytes], Double)];

const fn statistic(
    name: &'static str,
    signatures: &'static [Signature],
    kernel: Kernel,
) -> Function {
    // A statistic of too few rows is NULL.
    Function::batch(name, signatures, kernel)
        .with_null_handling(NullHandling::PropagatesAndAdds)
        .internal()
}

const fn of_pair(name: &'static str, kernel: Kernel) -> Function {
    statistic(name, OF_MOMENTS, kernel)
}

fn moments_at<M: Moments>(batch: &Batch, row: Row) -> Result<M> {
    M::decode(batch.args[0].as_binary_view().value(row.index(0)))
}

fn float_dispersion(batch: &Batch, variance: Variance) -> Result<ArrayRef> {
    batch.map_to_option::<Float64Type>(|row| {
        moments_at::<FloatMoments>(batch, row)?.dispersion(variance)
    })
}

fn exact_dispersion(batch: &Batch, variance: Variance) -> Result<ArrayRef> {
    batch.map_to_numeric(|row| moments_at::<ExactMoments>(batch, row)?.dispersion(variance))
}

fn map_pairs(batch: &Batch, compute: fn(&PairSums) -> Option<f64>) -> Result<ArrayRef> {
    batch.map_to_option::<Float64Type>(|row| {
        let sums = moments_at::<PairMoments>(batch, row)?.sums()?;
        Ok(sums.as_ref().and_then(compute).map(canonical))
    })
}
