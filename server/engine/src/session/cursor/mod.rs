//! Cursors. A held one is read to its end when its transaction commits, and then needs no other node.

mod reader;

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::syntax::{Declare, Direction, Fetch};
use covey_sql::types::Value;
use covey_sql::types::datetime::now_micros;
use futures::{StreamExt, TryStreamExt};
use reader::{Reader, forward_only};

use super::{Outcome, RowStream, Session, Tag, TransactionStatus};

pub(crate) struct Cursor {
    pub(crate) text: Arc<str>,
    pub(crate) is_binary: bool,
    pub(crate) is_held: bool,
    pub(crate) scrolls: bool,
    pub(crate) declared_micros: i64,
    /// How many the session had declared before it.
    number: u64,
    columns: Vec<ResultColumn>,
    state: tokio::sync::Mutex<State>,
}

struct State {
    reader: Reader,
    /// The row that it is on. 0 is before the first, and it may be one past the last.
    position: u64,
}

fn no_such_cursor(name: &str) -> Error {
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

impl Session {
    pub(super) fn declare(
        &mut self,
        declare: &Declare,
        text: &Arc<str>,
        parameters: &[Value],
    ) -> Result<()> {
        let &Declare {
            ref name,
            is_binary,
            scrolls,
            is_held,
            ref query,
        } = declare;
        if !is_held && self.transaction_status() == TransactionStatus::Idle && !self.is_in_batch {
            bail!(
                NO_ACTIVE_SQL_TRANSACTION,
                "DECLARE CURSOR can only be used in transaction blocks"
            );
        } else if self.backend.cursors.lock().contains_key(name) {
            bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already exists");
        }
        let select = self.bind(parameters, |binder| binder.select_statement(query))?;
        let (rows, keeps_all) = (
            self.runner()?.rows_when_asked(select.query),
            is_held || scrolls == Some(true),
        );
        let scrolls = scrolls.unwrap_or(true);
        let reader = Reader::new(
            rows,
            (scrolls || keeps_all).then_some(&self.engine.spill_folder.path),
            keeps_all,
        );
        let cursor = Cursor {
            text: text.clone(),
            is_binary,
            is_held,
            scrolls,
            declared_micros: now_micros(),
            number: self.declared_count,
            columns: select.columns,
            state: State {
                reader,
                position: 0,
            }
            .into(),
        };
        self.declared_count += 1;
        self.backend
            .cursors
            .lock()
            .insert(name.clone(), Arc::new(cursor));
        Ok(())
    }

    fn cursor(&self, name: &str) -> Result<Arc<Cursor>> {
        self.backend
            .cursors
            .lock()
            .get(name)
            .cloned()
            .ok_or_else(|| no_such_cursor(name))
    }

    pub fn cursor_columns(&self, name: &str) -> Result<Vec<ResultColumn>> {
        Ok(self.cursor(name)?.columns.clone())
    }

    pub(super) async fn fetch(&mut self, fetch: &Fetch) -> Result<Outcome> {
        let cursor = self.cursor(&fetch.cursor)?;
        let count = cursor
            .state
            .lock()
            .await
            .aim(fetch.direction, cursor.scrolls)
            .await?;
        let (columns, is_binary, rows) =
            (cursor.columns.clone(), cursor.is_binary, cursor.rows(count));
        if fetch.gives_rows {
            return Ok(Outcome::Rows {
                columns,
                rows,
                tag: Tag::Fetch { is_binary },
            });
        }
        let count = rows
            .try_fold(0, async |count, batch| Ok(count + batch.num_rows()))
            .await?;
        Ok(Outcome::Done(format!("MOVE {count}")))
    }

    /// No name means all of them. Gives the command tag.
    pub fn close_cursor(&mut self, name: Option<&str>) -> Result<&'static str> {
        let Some(name) = name else {
            self.backend.cursors.lock().clear();
            return Ok("CLOSE CURSOR ALL");
        };
        self.backend
            .cursors
            .lock()
            .remove(name)
            .map(|_| "CLOSE CURSOR")
            .ok_or_else(|| no_such_cursor(name))
    }

    /// `count` is how many had been declared at the point to which the transaction goes back.
    pub(super) fn close_cursors_since(&mut self, count: u64) {
        self.backend
            .cursors
            .lock()
            .retain(|_, cursor| cursor.number < count);
    }

    pub(super) fn has_cursors(&self) -> bool {
        !self.backend.cursors.lock().is_empty()
    }

    /// Only the held cursors are left.
    pub(super) async fn hold_cursors(&mut self) -> Result<()> {
        self.backend
            .cursors
            .lock()
            .retain(|_, cursor| cursor.is_held);
        let held: Vec<_> = self.backend.cursors.lock().values().cloned().collect();
        for cursor in held {
            let reader = &mut cursor.state.lock().await.reader;
            if !reader.has_all() {
                self.enter_pool(false).await?;
                reader.reach(u64::MAX).await?;
            }
        }
        Ok(())
    }
}
