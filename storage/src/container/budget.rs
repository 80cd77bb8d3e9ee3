//! The memory that a node may spend on reading and writing containers.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Semaphore, SemaphorePermit};

/// The most memory for rows that wait. With more, a load's containers would be no better.
const MAX_WAITING_BYTES: u64 = 192 << 20;
/// Encoding takes about this many times the size of the rows.
const ENCODING_FACTOR: usize = 3;
/// Smaller chunks would be slow to scan, and larger ones no faster.
const MIN_CHUNK_BYTES: u64 = 1 << 20;
const MAX_CHUNK_BYTES: u64 = 64 << 20;

pub struct Budget {
    /// The memory for verified blocks and footers.
    pub(super) cache_bytes: u64,
    /// The memory for rows that wait for their containers, in all loads together.
    max_waiting_bytes: usize,
    waiting_bytes: AtomicUsize,
    /// The memory for the containers that loads and the depot are encoding.
    encoding_kilobytes: u32,
    encoding: Semaphore,
}

impl Budget {
    /// A budget of at most three eighths of the limit, and up to three sixteenths more while a
    /// merge runs.
    pub fn within(memory_limit_bytes: u64) -> Self {
        let encoding_kilobytes =
            u32::try_from(memory_limit_bytes / 16 * 3 / 1024).unwrap_or(u32::MAX);
        Self {
            cache_bytes: memory_limit_bytes / 8,
            max_waiting_bytes: (memory_limit_bytes / 16).min(MAX_WAITING_BYTES) as usize,
            waiting_bytes: AtomicUsize::new(0),
            encoding_kilobytes,
            encoding: Semaphore::new(encoding_kilobytes as usize),
        }
    }

    /// The same budget with no cache, for tests in which every read must reach a file.
    pub fn without_cache(self) -> Self {
        Self {
            cache_bytes: 0,
            ..self
        }
    }

    /// Counts more bytes as waiting. Returns false if that makes too many.
    pub(super) fn add_waiting(&self, bytes: usize) -> bool {
        let before = self.waiting_bytes.fetch_add(bytes, Ordering::Relaxed);
        before + bytes <= self.max_waiting_bytes
    }

    pub(super) fn remove_waiting(&self, bytes: usize) {
        self.waiting_bytes.fetch_sub(bytes, Ordering::Relaxed);
    }

    /// The memory for a merge's inputs together. The files that it is making get as much again.
    pub(crate) fn merge_bytes(&self) -> u64 {
        u64::from(self.encoding_kilobytes) * 1024 / 2
    }

    /// The most memory for the decoded rows of one chunk, so that a merge has room for a chunk of
    /// each of many inputs.
    pub(crate) fn chunk_bytes(&self) -> u64 {
        (self.merge_bytes() / 16).clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES)
    }

    /// The size of the largest depot file that may pass between nodes, both of which hold it whole.
    pub(crate) fn transfer_bytes(&self) -> u64 {
        self.merge_bytes()
    }

    /// Waits for room to encode rows of this size. Rows that need more than there is are encoded
    /// alone.
    pub(super) async fn room_to_encode(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        let kilobytes = u32::try_from(bytes / 1024 * ENCODING_FACTOR).unwrap_or(u32::MAX);
        self.encoding
            .acquire_many(kilobytes.min(self.encoding_kilobytes))
            .await
            .ok()
    }
}
