//! Databases, schemas, tablespaces, and the settings of the whole cluster.

use super::alter::{RENAME, SET_OWNER};
use crate::ast::{Action, Define, Kind, NewName, Noun, ObjectName, RoleName};
use crate::error::{Error, Result};
use crate::lexer::TokenKind;
use crate::parser::Parser;
use crate::parser::tokens::unbuilt_statement;
use crate::types::encoding::is_utf8;

/// An option of `CREATE DATABASE` or `ALTER DATABASE`. No value means the default.
struct DatabaseOption {
    name: String,
    value: Option<String>,
}

fn lasting_name(name: ObjectName, if_not_exists: bool) -> NewName {
    NewName {
        name,
        is_temporary: false,
        if_not_exists,
    }
}

fn altered(noun: Noun, name: ObjectName, action: Action) -> Define {
    Define::Alter {
        noun,
        name,
        if_exists: false,
        actions: vec![action],
    }
}

impl Parser<'_> {
    /// Besides the owner, it takes any options that ask for what every database has.
    pub(super) fn create_database(&mut self) -> Result<Define> {
        let name = self.simple_name()?;
        let mut owner = None;
        for option in self.database_options()? {
            let Some(value) = option.value else { continue };
            let lowercase = value.to_lowercase();
            let is_met = match option.name.as_str() {
                "owner" => {
                    owner = Some(RoleName::Named(value));
                    true
                }
                "encoding" => is_utf8(&lowercase),
                "template" => lowercase == "template0" || lowercase == "template1",
                "locale" | "lc_collate" | "lc_ctype" => lowercase == "c" || lowercase == "posix",
                "locale_provider" => lowercase == "libc",
                _ => false,
            };
            if !is_met {
                self.unbuilt(format_args!(
                    "CREATE DATABASE with {} {lowercase}",
                    option.name
                ));
            }
        }
        Ok(Define::CreateDatabase(lasting_name(name, false), owner))
    }

    fn database_options(&mut self) -> Result<Vec<DatabaseOption>> {
        const KEYWORDS: [&str; 6] = [
            "CONNECTION LIMIT",
            "ENCODING",
            "LOCATION",
            "OWNER",
            "TABLESPACE",
            "TEMPLATE",
        ];
        self.accept("WITH");
        let mut options = Vec::new();
        while !self.at_end() {
            let name = match self.accept_any(&KEYWORDS) {
                Some(words) => words.to_lowercase(),
                None => self.identifier()?,
            };
            self.accept("=");
            let mut value = None;
            if !self.accept("DEFAULT") {
                value = Some(self.option_value()?);
            }
            options.push(DatabaseOption { name, value });
        }
        Ok(options)
    }

    pub(super) fn alter_database(&mut self) -> Result<Kind> {
        if self.accept("DEFAULT") {
            return self.cluster_parameters();
        }
        let name = self.simple_name()?;
        if let Some(action) = self.shared_action(&[RENAME, SET_OWNER])? {
            return Ok(Kind::Define(altered(Noun::Database, name, action)));
        }
        if self.accept("REFRESH COLLATION VERSION") {
            return unbuilt_statement("ALTER DATABASE ... REFRESH COLLATION VERSION");
        }
        if self.is_name_ahead(2) && self.accept("SET TABLESPACE") {
            self.name()?;
            return unbuilt_statement("ALTER DATABASE ... SET TABLESPACE");
        }
        let Some(verb) = self.accept_any(&["SET", "RESET"]) else {
            self.database_options()?;
            return unbuilt_statement("ALTER DATABASE ... WITH");
        };
        if verb == "RESET" {
            self.setting_or_all()?;
        } else if self.transaction_setting()?.is_none() {
            self.setting()?;
        }
        let refusal = Error::unsupported(format_args!("ALTER DATABASE ... {verb}"));
        Ok(Kind::Refused(refusal.with_hint("Use ALTER ROLE … SET.")))
    }

    /// Reads what follows Vertica's `ALTER DATABASE DEFAULT`.
    fn cluster_parameters(&mut self) -> Result<Kind> {
        let clears = self.expect_any(&["SET", "CLEAR"])? == "CLEAR";
        self.accept("PARAMETER");
        let parameters = self.list(|parser| {
            let name = parser.name()?;
            if clears {
                return Ok((name, None));
            }
            parser.expect_any(&["=", "TO"])?;
            let value = if parser.at_kind(TokenKind::String) {
                parser.string()?
            } else {
                parser.big_integer()?.to_string()
            };
            Ok((name, Some(value)))
        })?;
        Ok(Kind::SetParameters(parameters))
    }

    pub(super) fn alter_system(&mut self) -> Result<Kind> {
        if self.accept("SET") {
            let name = self.setting_name()?;
            self.setting_value(&name)?;
        } else if !self.accept("RESET ALL") {
            self.expect("RESET")?;
            self.setting_name()?;
        }
        unbuilt_statement("ALTER SYSTEM")
    }

    pub(super) fn create_schema(&mut self) -> Result<Define> {
        let if_not_exists = self.accept("IF NOT EXISTS");
        let mut name = None;
        if !self.at("AUTHORIZATION") {
            name = Some(self.simple_name()?);
        }
        let owner_start = self.offset();
        let owner = self.clause("AUTHORIZATION", Self::role_name)?;
        let name = name.unwrap_or_else(|| {
            let mut role = "";
            match &owner {
                Some(RoleName::Named(name)) => role = name,
                _ => self.unbuilt("a schema that is named for the current user"),
            }
            ObjectName::unqualified(role, self.span_from(owner_start))
        });
        while self.at_any(&["CREATE", "GRANT"]) {
            self.unbuilt("CREATE SCHEMA with statements in it");
            self.schema_element()?;
        }
        Ok(Define::CreateSchema(
            lasting_name(name, if_not_exists),
            owner,
        ))
    }

    fn schema_element(&mut self) -> Result<()> {
        const KINDS: [&str; 5] = ["TABLE", "INDEX", "SEQUENCE", "TRIGGER", "VIEW"];
        const MODIFIERS: [&str; 10] = [
            "OR",
            "REPLACE",
            "LOCAL",
            "GLOBAL",
            "TEMP",
            "TEMPORARY",
            "UNLOGGED",
            "UNIQUE",
            "CONSTRAINT",
            "RECURSIVE",
        ];
        if self.at("GRANT") {
            self.grant_or_revoke()?;
            return Ok(());
        }
        let mut length = 1;
        while self.peek_ahead(length).is_any(&MODIFIERS) {
            length += 1;
        }
        if !self.peek_ahead(length).is_any(&KINDS) {
            self.note_mismatch(length);
            return Err(self.syntax_error());
        }
        self.nested(Self::create)?;
        Ok(())
    }

    pub(super) fn alter_schema(&mut self) -> Result<Define> {
        let name = self.simple_name()?;
        let action = self.shared_action(&[RENAME, SET_OWNER])?;
        Ok(altered(
            Noun::Schema,
            name,
            action.ok_or_else(|| self.syntax_error())?,
        ))
    }

    pub(super) fn create_tablespace(&mut self) -> Result<()> {
        self.name()?;
        self.clause("OWNER", Self::role_name)?;
        self.expect("LOCATION")?;
        self.string()?;
        self.clause("WITH", Self::storage_parameters)?;
        Ok(())
    }

    pub(super) fn alter_tablespace(&mut self) -> Result<()> {
        self.expect_any(&["SET", "RESET"])?;
        self.storage_parameters()
    }
}
