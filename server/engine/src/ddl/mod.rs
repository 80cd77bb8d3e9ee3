//! `CREATE`, `ALTER`, `DROP`, `GRANT` and their kin. Each stages changes in the transaction, like any other write.

mod alter;
mod column;
mod comment;
mod constraint;
mod drop;
mod grant;
mod index;
mod like;
mod password;
mod pool;
mod projection;
mod role;
mod sequence;
mod table;
pub(crate) mod temporary;
mod view;

use covey_planner::bind::is_system_schema;
use covey_planner::rights::denied;
use covey_sql::ast::{self, Action, ColumnAction, Define, NewName, Noun, ObjectName};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::Value;
use covey_storage::catalog::{Change, Object, ObjectKind, Privilege, SequenceState};
use covey_storage::ids::ObjectId;

use self::alter::alter_object;
use self::comment::set_comment;
use self::drop::drop_named;
use self::grant::{drop_owned, grant_or_revoke, new_owner, reassign};
use self::index::{create_index, drop_index};
pub use self::password::hashed_password;
use self::pool::{alter_pool, create_pool, drop_pool};
use self::projection::{create_projection, drop_projection, rename_projection};
use self::role::{alter_role, create_role, drop_role};
use self::sequence::create_sequence;
use self::table::create_table;
use self::temporary::make_temporary_schema;
use self::view::create_view;
use crate::backend::TransactionStatus;
use crate::context::StatementContext;

const PLAIN_SCHEMA: ObjectKind = ObjectKind::Schema { temporary_on: None };

fn check_schema_name(name: &str) -> Result<()> {
    if name.starts_with("pg_") {
        return Err(SqlState::RESERVED_NAME
            .error(format!("unacceptable schema name \"{name}\""))
            .with_detail("The prefix \"pg_\" is reserved for system schemas."));
    } else if is_system_schema(name) {
        bail!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists");
    }
    Ok(())
}

/// Actions run in turn, but each `USING` must see the row as it was before any of them.
fn check_transforms(actions: &[Action]) -> Result<()> {
    let mut retyped = Vec::new();
    for action in actions {
        let Action::Column(name, ColumnAction::SetType(_, using)) = action else {
            continue;
        };
        let parts = using
            .iter()
            .flat_map(|using| ast::Node::Expr(using).expressions());
        let mut read = parts.filter_map(ast::Expr::column_name);
        if let Some(name) = read.find(|name| retyped.contains(name)) {
            return Err(Error::unsupported(format_args!(
                "USING of column \"{name}\" after its own type has changed"
            ))
            .with_hint("Put this action first, or in a statement of its own."));
        }
        retyped.push(name.as_str());
    }
    Ok(())
}

