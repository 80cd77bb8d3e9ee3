//! A load: the initiator splits rows by shard, and each shard's participating node writes them.
//!
//! Every queue is bounded, so a slow writer slows the source. Nothing is visible until the commit.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use covey_storage::catalog::{Cluster, TableDefinition};
use covey_storage::container::{LoadWriter, Loaded, Size, compact};
use covey_storage::ids::{ShardId, Version};
use covey_storage::shards::hash_rows;
use futures::{Stream, StreamExt, TryStreamExt};
use itertools::Itertools;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;

use super::service::{LOAD, Part, call};
use super::{Peer, Team};
use crate::engine::Engine;
use crate::error::{Error, Result};

const QUEUED_BATCHES: usize = 4;

type ShardRows = (ShardId, RecordBatch);

/// What a writer is told before its rows: the table, and a catalog that the transaction holds.
type Heading = (Arc<TableDefinition>, Version);

/// `rows` have the table's columns. Returns once their containers are durable, or, if the rows are few, at once with
/// containers that the commit will carry.
pub(crate) async fn load(
    engine: &Arc<Engine>,
    team: &Team,
    table: &Arc<TableDefinition>,
    begun: Version,
    rows: impl Stream<Item = Result<Vec<ArrayRef>>>,
) -> Result<Loaded> {
    let mut rows = pin!(rows.and_then(|columns| std::future::ready(split(&team.cluster, table, columns))).fuse());
    let (mut first, mut size) = (Vec::new(), Size::default());
    while size.is_small() && !team.is_forced {
        let Some(pieces) = rows.try_next().await? else { return logged(engine, table, first) };
        pieces.iter().for_each(|(_, rows)| size += Size::of(rows));
        first.extend(pieces);
    }
    write_files(engine, team, (table.clone(), begun), futures::stream::iter([Ok(first)]).chain(rows)).await
}

fn logged(engine: &Engine, table: &TableDefinition, pieces: Vec<ShardRows>) -> Result<Loaded> {
    let mut loaded = Loaded::default();
    for (shard, batches) in pieces.into_iter().into_group_map() {
        loaded.merge(Loaded::logged(&engine.storage, table, shard, batches)?);
    }
    Ok(loaded)
}

async fn write_files(
    engine: &Arc<Engine>,
    team: &Team,
    heading: Heading,
    rows: impl Stream<Item = Result<Vec<ShardRows>>>,
) -> Result<Loaded> {
    let (mut queues, mut writers) = (BTreeMap::new(), JoinSet::new());
    let mut rows = pin!(rows);
    'rows: while let Some(pieces) = rows.try_next().await? {
        for (shard, rows) in pieces {
            let node = if shard == ShardId::REPLICA { &team.initiator } else { &team.tasks[team.task_of(shard)?].node };
            let queue = queues.entry(node.incarnation).or_insert_with(|| {
                let (queue, queued) = mpsc::channel(QUEUED_BATCHES);
                writers.spawn(write_on(
                    engine.clone(),
                    node.clone(),
                    team.is_forced,
                    heading.clone(),
                    ReceiverStream::new(queued),
                ));
                queue
            });
            // A writer stops listening only when it has failed, and its error is collected below.
            if queue.send((shard, rows)).await.is_err() {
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
    if is_cut_short { Err(Error::bug("a writer stopped before the end of its rows")) } else { Ok(loaded) }
}

fn split(cluster: &Cluster, table: &TableDefinition, columns: Vec<ArrayRef>) -> Result<Vec<ShardRows>> {
    let rows = RecordBatch::try_new(table.schema(), columns)?;
    if rows.num_rows() == 0 {
        return Ok(Vec::new());
    } else if table.superprojection.segmented_by.is_none() {
        return Ok(vec![(ShardId::REPLICA, compacted(rows)?)]);
    }
    // Once a column of the segmentation has been dropped, any shard will do.
    let hashed = rows.project(&table.hashed_positions().unwrap_or_else(|| (0..rows.num_columns()).collect()))?;
    let mut by_shard: BTreeMap<ShardId, Vec<u32>> = BTreeMap::new();
    for (row, hash) in (0..).zip(hash_rows(hashed.columns())?) {
        by_shard.entry(cluster.shard_of(hash)).or_default().push(row);
    }
    by_shard
        .into_iter()
        .map(|(shard, own)| Ok((shard, compacted(take_record_batch(&rows, &UInt32Array::from(own))?)?)))
        .collect()
}

fn compacted(rows: RecordBatch) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(rows.schema(), rows.columns().iter().cloned().map(compact).collect())?)
}

async fn write_on(
    engine: Arc<Engine>,
    node: Peer,
    is_forced: bool,
    heading: Heading,
    rows: ReceiverStream<ShardRows>,
) -> Result<Loaded> {
    if node == engine.me && !is_forced {
        return write(&engine, heading, rows.map(Ok)).await;
    }
    // A part that cannot be encoded goes as an empty one, which the other node refuses.
    let parts = futures::stream::iter([Part::of(&heading)]).chain(rows.map(encode)).map(Result::unwrap_or_default);
    call(&engine, &node, LOAD, parts).await?.value()
}

fn encode((shard, rows): ShardRows) -> Result<Part> {
    let mut writer = StreamWriter::try_new(Vec::new(), &rows.schema())?;
    writer.write(&rows)?;
    Ok(Part { bytes: writer.into_inner()?.into(), ..Part::of(&shard)? })
}

/// The other end of a load: its heading, then rows.
pub(super) async fn receive(engine: &Engine, parts: impl Stream<Item = Result<Part>>) -> Result<Loaded> {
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
    rows: impl Stream<Item = Result<ShardRows>>,
) -> Result<Loaded> {
    let (mut writer, mut rows) = (LoadWriter::new(engine.storage.clone(), table, begun), pin!(rows));
    while let Some((shard, rows)) = rows.try_next().await? {
        writer.push(shard, rows).await?;
    }
    Ok(writer.finish().await?)
}
