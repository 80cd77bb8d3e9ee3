//! The calls that nodes make on each other, besides running stages of queries.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use covey_storage::depot::DepotFile;
use covey_storage::ids::{ObjectId, ShardId};
use covey_storage::upkeep::{Goal, Operation};
use futures::future::BoxFuture;
use futures::{Stream, TryStreamExt};
use serde::de::DeserializeOwned;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

use super::{Peer, load};
use crate::engine::Engine;
use crate::error::{Error, Result};

pub(super) const LOAD: &str = "/covey.Node/Load";
const DEPOT_FILES: &str = "/covey.Node/DepotFiles";
const MOVE_TUPLES: &str = "/covey.Node/MoveTuples";
const TUPLE_MOVER_OPERATIONS: &str = "/covey.Node/TupleMoverOperations";

/// Every call sends a stream of these, and gets one back.
#[derive(prost::Message)]
pub(super) struct Part {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) json: Bytes,
    /// In Arrow's stream format.
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) rows: Bytes,
}

impl Part {
    pub(super) fn of(value: &impl serde::Serialize) -> Result<Self> {
        Ok(Self { json: serde_json::to_vec(value)?.into(), rows: Bytes::new() })
    }

    pub(super) fn value<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(&self.json)?)
    }
}

pub(super) async fn call<T: DeserializeOwned>(
    engine: &Engine,
    node: &Peer,
    method: &'static str,
    parts: impl Stream<Item = Part> + Send + 'static,
) -> Result<T> {
    let mut client = tonic::client::Grpc::new(engine.channels.to(&node.url()?)?).max_decoding_message_size(usize::MAX);
    let reply = async {
        client.ready().await.map_err(Error::node_lost)?;
        let path = http::uri::PathAndQuery::from_static(method);
        client
            .client_streaming(Request::new(parts), path, ProstCodec::<Part, Part>::default())
            .await?
            .into_inner()
            .value()
    };
    tokio::select! {
        reply = reply => reply,
        lost = engine.liveness().loss_of(vec![node.clone()]) => Err(lost),
    }
}

pub(crate) async fn depot_files(engine: &Engine, node: &Peer) -> Result<Vec<DepotFile>> {
    call(engine, node, DEPOT_FILES, futures::stream::empty()).await
}

pub(crate) async fn move_tuples(
    engine: &Engine,
    node: &Peer,
    goal: Goal,
    table: ObjectId,
    shards: &[ShardId],
) -> Result<()> {
    call(engine, node, MOVE_TUPLES, futures::stream::iter([Part::of(&(goal, table, shards))?])).await
}

pub(crate) async fn tuple_mover_operations(engine: &Engine, node: &Peer) -> Result<Vec<Operation>> {
    call(engine, node, TUPLE_MOVER_OPERATIONS, futures::stream::empty()).await
}

#[derive(Clone)]
pub(crate) struct NodeService(pub(crate) Arc<Engine>);

impl tonic::server::NamedService for NodeService {
    const NAME: &str = "covey.Node";
}

impl tower::Service<http::Request<Body>> for NodeService {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let (engine, method) = (self.0.clone(), request.uri().path().to_owned());
        let handler = tower::service_fn(move |request: Request<Streaming<Part>>| {
            answer(engine.clone(), method.clone(), request.into_inner())
        });
        let mut server = tonic::server::Grpc::new(ProstCodec::default()).max_decoding_message_size(usize::MAX);
        Box::pin(async move { Ok(server.client_streaming(handler, request).await) })
    }
}

async fn answer(engine: Arc<Engine>, method: String, mut parts: Streaming<Part>) -> Result<Response<Part>, Status> {
    Ok(Response::new(match method.as_str() {
        LOAD => Part::of(&load::receive(&engine, parts.map_err(Error::from)).await?)?,
        DEPOT_FILES => Part::of(&engine.storage.containers.depot().files())?,
        MOVE_TUPLES => {
            let (goal, table, shards): (_, _, Vec<_>) = parts.try_next().await?.unwrap_or_default().value()?;
            Part::of(&engine.tuple_mover.reach(goal, table, &shards).await.map_err(Error::from)?)?
        }
        TUPLE_MOVER_OPERATIONS => Part::of(&engine.tuple_mover.operations())?,
        _ => return Err(Status::unimplemented(method)),
    }))
}
