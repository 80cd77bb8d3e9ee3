//! One key of every group, as words that are quick to hash and to compare.

use arrow::array::{Array, ArrayData, ArrayRef, ByteView, MAX_INLINE_VIEW_LEN};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType};
use covey_sql::error::Result;

use crate::operators::integers::SCATTERER;

/// More than these outgrow the processor's nearer caches.
const CACHED_TEXTS: usize = 1 << 14;
/// Its upper bytes stand for NULL. No text has this view, and few other values have these bytes.
const NULL_WORD: u128 = (SCATTERER as u128) << 64;

pub(super) fn is_supported(key: &DataType) -> bool {
    use DataType::*;
    key.is_integer()
        || matches!(
            key,
            Boolean
                | Float32
                | Float64
                | Date32
                | Timestamp(..)
                | Decimal128(..)
                | Utf8View
                | BinaryView
        )
}

/// For a type that [`is_supported`]. It takes booleans as bytes.
pub(super) fn column_for(key: &DataType) -> Box<dyn KeyColumn> {
    match key.primitive_width() {
        Some(2) => Box::<Stored<u16, false>>::default(),
        Some(4) => Box::<Stored<u32, false>>::default(),
        Some(8) => Box::<Stored<u64, false>>::default(),
        Some(16) => Box::<Stored<u128, false>>::default(),
        None if *key != DataType::Boolean => Box::<Stored<u128, true>>::default(),
        _ => Box::<Stored<u8, false>>::default(),
    }
}

/// One key of a batch's rows. The word of a text is Arrow's view of it.
pub(super) struct Keys {
    words: Buffer,
    /// Empty if every text lies within its view.
    texts: Vec<Buffer>,
    nulls: Option<NullBuffer>,
}

pub(super) trait KeyColumn: Send {
    fn keys(&self, values: &ArrayRef) -> Result<Keys>;

    fn mix_into(&self, keys: &Keys, hashes: &mut [u64]);

    /// Adds the keys of new groups.
    fn append(&mut self, keys: Keys);

    /// Notes those of the rows whose key is not that of their group.
    fn compare(&self, keys: &Keys, rows: &[u32], groups: &[usize], unequal: &mut Vec<u32>);

    /// Without the texts, which it shares with the arrays that it was given.
    fn memory_bytes(&self) -> usize;
}

#[derive(Default)]
struct Stored<Word, const IS_TEXT: bool> {
    words: Vec<Word>,
    texts: Vec<Buffer>,
    /// Empty until a key is NULL, and for texts.
    are_null: Vec<bool>,
}

fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * u128::from(SCATTERER);
    product as u64 ^ (product >> 64) as u64
}

fn is_long(view: u128) -> bool {
    view as u32 > MAX_INLINE_VIEW_LEN
}

fn has_long(views: &[u128], texts: &[Buffer]) -> bool {
    texts
        .iter()
        .any(|bytes| bytes.len() > MAX_INLINE_VIEW_LEN as usize)
        && views.iter().any(|&view| is_long(view))
}

/// The words of a long text: all but the last, and the last, which may overlap the one before it.
#[inline(always)]
fn long_text(view: u128, texts: &[Buffer]) -> (impl Iterator<Item = u64>, u64) {
    let ByteView {
        length,
        buffer_index,
        offset,
        ..
    } = view.into();
    let text = &texts[buffer_index as usize][offset as usize..][..length as usize];
    let words = text[..text.len() - 1]
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_le_bytes(word));
    (
        words,
        text.last_chunk()
            .map_or(0, |&word| u64::from_le_bytes(word)),
    )
}

impl Keys {
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }
}

