//! Sums up one partition.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use covey_sql::error::Result;
use datafusion::common::utils::normalize_float_zero;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, AggregateOutputMode, aggregate_expressions,
};
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::TryStreamExt;
use itertools::Itertools;

use super::table::Table;
use crate::functions::sum::LANES;
use crate::operators::batch;
use crate::operators::spill::{Buckets, MAX_DEPTH, SpillFile, SpillFolder, spillable_memory};

/// A partial aggregate that has this many groups asks itself whether keeping them pays.
const CACHED_GROUPS: usize = if cfg!(test) { 64 } else { 1 << 17 };
/// If more of the rows begin a group, summing up is left to the final aggregate.
const USELESS_SHARE: f64 = 0.8;

type Exprs = Vec<Arc<dyn PhysicalExpr>>;

pub(super) struct Grouper {
    /// `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    model: Arc<AggregateExec>,
    keys: Exprs,
    calls: Vec<(Box<dyn GroupsAccumulator>, Exprs)>,
    is_merging: bool,
    /// If so, it may give a group more than once.
    is_partial: bool,
    /// Whether each row is passed on as a group of its own.
    has_given_up: bool,
    table: Table,
    /// Of those that the table's groups were made from.
    row_count: usize,
    memory: MemoryReservation,
    folder: Arc<SpillFolder>,
    /// The keys and states of the input's groups that did not fit.
    overflow: Option<Buckets>,
    /// How often the input has been dealt.
    depth: usize,
    /// Inputs that are still to come, each with its depth.
    pending: Vec<(usize, SpillFile)>,
    metrics: BaselineMetrics,
}

fn values(exprs: &Exprs, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    exprs
        .iter()
        .map(|expr| Ok(expr.evaluate(rows)?.into_array(rows.num_rows())?))
        .collect()
}

fn group_sizes(groups: &[usize], group_count: usize) -> ArrayRef {
    let mut lanes = vec![[0; LANES]; group_count];
    groups
        .iter()
        .enumerate()
        .for_each(|(row, &group)| lanes[group][row % LANES] += 1);
    Arc::new(Int64Array::from_iter_values(
        lanes.iter().map(|own| own.iter().sum()),
    ))
}

