//! Reads one chunk: tests its rows a column at a time, and decodes the other columns only for those that pass.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use covey_storage::container::{Block, ContainerReader, Dictionary, Selection};
use datafusion::physical_expr::PhysicalExpr;

use super::cutoff::Cutoff;
use super::range::Range;
use super::{Order, Scan, Test};
use crate::operators::bits::{narrowed, verdicts};
use crate::operators::key_filter::KeyFilter;
use crate::operators::{batch, truths};

/// A key filter is dropped if it passes more than this share, once it has seen enough rows.
const USELESS_SHARE: f64 = 0.7;
const TRIAL_ROWS: f64 = 60_000.0;

enum Check {
    Predicate(Arc<dyn PhysicalExpr>, SchemaRef),
    Range(Range),
    Keys(Arc<KeyFilter>),
}

struct Screen {
    test: Test,
    check: Check,
    rows_seen: f64,
    rows_passed: f64,
    seconds: f64,
}

impl Screen {
    fn new(test: Test, check: Check) -> Self {
        Self {
            test,
            check,
            rows_seen: 0.0,
            rows_passed: 0.0,
            seconds: 0.0,
        }
    }

    /// The time spent for each row dropped. Those that may fail stay last, in their order.
    fn rank(&self) -> f64 {
        if self.test.may_fail {
            f64::INFINITY
        } else {
            self.seconds / (self.rows_seen - self.rows_passed + 1.0)
        }
    }

    fn is_useless(&self) -> bool {
        matches!(self.check, Check::Keys(_))
            && self.rows_seen > TRIAL_ROWS
            && self.rows_passed > self.rows_seen * USELESS_SHARE
    }

    fn evaluate(&self, columns: Vec<ArrayRef>, row_count: usize) -> Result<BooleanBuffer> {
        match &self.check {
            Check::Keys(filter) => Ok(filter.test(&columns[0])),
            Check::Range(range) => Ok(range.test(&columns[0])),
            Check::Predicate(predicate, schema) => {
                let verdicts = predicate
                    .evaluate(&batch(schema, columns, row_count)?)?
                    .into_array(row_count)?;
                Ok(truths(verdicts.as_boolean()))
            }
        }
    }

    /// Tests each distinct value once. `None` if that fails, which a value of a dropped row may cause.
    fn evaluate_dictionary(
        &self,
        Dictionary { values, codes }: Dictionary,
    ) -> Option<BooleanBuffer> {
        // With one more, no code needs a check of its bounds.
        let passed: Vec<bool> = self
            .evaluate(vec![values.clone()], values.len())
            .ok()?
            .iter()
            .chain([false])
            .collect();
        let (passed, last) = (&passed[..], values.len());
        (codes.null_count() == 0).then(|| {
            verdicts(codes.values(), move |code| {
                passed[usize::from(code).min(last)]
            })
        })
    }
}

pub(super) struct Sieve {
    scan: Arc<Scan>,
    schema: SchemaRef,
    screens: Vec<Screen>,
    pub(super) cutoff: Option<Cutoff>,
}

impl Sieve {
    pub(super) fn new(scan: Arc<Scan>, predicates: &[Arc<dyn PhysicalExpr>]) -> Self {
        let screen = |(test, predicate): (&Test, &Arc<dyn PhysicalExpr>)| {
            let schema = Arc::new(scan.schema_of(test));
            let range = if let [only] = &schema.fields()[..] {
                Range::of(predicate, only.data_type())
            } else {
                None
            };
            Screen::new(
                test.clone(),
                range.map_or_else(|| Check::Predicate(predicate.clone(), schema), Check::Range),
            )
        };
        let screens = scan.tests.iter().zip(predicates).map(screen).collect();
        let cutoff = if let Order::Sifted(wanted) = scan.order {
            Some(Cutoff::new(wanted))
        } else {
            None
        };
        Self {
            schema: Arc::new(scan.output_schema()),
            scan,
            screens,
            cutoff,
        }
    }

    pub(super) fn add_key_filter(&mut self, column: usize, filter: Arc<KeyFilter>) {
        self.screens.insert(
            0,
            Screen::new(
                Test {
                    columns: vec![column],
                    may_fail: false,
                },
                Check::Keys(filter),
            ),
        );
    }

