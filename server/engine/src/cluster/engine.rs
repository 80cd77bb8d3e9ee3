//! The state that all of a node's statements share, and how DataFusion is set up to run them.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use covey_exec::functions::{FunctionRegistry, aggregate};
use covey_exec::operators::spill::SpillFolder;
use covey_exec::operators::stage::StageExec;
use covey_exec::operators::{Codec, Host};
use covey_exec::peer::Peer;
use covey_exec::trace::{Profiles, ReadLog};
use covey_exec::workload::{Resources, Ticket, Workload};
use covey_planner::optimize::PlanCache;
use covey_sql::error::{Error, Result};
use covey_sql::types::datetime::now_micros;
use covey_storage::Storage;
use covey_storage::catalog::Node;
use covey_storage::ids::{Incarnation, ObjectId};
use covey_storage::upkeep::{Passes, TupleMover};
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedExt, RouteTasksEvent, RouteTasksEventResponse, Worker, WorkerQueryContext,
};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::{Channels, Credentials, Liveness, LoadLog, Outlook};
use crate::backend::{Backends, RequestLog};

/// One node's means to run statements, for its own sessions and for other nodes'.
pub struct Engine {
    pub(crate) me: Peer,
    pub(crate) storage: Arc<Storage>,
    pub(crate) tuple_mover: Arc<TupleMover>,
    pub(crate) passes: Arc<Passes>,
    pub(crate) channels: Channels,
    /// The calls of other nodes that this one is answering.
    pub(crate) peer_calls: TaskTracker,
    pub(crate) last_outlook: Mutex<Option<Arc<Outlook>>>,
    /// The other nodes to which this one has sent time zone rules, each with the id of the rules.
    pub(crate) sent_zone_rules: Mutex<HashSet<(Incarnation, u64)>>,
    pub(crate) parallelism: usize,
    /// The state that DataFusion's own interfaces ask for.
    pub(crate) state: SessionState,
    /// The worker runs this node's tasks of any node's plans.
    pub(crate) worker: Worker,
    pub(crate) backends: Backends,
    pub(crate) plans: PlanCache,
    pub(crate) request_log: RequestLog,
    pub(crate) reads: Arc<ReadLog>,
    pub(crate) profiles: Arc<Profiles>,
    pub(crate) loads: LoadLog,
    pub(crate) workload: Arc<Workload>,
    pub(crate) spill_folder: Arc<SpillFolder>,
    pub(crate) started_micros: i64,
    /// The task contexts that have been made. Making one for each statement would be slow.
    task_contexts: Mutex<HashMap<TaskOptions, Arc<TaskContext>>>,
    this: Weak<Self>,
    liveness: Liveness,
}

/// All that one task context differs in from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TaskOptions {
    /// Whether the initiator's own tasks are run directly, and not sent to it.
    pub(crate) skips_network: bool,
    pub(crate) collects_metrics: bool,
}

impl Engine {
    /// `me` is this node as the log has just recorded it.
    pub fn new(
        me: &Node,
        storage: Arc<Storage>,
        tuple_mover: Arc<TupleMover>,
        passes: Arc<Passes>,
        credentials: Credentials,
        resources: Resources,
        functions: Arc<FunctionRegistry>,
    ) -> Result<Arc<Self>> {
        covey_exec::operators::enable_interrupts();
        let workload = Arc::new(Workload::new(storage.log.clone(), &resources));
        let reads = Arc::<ReadLog>::default();
        let profiles = Arc::<Profiles>::default();
        let runtime = runtime_env(&workload, resources.spill_folder.clone())?;
        let spill_folder = SpillFolder::new(resources.spill_folder);
        let channels = Channels::new(credentials);
        let setup = SessionSetup {
            host: Arc::new(Host {
                containers: storage.containers.clone(),
                key_filters: Default::default(),
                reads: reads.clone(),
                profiles: profiles.clone(),
                workload: workload.clone(),
            }),
            spill_folder: spill_folder.clone(),
            channels: channels.clone(),
            functions,
        };
        let state = setup.initiator_state(runtime.clone())?;
        let worker = Worker::from_session_builder(move |context: WorkerQueryContext| {
            std::future::ready(Ok(setup.worker_state(context.builder)))
        });
        Ok(Arc::new_cyclic(|this| Self {
            me: Peer::of(me),
            storage,
            tuple_mover,
            passes,
            channels,
            peer_calls: TaskTracker::new(),
            last_outlook: Mutex::default(),
            sent_zone_rules: Mutex::default(),
            parallelism: resources.parallelism,
            state,
            worker: worker.with_runtime_env(runtime),
            backends: Backends::default(),
            plans: PlanCache::default(),
            request_log: RequestLog::default(),
            reads,
            profiles,
            loads: LoadLog::default(),
            workload,
            spill_folder,
            started_micros: now_micros(),
            task_contexts: Mutex::default(),
            this: this.clone(),
            liveness: Liveness::default(),
        }))
    }

