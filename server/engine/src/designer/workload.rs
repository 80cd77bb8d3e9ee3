//! The queries to design for, and what the planner makes of each.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use covey_exec::functions::misc::not_yet_known;
use covey_planner::bind::{Binder, Context, Imagined, Parameters};
use covey_planner::optimize::{StepResults, Survey, survey};
use covey_planner::plan::{Query, Step};
use covey_planner::settings::Settings;
use covey_sql::error::{Result, bail};
use covey_sql::syntax::{Kind, parse, parse_query, replace_tokens};
use covey_storage::ids::ObjectId;
use itertools::Itertools;
use sqlparser::ast;
use sqlparser::tokenizer::Token;

use super::Request;
use crate::backend::QueryContext;
use crate::pg_catalog::Viewpoint;

const MAX_QUERIES: usize = 1000;

pub(super) struct Asked {
    pub(super) text: String,
    pub(super) parsed: Box<ast::Query>,
    /// How often it was run.
    pub(super) weight: f64,
    pub(super) tables: BTreeSet<ObjectId>,
    settings: Settings,
}

impl Asked {
    fn new(
        viewpoint: &Viewpoint,
        text: String,
        count: usize,
        search_path: Option<&str>,
    ) -> Result<Self> {
        let mut settings = viewpoint.settings.clone();
        search_path
            .into_iter()
            .try_for_each(|path| settings.set("search_path", path))?;
        let mut this = Self {
            parsed: parse_query(&text)?,
            text,
            weight: count as f64,
            tables: BTreeSet::new(),
            settings,
        };
        this.tables = this.bind(viewpoint, &[])?.1;
        Ok(this)
    }

    fn bind(
        &self,
        viewpoint: &Viewpoint,
        imagined: &[Imagined],
    ) -> Result<(Query, BTreeSet<ObjectId>)> {
        let mut binder = Binder::new(
            Context {
                settings: &self.settings,
                ..viewpoint.context()
            },
            Parameters::Described(Vec::new()),
        );
        binder.imagined = imagined;
        Ok((
            binder.select_statement(&self.parsed)?.query,
            binder.reads.all,
        ))
    }

    /// Each of its reads of a table that has a projection to choose.
    pub(super) fn survey(
        &self,
        viewpoint: &Viewpoint,
        imagined: &[Imagined],
        task_count: usize,
    ) -> Result<Vec<Survey>> {
        let (query, mut results) = (self.bind(viewpoint, imagined)?.0, StepResults::default());
        for (position, step) in query.steps.iter().enumerate() {
            match step {
                &Step::Scalar(_, sql_type) => drop(
                    results
                        .values
                        .insert(position, not_yet_known(position, sql_type)),
                ),
                _ => drop(results.rows.insert(position, Vec::new())),
            }
        }
        let plans = query
            .steps
            .iter()
            .flat_map(Step::plans)
            .chain([&query.plan]);
        plans
            .map(|plan| survey(plan.clone(), &results, task_count))
            .flatten_ok()
            .collect()
    }
}

fn with_parameters(text: &str, context: &QueryContext) -> Result<String> {
    replace_tokens(text, |[_, _, token, _, _]| {
        let Token::Placeholder(name) = token else {
            return None;
        };
        context
            .parameters
            .get(
                name.strip_prefix('$')?
                    .parse::<usize>()
                    .ok()?
                    .checked_sub(1)?,
            )
            .cloned()
    })
}

/// A query that the user gives must be sound. One from the record may name what has since been dropped.
pub(super) async fn gather(viewpoint: &Viewpoint, request: &Request) -> Result<Vec<Asked>> {
    let mut all = Vec::new();
    if let Some(text) = &request.queries {
        let statements = parse(text).map_err(covey_sql::error::Error::unlocated)?;
        if statements.len() > MAX_QUERIES {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "the designer takes at most {MAX_QUERIES} queries"
            );
        }
        for statement in statements {
            if !matches!(*statement.kind, Kind::Query(..)) {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "the designer takes only queries, and not: {:.80}",
                    statement.text()
                );
            }
            all.push(
                Asked::new(viewpoint, statement.text().into(), 1, None)
                    .map_err(covey_sql::error::Error::unlocated)?,
            );
        }
        return Ok(all);
    }
    let recorded = viewpoint
        .engine
        .requests()
        .await?
        .into_iter()
        .map(|(_, request)| request);
    let recorded = recorded.filter(|request| {
        request.database == viewpoint.home.database && matches!(request.end, Some((_, true)))
    });
    let counts = recorded
        .filter_map(|request| Some((request.text, request.query?)))
        .counts();
    for ((text, context), count) in counts
        .into_iter()
        .sorted_by_key(|((text, _), count)| (Reverse(*count), text.clone()))
    {
        let asked = with_parameters(&text, &context)
            .and_then(|text| Asked::new(viewpoint, text, count, Some(&context.search_path)));
        all.extend(asked.ok().filter(|asked| !asked.tables.is_empty()));
        if all.len() == MAX_QUERIES {
            break;
        }
        tokio::task::yield_now().await;
    }
    Ok(all)
}
