//! A cursor, which moves over the rows of a query.
//!
//! A held cursor is read to its end when its transaction commits, and then needs no other node.

mod reader;

use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use covey_planner::bind::ResultColumn;
use covey_sql::ast::{Declare, Direction};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::datetime::now_micros;
use futures::StreamExt;
use tokio::sync::Mutex;

use self::reader::{Reader, Retention, forward_only};
use crate::rows::RowStream;

pub(crate) struct Cursor {
    pub(crate) text: Arc<str>,
    pub(crate) is_binary: bool,
    pub(crate) is_held: bool,
    pub(crate) scrolls: bool,
    pub(crate) declared_micros: i64,
    pub(crate) columns: Vec<ResultColumn>,
    /// How many cursors the session had declared before this one.
    pub(super) number: u64,
    state: Mutex<State>,
}

pub(crate) fn no_such_cursor(name: &str) -> Error {
    SqlState::INVALID_CURSOR_NAME.error(format!("cursor \"{name}\" does not exist"))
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
        let retention = if keeps_all {
            Retention::All
        } else if scrolls {
            Retention::Limited
        } else {
            Retention::Nothing
        };
        let state = State {
            reader: Reader::new(rows, retention, spill_folder),
            position: 0,
        };
        Self {
            text,
            is_binary: declare.is_binary,
            is_held: declare.is_held,
            scrolls,
            declared_micros: now_micros(),
            columns,
            number,
            state: Mutex::new(state),
        }
    }

    /// Gives the rows that a move in this direction passes over.
    pub(crate) async fn fetch(self: Arc<Self>, direction: Direction) -> Result<RowStream> {
        let mut state = self.state.lock().await;
        let row_count = state.seek(direction, self.scrolls).await?;
        let fetch = Fetch {
            cursor: self.clone(),
            remaining: row_count,
        };
        Ok(futures::stream::try_unfold(fetch, Fetch::next_batch).boxed())
    }

    /// Whether the cursor's query has run to its end.
    pub(crate) async fn has_all_rows(&self) -> bool {
        self.state.lock().await.reader.has_all_rows()
    }

    pub(crate) async fn read_to_end(&self) -> Result<()> {
        self.state.lock().await.reader.read_to_end().await?;
        Ok(())
    }
}

/// A `FETCH` that is under way. The cursor moves only as far as its rows are taken.
struct Fetch {
    cursor: Arc<Cursor>,
    /// How many more rows are wanted. The count is negative for a move backward.
    remaining: i64,
}

impl Fetch {
    async fn next_batch(mut self) -> Result<Option<(RecordBatch, Self)>> {
        if self.remaining == 0 {
            return Ok(None);
        }
        let Some(batch) = self.cursor.state.lock().await.step(self.remaining).await? else {
            return Ok(None);
        };
        self.remaining -= self.remaining.signum() * batch.num_rows() as i64;
        Ok(Some((batch, self)))
    }
}

struct State {
    reader: Reader,
    /// The row that the cursor is on, counted from 1. It is 0 before the first row, and may be one
    /// past the last.
    position: u64,
}

impl State {
    /// Goes to just before the first row that is wanted. Gives how many rows are wanted, as a
    /// negative count for a move backward.
    async fn seek(&mut self, direction: Direction, scrolls: bool) -> Result<i64> {
        let row = match direction {
            Direction::Each(count @ 1..) => return Ok(count),
            Direction::Each(count @ ..0) => {
                if !scrolls {
                    return Err(forward_only());
                }
                return Ok(count);
            }
            Direction::Each(0) => self.position,
            Direction::Relative(offset) => self.position.saturating_add_signed(offset),
            Direction::Absolute(row @ 0..) => row.unsigned_abs(),
            Direction::Absolute(from_end) => {
                let past_last = self.reader.read_to_end().await? + 1;
                past_last.saturating_add_signed(from_end)
            }
        };
        if !scrolls && row <= self.position && self.position > 0 {
            return Err(forward_only());
        }
        self.position = row.saturating_sub(1);
        Ok(if row > 0 { 1 } else { 0 })
    }

    /// Moves over as many of `count` rows as lie in one batch, and gives them. A negative count
    /// moves backward. Gives `None` if there are no more rows that way.
    async fn step(&mut self, count: i64) -> Result<Option<RecordBatch>> {
        if count > 0 {
            self.step_forward(count.unsigned_abs()).await
        } else {
            self.step_backward(count.unsigned_abs()).await
        }
    }

    async fn step_forward(&mut self, max_rows: u64) -> Result<Option<RecordBatch>> {
        let next_row = self.position.saturating_add(1);
        let Some(batch) = self.reader.batch_with(next_row).await? else {
            self.position = self.reader.read_up_to(next_row).await? + 1;
            return Ok(None);
        };
        let offset = next_row - batch.first_row;
        let length = max_rows.min(batch.rows.num_rows() as u64 - offset);
        self.position += length;
        Ok(Some(batch.rows.slice(offset as usize, length as usize)))
    }

    async fn step_backward(&mut self, max_rows: u64) -> Result<Option<RecordBatch>> {
        let next_row = self.position.saturating_sub(1);
        if next_row == 0 {
            self.position = 0;
            return Ok(None);
        }
        let Some(batch) = self.reader.batch_with(next_row).await? else {
            self.position = self.reader.read_up_to(next_row).await? + 1;
            return Ok(None);
        };
        let offset = next_row - batch.first_row;
        let length = max_rows.min(offset + 1);
        self.position -= length;
        // Rows without columns have no order, and Arrow cannot take from them.
        if batch.rows.num_columns() == 0 {
            return Ok(Some(batch.rows.slice(0, length as usize)));
        }
        let indices = UInt64Array::from_iter_values((0..length).map(|back| offset - back));
        Ok(Some(take_record_batch(&batch.rows, &indices)?))
    }
}
