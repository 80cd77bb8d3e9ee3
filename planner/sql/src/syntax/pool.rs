//! `CREATE`, `ALTER` and `DROP` of resource pools.

use std::ops::RangeInclusive;

use covey_storage::catalog::Amount;
use covey_storage::values::DAY_MICROS;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::sequence::integer;
use super::{Define, keyword, name, string_literal, syntax_error, take_word, take_words};
use crate::error::{Error, Result, SqlState, bail};
use crate::types::interval::Unit;
use crate::types::{Style, interval};

pub(super) const RESOURCE_POOL: [&str; 2] = ["RESOURCE", "POOL"];
const UNBUILT: &str = "CASCADE CPUAFFINITYMODE CPUAFFINITYSET FOR MAXQUERYMEMORYSIZE RUNTIMEPRIORITY \
    RUNTIMEPRIORITYTHRESHOLD SINGLEINITIATOR";
const YEAR_MICROS: i128 = 366 * DAY_MICROS as i128;

/// The outer `None` is `DEFAULT`. An inner one is `NONE` or `AUTO`.
#[derive(Debug)]
pub enum PoolOption {
    MemorySize(Option<Amount>),
    MaxMemorySize(Option<Option<Amount>>),
    PlannedConcurrency(Option<Option<u32>>),
    MaxConcurrency(Option<Option<u32>>),
    ExecutionParallelism(Option<Option<u32>>),
    Priority(Option<i32>),
    QueueTimeout(Option<Option<u64>>),
    RuntimeCap(Option<Option<u64>>),
}

/// `None` if the statement is not about a pool.
pub(super) fn parse(verb: &str, parser: &mut Parser) -> Result<Option<Define>> {
    Ok(Some(match verb {
        "TRUNCATE" => return Ok(None),
        _ if !take_words(parser, &RESOURCE_POOL) => return Ok(None),
        "CREATE" => Define::CreatePool {
            if_not_exists: take_words(parser, &["IF", "NOT", "EXISTS"]),
            name: name(parser)?,
            options: options(parser)?,
        },
        "ALTER" => match (name(parser)?, options(parser)?) {
            (_, options) if options.is_empty() => return Err(syntax_error(&Token::EOF)),
            (name, options) => Define::AlterPool(name, options),
        },
        _ => Define::DropPool {
            if_exists: take_words(parser, &["IF", "EXISTS"]),
            name: name(parser)?,
        },
    }))
}

fn options(parser: &mut Parser) -> Result<Vec<PoolOption>> {
    let (mut options, mut words) = (Vec::new(), Vec::new());
    while parser.peek_token_ref().token != Token::EOF {
        let token = parser.next_token();
        let word = keyword(&token.token).unwrap_or_default();
        if words.contains(&word) {
            bail!(SYNTAX_ERROR, "conflicting or redundant options");
        }
        let mut value = Value {
            parser,
            word: &word,
        };
        options.push(match word.as_str() {
            "MEMORYSIZE" => PoolOption::MemorySize(value.unless("DEFAULT", Value::amount)?),
            "MAXMEMORYSIZE" => PoolOption::MaxMemorySize(value.optional("NONE", Value::amount)?),
            "PLANNEDCONCURRENCY" => {
                PoolOption::PlannedConcurrency(value.optional("AUTO", |own| own.count(1))?)
            }
            "MAXCONCURRENCY" => {
                PoolOption::MaxConcurrency(value.optional("NONE", |own| own.count(0))?)
            }
            "EXECUTIONPARALLELISM" => {
                let count = value.optional("AUTO", |own| own.count(0))?;
                PoolOption::ExecutionParallelism(
                    count.map(|count| count.filter(|&count| count > 0)),
                )
            }
            "PRIORITY" => {
                PoolOption::Priority(value.unless("DEFAULT", |own| own.number(-110..=110))?)
            }
            "QUEUETIMEOUT" => PoolOption::QueueTimeout(value.optional("NONE", Value::micros)?),
            "RUNTIMECAP" => {
                let micros = value.optional("NONE", Value::micros)?;
                PoolOption::RuntimeCap(micros.map(|micros| micros.filter(|&micros| micros > 0)))
            }
            _ if UNBUILT.split(' ').any(|unbuilt| unbuilt == word) => {
                return Err(Error::unsupported(format_args!(
                    "{word} in a resource pool"
                )));
            }
            _ => return Err(syntax_error(&token).at(token.span.start)),
        });
        words.push(word);
    }
    Ok(options)
}

