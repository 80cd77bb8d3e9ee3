//! What the binder needs for rows as values, and for the types that are kept as text.

use super::argument::{Any, Element, Oid, Texts};
use super::{Builtin, builtins};
use crate::error::{SqlState, bail};
use crate::types::record::{Field, Record};
use crate::types::{SqlType, key_of};
use covey_storage::values::Registry;

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        ":record"(names: Texts, values: Vec<Any>) -> Record {
            let field = |(name, value): (Option<String>, Any)| Field(name.unwrap_or_default(), value.sql_type, value.text.map(String::from));
            Record(names.0.elements.into_iter().zip(values).map(field).collect())
        }
        ":field"(record: Record, place: i32) -> Option<Element> { record.0.into_iter().nth(place as usize).and_then(|field| field.2).map(Element) }
        ":all_fields_null"(record: Record, is_null: bool) -> bool { record.0.iter().all(|field| field.2.is_none() == is_null) }
        ":key"(value: Any) -> Option<Vec<u8>> { value.text.map(|text| key_of(Some(&text), value.sql_type)).transpose()? }

        // A listing has a line for each spelling of each object: that spelling, a tab, the OID, a space and the name.
        ":oid_of"(value: &str) -> Option<Oid> { value.split(' ').next().and_then(|oid| oid.parse().ok()).map(Oid) }
        ":object_with_oid"(oid: Oid, listing: &str) -> Element {
            let found = listing.split_once(&format!("\t{} ", oid.0)).and_then(|(_, rest)| rest.lines().next());
            Element(format!("{} {}", oid.0, found.map_or(if oid.0 == 0 { "-".into() } else { oid.0.to_string() }, String::from)))
        }
        ":object_named"(name: &str, listing: &str, is_needed: bool, target: SqlType) -> Option<Element> {
            let spelling = if target == SqlType::Reg(Registry::Type) { name.into() } else { crate::sql::plain_spelling(name) };
            let found = listing.split_once(&format!("\n{spelling}\t")).and_then(|(_, rest)| rest.lines().next());
            let (state, noun) = match target {
                SqlType::Reg(Registry::Class) => (SqlState::UNDEFINED_TABLE, "relation"),
                SqlType::Reg(Registry::Namespace) => (SqlState::INVALID_SCHEMA_NAME, "schema"),
                SqlType::Reg(Registry::Type) => (SqlState::UNDEFINED_OBJECT, "type"),
                SqlType::Reg(Registry::Role) => (SqlState::UNDEFINED_OBJECT, "role"),
                _ if is_needed => bail!(FEATURE_NOT_SUPPORTED, "the names of functions as values are not supported"),
                _ => (SqlState::UNDEFINED_FUNCTION, "function"),
            };
            if found.is_none() && is_needed {
                return Err(state.error(format!("{noun} \"{name}\" does not exist")));
            }
            found.map(|found| Element(found.into()))
        }
    }
}
