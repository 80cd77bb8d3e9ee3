//! Calls between nodes, besides those that run the stages of queries.
//!
//! A call is a gRPC method that takes a stream of [`Part`]s and gives one back. Most send a single
//! [`Request`], whose type fixes that of its reply.

use std::pin::pin;

use bytes::Bytes;
use covey_exec::peer::Peer;
use covey_sql::error::{Error, Result};
use covey_storage::catalog::Node;
use futures::{Stream, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::Status;
use tonic::codegen::http::uri::PathAndQuery;
use tonic_prost::ProstCodec;

use super::Engine;

pub(crate) const SERVICE_NAME: &str = "covey.Node";

/// Something that one node asks of another. Each kind needs a line in `peer_service.rs` too.
pub(crate) trait Request: Serialize + DeserializeOwned + Sync {
    /// The name of the gRPC method.
    const METHOD: &str;
    type Reply: Reply + Send;

    /// Does what is asked, on the node that is asked.
    fn answer(&self, engine: &Engine) -> impl Future<Output = Result<Self::Reply>> + Send;
}

/// What can be sent back for a request. Whatever serde knows goes as JSON.
pub(crate) trait Reply: Sized {
    fn into_part(self) -> Result<Part>;
    fn from_part(part: Part) -> Result<Self>;
}

impl<T: Serialize + DeserializeOwned> Reply for T {
    fn into_part(self) -> Result<Part> {
        Part::from_value(&self)
    }

    fn from_part(part: Part) -> Result<Self> {
        part.value()
    }
}

/// One message of a call.
#[derive(prost::Message)]
pub(crate) struct Part {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) json: Bytes,
    /// Bulk data that JSON would not suit: rows in Arrow's stream format, or a file.
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) bytes: Bytes,
}

impl Part {
    pub(super) fn from_value(value: &impl Serialize) -> Result<Self> {
        Ok(Self {
            json: serde_json::to_vec(value)?.into(),
            bytes: Bytes::new(),
        })
    }

    pub(super) fn value<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(&self.json)?)
    }
}

impl Engine {
    /// Asks a node, which may be this one.
    pub(crate) async fn ask<R: Request>(&self, node: &Node, request: &R) -> Result<R::Reply> {
        self.ask_peer(&Peer::of(node), request).await
    }

    pub(super) async fn ask_peer<R: Request>(&self, node: &Peer, request: &R) -> Result<R::Reply> {
        if node.incarnation == self.me.incarnation {
            return request.answer(self).await;
        }
        let parts = futures::stream::iter([Part::from_value(request)?]);
        let reply = call(self, node, R::METHOD, parts).await?;
        R::Reply::from_part(reply)
    }

    /// Asks each node that is up, and gives each with its reply.
    pub(crate) async fn ask_all<R: Request>(&self, request: &R) -> Result<Vec<(Node, R::Reply)>> {
        let nodes: Vec<_> = self.cluster().up_nodes().cloned().collect();
        let asked = nodes.iter().map(|node| self.ask(node, request));
        let replies = futures::future::try_join_all(asked).await?;
        Ok(nodes.into_iter().zip(replies).collect())
    }
}

/// Reads a request from another node's call, and answers it.
pub(crate) async fn serve_request<R: Request>(
    engine: &Engine,
    parts: impl Stream<Item = Result<Part>>,
) -> Result<Part> {
    let part = pin!(parts).try_next().await?.unwrap_or_default();
    let request: R = part.value()?;
    request.answer(engine).await?.into_part()
}

/// Calls a method of another node. Fails if that node is lost before it replies.
pub(super) async fn call(
    engine: &Engine,
    node: &Peer,
    method: &str,
    parts: impl Stream<Item = Part> + Send + 'static,
) -> Result<Part> {
    let channel = engine.channels.to(&node.url()?)?;
    let path = PathAndQuery::try_from(format!("/{SERVICE_NAME}/{method}")).map_err(Error::bug)?;
    let mut client = tonic::client::Grpc::new(channel).max_decoding_message_size(usize::MAX);
    let reply = async {
        client.ready().await.map_err(Error::node_lost)?;
        let codec = ProstCodec::<Part, Part>::default();
        let response = client
            .client_streaming(tonic::Request::new(parts), path, codec)
            .await
            .map_err(from_status)?;
        Ok(response.into_inner())
    };
    tokio::select! {
        reply = reply => reply,
        error = engine.liveness().loss_of(vec![node.clone()]) => Err(error),
    }
}

pub(crate) fn to_status(error: Error) -> Status {
    Status::aborted(error.ship())
}

/// A status that carries no error of ours is the network's.
pub(crate) fn from_status(status: Status) -> Error {
    Error::unship(status.message()).unwrap_or_else(|| Error::node_lost(status.message()))
}
