//! `ALTER TABLE`, whose actions the grammar allows for every kind of relation.

use super::alter::{RENAME, SET_OWNER, SET_SCHEMA};
use super::objects::noun_of;
use crate::ast::{Action, ColumnAction, ColumnDefault, Define, Kind, SequenceOptions};
use crate::error::Result;
use crate::parser::Parser;
use crate::parser::tokens::unbuilt_statement;

/// The actions that covey lacks, and that have nothing after their words.
const UNBUILT_ALONE: [&str; 14] = [
    "SET WITHOUT OIDS",
    "SET WITHOUT CLUSTER",
    "SET LOGGED",
    "SET UNLOGGED",
    "ENABLE TRIGGER USER",
    "DISABLE TRIGGER USER",
    "NOT OF",
    "REPLICA IDENTITY NOTHING",
    "REPLICA IDENTITY FULL",
    "REPLICA IDENTITY DEFAULT",
    "ENABLE ROW LEVEL SECURITY",
    "DISABLE ROW LEVEL SECURITY",
    "FORCE ROW LEVEL SECURITY",
    "NO FORCE ROW LEVEL SECURITY",
];

/// The actions that covey lacks, and that have a name after their words.
const UNBUILT_WITH_NAME: [&str; 13] = [
    "VALIDATE CONSTRAINT",
    "CLUSTER ON",
    "ENABLE TRIGGER",
    "ENABLE ALWAYS TRIGGER",
    "ENABLE REPLICA TRIGGER",
    "DISABLE TRIGGER",
    "ENABLE RULE",
    "ENABLE ALWAYS RULE",
    "ENABLE REPLICA RULE",
    "DISABLE RULE",
    "SET ACCESS METHOD",
    "SET TABLESPACE",
    "REPLICA IDENTITY USING INDEX",
];

