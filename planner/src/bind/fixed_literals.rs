//! Fixes the literals of stored SQL, whose meaning would otherwise follow each reader's settings.
//!
//! What a literal means is known only once its place has given it a type, so the binder notes each as it reads it. The
//! text is then rewritten with values that read the same under any `TimeZone`, `DateStyle`, `IntervalStyle` and clock.

use covey_sql::ast::StringLiteral;
use covey_sql::error::{Error, Result};
use covey_sql::lexer::Span;
use covey_sql::names::quoted;
use covey_sql::parser::parse_name;
use covey_sql::text::{Surroundings, replace_spans, token_replacements};
use covey_sql::types::datetime::Zone;
use covey_sql::types::{
    SqlType, Style, Value, parse_value, shown_type, without_modifier, write_text,
};
use covey_storage::values::{DAY_MICROS, Registry};
use datafusion::logical_expr::lit;
use itertools::Itertools;

use super::expr::Typed;
use super::stored::Naming;
use super::{Binder, Relation};
use crate::plan::expr::evaluate;

const REGCLASS: SqlType = SqlType::Reg(Registry::Class);

/// What a literal was taken for. One that is compared with values of several types has a reading for each.
pub(super) struct Reading {
    span: Span,
    value: Value,
    /// Whether it is a `'now'` or the like that was stored unfixed, in format 1. Its moment is lost, so it is the reader's.
    follows_clock: bool,
}

fn depends_on_style(sql_type: SqlType) -> bool {
    use SqlType::{Date, Interval, Time, Timestamp, TimestampTz};
    matches!(
        sql_type.element().unwrap_or(sql_type),
        Date | Time(_) | Timestamp(_) | TimestampTz(_) | Interval(_)
    )
}

impl Binder<'_> {
    /// Gives a literal its type.
    pub(super) fn read_literal(
        &mut self,
        &StringLiteral { ref text, span }: &StringLiteral,
        target: SqlType,
    ) -> Result<Typed> {
        let is_stored = matches!(self.naming, Naming::Stored { .. });
        let style = match is_stored {
            true => Style {
                now_micros: self.context.style.now_micros,
                ..Style::STORED
            },
            false => *self.context.literal_style,
        };
        let style = style.under(self.zone_rules());
        let value = parse_value(text, target, &style)?;
        if let Some(readings) = self.naming.readings() {
            let later = Style {
                now_micros: style.now_micros + DAY_MICROS * 3 / 2,
                ..style
            };
            let follows_clock = is_stored
                && depends_on_style(target)
                && parse_value(text, target, &later)?.scalar != value.scalar;
            readings.push(Reading {
                span,
                value: value.clone(),
                follows_clock,
            });
        }
        Ok(value.into())
    }

    /// A literal of a `reg*` type. In stored SQL a relation's name is bound as those in `FROM` are.
    pub(super) fn read_registered(
        &mut self,
        &StringLiteral { ref text, span }: &StringLiteral,
        registry: Registry,
    ) -> Result<Typed> {
        let is_kept = registry == Registry::Class && !matches!(self.naming, Naming::Current);
        let name = parse_name(text).ok().filter(|_| is_kept);
        let key = match name.and_then(|name| self.look_up(&name).ok()) {
            Some(Relation::Own(object)) => Typed::new(lit(i64::from(object.oid)), SqlType::Oid),
            _ => Typed::text(text),
        };
        let scalar = evaluate(&self.registered(key, registry).expr)?;
        let value = Value {
            scalar,
            sql_type: SqlType::Reg(registry),
        };
        if let Some(readings) = self.naming.readings().filter(|_| is_kept) {
            readings.push(Reading {
                span,
                value: value.clone(),
                follows_clock: false,
            });
        }
        Ok(value.into())
    }

    /// What to put in place of each literal of `text` that has been read.
    pub(super) fn respellings(
        &self,
        text: &str,
        readings: &[Reading],
    ) -> Result<Vec<(Span, String)>> {
        let needs_fixing = |sql_type| depends_on_style(sql_type) || sql_type == REGCLASS;
        let unfixed = readings
            .iter()
            .filter(|reading| needs_fixing(reading.value.sql_type));
        let by_place = unfixed.into_group_map_by(|reading| reading.span);
        if by_place.is_empty() {
            return Ok(Vec::new());
        }
        token_replacements(text, |around| {
            respelled(
                around,
                by_place.get(&around[2].span)?,
                self.context.style.zone,
            )
        })
    }
}

