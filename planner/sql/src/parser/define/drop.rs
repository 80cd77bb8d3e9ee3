//! `DROP` and `TRUNCATE`.

use super::objects::noun_of;
use crate::ast::{Define, Kind, Noun};
use crate::error::Result;
use crate::parser::Parser;
use crate::parser::tokens::unbuilt_statement;

/// A statement drops only one object of these kinds.
const DROPPED_ALONE: [&str; 9] = [
    "CAST",
    "OPERATOR CLASS",
    "OPERATOR FAMILY",
    "POLICY",
    "RULE",
    "SUBSCRIPTION",
    "TABLESPACE",
    "TRANSFORM",
    "TRIGGER",
];

impl Parser<'_> {
    pub(in crate::parser) fn drop(&mut self) -> Result<Kind> {
        self.expect("DROP")?;
        if self.accept_user_mapping() {
            self.accept("IF EXISTS");
            self.user_mapping_subject()?;
            return unbuilt_statement("DROP USER MAPPING");
        }
        let define = if self.accept_any(&["ROLE", "USER", "GROUP"]).is_some() {
            Define::DropRoles {
                if_exists: self.accept("IF EXISTS"),
                roles: self.list(Self::role_name)?,
            }
        } else if self.accept("OWNED BY") {
            Define::DropOwned {
                roles: self.list(Self::role_name)?,
                cascades: self.cascades(),
            }
        } else if self.accept("DATABASE") {
            self.drop_database()?
        } else if self.accept("PROJECTION") {
            self.drop_projections()?
        } else if self.accept("RESOURCE POOL") {
            Define::DropPool {
                if_exists: self.accept("IF EXISTS"),
                name: self.pool_name()?,
            }
        } else if self.accept("FAULT GROUP") {
            return self.drop_fault_group();
        } else {
            return self.drop_objects();
        };
        Ok(Kind::Define(define))
    }

    fn drop_database(&mut self) -> Result<Define> {
        let if_exists = self.accept("IF EXISTS");
        let name = self.simple_name()?;
        if self.accept("WITH") || self.at("(") {
            self.parenthesized_list(|parser| parser.expect("FORCE"))?;
        }
        Ok(Define::Drop {
            noun: Noun::Database,
            names: vec![name],
            if_exists,
            cascades: false,
        })
    }

    fn drop_objects(&mut self) -> Result<Kind> {
        let kind = self.object_kind(&["LARGE OBJECT"])?;
        if kind == "INDEX" {
            self.accept("CONCURRENTLY");
        }
        let if_exists = self.accept("IF EXISTS");
        let references = if DROPPED_ALONE.contains(&kind) {
            vec![self.object_reference(kind)?]
        } else {
            self.list(|parser| parser.object_reference(kind))?
        };
        let names = references.into_iter().flatten().collect();
        let cascades = kind != "TABLESPACE" && self.cascades();
        Ok(Kind::Define(match noun_of(kind) {
            Some(noun) => Define::Drop {
                noun,
                names,
                if_exists,
                cascades,
            },
            None if kind == "INDEX" => Define::DropIndexes {
                names,
                if_exists,
                cascades,
            },
            None => return unbuilt_statement(format_args!("DROP {kind}")),
        }))
    }

    pub(in crate::parser) fn truncate(&mut self) -> Result<Kind> {
        self.expect("TRUNCATE")?;
        self.accept("TABLE");
        let names = self.list(Self::relation)?;
        let restarts_identity =
            !self.accept("CONTINUE IDENTITY") && self.accept("RESTART IDENTITY");
        if self.cascades() {
            let hint = "Foreign keys are not enforced. Name each table.";
            self.unbuilt_with_hint("TRUNCATE ... CASCADE", hint);
        }
        Ok(Kind::Define(Define::Truncate {
            names,
            restarts_identity,
        }))
    }
}
