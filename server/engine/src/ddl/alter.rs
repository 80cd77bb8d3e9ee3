//! `ALTER`: which action applies to which kind of object, and those that apply to all.

use covey_sql::ast::{Action, ColumnAction};
use covey_sql::error::{Error, Result, bail};
use covey_storage::catalog::{Change, Object, ObjectKind, Privilege, Sequence, Subject};
use covey_storage::ids::ObjectId;

use super::column::{add_column, alter_column, drop_column};
use super::constraint::{add_constraints, tighten};
use super::drop::{Doomed, remove_objects};
use super::grant::set_owner;
use super::projection::{set_partitioning, superprojection_name};
use super::sequence::alter_sequence;
use super::table::Draft;
use super::view::rename_view_column;
use super::{check_creates_databases, check_schema_name, object_to_change};
use crate::context::StatementContext;
use crate::naming::automatic_name;

pub(super) async fn alter_object(
    cx: &mut StatementContext<'_>,
    id: ObjectId,
    action: &Action,
) -> Result<()> {
    let object = object_to_change(cx, id)?;
    match (action, &object.kind) {
        (Action::Rename(name), _) => rename_object(cx, object, name),
        (Action::SetSchema(schema), _) => set_schema(cx, object, schema),
        (Action::SetOwner(owner), _) => set_owner(cx, object, owner),
        (Action::Sequence(options), _) => alter_sequence(cx, object, options),
        (Action::Column(old, ColumnAction::Rename(new)), ObjectKind::View(_)) => {
            rename_view_column(cx, object, old, new)
        }
        (Action::Column(name, action), _) => {
            alter_column(cx, Draft::of(&object)?, name, action).await
        }
        (
            Action::AddColumn {
                column,
                if_not_exists,
            },
            _,
        ) => add_column(cx, Draft::of(&object)?, column, *if_not_exists).await,
        (
            Action::DropColumn {
                name,
                if_exists,
                cascades,
            },
            _,
        ) => drop_column(cx, Draft::of(&object)?, name, *if_exists, *cascades),
        (Action::AddConstraint(element), _) => {
            let mut draft = Draft::of(&object)?;
            add_constraints(cx, &mut draft, [element].into_iter())?;
            tighten(cx, draft).await
        }
        (
            Action::DropConstraint {
                name,
                if_exists,
                cascades,
            },
            _,
        ) => match Draft::of(&object)?.constraint_place(name) {
            Ok(_) => remove_objects(
                cx,
                Doomed {
                    constraint: Some((id, name.clone())),
                    ..Doomed::default()
                },
                &format!("constraint {name} on table {}", object.name),
                *cascades,
            ),
            Err(missing) if *if_exists => {
                cx.notify(format!("{missing}, skipping"));
                Ok(())
            }
            Err(missing) => Err(missing),
        },
        (Action::Partition(by), _) => {
            set_partitioning(cx, Draft::of(&object)?, by.as_deref()).await
        }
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
            cx.stage(Change::Alter(draft.object()))
        }
    }
}

fn rename_object(cx: &mut StatementContext, mut object: Object, name: &str) -> Result<()> {
    match &object.kind {
        ObjectKind::Database => {
            check_creates_databases(cx).and_then(|()| check_not_in_use(cx, &object, "rename"))?
        }
        ObjectKind::Schema { .. } => check_schema_name(name)
            .and_then(|()| cx.rights()?.check(&[Privilege::Create], object.parent))?,
        ObjectKind::Table(_) => {
            let mut draft = Draft::of(&object)?;
            if draft.definition.superprojection.name == automatic_name(&object.name) {
                draft.definition.superprojection.name =
                    superprojection_name(cx, object.parent, name)?;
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
    cx.stage(Change::Alter(Object {
        name: name.into(),
        ..object
    }))
}

/// A table takes its sequences with it.
fn set_schema(cx: &mut StatementContext, object: Object, schema: &str) -> Result<()> {
    let (parent, catalog) = (
        cx.with_context(|context| Ok(context.schema(schema)?.id))?,
        cx.catalog()?,
    );
    cx.rights()?.check(&[Privilege::Create], parent)?;
    if [parent, object.parent].contains(&cx.home().temporary_schema) {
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
    moved.try_for_each(|object| cx.stage(Change::Alter(Object { parent, ..object })))
}

/// Nodes, and tools that know no other, connect to the database that the cluster is named for.
pub(super) fn check_not_in_use(
    cx: &mut StatementContext,
    database: &Object,
    verb: &str,
) -> Result<()> {
    if database.id == cx.home().database {
        bail!(OBJECT_IN_USE, "cannot {verb} the currently open database");
    } else if database.name == cx.catalog()?.database().name {
        bail!(
            OBJECT_IN_USE,
            "cannot {verb} database \"{}\", for which the cluster is named",
            database.name
        );
    }
    Ok(())
}
