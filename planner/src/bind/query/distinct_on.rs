//! Plans `DISTINCT ON`, which keeps the first row for each value of some keys.

use covey_sql::error::{Result, bail};
use datafusion::logical_expr::{LogicalPlan, lit};
use itertools::Itertools;

use super::in_order_of;
use super::keys::ResultKeys;
use super::select_list::Item;
use crate::bind::Binder;
use crate::bind::scope::Output;
use crate::bind::sort_keys::sort_key;
use crate::plan::build;
use crate::plan::expr::{column, name_of, row_number};

impl Binder<'_> {
    /// Applies `DISTINCT ON`, if the query has it. `positions` decide among rows whose keys tie.
    pub(super) fn distinct_on(
        &mut self,
        plan: LogicalPlan,
        items: &mut [Item],
        keys: &ResultKeys,
        positions: &[Output],
    ) -> Result<LogicalPlan> {
        if keys.distinct_on.is_empty() {
            return Ok(plan);
        }
        check_order_begins_with_keys(keys)?;
        let plan = self.compute_key_items(plan, items, keys)?;

        let value_at = |index: usize| items[index].value.clone();
        let partition_by = keys
            .distinct_on
            .iter()
            .map(|&index| value_at(index).key())
            .collect();
        let order_by = keys
            .sort_keys()
            .map(|(index, key)| sort_key(value_at(index), key))
            .chain(in_order_of(positions))
            .collect();
        let number = self.names.fresh("row_number");
        let plan = build::window(plan, row_number(partition_by, order_by).alias(&number))?;
        build::filter(plan, vec![column(number).eq(lit(1_u64))])
    }

    /// Makes each item that is a key a column of the plan, so that it is computed only once.
    fn compute_key_items(
        &mut self,
        plan: LogicalPlan,
        items: &mut [Item],
        keys: &ResultKeys,
    ) -> Result<LogicalPlan> {
        let all_keys = keys.distinct_on.iter().chain(&keys.sort);
        let indexes = all_keys.copied().unique().collect_vec();
        let plan = self.supply(plan, indexes.iter().map(|&index| &items[index].value.expr))?;
        let mut added = Vec::new();
        for index in indexes {
            let Item { name, value } = &mut items[index];
            if name_of(&value.expr).is_none() {
                let key = self.new_column(name, value.sql_type);
                let computed = std::mem::replace(value, key.typed());
                added.push(computed.expr.alias(&key.id));
            }
        }
        build::extend(plan, added)
    }
}

/// Another sort key may come only after all the keys of `DISTINCT ON`.
fn check_order_begins_with_keys(keys: &ResultKeys) -> Result<()> {
    let sort_indexes = keys.sort.iter().unique().collect_vec();
    let distinct_count = keys.distinct_on.iter().unique().count();
    let mut leading = sort_indexes.into_iter().take(distinct_count);
    if !leading.all(|index| keys.distinct_on.contains(index)) {
        bail!(
            INVALID_COLUMN_REFERENCE,
            "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
        );
    }
    Ok(())
}
