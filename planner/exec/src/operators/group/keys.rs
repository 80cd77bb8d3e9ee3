//! Keeps one key column of a group table as words, which are quick to hash and to compare.
//!
//! The word of a number is its bits. The word of a text is Arrow's view of it: a short text lies
//! within its view, and the view of a long one has its length, its first bytes and its address.
//! A variable numeric is kept as a text of its bytes.

use arrow::array::{Array, ArrayRef, ByteView, MAX_INLINE_VIEW_LEN};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType};
use covey_sql::error::Result;

use crate::operators::integers::FIBONACCI_MULTIPLIER;

/// More texts than this outgrow the processor's nearer caches.
const MAX_CACHED_TEXTS: usize = 1 << 14;
/// The upper bytes of this word stand for NULL. No text has this view, and few other values have
/// these bytes.
const NULL_WORD: u128 = (FIBONACCI_MULTIPLIER as u128) << 64;

pub(super) fn is_supported(key: &DataType) -> bool {
    key.is_integer()
        || matches!(
            key,
            DataType::Boolean
                | DataType::Float32
                | DataType::Float64
                | DataType::Date32
                | DataType::Timestamp(..)
                | DataType::Decimal128(..)
                | DataType::Utf8View
                | DataType::BinaryView
                | DataType::LargeBinary
        )
}

/// Makes an empty column for a type that [`is_supported`] accepts. Booleans are kept as bytes.
pub(super) fn new_column(key: &DataType) -> Box<dyn KeyColumn> {
    match key.primitive_width() {
        Some(2) => Box::<WordColumn<u16, false>>::default(),
        Some(4) => Box::<WordColumn<u32, false>>::default(),
        Some(8) => Box::<WordColumn<u64, false>>::default(),
        Some(16) => Box::<WordColumn<u128, false>>::default(),
        None if *key != DataType::Boolean => Box::<WordColumn<u128, true>>::default(),
        _ => Box::<WordColumn<u8, false>>::default(),
    }
}

/// The values of one key column in a batch, as words.
pub(super) struct EncodedKeys {
    words: Buffer,
    /// These buffers hold the long texts. There are none if every text lies within its view.
    texts: Vec<Buffer>,
    /// Texts need no such mask, since [`NULL_WORD`] is the view of no text.
    nulls: Option<NullBuffer>,
}

impl EncodedKeys {
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }
}

/// A key column has one value for each group.
pub(super) trait KeyColumn: Send {
    fn encode(&self, values: &ArrayRef) -> Result<EncodedKeys>;

    /// Mixes each row's key into its hash.
    fn update_hashes(&self, keys: &EncodedKeys, hashes: &mut [u64]);

    /// Adds the keys of new groups.
    fn append(&mut self, keys: EncodedKeys);

    /// Adds to `mismatches` those of the `rows` whose key is not that of their group.
    fn find_mismatches(
        &self,
        keys: &EncodedKeys,
        rows: &[u32],
        groups: &[usize],
        mismatches: &mut Vec<u32>,
    );

    /// The size leaves out long texts, which the column shares with the arrays that it was given.
    fn memory_bytes(&self) -> usize;
}

#[derive(Default)]
struct WordColumn<Word, const IS_TEXT: bool> {
    words: Vec<Word>,
    texts: Vec<Buffer>,
    /// These flags stay empty until a key is NULL, and always for texts.
    are_null: Vec<bool>,
}

