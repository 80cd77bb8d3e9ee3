//! A value of the type `numeric`, and the two forms in which a column holds such values.
//!
//! A column whose type fixes the scale is *fixed-point*: a `Decimal128` of unscaled integers. Any
//! other is *variable*: a `LargeBinary`, which no other type uses, of values in this encoding.
//!
//! | Bytes | Contents |
//! |---|---|
//! | 3 | The class: NaN, an infinity, zero, or a sign with the number of whole digits |
//! | 16 | The first 38 significant digits as one integer, and a bit that says whether more follow |
//! | any | Those further digits in ASCII, and a zero byte |
//! | 2 | The scale |
//!
//! Numbers are big-endian, and a negative value's digits are complemented. So the bytes sort as the
//! values do, and two values are equal if they differ only in the last two bytes.

use std::cmp::Ordering;

use arrow::array::{Array, AsArray, LargeBinaryArray, NullBufferBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Decimal128Type};
use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::{BigDecimal, ToPrimitive};

/// Every number of this many digits fits an `i128`.
pub const SMALL_DIGITS: u8 = 38;

pub const POWERS_OF_TEN: [i128; SMALL_DIGITS as usize + 1] = {
    let mut powers = [1; SMALL_DIGITS as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// In a fixed-point column the special values lie just beyond every number, in their order.
pub const FIXED_INFINITY: i128 = POWERS_OF_TEN[SMALL_DIGITS as usize];
pub const FIXED_NAN: i128 = FIXED_INFINITY + 1;

/// Whether a value of a fixed-point column is a number, and not NaN or an infinity.
#[inline]
pub fn is_finite_fixed(unscaled: i128) -> bool {
    unscaled.unsigned_abs() < FIXED_INFINITY.cast_unsigned()
}

/// The Arrow type of a variable column.
pub const VARIABLE_NUMERIC: DataType = DataType::LargeBinary;

/// A value with at most 38 significant digits is encoded in this many bytes.
const SHORT_BYTES: usize = CLASS_BYTES + size_of::<u128>() + SCALE_BYTES;
const CLASS_BYTES: usize = 3;
const SCALE_BYTES: usize = 2;

const NEGATIVE_INFINITY_CLASS: u32 = 0;
const ZERO_CLASS: u32 = 1 << 22;
const INFINITY_CLASS: u32 = 2 * ZERO_CLASS;
const NAN_CLASS: u32 = INFINITY_CLASS + 1;
/// Adding this to a number's count of whole digits makes it positive, even for the tiniest.
const EXPONENT_BIAS: i32 = 1 << 17;

/// A key has this in place of its scale. It is read as the smallest scale that holds the value.
const KEY_SCALE: u16 = u16::MAX;

/// Multiplying by one of these, modulo 2^128, divides a multiple of that power of five by it.
const INVERSE_POWERS_OF_FIVE: [u128; SMALL_DIGITS as usize + 1] = {
    const INVERSE_OF_FIVE: u128 = u128::MAX / 5 * 4 + 1;
    let mut inverses = [1_u128; SMALL_DIGITS as usize + 1];
    let mut exponent = 1;
    while exponent < inverses.len() {
        inverses[exponent] = inverses[exponent - 1].wrapping_mul(INVERSE_OF_FIVE);
        exponent += 1;
    }
    inverses
};

/// A finite number whose unscaled value has at most 38 digits. It needs no allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SmallDecimal {
    pub unscaled: i128,
    /// The number of decimal places, all of which are shown.
    pub scale: u16,
}

/// A value of any size. Values compare as PostgreSQL's do: the scale does not count, and NaN equals
/// itself and is the greatest.
#[derive(Clone, Debug)]
pub enum Decimal {
    Small(SmallDecimal),
    /// This number is too long to be small. Its scale is not negative.
    Large(BigDecimal),
    Infinity,
    NegativeInfinity,
    NaN,
}

/// Counts the decimal digits of a number below 2^127, of which zero has none.
#[inline]
pub fn digit_count(magnitude: u128) -> u8 {
    // 1233 / 4096 is just below the logarithm of two.
    let bit_count = u128::BITS - magnitude.leading_zeros();
    let at_least = ((bit_count * 1233) >> 12) as usize;
    at_least as u8 + u8::from(magnitude >= POWERS_OF_TEN[at_least].cast_unsigned())
}

#[inline]
fn class_of(is_negative: bool, whole_digits: i32) -> u32 {
    let distance = (whole_digits + EXPONENT_BIAS).cast_unsigned();
    if is_negative {
        ZERO_CLASS - distance
    } else {
        ZERO_CLASS + distance
    }
}

#[inline]
fn encode_short(class: u32, word: u128, scale: u16) -> [u8; SHORT_BYTES] {
    let word = if class < ZERO_CLASS { !word } else { word };
    let mut bytes = [0; SHORT_BYTES];
    bytes[..CLASS_BYTES].copy_from_slice(&class.to_be_bytes()[1..]);
    bytes[CLASS_BYTES..SHORT_BYTES - SCALE_BYTES].copy_from_slice(&word.to_be_bytes());
    bytes[SHORT_BYTES - SCALE_BYTES..].copy_from_slice(&scale.to_be_bytes());
    bytes
}

/// An encoded value, taken apart.
struct Parts<'a> {
    class: u32,
    leading_digits: u128,
    /// These are still complemented if the value is negative, and end in their terminator.
    further_digits: &'a [u8],
    scale: u16,
}

