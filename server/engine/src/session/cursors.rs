//! `DECLARE`, `FETCH`, `MOVE` and `CLOSE`.

use std::collections::BTreeMap;
use std::sync::Arc;

use covey_planner::bind::ResultColumn;
use covey_sql::ast::{Declare, Fetch};
use covey_sql::error::{Result, bail};
use covey_sql::types::Value;
use futures::TryStreamExt;
use parking_lot::MutexGuard;

use super::Session;
use crate::backend::{Cursor, no_such_cursor};
use crate::context::{Outcome, Queue, StatementContext, Tag};

impl Session {
    pub(super) fn declare(
        &mut self,
        declare: &Declare,
        text: &Arc<str>,
        parameters: &[Value],
    ) -> Result<()> {
        let name = &declare.name;
        if !declare.is_held && !self.state.is_in_block() {
            bail!(
                NO_ACTIVE_SQL_TRANSACTION,
                "DECLARE CURSOR can only be used in transaction blocks"
            );
        }
        if self.cursors().contains_key(name) {
            bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already exists");
        }
        let mut cx = StatementContext::new(self);
        let select = cx.bind(parameters, |binder| binder.select_statement(&declare.query))?;
        let rows = cx.runner()?.rows_when_asked(select.query);
        let number = self.state.next_cursor_number();
        let spill_folder = &self.state.engine.spill_folder.path;
        let cursor = Cursor::new(
            declare,
            text.clone(),
            number,
            select.columns,
            rows,
            spill_folder,
        );
        self.cursors().insert(name.clone(), Arc::new(cursor));
        Ok(())
    }

    /// Runs a `FETCH` or a `MOVE`.
    pub(super) async fn fetch(&mut self, fetch: &Fetch) -> Result<Outcome> {
        let cursor = self.cursor(&fetch.cursor)?;
        let mut rows = cursor.clone().fetch(fetch.direction).await?;
        if fetch.gives_rows {
            let tag = Tag::Fetch {
                is_binary: cursor.is_binary,
            };
            return Ok(Outcome::Rows {
                columns: cursor.columns.clone(),
                rows,
                tag,
            });
        }
        let mut row_count = 0;
        while let Some(batch) = rows.try_next().await? {
            row_count += batch.num_rows();
        }
        Ok(Outcome::Done(format!("MOVE {row_count}")))
    }

    /// Closes a cursor, or all of them if there is no name. Gives the command tag.
    pub fn close_cursor(&mut self, name: Option<&str>) -> Result<&'static str> {
        let Some(name) = name else {
            self.cursors().clear();
            return Ok("CLOSE CURSOR ALL");
        };
        if self.cursors().remove(name).is_none() {
            return Err(no_such_cursor(name));
        }
        Ok("CLOSE CURSOR")
    }

    /// Closes the cursors that end with the transaction, and reads the held ones to their ends.
    pub(super) async fn hold_cursors(&mut self) -> Result<()> {
        self.cursors().retain(|_, cursor| cursor.is_held);
        let held: Vec<_> = self.cursors().values().cloned().collect();
        for cursor in held {
            if !cursor.has_all_rows().await {
                self.state.enter_pool(Queue::Session).await?;
                cursor.read_to_end().await?;
            }
        }
        Ok(())
    }

    pub fn cursor_columns(&self, name: &str) -> Result<Vec<ResultColumn>> {
        Ok(self.cursor(name)?.columns.clone())
    }

    pub(super) fn has_cursors(&self) -> bool {
        !self.cursors().is_empty()
    }

    fn cursor(&self, name: &str) -> Result<Arc<Cursor>> {
        let cursor = self.cursors().get(name).cloned();
        cursor.ok_or_else(|| no_such_cursor(name))
    }

    fn cursors(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Cursor>>> {
        self.state.backend.cursors.lock()
    }
}
