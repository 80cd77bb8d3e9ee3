//! `GROUP BY`.

use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use sqlparser::ast;

use super::grouping_sets::sets_of;
use super::select::{Item, rewrite};
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::scope::{Output, outer_reference};
use crate::error::{Result, bail};
use crate::plan::expr::{any_value, column, columns_in, name_of, replace};
use crate::plan::{Halves, build};
use crate::sql::{DISTINCT_SETS, identifier};
use crate::types::{SqlType, has_own_key};

pub(super) struct Grouping {
    keys: Vec<Typed>,
    /// Each has the places of its keys.
    sets: Vec<Vec<usize>>,
}

impl Binder<'_> {
    pub(super) fn grouping(&mut self, group_by: &[ast::Expr], items: &[Item]) -> Result<Grouping> {
        if let [ast::Expr::Identifier(first), keys @ ..] = group_by
            && first.value == DISTINCT_SETS
        {
            let Grouping { keys, sets } = self.grouping(keys, items)?;
            let sets = sets.into_iter().map(|set| set.into_iter().sorted().dedup().collect_vec());
            return Ok(Grouping { keys, sets: sets.unique().collect() });
        }
        let (written, mut keys, mut places) =
            (sets_of(group_by)?, Vec::<Typed>::new(), std::collections::HashMap::new());
        for &written in written.iter().flatten().unique() {
            // Here, unlike in ORDER BY, a table's column wins over an item of the same name.
            let is_column = matches!(written, ast::Expr::Identifier(name) if self.scope().namespace.columns.iter().any(|column| column.name == identifier(name)));
            let key = self.in_clause("GROUP BY", |binder| {
                if is_column { binder.expr(written) } else { binder.item_or_expr("GROUP BY", written, items) }
            })?;
            let scope = self.scope();
            if columns_in(&key.expr)
                .iter()
                .any(|id| scope.aggregates.iter().chain(&scope.windows).any(|(_, own)| own == id))
            {
                bail!(GROUPING_ERROR, "aggregate and window functions are not allowed in GROUP BY");
            }
            let place = keys.iter().position(|earlier| earlier.expr == key.expr).unwrap_or(keys.len());
            keys.extend((place == keys.len()).then_some(key));
            places.insert(written, place);
        }
        Ok(Grouping { keys, sets: written.iter().map(|set| set.iter().map(|key| places[key]).collect()).collect() })
    }

    /// Groups the plan, and makes every expression that comes after read the keys from it.
    pub(super) fn group(
        &mut self,
        plan: LogicalPlan,
        Grouping { keys, sets }: Grouping,
        later: Vec<&mut Expr>,
    ) -> Result<LogicalPlan> {
        let mut aggregates: Vec<_> =
            std::mem::take(&mut self.scope().aggregates).into_iter().map(|(call, id)| call.alias(id)).collect();
        let (mut read, mut early) = (keys.iter().flat_map(|key| columns_in(&key.expr)).collect_vec(), Vec::new());
        while let Some(place) = self.scope().sets.iter().position(|call| read.contains(&call.value.id)) {
            let call = self.scope().sets.remove(place);
            read.extend(call.args.iter().flat_map(columns_in));
            early.push(call);
        }
        let plan = self.expand(plan, early, None)?;
        let plan = self.supply(plan, keys.iter().map(|key| &key.expr).chain(&aggregates))?;

        let (mut columns, mut added) = (Vec::new(), Vec::new());
        for Typed { expr, sql_type, .. } in keys.iter().cloned() {
            let id = name_of(&expr).cloned().unwrap_or_else(|| self.new_column("key", sql_type).id);
            added.extend(name_of(&expr).is_none().then(|| expr.alias(&id)));
            columns.push(Output { name: String::new(), id, sql_type, untyped: None });
        }
        let (mut plan, set) = (build::extend(plan, added)?, self.new_column("set", SqlType::BigInt));
        let mut restored = self.grouping_values(&keys, &sets, &set)?;
        if sets.len() > 1 {
            // Groups are repeated in the place of rows, unless a primary key among the keys brings other columns.
            let is_key = |id: &String| columns.iter().any(|key| key.id == *id);
            if !self.keyed.iter().any(|(primary, _)| primary.iter().all(is_key))
                && let Some(halves) = Halves::of(&aggregates, &self.names)
            {
                (plan, aggregates) = (self.group_by_columns(plan, &columns, halves.first)?, halves.second);
                restored.extend(halves.finish);
            }
            plan = self.repeat_for_sets(plan, &mut columns, &sets, &set, &mut aggregates)?;
            columns.push(set);
        }
        self.use_keys(&keys, &columns, later)?;

        // A table's primary key decides its other columns.
        let is_key = |id: &String| columns.iter().any(|key| key.id == *id);
        let decided = self.keyed.iter().filter(|(primary, _)| primary.iter().all(is_key)).flat_map(|(_, all)| all);
        for Output { id, .. } in decided.filter(|output| !is_key(&output.id) && build::has_column(&plan, &output.id)) {
            let example = self.names.fresh(id);
            aggregates.push(any_value(column(id)).alias(&example));
            restored.push(column(example).alias(id));
        }
        build::extend(self.group_by_columns(plan, &columns, aggregates)?, restored)
    }

    fn use_keys(&mut self, keys: &[Typed], columns: &[Output], later: Vec<&mut Expr>) -> Result<()> {
        let mut replacements = Vec::new();
        for (Typed { expr, .. }, Output { id, sql_type, .. }) in keys.iter().zip(columns) {
            if name_of(expr) != Some(id) && (expr.any_column_refs() || expr.is_volatile()) {
                replacements.push((self.seen_from_subquery(expr.clone())?, outer_reference(id, *sql_type)));
                replacements.push((expr.clone(), column(id)));
            }
        }
        if replacements.is_empty() {
            return Ok(());
        }
        let (scope, key_for) =
            (self.scope(), |part: &Expr| replacements.iter().rfind(|(key, _)| key == part).map(|(_, new)| new.clone()));
        let calls =
            scope.windows.iter_mut().map(|(call, _)| call).chain(scope.sets.iter_mut().flat_map(|call| &mut call.args));
        let guards = scope.subqueries.iter_mut().flat_map(|subquery| &mut subquery.guard);
        later
            .into_iter()
            .chain(calls)
            .chain(guards)
            .try_for_each(|expr| rewrite(expr, |expr| replace(expr, key_for)))?;
        scope.subqueries.iter_mut().try_for_each(|subquery| subquery.replace(key_for))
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
            Expr::AggregateFunction(call) if call.params.distinct && call.params.args.len() == 1 => {
                call.params.args.into_iter().next()
            }
            _ => None,
        };
        let (distinct, others): (Vec<_>, Vec<_>) = aggregates.iter().partition(|own| distinct_argument(own).is_some());
        let argument = distinct.iter().copied().filter_map(distinct_argument).all_equal_value();
        let Some((argument, halves)) = argument.ok().and_then(|own| Some((own, Halves::of(others, &self.names)?)))
        else {
            return Ok(None);
        };
        let value = self.names.fresh(name_of(&argument).map_or("value", String::as_str));
        let values = build::aggregate(
            build::extend(plan.clone(), vec![argument.alias(&value)])?,
            &[keys, std::slice::from_ref(&value)].concat(),
            halves.first,
        )?;
        let over_values = |aggregate: &Expr| {
            replace(aggregate.clone(), |part| {
                let Expr::AggregateFunction(mut call) = part.clone() else { return None };
                (call.params.distinct, call.params.args) = (false, vec![column(&value)]);
                Some(Expr::AggregateFunction(call))
            })
        };
        let calls = distinct.into_iter().map(over_values).chain(halves.second.into_iter().map(Ok));
        build::extend(build::aggregate(values, keys, calls.collect::<Result<_>>()?)?, halves.finish).map(Some)
    }
}
