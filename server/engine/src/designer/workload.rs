//! The queries to design for, and what the planner makes of each.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use covey_exec::functions::not_yet_known;
use covey_planner::bind::{Assumptions, Binder, Context, HypotheticalProjection, Parameters};
use covey_planner::optimize::{StepResults, Survey, survey};
use covey_planner::plan::{Query, Step};
use covey_planner::settings::Settings;
use covey_sql::ast::{self, Kind};
use covey_sql::error::{Error, Result, bail};
use covey_sql::lexer::TokenKind;
use covey_sql::parser::{parse, parse_query};
use covey_sql::text::replace_tokens;
use covey_storage::ids::ObjectId;
use itertools::Itertools;

use super::Request;
use crate::backend::QueryContext;
use crate::introspection::pg_catalog::Viewpoint;

const MAX_QUERIES: usize = 1000;

pub(super) struct WorkloadQuery {
    pub(super) text: String,
    pub(super) parsed: Box<ast::Query>,
    /// How often the query was run.
    pub(super) weight: f64,
    pub(super) tables: BTreeSet<ObjectId>,
    settings: Settings,
}

struct BoundQuery {
    query: Query,
    tables: BTreeSet<ObjectId>,
}

impl WorkloadQuery {
    fn new(
        viewpoint: &Viewpoint,
        text: String,
        count: usize,
        search_path: Option<&str>,
    ) -> Result<Self> {
        let mut settings = viewpoint.settings.clone();
        if let Some(path) = search_path {
            settings.set("search_path", path)?;
        }
        let mut query = Self {
            parsed: parse_query(&text)?,
            text,
            weight: count as f64,
            tables: BTreeSet::new(),
            settings,
        };
        query.tables = query.bind(viewpoint, &[])?.tables;
        Ok(query)
    }

    fn bind(
        &self,
        viewpoint: &Viewpoint,
        hypothetical: &[HypotheticalProjection],
    ) -> Result<BoundQuery> {
        let context = Context {
            settings: &self.settings,
            ..viewpoint.context()
        };
        let assumptions = Assumptions {
            hypothetical_projections: hypothetical,
            ..Assumptions::default()
        };
        let mut binder = Binder::assuming(context, Parameters::Described(Vec::new()), assumptions);
        let query = binder.select_statement(&self.parsed)?.query;
        let tables = binder.reads.all;
        Ok(BoundQuery { query, tables })
    }

    /// Costs each of the query's reads of a table that has a projection to choose.
    pub(super) fn survey(
        &self,
        viewpoint: &Viewpoint,
        hypothetical: &[HypotheticalProjection],
        task_count: usize,
    ) -> Result<Vec<Survey>> {
        let query = self.bind(viewpoint, hypothetical)?.query;
        // No step is run, so each stands for an unknown value or for no rows.
        let mut results = StepResults::default();
        for (position, step) in query.steps.iter().enumerate() {
            if let Step::Scalar(_, sql_type) = step {
                let value = not_yet_known(position, *sql_type);
                results.values.insert(position, value);
            } else {
                results.rows.insert(position, Vec::new());
            }
        }
        let step_plans = query.steps.iter().flat_map(Step::plans);
        let mut surveys = Vec::new();
        for plan in step_plans.chain([&query.plan]) {
            surveys.extend(survey(plan.clone(), &results, task_count)?);
        }
        Ok(surveys)
    }
}

/// Puts the recorded values of a query's parameters into its text.
fn with_parameters(text: &str, context: &QueryContext) -> Result<String> {
    replace_tokens(text, |[_, _, token, _, _]| {
        if token.kind != TokenKind::Parameter {
            return None;
        }
        let index = token.text.parse::<usize>().ok()?.checked_sub(1)?;
        context.parameters.get(index).cloned()
    })
}

pub(super) async fn gather(viewpoint: &Viewpoint, request: &Request) -> Result<Vec<WorkloadQuery>> {
    match &request.queries {
        Some(text) => given_queries(viewpoint, text).map_err(Error::unlocated),
        None => recorded_queries(viewpoint).await,
    }
}

/// Reads the queries that the user gave, which must all be sound.
fn given_queries(viewpoint: &Viewpoint, text: &str) -> Result<Vec<WorkloadQuery>> {
    let statements = parse(text)?;
    if statements.len() > MAX_QUERIES {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "the designer takes at most {MAX_QUERIES} queries"
        );
    }
    let mut queries = Vec::new();
    for statement in statements {
        if !matches!(*statement.kind, Kind::Query(..)) {
            bail!(
                INVALID_PARAMETER_VALUE,
                "the designer takes only queries, and not: {:.80}",
                statement.text()
            );
        }
        let text = statement.text().into();
        queries.push(WorkloadQuery::new(viewpoint, text, 1, None)?);
    }
    Ok(queries)
}

/// Takes the most frequent queries that have succeeded in the session's database. One that names
/// something that has since been dropped is left out.
async fn recorded_queries(viewpoint: &Viewpoint) -> Result<Vec<WorkloadQuery>> {
    let mut counts: HashMap<_, usize> = HashMap::new();
    for (_node, request) in viewpoint.engine.requests().await? {
        let has_succeeded = request.end.is_some_and(|end| end.has_succeeded);
        if has_succeeded
            && request.database == viewpoint.home.database
            && let Some(context) = request.query
        {
            *counts.entry((request.text, context)).or_default() += 1;
        }
    }
    let by_frequency = counts
        .into_iter()
        .sorted_by_key(|((text, _), count)| (Reverse(*count), text.clone()));
    let mut queries = Vec::new();
    for ((text, context), count) in by_frequency {
        if let Ok(text) = with_parameters(&text, &context)
            && let Ok(query) =
                WorkloadQuery::new(viewpoint, text, count, Some(&context.search_path))
            && !query.tables.is_empty()
        {
            queries.push(query);
        }
        if queries.len() == MAX_QUERIES {
            break;
        }
        tokio::task::yield_now().await;
    }
    Ok(queries)
}
