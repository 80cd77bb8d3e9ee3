//! Binds a projection's formula outside any session, as a node does when it upgrades the catalog.

use std::sync::Arc;

use covey_exec::functions::{Caller, FunctionRegistry};
use covey_sql::error::{Error, Result};
use covey_sql::types::{SqlType, Style};
use covey_storage::catalog::{Catalog, Column, Object, SequenceState, StoredSql};
use covey_storage::ids::{Epoch, ObjectId};
use covey_storage::values::Registry;

use crate::bind::{Binder, Context, Environment, Home, Parameters, SystemTable, VirtualTable};
use crate::rights::{Rights, Versions};
use crate::settings::Settings;

/// Gives the type of a formula over a table that has these columns.
pub fn formula_type(
    catalog: &Catalog,
    functions: &FunctionRegistry,
    table: &Object,
    columns: &[Column],
    formula: &StoredSql,
) -> Result<SqlType> {
    let objects = catalog.objects();
    let database = objects.parent_of(table.parent);
    let (Some(database), Some(owner)) = (database, objects.get(table.owner)) else {
        return Err(Error::bug("a table has no database or no owner"));
    };
    let home = Home {
        database: database.id,
        database_name: database.name.clone(),
        temporary_schema: ObjectId::ROOT,
        temporary_name: String::new(),
        login: owner.clone(),
    };
    let context = Context {
        catalog,
        settings: &Settings::of_user(&owner.name, catalog),
        home: &home,
        rights: &Rights::new(Versions::only(objects), database.id, Some(owner.id)),
        environment: &FunctionsOnly { functions },
        epoch: Epoch::LAST,
        is_past: false,
        session_style: &Style::STORED,
        literal_style: &Style::STORED,
    };
    let mut binder = Binder::new(context, Parameters::Given(&[]));
    let outputs = binder.outputs_for(columns);
    let value = binder.computed_value(formula, columns, &outputs)?;
    Ok(value.sql_type)
}

/// A formula is immutable, so it needs nothing of its environment but functions.
struct FunctionsOnly<'a> {
    functions: &'a FunctionRegistry,
}

#[derive(Debug)]
struct NoSession;

fn no_session<T>() -> Result<T> {
    Err(Error::bug("a stored formula reads the session"))
}

impl Environment for FunctionsOnly<'_> {
    fn functions(&self) -> &FunctionRegistry {
        self.functions
    }

    fn system_table(&self, _: &str, _: &str) -> Option<&'static dyn SystemTable> {
        None
    }

    fn caller(&self, _: Context) -> Arc<dyn Caller> {
        Arc::new(NoSession)
    }

    fn proposals(&self, _: &[Option<&str>], _: Arc<dyn Caller>) -> Result<VirtualTable> {
        no_session()
    }
}

impl Caller for NoSession {
    fn next_values(&self, _: ObjectId, _: usize) -> Result<Vec<i64>> {
        no_session()
    }

    fn current_values(&self, _: ObjectId, _: usize) -> Result<Vec<i64>> {
        no_session()
    }

    fn set_sequence(&self, _: ObjectId, _: SequenceState) -> Result<()> {
        no_session()
    }

    fn oid_of_name(&self, _: Registry, _: &str) -> Result<u32> {
        no_session()
    }

    fn name_of_oid(&self, _: Registry, _: u32) -> Option<String> {
        None
    }
}
