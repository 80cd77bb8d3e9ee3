//! `LIKE` in `CREATE TABLE`: what a new table copies from another relation.

use std::sync::Arc;

use covey_planner::bind::Relation;
use covey_sql::ast::{ColumnDefault, Like, Property, SequenceOptions};
use covey_sql::error::{Error, Result, bail};
use covey_storage::catalog::{
    Column, Constraint, Object, ObjectKind, Privilege, Rule, StoredSql, Subject, UniqueKey, View,
};
use covey_storage::ids::ColumnId;

use super::column::set_default;
use super::draft::Draft;
use super::sequence::identity_sequence;
use crate::context::StatementContext;

/// The table or view that a `LIKE` clause names.
pub(super) struct LikeSource<'a> {
    pub(super) like: &'a Like,
    pub(super) columns: Vec<Column>,
    object: Arc<Object>,
}

impl<'a> LikeSource<'a> {
    /// Finds the relation, which the user must be allowed to read.
    pub(super) fn find(cx: &mut StatementContext, like: &'a Like) -> Result<Self> {
        let relation = cx.with_context(|context| context.relation(&like.source))?;
        let Relation::Stored(object) = relation else {
            return Err(Error::unsupported("LIKE of a system table"));
        };
        cx.rights()?.check(&[Privilege::Select], object.id)?;
        let columns = match &object.kind {
            ObjectKind::Table(definition) => definition.columns.clone(),
            ObjectKind::View(view) => numbered_columns(view),
            _ => bail!(
                WRONG_OBJECT_TYPE,
                "relation \"{}\" is invalid in LIKE clause",
                object.name
            ),
        };
        Ok(Self {
            like,
            columns,
            object,
        })
    }

    /// Copies `NOT NULL` and what the clause includes to a draft that has the source's columns.
    pub(super) fn copy_properties(
        &self,
        cx: &mut StatementContext,
        draft: &mut Draft,
    ) -> Result<()> {
        for column in &self.columns {
            self.copy_column_properties(cx, draft, column)?;
        }
        if let Some(definition) = self.object.definition() {
            for constraint in &definition.constraints {
                self.copy_constraint(draft, constraint)?;
            }
        }
        Ok(())
    }

    fn includes(&self, property: Property) -> bool {
        self.like.included.contains(&property)
    }

    fn copy_column_properties(
        &self,
        cx: &mut StatementContext,
        draft: &mut Draft,
        source: &Column,
    ) -> Result<()> {
        let position = draft.column_position(&source.name)?;
        let column = &mut draft.definition.columns[position];
        column.not_null = source.not_null;
        // An identity's default draws from the source's sequence, so it is never copied.
        if source.identity.is_none() && self.includes(Property::Defaults) {
            column.default = source.default.clone();
        }
        let id = column.id;
        self.copy_comment(draft, &Subject::Column(source.id), Subject::Column(id));
        if source.identity.is_some() && self.includes(Property::Identity) {
            let options = self.identity_options(cx, source)?;
            let default = ColumnDefault::Sequence(source.identity, Box::new(options));
            set_default(cx, draft, position, Some(&default))?;
        }
        Ok(())
    }

    /// Gives the options that make a sequence like that of an identity column of the source.
    fn identity_options(
        &self,
        cx: &mut StatementContext,
        column: &Column,
    ) -> Result<SequenceOptions> {
        let object = identity_sequence(cx, self.object.id, column)?;
        let Some(ObjectKind::Sequence(sequence)) = object.map(|object| object.kind) else {
            return Err(Error::bug("an identity has no sequence"));
        };
        Ok(SequenceOptions {
            increment: Some(sequence.increment),
            min: Some(Some(sequence.min)),
            max: Some(Some(sequence.max)),
            start: Some(sequence.start),
            cycles: Some(sequence.cycles),
            ..SequenceOptions::default()
        })
    }

    fn copy_comment(&self, draft: &mut Draft, source: &Subject, target: Subject) {
        if self.includes(Property::Comments)
            && let Some(text) = self.object.comment(source)
        {
            draft.base.comments.push((target, text.clone()));
        }
    }

    fn copy_constraint(&self, draft: &mut Draft, source: &Constraint) -> Result<()> {
        let Some(rule) = self.copy_rule(draft, &source.rule) else {
            return Ok(());
        };
        if rule.key().is_some_and(|key| key.is_primary) {
            draft.check_no_primary_key()?;
        }
        // The tables of a schema share the names of indexes, so a copy of one needs a new name.
        let kept_name = if rule.has_index() {
            None
        } else {
            Some(source.name.as_str())
        };
        let name = draft.add_constraint(kept_name, rule)?;
        for subject in [Subject::Constraint, Subject::Index] {
            self.copy_comment(draft, &subject(source.name.clone()), subject(name.clone()));
        }
        Ok(())
    }

    /// Gives a rule in terms of the draft's columns, or `None` if the clause does not include it.
    fn copy_rule(&self, draft: &Draft, rule: &Rule) -> Option<Rule> {
        match rule {
            Rule::Check(check) if self.includes(Property::Constraints) => {
                Some(Rule::Check(self.copy_sql(draft, check)))
            }
            Rule::Unique(key) if self.includes(Property::Indexes) => {
                Some(Rule::Unique(self.copy_key(draft, key)))
            }
            Rule::Index { body, key } if self.includes(Property::Indexes) => Some(Rule::Index {
                body: self.copy_sql(draft, body),
                key: key.as_ref().map(|key| self.copy_key(draft, key)),
            }),
            _ => None,
        }
    }

    fn copy_sql(&self, draft: &Draft, sql: &StoredSql) -> StoredSql {
        let mut columns = Vec::new();
        for (source_id, name) in &sql.columns {
            if let Some(id) = self.id_in_draft(draft, *source_id) {
                columns.push((id, name.clone()));
            }
        }
        StoredSql {
            columns,
            ..sql.clone()
        }
    }

    fn copy_key(&self, draft: &Draft, key: &UniqueKey) -> UniqueKey {
        let source_ids = key.columns.iter();
        let ids = source_ids.filter_map(|&id| self.id_in_draft(draft, id));
        UniqueKey {
            columns: ids.collect(),
            ..*key
        }
    }

    /// Gives the id that a column of the source has in the draft.
    fn id_in_draft(&self, draft: &Draft, source_id: ColumnId) -> Option<ColumnId> {
        let source = self.columns.iter().find(|column| column.id == source_id)?;
        draft.column_id(&source.name).ok()
    }
}

/// Gives a view's columns with the ids that its comments use, which count from 1.
fn numbered_columns(view: &View) -> Vec<Column> {
    let mut columns = Vec::new();
    for (number, (name, sql_type)) in (1..).zip(&view.columns) {
        columns.push(Column::new(ColumnId(number), name.clone(), *sql_type));
    }
    columns
}
