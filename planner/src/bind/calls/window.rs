//! Binds functions over a window. DataFusion's serve where they can, and one of ours serves for
//! any frame.

use std::sync::Arc;

use covey_exec::functions::declaration::SortDirection;
use covey_exec::functions::frame::{Computation, Navigation, OverFrame};
use covey_sql::ast::{self, Over};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType::{BigInt, Double, Integer};
use covey_sql::types::{SqlType, without_modifier};
use datafusion::functions_window::{cume_dist, lead_lag, rank, row_number};
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{Expr, WindowFrame, WindowFunctionDefinition, WindowUDF, cast};

use super::aggregate::{self, Rows, Usage};
use super::frame::Window;
use super::no_such_call;
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::plan::expr::column;

/// Errors give this name to the parts of a call over a window.
const DEFINITION: &str = "window definitions";

/// The names of the window functions that are not aggregates.
pub(super) const FUNCTIONS: [&str; 11] = [
    "row_number",
    "rank",
    "dense_rank",
    "percent_rank",
    "cume_dist",
    "ntile",
    "lag",
    "lead",
    "first_value",
    "last_value",
    "nth_value",
];

pub(super) fn is_window_function(name: &str) -> bool {
    FUNCTIONS.contains(&name)
}

/// A call of a window function that is not an aggregate, with its arguments cast.
struct Resolved {
    implementation: Implementation,
    args: Vec<Expr>,
    result_type: SqlType,
}

enum Implementation {
    /// One of DataFusion's functions, none of which looks at the frame.
    DataFusion(Arc<WindowUDF>),
    Navigation(Navigation),
}

impl Resolved {
    fn datafusion(function: Arc<WindowUDF>, args: Vec<Expr>, result_type: SqlType) -> Self {
        Self {
            implementation: Implementation::DataFusion(function),
            args,
            result_type,
        }
    }

    fn ranking(function: Arc<WindowUDF>, result_type: SqlType) -> Self {
        Self::datafusion(function, Vec::new(), result_type)
    }

    /// Calls `lag` or `lead` for the row just before or after.
    fn adjacent(function: Arc<WindowUDF>, value: &Typed) -> Self {
        let result_type = without_modifier(value.sql_type);
        Self::datafusion(function, vec![value.expr.clone()], result_type)
    }

    fn navigation(name: &str, args: Vec<Expr>, value_type: SqlType) -> Result<Self> {
        let navigation = Navigation::named(name)
            .ok_or_else(|| Error::bug(format_args!("no window function is {name}")))?;
        Ok(Self {
            implementation: Implementation::Navigation(navigation),
            args,
            result_type: without_modifier(value_type),
        })
    }
}

/// Gives the frame over which DataFusion may compute a part of an aggregate, if it can be trusted
/// to. It takes rows out of a running state, which is inexact for floats.
fn datafusion_frame(function: &str, result: SqlType, window: &Window) -> Option<WindowFrame> {
    let is_of_floats = result == Double || matches!(function, "float_moments" | "pair_moments");
    let is_trusted = if is_of_floats {
        window.frame.is_unbounded()
    } else {
        matches!(
            function,
            "count" | "sum" | "sum_numeric" | "sum_variable" | "exact_moments" | "min" | "max"
        )
    };
    if is_trusted {
        window.frame.to_datafusion()
    } else {
        None
    }
}

