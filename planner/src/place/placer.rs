//! Walks a logical plan, and places the nodes that need no file of their own.

use arrow::array::RecordBatch;
use covey_exec::functions::{has_effect, needs_session};
use covey_exec::operators::series::SeriesExec;
use covey_exec::operators::{Plan, batch};
use covey_exec::peer::Peer;
use covey_sql::error::{Error, Result};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::physical_plan::union::UnionExec;
use uuid::Uuid;

use super::annotations::Annotations;
use super::distribution::{Distribution, Routing};
use super::operators::{Output, column_names, filter, one_partition, one_row, project, select};
use super::stored_order::RequiredOrdering;
use super::{Placement, Purpose};
use crate::plan::expr::{any_expression, any_part, unaliased, visit_plan};
use crate::plan::{
    ColumnSet, Estimator, Leaf, Series, Source, build, columns_read_by, merged_filters,
    with_columns_read_by,
};

/// Operators, and the distribution of their rows. Columns are found by name, not by their order.
#[derive(Clone)]
pub(super) struct Placed {
    pub(super) plan: Plan,
    pub(super) distribution: Distribution,
}

impl Placed {
    pub(super) fn at_initiator(plan: Plan) -> Self {
        Self {
            plan,
            distribution: Distribution::Initiator,
        }
    }

    /// Drops the columns that are not needed, before rows are sent, sorted or kept.
    pub(super) fn trimmed(mut self, needed: &ColumnSet) -> Result<Self> {
        let mut names = column_names(&self.plan);
        names.retain(|name| needed.contains(name));
        self.plan = select(self.plan, &names)?;
        Ok(self)
    }
}

pub(super) struct Placer<'a> {
    pub(super) placement: &'a Placement<'a>,
    pub(super) root: &'a LogicalPlan,
    pub(super) estimator: Estimator,
    pub(super) query_id: Uuid,
    /// This counts the stages so far, without the initiator's own.
    pub(super) stage_count: usize,
    /// These nodes run the stages so far.
    pub(super) nodes: Vec<Peer>,
    pub(super) annotations: Annotations,
    /// Whether the plan needs the client's session. If so, only its scans leave the initiator.
    runs_at_initiator: bool,
}

impl<'a> Placer<'a> {
    pub(super) fn new(placement: &'a Placement<'a>, root: &'a LogicalPlan) -> Self {
        let mut runs_at_initiator = combines_effects(root);
        visit_plan(root, |part| runs_at_initiator |= needs_session(part));
        Self {
            placement,
            root,
            estimator: Estimator::of(root),
            query_id: Uuid::new_v4(),
            stage_count: 0,
            nodes: Vec::new(),
            annotations: Annotations::default(),
            runs_at_initiator,
        }
    }

    /// Places a node. The result has at least those of the node's columns that are needed.
    pub(super) fn place(&mut self, plan: &LogicalPlan, needed: &ColumnSet) -> Result<Placed> {
        self.place_node(plan, needed, None)
    }

    /// Places a plan that only filters and projects a table, and asks its scan for an ordering. The
    /// scan may be unable to give it.
    pub(super) fn place_in_order(
        &mut self,
        plan: &LogicalPlan,
        needed: &ColumnSet,
        ordering: Option<RequiredOrdering>,
    ) -> Result<Placed> {
        if ordering.is_none() || self.runs_at_initiator || has_effects(plan) {
            return self.place(plan, needed);
        }
        self.place_node(plan, needed, ordering)
    }

    /// Records an operator's estimated rows, if the plan is to be explained.
    pub(super) fn estimate(&mut self, operator: &Plan, rows: impl FnOnce(&Estimator) -> f64) {
        if self.placement.purpose != Purpose::Run {
            let rows = Estimator::clamped(rows(&self.estimator));
            self.annotations.set_estimated_rows(operator, rows);
        }
    }

    #[recursive::recursive]
    fn place_node(
        &mut self,
        plan: &LogicalPlan,
        needed: &ColumnSet,
        ordering: Option<RequiredOrdering>,
    ) -> Result<Placed> {
        let placed = match plan {
            LogicalPlan::EmptyRelation(_) => Placed::at_initiator(one_row()),
            LogicalPlan::Filter(filter) => {
                let (predicates, input) = merged_filters(filter);
                self.filter(input, predicates, needed, ordering)?
            }
            LogicalPlan::Projection(projection) => self.projection(projection, needed, ordering)?,
            LogicalPlan::Join(join) => self.join(join, needed)?,
            LogicalPlan::Aggregate(aggregate) => self.aggregate(plan, aggregate, needed)?,
            LogicalPlan::Window(window) => self.window(window, needed)?,
            LogicalPlan::Sort(sort) => self.sort(sort, None, needed)?,
            LogicalPlan::Limit(limit) => self.limit(limit, needed)?,
            LogicalPlan::Union(_) => self.union(plan, needed)?,
            _ if let Some(leaf) = Leaf::of(plan) => match &leaf.source {
                Source::Table(_) => self.filter(plan, Vec::new(), needed, ordering)?,
                Source::Rows(batches) => rows_in_memory(leaf, batches)?,
                Source::Step(_) => return Err(Error::bug("cannot place a step that has not run")),
            },
            _ if let Some(series) = Series::of(plan) => self.series(series, needed)?,
            _ => return Err(Error::bug(format_args!("cannot place {}", plan.display()))),
        };
        self.estimate(&placed.plan, |estimator| estimator.rows(plan));
        Ok(placed)
    }