/// Writes its type beside each literal of `text` that was read otherwise `before` a column's type changed than `after`.
pub(super) fn with_former_types(
    text: &str,
    before: &[Reading],
    after: &[Reading],
) -> Result<String> {
    let types_by_place = |readings: &[Reading]| {
        readings
            .iter()
            .map(|reading| (reading.span, without_modifier(reading.value.sql_type)))
            .into_group_map()
    };
    let before = types_by_place(before);
    let after = types_by_place(after);
    let typed = |around: Surroundings| {
        let span = around[2].span;
        let types = before
            .get(&span)
            .filter(|&types| after.get(&span) != Some(types))?;
        let literal = around[2]
            .string()
            .filter(|_| !must_be_bare(around) && !is_cast(around))?;
        Some(format!(
            "{}::{}",
            quoted(literal, '\''),
            shown_type(types[0])
        ))
    };
    Ok(replace_spans(text, token_replacements(text, typed)?))
}

/// Whether the grammar wants a string with no cast in the middle of these tokens.
fn must_be_bare([_, before, _, after, _]: Surroundings) -> bool {
    const TYPE_ENDINGS: [&str; 7] = [
        "date",
        "time",
        "timestamp",
        "timestamptz",
        "zone",
        "interval",
        "regclass",
    ];
    let follows_type = before.is(")")
        || before
            .name()
            .is_some_and(|name| TYPE_ENDINGS.contains(&name));
    follows_type || after.is_any(&["PRECEDING", "FOLLOWING"])
}

fn is_cast([second_before, _, _, after, _]: Surroundings) -> bool {
    after.is("::") || second_before.is("CAST") && after.is("AS")
}

/// `None` leaves the literal as it is.
fn respelled(around: Surroundings, readings: &[&Reading], zone: Zone) -> Option<String> {
    let literal = around[2];
    let must_be_bare = must_be_bare(around);
    let is_cast = is_cast(around);
    // With its type, it keeps its meaning when a column's type changes.
    let types = readings
        .iter()
        .map(|reading| without_modifier(reading.value.sql_type));
    let cast = match types.dedup().exactly_one() {
        Ok(only) if !must_be_bare && !is_cast => format!("::{}", shown_type(only)),
        _ => String::new(),
    };
    if readings.iter().any(|reading| reading.follows_clock) {
        let is_typed = !must_be_bare && (is_cast || !cast.is_empty());
        return Some(format!("{}::text{cast}", quoted(literal.string()?, '\'')))
            .filter(|_| is_typed);
    }
    let candidates = [zone, Zone::Utc].into_iter().cartesian_product(readings);
    let mut texts = candidates.filter_map(|(zone, reading)| iso_text(&reading.value, zone).ok());
    let text = texts.find(|text| {
        readings
            .iter()
            .all(|reading| is_unambiguous(text, &reading.value))
    })?;
    Some(quoted(&text, '\'') + &cast)
}

fn iso_text(value: &Value, zone: Zone) -> Result<String> {
    let mut text = String::new();
    let style = Style {
        zone,
        ..Style::STORED
    };
    write_text(
        &mut text,
        &value.scalar.to_array()?,
        0,
        value.sql_type,
        &style,
    )
    .map_err(Error::bug)?;
    Ok(text)
}

/// A relation's name is written as the session's search path needs it.
fn is_unambiguous(text: &str, value: &Value) -> bool {
    let reads_back = |style| {
        parse_value(text, value.sql_type, style).is_ok_and(|read| read.scalar == value.scalar)
    };
    value.sql_type == REGCLASS || reads_back(&Style::STORED) && reads_back(&Style::UNLIKE_STORED)
}
