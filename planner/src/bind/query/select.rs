//! One `SELECT`. All its expressions are bound over the `FROM` clause first, and then the plan is
//! built in SQL's order: filter, group, windows, sets, select list, distinct, sort.

use covey_exec::functions::has_effect;
use covey_sql::error::{Error, Result, bail};
use covey_sql::syntax::{ALL_FIELDS, identifier, name_parts};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use sqlparser::ast::{
    self, Distinct, GroupByExpr, NamedWindowExpr, SelectItem, SelectItemQualifiedWildcardKind,
    WindowType,
};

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

fn has_distinct_clause(select: &ast::Select) -> bool {
    matches!(select.distinct, Some(Distinct::Distinct | Distinct::On(_)))
}

impl Binder<'_> {
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order: &[ast::OrderByExpr],
        limits: Limits,
        locks: &[ast::LockClause],
    ) -> Result<Bound> {
        if select.into.is_some() {
            bail!(SYNTAX_ERROR, "SELECT ... INTO is not allowed here");
        }
        if select.projection.is_empty() && has_distinct_clause(select) {
            bail!(SYNTAX_ERROR, "SELECT DISTINCT must have a select list");
        }
        let has_foreign_clause = select.top.is_some()
            || select.qualify.is_some()
            || select.prewhere.is_some()
            || select.exclude.is_some();
        if has_foreign_clause
            || select.sort_by.len()
                + select.cluster_by.len()
                + select.distribute_by.len()
                + select.lateral_views.len()
                + select.connect_by.len()
                > 0
        {
            bail!(
                SYNTAX_ERROR,
                "syntax error: the query has a clause that PostgreSQL does not"
            );
        }
        let Sources { plan, namespace } = self.from(&select.from)?;
        self.within(Scope::new(namespace, plan.schema().clone()), |binder| {
            binder.select_over(plan, select, order, limits, locks)
        })
    }

    fn select_over(
        &mut self,
        mut plan: LogicalPlan,
        select: &ast::Select,
        order: &[ast::OrderByExpr],
        mut limits: Limits,
        locks: &[ast::LockClause],
    ) -> Result<Bound> {
        self.name_windows(&select.named_window)?;
        let mut items = self.items(&select.projection, select.from.is_empty())?;
        if let Some(condition) = &select.selection {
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
            order.iter().map(|key| &key.expr),
            &mut items,
            shown_count,
        )?;
        let distinct_places = match &select.distinct {
            Some(Distinct::On(keys)) => {
                self.key_places("DISTINCT ON", keys, &mut items, shown_count)?
            }
            _ => Vec::new(),
        };
        let is_distinct = select.distinct == Some(Distinct::Distinct);
        if !locks.is_empty() {
            self.check_rows_are_lockable(select)?;
        }
        let is_kept = if select.distinct.is_none() {
            self.limit_in_window(&mut limits)?
        } else {
            None
        };
        let GroupByExpr::Expressions(group_by, _) = &select.group_by else {
            bail!(SYNTAX_ERROR, "syntax error at or near \"ALL\"");
        };

        if !group_by.is_empty()
            || having.is_some()
            || !self.scope().aggregates.is_empty()
            || !self.scope().groupings.is_empty()
        {
            let keys = self.grouping(group_by, &items[..shown_count])?;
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
        let feature = if has_distinct_clause(select) {
            "DISTINCT"
        } else if matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if !keys.is_empty())
        {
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

    fn name_windows(&mut self, definitions: &[ast::NamedWindowDefinition]) -> Result<()> {
        for ast::NamedWindowDefinition(name, definition) in definitions {
            if self
                .scope()
                .named_windows
                .iter()
                .any(|(earlier, _)| *earlier == identifier(name))
            {
                bail!(
                    WINDOWING_ERROR,
                    "window \"{}\" is already defined",
                    identifier(name)
                );
            }
            let spec = self.complete_window(&match definition {
                NamedWindowExpr::NamedWindow(other) => WindowType::NamedWindow(other.clone()),
                NamedWindowExpr::WindowSpec(spec) => WindowType::WindowSpec(spec.clone()),
            })?;
            self.scope().named_windows.push((identifier(name), spec));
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
                SelectItem::UnnamedExpr(ast::Expr::CompoundFieldAccess { root, access_chain })
                    if let [path @ .., ast::AccessExpr::Dot(ast::Expr::Identifier(last))] =
                        &access_chain[..]
                        && last.value == ALL_FIELDS =>
                {
                    let row = self.access(root, path)?;
                    let Some(fields) = self.fields_of(&row) else {
                        bail!(
                            WRONG_OBJECT_TYPE,
                            "type {} is not composite",
                            row.type_name()
                        )
                    };
                    items.extend(fields);
                }
                SelectItem::UnnamedExpr(expr) => {
                    let value = self.expr(expr)?;
                    items.push((label(expr), value));
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    items.push((identifier(alias), self.expr(expr)?))
                }
                SelectItem::Wildcard(_) if has_no_tables => {
                    bail!(
                        SYNTAX_ERROR,
                        "SELECT * with no tables specified is not valid"
                    )
                }
                SelectItem::Wildcard(_) => items.extend(all(&self.scope().namespace.columns)),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    _,
                ) => {
                    items.extend(
                        self.all_columns(&name_parts(name).pop().unwrap_or_default())?
                            .0,
                    );
                }
                other => {
                    return Err(Error::unsupported(format_args!(
                        "\"{other}\" in a select list"
                    )));
                }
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
