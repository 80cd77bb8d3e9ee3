//! The dates and times that `.datetime()` makes, which exist only while a path is evaluated.

use std::cmp::Ordering;
use std::fmt;
use std::sync::LazyLock;

use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::datetime::{
    SECOND_MICROS, Zone, checked_timestamp, day_of, fit, for_json, midnight, now_micros,
    offset_text, write_clock, write_date, write_timestamp,
};
use covey_sql::types::{SqlType, Style};

use crate::functions::format::StandardTemplate;

/// `.datetime()` with no template tries these in turn.
const ISO_FORMATS: [&str; 19] = [
    "YYYY-MM-DD",
    "HH24:MI:SS.USTZH:TZM",
    "HH24:MI:SS.USTZH",
    "HH24:MI:SSTZH:TZM",
    "HH24:MI:SSTZH",
    "HH24:MI:SS.US",
    "HH24:MI:SS",
    "YYYY-MM-DD HH24:MI:SS.USTZH:TZM",
    "YYYY-MM-DD HH24:MI:SS.USTZH",
    "YYYY-MM-DD HH24:MI:SSTZH:TZM",
    "YYYY-MM-DD HH24:MI:SSTZH",
    "YYYY-MM-DD\"T\"HH24:MI:SS.USTZH:TZM",
    "YYYY-MM-DD\"T\"HH24:MI:SS.USTZH",
    "YYYY-MM-DD\"T\"HH24:MI:SSTZH:TZM",
    "YYYY-MM-DD\"T\"HH24:MI:SSTZH",
    "YYYY-MM-DD HH24:MI:SS.US",
    "YYYY-MM-DD HH24:MI:SS",
    "YYYY-MM-DD\"T\"HH24:MI:SS.US",
    "YYYY-MM-DD\"T\"HH24:MI:SS",
];

static ISO_TEMPLATES: LazyLock<[StandardTemplate<'static>; 19]> = LazyLock::new(|| {
    ISO_FORMATS.map(|format| StandardTemplate::parse(format).expect("the ISO formats are valid"))
});

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Date,
    Time,
    Timestamp,
}

#[derive(Clone, Copy)]
pub(super) struct Datetime {
    kind: Kind,
    /// What the value's own clock shows: since midnight for a time, and otherwise since 1970.
    local_micros: i64,
    /// How far that clock is ahead of UTC, if the value has a zone.
    offset_seconds: Option<i32>,
}

impl Datetime {
    pub(super) fn read(text: &str, template: &StandardTemplate) -> Result<Self> {
        let reading = template.read(text)?;
        let (kind, local_micros) = match (reading.days, reading.micros) {
            (Some(days), Some(micros)) => {
                let rounded = fit(midnight(days) + micros, SqlType::Timestamp(reading.places));
                (Kind::Timestamp, checked_timestamp(Some(rounded))?)
            }
            (Some(_), None) if reading.offset_seconds.is_some() => {
                bail!(
                    INVALID_DATETIME_FORMAT,
                    "datetime format is zoned but not timed"
                )
            }
            (Some(days), None) => (Kind::Date, midnight(days)),
            (None, Some(micros)) => (Kind::Time, fit(micros, SqlType::Time(reading.places))),
            (None, None) => {
                bail!(
                    INVALID_DATETIME_FORMAT,
                    "datetime format is not dated and not timed"
                )
            }
        };
        Ok(Self {
            kind,
            local_micros,
            offset_seconds: reading.offset_seconds,
        })
    }

    pub(super) fn read_iso(text: &str) -> Result<Self> {
        for template in ISO_TEMPLATES.iter() {
            match Self::read(text, template) {
                Err(error) if error.state.is_data_exception() => {}
                outcome => return outcome,
            }
        }
        Err(SqlState::INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME
            .error(format!("datetime format is not recognized: \"{text}\""))
            .with_hint("Give .datetime() a template that describes the text."))
    }

    pub(super) fn type_name(self) -> &'static str {
        match (self.kind, self.offset_seconds) {
            (Kind::Date, _) => "date",
            (Kind::Time, None) => "time without time zone",
            (Kind::Time, Some(_)) => "time with time zone",
            (Kind::Timestamp, None) => "timestamp without time zone",
            (Kind::Timestamp, Some(_)) => "timestamp with time zone",
        }
    }

    /// Writes it in ISO 8601, in its own zone.
    pub(super) fn to_text(self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        match (self.kind, self.offset_seconds) {
            (Kind::Date, _) => write_date(&mut text, day_of(self.local_micros), &Style::STORED)?,
            (Kind::Time, offset) => {
                write_clock(&mut text, self.local_micros.unsigned_abs())?;
                if let Some(offset) = offset {
                    text.push_str(&offset_text(offset));
                    if offset % 3600 == 0 {
                        text.push_str(":00");
                    }
                }
            }
            (Kind::Timestamp, None) => {
                write_timestamp(&mut text, self.local_micros, None, &Style::STORED)?;
                text = text.replacen(' ', "T", 1);
            }
            (Kind::Timestamp, Some(offset)) => {
                text = for_json(self.utc_micros(offset), Zone::Fixed(offset));
            }
        }
        Ok(text)
    }

    /// Gives `None` if only one of the two has a date.
    pub(super) fn compare(self, other: Self, style: Option<&Style>) -> Result<Option<Ordering>> {
        if (self.kind == Kind::Time) != (other.kind == Kind::Time) {
            return Ok(None);
        }
        if self.offset_seconds.is_none() && other.offset_seconds.is_none() {
            return Ok(Some(self.local_micros.cmp(&other.local_micros)));
        }
        let offset = self.offset_or_default(style)?;
        let other_offset = other.offset_or_default(style)?;
        let ordering = self.utc_micros(offset).cmp(&other.utc_micros(other_offset));
        Ok(Some(match self.kind {
            // Times of day are equal only in one zone. The one further east comes first.
            Kind::Time => ordering.then(other_offset.cmp(&offset)),
            Kind::Date | Kind::Timestamp => ordering,
        }))
    }

    fn utc_micros(self, offset_seconds: i32) -> i64 {
        self.local_micros - i64::from(offset_seconds) * SECOND_MICROS
    }

    /// A value with no zone is in the session's. A time of day takes the offset that it has today.
    fn offset_or_default(self, style: Option<&Style>) -> Result<i32> {
        if let Some(offset) = self.offset_seconds {
            return Ok(offset);
        }
        let Some(style) = style else {
            let conversion = match self.kind {
                Kind::Date => "date to timestamptz",
                Kind::Time => "time to timetz",
                Kind::Timestamp => "timestamp to timestamptz",
            };
            return Err(SqlState::FEATURE_NOT_SUPPORTED
                .error(format!(
                    "cannot convert value from {conversion} without time zone usage"
                ))
                .with_hint("Call the function whose name ends in _tz."));
        };
        let mut local_micros = self.local_micros;
        if self.kind == Kind::Time {
            local_micros += midnight(day_of(style.zone.to_local(now_micros())?));
        }
        let offset_micros = local_micros - style.zone.to_utc(local_micros)?;
        Ok((offset_micros / SECOND_MICROS) as i32)
    }
}
