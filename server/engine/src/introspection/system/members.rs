//! The tables about nodes, shards and the cluster as a whole.

use std::collections::HashSet;

use covey_sql::error::Result;
use covey_sql::types::SqlType::{BigInt, Boolean, Text};
use covey_storage::catalog::{Action, Node, Parameter, Readiness};
use covey_storage::ids::ShardId;

use crate::introspection::column_types::TIMESTAMPTZ;
use crate::introspection::{Row, RowSource, Rows, Scan, SystemTable, Timestamp};

pub(super) const TABLES: &[SystemTable] = &[
    SHARDS,
    NODE_SUBSCRIPTIONS,
    SESSION_SUBSCRIPTIONS,
    NODES,
    FAULT_GROUPS,
    SYSTEM,
    CONFIGURATION_PARAMETERS,
];

const SHARDS: SystemTable = SystemTable {
    name: "shards",
    columns: &[
        ("shard_oid", BigInt),
        ("shard_name", Text),
        ("shard_type", Text),
        ("lower_hash_bound", BigInt),
        ("upper_hash_bound", BigInt),
        ("is_replicated", Boolean),
    ],
    rows: RowSource::Computed(shards),
    ..SystemTable::IN_V_CATALOG
};

fn shards(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for shard in scan.cluster().shard_ids() {
        let is_replica = shard == ShardId::REPLICA;
        let mut row = rows.new_row();
        row.set("shard_oid", shard.0)
            .set("shard_name", shard.name())
            .set("shard_type", if is_replica { "Replica" } else { "Segment" })
            .set("is_replicated", is_replica);
        if let Some(hashes) = shard.hashes() {
            row.set("lower_hash_bound", *hashes.start())
                .set("upper_hash_bound", *hashes.end());
        }
    }
    Ok(())
}

/// Adds a row with the columns that say which subscription it is about.
fn new_subscription_row<'r>(rows: &'r mut Rows, node: &Node, shard: ShardId) -> Row<'r> {
    let mut row = rows.new_row();
    row.set("node_oid", node.id.0)
        .set("node_name", &node.name)
        .set("shard_oid", shard.0)
        .set("shard_name", shard.name());
    row
}

const NODE_SUBSCRIPTIONS: SystemTable = SystemTable {
    name: "node_subscriptions",
    columns: &[
        ("node_oid", BigInt),
        ("node_name", Text),
        ("shard_oid", BigInt),
        ("shard_name", Text),
        ("subscription_state", Text),
        ("is_primary", Boolean),
    ],
    rows: RowSource::Computed(node_subscriptions),
    ..SystemTable::IN_V_CATALOG
};

fn node_subscriptions(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let cluster = scan.cluster();
    let leaving: HashSet<_> = cluster
        .moves()
        .filter(|step| step.action == Action::Unsubscribe)
        .map(|step| (step.node, step.shard))
        .collect();
    for node in cluster.nodes() {
        for (&shard, subscription) in &node.subscriptions {
            let state = match subscription.readiness {
                _ if !node.is_up() => "INACTIVE",
                _ if leaving.contains(&(node.id, shard)) => "REMOVING",
                Readiness::Pending => "PENDING",
                Readiness::Passive => "PASSIVE",
                Readiness::Active => "ACTIVE",
            };
            new_subscription_row(rows, node, shard)
                .set("subscription_state", state)
                .set("is_primary", subscription.is_primary);
        }
    }
    Ok(())
}

const SESSION_SUBSCRIPTIONS: SystemTable = SystemTable {
    name: "session_subscriptions",
    columns: &[
        ("node_oid", BigInt),
        ("node_name", Text),
        ("shard_oid", BigInt),
        ("shard_name", Text),
        ("is_participating", Boolean),
    ],
    rows: RowSource::Computed(session_subscriptions),
    ..SystemTable::IN_V_CATALOG
};

