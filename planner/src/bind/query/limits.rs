//! `LIMIT`, `OFFSET` and `FETCH`.

use arrow::datatypes::DataType;
use covey_exec::functions::misc::fail;
use covey_sql::ast;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::SqlType;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, WindowFrame, cast, lit};

use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::scope::{Namespace, Scope};
use crate::plan::build;
use crate::plan::expr::{case, coalesce, column, evaluate, step_of, visit};

pub(super) struct Limits {
    skip: Expr,
    /// NULL for all rows.
    fetch: Expr,
    has_ties: bool,
    /// The limit is for each partition of this window.
    over: Option<ast::Over>,
}

impl Limits {
    pub(super) fn none() -> Self {
        Self {
            skip: lit(0_i64),
            fetch: Typed::null(SqlType::BigInt).expr,
            has_ties: false,
            over: None,
        }
    }
}

impl Binder<'_> {
    pub(super) fn limits(&mut self, query: &ast::Query) -> Result<Limits> {
        let mut limits = Limits::none();
        if let Some(limit) = &query.limit {
            if limit.has_ties && limit.count == ast::Expr::Null {
                bail!(
                    INVALID_ROW_COUNT_IN_LIMIT,
                    "row count cannot be null in FETCH FIRST ... WITH TIES clause"
                );
            }
            limits.has_ties = limit.has_ties;
            limits.over.clone_from(&limit.over);
            limits.fetch = self.row_count(
                "LIMIT",
                &limit.count,
                SqlState::INVALID_ROW_COUNT_IN_LIMIT,
                limits.fetch,
            )?;
        }
        if let Some(count) = &query.offset {
            limits.skip = self.row_count(
                "OFFSET",
                count,
                SqlState::INVALID_ROW_COUNT_IN_OFFSET,
                limits.skip,
            )?;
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
        let count = self.within(Scope::bare(Namespace::default(), clause), |binder| {
            binder.expr(count)
        })?;
        let count = self.argument_of(clause, count, SqlType::BigInt)?;
        if count.any_column_refs() {
            return Err(Error::unsupported(format_args!(
                "a subquery in {clause} that reads an outer row"
            )));
        }
        let mut is_constant = !count.contains_outer();
        visit(&count, |part| is_constant &= step_of(part).is_none());
        let count = if is_constant {
            lit(self.value_now(&count, SqlType::BigInt)?)
        } else {
            count
        };
        let refusal = fail(
            &if_negative.error(format!("{clause} must not be negative")),
            SqlType::BigInt,
        );
        let checked = case(
            vec![(count.clone().lt(lit(0_i64)), refusal)],
            coalesce(count, if_null),
        );
        Ok(if is_constant {
            lit(evaluate(&checked)?)
        } else {
            checked
        })
    }

    /// For `LIMIT n OVER (…)`, numbers the rows in that window, and gives the test of the number.
    pub(super) fn limit_in_window(&mut self, limits: &mut Limits) -> Result<Option<Expr>> {
        let Some(over) = limits.over.take() else {
            return Ok(None);
        };
        let number = self.row_number_over(&over)?;
        Ok(Some(cast(number, DataType::Int64).lt_eq(
            std::mem::replace(&mut limits.fetch, Limits::none().fetch),
        )))
    }

    pub(super) fn sort_and_limit(
        &mut self,
        mut plan: LogicalPlan,
        mut keys: Vec<SortExpr>,
        tie_breakers: Vec<SortExpr>,
        mut limits: Limits,
    ) -> Result<LogicalPlan> {
        if limits.over.is_some() {
            return Err(Error::unsupported(
                "LIMIT … OVER on anything but a plain SELECT",
            ));
        } else if limits.has_ties && limits.fetch != lit(0_i64) {
            let (mut call, rank) = (
                WindowFunction::new(rank_udwf(), Vec::new()),
                self.names.fresh("rank"),
            );
            (call.params.order_by, call.params.window_frame) =
                (keys.clone(), WindowFrame::new(Some(true)));
            let fetch = std::mem::replace(&mut limits.fetch, Limits::none().fetch);
            let is_kept = (cast(column(&rank), DataType::Int64) - limits.skip.clone()).lt_eq(fetch);
            plan = build::filter(
                build::window(plan, Expr::from(call).alias(rank))?,
                vec![is_kept],
            )?;
        }
        if !keys.is_empty() {
            keys.extend(tie_breakers);
        }
        Ok(build::limit_by(
            build::sort(plan, keys),
            limits.skip,
            limits.fetch,
        ))
    }
}
