//! A system table as DataFusion scans it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use covey_exec::functions::Caller;
use covey_exec::operators::Plan;
use covey_planner::bind::{self, VirtualTable};
use covey_planner::plan::VirtualSource;
use covey_sql::error::{Error, Result};
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use parking_lot::Mutex;

use super::filters::Filters;
use super::{RowSource, Rows, Scan, SystemTable};
use crate::introspection::pg_catalog::Viewpoint;
use crate::run::Runner;

/// Opens a system table for one statement. Only a table function has arguments.
pub(crate) fn open_table(
    table: &'static SystemTable,
    arguments: Vec<Option<String>>,
    caller: Arc<dyn Caller>,
) -> Result<VirtualTable> {
    let mut fields = Vec::new();
    for &(name, sql_type) in table.columns {
        fields.push(Field::new(name, sql_type.arrow(), true));
    }
    let provider = Provider {
        table,
        schema: Arc::new(Schema::new(fields)),
        arguments,
        viewpoint: viewpoint_of(caller)?,
        listings: Mutex::default(),
    };
    let source = VirtualSource {
        name: table.name,
        provider: Arc::new(provider),
        key_columns: table.keys.iter().map(|&(name, _)| name.into()).collect(),
    };
    Ok(VirtualTable {
        columns: table.declared_columns(),
        source,
    })
}

#[derive(Debug)]
struct Provider {
    table: &'static SystemTable,
    schema: SchemaRef,
    arguments: Vec<Option<String>>,
    viewpoint: Arc<Viewpoint>,
    /// The results of the scans that had no key to look up. A statement repeats a scan for each
    /// copy of a subquery, and in each round of a recursion.
    listings: Mutex<HashMap<Request, RecordBatch>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Request {
    projection: Vec<usize>,
    filters: Vec<Expr>,
}

impl Provider {
    async fn rows(&self, runner: &Runner, request: Request) -> Result<RecordBatch> {
        if let Some(rows) = self.listings.lock().get(&request) {
            return Ok(rows.clone());
        }
        let scan = Scan {
            viewpoint: &self.viewpoint,
            runner,
            arguments: &self.arguments,
            keys: self.table.keys,
            filters: Filters::new(&request.filters),
        };
        let mut rows = Rows::new(self.table, &request.projection);
        match self.table.rows {
            RowSource::Empty => {}
            RowSource::Computed(add_rows) => add_rows(&scan, &mut rows)?,
            RowSource::Fetched(add_rows) => add_rows(&scan, &mut rows).await?,
            RowSource::Query(_) => return Err(Error::bug("a view is scanned as a table")),
        }
        let rows = rows.finish(&Arc::new(self.schema.project(&request.projection)?))?;
        if !scan.is_lookup() {
            self.listings.lock().insert(request, rows.clone());
        }
        Ok(rows)
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> FusionResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            if !self.table.keys.is_empty() && Filters::can_use(filter) {
                TableProviderFilterPushDown::Inexact
            } else {
                TableProviderFilterPushDown::Unsupported
            }
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> FusionResult<Plan> {
        let runner = state.config().get_extension::<Runner>();
        let runner = runner.ok_or_else(|| Error::bug("a scan has no statement"))?;
        let all_columns: Vec<_> = (0..self.table.columns.len()).collect();
        let projection = projection.unwrap_or(&all_columns).clone();
        let rows = if let RowSource::Fetched(_) = self.table.rows {
            let whole_table = Request {
                projection: all_columns,
                filters: Vec::new(),
            };
            let rows = self.rows(&runner, whole_table).await?;
            rows.project(&projection)?
        } else {
            let request = Request {
                projection,
                filters: filters.to_vec(),
            };
            self.rows(&runner, request).await?
        };
        let schema = rows.schema();
        let plan = MemorySourceConfig::try_new_exec(&[vec![rows]], schema, None)?;
        Ok(plan)
    }
}

impl bind::SystemTable for SystemTable {
    fn name(&self) -> &str {
        self.name
    }

    fn oid(&self) -> Option<u32> {
        self.oid
    }

    fn is_for_superusers(&self) -> bool {
        SystemTable::is_for_superusers(self)
    }

    fn query(&self) -> Option<&'static str> {
        SystemTable::query(self)
    }

    fn open(&'static self, caller: Arc<dyn Caller>) -> Result<VirtualTable> {
        open_table(self, Vec::new(), caller)
    }
}

fn viewpoint_of(caller: Arc<dyn Caller>) -> Result<Arc<Viewpoint>> {
    let caller: Arc<dyn Any + Send + Sync> = caller;
    caller
        .downcast()
        .map_err(|_| Error::bug("a caller is not a session"))
}
