//! The constraints of a table, whether they are written on a column or apart.

use crate::ast::{ConstraintElement, RuleElement};
use crate::error::{Result, SqlState};
use crate::parser::Parser;

/// Vertica's words for whether a key is enforced. Here it always is.
const ENFORCEMENT: [&str; 2] = ["ENABLED", "DISABLED"];

const ATTRIBUTES: [&str; 6] = [
    "DEFERRABLE",
    "NOT DEFERRABLE",
    "INITIALLY DEFERRED",
    "INITIALLY IMMEDIATE",
    "NOT VALID",
    "NO INHERIT",
];

impl Parser<'_> {
    pub(super) fn at_table_constraint(&self) -> bool {
        self.at_any(&[
            "CONSTRAINT",
            "CHECK",
            "UNIQUE",
            "PRIMARY",
            "FOREIGN",
            "EXCLUDE (",
            "EXCLUDE USING",
        ])
    }

    /// Gives `None` for a kind of constraint that is refused.
    pub(super) fn table_constraint(&mut self) -> Result<Option<ConstraintElement>> {
        let name = self.clause("CONSTRAINT", Self::name)?;
        let rule = self.table_rule()?;
        self.accept_any(&ENFORCEMENT);
        for attribute in self.constraint_attributes()? {
            let is_harmless = match attribute {
                "NOT DEFERRABLE" | "INITIALLY IMMEDIATE" => true,
                "NO INHERIT" => false,
                // A foreign key is never checked.
                _ => matches!(rule, Some(RuleElement::ForeignKey { .. })),
            };
            if !is_harmless {
                self.unbuilt(format_args!("a constraint that is {attribute}"));
            }
        }
        Ok(rule.map(|rule| ConstraintElement { name, rule }))
    }

    fn table_rule(&mut self) -> Result<Option<RuleElement>> {
        if self.at("CHECK") {
            return self.check().map(Some);
        }
        if self.accept("FOREIGN KEY") {
            let columns = self.parenthesized_list(Self::name)?;
            return self.reference(columns).map(Some);
        }
        if self.accept("EXCLUDE") {
            self.exclusion_constraint()?;
            return Ok(None);
        }
        let is_primary = self.expect_any(&["PRIMARY KEY", "UNIQUE"])? == "PRIMARY KEY";
        if self.accept("USING INDEX") {
            self.unbuilt("a constraint that takes over an index");
            self.name()?;
            return Ok(None);
        }
        let nulls_are_equal = !is_primary && self.nulls_are_equal();
        let columns = self.parenthesized_list(Self::name)?;
        self.included_columns()?;
        self.constraint_index_storage()?;
        Ok(Some(RuleElement::Unique {
            columns,
            is_primary,
            nulls_are_equal,
        }))
    }

    /// Reads a rule that is written on this column, if one comes next.
    pub(super) fn column_rule(&mut self, column: &str) -> Result<Option<RuleElement>> {
        let columns = vec![column.to_owned()];
        let rule = if self.at("CHECK") {
            let check = self.check()?;
            if self.accept("NO INHERIT") {
                self.unbuilt("a constraint that is NO INHERIT");
            }
            check
        } else if self.at("REFERENCES") {
            self.reference(columns)?
        } else if let Some(words) = self.accept_any(&["PRIMARY KEY", "UNIQUE"]) {
            let is_primary = words == "PRIMARY KEY";
            let nulls_are_equal = !is_primary && self.nulls_are_equal();
            self.constraint_index_storage()?;
            RuleElement::Unique {
                columns,
                is_primary,
                nulls_are_equal,
            }
        } else {
            return Ok(None);
        };
        self.accept_any(&ENFORCEMENT);
        Ok(Some(rule))
    }

    fn check(&mut self) -> Result<RuleElement> {
        self.expect("CHECK")?;
        let condition = self.parenthesized(|parser| parser.written(Self::expr))?;
        Ok(RuleElement::Check(Box::new(condition)))
    }

    pub(in crate::parser) fn nulls_are_equal(&mut self) -> bool {
        !self.accept("NULLS DISTINCT") && self.accept("NULLS NOT DISTINCT")
    }

    fn included_columns(&mut self) -> Result<()> {
        self.unbuilt_clause("CONSTRAINT", "INCLUDE", |parser| {
            parser.parenthesized_list(Self::name)
        })
    }

    fn constraint_index_storage(&mut self) -> Result<()> {
        self.unbuilt_clause("CONSTRAINT", "WITH", Self::definition)?;
        self.unbuilt_clause("CONSTRAINT", "USING INDEX TABLESPACE", Self::name)
    }

    /// Reads what follows `EXCLUDE`.
    fn exclusion_constraint(&mut self) -> Result<()> {
        self.unbuilt("an exclusion constraint");
        self.clause("USING", Self::name)?;
        self.parenthesized_list(|parser| {
            parser.index_key()?;
            parser.expect("WITH")?;
            if parser.at("OPERATOR (") {
                parser.operator()
            } else {
                parser.operator_name()
            }
        })?;
        self.included_columns()?;
        self.constraint_index_storage()?;
        self.clause("WHERE", |parser| parser.parenthesized(Self::expr))?;
        Ok(())
    }

    /// Reads `REFERENCES` and all that follows it, for a foreign key on these columns.
    fn reference(&mut self, columns: Vec<String>) -> Result<RuleElement> {
        self.expect("REFERENCES")?;
        Ok(RuleElement::ForeignKey {
            columns,
            table: self.relation_name()?,
            referenced: self.optional_columns()?,
            actions: self.written(Self::key_actions)?.text.to_uppercase(),
        })
    }

    fn key_actions(&mut self) -> Result<()> {
        const ACTIONS: [&str; 5] = [
            "NO ACTION",
            "RESTRICT",
            "CASCADE",
            "SET NULL",
            "SET DEFAULT",
        ];
        if self.accept("MATCH") && self.expect_any(&["FULL", "SIMPLE", "PARTIAL"])? == "PARTIAL" {
            self.unbuilt("MATCH PARTIAL");
        }
        let mut events = vec!["ON DELETE", "ON UPDATE"];
        while let Some(event) = self.accept_any(&events) {
            events.retain(|other| *other != event);
            let action = self.expect_any(&ACTIONS)?;
            if action.starts_with("SET") && !self.optional_columns()?.is_empty() {
                self.unbuilt(format_args!("{event} {action} with a list of columns"));
            }
        }
        Ok(())
    }

    /// Reads words that say when a column's last constraint is checked, if they come next.
    /// It gives whether they let the check wait.
    pub(super) fn deferrability(&mut self) -> Option<bool> {
        self.accept_choice(&[
            ("DEFERRABLE", true),
            ("NOT DEFERRABLE", false),
            ("INITIALLY DEFERRED", true),
            ("INITIALLY IMMEDIATE", false),
        ])
    }

    pub(super) fn constraint_attributes(&mut self) -> Result<Vec<&'static str>> {
        const CONFLICTING: &str = "conflicting constraint properties";
        const CONFLICTS: [([&str; 2], &str); 3] = [
            (
                ["NOT DEFERRABLE", "INITIALLY DEFERRED"],
                "constraint declared INITIALLY DEFERRED must be DEFERRABLE",
            ),
            (["NOT DEFERRABLE", "DEFERRABLE"], CONFLICTING),
            (["INITIALLY IMMEDIATE", "INITIALLY DEFERRED"], CONFLICTING),
        ];
        let mut attributes = Vec::new();
        loop {
            let start = self.offset();
            let Some(attribute) = self.accept_any(&ATTRIBUTES) else {
                return Ok(attributes);
            };
            if !attributes.contains(&attribute) {
                attributes.push(attribute);
            }
            for (pair, message) in CONFLICTS {
                if pair.iter().all(|attribute| attributes.contains(attribute)) {
                    return Err(SqlState::SYNTAX_ERROR.error(message).at(start));
                }
            }
        }
    }

    pub(super) fn create_assertion(&mut self) -> Result<()> {
        self.object_name()?;
        self.check()?;
        self.constraint_attributes()?;
        Ok(())
    }
}
