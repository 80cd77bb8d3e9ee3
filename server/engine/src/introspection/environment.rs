//! Gives the binder this node's system tables, and its session.

use std::any::Any;
use std::sync::Arc;

use covey_exec::functions::{Caller, FunctionRegistry};
use covey_planner::bind::{self, Context, Environment, VirtualTable};
use covey_sql::error::{Error, Result};

use super::{SystemTable, function_registry, provider};
use crate::backend::{Backend, Draws};
use crate::designer::{PROPOSALS, Request};
use crate::engine::Engine;
use crate::pg_catalog::Viewpoint;

#[derive(Clone)]
pub(crate) struct SessionEnvironment {
    pub(crate) engine: Arc<Engine>,
    pub(crate) backend: Arc<Backend>,
    pub(crate) draws: Arc<Draws>,
}

impl Environment for SessionEnvironment {
    fn functions(&self) -> &FunctionRegistry {
        function_registry()
    }

    fn system_table(&self, schema: &str, name: &str) -> Option<&'static dyn bind::SystemTable> {
        Some(SystemTable::named(schema, name)?)
    }

    fn caller(&self, context: Context) -> Arc<dyn Caller> {
        Arc::new(Viewpoint::new(self.clone(), context))
    }

    fn proposals(&self, args: &[Option<&str>], caller: Arc<dyn Caller>) -> Result<VirtualTable> {
        // Bad arguments are refused even if the statement is only described.
        Request::new(args)?;
        let arguments = args.iter().map(|arg| arg.map(String::from)).collect();
        Ok(provider::open(&PROPOSALS, arguments, viewpoint_of(caller)?))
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
        Ok(provider::open(self, Vec::new(), viewpoint_of(caller)?))
    }
}

fn viewpoint_of(caller: Arc<dyn Caller>) -> Result<Arc<Viewpoint>> {
    let caller: Arc<dyn Any + Send + Sync> = caller;
    caller
        .downcast()
        .map_err(|_| Error::bug("a caller is not a session"))
}
