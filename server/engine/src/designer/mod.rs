//! Proposes projections for a workload, and names what is wrong with the design that there is.
//!
//! It plans each query with projections that do not exist. First these hold everything, to learn what the query would
//! read of them; candidates are made from that. Each candidate is measured on a sample of its rows. Then the queries are
//! planned with the candidates, and those that gain the most for their size are picked until the budget is spent.

mod candidates;
mod findings;
mod selection;
mod workload;

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray};
use covey_sql::error::{Result, SqlState};
use covey_sql::types::SqlType;
use covey_sql::types::SqlType::{BigInt, Double, Text};
use covey_storage::ids::ObjectId;
use futures::future::BoxFuture;
use itertools::Itertools;

use crate::pg_catalog::Viewpoint;
use crate::run::Runner;

const NEW_PROJECTION: &str = "projection";

#[derive(Debug)]
pub(crate) struct Request {
    /// With none, the workload is that of `query_requests`.
    queries: Option<String>,
    /// For new projections. With none, it is the size of the tables that the workload reads.
    budget_bytes: Option<u64>,
}

impl Request {
    pub(crate) fn new(args: &[Option<&str>]) -> Result<Self> {
        let given = |place: usize| {
            args.get(place)
                .copied()
                .flatten()
                .filter(|text| !text.trim().is_empty())
        };
        if args.len() > 2 {
            return Err(SqlState::UNDEFINED_FUNCTION
                .error("the designer takes at most two arguments: queries, and a budget"));
        }
        let size = |text: &str| {
            text.parse()
                .map(|size: bytesize::ByteSize| size.0)
                .map_err(|_| {
                    let invalid = SqlState::INVALID_PARAMETER_VALUE
                        .error(format!("invalid storage budget: \"{text}\""));
                    invalid.with_hint("Give a size, such as '20GB'.")
                })
        };
        Ok(Self {
            queries: given(0).map(String::from),
            budget_bytes: given(1).map(size).transpose()?,
        })
    }
}

#[derive(Default)]
pub(crate) struct Proposal {
    kind: &'static str,
    pub(crate) table: ObjectId,
    table_name: Option<String>,
    pub(crate) ddl: Option<String>,
    /// The texts of the queries that it helps.
    queries: Vec<String>,
    /// By how many times those are quicker, as a geometric mean.
    gain: Option<f64>,
    size_bytes: Option<u64>,
    reason: String,
}

impl Proposal {
    pub(crate) const COLUMNS: [(&str, SqlType); 8] = [
        ("kind", Text),
        ("table_name", Text),
        ("ddl", Text),
        ("query_count", BigInt),
        ("queries", Text),
        ("estimated_gain", Double),
        ("estimated_bytes", BigInt),
        ("reason", Text),
    ];

    /// Nothing is dropped, and no table is changed, unless the user runs the statement.
    pub(crate) fn is_deployed(&self) -> bool {
        self.kind == NEW_PROJECTION
    }

    pub(crate) fn rows(all: &[Self]) -> Result<RecordBatch> {
        let texts = |text: fn(&Self) -> Option<String>| {
            Arc::new(all.iter().map(text).collect::<StringViewArray>()) as ArrayRef
        };
        let counts = |count: fn(&Self) -> Option<u64>| {
            Arc::new(
                all.iter()
                    .map(|each| count(each).map(u64::cast_signed))
                    .collect::<Int64Array>(),
            ) as ArrayRef
        };
        let columns = [
            texts(|each| Some(each.kind.into())),
            texts(|each| each.table_name.clone()),
            texts(|each| each.ddl.clone()),
            counts(|each| Some(each.queries.len() as u64)),
            texts(|each| Some(each.queries.iter().join(";\n"))),
            Arc::new(
                all.iter()
                    .map(|each| each.gain.map(|gain| (gain * 100.0).round() / 100.0))
                    .collect::<Float64Array>(),
            ),
            counts(|each| each.size_bytes),
            texts(|each| Some(each.reason.clone())),
        ];
        Ok(RecordBatch::try_from_iter(
            Self::COLUMNS.map(|(name, _)| name).into_iter().zip(columns),
        )?)
    }
}

/// Boxed, because it runs queries and a query may run it.
pub(crate) fn propose<'a>(
    runner: &'a Runner,
    viewpoint: &'a Viewpoint,
    request: &'a Request,
) -> BoxFuture<'a, Result<Vec<Proposal>>> {
    Box::pin(proposals(runner, viewpoint, request))
}

async fn proposals(
    runner: &Runner,
    viewpoint: &Viewpoint,
    request: &Request,
) -> Result<Vec<Proposal>> {
    let (workload, task_count) = (
        workload::gather(viewpoint, request).await?,
        runner.team.tasks.len(),
    );
    let (mut candidates, mut surveys) = (Vec::new(), Vec::new());
    for candidate in candidates::for_workload(viewpoint, &workload, task_count).await? {
        candidates.extend(candidate.measured(runner, viewpoint).await?);
    }
    let imagined = candidates
        .iter()
        .map(|candidate| candidate.imagined.clone())
        .collect_vec();
    for query in &workload {
        surveys.push(
            query
                .survey(viewpoint, &imagined, task_count)
                .unwrap_or_default(),
        );
        tokio::task::yield_now().await;
    }
    let selection = selection::Selection::new(&workload, &surveys, &candidates);
    let (unused, mut proposals) = (
        findings::unused(viewpoint, &surveys),
        selection.within(request.budget_bytes, viewpoint)?,
    );
    proposals.extend(
        unused
            .into_iter()
            .chain(findings::skewed(viewpoint))
            .chain(findings::unmet_k_safety(&runner.team.cluster)),
    );
    Ok(proposals)
}
