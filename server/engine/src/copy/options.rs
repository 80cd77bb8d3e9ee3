//! Checks the options of a `COPY` statement, and makes a [`Format`] of them.

use covey_sql::ast::{CopyDirection, OptionValue};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::encoding::Encoding;
use covey_sql::types::parse_boolean;
use itertools::Itertools;

use super::format::{Compression, Format, Header, Kind, Quoting};

const CSV_OPTIONS: &[&str] = &[
    "quote",
    "escape",
    "force_quote",
    "force_not_null",
    "force_null",
];
const DELIMITED_OPTIONS: &[&str] = &["delimiter", "null", "header"];
const COPY_FROM_OPTIONS: &[&str] = &[
    "force_not_null",
    "force_null",
    "freeze",
    "on_error",
    "reject_limit",
    "log_verbosity",
];
const COPY_TO_OPTIONS: &[&str] = &["force_quote"];
const OTHER_OPTIONS: &[&str] = &["format", "encoding", "compression"];

impl Format {
    /// `columns` are the names of the copied columns.
    pub(crate) fn new(
        given: &[(String, OptionValue)],
        columns: &[&str],
        direction: CopyDirection,
    ) -> Result<Self> {
        let options = Options { given, direction };
        let (kind, is_csv) = match options.keyword("format")?.as_deref() {
            None | Some("text") => (Kind::Delimited, false),
            Some("csv") => (Kind::Delimited, true),
            Some("binary") => (Kind::Binary, false),
            Some("json" | "jsonl" | "ndjson") => (Kind::Json, false),
            Some("parquet") => (Kind::Parquet, false),
            Some(other) => bail!(
                INVALID_PARAMETER_VALUE,
                "COPY format \"{other}\" not recognized"
            ),
        };
        options.check_names(kind, is_csv)?;
        let csv = if is_csv {
            Some(options.quoting()?)
        } else {
            None
        };
        let default_delimiter = if is_csv { b',' } else { b'\t' };
        let default_null = if is_csv { "" } else { "\\N" };
        let format = Self {
            kind,
            csv,
            delimiter: options.byte("delimiter", default_delimiter)?,
            null: options.text("null")?.unwrap_or(default_null).to_owned(),
            header: options.header()?,
            encoding: options.encoding()?,
            compression: options.compression()?,
            reject_limit: options.reject_limit()?,
            force_quote: options.column_flags("force_quote", columns)?,
            force_not_null: options.column_flags("force_not_null", columns)?,
            force_null: options.column_flags("force_null", columns)?,
        };
        check_encoding(&format, direction)?;
        check_special_characters(&format)?;
        Ok(format)
    }
}

struct Options<'a> {
    given: &'a [(String, OptionValue)],
    direction: CopyDirection,
}

