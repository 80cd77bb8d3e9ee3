use std::sync::Arc;

use covey_storage::Storage;
use covey_storage::catalog::Node;
use covey_storage::upkeep::TupleMover;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{DistributedExt, RouteTasksEvent, RouteTasksEventResponse, Worker, WorkerQueryContext};
use futures::{Stream, StreamExt};
use tokio::net::TcpStream;

use crate::cluster::{Channels, Liveness, NodeService, Peer};
use crate::error::{Error, Result};
use crate::exec::stage::StageExec;
use crate::exec::{Codec, Host};
use crate::functions;

/// One node's means to run statements, for its own sessions and for other nodes'.
pub struct Engine {
    pub(crate) me: Peer,
    pub(crate) storage: Arc<Storage>,
    pub(crate) tuple_mover: Arc<TupleMover>,
    pub(crate) channels: Channels,
    pub(crate) parallelism: usize,
    /// The state that DataFusion's own interfaces ask for.
    pub(crate) state: SessionState,
    liveness: Liveness,
    worker: Worker,
}

impl Engine {
    /// `me` is this node as the log has just recorded it.
    pub fn new(
        me: &Node,
        storage: Arc<Storage>,
        tuple_mover: Arc<TupleMover>,
        parallelism: usize,
    ) -> Result<Arc<Self>> {
        let channels = Channels::new(storage.log.cached().database().cluster_key);
        let host = Arc::new(Host { containers: storage.containers.clone(), key_filters: Default::default() });
        let runtime = Arc::new(RuntimeEnv::default());
        let equip = {
            let channels = channels.clone();
            move |config: SessionConfig| {
                config
                    .with_extension(host.clone())
                    .with_distributed_user_codec(Codec)
                    .with_distributed_channel_resolver(channels.clone())
            }
        };
        // Shuffles stay on the local network, where compressing costs more than it saves.
        let config =
            equip(SessionConfig::new()).with_distributed_compression(None)?.with_distributed_route_tasks_handler(route);
        let state = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime.clone()).build();

        let kernels: Vec<_> = functions::kernels().collect();
        let worker = Worker::from_session_builder(move |WorkerQueryContext { mut builder, .. }| {
            *builder.config() = builder.config().take().map(&equip);
            builder.scalar_functions().get_or_insert_default().extend(kernels.iter().cloned());
            builder
                .aggregate_functions()
                .get_or_insert_default()
                .extend([functions::sum::SUM.clone(), functions::moving_sum::MOVING_SUM.clone()]);
            std::future::ready(Ok(builder.build()))
        });
        Ok(Arc::new(Self {
            me: Peer::of(me),
            storage,
            tuple_mover,
            channels,
            parallelism,
            state,
            liveness: Liveness::default(),
            worker: worker.with_runtime_env(runtime),
        }))
    }

    pub fn liveness(&self) -> &Liveness {
        &self.liveness
    }

    /// Serves other nodes' calls, on connections whose greeting has been checked.
    pub async fn serve_peers(self: Arc<Self>, connections: impl Stream<Item = TcpStream>) -> Result<()> {
        let server = (tonic::transport::Server::builder())
            .initial_stream_window_size(crate::cluster::WINDOW_BYTES)
            .initial_connection_window_size(crate::cluster::CONNECTION_WINDOW_BYTES)
            .max_frame_size(crate::cluster::FRAME_BYTES)
            .add_service(self.worker.clone().into_worker_server())
            .add_service(NodeService(self));
        server.serve_with_incoming(connections.map(Ok::<_, std::io::Error>)).await.map_err(Error::bug)
    }

    /// For the initiator's part of one plan. Its own tasks skip the network, unless that is `is_forced`.
    pub(crate) fn task_context(&self, is_forced: bool, collects_metrics: bool) -> Result<Arc<TaskContext>> {
        let mut config = self.state.config().clone().with_distributed_metrics_collection(collects_metrics)?;
        if !is_forced {
            config.set_distributed_local_worker_context(self.worker.to_local_worker_context(self.me.url()?));
        }
        Ok(Arc::new(TaskContext::from(&self.state).with_session_config(config)))
    }
}

/// Sends a stage's tasks to the nodes that placement chose.
fn route(event: RouteTasksEvent) -> Option<datafusion::error::Result<RouteTasksEventResponse>> {
    let urls = StageExec::at_top_of(event.plan)?.stage.nodes.iter().map(Peer::url).collect::<Result<_>>();
    Some(urls.map(RouteTasksEventResponse::new).map_err(Into::into))
}
