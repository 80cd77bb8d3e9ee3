//! Binds and applies `LIMIT`, `OFFSET` and `FETCH`.

use arrow::datatypes::DataType;
use covey_exec::functions::fail;
use covey_sql::ast;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::SqlType;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, WindowFrame, cast, lit};

use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::plan::build;
use crate::plan::expr::{any_part, case, coalesce, column, evaluate, step_of};

/// How many rows a query skips, and how many it gives.
pub(super) struct Limits {
    skip: Expr,
    /// The count is NULL if all rows are wanted.
    fetch: Expr,
    has_ties: bool,
    /// The limit is for each partition of this window.
    over: Option<ast::Over>,
}

impl Limits {
    pub(super) fn none() -> Self {
        Self {
            skip: lit(0_i64),
            fetch: all_rows(),
            has_ties: false,
            over: None,
        }
    }

    /// Gives the count to a caller that will enforce it with a filter, and leaves no limit behind.
    fn take_fetch(&mut self) -> Expr {
        std::mem::replace(&mut self.fetch, all_rows())
    }
}

fn all_rows() -> Expr {
    Typed::null(SqlType::BigInt).expr
}

/// Whether a count is known while binding: it reads neither an outer row nor a subquery.
fn is_constant(count: &Expr) -> bool {
    let reads_step = any_part(count, |part| step_of(part).is_some());
    !reads_step && !count.contains_outer()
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
            let if_negative = SqlState::INVALID_ROW_COUNT_IN_LIMIT;
            limits.fetch = self.row_count("LIMIT", &limit.count, if_negative, all_rows())?;
        }
        if let Some(count) = &query.offset {
            let if_negative = SqlState::INVALID_ROW_COUNT_IN_OFFSET;
            limits.skip = self.row_count("OFFSET", count, if_negative, lit(0_i64))?;
        }
        Ok(limits)
    }

    /// Binds the count of a clause. A constant is checked at once, and any other when it is run.
    fn row_count(
        &mut self,
        clause: &'static str,
        written: &ast::Expr,
        if_negative: SqlState,
        if_null: Expr,
    ) -> Result<Expr> {
        let count = self.expr_without_row(clause, written)?;
        let count = self.argument_of(clause, count, SqlType::BigInt)?;
        if count.any_column_refs() {
            return Err(Error::unsupported(format_args!(
                "a subquery in {clause} that reads an outer row"
            )));
        }
        let error = if_negative.error(format!("{clause} must not be negative"));
        if !is_constant(&count) {
            return Ok(checked_count(count, &error, if_null));
        }
        let count = lit(self.evaluate_constant(&count, SqlType::BigInt)?);
        Ok(lit(evaluate(&checked_count(count, &error, if_null))?))
    }

    /// For `LIMIT n OVER (…)`, numbers the rows in that window, and gives the test of the number.
    pub(super) fn limit_in_window(&mut self, limits: &mut Limits) -> Result<Option<Expr>> {
        let Some(over) = limits.over.take() else {
            return Ok(None);
        };
        let number = cast(self.row_number_over(&over)?, DataType::Int64);
        Ok(Some(number.lt_eq(limits.take_fetch())))
    }

    /// `tie_breakers` order the rows whose keys are equal. `WITH TIES` does not look at them.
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
        }
        if limits.has_ties && limits.fetch != lit(0_i64) {
            plan = self.limit_by_rank(plan, &keys, &mut limits)?;
        }
        if !keys.is_empty() {
            keys.extend(tie_breakers);
        }
        let sorted = build::sort(plan, keys);
        Ok(build::limit_by(sorted, limits.skip, limits.fetch))
    }

    /// Applies `WITH TIES`. Rows that tie have one rank, so they are kept or dropped together.
    fn limit_by_rank(
        &mut self,
        plan: LogicalPlan,
        keys: &[SortExpr],
        limits: &mut Limits,
    ) -> Result<LogicalPlan> {
        let mut call = WindowFunction::new(rank_udwf(), Vec::new());
        call.params.order_by = keys.to_vec();
        call.params.window_frame = WindowFrame::new(Some(true));
        let rank = self.names.fresh("rank");
        let ranked = build::window(plan, Expr::from(call).alias(&rank))?;
        let rank_after_offset = cast(column(rank), DataType::Int64) - limits.skip.clone();
        build::filter(ranked, vec![rank_after_offset.lt_eq(limits.take_fetch())])
    }
}

fn checked_count(count: Expr, if_negative: &Error, if_null: Expr) -> Expr {
    let is_negative = count.clone().lt(lit(0_i64));
    let refusal = fail(if_negative, SqlType::BigInt);
    case(vec![(is_negative, refusal)], coalesce(count, if_null))
}