    /// Also gives the stored bytes that it read, from communal storage and from the depot.
    pub(super) async fn read(
        &mut self,
        container: &ContainerReader,
        chunk: usize,
    ) -> Result<(RecordBatch, [u64; 2])> {
        let row_count = container.chunks()[chunk].row_count;
        let mut reading = Reading {
            scan: &self.scan,
            container,
            chunk,
            row_count,
            blocks: vec![None; self.scan.columns.len()],
            bytes: [0, 0],
            whole: vec![None; self.scan.columns.len()],
            selection: container.visible(chunk).await?,
        };
        let place_of = |cutoff: &Cutoff| {
            self.scan
                .columns
                .iter()
                .position(|column| column.id == cutoff.wanted.column)
        };
        let mut cutoff = self
            .cutoff
            .as_mut()
            .and_then(|cutoff| Some((place_of(cutoff)?, cutoff)));
        // It soon drops nearly every row, which the tests then need not see.
        if let Some((place, cutoff)) = cutoff.as_ref().filter(|(_, cutoff)| cutoff.is_full()) {
            let passed = cutoff.are_in_time(&reading.whole(*place).await?)?;
            reading.keep(passed);
        }
        for screen in &mut self.screens {
            let (started, before) = (Instant::now(), reading.count());
            if before > 0 {
                reading.apply(screen).await?;
                screen.seconds += started.elapsed().as_secs_f64();
                screen.rows_seen += before as f64;
                screen.rows_passed += reading.count() as f64;
            }
        }
        self.screens.retain(|screen| !screen.is_useless());
        self.screens.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
        if let Some((place, cutoff)) = cutoff.take_if(|_| reading.count() > 0) {
            let passed = cutoff.sift(&reading.selected(place).await?)?;
            reading.narrow(passed);
        }
        if reading.count() == 0 {
            return Ok((RecordBatch::new_empty(self.schema.clone()), reading.bytes));
        }
        let mut columns = Vec::new();
        for column in 0..self.scan.output_count {
            columns.push(reading.selected(column).await?);
        }
        Ok((
            batch(&self.schema, columns, reading.count())?,
            reading.bytes,
        ))
    }
}

struct Reading<'a> {
    scan: &'a Scan,
    container: &'a ContainerReader,
    chunk: usize,
    row_count: usize,
    blocks: Vec<Option<Block>>,
    bytes: [u64; 2],
    /// The columns that have been decoded for all rows.
    whole: Vec<Option<ArrayRef>>,
    /// `None` while every row is in.
    selection: Option<Selection>,
}

impl Reading<'_> {
    fn count(&self) -> usize {
        self.selection
            .as_ref()
            .map_or(self.row_count, Selection::count)
    }

    async fn block(&mut self, place: usize) -> Result<Block> {
        if let Some(block) = &self.blocks[place] {
            return Ok(block.clone());
        }
        let column = &self.scan.columns[place];
        let block = self.container.block(self.chunk, column).await?;
        let [communal, depot] = self
            .container
            .stored_bytes(&block, self.chunk, column.id)
            .await?;
        self.bytes = [self.bytes[0] + communal, self.bytes[1] + depot];
        Ok(self.blocks[place].insert(block).clone())
    }

    async fn whole(&mut self, column: usize) -> Result<ArrayRef> {
        let array = match &self.whole[column] {
            Some(array) => array.clone(),
            None => self
                .block(column)
                .await?
                .decode(&self.scan.columns[column].sql_type.arrow(), None)?,
        };
        Ok(self.whole[column].insert(array).clone())
    }

    async fn selected(&mut self, column: usize) -> Result<ArrayRef> {
        Ok(match (&self.whole[column], &self.selection) {
            (Some(array), None) => array.clone(),
            (Some(array), Some(selection)) => selection.pick(array)?,
            (None, _) => self.block(column).await?.decode(
                &self.scan.columns[column].sql_type.arrow(),
                self.selection.as_ref(),
            )?,
        })
    }

    async fn apply(&mut self, screen: &Screen) -> Result<()> {
        let places = &screen.test.columns;
        if let Check::Range(range) = &screen.check
            && self.container.chunks()[self.chunk]
                .bounds
                .get(&self.scan.columns[places[0]].id)
                .is_some_and(|own| range.holds_all(own))
        {
            return Ok(());
        }
        let is_text = places
            .iter()
            .any(|&place| self.scan.columns[place].sql_type.is_text());
        if let [only] = places[..]
            && is_text
            && let Some(dictionary) = self
                .block(only)
                .await?
                .dictionary(&self.scan.columns[only].sql_type.arrow())?
            && let Some(passed) = screen.evaluate_dictionary(dictionary)
        {
            self.keep(passed);
            return Ok(());
        }

        let mut columns = Vec::new();
        if self
            .selection
            .as_ref()
            .is_none_or(|selection| selection.is_dense() && !is_text && !screen.test.may_fail)
        {
            for &place in places {
                columns.push(self.whole(place).await?);
            }
            self.keep(screen.evaluate(columns, self.row_count)?);
        } else {
            for &place in places {
                columns.push(self.selected(place).await?);
            }
            self.narrow(screen.evaluate(columns, self.count())?);
        }
        Ok(())
    }

    /// `passed` has a verdict for each row that is still in.
    fn narrow(&mut self, passed: BooleanBuffer) {
        let Some(selection) = &self.selection else {
            return self.keep(passed);
        };
        self.selection = Some(Selection::new(narrowed(selection.rows(), &passed)));
    }

    /// `passed` has a verdict for every row of the chunk.
    fn keep(&mut self, passed: BooleanBuffer) {
        let rows = self
            .selection
            .as_ref()
            .map_or(passed.clone(), |selection| selection.rows() & &passed);
        self.selection =
            Some(Selection::new(rows)).filter(|selection| selection.count() < self.row_count);
    }
}
