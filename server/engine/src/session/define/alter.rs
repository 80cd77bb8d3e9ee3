//! `ALTER`: which action applies to which kind of object, and those that apply to all.

use covey_sql::error::{Error, Result, bail};
use covey_sql::syntax::{Action, ColumnAction};
use covey_storage::catalog::{Change, Object, ObjectKind, Privilege, Sequence, Subject};
use covey_storage::ids::ObjectId;

use super::check_schema_name;
use super::drop::Doomed;
use super::table::{Draft, automatic_name};
use crate::session::Session;

impl Session {
    pub(super) async fn alter(&mut self, id: ObjectId, action: &Action) -> Result<()> {
        let object = self.object(id)?;
        match (action, &object.kind) {
            (Action::Rename(name), _) => self.rename(object, name),
            (Action::SetSchema(_), ObjectKind::Database | ObjectKind::Schema { .. }) => {
                bail!(SYNTAX_ERROR, "syntax error at or near \"SCHEMA\"")
            }
            (Action::SetSchema(schema), _) => self.set_schema(object, schema),
            (Action::SetOwner(owner), _) => self.set_owner(object, owner),
            (Action::Sequence(options), _) => self.alter_sequence(object, options),
            (Action::Column(old, ColumnAction::Rename(new)), ObjectKind::View(_)) => {
                self.rename_view_column(object, old, new)
            }
            (Action::Column(name, action), _) => {
                self.alter_column(Draft::of(&object)?, name, action).await
            }
            (
                Action::AddColumn {
                    column,
                    if_not_exists,
                },
                _,
            ) => {
                self.add_column(Draft::of(&object)?, column, *if_not_exists)
                    .await
            }
            (
                Action::DropColumn {
                    name,
                    if_exists,
                    cascades,
                },
                _,
            ) => self.drop_column(Draft::of(&object)?, name, *if_exists, *cascades),
            (Action::AddConstraint(element), _) => {
                let mut draft = Draft::of(&object)?;
                self.add_constraints(&mut draft, [element].into_iter())?;
                self.tighten(draft).await
            }
            (
                Action::DropConstraint {
                    name,
                    if_exists,
                    cascades,
                },
                _,
            ) => match Draft::of(&object)?.constraint_place(name) {
                Ok(_) => self.remove(
                    Doomed {
                        constraint: Some((id, name.clone())),
                        ..Doomed::default()
                    },
                    &format!("constraint {name} on table {}", object.name),
                    *cascades,
                ),
                Err(missing) if *if_exists => {
                    self.notify(format!("{missing}, skipping"));
                    Ok(())
                }
                Err(missing) => Err(missing),
            },
            (Action::Partition(by), _) => self.partition(Draft::of(&object)?, by.as_deref()).await,
            (Action::RenameConstraint(old, new), _) => {
                let mut draft = Draft::of(&object)?;
                let place = draft.constraint_place(old)?;
                draft.check_constraint_name(new)?;
                draft.definition.constraints[place].name = new.clone();
                for (subject, _) in &mut draft.base.comments {
                    if let Subject::Constraint(name) | Subject::Index(name) = subject
                        && name == old
                    {
                        name.clone_from(new);
                    }
                }
                self.stage(Change::Alter(draft.object()))
            }
        }
    }

    fn rename(&mut self, mut object: Object, name: &str) -> Result<()> {
        match &object.kind {
            ObjectKind::Database => self
                .check_creates_databases()
                .and_then(|()| self.check_not_in_use(&object, "rename"))?,
            ObjectKind::Schema { .. } => check_schema_name(name)
                .and_then(|()| self.rights()?.check(&[Privilege::Create], object.parent))?,
            ObjectKind::Table(_) => {
                let mut draft = Draft::of(&object)?;
                if draft.definition.superprojection.name == automatic_name(&object.name) {
                    draft.definition.superprojection.name =
                        self.superprojection_name(object.parent, name)?;
                }
                object = draft.object();
            }
            ObjectKind::View(_)
            | ObjectKind::Sequence(_)
            | ObjectKind::Role(_)
            | ObjectKind::Pool(_) => {}
        }
        if object.name == name {
            return Err(object.name_taken().into());
        }
        self.stage(Change::Alter(Object {
            name: name.into(),
            ..object
        }))
    }

    /// A table takes its sequences with it.
    fn set_schema(&mut self, object: Object, schema: &str) -> Result<()> {
        let (parent, catalog) = (
            self.with_context(|context| Ok(context.schema(schema)?.id))?,
            self.catalog()?,
        );
        self.rights()?.check(&[Privilege::Create], parent)?;
        if [parent, object.parent].contains(&self.home.temporary_schema) {
            return Err(Error::unsupported(
                "moving a relation into or out of the temporary schema",
            ));
        } else if matches!(
            object.kind,
            ObjectKind::Sequence(Sequence { owner: Some(_), .. })
        ) {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot move an owned sequence into another schema"
            );
        }
        let mut moved = catalog
            .objects()
            .sequences_of(object.id)
            .map(|(_, sequence)| sequence.as_ref().clone())
            .chain([object]);
        moved.try_for_each(|object| self.stage(Change::Alter(Object { parent, ..object })))
    }

    /// Nodes, and tools that know no other, connect to the database that the cluster is named for.
    pub(super) fn check_not_in_use(&mut self, database: &Object, verb: &str) -> Result<()> {
        if database.id == self.home.database {
            bail!(OBJECT_IN_USE, "cannot {verb} the currently open database");
        } else if database.name == self.catalog()?.database().name {
            bail!(
                OBJECT_IN_USE,
                "cannot {verb} database \"{}\", for which the cluster is named",
                database.name
            );
        }
        Ok(())
    }
}
