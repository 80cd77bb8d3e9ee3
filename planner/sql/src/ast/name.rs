//! The names of objects.

use std::fmt;

use itertools::Itertools;

use crate::lexer::Span;
use crate::names::quoted_if_needed;

/// A name, after those that qualify it, as in `shop.sale`.
#[derive(Clone, Debug)]
pub struct ObjectName {
    pub parts: Vec<String>,
    pub span: Span,
}

impl ObjectName {
    pub fn unqualified(name: impl Into<String>, span: Span) -> Self {
        Self {
            parts: vec![name.into()],
            span,
        }
    }

    /// The name without its qualifiers.
    pub fn last(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }

    /// The name, if nothing qualifies it.
    pub fn as_unqualified(&self) -> Option<&str> {
        match &self.parts[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// The name of what holds the object, as the `shop.sale` of `shop.sale.id`.
    pub fn qualifier(&self) -> Option<Self> {
        match &self.parts[..] {
            [] | [_] => None,
            [parts @ .., _] => Some(Self {
                parts: parts.to_vec(),
                span: self.span,
            }),
        }
    }

    /// The parts with dots between them and no quotes, as messages show a name.
    pub fn dotted(&self) -> String {
        self.parts.join(".")
    }
}

impl PartialEq for ObjectName {
    fn eq(&self, other: &Self) -> bool {
        self.parts == other.parts
    }
}

/// Writes the name as SQL, with only the quotes that it needs.
impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.parts.iter().map(|part| quoted_if_needed(part));
        write!(f, "{}", parts.format("."))
    }
}

/// The name of an object that a statement makes.
#[derive(Clone, Debug, PartialEq)]
pub struct NewName {
    pub name: ObjectName,
    pub is_temporary: bool,
    pub if_not_exists: bool,
}
