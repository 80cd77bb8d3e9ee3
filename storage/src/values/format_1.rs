//! Reads the numeric types and values of format version 1.
//!
//! That version stored every numeric as fixed-point, and its type said how many places were shown.
//! A type that the user did not declare is read as a bare `numeric`, and each of its values is
//! given the scale that it was shown with.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array};
use serde::{Deserialize, Serialize};

use super::decimal::{DecimalBuilder, POWERS_OF_TEN, digit_count};
use super::{FixedPoint, Numeric, SmallDecimal, SqlType};

/// A quotient was shown with about this many significant digits.
const QUOTIENT_DIGITS: i32 = 16;
/// Those digits were counted in groups of this many, from the decimal point.
const GROUP_DIGITS: i32 = 4;

/// A numeric type as format version 1 wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Format1Numeric {
    precision: u8,
    pub scale: u8,
    places: Places,
}

/// How many decimal places a value was shown with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Places {
    /// The user wrote `numeric(p, s)`, and all of the scale was shown.
    Declared,
    /// Trailing zeros were dropped, down to this many places.
    AtLeast(u8),
    /// This is like `AtLeast`, but zeros among a quotient's significant digits were shown too.
    Quotient(u8),
}

/// A numeric type as any version of the format has it.
#[derive(Deserialize)]
pub(super) enum StoredNumeric {
    Bare,
    Declared {
        precision: u16,
        scale: i16,
    },
    Computed(FixedPoint),
    #[serde(untagged)]
    Format1(Format1Numeric),
}

impl From<StoredNumeric> for Numeric {
    fn from(stored: StoredNumeric) -> Self {
        match stored {
            StoredNumeric::Bare => Self::Bare,
            StoredNumeric::Declared { precision, scale } => Self::Declared { precision, scale },
            StoredNumeric::Computed(digits) => Self::Computed(digits),
            StoredNumeric::Format1(old) => old.declared().unwrap_or(Self::Bare),
        }
    }
}

/// The type of stored values, for a reader that must know how format version 1 laid them out.
#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum StoredType {
    Format1 {
        #[serde(rename = "Numeric")]
        numeric: Format1Numeric,
    },
    Other(SqlType),
}

impl Format1Numeric {
    /// The same type in today's terms, if the user declared it.
    pub(crate) fn declared(self) -> Option<Numeric> {
        (self.places == Places::Declared).then_some(Numeric::Declared {
            precision: self.precision.into(),
            scale: self.scale.into(),
        })
    }

    /// A type whose columns have the same form as this type's.
    pub(crate) fn same_form(self) -> Numeric {
        self.declared().unwrap_or(Numeric::Computed(FixedPoint {
            precision: self.precision,
            scale: self.scale,
        }))
    }

    /// Makes a variable column of values of this type.
    pub(crate) fn decode(self, stored: &Decimal128Array) -> ArrayRef {
        let mut values = DecimalBuilder::with_capacity(stored.len());
        for unscaled in stored {
            match unscaled {
                Some(unscaled) => values.push_small(self.as_shown(unscaled)),
                None => values.push_null(),
            }
        }
        Arc::new(values.finish())
    }

    fn as_shown(self, unscaled: i128) -> SmallDecimal {
        let stored = SmallDecimal {
            unscaled,
            scale: self.scale.into(),
        };
        let trimmed = stored.trimmed();
        let min_places = self.min_places(unscaled).min(self.scale);
        let zero_count = u16::from(min_places).saturating_sub(trimmed.scale);
        SmallDecimal {
            unscaled: trimmed.unscaled * POWERS_OF_TEN[usize::from(zero_count)],
            scale: trimmed.scale + zero_count,
        }
    }

    /// How many decimal places were shown even if they were zeros.
    fn min_places(self, unscaled: i128) -> u8 {
        match self.places {
            Places::Declared => self.scale,
            Places::AtLeast(places) => places,
            Places::Quotient(places) => places.max(self.quotient_places(unscaled)),
        }
    }

    fn quotient_places(self, unscaled: i128) -> u8 {
        let exponent = match digit_count(unscaled.unsigned_abs()) {
            0 => -1,
            digits => i32::from(digits) - 1 - i32::from(self.scale),
        };
        let leading_group = exponent.div_euclid(GROUP_DIGITS);
        (QUOTIENT_DIGITS - leading_group * GROUP_DIGITS).max(0) as u8
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_keeps_the_digits_that_it_was_shown_with() {
        let one = POWERS_OF_TEN[18];
        for (places, stored, unscaled, scale) in [
            (Places::AtLeast(0), 10 * one, 10, 0),
            (Places::AtLeast(0), -one / 8, -125, 3),
            (Places::AtLeast(2), one / 2, 50, 2),
            (Places::AtLeast(2), 0, 0, 2),
            (Places::Quotient(0), 5 * one / 2, 25 * POWERS_OF_TEN[15], 16),
            (Places::Quotient(0), 10_000 * one, POWERS_OF_TEN[16], 12),
            (Places::Quotient(0), one / 2, one / 2, 18),
            (Places::Quotient(0), 0, 0, 18),
        ] {
            let numeric = Format1Numeric {
                precision: 38,
                scale: 18,
                places,
            };
            assert_eq!(numeric.as_shown(stored), SmallDecimal { unscaled, scale });
        }
    }

    #[test]
    fn types_of_either_version_are_read() {
        let declared = Numeric::Declared {
            precision: 10,
            scale: 2,
        };
        let read = |text: &str| serde_json::from_str::<Numeric>(text).unwrap();
        assert_eq!(
            read(r#"{"precision":10,"scale":2,"places":"Declared"}"#),
            declared
        );
        assert_eq!(
            read(r#"{"precision":38,"scale":18,"places":{"AtLeast":0}}"#),
            Numeric::Bare
        );
        for numeric in [Numeric::Bare, declared, Numeric::computed(3, 1)] {
            assert_eq!(read(&serde_json::to_string(&numeric).unwrap()), numeric);
        }
    }
}
