//! The names of types. The standard's, such as `double precision`, become those of `pg_type`.

use std::ops::RangeInclusive;

use super::Parser;
use crate::ast::{Expr, TypeName};
use crate::error::{Result, SqlState};
use crate::lexer::TokenKind;

const SECONDS: u8 = 5;
const INTERVAL_FIELDS: [(&str, RangeInclusive<u8>); 13] = [
    ("YEAR TO MONTH", 0..=1),
    ("YEAR", 0..=0),
    ("MONTH", 1..=1),
    ("DAY TO HOUR", 2..=3),
    ("DAY TO MINUTE", 2..=4),
    ("DAY TO SECOND", 2..=5),
    ("DAY", 2..=2),
    ("HOUR TO MINUTE", 3..=4),
    ("HOUR TO SECOND", 3..=5),
    ("HOUR", 3..=3),
    ("MINUTE TO SECOND", 4..=5),
    ("MINUTE", 4..=4),
    ("SECOND", 5..=5),
];

impl Parser<'_> {
    pub(super) fn type_name(&mut self) -> Result<TypeName> {
        if self.accept("SETOF") {
            self.unbuilt("SETOF");
        }
        let mut type_name = self.simple_type_name()?;
        // As in PostgreSQL, an array's bounds and its count of dimensions are not kept.
        if self.accept("ARRAY") {
            type_name.is_array = true;
            if self.accept("[") {
                self.integer()?;
                self.expect("]")?;
            }
            return Ok(type_name);
        }
        while self.accept("[") {
            type_name.is_array = true;
            if self.at_kind(TokenKind::Integer) {
                self.advance();
            }
            self.expect("]")?;
        }
        Ok(type_name)
    }

    /// Reads the name of a type that is no array.
    pub(super) fn simple_type_name(&mut self) -> Result<TypeName> {
        let Some(mut type_name) = self.standard_type_name()? else {
            let name = self.dotted(Self::function_word)?;
            return Ok(TypeName::new(name.last(), self.type_modifiers()?));
        };
        if type_name.modifiers.is_empty() {
            match type_name.name.as_str() {
                "bpchar" => type_name.modifiers.push("1".into()),
                "interval" => self.interval_fields(&mut type_name)?,
                _ => {}
            }
        }
        Ok(type_name)
    }

    /// Whether a keyword that could be a column begins the name of a type, before a string.
    pub(super) fn at_typed_string(&self) -> bool {
        let next = self.peek_ahead(1);
        let is_before_string = next.kind == TokenKind::String;
        let is_applied = is_before_string || next.is("(");
        match self.peek().syntax() {
            "bigint" | "boolean" | "int" | "integer" | "real" | "smallint" => is_before_string,
            "dec" | "decimal" | "float" | "interval" | "numeric" | "varchar" => is_applied,
            "bit" | "char" | "character" | "nchar" => is_applied || next.is("VARYING"),
            "double" => next.is("PRECISION"),
            "national" => next.is_any(&["CHAR", "CHARACTER"]),
            "time" | "timestamp" => {
                let is_with_zone = next.is("WITH") && self.peek_ahead(2).is("TIME");
                is_applied || is_with_zone || next.is("WITHOUT")
            }
            _ => false,
        }
    }

    /// Here a `char` with no length may have any, and an interval's fields follow the string.
    pub(super) fn typed_string(&mut self) -> Result<Expr> {
        let mut type_name = self
            .standard_type_name()?
            .ok_or_else(|| self.syntax_error())?;
        let literal = self.string_literal()?;
        if type_name.name == "interval" && type_name.modifiers.is_empty() {
            self.interval_fields(&mut type_name)?;
        }
        Ok(Expr::TypedString(Box::new(type_name), literal))
    }

    /// Reads the name of a type that is spelled with keywords, if one comes next.
    fn standard_type_name(&mut self) -> Result<Option<TypeName>> {
        const FIXED: [(&str, &str); 7] = [
            ("INT", "int4"),
            ("INTEGER", "int4"),
            ("SMALLINT", "int2"),
            ("BIGINT", "int8"),
            ("REAL", "float4"),
            ("DOUBLE PRECISION", "float8"),
            ("BOOLEAN", "bool"),
        ];
        const CHARACTER: [&str; 5] = [
            "CHARACTER",
            "CHAR",
            "NCHAR",
            "NATIONAL CHARACTER",
            "NATIONAL CHAR",
        ];
        let type_name = if let Some(name) = self.accept_choice(&FIXED) {
            TypeName::new(name, Vec::new())
        } else if self.accept("FLOAT") {
            TypeName::new(self.float_name()?, Vec::new())
        } else if self.accept_any(&["NUMERIC", "DECIMAL", "DEC"]).is_some() {
            TypeName::new("numeric", self.type_modifiers()?)
        } else if let Some(name) = self.accept_choice(&[("BIT VARYING", "varbit"), ("BIT", "bit")])
        {
            TypeName::new(name, self.type_modifiers()?)
        } else if self.accept("VARCHAR") {
            TypeName::new("varchar", self.precision()?)
        } else if self.accept_any(&CHARACTER).is_some() {
            let name = if self.accept("VARYING") {
                "varchar"
            } else {
                "bpchar"
            };
            TypeName::new(name, self.precision()?)
        } else if self.at_any(&["TIMESTAMP", "TIME"]) {
            let mut name = self.take_text();
            let precision = self.precision()?;
            if !self.accept("WITHOUT TIME ZONE") && self.accept("WITH TIME ZONE") {
                name += "tz";
            }
            TypeName::new(&name, precision)
        } else if self.accept("INTERVAL") {
            TypeName::new("interval", self.precision()?)
        } else {
            return Ok(None);
        };
        Ok(Some(type_name))
    }

    /// Reads the count of bits that may follow `FLOAT`, and gives the type that has them.
    fn float_name(&mut self) -> Result<&'static str> {
        if !self.at("(") {
            return Ok("float8");
        }
        let problem = match self.parenthesized(Self::integer)? {
            1..=24 => return Ok("float4"),
            25..=53 => return Ok("float8"),
            0 => "must be at least 1 bit",
            _ => "must be less than 54 bits",
        };
        let message = format!("precision for type float {problem}");
        self.refuse(SqlState::INVALID_PARAMETER_VALUE.error(message));
        Ok("float8")
    }

    /// Reads one whole number in parentheses, if it is there, as a type's modifiers.
    fn precision(&mut self) -> Result<Vec<String>> {
        if !self.at("(") {
            return Ok(Vec::new());
        }
        Ok(vec![self.parenthesized(Self::integer)?.to_string()])
    }

    fn interval_fields(&mut self, interval: &mut TypeName) -> Result<()> {
        if let Some(fields) = self.accept_choice(&INTERVAL_FIELDS) {
            if *fields.end() == SECONDS {
                interval.modifiers = self.precision()?;
            }
            interval.interval_fields = Some(fields);
        }
        Ok(())
    }

    fn type_modifiers(&mut self) -> Result<Vec<String>> {
        self.optional_list(|parser| {
            let value = parser.expr()?;
            Ok(parser.type_modifier(&value))
        })
    }

    pub(super) fn type_modifier(&mut self, value: &Expr) -> String {
        match value {
            Expr::Number(digits) => digits.clone(),
            Expr::Prefix { operator, operand }
                if operator == "-"
                    && let Expr::Number(digits) = &**operand =>
            {
                format!("-{digits}")
            }
            Expr::String(literal) => literal.text.clone(),
            _ if let Some(name) = value.unqualified_name() => name.into(),
            _ => {
                self.refuse_as_malformed("type modifiers must be simple constants or identifiers");
                String::new()
            }
        }
    }
}
