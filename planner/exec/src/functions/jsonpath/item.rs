//! The items that a path works on, which borrow from the document and from the path.

use std::rc::Rc;

use covey_sql::error::{Error, Result};
use covey_storage::values::Decimal;
use covey_storage::values::jsonb::{self, JsonArray, Jsonb, Node};

use super::datetime::Datetime;

/// Reading this many bytes of a string counts as one step.
const BYTES_PER_STEP: usize = 64;

#[derive(Clone)]
pub(super) enum Item<'a> {
    Null,
    Boolean(bool),
    Number(Decimal),
    String(&'a str),
    Datetime(Datetime),
    Array(Jsonb<'a>),
    Object(Jsonb<'a>),
    /// An object that `.keyvalue()` has made.
    Entry(Rc<Entry<'a>>),
}

pub(super) struct Entry<'a> {
    /// The ID of the object that has this key.
    pub(super) id: i64,
    pub(super) key: &'a str,
    pub(super) value: Item<'a>,
}

type Members<'a> = Box<dyn Iterator<Item = (&'a str, Item<'a>)> + 'a>;

impl<'a> From<Jsonb<'a>> for Item<'a> {
    fn from(value: Jsonb<'a>) -> Self {
        match value.node() {
            Node::Null => Self::Null,
            Node::Boolean(value) => Self::Boolean(value),
            Node::String(text) => Self::String(text),
            Node::Number(number) => Self::Number(number),
            Node::Array(_) => Self::Array(value),
            Node::Object(_) => Self::Object(value),
        }
    }
}

impl<'a> Item<'a> {
    pub(super) fn as_array(&self) -> Option<JsonArray<'a>> {
        match self {
            Self::Array(array) => array.as_array(),
            _ => None,
        }
    }

    pub(super) fn is_object(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Entry(_))
    }

    pub(super) fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_) | Self::Entry(_))
    }

    pub(super) fn member(&self, key: &str) -> Option<Self> {
        match self {
            Self::Object(object) => object.as_object()?.get(key).map(Self::from),
            _ => {
                let (_, value) = self.members()?.find(|(name, _)| *name == key)?;
                Some(value)
            }
        }
    }

    /// Lists an object's keys and values.
    pub(super) fn members(&self) -> Option<Members<'a>> {
        match self {
            Self::Object(object) => {
                let members = object.as_object()?.iter();
                Some(Box::new(
                    members.map(|(key, value)| (key, Self::from(value))),
                ))
            }
            Self::Entry(entry) => {
                let members = [
                    ("id", Self::Number(entry.id.into())),
                    ("key", Self::String(entry.key)),
                    ("value", entry.value.clone()),
                ];
                Some(Box::new(members.into_iter()))
            }
            _ => None,
        }
    }

    /// Lists an array's elements or an object's values. A scalar has none.
    pub(super) fn children(&self) -> Box<dyn Iterator<Item = Self> + 'a> {
        if let Some(array) = self.as_array() {
            return Box::new(array.iter().map(Self::from));
        }
        match self.members() {
            Some(members) => Box::new(members.map(|(_, value)| value)),
            None => Box::new(std::iter::empty()),
        }
    }

    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Datetime(datetime) => datetime.type_name(),
            Self::Array(_) => "array",
            Self::Object(_) | Self::Entry(_) => "object",
        }
    }

    /// Says how many ordinary items it counts as, since a long scalar takes longer to work on.
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::Number(Decimal::Small(_)) => 1,
            Self::Number(long) => long.to_big().map_or(1, |big| big.digits() as usize),
            Self::String(text) => 1 + text.len() / BYTES_PER_STEP,
            _ => 1,
        }
    }

    #[recursive::recursive]
    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        match self {
            Self::Null => out.extend_from_slice(Jsonb::NULL.0),
            Self::Boolean(value) => out.extend_from_slice(Jsonb::boolean(*value).0),
            Self::Number(number) => jsonb::write_number(&mut out, number),
            Self::String(text) => jsonb::write_string(&mut out, text),
            Self::Datetime(datetime) => {
                jsonb::write_string(&mut out, &datetime.to_text().map_err(Error::bug)?);
            }
            Self::Array(value) | Self::Object(value) => out.extend_from_slice(value.0),
            Self::Entry(entry) => {
                let id = Self::Number(entry.id.into()).encode()?;
                let key = Self::String(entry.key).encode()?;
                let value = entry.value.encode()?;
                let fields = vec![
                    ("id", Jsonb(&id)),
                    ("key", Jsonb(&key)),
                    ("value", Jsonb(&value)),
                ];
                jsonb::write_object(&mut out, fields);
            }
        }
        Ok(out)
    }
}
