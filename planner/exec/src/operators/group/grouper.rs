//! Aggregates the rows of one partition.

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
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, AggregateOutputMode, aggregate_expressions,
};
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::TryStreamExt;
use itertools::Itertools;

use super::table::GroupTable;
use crate::functions::aggregate::sum::LANES;
use crate::operators::batch;
use crate::operators::spill::{Buckets, MAX_SPILL_DEPTH, SpillFile, SpillFolder, spillable_memory};

/// A partial aggregate that has this many groups asks itself whether keeping them pays.
const MAX_CACHED_GROUPS: usize = if cfg!(test) { 64 } else { 1 << 17 };
/// If a greater share of the rows begin a group, aggregation is left to the final aggregate.
const MAX_NEW_GROUP_SHARE: f64 = 0.8;

type Exprs = Vec<Arc<dyn PhysicalExpr>>;

pub(super) struct Grouper {
    /// The input is first the operator's own, then each spilled file, and `None` after the last.
    input: Option<SendableRecordBatchStream>,
    model: Arc<AggregateExec>,
    keys: Exprs,
    calls: Vec<Call>,
    /// Whether the input has the states of accumulators, and not their arguments.
    is_merging: bool,
    /// Whether the output has states, in which case it may have a group more than once.
    is_partial: bool,
    /// Whether each row is passed on as a group of its own, since aggregation has not paid.
    is_bypassed: bool,
    table: GroupTable,
    /// How many input rows have gone into the table since it was last emptied.
    row_count: usize,
    memory: MemoryReservation,
    folder: Arc<SpillFolder>,
    /// The keys and states of the current input's groups go here if they do not fit in memory.
    buckets: Option<Buckets>,
    /// How often the rows of the current input have been spilled.
    spill_depth: usize,
    pending_inputs: Vec<SpilledInput>,
    metrics: BaselineMetrics,
}

/// One call of an aggregate function.
struct Call {
    accumulator: Box<dyn GroupsAccumulator>,
    args: Exprs,
}

struct SpilledInput {
    file: SpillFile,
    spill_depth: usize,
}

/// The forms in which the calls of a group can be output.
#[derive(Clone, Copy, PartialEq)]
enum Output {
    States,
    Results,
}

impl Grouper {
    pub(super) fn new(
        model: Arc<AggregateExec>,
        input: SendableRecordBatchStream,
        context: &TaskContext,
        metrics: BaselineMetrics,
    ) -> Result<Self> {
        let keys = model.group_expr().input_exprs();
        let mode = model.mode();
        let args = aggregate_expressions(model.aggr_expr(), mode, keys.len())?;
        let mut calls = Vec::new();
        for (function, args) in model.aggr_expr().iter().zip(args) {
            let accumulator = function.create_groups_accumulator()?;
            calls.push(Call { accumulator, args });
        }
        Ok(Self {
            input: Some(input),
            keys,
            calls,
            is_merging: mode.input_mode() == AggregateInputMode::Partial,
            is_partial: mode.output_mode() == AggregateOutputMode::Partial,
            is_bypassed: false,
            table: GroupTable::default(),
            row_count: 0,
            memory: spillable_memory("Group", context),
            folder: SpillFolder::from_context(context)?,
            buckets: None,
            spill_depth: 0,
            pending_inputs: Vec::new(),
            metrics,
            model,
        })
    }

