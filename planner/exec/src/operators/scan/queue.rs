//! Hands out the chunks of some parts, one at a time, to the partitions that share them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use covey_sql::error::Result;
use covey_storage::container::{ContainerReader, Part};
use datafusion::physical_plan::metrics::Count;

use super::{Order, Scan};
use crate::operators::Host;

pub(super) struct OpenPart {
    pub(super) container: ContainerReader,
    /// So many of the part's rows have passed the scan's filters so far.
    pub(super) passed_count: AtomicUsize,
}

pub(super) struct TakenChunk {
    pub(super) part: Arc<OpenPart>,
    /// This is the chunk's index in the part's container.
    pub(super) index: usize,
}

/// These metrics count the containers that were opened, by where they were found.
pub(super) struct ContainerCounts {
    pub(super) communal: Count,
    pub(super) depot: Count,
}

pub(super) struct ChunkQueue {
    scan: Arc<Scan>,
    unopened_parts: std::vec::IntoIter<Part>,
    open_part: Option<Arc<OpenPart>>,
    /// The open part's chunks at these indices have yet to be handed out.
    remaining_chunks: Range<usize>,
    counts: ContainerCounts,
}

impl fmt::Debug for ChunkQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChunkQueue")
            .field("unopened_parts", &self.unopened_parts)
            .finish_non_exhaustive()
    }
}

impl ChunkQueue {
    pub(super) fn new(scan: Arc<Scan>, parts: Vec<Part>, counts: ContainerCounts) -> Self {
        Self {
            scan,
            unopened_parts: parts.into_iter(),
            open_part: None,
            remaining_chunks: 0..0,
            counts,
        }
    }

    /// Takes the next chunk for which `may_have_rows` holds, and skips those before it.
    pub(super) async fn take(
        &mut self,
        host: &Host,
        may_have_rows: impl Fn(&TakenChunk) -> bool,
    ) -> Result<Option<TakenChunk>> {
        loop {
            while let Some(chunk) = self.next_of_open_part() {
                if may_have_rows(&chunk) {
                    return Ok(Some(chunk));
                }
            }
            let Some(part) = self.unopened_parts.next() else {
                return Ok(None);
            };
            self.open(host, part).await?;
        }
    }

    fn next_of_open_part(&mut self) -> Option<TakenChunk> {
        let part = self.open_part.clone()?;
        let passed_count = part.passed_count.load(Ordering::Relaxed);
        let index = match self.scan.order {
            Order::First { count, .. } if passed_count >= count => return None,
            Order::First { is_from_end, .. } if is_from_end => self.remaining_chunks.next_back()?,
            _ => self.remaining_chunks.next()?,
        };
        Some(TakenChunk { part, index })
    }

    async fn open(&mut self, host: &Host, part: Part) -> Result<()> {
        let mut container = ContainerReader::open(&host.containers, part).await?;
        if self.scan.is_export {
            container.read_once();
        }
        match container.is_in_depot() {
            Some(true) => self.counts.depot.add(1),
            Some(false) => self.counts.communal.add(1),
            None => {}
        }
        self.remaining_chunks = 0..container.chunks().len();
        self.open_part = Some(Arc::new(OpenPart {
            container,
            passed_count: AtomicUsize::new(0),
        }));
        Ok(())
    }
}
