//! `COMMENT ON`.

use covey_sql::ast::{Commented, Noun};
use covey_sql::error::{Result, bail};
use covey_storage::catalog::{Change, Object, ObjectKind, Subject};
use covey_storage::ids::ColumnId;

use super::draft::Draft;
use super::index::find_index;
use super::lookup::{TableMeans, find_object, object_to_change};
use super::membership::check_administers;
use super::role::find_role;
use super::view::view_column_position;
use crate::context::StatementContext;

/// Sets a comment. An empty text removes it.
pub(super) fn set_comment(
    cx: &mut StatementContext,
    commented: &Commented,
    text: &str,
) -> Result<()> {
    let (mut object, subject) = find_subject(cx, commented)?;
    if object.role().is_some() {
        check_administers(cx, &object)?;
    } else {
        cx.rights()?.check_owner(&object)?;
    }
    object.comments.retain(|(other, _)| *other != subject);
    if !text.is_empty() {
        object.comments.push((subject, text.to_owned()));
    }
    cx.stage(Change::Alter(object))
}

/// Gives the object that keeps the comment, and the part of it that the comment is about.
fn find_subject(cx: &mut StatementContext, commented: &Commented) -> Result<(Object, Subject)> {
    match commented {
        Commented::Object(noun, name) => {
            let object = find_object(cx, *noun, name, TableMeans::OnlyTable)?;
            Ok((object, Subject::Whole))
        }
        Commented::Column(relation, name) => {
            let relation = find_object(cx, Noun::Table, relation, TableMeans::AnyRelation)?;
            let column = column_id(&relation, name)?;
            Ok((relation, Subject::Column(column)))
        }
        Commented::Constraint(table, name) => {
            let table = find_object(cx, Noun::Table, table, TableMeans::OnlyTable)?;
            Draft::of(&table)?.constraint_position(name)?;
            Ok((table, Subject::Constraint(name.clone())))
        }
        Commented::Index(name) => {
            let Some(index) = find_index(cx, name)? else {
                let name = name.last();
                bail!(UNDEFINED_TABLE, "relation \"{name}\" does not exist");
            };
            let table = object_to_change(cx, index.table)?;
            Ok((table, Subject::Index(name.last().to_owned())))
        }
        Commented::Role(name) => Ok((find_role(cx, name)?, Subject::Whole)),
    }
}

/// Gives the id of a column of a table or a view. A view's columns are numbered from 1.
fn column_id(relation: &Object, name: &str) -> Result<ColumnId> {
    if let ObjectKind::View(view) = &relation.kind {
        let position = view_column_position(&relation.name, view, name)?;
        return Ok(ColumnId(position as u32 + 1));
    }
    Draft::of(relation)?.column_id(name)
}
