//! What placement knows of operators that they do not carry themselves, kept for `EXPLAIN`.

use std::collections::HashMap;
use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_storage::ids::ShardId;

/// The part of its table that a scan's predicates have left it to read.
#[derive(Clone)]
pub(crate) struct Pruning {
    pub(crate) container_count: usize,
    pub(crate) table_container_count: usize,
    pub(crate) shards: Vec<ShardId>,
}

struct Annotation {
    /// Holding the operator keeps any other from getting its address.
    _operator: Plan,
    estimated_rows: Option<f64>,
    pruning: Option<Pruning>,
}

/// Annotations by the address of their operator, since most operators are DataFusion's.
#[derive(Default)]
pub(crate) struct Annotations {
    by_address: HashMap<usize, Annotation>,
}

fn address_of(operator: &Plan) -> usize {
    Arc::as_ptr(operator).addr()
}

impl Annotations {
    /// Returns an operator's estimate. One that has none gives about as many rows as its input.
    pub(crate) fn estimated_rows(&self, operator: &Plan) -> Option<f64> {
        self.by_address.get(&address_of(operator))?.estimated_rows
    }

    pub(crate) fn pruning(&self, scan: &Plan) -> Option<&Pruning> {
        self.by_address.get(&address_of(scan))?.pruning.as_ref()
    }

    pub(super) fn set_estimated_rows(&mut self, operator: &Plan, rows: f64) {
        self.entry(operator).estimated_rows = Some(rows);
    }

    pub(super) fn set_pruning(&mut self, scan: &Plan, pruning: Pruning) {
        self.entry(scan).pruning = Some(pruning);
    }

    /// Gives an operator the annotations of the one that it was rebuilt from.
    pub(super) fn carry_over(&mut self, original: &Plan, rebuilt: &Plan) {
        if let Some(rows) = self.estimated_rows(original) {
            self.set_estimated_rows(rebuilt, rows);
        }
        if let Some(pruning) = self.pruning(original).cloned() {
            self.set_pruning(rebuilt, pruning);
        }
    }

    fn entry(&mut self, operator: &Plan) -> &mut Annotation {
        let entry = self.by_address.entry(address_of(operator));
        entry.or_insert_with(|| Annotation {
            _operator: operator.clone(),
            estimated_rows: None,
            pruning: None,
        })
    }
}
