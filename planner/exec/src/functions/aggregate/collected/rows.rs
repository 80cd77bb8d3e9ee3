//! Reads the rows that have been collected for a batch of groups, and puts them in order.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DynComparator, ListArray, StructArray, make_comparator,
};
use arrow::compute::SortOptions;
use covey_sql::error::{Error, Result};
use covey_sql::interrupt;
use covey_sql::types::{SqlType, needs_sort_key};
use covey_storage::values::sort_keys;

use super::lists::used_rows;
use crate::functions::declaration::{Arrangement, Batch, SortDirection};

/// The first argument of a function that finishes an aggregate. Rows are numbered across all the
/// groups, and a row's *values* are the aggregate's arguments and then its sort keys.
pub(super) struct Groups<'a> {
    batch: &'a Batch<'a>,
    lists: &'a ListArray,
    rows: StructArray,
    arrangement: &'a Arrangement,
}

impl<'a> Groups<'a> {
    pub(super) fn of(batch: &'a Batch<'a>) -> Result<Self> {
        let Some(arrangement) = batch.call.arrangement() else {
            return Err(Error::bug("an aggregate's rows have no arrangement"));
        };
        let lists = batch.args[0].as_list();
        Ok(Self {
            batch,
            lists,
            rows: used_rows(lists),
            arrangement,
        })
    }

    pub(super) fn column(&self, value: usize) -> &ArrayRef {
        self.rows.column(self.arrangement.columns[value])
    }

    pub(super) fn sql_type(&self, value: usize) -> SqlType {
        self.arrangement.types[value]
    }

    pub(super) fn is_descending(&self) -> bool {
        let first = self.arrangement.order.first();
        first.is_some_and(|direction| !direction.is_ascending)
    }

    /// Gives a group's rows, in the order of their arrival.
    pub(super) fn range(&self, group: usize) -> Range<usize> {
        let index = self.batch.index(0, group);
        if self.lists.is_null(index) {
            return 0..0;
        }
        let offsets = self.lists.value_offsets();
        let start = offsets[index] - offsets[0];
        let end = offsets[index + 1] - offsets[0];
        start as usize..end as usize
    }

    /// Lists those of a group's rows whose first value is not NULL.
    pub(super) fn valid_rows(&self, group: usize) -> impl Iterator<Item = usize> {
        let nulls = self.column(0).nulls();
        self.range(group)
            .filter(move |&row| nulls.is_none_or(|nulls| nulls.is_valid(row)))
    }

    /// Makes the order that the call asks for.
    pub(super) fn order(&self) -> Result<RowOrder> {
        let Arrangement { types, order, .. } = self.arrangement;
        let arg_count = types.len() - order.len();
        let mut comparators = Vec::new();
        for (&direction, value) in order.iter().zip(arg_count..) {
            comparators.push(self.comparator(value, direction)?);
        }
        // Sorting by the arguments too brings equal rows together.
        if self.arrangement.is_distinct {
            let ascending = SortDirection {
                is_ascending: true,
                has_nulls_first: false,
            };
            for value in 0..arg_count {
                comparators.push(self.comparator(value, ascending)?);
            }
        }
        Ok(RowOrder { comparators })
    }

    fn comparator(&self, value: usize, direction: SortDirection) -> Result<DynComparator> {
        let sql_type = self.sql_type(value);
        let mut keys = self.column(value).clone();
        // Arrow tells -0 from 0, and takes trailing spaces for characters.
        if needs_sort_key(sql_type) || sql_type.is_float() || sql_type == SqlType::Char(None) {
            keys = Arc::new(sort_keys(&keys, sql_type)?);
        }
        let options = SortOptions {
            descending: !direction.is_ascending,
            nulls_first: direction.has_nulls_first,
        };
        Ok(make_comparator(&keys, &keys, options)?)
    }

    /// Visits each group's rows as `ORDER BY` and `DISTINCT` leave them. Rows that tie keep the
    /// order of their arrival.
    pub(super) fn visit(&self, mut visitor: impl FnMut(&[usize]) -> Result<()>) -> Result<()> {
        let order = self.order()?;
        let mut rows = Vec::new();
        for group in 0..self.batch.row_count {
            interrupt::check()?;
            rows.clear();
            rows.extend(self.range(group));
            rows.sort_by(|&a, &b| order.compare(a, b));
            if self.arrangement.is_distinct {
                rows.dedup_by(|later, kept| order.compare(*later, *kept).is_eq());
            }
            visitor(&rows)?;
        }
        Ok(())
    }
}

pub(super) struct RowOrder {
    comparators: Vec<DynComparator>,
}

impl RowOrder {
    pub(super) fn compare(&self, a: usize, b: usize) -> Ordering {
        for comparator in &self.comparators {
            let ordering = comparator(a, b);
            if ordering.is_ne() {
                return ordering;
            }
        }
        Ordering::Equal
    }
}
