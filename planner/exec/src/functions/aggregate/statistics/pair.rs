//! The moments of pairs of floats, and the covariances and regressions that they give.

use arrow::array::ArrayRef;
use covey_sql::error::Result;

use super::double_double::DoubleDouble;
use super::float::{FloatMoments, finite};
use super::moments::{Moments, words};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PairMoments {
    x: FloatMoments,
    y: FloatMoments,
    /// The sum of the products of each row's two distances.
    products: DoubleDouble,
}

pub(super) struct Point {
    x: f64,
    y: f64,
}

/// What the statistics of one or more pairs are worked out from.
pub(super) struct PairSums {
    moments: PairMoments,
    count: f64,
    sum_x: f64,
    sum_y: f64,
    /// These three are the sums of the products of the deviations from the means.
    pub(super) sxx: f64,
    pub(super) syy: f64,
    pub(super) sxy: f64,
}

impl PairMoments {
    pub(super) fn count(&self) -> i64 {
        self.x.count as i64
    }

    fn is_finite(&self) -> bool {
        self.x.is_finite() && self.y.is_finite()
    }

    /// Gives `None` if there are no rows. As in PostgreSQL, an overflow of any sum is an error.
    pub(super) fn sums(&self) -> Result<Option<PairSums>> {
        if self.count() == 0 {
            return Ok(None);
        }
        Ok(Some(PairSums {
            moments: *self,
            count: self.x.count,
            sum_x: self.x.sum()?,
            sum_y: self.y.sum()?,
            sxx: self.x.squared_deviations()?,
            syy: self.y.squared_deviations()?,
            sxy: self.products_of_deviations()?,
        }))
    }

    fn products_of_deviations(&self) -> Result<f64> {
        if self.is_finite() {
            finite(self.x.comoment(&self.y, self.products))
        } else {
            Ok(f64::NAN)
        }
    }

    /// An intercept is a small difference of large numbers when the points lie far from the axis,
    /// so it is worked out with all the digits.
    fn intercept(&self) -> f64 {
        if !self.is_finite() {
            return f64::NAN;
        }
        let sxy = self.x.comoment(&self.y, self.products);
        let sxx = self.x.comoment(&self.x, self.x.squares);
        let slope = sxy / sxx;
        (self.y.total() - slope * self.x.total()).high / self.x.count
    }
}

/// Each statistic is `None` where it is undefined.
impl PairSums {
    pub(super) fn mean_x(&self) -> Option<f64> {
        Some(self.sum_x / self.count)
    }

    pub(super) fn mean_y(&self) -> Option<f64> {
        Some(self.sum_y / self.count)
    }

    pub(super) fn population_covariance(&self) -> Option<f64> {
        Some(self.sxy / self.count)
    }

    pub(super) fn sample_covariance(&self) -> Option<f64> {
        (self.count > 1.0).then(|| self.sxy / (self.count - 1.0))
    }

    pub(super) fn correlation(&self) -> Option<f64> {
        if self.sxx == 0.0 || self.syy == 0.0 {
            return None;
        }
        let product = self.sxx * self.syy;
        let root = if product.is_normal() {
            product.sqrt()
        } else {
            self.sxx.sqrt() * self.syy.sqrt()
        };
        Some((self.sxy / root).clamp(-1.0, 1.0))
    }

    pub(super) fn slope(&self) -> Option<f64> {
        (self.sxx != 0.0).then(|| self.sxy / self.sxx)
    }

    pub(super) fn intercept(&self) -> Option<f64> {
        (self.sxx != 0.0).then(|| self.moments.intercept())
    }

    pub(super) fn r_squared(&self) -> Option<f64> {
        let product = self.sxx * self.syy;
        if self.sxx == 0.0 {
            None
        } else if self.syy == 0.0 {
            Some(1.0)
        } else if product.is_normal() {
            Some((self.sxy * self.sxy / product).clamp(0.0, 1.0))
        } else {
            Some(self.correlation()?.powi(2))
        }
    }
}

impl Moments for PairMoments {
    const NAME: &str = "pair_moments";
    const SIZE_BYTES: usize = 2 * FloatMoments::SIZE_BYTES + 2 * size_of::<f64>();
    type Row = Point;

    fn rows(args: &[ArrayRef]) -> impl Iterator<Item = Option<Point>> {
        let ys = FloatMoments::rows(&args[..1]);
        let xs = FloatMoments::rows(&args[1..]);
        xs.zip(ys).map(|(x, y)| Some(Point { x: x?, y: y? }))
    }

    #[inline]
    fn add(&mut self, point: Point) {
        let distance_x = self.x.push(point.x);
        let distance_y = self.y.push(point.y);
        self.products = self.products + distance_x * distance_y;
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