impl Binder<'_> {
    pub(super) fn window_call(
        &mut self,
        name: &str,
        call: &ast::Call,
        over: &Over,
    ) -> Result<Typed> {
        if let Some(clause) = self.scope().no_windows_in {
            bail!(
                WINDOWING_ERROR,
                "window functions are not allowed in {clause}"
            );
        }
        aggregate::check_count_has_star(name, call)?;
        if call.is_distinct || !call.order_by.is_empty() {
            return Err(Error::unsupported(
                "DISTINCT or ORDER BY in a window function's arguments",
            ));
        }
        let (window, rows) = self.without_windows(DEFINITION, |binder| {
            let condition = binder.filter_of(call)?;
            let window = binder.window(over)?;
            let rows = Rows {
                args: binder.arguments(&call.args)?,
                condition,
                ..Rows::default()
            };
            Ok((window, rows))
        })?;
        if aggregate::is_aggregate(name) {
            return self.build_aggregate(name, rows, Usage::OverWindow, |binder, part, result| {
                binder.add_window_aggregate(name, part, &window, result)
            });
        }
        if !is_window_function(name) {
            // If there is no such function at all, that is the error.
            self.call(name, rows.args)?;
            bail!(
                WRONG_OBJECT_TYPE,
                "OVER specified, but {name} is not a window function nor an aggregate function"
            );
        }
        if rows.condition.is_some() {
            return Err(Error::unsupported(
                "FILTER on a window function that is not an aggregate",
            ));
        }
        self.window_function(name, rows.args, &window)
    }

    pub(in crate::bind) fn row_number_over(&mut self, over: &Over) -> Result<Expr> {
        let window = self.without_windows(DEFINITION, |binder| binder.window(over))?;
        let call = Resolved::ranking(row_number::row_number_udwf(), BigInt);
        Ok(self.add_window_function("row_number", call, &window))
    }

    fn window_function(&mut self, name: &str, args: Vec<Typed>, window: &Window) -> Result<Typed> {
        let args: Vec<_> = args
            .into_iter()
            .map(|arg| self.evaluated_once(arg))
            .collect();
        let call = self.resolve_window_function(name, &args)?;
        // `ntile` is computed as a bigint, but is an integer in SQL.
        let sql_type = if name == "ntile" {
            Integer
        } else {
            call.result_type
        };
        let value = self.add_window_function(name, call, window);
        Ok(Typed::new(cast(value, sql_type.arrow()), sql_type))
    }

    fn resolve_window_function(&mut self, name: &str, args: &[Typed]) -> Result<Resolved> {
        Ok(match (name, args) {
            ("row_number", []) => Resolved::ranking(row_number::row_number_udwf(), BigInt),
            ("rank", []) => Resolved::ranking(rank::rank_udwf(), BigInt),
            ("dense_rank", []) => Resolved::ranking(rank::dense_rank_udwf(), BigInt),
            ("percent_rank", []) => Resolved::ranking(rank::percent_rank_udwf(), Double),
            ("cume_dist", []) => Resolved::ranking(cume_dist::cume_dist_udwf(), Double),
            ("ntile", [tile_count]) => Resolved {
                implementation: Implementation::Navigation(Navigation::Ntile),
                args: vec![self.count_argument(name, tile_count)?],
                result_type: BigInt,
            },
            ("first_value" | "last_value", [value]) => {
                Resolved::navigation(name, vec![value.expr.clone()], value.sql_type)?
            }
            ("nth_value", [value, position]) => {
                let position = self.count_argument(name, position)?;
                Resolved::navigation(name, vec![value.expr.clone(), position], value.sql_type)?
            }
            ("lag", [value]) => Resolved::adjacent(lead_lag::lag_udwf(), value),
            ("lead", [value]) => Resolved::adjacent(lead_lag::lead_udwf(), value),
            ("lag" | "lead", [value, offset]) => {
                let offset = self.count_argument(name, offset)?;
                let (mut args, sql_type) = self.unify(name, vec![value.clone()])?;
                args.push(offset);
                args.push(Typed::null(sql_type).expr);
                Resolved::navigation(name, args, sql_type)?
            }
            ("lag" | "lead", [value, offset, default]) => {
                let offset = self.count_argument(name, offset)?;
                let (mut args, sql_type) =
                    self.unify(name, vec![value.clone(), default.clone()])?;
                args.insert(1, offset);
                Resolved::navigation(name, args, sql_type)?
            }
            _ => return Err(no_such_call(name, args)),
        })
    }

    /// Casts an argument that is an integer in SQL to the bigint that the kernels take.
    fn count_argument(&mut self, function: &str, arg: &Typed) -> Result<Expr> {
        let count = self.cast_argument(function, arg.clone(), &[Integer])?;
        Ok(count.widen(BigInt).expr)
    }

    fn add_window_function(&mut self, name: &str, call: Resolved, window: &Window) -> Expr {
        let result = call.result_type;
        match call.implementation {
            Implementation::DataFusion(function) => {
                let frame = WindowFrame::new(Some(true));
                self.add_window(name, function.into(), call.args, window, frame, result)
            }
            Implementation::Navigation(navigation) => {
                let computation = Computation::Navigation(navigation);
                self.add_over_frame(computation, call.args, window, result)
            }
        }
    }

    /// Adds one part of the aggregate that has this name.
    fn add_window_aggregate(
        &mut self,
        name: &str,
        part: AggregateFunction,
        window: &Window,
        result: SqlType,
    ) -> Expr {
        let args = part.params.args;
        match datafusion_frame(part.func.name(), result, window) {
            Some(frame) => self.add_window(name, part.func.into(), args, window, frame, result),
            None => {
                let computation = Computation::Aggregate(part.func.name().into());
                self.add_over_frame(computation, args, window, result)
            }
        }
    }

    /// Adds a call of our own window function, which finds each row's frame by itself.
    fn add_over_frame(
        &mut self,
        computation: Computation,
        mut args: Vec<Expr>,
        window: &Window,
        result: SqlType,
    ) -> Expr {
        let order = window.order_by.iter().map(|key| SortDirection {
            is_ascending: key.asc,
            has_nulls_first: key.nulls_first,
        });
        let call = OverFrame {
            computation,
            arg_count: args.len(),
            result_type: result,
            order: order.collect(),
            bounds: [window.frame.start, window.frame.end],
            exclusion: window.frame.exclusion,
        };
        args.extend(window.order_by.iter().map(|key| key.expr.clone()));
        args.extend(window.frame.limits.iter().cloned());
        let function = call.into_udf();
        let name = function.name().to_owned();
        let frame = WindowFrame::new(None);
        self.add_window(&name, function.into(), args, window, frame, result)
    }

    /// Adds a call to the query, unless it has an equal one, and gives the column for its value.
    fn add_window(
        &mut self,
        name: &str,
        function: WindowFunctionDefinition,
        args: Vec<Expr>,
        window: &Window,
        frame: WindowFrame,
        result: SqlType,
    ) -> Expr {
        let mut call = WindowFunction::new(function, args);
        call.params.partition_by = window.partition_by.clone();
        call.params.order_by = window.order_by.clone();
        call.params.window_frame = frame;
        let call = Expr::from(call);
        for (earlier, id) in &self.scope().windows {
            if *earlier == call {
                return column(id);
            }
        }
        let id = self.new_column(name, result).id;
        self.scope().windows.push((call, id.clone()));
        column(id)
    }
}
