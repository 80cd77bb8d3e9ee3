//! Fixes the literals of stored SQL, whose meaning would otherwise follow each reader's settings.
//!
//! What a literal means is known only once its context has given it a type, so the binder notes
//! each as it reads it. The text is then rewritten with values that read the same under any
//! `TimeZone`, `DateStyle`, `IntervalStyle` and clock.

use std::collections::HashMap;

use covey_sql::ast::StringLiteral;
use covey_sql::error::{Error, Result};
use covey_sql::lexer::Span;
use covey_sql::names::quoted;
use covey_sql::parser::parse_name;
use covey_sql::text::{Surroundings, replace_tokens, token_replacements};
use covey_sql::types::datetime::Zone;
use covey_sql::types::{
    SqlType, Style, Value, parse_value, shown_type, without_modifier, write_text,
};
use covey_storage::values::{DAY_MICROS, Registry};
use datafusion::logical_expr::lit;
use itertools::Itertools;

use super::expr::Typed;
use super::naming::Naming;
use super::{Binder, Relation};
use crate::plan::expr::evaluate;

const REGCLASS: SqlType = SqlType::Reg(Registry::Class);

/// What a literal was taken for. A literal that is compared with values of several types has a
/// reading for each.
pub(super) struct Reading {
    span: Span,
    value: Value,
    /// Whether the literal is a `'now'` or the like that was stored unfixed, in format 1. Its
    /// moment is lost, so it stands for the reader's.
    follows_clock: bool,
}

fn depends_on_style(sql_type: SqlType) -> bool {
    use SqlType::{Date, Interval, Time, Timestamp, TimestampTz};
    matches!(
        sql_type.element().unwrap_or(sql_type),
        Date | Time(_) | Timestamp(_) | TimestampTz(_) | Interval(_)
    )
}

/// Whether a text, which has this value in this style, would have another value on another day.
fn follows_clock(text: &str, value: &Value, target: SqlType, style: Style) -> Result<bool> {
    if !depends_on_style(target) {
        return Ok(false);
    }
    let later = Style {
        now_micros: style.now_micros + DAY_MICROS * 3 / 2,
        ..style
    };
    Ok(parse_value(text, target, &later)?.scalar != value.scalar)
}

impl Binder<'_> {
    /// Gives a literal its type.
    pub(super) fn read_literal(
        &mut self,
        literal: &StringLiteral,
        target: SqlType,
    ) -> Result<Typed> {
        let is_stored = matches!(self.mode().naming, Naming::Stored(_));
        let style = if is_stored {
            Style {
                now_micros: self.style().now_micros,
                ..Style::STORED
            }
        } else {
            *self.context.literal_style
        };
        let style = style.under(self.zone_rules());
        let value = parse_value(&literal.text, target, &style)?;
        if !self.mode().naming.is_current() {
            self.text_record.readings.push(Reading {
                span: literal.span,
                value: value.clone(),
                follows_clock: is_stored && follows_clock(&literal.text, &value, target, style)?,
            });
        }
        Ok(value.into())
    }

    /// Reads a literal of a `reg*` type. In stored SQL, a relation's name is bound as those in
    /// `FROM` are.
    pub(super) fn read_registered(
        &mut self,
        literal: &StringLiteral,
        registry: Registry,
    ) -> Result<Typed> {
        let has_binding = registry == Registry::Class && !self.mode().naming.is_current();
        let key = if has_binding
            && let Ok(name) = parse_name(&literal.text)
            && let Ok(Relation::Stored(object)) = self.look_up(&name)
        {
            Typed::new(lit(i64::from(object.oid)), SqlType::Oid)
        } else {
            Typed::text(&literal.text)
        };
        let value = Value {
            scalar: evaluate(&self.registered(key, registry).expr)?,
            sql_type: SqlType::Reg(registry),
        };
        if has_binding {
            self.text_record.readings.push(Reading {
                span: literal.span,
                value: value.clone(),
                follows_clock: false,
            });
        }
        Ok(value.into())
    }

    /// Gives the text to put in place of each literal of `text` that must be fixed.
    pub(super) fn literal_replacements(
        &self,
        text: &str,
        readings: &[Reading],
    ) -> Result<Vec<(Span, String)>> {
        let needs_fixing = |sql_type| depends_on_style(sql_type) || sql_type == REGCLASS;
        let readings_by_span = readings
            .iter()
            .filter(|reading| needs_fixing(reading.value.sql_type))
            .into_group_map_by(|reading| reading.span);
        if readings_by_span.is_empty() {
            return Ok(Vec::new());
        }
        token_replacements(text, |tokens| {
            let [_, _, literal, _, _] = tokens;
            let readings = readings_by_span.get(&literal.span)?;
            fixed_literal(tokens, readings, self.style().zone)
        })
    }
}

