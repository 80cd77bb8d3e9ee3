//! Describes placed plans, for `EXPLAIN` and for `query_stages`.
//!
//! The operators are read once into a tree of [`PlanNode`]s, which holds only what the statement's
//! options ask for and its reader may see. Each format is then written from that tree.

mod document;
mod metrics;
mod operator;
mod outline;
mod properties;
mod sql;
mod text;
mod tree;

use std::time::Duration;

use covey_sql::explain_options::{ExplainFormat, ExplainOptions};

pub use self::outline::outline;
pub use self::tree::PlanNode;

/// What a plan's description leaves out, since it would tell of rows that its reader may not read.
#[derive(Clone, Copy)]
pub struct Hidden {
    /// The value of a subquery that ran first is folded into the constants around it, so none of
    /// them can be shown.
    pub constants: bool,
    /// Which containers a predicate rules out, and how many rows it is expected to pass, both tell
    /// of the minimum and maximum of a column.
    pub statistics: bool,
}

/// The plan of a step that runs before the query's own.
pub struct Subquery {
    /// This is the step's position in its query.
    pub number: usize,
    pub plan: PlanNode,
}

/// A scan of a system table or a table function, which ran before the plan that reads its rows.
pub struct VirtualScan {
    pub table: &'static str,
    pub row_count: usize,
}

/// All that one `EXPLAIN` reports.
pub struct Report {
    pub options: ExplainOptions,
    /// This is the name of the node that planned the query.
    pub initiator: String,
    /// Only `ANALYZE` reports these. They are in the order in which they ran.
    pub virtual_scans: Vec<VirtualScan>,
    pub subqueries: Vec<Subquery>,
    pub plan: PlanNode,
    /// These are the names and values of the settings that differ from their defaults.
    pub settings: Vec<(&'static str, String)>,
    pub planning_time: Duration,
    pub execution_time: Duration,
}

impl Report {
    /// Writes the rows of the result: one for each line of text, or one for a whole document.
    pub fn rows(&self) -> Vec<String> {
        let write = match self.options.format {
            ExplainFormat::Text => return text::lines(self),
            ExplainFormat::Json => document::json,
            ExplainFormat::Yaml => document::yaml,
            ExplainFormat::Xml => document::xml,
        };
        vec![write(&properties::of_report(self))]
    }
}

fn subquery_name(number: impl std::fmt::Display) -> String {
    format!("Subquery {number}")
}

fn milliseconds(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64() * 1000.0)
}
