//! `CREATE`, `ALTER`, `DROP`, `GRANT` and their kin. Each stages changes in the transaction, like any other write.

mod alter;
mod column;
mod comment;
mod constraint;
mod drop;
mod grant;
mod index;
mod like;
mod pool;
mod projection;
mod role;
mod sequence;
mod table;
mod view;

use std::ops::ControlFlow;

use covey_planner::bind::is_system_schema;
use covey_planner::rights::denied;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::names::MAX_NAME_BYTES;
use covey_sql::syntax::{Action, ColumnAction, Define, NewName, Noun, identifier, name_parts};
use covey_sql::types::Value;
use covey_storage::catalog::{Change, Object, ObjectKind, Privilege, SequenceState};
use covey_storage::ids::ObjectId;
use sqlparser::ast::{self, ObjectName};

pub(crate) use self::table::automatic_name;
use super::{Session, TransactionStatus};

const PLAIN_SCHEMA: ObjectKind = ObjectKind::Schema { temporary_on: None };

/// The name of a database or schema.
fn simple_name(name: &ObjectName) -> Result<String> {
    match <[String; 1]>::try_from(name_parts(name)) {
        Ok([name]) if !name.is_empty() => Ok(name),
        _ => bail!(SYNTAX_ERROR, "improper name: {name}"),
    }
}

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

/// As in `orders_pkey`, or `orders_pkey1` if that is taken.
pub(crate) fn made_name(stem: &str, suffix: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let name = |number: usize| {
        let suffix = if number == 0 {
            format!("_{suffix}")
        } else {
            format!("_{suffix}{number}")
        };
        format!(
            "{}{suffix}",
            &stem[..stem.floor_char_boundary(MAX_NAME_BYTES - suffix.len())]
        )
    };
    (0..)
        .map(name)
        .find(|name| !is_taken(name))
        .unwrap_or_default()
}

/// Actions run in turn, but each `USING` must see the row as it was before any of them.
fn check_transforms(actions: &[Action]) -> Result<()> {
    let mut retyped = Vec::new();
    for action in actions {
        let Action::Column(name, ColumnAction::SetType(_, using)) = action else {
            continue;
        };
        let reads_retyped = ast::visit_expressions(using, |part| {
            let last = match part {
                ast::Expr::Identifier(name) => Some(name),
                ast::Expr::CompoundIdentifier(path) => path.last(),
                _ => None,
            };
            match last.map(identifier).filter(|name| retyped.contains(&name)) {
                Some(name) => ControlFlow::Break(name),
                None => ControlFlow::Continue(()),
            }
        });
        if let ControlFlow::Break(name) = reads_retyped {
            return Err(Error::unsupported(format_args!(
                "USING of column \"{name}\" after its own type has changed"
            ))
            .with_hint("Put this action first, or in a statement of its own."));
        }
        retyped.push(name);
    }
    Ok(())
}