impl<'a> Parts<'a> {
    /// Gives `None` for bytes that are too few to be a value, such as those under a NULL.
    #[inline]
    fn of(bytes: &'a [u8]) -> Option<Self> {
        let (&[high, middle, low], rest) = bytes.split_first_chunk::<CLASS_BYTES>()?;
        let (word, rest) = rest.split_first_chunk()?;
        let (further_digits, scale) = rest.split_last_chunk()?;
        let class = u32::from_be_bytes([0, high, middle, low]);
        let word = u128::from_be_bytes(*word);
        let word = if class < ZERO_CLASS { !word } else { word };
        Some(Self {
            class,
            leading_digits: word >> 1,
            further_digits,
            scale: u16::from_be_bytes(*scale),
        })
    }

    /// The count is negative for a number with zeros after its point.
    #[inline]
    fn whole_digits(&self) -> i32 {
        self.class.abs_diff(ZERO_CLASS).cast_signed() - EXPONENT_BIAS
    }

    fn to_big(&self) -> BigDecimal {
        let is_negative = self.class < ZERO_CLASS;
        let mut digits = self.leading_digits.to_string().into_bytes();
        if let Some((_terminator, further)) = self.further_digits.split_last() {
            digits.extend(
                further
                    .iter()
                    .map(|&digit| complemented(digit, is_negative)),
            );
        }
        while digits.last() == Some(&b'0') {
            digits.pop();
        }
        let magnitude = BigInt::parse_bytes(&digits, 10).unwrap_or_default();
        let unscaled = if is_negative { -magnitude } else { magnitude };
        let min_scale = digits.len() as i64 - i64::from(self.whole_digits());
        let number = BigDecimal::new(unscaled, min_scale);
        match self.scale {
            KEY_SCALE => number,
            scale => number.with_scale(scale.into()),
        }
    }
}

fn complemented(byte: u8, is_negative: bool) -> u8 {
    if is_negative { !byte } else { byte }
}

impl SmallDecimal {
    /// Gives `None` if the unscaled value has more than 38 digits.
    #[inline]
    pub fn new(unscaled: i128, scale: u16) -> Option<Self> {
        is_finite_fixed(unscaled).then_some(Self { unscaled, scale })
    }

    #[inline]
    pub fn encode(self) -> [u8; SHORT_BYTES] {
        if self.unscaled == 0 {
            return encode_short(ZERO_CLASS, 0, self.scale);
        }
        let magnitude = self.unscaled.unsigned_abs();
        let digits = digit_count(magnitude);
        let class = class_of(self.unscaled < 0, i32::from(digits) - i32::from(self.scale));
        let padding = POWERS_OF_TEN[usize::from(SMALL_DIGITS - digits)].cast_unsigned();
        encode_short(class, (magnitude * padding) << 1, self.scale)
    }

