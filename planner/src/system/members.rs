//! The rows of the tables about nodes, shards and the cluster as a whole.

use covey_storage::catalog::{Node, Parameter};
use covey_storage::ids::ShardId;
use datafusion::scalar::ScalarValue;

use super::tables::{number, text};
use super::{Row, View};
use crate::error::Result;

impl View {
    fn down_since(&self, node: &Node) -> Option<i64> {
        self.engine.liveness().down_since(node.incarnation)
    }

    fn subscriptions(&self) -> impl Iterator<Item = (&Node, ShardId)> {
        let cluster = self.catalog.cluster();
        cluster.nodes().flat_map(move |node| {
            cluster.shard_ids().filter(|&shard| cluster.subscribes(node.id, shard)).map(move |shard| (node, shard))
        })
    }
}

fn subscription(node: &Node, shard: ShardId, rest: impl IntoIterator<Item = ScalarValue>) -> Row {
    [number(node.id.0), text(&node.name), number(shard.0), text(shard.name())].into_iter().chain(rest).collect()
}

pub(super) async fn shards(view: &View) -> Result<Vec<Row>> {
    let row = |id: ShardId, bounds: Option<(u32, u32)>| {
        let (kind, (lower, upper)) = (if bounds.is_some() { "Segment" } else { "Replica" }, bounds.unzip());
        vec![
            number(id.0),
            text(id.name()),
            text(kind),
            lower.map(i64::from).into(),
            upper.map(i64::from).into(),
            bounds.is_none().into(),
        ]
    };
    let segments =
        view.catalog.cluster().segments().iter().map(|shard| row(shard.id, Some(shard.hashes.clone().into_inner())));
    Ok(std::iter::once(row(ShardId::REPLICA, None)).chain(segments).collect())
}

pub(super) async fn node_subscriptions(view: &View) -> Result<Vec<Row>> {
    let row = |(node, shard): (&Node, ShardId)| {
        let state = if view.down_since(node).is_some() { "INACTIVE" } else { "ACTIVE" };
        subscription(node, shard, [text(state), (view.catalog.cluster().primary(shard) == Some(node.id)).into()])
    };
    Ok(view.subscriptions().map(row).collect())
}

pub(super) async fn session_subscriptions(view: &View) -> Result<Vec<Row>> {
    let chosen = &view.participation.nodes;
    let row = |(node, shard): (&Node, ShardId)| {
        let is_participating =
            chosen.iter().any(|(&own, &id)| id == node.id && (own == shard || shard == ShardId::REPLICA));
        subscription(node, shard, [is_participating.into()])
    };
    Ok(view.subscriptions().map(row).collect())
}

pub(super) async fn nodes(view: &View) -> Result<Vec<Row>> {
    let row = |node: &Node| {
        let down_since = view.down_since(node);
        let state = if down_since.is_some() { "DOWN" } else { "UP" };
        vec![
            text(&node.name),
            number(node.id.0),
            text(state),
            text(&node.address),
            false.into(),
            view.timestamp(down_since),
        ]
    };
    Ok(view.catalog.cluster().nodes().map(row).collect())
}

pub(super) async fn system(view: &View) -> Result<Vec<Row>> {
    let (cluster, history) = (view.catalog.cluster(), view.catalog.history());
    let tolerance = |counts: &dyn Fn(&Node) -> bool| {
        let subscribers =
            |shard| cluster.subscribers(shard).filter_map(|id| cluster.node(id)).filter(|node| counts(node)).count();
        cluster.shard_ids().map(subscribers).min().unwrap_or(0).saturating_sub(1) as u64
    };
    let is_up = |node: &Node| view.down_since(node).is_none();
    let down_count = cluster.nodes().filter(|node| !is_up(node)).count() as u64;
    let epochs = [history.current_epoch().0, history.ahm().0, history.last_closed().0];
    Ok(vec![
        epochs
            .into_iter()
            .chain([tolerance(&|_| true), tolerance(&is_up), cluster.nodes().count() as u64, down_count])
            .map(number)
            .collect(),
    ])
}

pub(super) async fn configuration_parameters(view: &View) -> Result<Vec<Row>> {
    let row = |parameter: Parameter| {
        [
            parameter.name(),
            view.catalog.parameter(parameter).to_string(),
            parameter.default_value().to_string(),
            parameter.description().into(),
        ]
        .map(text)
        .into()
    };
    Ok(Parameter::ALL.map(row).into())
}
