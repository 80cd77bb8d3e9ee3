//! `SET`, `RESET` and `DISCARD`.

use covey_planner::settings::{self, RESOURCE_POOL, ROLE, SESSION_USER};
use covey_sql::ast::Discarded;
use covey_sql::error::{Result, bail};

use super::Session;
use crate::backend::TransactionStatus;
use crate::context::StatementContext;
use crate::ddl::temporary::drop_temporary_relations;

/// How long a change to a setting lasts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// The change ends with the transaction, as that of `SET LOCAL` does.
    Transaction,
    /// The change lasts if the transaction commits.
    Session,
}

impl Scope {
    pub(super) fn of(is_local: bool) -> Self {
        if is_local {
            Self::Transaction
        } else {
            Self::Session
        }
    }
}

impl Session {
    /// Changes a setting. No value means the one that the session began with.
    pub(super) fn change_setting(
        &mut self,
        name: &str,
        value: Option<&str>,
        scope: Scope,
    ) -> Result<()> {
        let chooses_pool = value.is_some() && names_pool(name);
        let value = match value {
            Some(value) => value.to_owned(),
            None => self.initial_value(name)?,
        };
        // The transaction must begin before the change, so that a rollback undoes it.
        let has_snapshot = self.state.transaction().has_snapshot();

        let settings = &mut self.state.settings;
        let before = settings.clone();
        // This pins the transaction's modes, since a new default is only for later transactions.
        settings.take_transaction_modes(&before)?;
        settings.set(name, &value)?;
        if has_snapshot {
            settings.check_late_change(&before)?;
        }
        if chooses_pool {
            self.state.chosen_pool()?;
        }
        let mut new_user_is_superuser = None;
        if names_user(name) {
            let is_superuser = self.state.rights()?.is_superuser();
            self.state.settings.note_superuser(is_superuser);
            new_user_is_superuser = Some(is_superuser);
        }

        if scope == Scope::Session && !settings::is_transaction_mode(name) {
            let lasting = self.state.transaction().lasting_settings();
            lasting.set(name, &value)?;
            if let Some(is_superuser) = new_user_is_superuser {
                lasting.note_superuser(is_superuser);
            }
        }
        Ok(())
    }

    /// Gives the value that the session began with. A custom setting, whose name has a dot, begins
    /// as the empty text.
    fn initial_value(&self, name: &str) -> Result<String> {
        match self.initial_settings.show(name) {
            Ok((_, value)) => Ok(value),
            Err(_) if name.contains('.') => Ok(String::new()),
            Err(unknown) => Err(unknown),
        }
    }

    /// Applies the changes of `set_config`. Call it when a statement's rows have been sent, since
    /// any of them may have called that function.
    pub fn end_statement(&mut self) -> Result<()> {
        let changes = std::mem::take(&mut *self.state.backend.setting_changes.lock());
        for (name, change) in changes {
            self.change_setting(&name, change.value.as_deref(), Scope::of(change.is_local))?;
        }
        Ok(())
    }

    /// Resets all settings but those that say who the user is, and the transaction's modes.
    pub(super) fn reset_settings(&mut self) -> Result<()> {
        let lasting = self.state.transaction().lasting_settings();
        *lasting = self.initial_settings.with_user_of(lasting);
        let reset = self.initial_settings.with_user_of(&self.state.settings);
        let before = std::mem::replace(&mut self.state.settings, reset);
        self.state.settings.take_transaction_modes(&before)
    }

    /// Runs a `DISCARD`, and gives its command tag.
    pub(super) fn discard(&mut self, discarded: Discarded) -> Result<String> {
        if discarded == Discarded::All {
            if self.transaction_status() != TransactionStatus::Idle {
                bail!(
                    ACTIVE_SQL_TRANSACTION,
                    "DISCARD ALL cannot run inside a transaction block"
                );
            }
            *self.state.transaction().lasting_settings() = self.initial_settings.clone();
            self.state.settings = self.initial_settings.clone();
            self.close_cursor(None)?;
            self.deallocate_named(None)?;
        }
        if matches!(discarded, Discarded::All | Discarded::Temp) {
            drop_temporary_relations(&mut StatementContext::new(self))?;
        }
        if matches!(discarded, Discarded::All | Discarded::Sequences) {
            self.state.forget_draws();
        }
        Ok(format!("DISCARD {discarded:?}").to_uppercase())
    }
}

/// Whether a setting's value names something in the catalog, which another node may have just made.
pub(super) fn names_object(setting: &str) -> bool {
    names_user(setting) || names_pool(setting)
}

pub(super) fn names_pool(setting: &str) -> bool {
    setting.eq_ignore_ascii_case(RESOURCE_POOL)
}

fn names_user(setting: &str) -> bool {
    setting.eq_ignore_ascii_case(ROLE) || setting.eq_ignore_ascii_case(SESSION_USER)
}
