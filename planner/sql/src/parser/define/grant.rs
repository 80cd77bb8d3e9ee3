//! `GRANT`, `REVOKE` and default privileges.

use covey_storage::catalog::Privilege;

use crate::ast::{Define, Granted, Granting, Kind, Noun, ObjectName, RoleName};
use crate::error::Result;
use crate::parser::Parser;
use crate::parser::tokens::unbuilt_statement;
use crate::privileges::privilege_named;

/// The kinds of object that covey has no privileges on.
const UNBUILT: [&str; 14] = [
    "ALL FUNCTIONS IN SCHEMA",
    "ALL PROCEDURES IN SCHEMA",
    "ALL ROUTINES IN SCHEMA",
    "DOMAIN",
    "FOREIGN DATA WRAPPER",
    "FOREIGN SERVER",
    "FUNCTION",
    "LANGUAGE",
    "LARGE OBJECT",
    "PARAMETER",
    "PROCEDURE",
    "ROUTINE",
    "TABLESPACE",
    "TYPE",
];

impl Parser<'_> {
    pub(in crate::parser) fn grant_or_revoke(&mut self) -> Result<Kind> {
        let is_revoked = self.expect_any(&["GRANT", "REVOKE"])? == "REVOKE";
        let mut revoked_option = None;
        if is_revoked {
            revoked_option = self.accept_any(&["GRANT OPTION FOR", "ADMIN OPTION FOR"]);
        }
        let words = self.privilege_words()?;
        let is_of_roles = match revoked_option {
            Some(option) => option == "ADMIN OPTION FOR",
            None => !self.at("ON"),
        };
        let granted = if is_of_roles && !words.is_empty() {
            Granted::Roles(words)
        } else {
            self.expect("ON")?;
            self.granted_privileges(&words)?
        };
        self.expect(if is_revoked { "FROM" } else { "TO" })?;
        let grantees = self.list(if is_of_roles {
            Self::role_name
        } else {
            Self::grantee
        })?;
        let granted_option = if is_of_roles {
            "WITH ADMIN OPTION"
        } else {
            "WITH GRANT OPTION"
        };
        Ok(Kind::Define(Define::Grant(Granting {
            is_revoked,
            granted,
            grantees,
            has_option: revoked_option.is_some() || !is_revoked && self.accept(granted_option),
            grantor: self.clause("GRANTED BY", Self::role_name)?,
            cascades: is_revoked && self.cascades(),
        })))
    }

    /// Reads privileges or roles, which look alike. For `ALL` it gives none.
    fn privilege_words(&mut self) -> Result<Vec<String>> {
        if !self.accept("ALL") {
            return self.list(Self::privilege_word);
        }
        self.accept("PRIVILEGES");
        self.privilege_columns()?;
        Ok(Vec::new())
    }

    fn privilege_word(&mut self) -> Result<String> {
        if self.accept("ALTER SYSTEM") {
            return Ok("alter system".into());
        }
        let word = if self.at_any(&["SELECT", "REFERENCES", "CREATE"]) {
            self.take_text()
        } else {
            self.name()?
        };
        self.privilege_columns()?;
        Ok(word)
    }

    fn privilege_columns(&mut self) -> Result<()> {
        if !self.optional_columns()?.is_empty() {
            self.unbuilt_with_hint("a privilege on columns", "Grant it on a view of them.");
        }
        Ok(())
    }

    fn grantee(&mut self) -> Result<RoleName> {
        self.accept("GROUP");
        self.role_name()
    }

    /// Reads what follows `ON`.
    fn granted_privileges(&mut self, words: &[String]) -> Result<Granted> {
        // A table may be named `schema` or the like.
        let has_kind = !self.at_name() || !self.peek_ahead(1).is_any(&["TO", "FROM", ",", "."]);
        let in_schemas = self.accept_choice(&[
            ("ALL TABLES IN SCHEMA", Noun::Table),
            ("ALL SEQUENCES IN SCHEMA", Noun::Sequence),
        ]);
        let mut noun = in_schemas;
        if has_kind && noun.is_none() {
            noun = self.accept_choice(&[
                ("TABLE", Noun::Table),
                ("SEQUENCE", Noun::Sequence),
                ("DATABASE", Noun::Database),
                ("SCHEMA", Noun::Schema),
                ("RESOURCE POOL", Noun::Pool),
            ]);
        }
        let names = match noun {
            None if has_kind && let Some(kind) = self.accept_any(&UNBUILT) => {
                self.unbuilt(format_args!("a privilege ON {kind}"));
                self.list(|parser| parser.unbuilt_granted_object(kind))?;
                Vec::new()
            }
            None | Some(Noun::Table | Noun::Sequence) if in_schemas.is_none() => {
                self.list(Self::relation_name)?
            }
            Some(Noun::Pool) => self.list(|parser| {
                let span = parser.peek().span;
                Ok(ObjectName::unqualified(parser.pool_name()?, span))
            })?,
            _ => self.list(Self::simple_name)?,
        };
        Ok(Granted::Privileges {
            privileges: self.privileges_named(words),
            noun: noun.unwrap_or(Noun::Table),
            names,
            is_in_schemas: in_schemas.is_some(),
        })
    }

    fn privileges_named(&mut self, words: &[String]) -> Vec<Privilege> {
        let mut privileges = Vec::new();
        for word in words {
            match privilege_named(word) {
                Some(privilege) => privileges.push(privilege),
                None if word == "rule" => self.unbuilt("the privilege RULE"),
                None => self.refuse_as_malformed(format!("unrecognized privilege type \"{word}\"")),
            }
        }
        privileges
    }

    fn unbuilt_granted_object(&mut self, kind: &str) -> Result<()> {
        match kind {
            "FUNCTION" | "PROCEDURE" | "ROUTINE" => return self.function_signature(),
            "DOMAIN" | "TYPE" => self.object_name()?.dotted(),
            "LARGE OBJECT" => self.signed_number()?,
            "PARAMETER" => self.setting_name()?,
            _ => self.name()?,
        };
        Ok(())
    }

    /// Reads what follows `ALTER DEFAULT PRIVILEGES`.
    pub(super) fn alter_default_privileges(&mut self) -> Result<Kind> {
        loop {
            if self.accept("IN SCHEMA") {
                self.list(Self::name)?;
            } else if self.accept("FOR ROLE") || self.accept("FOR USER") {
                self.list(Self::role_name)?;
            } else {
                break;
            }
        }
        let is_granted =
            self.expect_any(&["GRANT", "REVOKE GRANT OPTION FOR", "REVOKE"])? == "GRANT";
        self.privilege_words()?;
        self.expect("ON")?;
        self.expect_any(&[
            "TABLES",
            "FUNCTIONS",
            "ROUTINES",
            "SEQUENCES",
            "TYPES",
            "SCHEMAS",
        ])?;
        self.expect(if is_granted { "TO" } else { "FROM" })?;
        self.list(Self::grantee)?;
        if is_granted {
            self.accept("WITH GRANT OPTION");
        } else {
            self.cascades();
        }
        unbuilt_statement("ALTER DEFAULT PRIVILEGES")
    }
}
