//! `COPY`.

use super::Parser;
use crate::ast::{Copy, CopyDirection, CopySubject, Kind, OptionValue, QueryBody};
use crate::error::{Result, SqlState, bail};
use crate::lexer::TokenKind;

type CopyOption = (String, OptionValue);

fn text_option(name: &str, value: impl Into<String>) -> CopyOption {
    (name.into(), OptionValue::Text(value.into()))
}

impl Parser<'_> {
    pub(super) fn copy(&mut self) -> Result<Kind> {
        self.expect("COPY")?;
        let mut options = Vec::new();
        let is_of_table = !self.at("(");
        if self.accept("BINARY") {
            options.push(text_option("format", "binary"));
        }
        let subject = if is_of_table {
            CopySubject::Table {
                name: self.relation_name()?,
                columns: self.optional_columns()?,
            }
        } else {
            let query = self.query_or_modification("COPY")?;
            CopySubject::Query(query.unwrap_or(Box::new(QueryBody::Values(Vec::new()).into())))
        };
        let direction = if is_of_table && self.accept("FROM") {
            CopyDirection::From
        } else {
            self.expect("TO")?;
            CopyDirection::To
        };
        let location = self.copy_location()?;
        if is_of_table
            && self
                .accept_any(&["USING DELIMITERS", "DELIMITERS"])
                .is_some()
        {
            options.push(text_option("delimiter", self.string()?));
        }
        self.accept("WITH");
        if self.at("(") {
            options.extend(self.parenthesized_list(Self::copy_option)?);
        } else {
            while let Some(option) = self.old_copy_option()? {
                options.push(option);
            }
        }
        if is_of_table && self.at("WHERE") {
            let start = self.offset();
            self.unbuilt_clause("COPY", "WHERE", Self::expr)?;
            if direction == CopyDirection::To {
                let error = SqlState::SYNTAX_ERROR.error("WHERE clause not allowed with COPY TO");
                return Err(error.at(start));
            }
        }
        Ok(Kind::Copy(Copy {
            subject,
            direction,
            location,
            options,
        }))
    }

    /// Gives `None` for the client.
    fn copy_location(&mut self) -> Result<Option<String>> {
        let source = self.accept_any(&["PROGRAM", "LOCAL"]);
        if let Some(word) = source {
            self.unbuilt_with_hint(format_args!("COPY ... {word}"), "Use psql's \\copy.");
        }
        if self.accept_any(&["STDIN", "STDOUT"]).is_none() {
            return self.string().map(Some);
        }
        if source == Some("PROGRAM") {
            bail!(SYNTAX_ERROR, "STDIN/STDOUT not allowed with PROGRAM");
        }
        Ok(None)
    }

    fn copy_option(&mut self) -> Result<CopyOption> {
        let name = self.label()?;
        let value = if self.at_any(&[",", ")"]) {
            OptionValue::Absent
        } else if self.accept("*") {
            OptionValue::AllColumns
        } else if self.at("(") {
            OptionValue::Columns(self.parenthesized_list(Self::option_word)?)
        } else {
            OptionValue::Text(self.option_value()?)
        };
        Ok((name, value))
    }

    /// Reads an option in the syntax that has no parentheses, if one comes next.
    fn old_copy_option(&mut self) -> Result<Option<CopyOption>> {
        const COLUMN_LISTS: [(&str, &str); 3] = [
            ("FORCE QUOTE", "force_quote"),
            ("FORCE NOT NULL", "force_not_null"),
            ("FORCE NULL", "force_null"),
        ];
        if self.accept("FORCE QUOTE *") {
            return Ok(Some(("force_quote".into(), OptionValue::AllColumns)));
        }
        if let Some(name) = self.accept_choice(&COLUMN_LISTS) {
            return Ok(Some((
                name.into(),
                OptionValue::Columns(self.list(Self::name)?),
            )));
        }
        let name = self.peek().syntax().to_owned();
        let has_count = self.peek_ahead(1).kind == TokenKind::Integer;
        let option = match name.as_str() {
            "binary" | "csv" => text_option("format", self.take_text()),
            "header" if !has_count => (self.take_text(), OptionValue::Absent),
            "freeze" => (self.take_text(), OptionValue::Absent),
            "delimiter" | "escape" | "null" | "quote" => {
                self.advance();
                self.accept("AS");
                text_option(&name, self.string()?)
            }
            "encoding" => {
                self.advance();
                text_option(&name, self.string()?)
            }
            "header" | "on_error" | "reject_limit" => {
                self.advance();
                text_option(&name, self.option_value()?)
            }
            _ => return Ok(None),
        };
        Ok(Some(option))
    }
}
