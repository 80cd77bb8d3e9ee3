//! Finds the rows of a build side that have a code.
//!
//! The index has an entry for each row. Entries lie in the order of their buckets, so there are no
//! chains to follow.

use std::ops::Range;

use arrow::array::{Array, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{max, min};
use fearless_simd::{Level, dispatch};

use crate::operators::integers::FIBONACCI_MULTIPLIER;

/// A range of codes gets a bitmap if that takes no more than this many bits for each row, or no
/// more than [`SMALL_BITMAP_BITS`] in all.
const MAX_BITS_PER_ROW: u64 = 128;
const SMALL_BITMAP_BITS: u64 = 1 << 18;
/// More entries than this outgrow the processor's nearer caches.
const MAX_CACHED_ENTRIES: usize = 1 << 15;

#[derive(Clone, Copy, Default)]
struct RankedWord {
    bits: u64,
    /// The rank is the number of bits that are set in the words before this one.
    rank: u32,
}

/// This maps a code to the number of its bucket.
enum BucketMap {
    /// A bitmap gives each code that occurs a bucket, in their order. Codes that are looked up in
    /// order are then found in the cache.
    Ranked {
        min_code: i64,
        words: Vec<RankedWord>,
    },
    /// Several codes may share a bucket, so the code of each entry is kept.
    Hashed { shift: u32, entry_codes: Vec<i64> },
}

impl BucketMap {
    fn new(codes: &Int64Array) -> Self {
        let min_code = min(codes).unwrap_or(0);
        let max_code = max(codes).unwrap_or(0);
        let span = max_code.abs_diff(min_code);
        if span > SMALL_BITMAP_BITS.max(codes.len() as u64 * MAX_BITS_PER_ROW) {
            let bucket_count = (codes.len() * 3 / 2).next_power_of_two();
            return Self::Hashed {
                shift: u64::BITS - bucket_count.ilog2(),
                entry_codes: vec![0; codes.len() - codes.null_count()],
            };
        }
        let mut words = vec![RankedWord::default(); (span / 64 + 1) as usize];
        for code in codes.iter().flatten() {
            let offset = code.abs_diff(min_code);
            words[(offset / 64) as usize].bits |= 1 << (offset % 64);
        }
        let mut rank = 0;
        for word in &mut words {
            word.rank = rank;
            rank += word.bits.count_ones();
        }
        Self::Ranked { min_code, words }
    }

    fn bucket_count(&self) -> usize {
        match self {
            Self::Hashed { shift, .. } => 1 << (u64::BITS - shift),
            Self::Ranked { words, .. } => words
                .last()
                .map_or(0, |last| (last.rank + last.bits.count_ones()) as usize),
        }
    }

    /// Returns `None` if the code is known not to occur.
    #[inline(always)]
    fn bucket(&self, code: i64) -> Option<usize> {
        match self {
            Self::Hashed { shift, .. } => {
                let hash = code.cast_unsigned().wrapping_mul(FIBONACCI_MULTIPLIER);
                Some((hash >> shift) as usize)
            }
            Self::Ranked { min_code, words } => {
                let offset = code.wrapping_sub(*min_code).cast_unsigned();
                let word = words.get((offset / 64) as usize)?;
                let bit = 1 << (offset % 64);
                if word.bits & bit == 0 {
                    return None;
                }
                let lower_bits = word.bits & (bit - 1);
                Some((word.rank + lower_bits.count_ones()) as usize)
            }
        }
    }
}

pub(super) struct Index {
    buckets: BucketMap,
    /// Each bucket starts at one of these entries, and the last bucket ends at the last.
    bucket_starts: Vec<u32>,
    /// Each entry is the number of a row of the build side.
    entries: Vec<u32>,
}

/// A row of the probe side has yet to be tried with these entries of the index.
pub(super) struct Candidates {
    pub(super) probe_row: u32,
    entries: Range<u32>,
}

/// The two rows of each pair are at the same position in these lists.
#[derive(Clone)]
pub(super) struct Pairs {
    pub(super) build_rows: Vec<u32>,
    pub(super) probe_rows: Vec<u32>,
}

impl Pairs {
    pub(super) fn count(&self) -> usize {
        self.build_rows.len()
    }

    /// Keeps the pairs whose bit is set in the mask. The loop has no branch to mispredict.
    pub(super) fn retain(&mut self, mask: &BooleanBuffer) {
        let mut kept_count = 0;
        for position in 0..self.build_rows.len() {
            self.build_rows[kept_count] = self.build_rows[position];
            self.probe_rows[kept_count] = self.probe_rows[position];
            kept_count += usize::from(mask.value(position));
        }
        self.build_rows.truncate(kept_count);
        self.probe_rows.truncate(kept_count);
    }
}

impl Index {
    /// An index takes at most this much for each row, even while it is made.
    pub(super) const MAX_BYTES_PER_ROW: usize = 48;

    /// Rows whose code is NULL are left out. There must be fewer than 2^32 rows.
    pub(super) fn new(codes: &Int64Array) -> Self {
        let mut buckets = BucketMap::new(codes);
        let row_buckets: Vec<_> = codes
            .iter()
            .map(|code| buckets.bucket(code?).map(|bucket| bucket as u32))
            .collect();

        // This is a counting sort. It first finds where each bucket ends.
        let mut bucket_starts = vec![0_u32; buckets.bucket_count() + 1];
        for &bucket in row_buckets.iter().flatten() {
            bucket_starts[bucket as usize] += 1;
        }
        let mut entry_count = 0;
        for start in &mut bucket_starts {
            entry_count += *start;
            *start = entry_count;
        }
        // Each bucket is filled from its end, which leaves its start.
        let mut entries = vec![0; entry_count as usize];
        for (row, bucket) in row_buckets.into_iter().enumerate().rev() {
            let Some(bucket) = bucket else {
                continue;
            };
            let start = &mut bucket_starts[bucket as usize];
            *start -= 1;
            entries[*start as usize] = row as u32;
            if let BucketMap::Hashed { entry_codes, .. } = &mut buckets {
                entry_codes[*start as usize] = codes.value(row);
            }
        }
        Self {
            buckets,
            bucket_starts,
            entries,
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let map_bytes = match &self.buckets {
            BucketMap::Ranked { words, .. } => size_of_val(&words[..]),
            BucketMap::Hashed { entry_codes, .. } => size_of_val(&entry_codes[..]),
        };
        map_bytes + size_of_val(&self.bucket_starts[..]) + size_of_val(&self.entries[..])
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Says whether each bucket has one entry, whose code is known.
    fn is_unique(&self) -> bool {
        matches!(self.buckets, BucketMap::Ranked { .. })
            && self.bucket_starts.len() == self.entries.len() + 1
    }

    /// Finds the candidates of each probe row that has a bucket.
    pub(super) fn find_candidates(&self, codes: &Int64Array) -> Vec<Candidates> {
        // The dispatch enables the processor's instruction that counts bits.
        let mut found = dispatch!(Level::new(), _ => self.look_up(codes.values()));
        if let Some(nulls) = codes.nulls() {
            found.retain(|candidates| nulls.is_valid(candidates.probe_row as usize));
        }
        found
    }

    #[inline(always)]
    fn look_up(&self, codes: &[i64]) -> Vec<Candidates> {
        let mut found = Vec::with_capacity(codes.len());
        let is_unique = self.is_unique();
        for (probe_row, &code) in (0..).zip(codes) {
            if let Some(bucket) = self.buckets.bucket(code) {
                let entries = if is_unique {
                    bucket as u32..bucket as u32 + 1
                } else {
                    self.bucket_starts[bucket]..self.bucket_starts[bucket + 1]
                };
                found.push(Candidates { probe_row, entries });
            }
        }
        found
    }

    /// Takes up to `max_pairs` pairs with equal codes out of `pending`. It tries no more than
    /// `max_per_row` entries for each probe row.
    pub(super) fn take_pairs(
        &self,
        probe_codes: &Int64Array,
        pending: &mut Vec<Candidates>,
        max_pairs: usize,
        max_per_row: usize,
    ) -> Pairs {
        if self.is_unique() && pending.len() <= max_pairs {
            return self.take_unique_pairs(pending);
        }
        let entry_codes = match &self.buckets {
            BucketMap::Hashed { entry_codes, .. } => Some(&entry_codes[..]),
            BucketMap::Ranked { .. } => None,
        };
        if let Some(entry_codes) = entry_codes
            && entry_codes.len() > MAX_CACHED_ENTRIES
        {
            self.prefetch_entries(entry_codes, pending);
        }
        let probe_codes = &probe_codes.values()[..];
        let mut build_rows = Vec::with_capacity(pending.len());
        let mut probe_rows = Vec::with_capacity(pending.len());
        pending.retain_mut(|Candidates { probe_row, entries }| {
            let max_count = max_per_row.min(max_pairs - build_rows.len());
            let start = entries.start as usize;
            let end = (entries.end as usize).min(start + max_count);
            for entry in start..end {
                if entry_codes.is_none_or(|codes| codes[entry] == probe_codes[*probe_row as usize])
                {
                    build_rows.push(self.entries[entry]);
                    probe_rows.push(*probe_row);
                }
            }
            entries.start = end as u32;
            entries.start < entries.end
        });
        Pairs {
            build_rows,
            probe_rows,
        }
    }

    fn take_unique_pairs(&self, pending: &mut Vec<Candidates>) -> Pairs {
        let build_rows = pending
            .iter()
            .map(|candidates| self.entries[candidates.entries.start as usize])
            .collect();
        let probe_rows = pending
            .drain(..)
            .map(|candidates| candidates.probe_row)
            .collect();
        Pairs {
            build_rows,
            probe_rows,
        }
    }

    /// With no branch between them, many of these loads wait for memory at once.
    fn prefetch_entries(&self, entry_codes: &[i64], pending: &[Candidates]) {
        let loaded = pending.iter().fold(0, |bits, candidates| {
            let entry = (candidates.entries.start as usize).min(entry_codes.len() - 1);
            bits ^ entry_codes[entry] ^ i64::from(self.entries[entry])
        });
        std::hint::black_box(loaded);
    }

    /// Gives the last build row to be paired of all that have the candidates' code. That is known
    /// only if a bucket has one code.
    pub(super) fn last_build_row(&self, candidates: &Candidates) -> Option<u32> {
        match self.buckets {
            BucketMap::Ranked { .. } => Some(self.entries[candidates.entries.end as usize - 1]),
            BucketMap::Hashed { .. } => None,
        }
    }
}
