//! Plans `GROUP BY`: computes the keys, groups the rows, and keeps what later clauses may read.

use covey_sql::error::Result;
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::grouping_keys::Grouping;
use super::keys::Key;
use super::select_list::Item;
use crate::bind::scope::{Output, SetCall};
use crate::bind::{Binder, Bound};
use crate::plan::expr::{any_value, column, columns_in, name_of};
use crate::plan::{TwoPhaseAggregates, build};

/// Takes a scope's list of values, and gives each the name of the column that stands for it.
pub(super) fn take_aliased(values: &mut Vec<(Expr, String)>) -> Vec<Expr> {
    values
        .drain(..)
        .map(|(value, id)| value.alias(id))
        .collect()
}

impl Binder<'_> {
    /// Groups the plan, and makes every expression that comes after read the keys from it.
    pub(super) fn group(
        &mut self,
        plan: LogicalPlan,
        Grouping { keys, sets }: Grouping,
        items: &mut [Item],
        having: Option<&mut Expr>,
    ) -> Result<LogicalPlan> {
        let mut aggregates = take_aliased(&mut self.scope().aggregates);
        let plan = self.supply_grouping(plan, &keys, &aggregates)?;
        let Bound {
            mut plan,
            mut columns,
        } = self.with_key_columns(plan, &keys)?;
        let set_number = self.new_column("set", SqlType::BigInt);
        let mut added_after = self.grouping_values(&keys, &sets, &set_number)?;
        if sets.len() > 1 {
            // It is cheaper to repeat groups for each set than to repeat rows.
            if let Some(phases) = self.phases_around_sets(&columns, &aggregates) {
                plan = self.group_by_columns(plan, &columns, phases.partial)?;
                aggregates = phases.combining;
                added_after.extend(phases.finish);
            }
            plan = self.repeat_for_sets(plan, &mut columns, &sets, &set_number, &mut aggregates)?;
            columns.push(set_number);
        }
        self.use_key_columns(&keys, &columns, items, having)?;
        self.aggregate_groups(plan, &columns, aggregates, added_after)
    }

    /// Makes the plan supply all that the keys and the aggregates read, but for direct arguments.
    fn supply_grouping(
        &mut self,
        plan: LogicalPlan,
        keys: &[Key],
        aggregates: &[Expr],
    ) -> Result<LogicalPlan> {
        let calls = self.take_sets_read_by(keys);
        let (plan, _) = self.expand(plan, calls, false)?;

        let direct_arguments = &self.scope().direct_arguments;
        let is_direct = |id: &String| direct_arguments.iter().any(|(_, direct)| direct == id);
        let aggregated = aggregates
            .iter()
            .flat_map(columns_in)
            .filter(|id| !is_direct(id))
            .map(column)
            .collect_vec();
        let key_values = keys.iter().map(|key| &key.value.expr);
        self.supply(plan, key_values.chain(&aggregated))
    }

    /// Takes from the scope the set-returning functions that must run before grouping: those that
    /// the keys read, and those that they read in turn.
    fn take_sets_read_by(&mut self, keys: &[Key]) -> Vec<SetCall> {
        let waiting = &mut self.scope().sets;
        let mut read = keys
            .iter()
            .flat_map(|key| columns_in(&key.value.expr))
            .collect_vec();
        let mut taken = Vec::new();
        while let Some(index) = waiting
            .iter()
            .position(|call| read.contains(&call.value.id))
        {
            let call = waiting.remove(index);
            read.extend(call.args.iter().flat_map(columns_in));
            taken.push(call);
        }
        taken
    }

    /// Gives the plan a separate column for each key, and lists those columns.
    fn with_key_columns(&mut self, plan: LogicalPlan, keys: &[Key]) -> Result<Bound> {
        let mut columns: Vec<Output> = Vec::new();
        let mut added = Vec::new();
        for Key { value, .. } in keys {
            let id = match name_of(&value.expr) {
                Some(id) if columns.iter().all(|earlier| earlier.id != *id) => id.clone(),
                _ => {
                    let id = self.new_column("key", value.sql_type).id;
                    added.push(value.expr.clone().alias(&id));
                    id
                }
            };
            columns.push(Output {
                name: String::new(),
                id,
                sql_type: value.sql_type,
                untyped: None,
            });
        }
        let plan = build::extend(plan, added)?;
        Ok(Bound { plan, columns })
    }

    /// Splits the aggregates into a phase before rows are repeated for grouping sets and a phase
    /// after. It gives `None` if the second phase would need more of a row than its keys.
    fn phases_around_sets(
        &mut self,
        keys: &[Output],
        aggregates: &[Expr],
    ) -> Option<TwoPhaseAggregates> {
        if !self.dependent_columns(keys).is_empty() || !self.scope().direct_arguments.is_empty() {
            return None;
        }
        TwoPhaseAggregates::of(aggregates, &self.names)
    }

    /// Makes a row of each group, with the columns that depend on its keys and with `added_after`.
    fn aggregate_groups(
        &mut self,
        plan: LogicalPlan,
        keys: &[Output],
        mut aggregates: Vec<Expr>,
        mut added_after: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let direct_arguments = take_aliased(&mut self.scope().direct_arguments);
        let plan = self.supply(plan, &direct_arguments)?;
        let plan = build::extend(plan, direct_arguments.clone())?;
        for id in self.dependent_columns(keys) {
            let is_key = keys.iter().any(|key| key.id == id);
            if !is_key && build::has_column(&plan, &id) {
                let example = self.names.fresh(&id);
                aggregates.push(any_value(column(&id)).alias(&example));
                added_after.push(column(example).alias(id));
            }
        }
        let grouped = self.group_by_columns(plan, keys, aggregates)?;
        let grouped = build::extend(grouped, added_after)?;
        // This only checks that the direct arguments read no column that grouping takes away.
        self.supply(grouped.clone(), &direct_arguments)?;
        Ok(grouped)
    }

    /// Lists the columns that depend functionally on the keys: those of each table whose primary
    /// key is among them.
    fn dependent_columns(&self, keys: &[Output]) -> Vec<String> {
        let is_key = |id: &String| keys.iter().any(|key| key.id == *id);
        let mut ids = Vec::new();
        for primary_key in &self.columns.primary_keys {
            if primary_key.key_ids.iter().all(is_key) {
                let columns = primary_key.determined.iter();
                ids.extend(columns.map(|column| column.id.clone()));
            }
        }
        ids
    }
}
