//! One key of every group, as words that are quick to hash and to compare.

use arrow::array::{ArrayData, ByteView, MAX_INLINE_VIEW_LEN};
use arrow::buffer::Buffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use twox_hash::XxHash3_64;

use crate::exec::integers::SCATTERER;

pub(super) fn is_supported(key: &DataType) -> bool {
    use DataType::*;
    key.is_integer()
        || matches!(key, Boolean | Float32 | Float64 | Date32 | Timestamp(..) | Decimal128(..) | Utf8View | BinaryView)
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

pub(super) trait KeyColumn: Send {
    fn mix_into(&self, keys: &ArrayData, hashes: &mut [u64]);

    /// Adds the keys of new groups.
    fn append(&mut self, keys: &ArrayData);

    /// Notes those of the rows whose key is not that of their group.
    fn compare(&self, keys: &ArrayData, rows: &[u32], groups: &[usize], unequal: &mut Vec<u32>);

    /// Without the texts, which it shares with the arrays that it was given.
    fn memory_bytes(&self) -> usize;
}

/// The word of a text is Arrow's view of it.
#[derive(Default)]
struct Stored<Word, const IS_TEXT: bool> {
    words: Vec<Word>,
    texts: Vec<Buffer>,
    are_null: Vec<bool>,
    has_nulls: bool,
}

fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * u128::from(SCATTERER);
    product as u64 ^ (product >> 64) as u64
}

fn is_long(view: u128) -> bool {
    view as u32 > MAX_INLINE_VIEW_LEN
}

fn has_long(texts: &ArrayData) -> bool {
    texts.buffers().len() > 1 && texts.buffer::<u128>(0)[..texts.len()].iter().any(|&view| is_long(view))
}

fn long_text(view: u128, texts: &[Buffer]) -> &[u8] {
    let ByteView { length, buffer_index, offset, .. } = view.into();
    &texts[buffer_index as usize][offset as usize..][..length as usize]
}

impl<Word, const IS_TEXT: bool> KeyColumn for Stored<Word, IS_TEXT>
where
    Word: ArrowNativeType + Into<u128> + TryFrom<u128>,
{
    fn mix_into(&self, keys: &ArrayData, hashes: &mut [u64]) {
        let texts = &keys.buffers()[1..];
        let of_word = |hash: u64, word: u128| match size_of::<Word>() {
            16 => mix(hash, word as u64 ^ ((word >> 64) as u64).wrapping_mul(hash | 1)),
            _ => mix(hash, word as u64),
        };
        let mixed = |hash, word: u128| match IS_TEXT && is_long(word) {
            true => mix(hash, XxHash3_64::oneshot(long_text(word, texts))),
            false => of_word(hash, word),
        };
        let rows = hashes.iter_mut().zip(keys.buffer::<Word>(0));
        match keys.nulls() {
            None if !IS_TEXT || !has_long(keys) => rows.for_each(|(hash, &word)| *hash = of_word(*hash, word.into())),
            None => rows.for_each(|(hash, &word)| *hash = mixed(*hash, word.into())),
            Some(nulls) => rows.zip(nulls).for_each(|((hash, &word), is_valid)| {
                *hash = if is_valid { mixed(*hash, word.into()) } else { mix(*hash, SCATTERER) }
            }),
        }
    }

    fn append(&mut self, keys: &ArrayData) {
        let first_buffer = (self.texts.len() as u128) << 64;
        let own = |&word: &Word| match word.into() {
            view if IS_TEXT && is_long(view) => Word::try_from(view.wrapping_add(first_buffer)).unwrap_or(word),
            _ => word,
        };
        self.words.extend(keys.buffer::<Word>(0)[..keys.len()].iter().map(own));
        self.texts.extend_from_slice(&keys.buffers()[1..]);
        self.are_null.extend((0..keys.len()).map(|row| keys.is_null(row)));
        self.has_nulls |= keys.null_count() > 0;
    }

    fn compare(&self, keys: &ArrayData, rows: &[u32], groups: &[usize], unequal: &mut Vec<u32>) {
        let (words, texts) = (keys.buffer::<Word>(0), &keys.buffers()[1..]);
        let has_nulls = self.has_nulls || keys.null_count() > 0;
        if rows.len() == keys.len() && !has_nulls && !(IS_TEXT && has_long(keys)) {
            // Nearly always they all are.
            let pairs = words.iter().zip(groups).map(|(&word, &group)| (word.into(), self.words[group].into()));
            if pairs.fold(0_u128, |bits, (own, other): (u128, u128)| bits | own ^ other) == 0 {
                return;
            }
        }
        let is_same = |row: usize| match (self.words[groups[row]].into(), words[row].into()) {
            (own, other) if IS_TEXT && is_long(own) => {
                own as u64 == other as u64 && long_text(own, &self.texts) == long_text(other, texts)
            }
            (own, other) => own == other,
        };
        let is_same_or_null = |row: usize| match (self.are_null[groups[row]], keys.is_null(row)) {
            (false, false) => is_same(row),
            (own, other) => own == other,
        };
        match has_nulls {
            true => unequal.extend(rows.iter().filter(|&&row| !is_same_or_null(row as usize))),
            false => unequal.extend(rows.iter().filter(|&&row| !is_same(row as usize))),
        }
    }

    fn memory_bytes(&self) -> usize {
        self.words.capacity() * size_of::<Word>() + self.are_null.capacity()
    }
}
