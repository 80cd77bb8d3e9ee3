//! Chooses the sort orders and segmentations that would suit one read of a table.

use std::collections::BTreeSet;

use covey_planner::optimize::Survey;
use covey_storage::catalog::{Derived, Shape, Table};
use covey_storage::ids::{ColumnId, ObjectId};
use itertools::Itertools;

use crate::introspection::pg_catalog::{Viewpoint, over_row};

/// With fewer distinct values than this, a hash of some columns would fill the shards unevenly.
const MIN_SEGMENTATION_VALUES: f64 = 1000.0;
/// A copy on every node costs little for a table of up to this many rows.
const MAX_UNSEGMENTED_ROWS: u64 = 100_000;
pub(super) const COUNT: &str = "count(*)";

/// The clauses of a projection that has not been bound yet.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sketch {
    pub(super) table: ObjectId,
    /// If this is set, the rows are grouped by all of `columns`.
    pub(super) is_grouped: bool,
    pub(super) order_by: Vec<ColumnId>,
    /// An unsegmented projection has `None`.
    pub(super) segmented_by: Option<Vec<ColumnId>>,
    pub(super) columns: BTreeSet<ColumnId>,
    /// The aggregate calls, as SQL.
    pub(super) aggregates: BTreeSet<String>,
}

/// Sketches projections for a read that would use these columns of a universal projection.
pub(super) fn for_read(
    viewpoint: &Viewpoint,
    survey: &Survey,
    universal: &Derived,
    used: &[ColumnId],
    task_count: usize,
) -> Vec<Sketch> {
    let mut contents = Sketch {
        table: survey.table.id,
        ..Sketch::default()
    };
    for id in used {
        let Some(computed) = universal.computed.get(id) else {
            contents.columns.insert(*id);
            continue;
        };
        if let Some(table) = viewpoint.catalog.objects().get(survey.table.id)
            && let Ok(call) = over_row(&computed.formula, table)
        {
            contents.aggregates.insert(call);
        }
    }
    if universal.shape == Shape::Groups {
        vec![of_groups(survey, contents)]
    } else {
        of_rows(survey, &contents, task_count)
    }
}

fn of_groups(survey: &Survey, mut sketch: Sketch) -> Sketch {
    let table = &survey.table;
    let most_distinct = sketch.columns.iter().copied().max_by(|&left, &right| {
        let left_count = table.distinct_count(left);
        left_count.total_cmp(&table.distinct_count(right))
    });
    if hashes_evenly(table, &survey.keys) {
        sketch.segmented_by = Some(survey.keys.clone());
    } else if let Some(column) = most_distinct
        && hashes_evenly(table, &[column])
    {
        sketch.segmented_by = Some(vec![column]);
    }
    let best_filtered = survey.filtered.iter().take(1);
    let order_by = best_filtered.chain(&survey.keys).chain(&sketch.columns);
    sketch.order_by = order_by.copied().unique().collect();
    sketch.is_grouped = true;
    sketch.aggregates.insert(COUNT.into());
    sketch
}

fn of_rows(survey: &Survey, contents: &Sketch, task_count: usize) -> Vec<Sketch> {
    let table = &survey.table;
    let keys = survey.keys.as_slice();
    let table_segmentation = table.definition.superprojection.segmented_by.as_deref();
    let mut sketches = Vec::new();
    for &filtered in survey.filtered.iter().take(2) {
        sketches.push(laid_out(table, contents, &[filtered], table_segmentation));
    }
    if hashes_evenly(table, keys) {
        sketches.push(laid_out(table, contents, keys, Some(keys)));
        if let Some(&filtered) = survey.filtered.first() {
            sketches.push(laid_out(table, contents, &[filtered], Some(keys)));
        }
    }
    if task_count > 1 && !keys.is_empty() && table.row_count() <= MAX_UNSEGMENTED_ROWS {
        sketches.push(laid_out(table, contents, keys, None));
    }
    sketches
}

fn laid_out(
    table: &Table,
    contents: &Sketch,
    first_keys: &[ColumnId],
    segmented_by: Option<&[ColumnId]>,
) -> Sketch {
    // Rows that tie keep the table's order, in which its other columns compress best.
    let table_order = table.definition.superprojection.order_by.iter();
    let later_keys = table_order.filter(|id| contents.columns.contains(id));
    let order_by = first_keys.iter().chain(later_keys);
    let mut sketch = contents.clone();
    sketch.order_by = order_by.copied().unique().collect();
    if let Some(keys) = segmented_by {
        sketch.columns.extend(keys);
        sketch.segmented_by = Some(keys.to_vec());
    }
    sketch
}

fn hashes_evenly(table: &Table, columns: &[ColumnId]) -> bool {
    let distinct_counts = columns.iter().map(|&id| table.distinct_count(id));
    distinct_counts.product::<f64>() >= MIN_SEGMENTATION_VALUES
}
