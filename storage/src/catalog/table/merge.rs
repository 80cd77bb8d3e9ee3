//! Applies a merge to a table, and remembers where the rows went.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Removed, StoredContainer, Table};
use crate::catalog::container::Container;
use crate::ids::{Epoch, ObjectId, StorageId, Version};
use crate::values::RowSet;
use crate::{Error, Result};

/// Replaces containers with others that have their rows, less those deleted at or before `ahm`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    pub(crate) table: ObjectId,
    pub(crate) inputs: Vec<StorageId>,
    pub(crate) ahm: Epoch,
    /// The new containers: at least one for each shard in which rows are left.
    pub(crate) outputs: Vec<MergeOutput>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MergeOutput {
    pub(crate) container: Arc<Container>,
    /// The ids of the container's rows, or `None` if it is the merge's only output.
    #[serde(rename = "share", default, skip_serializing_if = "Option::is_none")]
    pub(crate) row_ids: Option<Arc<RowSet>>,
}

/// Where the rows of a merged container went. It is kept while some transaction may still see that
/// container.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Successor {
    /// Each output of the merge, with the ids of its rows as [`MergeOutput`] has them.
    outputs: Vec<(StorageId, Option<Arc<RowSet>>)>,
    /// The first catalog that has the outputs.
    version: Version,
    /// The deleted rows that the merge left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    purged: Option<Arc<RowSet>>,
}

impl Successor {
    pub(super) fn has_purged_any(&self, rows: &RowSet) -> bool {
        self.purged
            .as_ref()
            .is_some_and(|purged| purged.overlaps(rows))
    }

    /// Divides rows of the merged container among the outputs that have them.
    pub(super) fn locate(&self, rows: &Arc<RowSet>) -> Vec<(StorageId, Arc<RowSet>)> {
        let mut located = Vec::new();
        for (output, output_rows) in &self.outputs {
            if let Some(rows) = rows_in_output(rows, output_rows.as_deref()) {
                located.push((*output, rows));
            }
        }
        located
    }
}

/// The part of `rows` that an output has, if it has any. With no `output_rows`, it has them all.
fn rows_in_output(rows: &Arc<RowSet>, output_rows: Option<&RowSet>) -> Option<Arc<RowSet>> {
    let Some(output_rows) = output_rows else {
        return Some(rows.clone());
    };
    let common = &output_rows.0 & &rows.0;
    (!common.is_empty()).then(|| Arc::new(RowSet(common)))
}

impl MergeOutput {
    /// The output as its table will hold it: with the epochs of all the inputs, and their deletes
    /// after `ahm`.
    fn stored(&self, inputs: &[Arc<StoredContainer>], ahm: Epoch) -> StoredContainer {
        let mut first_epoch = Epoch::LAST;
        let mut last_epoch = Epoch(0);
        for input in inputs {
            first_epoch = first_epoch.min(input.first_epoch());
            last_epoch = last_epoch.max(input.last_epoch());
        }
        let mut stored = StoredContainer::new(self.container.clone(), (first_epoch, last_epoch));
        for input in inputs {
            for (&epoch, rows) in input.delete_vectors.range(Epoch(ahm.0 + 1)..) {
                if let Some(rows) = rows_in_output(rows, self.row_ids.as_deref()) {
                    stored.add_deletes(epoch, &rows);
                }
            }
        }
        stored
    }
}

impl Table {
    /// Replaces a merge's inputs with its outputs, and returns the inputs.
    pub(in crate::catalog) fn merge(&mut self, merge: &Merge, version: Version) -> Result<Removed> {
        let outputs: Vec<_> = merge
            .outputs
            .iter()
            .map(|output| (output.container.id, output.row_ids.clone()))
            .collect();
        let mut inputs = Vec::new();
        let mut kept_count = 0;
        for &id in &merge.inputs {
            let input = self.remove(id).ok_or(Error::Conflict("another mergeout"))?;
            let purged = input.deleted_by(merge.ahm);
            let purged_count = purged.as_ref().map_or(0, |rows| rows.0.len());
            kept_count += input.container.row_count - purged_count;
            let successor = Successor {
                outputs: outputs.clone(),
                version,
                purged,
            };
            self.successors.insert(id, successor);
            inputs.push(input);
        }

        let mut written_count = 0;
        for output in &merge.outputs {
            written_count += output.container.row_count;
            self.add(output.stored(&inputs, merge.ahm));
        }
        if written_count != kept_count {
            return Err(Error::Codec(
                "a mergeout did not keep the rows that it should".into(),
            ));
        }
        Ok(inputs.iter().map(|input| input.container.clone()).collect())
    }

    pub(in crate::catalog) fn has_successors(&self) -> bool {
        !self.successors.is_empty()
    }

    /// Forgets the merges whose inputs no catalog from `horizon` on has.
    pub(in crate::catalog) fn forget_successors(&mut self, horizon: Version) {
        for (id, successor) in std::mem::take(&mut self.successors) {
            if successor.version > horizon {
                self.successors.insert(id, successor);
            }
        }
    }
}
