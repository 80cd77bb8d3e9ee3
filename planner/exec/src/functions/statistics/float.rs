//! The moments of floats. They are sums of distances from the first value, so large values that lie close together
//! lose nothing, and equal values have a variance of exactly zero.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use covey_sql::error::Result;
use covey_sql::types::float::canonical;

use super::aggregate::{Moments, words};
use super::double_double::DoubleDouble;
use super::{Spread, unknown_statistic};
use crate::functions::arithmetic::float_out_of_range;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FloatMoments {
    count: f64,
    origin: f64,
    distances: DoubleDouble,
    squares: DoubleDouble,
    /// The sum of the infinities and NaNs. Once it is not zero, it decides every result.
    non_finite: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PairMoments {
    x: FloatMoments,
    y: FloatMoments,
    /// Of the two distances.
    products: DoubleDouble,
}

fn checked(value: DoubleDouble) -> Result<f64> {
    if value.high.is_finite() {
        Ok(value.high + 0.0)
    } else {
        Err(float_out_of_range(true))
    }
}

impl FloatMoments {
    /// Gives the value's distance from the origin.
    fn push(&mut self, value: f64) -> DoubleDouble {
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
        self.squares = self.squares + distance * distance;
        distance
    }

    /// What each of the other's distances gains when it is measured from this one's origin.
    fn shift_of(&self, other: &Self) -> DoubleDouble {
        DoubleDouble::sum_of(other.origin, -self.origin)
    }

    fn is_finite(&self) -> bool {
        self.non_finite == 0.0
    }

    fn total(&self) -> DoubleDouble {
        DoubleDouble::from(self.origin) * self.count.into() + self.distances
    }

    fn sum(&self) -> Result<f64> {
        if self.is_finite() {
            checked(self.total())
        } else {
            Ok(self.non_finite)
        }
    }

    /// The sum of the products of the deviations from the means. `products` are those of the distances.
    fn comoment(&self, other: &Self, products: DoubleDouble) -> DoubleDouble {
        let count = DoubleDouble::from(self.count);
        (count * products - self.distances * other.distances) / count
    }

    /// The sum of the squares of the deviations from the mean.
    fn squared_deviations(&self) -> Result<f64> {
        if self.is_finite() {
            Ok(checked(self.comoment(self, self.squares))?.max(0.0))
        } else {
            Ok(f64::NAN)
        }
    }

    pub(super) fn spread(&self, spread: Spread) -> Result<Option<f64>> {
        let divisor = if spread.is_of_sample {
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
        Ok(Some(canonical(if spread.is_root {
            variance.sqrt()
        } else {
            variance
        })))
    }
}

impl Moments for FloatMoments {
    const NAME: &str = "float_moments";
    const SIZE_BYTES: usize = 7 * size_of::<f64>();
    type Row = f64;

    fn rows(args: &[ArrayRef]) -> impl Iterator<Item = Option<f64>> {
        args[0].as_primitive::<Float64Type>().iter()
    }

    fn add(&mut self, value: f64) {
        self.push(value);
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

impl PairMoments {
    pub(super) fn count(&self) -> i64 {
        self.x.count as i64
    }

    pub(super) fn statistic(&self, name: &str) -> Result<Option<f64>> {
        let count = self.x.count;
        if count == 0.0 {
            return Ok(None);
        }
        let sum_x = self.x.sum()?;
        let sum_y = self.y.sum()?;
        let sxx = self.x.squared_deviations()?;
        let syy = self.y.squared_deviations()?;
        let is_finite = self.x.is_finite() && self.y.is_finite();
        let sxy = if is_finite {
            checked(self.x.comoment(&self.y, self.products))?
        } else {
            f64::NAN
        };
        let value = match name {
            "covar_samp" if count == 1.0 => return Ok(None),
            "corr" | "regr_slope" | "regr_intercept" | "regr_r2" if sxx == 0.0 => return Ok(None),
            "corr" if syy == 0.0 => return Ok(None),
            "regr_avgx" => sum_x / count,
            "regr_avgy" => sum_y / count,
            "regr_sxx" => sxx,
            "regr_syy" => syy,
            "regr_sxy" => sxy,
            "covar_pop" => sxy / count,
            "covar_samp" => sxy / (count - 1.0),
            "corr" => correlation(sxx, syy, sxy),
            "regr_slope" => sxy / sxx,
            "regr_intercept" => {
                if is_finite {
                    self.intercept()
                } else {
                    f64::NAN
                }
            }
            "regr_r2" if syy == 0.0 => 1.0,
            "regr_r2" if (sxx * syy).is_normal() => (sxy * sxy / (sxx * syy)).clamp(0.0, 1.0),
            "regr_r2" => correlation(sxx, syy, sxy).powi(2),
            _ => return Err(unknown_statistic(name)),
        };
        Ok(Some(canonical(value)))
    }

    /// It is a small difference of large numbers when the points lie far from the axis.
    fn intercept(&self) -> f64 {
        let slope =
            self.x.comoment(&self.y, self.products) / self.x.comoment(&self.x, self.x.squares);
        (self.y.total() - slope * self.x.total()).high / self.x.count
    }
}

fn correlation(sxx: f64, syy: f64, sxy: f64) -> f64 {
    let product = sxx * syy;
    let root = if product.is_normal() {
        product.sqrt()
    } else {
        sxx.sqrt() * syy.sqrt()
    };
    (sxy / root).clamp(-1.0, 1.0)
}

impl Moments for PairMoments {
    const NAME: &str = "pair_moments";
    const SIZE_BYTES: usize = 2 * FloatMoments::SIZE_BYTES + 2 * size_of::<f64>();
    type Row = (f64, f64);

    fn rows(args: &[ArrayRef]) -> impl Iterator<Item = Option<(f64, f64)>> {
        FloatMoments::rows(args)
            .zip(FloatMoments::rows(&args[1..]))
            .map(|(y, x)| y.zip(x))
    }

    fn add(&mut self, (y, x): (f64, f64)) {
        self.products = self.products + self.x.push(x) * self.y.push(y);
    }

    fn merge(&mut self, other: &Self) {
        if self.count() == 0 {
            *self = *other;
        } else if other.count() > 0 {
            let shift_x = self.x.shift_of(&other.x);
            let shift_y = self.y.shift_of(&other.y);
            let shifted_y = other.y.distances + shift_y * other.y.count.into();
            self.products =
                self.products + other.products + shift_y * other.x.distances + shift_x * shifted_y;
            self.x.merge(&other.x);
            self.y.merge(&other.y);
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        self.x.encode(out);
        self.y.encode(out);
        out.extend(self.products.high.to_le_bytes());
        out.extend(self.products.low.to_le_bytes());
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let (x, rest) = bytes
            .split_at_checked(FloatMoments::SIZE_BYTES)
            .unwrap_or_default();
        let (y, products) = rest
            .split_at_checked(FloatMoments::SIZE_BYTES)
            .unwrap_or_default();
        let [high, low] = words(products)?.map(f64::from_le_bytes);
        Ok(Self {
            x: FloatMoments::decode(x)?,
            y: FloatMoments::decode(y)?,
            products: DoubleDouble { high, low },
        })
    }
}
