//! What the designer proposes, and the table in which `designer_propose()` shows it.

use covey_sql::error::Result;
use covey_sql::types::SqlType::{BigInt, Double, Text};
use covey_storage::ids::ObjectId;

use super::{Request, propose};
use crate::introspection::{RowSource, Rows, Scan, SystemTable};

/// The kind of a proposal to make a projection.
pub(super) const NEW_PROJECTION: &str = "projection";

#[derive(Default)]
pub(crate) struct Proposal {
    pub(super) kind: &'static str,
    pub(crate) table: ObjectId,
    pub(super) table_name: Option<String>,
    pub(crate) ddl: Option<String>,
    /// The texts of the queries that the proposal helps.
    pub(super) queries: Vec<String>,
    /// How many times quicker those queries become, as a geometric mean.
    pub(super) gain: Option<f64>,
    pub(super) size_bytes: Option<u64>,
    pub(super) reason: String,
}

impl Proposal {
    /// Tells whether deploying a design carries this out. Nothing is dropped, and no table is
    /// changed, unless the user runs the statement.
    pub(crate) fn is_deployed(&self) -> bool {
        self.kind == NEW_PROJECTION
    }
}

/// The result of `designer_propose()`, which is a function and so is in no schema's list of tables.
pub(crate) const PROPOSALS: SystemTable = SystemTable {
    name: "designer_propose",
    columns: &[
        ("kind", Text),
        ("table_name", Text),
        ("ddl", Text),
        ("query_count", BigInt),
        ("queries", Text),
        ("estimated_gain", Double),
        ("estimated_bytes", BigInt),
        ("reason", Text),
    ],
    rows: RowSource::Fetched(|scan, rows| Box::pin(proposals(scan, rows))),
    ..SystemTable::IN_V_CATALOG
};

async fn proposals(scan: &Scan<'_>, rows: &mut Rows) -> Result<()> {
    let args: Vec<_> = scan.arguments.iter().map(Option::as_deref).collect();
    let request = Request::new(&args)?;
    for proposal in propose(scan.runner, scan.viewpoint, &request).await? {
        let rounded_gain = proposal.gain.map(|gain| (gain * 100.0).round() / 100.0);
        rows.new_row()
            .set("kind", proposal.kind)
            .set("table_name", proposal.table_name)
            .set("ddl", proposal.ddl)
            .set("query_count", proposal.queries.len())
            .set("queries", proposal.queries.join(";\n"))
            .set("estimated_gain", rounded_gain)
            .set("estimated_bytes", proposal.size_bytes)
            .set("reason", proposal.reason);
    }
    Ok(())
}
