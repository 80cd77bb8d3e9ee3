//! `ALTER`: hands each action to the code that runs it, and renames and moves objects of any kind.

use covey_sql::ast::{Action, ColumnAction, Noun, ObjectName};
use covey_sql::error::{Error, Result, bail};
use covey_storage::catalog::{Change, Object, ObjectKind, Privilege};

use super::column::{add_column, alter_column, drop_column};
use super::constraint::{add_constraints, drop_constraint, rename_constraint};
use super::database::{check_creates_databases, check_not_in_use};
use super::draft::Draft;
use super::drop::DropBehavior;
use super::lookup::{TableMeans, find_object_or_skip, object_to_change};
use super::owner::set_owner;
use super::retype::check_using_clauses;
use super::rewrite::set_partitioning;
use super::schema::check_schema_name;
use super::sequence::{alter_sequence, is_owned_sequence, with_owned_sequences};
use super::superprojection::superprojection_name;
use super::validate::stage_and_validate;
use super::view::rename_view_column;
use crate::context::StatementContext;
use crate::naming::default_superprojection_name;

/// Applies the actions in turn. Each sees the object as the one before has left it.
pub(super) async fn alter_named(
    cx: &mut StatementContext<'_>,
    noun: Noun,
    name: &ObjectName,
    if_exists: bool,
    actions: &[Action],
) -> Result<()> {
    let found = find_object_or_skip(cx, noun, name, TableMeans::AnyRelation, if_exists)?;
    let Some(object) = found else {
        return Ok(());
    };
    cx.rights()?.check_owner(&object)?;
    check_using_clauses(actions)?;
    for action in actions {
        let current = object_to_change(cx, object.id)?;
        apply_action(cx, current, action).await?;
    }
    Ok(())
}

async fn apply_action(
    cx: &mut StatementContext<'_>,
    object: Object,
    action: &Action,
) -> Result<()> {
    let is_view = matches!(object.kind, ObjectKind::View(_));
    match action {
        Action::Rename(name) => rename_object(cx, object, name),
        Action::SetSchema(schema) => set_schema(cx, object, schema),
        Action::SetOwner(owner) => set_owner(cx, object, owner),
        Action::Sequence(options) => alter_sequence(cx, object, options),
        Action::Column(old, ColumnAction::Rename(new)) if is_view => {
            rename_view_column(cx, object, old, new)
        }
        Action::Column(name, action) => alter_column(cx, Draft::of(&object)?, name, action).await,
        Action::AddColumn {
            column,
            if_not_exists,
        } => add_column(cx, Draft::of(&object)?, column, *if_not_exists).await,
        Action::DropColumn {
            name,
            if_exists,
            cascades,
        } => {
            let behavior = DropBehavior::of(*cascades);
            drop_column(cx, &Draft::of(&object)?, name, *if_exists, behavior)
        }
        Action::AddConstraint(element) => {
            let mut draft = Draft::of(&object)?;
            add_constraints(cx, &mut draft, [element])?;
            stage_and_validate(cx, draft).await
        }
        Action::DropConstraint {
            name,
            if_exists,
            cascades,
        } => {
            let behavior = DropBehavior::of(*cascades);
            drop_constraint(cx, &Draft::of(&object)?, name, *if_exists, behavior)
        }
        Action::RenameConstraint(old, new) => rename_constraint(cx, Draft::of(&object)?, old, new),
        Action::Partition(by) => set_partitioning(cx, Draft::of(&object)?, by.as_deref()).await,
    }
}

fn rename_object(cx: &mut StatementContext, mut object: Object, name: &str) -> Result<()> {
    match &object.kind {
        ObjectKind::Database => {
            check_creates_databases(cx)?;
            check_not_in_use(cx, &object, "rename")?;
        }
        ObjectKind::Schema { .. } => {
            check_schema_name(name)?;
            cx.rights()?.check(&[Privilege::Create], object.parent)?;
        }
        ObjectKind::Table(_) => {
            // A superprojection that is named for its table follows the table's name.
            let mut draft = Draft::of(&object)?;
            let superprojection = &mut draft.definition.superprojection;
            if superprojection.name == default_superprojection_name(&object.name) {
                superprojection.name = superprojection_name(cx, object.parent, name)?;
            }
            object = draft.to_object();
        }
        ObjectKind::View(_)
        | ObjectKind::Sequence(_)
        | ObjectKind::Role(_)
        | ObjectKind::Pool(_) => {}
    }
    if object.name == name {
        return Err(object.name_taken().into());
    }
    object.name = name.to_owned();
    cx.stage(Change::Alter(object))
}

/// Moves a relation to another schema. A table takes its sequences with it.
fn set_schema(cx: &mut StatementContext, object: Object, schema_name: &str) -> Result<()> {
    let schema = cx.with_context(|context| Ok(context.schema(schema_name)?.id))?;
    cx.rights()?.check(&[Privilege::Create], schema)?;
    let temporary_schema = cx.home().temporary_schema;
    if schema == temporary_schema || object.parent == temporary_schema {
        return Err(Error::unsupported(
            "moving a relation into or out of the temporary schema",
        ));
    }
    if is_owned_sequence(&object) {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "cannot move an owned sequence into another schema"
        );
    }
    for mut moved in with_owned_sequences(cx, object)? {
        moved.parent = schema;
        cx.stage(Change::Alter(moved))?;
    }
    Ok(())
}
