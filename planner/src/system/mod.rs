//! System tables: table providers over the catalog and the cluster as they are now.

mod depots;
mod members;
mod projections;
mod storage;
mod tables;
mod workload;

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_empty_array};
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use covey_storage::catalog::{Catalog, Cluster};
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::Expr;
use datafusion::scalar::ScalarValue;
use futures::future::BoxFuture;

use crate::cluster::Participation;
use crate::engine::Engine;
use crate::error::Result;
use crate::exec::Plan;
use crate::pg_catalog::Viewpoint;
use crate::types::SqlType;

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
    pub(crate) fn named(name: &str) -> Option<Self> {
        tables::ALL.iter().find(|table| table.name == name).copied()
    }
}

pub(crate) struct Provider {
    pub(crate) table: SystemTable,
    pub(crate) view: View,
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.table.name)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(
            self.table
                .columns
                .iter()
                .map(|&(name, sql_type)| Field::new(name, sql_type.arrow(), true))
                .collect::<Vec<_>>(),
        ))
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Plan> {
        let (rows, schema) = ((self.table.rows)(&self.view).await?, self.schema());
        let column = |(place, field): (usize, &Arc<Field>)| match rows.is_empty() {
            true => Ok(new_empty_array(field.data_type())),
            false => ScalarValue::iter_to_array(rows.iter().map(|row| row[place].clone())),
        };
        let batch = RecordBatch::try_new(
            schema.clone(),
            schema
                .fields()
                .iter()
                .enumerate()
                .map(column)
                .collect::<Result<_, _>>()?,
        )?;
        Ok(MemorySourceConfig::try_new_exec(
            &[vec![batch]],
            schema,
            projection.cloned(),
        )?)
    }
}