impl Grouper {
    pub(super) fn new(
        model: Arc<AggregateExec>,
        input: SendableRecordBatchStream,
        context: &TaskContext,
        metrics: BaselineMetrics,
    ) -> Result<Self> {
        let (keys, mode) = (model.group_expr().input_exprs(), model.mode());
        let accumulators: Vec<_> = model
            .aggr_expr()
            .iter()
            .map(|call| call.create_groups_accumulator())
            .try_collect()?;
        Ok(Self {
            input: Some(input),

            calls: accumulators
                .into_iter()
                .zip(aggregate_expressions(model.aggr_expr(), mode, keys.len())?)
                .collect(),
            keys,
            is_merging: mode.input_mode() == AggregateInputMode::Partial,
            is_partial: mode.output_mode() == AggregateOutputMode::Partial,
            has_given_up: false,
            table: Table::default(),
            row_count: 0,
            memory: spillable_memory("Group", context),
            folder: SpillFolder::of(context)?,
            overflow: None,
            depth: 0,
            pending: Vec::new(),
            metrics,
            model,
        })
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<RecordBatch>>> {
        let elapsed = self.metrics.elapsed_compute().clone();
        while let Some(input) = &mut self.input {
            let rows = input.try_next().await?;
            let _timer = elapsed.timer();
            let batches = match rows {
                Some(rows) => self.add(&rows)?,
                None => self.end_input()?,
            };
            if !batches.is_empty() {
                self.metrics
                    .record_output(batches.iter().map(RecordBatch::num_rows).sum());
                return Ok(Some(batches));
            }
        }
        Ok(None)
    }

    /// Gives the groups that it will not keep.
    fn add(&mut self, rows: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let mut keys = values(&self.keys, rows)?
            .iter()
            .map(normalize_float_zero)
            .collect_vec();
        if self.has_given_up {
            self.memory.free();
            for (accumulator, args) in &self.calls {
                keys.extend(accumulator.convert_to_state(&values(args, rows)?, None)?);
            }
            return Ok(vec![batch(&self.model.schema(), keys, rows.num_rows())?]);
        }
        let (old_count, groups) = (self.table.group_count(), self.table.assign(&keys)?);
        let (group_count, mut bytes) = (self.table.group_count(), self.table.memory_bytes());
        let (has_few_groups, sizes) = (group_count * LANES * 4 <= groups.len(), OnceCell::new());
        for ((accumulator, args), call) in self.calls.iter_mut().zip(self.model.aggr_expr()) {
            let args = values(args, rows)?;
            let counts_rows = || call.fun().name() == "count" && args[0].logical_null_count() == 0;
            if self.is_merging {
                accumulator.merge_batch(&args, &groups, group_count)?;
            } else if has_few_groups && counts_rows() && !call.is_distinct() {
                // Each average has a count, and one pass serves them all.
                let sizes = sizes.get_or_init(|| [group_sizes(&groups, group_count)]);
                accumulator.merge_batch(sizes, &Vec::from_iter(0..group_count), group_count)?;
            } else {
                accumulator.update_batch(&args, &groups, None, group_count)?;
            }
            bytes += accumulator.size();
        }
        self.row_count += rows.num_rows();
        // Its parts are held twice as they grow, and as they are given out.
        let reserved = self.memory.try_resize(bytes + bytes / 2);
        if !self.is_partial {
            return match reserved {
                Err(refusal) if group_count == 1 || self.depth == MAX_DEPTH => Err(refusal.into()),
                Err(_) => self.spill().map(|()| Vec::new()),
                Ok(()) => Ok(Vec::new()),
            };
        }

        // If new groups come as fast as they have all along, the old ones are not being met again.
        let share = group_count as f64 / self.row_count as f64;
        let is_moving_on =
            (group_count - old_count) as f64 > rows.num_rows() as f64 * share * USELESS_SHARE;
        self.has_given_up = group_count >= CACHED_GROUPS && share > USELESS_SHARE;
        let is_spent = self.has_given_up || group_count >= CACHED_GROUPS && is_moving_on;
        if is_spent || reserved.is_err() {
            self.take_groups(true)
        } else {
            Ok(Vec::new())
        }
    }

    fn spill(&mut self) -> Result<()> {
        for groups in self.take_groups(true)? {
            let overflow = self
                .overflow
                .get_or_insert_with(|| Buckets::new(&self.folder, groups.schema_ref()));
            overflow.deal(&groups, &groups.columns()[..self.keys.len()])?;
        }
        self.memory.free();
        Ok(())
    }

    /// Gives the input's groups unless they have spilled, and goes on to the next file.
    fn end_input(&mut self) -> Result<Vec<RecordBatch>> {
        if self.overflow.is_some() {
            self.spill()?;
        }
        let files = self
            .overflow
            .take()
            .into_iter()
            .flat_map(|overflow| overflow.files);
        self.pending.extend(
            files
                .filter(|file| !file.is_empty())
                .map(|file| (self.depth + 1, file)),
        );
        self.input = None;
        if let Some((depth, file)) = self.pending.pop() {
            let key_count = self.keys.len();
            (self.input, self.depth, self.is_merging) = (Some(file.read()?), depth, true);
            self.keys = (0..key_count)
                .map(|place| Arc::new(Column::new("", place)) as _)
                .collect();
            let states =
                aggregate_expressions(self.model.aggr_expr(), &AggregateMode::Final, key_count)?;
            self.calls
                .iter_mut()
                .zip(states)
                .for_each(|((_, args), state)| *args = state);
        }
        self.take_groups(self.is_partial)
    }

    /// With the states of their calls, or else with their results.
    fn take_groups(&mut self, as_states: bool) -> Result<Vec<RecordBatch>> {
        if std::mem::take(&mut self.row_count) == 0 {
            return Ok(Vec::new());
        }
        let (portions, mut results, mut start) =
            (std::mem::take(&mut self.table).into_keys()?, Vec::new(), 0);
        for (accumulator, _) in &mut self.calls {
            match as_states {
                true => results.extend(accumulator.state(EmitTo::All)?),
                false => results.push(accumulator.evaluate(EmitTo::All)?),
            }
        }
        let schema = match portions.first().filter(|_| as_states && !self.is_partial) {
            Some(keys) => nameless_schema(keys.iter().chain(&results)),
            None => self.model.schema(),
        };
        let with_results = |mut columns: Vec<ArrayRef>| {
            let row_count = columns[0].len();
            columns.extend(results.iter().map(|result| result.slice(start, row_count)));
            start += row_count;
            batch(&schema, columns, row_count)
        };
        portions.into_iter().map(with_results).collect()
    }
}

fn nameless_schema<'a>(columns: impl Iterator<Item = &'a ArrayRef>) -> SchemaRef {
    Arc::new(Schema::new(
        columns
            .map(|column| Field::new("", column.data_type().clone(), true))
            .collect_vec(),
    ))
}
