//! The rows of the tables about nodes, shards and the cluster as a whole.

use std::collections::HashSet;

use covey_sql::error::Result;
use covey_storage::catalog::{Action, Node, Parameter, Readiness, Subscription};
use covey_storage::ids::ShardId;
use datafusion::scalar::ScalarValue;

use super::tables::{number, text, timestamp};
use super::{Row, View};

impl View {
    /// A row for each subscription, which ends with what `rest` gives.
    fn subscriptions<const N: usize>(
        &self,
        rest: impl Fn(&Node, ShardId, Subscription) -> [ScalarValue; N],
    ) -> Vec<Row> {
        let all = self.cluster.nodes().flat_map(|node| {
            node.subscriptions
                .iter()
                .map(move |(&shard, &own)| (node, shard, own))
        });
        let row = |(node, shard, own): (&Node, ShardId, _)| {
            let names = [
                number(node.id.0),
                text(&node.name),
                number(shard.0),
                text(shard.name()),
            ];
            names.into_iter().chain(rest(node, shard, own)).collect()
        };
        all.map(row).collect()
    }
}

pub(super) async fn shards(view: &View) -> Result<Vec<Row>> {
    let row = |id: ShardId| {
        let (is_replica, (lower, upper)) = (
            id == ShardId::REPLICA,
            id.hashes().map(|range| range.into_inner()).unzip(),
        );
        vec![
            number(id.0),
            text(id.name()),
            text(if is_replica { "Replica" } else { "Segment" }),
            lower.map(i64::from).into(),
            upper.map(i64::from).into(),
            is_replica.into(),
        ]
    };
    Ok(view.cluster.shard_ids().map(row).collect())
}

pub(super) async fn node_subscriptions(view: &View) -> Result<Vec<Row>> {
    let leaving = view
        .cluster
        .moves()
        .filter(|each| each.action == Action::Unsubscribe);
    let leaving: HashSet<_> = leaving.map(|each| (each.node, each.shard)).collect();
    Ok(view.subscriptions(|node, shard, own| {
        let state = match own.readiness {
            _ if !node.is_up() => "INACTIVE",
            _ if leaving.contains(&(node.id, shard)) => "REMOVING",
            Readiness::Pending => "PENDING",
            Readiness::Passive => "PASSIVE",
            Readiness::Active => "ACTIVE",
        };
        [text(state), own.is_primary.into()]
    }))
}

pub(super) async fn session_subscriptions(view: &View) -> Result<Vec<Row>> {
    let chosen = &view.participation.nodes;
    Ok(view.subscriptions(|node, shard, _| {
        [chosen
            .iter()
            .any(|(&own, &id)| id == node.id && (own == shard || shard == ShardId::REPLICA))
            .into()]
    }))
}

pub(super) async fn nodes(view: &View) -> Result<Vec<Row>> {
    let row = |node: &Node| {
        vec![
            text(&node.name),
            number(node.id.0),
            text(if node.is_up() { "UP" } else { "DOWN" }),
            text(&node.address),
            node.is_ephemeral.into(),
            timestamp(node.down_since),
        ]
    };
    Ok(view.cluster.nodes().map(row).collect())
}

pub(super) async fn fault_groups(view: &View) -> Result<Vec<Row>> {
    const GROUP: &str = "FAULT GROUP";
    let row = |kind: &str, name: &String, parent: Option<&String>| {
        let (parent_kind, parent) = parent
            .map_or(("DATABASE", &view.catalog.database().name), |group| {
                (GROUP, group)
            });
        [kind, name, parent_kind, parent].map(text).into()
    };
    let groups = view
        .cluster
        .fault_groups()
        .map(|(name, parent)| row(GROUP, name, parent));
    let members = view
        .cluster
        .nodes()
        .filter(|node| node.fault_group.is_some());
    Ok(groups
        .chain(members.map(|node| row("NODE", &node.name, node.fault_group.as_ref())))
        .collect())
}

pub(super) async fn system(view: &View) -> Result<Vec<Row>> {
    let (cluster, history) = (&view.cluster, view.catalog.history());
    let epochs = [
        history.current_epoch().0,
        history.ahm().0,
        history.last_closed().0,
    ];
    let (node_count, up_count) = (cluster.nodes().len(), cluster.up_nodes().count());
    let counts = [
        cluster.k_safety(),
        cluster.fault_tolerance(),
        node_count,
        node_count - up_count,
    ];
    Ok(vec![
        epochs
            .into_iter()
            .chain(counts.map(|count| count as u64))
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
