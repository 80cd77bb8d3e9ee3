//! Runs the steps that come before a query's plan: subqueries, shared rows, system tables and recursions.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use covey_exec::functions::misc::{fail, not_yet_known};
use covey_exec::operators::used_bytes;
use covey_planner::optimize::{StepResults, wanted_rows};
use covey_planner::plan::expr::{null, step_of, visit_plan};
use covey_planner::plan::{Leaf, Query, Recursion, Source, Step, build, too_many_rows};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::SqlType;
use covey_storage::values::fingerprints;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::physical_plan::collect;
use datafusion::scalar::ScalarValue;

use super::{Explanation, Runner};

const MAX_RECURSION_BYTES: usize = 1 << 30;

impl Runner {
    pub(super) async fn run_steps(
        &self,
        query: &Query,
        explanation: Option<&mut Explanation>,
    ) -> Result<StepResults> {
        let (mut used, mut results) = (BTreeSet::new(), StepResults::default());
        if !query.steps.is_empty() {
            used = read_by(&query.plan);
        }
        // A step reads only those before it.
        for (position, step) in query.steps.iter().enumerate().rev() {
            if used.contains(&position) {
                used.extend(step.plans().into_iter().flat_map(read_by));
                used.extend(if let Step::Recursion(recursion) = step {
                    Some(recursion.working)
                } else {
                    None
                });
            }
        }
        self.run_each(query, &Vec::from_iter(used), &mut results, explanation)
            .await?;
        Ok(results)
    }

    async fn run_each(
        &self,
        query: &Query,
        mut positions: &[usize],
        results: &mut StepResults,
        mut explanation: Option<&mut Explanation>,
    ) -> Result<()> {
        while let Some(&position) = positions.split_off_first() {
            match &query.steps[position] {
                Step::Virtual(provider) => {
                    let rows = self.scan_virtual(provider.as_ref()).await?;
                    results.rows.insert(position, rows);
                }
                Step::Rows(plan) => {
                    let plans = query
                        .steps
                        .iter()
                        .flat_map(Step::plans)
                        .chain([&query.plan]);
                    let plan = &wanted_rows(
                        position,
                        plan,
                        plans.filter(|plan| read_by(plan).contains(&position)),
                    )?;
                    let rows = self
                        .rows_of_step(position, plan, results, explanation.as_deref_mut())
                        .await?;
                    results.rows.insert(position, rows);
                }
                &Step::Scalar(ref plan, sql_type) => {
                    let rows = self
                        .rows_of_step(position, plan, results, explanation.as_deref_mut())
                        .await;
                    let value = match rows.and_then(|rows| only_value(&rows, sql_type)) {
                        value
                            if explanation
                                .as_ref()
                                .is_some_and(|shown| !shown.options.analyze) =>
                        {
                            value.map(|_| not_yet_known(position, sql_type))?
                        }
                        Err(error) if error.is_node_loss => return Err(error),
                        // Like PostgreSQL, fail only if some row needs the value.
                        value => value.unwrap_or_else(|error| fail(&error, sql_type)),
                    };
                    results.values.insert(position, value);
                }
                Step::Working | Step::Recursion(_) => {
                    let ends = |(count, &later): (usize, &usize)| match &query.steps[later] {
                        Step::Recursion(recursion) if recursion.working == position => {
                            Some((count, later, recursion))
                        }
                        _ => None,
                    };
                    // If it is not there, these are the working rows of a recursion further out.
                    let Some((count, end, recursion)) = positions.iter().enumerate().find_map(ends)
                    else {
                        continue;
                    };
                    let inner = positions[..count].to_vec();
                    Box::pin(self.recurse(
                        query,
                        (end, recursion),
                        inner,
                        results,
                        explanation.as_deref_mut(),
                    ))
                    .await?;
                    positions = &positions[count + 1..];
                }
            }
        }
        Ok(())
    }

    async fn rows_of_step(
        &self,
        position: usize,
        plan: &LogicalPlan,
        results: &StepResults,
        explanation: Option<&mut Explanation>,
    ) -> Result<Vec<RecordBatch>> {
        match explanation {
            Some(explanation) => {
                self.explain_step(position, plan.clone(), results, explanation)
                    .await
            }
            None => self.all_rows(plan, results).await,
        }
    }

