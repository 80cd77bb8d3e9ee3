//! What the binder needs for rows as values, and for the types that are kept as text.

use covey_sql::types::key_of;
use covey_sql::types::record::{Field, Record};

use super::argument::{Any, Element, Texts};
use super::{Builtin, builtins};

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        ":record"(names: Texts, values: Vec<Any>) -> Record {
            let field = |(name, value): (Option<String>, Any)| Field(name.unwrap_or_default(), value.sql_type, value.text.map(String::from));
            Record(names.0.elements.into_iter().zip(values).map(field).collect())
        }
        ":field"(record: Record, place: i32) -> Option<Element> { record.0.into_iter().nth(place as usize).and_then(|field| field.2).map(Element) }
        ":all_fields_null"(record: Record, is_null: bool) -> bool { record.0.iter().all(|field| field.2.is_none() == is_null) }
        ":key"(value: Any) -> Option<Vec<u8>> { value.text.map(|text| key_of(Some(&text), value.sql_type)).transpose()? }

        ":oid_of"(value: &str) -> Option<u32> { value.split(' ').next().and_then(|oid| oid.parse().ok()) }
    }
}