impl<Word, const IS_TEXT: bool> KeyColumn for Stored<Word, IS_TEXT>
where
    Word: ArrowNativeType + Into<u128> + TryFrom<u128>,
{
    fn keys(&self, values: &ArrayRef) -> Result<Keys> {
        let is_flag = *values.data_type() == DataType::Boolean;
        let data: ArrayData = if is_flag {
            cast(values, &DataType::UInt8)?.to_data()
        } else {
            values.to_data()
        };
        let (size, nulls) = (
            size_of::<Word>(),
            data.nulls().filter(|nulls| nulls.null_count() > 0).cloned(),
        );
        let mut words =
            data.buffers()[0].slice_with_length(data.offset() * size, data.len() * size);
        if let Some(nulls) = &nulls {
            let (mut own, null) = (
                words.typed_data().to_vec(),
                Word::try_from(NULL_WORD >> (128 - 8 * size)).unwrap_or_default(),
            );
            (!nulls.inner())
                .set_indices()
                .for_each(|row| own[row] = null);
            words = Buffer::from_vec(own);
        }
        let texts = Some(&data.buffers()[1..])
            .filter(|texts| IS_TEXT && has_long(words.typed_data(), texts));
        Ok(Keys {
            texts: texts.unwrap_or_default().to_vec(),
            words,
            nulls: nulls.filter(|_| !IS_TEXT),
        })
    }

    fn mix_into(&self, keys: &Keys, hashes: &mut [u64]) {
        let of_word = |hash: u64, word: u128| match size_of::<Word>() {
            16 => mix(
                hash,
                word as u64 ^ ((word >> 64) as u64).wrapping_mul(hash | 1),
            ),
            _ => mix(hash, word as u64),
        };
        let rows = hashes.iter_mut().zip(
            keys.words
                .typed_data::<Word>()
                .iter()
                .map(|&word| word.into()),
        );
        if !IS_TEXT || keys.texts.is_empty() {
            return rows.for_each(|(hash, word)| *hash = of_word(*hash, word));
        }
        for (hash, view) in rows {
            *hash = if is_long(view) {
                let (words, last) = long_text(view, &keys.texts);
                mix(
                    words.fold(hash.wrapping_add((view as u32).into()), mix),
                    last,
                )
            } else {
                of_word(*hash, view)
            };
        }
    }

    fn append(&mut self, keys: Keys) {
        let (first_buffer, words) = (
            (self.texts.len() as u128) << 64,
            keys.words.typed_data::<Word>(),
        );
        if keys.nulls.is_some() || !self.are_null.is_empty() {
            self.are_null.resize(self.words.len(), false);
            self.are_null
                .extend((0..words.len()).map(|row| keys.is_null(row)));
        }
        self.words
            .extend(words.iter().map(|&word| match word.into() {
                view if IS_TEXT && is_long(view) => {
                    Word::try_from(view.wrapping_add(first_buffer)).unwrap_or(word)
                }
                _ => word,
            }));
        self.texts.extend(keys.texts);
    }

    fn compare(&self, keys: &Keys, rows: &[u32], groups: &[usize], unequal: &mut Vec<u32>) {
        let words = keys.words.typed_data::<Word>();
        let pair = |row: u32| -> (u128, u128) {
            (
                self.words[groups[row as usize]].into(),
                words[row as usize].into(),
            )
        };
        if keys.nulls.is_some() || !self.are_null.is_empty() {
            let is_stored_null = |row: usize| {
                self.are_null
                    .get(groups[row])
                    .is_some_and(|&is_null| is_null)
            };
            unequal.extend(
                rows.iter()
                    .filter(|&&row| is_stored_null(row as usize) != keys.is_null(row as usize)),
            );
        }
        if !IS_TEXT || keys.texts.is_empty() {
            // Nearly always they all are.
            let pairs = words
                .iter()
                .zip(groups)
                .map(|(&word, &group)| (word.into(), self.words[group].into()));
            if rows.len() < words.len()
                || pairs.fold(0_u128, |bits, (own, other): (u128, u128)| {
                    bits | own ^ other
                }) != 0
            {
                unequal.extend(rows.iter().filter(|&&row| pair(row).0 != pair(row).1));
            }
            return;
        }
        // With no branch to mispredict between them, many of these loads wait for memory at once.
        let pairs: Vec<_> = rows.iter().map(|&row| pair(row)).collect();
        if self.words.len() > CACHED_TEXTS {
            let long = pairs.iter().filter(|(own, _)| is_long(*own));
            std::hint::black_box(
                long.fold(0, |all, &(own, _)| all ^ long_text(own, &self.texts).1),
            );
        }
        for (&row, (own, other)) in rows.iter().zip(pairs) {
            let is_same = if is_long(own) && own as u64 == other as u64 {
                let ((own, own_last), (other, last)) =
                    (long_text(own, &self.texts), long_text(other, &keys.texts));
                own.zip(other)
                    .fold(own_last ^ last, |bits, (own, other)| bits | own ^ other)
                    == 0
            } else {
                own == other
            };
            if !is_same {
                unequal.push(row);
            }
        }
    }

    fn memory_bytes(&self) -> usize {
        self.words.capacity() * size_of::<Word>() + self.are_null.capacity()
    }
}