fn session_subscriptions(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let chosen_nodes = &scan.runner.participation.nodes;
    for node in scan.cluster().nodes() {
        for &shard in node.subscriptions.keys() {
            // Every node that serves a segment also reads the replica shard.
            let is_participating = if shard == ShardId::REPLICA {
                chosen_nodes.values().any(|&chosen| chosen == node.id)
            } else {
                chosen_nodes.get(&shard) == Some(&node.id)
            };
            new_subscription_row(rows, node, shard).set("is_participating", is_participating);
        }
    }
    Ok(())
}

const NODES: SystemTable = SystemTable {
    name: "nodes",
    columns: &[
        ("node_name", Text),
        ("node_id", BigInt),
        ("node_state", Text),
        ("node_address", Text),
        ("is_ephemeral", Boolean),
        ("node_down_since", TIMESTAMPTZ),
    ],
    rows: RowSource::Computed(nodes),
    ..SystemTable::IN_V_CATALOG
};

fn nodes(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for node in scan.cluster().nodes() {
        rows.new_row()
            .set("node_name", &node.name)
            .set("node_id", node.id.0)
            .set("node_state", if node.is_up() { "UP" } else { "DOWN" })
            .set("node_address", &node.address)
            .set("is_ephemeral", node.is_ephemeral)
            .set("node_down_since", node.down_since.map(Timestamp));
    }
    Ok(())
}

const FAULT_GROUPS: SystemTable = SystemTable {
    name: "fault_groups",
    columns: &[
        ("member_type", Text),
        ("member_name", Text),
        ("parent_type", Text),
        ("parent_name", Text),
    ],
    rows: RowSource::Computed(fault_groups),
    ..SystemTable::IN_V_CATALOG
};

fn fault_groups(scan: &Scan, rows: &mut Rows) -> Result<()> {
    const GROUP: &str = "FAULT GROUP";
    let database_name = &scan.runner.catalog.database().name;
    let mut add_member = |kind: &str, name: &str, group: Option<&String>| {
        let parent_kind = if group.is_some() { GROUP } else { "DATABASE" };
        rows.new_row()
            .set("member_type", kind)
            .set("member_name", name)
            .set("parent_type", parent_kind)
            .set("parent_name", group.unwrap_or(database_name));
    };
    for (name, parent) in scan.cluster().fault_groups() {
        add_member(GROUP, name, parent);
    }
    for node in scan.cluster().nodes() {
        if let Some(group) = &node.fault_group {
            add_member("NODE", &node.name, Some(group));
        }
    }
    Ok(())
}

const SYSTEM: SystemTable = SystemTable {
    name: "system",
    columns: &[
        ("current_epoch", BigInt),
        ("ahm_epoch", BigInt),
        ("last_good_epoch", BigInt),
        ("designed_fault_tolerance", BigInt),
        ("current_fault_tolerance", BigInt),
        ("node_count", BigInt),
        ("node_down_count", BigInt),
    ],
    rows: RowSource::Computed(system),
    ..SystemTable::IN_V_CATALOG
};

fn system(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let cluster = scan.cluster();
    let history = scan.runner.catalog.history();
    let node_count = cluster.nodes().len();
    rows.new_row()
        .set("current_epoch", history.current_epoch().0)
        .set("ahm_epoch", history.ahm().0)
        .set("last_good_epoch", history.last_closed().0)
        .set("designed_fault_tolerance", cluster.k_safety())
        .set("current_fault_tolerance", cluster.fault_tolerance())
        .set("node_count", node_count)
        .set("node_down_count", node_count - cluster.up_nodes().count());
    Ok(())
}

const CONFIGURATION_PARAMETERS: SystemTable = SystemTable {
    name: "configuration_parameters",
    columns: &[
        ("parameter_name", Text),
        ("current_value", Text),
        ("default_value", Text),
        ("description", Text),
    ],
    rows: RowSource::Computed(configuration_parameters),
    ..SystemTable::IN_V_CATALOG
};

fn configuration_parameters(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for parameter in Parameter::ALL {
        let value = scan.runner.catalog.parameter(parameter);
        rows.new_row()
            .set("parameter_name", parameter.name())
            .set("current_value", value.to_string())
            .set("default_value", parameter.default_value().to_string())
            .set("description", parameter.description());
    }
    Ok(())
}
