//! A load: the initiator splits rows by shard and partition, and each shard's participating node
//! writes them.
//!
//! Every queue is bounded, so a slow writer slows the source. Nothing is visible until the commit.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use covey_exec::peer::Peer;
use covey_planner::place::Team;
use covey_sql::error::{Error, Result};
use covey_storage::catalog::{Table, TableDefinition};
use covey_storage::container::{LoadWriter, Loaded, Size};
use covey_storage::ids::{Incarnation, ShardId, Version};
use futures::{Stream, StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;

use super::Engine;
use super::rpc::{Part, call};
use super::slicing::{SliceRows, Slicer};

/// The gRPC method that takes a load's header and then its rows, and gives what it has written.
pub(crate) const LOAD_METHOD: &str = "Load";
const MAX_QUEUED_BATCHES: usize = 4;

/// What a writer is told before its rows.
#[derive(Clone, Serialize, Deserialize)]
struct LoadHeader {
    table: Arc<TableDefinition>,
    /// The version of a catalog that the transaction holds.
    begun: Version,
}

/// Loads rows, which have the table's columns, and then their partitions if they have any.
///
/// It returns once their containers are durable. If the rows are few, it returns at once, with
/// containers that the commit will carry.
pub(crate) async fn load(
    engine: &Arc<Engine>,
    team: &Team,
    target: &Table,
    begun: Version,
    rows: impl Stream<Item = Result<Vec<ArrayRef>>>,
) -> Result<Loaded> {
    let table = &target.definition;
    let mut slicer = Slicer::new(&team.cluster, table);
    let mut sliced = pin!(rows.map(move |columns| slicer.split(columns?)).fuse());

    let mut first_pieces = Vec::new();
    let mut size = Size::default();
    while size.is_small() && team.costs.logs_small_loads {
        let Some(pieces) = sliced.try_next().await? else {
            return carry_in_commit(engine, table, first_pieces);
        };
        for piece in pieces {
            size += Size::of(&piece.rows);
            first_pieces.push(piece);
        }
    }

    let running = engine.loads.begin(target);
    let header = LoadHeader {
        table: table.clone(),
        begun,
    };
    let mut writers = Writers::new(engine, team, header);
    let mut all = pin!(futures::stream::iter([Ok(first_pieces)]).chain(sliced));
    while !writers.has_failed
        && let Some(pieces) = all.try_next().await?
    {
        running.add_rows(pieces.iter().map(|piece| piece.rows.num_rows()).sum());
        writers.send(pieces).await?;
    }
    writers.finish().await
}

/// Makes containers that go into the commit's log entry, and need no file.
fn carry_in_commit(
    engine: &Engine,
    table: &TableDefinition,
    pieces: Vec<SliceRows>,
) -> Result<Loaded> {
    let by_slice = pieces
        .into_iter()
        .map(|piece| (piece.slice, piece.rows))
        .into_group_map();
    let mut loaded = Loaded::default();
    for (slice, batches) in by_slice {
        loaded.merge(Loaded::logged(&engine.storage, table, &slice, batches)?);
    }
    Ok(loaded)
}

/// The nodes that write a load's files. Each is started when there are first rows for it.
struct Writers<'a> {
    engine: &'a Arc<Engine>,
    team: &'a Team,
    header: LoadHeader,
    queues: BTreeMap<Incarnation, mpsc::Sender<SliceRows>>,
    tasks: JoinSet<Result<Loaded>>,
    /// Whether a writer has stopped listening, which it does only when it has failed.
    has_failed: bool,
}

impl<'a> Writers<'a> {
    fn new(engine: &'a Arc<Engine>, team: &'a Team, header: LoadHeader) -> Self {
        Self {
            engine,
            team,
            header,
            queues: BTreeMap::new(),
            tasks: JoinSet::new(),
            has_failed: false,
        }
    }

