//! Decides what to ask of each virtual table that a plan reads, and in which order.
//!
//! A virtual table makes its rows when it is scanned, so it should make only those that the plan
//! can use. Each read of one is a scan of its own, which is given the columns that are needed and
//! the filters on them. The scans run in turn, and the join keys that one finds become filters of
//! the next: in `pg_class c JOIN pg_attribute a ON a.attrelid = c.oid WHERE c.relname = 't'`, the
//! scan of `pg_attribute` is asked for one OID.
//!
//! The plan keeps all its filters and joins, so a scan may give more rows than it was asked for.

mod pushdown;
mod scan;
mod superset;

use arrow::array::RecordBatch;
use covey_sql::error::{Error, Result};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};

use self::scan::Scan;
use super::{StepResults, push_down_filters};
use crate::plan::{Leaf, Source, Step, VirtualSource};

/// The scans of the virtual tables that one plan reads.
pub struct VirtualScans<'q> {
    plan: LogicalPlan,
    steps: &'q [Step],
    /// These are in the order in which `transform_up` meets their leaves.
    scans: Vec<Scan<'q>>,
}

/// The arguments for one call of `TableProvider::scan`.
pub struct ScanRequest<'q> {
    pub source: &'q VirtualSource,
    pub projection: Vec<usize>,
    pub filters: Vec<Expr>,
    scan_index: usize,
}

impl<'q> VirtualScans<'q> {
    /// Tells whether a plan reads any virtual table.
    pub fn are_needed(plan: &LogicalPlan, steps: &[Step]) -> Result<bool> {
        if !steps.iter().any(|step| matches!(step, Step::Virtual(_))) {
            return Ok(false);
        }
        Ok(plan.exists(|node| Ok(virtual_leaf(node, steps).is_some()))?)
    }

    /// Plans the scans. `results` must hold every other step that the plan reads.
    pub fn new(plan: LogicalPlan, steps: &'q [Step], results: &StepResults) -> Result<Self> {
        // In this copy of the plan, the only steps that are left stand for the scans, by index.
        let mut scans = Vec::new();
        let numbered = plan.clone().transform_up(|node| {
            let Some((leaf, source)) = virtual_leaf(&node, steps) else {
                return Ok(Transformed::yes(results.substitute_into_node(node)?));
            };
            let numbered = with_source(leaf, Source::Step(scans.len()));
            scans.push(Scan::new(source, leaf.schema.clone()));
            Ok(Transformed::yes(numbered))
        })?;
        pushdown::push_into_scans(&push_down_filters(numbered.data)?, &mut scans)?;
        Ok(Self { plan, steps, scans })
    }

    /// Chooses the scan to run next, or gives `None` when all have run.
    pub fn next_request(&mut self) -> Result<Option<ScanRequest<'q>>> {
        for index in 0..self.scans.len() {
            self.add_known_keys(index)?;
        }
        let pending = self.scans.iter().enumerate();
        let next = pending
            .filter(|(_, scan)| scan.is_pending())
            .min_by_key(|(_, scan)| scan.priority());
        Ok(next.map(|(scan_index, scan)| ScanRequest {
            source: scan.source,
            projection: scan.projection.clone(),
            filters: scan.filters.clone(),
            scan_index,
        }))
    }

    /// Turns into filters those join keys of a scan whose values the finished scans decide.
    fn add_known_keys(&mut self, index: usize) -> Result<()> {
        if !self.scans[index].is_pending() {
            return Ok(());
        }
        for key in std::mem::take(&mut self.scans[index].join_keys) {
            if !key.values.is_ready(&self.scans) {
                self.scans[index].join_keys.push(key);
            } else if let Some(values) = key.values.distinct_values(&self.scans) {
                self.scans[index].restrict_to(key.column_index, values)?;
            }
        }
        Ok(())
    }

    /// Records the rows that a request gave.
    pub fn finish(&mut self, request: ScanRequest, batches: &[RecordBatch]) -> Result<()> {
        self.scans[request.scan_index].set_rows(batches)?;
        // Other scans are asked only for the keys of the rows that pass this one's predicates.
        if self.scans.iter().any(Scan::is_pending) {
            self.scans[request.scan_index].apply_predicates();
        }
        Ok(())
    }

    /// Gives the plan, with the scanned rows in the place of each virtual table.
    pub fn into_plan(self) -> Result<LogicalPlan> {
        let mut scans = self.scans.into_iter();
        let filled = self.plan.transform_up(|node| {
            let Some((leaf, _)) = virtual_leaf(&node, self.steps) else {
                return Ok(Transformed::no(node));
            };
            let rows = scans.next().and_then(|scan| scan.rows);
            let rows = rows.ok_or_else(|| Error::bug("a virtual table has not been scanned"))?;
            let filled = with_source(leaf, Source::Rows(vec![rows]));
            Ok(Transformed::yes(filled))
        })?;
        Ok(filled.data)
    }
}

fn virtual_leaf<'p, 'q>(
    node: &'p LogicalPlan,
    steps: &'q [Step],
) -> Option<(&'p Leaf, &'q VirtualSource)> {
    match steps.get(Leaf::step_of(node)?)? {
        Step::Virtual(source) => Some((Leaf::of(node)?, source)),
        _ => None,
    }
}

fn with_source(leaf: &Leaf, source: Source) -> LogicalPlan {
    let leaf = Leaf {
        source,
        ..leaf.clone()
    };
    leaf.into_plan()
}