impl Parser<'_> {
    /// Reads what follows the words for a kind of relation.
    pub(super) fn alter_relation(&mut self, kind: &str) -> Result<Kind> {
        if matches!(kind, "TABLE" | "INDEX" | "MATERIALIZED VIEW") && self.at("ALL") {
            self.move_all_in_tablespace()?;
            return unbuilt_statement(format_args!("ALTER {kind} ALL IN TABLESPACE"));
        }
        let if_exists = self.accept("IF EXISTS");
        let name = if kind.ends_with("TABLE") {
            self.relation()?
        } else {
            self.relation_name()?
        };
        let actions = self.relation_actions(kind)?;
        match noun_of(kind) {
            Some(noun) => Ok(Kind::Define(Define::Alter {
                noun,
                name,
                if_exists,
                actions,
            })),
            None => unbuilt_statement(format_args!("ALTER {kind}")),
        }
    }

    fn move_all_in_tablespace(&mut self) -> Result<()> {
        self.expect("ALL IN TABLESPACE")?;
        self.name()?;
        self.list_clause("OWNED BY", Self::role_name)?;
        self.expect("SET TABLESPACE")?;
        self.name()?;
        self.accept("NOWAIT");
        Ok(())
    }

    fn relation_actions(&mut self, kind: &str) -> Result<Vec<Action>> {
        if let Some(action) = self.lone_action(kind)? {
            return Ok(vec![action]);
        }
        let may_depend = matches!(kind, "INDEX" | "MATERIALIZED VIEW");
        if may_depend && self.extension_dependency()? || self.partition_action(kind)? {
            return Ok(Vec::new());
        }
        let actions = self.list(|parser| parser.listed_action(kind))?;
        Ok(actions.into_iter().flatten().collect())
    }

    /// Reads an action that cannot be listed with others, if one comes next.
    fn lone_action(&mut self, kind: &str) -> Result<Option<Action>> {
        let shared: &[_] = if kind == "INDEX" {
            &[RENAME]
        } else {
            &[RENAME, SET_SCHEMA]
        };
        if let Some(action) = self.shared_action(shared)? {
            return Ok(Some(action));
        }
        if kind == "SEQUENCE" && self.at_sequence_option() {
            return Ok(Some(Action::Sequence(self.sequence_options()?)));
        }
        if kind == "TABLE" && self.accept("RENAME CONSTRAINT") {
            let (old, new) = self.renaming()?;
            return Ok(Some(Action::RenameConstraint(old, new)));
        }
        if !matches!(kind, "INDEX" | "SEQUENCE") && self.accept("RENAME") {
            self.accept("COLUMN");
            let (old, new) = self.renaming()?;
            return Ok(Some(Action::Column(old, ColumnAction::Rename(new))));
        }
        Ok(None)
    }

    /// Gives `None` for an action that is refused, or that has nothing to do.
    fn listed_action(&mut self, kind: &str) -> Result<Option<Action>> {
        if let Some(action) = self.shared_action(&[SET_OWNER])? {
            return Ok(Some(action));
        }
        // There are no triggers, so these have nothing to do. A dump of data has them.
        if self.accept("ENABLE TRIGGER ALL") || self.accept("DISABLE TRIGGER ALL") {
            return Ok(None);
        }
        if let Some(words) = self.unbuilt_action()? {
            self.unbuilt(format_args!("ALTER {kind} ... {words}"));
            return Ok(None);
        }
        let verb = self.expect_any(&[
            "ADD",
            "DROP",
            "ALTER",
            "PARTITION BY",
            "REMOVE PARTITIONING",
        ])?;
        if kind != "TABLE" {
            self.unbuilt(format_args!("ALTER {kind} ... {verb}"));
        }
        match verb {
            "ADD" => self.add_action(),
            "DROP" => self.drop_action().map(Some),
            "ALTER" => self.alter_column(),
            "PARTITION BY" => {
                let partitioning = self.partitioning()?;
                self.accept("REORGANIZE");
                Ok(Some(Action::Partition(partitioning.map(Box::new))))
            }
            _ => Ok(Some(Action::Partition(None))),
        }
    }

    /// Reads an action that covey lacks, if one comes next, and gives its name.
    fn unbuilt_action(&mut self) -> Result<Option<&'static str>> {
        if let Some(words) = self.accept_any(&UNBUILT_ALONE) {
            return Ok(Some(words));
        }
        if let Some(words) = self.accept_any(&UNBUILT_WITH_NAME) {
            self.name()?;
            return Ok(Some(words));
        }
        if let Some(words) = self.accept_any(&["INHERIT", "NO INHERIT", "OF"]) {
            self.object_name()?;
            return Ok(Some(words));
        }
        if self.accept("ALTER CONSTRAINT") {
            self.name()?;
            self.constraint_attributes()?;
            return Ok(Some("ALTER CONSTRAINT"));
        }
        self.changed_options()
    }

    /// Reads a change to the options of a relation or a column, if one is next, and gives its name.
    fn changed_options(&mut self) -> Result<Option<&'static str>> {
        if self.at("OPTIONS") {
            self.changed_generic_options()?;
            return Ok(Some("OPTIONS"));
        }
        if !self.at("SET (") && !self.at("RESET") {
            return Ok(None);
        }
        let name = self.expect_choice(&[("SET", "SET (...)"), ("RESET", "RESET (...)")])?;
        self.storage_parameters()?;
        Ok(Some(name))
    }

    fn add_action(&mut self) -> Result<Option<Action>> {
        if self.at_table_constraint() {
            return Ok(self.table_constraint()?.map(Action::AddConstraint));
        }
        self.accept("COLUMN");
        Ok(Some(Action::AddColumn {
            if_not_exists: self.accept("IF NOT EXISTS"),
            column: self.column()?,
        }))
    }

    fn drop_action(&mut self) -> Result<Action> {
        let is_constraint = self.accept_any(&["CONSTRAINT", "COLUMN"]) == Some("CONSTRAINT");
        let if_exists = self.accept("IF EXISTS");
        let name = self.name()?;
        let cascades = self.cascades();
        if is_constraint {
            return Ok(Action::DropConstraint {
                name,
                if_exists,
                cascades,
            });
        }
        Ok(Action::DropColumn {
            name,
            if_exists,
            cascades,
        })
    }

    fn alter_column(&mut self) -> Result<Option<Action>> {
        self.accept("COLUMN");
        // An index's column goes by its number.
        let name = if self.at_number() {
            let number = self.integer()?;
            if !self.at("SET STATISTICS") {
                return Err(self.syntax_error());
            }
            number.to_string()
        } else {
            self.name()?
        };
        if let Some(words) = self.unbuilt_column_action()? {
            self.unbuilt(format_args!("ALTER TABLE ... ALTER COLUMN ... {words}"));
            return Ok(None);
        }
        Ok(Some(Action::Column(name, self.column_action()?)))
    }

    fn unbuilt_column_action(&mut self) -> Result<Option<&'static str>> {
        let words = self.accept_any(&[
            "DROP EXPRESSION",
            "SET STATISTICS",
            "SET STORAGE",
            "SET COMPRESSION",
        ]);
        match words {
            None => return self.changed_options(),
            Some("DROP EXPRESSION") => {
                self.accept("IF EXISTS");
            }
            Some("SET STATISTICS") => {
                self.signed_integer()?;
            }
            Some("SET COMPRESSION") => self.compression_method()?,
            Some(_) => {
                self.name()?;
            }
        }
        Ok(words)
    }

    fn column_action(&mut self) -> Result<ColumnAction> {
        Ok(if self.accept("SET NOT NULL") {
            ColumnAction::SetNotNull(true)
        } else if self.accept("DROP NOT NULL") {
            ColumnAction::SetNotNull(false)
        } else if self.accept("SET DEFAULT") {
            let default = Box::new(self.written(Self::expr)?);
            ColumnAction::SetDefault(Some(ColumnDefault::Expr(default)))
        } else if self.accept("DROP DEFAULT") {
            ColumnAction::SetDefault(None)
        } else if self.accept("ADD GENERATED") {
            let identity = self.generated_when()?;
            ColumnAction::SetDefault(Some(self.identity(identity)?))
        } else if self.accept("DROP IDENTITY") {
            ColumnAction::DropIdentity {
                if_exists: self.accept("IF EXISTS"),
            }
        } else if self.accept("SET DATA TYPE") || self.accept("TYPE") {
            let type_name = self.type_name()?;
            self.clause("COLLATE", Self::collation)?;
            let using = self.clause("USING", Self::expr)?;
            ColumnAction::SetType(type_name, using.map(Box::new))
        } else {
            ColumnAction::Restart(self.identity_changes()?)
        })
    }

    /// Reads one or more changes to an identity column's sequence.
    fn identity_changes(&mut self) -> Result<SequenceOptions> {
        let mut options = SequenceOptions::default();
        loop {
            if self.at("RESTART") {
                self.sequence_option(&mut options)?;
            } else if self.accept("SET GENERATED") {
                self.unbuilt("ALTER TABLE ... ALTER COLUMN ... SET GENERATED");
                self.generated_when()?;
            } else {
                self.expect("SET")?;
                if self.at_any(&["AS", "RESTART", "OWNED"]) {
                    return Err(self.syntax_error());
                }
                let option = self.sequence_option(&mut options)?;
                self.unbuilt(format_args!(
                    "ALTER TABLE ... ALTER COLUMN ... SET {option}"
                ));
            }
            if !self.at_any(&["RESTART", "SET"]) {
                return Ok(options);
            }
        }
    }
}