    /// Places an input and filters it. The scan of a table applies the predicates itself.
    fn filter(
        &mut self,
        input: &LogicalPlan,
        predicates: Vec<Expr>,
        needed: &ColumnSet,
        ordering: Option<RequiredOrdering>,
    ) -> Result<Placed> {
        let Some((leaf, table)) = build::table_of(input) else {
            let mut placed = self.place(input, &with_columns_read_by(needed, &predicates))?;
            placed.plan = filter(placed.plan, predicates)?;
            return Ok(placed);
        };
        if !self.runs_at_initiator {
            return self.scan(leaf, table, predicates, needed, ordering);
        }
        let (in_session, in_scan): (Vec<_>, Vec<_>) = predicates
            .into_iter()
            .partition(|predicate| any_part(predicate, needs_session));
        let scanned_columns = with_columns_read_by(needed, &in_session);
        let scanned = self.scan(leaf, table, in_scan, &scanned_columns, None)?;
        let gathered = self.gather(scanned)?;
        Ok(Placed::at_initiator(filter(gathered.plan, in_session)?))
    }

    fn projection(
        &mut self,
        projection: &Projection,
        needed: &ColumnSet,
        ordering: Option<RequiredOrdering>,
    ) -> Result<Placed> {
        let mut outputs = Vec::new();
        for (expr, field) in projection.expr.iter().zip(projection.schema.fields()) {
            if needed.contains(field.name()) || has_effect(expr) {
                outputs.push(Output {
                    value: unaliased(expr).clone(),
                    name: field.name().clone(),
                });
            }
        }
        let values = || outputs.iter().map(|output| &output.value);
        let read = columns_read_by(values());
        let mut input = self.place_node(&projection.input, &read, ordering)?;
        if values().any(has_effect) {
            input = self.gather(input.trimmed(&read)?)?;
            input.plan = one_partition(input.plan);
        }
        let distribution = input.distribution.after_computing(values());
        Ok(Placed {
            distribution: distribution.after_projecting(&outputs),
            plan: project(input.plan, outputs)?,
        })
    }

    fn series(&mut self, series: &Series, needed: &ColumnSet) -> Result<Placed> {
        let input = self.place(&series.input, &with_columns_read_by(needed, &series.args))?;
        // The operator finds the generators' arguments in its input's last columns.
        let mut outputs = Vec::new();
        for name in column_names(&input.plan) {
            if needed.contains(&name) {
                outputs.push(Output::unchanged(&name));
            }
        }
        for (index, arg) in series.args.iter().enumerate() {
            outputs.push(Output {
                value: arg.clone(),
                name: index.to_string(),
            });
        }
        let names = series.values().map(|value| value.name().clone());
        let generators = series.generators.iter().copied().zip(names).collect();
        Ok(Placed {
            plan: SeriesExec::plan(generators, project(input.plan, outputs)?),
            distribution: input.distribution.after_computing(&series.args),
        })
    }

    fn union(&mut self, union: &LogicalPlan, needed: &ColumnSet) -> Result<Placed> {
        let mut branches = Vec::new();
        for input in union.inputs() {
            let mut branch = self.place(input, needed)?;
            let columns = build::names_of(union).filter(|name| needed.contains(*name));
            branch.plan = select(branch.plan, columns)?;
            branches.push(branch);
        }
        let is_on_team = branches
            .iter()
            .any(|branch| branch.distribution.is_on_team());
        let mut inputs = Vec::new();
        for branch in branches {
            if is_on_team {
                inputs.push(self.move_onto_team(branch)?);
            } else {
                inputs.push(self.gather(branch)?.plan);
            }
        }
        let distribution = if is_on_team {
            Distribution::Team(Routing::Arbitrary)
        } else {
            Distribution::Initiator
        };
        Ok(Placed {
            plan: UnionExec::try_new(inputs)?,
            distribution,
        })
    }
}

/// Tells whether rows that call the session go on to a join or a union. Their call would then end
/// up in a stage that is shipped, where it has no session.
fn combines_effects(plan: &LogicalPlan) -> bool {
    has_effects(plan)
        && build::any_node(plan, |node| {
            let inputs = node.inputs();
            inputs.len() > 1 && inputs.into_iter().any(has_effects)
        })
}

fn has_effects(plan: &LogicalPlan) -> bool {
    build::any_node(plan, |node| any_expression(node, has_effect))
}

fn rows_in_memory(leaf: &Leaf, batches: &[RecordBatch]) -> Result<Placed> {
    let schema = leaf.schema.inner();
    let mut renamed = Vec::new();
    for rows in batches {
        renamed.push(batch(schema, rows.columns().to_vec(), rows.num_rows())?);
    }
    let source = MemorySourceConfig::try_new_exec(&[renamed], schema.clone(), None)?;
    Ok(Placed::at_initiator(source))
}
