//! Turns a stream of bytes into columns.
//!
//! Pieces are parsed in parallel, but come out in order, so the first bad row is the one reported.

use std::sync::Arc;

use bytes::Bytes;
use covey_sql::error::Result;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::collector::{Collector, Decoded};
use super::format::Kind;
use super::layout::Layout;
use super::records::{LineSplitter, Piece, Splitter};
use super::{binary, delimited, json};

pub(super) fn decode(
    data: impl Stream<Item = Result<Bytes>>,
    layout: Arc<Layout>,
    parallelism: usize,
) -> impl Stream<Item = Result<Decoded>> {
    let mut splitter: Box<dyn Splitter> = match layout.format.kind {
        Kind::Binary => Box::new(binary::RowSplitter::new(layout.clone())),
        _ => Box::new(LineSplitter::new(layout.clone())),
    };
    let data_then_end = data.map_ok(Some).chain(stream::iter([Ok(None)]));
    let pieces = data_then_end
        .try_filter_map(move |bytes| std::future::ready(splitter.push(bytes.as_deref())));
    pieces
        .map(move |piece| decode_on_thread(layout.clone(), piece))
        .buffered(parallelism + 1)
}

async fn decode_on_thread(layout: Arc<Layout>, piece: Result<Piece>) -> Result<Decoded> {
    let piece = piece?;
    tokio::task::spawn_blocking(move || decode_piece(&layout, &piece)).await?
}

fn decode_piece(layout: &Layout, piece: &Piece) -> Result<Decoded> {
    let mut collector = Collector::new(layout, piece.records.len());
    match layout.format.kind {
        Kind::Binary => binary::read_piece(layout, piece, &mut collector)?,
        Kind::Json => json::read_piece(layout, piece, &mut collector)?,
        _ => delimited::read_piece(layout, piece, &mut collector)?,
    }
    collector.finish()
}
