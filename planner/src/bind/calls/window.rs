//! Functions over a window. DataFusion's serve where they can, and one of ours serves for any frame.

use covey_exec::functions::declaration::SortDirection;
use covey_exec::functions::frame::{Bound, Computation, Navigation, OverFrame};
use covey_sql::ast::{self, Over};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType::{BigInt, Double, Integer};
use covey_sql::types::{SqlType, without_modifier};
use datafusion::functions_window::{cume_dist, lead_lag, rank, row_number};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, WindowFrame, WindowFunctionDefinition, cast};

use super::frame::Window;
use super::{Rows, aggregate, no_such_call};
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::plan::expr::column;

const DEFINITION: &str = "window definitions";

pub(super) const FUNCTIONS: &str = "row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value";

pub(super) fn is_window_function(name: &str) -> bool {
    FUNCTIONS.split(' ').any(|known| known == name)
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
        let (window, args, condition) = self.without_windows(DEFINITION, |binder| {
            let condition = call
                .filter
                .as_ref()
                .map(|filter| binder.condition("FILTER", filter))
                .transpose()?;
            Ok((
                binder.window(over)?,
                binder.arguments(&call.args)?,
                condition,
            ))
        })?;
        if aggregate::is_aggregate(name) {
            return self.build_aggregate(
                name,
                Rows {
                    args,
                    condition,
                    ..Rows::default()
                },
                true,
                |binder, part, result| {
                    let function = part.func.name();
                    let is_of_floats =
                        result == Double || ["float_moments", "pair_moments"].contains(&function);
                    let is_exact = !is_of_floats
                        && ["count", "sum", "sum_numeric", "exact_moments", "min", "max"]
                            .contains(&function);
                    let is_whole = is_of_floats && window.bounds == [Bound::Unbounded; 2];
                    match window.plain_frame().filter(|_| is_exact || is_whole) {
                        Some(frame) => binder.add_window(
                            name,
                            part.func.into(),
                            part.params.args,
                            &window,
                            frame,
                            result,
                        ),
                        None => binder.add_over_frame(
                            Computation::Aggregate(part.func.name().into()),
                            part.params.args,
                            &window,
                            result,
                        ),
                    }
                },
            );
        } else if !is_window_function(name) {
            self.call(name, args)?;
            bail!(
                WRONG_OBJECT_TYPE,
                "OVER specified, but {name} is not a window function nor an aggregate function"
            );
        } else if condition.is_some() {
            return Err(Error::unsupported(
                "FILTER on a window function that is not an aggregate",
            ));
        }
        let args = args.into_iter().map(|arg| self.drawn_once(arg)).collect();
        let (value, result) = self.window_function(name, args, &window)?;
        Ok(Typed::new(cast(value, result.arrow()), result))
    }

    pub(in crate::bind) fn row_number_over(&mut self, over: &Over) -> Result<Expr> {
        let window = self.without_windows(DEFINITION, |binder| binder.window(over))?;
        Ok(self.window_function("row_number", Vec::new(), &window)?.0)
    }

    fn window_function(
        &mut self,
        name: &str,
        args: Vec<Typed>,
        window: &Window,
    ) -> Result<(Expr, SqlType)> {
        let of_value = |value: &Typed| without_modifier(value.sql_type);
        let mut count = |value: &Typed| {
            self.choose([(vec![Integer], ())].into_iter(), name, vec![value.clone()])
                .map(|(_, mut only)| only.remove(0).widen(BigInt).expr)
        };
        let (function, args, result) = match (name, &args[..]) {
            ("row_number", []) => (Some(row_number::row_number_udwf()), Vec::new(), BigInt),
            ("rank", []) => (Some(rank::rank_udwf()), Vec::new(), BigInt),
            ("dense_rank", []) => (Some(rank::dense_rank_udwf()), Vec::new(), BigInt),
            ("percent_rank", []) => (Some(rank::percent_rank_udwf()), Vec::new(), Double),
            ("cume_dist", []) => (Some(cume_dist::cume_dist_udwf()), Vec::new(), Double),
            ("ntile", [tiles]) => {
                let args = vec![count(tiles)?];
                let ntile = Computation::Navigation(Navigation::Ntile);
                return Ok((self.add_over_frame(ntile, args, window, BigInt), Integer));
            }
            ("first_value" | "last_value", [value]) => {
                (None, vec![value.expr.clone()], of_value(value))
            }
            ("nth_value", [value, place]) => (
                None,
                vec![value.expr.clone(), count(place)?],
                of_value(value),
            ),
            ("lag" | "lead", [value]) => (
                Some(if name == "lag" {
                    lead_lag::lag_udwf()
                } else {
                    lead_lag::lead_udwf()
                }),
                vec![value.expr.clone()],
                of_value(value),
            ),
            ("lag" | "lead", [value, offset, default @ ..]) if default.len() <= 1 => {
                let offset = count(offset)?;
                let (mut values, result) =
                    self.unify(name, [value].into_iter().chain(default).cloned().collect())?;
                values.resize(2, Typed::null(result).expr);
                values.insert(1, offset);
                (None, values, without_modifier(result))
            }
            _ => return Err(no_such_call(name, &args)),
        };
        Ok(match function {
            Some(function) => (
                self.add_window(
                    name,
                    function.into(),
                    args,
                    window,
                    WindowFrame::new(Some(true)),
                    result,
                ),
                result,
            ),
            None => {
                let navigation = Navigation::named(name)
                    .ok_or_else(|| Error::bug(format_args!("no window function is {name}")))?;
                let computation = Computation::Navigation(navigation);
                (
                    self.add_over_frame(computation, args, window, result),
                    result,
                )
            }
        })
    }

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
            bounds: window.bounds,
            exclusion: window.exclusion,
        };
        args.extend(window.order_by.iter().map(|key| key.expr.clone()));
        args.extend(window.limits.iter().cloned());
        let function = call.into_udf();
        let name = function.name().to_owned();
        let frame = WindowFrame::new(None);
        self.add_window(&name, function.into(), args, window, frame, result)
    }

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
        if let Some((_, id)) = self
            .scope()
            .windows
            .iter()
            .find(|(earlier, _)| *earlier == call)
        {
            return column(id);
        }
        let id = self.new_column(name, result).id;
        self.scope().windows.push((call, id.clone()));
        column(id)
    }
}
