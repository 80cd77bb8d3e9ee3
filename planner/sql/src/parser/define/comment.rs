//! `COMMENT ON` and `SECURITY LABEL`.

use super::objects::noun_of;
use crate::ast::{Commented, Define, Kind, RoleName};
use crate::error::{Error, Result, SqlState};
use crate::parser::Parser;
use crate::parser::tokens::unbuilt_statement;

const UNLABELLED: [&str; 8] = [
    "CAST",
    "OPERATOR",
    "OPERATOR CLASS",
    "OPERATOR FAMILY",
    "POLICY",
    "RULE",
    "TRANSFORM",
    "TRIGGER",
];

impl Parser<'_> {
    pub(in crate::parser) fn comment(&mut self) -> Result<Kind> {
        self.expect("COMMENT ON")?;
        let commented = self.commented()?;
        let text = self.remark()?;
        Ok(match commented {
            Ok(commented) => Kind::Define(Define::Comment(commented, text)),
            Err(refusal) => Kind::Refused(refusal),
        })
    }

    /// Reads what the comment is on. The inner error is a refusal.
    fn commented(&mut self) -> Result<Result<Commented>> {
        let unbuilt = |kind| Error::unsupported(format_args!("COMMENT ON {kind}"));
        if self.accept("COLUMN") {
            let name = self.object_name()?;
            let column = name
                .qualifier()
                .map(|table| Commented::Column(table, name.last().into()));
            return Ok(column.ok_or(SqlState::SYNTAX_ERROR.error("column name must be qualified")));
        }
        if self.accept("CONSTRAINT") {
            let constraint = self.name()?;
            self.expect("ON")?;
            let is_of_domain = self.is_name_ahead(1) && self.accept("DOMAIN");
            let owner = self.object_name()?;
            if is_of_domain {
                return Ok(Err(unbuilt("CONSTRAINT ... ON DOMAIN")));
            }
            return Ok(Ok(Commented::Constraint(owner, constraint)));
        }
        let kind = self.object_kind(&[])?;
        Ok(match (self.object_reference(kind)?, noun_of(kind)) {
            (Some(name), Some(noun)) => Ok(Commented::Object(noun, name)),
            (Some(name), None) if kind == "INDEX" => Ok(Commented::Index(name)),
            (Some(name), None) if kind == "ROLE" => {
                Ok(Commented::Role(RoleName::Named(name.last().into())))
            }
            _ => Err(unbuilt(kind)),
        })
    }

    /// Reads `IS` and a text. NULL is the same as an empty one.
    fn remark(&mut self) -> Result<String> {
        self.expect("IS")?;
        if self.accept("NULL") {
            return Ok(String::new());
        }
        self.string()
    }

    pub(in crate::parser) fn security_label(&mut self) -> Result<Kind> {
        self.expect("SECURITY LABEL")?;
        self.clause("FOR", Self::word_or_string)?;
        self.expect("ON")?;
        if self.accept("COLUMN") {
            self.object_name()?;
        } else {
            let kind = self.object_kind(&UNLABELLED)?;
            self.object_reference(kind)?;
        }
        self.remark()?;
        unbuilt_statement("SECURITY LABEL")
    }
}