impl<Word, const IS_TEXT: bool> KeyColumn for WordColumn<Word, IS_TEXT>
where
    Word: ArrowNativeType + Into<u128> + TryFrom<u128>,
{
    fn encode(&self, values: &ArrayRef) -> Result<EncodedKeys> {
        let data = match values.data_type() {
            DataType::Boolean => cast(values, &DataType::UInt8)?.to_data(),
            DataType::LargeBinary => cast(values, &DataType::BinaryView)?.to_data(),
            _ => values.to_data(),
        };
        let word_bytes = size_of::<Word>();
        let mut words = data.buffers()[0]
            .slice_with_length(data.offset() * word_bytes, data.len() * word_bytes);
        let nulls = data.nulls().filter(|nulls| nulls.null_count() > 0);
        if let Some(nulls) = nulls {
            words = Self::with_null_words(&words, nulls);
        }
        let buffers = &data.buffers()[1..];
        let texts = if IS_TEXT && has_long_text(words.typed_data(), buffers) {
            buffers.to_vec()
        } else {
            Vec::new()
        };
        Ok(EncodedKeys {
            words,
            texts,
            nulls: if IS_TEXT { None } else { nulls.cloned() },
        })
    }

    fn update_hashes(&self, keys: &EncodedKeys, hashes: &mut [u64]) {
        let words = keys.words.typed_data::<Word>();
        if !IS_TEXT || keys.texts.is_empty() {
            for (hash, &word) in hashes.iter_mut().zip(words) {
                *hash = Self::mix_word(*hash, word.into());
            }
            return;
        }
        for (hash, &word) in hashes.iter_mut().zip(words) {
            let view = word.into();
            *hash = if is_long(view) {
                let text = LongText::new(view, &keys.texts);
                let with_length = hash.wrapping_add(text_length(view).into());
                mix(
                    text.leading_words().fold(with_length, mix),
                    text.last_word(),
                )
            } else {
                Self::mix_word(*hash, view)
            };
        }
    }

    fn append(&mut self, keys: EncodedKeys) {
        let words = keys.words.typed_data::<Word>();
        if self.has_nulls_with(&keys) {
            self.are_null.resize(self.words.len(), false);
            self.are_null
                .extend((0..words.len()).map(|row| keys.is_null(row)));
        }
        // A view has the index of its buffer at bit 64, and the new buffers follow the old ones.
        let buffer_offset = (self.texts.len() as u128) << 64;
        self.words.extend(words.iter().map(|&word| {
            let view: u128 = word.into();
            if IS_TEXT && is_long(view) {
                Word::try_from(view.wrapping_add(buffer_offset)).unwrap_or(word)
            } else {
                word
            }
        }));
        self.texts.extend(keys.texts);
    }

    fn find_mismatches(
        &self,
        keys: &EncodedKeys,
        rows: &[u32],
        groups: &[usize],
        mismatches: &mut Vec<u32>,
    ) {
        if self.has_nulls_with(keys) {
            let differs = |row: usize| self.is_null(groups[row]) != keys.is_null(row);
            mismatches.extend(rows.iter().filter(|&&row| differs(row as usize)));
        }
        if !IS_TEXT || keys.texts.is_empty() {
            self.find_word_mismatches(keys, rows, groups, mismatches);
        } else {
            self.find_text_mismatches(keys, rows, groups, mismatches);
        }
    }

    fn memory_bytes(&self) -> usize {
        self.words.capacity() * size_of::<Word>() + self.are_null.capacity()
    }
}

