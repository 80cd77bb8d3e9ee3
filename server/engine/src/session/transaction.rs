//! The statements of transaction control: `BEGIN`, `COMMIT`, `ROLLBACK` and those for savepoints.

use covey_sql::ast::Control;
use covey_sql::error::{Error, Result, SqlState};

use super::Session;
use super::configure::Scope;
use crate::backend::TransactionStatus;

/// How a transaction ends.
#[derive(Clone, Copy)]
enum Ending {
    Commit,
    Rollback,
}

impl Ending {
    fn tag(self) -> &'static str {
        match self {
            Self::Commit => "COMMIT",
            Self::Rollback => "ROLLBACK",
        }
    }
}

impl Session {
    /// Whether the next statement is the first of an implicit transaction.
    pub(super) fn is_between_transactions(&self) -> bool {
        self.transaction_status() == TransactionStatus::Idle && self.state.statement_count() == 0
    }

    /// Runs a statement of transaction control, and gives its command tag.
    pub(super) async fn control(&mut self, control: &Control) -> Result<&'static str> {
        match control {
            Control::Begin { modes, tag } => {
                self.begin_block();
                self.set_modes(modes)?;
                Ok(tag)
            }
            Control::SetTransaction(modes) => {
                if !self.state.is_in_block() {
                    self.state.warn(only_in_block("SET TRANSACTION"));
                }
                self.set_modes(modes)?;
                Ok("SET")
            }
            Control::SetDefaults(modes) => {
                for (name, value) in modes {
                    self.change_setting(&format!("default_{name}"), Some(value), Scope::Session)?;
                }
                Ok("SET")
            }
            Control::End { commits, chains } => {
                let has_failed = self.transaction_status() == TransactionStatus::Failed;
                let ending = if *commits && !has_failed {
                    Ending::Commit
                } else {
                    Ending::Rollback
                };
                if *chains {
                    self.end_and_chain(ending).await?;
                } else {
                    self.end(ending).await?;
                }
                Ok(ending.tag())
            }
            Control::Savepoint(name) => {
                self.check_begun("SAVEPOINT")?;
                self.state.add_savepoint(name)?;
                Ok("SAVEPOINT")
            }
            Control::Release(name) => {
                self.check_begun("RELEASE SAVEPOINT")?;
                self.state.transaction().release_savepoint(name)?;
                Ok("RELEASE")
            }
            Control::RollBackTo(name) => {
                self.check_begun("ROLLBACK TO SAVEPOINT")?;
                self.state.roll_back_to(name)?;
                Ok("ROLLBACK")
            }
        }
    }

    fn begin_block(&mut self) {
        if self.transaction_status() == TransactionStatus::Open {
            let warning = SqlState::ACTIVE_SQL_TRANSACTION
                .error("there is already a transaction in progress");
            self.state.warn(warning);
        }
        self.state.transaction().begin_block();
    }

    /// Sets the transaction's modes, each of which is the name of a setting and its value.
    fn set_modes(&mut self, modes: &[(&str, &str)]) -> Result<()> {
        for (name, value) in modes {
            self.change_setting(name, Some(value), Scope::Transaction)?;
        }
        Ok(())
    }

    async fn end(&mut self, ending: Ending) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Idle {
            let warning =
                SqlState::NO_ACTIVE_SQL_TRANSACTION.error("there is no transaction in progress");
            self.state.warn(warning);
        }
        match ending {
            Ending::Commit => self.commit().await?,
            Ending::Rollback => self.state.roll_back(),
        }
        Ok(())
    }

    /// Ends the block, and begins another with the same modes.
    async fn end_and_chain(&mut self, ending: Ending) -> Result<()> {
        self.check_begun(&format!("{} AND CHAIN", ending.tag()))?;
        let ended_settings = self.state.settings.clone();
        self.end(ending).await?;
        self.state.transaction().begin_block();
        self.state.settings.take_transaction_modes(&ended_settings)
    }

    /// Fails unless a `BEGIN` opened the transaction. A batch of statements is not enough.
    fn check_begun(&self, command: &str) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Idle {
            return Err(only_in_block(command));
        }
        Ok(())
    }
}

fn only_in_block(command: &str) -> Error {
    SqlState::NO_ACTIVE_SQL_TRANSACTION
        .error(format!("{command} can only be used in transaction blocks"))
}
