//! Hands out the chunks of some parts, one at a time, to the partitions that share them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use covey_sql::error::Result;
use covey_storage::container::{Chunk, ContainerReader, Part};
use datafusion::physical_plan::metrics::Count;

use super::{Order, Scan};
use crate::operators::Host;

pub(super) struct OpenPart {
    pub(super) reader: ContainerReader,
    /// The rows that have passed the scan's tests so far.
    pub(super) passed_count: AtomicUsize,
}

pub(super) struct Queue {
    scan: Arc<Scan>,
    parts: std::vec::IntoIter<Part>,
    open: Option<(Arc<OpenPart>, std::ops::Range<usize>)>,
    /// Of containers from communal storage, and from the depot.
    reads: [Count; 2],
}

impl std::fmt::Debug for Queue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Queue")
            .field("parts", &self.parts)
            .finish_non_exhaustive()
    }
}

impl Queue {
    pub(super) fn new(scan: Arc<Scan>, parts: Vec<Part>, reads: [Count; 2]) -> Self {
        Self {
            scan,
            parts: parts.into_iter(),
            open: None,
            reads,
        }
    }

    pub(super) async fn take(
        &mut self,
        host: &Host,
        is_wanted: impl Fn(&Chunk) -> bool,
    ) -> Result<Option<(Arc<OpenPart>, usize)>> {
        let (wanted, is_from_end) = match self.scan.order {
            Order::First { count, is_from_end } => (count, is_from_end),
            Order::Any | Order::Sifted(_) | Order::Merged { .. } => (usize::MAX, false),
        };
        loop {
            while let Some((open, places)) = &mut self.open
                && open.passed_count.load(Ordering::Relaxed) < wanted
                && let Some(place) = if is_from_end {
                    places.next_back()
                } else {
                    places.next()
                }
            {
                if is_wanted(&open.reader.chunks()[place]) {
                    return Ok(Some((open.clone(), place)));
                }
            }
            let Some(part) = self.parts.next() else {
                return Ok(None);
            };
            let mut reader = ContainerReader::open(&host.containers, part).await?;
            if self.scan.is_export {
                reader.spare_cache();
            }
            reader
                .is_in_depot()
                .inspect(|&is_in_depot| self.reads[usize::from(is_in_depot)].add(1));
            let places = 0..reader.chunks().len();
            self.open = Some((
                Arc::new(OpenPart {
                    reader,
                    passed_count: AtomicUsize::new(0),
                }),
                places,
            ));
        }
    }
}