    /// Reads input until there are groups to output.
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
                let row_count = batches.iter().map(RecordBatch::num_rows).sum();
                self.metrics.record_output(row_count);
                return Ok(Some(batches));
            }
        }
        Ok(None)
    }

    /// Aggregates a batch, and gives the groups that a partial aggregate will not keep.
    fn add(&mut self, rows: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let keys = evaluate_expressions_to_arrays(&self.keys, rows)?
            .iter()
            .map(normalize_float_zero)
            .collect_vec();
        if self.is_bypassed {
            self.memory.free();
            return Ok(vec![self.rows_as_groups(keys, rows)?]);
        }
        let old_group_count = self.table.group_count();
        let groups = self.table.assign_groups(&keys)?;
        self.accumulate(rows, &groups)?;
        self.row_count += rows.num_rows();

        // Parts of the table and of the states are held twice as they grow, and as they are output.
        let bytes = self.memory_bytes();
        let reserved = self.memory.try_resize(bytes + bytes / 2);
        if self.is_partial {
            let new_group_count = self.table.group_count() - old_group_count;
            self.is_bypassed = self.should_bypass();
            let has_stale_groups = self.has_stale_groups(new_group_count, rows.num_rows());
            if self.is_bypassed || has_stale_groups || reserved.is_err() {
                return self.take_groups(Output::States);
            }
        } else if let Err(refusal) = reserved {
            if self.table.group_count() == 1 || self.spill_depth == MAX_SPILL_DEPTH {
                return Err(refusal.into());
            }
            self.spill()?;
        }
        Ok(Vec::new())
    }

    fn rows_as_groups(&self, keys: Vec<ArrayRef>, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = keys;
        for call in &self.calls {
            let args = evaluate_expressions_to_arrays(&call.args, rows)?;
            columns.extend(call.accumulator.convert_to_state(&args, None)?);
        }
        batch(&self.model.schema(), columns, rows.num_rows())
    }

    /// Feeds each row to the accumulators of its group.
    fn accumulate(&mut self, rows: &RecordBatch, groups: &[usize]) -> Result<()> {
        let group_count = self.table.group_count();
        let has_few_groups = group_count * LANES * 4 <= groups.len();
        let sizes = OnceCell::new();
        for (call, function) in self.calls.iter_mut().zip(self.model.aggr_expr()) {
            let args = evaluate_expressions_to_arrays(&call.args, rows)?;
            let accumulator = &mut call.accumulator;
            if self.is_merging {
                accumulator.merge_batch(&args, groups, group_count)?;
            } else if has_few_groups && counts_every_row(function, &args) {
                // Each average has a count, and one pass serves them all.
                let sizes = sizes.get_or_init(|| [group_sizes(groups, group_count)]);
                accumulator.merge_batch(sizes, &Vec::from_iter(0..group_count), group_count)?;
            } else {
                accumulator.update_batch(&args, groups, None, group_count)?;
            }
        }
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        let state_bytes: usize = self.calls.iter().map(|call| call.accumulator.size()).sum();
        self.table.memory_bytes() + state_bytes
    }

    fn has_large_table(&self) -> bool {
        self.table.group_count() >= MAX_CACHED_GROUPS
    }

    fn groups_per_row(&self) -> f64 {
        self.table.group_count() as f64 / self.row_count as f64
    }

    fn should_bypass(&self) -> bool {
        self.has_large_table() && self.groups_per_row() > MAX_NEW_GROUP_SHARE
    }

    /// If a batch brings new groups about as fast as they have come all along, the old ones are not
    /// being met again.
    fn has_stale_groups(&self, new_group_count: usize, batch_rows: usize) -> bool {
        let usual_count = batch_rows as f64 * self.groups_per_row();
        self.has_large_table() && new_group_count as f64 > usual_count * MAX_NEW_GROUP_SHARE
    }

    fn spill(&mut self) -> Result<()> {
        for groups in self.take_groups(Output::States)? {
            let buckets = self
                .buckets
                .get_or_insert_with(|| Buckets::new(&self.folder, groups.schema_ref()));
            buckets.write(&groups, &groups.columns()[..self.keys.len()])?;
        }
        self.memory.free();
        Ok(())
    }

    /// Gives the input's groups unless they have spilled, and goes on to the next spilled file.
    fn end_input(&mut self) -> Result<Vec<RecordBatch>> {
        if self.buckets.is_some() {
            self.spill()?;
        }
        if let Some(buckets) = self.buckets.take() {
            let spill_depth = self.spill_depth + 1;
            for file in buckets.files {
                if !file.is_empty() {
                    self.pending_inputs.push(SpilledInput { file, spill_depth });
                }
            }
        }
        self.input = None;
        if let Some(next) = self.pending_inputs.pop() {
            self.start_spilled_input(next)?;
        }
        if self.is_partial {
            self.take_groups(Output::States)
        } else {
            self.take_groups(Output::Results)
        }
    }

    /// A spilled file has the keys and then the states, as the input of a final aggregate does.
    fn start_spilled_input(&mut self, spilled: SpilledInput) -> Result<()> {
        self.input = Some(spilled.file.read()?);
        self.spill_depth = spilled.spill_depth;
        self.is_merging = true;
        for (index, key) in self.keys.iter_mut().enumerate() {
            *key = Arc::new(Column::new("", index));
        }
        let functions = self.model.aggr_expr();
        let states = aggregate_expressions(functions, &AggregateMode::Final, self.keys.len())?;
        for (call, state) in self.calls.iter_mut().zip(states) {
            call.args = state;
        }
        Ok(())
    }

    /// Empties the table and the accumulators, and gives their groups as rows.
    fn take_groups(&mut self, output: Output) -> Result<Vec<RecordBatch>> {
        if self.row_count == 0 {
            return Ok(Vec::new());
        }
        self.row_count = 0;
        let key_batches = std::mem::take(&mut self.table).into_keys()?;
        let mut values = Vec::new();
        for call in &mut self.calls {
            match output {
                Output::States => values.extend(call.accumulator.state(EmitTo::All)?),
                Output::Results => values.push(call.accumulator.evaluate(EmitTo::All)?),
            }
        }
        let is_spilling = output == Output::States && !self.is_partial;
        let schema = match key_batches.first() {
            Some(keys) if is_spilling => nameless_schema(keys.iter().chain(&values)),
            _ => self.model.schema(),
        };
        let mut batches = Vec::new();
        let mut start = 0;
        for mut columns in key_batches {
            let row_count = columns[0].len();
            columns.extend(values.iter().map(|column| column.slice(start, row_count)));
            batches.push(batch(&schema, columns, row_count)?);
            start += row_count;
        }
        Ok(batches)
    }
}

fn counts_every_row(function: &AggregateFunctionExpr, args: &[ArrayRef]) -> bool {
    function.fun().name() == "count" && args[0].logical_null_count() == 0 && !function.is_distinct()
}

/// Counts the rows of each group. Each group has several counters, so that neighbouring rows of one
/// group do not wait for each other's writes.
fn group_sizes(groups: &[usize], group_count: usize) -> ArrayRef {
    let mut counters = vec![[0; LANES]; group_count];
    for (row, &group) in groups.iter().enumerate() {
        counters[group][row % LANES] += 1;
    }
    let sizes = counters.iter().map(|lanes| lanes.iter().sum());
    Arc::new(Int64Array::from_iter_values(sizes))
}

fn nameless_schema<'a>(columns: impl Iterator<Item = &'a ArrayRef>) -> SchemaRef {
    let fields = columns.map(|column| Field::new("", column.data_type().clone(), true));
    Arc::new(Schema::new(fields.collect_vec()))
}
