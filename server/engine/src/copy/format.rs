use covey_sql::error::{Error, Result, bail};
use covey_sql::syntax::OptionValue;
use covey_sql::types::encoding::Encoding;
use covey_sql::types::parse_boolean;
use itertools::Itertools;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Header {
    Absent,
    Present,
    /// Present, and checked against the columns' names.
    Matching,
    /// So many lines are skipped, whatever they hold.
    Lines(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Text or CSV.
    Delimited,
    Binary,
    Json,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Compression {
    None,
    Gzip,
    Zstd,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Quoting {
    pub(super) quote: u8,
    pub(super) escape: u8,
}

/// The options of one `COPY`, checked.
#[derive(Clone, Debug)]
pub(crate) struct Format {
    pub(super) kind: Kind,
    /// `None` for any other format.
    pub(super) csv: Option<Quoting>,
    pub(super) delimiter: u8,
    pub(super) null: String,
    pub(super) header: Header,
    pub(super) encoding: Encoding,
    /// `None` leaves it to a file's suffix.
    pub(super) compression: Option<Compression>,
    /// How many bad rows may be skipped. `None` unless it has `ON_ERROR ignore`.
    pub(super) reject_limit: Option<u64>,
    /// These three have an entry for each column that is copied.
    pub(super) force_quote: Vec<bool>,
    pub(super) force_not_null: Vec<bool>,
    pub(super) force_null: Vec<bool>,
}

const CSV_OPTIONS: [&str; 5] = [
    "quote",
    "escape",
    "force_quote",
    "force_not_null",
    "force_null",
];
const DELIMITED_OPTIONS: [&str; 3] = ["delimiter", "null", "header"];
const INWARD_OPTIONS: [&str; 6] = [
    "force_not_null",
    "force_null",
    "freeze",
    "on_error",
    "reject_limit",
    "log_verbosity",
];
const OTHER_OPTIONS: [&str; 3] = ["format", "encoding", "compression"];

struct Options<'a>(&'a [(String, OptionValue)]);

impl Options<'_> {
    fn get(&self, name: &str) -> Option<&OptionValue> {
        self.0
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, value)| value)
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

    fn header(&self, is_inward: bool) -> Result<Header> {
        Ok(match self.get("header") {
            None => Header::Absent,
            Some(OptionValue::Absent) => Header::Present,
            Some(OptionValue::Text(word)) if word.eq_ignore_ascii_case("match") && is_inward => {
                Header::Matching
            }
            Some(OptionValue::Text(word))
                if let (Ok(count @ 1..), true) = (word.parse(), is_inward) =>
            {
                Header::Lines(count)
            }
            Some(OptionValue::Text(word)) if let Ok(is_present) = parse_boolean(word) => {
                [Header::Absent, Header::Present][usize::from(is_present)]
            }
            Some(_) => {
                bail!(
                    SYNTAX_ERROR,
                    "header requires a Boolean value, or with COPY FROM a count of lines or \"match\""
                )
            }
        })
    }

    fn reject_limit(&self) -> Result<Option<u64>> {
        match (
            self.text("on_error")?.map(str::to_lowercase).as_deref(),
            self.text("reject_limit")?.map(str::parse),
        ) {
            (None | Some("stop"), None) => Ok(None),
            (None | Some("stop"), Some(_)) => {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "COPY REJECT_LIMIT requires ON_ERROR to be set to IGNORE"
                )
            }
            (Some("ignore"), None) => Ok(Some(u64::MAX)),
            (Some("ignore"), Some(Ok(limit @ 1..))) => Ok(Some(limit)),
            (Some("ignore"), Some(_)) => {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "REJECT_LIMIT must be a whole number greater than zero"
                )
            }
            (Some(other), _) => bail!(
                INVALID_PARAMETER_VALUE,
                "COPY ON_ERROR \"{other}\" not recognized"
            ),
        }
    }

    fn compression(&self) -> Result<Option<Compression>> {
        Ok(Some(
            match self.text("compression")?.map(str::to_lowercase).as_deref() {
                None => return Ok(None),
                Some("none") => Compression::None,
                Some("gzip") => Compression::Gzip,
                Some("zstd") => Compression::Zstd,
                Some(other) => bail!(
                    INVALID_PARAMETER_VALUE,
                    "COPY compression \"{other}\" is not gzip, zstd or none"
                ),
            },
        ))
    }

    fn chosen(&self, name: &str, columns: &[&str]) -> Result<Vec<bool>> {
        match self.get(name) {
            None => Ok(vec![false; columns.len()]),
            Some(OptionValue::AllColumns) => Ok(vec![true; columns.len()]),
            Some(OptionValue::Columns(names)) => {
                match names.iter().find(|own| !columns.contains(&own.as_str())) {
                    Some(stray) => {
                        bail!(
                            INVALID_COLUMN_REFERENCE,
                            "{} column \"{stray}\" not referenced by COPY",
                            name.to_uppercase()
                        )
                    }
                    None => Ok(columns
                        .iter()
                        .map(|column| names.iter().any(|own| own == column))
                        .collect()),
                }
            }
            Some(_) => bail!(
                INVALID_PARAMETER_VALUE,
                "argument to option \"{name}\" must be a list of column names"
            ),
        }
    }
}