impl Options<'_> {
    /// Refuses an option that is repeated or unknown, or is not for this format or direction.
    fn check_names(&self, kind: Kind, is_csv: bool) -> Result<()> {
        if !self.given.iter().map(|(name, _)| name).all_unique() {
            bail!(SYNTAX_ERROR, "conflicting or redundant options");
        }
        let known = [
            CSV_OPTIONS,
            DELIMITED_OPTIONS,
            COPY_FROM_OPTIONS,
            OTHER_OPTIONS,
        ];
        for (name, _) in self.given {
            let is_in = |options: &[&str]| options.contains(&name.as_str());
            if !known.into_iter().any(is_in) {
                bail!(SYNTAX_ERROR, "option \"{name}\" not recognized");
            }
            if is_in(CSV_OPTIONS) && !is_csv {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "COPY {name} available only in CSV mode"
                );
            }
            if is_in(DELIMITED_OPTIONS) && kind != Kind::Delimited {
                let name = name.to_uppercase();
                let mode = format!("{kind:?}").to_uppercase();
                bail!(SYNTAX_ERROR, "cannot specify {name} in {mode} mode");
            }
            if is_in(COPY_TO_OPTIONS) && self.direction == CopyDirection::From {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "COPY {name} available only using COPY TO"
                );
            }
            if is_in(COPY_FROM_OPTIONS) && self.direction == CopyDirection::To {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "COPY {name} available only using COPY FROM"
                );
            }
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Option<&OptionValue> {
        let (_, value) = self.given.iter().find(|(given, _)| given == name)?;
        Some(value)
    }

    fn text(&self, name: &str) -> Result<Option<&str>> {
        match self.get(name) {
            None => Ok(None),
            Some(OptionValue::Text(text)) => Ok(Some(text)),
            Some(_) => bail!(SYNTAX_ERROR, "{name} requires a parameter"),
        }
    }

    /// Gives an option's text in lower case.
    fn keyword(&self, name: &str) -> Result<Option<String>> {
        Ok(self.text(name)?.map(str::to_lowercase))
    }

    fn byte(&self, name: &str, default: u8) -> Result<u8> {
        match self.text(name)?.map(str::as_bytes) {
            None => Ok(default),
            Some(b"\n" | b"\r") => bail!(
                INVALID_PARAMETER_VALUE,
                "COPY {name} cannot be newline or carriage return"
            ),
            Some(&[byte]) => Ok(byte),
            Some(_) => bail!(
                FEATURE_NOT_SUPPORTED,
                "COPY {name} must be a single one-byte character"
            ),
        }
    }

    fn quoting(&self) -> Result<Quoting> {
        let quote = self.byte("quote", b'"')?;
        let escape = self.byte("escape", quote)?;
        Ok(Quoting { quote, escape })
    }

    fn header(&self) -> Result<Header> {
        match self.get("header") {
            None => Ok(Header::Absent),
            Some(OptionValue::Absent) => Ok(Header::Present),
            Some(OptionValue::Text(word)) if let Some(header) = self.parse_header(word) => {
                Ok(header)
            }
            Some(_) => bail!(
                SYNTAX_ERROR,
                "header requires a Boolean value, or with COPY FROM a count of lines or \"match\""
            ),
        }
    }

    fn parse_header(&self, word: &str) -> Option<Header> {
        if self.direction == CopyDirection::From {
            if word.eq_ignore_ascii_case("match") {
                return Some(Header::Matching);
            }
            if let Ok(count @ 1..) = word.parse() {
                return Some(Header::Lines(count));
            }
        }
        if parse_boolean(word).ok()? {
            Some(Header::Present)
        } else {
            Some(Header::Absent)
        }
    }

    fn encoding(&self) -> Result<Encoding> {
        match self.text("encoding")? {
            Some(name) => Encoding::named(name),
            None => Ok(Encoding::Utf8),
        }
    }

    fn compression(&self) -> Result<Option<Compression>> {
        match self.keyword("compression")?.as_deref() {
            None => Ok(None),
            Some("none") => Ok(Some(Compression::None)),
            Some("gzip") => Ok(Some(Compression::Gzip)),
            Some("zstd") => Ok(Some(Compression::Zstd)),
            Some(other) => bail!(
                INVALID_PARAMETER_VALUE,
                "COPY compression \"{other}\" is not gzip, zstd or none"
            ),
        }
    }

    fn reject_limit(&self) -> Result<Option<u64>> {
        let on_error = self.keyword("on_error")?;
        let limit = self.text("reject_limit")?;
        match (on_error.as_deref().unwrap_or("stop"), limit) {
            ("stop", None) => Ok(None),
            ("stop", Some(_)) => bail!(
                INVALID_PARAMETER_VALUE,
                "COPY REJECT_LIMIT requires ON_ERROR to be set to IGNORE"
            ),
            ("ignore", None) => Ok(Some(u64::MAX)),
            ("ignore", Some(limit)) if let Ok(limit @ 1..) = limit.parse() => Ok(Some(limit)),
            ("ignore", Some(_)) => bail!(
                INVALID_PARAMETER_VALUE,
                "REJECT_LIMIT must be a whole number greater than zero"
            ),
            (other, _) => bail!(
                INVALID_PARAMETER_VALUE,
                "COPY ON_ERROR \"{other}\" not recognized"
            ),
        }
    }

    /// Gives, for each column, whether the option lists it.
    fn column_flags(&self, name: &str, columns: &[&str]) -> Result<Vec<bool>> {
        let listed: Vec<&str> = match self.get(name) {
            None => return Ok(vec![false; columns.len()]),
            Some(OptionValue::AllColumns) => return Ok(vec![true; columns.len()]),
            Some(OptionValue::Columns(names)) => names.iter().map(String::as_str).collect(),
            Some(_) => bail!(
                INVALID_PARAMETER_VALUE,
                "argument to option \"{name}\" must be a list of column names"
            ),
        };
        if let Some(unknown) = listed.iter().find(|column| !columns.contains(column)) {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "{} column \"{unknown}\" not referenced by COPY",
                name.to_uppercase()
            );
        }
        let is_listed = |column| listed.contains(column);
        Ok(columns.iter().map(is_listed).collect())
    }
}

fn check_encoding(format: &Format, direction: CopyDirection) -> Result<()> {
    let is_supported = match format.kind {
        Kind::Binary | Kind::Parquet => format.encoding == Encoding::Utf8,
        Kind::Delimited | Kind::Json => {
            direction == CopyDirection::From || !format.encoding.is_utf16()
        }
    };
    if !is_supported {
        return Err(Error::unsupported(format_args!(
            "this COPY in the encoding \"{}\"",
            format.encoding.name()
        )));
    }
    Ok(())
}

/// Refuses a delimiter, a quote or a null marker that would make the data ambiguous.
fn check_special_characters(format: &Format) -> Result<()> {
    let delimiter = format.delimiter;
    let null = format.null.as_bytes();
    if let Some(csv) = format.csv {
        if csv.quote == delimiter {
            bail!(
                INVALID_PARAMETER_VALUE,
                "COPY delimiter and quote must be different"
            );
        }
        if null.contains(&csv.quote) {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "CSV quote character must not appear in the NULL specification"
            );
        }
    } else if matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9') {
        bail!(
            INVALID_PARAMETER_VALUE,
            "COPY delimiter cannot be \"{}\"",
            char::from(delimiter)
        );
    }
    if null.contains(&delimiter) {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "COPY delimiter must not appear in the NULL specification"
        );
    }
    if format.null.contains(['\r', '\n']) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "COPY null representation cannot use newline or carriage return"
        );
    }
    Ok(())
}