impl Session {
    /// Gives the command tag.
    pub(super) async fn define(&mut self, define: &Define, parameters: &[Value]) -> Result<String> {
        let tag = define.tag();
        self.check_writable(&tag)?;
        let is_of_database = matches!(
            define,
            Define::CreateDatabase(..)
                | Define::Drop {
                    noun: Noun::Database,
                    ..
                }
        );
        if is_of_database && self.transaction_status() != TransactionStatus::Idle {
            bail!(
                ACTIVE_SQL_TRANSACTION,
                "{tag} cannot run inside a transaction block"
            );
        }
        match define {
            Define::CreateDatabase(new, owner) => {
                self.check_creates_databases()?;
                let (name, owner) = (simple_name(&new.name)?, self.new_owner(owner.as_ref())?);
                let database = Object::new(
                    self.new_id(),
                    ObjectId::ROOT,
                    name,
                    ObjectKind::Database,
                    owner,
                );
                let public = Object::public_schema(self.new_id(), database.id);
                if self.create(database, new.if_not_exists)? {
                    self.stage(Change::Create(public))?;
                }
            }
            Define::CreateSchema(new, owner) => {
                let (name, owner) = (simple_name(&new.name)?, self.new_owner(owner.as_ref())?);
                self.rights()?
                    .check(&[Privilege::Create], self.home.database)?;
                check_schema_name(&name)?;
                self.create(
                    Object::new(self.new_id(), self.home.database, name, PLAIN_SCHEMA, owner),
                    new.if_not_exists,
                )?;
            }
            Define::CreateTable(create) => {
                return Ok(self
                    .create_table(create, parameters)
                    .await?
                    .map_or(tag, |count| format!("SELECT {count}")));
            }
            Define::CreateView {
                name,
                replaces,
                columns,
                query,
            } => self.create_view(name, *replaces, columns, query)?,
            Define::CreateSequence(name, options) => self.create_sequence(name, options)?,
            Define::CreateIndex(create) => self.create_index(create).await?,
            Define::CreateProjection(create) => self.create_projection(create)?,
            Define::RenameProjection {
                old,
                new,
                if_exists,
            } => self.rename_projection(old, new, *if_exists)?,
            Define::DropProjections { names, if_exists } => names
                .iter()
                .try_for_each(|name| self.drop_projection(name, *if_exists))?,
            Define::DropIndexes {
                names,
                if_exists,
                cascades,
            } => names
                .iter()
                .try_for_each(|name| self.drop_index(name, *if_exists, *cascades))?,
            Define::Alter {
                noun,
                name,
                if_exists,
                actions,
            } => {
                if let Some(object) = self.find(*noun, name, *if_exists, true)? {
                    self.rights()?.check_owner(&object)?;
                    check_transforms(actions)?;
                    for action in actions {
                        self.alter(object.id, action).await?;
                    }
                }
            }
            Define::Drop {
                noun,
                names,
                if_exists,
                cascades,
            } => self.drop_named(*noun, names, *if_exists, *cascades)?,
            Define::Truncate {
                names,
                restarts_identity,
            } => names
                .iter()
                .try_for_each(|name| self.truncate(name, *restarts_identity))?,
            Define::CreateRole(name, options) => self.create_role(name, options)?,
            Define::AlterRole(name, options) => self.alter_role(name, options)?,
            Define::DropRoles { roles, if_exists } => roles
                .iter()
                .try_for_each(|role| self.drop_role(role, *if_exists))?,
            Define::DropOwned { roles, cascades } => self.drop_owned(roles, *cascades)?,
            Define::Reassign { roles, heir } => self.reassign(roles, heir)?,
            Define::CreatePool {
                name,
                if_not_exists,
                options,
            } => self.create_pool(name, *if_not_exists, options)?,
            Define::AlterPool(name, options) => self.alter_pool(name, options)?,
            Define::DropPool { name, if_exists } => self.drop_pool(name, *if_exists)?,
            Define::Grant(granting) => self.grant(granting)?,
            Define::Comment(commented, text) => self.comment(commented, text)?,
        }
        Ok(tag)
    }

    fn new_id(&self) -> ObjectId {
        self.engine.storage.ids.object()
    }

    /// One that the current user will own.
    fn new_relation(&mut self, schema: ObjectId, name: String, kind: ObjectKind) -> Result<Object> {
        Ok(Object::new(
            self.new_id(),
            schema,
            name,
            kind,
            self.rights()?.id(),
        ))
    }

    fn check_creates_databases(&mut self) -> Result<()> {
        let may = self.rights()?.has(|role| role.creates_databases);
        if may {
            Ok(())
        } else {
            Err(denied("permission denied to create database"))
        }
    }

    /// A copy to change.
    fn object(&mut self, id: ObjectId) -> Result<Object> {
        Ok(self
            .catalog()?
            .objects()
            .get(id)
            .ok_or(covey_storage::Error::Dropped)?
            .as_ref()
            .clone())
    }

