//! A load: the initiator splits rows by shard and partition, and each shard's participating node writes them.
//!
//! Every queue is bounded, so a slow writer slows the source. Nothing is visible until the commit.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use covey_exec::operators::compacted;
use covey_exec::peer::Peer;
use covey_planner::place::Team;
use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::{Cluster, Table, TableDefinition};
use covey_storage::container::{LoadWriter, Loaded, Size, Slice};
use covey_storage::ids::{ShardId, Version};
use covey_storage::shards::hash_rows;
use covey_storage::values::{Key, fingerprints};
use futures::{Stream, StreamExt, TryStreamExt};
use itertools::Itertools;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;

use super::service::{LOAD, Part, call};
use crate::engine::Engine;

const QUEUED_BATCHES: usize = 4;
/// Each has a container in every shard, and rows that wait for it.
const MAX_PARTITIONS: usize = 1024;

type SliceRows = (Slice, RecordBatch);

/// What a writer is told before its rows: the table, and a catalog that the transaction holds.
type Heading = (Arc<TableDefinition>, Version);

/// `rows` have the table's columns, and then their partitions if they have any. Returns once their containers are
/// durable, or, if the rows are few, at once with containers that the commit will carry.
pub(crate) async fn load(
    engine: &Arc<Engine>,
    team: &Team,
    target: &Table,
    begun: Version,
    rows: impl Stream<Item = Result<Vec<ArrayRef>>>,
) -> Result<Loaded> {
    let (table, mut partitions) = (&target.definition, BTreeSet::new());
    let mut sliced = move |columns| {
        let pieces = split(&team.cluster, table, columns)?;
        partitions.extend(
            pieces
                .iter()
                .filter_map(|(slice, _)| table.partition_by.as_ref().and(slice.partition.clone())),
        );
        if partitions.len() > MAX_PARTITIONS {
            return Err(SqlState::PROGRAM_LIMIT_EXCEEDED
                .error(format!(
                    "one statement may add rows to at most {MAX_PARTITIONS} partitions"
                ))
                .with_hint(
                    "Partition by something coarser, such as the month, or load a range at a time.",
                ));
        }
        Ok(pieces)
    };
    let mut rows = pin!(
        rows.map(move |columns| columns.and_then(&mut sliced))
            .fuse()
    );
    let (mut first, mut size) = (Vec::new(), Size::default());
    while size.is_small() && team.costs.logs_small_loads {
        let Some(pieces) = rows.try_next().await? else {
            return logged(engine, table, first);
        };
        pieces.iter().for_each(|(_, rows)| size += Size::of(rows));
        first.extend(pieces);
    }
    let logged = engine.loads.begin(target);
    let all = futures::stream::iter([Ok(first)]).chain(rows);
    let counted = all
        .inspect_ok(|pieces| logged.add_rows(pieces.iter().map(|(_, rows)| rows.num_rows()).sum()));
    write_files(engine, team, (table.clone(), begun), counted).await
}

fn logged(engine: &Engine, table: &TableDefinition, pieces: Vec<SliceRows>) -> Result<Loaded> {
    let mut loaded = Loaded::default();
    for (slice, batches) in pieces.into_iter().into_group_map() {
        loaded.merge(Loaded::logged(&engine.storage, table, &slice, batches)?);
    }
    Ok(loaded)
}

async fn write_files(
    engine: &Arc<Engine>,
    team: &Team,
    heading: Heading,
    rows: impl Stream<Item = Result<Vec<SliceRows>>>,
) -> Result<Loaded> {
    let (mut queues, mut writers) = (BTreeMap::new(), JoinSet::new());
    let mut rows = pin!(rows);
    'rows: while let Some(pieces) = rows.try_next().await? {
        for (slice, rows) in pieces {
            let shard = slice.shard;
            let node = if shard == ShardId::REPLICA {
                &team.initiator
            } else {
                &team.tasks[team.task_of(shard)?].node
            };
            let queue = queues.entry(node.incarnation).or_insert_with(|| {
                let (queue, queued) = mpsc::channel(QUEUED_BATCHES);
                writers.spawn(write_on(
                    engine.clone(),
                    node.clone(),
                    team.is_local(node),
                    heading.clone(),
                    ReceiverStream::new(queued),
                ));
                queue
            });
            // A writer stops listening only when it has failed, and its error is collected below.
            if queue.send((slice, rows)).await.is_err() {
                break 'rows;
            }
        }
    }
    let is_cut_short = queues.values().any(mpsc::Sender::is_closed);
    drop(queues);
    let mut loaded = Loaded::default();
    while let Some(written) = writers.join_next().await {
        loaded.merge(written??);
    }
    if is_cut_short {
        Err(Error::bug("a writer stopped before the end of its rows"))
    } else {
        Ok(loaded)
    }
}

