//! One partition of a join: it looks up its rows in the build side, a batch of pairs at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::not_distinct;
use arrow::compute::take;
use arrow::datatypes::FieldRef;
use covey_sql::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::TryStreamExt;

use super::build::{Built, Keys};
use super::index::{Pairs, Span};
use super::{Alone, BUILD, Join, PROBE, Place};
use crate::operators::{BATCH_ROWS, batch, truths};

pub(super) struct Prober {
    join: Arc<Join>,
    built: Arc<Built>,
    /// `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    probe: Option<Probe>,
    /// The build side's rows that this partition has yet to give alone.
    leftovers: Range<usize>,
    metrics: BaselineMetrics,
}

/// A batch that is being looked up.
struct Probe {
    rows: RecordBatch,
    keys: Keys,
    spans: Vec<Span>,
    /// For each row, if the join gives any of them alone.
    has_matched: Vec<bool>,
}

/// Some rows of one side.
struct Picked<'a> {
    rows: &'a RecordBatch,
    /// `None` for all of them, in order.
    places: Option<UInt32Array>,
}

impl<'a> Picked<'a> {
    fn new(rows: &'a RecordBatch, places: Vec<u32>) -> Self {
        let is_whole =
            places.len() == rows.num_rows() && places.iter().copied().eq(0..places.len() as u32);
        Self {
            rows,
            places: (!is_whole).then(|| places.into()),
        }
    }

    fn column(&self, place: usize) -> Result<ArrayRef> {
        let whole = self.rows.column(place);
        Ok(self
            .places
            .as_ref()
            .map_or_else(|| Ok(whole.clone()), |places| take(whole, places, None))?)
    }
}

fn keep(pairs: &mut Pairs, kept: &BooleanBuffer) {
    let ([found, sought], mut count) = (pairs, 0);
    for place in 0..found.len() {
        (found[count], sought[count]) = (found[place], sought[place]);
        count += usize::from(kept.value(place));
    }
    found.truncate(count);
    sought.truncate(count);
}

impl Prober {
    pub(super) fn new(
        join: Arc<Join>,
        built: Arc<Built>,
        input: SendableRecordBatchStream,
        metrics: BaselineMetrics,
    ) -> Self {
        let is_futile =
            built.index.is_empty() && matches!(join.alone(PROBE), Alone::None | Alone::Matched);
        let mut prober = Self {
            join,
            built,
            input: Some(input),
            probe: None,
            leftovers: 0..0,
            metrics,
        };
        if is_futile {
            prober.end_input();
        }
        prober
    }

