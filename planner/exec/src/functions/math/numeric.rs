//! The precision and scale of computed numerics.
//!
//! PostgreSQL keeps a scale in each value and has no limit. We fix the scale in the type, and have
//! 38 digits. Sums and products of exact numbers stay exact, and fail if they outgrow those.
//! Results that have no exact scale, such as quotients, keep at least 18 places, and fail if that
//! leaves too few digits.

use covey_sql::types::SqlType;
use covey_storage::values::{DisplayScale, Numeric};

const MAX_DIGITS: u8 = Numeric::MAX_DIGITS;
/// The scale of inexact results of any size. It keeps 12 significant digits from 10^-11 to 10^16.
const UNBOUNDED_SCALE: u8 = 22;

/// Gives a numeric's precision and scale, or those that hold every value of an integer type.
pub fn shape(sql_type: SqlType) -> Numeric {
    let whole = |precision| Numeric {
        precision,
        scale: 0,
        display_scale: DisplayScale::AtLeast(0),
    };
    match sql_type {
        SqlType::Numeric(numeric) => numeric,
        SqlType::SmallInt => whole(5),
        SqlType::Integer => whole(10),
        SqlType::BigInt => whole(19),
        _ => Numeric::BARE,
    }
}

/// Gives the type of a result that has exactly this scale.
pub fn exact(whole_digits: u8, scale: u8) -> SqlType {
    sized(whole_digits, scale, DisplayScale::AtLeast(scale))
}

/// Gives the type of a result. One that is not exact gives up scale to make room for whole digits.
pub fn sized(whole_digits: u8, scale: u8, display_scale: DisplayScale) -> SqlType {
    let is_exact = display_scale == DisplayScale::AtLeast(scale) && scale <= MAX_DIGITS;
    let room = MAX_DIGITS.saturating_sub(whole_digits);
    let scale = if is_exact {
        scale
    } else if room >= Numeric::BARE.scale {
        scale.min(room)
    } else {
        scale.min(UNBOUNDED_SCALE)
    };
    let display_scale = match display_scale {
        DisplayScale::Quotient(min_places) => DisplayScale::Quotient(min_places.min(scale)),
        DisplayScale::AtLeast(min_places) => DisplayScale::AtLeast(min_places.min(scale)),
        DisplayScale::Declared => DisplayScale::AtLeast(scale),
    };
    SqlType::Numeric(Numeric {
        precision: (whole_digits + scale).clamp(1, MAX_DIGITS),
        scale,
        display_scale,
    })
}

pub(super) fn sum(a: Numeric, b: Numeric) -> SqlType {
    let whole_digits = a.whole_digits().max(b.whole_digits()) + 1;
    let display_scale = DisplayScale::AtLeast(a.min_display_scale().max(b.min_display_scale()));
    sized(whole_digits, a.scale.max(b.scale), display_scale)
}

pub(super) fn product(a: Numeric, b: Numeric) -> SqlType {
    let mut scale = a.scale + b.scale;
    let min_display_scale = a.min_display_scale() + b.min_display_scale();
    // The product of two bare numerics has the range of one.
    let is_bare = min_display_scale < scale && a.scale.max(b.scale) <= Numeric::BARE.scale;
    if is_bare {
        scale = scale.min(Numeric::BARE.scale);
    }
    let whole_digits = a.whole_digits() + b.whole_digits();
    sized(
        whole_digits,
        scale,
        DisplayScale::AtLeast(min_display_scale),
    )
}

pub(super) fn quotient(dividend: Numeric, divisor: Numeric) -> SqlType {
    quotient_within(dividend.whole_digits() + divisor.scale, dividend, divisor)
}

/// Gives the type of a quotient that is known to have at most `whole_digits`. The scale is what
/// PostgreSQL gives the smallest quotient that these types can have, as far as there is room.
pub fn quotient_within(whole_digits: u8, dividend: Numeric, divisor: Numeric) -> SqlType {
    let scale = 20 + (dividend.scale + divisor.whole_digits()).next_multiple_of(4);
    let display_scale = DisplayScale::Quotient(
        dividend
            .min_display_scale()
            .max(divisor.min_display_scale()),
    );
    sized(whole_digits, scale, display_scale)
}

/// Gives the type of the sum of any number of terms.
pub fn total(term: Numeric) -> SqlType {
    SqlType::Numeric(Numeric {
        precision: MAX_DIGITS,
        scale: term.scale,
        display_scale: DisplayScale::AtLeast(term.min_display_scale()),
    })
}

/// Gives the type of a table's column that is made from a query's. Like a bare `numeric`, it takes
/// later rows with more places, but it shows the query's values as the query did.
pub fn for_column(numeric: Numeric) -> Numeric {
    match numeric.display_scale {
        DisplayScale::Declared => numeric,
        display_scale => Numeric {
            precision: MAX_DIGITS,
            scale: numeric.scale.max(Numeric::BARE.scale),
            display_scale,
        },
    }
}