/// Gives the command tag.
pub(crate) async fn run_definition(
    cx: &mut StatementContext<'_>,
    define: &Define,
    parameters: &[Value],
) -> Result<String> {
    let tag = define.tag();
    cx.check_writable(&tag)?;
    let is_of_database = matches!(
        define,
        Define::CreateDatabase(..)
            | Define::Drop {
                noun: Noun::Database,
                ..
            }
    );
    if is_of_database && cx.transaction_status() != TransactionStatus::Idle {
        bail!(
            ACTIVE_SQL_TRANSACTION,
            "{tag} cannot run inside a transaction block"
        );
    }
    match define {
        Define::CreateDatabase(new, owner) => {
            check_creates_databases(cx)?;
            let (name, owner) = (new.name.last().to_owned(), new_owner(cx, owner.as_ref())?);
            let database = Object::new(
                cx.new_id(),
                ObjectId::ROOT,
                name,
                ObjectKind::Database,
                owner,
            );
            let public = Object::public_schema(cx.new_id(), database.id);
            if create_object(cx, database, new.if_not_exists)? {
                cx.stage(Change::Create(public))?;
            }
        }
        Define::CreateSchema(new, owner) => {
            let (name, owner) = (new.name.last().to_owned(), new_owner(cx, owner.as_ref())?);
            cx.rights()?
                .check(&[Privilege::Create], cx.home().database)?;
            check_schema_name(&name)?;
            create_object(
                cx,
                Object::new(cx.new_id(), cx.home().database, name, PLAIN_SCHEMA, owner),
                new.if_not_exists,
            )?;
        }
        Define::CreateTable(create) => {
            return Ok(create_table(cx, create, parameters)
                .await?
                .map_or(tag, |count| format!("SELECT {count}")));
        }
        Define::CreateView {
            name,
            replaces,
            columns,
            query,
        } => create_view(cx, name, *replaces, columns, query)?,
        Define::CreateSequence(name, options) => create_sequence(cx, name, options)?,
        Define::CreateIndex(create) => create_index(cx, create).await?,
        Define::CreateProjection(create) => create_projection(cx, create)?,
        Define::RenameProjection {
            old,
            new,
            if_exists,
        } => rename_projection(cx, old, new, *if_exists)?,
        Define::DropProjections { names, if_exists } => names
            .iter()
            .try_for_each(|name| drop_projection(cx, name, *if_exists))?,
        Define::DropIndexes {
            names,
            if_exists,
            cascades,
        } => names
            .iter()
            .try_for_each(|name| drop_index(cx, name, *if_exists, *cascades))?,
        Define::Alter {
            noun,
            name,
            if_exists,
            actions,
        } => {
            if let Some(object) = find_object(cx, *noun, name, *if_exists, true)? {
                cx.rights()?.check_owner(&object)?;
                check_transforms(actions)?;
                for action in actions {
                    alter_object(cx, object.id, action).await?;
                }
            }
        }
        Define::Drop {
            noun,
            names,
            if_exists,
            cascades,
        } => drop_named(cx, *noun, names, *if_exists, *cascades)?,
        Define::Truncate {
            names,
            restarts_identity,
        } => names
            .iter()
            .try_for_each(|name| truncate(cx, name, *restarts_identity))?,
        Define::CreateRole(name, options) => create_role(cx, name, options)?,
        Define::AlterRole(name, options) => alter_role(cx, name, options)?,
        Define::DropRoles { roles, if_exists } => roles
            .iter()
            .try_for_each(|role| drop_role(cx, role, *if_exists))?,
        Define::DropOwned { roles, cascades } => drop_owned(cx, roles, *cascades)?,
        Define::Reassign { roles, heir } => reassign(cx, roles, heir)?,
        Define::CreatePool {
            name,
            if_not_exists,
            options,
        } => create_pool(cx, name, *if_not_exists, options)?,
        Define::AlterPool(name, options) => alter_pool(cx, name, options)?,
        Define::DropPool { name, if_exists } => drop_pool(cx, name, *if_exists)?,
        Define::Grant(granting) => grant_or_revoke(cx, granting)?,
        Define::Comment(commented, text) => set_comment(cx, commented, text)?,
    }
    Ok(tag)
}

/// One that the current user will own.
fn new_relation(
    cx: &mut StatementContext,
    schema: ObjectId,
    name: String,
    kind: ObjectKind,
) -> Result<Object> {
    Ok(Object::new(
        cx.new_id(),
        schema,
        name,
        kind,
        cx.rights()?.id(),
    ))
}

fn check_creates_databases(cx: &mut StatementContext) -> Result<()> {
    let may = cx.rights()?.has(|role| role.creates_databases);
    if may {
        Ok(())
    } else {
        Err(denied("permission denied to create database"))
    }
}

/// A copy to change.
fn object_to_change(cx: &mut StatementContext, id: ObjectId) -> Result<Object> {
    Ok(cx
        .catalog()?
        .objects()
        .get(id)
        .ok_or(covey_storage::Error::Dropped)?
        .as_ref()
        .clone())
}

/// False if the name is taken, and that is allowed.
fn create_object(cx: &mut StatementContext, object: Object, if_not_exists: bool) -> Result<bool> {
    match cx.stage(Change::Create(object)) {
        Err(error)
            if if_not_exists
                && [
                    SqlState::DUPLICATE_DATABASE,
                    SqlState::DUPLICATE_OBJECT,
                    SqlState::DUPLICATE_SCHEMA,
                    SqlState::DUPLICATE_TABLE,
                ]
                .contains(&error.state) =>
        {
            cx.notify(format!("{error}, skipping"));
            Ok(false)
        }
        other => other.map(|()| true),
    }
}

