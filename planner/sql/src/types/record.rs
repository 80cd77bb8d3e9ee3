//! Rows as values. Each carries the names and types of its fields, and their text in the stored style.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use super::{SqlType, Style, restyled};
use crate::error::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field(pub String, pub SqlType, pub Option<String>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record(pub Vec<Field>);

impl Record {
    pub fn from_stored(text: &str) -> Result<Self> {
        Ok(serde_json::from_str(text)?)
    }

    pub fn stored(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(super) fn write(&self, out: &mut impl Write, style: &Style) -> fmt::Result {
        out.write_char('(')?;
        for (place, Field(_, sql_type, value)) in self.0.iter().enumerate() {
            out.write_str(if place > 0 { "," } else { "" })?;
            let Some(value) = value else { continue };
            let text = restyled(value, *sql_type, style).map_err(|_| fmt::Error)?;
            if text.is_empty()
                || text.contains(|c: char| c.is_ascii_whitespace() || "(),\"\\".contains(c))
            {
                write!(
                    out,
                    "\"{}\"",
                    text.replace('\\', "\\\\").replace('"', "\"\"")
                )?;
            } else {
                out.write_str(&text)?;
            }
        }
        out.write_char(')')
    }
}
