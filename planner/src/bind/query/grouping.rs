//! `GROUP BY`.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};
use sqlparser::ast;

use super::select::{Item, rewrite};
use crate::bind::Binder;
use crate::bind::expr::{Typed, unparenthesized};
use crate::bind::scope::{Output, outer_reference};
use crate::error::{Error, Result, bail};
use crate::plan::build;
use crate::plan::expr::{any_value, column, columns_in, name_of, replace};
use crate::sql::identifier;
use crate::types::SqlType;

impl Binder<'_> {
    pub(super) fn group_keys(&mut self, group_by: &[ast::Expr], items: &[Item]) -> Result<Vec<Typed>> {
        let members = group_by.iter().flat_map(|key| match unparenthesized(key) {
            ast::Expr::Tuple(members) => &members[..],
            single => std::slice::from_ref(single),
        });
        let mut keys: Vec<Typed> = Vec::new();
        for key in members {
            // Here, unlike in ORDER BY, a table's column wins over an item of the same name.
            let is_column = matches!(key, ast::Expr::Identifier(name) if self.scope().namespace.columns.iter().any(|column| column.name == identifier(name)));
            let key = self.in_clause("GROUP BY", |binder| {
                if is_column { binder.expr(key) } else { binder.item_or_expr("GROUP BY", key, items) }
            })?;
            let scope = self.scope();
            for id in columns_in(&key.expr) {
                if scope.aggregates.iter().chain(&scope.windows).any(|(_, own)| *own == id) {
                    bail!(GROUPING_ERROR, "aggregate and window functions are not allowed in GROUP BY");
                } else if scope.series.as_ref().is_some_and(|(_, value)| value.id == id) {
                    return Err(Error::unsupported("grouping by a set-returning function"));
                }
            }
            if keys.iter().all(|earlier| earlier.expr != key.expr) {
                keys.push(key);
            }
        }
        Ok(keys)
    }

    /// Groups the plan, and makes every expression that comes after read the keys from it.
    pub(super) fn group(&mut self, plan: LogicalPlan, keys: Vec<Typed>, later: Vec<&mut Expr>) -> Result<LogicalPlan> {
        let aggregates: Vec<_> =
            std::mem::take(&mut self.scope().aggregates).into_iter().map(|(call, id)| call.alias(id)).collect();
        let plan = self.supply(plan, keys.iter().map(|key| &key.expr).chain(&aggregates))?;

        let (mut columns, mut added, mut replacements) = (Vec::new(), Vec::new(), Vec::new());
        for Typed { expr, sql_type, .. } in keys {
            let output = match name_of(&expr) {
                Some(id) => Output { name: String::new(), id: id.clone(), sql_type, untyped: None },
                None => self.new_column("key", sql_type),
            };
            if name_of(&expr).is_none() {
                added.push(expr.clone().alias(&output.id));
            }
            if name_of(&expr).is_none() && (expr.any_column_refs() || expr.is_volatile()) {
                replacements.push((self.seen_from_subquery(expr.clone())?, outer_reference(&output.id, sql_type)));
                replacements.push((expr, column(&output.id)));
            }
            columns.push(output);
        }

        if !replacements.is_empty() {
            let use_keys = |expr| {
                replace(expr, |part| replacements.iter().rfind(|(key, _)| key == part).map(|(_, new)| new.clone()))
            };
            let scope = self.scope();
            let calls = scope
                .windows
                .iter_mut()
                .map(|(call, _)| call)
                .chain(scope.series.iter_mut().flat_map(|(args, _)| args));
            later.into_iter().chain(calls).try_for_each(|expr| rewrite(expr, use_keys))?;
            for subquery in &mut scope.subqueries {
                let plan = std::mem::take(&mut subquery.plan);
                subquery.plan =
                    plan.transform_up(|node| node.map_expressions(|expr| Ok(Transformed::yes(use_keys(expr)?))))?.data;
            }
        }
        self.group_by_columns(build::extend(plan, added)?, &columns, aggregates)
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
            if key.sql_type != SqlType::Interval {
                names.push(key.id.clone());
                continue;
            }
            // Intervals that differ can be equal, so one of them stands for the group.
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

    /// If every aggregate takes the distinct values of one expression, groups by that first.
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
        let Ok(Some(argument)) = itertools::Itertools::all_equal_value(&mut aggregates.iter().map(distinct_argument))
        else {
            return Ok(None);
        };
        let value = self.names.fresh(name_of(&argument).map_or("value", String::as_str));
        let values = build::aggregate(
            build::extend(plan.clone(), vec![argument.alias(&value)])?,
            &[keys, std::slice::from_ref(&value)].concat(),
            Vec::new(),
        )?;
        let over_values = |aggregate: &Expr| {
            replace(aggregate.clone(), |part| {
                let Expr::AggregateFunction(mut call) = part.clone() else { return None };
                (call.params.distinct, call.params.args) = (false, vec![column(&value)]);
                Some(Expr::AggregateFunction(call))
            })
        };
        build::aggregate(values, keys, aggregates.iter().map(over_values).collect::<Result<_>>()?).map(Some)
    }
}
