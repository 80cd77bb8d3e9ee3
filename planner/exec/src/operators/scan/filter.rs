//! Applies a scan's filters to a chunk, one after another.
//!
//! Each filter is timed, and after each chunk those that drop rows most cheaply move to the front.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use covey_storage::container::Dictionary;
use covey_storage::values::Predicate;
use datafusion::physical_expr::PhysicalExpr;

use super::chunk::ChunkReader;
use super::range::RangePredicate;
use super::top_n::TopNFilter;
use super::{Order, Scan};
use crate::operators::batch;
use crate::operators::bits::{mask_of_true, mask_where};
use crate::operators::key_filter::KeyFilter;

/// A key filter is dropped if it passes a greater share of the rows than this, once it has seen
/// [`KEY_FILTER_TRIAL_ROWS`].
const MAX_KEY_FILTER_PASS_SHARE: f64 = 0.7;
const KEY_FILTER_TRIAL_ROWS: f64 = 60_000.0;

pub(super) struct Filters {
    /// The filters run in this order.
    filters: Vec<Filter>,
    top_n: Option<TopNFilter>,
}

impl Filters {
    pub(super) fn new(scan: &Scan, exprs: &[Arc<dyn PhysicalExpr>]) -> Self {
        let mut filters = Vec::new();
        for (described, expr) in scan.predicates.iter().zip(exprs) {
            filters.push(Filter {
                predicate: RowPredicate::from_expr(
                    expr,
                    Arc::new(scan.predicate_schema(described)),
                ),
                columns: described.columns.clone(),
                may_fail: described.may_fail,
                statistics: Statistics::default(),
            });
        }
        let top_n = match scan.order {
            Order::TopN(sort) => Some(TopNFilter::new(sort)),
            _ => None,
        };
        Self { filters, top_n }
    }

    pub(super) fn add_key_filter(&mut self, column: usize, key_filter: Arc<KeyFilter>) {
        let filter = Filter {
            predicate: RowPredicate::Keys(key_filter),
            columns: vec![column],
            may_fail: false,
            statistics: Statistics::default(),
        };
        self.filters.insert(0, filter);
    }

    /// Gives the predicate that a chunk's bounds must allow for it to have any of the top rows.
    pub(super) fn top_n_predicate(&self) -> Option<Predicate> {
        self.top_n.as_ref()?.predicate()
    }

    /// Narrows the chunk's selection to the rows that pass every filter.
    pub(super) async fn apply(&mut self, chunk: &mut ChunkReader<'_>) -> Result<()> {
        // A top-N threshold soon drops nearly every row, which the other filters then need not see.
        if let Some(top_n) = &self.top_n
            && top_n.has_threshold()
            && let Some(column) = chunk.index_of(top_n.column())
        {
            let keys = chunk.all_values(column).await?;
            chunk.retain_of_all(top_n.evaluate(&keys)?);
        }
        for filter in &mut self.filters {
            filter.apply_measured(chunk).await?;
        }
        self.filters.retain(|filter| !filter.is_useless());
        self.filters.sort_by(|a, b| a.cost().total_cmp(&b.cost()));

        // Only rows that have passed everything else may move the threshold.
        if let Some(top_n) = &mut self.top_n
            && chunk.selected_count() > 0
            && let Some(column) = chunk.index_of(top_n.column())
        {
            let keys = chunk.selected_values(column).await?;
            chunk.retain_of_selected(top_n.update(&keys)?);
        }
        Ok(())
    }
}

struct Filter {
    predicate: RowPredicate,
    /// The predicate reads the scan's columns at these indices.
    columns: Vec<usize>,
    may_fail: bool,
    statistics: Statistics,
}

#[derive(Default)]
struct Statistics {
    rows_seen: f64,
    rows_passed: f64,
    seconds: f64,
}

impl Filter {
    /// The cost is the time spent for each row dropped. It is infinite for the filters that may
    /// fail, so that they stay last and in their order.
    fn cost(&self) -> f64 {
        if self.may_fail {
            return f64::INFINITY;
        }
        let rows_dropped = self.statistics.rows_seen - self.statistics.rows_passed;
        self.statistics.seconds / (rows_dropped + 1.0)
    }

