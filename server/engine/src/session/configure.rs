//! `SET`, `RESET` and `DISCARD`.

use covey_planner::settings::{self, RESOURCE_POOL, ROLE, SESSION_USER};
use covey_sql::error::{Result, bail};
use covey_sql::syntax::Discarded;

use super::Session;
use crate::backend::TransactionStatus;
use crate::context::StatementContext;
use crate::ddl::temporary::drop_temporary_relations;

/// Whether its value names something in the catalog, which may have just been made on another node.
pub(super) fn names_object(setting: &str) -> bool {
    names_user(setting) || RESOURCE_POOL.eq_ignore_ascii_case(setting)
}

fn names_user(setting: &str) -> bool {
    [ROLE, SESSION_USER]
        .iter()
        .any(|name| name.eq_ignore_ascii_case(setting))
}

impl Session {
    /// No value means the one that the session began with.
    pub(super) fn change_setting(
        &mut self,
        name: &str,
        value: Option<&str>,
        is_local: bool,
    ) -> Result<()> {
        let is_chosen_pool = value.is_some() && RESOURCE_POOL.eq_ignore_ascii_case(name);
        let value = match (value, self.state.initial_settings.show(name)) {
            (Some(value), _) => value.to_owned(),
            (None, Ok((_, initial))) => initial,
            (None, Err(_)) if name.contains('.') => String::new(),
            (None, Err(unknown)) => return Err(unknown),
        };
        let (has_snapshot, before) = (
            self.state.transaction().has_snapshot(),
            self.state.settings.clone(),
        );
        // A new default is for later transactions.
        self.state.settings.take_transaction_modes(&before)?;
        self.state.settings.set(name, &value)?;
        if has_snapshot {
            self.state.settings.check_late_change(&before)?;
        }
        if is_chosen_pool {
            self.state.chosen_pool()?;
        }
        let is_superuser = names_user(name)
            .then(|| self.state.rights().map(|rights| rights.is_superuser()))
            .transpose()?;
        is_superuser
            .into_iter()
            .for_each(|is_superuser| self.state.settings.note_superuser(is_superuser));
        if !is_local && !settings::is_transaction_mode(name) {
            let lasting = &mut self.state.transaction().settings_after;
            lasting.set(name, &value)?;
            is_superuser
                .into_iter()
                .for_each(|is_superuser| lasting.note_superuser(is_superuser));
        }
        Ok(())
    }

    /// Call it when a statement's rows have been sent, since they may have called `set_config`.
    pub fn end_statement(&mut self) -> Result<()> {
        let changes = std::mem::take(&mut *self.state.backend.setting_changes.lock());
        changes.iter().try_for_each(|(name, (value, is_local))| {
            self.change_setting(name, value.as_deref(), *is_local)
        })
    }

    /// All but those that say who the user is.
    pub(super) fn reset_settings(&mut self) -> Result<()> {
        let lasting = self.state.transaction().settings_after.clone();
        self.state.transaction().settings_after =
            self.state.initial_settings.with_user_of(&lasting);
        let reset = self
            .state
            .initial_settings
            .with_user_of(&self.state.settings);
        let before = std::mem::replace(&mut self.state.settings, reset);
        self.state.settings.take_transaction_modes(&before)
    }

    /// Gives the command tag.
    pub(super) fn discard(&mut self, discarded: Discarded) -> Result<String> {
        if discarded == Discarded::All {
            if self.transaction_status() != TransactionStatus::Idle {
                bail!(
                    ACTIVE_SQL_TRANSACTION,
                    "DISCARD ALL cannot run inside a transaction block"
                );
            }
            self.state.transaction().settings_after = self.state.initial_settings.clone();
            self.state.settings = self.state.initial_settings.clone();
            self.close_cursor(None)?;
            self.deallocate_named(None)?;
        }
        if matches!(discarded, Discarded::All | Discarded::Temp) {
            drop_temporary_relations(&mut StatementContext::new(self))?;
        }
        if matches!(discarded, Discarded::All | Discarded::Sequences) {
            self.state.draws.forget();
        }
        Ok(format!("DISCARD {discarded:?}").to_uppercase())
    }
}
