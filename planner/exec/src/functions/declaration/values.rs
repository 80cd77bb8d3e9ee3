//! The Rust types that stand for SQL's in a row function, where no ordinary Rust type does.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use covey_sql::error::Result;
use covey_sql::types::array::Array;
use covey_sql::types::{SqlType, Style, output_text};
pub use covey_storage::values::jsonb::Jsonb;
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

/// An argument of type `json`.
pub struct Json<'a>(pub &'a str);

/// A result of type `json`.
pub struct OwnedJson(pub String);

/// A result of type `jsonb`, in its binary form.
pub struct OwnedJsonb(pub Vec<u8>);

pub struct TextArray(pub Array<String>);
pub struct NameArray(pub Array<String>);
pub struct IntegerArray(pub Array<i32>);
pub struct DoubleArray(pub Array<f64>);
pub struct AclItemArray(pub Array<String>);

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

/// A value of any type, which may be NULL. Its column may be in member form.
#[derive(Clone, Copy)]
pub struct AnyValue<'a> {
    pub column: &'a ArrayRef,
    pub index: usize,
    pub sql_type: SqlType,
}

impl<'a> AnyValue<'a> {
    pub fn is_null(&self) -> bool {
        self.column.is_null(self.index)
    }

    /// Gives the text that the value is output as.
    pub fn shown(&self, style: &Style) -> Result<Option<Cow<'a, str>>> {
        if self.is_null() {
            return Ok(None);
        }
        output_text(self.column, self.index, self.sql_type, style).map(Some)
    }
}
