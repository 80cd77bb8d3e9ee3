//! A join whose build side does not fit in memory.
//!
//! No partition waits for another. Each deals its rows, and the last to finish joins them all.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch};
use covey_sql::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::build::{Keys, hold};
use super::{BUILD, Join, PROBE, Work};
use crate::operators::spill::{Buckets, MAX_DEPTH, SpillFile, SpillFolder};

struct Dealing {
    build: Buckets,
    probe: Option<Buckets>,
    /// The partitions that are still dealing their rows.
    prober_count: usize,
}

pub(super) struct Overflow(Mutex<Dealing>);

fn deal(join: &Join, side: usize, rows: &RecordBatch, buckets: &mut Buckets) -> Result<()> {
    let codes = Keys::of(join, side, rows)?.codes;
    // A row with no code matches nothing, so any file will do.
    let codes = match codes.null_count() {
        0 => codes,
        _ => {
            Int64Array::from_iter_values(codes.iter().map(|code| code.unwrap_or_else(rand::random)))
        }
    };
    buckets.deal(rows, &[Arc::new(codes) as ArrayRef])
}

impl Overflow {
    /// The build side is `first`, and then `rest`. `None` if dealing cannot part its rows.
    pub(super) async fn of(
        work: &Work,
        first: Vec<RecordBatch>,
        rest: SendableRecordBatchStream,
        prober_count: usize,
    ) -> Result<Option<Self>> {
        let mut build = Buckets::new(&SpillFolder::of(&work.context)?, &rest.schema());
        let mut all = stream::iter(first).map(Ok).chain(rest);
        while let Some(rows) = all.try_next().await? {
            deal(&work.join, BUILD, &rows, &mut build)?;
        }
        let is_parted = work.depth < MAX_DEPTH
            && build.files.iter().filter(|file| !file.is_empty()).count() > 1;
        Ok(is_parted.then(|| {
            Self(Mutex::new(Dealing {
                build,
                probe: None,
                prober_count,
            }))
        }))
    }

    pub(super) async fn joined(
        &self,
        work: Work,
        mut input: SendableRecordBatchStream,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let schema = input.schema();
        while let Some(rows) = input.try_next().await? {
            let Dealing { build, probe, .. } = &mut *self.0.lock();
            deal(
                &work.join,
                PROBE,
                &rows,
                probe.get_or_insert_with(|| build.alike(&schema)),
            )?;
        }
        let Dealing {
            build,
            probe,
            prober_count,
        } = &mut *self.0.lock();
        *prober_count -= 1;
        if *prober_count > 0 {
            return Ok(stream::empty().boxed());
        }
        let probe = probe.take().unwrap_or_else(|| build.alike(&schema));
        let (pairs, work) = (
            std::mem::take(&mut build.files)
                .into_iter()
                .zip(probe.files),
            Work {
                depth: work.depth + 1,
                ..work
            },
        );
        let join = move |(build, probe): (SpillFile, SpillFile)| -> Result<_> {
            Ok(work.clone().joined(
                hold(work.clone(), build.read()?, 1).boxed().shared(),
                probe.read()?,
            ))
        };
        Ok(stream::iter(pairs).map(join).try_flatten().boxed())
    }
}
