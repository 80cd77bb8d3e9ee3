use std::collections::HashSet;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use covey_exec::functions;
use covey_exec::functions::library;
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
use covey_storage::depot::Passes;
use covey_storage::ids::{Incarnation, ObjectId};
use covey_storage::upkeep::TupleMover;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedExt, RouteTasksEvent, RouteTasksEventResponse, Worker, WorkerQueryContext,
};
use futures::{Stream, StreamExt};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tonic::body::Body;
use tonic::codegen::http::Response;
use tower::util::MapResponseLayer;

use crate::backend::{Backends, RequestLog};
use crate::cluster::{Channels, Credentials, Liveness, LoadLog, NodeService, Outlook, Proven};

/// A caller that has vanished with its connection open loses its tasks after twice this.
const PEER_PATIENCE: Duration = Duration::from_secs(60);

/// One node's means to run statements, for its own sessions and for other nodes'.
pub struct Engine {
    pub(crate) me: Peer,
    pub(crate) storage: Arc<Storage>,
    pub(crate) tuple_mover: Arc<TupleMover>,
    pub(crate) passes: Arc<Passes>,
    pub(crate) channels: Channels,
    /// Those of other nodes that this one is answering.
    pub(crate) peer_calls: TaskTracker,
    pub(crate) last_outlook: Mutex<Option<Arc<Outlook>>>,
    /// The other nodes to which this one has sent time zone rules, each with the id of the rules.
    pub(crate) sent_zone_rules: Mutex<HashSet<(Incarnation, u64)>>,
    pub(crate) parallelism: usize,
    /// The state that DataFusion's own interfaces ask for.
    pub(crate) state: SessionState,
    pub(crate) backends: Backends,
    pub(crate) plans: PlanCache,
    pub(crate) request_log: RequestLog,
    pub(crate) reads: Arc<ReadLog>,
    pub(crate) profiles: Arc<Profiles>,
    pub(crate) loads: LoadLog,
    pub(crate) workload: Arc<Workload>,
    pub(crate) spill_folder: Arc<SpillFolder>,
    pub(crate) started_micros: i64,
    /// By whether distribution is forced, and then by whether metrics are collected.
    task_contexts: [[OnceLock<Result<Arc<TaskContext>>>; 2]; 2],
    this: Weak<Self>,
    liveness: Liveness,
    worker: Worker,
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
    ) -> Result<Arc<Self>> {
        let channels = Channels::new(credentials);
        let containers = storage.containers.clone();
        let reads = Arc::<ReadLog>::default();
        library::register(crate::introspection::functions::all);
        let (workload, profiles) = (
            Arc::new(Workload::new(storage.log.clone(), &resources)),
            Arc::<Profiles>::default(),
        );
        let host = Arc::new(Host {
            containers,
            key_filters: Default::default(),
            reads: reads.clone(),
            profiles: profiles.clone(),
            workload: workload.clone(),
        });
        let folders = DiskManagerMode::Directories(vec![resources.spill_folder.clone()]);
        let disk = DiskManagerBuilder::default()
            .with_mode(folders)
            .with_max_temp_directory_size(u64::MAX);
        // This pool is for the buffers between stages. Each stage has its own.
        let between_stages = workload.memory(ObjectId::GENERAL_POOL, None);
        let runtime = RuntimeEnvBuilder::new()
            .with_disk_manager_builder(disk)
            .with_memory_pool(between_stages)
            .build_arc()?;
        let spill_folder = SpillFolder::new(resources.spill_folder);
        let equip = {
            let (channels, spill_folder) = (channels.clone(), spill_folder.clone());
            move |config: SessionConfig| {
                config
                    .with_extension(host.clone())
                    .with_extension(spill_folder.clone())
                    .with_distributed_user_codec(Codec)
                    .with_distributed_channel_resolver(channels.clone())
            }
        };
        // Shuffles stay on the local network, where compressing costs more than it saves.
        let config = equip(SessionConfig::new())
            .with_distributed_compression(None)?
            .with_distributed_route_tasks_handler(route);
        let kernels: Vec<_> = functions::kernels().collect();
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime.clone())
            .with_scalar_functions(kernels.clone())
            .build();

        let worker =
            Worker::from_session_builder(move |WorkerQueryContext { mut builder, .. }| {
                *builder.config() = builder.config().take().map(&equip);
                builder
                    .scalar_functions()
                    .get_or_insert_default()
                    .extend(kernels.iter().cloned());
                builder
                    .aggregate_functions()
                    .get_or_insert_default()
                    .extend(functions::aggregates());
                builder
                    .window_functions()
                    .get_or_insert_default()
                    .push(functions::frame::OVER_FRAME.clone());
                std::future::ready(Ok(builder.build()))
            });
        Ok(Arc::new_cyclic(|this| Self {
            backends: Backends::default(),
            plans: PlanCache::default(),
            request_log: RequestLog::default(),
            reads,
            profiles,
            loads: LoadLog::default(),
            workload,
            spill_folder,
            task_contexts: Default::default(),
            started_micros: now_micros(),
            this: this.clone(),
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
            liveness: Liveness::default(),
            worker: worker.with_runtime_env(runtime),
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

    /// A node's heartbeats have stopped. Statements that were using it are run again, or fail.
    pub fn lose(&self, node: Incarnation) {
        self.channels.close(node);
        self.liveness.lose(node);
    }

    /// A place in the pool `tm`, for a turn of the Tuple Mover.
    pub async fn admit_tuple_mover(&self) -> Result<Ticket> {
        self.workload.admit(ObjectId::TM_POOL, false).await
    }

    /// Waits for a moment at which this node is doing no work for another.
    pub async fn finish_peer_calls(&self) {
        self.peer_calls.close();
        self.peer_calls.wait().await;
    }

    /// Serves other nodes' calls.
    pub async fn serve_peers(
        self: Arc<Self>,
        connections: impl Stream<Item = Proven>,
    ) -> Result<()> {
        let calls = self.peer_calls.clone();
        let count_until_sent = move |response: Response<Body>| {
            let token = calls.token();
            response.map(|body| {
                body.map_err(move |error| {
                    let _in_progress = &token;
                    error
                })
            })
        };
        let server = (tonic::transport::Server::builder())
            .http2_keepalive_interval(Some(PEER_PATIENCE))
            .http2_keepalive_timeout(Some(PEER_PATIENCE))
            .layer(MapResponseLayer::new(count_until_sent))
            .initial_stream_window_size(crate::cluster::WINDOW_BYTES)
            .initial_connection_window_size(crate::cluster::CONNECTION_WINDOW_BYTES)
            .max_frame_size(crate::cluster::FRAME_BYTES)
            .add_service(self.worker.clone().into_worker_server())
            .add_service(NodeService(self));
        server
            .serve_with_incoming(connections.map(Ok::<_, std::io::Error>))
            .await
            .map_err(Error::bug)
    }

    /// For the initiator's part of one plan. With `skips_network`, its own tasks run in place.
    pub(crate) fn task_context(
        &self,
        skips_network: bool,
        collects_metrics: bool,
    ) -> Result<Arc<TaskContext>> {
        let make = || {
            let mut config = self
                .state
                .config()
                .clone()
                .with_distributed_metrics_collection(collects_metrics)?;
            if skips_network {
                config.set_distributed_local_worker_context(
                    self.worker.to_local_worker_context(self.me.url()?),
                );
            }
            Ok(Arc::new(
                TaskContext::from(&self.state).with_session_config(config),
            ))
        };
        self.task_contexts[usize::from(skips_network)][usize::from(collects_metrics)]
            .get_or_init(make)
            .clone()
    }
}

/// Sends a stage's tasks to the nodes that placement chose.
fn route(event: RouteTasksEvent) -> Option<datafusion::error::Result<RouteTasksEventResponse>> {
    let urls = StageExec::at_top_of(event.plan)?
        .stage
        .nodes
        .iter()
        .map(Peer::url)
        .collect::<Result<_>>();
    Some(urls.map(RouteTasksEventResponse::new).map_err(Into::into))
}
