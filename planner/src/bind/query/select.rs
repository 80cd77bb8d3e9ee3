//! One `SELECT`. All its expressions are bound over the `FROM` clause first, and then the plan is
//! built in SQL's order: filter, group, windows, sets, select list, distinct, sort.

use covey_exec::functions::has_effect;
use covey_sql::ast::{self, Distinct, SelectItem};
use covey_sql::error::{Result, bail};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::distinct_on::KeyPlaces;
use super::from::Sources;
use super::{Limits, not_lockable, sort_key};
use crate::bind::expr::{Typed, label};
use crate::bind::scope::{Output, Scope};
use crate::bind::{Binder, Bound};
use crate::plan::build;
use crate::plan::expr::{column, columns_in};

const MAX_RESULT_COLUMNS: usize = 1664;

/// An entry of the select list, with its name.
pub(in crate::bind) type Item = (String, Typed);

/// `SELECT designer_propose()` is short for a query of all the columns that the function gives.
fn proposals_in_full(select: &ast::Select) -> Option<ast::Select> {
    let [
        SelectItem::Value {
            value: ast::Expr::Call(call),
            ..
        },
    ] = &select.items[..]
    else {
        return None;
    };
    if call.name.as_unqualified() != Some("designer_propose") || !select.from.is_empty() {
        return None;
    }
    let function = ast::TableFunction {
        call: call.as_ref().clone(),
        columns: Vec::new(),
    };
    let all = ast::Select::all_of(ast::TableRef::Functions {
        functions: vec![function],
        has_ordinality: false,
        alias: None,
    });
    Some(ast::Select {
        items: all.items,
        from: all.from,
        ..select.clone()
    })
}

