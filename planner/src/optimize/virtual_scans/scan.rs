//! One read of a virtual table: what is asked of it, and then the rows that it gave.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, new_null_array};
use arrow::compute::{concat_batches, filter_record_batch};
use covey_exec::operators::batch;
use covey_sql::error::Result;
use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, lit};
use datafusion::scalar::ScalarValue;

use super::superset::{KeyValues, evaluate_over};
use crate::plan::VirtualSource;
use crate::plan::expr::{all, column, columns_in, name_of, replace};

pub(super) struct Scan<'q> {
    pub(super) source: &'q VirtualSource,
    /// The table's columns, under the names that the plan has for them.
    pub(super) schema: DFSchemaRef,
    pub(super) projection: Vec<usize>,
    /// The filters that the provider has accepted, under its own names for the columns.
    pub(super) filters: Vec<Expr>,
    /// The joins that will give more filters, once other scans have run.
    pub(super) join_keys: Vec<JoinKey>,
    /// All the conditions that the plan puts on this table alone.
    predicates: Vec<Expr>,
    /// Whether some predicate reads a key column, even if the provider cannot use it.
    has_key_predicate: bool,
    /// These have every column of `schema`. Those outside the projection are NULL.
    pub(super) rows: Option<RecordBatch>,
}

/// A key column, whose rows are of use only if a join finds their value on its other side.
pub(super) struct JoinKey {
    pub(super) column_index: usize,
    pub(super) values: KeyValues,
}

/// The order in which scans run. Those that come later may still be given keys by the earlier.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// The table has no key columns, so there is nothing to wait for.
    Unkeyed,
    /// The provider has a filter by which to look rows up.
    Lookup,
    /// All rows must be made, but few are likely to pass, as with `relname LIKE 'sale%'`.
    KeyPredicate,
    OtherPredicate,
    Unfiltered,
}

impl<'q> Scan<'q> {
    /// Makes a scan of the whole table.
    pub(super) fn new(source: &'q VirtualSource, schema: DFSchemaRef) -> Self {
        Self {
            source,
            projection: (0..schema.fields().len()).collect(),
            schema,
            filters: Vec::new(),
            join_keys: Vec::new(),
            predicates: Vec::new(),
            has_key_predicate: false,
            rows: None,
        }
    }

    pub(super) fn is_pending(&self) -> bool {
        self.rows.is_none()
    }

    pub(super) fn priority(&self) -> Priority {
        if self.source.key_columns.is_empty() {
            Priority::Unkeyed
        } else if self.filters.iter().any(|filter| self.reads_key(filter)) {
            Priority::Lookup
        } else if self.has_key_predicate {
            Priority::KeyPredicate
        } else if !self.predicates.is_empty() {
            Priority::OtherPredicate
        } else {
            Priority::Unfiltered
        }
    }

    /// Finds a column by the plan's name for it, if the provider can look rows up by that column.
    pub(super) fn key_column_index(&self, name: &str) -> Option<usize> {
        let index = self.schema.index_of_column_by_name(None, name)?;
        let table = self.source.provider.schema();
        let is_key = self.source.key_columns.contains(table.field(index).name());
        is_key.then_some(index)
    }

    fn reads_key(&self, filter: &Expr) -> bool {
        let names = columns_in(filter);
        let keys = &self.source.key_columns;
        names.iter().any(|name| keys.contains(name))
    }

    /// Adds a condition of the plan's, which has the plan's names for the columns.
    pub(super) fn add_predicate(&mut self, predicate: Expr) -> Result<()> {
        if predicate == lit(false) {
            self.rows = Some(RecordBatch::new_empty(self.schema.inner().clone()));
            return Ok(());
        }
        let table = self.source.provider.schema();
        let filter = replace(predicate.clone(), |part| {
            let index = self.schema.index_of_column_by_name(None, name_of(part)?)?;
            Some(column(table.field(index).name()))
        })?;
        self.has_key_predicate |= self.reads_key(&filter);
        self.predicates.push(predicate);
        self.offer(filter)
    }

    /// Asks only for the rows that have one of these values in a column.
    pub(super) fn restrict_to(
        &mut self,
        column_index: usize,
        values: Vec<ScalarValue>,
    ) -> Result<()> {
        let table = self.source.provider.schema();
        let key = column(table.field(column_index).name());
        self.offer(key.in_list(values.into_iter().map(lit).collect(), false))
    }

    fn offer(&mut self, filter: Expr) -> Result<()> {
        let support = self.source.provider.supports_filters_pushdown(&[&filter])?;
        if support != [TableProviderFilterPushDown::Unsupported] {
            self.filters.push(filter);
        }
        Ok(())
    }

    /// Takes the provider's rows, which have only the columns of the projection.
    pub(super) fn set_rows(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let projected_schema = self.source.provider.schema().project(&self.projection)?;
        let projected = concat_batches(&Arc::new(projected_schema), batches)?;
        let row_count = projected.num_rows();
        let mut columns = Vec::new();
        for (index, field) in self.schema.fields().iter().enumerate() {
            columns.push(match self.projection.binary_search(&index) {
                Ok(position) => projected.column(position).clone(),
                Err(_) => new_null_array(field.data_type(), row_count),
            });
        }
        self.rows = Some(batch(self.schema.inner(), columns, row_count)?);
        Ok(())
    }

    /// Drops the rows that the plan would drop. If a predicate fails, they are all kept, and the
    /// plan raises the error if it gets that far.
    pub(super) fn apply_predicates(&mut self) {
        if let Some(rows) = &self.rows
            && !self.predicates.is_empty()
            && let Ok(verdicts) = evaluate_over(&all(self.predicates.clone()), rows)
            && let Some(verdicts) = verdicts.as_boolean_opt()
            && let Ok(passed) = filter_record_batch(rows, verdicts)
        {
            self.rows = Some(passed);
        }
    }
}
