//! The rows of the tables about depots, and their warming. Each node that is up is asked for its own.

use std::collections::HashMap;

use covey_sql::error::Result;
use covey_storage::catalog::{Action, Move, Node, RebalanceState};
use covey_storage::depot::{DepotFile, Pass, Phase};
use datafusion::scalar::ScalarValue;

use super::tables::{number, text, timestamp};
use super::{Row, View};
use crate::cluster::requests;

fn each<T>(answers: &[(Node, Vec<T>)]) -> impl Iterator<Item = (&Node, &T)> {
    answers
        .iter()
        .flat_map(|(node, items)| items.iter().map(move |item| (node, item)))
}

pub(super) async fn depot_files(view: &View) -> Result<Vec<Row>> {
    let files = view.catalog.tables().flat_map(|table| {
        table
            .files()
            .map(|stored| (table.anchor(), &stored.container))
    });
    let known: HashMap<_, _> = files
        .map(|(table, container)| (container.id, (table, container.shard)))
        .collect();
    let row = |(node, file): (&Node, &DepotFile)| {
        let shard = known.get(&file.id).map(|&(_, shard)| shard);
        vec![
            text(&node.name),
            number(file.id.0),
            ScalarValue::Utf8View(shard.map(|shard| view.cluster.home_of(shard).name())),
            number(file.size_bytes),
            number(file.access_count),
            timestamp(Some(
                chrono::DateTime::<chrono::Utc>::from(file.last_access).timestamp_micros(),
            )),
            text(format!("{:?}", file.source).to_lowercase()),
            file.is_pinned.into(),
        ]
    };
    let is_shown = |(_, file): &(_, &DepotFile)| {
        known
            .get(&file.id)
            .map_or(view.viewpoint.rights.is_superuser(), |&(table, _)| {
                view.viewpoint.rights.sees(table)
            })
    };
    Ok(each(&view.engine.ask_all(&requests::DepotFiles).await?)
        .filter(is_shown)
        .map(row)
        .collect())
}

pub(super) async fn depot_sizes(view: &View) -> Result<Vec<Row>> {
    let row = |(node, depot): (Node, requests::DepotUsage)| {
        vec![
            text(node.name),
            number(depot.capacity_bytes),
            number(depot.used_bytes),
        ]
    };
    Ok(view
        .engine
        .ask_all(&requests::DepotSize)
        .await?
        .into_iter()
        .map(row)
        .collect())
}

pub(super) async fn recovery_status(view: &View) -> Result<Vec<Row>> {
    let row = |(node, pass): (&Node, &Pass)| {
        let Pass {
            left,
            next,
            at_start,
            ..
        } = pass;
        let phase = if pass.phase == Phase::Offline {
            "offline catchup"
        } else {
            "online catchup"
        };
        let changes = [
            left.table_count,
            left.row_count,
            next.table_count,
            next.row_count,
        ];
        let files = [
            at_start.file_count,
            left.file_count,
            left.size_bytes,
            pass.percent_complete(),
        ];
        let counts = [pass.number as u64]
            .into_iter()
            .chain(changes)
            .chain(files)
            .map(number);
        [text(&node.name), text(phase)]
            .into_iter()
            .chain(counts)
            .chain([pass.is_running.into()])
            .collect()
    };
    let answers = view.engine.ask_all(&requests::RecoveryPasses).await?;
    Ok(each(&answers)
        .filter(|(_, pass)| pass.is_recovery)
        .map(row)
        .collect())
}

pub(super) async fn rebalance_status(view: &View) -> Result<Vec<Row>> {
    let (cluster, state) = (&view.cluster, view.cluster.rebalance().state);
    let answers = view.engine.ask_all(&requests::RecoveryPasses).await?;
    let warming = each(&answers).filter(|(_, pass)| pass.is_running);
    let warming: HashMap<_, _> = warming
        .map(|(node, pass)| (node.id, pass.percent_complete()))
        .collect();
    let row = |&each: &Move| {
        let is_done = state == RebalanceState::Complete || cluster.is_done(each);
        let is_running = state == RebalanceState::Running && !is_done;
        let (action, warmed) = match each.action {
            Action::Subscribe | Action::Recover => {
                ("subscribe", warming.get(&each.node).filter(|_| is_running))
            }
            Action::Unsubscribe => ("unsubscribe", None),
        };
        let percent = if is_done {
            100
        } else {
            warmed.map_or(0, |&percent| percent.min(99))
        };
        let name = &cluster.node(each.node)?.name;
        Some(vec![
            text(name),
            text(each.shard.name()),
            text(action),
            number(percent),
            is_running.into(),
        ])
    };
    Ok(cluster.rebalance().moves.iter().filter_map(row).collect())
}
