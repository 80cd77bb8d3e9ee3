//! The gRPC server that other nodes call, to run stages of their queries and for all else.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use covey_sql::error::{Error, Result};
use futures::future::BoxFuture;
use futures::{Stream, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use tokio_util::task::TaskTracker;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;
use tower::util::MapResponseLayer;

use crate::cluster::requests::{
    Activities, ClearDepot, CopyDepotFile, DepotFiles, DepotSize, LoadStreams, MoveTuples, Pools,
    Profiles, RecoveryPasses, SignalSession, StatementHistory, TupleMoverOperations, UseTimeZones,
};
use crate::cluster::{
    CONNECTION_WINDOW_BYTES, Engine, FRAME_BYTES, LOAD_METHOD, Part, PeerStream, Request,
    SERVICE_NAME, WINDOW_BYTES, from_status, serve_load, serve_request, to_status,
};
use crate::copy::LoadFiles;

/// A caller that has vanished with its connection open loses its tasks after twice this time.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// Answers a call to any method but those for stages.
async fn dispatch(
    engine: &Engine,
    method: &str,
    parts: impl Stream<Item = Result<Part>>,
) -> Result<Part> {
    match method {
        LOAD_METHOD => serve_load(engine, parts).await,
        Activities::METHOD => serve_request::<Activities>(engine, parts).await,
        ClearDepot::METHOD => serve_request::<ClearDepot>(engine, parts).await,
        CopyDepotFile::METHOD => serve_request::<CopyDepotFile>(engine, parts).await,
        DepotFiles::METHOD => serve_request::<DepotFiles>(engine, parts).await,
        DepotSize::METHOD => serve_request::<DepotSize>(engine, parts).await,
        LoadFiles::METHOD => serve_request::<LoadFiles>(engine, parts).await,
        LoadStreams::METHOD => serve_request::<LoadStreams>(engine, parts).await,
        MoveTuples::METHOD => serve_request::<MoveTuples>(engine, parts).await,
        Pools::METHOD => serve_request::<Pools>(engine, parts).await,
        Profiles::METHOD => serve_request::<Profiles>(engine, parts).await,
        RecoveryPasses::METHOD => serve_request::<RecoveryPasses>(engine, parts).await,
        SignalSession::METHOD => serve_request::<SignalSession>(engine, parts).await,
        StatementHistory::METHOD => serve_request::<StatementHistory>(engine, parts).await,
        TupleMoverOperations::METHOD => serve_request::<TupleMoverOperations>(engine, parts).await,
        UseTimeZones::METHOD => serve_request::<UseTimeZones>(engine, parts).await,
        _ => Err(Error::bug(format_args!("nodes have no call {method}"))),
    }
}

impl Engine {
    /// Serves other nodes' calls on these connections.
    pub async fn serve_peers(
        self: Arc<Self>,
        connections: impl Stream<Item = PeerStream>,
    ) -> Result<()> {
        let calls = self.peer_calls.clone();
        let tracking = MapResponseLayer::new(move |response| track_until_sent(response, &calls));
        tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(KEEPALIVE))
            .http2_keepalive_timeout(Some(KEEPALIVE))
            .layer(tracking)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .add_service(self.worker.clone().into_worker_server())
            .add_service(NodeService { engine: self })
            .serve_with_incoming(connections.map(Ok::<_, std::io::Error>))
            .await
            .map_err(Error::bug)
    }

    /// Waits for a moment at which this node is doing no work for another.
    pub async fn finish_peer_calls(&self) {
        self.peer_calls.close();
        self.peer_calls.wait().await;
    }
}

/// Counts a call as in progress for as long as its response's body lives, since a stage does its
/// work while that is read.
fn track_until_sent(response: http::Response<Body>, calls: &TaskTracker) -> http::Response<Body> {
    let token = calls.token();
    // This closure changes no error. It is there so that the body owns the token.
    let hold_token = move |error: Status| {
        let _in_progress = &token;
        error
    };
    response.map(|body| Body::new(body.map_err(hold_token)))
}

#[derive(Clone)]
struct NodeService {
    engine: Arc<Engine>,
}

impl tonic::server::NamedService for NodeService {
    const NAME: &str = SERVICE_NAME;
}

impl tower::Service<http::Request<Body>> for NodeService {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let engine = self.engine.clone();
        let path = request.uri().path();
        let method = path.rsplit('/').next().unwrap_or_default().to_owned();
        let handler = tower::service_fn(move |call| serve(engine.clone(), method.clone(), call));
        let mut server =
            tonic::server::Grpc::new(ProstCodec::default()).max_decoding_message_size(usize::MAX);
        Box::pin(async move { Ok(server.client_streaming(handler, request).await) })
    }
}

async fn serve(
    engine: Arc<Engine>,
    method: String,
    call: tonic::Request<Streaming<Part>>,
) -> Result<tonic::Response<Part>, Status> {
    let _in_progress = engine.peer_calls.token();
    let parts = TryStreamExt::map_err(call.into_inner(), from_status);
    let reply = dispatch(&engine, &method, parts).await.map_err(to_status)?;
    Ok(tonic::Response::new(reply))
}
