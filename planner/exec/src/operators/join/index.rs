//! Finds the rows that have a code. Rows lie in order of their buckets, so there are no chains to follow.

use std::ops::Range;

use arrow::array::{Array, Int64Array};
use arrow::compute::{max, min};
use fearless_simd::{Level, dispatch};

use crate::operators::BATCH_ROWS;
use crate::operators::integers::SCATTERER;

/// A range of codes gets a bit for each if it is no wider than this for each row, or than the least.
const BITS_PER_ROW: u64 = 128;
const LEAST_BITS: u64 = 1 << 18;
/// More than these outgrow the processor's nearer caches.
const CACHED_ROWS: usize = 1 << 15;

#[derive(Clone, Copy, Default)]
struct Word {
    bits: u64,
    /// How many bits are set in the words before it.
    rank: u32,
}

enum Buckets {
    /// One for each code that occurs, in their order. Codes that are sought in order are then found in the cache.
    Ranked { least: i64, words: Vec<Word> },
    /// `codes` are those of the index's rows.
    Hashed { shift: u32, codes: Vec<i64> },
}

pub(super) struct Index {
    buckets: Buckets,
    /// Where each bucket starts among the rows, and where the last ends.
    starts: Vec<u32>,
    rows: Vec<u32>,
}

/// The places in the index that a sought row has yet to be tried with.
pub(super) struct Span {
    pub(super) sought: u32,
    places: Range<u32>,
}

/// Rows that have the same code: the indexed ones, and the sought.
pub(super) type Pairs = [Vec<u32>; 2];

impl Buckets {
    /// Also gives their count.
    fn suiting(codes: &Int64Array) -> (Self, usize) {
        let (least, greatest) = min(codes).zip(max(codes)).unwrap_or_default();
        let span = greatest.abs_diff(least);
        if span > LEAST_BITS.max(codes.len() as u64 * BITS_PER_ROW) {
            let count = (codes.len() * 3 / 2).next_power_of_two();
            let codes = vec![0; codes.len() - codes.null_count()];
            return (
                Self::Hashed {
                    shift: u64::BITS - count.ilog2(),
                    codes,
                },
                count,
            );
        }
        let (mut words, mut count) = (vec![Word::default(); (span / 64 + 1) as usize], 0);
        for offset in codes.iter().flatten().map(|code| code.abs_diff(least)) {
            words[(offset / 64) as usize].bits |= 1 << (offset % 64);
        }
        for word in &mut words {
            word.rank = count;
            count += word.bits.count_ones();
        }
        (Self::Ranked { least, words }, count as usize)
    }

    #[inline(always)]
    fn of(&self, code: i64) -> Option<usize> {
        match self {
            Self::Hashed { shift, .. } => {
                Some((code.cast_unsigned().wrapping_mul(SCATTERER) >> shift) as usize)
            }
            Self::Ranked { least, words } => {
                let offset = code.wrapping_sub(*least).cast_unsigned();
                let (word, bit) = (words.get((offset / 64) as usize)?, 1 << (offset % 64));
                (word.bits & bit != 0)
                    .then(|| (word.rank + (word.bits & (bit - 1)).count_ones()) as usize)
            }
        }
    }
}

impl Index {
    /// The most that one takes for each row, while it is made.
    pub(super) const BYTES_PER_ROW: usize = 48;

    /// Rows whose code is NULL are left out. There must be fewer than 2^32.
    pub(super) fn of(codes: &Int64Array) -> Self {
        let (mut buckets, count) = Buckets::suiting(codes);
        let homes: Vec<_> = codes
            .iter()
            .map(|code| buckets.of(code?).map(|bucket| bucket as u32))
            .collect();
        let mut starts = vec![0_u32; count + 1];
        homes
            .iter()
            .flatten()
            .for_each(|&home| starts[home as usize] += 1);
        let mut end = 0;
        for start in &mut starts {
            end += *start;
            *start = end;
        }
        // Each bucket is filled from its end, which leaves its start.
        let mut rows = vec![0; end as usize];
        for (row, home) in homes.into_iter().enumerate().rev() {
            let Some(start) = home.map(|home| &mut starts[home as usize]) else {
                continue;
            };
            *start -= 1;
            rows[*start as usize] = row as u32;
            if let Buckets::Hashed { codes: own, .. } = &mut buckets {
                own[*start as usize] = codes.value(row);
            }
        }
        Self {
            buckets,
            starts,
            rows,
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let buckets = match &self.buckets {
            Buckets::Ranked { words, .. } => size_of_val(&words[..]),
            Buckets::Hashed { codes, .. } => size_of_val(&codes[..]),
        };
        buckets + size_of_val(&self.starts[..]) + size_of_val(&self.rows[..])
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Whether each bucket has one row, whose code is known.
    fn is_unique(&self) -> bool {
        matches!(self.buckets, Buckets::Ranked { .. }) && self.starts.len() == self.rows.len() + 1
    }

    pub(super) fn spans(&self, codes: &Int64Array) -> Vec<Span> {
        let mut spans = Vec::with_capacity(codes.len());
        let is_unique = self.is_unique();
        // For its instruction that counts bits.
        dispatch!(Level::new(), _ => {
            for (sought, &code) in (0..).zip(codes.values()) {
                if let Some(bucket) = self.buckets.of(code) {
                    let places = if is_unique { bucket as u32..bucket as u32 + 1 } else { self.starts[bucket]..self.starts[bucket + 1] };
                    spans.push(Span { sought, places });
                }
            }
        });
        if let Some(nulls) = codes.nulls() {
            spans.retain(|span| nulls.is_valid(span.sought as usize));
        }
        spans
    }

    /// Takes up to a batch of pairs out of the spans, and from each no more than `most` places.
    pub(super) fn pair(&self, codes: &Int64Array, spans: &mut Vec<Span>, most: usize) -> Pairs {
        if self.is_unique() && spans.len() <= BATCH_ROWS {
            let found = spans
                .iter()
                .map(|span| self.rows[span.places.start as usize])
                .collect();
            return [found, spans.drain(..).map(|span| span.sought).collect()];
        }
        let [mut found, mut sought] = [(); 2].map(|()| Vec::with_capacity(spans.len()));
        let own_codes = if let Buckets::Hashed { codes, .. } = &self.buckets {
            Some(&codes[..])
        } else {
            None
        };
        let codes = &codes.values()[..];
        if let Some(own) = own_codes.filter(|own| own.len() > CACHED_ROWS) {
            // With no branch between them, many of these loads wait for memory at once.
            let first = |span: &Span| (span.places.start as usize).min(own.len() - 1);
            std::hint::black_box(spans.iter().map(first).fold(0, |all, place| {
                all ^ own[place] ^ i64::from(self.rows[place])
            }));
        }
        spans.retain_mut(|span| {
            let start = span.places.start as usize;
            let end = (span.places.end as usize).min(start + most.min(BATCH_ROWS - found.len()));
            for place in start..end {
                if own_codes.is_none_or(|own| own[place] == codes[span.sought as usize]) {
                    found.push(self.rows[place]);
                    sought.push(span.sought);
                }
            }
            span.places.start = end as u32;
            !span.places.is_empty()
        });
        [found, sought]
    }

    /// The row that is the last to be paired of all that have the span's code, if that is known.
    pub(super) fn last_row(&self, span: &Span) -> Option<u32> {
        matches!(self.buckets, Buckets::Ranked { .. })
            .then(|| self.rows[span.places.end as usize - 1])
    }
}
