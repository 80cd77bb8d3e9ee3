//! The functions that describe the catalog, or that read or change the session, and the registry
//! that holds them with all the others.

mod access;
mod catalog;
mod definitions;
mod session;
mod types;

use std::any::Any;
use std::sync::{Arc, LazyLock};

use covey_exec::functions::declaration::values::OidOrName;
use covey_exec::functions::declaration::{Argument, FunctionRegistry, Parameter, Reader};
use covey_planner::bind::rewritten_functions;
use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::Object;
use covey_storage::ids::ObjectId;

use crate::introspection::pg_catalog::{Class, Viewpoint};

/// Gives every function that a node has: those of this module, and those declared below it.
pub fn function_registry() -> &'static Arc<FunctionRegistry> {
    static REGISTRY: LazyLock<Arc<FunctionRegistry>> = LazyLock::new(|| {
        let below = [rewritten_functions(), covey_exec::functions::declared()].concat();
        let lists = [
            below.as_slice(),
            access::FUNCTIONS,
            catalog::FUNCTIONS,
            definitions::FUNCTIONS,
            session::FUNCTIONS,
            types::FUNCTIONS,
        ];
        Arc::new(FunctionRegistry::new(lists.concat()))
    });
    &REGISTRY
}

/// A function with a parameter of this type is given what its statement sees.
impl Argument for &Viewpoint {
    type Value<'a> = &'a Viewpoint;
    const PARAMETER: Parameter = Parameter::Caller;

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        let caller: &dyn Any = reader.call().caller()?;
        match caller.downcast_ref() {
            Some(viewpoint) => Ok(Some(viewpoint)),
            None => Err(Error::bug("a caller is not a session")),
        }
    }
}

/// Finds a relation. An unknown OID gives `None`, but an unknown name is an error.
fn find_class<'a>(viewpoint: &'a Viewpoint, key: &OidOrName) -> Result<Option<Class<'a>>> {
    match key {
        OidOrName::Oid(oid) => Ok(viewpoint.class(*oid)),
        OidOrName::Name(name) => viewpoint.class_named(name).map(Some),
    }
}

/// Finds a database, a role or a schema. An unknown OID gives `None`, but an unknown name is an
/// error.
fn find_child<'a>(
    viewpoint: &'a Viewpoint,
    parent: ObjectId,
    key: &OidOrName,
) -> Result<Option<&'a Object>> {
    let name = match key {
        OidOrName::Oid(oid) => return Ok(viewpoint.child_with_oid(parent, *oid)),
        OidOrName::Name(name) => name,
    };
    if let Some(object) = viewpoint.catalog.objects().named(parent, name) {
        return Ok(Some(object));
    }
    let (state, noun) = match parent {
        ObjectId::ROOT => (SqlState::INVALID_CATALOG_NAME, "database"),
        ObjectId::ROLES => (SqlState::UNDEFINED_OBJECT, "role"),
        _ => (SqlState::INVALID_SCHEMA_NAME, "schema"),
    };
    Err(state.error(format!("{noun} \"{name}\" does not exist")))
}
