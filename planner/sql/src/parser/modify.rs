//! `INSERT`, `UPDATE`, `DELETE` and `MERGE`.

use super::Parser;
use crate::ast::{
    Assignment, ConflictTarget, ConflictUpdate, Insert, JoinCondition, Merge, MergeAction,
    MergeClause, Modify, OnConflict, Overriding, PartStep, Search, TargetColumn, Verb, With,
};
use crate::error::Result;

const VERBS: [&str; 4] = ["INSERT INTO", "UPDATE", "DELETE FROM", "MERGE INTO"];

impl Parser<'_> {
    pub(super) fn at_modification(&self) -> bool {
        self.at_any(&VERBS)
    }

    /// Reads a statement whose `WITH` clause has been read.
    pub(super) fn modification(&mut self, with: Option<With>) -> Result<Modify> {
        let opening = self.expect_any(&VERBS)?;
        let is_insert = opening == "INSERT INTO";
        let table = if is_insert {
            self.relation_name()?
        } else {
            self.relation()?
        };
        let has_alias = self.accept("AS") || !is_insert && self.at_name() && !self.at("SET");
        let alias = if has_alias { Some(self.name()?) } else { None };
        let verb = match opening {
            "INSERT INTO" => Verb::Insert(self.insert()?),
            "UPDATE" => Verb::Update(self.assignments()?, self.search("FROM")?),
            "DELETE FROM" => Verb::Delete(self.search("USING")?),
            _ => Verb::Merge(Box::new(self.merge()?)),
        };
        let mut returning = None;
        if !matches!(verb, Verb::Merge(_)) && self.accept("RETURNING") {
            returning = Some(self.list(Self::select_item)?);
        }
        Ok(Modify {
            with,
            table,
            alias,
            verb,
            returning,
        })
    }

    fn insert(&mut self) -> Result<Insert> {
        let mut insert = Insert {
            columns: Vec::new(),
            overriding: None,
            source: None,
            on_conflict: None,
        };
        if !self.accept("DEFAULT VALUES") {
            if !self.at_parenthesized_query() && !self.at("( (") {
                insert.columns = self.target_columns()?;
            }
            insert.overriding = self.overriding();
            insert.source = Some(self.query()?);
        }
        insert.on_conflict = self.clause("ON CONFLICT", Self::on_conflict)?;
        Ok(insert)
    }

    fn target_columns(&mut self) -> Result<Vec<TargetColumn>> {
        self.nested(|parser| parser.optional_list(Self::target_column))
    }

    /// Reads a column that is given a value, or a part of one.
    fn target_column(&mut self) -> Result<TargetColumn> {
        let name = self.name()?;
        let mut steps = Vec::new();
        while self.at(".") || self.at("[") {
            // Each assignment to a part is bound as a call around the one before it.
            self.deepen()?;
            if self.accept(". *") {
                self.unbuilt("assigning to all the fields of a column with \"*\"");
            } else if self.accept(".") {
                steps.push(PartStep::Field(self.label()?));
            } else {
                steps.push(PartStep::Subscripts(self.subscripts()?));
            }
        }
        Ok(TargetColumn { name, steps })
    }

    fn overriding(&mut self) -> Option<Overriding> {
        self.accept_choice(&[
            ("OVERRIDING SYSTEM VALUE", Overriding::SystemValue),
            ("OVERRIDING USER VALUE", Overriding::UserValue),
        ])
    }

    fn on_conflict(&mut self) -> Result<OnConflict> {
        let target = if self.accept("ON CONSTRAINT") {
            Some(ConflictTarget::Constraint(self.name()?))
        } else if self.at("(") {
            Some(ConflictTarget::Columns(self.conflict_columns()?))
        } else {
            None
        };
        let mut update = None;
        if !self.accept("DO NOTHING") {
            self.expect("DO UPDATE")?;
            update = Some(ConflictUpdate {
                assignments: self.assignments()?,
                condition: self.clause("WHERE", Self::expr)?,
            });
        }
        Ok(OnConflict { target, update })
    }

    fn conflict_columns(&mut self) -> Result<Vec<String>> {
        let columns = self.parenthesized_list(|parser| {
            if parser.at_name() && parser.peek_ahead(1).is_any(&[",", ")"]) {
                return parser.name();
            }
            parser.unbuilt("ON CONFLICT with more than the names of columns as its target");
            Ok(parser.index_key()?.value.text)
        })?;
        self.unbuilt_clause("ON CONFLICT", "WHERE", Self::expr)?;
        Ok(columns)
    }

    fn assignments(&mut self) -> Result<Vec<Assignment>> {
        self.expect("SET")?;
        self.nested(|parser| parser.list(Self::assignment))
    }

    fn assignment(&mut self) -> Result<Assignment> {
        if self.at("(") {
            let columns = self.parenthesized_list(Self::target_column)?;
            self.expect("=")?;
            return Ok(Assignment::Columns(columns, self.expr()?));
        }
        let column = self.target_column()?;
        self.expect("=")?;
        Ok(Assignment::Column(column, self.expr()?))
    }

    /// `word` goes before the other tables.
    fn search(&mut self, word: &str) -> Result<Search> {
        let others = self.list_clause(word, Self::joined_tables)?;
        let mut condition = None;
        if self.accept("WHERE CURRENT OF") {
            self.unbuilt("WHERE CURRENT OF");
            self.name()?;
        } else {
            condition = self.clause("WHERE", Self::expr)?;
        }
        Ok(Search { others, condition })
    }

    fn merge(&mut self) -> Result<Merge> {
        self.expect("USING")?;
        let source = self.joined_tables()?;
        self.expect("ON")?;
        let on = JoinCondition::On(self.expr()?);
        let mut clauses = vec![self.merge_clause()?];
        while self.at("WHEN") {
            clauses.push(self.merge_clause()?);
        }
        Ok(Merge {
            source,
            on,
            clauses,
        })
    }

    fn merge_clause(&mut self) -> Result<MergeClause> {
        let is_matched =
            self.expect_choice(&[("WHEN MATCHED", true), ("WHEN NOT MATCHED", false)])?;
        let condition = self.clause("AND", Self::expr)?;
        self.expect("THEN")?;
        let action = if self.accept("DO NOTHING") {
            MergeAction::Nothing
        } else if !is_matched {
            self.merge_insert()?
        } else if self.accept("DELETE") {
            MergeAction::Delete
        } else {
            self.expect("UPDATE")?;
            MergeAction::Update(self.assignments()?)
        };
        Ok(MergeClause {
            is_matched,
            condition,
            action,
        })
    }

    fn merge_insert(&mut self) -> Result<MergeAction> {
        self.expect("INSERT")?;
        if self.accept("DEFAULT VALUES") {
            return Ok(MergeAction::Insert {
                columns: Vec::new(),
                overriding: None,
                values: Vec::new(),
            });
        }
        let columns = self.target_columns()?;
        let overriding = self.overriding();
        self.expect("VALUES")?;
        Ok(MergeAction::Insert {
            columns,
            overriding,
            values: self.parenthesized_list(Self::expr)?,
        })
    }
}
