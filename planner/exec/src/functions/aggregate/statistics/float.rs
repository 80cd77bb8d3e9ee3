//! The moments of floats. They are sums of distances from the first value, so large values that lie
//! close together lose nothing, and equal values have a variance of exactly zero.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use covey_sql::error::Result;
use covey_sql::types::float::canonical;
use fearless_simd::{Level, dispatch};
use itertools::izip;

use super::Variance;
use super::double_double::DoubleDouble;
use super::moments::{Moments, words};
use crate::functions::math::float_overflow;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FloatMoments {
    pub(super) count: f64,
    origin: f64,
    /// The sum of the values' distances from the origin.
    pub(super) distances: DoubleDouble,
    /// The sum of the squares of those distances.
    pub(super) squares: DoubleDouble,
    /// The sum of the infinities and NaNs. Once it is not zero, it decides every result.
    non_finite: f64,
}

/// Rounds a result of finite values to a double, and fails if it has overflowed.
pub(super) fn finite(value: DoubleDouble) -> Result<f64> {
    if value.high.is_finite() {
        // Adding zero turns -0 into 0.
        Ok(value.high + 0.0)
    } else {
        Err(float_overflow())
    }
}

impl FloatMoments {
    /// Adds a value, and gives its distance from the origin.
    #[inline]
    pub(super) fn push(&mut self, value: f64) -> DoubleDouble {
        self.count += 1.0;
        if !value.is_finite() {
            self.non_finite = canonical(self.non_finite + value);
            return DoubleDouble::default();
        }
        if self.count == 1.0 {
            // Adding zero turns -0 into 0, which `DISTINCT` takes for the same value.
            self.origin = value + 0.0;
            return DoubleDouble::default();
        }
        let distance = DoubleDouble::sum_of(value, -self.origin);
        self.distances = self.distances + distance;
        self.squares = self.squares + distance.square();
        distance
    }

    /// Gives what each of the other's distances gains when it is measured from this origin.
    pub(super) fn shift_of(&self, other: &Self) -> DoubleDouble {
        DoubleDouble::sum_of(other.origin, -self.origin)
    }

    pub(super) fn is_finite(&self) -> bool {
        self.non_finite == 0.0
    }

    pub(super) fn total(&self) -> DoubleDouble {
        DoubleDouble::from(self.origin) * self.count.into() + self.distances
    }

    pub(super) fn sum(&self) -> Result<f64> {
        if self.is_finite() {
            finite(self.total())
        } else {
            Ok(self.non_finite)
        }
    }

    /// Gives the sum of the products of the deviations from the means. `products` is the sum of the
    /// products of the distances.
    pub(super) fn comoment(&self, other: &Self, products: DoubleDouble) -> DoubleDouble {
        let count = DoubleDouble::from(self.count);
        (count * products - self.distances * other.distances) / count
    }

    /// Gives the sum of the squares of the deviations from the mean.
    pub(super) fn squared_deviations(&self) -> Result<f64> {
        if self.is_finite() {
            Ok(finite(self.comoment(self, self.squares))?.max(0.0))
        } else {
            Ok(f64::NAN)
        }
    }

    pub(super) fn dispersion(&self, kind: Variance) -> Result<Option<f64>> {
        let divisor = if kind.is_of_sample {
            self.count - 1.0
        } else {
            self.count
        };
        if divisor <= 0.0 {
            return Ok(None);
        }
        // PostgreSQL fails when the sum overflows, though a variance does not need it.
        self.sum()?;
        let variance = self.squared_deviations()? / divisor;
        let result = if kind.is_root {
            variance.sqrt()
        } else {
            variance
        };
        Ok(Some(canonical(result)))
    }
}

/// What is worked out for this many rows stays in the processor's nearest cache.
const RUN_ROWS: usize = 256;

/// Does what [`FloatMoments::push`] does for each of some finite values. It goes in passes, so that
/// the distances and their squares are worked out several at a time.
#[inline(always)]
fn add_in_runs(groups: &mut [FloatMoments], values: &[f64], group_of_row: &[usize]) {
    let mut origins = [0.0; RUN_ROWS];
    let mut distances = [DoubleDouble::default(); RUN_ROWS];
    let mut squares = [DoubleDouble::default(); RUN_ROWS];
    for (values, group_of_row) in values.chunks(RUN_ROWS).zip(group_of_row.chunks(RUN_ROWS)) {
        for (origin, value, &group) in izip!(&mut origins, values, group_of_row) {
            let moments = &mut groups[group];
            if moments.count == 0.0 {
                moments.origin = value + 0.0;
            }
            moments.count += 1.0;
            *origin = moments.origin;
        }
        for (distance, square, &value, origin) in
            izip!(&mut distances, &mut squares, values, &origins)
        {
            *distance = DoubleDouble::sum_of(value, -origin);
            *square = distance.square();
        }
        for (&distance, &square, &group) in izip!(&distances, &squares, group_of_row) {
            let moments = &mut groups[group];
            moments.distances = moments.distances + distance;
            moments.squares = moments.squares + square;
        }
    }
}

impl Moments for FloatMoments {
    const NAME: &str = "float_moments";
    const SIZE_BYTES: usize = 7 * size_of::<f64>();
    type Row = f64;

    fn rows(args: &[ArrayRef]) -> impl Iterator<Item = Option<f64>> {
        args[0].as_primitive::<Float64Type>().iter()
    }

    #[inline]
    fn add(&mut self, value: f64) {
        self.push(value);
    }

    fn try_add_all(groups: &mut [Self], args: &[ArrayRef], group_of_row: &[usize]) -> bool {
        let column = args[0].as_primitive::<Float64Type>();
        let values = column.values();
        let are_finite = values
            .iter()
            .fold(true, |all, value| all & value.is_finite());
        if column.null_count() > 0 || !are_finite {
            return false;
        }
        dispatch!(Level::new(), _ => add_in_runs(groups, values, group_of_row));
        true
    }

    fn merge(&mut self, other: &Self) {
        if self.count == 0.0 {
            *self = *other;
        } else if other.count > 0.0 {
            let shift = self.shift_of(other);
            let shifted = other.distances + shift * other.count.into();
            self.distances = self.distances + shifted;
            self.squares = self.squares + other.squares + shift * (other.distances + shifted);
            self.non_finite += other.non_finite;
            self.count += other.count;
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let Self {
            count,
            origin,
            distances,
            squares,
            non_finite,
        } = *self;
        for word in [
            count,
            origin,
            distances.high,
            distances.low,
            squares.high,
            squares.low,
            non_finite,
        ] {
            out.extend(word.to_le_bytes());
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let [
            count,
            origin,
            distances,
            distances_low,
            squares,
            squares_low,
            non_finite,
        ] = words(bytes)?.map(f64::from_le_bytes);
        Ok(Self {
            count,
            origin,
            distances: DoubleDouble {
                high: distances,
                low: distances_low,
            },
            squares: DoubleDouble {
                high: squares,
                low: squares_low,
            },
            non_finite,
        })
    }
}
