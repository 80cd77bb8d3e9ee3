//! The Rust types that stand for SQL's in a row function, where no ordinary Rust type does.
//!
//! Arrays and values of any type are held as text, in the stored style.

use std::borrow::Cow;

use covey_sql::error::Result;
use covey_sql::types::array::Array;
use covey_sql::types::{SqlType, Style, json, key_of, restyled};
use covey_storage::values::{Element, Opaque};

pub(super) const INTEGER_ARRAY: SqlType = SqlType::Array(Element::new(&SqlType::Integer));
pub(super) const DOUBLE_ARRAY: SqlType = SqlType::Array(Element::new(&SqlType::Double));
pub(super) const NAME_ARRAY: SqlType = SqlType::Array(Element::new(&SqlType::Name));
pub(super) const ACL_ITEM_ARRAY: SqlType =
    SqlType::Array(Element::new(&SqlType::Opaque(Opaque::AclItem)));

/// A date is days since 1970.
pub struct Date(pub i32);

/// A time is microseconds since midnight.
pub struct Time(pub i64);

/// A `timestamp` is microseconds since 1970, on the clocks of no particular zone.
pub struct Timestamp(pub i64);

/// A `timestamptz` is microseconds since 1970, in UTC.
pub struct TimestampTz(pub i64);

pub struct Name(pub String);

/// A Boolean as `information_schema` shows it.
pub struct YesOrNo(pub bool);

/// A `pg_node_tree`, which here is the text of an expression.
pub struct NodeTree<'a>(pub &'a str);

/// The value of `IS_BINARY` for the type `json`.
pub const JSON: bool = false;
/// The value of `IS_BINARY` for the type `jsonb`.
pub const JSONB: bool = true;

/// An argument of type `json` or `jsonb`.
pub struct Json<'a, const IS_BINARY: bool>(pub &'a str);

/// A result of type `json` or `jsonb`.
pub struct OwnedJson<const IS_BINARY: bool>(pub String);

pub(super) const fn json_type(is_binary: bool) -> SqlType {
    if is_binary {
        SqlType::Jsonb
    } else {
        SqlType::Json
    }
}

pub struct TextArray(pub Array);
pub struct NameArray(pub Array);
pub struct IntegerArray(pub Array);
pub struct DoubleArray(pub Array);
pub struct AclItemArray(pub Array);

/// The rows of a set-returning function.
pub struct Set<T>(pub Vec<T>);

impl<T> FromIterator<T> for Set<T> {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        Self(rows.into_iter().collect())
    }
}

/// An object of the catalog, given by its OID or by its name.
pub enum OidOrName<'a> {
    Oid(u32),
    Name(Cow<'a, str>),
}

/// An array with any type of element.
pub struct AnyArray {
    pub array: Array,
    pub element_type: SqlType,
}

impl AnyArray {
    /// Gives the bytes by which each element compares.
    pub fn sort_keys(&self) -> Result<Vec<Vec<u8>>> {
        let elements = self.array.elements.iter();
        elements
            .map(|text| key_of(text.as_deref(), self.element_type))
            .collect()
    }
}

/// A value with the type of the elements of the call's arrays, or of the call's result.
pub struct AnyElement(pub String);

/// A value of any type, which may be NULL.
pub struct AnyValue<'a> {
    pub text: Option<Cow<'a, str>>,
    pub sql_type: SqlType,
}

impl AnyValue<'_> {
    /// Gives the text that the value is output as.
    pub fn shown(&self, style: &Style) -> Result<Option<Cow<'_, str>>> {
        let text = self.text.as_deref();
        text.map(|text| restyled(text, self.sql_type, style))
            .transpose()
    }

    pub fn to_json(&self, style: &Style) -> Result<String> {
        json::of_value(self.text.as_deref(), self.sql_type, style)
    }
}
