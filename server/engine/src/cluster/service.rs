//! The calls that nodes make on each other, besides running stages of queries.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use covey_exec::peer::Peer;
use covey_sql::error::{Error, Result};
use covey_sql::types::datetime::ZoneRules;
use covey_storage::catalog::{Node, TimeZones};
use covey_storage::ids::{ObjectId, ShardId, StorageId};
use covey_storage::upkeep::Goal;
use futures::future::BoxFuture;
use futures::{Stream, TryStreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tonic::body::Body;
use tonic::codegen::http;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

use super::load;
use crate::backend::Signal;
use crate::copy::Share;
use crate::engine::Engine;

pub(super) const LOAD: &str = "/covey.Node/Load";
pub(super) const ASK: &str = "/covey.Node/Ask";

#[derive(Serialize, Deserialize)]
pub(crate) enum Ask {
    Activities,
    ClearDepot,
    DepotFile {
        id: StorageId,
        max_bytes: u64,
    },
    DepotFiles,
    /// Its capacity, and what is used of it.
    DepotSize,
    LoadFiles(Box<Share>),
    LoadStreams,
    MoveTuples {
        goal: Goal,
        table: ObjectId,
        shards: Vec<ShardId>,
    },
    Pools,
    Profiles,
    RecoveryPasses,
    Requests,
    Signal(i32, Signal),
    TupleMoverOperations,
    /// The plans that follow name these rules by their id.
    UseTimeZones(Arc<TimeZones>),
}

/// Every call sends a stream of these, and gets one back.
#[derive(prost::Message)]
pub(super) struct Part {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) json: Bytes,
    /// Rows in Arrow's stream format, or a file.
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) bytes: Bytes,
}

impl Part {
    pub(super) fn of(value: &impl Serialize) -> Result<Self> {
        Ok(Self {
            json: serde_json::to_vec(value)?.into(),
            bytes: Bytes::new(),
        })
    }

    pub(super) fn value<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(&self.json)?)
    }
}

pub(super) async fn call(
    engine: &Engine,
    node: &Peer,
    method: &'static str,
    parts: impl Stream<Item = Part> + Send + 'static,
) -> Result<Part> {
    let mut client = tonic::client::Grpc::new(engine.channels.to(&node.url()?)?)
        .max_decoding_message_size(usize::MAX);
    let reply = async {
        client.ready().await.map_err(Error::node_lost)?;
        let path = http::uri::PathAndQuery::from_static(method);
        Ok(client
            .client_streaming(
                Request::new(parts),
                path,
                ProstCodec::<Part, Part>::default(),
            )
            .await
            .map_err(from_status)?
            .into_inner())
    };
    tokio::select! {
        reply = reply => reply,
        lost = engine.liveness().loss_of(vec![node.clone()]) => Err(lost),
    }
}

impl Engine {
    pub(super) async fn ask_for_part(&self, node: &Node, ask: &Ask) -> Result<Part> {
        if node.incarnation == self.me.incarnation {
            return self.answer(ask).await;
        }
        call(
            self,
            &Peer::of(node),
            ASK,
            futures::stream::iter([Part::of(ask)?]),
        )
        .await
    }

    pub(crate) async fn ask<T: DeserializeOwned>(&self, node: &Node, ask: &Ask) -> Result<T> {
        self.ask_for_part(node, ask).await?.value()
    }

    /// Asks each node that is up.
    pub(crate) async fn ask_all<T: DeserializeOwned>(&self, ask: &Ask) -> Result<Vec<(Node, T)>> {
        let nodes: Vec<_> = self.cluster().up_nodes().cloned().collect();
        let answers =
            futures::future::try_join_all(nodes.iter().map(|node| self.ask(node, ask))).await?;
        Ok(nodes.into_iter().zip(answers).collect())
    }

    async fn answer(&self, ask: &Ask) -> Result<Part> {
        let depot = self.storage.containers.depot();
        match ask {
            Ask::Activities => Part::of(&self.backends.activities()),
            Ask::Signal(pid, signal) => Part::of(&self.backends.signal(*pid, *signal)),
            Ask::LoadFiles(share) => Part::of(&Box::pin(share.load(&self.arc()?)).await?),
            Ask::ClearDepot => Part::of(&self.storage.containers.clear_depot()),
            Ask::DepotFile { id, max_bytes } => {
                let copy = self
                    .storage
                    .containers
                    .copy_for_peer(*id, *max_bytes)
                    .await?;
                Ok(Part {
                    bytes: copy.into(),
                    json: Bytes::new(),
                })
            }
            Ask::DepotFiles => Part::of(&depot.files()),
            Ask::DepotSize => Part::of(&[depot.capacity_bytes(), depot.used_bytes()]),
            Ask::MoveTuples {
                goal,
                table,
                shards,
            } => Part::of(&self.tuple_mover.reach(*goal, *table, shards).await?),
            Ask::LoadStreams => Part::of(&self.loads.all()),
            Ask::Pools => Part::of(
                &self
                    .storage
                    .log
                    .latest()
                    .await
                    .map(|_| self.workload.statuses())?,
            ),
            Ask::Profiles => Part::of(&self.profiles.all()),
            Ask::Requests => Part::of(&(self.request_log.all(), self.reads.all())),
            Ask::RecoveryPasses => Part::of(&self.passes.all()),
            Ask::UseTimeZones(zones) => Part::of(&ZoneRules::unpacked(zones).map(drop)?),
            Ask::TupleMoverOperations => Part::of(&self.tuple_mover.operations()),
        }
    }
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
            serve(engine.clone(), method.clone(), request.into_inner())
        });
        let mut server =
            tonic::server::Grpc::new(ProstCodec::default()).max_decoding_message_size(usize::MAX);
        Box::pin(async move { Ok(server.client_streaming(handler, request).await) })
    }
}

fn to_status(error: Error) -> Status {
    Status::aborted(error.ship())
}

/// A status that carries no error of ours is the network's.
fn from_status(status: Status) -> Error {
    Error::unship(status.message()).unwrap_or_else(|| Error::node_lost(status.message()))
}

async fn serve(
    engine: Arc<Engine>,
    method: String,
    parts: Streaming<Part>,
) -> Result<Response<Part>, Status> {
    let _in_progress = engine.peer_calls.token();
    let mut parts = parts.map_err(from_status);
    let reply = async {
        match method.as_str() {
            LOAD => Part::of(&load::receive(&engine, parts).await?),
            ASK => {
                let request = parts.try_next().await?.unwrap_or_default();
                engine.answer(&request.value()?).await
            }
            _ => Err(Error::bug(format_args!("nodes have no call {method}"))),
        }
    };
    reply.await.map(Response::new).map_err(to_status)
}
