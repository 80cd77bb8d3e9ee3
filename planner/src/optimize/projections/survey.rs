//! Tells the designer what one read of a table costs, and which columns could make it cheaper.

use std::sync::Arc;

use covey_storage::catalog::Table;
use covey_storage::ids::{ColumnId, ObjectId};
use datafusion::logical_expr::Expr;

use super::access::Access;
use super::substitute::Substitution;

/// A column is worth sorting by if less than this fraction of the rows would then be read.
const MAX_USEFUL_SCANNED_FRACTION: f64 = 0.5;

pub struct Survey {
    pub table: Arc<Table>,
    /// The read costs this much with the table's superprojection.
    pub own_cost: f64,
    /// These are the projections that can serve the read.
    pub options: Vec<ProjectionCost>,
    /// Sorting by these columns would spare the read some rows. The best is first.
    pub filtered: Vec<ColumnId>,
    /// The rows are joined or grouped by these columns.
    pub keys: Vec<ColumnId>,
}

/// What a read of a table would cost with one projection.
pub struct ProjectionCost {
    pub projection: ObjectId,
    pub cost: f64,
    pub used_columns: Vec<ColumnId>,
}

impl Survey {
    pub(super) fn of<'s>(
        access: &Access,
        substitutions: impl Iterator<Item = Substitution<'s>>,
        task_count: usize,
    ) -> Self {
        let options = substitutions.map(|substitution| ProjectionCost {
            projection: substitution.alternative.derived.id,
            cost: access.cost_with(&substitution, task_count),
            used_columns: substitution.used_columns(),
        });
        let keys = access.keys.iter().filter_map(|key| column_id(access, key));
        Self {
            table: access.table.clone(),
            own_cost: access.superprojection_cost(task_count),
            options: options.collect(),
            filtered: useful_sort_columns(access),
            keys: keys.collect(),
        }
    }
}

fn useful_sort_columns(access: &Access) -> Vec<ColumnId> {
    let mut filtered = Vec::new();
    let columns = &access.table.definition.columns;
    for (column, value) in columns.iter().zip(access.table_columns()) {
        let fraction = access.scanned_fraction_if_sorted_by(&value);
        if fraction < MAX_USEFUL_SCANNED_FRACTION {
            filtered.push((fraction, column.id));
        }
    }
    filtered.sort_by(|(left, _), (right, _)| left.total_cmp(right));
    let mut ids: Vec<_> = filtered.into_iter().map(|(_, id)| id).collect();
    if let Some(top_n) = &access.top_n
        && access.keys.is_empty()
    {
        let sort_keys = top_n.order.iter();
        ids.extend(sort_keys.map_while(|key| column_id(access, &key.expr)));
    }
    ids
}

/// Returns the id of the table's column, if the value is just that column.
fn column_id(access: &Access, value: &Expr) -> Option<ColumnId> {
    let columns = access.table_columns();
    let position = columns.iter().position(|column| column == value)?;
    Some(access.table.definition.columns.get(position)?.id)
}