/// What follows the name of an option.
struct Value<'a, 'p> {
    parser: &'a mut Parser<'p>,
    word: &'a str,
}

impl Value<'_, '_> {
    fn invalid(&self, given: &dyn std::fmt::Display, hint: impl Into<String>) -> Error {
        SqlState::INVALID_PARAMETER_VALUE
            .error(format!("invalid value for {}: \"{given}\"", self.word))
            .with_hint(hint)
    }

    /// The word may be in quotes.
    fn unless<T>(
        &mut self,
        word: &str,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if string_literal(&self.parser.peek_token_ref().token)
            .is_some_and(|text| text.eq_ignore_ascii_case(word))
        {
            self.parser.advance_token();
            return Ok(None);
        }
        (!take_word(self.parser, word))
            .then(|| parse(self))
            .transpose()
    }

    fn optional<T>(
        &mut self,
        word: &str,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<Option<T>>> {
        self.unless("DEFAULT", |own| own.unless(word, parse))
    }

    fn number(&mut self, allowed: RangeInclusive<i32>) -> Result<i32> {
        let (number, (least, most)) = (integer(self.parser)?, allowed.clone().into_inner());
        (i32::try_from(number)
            .ok()
            .filter(|number| allowed.contains(number)))
        .ok_or_else(|| {
            self.invalid(
                &number,
                format!("Give a whole number from {least} to {most}."),
            )
        })
    }

    fn count(&mut self, least: i32) -> Result<u32> {
        self.number(least..=i32::MAX).map(i32::unsigned_abs)
    }

    /// Vertica's `K`, `M`, `G` and `T` are powers of 1,024.
    fn amount(&mut self) -> Result<Amount> {
        let token = self.parser.next_token().token;
        let text = string_literal(&token)
            .ok_or_else(|| syntax_error(&token))?
            .trim();
        let upper = text.to_ascii_uppercase();
        let (digits, unit) = upper.split_at(
            upper
                .find(|own: char| !own.is_ascii_digit())
                .unwrap_or(upper.len()),
        );
        let amount = digits.parse::<u64>().ok().and_then(|count| {
            match unit.trim_start().trim_end_matches('B') {
                "%" => (count <= 100).then_some(Amount::Percent(count as u8)),
                unit => count
                    .checked_mul(
                        1024 << (10 * ["K", "M", "G", "T"].iter().position(|own| *own == unit)?),
                    )
                    .map(Amount::Bytes),
            }
        });
        amount.ok_or_else(|| {
            self.invalid(
                &text,
                "Give a size such as '512M' or '4G', or a share such as '25%'.",
            )
        })
    }

    /// A bare number is seconds.
    fn micros(&mut self) -> Result<u64> {
        let text = match string_literal(&self.parser.peek_token().token) {
            Some(text) => Some(text.to_owned()).inspect(|_| self.parser.advance_token()),
            None => None,
        };
        let text = text.map_or_else(
            || integer(self.parser).map(|seconds| seconds.to_string()),
            Ok,
        )?;
        let micros = interval::parse(&text, Unit::Second, &Style::STORED)?.span_micros();
        ((0..=YEAR_MICROS).contains(&micros).then_some(micros as u64)).ok_or_else(|| {
            self.invalid(
                &text,
                "Give a time of at most a year, such as '30 seconds'.",
            )
        })
    }
}
