//! A load: the initiator splits rows by shard, and each shard's participating node writes them.
//!
//! Every queue is bounded, so a slow writer slows the source. Nothing is visible until the commit.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use covey_storage::catalog::{Cluster, TableDefinition};
use covey_storage::container::{LoadWriter, Loaded};
use covey_storage::ids::ShardId;
use covey_storage::shards::hash_rows;
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;

use super::service::{LOAD, Part, call};
use super::{Peer, Team};
use crate::engine::Engine;
use crate::error::{Error, Result, SqlState};

const QUEUED_BATCHES: usize = 4;

type ShardRows = (ShardId, RecordBatch);

/// `rows` have the table's columns. Returns once their containers are durable.
pub(crate) async fn load(
    engine: &Arc<Engine>,
    cluster: &Cluster,
    team: &Team,
    table: &Arc<TableDefinition>,
    rows: impl Stream<Item = Result<Vec<ArrayRef>>>,
) -> Result<Loaded> {
    let (mut queues, mut writers) = (BTreeMap::new(), JoinSet::new());
    let mut rows = pin!(rows);
    'rows: while let Some(columns) = rows.try_next().await? {
        for (shard, rows) in split(cluster, table, columns)? {
            let node = if shard == ShardId::REPLICA { &team.initiator } else { &team.tasks[team.task_of(shard)?].node };
            let queue = queues.entry(node.incarnation).or_insert_with(|| {
                let (queue, queued) = mpsc::channel(QUEUED_BATCHES);
                writers.spawn(write_on(
                    engine.clone(),
                    node.clone(),
                    team.is_forced,
                    table.clone(),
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

pub(crate) fn null_violation(table: &TableDefinition, column: &str) -> Error {
    SqlState::NOT_NULL_VIOLATION
        .error(format!("null value in column \"{column}\" of relation \"{}\" violates not-null constraint", table.name))
}

fn split(cluster: &Cluster, table: &TableDefinition, columns: Vec<ArrayRef>) -> Result<Vec<ShardRows>> {
    if let Some((column, _)) =
        table.columns.iter().zip(&columns).find(|(column, values)| column.not_null && values.null_count() > 0)
    {
        return Err(null_violation(table, &column.name));
    }
    let rows = RecordBatch::try_new(table.schema(), columns)?;
    let Some(segmented_by) = &table.superprojection.segmented_by else {
        return Ok(vec![(ShardId::REPLICA, compact(rows)?)]);
    };
    let mut by_shard: BTreeMap<ShardId, Vec<u32>> = BTreeMap::new();
    for (row, hash) in (0..).zip(hash_rows(rows.project(&table.positions(segmented_by))?.columns())?) {
        by_shard.entry(cluster.shard_of(hash)).or_default().push(row);
    }
    by_shard
        .into_iter()
        .map(|(shard, own)| Ok((shard, compact(take_record_batch(&rows, &UInt32Array::from(own))?)?)))
        .collect()
}

/// Text that was picked from a batch still holds all of the batch's bytes.
fn compact(rows: RecordBatch) -> Result<RecordBatch> {
    let own =
        |column: &ArrayRef| column.as_string_view_opt().map_or_else(|| column.clone(), |text| Arc::new(text.gc()));
    Ok(RecordBatch::try_new(rows.schema(), rows.columns().iter().map(own).collect())?)
}

async fn write_on(
    engine: Arc<Engine>,
    node: Peer,
    is_forced: bool,
    table: Arc<TableDefinition>,
    rows: ReceiverStream<ShardRows>,
) -> Result<Loaded> {
    if node == engine.me && !is_forced {
        return write(&engine, table, rows.map(Ok)).await;
    }
    // A part that cannot be encoded goes as an empty one, which the other node refuses.
    let parts = futures::stream::iter([Part::of(&table)]).chain(rows.map(encode)).map(Result::unwrap_or_default);
    call(&engine, &node, LOAD, parts).await
}

fn encode((shard, rows): ShardRows) -> Result<Part> {
    let mut writer = StreamWriter::try_new(Vec::new(), &rows.schema())?;
    writer.write(&rows)?;
    Ok(Part { rows: writer.into_inner()?.into(), ..Part::of(&shard)? })
}

/// The other end of a load: the table's definition, then rows.
pub(super) async fn receive(engine: &Engine, parts: impl Stream<Item = Result<Part>>) -> Result<Loaded> {
    let mut parts = pin!(parts);
    let table = parts.try_next().await?.unwrap_or_default().value()?;
    let decode = |part: Result<Part>| {
        let part = part?;
        let rows = StreamReader::try_new(&part.rows[..], None)?
            .next()
            .ok_or_else(|| Error::bug("a part of a load has no rows"))??;
        Ok((part.value()?, rows))
    };
    write(engine, table, parts.map(decode)).await
}

async fn write(
    engine: &Engine,
    table: Arc<TableDefinition>,
    rows: impl Stream<Item = Result<ShardRows>>,
) -> Result<Loaded> {
    let (mut writer, mut rows) = (LoadWriter::new(engine.containers.clone(), engine.ids.clone(), table), pin!(rows));
    while let Some((shard, rows)) = rows.try_next().await? {
        writer.push(shard, rows).await?;
    }
    Ok(writer.finish().await?)
}
