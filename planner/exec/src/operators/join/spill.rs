//! A Grace hash join, for a build side that does not fit in memory.
//!
//! No partition waits for another. Each writes its probe rows to the buckets, and the last to
//! finish joins them all.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::keys::JoinKeys;
use super::{BUILD, Join, JoinedRows, Joiner, PROBE};
use crate::operators::spill::{Buckets, MAX_SPILL_DEPTH, SpillFile, SpillFolder};

pub(super) struct SpilledJoin {
    state: Mutex<State>,
}

struct State {
    build: Buckets,
    /// The probe side's buckets are made when its first rows come.
    probe: Option<Buckets>,
    /// So many partitions are still writing their probe rows.
    prober_count: usize,
}

/// The rows of one file can match only those of the other.
struct FilePair {
    build: SpillFile,
    probe: SpillFile,
}

impl SpilledJoin {
    /// Spills a build side, whose rows are `first` and then `rest`. Returns `None` if partitioning
    /// cannot make it any smaller.
    pub(super) async fn new(
        joiner: &Joiner,
        first: Vec<RecordBatch>,
        mut rest: SendableRecordBatchStream,
        prober_count: usize,
    ) -> Result<Option<Self>> {
        let folder = SpillFolder::from_context(&joiner.context)?;
        let mut build = Buckets::new(&folder, &rest.schema());
        for rows in first {
            write_rows(&joiner.join, BUILD, &rows, &mut build)?;
        }
        while let Some(rows) = rest.try_next().await? {
            write_rows(&joiner.join, BUILD, &rows, &mut build)?;
        }
        let used_file_count = build.files.iter().filter(|file| !file.is_empty()).count();
        if joiner.spill_depth >= MAX_SPILL_DEPTH || used_file_count <= 1 {
            return Ok(None);
        }
        let state = Mutex::new(State {
            build,
            probe: None,
            prober_count,
        });
        Ok(Some(Self { state }))
    }

    /// Spills one partition of the probe side. Only the last partition to do so outputs any rows.
    pub(super) async fn probe(
        &self,
        mut joiner: Joiner,
        mut input: SendableRecordBatchStream,
    ) -> Result<JoinedRows> {
        let schema = input.schema();
        while let Some(rows) = input.try_next().await? {
            self.write_probe_rows(&joiner.join, &schema, &rows)?;
        }
        let pairs = self.end_prober(&schema);
        joiner.spill_depth += 1;
        let join_pair = move |pair: FilePair| -> Result<JoinedRows> {
            let build = joiner.build(pair.build.read()?, 1);
            Ok(joiner.clone().probe(build, pair.probe.read()?))
        };
        Ok(stream::iter(pairs).map(join_pair).try_flatten().boxed())
    }

    fn write_probe_rows(&self, join: &Join, schema: &SchemaRef, rows: &RecordBatch) -> Result<()> {
        let mut state = self.state.lock();
        let State { build, probe, .. } = &mut *state;
        let buckets = probe.get_or_insert_with(|| build.with_same_hash(schema));
        write_rows(join, PROBE, rows, buckets)
    }

    /// Notes that a partition has written all its rows, and gives it the files if it is the last.
    fn end_prober(&self, probe_schema: &SchemaRef) -> Vec<FilePair> {
        let mut state = self.state.lock();
        state.prober_count -= 1;
        if state.prober_count > 0 {
            return Vec::new();
        }
        let probe = match state.probe.take() {
            Some(probe) => probe,
            None => state.build.with_same_hash(probe_schema),
        };
        std::mem::take(&mut state.build.files)
            .into_iter()
            .zip(probe.files)
            .map(|(build, probe)| FilePair { build, probe })
            .collect()
    }
}

fn write_rows(join: &Join, side: usize, rows: &RecordBatch, buckets: &mut Buckets) -> Result<()> {
    let mut codes = JoinKeys::evaluate(join, side, rows)?.codes;
    if codes.null_count() > 0 {
        // A row with no code matches nothing, so any file will do.
        let filled = codes.iter().map(|code| code.unwrap_or_else(rand::random));
        codes = Int64Array::from_iter_values(filled);
    }
    let codes: ArrayRef = Arc::new(codes);
    buckets.write(rows, &[codes])
}