impl Format {
    pub(crate) fn new(
        given: &[(String, OptionValue)],
        columns: &[&str],
        is_inward: bool,
    ) -> Result<Self> {
        let options = Options(given);
        let (kind, is_csv) = match options.text("format")?.map(str::to_lowercase).as_deref() {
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
        check_names(given, kind, is_csv, is_inward)?;
        let quote = options.byte("quote", b'"')?;
        let format = Self {
            csv: is_csv.then_some(Quoting {
                quote,
                escape: options.byte("escape", quote)?,
            }),
            delimiter: options.byte("delimiter", if is_csv { b',' } else { b'\t' })?,
            null: options
                .text("null")?
                .unwrap_or(if is_csv { "" } else { "\\N" })
                .to_owned(),
            kind,
            header: options.header(is_inward)?,
            encoding: options
                .text("encoding")?
                .map_or(Ok(Encoding::Utf8), Encoding::named)?,
            compression: options.compression()?,
            reject_limit: options.reject_limit()?,
            force_quote: options.chosen("force_quote", columns)?,
            force_not_null: options.chosen("force_not_null", columns)?,
            force_null: options.chosen("force_null", columns)?,
        };
        if format.encoding != Encoding::Utf8 && matches!(kind, Kind::Binary | Kind::Parquet)
            || format.encoding.is_utf16() && !is_inward
        {
            return Err(Error::unsupported(format_args!(
                "this COPY in the encoding \"{}\"",
                format.encoding.name()
            )));
        }
        format.check_characters().map(|()| format)
    }

    pub(crate) fn is_binary(&self) -> bool {
        self.kind == Kind::Binary
    }

    /// The client sends and takes a plain stream.
    pub(crate) fn check_for_client(&self) -> Result<()> {
        if self.kind == Kind::Parquet
            || self.compression.is_some_and(|own| own != Compression::None)
        {
            return Err(
                Error::unsupported("Parquet or compression with STDIN or STDOUT")
                    .with_hint("Name a file or an s3:// URL."),
            );
        }
        Ok(())
    }

    pub(super) fn header_line_count(&self) -> u64 {
        match self.header {
            Header::Absent => 0,
            Header::Present | Header::Matching => 1,
            Header::Lines(count) => count,
        }
    }

    fn check_characters(&self) -> Result<()> {
        let (delimiter, null) = (self.delimiter, self.null.as_bytes());
        match self.csv {
            None if matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9') => {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "COPY delimiter cannot be \"{}\"",
                    char::from(delimiter)
                )
            }
            Some(csv) if csv.quote == delimiter => {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "COPY delimiter and quote must be different"
                )
            }
            Some(csv) if null.contains(&csv.quote) => {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "CSV quote character must not appear in the NULL specification"
                )
            }
            _ if null.contains(&delimiter) => {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "COPY delimiter must not appear in the NULL specification"
                )
            }
            _ if self.null.contains(['\r', '\n']) => {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "COPY null representation cannot use newline or carriage return"
                )
            }
            _ => Ok(()),
        }
    }
}

fn check_names(
    given: &[(String, OptionValue)],
    kind: Kind,
    is_csv: bool,
    is_inward: bool,
) -> Result<()> {
    if !given.iter().map(|(name, _)| name).all_unique() {
        bail!(SYNTAX_ERROR, "conflicting or redundant options");
    }
    for name in given.iter().map(|(name, _)| name.as_str()) {
        if ![
            &CSV_OPTIONS[..],
            &DELIMITED_OPTIONS,
            &INWARD_OPTIONS,
            &OTHER_OPTIONS,
        ]
        .concat()
        .contains(&name)
        {
            bail!(SYNTAX_ERROR, "option \"{name}\" not recognized");
        } else if CSV_OPTIONS.contains(&name) && !is_csv {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "COPY {name} available only in CSV mode"
            );
        } else if DELIMITED_OPTIONS.contains(&name) && kind != Kind::Delimited {
            bail!(
                SYNTAX_ERROR,
                "cannot specify {} in {} mode",
                name.to_uppercase(),
                format!("{kind:?}").to_uppercase()
            );
        } else if if is_inward {
            name == "force_quote"
        } else {
            INWARD_OPTIONS.contains(&name)
        } {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "COPY {name} available only using COPY {}",
                if is_inward { "TO" } else { "FROM" }
            );
        }
    }
    Ok(())
}
