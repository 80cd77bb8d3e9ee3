//! `CREATE ROLE`, `ALTER ROLE` and `REASSIGN OWNED`.

use std::mem::discriminant;

use itertools::Itertools;

use crate::ast::{Define, Kind, RoleName, RoleOption};
use crate::error::{Result, SqlState};
use crate::parser::Parser;
use crate::parser::secrets::malformed_options;
use crate::parser::tokens::unbuilt_statement;

impl Parser<'_> {
    /// Reads what follows `word`, which is `ROLE`, `USER` or `GROUP`.
    pub(super) fn create_role(&mut self, word: &str) -> Result<Define> {
        let role = self.role_name()?;
        self.accept("WITH");
        let mut options = Vec::new();
        while !self.at_end() {
            if !self.new_role_option(&mut options)? {
                self.role_option(&mut options)?;
            }
        }
        self.refuse_repeated(&options);
        options.insert(0, RoleOption::Login(word == "USER"));
        Ok(Define::CreateRole(role, options))
    }

    /// Reads what follows `word`, which is `ROLE`, `USER` or `GROUP`.
    pub(super) fn alter_role(&mut self, word: &str) -> Result<Kind> {
        if word != "GROUP" && self.accept("ALL") {
            self.role_setting()?;
            return unbuilt_statement("ALTER ROLE ALL");
        }
        let role = self.role_name()?;
        let options = if self.accept("RENAME TO") {
            vec![RoleOption::Rename(self.new_role_name()?)]
        } else if word == "GROUP" {
            let action = self.expect_any(&["ADD USER", "DROP USER"])?;
            self.list(Self::role_name)?;
            return unbuilt_statement(format_args!("ALTER GROUP ... {action}"));
        } else if self.at_any(&["IN DATABASE", "SET", "RESET"]) {
            vec![self.role_setting()?]
        } else {
            self.changed_role_options()?
        };
        Ok(Kind::Define(Define::AlterRole(role, options)))
    }

    fn new_role_name(&mut self) -> Result<String> {
        if let RoleName::Named(name) = self.role_name()? {
            return Ok(name);
        }
        self.refuse(
            SqlState::RESERVED_NAME.error("a role cannot have a reserved word as its name"),
        );
        Ok(String::new())
    }

    fn role_setting(&mut self) -> Result<RoleOption> {
        self.unbuilt_clause("ALTER ROLE", "IN DATABASE", Self::name)?;
        if self.accept("RESET") {
            return Ok(RoleOption::Setting(self.setting_or_all()?, None));
        }
        self.expect("SET")?;
        if self.transaction_setting()?.is_some() {
            self.unbuilt("ALTER ROLE ... SET TRANSACTION");
            return Ok(RoleOption::Setting(None, None));
        }
        let setting = self.setting()?;
        Ok(RoleOption::Setting(Some(setting.name), setting.value))
    }

    fn changed_role_options(&mut self) -> Result<Vec<RoleOption>> {
        self.accept("WITH");
        let mut options = Vec::new();
        while !self.at_end() {
            if self.accept("USER") {
                self.unbuilt("ALTER ROLE ... USER");
                self.list(Self::role_name)?;
            } else {
                self.role_option(&mut options)?;
            }
        }
        self.refuse_repeated(&options);
        Ok(options)
    }

    fn refuse_repeated(&mut self, options: &[RoleOption]) {
        let may_repeat = |option: &&RoleOption| matches!(option, RoleOption::Members { .. });
        let others = options.iter().filter(|option| !may_repeat(option));
        if !others.map(discriminant).all_unique() {
            self.refuse_as_malformed("conflicting or redundant options");
        }
    }

    /// Reads an option that only a new role may have, and says whether one came next.
    fn new_role_option(&mut self, options: &mut Vec<RoleOption>) -> Result<bool> {
        if self.accept_any(&["IN ROLE", "IN GROUP"]).is_some() {
            options.push(RoleOption::MemberOf(self.list(Self::role_name)?));
        } else if let Some(word) = self.accept_any(&["ROLE", "USER", "ADMIN"]) {
            options.push(RoleOption::Members {
                roles: self.list(Self::role_name)?,
                are_admins: word == "ADMIN",
            });
        } else if self.accept("SYSID") {
            // PostgreSQL ignores it too.
            self.integer()?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn role_option(&mut self, options: &mut Vec<RoleOption>) -> Result<()> {
        let option = if self.accept("PASSWORD NULL") {
            RoleOption::Password(None)
        } else if self
            .accept_any(&["PASSWORD", "ENCRYPTED PASSWORD", "IDENTIFIED BY"])
            .is_some()
        {
            RoleOption::Password(Some(self.string()?))
        } else if self.accept("UNENCRYPTED PASSWORD") {
            self.unbuilt("UNENCRYPTED PASSWORD");
            RoleOption::Password(Some(self.string()?))
        } else if self.accept("CONNECTION LIMIT") {
            RoleOption::ConnectionLimit(self.connection_limit()?)
        } else if self.accept("VALID UNTIL") {
            RoleOption::ValidUntil(self.string()?)
        } else if self.accept("RESOURCE POOL") {
            RoleOption::ResourcePool(self.pool_name()?)
        } else {
            return self.role_switch(options);
        };
        options.push(option);
        Ok(())
    }

    /// Reads an attribute that one word turns on, and the same word after `NO` turns off.
    fn role_switch(&mut self, options: &mut Vec<RoleOption>) -> Result<()> {
        let word = self.peek().name().unwrap_or_default();
        let is_on = !word.starts_with("no");
        match word.strip_prefix("no").unwrap_or(word) {
            "superuser" => options.push(RoleOption::Superuser(is_on)),
            "inherit" => options.push(RoleOption::Inherit(is_on)),
            "createrole" => options.push(RoleOption::CreateRole(is_on)),
            "createdb" => options.push(RoleOption::CreateDatabase(is_on)),
            "login" => options.push(RoleOption::Login(is_on)),
            "replication" if is_on => self.unbuilt("a role with REPLICATION"),
            "bypassrls" if is_on => self.unbuilt("a role with BYPASSRLS"),
            "replication" | "bypassrls" => {}
            _ => return Err(malformed_options()),
        }
        self.advance();
        Ok(())
    }

    /// A limit of -1 is none.
    fn connection_limit(&mut self) -> Result<Option<u32>> {
        let limit = self.signed_integer()?;
        if limit < -1 {
            let message = format!("invalid connection limit: {limit}");
            self.refuse(SqlState::INVALID_PARAMETER_VALUE.error(message));
        }
        Ok(limit.try_into().ok())
    }

    pub(in crate::parser) fn reassign(&mut self) -> Result<Kind> {
        self.expect("REASSIGN OWNED BY")?;
        let roles = self.list(Self::role_name)?;
        self.expect("TO")?;
        let new_owner = self.role_name()?;
        Ok(Kind::Define(Define::Reassign { roles, new_owner }))
    }
}
