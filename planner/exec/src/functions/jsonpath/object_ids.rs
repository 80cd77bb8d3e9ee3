//! The IDs by which `.keyvalue()` tells objects apart.
//!
//! An object's ID is the one that PostgreSQL gives it: the offset that it would have in
//! PostgreSQL's binary form of the document, plus a number that tells which document that is.

use std::collections::HashMap;

use covey_sql::types::numeric;
use covey_storage::values::Decimal;
use covey_storage::values::jsonb::{Jsonb, Node};

/// The IDs of two documents are this far apart. The target is the first, and `vars` the second.
const DOCUMENT_STRIDE: i64 = 10_000_000_000;
/// This is the size of a header and of a member's entry, and the alignment of what follows them.
const WORD_BYTES: usize = 4;
/// A numeric is kept in groups of this many digits, each of which takes two bytes.
const GROUP_DIGITS: usize = 4;

#[derive(Default)]
pub(super) struct ObjectIds {
    /// The key is the address of an object's bytes. This is filled when it is first needed.
    ids: HashMap<usize, i64>,
    fresh_count: i64,
}

impl ObjectIds {
    /// Gives the ID of an object that is part of the target or of the variables.
    pub(super) fn id_of(&mut self, object: Jsonb, target: Jsonb, variables: Option<Jsonb>) -> i64 {
        if address(object) == address(target) {
            return 0;
        }
        if self.ids.is_empty() {
            if let Some(variables) = variables {
                self.lay_out(variables, 0, DOCUMENT_STRIDE);
            }
            self.lay_out(target, 0, 0);
        }
        self.ids.get(&address(object)).copied().unwrap_or_default()
    }

    /// Gives an ID to an object that the path has made, which counts as a document of its own.
    pub(super) fn fresh_id(&mut self) -> i64 {
        self.fresh_count += 1;
        (1 + self.fresh_count) * DOCUMENT_STRIDE
    }

    /// Records the IDs within a value that follows `offset`, and gives the offset of its end.
    #[recursive::recursive]
    fn lay_out(&mut self, value: Jsonb, offset: usize, first_id: i64) -> usize {
        let aligned = offset.next_multiple_of(WORD_BYTES);
        match value.node() {
            Node::Null | Node::Boolean(_) => offset,
            Node::String(text) => offset + text.len(),
            Node::Number(number) => aligned + numeric_bytes(&number),
            Node::Array(array) => {
                let mut end = aligned + WORD_BYTES * (1 + array.len());
                for element in array.iter() {
                    end = self.lay_out(element, end, first_id);
                }
                end
            }
            Node::Object(object) => {
                self.ids.insert(address(value), first_id + aligned as i64);
                let key_bytes: usize = object.iter().map(|(key, _)| key.len()).sum();
                let mut end = aligned + WORD_BYTES * (1 + 2 * object.len()) + key_bytes;
                for (_, member) in object.iter() {
                    end = self.lay_out(member, end, first_id);
                }
                end
            }
        }
    }
}

fn address(value: Jsonb) -> usize {
    value.0.as_ptr().addr()
}

/// Gives the size of a number in PostgreSQL, which keeps no group of zeros at either end.
fn numeric_bytes(number: &Decimal) -> usize {
    let text = numeric::to_text(number);
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let padding = whole.len().next_multiple_of(GROUP_DIGITS) - whole.len();
    let digits = [whole, fraction].concat();
    let is_significant = |digit: char| digit != '0';
    let group_count = match (digits.find(is_significant), digits.rfind(is_significant)) {
        (Some(first), Some(last)) => {
            (padding + last) / GROUP_DIGITS - (padding + first) / GROUP_DIGITS + 1
        }
        _ => 0,
    };
    let has_short_header = fraction.len() < 64 && whole.len() <= 64 * GROUP_DIGITS;
    let header_bytes = if has_short_header { 6 } else { 8 };
    header_bytes + 2 * group_count
}
