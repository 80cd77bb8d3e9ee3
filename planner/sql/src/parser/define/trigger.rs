//! What acts on a table's rows unasked: triggers, rules and policies.

use crate::error::{Result, SqlState, bail};
use crate::lexer::TokenKind;
use crate::parser::Parser;

const COMMANDS: [&str; 4] = ["SELECT", "INSERT", "UPDATE", "DELETE"];

impl Parser<'_> {
    pub(super) fn create_trigger(&mut self) -> Result<()> {
        self.name()?;
        self.expect_any(&["BEFORE", "AFTER", "INSTEAD OF"])?;
        self.trigger_events()?;
        if self.accept("REFERENCING") {
            self.transition_table()?;
            while self.at_any(&["NEW", "OLD"]) {
                self.transition_table()?;
            }
        }
        if self.accept("FOR") {
            self.accept("EACH");
            self.expect_any(&["ROW", "STATEMENT"])?;
        }
        self.trigger_action()
    }

    pub(super) fn create_constraint_trigger(&mut self) -> Result<()> {
        self.name()?;
        self.expect("AFTER")?;
        self.trigger_events()?;
        self.clause("FROM", Self::relation_name)?;
        self.constraint_attributes()?;
        self.expect("FOR EACH ROW")?;
        self.trigger_action()
    }

    /// Reads the events, and the table that they happen to.
    fn trigger_events(&mut self) -> Result<()> {
        let mut events = Vec::new();
        while events.is_empty() || self.accept("OR") {
            let event = self.expect_any(&["INSERT", "UPDATE", "DELETE", "TRUNCATE"])?;
            if event == "UPDATE" {
                self.list_clause("OF", Self::name)?;
            }
            if events.contains(&event) {
                bail!(SYNTAX_ERROR, "duplicate trigger events specified");
            }
            events.push(event);
        }
        self.expect("ON")?;
        self.relation_name()?;
        Ok(())
    }

    fn transition_table(&mut self) -> Result<()> {
        self.expect_any(&["NEW", "OLD"])?;
        self.expect_any(&["TABLE", "ROW"])?;
        self.accept("AS");
        self.name()?;
        Ok(())
    }

    fn trigger_action(&mut self) -> Result<()> {
        self.clause("WHEN", |parser| parser.parenthesized(Self::expr))?;
        self.trigger_function()?;
        self.expect("(")?;
        // PostgreSQL lets the first argument be left out before a comma.
        if !self.at_any(&[",", ")"]) {
            self.trigger_argument()?;
        }
        self.list_clause(",", Self::trigger_argument)?;
        self.expect(")")
    }

    fn trigger_argument(&mut self) -> Result<String> {
        if self.at_number() || self.at_kind(TokenKind::String) {
            return Ok(self.take_text());
        }
        self.label()
    }

    fn trigger_function(&mut self) -> Result<()> {
        self.expect_any(&["EXECUTE FUNCTION", "EXECUTE PROCEDURE"])?;
        self.function_name()?;
        Ok(())
    }

    pub(super) fn create_event_trigger(&mut self) -> Result<()> {
        self.name()?;
        self.expect("ON")?;
        self.label()?;
        let mut has_filter = self.accept("WHEN");
        while has_filter {
            self.name()?;
            self.expect("IN")?;
            self.parenthesized_list(Self::string)?;
            has_filter = self.accept("AND");
        }
        self.trigger_function()?;
        self.expect("( )")
    }

    pub(super) fn alter_event_trigger(&mut self) -> Result<()> {
        self.expect_any(&["ENABLE REPLICA", "ENABLE ALWAYS", "ENABLE", "DISABLE"])?;
        Ok(())
    }

    pub(super) fn create_rule(&mut self) -> Result<()> {
        self.name()?;
        self.expect("AS ON")?;
        self.expect_any(&COMMANDS)?;
        self.expect("TO")?;
        self.relation_name()?;
        self.clause("WHERE", Self::expr)?;
        self.expect("DO")?;
        self.accept_any(&["INSTEAD", "ALSO"]);
        if self.accept("NOTHING") {
            return Ok(());
        }
        // Parentheses list the actions, unless they only begin a query.
        if !self.at("(") || !self.ends_after(self.length_through_parentheses(0)) {
            return self.rule_action();
        }
        self.advance();
        loop {
            if !self.at_any(&[";", ")"]) {
                self.rule_action()?;
            }
            if !self.accept(";") {
                return self.expect(")");
            }
        }
    }

    fn rule_action(&mut self) -> Result<()> {
        if self.at("NOTIFY") {
            self.notify()?;
        } else {
            self.data_statement()?;
        }
        Ok(())
    }

    pub(super) fn create_policy(&mut self) -> Result<()> {
        self.name()?;
        self.expect("ON")?;
        self.relation_name()?;
        if self.accept("AS") {
            let start = self.offset();
            let kind = self.identifier()?;
            if kind != "permissive" && kind != "restrictive" {
                let message = format!("unrecognized row security option \"{kind}\"");
                return Err(SqlState::SYNTAX_ERROR.error(message).at(start));
            }
        }
        if self.accept("FOR") && !self.accept("ALL") {
            self.expect_any(&COMMANDS)?;
        }
        self.policy_conditions()
    }

    pub(super) fn policy_conditions(&mut self) -> Result<()> {
        self.list_clause("TO", Self::role_name)?;
        self.clause("USING", |parser| parser.parenthesized(Self::expr))?;
        self.clause("WITH CHECK", |parser| parser.parenthesized(Self::expr))?;
        Ok(())
    }
}
