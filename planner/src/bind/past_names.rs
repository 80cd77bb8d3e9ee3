//! Collects the names on which a query of the past rests.
//!
//! Such a query is bound against today's catalog. It must fail if one of its names stood for
//! something else at the moment that it reads.

use std::collections::{BTreeSet, HashMap};

use covey_storage::ids::{ColumnId, ObjectId};

use super::scope::Output;

/// A name that a query of the past has looked for: a column's in a relation, a relation's in a
/// schema, or a schema's in the database.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PastName {
    pub parent: ObjectId,
    pub name: String,
    /// The id of what has the name. It is `None` if the search went on elsewhere.
    pub holder: Option<u64>,
}

#[derive(Default)]
pub(super) struct PastNames {
    /// The columns of the relations that the query names, by their ids in the plan.
    columns: HashMap<String, PastName>,
    used: BTreeSet<PastName>,
}

impl PastNames {
    /// Tracks the use of outputs that hold a relation's columns, which have these ids.
    pub(super) fn track_columns(
        &mut self,
        relation: ObjectId,
        outputs: &[Output],
        ids: &[ColumnId],
    ) {
        for (output, &ColumnId(id)) in outputs.iter().zip(ids) {
            let name = PastName {
                parent: relation,
                name: output.name.clone(),
                holder: Some(id.into()),
            };
            self.columns.insert(output.id.clone(), name);
        }
    }

    pub(super) fn note_use(&mut self, column_id: &str) {
        if let Some(name) = self.columns.get(column_id) {
            self.used.insert(name.clone());
        }
    }

    /// Notes that none of these columns has the name, though one of their relations may have had a
    /// column that did.
    pub(super) fn note_missing(&mut self, name: &str, outputs: &[Output]) {
        for output in outputs {
            if let Some(column) = self.columns.get(&output.id) {
                self.used.insert(PastName {
                    parent: column.parent,
                    name: name.into(),
                    holder: None,
                });
            }
        }
    }

    pub(super) fn note_passed_over(&mut self, names: Vec<PastName>) {
        self.used.extend(names);
    }

    pub(super) fn into_used(self) -> BTreeSet<PastName> {
        self.used
    }
}
