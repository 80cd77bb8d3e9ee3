//! Proposes projections for a workload, and names what is wrong with the existing design.
//!
//! It plans each query with projections that do not exist. First these hold everything, to learn
//! what the query would read of them; candidates are made from that. Each candidate is measured on
//! a sample of its rows. Then the queries are planned with the candidates, and those that gain the
//! most for their size are picked until the budget is spent.

mod candidates;
mod findings;
mod layouts;
mod proposal;
mod sampling;
mod selection;
mod workload;

use bytesize::ByteSize;
use covey_sql::error::{Result, SqlState, bail};
use futures::future::BoxFuture;
use itertools::Itertools;
pub(crate) use proposal::{PROPOSALS, Proposal};
use selection::Selection;

use crate::introspection::pg_catalog::Viewpoint;
use crate::run::Runner;

/// The arguments of `designer_propose()` or `designer_deploy()`.
#[derive(Debug)]
pub(crate) struct Request {
    /// Without these, the workload is that of `query_requests`.
    queries: Option<String>,
    /// The space for new projections. The default is the size of the workload's tables.
    budget_bytes: Option<u64>,
}

impl Request {
    pub(crate) fn new(args: &[Option<&str>]) -> Result<Self> {
        if args.len() > 2 {
            bail!(
                UNDEFINED_FUNCTION,
                "the designer takes at most two arguments: queries, and a budget"
            );
        }
        let given = |position: usize| {
            let text = args.get(position).copied().flatten();
            text.filter(|text| !text.trim().is_empty())
        };
        Ok(Self {
            queries: given(0).map(String::from),
            budget_bytes: given(1).map(parse_budget).transpose()?,
        })
    }
}

fn parse_budget(text: &str) -> Result<u64> {
    match text.parse::<ByteSize>() {
        Ok(size) => Ok(size.as_u64()),
        Err(_) => Err(SqlState::INVALID_PARAMETER_VALUE
            .error(format!("invalid storage budget: \"{text}\""))
            .with_hint("Give a size, such as '20GB'.")),
    }
}

/// Runs the designer. The future is boxed, because it runs queries and a query may run it.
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
    let task_count = runner.team.tasks.len();
    let workload = workload::gather(viewpoint, request).await?;
    let mut candidates = Vec::new();
    for candidate in candidates::for_workload(viewpoint, &workload, task_count).await? {
        if let Some(measured) = candidate.measured(runner, viewpoint).await? {
            candidates.push(measured);
        }
    }

    let hypothetical = candidates
        .iter()
        .map(|candidate| candidate.hypothetical.clone())
        .collect_vec();
    let mut surveys = Vec::new();
    for query in &workload {
        let survey = query.survey(viewpoint, &hypothetical, task_count);
        surveys.push(survey.unwrap_or_default());
        tokio::task::yield_now().await;
    }

    let selection = Selection::new(&workload, &surveys, &candidates);
    let mut proposals = selection.proposals(request.budget_bytes, viewpoint)?;
    proposals.extend(findings::unused(viewpoint, &surveys));
    proposals.extend(findings::skewed(viewpoint));
    if let Some(finding) = findings::unmet_k_safety(&runner.team.cluster) {
        proposals.push(finding);
    }
    Ok(proposals)
}