/// The schema and name of a new relation. `None` if the name is taken, and that is allowed.
fn place_for(cx: &mut StatementContext, new: &NewName) -> Result<Option<(ObjectId, String)>> {
    let (schema, name) =
        cx.with_context(|context| context.place_for(&new.name, new.is_temporary))?;
    if cx.catalog()?.objects().named(schema, &name).is_some() {
        let exists = Error::from(covey_storage::Error::NameTaken {
            kind: "relation",
            name,
        });
        if !new.if_not_exists {
            return Err(exists);
        }
        cx.notify(format!("{exists}, skipping"));
        return Ok(None);
    }
    if schema == cx.home().temporary_schema {
        make_temporary_schema(cx)?;
    }
    Ok(Some((schema, name)))
}

/// `None` if there is none, and that is allowed. With `any_as_table`, a view or sequence may be called a table.
fn find_object(
    cx: &mut StatementContext,
    noun: Noun,
    name: &ObjectName,
    if_exists: bool,
    any_as_table: bool,
) -> Result<Option<Object>> {
    let (found, if_missing) = cx.with_context(|context| {
        Ok(match noun {
            Noun::Database => (
                context
                    .catalog
                    .objects()
                    .named(ObjectId::ROOT, name.last())
                    .cloned(),
                SqlState::INVALID_CATALOG_NAME,
            ),
            Noun::Pool => (
                context
                    .catalog
                    .objects()
                    .named(ObjectId::POOLS, name.last())
                    .cloned(),
                SqlState::UNDEFINED_OBJECT,
            ),
            Noun::Schema => match context.schema(name.last()) {
                Err(error) if error.state != SqlState::INVALID_SCHEMA_NAME => {
                    return Err(error);
                }
                found => (found.ok().cloned(), SqlState::INVALID_SCHEMA_NAME),
            },
            _ => (
                context
                    .find_relation(name)?
                    .map(|relation| relation.into_own())
                    .transpose()?,
                SqlState::UNDEFINED_TABLE,
            ),
        })
    })?;
    let word = if any_as_table && if_missing == SqlState::UNDEFINED_TABLE {
        "relation"
    } else {
        noun.word()
    };
    let missing = format!("{word} \"{}\" does not exist", name.dotted());
    match found {
        Some(object) if object.noun() == noun.word() || any_as_table && noun == Noun::Table => {
            return Ok(Some(object.as_ref().clone()));
        }
        Some(object) => {
            return Err(SqlState::WRONG_OBJECT_TYPE
                .error(format!("\"{}\" is not a {}", object.name, noun.word()))
                .with_detail(format!("It is a {}.", object.noun())));
        }
        None if if_exists => cx.notify(format!("{missing}, skipping")),
        None => return Err(if_missing.error(missing)),
    }
    Ok(None)
}

fn truncate(cx: &mut StatementContext, name: &ObjectName, restarts_identity: bool) -> Result<()> {
    let (table, catalog) = (
        cx.with_context(|context| context.table(name))?,
        cx.catalog()?,
    );
    cx.rights()?.check(&[Privilege::Truncate], table.id)?;
    cx.spare_later_rows(table.id)?;
    cx.stage(Change::Truncate(table.id))?;
    for (_, object) in catalog
        .objects()
        .sequences_of(table.id)
        .filter(|_| restarts_identity)
    {
        if let ObjectKind::Sequence(sequence) = &object.kind {
            cx.rights()?.check_owner(object)?;
            cx.stage(Change::Restart {
                sequence: object.id,
                from: None,
                to: SequenceState::before(sequence.start),
            })?;
        }
    }
    Ok(())
}

/// What outlives the session must not need what does not.
fn check_lifetimes(cx: &mut StatementContext, object: &Object) -> Result<()> {
    let (catalog, temporary) = (cx.catalog()?, cx.home().temporary_schema);
    let is_temporary = |(id, _): &(ObjectId, _)| {
        catalog
            .objects()
            .get(*id)
            .is_some_and(|needed| needed.parent == temporary)
    };
    if object.parent != temporary && object.dependencies().iter().any(is_temporary) {
        bail!(
            INVALID_TABLE_DEFINITION,
            "a permanent {} cannot refer to a temporary relation",
            object.noun()
        );
    }
    Ok(())
}