    fn is_useless(&self) -> bool {
        let statistics = &self.statistics;
        matches!(self.predicate, RowPredicate::Keys(_))
            && statistics.rows_seen > KEY_FILTER_TRIAL_ROWS
            && statistics.rows_passed > statistics.rows_seen * MAX_KEY_FILTER_PASS_SHARE
    }

    async fn apply_measured(&mut self, chunk: &mut ChunkReader<'_>) -> Result<()> {
        let rows_seen = chunk.selected_count();
        if rows_seen == 0 {
            return Ok(());
        }
        let started = Instant::now();
        self.apply(chunk).await?;
        self.statistics.seconds += started.elapsed().as_secs_f64();
        self.statistics.rows_seen += rows_seen as f64;
        self.statistics.rows_passed += chunk.selected_count() as f64;
        Ok(())
    }

    async fn apply(&self, chunk: &mut ChunkReader<'_>) -> Result<()> {
        if let RowPredicate::Range(range) = &self.predicate
            && let Some(bounds) = chunk.bounds(self.columns[0])
            && range.contains(bounds)
        {
            return Ok(());
        }
        let reads_text = self.columns.iter().any(|&column| chunk.is_text(column));
        if let [column] = self.columns[..]
            && reads_text
            && let Some(dictionary) = chunk.dictionary(column).await?
            && let Some(passed) = self.predicate.evaluate_dictionary(dictionary)
        {
            chunk.retain_of_all(passed);
            return Ok(());
        }

        // If most rows are selected, a cheap predicate runs sooner on all than they can be picked.
        let is_cheap_and_safe = !reads_text && !self.may_fail;
        let evaluates_all_rows = chunk
            .selection()
            .is_none_or(|selection| selection.is_dense() && is_cheap_and_safe);
        let mut values = Vec::new();
        if evaluates_all_rows {
            for &column in &self.columns {
                values.push(chunk.all_values(column).await?);
            }
            let passed = self.predicate.evaluate(values, chunk.row_count())?;
            chunk.retain_of_all(passed);
        } else {
            for &column in &self.columns {
                values.push(chunk.selected_values(column).await?);
            }
            let passed = self.predicate.evaluate(values, chunk.selected_count())?;
            chunk.retain_of_selected(passed);
        }
        Ok(())
    }
}

enum RowPredicate {
    Expr {
        expr: Arc<dyn PhysicalExpr>,
        schema: SchemaRef,
    },
    Range(RangePredicate),
    Keys(Arc<KeyFilter>),
}

impl RowPredicate {
    fn from_expr(expr: &Arc<dyn PhysicalExpr>, schema: SchemaRef) -> Self {
        if let [field] = &schema.fields()[..]
            && let Some(range) = RangePredicate::from_expr(expr, field.data_type())
        {
            return Self::Range(range);
        }
        Self::Expr {
            expr: expr.clone(),
            schema,
        }
    }

    fn evaluate(&self, columns: Vec<ArrayRef>, row_count: usize) -> Result<BooleanBuffer> {
        match self {
            Self::Keys(filter) => Ok(filter.evaluate(&columns[0])),
            Self::Range(range) => Ok(range.evaluate(&columns[0])),
            Self::Expr { expr, schema } => {
                let rows = batch(schema, columns, row_count)?;
                let results = expr.evaluate(&rows)?.into_array(row_count)?;
                Ok(mask_of_true(results.as_boolean()))
            }
        }
    }

    /// Evaluates the predicate once for each distinct value. Returns `None` if a row has no code,
    /// or if evaluation fails, which the value of a row that is not selected may cause.
    fn evaluate_dictionary(&self, dictionary: Dictionary) -> Option<BooleanBuffer> {
        let Dictionary { values, codes } = dictionary;
        if codes.null_count() > 0 {
            return None;
        }
        let value_count = values.len();
        let passed = self.evaluate(vec![values], value_count).ok()?;
        // With one more entry, and codes clamped to it, no lookup needs a check of its bounds.
        let passed: Vec<bool> = passed.iter().chain([false]).collect();
        let passed = &passed[..];
        Some(mask_where(codes.values(), move |code| {
            passed[usize::from(code).min(value_count)]
        }))
    }
}
