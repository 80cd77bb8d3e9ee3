//! The options of resource pools.

use std::fmt::Display;
use std::ops::RangeInclusive;

use covey_storage::catalog::Amount;
use covey_storage::values::DAY_MICROS;

use crate::ast::{Define, PoolOption};
use crate::error::{Result, SqlState};
use crate::lexer::TokenKind;
use crate::parser::Parser;
use crate::types::Style;
use crate::types::interval::{self, Unit};

const OPTIONS: [&str; 8] = [
    "MEMORYSIZE",
    "MAXMEMORYSIZE",
    "PLANNEDCONCURRENCY",
    "MAXCONCURRENCY",
    "EXECUTIONPARALLELISM",
    "PRIORITY",
    "QUEUETIMEOUT",
    "RUNTIMECAP",
];

const UNBUILT: [&str; 8] = [
    "CASCADE TO",
    "CPUAFFINITYMODE",
    "CPUAFFINITYSET",
    "FOR SUBCLUSTER",
    "MAXQUERYMEMORYSIZE",
    "RUNTIMEPRIORITY",
    "RUNTIMEPRIORITYTHRESHOLD",
    "SINGLEINITIATOR",
];

const YEAR_MICROS: i128 = 366 * DAY_MICROS as i128;

impl Parser<'_> {
    /// No word is reserved in the name of a pool, so that one from Vertica keeps its own.
    pub(super) fn pool_name(&mut self) -> Result<String> {
        self.label()
    }

    pub(super) fn create_pool(&mut self) -> Result<Define> {
        Ok(Define::CreatePool {
            if_not_exists: self.accept("IF NOT EXISTS"),
            name: self.pool_name()?,
            options: self.pool_options()?,
        })
    }

    pub(super) fn alter_pool(&mut self) -> Result<Define> {
        let name = self.pool_name()?;
        if self.at_end() {
            return Err(self.syntax_error());
        }
        Ok(Define::AlterPool(name, self.pool_options()?))
    }

    fn pool_options(&mut self) -> Result<Vec<PoolOption>> {
        let mut options = Vec::new();
        let mut names = Vec::new();
        while !self.at_end() {
            if let Some(name) = self.accept_any(&UNBUILT) {
                self.unbuilt(format_args!("{name} in a resource pool"));
                if !self.accept("DEFAULT") {
                    self.option_value()?;
                }
                continue;
            }
            let name = self.expect_any(&OPTIONS)?;
            if names.contains(&name) {
                self.refuse_as_malformed("conflicting or redundant options");
            } else {
                names.push(name);
            }
            options.push(PoolValue { parser: self, name }.option()?);
        }
        Ok(options)
    }
}

/// Reads what follows the name of an option.
struct PoolValue<'p, 'a> {
    parser: &'p mut Parser<'a>,
    name: &'static str,
}

impl PoolValue<'_, '_> {
    fn option(&mut self) -> Result<PoolOption> {
        Ok(match self.name {
            "MEMORYSIZE" => PoolOption::MemorySize(self.unless("DEFAULT", Self::amount)?),
            "MAXMEMORYSIZE" => PoolOption::MaxMemorySize(self.optional("NONE", Self::amount)?),
            "PLANNEDCONCURRENCY" => {
                PoolOption::PlannedConcurrency(self.optional("AUTO", |value| value.count(1))?)
            }
            "MAXCONCURRENCY" => {
                PoolOption::MaxConcurrency(self.optional("NONE", |value| value.count(0))?)
            }
            "EXECUTIONPARALLELISM" => {
                let count = self.optional("AUTO", |value| value.count(0))?;
                PoolOption::ExecutionParallelism(
                    count.map(|count| count.filter(|&count| count > 0)),
                )
            }
            "PRIORITY" => {
                PoolOption::Priority(self.unless("DEFAULT", |value| value.number(-110..=110))?)
            }
            "QUEUETIMEOUT" => PoolOption::QueueTimeout(self.optional("NONE", Self::micros)?),
            _ => {
                let micros = self.optional("NONE", Self::micros)?;
                PoolOption::RuntimeCap(micros.map(|micros| micros.filter(|&micros| micros > 0)))
            }
        })
    }

    fn refuse(&mut self, given: impl Display, hint: impl Into<String>) {
        let message = format!("invalid value for {}: \"{given}\"", self.name);
        let error = SqlState::INVALID_PARAMETER_VALUE.error(message);
        self.parser.refuse(error.with_hint(hint));
    }

    /// Gives `None` for this word, which may be in quotes, and else what the rule reads.
    fn unless<T>(
        &mut self,
        word: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        let token = self.parser.peek();
        if token.is(word)
            || token
                .string()
                .is_some_and(|text| text.eq_ignore_ascii_case(word))
        {
            self.parser.advance();
            return Ok(None);
        }
        rule(self).map(Some)
    }

    fn optional<T>(
        &mut self,
        word: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<Option<T>>> {
        self.unless("DEFAULT", |value| value.unless(word, rule))
    }

    fn number(&mut self, allowed: RangeInclusive<i32>) -> Result<i32> {
        let given = self.parser.big_integer()?;
        if let Ok(number) = i32::try_from(given)
            && allowed.contains(&number)
        {
            return Ok(number);
        }
        let (min, max) = allowed.into_inner();
        self.refuse(given, format!("Give a whole number from {min} to {max}."));
        Ok(min)
    }

    fn count(&mut self, min: i32) -> Result<u32> {
        self.number(min..=i32::MAX).map(i32::unsigned_abs)
    }

    fn amount(&mut self) -> Result<Amount> {
        let text = self.parser.string()?;
        if let Some(amount) = parse_amount(text.trim()) {
            return Ok(amount);
        }
        self.refuse(
            text.trim(),
            "Give a size such as '512M' or '4G', or a share such as '25%'.",
        );
        Ok(Amount::Bytes(0))
    }

    /// A bare number is seconds.
    fn micros(&mut self) -> Result<u64> {
        let text = if self.parser.at_kind(TokenKind::String) {
            self.parser.string()?
        } else {
            self.parser.signed_number()?
        };
        match interval::parse(&text, Unit::Second, &Style::STORED).map(|time| time.span_micros()) {
            Ok(micros @ 0..=YEAR_MICROS) => return Ok(micros as u64),
            Ok(_) => self.refuse(text, "Give a time of at most a year, such as '30 seconds'."),
            Err(error) => self.parser.refuse(error),
        }
        Ok(0)
    }
}

/// Vertica's `K`, `M`, `G` and `T` are powers of 1,024.
fn parse_amount(text: &str) -> Option<Amount> {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let count: u64 = text[..text.len() - unit.len()].parse().ok()?;
    let unit_bytes = match unit.trim_start().to_ascii_uppercase().trim_end_matches('B') {
        "%" => return (count <= 100).then_some(Amount::Percent(count as u8)),
        "K" => 1 << 10,
        "M" => 1 << 20,
        "G" => 1 << 30,
        "T" => 1 << 40,
        _ => return None,
    };
    count.checked_mul(unit_bytes).map(Amount::Bytes)
}
