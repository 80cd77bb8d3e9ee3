//! Gives the binder this node's system tables, and its session.

use std::sync::Arc;

use covey_exec::functions::{Caller, FunctionRegistry};
use covey_planner::bind::{self, Context, Environment, VirtualTable};
use covey_sql::error::Result;

use crate::backend::{Backend, Draws};
use crate::cluster::Engine;
use crate::designer::{PROPOSALS, Request};
use crate::introspection::pg_catalog::Viewpoint;
use crate::introspection::{SystemTable, function_registry, open_table};

#[derive(Clone)]
pub(super) struct SessionEnvironment {
    pub(super) engine: Arc<Engine>,
    pub(super) backend: Arc<Backend>,
    pub(super) draws: Arc<Draws>,
}

impl SessionEnvironment {
    pub(super) fn viewpoint(&self, context: Context) -> Viewpoint {
        Viewpoint::new(
            context,
            Box::new(self.clone()),
            self.engine.clone(),
            self.backend.clone(),
            self.draws.clone(),
        )
    }
}

impl Environment for SessionEnvironment {
    fn functions(&self) -> &FunctionRegistry {
        function_registry()
    }

    fn system_table(&self, schema: &str, name: &str) -> Option<&'static dyn bind::SystemTable> {
        Some(SystemTable::named(schema, name)?)
    }

    fn caller(&self, context: Context) -> Arc<dyn Caller> {
        Arc::new(self.viewpoint(context))
    }

    fn proposals(&self, args: &[Option<&str>], caller: Arc<dyn Caller>) -> Result<VirtualTable> {
        // Bad arguments are refused even if the statement is only described.
        Request::new(args)?;
        let arguments = args.iter().map(|arg| arg.map(String::from)).collect();
        open_table(&PROPOSALS, arguments, caller)
    }
}
