use itertools::Itertools;

use crate::error::{Error, Result, bail};
use crate::sql::OptionValue;
use crate::types::parse_boolean;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Header {
    Absent,
    Present,
    /// Present, and checked against the columns' names.
    Matching,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Quoting {
    pub(super) quote: u8,
    pub(super) escape: u8,
}

/// The options of one `COPY`, checked.
#[derive(Debug)]
pub(crate) struct Format {
    /// `None` for the text format.
    pub(super) csv: Option<Quoting>,
    pub(super) delimiter: u8,
    pub(super) null: String,
    pub(super) header: Header,
    /// These three have an entry for each column that is copied.
    pub(super) force_quote: Vec<bool>,
    pub(super) force_not_null: Vec<bool>,
    pub(super) force_null: Vec<bool>,
}

const CSV_OPTIONS: [&str; 5] = ["quote", "escape", "force_quote", "force_not_null", "force_null"];
const OTHER_OPTIONS: [&str; 6] = ["format", "delimiter", "null", "header", "encoding", "freeze"];

struct Options<'a>(&'a [(String, OptionValue)]);

impl Options<'_> {
    fn get(&self, name: &str) -> Option<&OptionValue> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    fn text(&self, name: &str) -> Result<Option<&str>> {
        match self.get(name) {
            None => Ok(None),
            Some(OptionValue::Text(text)) => Ok(Some(text)),
            Some(_) => bail!(SYNTAX_ERROR, "{name} requires a parameter"),
        }
    }

    fn byte(&self, name: &str, default: u8) -> Result<u8> {
        match self.text(name)?.map(str::as_bytes) {
            None => Ok(default),
            Some(b"\n" | b"\r") => bail!(INVALID_PARAMETER_VALUE, "COPY {name} cannot be newline or carriage return"),
            Some(&[byte]) => Ok(byte),
            Some(_) => bail!(FEATURE_NOT_SUPPORTED, "COPY {name} must be a single one-byte character"),
        }
    }

    fn chosen(&self, name: &str, columns: &[&str]) -> Result<Vec<bool>> {
        match self.get(name) {
            None => Ok(vec![false; columns.len()]),
            Some(OptionValue::AllColumns) => Ok(vec![true; columns.len()]),
            Some(OptionValue::Columns(names)) => match names.iter().find(|own| !columns.contains(&own.as_str())) {
                Some(stray) => {
                    bail!(INVALID_COLUMN_REFERENCE, "{} column \"{stray}\" not referenced by COPY", name.to_uppercase())
                }
                None => Ok(columns.iter().map(|column| names.iter().any(|own| own == column)).collect()),
            },
            Some(_) => bail!(INVALID_PARAMETER_VALUE, "argument to option \"{name}\" must be a list of column names"),
        }
    }
}

impl Format {
    pub(crate) fn new(given: &[(String, OptionValue)], columns: &[&str], is_inward: bool) -> Result<Self> {
        let options = Options(given);
        let is_csv = match options.text("format")? {
            None | Some("text") => false,
            Some("csv") => true,
            Some("binary") => return Err(Error::unsupported("COPY in binary format")),
            Some(other) => bail!(INVALID_PARAMETER_VALUE, "COPY format \"{other}\" not recognized"),
        };
        check_names(given, is_csv, is_inward)?;
        if let Some(encoding) = options.text("encoding")?.filter(|name| !crate::session::is_utf8(name)) {
            return Err(Error::unsupported(format_args!("COPY in the encoding \"{encoding}\""))
                .with_hint("Convert the file to UTF-8."));
        }
        let header = match options.get("header") {
            None => Header::Absent,
            Some(OptionValue::Absent) => Header::Present,
            Some(OptionValue::Text(word)) if word.eq_ignore_ascii_case("match") && is_inward => Header::Matching,
            Some(OptionValue::Text(word)) if let Ok(is_present) = parse_boolean(word) => {
                [Header::Absent, Header::Present][usize::from(is_present)]
            }
            Some(_) => bail!(SYNTAX_ERROR, "header requires a Boolean value, or \"match\" with COPY FROM"),
        };
        let quote = options.byte("quote", b'"')?;
        let format = Self {
            csv: is_csv.then_some(Quoting { quote, escape: options.byte("escape", quote)? }),
            delimiter: options.byte("delimiter", if is_csv { b',' } else { b'\t' })?,
            null: options.text("null")?.unwrap_or(if is_csv { "" } else { "\\N" }).to_owned(),
            header,
            force_quote: options.chosen("force_quote", columns)?,
            force_not_null: options.chosen("force_not_null", columns)?,
            force_null: options.chosen("force_null", columns)?,
        };
        format.check_characters().map(|()| format)
    }

    fn check_characters(&self) -> Result<()> {
        let (delimiter, null) = (self.delimiter, self.null.as_bytes());
        match self.csv {
            None if matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9') => {
                bail!(INVALID_PARAMETER_VALUE, "COPY delimiter cannot be \"{}\"", char::from(delimiter))
            }
            Some(csv) if csv.quote == delimiter => {
                bail!(INVALID_PARAMETER_VALUE, "COPY delimiter and quote must be different")
            }
            Some(csv) if null.contains(&csv.quote) => {
                bail!(FEATURE_NOT_SUPPORTED, "CSV quote character must not appear in the NULL specification")
            }
            _ if null.contains(&delimiter) => {
                bail!(FEATURE_NOT_SUPPORTED, "COPY delimiter must not appear in the NULL specification")
            }
            _ if self.null.contains(['\r', '\n']) => {
                bail!(INVALID_PARAMETER_VALUE, "COPY null representation cannot use newline or carriage return")
            }
            _ => Ok(()),
        }
    }
}

fn check_names(given: &[(String, OptionValue)], is_csv: bool, is_inward: bool) -> Result<()> {
    if !given.iter().map(|(name, _)| name).all_unique() {
        bail!(SYNTAX_ERROR, "conflicting or redundant options");
    }
    for name in given.iter().map(|(name, _)| name.as_str()) {
        if !CSV_OPTIONS.contains(&name) && !OTHER_OPTIONS.contains(&name) {
            bail!(SYNTAX_ERROR, "option \"{name}\" not recognized");
        } else if CSV_OPTIONS.contains(&name) && !is_csv {
            bail!(FEATURE_NOT_SUPPORTED, "COPY {name} available only in CSV mode");
        } else if name.starts_with("force") && (name == "force_quote") == is_inward {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "COPY {name} available only using COPY {}",
                if is_inward { "TO" } else { "FROM" }
            );
        }
    }
    Ok(())
}