impl<Word, const IS_TEXT: bool> WordColumn<Word, IS_TEXT>
where
    Word: ArrowNativeType + Into<u128> + TryFrom<u128>,
{
    /// Gives every NULL the same word, since Arrow leaves any bytes under one.
    fn with_null_words(words: &Buffer, nulls: &NullBuffer) -> Buffer {
        let word_bits = 8 * size_of::<Word>();
        let null_word = Word::try_from(NULL_WORD >> (128 - word_bits)).unwrap_or_default();
        let mut words = words.typed_data().to_vec();
        let null_rows = !nulls.inner();
        for row in null_rows.set_indices() {
            words[row] = null_word;
        }
        Buffer::from_vec(words)
    }

    #[inline(always)]
    fn mix_word(hash: u64, word: u128) -> u64 {
        let low = word as u64;
        let high = (word >> 64) as u64;
        match size_of::<Word>() {
            16 => mix(hash, low ^ high.wrapping_mul(hash | 1)),
            _ => mix(hash, low),
        }
    }

    fn has_nulls_with(&self, keys: &EncodedKeys) -> bool {
        keys.nulls.is_some() || !self.are_null.is_empty()
    }

    fn is_null(&self, group: usize) -> bool {
        self.are_null.get(group).is_some_and(|&is_null| is_null)
    }

    fn find_word_mismatches(
        &self,
        keys: &EncodedKeys,
        rows: &[u32],
        groups: &[usize],
        mismatches: &mut Vec<u32>,
    ) {
        let words = keys.words.typed_data::<Word>();
        let differing_bits =
            |word: Word, group: usize| -> u128 { word.into() ^ self.words[group].into() };
        // Nearly always every row of a batch matches, which one pass with no branch can show.
        if rows.len() >= words.len() {
            let pairs = words.iter().zip(groups);
            if pairs.fold(0, |bits, (&word, &group)| {
                bits | differing_bits(word, group)
            }) == 0
            {
                return;
            }
        }
        let differs = |row: usize| differing_bits(words[row], groups[row]) != 0;
        mismatches.extend(rows.iter().filter(|&&row| differs(row as usize)));
    }

    fn find_text_mismatches(
        &self,
        keys: &EncodedKeys,
        rows: &[u32],
        groups: &[usize],
        mismatches: &mut Vec<u32>,
    ) {
        let words = keys.words.typed_data::<Word>();
        // With no branch to mispredict between them, many of these loads wait for memory at once.
        let group_views: Vec<u128> = rows
            .iter()
            .map(|&row| self.words[groups[row as usize]].into())
            .collect();
        if self.words.len() > MAX_CACHED_TEXTS {
            self.prefetch_texts(&group_views);
        }
        for (&row, group_view) in rows.iter().zip(group_views) {
            let row_view: u128 = words[row as usize].into();
            let has_same_length_and_prefix = group_view as u64 == row_view as u64;
            let is_same = if is_long(group_view) && has_same_length_and_prefix {
                LongText::new(group_view, &self.texts).equals(LongText::new(row_view, &keys.texts))
            } else {
                group_view == row_view
            };
            if !is_same {
                mismatches.push(row);
            }
        }
    }

    fn prefetch_texts(&self, views: &[u128]) {
        let loaded = views
            .iter()
            .filter(|&&view| is_long(view))
            .fold(0, |bits, &view| {
                bits ^ LongText::new(view, &self.texts).last_word()
            });
        std::hint::black_box(loaded);
    }
}

fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * u128::from(FIBONACCI_MULTIPLIER);
    product as u64 ^ (product >> 64) as u64
}

fn text_length(view: u128) -> u32 {
    view as u32
}

fn is_long(view: u128) -> bool {
    text_length(view) > MAX_INLINE_VIEW_LEN
}

fn has_long_text(views: &[u128], buffers: &[Buffer]) -> bool {
    let has_room = |buffer: &Buffer| buffer.len() > MAX_INLINE_VIEW_LEN as usize;
    buffers.iter().any(has_room) && views.iter().any(|&view| is_long(view))
}

/// A text that does not fit in its view is read eight bytes at a time.
#[derive(Clone, Copy)]
struct LongText<'a> {
    bytes: &'a [u8],
}

impl<'a> LongText<'a> {
    #[inline(always)]
    fn new(view: u128, buffers: &'a [Buffer]) -> Self {
        let view = ByteView::from(view);
        let buffer = &buffers[view.buffer_index as usize];
        Self {
            bytes: &buffer[view.offset as usize..][..view.length as usize],
        }
    }

    /// Gives all the words but the last.
    #[inline(always)]
    fn leading_words(self) -> impl Iterator<Item = u64> {
        let (words, _) = self.bytes[..self.bytes.len() - 1].as_chunks();
        words.iter().map(|&word| u64::from_le_bytes(word))
    }

    /// The last word may overlap the one before it.
    #[inline(always)]
    fn last_word(self) -> u64 {
        self.bytes
            .last_chunk()
            .map_or(0, |&word| u64::from_le_bytes(word))
    }

    /// Compares two texts that have the same length.
    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        let last_bits = self.last_word() ^ other.last_word();
        let pairs = self.leading_words().zip(other.leading_words());
        pairs.fold(last_bits, |bits, (left, right)| bits | left ^ right) == 0
    }
}