fn split(
    cluster: &Cluster,
    table: &TableDefinition,
    mut columns: Vec<ArrayRef>,
) -> Result<Vec<SliceRows>> {
    let schema = table.schema();
    let partitions = columns.split_off(schema.fields().len()).pop();
    let rows = RecordBatch::try_new(schema, columns)?;
    let mut by_shard: BTreeMap<ShardId, Vec<u32>> = BTreeMap::new();
    if table.superprojection.segmented_by.is_none() {
        by_shard.extend(
            (rows.num_rows() > 0)
                .then(|| (ShardId::REPLICA, (0..rows.num_rows() as u32).collect())),
        );
    } else {
        // Once a column of the segmentation has been dropped, any shard will do.
        let hashed = rows.project(
            &table
                .hashed_positions()
                .unwrap_or_else(|| (0..rows.num_columns()).collect()),
        )?;
        for (row, hash) in (0..).zip(hash_rows(hashed.columns())?) {
            by_shard
                .entry(cluster.shard_of(hash))
                .or_default()
                .push(row);
        }
    }
    let marks = partitions
        .as_ref()
        .map(|values| fingerprints(std::slice::from_ref(values), true))
        .transpose()?;
    let mut pieces = Vec::new();
    for (shard, own) in by_shard {
        let runs = match &marks {
            Some(marks) => own
                .into_iter()
                .into_group_map_by(|&row| marks[row as usize])
                .into_values()
                .collect(),
            None => vec![own],
        };
        for run in runs {
            let partition = partitions
                .as_ref()
                .and_then(|values| Key::of(values, run[0] as usize));
            pieces.push((
                Slice { shard, partition },
                compacted(&take_record_batch(&rows, &UInt32Array::from(run))?)?,
            ));
        }
    }
    Ok(pieces)
}

async fn write_on(
    engine: Arc<Engine>,
    node: Peer,
    is_local: bool,
    heading: Heading,
    rows: ReceiverStream<SliceRows>,
) -> Result<Loaded> {
    if is_local {
        return write(&engine, heading, rows.map(Ok)).await;
    }
    // A part that cannot be encoded goes as an empty one, which the other node refuses.
    let parts = futures::stream::iter([Part::of(&heading)])
        .chain(rows.map(encode))
        .map(Result::unwrap_or_default);
    call(&engine, &node, LOAD, parts).await?.value()
}

fn encode((slice, rows): SliceRows) -> Result<Part> {
    let mut writer = StreamWriter::try_new(Vec::new(), &rows.schema())?;
    writer.write(&rows)?;
    Ok(Part {
        bytes: writer.into_inner()?.into(),
        ..Part::of(&slice)?
    })
}

/// The other end of a load: its heading, then rows.
pub(super) async fn receive(
    engine: &Engine,
    parts: impl Stream<Item = Result<Part>>,
) -> Result<Loaded> {
    let mut parts = pin!(parts);
    let heading = parts.try_next().await?.unwrap_or_default().value()?;
    let decode = |part: Result<Part>| {
        let part = part?;
        let rows = StreamReader::try_new(&part.bytes[..], None)?
            .next()
            .ok_or_else(|| Error::bug("a part of a load has no rows"))??;
        Ok((part.value()?, rows))
    };
    write(engine, heading, parts.map(decode)).await
}

async fn write(
    engine: &Engine,
    (table, begun): Heading,
    rows: impl Stream<Item = Result<SliceRows>>,
) -> Result<Loaded> {
    let (mut writer, mut rows) = (
        LoadWriter::new(engine.storage.clone(), table, begun),
        pin!(rows),
    );
    while let Some((slice, rows)) = rows.try_next().await? {
        writer.push(slice, rows).await?;
    }
    Ok(writer.finish().await?)
}
