//! The moments of integers and numerics, which are exact whatever the values' sizes and scales.
//!
//! The values of each scale are summed apart, in integers of a fixed width. Only what overflows
//! those goes into numbers of any size.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int32Type, Int64Type, i256};
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Signed};
use covey_sql::error::{Error, Result};
use covey_sql::types::numeric::arithmetic::{divide_to_scale, quotient_scale};
use covey_sql::types::numeric::checked;
use covey_sql::types::numeric::transcendental::square_root_to_scale;
use covey_storage::values::decimal::Decimals;
use covey_storage::values::{Decimal, SmallDecimal};
use datafusion::logical_expr::{Accumulator, GroupsAccumulator};

use super::Variance;
use super::moments::{Moments, one_group};
use super::narrow::ExactGroups;
use crate::functions::aggregate::distinct::DistinctDecimals;
use crate::functions::aggregate::specials::Change;

#[derive(Clone, Debug, Default)]
pub(super) struct ExactMoments {
    /// This many values are NaN or infinite.
    special_count: i64,
    /// These are in the order of their scales. Their counts take in every finite value.
    by_scale: Vec<ScaleMoments>,
    overflow: Option<Box<LargeSums>>,
}

/// The moments of the values that have one scale, without their decimal point.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ScaleMoments {
    pub(super) scale: u16,
    pub(super) count: i64,
    pub(super) sum: i128,
    pub(super) squares: i256,
}

