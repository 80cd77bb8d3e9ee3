//! The keys by which elements are compared. Integers and text are their own keys.

use std::collections::HashSet;
use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, Int32Array, Int64Array, MAX_INLINE_VIEW_LEN,
    make_view,
};
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use covey_storage::values::array::Arrays;
use covey_storage::values::sort_keys;
use datafusion::common::hash_utils::RandomState;

use super::arguments::{as_elements, element_type, without_unused_elements};
use crate::functions::declaration::Batch;

/// An array that is no longer than this is scanned, which is quicker than hashing.
const MAX_SCANNED_LENGTH: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Key<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
}

/// The key of each value of a column.
pub(super) enum Keys {
    Int32(Int32Array),
    Int64(Int64Array),
    Bytes(BinaryViewArray),
}

impl Keys {
    fn new(elements: &ArrayRef, sql_type: SqlType) -> Result<Self> {
        Ok(match sql_type {
            SqlType::Integer => Self::Int32(elements.as_primitive().clone()),
            SqlType::BigInt | SqlType::Oid => Self::Int64(elements.as_primitive().clone()),
            SqlType::Text | SqlType::Varchar(_) | SqlType::Name => {
                Self::Bytes(elements.as_string_view().clone().to_binary_view())
            }
            _ => Self::Bytes(sort_keys(elements, sql_type)?),
        })
    }

    /// Makes the keys of an argument that is no array.
    pub(super) fn of_argument(batch: &Batch, arg: usize) -> Result<Self> {
        Self::new(&as_elements(batch, arg)?, element_type(batch, arg))
    }

    /// Gives `None` for NULL.
    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<Key<'_>> {
        match self {
            Self::Int32(keys) if keys.is_valid(index) => {
                Some(Key::Integer(keys.value(index).into()))
            }
            Self::Int64(keys) if keys.is_valid(index) => Some(Key::Integer(keys.value(index))),
            Self::Bytes(keys) if keys.is_valid(index) => Some(Key::Bytes(keys.value(index))),
            _ => None,
        }
    }

    /// Says whether a key is in a range. NULL matches NULL.
    #[inline]
    fn contains(&self, mut range: Range<usize>, key: Option<Key>) -> bool {
        match (self, key) {
            (Self::Int32(keys), Some(Key::Integer(key))) if keys.null_count() == 0 => {
                keys.values()[range].contains(&(key as i32))
            }
            (Self::Int64(keys), Some(Key::Integer(key))) if keys.null_count() == 0 => {
                keys.values()[range].contains(&key)
            }
            // A short text lies within its view, so equal views are equal texts.
            (Self::Bytes(keys), Some(Key::Bytes(key)))
                if keys.null_count() == 0 && key.len() <= MAX_INLINE_VIEW_LEN as usize =>
            {
                keys.views()[range].contains(&make_view(key, 0, 0))
            }
            _ => range.any(|index| self.get(index) == key),
        }
    }
}

/// An argument that is an array, with the key of each element.
pub(super) struct KeyedArrays {
    column: ArrayRef,
    pub(super) keys: Keys,
}

impl KeyedArrays {
    pub(super) fn of_argument(batch: &Batch, arg: usize) -> Result<Self> {
        let column = without_unused_elements(&batch.args[arg])?;
        let keys = Keys::new(Arrays::of(&column).elements(), element_type(batch, arg))?;
        Ok(Self { column, keys })
    }

    pub(super) fn arrays(&self) -> Arrays<'_> {
        Arrays::of(&self.column)
    }
}

/// Says which keys an array has. It indexes a long array that is asked about often, and keeps the
/// index until it is asked about another, so that a constant is indexed once.
pub(super) struct Membership<'a> {
    arrays: Arrays<'a>,
    keys: &'a Keys,
    row: usize,
    /// How many times the array of `row` has been asked about.
    lookup_count: usize,
    index: Option<HashSet<Option<Key<'a>>, RandomState>>,
}

impl<'a> Membership<'a> {
    pub(super) fn new(source: &'a KeyedArrays) -> Self {
        Self {
            arrays: source.arrays(),
            keys: &source.keys,
            row: 0,
            lookup_count: 0,
            index: None,
        }
    }

    /// Says whether a row's array has a key. NULL matches NULL.
    #[inline]
    pub(super) fn contains(&mut self, row: usize, key: Option<Key<'a>>) -> bool {
        let keys = self.keys;
        let range = self.arrays.range(row);
        if range.len() <= MAX_SCANNED_LENGTH {
            return keys.contains(range, key);
        }
        if row != self.row {
            self.row = row;
            self.lookup_count = 0;
            self.index = None;
        }
        self.lookup_count += 1;
        if self.lookup_count <= MAX_SCANNED_LENGTH {
            return keys.contains(range, key);
        }
        let build = || range.map(|index| keys.get(index)).collect();
        self.index.get_or_insert_with(build).contains(&key)
    }
}
