//! Builds the expression that casts a value from one type to another.

mod number;
mod rules;
mod text;

use covey_exec::functions::array::construction::{CAST_ARRAY, CUT_ARRAY};
use covey_exec::functions::datetime::conversion as times;
use covey_exec::functions::json::conversion::{JSON_TO_JSONB, JSONB_TO_JSON, JSONB_TO_SCALAR};
use covey_exec::functions::record::RESHAPE;
use covey_exec::functions::{Function, cast as casts, registered};
use covey_sql::types::datetime::Zone;
use covey_sql::types::record::rows_in;
use covey_sql::types::{
    INTERVAL, SqlType, TEXT_ARRAY, TIME, TIMESTAMP, TIMESTAMPTZ, is_same_kind, without_modifier,
};
use covey_storage::values::record::RecordType;

pub(in crate::bind) use self::number::{convert, convert_to_kind};
pub(in crate::bind) use self::rules::{Strength, cast_strength};
pub use self::rules::{category, is_preferred};
pub(in crate::bind) use self::text::output_text;
use self::text::{from_text, to_text};
use super::Typed;
use crate::bind::Binder;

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

        let source = value.sql_type;
        let style = self.style();
        // Many casts go by way of a third type.
        let via = |intermediate: Typed| self.cast(intermediate, target, strength);
        match (source, target) {
            _ if source == target || target == without_modifier(source) => value.labelled(target),
            (Integer, Letter) => self.internal(&casts::INTEGER_TO_LETTER, [value], target),
            (Letter, Integer) => self.internal(&casts::LETTER_TO_INTEGER, [value], target),
            _ if target.is_text() => to_text(value, target, strength, style),
            _ if rows_in(source).is_some() && rows_in(target) == Some(RecordType::ANY) => value,
            _ if rows_in(source).is_some() && rows_in(target).is_some() => {
                self.internal(&RESHAPE, [value], target)
            }
            (Vector(_), _) => via(value.labelled(source.array())),
            (_, Array(element)) if matches!(element.sql_type, Reg(_)) => {
                self.registered_array(value, target)
            }
            (Reg(_), _) => via(self.internal(&registered::TO_OID, [value], Oid)),
            (_, Reg(registry)) if source.is_text() => self.registered(value, registry),
            (_, Reg(registry)) => self.registered(self.cast(value, Oid, strength), registry),
            // Only a constant is read in the unit of the type's last field.
            (_, Interval(Some(_))) if source.is_text() => via(self.cast(value, INTERVAL, strength)),
            (_, Array(element))
                if strength == Strength::Explicit
                    && matches!(element.sql_type, Varchar(Some(_)) | Char(Some(_))) =>
            {
                self.internal(&CUT_ARRAY, [self.cast(value, TEXT_ARRAY, strength)], target)
            }
            _ if source.is_text() => from_text(value, target, style),
            (_, Oid) => value.widen(Oid),
            (Oid, Integer) => {
                self.internal(&casts::OID_TO_INTEGER, [value.labelled(BigInt)], target)
            }
            (Oid, _) => via(value.labelled(BigInt)),
            (Jsonb, Json) => self.internal(&JSONB_TO_JSON, [value], target),
            (Json, _) => self.internal(&JSON_TO_JSONB, [value], target),
            (Jsonb, _) => self.internal(&JSONB_TO_SCALAR, [value], target),
            (Array(_), _) => self.internal(&CAST_ARRAY, [value], target),
            (Date | Time(_) | Timestamp(_) | TimestampTz(_) | Interval(_), _) => {
                self.cast_datetime(value, target, strength)
            }
            _ => convert(value, target),
        }
    }

    /// Converts among dates, times, timestamps and intervals.
    fn cast_datetime(&self, value: Typed, target: SqlType, strength: Strength) -> Typed {
        use SqlType::{Date, Interval, Time, Timestamp, TimestampTz};

        let is_utc = self.style().zone == Zone::Utc;
        let via = |intermediate: Typed| self.cast(intermediate, target, strength);
        match (value.sql_type, target) {
            (Time(_), Time(_)) => self.internal(&times::FIT_TIME, [value], target),
            (Interval(_), Interval(_)) => self.internal(&times::FIT_INTERVAL, [value], target),
            (Timestamp(_), Timestamp(_)) | (TimestampTz(_), TimestampTz(_)) => {
                self.internal(&times::FIT_TIMESTAMP, [value], target)
            }
            (Time(_), _) => via(self.internal(&times::TIME_TO_INTERVAL, [value], INTERVAL)),
            (Interval(_), _) => via(self.internal(&times::INTERVAL_TO_TIME, [value], TIME)),
            (Date, _) => via(convert(value, TIMESTAMP)),
            (Timestamp(_), Time(_)) => via(self.internal(&times::TIMESTAMP_TO_TIME, [value], TIME)),
            (Timestamp(_), TimestampTz(_)) if is_utc => via(value.labelled(TIMESTAMPTZ)),
            (Timestamp(_), TimestampTz(_)) => {
                via(self.internal(&times::TO_UTC, [value], TIMESTAMPTZ))
            }
            (TimestampTz(_), _) if is_utc => via(value.labelled(TIMESTAMP)),
            (TimestampTz(_), _) => via(self.internal(&times::TO_LOCAL, [value], TIMESTAMP)),
            _ => convert(value, target),
        }
    }

    /// Converts a typed value to the kind of `target`, whatever its modifier.
    pub(in crate::bind) fn cast_to_kind(&self, value: Typed, target: SqlType) -> Typed {
        match target {
            _ if is_same_kind(value.sql_type, target) => value,
            SqlType::Numeric(_) => convert_to_kind(value, target),
            _ => self.cast(value, without_modifier(target), Strength::Implicit),
        }
    }
}
