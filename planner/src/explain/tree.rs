//! Builds the tree of a plan's operators, with their estimates and what was measured of them.

use std::time::Duration;

use covey_exec::operators::Plan;
use covey_exec::operators::stage::StageExec;
use covey_sql::error::{Error, Result};
use covey_sql::explain_options::ExplainOptions;

use super::Hidden;
use super::metrics::{Actual, Reads};
use super::operator::{Detail, Operator, producing_stage};
use super::sql::output_columns;
use crate::place::{Annotations, Executable, partition_count, row_width_bytes};

/// One operator of a described plan. All its counts are sums over the tasks of its stage.
pub struct PlanNode {
    pub(super) operator: Operator,
    pub(super) details: Vec<Detail>,
    /// An exchange has the stage whose rows it moves.
    pub(super) producer: Option<Producer>,
    pub(super) estimate: Option<Estimate>,
    pub(super) actual: Option<Actual>,
    /// This is the working time of the operator and of all those below it.
    pub(super) total_time: Duration,
    pub(super) containers_read: Option<Reads>,
    pub(super) bytes_read: Option<Reads>,
    pub(super) inputs: Vec<PlanNode>,
}

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub(super) rows: u64,
    pub(super) width_bytes: usize,
}

pub(super) struct Producer {
    pub(super) stage_number: usize,
    pub(super) tasks: Vec<Task>,
}

pub(super) struct Task {
    pub(super) node: String,
    pub(super) actual: Option<Actual>,
}

impl PlanNode {
    /// Describes a plan. If it has run, `measured` is the copy of it that has the metrics of all
    /// its tasks.
    pub fn of(
        executable: &Executable,
        measured: Option<&Plan>,
        options: &ExplainOptions,
        hidden: Hidden,
    ) -> Result<Self> {
        let builder = TreeBuilder {
            annotations: &executable.annotations,
            options,
            hidden,
        };
        let root = Position {
            plan: &executable.plan,
            measured,
            task_count: 1,
        };
        builder.subtree(root).map(|subtree| subtree.node)
    }
}

/// An operator of the plan, with its twin in the measured copy.
#[derive(Clone, Copy)]
struct Position<'p> {
    plan: &'p Plan,
    measured: Option<&'p Plan>,
    /// The operator's stage has this many tasks.
    task_count: usize,
}

impl Position<'_> {
    fn inputs(self) -> Vec<Self> {
        let task_count = match self.plan.downcast_ref::<StageExec>() {
            Some(exec) => exec.stage.nodes.len(),
            None => self.task_count,
        };
        let measured = self.measured.map(|plan| plan.children());
        let measured = measured.unwrap_or_default();
        let mut inputs = Vec::new();
        for (index, plan) in self.plan.children().into_iter().enumerate() {
            inputs.push(Self {
                plan,
                measured: measured.get(index).copied(),
                task_count,
            });
        }
        inputs
    }

    /// Skips down to the input of an operator that is not shown.
    fn only_input(self) -> Result<Self> {
        match self.inputs().as_slice() {
            [input] => Ok(*input),
            _ => Err(Error::bug(format_args!(
                "cannot explain {}",
                self.plan.name()
            ))),
        }
    }
}

/// A node, with its estimate even if that is not shown.
struct Subtree {
    node: PlanNode,
    estimated_rows: f64,
}

struct TreeBuilder<'a> {
    annotations: &'a Annotations,
    options: &'a ExplainOptions,
    hidden: Hidden,
}

impl TreeBuilder<'_> {
    /// Describes the first operator at or below `top` that is shown.
    #[recursive::recursive]
    fn subtree(&self, top: Position) -> Result<Subtree> {
        let mut position = top;
        let operator = loop {
            match Operator::of(position.plan, self.annotations, self.hidden) {
                Some(operator) => break operator,
                None => position = position.only_input()?,
            }
        };
        let mut inputs = Vec::new();
        let mut input_rows = 0.0;
        for input in position.inputs() {
            let subtree = self.subtree(input)?;
            input_rows += subtree.estimated_rows;
            inputs.push(subtree.node);
        }
        let estimated_rows = if matches!(operator, Operator::NoRows) {
            0.0
        } else {
            self.estimated_rows(position, input_rows).max(1.0)
        };

        let mut node = PlanNode {
            operator,
            details: Detail::all_of(position.plan, self.hidden),
            producer: producer_of(position),
            estimate: None,
            actual: None,
            total_time: inputs.iter().map(|input| input.total_time).sum(),
            containers_read: None,
            bytes_read: None,
            inputs,
        };
        // The output is what the next operator that is shown gets, after any projections between.
        if self.options.verbose && !top.plan.schema().fields().is_empty() {
            let columns = output_columns(top.plan, self.hidden);
            node.details.insert(0, Detail::Output(columns));
        }
        if self.options.costs && !self.hidden.statistics {
            node.estimate = Some(Estimate {
                rows: estimated_rows.round() as u64,
                width_bytes: row_width_bytes(top.plan),
            });
        }
        if let Some(measured) = position.measured {
            self.add_metrics(&mut node, measured);
        }
        Ok(Subtree {
            node,
            estimated_rows,
        })
    }

    fn estimated_rows(&self, position: Position, input_rows: f64) -> f64 {
        if let Some(rows) = self.annotations.estimated_rows(position.plan) {
            return rows;
        }
        match position.plan.fetch() {
            Some(fetch) => {
                let partitions = partition_count(position.plan) * position.task_count;
                input_rows.min(fetch as f64 * partitions as f64)
            }
            None => input_rows,
        }
    }

    fn add_metrics(&self, node: &mut PlanNode, measured: &Plan) {
        let mut actual = Actual::default();
        if let Some(producer) = &node.producer {
            let tasks = producer.tasks.iter().filter_map(|task| task.actual);
            actual.rows = tasks.map(|task| task.rows).sum();
        } else {
            actual = Actual::of_operator(measured);
        }
        node.actual = Some(actual);
        node.total_time += actual.time;

        if matches!(node.operator, Operator::Scan { .. }) && !self.hidden.statistics {
            node.containers_read = Some(Reads::of_containers(measured));
            if self.options.buffers {
                node.bytes_read = Some(Reads::of_bytes(measured));
            }
        }
    }
}

fn producer_of(exchange: Position) -> Option<Producer> {
    let exec = producing_stage(exchange.plan)?.downcast_ref::<StageExec>()?;
    let measured = exchange.measured.and_then(producing_stage);
    let mut tasks = Vec::new();
    for (index, node) in exec.stage.nodes.iter().enumerate() {
        tasks.push(Task {
            node: node.name.to_string(),
            actual: measured.map(|stage| Actual::of_task(stage, index)),
        });
    }
    Some(Producer {
        stage_number: exec.stage.id.number,
        tasks,
    })
}
