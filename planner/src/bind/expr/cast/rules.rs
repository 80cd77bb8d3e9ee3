//! Says which casts there are, and where each may happen unasked.

use covey_sql::types::{SqlType, is_same_kind};
use covey_storage::values::Registry;

/// Says how firmly a cast is asked for. Each strength allows more casts than the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(in crate::bind) enum Strength {
    Implicit,
    Assignment,
    Explicit,
}

/// Gives the letter of a type's category, as `pg_type.typcategory` has it.
pub fn category(sql_type: SqlType) -> char {
    match sql_type {
        SqlType::Boolean => 'B',
        _ if sql_type.is_text() => 'S',
        _ if sql_type.is_number() => 'N',
        SqlType::Oid | SqlType::Reg(_) => 'N',
        SqlType::Date | SqlType::Time(_) | SqlType::Timestamp(_) | SqlType::TimestampTz(_) => 'D',
        SqlType::Interval(_) => 'T',
        SqlType::Array(_) | SqlType::Vector(_) => 'A',
        SqlType::Record(_) => 'P',
        _ => 'U',
    }
}

/// Says whether a type is the one of its category to pick, where a call could take several.
pub fn is_preferred(sql_type: SqlType) -> bool {
    matches!(
        sql_type,
        SqlType::Text | SqlType::Double | SqlType::Oid | SqlType::TimestampTz(_)
    )
}

/// Numbers and points in time are cast implicitly to those of higher rank.
fn rank(sql_type: SqlType) -> Option<u8> {
    Some(match sql_type {
        SqlType::SmallInt | SqlType::Date => 0,
        SqlType::Integer | SqlType::Timestamp(_) => 1,
        SqlType::BigInt | SqlType::TimestampTz(_) => 2,
        SqlType::Numeric(_) => 3,
        SqlType::Real => 4,
        SqlType::Double => 5,
        _ => return None,
    })
}

/// Gives the lowest strength that allows a cast between these types, if there is such a cast.
pub(in crate::bind) fn cast_strength(from: SqlType, to: SqlType) -> Option<Strength> {
    use SqlType::*;

    if is_same_kind(from, to) || (from.is_text() && to.is_text()) {
        return Some(Strength::Implicit);
    }
    if let Some(from_rank) = rank(from)
        && let Some(to_rank) = rank(to)
        && category(from) == category(to)
    {
        return Some(if from_rank <= to_rank {
            Strength::Implicit
        } else {
            Strength::Assignment
        });
    }
    Some(match (from, to) {
        (Array(from) | Vector(from), Array(to)) => cast_strength(*from.sql_type, *to.sql_type)?,
        (SmallInt | Integer | BigInt | Oid, Oid | Reg(_))
        | (Reg(_), Oid)
        | (Time(_), Interval(_)) => Strength::Implicit,
        (Text | Varchar(_), Reg(Registry::Class)) => Strength::Implicit,
        (Oid | Reg(_), Integer | BigInt)
        | (Timestamp(_) | TimestampTz(_) | Interval(_), Time(_)) => Strength::Assignment,
        (Json, Jsonb) | (Jsonb, Json) => Strength::Assignment,
        (Integer, Letter) => Strength::Explicit,
        _ if to.is_text() => Strength::Assignment,
        (Integer, Boolean) | (Boolean, Integer) | (Jsonb, Boolean) => Strength::Explicit,
        _ if from.is_text() || (from == Jsonb && to.is_number()) => Strength::Explicit,
        _ => return None,
    })
}
