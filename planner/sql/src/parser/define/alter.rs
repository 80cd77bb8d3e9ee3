//! Chooses among the rules of `ALTER`, and has the actions that many kinds of object share.

use crate::ast::{Action, Kind};
use crate::error::Result;
use crate::parser::Parser;
use crate::parser::tokens::unbuilt_statement;

pub(super) const RENAME: &str = "RENAME TO";
pub(super) const SET_SCHEMA: &str = "SET SCHEMA";
pub(super) const SET_OWNER: &str = "OWNER TO";

impl Parser<'_> {
    pub(in crate::parser) fn alter(&mut self) -> Result<Kind> {
        self.expect("ALTER")?;
        if self.accept_user_mapping() {
            self.user_mapping_subject()?;
            self.changed_generic_options()?;
            return unbuilt_statement("ALTER USER MAPPING");
        }
        if let Some(word) = self.accept_any(&["ROLE", "USER", "GROUP"]) {
            self.alter_role(word)
        } else if self.accept("DEFAULT PRIVILEGES") {
            self.alter_default_privileges()
        } else if self.accept("SYSTEM") {
            self.alter_system()
        } else if self.accept("PROJECTION") {
            self.alter_projection().map(Kind::Define)
        } else if self.accept("RESOURCE POOL") {
            self.alter_pool().map(Kind::Define)
        } else if self.accept("FAULT GROUP") {
            self.alter_fault_group()
        } else if self.accept("NODE") {
            self.alter_node()
        } else {
            self.alter_object()
        }
    }

    fn alter_object(&mut self) -> Result<Kind> {
        let kind = self.object_kind(&["ACCESS METHOD", "CAST", "TRANSFORM"])?;
        match kind {
            "DATABASE" => return self.alter_database(),
            "SCHEMA" => return self.alter_schema().map(Kind::Define),
            "TABLE" | "VIEW" | "SEQUENCE" | "INDEX" | "MATERIALIZED VIEW" | "FOREIGN TABLE" => {
                return self.alter_relation(kind);
            }
            _ => self.alter_unbuilt(kind)?,
        }
        unbuilt_statement(format_args!("ALTER {kind}"))
    }

    fn alter_unbuilt(&mut self, kind: &str) -> Result<()> {
        let mut shared = shared_actions(kind);
        if kind == "STATISTICS" && self.accept("IF EXISTS") {
            shared = &[];
        }
        let must_rename = kind == "POLICY" && self.accept("IF EXISTS");
        if matches!(kind, "DOMAIN" | "TYPE") {
            self.object_name()?;
        } else {
            self.object_reference(kind)?;
        }
        if self.shared_action(shared)?.is_some() {
            return Ok(());
        }
        let may_depend = matches!(kind, "FUNCTION" | "PROCEDURE" | "ROUTINE" | "TRIGGER");
        if may_depend && self.extension_dependency()? {
            return Ok(());
        }
        match kind {
            "COLLATION" => self.expect("REFRESH VERSION"),
            "DOMAIN" => self.alter_domain(),
            "EVENT TRIGGER" => self.alter_event_trigger(),
            "EXTENSION" => self.alter_extension(),
            "FOREIGN DATA WRAPPER" => self.alter_wrapper(),
            "FUNCTION" | "PROCEDURE" | "ROUTINE" => self.alter_routine(),
            "OPERATOR" => self.changed_definition(),
            "OPERATOR FAMILY" => self.alter_operator_family(),
            "POLICY" if !must_rename => self.policy_conditions(),
            "PUBLICATION" => self.alter_publication(),
            "SERVER" => self.alter_server(),
            "STATISTICS" => self.alter_statistics(),
            "SUBSCRIPTION" => self.alter_subscription(),
            "TABLESPACE" => self.alter_tablespace(),
            "TEXT SEARCH CONFIGURATION" => self.alter_text_search_configuration(),
            "TEXT SEARCH DICTIONARY" => self.definition(),
            "TYPE" => self.alter_type(),
            _ => Err(self.syntax_error()),
        }
    }

    /// Reads [`RENAME`], [`SET_SCHEMA`] or [`SET_OWNER`], if one that is `allowed` comes next.
    pub(super) fn shared_action(&mut self, allowed: &[&'static str]) -> Result<Option<Action>> {
        Ok(match self.accept_any(allowed) {
            Some(RENAME) => Some(Action::Rename(self.name()?)),
            Some(SET_SCHEMA) => Some(Action::SetSchema(self.name()?)),
            Some(_) => Some(Action::SetOwner(self.role_name()?)),
            None => None,
        })
    }

    /// Reads `DEPENDS ON EXTENSION`, and says whether it came next.
    pub(super) fn extension_dependency(&mut self) -> Result<bool> {
        let is_next = self.accept("DEPENDS ON EXTENSION") || self.accept("NO DEPENDS ON EXTENSION");
        if is_next {
            self.name()?;
        }
        Ok(is_next)
    }

    /// Reads `old TO new`.
    pub(super) fn renaming(&mut self) -> Result<(String, String)> {
        let old = self.name()?;
        self.expect("TO")?;
        Ok((old, self.name()?))
    }
}

fn shared_actions(kind: &str) -> &'static [&'static str] {
    match kind {
        "POLICY" | "RULE" | "TRIGGER" => &[RENAME],
        "EXTENSION" => &[SET_SCHEMA],
        "LARGE OBJECT" => &[SET_OWNER],
        "OPERATOR" => &[SET_SCHEMA, SET_OWNER],
        "TEXT SEARCH PARSER" | "TEXT SEARCH TEMPLATE" => &[RENAME, SET_SCHEMA],
        "EVENT TRIGGER"
        | "FOREIGN DATA WRAPPER"
        | "LANGUAGE"
        | "PROCEDURAL LANGUAGE"
        | "PUBLICATION"
        | "SERVER"
        | "SUBSCRIPTION"
        | "TABLESPACE" => &[RENAME, SET_OWNER],
        _ => &[RENAME, SET_SCHEMA, SET_OWNER],
    }
}
