use covey_planner::bind::places_of;
use covey_sql::ast::{Commented, Noun};
use covey_sql::error::{Error, Result, bail};
use covey_storage::catalog::{Change, Object, ObjectKind, Subject};
use covey_storage::ids::ColumnId;

use super::index::find_index;
use super::role::{check_administers, find_role};
use super::table::Draft;
use super::{find_object, object_to_change};
use crate::context::StatementContext;

pub(super) fn set_comment(
    cx: &mut StatementContext,
    commented: &Commented,
    text: &str,
) -> Result<()> {
    let (mut object, subject) = find_commented(cx, commented)?;
    match object.role() {
        Some(_) => check_administers(cx, &object)?,
        None => cx.rights()?.check_owner(&object)?,
    }
    object.comments.retain(|(other, _)| *other != subject);
    object
        .comments
        .extend((!text.is_empty()).then(|| (subject, text.into())));
    cx.stage(Change::Alter(object))
}

fn find_commented(cx: &mut StatementContext, commented: &Commented) -> Result<(Object, Subject)> {
    let mut find = |noun, name, is_any| {
        find_object(cx, noun, name, false, is_any)?.ok_or_else(|| Error::bug("no object was found"))
    };
    Ok(match commented {
        Commented::Object(noun, name) => (find(*noun, name, false)?, Subject::Whole),
        Commented::Column(table, name) => {
            let (object, name) = (find(Noun::Table, table, true)?, std::slice::from_ref(name));
            let id = match &object.kind {
                ObjectKind::View(view) => ColumnId(
                    places_of(&object.name, view.columns.iter().map(|(own, _)| own), name)?[0]
                        as u32
                        + 1,
                ),
                _ => Draft::of(&object)?.id(&name[0])?,
            };
            (object, Subject::Column(id))
        }
        Commented::Constraint(table, name) => {
            let object = find(Noun::Table, table, false)?;
            Draft::of(&object)?.constraint_place(name)?;
            (object, Subject::Constraint(name.clone()))
        }
        Commented::Index(name) => match find_index(cx, name)? {
            (name, Some((table, _))) => (object_to_change(cx, table)?, Subject::Index(name)),
            (name, None) => bail!(UNDEFINED_TABLE, "relation \"{name}\" does not exist"),
        },
        Commented::Role(name) => (find_role(cx, name)?, Subject::Whole),
    })
}
