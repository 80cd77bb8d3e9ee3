//! Turns the OIDs that the `reg*` types hold into names, and names into OIDs.

use covey_planner::rights::no_such_role;
use covey_sql::error::{Result, bail};
use covey_sql::names::quoted_if_needed;
use covey_sql::types::type_name;
use covey_storage::ids::ObjectId;
use covey_storage::values::Registry;

use super::routines::routines_named;
use super::viewpoint::{last_name, type_oid};
use super::{Viewpoint, routine_with_oid};

impl Viewpoint {
    /// Gives the text that shows a value of a `reg*` type, if the OID names anything.
    pub(crate) fn registered_name(&self, registry: Registry, oid: u32) -> Option<String> {
        match registry {
            Registry::Class => Some(self.shown_name(self.class(oid)?)),
            Registry::Type => type_name(oid, None),
            Registry::Namespace => Some(quoted_if_needed(self.schema_with_oid(oid)?.name)),
            Registry::Role => {
                let role = self.child_with_oid(ObjectId::ROLES, oid)?;
                Some(quoted_if_needed(&role.name))
            }
            Registry::Proc => Some(routine_with_oid(oid)?.name.clone()),
            Registry::Procedure => {
                let routine = routine_with_oid(oid)?;
                Some(format!("{}({})", routine.name, routine.arguments(",")))
            }
        }
    }

    /// Reads a value of a `reg*` type that is given as a name.
    pub(crate) fn registered_oid(&self, registry: Registry, text: &str) -> Result<u32> {
        match registry {
            Registry::Class => Ok(self.class_named(text)?.oid()),
            Registry::Type => type_oid(text),
            Registry::Role => {
                let name = last_name(text);
                match self.catalog.objects().named(ObjectId::ROLES, &name) {
                    Some(role) => Ok(role.oid),
                    None => Err(no_such_role(&name)),
                }
            }
            Registry::Namespace => match self.schema_named(&last_name(text)) {
                Some(schema) => Ok(schema.oid),
                None => bail!(INVALID_SCHEMA_NAME, "schema \"{text}\" does not exist"),
            },
            Registry::Proc | Registry::Procedure => routine_oid(text),
        }
    }
}

/// Finds a function by its name, which a list of its parameters' types may follow.
fn routine_oid(text: &str) -> Result<u32> {
    let signature = text.trim_end().trim_end_matches(')').split_once('(');
    let name = signature.map_or(text, |(name, _)| name);
    let mut matches: Vec<_> = routines_named(&last_name(name)).iter().collect();
    if let Some((_, list)) = signature {
        let types = list.split_terminator(',').map(type_oid);
        let types = types.collect::<Result<Vec<_>>>()?;
        matches.retain(|routine| routine.parameters == types);
    }
    match matches[..] {
        [only] => Ok(only.oid),
        [] => bail!(UNDEFINED_FUNCTION, "function \"{text}\" does not exist"),
        _ => bail!(
            AMBIGUOUS_FUNCTION,
            "more than one function named \"{text}\""
        ),
    }
}
