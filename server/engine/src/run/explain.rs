//! Places a query's plans for `EXPLAIN`, and runs them if it is to analyse them.

use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use covey_planner::explain::{Hidden, PlanNode, Report, Subquery, VirtualScan};
use covey_planner::optimize::StepResults;
use covey_planner::place::Purpose;
use covey_planner::plan::Query;
use covey_planner::settings::Settings;
use covey_sql::error::Result;
use covey_sql::explain_options::ExplainOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion_distributed::{DistributedMetricsFormat, rewrite_distributed_plan_with_metrics};
use futures::TryStreamExt;

use super::{Runner, uses_values};

/// What an `EXPLAIN` has gathered from the steps that come before its query's plan.
pub(crate) struct Explanation {
    pub(super) options: ExplainOptions,
    pub(super) virtual_scans: Vec<VirtualScan>,
    subqueries: Vec<Subquery>,
    planning_time: Duration,
}

impl Runner {
    /// Explains a query whose binding began at `started`.
    pub(crate) async fn explain(
        &self,
        query: Query,
        options: ExplainOptions,
        settings: &Settings,
        started: Instant,
    ) -> Result<Report> {
        let mut explanation = Explanation {
            options,
            virtual_scans: Vec::new(),
            subqueries: Vec::new(),
            planning_time: started.elapsed(),
        };
        let results = self.run_steps(&query, Some(&mut explanation)).await?;
        let plan = self
            .scan_virtual_tables(query.plan, &query.steps, &results, Some(&mut explanation))
            .await?;
        let plan = self
            .describe(plan, &results, &mut explanation, None)
            .await?;
        Ok(Report {
            options,
            initiator: self.team.initiator.name.to_string(),
            virtual_scans: explanation.virtual_scans,
            subqueries: explanation.subqueries,
            plan,
            settings: settings.changed(),
            planning_time: explanation.planning_time,
            execution_time: started.elapsed().saturating_sub(explanation.planning_time),
        })
    }

    /// Adds a step's plan to the explanation. It gives the step's rows only if it has run the plan.
    pub(super) async fn explain_step(
        &self,
        position: usize,
        plan: LogicalPlan,
        results: &StepResults,
        explanation: &mut Explanation,
    ) -> Result<Vec<RecordBatch>> {
        let mut rows = Vec::new();
        let plan = self
            .describe(plan, results, explanation, Some(&mut rows))
            .await?;
        explanation.subqueries.push(Subquery {
            number: position,
            plan,
        });
        Ok(rows)
    }

    /// Describes one plan. To analyse the plan it runs it, and adds its rows to any `kept_rows`.
    async fn describe(
        &self,
        plan: LogicalPlan,
        results: &StepResults,
        explanation: &mut Explanation,
        mut kept_rows: Option<&mut Vec<RecordBatch>>,
    ) -> Result<PlanNode> {
        let options = explanation.options;
        // Without ANALYZE no subquery runs, so none has a value to give away.
        let has_values =
            self.secrets.has_sequence || (options.analyze && uses_values(&plan, results));
        let hidden = Hidden {
            constants: self.secrets.has_forbidden && has_values,
            statistics: self.secrets.has_forbidden,
        };
        let purpose = if options.analyze {
            Purpose::ExplainAnalyze
        } else {
            Purpose::Explain
        };
        let planning_started = Instant::now();
        let executable = self.place(plan, results, purpose)?;
        explanation.planning_time += planning_started.elapsed();
        if !options.analyze {
            return PlanNode::of(&executable, None, &options, hidden);
        }

        let mut rows = self.start(&executable, purpose).await?;
        while let Some(batch) = rows.try_next().await? {
            if let Some(kept_rows) = &mut kept_rows {
                kept_rows.push(self.keep(&batch)?);
            }
        }
        let format = DistributedMetricsFormat::PerTask;
        let measured =
            rewrite_distributed_plan_with_metrics(executable.plan.clone(), format).await?;
        PlanNode::of(&executable, Some(&measured), &options, hidden)
    }
}
