//! `LIKE` in `CREATE TABLE`: what a new table takes from another relation.

use std::sync::Arc;

use covey_planner::bind::Relation;
use covey_sql::ast::{Filler, Like, Property, SequenceOptions};
use covey_sql::error::{Error, Result, bail};
use covey_storage::catalog::{
    Column, Constraint, Object, ObjectKind, Privilege, Rule, StoredSql, Subject, UniqueKey,
};
use covey_storage::ids::ColumnId;

use super::column::set_filler;
use super::table::Draft;
use crate::context::StatementContext;

pub(super) struct Model<'a> {
    pub(super) like: &'a Like,
    pub(super) columns: Vec<Column>,
    object: Arc<Object>,
}

impl Model<'_> {
    fn includes(&self, property: Property) -> bool {
        self.like.included.contains(&property)
    }

    fn copy_comment(&self, draft: &mut Draft, own: &Subject, new: Subject) {
        let comment = self
            .object
            .comment(own)
            .filter(|_| self.includes(Property::Comments));
        draft
            .base
            .comments
            .extend(comment.map(|text| (new, text.clone())));
    }

    /// The rule for the draft's columns, if it is to be copied.
    fn copied_rule(&self, draft: &Draft, rule: &Rule) -> Option<Rule> {
        let new_id = |id: &ColumnId| {
            let name = &self.columns.iter().find(|column| column.id == *id)?.name;
            draft
                .definition
                .columns
                .iter()
                .find(|column| column.name == *name)
                .map(|column| column.id)
        };
        let copied = |sql: &StoredSql| {
            let columns = sql
                .columns
                .iter()
                .filter_map(|(id, name)| Some((new_id(id)?, name.clone())))
                .collect();
            StoredSql {
                columns,
                ..sql.clone()
            }
        };
        let new_key = |key: &UniqueKey| UniqueKey {
            columns: key.columns.iter().filter_map(new_id).collect(),
            ..*key
        };
        match rule {
            Rule::Check(check) if self.includes(Property::Constraints) => {
                Some(Rule::Check(copied(check)))
            }
            Rule::Unique(key) if self.includes(Property::Indexes) => {
                Some(Rule::Unique(new_key(key)))
            }
            Rule::Index { body, key } if self.includes(Property::Indexes) => Some(Rule::Index {
                body: copied(body),
                key: key.as_ref().map(new_key),
            }),
            _ => None,
        }
    }

    fn copy_constraints(&self, draft: &mut Draft) -> Result<()> {
        for own in self
            .object
            .definition()
            .into_iter()
            .flat_map(|definition| &definition.constraints)
        {
            let Some(rule) = self.copied_rule(draft, &own.rule) else {
                continue;
            };
            if rule.key().is_some_and(|key| key.is_primary) {
                draft.check_no_primary_key()?;
            }
            let name = if rule.has_index() {
                draft.name_for(&rule)
            } else {
                own.name.clone()
            };
            draft.check_constraint_name(&name)?;
            for subject in [Subject::Constraint, Subject::Index] {
                self.copy_comment(draft, &subject(own.name.clone()), subject(name.clone()));
            }
            draft.definition.constraints.push(Constraint { name, rule });
        }
        Ok(())
    }
}

pub(super) fn find_model<'a>(cx: &mut StatementContext, like: &'a Like) -> Result<Model<'a>> {
    let Relation::Own(object) = cx.with_context(|context| context.relation(&like.source))? else {
        return Err(Error::unsupported("LIKE of a system table"));
    };
    cx.rights()?.check(&[Privilege::Select], object.id)?;
    let columns = match &object.kind {
        ObjectKind::Table(definition) => definition.columns.clone(),
        ObjectKind::View(view) => (1..)
            .zip(&view.columns)
            .map(|(id, (name, sql_type))| Column::new(ColumnId(id), name.clone(), *sql_type))
            .collect(),
        _ => bail!(
            WRONG_OBJECT_TYPE,
            "relation \"{}\" is invalid in LIKE clause",
            object.name
        ),
    };
    Ok(Model {
        like,
        columns,
        object,
    })
}

/// The draft already has the model's names and types.
pub(super) fn copy_properties(
    cx: &mut StatementContext,
    model: &Model,
    draft: &mut Draft,
) -> Result<()> {
    for own in &model.columns {
        let place = draft.place(&own.name)?;
        let column = &mut draft.definition.columns[place];
        column.not_null = own.not_null;
        column.default = own
            .default
            .clone()
            .filter(|_| own.identity.is_none() && model.includes(Property::Defaults));
        let subject = Subject::Column(column.id);
        model.copy_comment(draft, &Subject::Column(own.id), subject);
        if own.identity.is_some() && model.includes(Property::Identity) {
            let options = identity_options(cx, &model.object, own.id)?;
            let filler = Filler::Sequence(own.identity, Box::new(options));
            set_filler(cx, draft, place, Some(&filler))?;
        }
    }
    model.copy_constraints(draft)
}

fn identity_options(
    cx: &mut StatementContext,
    table: &Object,
    column: ColumnId,
) -> Result<SequenceOptions> {
    let catalog = cx.catalog()?;
    let Some(ObjectKind::Sequence(own)) = catalog
        .objects()
        .sequence_of(table.id, column)
        .map(|own| &own.kind)
    else {
        return Err(Error::bug("an identity has no sequence"));
    };
    Ok(SequenceOptions {
        increment: Some(own.increment),
        min: Some(Some(own.least)),
        max: Some(Some(own.greatest)),
        start: Some(own.start),
        cycles: Some(own.cycles),
        ..SequenceOptions::default()
    })
}
