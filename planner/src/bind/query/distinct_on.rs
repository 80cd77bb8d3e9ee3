//! `DISTINCT ON`: the first row for each value of some keys.

use covey_sql::ast;
use covey_sql::error::{Result, bail};
use datafusion::logical_expr::{LogicalPlan, lit};
use itertools::Itertools;

use super::select::Item;
use super::sort_key;
use crate::bind::Binder;
use crate::bind::scope::Output;
use crate::plan::build;
use crate::plan::expr::{column, name_of, row_number};

/// The keys of a query, as places among its items.
pub(super) struct KeyPlaces<'a> {
    pub(super) distinct: &'a [usize],
    pub(super) sort: &'a [usize],
    /// The sort keys as they were written, with their directions.
    pub(super) order: &'a [ast::SortKey],
}

impl Binder<'_> {
    /// Each item that is a key becomes a column of the plan. `positions` decide among rows whose sort keys tie.
    pub(super) fn distinct_on(
        &mut self,
        plan: LogicalPlan,
        items: &mut [Item],
        keys: &KeyPlaces,
        positions: &[Output],
    ) -> Result<LogicalPlan> {
        if keys.distinct.is_empty() {
            return Ok(plan);
        }
        let leading = keys
            .sort
            .iter()
            .take_while(|place| keys.distinct.contains(place))
            .unique()
            .count();
        if leading
            < keys
                .sort
                .iter()
                .unique()
                .count()
                .min(keys.distinct.iter().unique().count())
        {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
            );
        }

        let places = keys
            .distinct
            .iter()
            .chain(keys.sort)
            .copied()
            .unique()
            .collect_vec();
        let plan = self.supply(plan, places.iter().map(|&place| &items[place].1.expr))?;
        let mut added = Vec::new();
        for place in places {
            let (name, value) = &mut items[place];
            if name_of(&value.expr).is_none() {
                let key = self.new_column(name, value.sql_type);
                added.push(std::mem::replace(value, key.typed()).expr.alias(&key.id));
            }
        }
        let partition_by = keys
            .distinct
            .iter()
            .map(|&place| items[place].1.clone().key())
            .collect();
        let sort_keys = keys
            .sort
            .iter()
            .zip(keys.order)
            .map(|(&place, key)| sort_key(items[place].1.clone(), key));
        let order_by = sort_keys.chain(
            positions
                .iter()
                .map(|position| column(&position.id).sort(true, false)),
        );
        let rank = self.names.fresh("row_number");
        let call = row_number(partition_by, order_by.collect()).alias(&rank);
        build::filter(
            build::window(build::extend(plan, added)?, call)?,
            vec![column(rank).eq(lit(1_u64))],
        )
    }
}
