//! Foreign data: wrappers, servers, user mappings and foreign tables.

use super::Persistence;
use crate::ast::{CreateTable, Kind};
use crate::error::Result;
use crate::parser::Parser;
use crate::parser::tokens::unbuilt_statement;

impl Parser<'_> {
    pub(super) fn create_wrapper(&mut self) -> Result<()> {
        self.name()?;
        while self.wrapper_function()? {}
        self.generic_options()
    }

    pub(super) fn alter_wrapper(&mut self) -> Result<()> {
        let has_function = self.wrapper_function()?;
        while self.wrapper_function()? {}
        if !has_function || self.at("OPTIONS") {
            self.changed_generic_options()?;
        }
        Ok(())
    }

    /// Reads a wrapper's handler or validator, and says whether either came next.
    fn wrapper_function(&mut self) -> Result<bool> {
        if self.accept("HANDLER") || self.accept("VALIDATOR") {
            self.object_name()?;
            return Ok(true);
        }
        Ok(self.accept("NO HANDLER") || self.accept("NO VALIDATOR"))
    }

    pub(super) fn create_server(&mut self) -> Result<()> {
        self.accept("IF NOT EXISTS");
        self.name()?;
        self.clause("TYPE", Self::string)?;
        self.server_version()?;
        self.expect("FOREIGN DATA WRAPPER")?;
        self.name()?;
        self.generic_options()
    }

    pub(super) fn alter_server(&mut self) -> Result<()> {
        if !self.server_version()? || self.at("OPTIONS") {
            self.changed_generic_options()?;
        }
        Ok(())
    }

    /// Reads a server's version, and says whether it came next.
    fn server_version(&mut self) -> Result<bool> {
        Ok(self.accept("VERSION NULL") || self.clause("VERSION", Self::string)?.is_some())
    }

    /// Takes `USER MAPPING`, unless the statement is about a user whose name is `mapping`.
    pub(super) fn accept_user_mapping(&mut self) -> bool {
        self.peek_ahead(2).is_any(&["FOR", "IF"]) && self.accept("USER MAPPING")
    }

    pub(super) fn user_mapping_subject(&mut self) -> Result<()> {
        self.expect("FOR")?;
        if !self.accept("USER") {
            self.role_name()?;
        }
        self.expect("SERVER")?;
        self.name()?;
        Ok(())
    }

    pub(super) fn create_user_mapping(&mut self) -> Result<()> {
        self.accept("IF NOT EXISTS");
        self.user_mapping_subject()?;
        self.generic_options()
    }

    pub(super) fn create_foreign_table(&mut self) -> Result<()> {
        let name = self.new_relation(Persistence::Permanent)?;
        if self.accept("PARTITION OF") {
            self.partition_of()?;
        } else {
            self.table_elements(&mut CreateTable::named(name))?;
        }
        self.expect("SERVER")?;
        self.name()?;
        self.generic_options()
    }

    pub(in crate::parser) fn import_foreign_schema(&mut self) -> Result<Kind> {
        self.expect("IMPORT FOREIGN SCHEMA")?;
        self.name()?;
        if self.accept("LIMIT TO") || self.accept("EXCEPT") {
            self.parenthesized_list(Self::relation)?;
        }
        self.expect("FROM SERVER")?;
        self.name()?;
        self.expect("INTO")?;
        self.name()?;
        self.generic_options()?;
        unbuilt_statement("IMPORT FOREIGN SCHEMA")
    }
}
