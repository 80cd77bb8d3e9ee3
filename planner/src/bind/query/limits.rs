//! `LIMIT`, `OFFSET` and `FETCH`.

use arrow::datatypes::DataType;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, WindowFrame, cast, lit};
use sqlparser::ast::{self, LimitClause};

use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::scope::{Namespace, Scope};
use crate::error::{Error, Result, SqlState, bail};
use crate::functions::misc::fail;
use crate::plan::build;
use crate::plan::expr::{case, coalesce, column, evaluate, step_of, visit};
use crate::types::SqlType;

pub(super) struct Limits {
    skip: Expr,
    /// NULL for all rows.
    fetch: Expr,
    has_ties: bool,
}

impl Limits {
    pub(super) fn none() -> Self {
        Self { skip: lit(0_i64), fetch: Typed::null(SqlType::BigInt).expr, has_ties: false }
    }
}

impl Binder<'_> {
    pub(super) fn limits(&mut self, query: &ast::Query) -> Result<Limits> {
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { .. }) => bail!(SYNTAX_ERROR, "LIMIT #,# syntax is not supported"),
        };
        let mut limits =
            Limits { has_ties: query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties), ..Limits::none() };
        match query.fetch.as_ref().map_or(limit, |fetch| fetch.quantity.as_ref()) {
            _ if query.fetch.as_ref().is_some_and(|fetch| fetch.percent) => {
                bail!(SYNTAX_ERROR, "syntax error at or near \"PERCENT\"")
            }
            Some(count) => {
                limits.fetch = self.row_count("LIMIT", count, SqlState::INVALID_ROW_COUNT_IN_LIMIT, limits.fetch)?
            }
            None if query.fetch.is_some() => limits.fetch = lit(1_i64),
            None => {}
        }
        if let Some(count) = offset {
            limits.skip = self.row_count("OFFSET", count, SqlState::INVALID_ROW_COUNT_IN_OFFSET, limits.skip)?;
        }
        Ok(limits)
    }

    fn row_count(
        &mut self,
        clause: &'static str,
        count: &ast::Expr,
        if_negative: SqlState,
        if_null: Expr,
    ) -> Result<Expr> {
        let count = self.within(Scope::bare(Namespace::default(), clause), |binder| binder.expr(count))?;
        let count = self.argument_of(clause, count, SqlType::BigInt)?;
        if count.any_column_refs() {
            return Err(Error::unsupported(format_args!("a subquery in {clause} that reads an outer row")));
        }
        let mut is_constant = !count.contains_outer();
        visit(&count, |part| is_constant &= step_of(part).is_none());
        let count = if is_constant { lit(self.value_now(&count, SqlType::BigInt)?) } else { count };
        let refusal = fail(&if_negative.error(format!("{clause} must not be negative")), SqlType::BigInt);
        let checked = case(vec![(count.clone().lt(lit(0_i64)), refusal)], coalesce(count, if_null));
        Ok(if is_constant { lit(evaluate(&checked)?) } else { checked })
    }

    pub(super) fn sort_and_limit(
        &mut self,
        mut plan: LogicalPlan,
        keys: Vec<SortExpr>,
        mut limits: Limits,
    ) -> Result<LogicalPlan> {
        if limits.has_ties && keys.is_empty() {
            bail!(SYNTAX_ERROR, "WITH TIES cannot be specified without ORDER BY clause");
        } else if limits.has_ties && limits.fetch != lit(0_i64) {
            let (mut call, rank) = (WindowFunction::new(rank_udwf(), Vec::new()), self.names.fresh("rank"));
            (call.params.order_by, call.params.window_frame) = (keys.clone(), WindowFrame::new(Some(true)));
            let fetch = std::mem::replace(&mut limits.fetch, Limits::none().fetch);
            let is_kept = (cast(column(&rank), DataType::Int64) - limits.skip.clone()).lt_eq(fetch);
            plan = build::filter(build::window(plan, Expr::from(call).alias(rank))?, vec![is_kept])?;
        }
        Ok(build::limit_by(build::sort(plan, keys), limits.skip, limits.fetch))
    }
}