/// The values of an argument. Integers come as they are, which saves a cast.
#[derive(Clone, Copy)]
pub(super) enum Terms<'a> {
    Integers(&'a [i32]),
    BigInts(&'a [i64]),
    Numerics(Decimals<'a>),
}

impl<'a> Terms<'a> {
    pub(super) fn of(column: &'a ArrayRef) -> Self {
        match column.data_type() {
            DataType::Int32 => Self::Integers(column.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Self::BigInts(column.as_primitive::<Int64Type>().values()),
            _ => Self::Numerics(Decimals::of(column.as_ref())),
        }
    }

    #[inline]
    fn get(self, row: usize) -> Decimal {
        match self {
            Self::Integers(values) => Decimal::from(i64::from(values[row])),
            Self::BigInts(values) => Decimal::from(values[row]),
            Self::Numerics(values) => values.get(row),
        }
    }
}

#[derive(Clone, Debug, Default)]
struct LargeSums {
    sum: BigDecimal,
    squares: BigDecimal,
}

impl ScaleMoments {
    #[inline]
    fn of(SmallDecimal { unscaled, scale }: SmallDecimal) -> Self {
        let squares = match i64::try_from(unscaled) {
            Ok(narrow) => i256::from(i128::from(narrow) * i128::from(narrow)),
            Err(_) => i256::from(unscaled).wrapping_mul(unscaled.into()),
        };
        Self {
            scale,
            count: 1,
            sum: unscaled,
            squares,
        }
    }

    fn negated(self) -> Self {
        Self {
            scale: self.scale,
            count: -self.count,
            sum: -self.sum,
            squares: -self.squares,
        }
    }

    fn large_sums(&self) -> LargeSums {
        let scale = i64::from(self.scale);
        let squares = BigInt::from_signed_bytes_le(&self.squares.to_le_bytes());
        LargeSums {
            sum: BigDecimal::new(self.sum.into(), scale),
            squares: BigDecimal::new(squares, 2 * scale),
        }
    }
}

impl LargeSums {
    fn merge(&mut self, other: &Self) {
        self.sum += &other.sum;
        self.squares += &other.squares;
    }
}

impl ExactMoments {
    /// Works out a variance or its root, and rounds where PostgreSQL does, so that the digits are
    /// the same.
    pub(super) fn dispersion(&self, kind: Variance) -> Result<Option<Decimal>> {
        let mut count = self.special_count;
        let mut max_scale = 0;
        let mut totals = self.overflow.as_deref().cloned().unwrap_or_default();
        for moments in &self.by_scale {
            count += moments.count;
            totals.merge(&moments.large_sums());
            if moments.count > 0 {
                max_scale = i64::from(moments.scale);
            }
        }
        let degrees_of_freedom = count - i64::from(kind.is_of_sample);
        if degrees_of_freedom <= 0 {
            return Ok(None);
        }
        if self.special_count > 0 {
            return Ok(Some(Decimal::NaN));
        }
        let dividend = totals.squares * BigDecimal::from(count) - totals.sum.square();
        if !dividend.is_positive() {
            return Ok(Some(Decimal::from(0_i64)));
        }
        let dividend = dividend.with_scale(2 * max_scale);
        let divisor = BigDecimal::from(i128::from(count) * i128::from(degrees_of_freedom));
        let scale = quotient_scale(&dividend, &divisor);
        let mut result = divide_to_scale(&dividend, &divisor, scale);
        if kind.is_root {
            result = square_root_to_scale(&result, scale);
        }
        checked(result).map(Some)
    }

    #[inline]
    fn apply(&mut self, value: Decimal, change: Change) {
        match (value, change) {
            (Decimal::Small(small), Change::Add) => self.merge_scale(ScaleMoments::of(small)),
            (Decimal::Small(small), Change::Retract) => {
                self.merge_scale(ScaleMoments::of(small).negated());
            }
            (Decimal::Large(number), _) => self.apply_large(number, change),
            _ => self.special_count += change.sign(),
        }
    }

    fn apply_large(&mut self, number: BigDecimal, change: Change) {
        let scale = number.fractional_digit_count() as u16;
        self.moments_of_scale(scale).count += change.sign();
        let squares = number.square();
        let sums = match change {
            Change::Add => LargeSums {
                sum: number,
                squares,
            },
            Change::Retract => LargeSums {
                sum: -number,
                squares: -squares,
            },
        };
        self.merge_large(&sums);
    }

    #[inline]
    pub(super) fn merge_scale(&mut self, added: ScaleMoments) {
        let moments = self.moments_of_scale(added.scale);
        moments.count += added.count;
        if let Some(sum) = moments.sum.checked_add(added.sum)
            && let Some(squares) = moments.squares.checked_add(added.squares)
        {
            moments.sum = sum;
            moments.squares = squares;
        } else {
            self.merge_large(&added.large_sums());
        }
    }

    #[cold]
    fn merge_large(&mut self, added: &LargeSums) {
        self.overflow.get_or_insert_default().merge(added);
    }

    #[inline]
    fn moments_of_scale(&mut self, scale: u16) -> &mut ScaleMoments {
        let found = self
            .by_scale
            .binary_search_by_key(&scale, |moments| moments.scale);
        let index = match found {
            Ok(index) => index,
            Err(index) => {
                let empty = ScaleMoments {
                    scale,
                    ..ScaleMoments::default()
                };
                // Most groups have one scale.
                self.by_scale.reserve_exact(1);
                self.by_scale.insert(index, empty);
                index
            }
        };
        &mut self.by_scale[index]
    }

    fn retract(&mut self, value: Decimal) {
        self.apply(value, Change::Retract);
    }
}

impl Moments for ExactMoments {
    const NAME: &str = "exact_moments";
    const SIZE_BYTES: usize = 2 * size_of::<i64>() + size_of::<ScaleMoments>();
    const RETRACT: Option<fn(&mut Self, Decimal)> = Some(Self::retract);
    type Row = Decimal;

    fn rows(args: &[ArrayRef]) -> impl Iterator<Item = Option<Decimal>> {
        let column = args[0].as_ref();
        let values = Terms::of(&args[0]);
        let nulls = column.nulls();
        (0..column.len()).map(move |row| match nulls {
            Some(nulls) if nulls.is_null(row) => None,
            _ => Some(values.get(row)),
        })
    }

    #[inline]
    fn add(&mut self, value: Decimal) {
        self.apply(value, Change::Add);
    }

    fn merge(&mut self, other: &Self) {
        self.special_count += other.special_count;
        for &moments in &other.by_scale {
            self.merge_scale(moments);
        }
        if let Some(sums) = &other.overflow {
            self.merge_large(sums);
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.special_count.to_le_bytes());
        out.extend((self.by_scale.len() as u32).to_le_bytes());
        for moments in &self.by_scale {
            out.extend(moments.scale.to_le_bytes());
            out.extend(moments.count.to_le_bytes());
            out.extend(moments.sum.to_le_bytes());
            out.extend(moments.squares.to_le_bytes());
        }
        if let Some(sums) = &self.overflow {
            encode_number(&sums.sum, out);
            encode_number(&sums.squares, out);
        }
    }

    fn decode(mut bytes: &[u8]) -> Result<Self> {
        let input = &mut bytes;
        let special_count = i64::from_le_bytes(take_word(input)?);
        let scale_count = u32::from_le_bytes(take_word(input)?);
        let mut by_scale = Vec::new();
        for _ in 0..scale_count {
            by_scale.push(ScaleMoments {
                scale: u16::from_le_bytes(take_word(input)?),
                count: i64::from_le_bytes(take_word(input)?),
                sum: i128::from_le_bytes(take_word(input)?),
                squares: i256::from_le_bytes(take_word(input)?),
            });
        }
        let mut overflow = None;
        if !input.is_empty() {
            overflow = Some(Box::new(LargeSums {
                sum: take_number(input)?,
                squares: take_number(input)?,
            }));
        }
        Ok(Self {
            special_count,
            by_scale,
            overflow,
        })
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        let digit_bytes = |number: &BigDecimal| number.as_bigint_and_scale().0.bits() as usize / 8;
        let overflow_bytes = self.overflow.as_ref().map_or(0, |sums| {
            size_of::<LargeSums>() + digit_bytes(&sums.sum) + digit_bytes(&sums.squares)
        });
        self.by_scale.capacity() * size_of::<ScaleMoments>() + overflow_bytes
    }

    fn distinct_accumulator() -> Box<dyn Accumulator> {
        Box::new(DistinctDecimals::new(one_group::<Self>))
    }

    fn groups_accumulator() -> Box<dyn GroupsAccumulator> {
        Box::new(ExactGroups::default())
    }
}

/// Appends a number that may be past the limits of `numeric`, as a sum of squares can be.
fn encode_number(number: &BigDecimal, out: &mut Vec<u8>) {
    let (unscaled, scale) = number.as_bigint_and_scale();
    let digits = unscaled.to_signed_bytes_le();
    out.extend(scale.to_le_bytes());
    out.extend((digits.len() as u32).to_le_bytes());
    out.extend(digits);
}

fn take_number(input: &mut &[u8]) -> Result<BigDecimal> {
    let scale = i64::from_le_bytes(take_word(input)?);
    let length = u32::from_le_bytes(take_word(input)?) as usize;
    let (digits, rest) = input.split_at_checked(length).ok_or_else(cut_short)?;
    *input = rest;
    Ok(BigDecimal::new(BigInt::from_signed_bytes_le(digits), scale))
}

fn take_word<const BYTES: usize>(input: &mut &[u8]) -> Result<[u8; BYTES]> {
    let (word, rest) = input.split_first_chunk().ok_or_else(cut_short)?;
    *input = rest;
    Ok(*word)
}

fn cut_short() -> Error {
    Error::bug("moments are cut short")
}