    pub(crate) fn arc(&self) -> Result<Arc<Self>> {
        self.this
            .upgrade()
            .ok_or_else(|| Error::bug("the engine has stopped"))
    }

    pub fn liveness(&self) -> &Liveness {
        &self.liveness
    }

    /// Records that a node's heartbeats have stopped. Statements that were using it are run again,
    /// or fail.
    pub fn lose(&self, node: Incarnation) {
        self.channels.close(node);
        self.liveness.lose(node);
    }

    /// Admits one turn of the Tuple Mover to the pool `tm`.
    pub async fn admit_tuple_mover(&self) -> Result<Ticket> {
        self.workload.admit(ObjectId::TM_POOL, false).await
    }

    /// Gives the context for the initiator's part of one plan.
    pub(crate) fn task_context(&self, options: TaskOptions) -> Result<Arc<TaskContext>> {
        let mut contexts = self.task_contexts.lock();
        if let Some(context) = contexts.get(&options) {
            return Ok(context.clone());
        }
        let context = Arc::new(self.new_task_context(options)?);
        contexts.insert(options, context.clone());
        Ok(context)
    }

    fn new_task_context(&self, options: TaskOptions) -> Result<TaskContext> {
        let config = self.state.config().clone();
        let mut config = config.with_distributed_metrics_collection(options.collects_metrics)?;
        if options.skips_network {
            let local_worker = self.worker.to_local_worker_context(self.me.url()?);
            config.set_distributed_local_worker_context(local_worker);
        }
        Ok(TaskContext::from(&self.state).with_session_config(config))
    }
}

fn runtime_env(workload: &Arc<Workload>, spill_folder: PathBuf) -> Result<Arc<RuntimeEnv>> {
    let disk = DiskManagerBuilder::default()
        .with_mode(DiskManagerMode::Directories(vec![spill_folder]))
        .with_max_temp_directory_size(u64::MAX);
    // This pool is for the buffers between stages. Each stage has its own.
    let between_stages = workload.memory(ObjectId::GENERAL_POOL, None);
    let runtime = RuntimeEnvBuilder::new()
        .with_disk_manager_builder(disk)
        .with_memory_pool(between_stages)
        .build_arc()?;
    Ok(runtime)
}

/// What a DataFusion session needs in order to decode and run our plans.
struct SessionSetup {
    host: Arc<Host>,
    spill_folder: Arc<SpillFolder>,
    channels: Channels,
    functions: Arc<FunctionRegistry>,
}

impl SessionSetup {
    fn configure(&self, config: SessionConfig) -> SessionConfig {
        config
            .with_extension(self.host.clone())
            .with_extension(self.spill_folder.clone())
            .with_distributed_user_codec(Codec::new(self.functions.clone()))
            .with_distributed_channel_resolver(self.channels.clone())
    }

    /// Builds the state in which this node starts its own statements' plans.
    fn initiator_state(&self, runtime: Arc<RuntimeEnv>) -> Result<SessionState> {
        // Shuffles stay on the local network, where compressing costs more than it saves.
        let config = self
            .configure(SessionConfig::new())
            .with_distributed_compression(None)?
            .with_distributed_route_tasks_handler(route_tasks);
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime)
            .build();
        Ok(state)
    }

    /// Builds the state in which this node decodes and runs a task that it has been sent.
    fn worker_state(&self, mut builder: SessionStateBuilder) -> SessionState {
        if let Some(config) = builder.config().take() {
            *builder.config() = Some(self.configure(config));
        }
        let aggregate_functions = builder.aggregate_functions().get_or_insert_default();
        aggregate_functions.extend(aggregate::all());
        builder.build()
    }
}

/// Sends a stage's tasks to the nodes that placement chose.
fn route_tasks(
    event: RouteTasksEvent,
) -> Option<datafusion::error::Result<RouteTasksEventResponse>> {
    let stage = &StageExec::at_top_of(event.plan)?.stage;
    let urls = stage.nodes.iter().map(Peer::url).collect::<Result<_>>();
    Some(urls.map(RouteTasksEventResponse::new).map_err(Into::into))
}