    /// False if the name is taken, and that is allowed.
    fn create(&mut self, object: Object, if_not_exists: bool) -> Result<bool> {
        match self.stage(Change::Create(object)) {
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
                self.notify(format!("{error}, skipping"));
                Ok(false)
            }
            other => other.map(|()| true),
        }
    }

    /// The schema and name of a new relation. `None` if the name is taken, and that is allowed.
    fn place_for(&mut self, new: &NewName) -> Result<Option<(ObjectId, String)>> {
        let (schema, name) =
            self.with_context(|context| context.place_for(&new.name, new.is_temporary))?;
        if self.catalog()?.objects().named(schema, &name).is_some() {
            let exists = Error::from(covey_storage::Error::NameTaken {
                kind: "relation",
                name,
            });
            if !new.if_not_exists {
                return Err(exists);
            }
            self.notify(format!("{exists}, skipping"));
            return Ok(None);
        }
        if schema == self.home.temporary_schema {
            self.make_temporary_schema()?;
        }
        Ok(Some((schema, name)))
    }

    /// `None` if there is none, and that is allowed. With `any_as_table`, a view or sequence may be called a table.
    fn find(
        &mut self,
        noun: Noun,
        name: &ObjectName,
        if_exists: bool,
        any_as_table: bool,
    ) -> Result<Option<Object>> {
        let (found, if_missing) = self.with_context(|context| {
            Ok(match noun {
                Noun::Database => (
                    context
                        .catalog
                        .objects()
                        .named(ObjectId::ROOT, &simple_name(name)?)
                        .cloned(),
                    SqlState::INVALID_CATALOG_NAME,
                ),
                Noun::Pool => (
                    context
                        .catalog
                        .objects()
                        .named(ObjectId::POOLS, &simple_name(name)?)
                        .cloned(),
                    SqlState::UNDEFINED_OBJECT,
                ),
                Noun::Schema => match context.schema(&simple_name(name)?) {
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
            "relation".into()
        } else {
            noun.word()
        };
        let missing = format!("{word} \"{}\" does not exist", name_parts(name).join("."));
        match found {
            Some(object) if object.noun() == noun.word() || any_as_table && noun == Noun::Table => {
                return Ok(Some(object.as_ref().clone()));
            }
            Some(object) => {
                return Err(SqlState::WRONG_OBJECT_TYPE
                    .error(format!("\"{}\" is not a {}", object.name, noun.word()))
                    .with_detail(format!("It is a {}.", object.noun())));
            }
            None if if_exists => self.notify(format!("{missing}, skipping")),
            None => return Err(if_missing.error(missing)),
        }
        Ok(None)
    }

    /// Rows that others add once the client has been told that a table is emptied or dropped must not be taken along.
    pub(super) fn spare_later_rows(&mut self, table: ObjectId) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Open {
            self.work()?.depend_on(table);
        }
        Ok(())
    }

    fn truncate(&mut self, name: &ObjectName, restarts_identity: bool) -> Result<()> {
        let (table, catalog) = (
            self.with_context(|context| context.table(name))?,
            self.catalog()?,
        );
        self.rights()?.check(&[Privilege::Truncate], table.id)?;
        self.spare_later_rows(table.id)?;
        self.stage(Change::Truncate(table.id))?;
        for (_, object) in catalog
            .objects()
            .sequences_of(table.id)
            .filter(|_| restarts_identity)
        {
            if let ObjectKind::Sequence(sequence) = &object.kind {
                self.rights()?.check_owner(object)?;
                self.stage(Change::Restart {
                    sequence: object.id,
                    from: None,
                    to: SequenceState::before(sequence.start),
                })?;
            }
        }
        Ok(())
    }

    /// What outlives the session must not need what does not.
    fn check_lifetimes(&mut self, object: &Object) -> Result<()> {
        let (catalog, temporary) = (self.catalog()?, self.home.temporary_schema);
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
}