fn types_by_span(readings: &[Reading]) -> HashMap<Span, Vec<SqlType>> {
    readings
        .iter()
        .map(|reading| (reading.span, without_modifier(reading.value.sql_type)))
        .into_group_map()
}

/// Casts each literal of `text` to its former type, if it is read otherwise `after` a column's type
/// has changed than it was `before`.
pub(super) fn with_former_types(
    text: &str,
    before: &[Reading],
    after: &[Reading],
) -> Result<String> {
    let old_types = types_by_span(before);
    let new_types = types_by_span(after);
    replace_tokens(text, |tokens| {
        let [_, _, literal, _, _] = tokens;
        let types = old_types.get(&literal.span)?;
        let is_unchanged = new_types.get(&literal.span) == Some(types);
        if is_unchanged || must_be_bare(tokens) || is_cast(tokens) {
            return None;
        }
        let string = quoted(literal.string()?, '\'');
        Some(format!("{string}::{}", shown_type(types[0])))
    })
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
    let follows_type = match before.name() {
        Some(name) => TYPE_ENDINGS.contains(&name),
        None => before.is(")"),
    };
    follows_type || after.is_any(&["PRECEDING", "FOLLOWING"])
}

/// Whether the token in the middle is the operand of a cast.
fn is_cast([second_before, _, _, after, _]: Surroundings) -> bool {
    after.is("::") || (second_before.is("CAST") && after.is("AS"))
}

/// Writes the literal in the middle of the tokens so that it always has these readings. Gives
/// `None` if it must stay as it is.
fn fixed_literal(tokens: Surroundings, readings: &[&Reading], zone: Zone) -> Option<String> {
    let [_, _, literal, _, _] = tokens;
    let must_be_bare = must_be_bare(tokens);
    let is_cast = is_cast(tokens);
    // With a cast, the literal keeps its meaning when a column's type changes.
    let types = readings
        .iter()
        .map(|reading| without_modifier(reading.value.sql_type));
    let cast = match types.dedup().exactly_one() {
        Ok(sql_type) if !must_be_bare && !is_cast => format!("::{}", shown_type(sql_type)),
        _ => String::new(),
    };
    if readings.iter().any(|reading| reading.follows_clock) {
        let has_type = !must_be_bare && (is_cast || !cast.is_empty());
        if !has_type {
            return None;
        }
        return Some(format!("{}::text{cast}", quoted(literal.string()?, '\'')));
    }
    let text = unambiguous_text(readings, zone)?;
    Some(quoted(&text, '\'') + &cast)
}

/// Finds one text that has all of these readings. A text in the session's zone is preferred.
fn unambiguous_text(readings: &[&Reading], session_zone: Zone) -> Option<String> {
    for zone in [session_zone, Zone::Utc] {
        for reading in readings {
            if let Ok(text) = iso_text(&reading.value, zone)
                && readings
                    .iter()
                    .all(|other| always_means(&text, &other.value))
            {
                return Some(text);
            }
        }
    }
    None
}

fn iso_text(value: &Value, zone: Zone) -> Result<String> {
    let style = Style {
        zone,
        ..Style::STORED
    };
    let array = value.scalar.to_array()?;
    let mut text = String::new();
    write_text(&mut text, &array, 0, value.sql_type, &style).map_err(Error::bug)?;
    Ok(text)
}

fn always_means(text: &str, value: &Value) -> bool {
    // A relation's name is written as the session's search path needs it.
    if value.sql_type == REGCLASS {
        return true;
    }
    let reads_back = |style| {
        parse_value(text, value.sql_type, style).is_ok_and(|read| read.scalar == value.scalar)
    };
    reads_back(&Style::STORED) && reads_back(&Style::UNLIKE_STORED)
}