impl Binder<'_> {
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order: &[ast::SortKey],
        limits: Limits,
        is_locking: bool,
    ) -> Result<Bound> {
        if select.into.is_some() {
            bail!(SYNTAX_ERROR, "SELECT ... INTO is not allowed here");
        }
        let in_full = proposals_in_full(select);
        let select = in_full.as_ref().unwrap_or(select);
        let Sources { plan, namespace } = self.from(&select.from)?;
        self.within(Scope::new(namespace, plan.schema().clone()), |binder| {
            binder.select_over(plan, select, order, limits, is_locking)
        })
    }

    fn select_over(
        &mut self,
        mut plan: LogicalPlan,
        select: &ast::Select,
        order: &[ast::SortKey],
        mut limits: Limits,
        is_locking: bool,
    ) -> Result<Bound> {
        self.name_windows(&select.windows)?;
        let mut items = self.items(&select.items, select.from.is_empty())?;
        if let Some(condition) = &select.condition {
            let condition =
                self.in_clause("WHERE", |binder| binder.condition("WHERE", condition))?;
            plan = self.apply_condition(plan, condition)?;
        }
        let mut having = select
            .having
            .as_ref()
            .map(|having| {
                self.without_windows("HAVING", |binder| binder.condition("HAVING", having))
            })
            .transpose()?;
        // Keys that are not in the select list ride along as further columns.
        let shown_count = items.len();
        let sort_places = self.key_places(
            "ORDER BY",
            order.iter().map(|key| &key.value),
            &mut items,
            shown_count,
        )?;
        let distinct_places = match &select.distinct {
            Some(Distinct::On(keys)) => {
                self.key_places("DISTINCT ON", keys, &mut items, shown_count)?
            }
            _ => Vec::new(),
        };
        let is_distinct = select.distinct == Some(Distinct::Rows);
        if is_locking {
            self.check_rows_are_lockable(select)?;
        }
        let is_kept = if select.distinct.is_none() {
            self.limit_in_window(&mut limits)?
        } else {
            None
        };

        if !select.group_by.is_empty()
            || having.is_some()
            || !self.scope().aggregates.is_empty()
            || !self.scope().groupings.is_empty()
        {
            let keys = self.grouping(select, &items[..shown_count])?;
            plan = self.group(plan, keys, &mut items, having.as_mut())?;
        }
        if let Some(having) = having {
            plan = self.apply_condition(plan, having)?;
        }
        for (call, id) in std::mem::take(&mut self.scope().windows) {
            plan = build::window(self.supply(plan, [&call])?, call.alias(id))?;
        }
        plan = build::filter(plan, Vec::from_iter(is_kept))?;

        // As in PostgreSQL, sets are expanded after an ORDER BY that needs none of them, and so after DISTINCT ON.
        let keys = KeyPlaces {
            distinct: &distinct_places,
            sort: &sort_places,
            order,
        };
        let sorts_by_set = sort_places
            .iter()
            .chain(&distinct_places)
            .any(|&place| self.reads_set(&items[place].1.expr));
        let expands_last = !order.is_empty() && !sorts_by_set;
        let calls = std::mem::take(&mut self.scope().sets);
        if expands_last {
            plan = self.distinct_on(plan, &mut items, &keys, &[])?;
        }
        // The rows that are made of one stay in their order where the keys tie.
        let is_numbered = !is_distinct && sort_places.len() + distinct_places.len() > 0;
        let (mut plan, positions) = self.expand(plan, calls, is_numbered)?;
        if !expands_last {
            plan = self.distinct_on(plan, &mut items, &keys, &positions)?;
        }
        let first_position = items.len();
        items.extend(
            positions
                .iter()
                .map(|position| (position.name.clone(), position.typed())),
        );

        let (mut exprs, mut columns) = self.name_all(items);
        // Like PostgreSQL, draw numbers in the order of the result, and only for the rows that it keeps.
        let mut late = Vec::new();
        if !is_distinct {
            let mut places = 0..;
            let is_late = |expr: &mut Expr| {
                let is_key = places
                    .next()
                    .is_some_and(|place| sort_places.contains(&place));
                !is_key && has_effect(expr)
            };
            late = exprs.extract_if(.., is_late).collect();
            exprs.extend(late.iter().flat_map(columns_in).unique().map(column));
        }
        plan = build::project(self.supply(plan, &exprs)?, exprs)?;

        if is_distinct {
            if columns.len() > shown_count {
                bail!(
                    INVALID_COLUMN_REFERENCE,
                    "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
                );
            }
            plan = self.group_by_columns(plan, &columns, Vec::new())?;
        }
        let sort_keys: Vec<_> = sort_places
            .iter()
            .zip(order)
            .map(|(&place, key)| sort_key(columns[place].typed(), key))
            .collect();
        let tie_breakers: Vec<_> = columns[first_position..]
            .iter()
            .map(|position| column(&position.id).sort(true, false))
            .collect();
        columns.truncate(shown_count);
        let plan = self.sort_and_limit(plan, sort_keys, tie_breakers, limits)?;
        Ok(Bound {
            plan: build::extend(plan, late)?,
            columns,
        })
    }

    /// A locking clause needs each row of the result to stand for one row of each table.
    fn check_rows_are_lockable(&mut self, select: &ast::Select) -> Result<()> {
        let scope = self.scope();
        let feature = if select.distinct.is_some() {
            "DISTINCT"
        } else if !select.group_by.is_empty() {
            "GROUP BY"
        } else if select.having.is_some() {
            "HAVING"
        } else if !scope.aggregates.is_empty() {
            "aggregate functions"
        } else if !scope.windows.is_empty() {
            "window functions"
        } else if !scope.sets.is_empty() {
            "set-returning functions in the select list"
        } else {
            return Ok(());
        };
        Err(not_lockable(feature))
    }

    fn name_windows(&mut self, definitions: &[ast::NamedWindow]) -> Result<()> {
        for ast::NamedWindow { name, window } in definitions {
            if self
                .scope()
                .named_windows
                .iter()
                .any(|earlier| earlier.name == *name)
            {
                bail!(WINDOWING_ERROR, "window \"{name}\" is already defined");
            }
            let complete = ast::NamedWindow {
                name: name.clone(),
                window: self.complete_window(window)?,
            };
            self.scope().named_windows.push(complete);
        }
        Ok(())
    }

    pub(in crate::bind) fn items(
        &mut self,
        list: &[SelectItem],
        has_no_tables: bool,
    ) -> Result<Vec<Item>> {
        let all = |columns: &[Output]| {
            columns
                .iter()
                .map(|column| (column.name.clone(), column.typed()))
                .collect::<Vec<_>>()
        };
        let mut items = Vec::new();
        for item in list {
            match item {
                SelectItem::Wildcard if has_no_tables => {
                    bail!(
                        SYNTAX_ERROR,
                        "SELECT * with no tables specified is not valid"
                    )
                }
                SelectItem::Wildcard => items.extend(all(&self.scope().namespace.columns)),
                SelectItem::Value { value, alias } => match value {
                    ast::Expr::AllColumns(table) => {
                        let (columns, _) = self.all_columns(table.last())?;
                        items.extend(columns);
                    }
                    ast::Expr::AllFields(row) => items.extend(self.all_fields(row)?),
                    _ => {
                        let bound = self.expr(value)?;
                        items.push((alias.clone().unwrap_or_else(|| label(value)), bound));
                    }
                },
            }
            if items.len() > MAX_RESULT_COLUMNS {
                bail!(
                    TOO_MANY_COLUMNS,
                    "target lists can have at most {MAX_RESULT_COLUMNS} entries"
                );
            }
        }
        items
            .iter()
            .for_each(|(_, value)| self.note_use(&value.expr));
        Ok(items)
    }
}
