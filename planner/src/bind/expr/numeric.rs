//! The precision and scale of computed numerics.
//!
//! PostgreSQL keeps a scale in each value and has no limit. We fix the scale in the type, and have
//! 38 digits. Sums and products of exact numbers stay exact, and fail if they outgrow those. Results
//! that have no exact scale, such as quotients, keep at least 18 places, and fail if that leaves too few digits.

use covey_sql::types::SqlType;
use covey_storage::values::{Numeric, Places};

const MAX: u8 = Numeric::MAX_DIGITS;
/// For inexact results of any size: 12 significant digits from 10^-11 up to 10^16.
const UNBOUNDED_SCALE: u8 = 22;

/// An integer as the numeric that holds all of its values.
pub(in crate::bind) fn shape(sql_type: SqlType) -> Numeric {
    let whole = |precision| Numeric {
        precision,
        scale: 0,
        places: Places::AtLeast(0),
    };
    match sql_type {
        SqlType::Numeric(numeric) => numeric,
        SqlType::SmallInt => whole(5),
        SqlType::Integer => whole(10),
        SqlType::BigInt => whole(19),
        _ => Numeric::BARE,
    }
}

pub(in crate::bind) fn exact(whole_digits: u8, scale: u8) -> SqlType {
    sized(whole_digits, scale, Places::AtLeast(scale))
}

pub(in crate::bind) fn sized(whole_digits: u8, scale: u8, places: Places) -> SqlType {
    let is_exact = places == Places::AtLeast(scale) && scale <= MAX;
    let room = MAX
        .checked_sub(whole_digits)
        .filter(|&room| room >= Numeric::BARE.scale);
    let scale = if is_exact {
        scale
    } else {
        scale.min(room.unwrap_or(UNBOUNDED_SCALE))
    };
    let places = match places {
        Places::Quotient(least) => Places::Quotient(least.min(scale)),
        Places::AtLeast(least) => Places::AtLeast(least.min(scale)),
        Places::Declared => Places::AtLeast(scale),
    };
    SqlType::Numeric(Numeric {
        precision: (whole_digits + scale).clamp(1, MAX),
        scale,
        places,
    })
}

pub(in crate::bind) fn sum(a: Numeric, b: Numeric) -> SqlType {
    let places = Places::AtLeast(a.least_places().max(b.least_places()));
    sized(
        a.whole_digits().max(b.whole_digits()) + 1,
        a.scale.max(b.scale),
        places,
    )
}

pub(in crate::bind) fn product(a: Numeric, b: Numeric) -> SqlType {
    let (scale, places) = (a.scale + b.scale, a.least_places() + b.least_places());
    // The product of two bare numerics has the range of one.
    let is_bare = places < scale && a.scale.max(b.scale) <= Numeric::BARE.scale;
    sized(
        a.whole_digits() + b.whole_digits(),
        if is_bare {
            scale.min(Numeric::BARE.scale)
        } else {
            scale
        },
        Places::AtLeast(places),
    )
}

pub(in crate::bind) fn quotient(a: Numeric, b: Numeric) -> SqlType {
    quotient_within(a.whole_digits() + b.scale, a, b)
}

/// For a quotient that is known to have at most `whole_digits`. The scale is what PostgreSQL gives
/// the smallest quotient that these types can have, as far as there is room.
pub(in crate::bind) fn quotient_within(whole_digits: u8, a: Numeric, b: Numeric) -> SqlType {
    let scale = 20 + (a.scale + b.whole_digits()).next_multiple_of(4);
    sized(
        whole_digits,
        scale,
        Places::Quotient(a.least_places().max(b.least_places())),
    )
}

/// The sum of any number of these.
pub(in crate::bind) fn total(each: Numeric) -> SqlType {
    SqlType::Numeric(Numeric {
        precision: MAX,
        scale: each.scale,
        places: Places::AtLeast(each.least_places()),
    })
}

/// The type of a table's column made from a query's. Like a bare `numeric`, it takes later rows
/// with more places, but it shows the query's values as the query did.
pub(in crate::bind) fn for_column(numeric: Numeric) -> Numeric {
    match numeric.places {
        Places::Declared => numeric,
        places => Numeric {
            precision: MAX,
            scale: numeric.scale.max(Numeric::BARE.scale),
            places,
        },
    }
}
