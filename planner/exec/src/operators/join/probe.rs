//! Probes a build table with the rows of one partition, a batch of pairs at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, make_comparator, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::not_distinct;
use arrow::compute::{SortOptions, take};
use arrow::datatypes::SchemaRef;
use covey_sql::error::{Error, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::{StreamExt, TryStreamExt, stream};

use super::build::BuildTable;
use super::index::{Candidates, Pairs};
use super::keys::JoinKeys;
use super::{BUILD, ColumnSource, Join, JoinedRows, PROBE, UnpairedRows};
use crate::operators::bits::mask_of_true;
use crate::operators::width::rows_per_batch;
use crate::operators::{BATCH_ROWS, batch};

pub(super) struct Prober {
    join: Arc<Join>,
    table: Arc<BuildTable>,
    /// The input is dropped once it has ended.
    input: Option<SendableRecordBatchStream>,
    /// This batch of the input may make more rows.
    current: Option<ProbeBatch>,
    /// This partition has yet to check these rows of the build side, to output them unpaired.
    unchecked_build_rows: Range<usize>,
    metrics: BaselineMetrics,
}

struct ProbeBatch {
    rows: RecordBatch,
    keys: JoinKeys,
    pending: Vec<Candidates>,
    /// At most so many pairs are filtered or output at a time.
    max_pairs: usize,
    /// There is a flag for each row if the join tracks the probe side's matches, and else none.
    has_matched: Vec<bool>,
}

impl Prober {
    pub(super) fn new(
        join: Arc<Join>,
        table: Arc<BuildTable>,
        input: SendableRecordBatchStream,
        metrics: BaselineMetrics,
    ) -> Self {
        let outputs_only_matches = matches!(
            join.unpaired_rows(PROBE),
            UnpairedRows::None | UnpairedRows::Matched
        );
        let can_skip_input = outputs_only_matches && table.index.is_empty();
        let mut prober = Self {
            join,
            table,
            input: Some(input),
            current: None,
            unchecked_build_rows: 0..0,
            metrics,
        };
        if can_skip_input {
            prober.end_input();
        }
        prober
    }

    pub(super) fn into_stream(self) -> JoinedRows {
        let batches = stream::try_unfold(self, |mut prober| async {
            let rows = prober.next().await?;
            Ok(rows.map(|rows| (rows, prober)))
        });
        batches.boxed()
    }

    /// The last partition to end knows all the matches, so it outputs the unpaired build rows.
    fn end_input(&mut self) {
        self.input = None;
        let is_last = self.table.prober_count.fetch_sub(1, Ordering::AcqRel) == 1;
        if is_last {
            self.unchecked_build_rows = 0..self.table.has_matched.len();
        }
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let elapsed = self.metrics.elapsed_compute().clone();
        loop {
            let output = if let Some(probe) = self.current.take() {
                // One batch can make many, and a cancel must get its turn.
                if !probe.pending.is_empty() {
                    tokio::task::yield_now().await;
                }
                let _timer = elapsed.timer();
                self.advance(probe)?
            } else if let Some(input) = &mut self.input {
                let Some(rows) = input.try_next().await? else {
                    self.end_input();
                    continue;
                };
                let _timer = elapsed.timer();
                let probe = self.look_up(rows)?;
                self.advance(probe)?
            } else if !self.unchecked_build_rows.is_empty() {
                let _timer = elapsed.timer();
                self.next_unpaired_build_rows()?
            } else {
                return Ok(None);
            };
            if let Some(rows) = output
                && rows.num_rows() > 0
            {
                self.metrics.record_output(rows.num_rows());
                return Ok(Some(rows));
            }
        }
    }

    fn look_up(&self, rows: RecordBatch) -> Result<ProbeBatch> {
        let keys = JoinKeys::evaluate(&self.join, PROBE, &rows)?;
        let has_matched = if self.join.tracks_matches(PROBE) {
            vec![false; rows.num_rows()]
        } else {
            Vec::new()
        };
        let filter = self.table.filter.as_ref();
        let pair_bytes = self.table.max_copied_bytes + self.join.copied_bytes(PROBE, &rows, filter);
        Ok(ProbeBatch {
            max_pairs: rows_per_batch(pair_bytes),
            pending: self.table.index.find_candidates(&keys.codes),
            rows,
            keys,
            has_matched,
        })
    }

    /// Gives the next rows that a probe batch makes, and keeps the batch if it may make more.
    fn advance(&mut self, mut probe: ProbeBatch) -> Result<Option<RecordBatch>> {
        if probe.pending.is_empty() {
            return self.unpaired_output(PROBE, &probe.rows, &probe.has_matched);
        }
        // Where one match settles a row, each tries only a few of its candidates at a time.
        let max_per_row = if self.needs_only_first_match() {
            (probe.max_pairs / probe.pending.len()).max(1)
        } else {
            probe.max_pairs
        };
        let index = &self.table.index;
        let mut pairs = index.take_pairs(
            &probe.keys.codes,
            &mut probe.pending,
            probe.max_pairs,
            max_per_row,
        );
        self.retain_equal_keys(&probe, &mut pairs)?;
        self.apply_filter(&probe, &mut pairs)?;
        self.record_matches(&mut probe, &pairs);

        let output = if self.join.outputs_pairs() {
            let columns = &self.join.output_columns;
            Some(self.paired_rows(&probe, pairs, columns, &self.join.schema)?)
        } else {
            self.skip_settled_candidates(&mut probe);
            None
        };
        self.current = Some(probe);
        Ok(output)
    }

    /// Says whether the join asks only if each probe row has a match.
    fn needs_only_first_match(&self) -> bool {
        !self.join.outputs_pairs() && self.join.tracks_matches(PROBE)
    }

    /// Drops the pairs whose codes are equal only because their hashes collide.
    fn retain_equal_keys(&self, probe: &ProbeBatch, pairs: &mut Pairs) -> Result<()> {
        for (build_keys, probe_keys) in self.table.hashed_keys.iter().zip(&probe.keys.hashed_keys) {
            // Taken before they are compared, many keys wait for memory at once.
            let build_keys = take(
                build_keys,
                &UInt32Array::from(pairs.build_rows.clone()),
                None,
            )?;
            let probe_keys = take(
                probe_keys,
                &UInt32Array::from(pairs.probe_rows.clone()),
                None,
            )?;
            let are_equal = are_same(&build_keys, &probe_keys)?;
            if are_equal.has_false() {
                pairs.retain(are_equal.values());
            }
        }
        Ok(())
    }

    fn apply_filter(&self, probe: &ProbeBatch, pairs: &mut Pairs) -> Result<()> {
        if let Some(filter) = &self.table.filter
            && pairs.count() > 0
        {
            let rows = self.paired_rows(probe, pairs.clone(), &filter.sources, &filter.schema)?;
            let results = filter
                .predicate
                .evaluate(&rows)?
                .into_array(rows.num_rows())?;
            pairs.retain(&mask_of_true(results.as_boolean()));
        }
        Ok(())
    }

    fn record_matches(&self, probe: &mut ProbeBatch, pairs: &Pairs) {
        let build_flags = &self.table.has_matched[..];
        if !build_flags.is_empty() {
            for &row in &pairs.build_rows {
                let flag = &build_flags[row as usize];
                // A needless write would take the line from the other cores' caches.
                if !flag.load(Ordering::Relaxed) {
                    flag.store(true, Ordering::Relaxed);
                }
            }
        }
        let probe_flags = &mut probe.has_matched[..];
        if !probe_flags.is_empty() {
            for &row in &pairs.probe_rows {
                probe_flags[row as usize] = true;
            }
        }
    }

    /// Drops the candidates that can tell a semi, anti or mark join nothing new.
    fn skip_settled_candidates(&self, probe: &mut ProbeBatch) {
        let pending = &mut probe.pending;
        if self.needs_only_first_match() {
            pending.retain(|candidates| !probe.has_matched[candidates.probe_row as usize]);
        } else if self.join.filter.is_none() && probe.keys.hashed_keys.is_empty() {
            // The build rows of one key all match in turn, so the last one speaks for the rest.
            let table = &self.table;
            let has_matched = |row: u32| table.has_matched[row as usize].load(Ordering::Relaxed);
            pending.retain(|candidates| {
                let last_row = table.index.last_build_row(candidates);
                !last_row.is_some_and(has_matched)
            });
        }
    }

    /// Makes a row of the given columns for each pair.
    fn paired_rows(
        &self,
        probe: &ProbeBatch,
        pairs: Pairs,
        sources: &[ColumnSource],
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let row_count = pairs.count();
        let sides = [
            SelectedRows::new(&self.table.rows, pairs.build_rows),
            SelectedRows::new(&probe.rows, pairs.probe_rows),
        ];
        let mut columns = Vec::with_capacity(sources.len());
        for &source in sources {
            let ColumnSource::Input { side, index } = source else {
                return Err(Error::bug("a pair of joined rows has no mark"));
            };
            columns.push(sides[side].column(index)?);
        }
        batch(schema, columns, row_count)
    }

    fn next_unpaired_build_rows(&mut self) -> Result<Option<RecordBatch>> {
        let start = self.unchecked_build_rows.start;
        let end = self.unchecked_build_rows.end.min(start + BATCH_ROWS);
        self.unchecked_build_rows.start = end;
        let has_matched: Vec<_> = self.table.has_matched[start..end]
            .iter()
            .map(|flag| flag.load(Ordering::Relaxed))
            .collect();
        let rows = self.table.rows.slice(start, end - start);
        self.unpaired_output(BUILD, &rows, &has_matched)
    }

    /// Gives those of one side's rows that the join outputs without a row of the other side.
    fn unpaired_output(
        &self,
        rows_side: usize,
        rows: &RecordBatch,
        has_matched: &[bool],
    ) -> Result<Option<RecordBatch>> {
        let indices = match self.join.unpaired_rows(rows_side) {
            UnpairedRows::None => return Ok(None),
            UnpairedRows::Matched => indices_of(has_matched, true),
            UnpairedRows::Unmatched => indices_of(has_matched, false),
            UnpairedRows::AllWithMark => (0..has_matched.len() as u32).collect(),
        };
        let row_count = indices.len();
        let selected = SelectedRows::new(rows, indices);
        let schema = &self.join.schema;
        let mut columns = Vec::with_capacity(schema.fields().len());
        for (&source, field) in self.join.output_columns.iter().zip(schema.fields()) {
            columns.push(match source {
                ColumnSource::Input { side, index } if side == rows_side => {
                    selected.column(index)?
                }
                ColumnSource::Input { .. } => new_null_array(field.data_type(), row_count),
                ColumnSource::Mark => Arc::new(BooleanArray::from(has_matched.to_vec())),
            });
        }
        Ok(Some(batch(schema, columns, row_count)?))
    }
}

/// A subquery is joined back to its outer rows by the very arrays and rows that it read.
fn are_same(left: &ArrayRef, right: &ArrayRef) -> Result<BooleanArray> {
    if !left.data_type().is_nested() {
        return Ok(not_distinct(left, right)?);
    }
    let compare = make_comparator(left, right, SortOptions::default())?;
    let flags = BooleanBuffer::collect_bool(left.len(), |row| compare(row, row).is_eq());
    Ok(BooleanArray::new(flags, None))
}

fn indices_of(flags: &[bool], wanted: bool) -> Vec<u32> {
    (0..)
        .zip(flags)
        .filter(|&(_, &flag)| flag == wanted)
        .map(|(index, _)| index)
        .collect()
}

/// Some rows of one side, whose columns are copied only when they are asked for.
struct SelectedRows<'a> {
    rows: &'a RecordBatch,
    /// There are no indices if all the rows are selected in order, which needs no copy.
    indices: Option<UInt32Array>,
}

impl<'a> SelectedRows<'a> {
    fn new(rows: &'a RecordBatch, indices: Vec<u32>) -> Self {
        let is_identity =
            indices.len() == rows.num_rows() && indices.iter().copied().eq(0..indices.len() as u32);
        Self {
            rows,
            indices: if is_identity {
                None
            } else {
                Some(indices.into())
            },
        }
    }

    fn column(&self, index: usize) -> Result<ArrayRef> {
        let column = self.rows.column(index);
        match &self.indices {
            Some(indices) => Ok(take(column, indices, None)?),
            None => Ok(column.clone()),
        }
    }
}