    fn end_input(&mut self) {
        self.input = None;
        if self.built.prober_count.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.leftovers = 0..self.built.has_matched.len();
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let elapsed = self.metrics.elapsed_compute().clone();
        loop {
            let rows = if let Some(probe) = self.probe.take() {
                // One batch can make many, and a cancel must get its turn.
                if !probe.spans.is_empty() {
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
                self.advance(self.start(rows)?)?
            } else if !self.leftovers.is_empty() {
                let (_timer, start) = (elapsed.timer(), self.leftovers.start);
                self.leftovers.start = self.leftovers.end.min(start + BATCH_ROWS);
                let marks = &self.built.has_matched[start..self.leftovers.start];
                let marks: Vec<_> = marks
                    .iter()
                    .map(|mark| mark.load(Ordering::Relaxed))
                    .collect();
                self.alone(BUILD, &self.built.rows.slice(start, marks.len()), marks)?
            } else {
                return Ok(None);
            };
            if let Some(rows) = rows.filter(|rows| rows.num_rows() > 0) {
                self.metrics.record_output(rows.num_rows());
                return Ok(Some(rows));
            }
        }
    }

    fn start(&self, rows: RecordBatch) -> Result<Probe> {
        let keys = Keys::of(&self.join, PROBE, &rows)?;
        let has_matched = vec![
            false;
            if self.join.alone(PROBE) == Alone::None {
                0
            } else {
                rows.num_rows()
            }
        ];
        Ok(Probe {
            spans: self.built.index.spans(&keys.codes),
            rows,
            keys,
            has_matched,
        })
    }

    /// Gives the next rows that a batch makes, and keeps it if it may make more.
    fn advance(&mut self, mut probe: Probe) -> Result<Option<RecordBatch>> {
        if probe.spans.is_empty() {
            return self.alone(PROBE, &probe.rows, probe.has_matched);
        }
        let (join, built) = (&self.join, &self.built);
        // Where one match settles a row, each tries a few of its candidates at a time.
        let needs_one = !join.gives_pairs() && join.alone(PROBE) != Alone::None;
        let most = if needs_one {
            (BATCH_ROWS / probe.spans.len()).max(1)
        } else {
            BATCH_ROWS
        };
        let pairs = built.index.pair(&probe.keys.codes, &mut probe.spans, most);
        let pairs = self.matching(&probe, pairs)?;

        if !built.has_matched.is_empty() {
            let marks = pairs[BUILD]
                .iter()
                .map(|&row| &built.has_matched[row as usize]);
            // A write would take the line from the other cores' caches.
            marks
                .filter(|mark| !mark.load(Ordering::Relaxed))
                .for_each(|mark| mark.store(true, Ordering::Relaxed));
        }
        if !probe.has_matched.is_empty() {
            pairs[PROBE]
                .iter()
                .for_each(|&row| probe.has_matched[row as usize] = true);
        }
        if needs_one {
            probe
                .spans
                .retain(|span| !probe.has_matched[span.sought as usize]);
        } else if !join.gives_pairs() && join.test.is_none() && probe.keys.unproven.is_empty() {
            let is_marked = |row: u32| built.has_matched[row as usize].load(Ordering::Relaxed);
            probe
                .spans
                .retain(|span| !built.index.last_row(span).is_some_and(is_marked));
        }

        let rows = join.gives_pairs().then(|| {
            let count = pairs[BUILD].len();
            batch(
                &join.schema,
                self.columns(&probe, pairs, &join.output)?,
                count,
            )
        });
        self.probe = Some(probe);
        rows.transpose()
    }

    fn matching(&self, probe: &Probe, mut pairs: Pairs) -> Result<Pairs> {
        for (built, sought) in self.built.unproven_keys.iter().zip(&probe.keys.unproven) {
            // Taken first, many keys wait for memory at once.
            let taken = |keys: &ArrayRef, side: usize| {
                take(keys, &UInt32Array::from(pairs[side].clone()), None)
            };
            let are_equal = not_distinct(&taken(built, BUILD)?, &taken(sought, PROBE)?)?;
            if are_equal.has_false() {
                keep(&mut pairs, are_equal.values());
            }
        }
        let count = pairs[BUILD].len();
        if let Some((test, schema)) = self.join.test.as_ref().filter(|_| count > 0) {
            let rows = batch(
                schema,
                self.columns(probe, pairs.clone(), &self.join.layout.tested)?,
                count,
            )?;
            let verdicts = test.evaluate(&rows)?.into_array(count)?;
            keep(&mut pairs, &truths(verdicts.as_boolean()));
        }
        Ok(pairs)
    }

    fn columns(
        &self,
        probe: &Probe,
        [found, sought]: Pairs,
        places: &[Place],
    ) -> Result<Vec<ArrayRef>> {
        let sides = [
            Picked::new(&self.built.rows, found),
            Picked::new(&probe.rows, sought),
        ];
        places
            .iter()
            .map(|&(side, place)| sides[side].column(place))
            .collect()
    }

    /// Those of one side's rows that the join gives with no partner.
    fn alone(
        &self,
        side: usize,
        rows: &RecordBatch,
        has_matched: Vec<bool>,
    ) -> Result<Option<RecordBatch>> {
        let places_of = |wanted| {
            (0..)
                .zip(&has_matched)
                .filter(|(_, has)| **has == wanted)
                .map(|(row, _)| row)
                .collect()
        };
        let places: Vec<u32> = match self.join.alone(side) {
            Alone::None => return Ok(None),
            Alone::Matched => places_of(true),
            Alone::Unmatched => places_of(false),
            Alone::Marked => (0..has_matched.len() as u32).collect(),
        };
        let (count, picked) = (places.len(), Picked::new(rows, places));
        let column = |(&(own_side, place), field): (&Place, &FieldRef)| match own_side {
            _ if own_side == side => picked.column(place),
            BUILD | PROBE => Ok(new_null_array(field.data_type(), count)),
            _ => Ok(Arc::new(BooleanArray::from(has_matched.clone())) as ArrayRef),
        };
        let columns = self
            .join
            .output
            .iter()
            .zip(self.join.schema.fields())
            .map(column)
            .collect::<Result<_>>()?;
        batch(&self.join.schema, columns, count).map(Some)
    }
}
