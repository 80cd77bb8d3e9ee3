//! `GROUP BY`.

use std::collections::HashMap;

use covey_sql::ast;
use covey_sql::error::{Result, bail};
use covey_sql::types::{SqlType, has_own_key};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::grouping_sets::sets_of;
use super::keys::Key;
use super::select::Item;
use crate::bind::Binder;
use crate::bind::scope::{Output, outer_reference};
use crate::plan::expr::{any_value, column, columns_in, name_of, replace};
use crate::plan::{Halves, build};

pub(super) struct Grouping {
    keys: Vec<Key>,
    /// Each has the places of its keys.
    sets: Vec<Vec<usize>>,
}

impl Binder<'_> {
    pub(super) fn grouping(&mut self, select: &ast::Select, items: &[Item]) -> Result<Grouping> {
        let written = sets_of(&select.group_by)?;
        let mut keys: Vec<Key> = Vec::new();
        // The expression that each key was first written as.
        let mut first_written: Vec<&ast::Expr> = Vec::new();
        let mut positions = HashMap::new();
        // Keys that are written alike are each bound, so that stored SQL has the literals of all of them fixed.
        for &written in written
            .iter()
            .flatten()
            .unique_by(|&&key| std::ptr::from_ref(key))
        {
            let key = self.in_clause("GROUP BY", |binder| binder.grouping_key(written, items))?;
            let same = first_written
                .iter()
                .position(|earlier| *earlier == written)
                .or_else(|| keys.iter().position(|earlier| earlier.is_same_as(&key)));
            positions.insert(std::ptr::from_ref(written), same.unwrap_or(keys.len()));
            if same.is_none() {
                keys.push(key);
                first_written.push(written);
            }
        }
        let position_of = |key: &&ast::Expr| positions[&std::ptr::from_ref(*key)];
        let mut sets: Vec<Vec<usize>> = written
            .iter()
            .map(|set| set.iter().map(position_of).collect())
            .collect();
        if select.has_distinct_sets {
            let normalized = sets
                .into_iter()
                .map(|set| set.into_iter().sorted().dedup().collect_vec());
            sets = normalized.unique().collect();
        }
        Ok(Grouping { keys, sets })
    }

    fn grouping_key(&mut self, written: &ast::Expr, items: &[Item]) -> Result<Key> {
        // Here, unlike in ORDER BY, a table's column wins over an item of the same name.
        let columns = &self.scope().namespace.columns;
        let is_column = written
            .unqualified_name()
            .is_some_and(|name| columns.iter().any(|column| column.name == name));
        let key = if is_column {
            Key::of(self.expr(written)?, items)
        } else {
            self.key("GROUP BY", written, items)?
        };
        let scope = self.scope();
        let calls = scope
            .aggregates
            .iter()
            .chain(&scope.windows)
            .map(|(_, id)| id);
        let read = columns_in(&key.value.expr);
        if calls
            .chain(scope.groupings.iter().map(|(_, id)| id))
            .any(|id| read.contains(id))
        {
            bail!(
                GROUPING_ERROR,
                "aggregate and window functions are not allowed in GROUP BY"
            );
        }
        Ok(key)
    }

    /// Groups the plan, and makes every expression that comes after read the keys from it.
    pub(super) fn group(
        &mut self,
        plan: LogicalPlan,
        Grouping { keys, sets }: Grouping,
        items: &mut [Item],
        having: Option<&mut Expr>,
    ) -> Result<LogicalPlan> {
        let mut aggregates: Vec<_> = std::mem::take(&mut self.scope().aggregates)
            .into_iter()
            .map(|(call, id)| call.alias(id))
            .collect();
        let (mut plan, mut columns) = self.with_key_columns(plan, &keys, &aggregates)?;
        let set = self.new_column("set", SqlType::BigInt);
        let mut restored = self.grouping_values(&keys, &sets, &set)?;
        if sets.len() > 1 {
            // Groups are repeated in the place of rows, unless the aggregates need more of a row than its keys.
            if self.decided_by(&columns).is_empty()
                && self.scope().direct_arguments.is_empty()
                && let Some(halves) = Halves::of(&aggregates, &self.names)
            {
                plan = self.group_by_columns(plan, &columns, halves.first)?;
                aggregates = halves.second;
                restored.extend(halves.finish);
            }
            plan = self.repeat_for_sets(plan, &mut columns, &sets, &set, &mut aggregates)?;
            columns.push(set);
        }
        self.use_keys(&keys, &columns, items, having)?;

        let direct = std::mem::take(&mut self.scope().direct_arguments);
        let direct: Vec<_> = direct
            .into_iter()
            .map(|(value, id)| value.alias(id))
            .collect();
        plan = build::extend(self.supply(plan, &direct)?, direct.clone())?;
        for id in self.decided_by(&columns) {
            if columns.iter().all(|key| key.id != id) && build::has_column(&plan, &id) {
                let example = self.names.fresh(&id);
                aggregates.push(any_value(column(&id)).alias(&example));
                restored.push(column(example).alias(id));
            }
        }
        let grouped = build::extend(self.group_by_columns(plan, &columns, aggregates)?, restored)?;
        // This only checks that the direct arguments read no column that grouping takes away.
        self.supply(grouped.clone(), &direct)?;
        Ok(grouped)
    }

    /// Gives the plan a column of its own for each key, and all that the aggregates read but direct arguments.
    fn with_key_columns(
        &mut self,
        plan: LogicalPlan,
        keys: &[Key],
        aggregates: &[Expr],
    ) -> Result<(LogicalPlan, Vec<Output>)> {
        let mut read = keys
            .iter()
            .flat_map(|key| columns_in(&key.value.expr))
            .collect_vec();
        let mut early = Vec::new();
        while let Some(place) = self
            .scope()
            .sets
            .iter()
            .position(|call| read.contains(&call.value.id))
        {
            let call = self.scope().sets.remove(place);
            read.extend(call.args.iter().flat_map(columns_in));
            early.push(call);
        }
        let (plan, _) = self.expand(plan, early, false)?;
        let direct = &self.scope().direct_arguments;
        let aggregated = aggregates
            .iter()
            .flat_map(columns_in)
            .filter(|id| direct.iter().all(|(_, own)| own != id));
        let aggregated = aggregated.map(column).collect_vec();
        let plan = self.supply(
            plan,
            keys.iter().map(|key| &key.value.expr).chain(&aggregated),
        )?;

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
        Ok((build::extend(plan, added)?, columns))
    }

    /// The columns of the tables whose primary keys are among these.
    fn decided_by(&self, keys: &[Output]) -> Vec<String> {
        let is_key = |id: &String| keys.iter().any(|key| key.id == *id);
        let tables = self
            .keyed
            .iter()
            .filter(|(primary, _)| primary.iter().all(is_key));
        tables
            .flat_map(|(_, columns)| columns)
            .map(|output| output.id.clone())
            .collect()
    }

    /// An item that is a key reads that key. In any other place, a value reads the first key that is written like it.
    /// A constant does not, since it would then turn NULL wherever it was written.
    fn use_keys(
        &mut self,
        keys: &[Key],
        columns: &[Output],
        items: &mut [Item],
        having: Option<&mut Expr>,
    ) -> Result<()> {
        let mut in_this_query = Vec::new();
        let mut in_subqueries = Vec::new();
        let in_list_order = keys
            .iter()
            .zip(columns)
            .sorted_by_key(|(key, _)| key.item.unwrap_or(usize::MAX));
        for (Key { value, .. }, output) in in_list_order.unique_by(|(key, _)| &key.value.expr) {
            if value.is_literal() || name_of(&value.expr) == Some(&output.id) {
                continue;
            }
            in_this_query.push((value.expr.clone(), column(&output.id)));
            if value.expr.any_column_refs() {
                let key = outer_reference(&output.id, output.sql_type);
                in_subqueries.push((self.seen_from_subquery(value.expr.clone())?, key));
            }
        }
        let find = |replacements: &[(Expr, Expr)], part: &Expr| {
            replacements
                .iter()
                .find(|(old, _)| old == part)
                .map(|(_, new)| new.clone())
        };

        if !in_this_query.is_empty() {
            let scope = self.scope();
            let calls = scope
                .windows
                .iter_mut()
                .chain(&mut scope.drawn)
                .chain(&mut scope.direct_arguments);
            let later = (items.iter_mut().map(|(_, value)| &mut value.expr))
                .chain(having)
                .chain(calls.map(|(call, _)| call))
                .chain(scope.sets.iter_mut().flat_map(|call| &mut call.args))
                .chain(
                    scope
                        .subqueries
                        .iter_mut()
                        .flat_map(|subquery| &mut subquery.guard),
                );
            for expr in later {
                *expr = replace(std::mem::take(expr), |part| find(&in_this_query, part))?;
            }
            for subquery in &mut scope.subqueries {
                subquery.replace(|part| find(&in_subqueries, part))?;
            }
        }
        for (key, output) in keys.iter().zip(columns) {
            if let Some(item) = key.item {
                items[item].1 = output.typed();
            }
        }
        Ok(())
    }

    /// The result has the key columns, under the same names, and the aggregates.
    pub(super) fn group_by_columns(
        &mut self,
        plan: LogicalPlan,
        keys: &[Output],
        mut aggregates: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let (mut names, mut spans, mut restored) = (Vec::new(), Vec::new(), Vec::new());
        for key in keys {
            if !has_own_key(key.sql_type) {
                names.push(key.id.clone());
                continue;
            }
            // Values that differ can be equal, so one of them stands for the group.
            let (span, example) = (self.names.fresh("span"), self.names.fresh(&key.id));
            spans.push(key.typed().key().alias(&span));
            aggregates.push(any_value(column(&key.id)).alias(&example));
            restored.push(column(example).alias(&key.id));
            names.push(span);
        }
        let plan = build::extend(plan, spans)?;
        let grouped = match self.over_distinct_values(&plan, &names, &aggregates)? {
            Some(grouped) => grouped,
            None => build::aggregate(plan, &names, aggregates)?,
        };
        build::extend(grouped, restored)
    }

    /// If the aggregates of distinct values all take one expression, groups by that first.
    /// Grouping spreads over nodes and cores, which a set of values for each group does not.
    fn over_distinct_values(
        &mut self,
        plan: &LogicalPlan,
        keys: &[String],
        aggregates: &[Expr],
    ) -> Result<Option<LogicalPlan>> {
        let distinct_argument = |aggregate: &Expr| match aggregate.clone().unalias() {
            Expr::AggregateFunction(call)
                if call.params.distinct && call.params.args.len() == 1 =>
            {
                call.params.args.into_iter().next()
            }
            _ => None,
        };
        let (distinct, others): (Vec<_>, Vec<_>) = aggregates
            .iter()
            .partition(|own| distinct_argument(own).is_some());
        let argument = distinct
            .iter()
            .copied()
            .filter_map(distinct_argument)
            .all_equal_value();
        let Some((argument, halves)) = argument
            .ok()
            .and_then(|own| Some((own, Halves::of(others, &self.names)?)))
        else {
            return Ok(None);
        };
        let value = self
            .names
            .fresh(name_of(&argument).map_or("value", String::as_str));
        let values = build::aggregate(
            build::extend(plan.clone(), vec![argument.alias(&value)])?,
            &[keys, std::slice::from_ref(&value)].concat(),
            halves.first,
        )?;
        let over_values = |aggregate: &Expr| {
            replace(aggregate.clone(), |part| {
                let Expr::AggregateFunction(mut call) = part.clone() else {
                    return None;
                };
                (call.params.distinct, call.params.args) = (false, vec![column(&value)]);
                Some(Expr::AggregateFunction(call))
            })
        };
        let calls = distinct
            .into_iter()
            .map(over_values)
            .chain(halves.second.into_iter().map(Ok));
        build::extend(
            build::aggregate(values, keys, calls.collect::<Result<_>>()?)?,
            halves.finish,
        )
        .map(Some)
    }
}
