//! Gives the binder this node's system tables, and its session.

use std::any::Any;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use covey_exec::functions::Caller;
use covey_exec::operators::Plan;
use covey_planner::bind::{Context, Environment, SystemTable, VirtualTable};
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::Expr;

use crate::backend::{Backend, Draws};
use crate::designer::{Proposal, Request, propose};
use crate::engine::Engine;
use crate::pg_catalog::{CatalogTable, Viewpoint};
use crate::run::Runner;
use crate::system;
use crate::system::View;

#[derive(Clone)]
pub(crate) struct SessionEnvironment {
    pub(crate) engine: Arc<Engine>,
    pub(crate) backend: Arc<Backend>,
    pub(crate) draws: Arc<Draws>,
}

impl Environment for SessionEnvironment {
    fn system_table(&self, schema: &str, name: &str) -> Option<&'static dyn SystemTable> {
        match schema {
            "v_catalog" | "v_monitor" => Some(system::SystemTable::named(name)?),
            _ => Some(CatalogTable::named(schema, name)?),
        }
    }

    fn caller(&self, context: Context) -> Arc<dyn Caller> {
        Arc::new(Viewpoint::new(self.clone(), context))
    }

    fn proposals(&self, args: &[Option<&str>], caller: Arc<dyn Caller>) -> Result<VirtualTable> {
        let source = Source::Proposals(Request::new(args)?);
        Ok(virtual_table(
            source,
            named(&Proposal::COLUMNS),
            viewpoint_of(caller)?,
        ))
    }
}

impl SystemTable for CatalogTable {
    fn name(&self) -> &str {
        self.name
    }

    fn oid(&self) -> Option<u32> {
        Some(self.oid)
    }

    fn is_for_superusers(&self) -> bool {
        self.is_for_superusers()
    }

    fn query(&self) -> Option<&'static str> {
        self.query
    }

    fn open(&'static self, caller: Arc<dyn Caller>) -> Result<VirtualTable> {
        let viewpoint = viewpoint_of(caller)?;
        let columns = self.columns(viewpoint.context())?.to_vec();
        Ok(virtual_table(Source::Catalog(self), columns, viewpoint))
    }
}

impl SystemTable for system::SystemTable {
    fn name(&self) -> &str {
        self.name
    }

    fn oid(&self) -> Option<u32> {
        None
    }

    fn is_for_superusers(&self) -> bool {
        false
    }

    fn query(&self) -> Option<&'static str> {
        None
    }

    fn open(&'static self, caller: Arc<dyn Caller>) -> Result<VirtualTable> {
        Ok(virtual_table(
            Source::System(self),
            named(self.columns),
            viewpoint_of(caller)?,
        ))
    }
}

fn viewpoint_of(caller: Arc<dyn Caller>) -> Result<Arc<Viewpoint>> {
    let caller: Arc<dyn Any + Send + Sync> = caller;
    caller
        .downcast()
        .map_err(|_| Error::bug("a caller is not a session"))
}

fn named(columns: &[(&str, SqlType)]) -> Vec<(String, SqlType)> {
    columns
        .iter()
        .map(|&(name, sql_type)| (name.to_owned(), sql_type))
        .collect()
}

fn virtual_table(
    source: Source,
    columns: Vec<(String, SqlType)>,
    viewpoint: Arc<Viewpoint>,
) -> VirtualTable {
    let fields: Vec<_> = columns
        .iter()
        .map(|(name, sql_type)| Field::new(name, sql_type.arrow(), true))
        .collect();
    let schema = Arc::new(Schema::new(fields));
    VirtualTable {
        columns,
        provider: Arc::new(Provider {
            source,
            schema,
            viewpoint,
        }),
    }
}

#[derive(Debug)]
enum Source {
    Catalog(&'static CatalogTable),
    System(&'static system::SystemTable),
    Proposals(Request),
}

#[derive(Debug)]
struct Provider {
    source: Source,
    schema: SchemaRef,
    viewpoint: Arc<Viewpoint>,
}

impl Provider {
    async fn rows(&self, runner: &Runner) -> Result<RecordBatch> {
        match &self.source {
            Source::Catalog(table) => table.rows(&self.viewpoint).await,
            Source::Proposals(request) => {
                Proposal::rows(&propose(runner, &self.viewpoint, request).await?)
            }
            Source::System(table) => {
                let view = View {
                    engine: self.viewpoint.engine.clone(),
                    catalog: runner.catalog.clone(),
                    cluster: runner.team.cluster.clone(),
                    viewpoint: self.viewpoint.clone(),
                    participation: runner.participation.clone(),
                };
                table.batch(&view, &self.schema).await
            }
        }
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

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Plan> {
        let runner = state
            .config()
            .get_extension::<Runner>()
            .ok_or_else(|| Error::bug("a scan has no statement"))?;
        let columns = self.rows(&runner).await?.columns().to_vec();
        let batch = RecordBatch::try_new(self.schema(), columns)?;
        Ok(MemorySourceConfig::try_new_exec(
            &[vec![batch]],
            self.schema(),
            projection.cloned(),
        )?)
    }
}
