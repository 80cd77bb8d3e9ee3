//! Rows as values. Each carries the names and types of its fields, and their text in the stored
//! style.

use std::fmt::{self, Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{SqlType, Style, restyled};
use crate::error::Result;

/// A field has a name, a type, and a value unless it is NULL. It is stored as a JSON array of
/// those.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub sql_type: SqlType,
    pub value: Option<String>,
}

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.name, self.sql_type, &self.value).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, sql_type, value) =
            <(String, SqlType, Option<String>)>::deserialize(deserializer)?;
        Ok(Self {
            name,
            sql_type,
            value,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record(pub Vec<Field>);

impl Record {
    pub fn from_stored(text: &str) -> Result<Self> {
        Ok(serde_json::from_str(text)?)
    }

    pub fn stored(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Writes the record as it is output, such as `(1,,"a b")`.
    pub(super) fn write(&self, out: &mut impl Write, style: &Style) -> fmt::Result {
        let Self(fields) = self;
        out.write_char('(')?;
        for (index, field) in fields.iter().enumerate() {
            if index > 0 {
                out.write_char(',')?;
            }
            if let Some(value) = &field.value {
                let text = restyled(value, field.sql_type, style).map_err(|_| fmt::Error)?;
                write_field(out, &text)?;
            }
        }
        out.write_char(')')
    }
}

fn write_field(out: &mut impl Write, text: &str) -> fmt::Result {
    let is_special = |c: char| c.is_ascii_whitespace() || "(),\"\\".contains(c);
    let needs_quotes = text.is_empty() || text.contains(is_special);
    if !needs_quotes {
        return out.write_str(text);
    }
    let escaped = text.replace('\\', "\\\\").replace('"', "\"\"");
    write!(out, "\"{escaped}\"")
}
