//! Cursors. A held one is read to its end when its transaction commits, and then needs no other node.

mod reader;

use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::syntax::{Declare, Direction};
use covey_sql::types::datetime::now_micros;
use futures::StreamExt;
use reader::{Reader, forward_only};

use crate::rows::RowStream;

pub(crate) struct Cursor {
    pub(crate) text: Arc<str>,
    pub(crate) is_binary: bool,
    pub(crate) is_held: bool,
    pub(crate) scrolls: bool,
    pub(crate) declared_micros: i64,
    /// How many the session had declared before it.
    pub(crate) number: u64,
    pub(crate) columns: Vec<ResultColumn>,
    state: tokio::sync::Mutex<State>,
}

struct State {
    reader: Reader,
    /// The row that it is on. 0 is before the first, and it may be one past the last.
    position: u64,
}

pub(crate) fn no_such_cursor(name: &str) -> Error {
    SqlState::INVALID_CURSOR_NAME.error(format!("cursor \"{name}\" does not exist"))
}

impl State {
    /// Moves over some of `count` rows, and gives them. `None` if there are no more that way.
    async fn step(&mut self, count: i64) -> Result<Option<RecordBatch>> {
        let next = self.position.saturating_add_signed(count.signum());
        let Some((first, batch)) = self.reader.batch_with(next).await? else {
            self.position = if next == 0 {
                0
            } else {
                self.reader.reach(next).await? + 1
            };
            return Ok(None);
        };
        let offset = next - first;
        let length = count.unsigned_abs().min(if count > 0 {
            batch.num_rows() as u64 - offset
        } else {
            offset + 1
        });
        self.position = self
            .position
            .saturating_add_signed(count.signum() * length.cast_signed());
        Ok(Some(match count {
            1.. => batch.slice(offset as usize, length as usize),
            _ if batch.num_columns() == 0 => batch.slice(0, length as usize),
            _ => take_record_batch(
                &batch,
                &UInt64Array::from_iter_values((0..length).map(|back| offset - back)),
            )?,
        }))
    }

    /// Goes to just before the first row that is wanted. Gives how many are.
    async fn aim(&mut self, direction: Direction, scrolls: bool) -> Result<i64> {
        let row = match direction {
            Direction::Each(count @ 1..) => return Ok(count),
            Direction::Each(count @ ..0) => {
                return if scrolls {
                    Ok(count)
                } else {
                    Err(forward_only())
                };
            }
            Direction::Each(0) => self.position,
            Direction::Relative(offset) => self.position.saturating_add_signed(offset),
            Direction::Absolute(row @ 0..) => row.unsigned_abs(),
            Direction::Absolute(from_end) => {
                (self.reader.reach(u64::MAX).await? + 1).saturating_add_signed(from_end)
            }
        };
        if !scrolls && row <= self.position && self.position > 0 {
            return Err(forward_only());
        }
        self.position = row.saturating_sub(1);
        Ok(i64::from(row > 0))
    }
}

impl Cursor {
    /// `number` counts the cursors that the session has declared before this one.
    pub(crate) fn new(
        declare: &Declare,
        text: Arc<str>,
        number: u64,
        columns: Vec<ResultColumn>,
        rows: RowStream,
        spill_folder: &Path,
    ) -> Self {
        let keeps_all = declare.is_held || declare.scrolls == Some(true);
        let scrolls = declare.scrolls.unwrap_or(true);
        let spills = scrolls || keeps_all;
        let reader = Reader::new(rows, spills.then_some(spill_folder), keeps_all);
        Self {
            text,
            is_binary: declare.is_binary,
            is_held: declare.is_held,
            scrolls,
            declared_micros: now_micros(),
            number,
            columns,
            state: State {
                reader,
                position: 0,
            }
            .into(),
        }
    }

    /// Gives the rows that a move in this direction passes over.
    pub(crate) async fn fetch(self: Arc<Self>, direction: Direction) -> Result<RowStream> {
        let count = self.state.lock().await.aim(direction, self.scrolls).await?;
        Ok(self.rows(count))
    }

    /// Whether its query has run to the end.
    pub(crate) async fn has_all_rows(&self) -> bool {
        self.state.lock().await.reader.has_all()
    }

    pub(crate) async fn read_to_end(&self) -> Result<()> {
        self.state.lock().await.reader.reach(u64::MAX).await?;
        Ok(())
    }

    fn rows(self: Arc<Self>, count: i64) -> RowStream {
        let step = |(cursor, left): (Arc<Self>, i64)| async move {
            let batch = if left == 0 {
                None
            } else {
                cursor.state.lock().await.step(left).await?
            };
            Ok(batch
                .map(|batch| (left - left.signum() * batch.num_rows() as i64, batch))
                .map(|(left, batch)| (batch, (cursor, left))))
        };
        futures::stream::try_unfold((self, count), step).boxed()
    }
}
