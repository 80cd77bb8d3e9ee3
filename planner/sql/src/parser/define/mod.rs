//! The rules of `CREATE`, `ALTER`, `DROP` and their kin, with a file for each family of objects.
//!
//! This file chooses among the rules of `CREATE`. A rule for a kind of object that covey lacks only
//! checks the grammar, and gives `()`.

mod alter;
mod alter_table;
mod cluster;
mod column;
mod comment;
mod constraint;
mod database;
mod design;
mod drop;
mod extension;
mod foreign;
mod grant;
mod index;
mod objects;
mod operator;
mod options;
mod partition;
mod pool;
mod projection;
mod replication;
mod role;
mod routine;
mod sequence;
mod table;
mod text_search;
mod trigger;
mod types;
mod view;

use super::Parser;
use super::tokens::unbuilt_statement;
use crate::ast::{Define, Kind, NewName};
use crate::error::Result;

/// How long a relation lasts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Persistence {
    Permanent,
    Temporary,
    /// Every relation is logged, so the word only has to be in its place.
    Unlogged,
}

type Check<'a> = fn(&mut Parser<'a>) -> Result<()>;

impl<'a> Parser<'a> {
    pub(super) fn create(&mut self) -> Result<Kind> {
        self.expect("CREATE")?;
        let replaces = self.accept("OR REPLACE");
        if let Some(kind) = self.create_unbuilt(replaces)? {
            return unbuilt_statement(format_args!("CREATE {kind}"));
        }
        if replaces {
            let persistence = self.persistence();
            return self.create_view(persistence, true);
        }
        let define = if self.accept("DATABASE") {
            self.create_database()?
        } else if self.accept("SCHEMA") {
            self.create_schema()?
        } else if let Some(word) = self.accept_any(&["ROLE", "USER", "GROUP"]) {
            self.create_role(word)?
        } else if let Some(words) = self.accept_any(&["INDEX", "UNIQUE INDEX"]) {
            self.create_index(words == "UNIQUE INDEX")?
        } else if self.accept("PROJECTION") {
            self.create_projection()?
        } else if self.accept("RESOURCE POOL") {
            self.create_pool()?
        } else if self.accept("FAULT GROUP") {
            return self.create_fault_group();
        } else {
            return self.create_relation();
        };
        Ok(Kind::Define(define))
    }

    fn create_relation(&mut self) -> Result<Kind> {
        let persistence = self.persistence();
        if self.accept("SEQUENCE") {
            let name = self.new_relation(persistence)?;
            let options = Box::new(self.sequence_options()?);
            return Ok(Kind::Define(Define::CreateSequence(name, options)));
        }
        if self.at_any(&["VIEW", "RECURSIVE VIEW"]) {
            return self.create_view(persistence, false);
        }
        self.create_stored_rows(persistence)
    }

    fn create_stored_rows(&mut self, persistence: Persistence) -> Result<Kind> {
        if persistence != Persistence::Temporary && self.accept("MATERIALIZED VIEW") {
            return self.create_materialized_view();
        }
        self.expect("TABLE")?;
        let create = self.create_table(persistence)?;
        Ok(Kind::Define(Define::CreateTable(Box::new(create))))
    }

    /// Reads a `CREATE` that `EXPLAIN` takes: one that stores the rows of a query.
    pub(super) fn create_from_query(&mut self) -> Result<Kind> {
        self.expect("CREATE")?;
        let persistence = self.persistence();
        match self.create_stored_rows(persistence)? {
            Kind::Define(Define::CreateTable(create))
                if create.query.is_none() && self.refusal.is_none() =>
            {
                Err(self.syntax_error())
            }
            kind => Ok(kind),
        }
    }

    /// Reads the rest of a statement that makes what covey lacks, if it is one, and gives the kind.
    fn create_unbuilt(&mut self, replaces: bool) -> Result<Option<&'static str>> {
        let replaceable: &[(&'static str, Check<'a>)] = &[
            ("AGGREGATE", Self::create_aggregate),
            ("CONSTRAINT TRIGGER", Self::create_constraint_trigger),
            ("FUNCTION", Self::create_function),
            ("LANGUAGE", Self::create_language),
            ("PROCEDURAL LANGUAGE", Self::create_language),
            ("PROCEDURE", Self::create_procedure),
            ("RULE", Self::create_rule),
            ("TRANSFORM", Self::create_transform),
            ("TRIGGER", Self::create_trigger),
            ("TRUSTED LANGUAGE", Self::create_language),
            ("TRUSTED PROCEDURAL LANGUAGE", Self::create_language),
        ];
        let mut others: &[(&'static str, Check<'a>)] = &[
            ("ACCESS METHOD", Self::create_access_method),
            ("ASSERTION", Self::create_assertion),
            ("CAST", Self::create_cast),
            ("COLLATION", Self::create_collation),
            ("CONVERSION", Self::create_conversion),
            ("DEFAULT CONVERSION", Self::create_conversion),
            ("DOMAIN", Self::create_domain),
            ("EVENT TRIGGER", Self::create_event_trigger),
            ("EXTENSION", Self::create_extension),
            ("FOREIGN DATA WRAPPER", Self::create_wrapper),
            ("FOREIGN TABLE", Self::create_foreign_table),
            ("OPERATOR CLASS", Self::create_operator_class),
            ("OPERATOR FAMILY", Self::create_operator_family),
            ("OPERATOR", Self::create_operator),
            ("POLICY", Self::create_policy),
            ("PUBLICATION", Self::create_publication),
            ("SERVER", Self::create_server),
            ("STATISTICS", Self::create_statistics),
            ("SUBSCRIPTION", Self::create_subscription),
            ("TABLESPACE", Self::create_tablespace),
            ("TEXT SEARCH CONFIGURATION", Self::create_text_search_object),
            ("TEXT SEARCH DICTIONARY", Self::create_text_search_object),
            ("TEXT SEARCH PARSER", Self::create_text_search_object),
            ("TEXT SEARCH TEMPLATE", Self::create_text_search_object),
            ("TYPE", Self::create_type),
        ];
        if replaces {
            others = &[];
        } else if self.accept_user_mapping() {
            self.create_user_mapping()?;
            return Ok(Some("USER MAPPING"));
        }
        for (kind, check) in replaceable.iter().chain(others) {
            if self.accept(kind) {
                check(self)?;
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    pub(super) fn persistence(&mut self) -> Persistence {
        const TEMPORARY: [&str; 6] = [
            "TEMPORARY",
            "TEMP",
            "LOCAL TEMPORARY",
            "LOCAL TEMP",
            "GLOBAL TEMPORARY",
            "GLOBAL TEMP",
        ];
        if self.accept_any(&TEMPORARY).is_some() {
            Persistence::Temporary
        } else if self.accept("UNLOGGED") {
            Persistence::Unlogged
        } else {
            Persistence::Permanent
        }
    }

    fn new_relation(&mut self, persistence: Persistence) -> Result<NewName> {
        Ok(NewName {
            if_not_exists: self.accept("IF NOT EXISTS"),
            name: self.relation_name()?,
            is_temporary: persistence == Persistence::Temporary,
        })
    }

    /// Reads `CASCADE` or `RESTRICT`, if either comes next.
    fn cascades(&mut self) -> bool {
        self.accept_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE")
    }
}
