//! Lays out a column of a Vortex file, and takes each chunk only once the one before it has been
//! written.
//!
//! Vortex's own chunked strategy takes chunks as fast as they come, and so ends up holding most of
//! the file.

use async_trait::async_trait;
use futures::{StreamExt, stream};
use vortex::error::VortexResult;
use vortex::layout::layouts::chunked::ChunkedLayout;
use vortex::layout::layouts::flat::writer::FlatLayoutStrategy;
use vortex::layout::segments::SegmentSinkRef;
use vortex::layout::sequence::{
    SendableSequentialStream, SequencePointer, SequentialStreamAdapter, SequentialStreamExt,
};
use vortex::layout::{LayoutRef, LayoutStrategy, LayoutWriterContext, layout_children};
use vortex::session::VortexSession;

pub(super) struct ChunkByChunk;

#[async_trait]
impl LayoutStrategy for ChunkByChunk {
    async fn write_stream(
        &self,
        context: LayoutWriterContext,
        sink: SegmentSinkRef,
        mut chunks: SendableSequentialStream,
        mut end: SequencePointer,
        session: &VortexSession,
    ) -> VortexResult<LayoutRef> {
        let column_type = chunks.dtype().clone();
        let flat = FlatLayoutStrategy::default();
        let mut blocks = Vec::new();
        while let Some(chunk) = chunks.next().await {
            let alone =
                SequentialStreamAdapter::new(column_type.clone(), stream::iter([chunk])).sendable();
            let block = flat.write_stream(
                context.clone(),
                sink.clone(),
                alone,
                end.split_off(),
                session,
            );
            blocks.push(block.await?);
        }
        let row_count = blocks.iter().map(|block| block.row_count()).sum();
        Ok(ChunkedLayout::new(row_count, column_type, layout_children(blocks)).into_layout())
    }
}
