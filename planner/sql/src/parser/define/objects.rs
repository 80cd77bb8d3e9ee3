//! The kinds of object, and how a statement names one of each kind that already exists.

use crate::ast::{Noun, ObjectName};
use crate::error::Result;
use crate::parser::Parser;

/// A kind comes before any whose words it begins with.
const KINDS: [&str; 41] = [
    "TABLE",
    "VIEW",
    "INDEX",
    "SEQUENCE",
    "SCHEMA",
    "DATABASE",
    "ROLE",
    "ACCESS METHOD",
    "AGGREGATE",
    "CAST",
    "COLLATION",
    "CONVERSION",
    "DOMAIN",
    "EVENT TRIGGER",
    "EXTENSION",
    "FOREIGN DATA WRAPPER",
    "FOREIGN TABLE",
    "FUNCTION",
    "LANGUAGE",
    "LARGE OBJECT",
    "MATERIALIZED VIEW",
    "OPERATOR CLASS",
    "OPERATOR FAMILY",
    "OPERATOR",
    "POLICY",
    "PROCEDURAL LANGUAGE",
    "PROCEDURE",
    "PUBLICATION",
    "ROUTINE",
    "RULE",
    "SERVER",
    "STATISTICS",
    "SUBSCRIPTION",
    "TABLESPACE",
    "TEXT SEARCH CONFIGURATION",
    "TEXT SEARCH DICTIONARY",
    "TEXT SEARCH PARSER",
    "TEXT SEARCH TEMPLATE",
    "TRANSFORM",
    "TRIGGER",
    "TYPE",
];

/// Gives the noun for a kind of object that covey keeps in its catalog under a name of its own.
pub(super) fn noun_of(kind: &str) -> Option<Noun> {
    match kind {
        "DATABASE" => Some(Noun::Database),
        "SCHEMA" => Some(Noun::Schema),
        "TABLE" => Some(Noun::Table),
        "VIEW" => Some(Noun::View),
        "SEQUENCE" => Some(Noun::Sequence),
        _ => None,
    }
}

impl Parser<'_> {
    /// Reads the words for any kind of object that is not `excluded`.
    pub(super) fn object_kind(&mut self, excluded: &[&str]) -> Result<&'static str> {
        let mut allowed = KINDS.into_iter().filter(|kind| !excluded.contains(kind));
        let kind = allowed.find(|kind| self.accept(kind));
        kind.ok_or_else(|| self.syntax_error())
    }

    /// Reads what names one object of a kind. It gives the name, if that alone tells the object.
    pub(super) fn object_reference(&mut self, kind: &str) -> Result<Option<ObjectName>> {
        match kind {
            "ACCESS METHOD"
            | "DATABASE"
            | "EVENT TRIGGER"
            | "EXTENSION"
            | "FOREIGN DATA WRAPPER"
            | "LANGUAGE"
            | "PROCEDURAL LANGUAGE"
            | "PUBLICATION"
            | "ROLE"
            | "SCHEMA"
            | "SERVER"
            | "SUBSCRIPTION"
            | "TABLESPACE" => {
                return self.simple_name().map(Some);
            }
            "AGGREGATE" => self.aggregate_signature()?,
            "CAST" => self.cast_signature()?,
            "FUNCTION" | "PROCEDURE" | "ROUTINE" => self.function_signature()?,
            "OPERATOR" => self.operator_signature()?,
            "OPERATOR CLASS" | "OPERATOR FAMILY" => self.name_with_method()?,
            "TRANSFORM" => self.transform_signature()?,
            "DOMAIN" | "TYPE" => {
                self.type_name()?;
            }
            "LARGE OBJECT" => {
                self.signed_number()?;
            }
            "POLICY" | "RULE" | "TRIGGER" => {
                self.name()?;
                self.expect("ON")?;
                self.object_name()?;
            }
            _ => return self.object_name().map(Some),
        }
        Ok(None)
    }
}