    /// Gives `None` for a large or special value, and for a key.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let parts = Parts::of(bytes)?;
        if parts.scale == KEY_SCALE {
            return None;
        }
        let mut unscaled = 0;
        if parts.class != ZERO_CLASS {
            // The class of a special value is so far from zero's that it counts as too many digits.
            let digits = parts.whole_digits() + i32::from(parts.scale);
            let padding = usize::try_from(i32::from(SMALL_DIGITS) - digits).ok()?;
            let inverse = INVERSE_POWERS_OF_FIVE.get(padding)?;
            let magnitude = (parts.leading_digits >> padding).wrapping_mul(*inverse);
            unscaled = magnitude.cast_signed();
        }
        Some(Self {
            unscaled: if parts.class < ZERO_CLASS {
                -unscaled
            } else {
                unscaled
            },
            scale: parts.scale,
        })
    }

    /// Drops the zeros that end the fraction.
    pub fn trimmed(mut self) -> Self {
        // Dividing 128 bits is slow.
        let tenth = |value: i128| match i64::try_from(value) {
            Ok(narrow) => (narrow / 10).into(),
            Err(_) => value / 10,
        };
        while self.scale > 0 && tenth(self.unscaled) * 10 == self.unscaled {
            self.unscaled = tenth(self.unscaled);
            self.scale -= 1;
        }
        self
    }
}

impl Decimal {
    /// Makes a value of one row of a fixed-point column.
    #[inline]
    pub fn from_fixed(unscaled: i128, scale: u8) -> Self {
        match SmallDecimal::new(unscaled, scale.into()) {
            Some(small) => Self::Small(small),
            None if unscaled == FIXED_INFINITY => Self::Infinity,
            None if unscaled == -FIXED_INFINITY => Self::NegativeInfinity,
            None => Self::NaN,
        }
    }

    /// Gives what a fixed-point column of the value's own scale holds. A large value has no such
    /// form.
    pub fn to_fixed(&self) -> Option<i128> {
        match self {
            Self::Small(small) => Some(small.unscaled),
            Self::Large(_) => None,
            Self::Infinity => Some(FIXED_INFINITY),
            Self::NegativeInfinity => Some(-FIXED_INFINITY),
            Self::NaN => Some(FIXED_NAN),
        }
    }

    /// Makes a value that keeps the number's scale, or has none if that is negative. The number
    /// must be within the limits of `numeric`.
    pub fn from_big(mut number: BigDecimal) -> Self {
        if number.fractional_digit_count() < 0 {
            number = number.with_scale(0);
        }
        let (unscaled, scale) = number.as_bigint_and_scale();
        let unscaled = unscaled.to_i128();
        match unscaled.and_then(|unscaled| SmallDecimal::new(unscaled, scale as u16)) {
            Some(small) => Self::Small(small),
            None => Self::Large(number),
        }
    }

    /// Gives the number with its scale, unless it is NaN or infinite.
    pub fn to_big(&self) -> Option<BigDecimal> {
        match self {
            Self::Small(small) => Some(BigDecimal::new(small.unscaled.into(), small.scale.into())),
            Self::Large(number) => Some(number.clone()),
            Self::Infinity | Self::NegativeInfinity | Self::NaN => None,
        }
    }

    /// Gives the number of decimal places, unless the value is NaN or infinite.
    pub fn scale(&self) -> Option<u16> {
        match self {
            Self::Small(small) => Some(small.scale),
            Self::Large(number) => Some(number.fractional_digit_count() as u16),
            Self::Infinity | Self::NegativeInfinity | Self::NaN => None,
        }
    }

    pub fn is_finite(&self) -> bool {
        matches!(self, Self::Small(_) | Self::Large(_))
    }

    /// Drops the zeros that end the fraction.
    pub fn trimmed(&self) -> Self {
        match self {
            Self::Small(small) => Self::Small(small.trimmed()),
            Self::Large(number) => Self::from_big(number.normalized()),
            special => special.clone(),
        }
    }

