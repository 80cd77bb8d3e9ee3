//! Which casts there are, and how each is made.

use covey_exec::functions::array::construction::{CAST_ARRAY, CUT_ARRAY};
use covey_exec::functions::datetime::conversion as times;
use covey_exec::functions::json::conversion::{JSON_TO_JSONB, JSONB_TO_SCALAR};
use covey_exec::functions::{Function, cast as casts, registered, text as texts};
use covey_sql::types::datetime::Zone;
use covey_sql::types::{
    INTERVAL, SqlType, Style, TEXT_ARRAY, TIME, TIMESTAMP, TIMESTAMPTZ, is_same_kind,
    shown_as_stored, without_modifier,
};
use covey_storage::values::{Places, Registry};
use datafusion::functions::string::rtrim;

use super::{Typed, numeric};
use crate::bind::Binder;
use crate::plan::expr::{case, fold, text};

/// Where a cast may happen unasked. Each allows more than the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(in crate::bind) enum Strength {
    Implicit,
    Assignment,
    Explicit,
}

/// As `pg_type` has it.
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

/// Within its category, where a call could take several types.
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

/// The least that a cast between these types needs, if there is one.
pub(in crate::bind) fn cast_strength(from: SqlType, to: SqlType) -> Option<Strength> {
    use SqlType::*;
    Some(match (from, to) {
        _ if is_same_kind(from, to) || from.is_text() && to.is_text() => Strength::Implicit,
        _ if let Some((low, high)) = rank(from)
            .zip(rank(to))
            .filter(|_| category(from) == category(to)) =>
        {
            if low <= high {
                Strength::Implicit
            } else {
                Strength::Assignment
            }
        }
        (Array(from) | Vector(from), Array(to)) => cast_strength(*from.0, *to.0)?,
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
        _ if from.is_text() || from == Jsonb && to.is_number() => Strength::Explicit,
        _ => return None,
    })
}

fn from_text(text: Typed, target: SqlType, style: &Style) -> Typed {
    let call = casts::FROM_TEXT.call(target);
    Typed::of_call(call.with_style(casts::style_for(target, style)), [text])
}

/// A value's text as it is output, which for `char(n)` has the padding.
pub(in crate::bind) fn output_text(value: Typed, style: &Style) -> Typed {
    match value.sql_type {
        shown_as_stored!() => value.labelled(SqlType::Text),
        source => {
            let call = casts::TO_TEXT.call(SqlType::Text);
            Typed::of_call(call.with_style(casts::style_for(source, style)), [value])
        }
    }
}

/// Converts a number to exactly `target`, or a date to a timestamp and back.
pub(in crate::bind) fn convert(value: Typed, target: SqlType, strength: Strength) -> Typed {
    let source = value.sql_type;
    match (source, target) {
        _ if source == target => value.labelled(target),
        (SqlType::Boolean, _) | (_, SqlType::Boolean) => value.widen(target),
        (
            SqlType::SmallInt | SqlType::Integer | SqlType::BigInt | SqlType::Numeric(_),
            SqlType::Numeric(to),
        ) => {
            let from = numeric::shape(source);
            if from.whole_digits() <= to.whole_digits() && from.scale <= to.scale {
                return value.widen(target);
            }
            let must_keep_digits = strength == Strength::Assignment
                && to.places != Places::Declared
                && from.least_places() > to.scale;
            Typed::call(
                if must_keep_digits {
                    &casts::RESCALE_EXACTLY
                } else {
                    &casts::CONVERT
                },
                [value],
                target,
            )
        }
        _ if (source.is_integer() || source.is_float())
            && cast_strength(source, target) == Some(Strength::Implicit) =>
        {
            value.widen(target)
        }
        _ => Typed::call(&casts::CONVERT, [value], target),
    }
}

/// Converts a number to the kind of `target`, whatever its modifier. It keeps the digits that it has.
pub(in crate::bind) fn convert_to_kind(value: Typed, target: SqlType, strength: Strength) -> Typed {
    match (
        target,
        value
            .expr
            .as_literal()
            .and_then(|literal| literal.to_string().parse::<i64>().ok()),
    ) {
        _ if is_same_kind(value.sql_type, target) => value,
        (SqlType::Numeric(_), Some(whole)) if value.sql_type.is_integer() => {
            value.widen(numeric::exact(
                whole.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1,
                0,
            ))
        }
        (SqlType::Numeric(_), _) => convert(
            value.clone(),
            SqlType::Numeric(numeric::shape(value.sql_type)),
            strength,
        ),
        _ => convert(value, without_modifier(target), strength),
    }
}

