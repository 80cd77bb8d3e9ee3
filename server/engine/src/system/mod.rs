//! System tables: table providers over the catalog and the cluster as they are now.

mod depots;
mod members;
mod projections;
mod storage;
mod tables;
mod workload;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use covey_storage::catalog::{Catalog, Cluster};
use datafusion::scalar::ScalarValue;
use futures::future::BoxFuture;

use crate::cluster::Participation;
use crate::engine::Engine;
use crate::pg_catalog::Viewpoint;

type Row = Vec<ScalarValue>;

/// What one statement sees of the cluster.
pub(crate) struct View {
    pub(crate) engine: Arc<Engine>,
    pub(crate) catalog: Arc<Catalog>,
    /// As this node sees it now.
    pub(crate) cluster: Arc<Cluster>,
    /// Only the objects of its database are shown, and only the objects and statements that its rights allow.
    pub(crate) viewpoint: Arc<Viewpoint>,
    pub(crate) participation: Participation,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SystemTable {
    pub(crate) name: &'static str,
    pub(crate) columns: &'static [(&'static str, SqlType)],
    rows: fn(&View) -> BoxFuture<Result<Vec<Row>>>,
}

impl SystemTable {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        tables::ALL.iter().find(|table| table.name == name)
    }

    pub(crate) async fn batch(&self, view: &View, schema: &SchemaRef) -> Result<RecordBatch> {
        let rows = (self.rows)(view).await?;
        if rows.is_empty() {
            return Ok(RecordBatch::new_empty(schema.clone()));
        }
        let mut columns = Vec::new();
        for index in 0..self.columns.len() {
            let values = rows.iter().map(|row| row[index].clone());
            columns.push(ScalarValue::iter_to_array(values)?);
        }
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    }
}
