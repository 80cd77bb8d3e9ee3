//! Fits a join's filter to its build table.
//!
//! If the table has a single row, as in `x = ANY (s.a)` over an aggregate, its arrays and rows
//! become constants of the filter, which spares a copy of them for every pair.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use covey_sql::error::Result;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, Literal};

use super::{BUILD, ColumnSource, Join};
use crate::operators::width::repeated_constant_bytes;

pub(super) struct PairFilter {
    pub(super) predicate: Arc<dyn PhysicalExpr>,
    /// The predicate sees rows of this schema, whose columns come from `sources`.
    pub(super) schema: SchemaRef,
    pub(super) sources: Vec<ColumnSource>,
    /// The predicate copies so many bytes of its constants for each pair.
    pub(super) repeated_bytes: usize,
}

impl PairFilter {
    pub(super) fn new(join: &Join, build_rows: &RecordBatch) -> Result<Option<Self>> {
        let Some((predicate, full_schema)) = &join.filter else {
            return Ok(None);
        };
        let mut fields = Vec::new();
        let mut sources = Vec::new();
        let mut replacements: Vec<Arc<dyn PhysicalExpr>> = Vec::new();
        for (&source, field) in join.filter_sources.iter().zip(full_schema.fields()) {
            if let ColumnSource::Input { side: BUILD, index } = source
                && build_rows.num_rows() == 1
                && build_rows.column(index).data_type().is_nested()
            {
                let value = ScalarValue::try_from_array(build_rows.column(index), 0)?;
                replacements.push(Arc::new(Literal::new(value)));
            } else {
                replacements.push(Arc::new(Column::new(field.name(), fields.len())));
                fields.push(field.clone());
                sources.push(source);
            }
        }
        let mut predicate = predicate.clone();
        if sources.len() < replacements.len() {
            predicate = with_columns_replaced(predicate, &replacements)?;
        }
        let schema = Arc::new(Schema::new(fields));
        Ok(Some(Self {
            repeated_bytes: repeated_constant_bytes(&predicate, &schema)?,
            predicate,
            schema,
            sources,
        }))
    }
}

fn with_columns_replaced(
    expr: Arc<dyn PhysicalExpr>,
    replacements: &[Arc<dyn PhysicalExpr>],
) -> Result<Arc<dyn PhysicalExpr>> {
    let replaced = expr.transform_up(|part| {
        Ok(match part.downcast_ref::<Column>().map(Column::index) {
            Some(index) => Transformed::yes(replacements[index].clone()),
            None => Transformed::no(part),
        })
    })?;
    Ok(replaced.data)
}