impl Binder<'_> {
    /// Calls a function that may read the style, on arguments that have its parameters' types.
    pub(in crate::bind) fn internal(
        &self,
        function: &'static Function,
        args: impl IntoIterator<Item = Typed>,
        result: SqlType,
    ) -> Typed {
        Typed::of_call(function.call(result).with_style(self.style()), args)
    }

    /// Converts a typed value to exactly `target`. There must be such a cast.
    pub(in crate::bind) fn cast(&self, value: Typed, target: SqlType, strength: Strength) -> Typed {
        use SqlType::*;
        let (source, style) = (value.sql_type, self.style());
        let via = |value: Typed| self.cast(value, target, strength);
        match (source, target) {
            _ if source == target || target == without_modifier(source) => value.labelled(target),
            (Integer, Letter) => self.internal(&casts::INTEGER_TO_LETTER, [value], target),
            (Letter, Integer) => self.internal(&casts::LETTER_TO_INTEGER, [value], target),
            _ if target.is_text() => self.to_text(value, target, strength),
            (Vector(_), _) => via(value.labelled(source.array())),
            (_, Array(element)) if matches!(element.0, Reg(_)) => {
                self.registered_array(value, target)
            }
            (Reg(_), _) => via(self.internal(&registered::TO_OID, [value], Oid)),
            (_, Reg(registry)) => self.registered(
                if source.is_text() {
                    value
                } else {
                    self.cast(value, Oid, strength)
                },
                registry,
            ),
            // Only a constant is read in the unit of the type's last field.
            (_, Interval(Some(_))) if source.is_text() => via(self.cast(value, INTERVAL, strength)),
            (_, Array(element))
                if strength == Strength::Explicit
                    && matches!(element.0, Varchar(Some(_)) | Char(Some(_))) =>
            {
                self.internal(&CUT_ARRAY, [self.cast(value, TEXT_ARRAY, strength)], target)
            }
            _ if source.is_text() => from_text(value, target, style),
            (_, Oid) => value.widen(Oid),
            (Oid, Integer) => {
                self.internal(&casts::OID_TO_INTEGER, [value.labelled(BigInt)], target)
            }
            (Oid, _) => via(value.labelled(BigInt)),
            (Record(_), _) | (Jsonb, Json) => value.labelled(target),
            (Json, _) => self.internal(&JSON_TO_JSONB, [value], target),
            (Jsonb, _) => self.internal(&JSONB_TO_SCALAR, [value], target),
            (Array(_), _) => self.internal(&CAST_ARRAY, [value], target),
            (Time(_), Time(_)) => self.internal(&times::FIT_TIME, [value], target),
            (Interval(_), Interval(_)) => self.internal(&times::FIT_INTERVAL, [value], target),
            (Timestamp(_), Timestamp(_)) | (TimestampTz(_), TimestampTz(_)) => {
                self.internal(&times::FIT_TIMESTAMP, [value], target)
            }
            (Time(_), _) => via(self.internal(&times::TIME_TO_INTERVAL, [value], INTERVAL)),
            (Interval(_), _) => via(self.internal(&times::INTERVAL_TO_TIME, [value], TIME)),
            (Date, _) => via(convert(value, TIMESTAMP, strength)),
            (Timestamp(_), Time(_)) => via(self.internal(&times::TIMESTAMP_TO_TIME, [value], TIME)),
            (Timestamp(_), TimestampTz(_)) if style.zone == Zone::Utc => {
                via(value.labelled(TIMESTAMPTZ))
            }
            (Timestamp(_), TimestampTz(_)) => {
                via(self.internal(&times::TO_UTC, [value], TIMESTAMPTZ))
            }
            (TimestampTz(_), _) if style.zone == Zone::Utc => via(value.labelled(TIMESTAMP)),
            (TimestampTz(_), _) => via(self.internal(&times::TO_LOCAL, [value], TIMESTAMP)),
            _ => convert(value, target, strength),
        }
    }

    /// Converts to the kind of `target`, whatever its modifier.
    pub(in crate::bind) fn cast_to_kind(&self, value: Typed, target: SqlType) -> Typed {
        match target {
            _ if is_same_kind(value.sql_type, target) => value,
            SqlType::Numeric(_) => convert_to_kind(value, target, Strength::Implicit),
            _ => self.cast(value, without_modifier(target), Strength::Implicit),
        }
    }

    fn to_text(&self, value: Typed, target: SqlType, strength: Strength) -> Typed {
        let source = value.sql_type;
        let value = match source {
            SqlType::Boolean => {
                let branches = vec![
                    (value.expr.clone(), text("true")),
                    (fold(!value.expr), text("false")),
                ];
                Typed::new(
                    case(branches, Typed::null(SqlType::Text).expr),
                    SqlType::Text,
                )
            }
            _ if source.is_text() => value,
            _ => match output_text(value.clone(), self.style()) {
                // It is stored as this text, but compares otherwise, so the two must not be taken for one key.
                same if same.expr == value.expr => Typed::new(
                    datafusion::logical_expr::cast(same.expr, SqlType::Text.arrow()),
                    SqlType::Text,
                ),
                text => text,
            },
        };
        match target {
            SqlType::Varchar(Some(length)) | SqlType::Char(Some(length))
                if strength == Strength::Explicit =>
            {
                let cut = Typed::call(
                    &texts::SUBSTRING,
                    [
                        value,
                        Typed::integer(1),
                        Typed::integer(length.cast_signed()),
                    ],
                    SqlType::Text,
                );
                self.to_text(cut, without_modifier(target), strength)
                    .labelled(target)
            }
            SqlType::Varchar(Some(_))
            | SqlType::Char(Some(_))
            | SqlType::Name
            | SqlType::Letter => Typed::call(&casts::FIT_LENGTH, [value], target),
            SqlType::Char(None) if !matches!(source, SqlType::Char(_)) => {
                Typed::fusion(rtrim(), [value, Typed::text(" ")], target)
            }
            _ => value.labelled(target),
        }
    }
}