    /// Reads a value that is not NULL from a column of either form.
    #[inline]
    pub fn at(array: &dyn Array, row: usize) -> Self {
        Decimals::of(array).get(row)
    }

    /// Appends the value's encoding.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Small(small) => out.extend_from_slice(&small.encode()),
            Self::Large(number) => encode_large(number, out),
            Self::Infinity => out.extend(encode_short(INFINITY_CLASS, 0, 0)),
            Self::NegativeInfinity => out.extend(encode_short(NEGATIVE_INFINITY_CLASS, 0, 0)),
            Self::NaN => out.extend(encode_short(NAN_CLASS, 0, 0)),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(SHORT_BYTES);
        self.encode(&mut bytes);
        bytes
    }

    /// Reads an encoded value or a key.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Self {
        match SmallDecimal::decode(bytes) {
            Some(small) => Self::Small(small),
            None => Self::decode_rare(bytes),
        }
    }

    fn decode_rare(bytes: &[u8]) -> Self {
        let Some(parts) = Parts::of(bytes) else {
            return Self::NaN;
        };
        match parts.class {
            NAN_CLASS => Self::NaN,
            INFINITY_CLASS => Self::Infinity,
            NEGATIVE_INFINITY_CLASS => Self::NegativeInfinity,
            ZERO_CLASS => Self::from(0_i64),
            _ => match small_of_key(bytes, &parts) {
                Some(small) => Self::Small(small),
                None => Self::from_big(parts.to_big()),
            },
        }
    }

    /// Gives bytes that compare as the value does, whatever its scale.
    pub fn key(&self) -> Vec<u8> {
        let mut bytes = self.to_bytes();
        make_key(&mut bytes);
        bytes
    }
}

/// Reads a key whose value is small once it has the smallest scale that holds it.
fn small_of_key(bytes: &[u8], parts: &Parts) -> Option<SmallDecimal> {
    if parts.scale != KEY_SCALE || bytes.len() != SHORT_BYTES {
        return None;
    }
    let mut scale = u16::try_from(i32::from(SMALL_DIGITS) - parts.whole_digits()).ok()?;
    // Each zero that ends the digits is a factor of two, which bounds how many there are.
    let mut magnitude = parts.leading_digits;
    let mut zeros = (magnitude.trailing_zeros() as usize).min(usize::from(scale));
    zeros = zeros.min(usize::from(SMALL_DIGITS));
    while zeros > 0 {
        let quotient = (magnitude >> zeros).wrapping_mul(INVERSE_POWERS_OF_FIVE[zeros]);
        if quotient.checked_mul(POWERS_OF_TEN[zeros].cast_unsigned()) == Some(magnitude) {
            magnitude = quotient;
            scale -= zeros as u16;
            break;
        }
        zeros -= 1;
    }
    let magnitude = magnitude.cast_signed();
    let is_negative = parts.class < ZERO_CLASS;
    SmallDecimal::new(if is_negative { -magnitude } else { magnitude }, scale)
}

fn encode_large(number: &BigDecimal, out: &mut Vec<u8>) {
    let (unscaled, scale) = number.as_bigint_and_scale();
    let is_negative = unscaled.sign() == Sign::Minus;
    let digits = unscaled.magnitude().to_string();
    let class = class_of(is_negative, (digits.len() as i64 - scale) as i32);
    let (leading, further) = digits.split_at(SMALL_DIGITS.into());
    let further = further.trim_end_matches('0');
    let leading = leading
        .bytes()
        .fold(0, |word: u128, digit| word * 10 + u128::from(digit - b'0'));
    let short = encode_short(
        class,
        leading << 1 | u128::from(!further.is_empty()),
        scale as u16,
    );
    let (start, scale) = short.split_at(SHORT_BYTES - SCALE_BYTES);
    out.extend_from_slice(start);
    if !further.is_empty() {
        let terminated = further.bytes().chain([0]);
        out.extend(terminated.map(|byte| complemented(byte, is_negative)));
    }
    out.extend_from_slice(scale);
}

