//! Reduces the join keys of each row to one 64-bit code: the key itself if it is one integer, and
//! otherwise a hash.

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::buffer::NullBuffer;
use covey_sql::error::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::normalize_float_zero;

use super::Join;
use crate::operators::integers::{is_integer, to_int64};

pub(super) struct JoinKeys {
    /// The code is NULL for a row that can match nothing.
    pub(super) codes: Int64Array,
    /// These keys must be compared where codes agree. There are none if the code is the key.
    pub(super) hashed_keys: Vec<ArrayRef>,
}

impl JoinKeys {
    pub(super) fn evaluate(join: &Join, side: usize, rows: &RecordBatch) -> Result<Self> {
        let mut keys = Vec::new();
        for exprs in &join.keys {
            let values = exprs[side].evaluate(rows)?.into_array(rows.num_rows())?;
            keys.push(normalize_float_zero(&values));
        }
        if let [key] = &keys[..]
            && is_integer(key.data_type())
            && !join.layout.matches_nulls
        {
            return Ok(Self {
                codes: to_int64(key),
                hashed_keys: Vec::new(),
            });
        }
        let mut hashes = vec![0; rows.num_rows()];
        create_hashes(&keys, &RandomState::with_seed(1), &mut hashes)?;
        let mut nulls = None;
        if !join.layout.matches_nulls {
            for key in &keys {
                nulls = NullBuffer::union(nulls.as_ref(), key.logical_nulls().as_ref());
            }
        }
        let codes = hashes.into_iter().map(u64::cast_signed).collect();
        Ok(Self {
            codes: Int64Array::new(codes, nulls),
            hashed_keys: keys,
        })
    }
}