    /// `inner` are the steps that its recursive part needs.
    async fn recurse(
        &self,
        query: &Query,
        (
            position,
            Recursion {
                start,
                next,
                working,
                width,
            },
        ): (usize, &Recursion),
        mut inner: Vec<usize>,
        results: &mut StepResults,
        mut explanation: Option<&mut Explanation>,
    ) -> Result<()> {
        let (mut seen, mut bytes, mut all, kept_before) =
            (HashSet::new(), 0, Vec::new(), self.kept.size());
        let mut found = self
            .rows_of_step(position, start, results, explanation.as_deref_mut())
            .await?;
        for round in 1_u64.. {
            let new: Vec<_> = found
                .iter()
                .map(|rows| unseen(rows, *width, &mut seen))
                .collect::<Result<_>>()?;
            let new: Vec<_> = new.into_iter().filter(|rows| rows.num_rows() > 0).collect();
            bytes += new.iter().map(used_bytes).sum::<usize>();
            // The rest of what the rounds have made is gone.
            self.kept.resize(kept_before + bytes);
            if bytes + round as usize * 1024 > MAX_RECURSION_BYTES {
                let error = SqlState::PROGRAM_LIMIT_EXCEEDED
                    .error("a recursive query has made too many rows");
                return Err(error.with_hint(
                    "Make sure that it ends. UNION drops the rows that it has met before.",
                ));
            }
            all.extend(new.iter().cloned());
            if new.is_empty() && explanation.is_none() {
                break;
            } else if round.is_power_of_two()
                && let Some(wanted) = first_rows_wanted(query, position)
            {
                results.rows.insert(position, all.clone());
                if self
                    .all_rows(&query.plan, results)
                    .await?
                    .iter()
                    .map(RecordBatch::num_rows)
                    .sum::<usize>()
                    == wanted
                {
                    break;
                }
            }
            results.rows.insert(*working, new);
            self.run_each(query, &inner, results, explanation.as_deref_mut())
                .await?;
            found = self
                .rows_of_step(position, next, results, explanation.take())
                .await?;
            let mut changing = BTreeSet::from([*working]);
            inner.retain(|&step| {
                let plans = query.steps[step].plans();
                let is_nested = matches!(query.steps[step], Step::Working | Step::Recursion(_));
                (is_nested
                    || plans
                        .into_iter()
                        .any(|plan| !read_by(plan).is_disjoint(&changing)))
                    && changing.insert(step)
            });
            tokio::task::coop::consume_budget().await;
        }
        results.rows.insert(position, all);
        Ok(())
    }

    async fn scan_virtual(&self, provider: &dyn TableProvider) -> Result<Vec<RecordBatch>> {
        let mut state = self.engine.state.clone();
        state.config_mut().set_extension(Arc::new(self.clone()));
        let plan = provider.scan(&state, None, &[], None).await?;
        Ok(collect(plan, state.task_ctx()).await?)
    }
}

fn only_value(rows: &[RecordBatch], sql_type: SqlType) -> Result<Expr> {
    let mut filled = rows.iter().filter(|batch| batch.num_rows() > 0);
    match (filled.next(), filled.next()) {
        (None, _) => Ok(null(&sql_type.arrow())),
        (Some(only), None) if only.num_rows() == 1 => {
            Ok(lit(ScalarValue::try_from_array(only.column(0), 0)?))
        }
        _ => Err(too_many_rows()),
    }
}

/// The steps whose results a plan uses.
pub(super) fn read_by(plan: &LogicalPlan) -> BTreeSet<usize> {
    let mut steps = BTreeSet::new();
    visit_plan(plan, |part| steps.extend(step_of(part)));
    _ = plan.apply(|node| {
        if let Some(Leaf {
            source: Source::Step(step),
            ..
        }) = Leaf::of(node)
        {
            steps.insert(*step);
        }
        Ok(TreeNodeRecursion::Continue)
    });
    steps
}

/// The first `width` columns of the rows whose keys, which follow those, are new.
fn unseen(
    rows: &RecordBatch,
    width: usize,
    seen: &mut HashSet<Option<u128>>,
) -> Result<RecordBatch> {
    let (values, keys) = (
        rows.project(&Vec::from_iter(0..width))?,
        &rows.columns()[width..],
    );
    if keys.is_empty() {
        return Ok(values);
    }
    let is_new: BooleanArray = fingerprints(keys, true)?
        .into_iter()
        .map(|key| Some(seen.insert(key)))
        .collect();
    filter_record_batch(&values, &is_new).map_err(Error::from)
}

/// The `LIMIT` of a query that only filters this step's rows. Like PostgreSQL's, it ends a recursion that has no end.
fn first_rows_wanted(query: &Query, step: usize) -> Option<usize> {
    let (mut plan, mut wanted) = (&query.plan, None);
    loop {
        plan = match plan {
            LogicalPlan::Limit(limit) if wanted.is_none() => {
                wanted = build::limits_of(limit).ok()?.1;
                &limit.input
            }
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => plan.inputs()[0],
            _ => {
                return wanted.filter(|_| {
                    Leaf::of(plan).is_some() && read_by(&query.plan).last() == Some(&step)
                });
            }
        };
    }
}
