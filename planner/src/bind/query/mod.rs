//! Binds queries: `WITH`, the body, and the order and limit around it.

mod from;
mod grouping;
mod select;
mod set_operation;
mod values;
mod with;

use datafusion::logical_expr::SortExpr;
use datafusion::scalar::ScalarValue;
pub(super) use from::{Sources, named};
use sqlparser::ast::{self, LimitClause, OrderByKind, SetExpr};
pub(super) use values::is_default;
pub(super) use with::Cte;

use super::expr::Typed;
use super::scope::{Namespace, Scope};
use super::{Binder, Bound};
use crate::error::{Error, Result, SqlState};
use crate::plan::build;
use crate::plan::expr::{evaluate, visit};
use crate::types::SqlType;

/// The rows to skip, and to fetch.
type Limits = (i64, Option<i64>);

/// NULL sorts as the greatest value, unless the key says otherwise.
pub(super) fn sort_key(value: Typed, key: &ast::OrderByExpr) -> SortExpr {
    let is_ascending = key.options.asc.unwrap_or(true);
    value.key().sort(is_ascending, key.options.nulls_first.unwrap_or(!is_ascending))
}

pub(crate) fn order_keys(query: &ast::Query) -> &[ast::OrderByExpr] {
    match query.order_by.as_ref().map(|order| &order.kind) {
        Some(OrderByKind::Expressions(keys)) => keys,
        _ => &[],
    }
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Bound> {
        if query.locks.iter().any(|lock| lock.nonblock == Some(ast::NonBlock::SkipLocked)) {
            return Err(Error::unsupported("SKIP LOCKED"));
        }
        let (outer_cte_count, was_locking) = (self.ctes.len(), self.reads.is_locking);
        let bound = self.nested(|binder| {
            binder.with(query.with.as_ref(), |name| with::reference_count(query, name))?;
            binder.reads.is_locking |= !query.locks.is_empty();
            let (skip, fetch) = binder.limits(query)?;
            let Bound { plan, columns } = match (&*query.body, order_keys(query)) {
                (SetExpr::Select(select), keys) => return binder.select(select, keys, (skip, fetch)),
                (body, []) => binder.body(body)?,
                (body, keys) => {
                    let bound = binder.body(body)?;
                    binder.order_result(bound, keys)?
                }
            };
            Ok(Bound { plan: build::limit(plan, skip, fetch), columns })
        });
        self.ctes.truncate(outer_cte_count);
        self.reads.is_locking = was_locking;
        bound
    }

    #[recursive::recursive]
    fn body(&mut self, body: &SetExpr) -> Result<Bound> {
        match body {
            SetExpr::Select(select) => self.select(select, &[], (0, None)),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { .. } => self.nested(|binder| binder.set_operation(body)),
            SetExpr::Values(values) => self.values(values),
            SetExpr::Table(_) => Err(Error::unsupported("TABLE within a query")),
            _ => Err(Error::unsupported("changing data within a query")),
        }
    }

    /// Sorts the result of a set operation or `VALUES`, which has only its own columns to offer.
    fn order_result(&mut self, Bound { plan, columns }: Bound, keys: &[ast::OrderByExpr]) -> Result<Bound> {
        let items: Vec<_> = columns.iter().map(|column| (column.name.clone(), column.typed())).collect();
        let scope = Scope::bare(Namespace { relations: Vec::new(), columns: columns.clone() }, "ORDER BY");
        self.within(scope, |binder| {
            let keys: Vec<_> = keys
                .iter()
                .map(|key| Ok(sort_key(binder.item_or_expr("ORDER BY", &key.expr, &items)?, key)))
                .collect::<Result<_>>()?;
            let plan = binder.supply(plan, keys.iter().map(|key| &key.expr))?;
            Ok(Bound { plan: build::sort(plan, keys), columns })
        })
    }

    fn limits(&mut self, query: &ast::Query) -> Result<Limits> {
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { .. }) => {
                return Err(SqlState::SYNTAX_ERROR.error("LIMIT #,# syntax is not supported"));
            }
        };
        let fetch = match &query.fetch {
            Some(fetch) if fetch.with_ties || fetch.percent => {
                return Err(Error::unsupported("FETCH with TIES or PERCENT"));
            }
            Some(ast::Fetch { quantity: None, .. }) => Some(1),
            other => self.row_count(
                "LIMIT",
                other.as_ref().and_then(|fetch| fetch.quantity.as_ref()).or(limit),
                SqlState::INVALID_ROW_COUNT_IN_LIMIT,
            )?,
        };
        Ok((self.row_count("OFFSET", offset, SqlState::INVALID_ROW_COUNT_IN_OFFSET)?.unwrap_or(0), fetch))
    }

    fn row_count(
        &mut self,
        clause: &'static str,
        count: Option<&ast::Expr>,
        if_negative: SqlState,
    ) -> Result<Option<i64>> {
        let Some(count) = count else { return Ok(None) };
        let count = self.within(Scope::bare(Namespace::default(), clause), |binder| binder.expr(count))?;
        let count = self.argument_of(clause, count, SqlType::BigInt)?;
        let mut is_constant = !count.contains_outer() && !count.any_column_refs();
        visit(&count, |part| is_constant &= crate::plan::expr::step_of(part).is_none());
        if !is_constant {
            return Err(Error::unsupported(format_args!("a subquery or column in {clause}")));
        }
        match evaluate(&count)? {
            ScalarValue::Int64(Some(..0)) => Err(if_negative.error(format!("{clause} must not be negative"))),
            ScalarValue::Int64(count) => Ok(count),
            other => Err(Error::bug(format_args!("{clause} is {other:?}"))),
        }
    }
}
