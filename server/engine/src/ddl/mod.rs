//! Hands `CREATE`, `ALTER`, `DROP`, `GRANT` and the like to the code that runs them.
//!
//! Each stages its changes in the transaction, like any other write. The order of a statement's
//! checks matters, since it decides which error the user sees.

mod alter;
mod column;
mod comment;
mod constraint;
mod create;
mod database;
mod dependents;
mod draft;
mod drop;
mod grant;
mod index;
mod like;
mod lookup;
mod membership;
mod owner;
mod password;
mod pool;
mod projection;
mod retype;
mod rewrite;
mod role;
mod schema;
mod sequence;
mod superprojection;
mod table;
pub(crate) mod temporary;
mod truncate;
mod validate;
mod view;

use covey_sql::ast::{Define, Noun};
use covey_sql::error::{Result, bail};
use covey_sql::types::Value;

use self::drop::DropBehavior;
pub use self::password::hashed_password;
use crate::backend::TransactionStatus;
use crate::context::StatementContext;

/// Runs a statement that defines objects, and gives its command tag.
pub(crate) async fn run_definition(
    cx: &mut StatementContext<'_>,
    define: &Define,
    parameters: &[Value],
) -> Result<String> {
    let tag = define.tag();
    cx.check_writable(&tag)?;
    if must_run_alone(define) && cx.transaction_status() != TransactionStatus::Idle {
        bail!(
            ACTIVE_SQL_TRANSACTION,
            "{tag} cannot run inside a transaction block"
        );
    }
    match define {
        Define::CreateDatabase(new, owner) => database::create_database(cx, new, owner.as_ref())?,
        Define::CreateSchema(new, owner) => schema::create_schema(cx, new, owner.as_ref())?,
        Define::CreateTable(create) => {
            if let Some(row_count) = table::create_table(cx, create, parameters).await? {
                return Ok(format!("SELECT {row_count}"));
            }
        }
        Define::CreateView {
            name,
            replaces,
            columns,
            query,
        } => view::create_view(cx, name, *replaces, columns, query)?,
        Define::CreateSequence(name, options) => sequence::create_sequence(cx, name, options)?,
        Define::CreateIndex(create) => index::create_index(cx, create).await?,
        Define::DropIndexes {
            names,
            if_exists,
            cascades,
        } => {
            for name in names {
                index::drop_index(cx, name, *if_exists, DropBehavior::of(*cascades))?;
            }
        }
        Define::CreateProjection(create) => projection::create_projection(cx, create)?,
        Define::RenameProjection {
            old,
            new,
            if_exists,
        } => projection::rename_projection(cx, old, new, *if_exists)?,
        Define::DropProjections { names, if_exists } => {
            for name in names {
                projection::drop_projection(cx, name, *if_exists)?;
            }
        }
        Define::Alter {
            noun,
            name,
            if_exists,
            actions,
        } => alter::alter_named(cx, *noun, name, *if_exists, actions).await?,
        Define::Drop {
            noun,
            names,
            if_exists,
            cascades,
        } => drop::drop_named(cx, *noun, names, *if_exists, DropBehavior::of(*cascades))?,
        Define::Truncate {
            names,
            restarts_identity,
        } => {
            for name in names {
                truncate::truncate_table(cx, name, *restarts_identity)?;
            }
        }
        Define::CreateRole(name, options) => role::create_role(cx, name, options)?,
        Define::AlterRole(name, options) => role::alter_role(cx, name, options)?,
        Define::DropRoles { roles, if_exists } => {
            for name in roles {
                role::drop_role(cx, name, *if_exists)?;
            }
        }
        Define::DropOwned { roles, cascades } => {
            owner::drop_owned(cx, roles, DropBehavior::of(*cascades))?;
        }
        Define::Reassign { roles, new_owner } => owner::reassign_owned(cx, roles, new_owner)?,
        Define::CreatePool {
            name,
            if_not_exists,
            options,
        } => pool::create_pool(cx, name, *if_not_exists, options)?,
        Define::AlterPool(name, options) => pool::alter_pool(cx, name, options)?,
        Define::DropPool { name, if_exists } => pool::drop_pool(cx, name, *if_exists)?,
        Define::Grant(granting) => grant::grant_or_revoke(cx, granting)?,
        Define::Comment(commented, text) => comment::set_comment(cx, commented, text)?,
    }
    Ok(tag)
}

/// Whether the statement is one that a transaction block may not contain.
fn must_run_alone(define: &Define) -> bool {
    match define {
        Define::CreateDatabase(..) => true,
        Define::Drop { noun, .. } => *noun == Noun::Database,
        _ => false,
    }
}