/// Turns the encoded value with which the bytes end into its key.
#[inline]
fn make_key(bytes: &mut [u8]) {
    if let Some(scale) = bytes.last_chunk_mut() {
        *scale = KEY_SCALE.to_be_bytes();
    }
}

/// Makes a variable column whose bytes are equal where the values of this column are, and sort as
/// they do. The column may have either form.
pub fn decimal_keys(array: &dyn Array) -> LargeBinaryArray {
    let values = Decimals::of(array);
    let mut keys = DecimalBuilder::with_capacity(array.len());
    for row in 0..array.len() {
        if array.is_null(row) {
            keys.push_null();
            continue;
        }
        match values {
            Decimals::Variable(encoded) => keys.bytes.extend_from_slice(encoded.value(row)),
            Decimals::Fixed { .. } => values.get(row).encode(&mut keys.bytes),
        }
        make_key(&mut keys.bytes);
        keys.end_value();
    }
    keys.finish()
}

impl From<i64> for Decimal {
    fn from(integer: i64) -> Self {
        Self::Small(SmallDecimal {
            unscaled: integer.into(),
            scale: 0,
        })
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Small(a), Self::Small(b)) if a.scale == b.scale => a.unscaled.cmp(&b.unscaled),
            _ => self.key().cmp(&other.key()),
        }
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

/// The values of a numeric column of either form. What lies under a NULL may be any value.
#[derive(Clone, Copy)]
pub enum Decimals<'a> {
    Fixed { unscaled: &'a [i128], scale: u8 },
    Variable(&'a LargeBinaryArray),
}

impl<'a> Decimals<'a> {
    #[inline]
    pub fn of(array: &'a dyn Array) -> Self {
        match array.as_primitive_opt::<Decimal128Type>() {
            Some(fixed) => Self::Fixed {
                unscaled: fixed.values(),
                scale: fixed.scale().cast_unsigned(),
            },
            None => Self::Variable(array.as_binary()),
        }
    }

    /// Gives `None` for a large or special value.
    #[inline]
    pub fn small(self, row: usize) -> Option<SmallDecimal> {
        match self {
            Self::Fixed { unscaled, scale } => SmallDecimal::new(unscaled[row], scale.into()),
            Self::Variable(encoded) => SmallDecimal::decode(encoded.value(row)),
        }
    }

    #[inline]
    pub fn get(self, row: usize) -> Decimal {
        match self {
            Self::Fixed { unscaled, scale } => Decimal::from_fixed(unscaled[row], scale),
            Self::Variable(encoded) => Decimal::decode(encoded.value(row)),
        }
    }
}

/// Builds a variable column.
pub struct DecimalBuilder {
    bytes: Vec<u8>,
    offsets: Vec<i64>,
    nulls: NullBufferBuilder,
}

impl DecimalBuilder {
    pub fn with_capacity(row_count: usize) -> Self {
        let mut offsets = Vec::with_capacity(row_count + 1);
        offsets.push(0);
        Self {
            bytes: Vec::with_capacity(row_count * SHORT_BYTES),
            offsets,
            nulls: NullBufferBuilder::new(row_count),
        }
    }

    #[inline]
    pub fn push(&mut self, value: &Decimal) {
        value.encode(&mut self.bytes);
        self.end_value();
    }

    #[inline]
    pub fn push_small(&mut self, value: SmallDecimal) {
        self.bytes.extend_from_slice(&value.encode());
        self.end_value();
    }

    #[inline]
    pub fn push_null(&mut self) {
        self.offsets.push(self.bytes.len() as i64);
        self.nulls.append_null();
    }

    #[inline]
    fn end_value(&mut self) {
        self.offsets.push(self.bytes.len() as i64);
        self.nulls.append_non_null();
    }

    pub fn finish(mut self) -> LargeBinaryArray {
        let offsets = OffsetBuffer::new(self.offsets.into());
        LargeBinaryArray::new(offsets, self.bytes.into(), self.nulls.finish())
    }
}
