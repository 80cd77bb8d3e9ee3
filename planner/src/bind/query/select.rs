//! One `SELECT`. All its expressions are bound over the `FROM` clause first, and then the plan is
//! built in SQL's order: filter, group, windows, series, select list, distinct, sort.

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, lit};
use itertools::Itertools;
use sqlparser::ast::{
    self, Distinct, GroupByExpr, NamedWindowExpr, SelectItem, SelectItemQualifiedWildcardKind, WindowType,
};

use super::from::Sources;
use super::{Limits, sort_key};
use crate::bind::expr::{Typed, label, unparenthesized};
use crate::bind::scope::{Output, Scope};
use crate::bind::{Binder, Bound};
use crate::error::{Error, Result, bail};
use crate::functions::has_effect;
use crate::plan::build;
use crate::plan::expr::{column, columns_in, row_number};
use crate::sql::{ALL_FIELDS, identifier, name_parts};

const MAX_RESULT_COLUMNS: usize = 1664;

/// An entry of the select list, with its name.
pub(in crate::bind) type Item = (String, Typed);

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, order: &[ast::OrderByExpr], limits: Limits) -> Result<Bound> {
        if select.into.is_some() {
            bail!(SYNTAX_ERROR, "SELECT ... INTO is not allowed here");
        }
        let has_foreign_clause =
            select.top.is_some() || select.qualify.is_some() || select.prewhere.is_some() || select.exclude.is_some();
        if has_foreign_clause
            || select.sort_by.len()
                + select.cluster_by.len()
                + select.distribute_by.len()
                + select.lateral_views.len()
                + select.connect_by.len()
                > 0
        {
            bail!(SYNTAX_ERROR, "syntax error: the query has a clause that PostgreSQL does not");
        }
        let Sources { plan, namespace } = self.from(&select.from)?;
        self.within(Scope::new(namespace, plan.schema().clone()), |binder| {
            binder.select_over(plan, select, order, limits)
        })
    }

    fn select_over(
        &mut self,
        mut plan: LogicalPlan,
        select: &ast::Select,
        order: &[ast::OrderByExpr],
        mut limits: Limits,
    ) -> Result<Bound> {
        self.name_windows(&select.named_window)?;
        let mut items = self.items(&select.projection, select.from.is_empty())?;
        if let Some(condition) = &select.selection {
            let condition = self.in_clause("WHERE", |binder| binder.condition("WHERE", condition))?;
            plan = self.apply_condition(plan, condition)?;
        }
        let mut having = select
            .having
            .as_ref()
            .map(|having| self.without_windows("HAVING", |binder| binder.condition("HAVING", having)))
            .transpose()?;
        let mut sort_values: Vec<_> =
            order.iter().map(|key| self.item_or_expr("ORDER BY", &key.expr, &items)).collect::<Result<_>>()?;
        let mut distinct_on: Vec<_> = match &select.distinct {
            Some(Distinct::On(keys)) => {
                keys.iter().map(|key| self.item_or_expr("DISTINCT ON", key, &items)).collect::<Result<_>>()?
            }
            _ => Vec::new(),
        };
        let is_kept = if select.distinct.is_none() { self.limit_in_window(&mut limits)? } else { None };
        let GroupByExpr::Expressions(group_by, _) = &select.group_by else {
            bail!(SYNTAX_ERROR, "syntax error at or near \"ALL\"");
        };

        if !group_by.is_empty()
            || having.is_some()
            || !self.scope().aggregates.is_empty()
            || !self.scope().groupings.is_empty()
        {
            let keys = self.grouping(group_by, &items)?;
            let values = items.iter_mut().map(|(_, value)| value).chain(&mut sort_values).chain(&mut distinct_on);
            plan = self.group(plan, keys, values.map(|value| &mut value.expr).chain(&mut having).collect())?;
        }
        if let Some(having) = having {
            plan = self.apply_condition(plan, having)?;
        }
        for (call, id) in std::mem::take(&mut self.scope().windows) {
            plan = build::window(self.supply(plan, [&call])?, call.alias(id))?;
        }
        let calls = std::mem::take(&mut self.scope().sets);
        plan = self.expand(build::filter(plan, Vec::from_iter(is_kept))?, calls, None)?;

        // Keys that are not in the select list ride along as further columns.
        let shown_count = items.len();
        let mut place_of = |value: Typed| {
            items.iter().position(|(_, item)| item.expr == value.expr).unwrap_or_else(|| {
                items.push(("key".into(), value));
                items.len() - 1
            })
        };
        let sort_places: Vec<_> = sort_values.into_iter().map(&mut place_of).collect();
        let distinct_places: Vec<_> = distinct_on.into_iter().map(place_of).collect();
        let (mut exprs, mut columns) = self.name_all(items);
        // Like PostgreSQL, draw numbers in the order of the result, and only for the rows that it keeps.
        let mut late = Vec::new();
        if select.distinct.is_none() {
            let mut places = 0..;
            let is_late = |expr: &mut Expr| {
                let is_key = places.next().is_some_and(|place| sort_places.contains(&place));
                !is_key && has_effect(expr)
            };
            late = exprs.extract_if(.., is_late).collect();
            exprs.extend(late.iter().flat_map(columns_in).unique().map(column));
        }
        plan = build::project(self.supply(plan, &exprs)?, exprs)?;

        if select.distinct == Some(Distinct::Distinct) {
            if columns.len() > shown_count {
                bail!(INVALID_COLUMN_REFERENCE, "for SELECT DISTINCT, ORDER BY expressions must appear in select list");
            }
            plan = self.group_by_columns(plan, &columns, Vec::new())?;
        }
        let sort_keys: Vec<_> =
            sort_places.iter().zip(order).map(|(&place, key)| sort_key(columns[place].typed(), key)).collect();
        if !distinct_places.is_empty() {
            let leading = sort_places.iter().take_while(|place| distinct_places.contains(place)).unique().count();
            if leading < sort_places.iter().unique().count().min(distinct_places.iter().unique().count()) {
                bail!(
                    INVALID_COLUMN_REFERENCE,
                    "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
                );
            }
            plan = self.first_of_each(plan, distinct_places.iter().map(|&place| &columns[place]), sort_keys.clone())?;
        }
        columns.truncate(shown_count);
        Ok(Bound { plan: build::extend(self.sort_and_limit(plan, sort_keys, limits)?, late)?, columns })
    }

    fn first_of_each<'c>(
        &mut self,
        plan: LogicalPlan,
        keys: impl Iterator<Item = &'c Output>,
        order: Vec<SortExpr>,
    ) -> Result<LogicalPlan> {
        let rank = self.names.fresh("row_number");
        let ranked = build::window(plan, row_number(keys.map(|key| key.typed().key()).collect(), order).alias(&rank))?;
        build::filter(ranked, vec![column(rank).eq(lit(1_u64))])
    }

    fn name_windows(&mut self, definitions: &[ast::NamedWindowDefinition]) -> Result<()> {
        for ast::NamedWindowDefinition(name, definition) in definitions {
            let spec = self.complete_window(&match definition {
                NamedWindowExpr::NamedWindow(other) => WindowType::NamedWindow(other.clone()),
                NamedWindowExpr::WindowSpec(spec) => WindowType::WindowSpec(spec.clone()),
            })?;
            self.scope().named_windows.push((identifier(name), spec));
        }
        Ok(())
    }

    pub(in crate::bind) fn items(&mut self, list: &[SelectItem], has_no_tables: bool) -> Result<Vec<Item>> {
        let all =
            |columns: &[Output]| columns.iter().map(|column| (column.name.clone(), column.typed())).collect::<Vec<_>>();
        let mut items = Vec::new();
        for item in list {
            match item {
                SelectItem::UnnamedExpr(ast::Expr::CompoundFieldAccess { root, access_chain })
                    if let [path @ .., ast::AccessExpr::Dot(ast::Expr::Identifier(last))] = &access_chain[..]
                        && last.value == ALL_FIELDS =>
                {
                    let row = self.access(root, path)?;
                    let Some(fields) = self.fields_of(&row) else {
                        bail!(WRONG_OBJECT_TYPE, "type {} is not composite", row.type_name())
                    };
                    items.extend(fields);
                }
                SelectItem::UnnamedExpr(expr) => {
                    let value = self.expr(expr)?;
                    items.push((label(expr), value));
                }
                SelectItem::ExprWithAlias { expr, alias } => items.push((identifier(alias), self.expr(expr)?)),
                SelectItem::Wildcard(_) if has_no_tables => {
                    bail!(SYNTAX_ERROR, "SELECT * with no tables specified is not valid")
                }
                SelectItem::Wildcard(_) => items.extend(all(&self.scope().namespace.columns)),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                    items.extend(self.all_columns(&name_parts(name).pop().unwrap_or_default())?.0);
                }
                other => return Err(Error::unsupported(format_args!("\"{other}\" in a select list"))),
            }
            if items.len() > MAX_RESULT_COLUMNS {
                bail!(TOO_MANY_COLUMNS, "target lists can have at most {MAX_RESULT_COLUMNS} entries");
            }
        }
        items.iter().for_each(|(_, value)| self.note_use(&value.expr));
        Ok(items)
    }

    /// A key of `ORDER BY` and the like: an item's position or name, or else an expression.
    pub(super) fn item_or_expr(&mut self, clause: &str, key: &ast::Expr, items: &[Item]) -> Result<Typed> {
        // Signs are part of a number.
        let (mut bare, mut sign) = (unparenthesized(key), 1);
        while let ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } = bare {
            (bare, sign) = (unparenthesized(expr), -sign);
        }
        let is_number = matches!(bare, ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(..), .. }));
        match if is_number { bare } else { unparenthesized(key) } {
            ast::Expr::Value(ast::ValueWithSpan { value, .. })
                if !matches!(value, ast::Value::Placeholder(_) | ast::Value::Boolean(_)) =>
            {
                let Ok(position) = value.to_string().parse::<i32>().map(|number| number * sign) else {
                    bail!(SYNTAX_ERROR, "non-integer constant in {clause}")
                };
                match usize::try_from(position - 1).ok().and_then(|place| items.get(place)) {
                    Some((_, item)) => Ok(item.clone()),
                    None => bail!(INVALID_COLUMN_REFERENCE, "{clause} position {position} is not in select list"),
                }
            }
            ast::Expr::Identifier(name) => {
                let name = identifier(name);
                let mut named = items.iter().filter(|(own, _)| *own == name).map(|(_, item)| item);
                match named.next() {
                    Some(first) if named.any(|other| other.expr != first.expr) => {
                        bail!(AMBIGUOUS_COLUMN, "{clause} \"{name}\" is ambiguous")
                    }
                    Some(first) => Ok(first.clone()),
                    None => self.expr(key),
                }
            }
            _ => self.expr(key),
        }
    }
}

/// Rewrites an expression in place.
pub(super) fn rewrite(expr: &mut Expr, with: impl FnOnce(Expr) -> Result<Expr>) -> Result<()> {
    *expr = with(std::mem::take(expr))?;
    Ok(())
}
