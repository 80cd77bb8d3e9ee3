use covey_planner::bind::places_of;
use covey_sql::error::{Error, Result, bail};
use covey_sql::syntax::{Commented, Noun};
use covey_storage::catalog::{Change, Object, ObjectKind, Subject};
use covey_storage::ids::ColumnId;

use super::table::Draft;
use crate::session::Session;

impl Session {
    pub(super) fn comment(&mut self, commented: &Commented, text: &str) -> Result<()> {
        let (mut object, subject) = self.commented(commented)?;
        match object.role() {
            Some(_) => self.check_administers(&object)?,
            None => self.rights()?.check_owner(&object)?,
        }
        object.comments.retain(|(other, _)| *other != subject);
        object
            .comments
            .extend((!text.is_empty()).then(|| (subject, text.into())));
        self.stage(Change::Alter(object))
    }

    fn commented(&mut self, commented: &Commented) -> Result<(Object, Subject)> {
        let mut find = |noun, name, is_any| {
            self.find(noun, name, false, is_any)?
                .ok_or_else(|| Error::bug("no object was found"))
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
            Commented::Index(name) => match self.find_index(name)? {
                (name, Some((table, _))) => (self.object(table)?, Subject::Index(name)),
                (name, None) => bail!(UNDEFINED_TABLE, "relation \"{name}\" does not exist"),
            },
            Commented::Role(name) => (self.role(name)?, Subject::Whole),
        })
    }
}
