//! The options of `EXPLAIN`.

use crate::error::{Result, SqlState, bail};
use crate::types::parse_boolean;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExplainFormat {
    Text,
    Json,
    Yaml,
    Xml,
}

/// What an `EXPLAIN` is to show, with PostgreSQL's default for each option that was left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExplainOptions {
    pub analyze: bool,
    pub verbose: bool,
    pub costs: bool,
    pub settings: bool,
    pub buffers: bool,
    pub wal: bool,
    pub timing: bool,
    pub summary: bool,
    pub format: ExplainFormat,
}

impl ExplainOptions {
    /// Reads a list of options, each of which is a name in lowercase and perhaps a value.
    pub fn from_list(list: &[(String, Option<String>)]) -> Result<Self> {
        let mut options = Self {
            analyze: false,
            verbose: false,
            costs: true,
            settings: false,
            buffers: false,
            wal: false,
            timing: false,
            summary: false,
            format: ExplainFormat::Text,
        };
        // The default of these two is the value of ANALYZE, which may come after them.
        let mut timing = None;
        let mut summary = None;
        for (name, value) in list {
            let value = value.as_deref();
            match name.as_str() {
                "analyze" | "analyse" => options.analyze = boolean("analyze", value)?,
                "verbose" => options.verbose = boolean(name, value)?,
                "costs" => options.costs = boolean(name, value)?,
                "settings" => options.settings = boolean(name, value)?,
                "buffers" => options.buffers = boolean(name, value)?,
                "wal" => options.wal = boolean(name, value)?,
                "timing" => timing = Some(boolean(name, value)?),
                "summary" => summary = Some(boolean(name, value)?),
                "format" => options.format = format_named(value)?,
                _ => bail!(SYNTAX_ERROR, "unrecognized EXPLAIN option \"{name}\""),
            }
        }
        options.timing = timing.unwrap_or(options.analyze);
        options.summary = summary.unwrap_or(options.analyze);
        for (name, is_on) in [("WAL", options.wal), ("TIMING", options.timing)] {
            if is_on && !options.analyze {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "EXPLAIN option {name} requires ANALYZE"
                );
            }
        }
        Ok(options)
    }
}

fn boolean(name: &str, value: Option<&str>) -> Result<bool> {
    parse_boolean(value.unwrap_or("on"))
        .map_err(|_| SqlState::SYNTAX_ERROR.error(format!("{name} requires a Boolean value")))
}

fn format_named(name: Option<&str>) -> Result<ExplainFormat> {
    match name {
        Some("text") => Ok(ExplainFormat::Text),
        Some("json") => Ok(ExplainFormat::Json),
        Some("yaml") => Ok(ExplainFormat::Yaml),
        Some("xml") => Ok(ExplainFormat::Xml),
        Some(other) => bail!(
            INVALID_PARAMETER_VALUE,
            "unrecognized value for EXPLAIN option \"format\": \"{other}\""
        ),
        None => bail!(SYNTAX_ERROR, "format requires a parameter"),
    }
}