    /// Queues each piece for its shard's writer. If a writer has failed, `finish` gives its error.
    async fn send(&mut self, pieces: Vec<SliceRows>) -> Result<()> {
        for piece in pieces {
            let queue = self.queue_for(piece.slice.shard)?;
            if queue.send(piece).await.is_err() {
                self.has_failed = true;
                break;
            }
        }
        Ok(())
    }

    fn queue_for(&mut self, shard: ShardId) -> Result<&mpsc::Sender<SliceRows>> {
        let team = self.team;
        let node = if shard == ShardId::REPLICA {
            &team.initiator
        } else {
            &team.tasks[team.task_of(shard)?].node
        };
        if !self.queues.contains_key(&node.incarnation) {
            self.start_writer(node);
        }
        Ok(&self.queues[&node.incarnation])
    }

    fn start_writer(&mut self, node: &Peer) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_BATCHES);
        self.queues.insert(node.incarnation, sender);
        let engine = self.engine.clone();
        let header = self.header.clone();
        let pieces = ReceiverStream::new(receiver);
        if self.team.is_local(node) {
            self.tasks
                .spawn(async move { write_here(&engine, header, pieces.map(Ok)).await });
        } else {
            self.tasks
                .spawn(write_remotely(engine, node.clone(), header, pieces));
        }
    }

    /// Ends the writers' rows, and waits until their files are durable.
    async fn finish(mut self) -> Result<Loaded> {
        let is_cut_short = self.queues.values().any(mpsc::Sender::is_closed);
        self.queues.clear();
        let mut loaded = Loaded::default();
        while let Some(written) = self.tasks.join_next().await {
            loaded.merge(written??);
        }
        if is_cut_short {
            return Err(Error::bug("a writer stopped before the end of its rows"));
        }
        Ok(loaded)
    }
}

async fn write_here(
    engine: &Engine,
    header: LoadHeader,
    pieces: impl Stream<Item = Result<SliceRows>>,
) -> Result<Loaded> {
    let mut writer = LoadWriter::new(engine.storage.clone(), header.table, header.begun);
    let mut pieces = pin!(pieces);
    while let Some(piece) = pieces.try_next().await? {
        writer.push(piece.slice, piece.rows).await?;
    }
    Ok(writer.finish().await?)
}

async fn write_remotely(
    engine: Arc<Engine>,
    node: Peer,
    header: LoadHeader,
    pieces: ReceiverStream<SliceRows>,
) -> Result<Loaded> {
    // A part that cannot be encoded goes as an empty one, which the other node refuses.
    let parts = futures::stream::iter([Part::from_value(&header)])
        .chain(pieces.map(encode_piece))
        .map(Result::unwrap_or_default);
    call(&engine, &node, LOAD_METHOD, parts).await?.value()
}

/// Serves the other end of `write_remotely`.
pub(crate) async fn serve_load(
    engine: &Engine,
    parts: impl Stream<Item = Result<Part>>,
) -> Result<Part> {
    let mut parts = pin!(parts);
    let header = parts.try_next().await?.unwrap_or_default().value()?;
    let pieces = parts.map(|part| decode_piece(&part?));
    let loaded = write_here(engine, header, pieces).await?;
    Part::from_value(&loaded)
}

fn encode_piece(piece: SliceRows) -> Result<Part> {
    let mut writer = StreamWriter::try_new(Vec::new(), &piece.rows.schema())?;
    writer.write(&piece.rows)?;
    Ok(Part {
        bytes: writer.into_inner()?.into(),
        ..Part::from_value(&piece.slice)?
    })
}

fn decode_piece(part: &Part) -> Result<SliceRows> {
    let mut reader = StreamReader::try_new(&part.bytes[..], None)?;
    let Some(rows) = reader.next() else {
        return Err(Error::bug("a part of a load has no rows"));
    };
    Ok(SliceRows {
        rows: rows?,
        slice: part.value()?,
    })
}
