//! What surrounds every statement: its snapshot, its slot in a pool, and another attempt if a node
//! is lost.

use covey_planner::place::check_safe;
use covey_sql::ast::{Control, CopyDirection, Kind, Statement};
use covey_sql::error::{Result, bail};
use covey_sql::types::Value;

use super::Session;
use super::statements::{needs_pool_slot, needs_snapshot};
use crate::backend::TransactionStatus;
use crate::context::{Outcome, Queue};
use crate::retries;

impl Session {
    /// Runs a statement in the open transaction, or in an implicit one.
    pub(super) async fn execute(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Outcome> {
        self.enter_transaction(statement).await?;
        self.state.transaction().count_statement();
        let call = self.resolve_execute(statement, parameters)?;
        let (statement, parameters) = match &call {
            Some(call) => (&call.statement, call.arguments.as_slice()),
            None => (statement, parameters),
        };
        self.note_query(statement, parameters);
        if needs_snapshot(statement) {
            self.execute_with_retries(statement, parameters).await
        } else {
            self.execute_once(statement, parameters).await
        }
    }

    /// Checks that the transaction can take a statement, and takes a snapshot if that needs one.
    pub(super) async fn enter_transaction(&mut self, statement: &Statement) -> Result<()> {
        self.check_runnable(statement)?;
        if needs_snapshot(statement) {
            self.state.take_snapshot().await?;
        }
        Ok(())
    }

    /// Checks that a statement may run. After an error in a transaction block, only one that ends
    /// the block or rolls back to a savepoint may.
    pub fn check_runnable(&self, statement: &Statement) -> Result<()> {
        let recovers = matches!(
            *statement.kind,
            Kind::Control(Control::End { .. } | Control::RollBackTo(_))
        );
        if self.transaction_status() == TransactionStatus::Failed && !recovers {
            bail!(
                IN_FAILED_SQL_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block"
            );
        }
        Ok(())
    }

    /// Runs a statement. If a node is lost meanwhile, this undoes what the statement has done, and
    /// runs it again on the other nodes, at the same snapshot.
    async fn execute_with_retries(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Outcome> {
        let before = self.state.work()?.savepoint();
        let notice_count = self.state.notice_count();
        let mut retry = retries::NODE_LOSS.start();
        loop {
            let error = match self.execute_once(statement, parameters).await {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            if !error.is_node_loss || !retry.has_attempts_left() {
                return Err(error.within(&statement.source));
            }
            tracing::debug!("running a statement again: {:?}", error.detail);
            retry.pause().await;
            self.state.truncate_notices(notice_count);
            self.state.work()?.roll_back_to(before.clone())?;
            self.state.settle_draws()?;
            // A node that is being drained says so in the log.
            self.state.engine.storage.log.latest().await?;
        }
    }

    async fn execute_once(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Outcome> {
        let is_load =
            matches!(&*statement.kind, Kind::Copy(copy) if copy.direction == CopyDirection::From);
        if statement.is_repeatable_write() || is_load {
            check_safe(&self.state.engine.cluster())?;
        }
        if needs_pool_slot(statement) {
            self.state.enter_pool(Queue::Session).await?;
        }
        self.dispatch(statement, parameters).await
    }
}
