//! `DECLARE`, `FETCH`, `MOVE` and `CLOSE`.

use std::sync::Arc;

use covey_planner::bind::ResultColumn;
use covey_sql::error::{Result, bail};
use covey_sql::syntax::{Declare, Fetch};
use covey_sql::types::Value;

use super::Session;
use crate::backend::{Cursor, no_such_cursor};
use crate::context::{Outcome, StatementContext, Tag};
use futures::TryStreamExt;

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
        if self.state.backend.cursors.lock().contains_key(name) {
            bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already exists");
        }
        let mut cx = StatementContext::new(self);
        let select = cx.bind(parameters, |binder| binder.select_statement(&declare.query))?;
        let rows = cx.runner()?.rows_when_asked(select.query);
        let spill_folder = &self.state.engine.spill_folder.path;
        let cursor = Cursor::new(
            declare,
            text.clone(),
            self.state.declared_count,
            select.columns,
            rows,
            spill_folder,
        );
        self.state.declared_count += 1;
        self.state
            .backend
            .cursors
            .lock()
            .insert(name.clone(), Arc::new(cursor));
        Ok(())
    }

    pub(super) async fn fetch(&mut self, fetch: &Fetch) -> Result<Outcome> {
        let cursor = self.cursor(&fetch.cursor)?;
        let rows = cursor.clone().fetch(fetch.direction).await?;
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
        let count = rows
            .try_fold(0, async |count, batch| Ok(count + batch.num_rows()))
            .await?;
        Ok(Outcome::Done(format!("MOVE {count}")))
    }

    /// Closes the cursors that end with the transaction, and reads the held ones to their ends.
    pub(super) async fn hold_cursors(&mut self) -> Result<()> {
        self.state
            .backend
            .cursors
            .lock()
            .retain(|_, cursor| cursor.is_held);
        let held: Vec<_> = self
            .state
            .backend
            .cursors
            .lock()
            .values()
            .cloned()
            .collect();
        for cursor in held {
            if !cursor.has_all_rows().await {
                self.state.enter_pool(false).await?;
                cursor.read_to_end().await?;
            }
        }
        Ok(())
    }

    fn cursor(&self, name: &str) -> Result<Arc<Cursor>> {
        self.state
            .backend
            .cursors
            .lock()
            .get(name)
            .cloned()
            .ok_or_else(|| no_such_cursor(name))
    }

    pub fn cursor_columns(&self, name: &str) -> Result<Vec<ResultColumn>> {
        Ok(self.cursor(name)?.columns.clone())
    }

    /// No name means all of them. Gives the command tag.
    pub fn close_cursor(&mut self, name: Option<&str>) -> Result<&'static str> {
        let Some(name) = name else {
            self.state.backend.cursors.lock().clear();
            return Ok("CLOSE CURSOR ALL");
        };
        self.state
            .backend
            .cursors
            .lock()
            .remove(name)
            .map(|_| "CLOSE CURSOR")
            .ok_or_else(|| no_such_cursor(name))
    }

    /// `count` is how many had been declared at the point to which the transaction goes back.
    pub(super) fn close_cursors_since(&mut self, count: u64) {
        self.state
            .backend
            .cursors
            .lock()
            .retain(|_, cursor| cursor.number < count);
    }

    pub(super) fn has_cursors(&self) -> bool {
        !self.state.backend.cursors.lock().is_empty()
    }
}
