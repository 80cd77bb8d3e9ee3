//! Functions over a window.

use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, cast, lit,
};
use datafusion::scalar::ScalarValue;
use sqlparser::ast::{self, FunctionArgumentList, WindowType};

use super::{aggregate, no_such_call};
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::query::sort_key;
use crate::error::{Error, Result, bail};
use crate::functions::moving_sum::MOVING_SUM;
use crate::plan::expr::column;
use crate::sql::identifier;
use crate::types::{SqlType, without_modifier};

const DEFINITION: &str = "window definitions";

pub(super) fn is_window_function(name: &str) -> bool {
    "row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value"
        .split(' ')
        .any(|known| known == name)
}

struct Window {
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
    frame: WindowFrame,
}

impl Binder<'_> {
    pub(super) fn window_call(
        &mut self,
        name: &str,
        call: &ast::Function,
        list: Option<&FunctionArgumentList>,
        over: &WindowType,
    ) -> Result<Typed> {
        if let Some(clause) = self.scope().no_windows_in {
            bail!(WINDOWING_ERROR, "window functions are not allowed in {clause}");
        }
        if list.is_some_and(|list| {
            list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct) || !list.clauses.is_empty()
        }) {
            return Err(Error::unsupported("DISTINCT or ORDER BY in a window function's arguments"));
        }
        let (window, args, condition) = self.without_windows(DEFINITION, |binder| {
            let condition = call.filter.as_ref().map(|filter| binder.condition("FILTER", filter)).transpose()?;
            Ok((binder.window(over)?, binder.arguments(list.map_or(&[], |list| &list.args))?, condition))
        })?;
        if aggregate::is_aggregate(name) {
            return self.build_aggregate(
                name,
                aggregate::only_where(condition, args),
                false,
                |binder, part, result| {
                    let is_sliding = !window.frame.is_ever_expanding();
                    if !part.params.order_by.is_empty()
                        || is_sliding && !["count", "sum", "avg", "min", "max"].contains(&name)
                    {
                        return Err(Error::unsupported(format_args!("this {name}() over a window")));
                    }
                    let function = if is_sliding && result == SqlType::Double { MOVING_SUM.clone() } else { part.func };
                    Ok(binder.add_window(name, function.into(), part.params.args, &window, result))
                },
            );
        }
        if !is_window_function(name) {
            self.call(name, args)?;
            bail!(WRONG_OBJECT_TYPE, "OVER specified, but {name} is not a window function nor an aggregate function");
        }
        if condition.is_some() {
            return Err(Error::unsupported("FILTER on a window function that is not an aggregate"));
        }
        let (function, args, result) = self.window_function(name, args)?;
        Ok(Typed::new(cast(self.add_window(name, function, args, &window, result), result.arrow()), result))
    }

    fn window_function(
        &mut self,
        name: &str,
        args: Vec<Typed>,
    ) -> Result<(WindowFunctionDefinition, Vec<Expr>, SqlType)> {
        let of_value = |value: &Typed| without_modifier(value.sql_type);
        let (function, args, result) = match (name, &args[..]) {
            ("row_number", []) => (row_number::row_number_udwf(), Vec::new(), SqlType::BigInt),
            ("rank", []) => (rank::rank_udwf(), Vec::new(), SqlType::BigInt),
            ("dense_rank", []) => (rank::dense_rank_udwf(), Vec::new(), SqlType::BigInt),
            ("percent_rank", []) => (rank::percent_rank_udwf(), Vec::new(), SqlType::Double),
            ("cume_dist", []) => (cume_dist::cume_dist_udwf(), Vec::new(), SqlType::Double),
            ("ntile", [count]) => (ntile::ntile_udwf(), vec![self.positive(name, count)?], SqlType::Integer),
            ("first_value", [value]) => (nth_value::first_value_udwf(), vec![value.expr.clone()], of_value(value)),
            ("last_value", [value]) => (nth_value::last_value_udwf(), vec![value.expr.clone()], of_value(value)),
            ("nth_value", [value, place]) => {
                (nth_value::nth_value_udwf(), vec![value.expr.clone(), self.positive(name, place)?], of_value(value))
            }
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let offset = rest.first().map_or(Ok(1), |offset| self.constant_count(name, offset.clone()))?;
                let (mut values, result) =
                    self.unify(name, std::iter::once(value).chain(rest.get(1)).cloned().collect())?;
                if values.get(1).is_some_and(|default| default.as_literal().is_none()) {
                    return Err(Error::unsupported(format_args!("{name}() with a default that varies")));
                }
                values.insert(1, lit(offset));
                (
                    if name == "lag" { lead_lag::lag_udwf() } else { lead_lag::lead_udwf() },
                    values,
                    without_modifier(result),
                )
            }
            _ => return Err(no_such_call(name, &args)),
        };
        Ok((function.into(), args, result))
    }

    fn constant_count(&mut self, place: &str, value: Typed) -> Result<i64> {
        let is_described = matches!(self.parameters, crate::bind::Parameters::Described(_));
        match self.argument_of(place, value, SqlType::BigInt)?.as_literal() {
            Some(ScalarValue::Int64(Some(count))) => Ok(*count),
            Some(_) if is_described => Ok(1),
            _ => Err(Error::unsupported(format_args!("a count in {place} that is NULL or varies"))),
        }
    }

    fn positive(&mut self, name: &str, value: &Typed) -> Result<Expr> {
        match self.constant_count(name, value.clone())? {
            count @ 1.. => Ok(lit(count)),
            _ => bail!(INVALID_PARAMETER_VALUE, "argument of {name} must be greater than zero"),
        }
    }

    fn add_window(
        &mut self,
        name: &str,
        function: WindowFunctionDefinition,
        args: Vec<Expr>,
        window: &Window,
        result: SqlType,
    ) -> Expr {
        let mut call = WindowFunction::new(function, args);
        call.params.partition_by = window.partition_by.clone();
        call.params.order_by = window.order_by.clone();
        call.params.window_frame = window.frame.clone();
        let call = Expr::from(call);
        if let Some((_, id)) = self.scope().windows.iter().find(|(earlier, _)| *earlier == call) {
            return column(id);
        }
        let id = self.new_column(name, result).id;
        self.scope().windows.push((call, id.clone()));
        column(id)
    }

    /// Fills in what a window takes from the named one that it builds on.
    pub(in crate::bind) fn complete_window(&mut self, window: &WindowType) -> Result<ast::WindowSpec> {
        let mut named =
            |name: &ast::Ident| match self.scope().named_windows.iter().find(|(own, _)| *own == identifier(name)) {
                Some((_, spec)) => Ok(spec.clone()),
                None => bail!(UNDEFINED_OBJECT, "window \"{}\" does not exist", identifier(name)),
            };
        match window {
            WindowType::NamedWindow(name) => named(name),
            WindowType::WindowSpec(spec @ ast::WindowSpec { window_name: None, .. }) => Ok(spec.clone()),
            WindowType::WindowSpec(spec @ ast::WindowSpec { window_name: Some(name), .. }) => {
                let mut base = named(name)?;
                if !spec.partition_by.is_empty()
                    || base.window_frame.is_some()
                    || !spec.order_by.is_empty() && !base.order_by.is_empty()
                {
                    bail!(WINDOWING_ERROR, "cannot override a clause of window \"{}\"", identifier(name));
                }
                base.order_by.extend(spec.order_by.iter().cloned());
                Ok(ast::WindowSpec { window_frame: spec.window_frame.clone(), ..base })
            }
        }
    }

    fn window(&mut self, over: &WindowType) -> Result<Window> {
        let spec = self.complete_window(over)?;
        let partition_by = self.exprs(&spec.partition_by)?.into_iter().map(Typed::key).collect();
        let order_by: Vec<_> =
            spec.order_by.iter().map(|key| Ok(sort_key(self.expr(&key.expr)?, key))).collect::<Result<_>>()?;
        let (units, start, end) = match &spec.window_frame {
            Some(frame) => (
                frame.units,
                &frame.start_bound,
                frame.end_bound.as_ref().unwrap_or(&ast::WindowFrameBound::CurrentRow),
            ),
            None => (
                ast::WindowFrameUnits::Range,
                &ast::WindowFrameBound::Preceding(None),
                &ast::WindowFrameBound::CurrentRow,
            ),
        };
        let (start, end) = (self.frame_bound(start, units)?, self.frame_bound(end, units)?);
        let place = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::Preceding(_) => 0,
            WindowFrameBound::CurrentRow => 1,
            WindowFrameBound::Following(_) => 2,
        };
        if place(&start) > place(&end)
            || start.is_unbounded() && place(&start) == 2
            || end.is_unbounded() && place(&end) == 0
        {
            bail!(WINDOWING_ERROR, "frame cannot start after it ends");
        }
        let frame = match units {
            ast::WindowFrameUnits::Rows => WindowFrame::new_bounds(WindowFrameUnits::Rows, start, end),
            ast::WindowFrameUnits::Groups if order_by.is_empty() => {
                bail!(WINDOWING_ERROR, "GROUPS mode requires an ORDER BY clause")
            }
            // With no order, every row is a peer of every other.
            ast::WindowFrameUnits::Range if order_by.is_empty() => WindowFrame::new(None),
            // With no offsets, a range is the same as a frame of groups, whose bounds need no key's type.
            ast::WindowFrameUnits::Range | ast::WindowFrameUnits::Groups => {
                WindowFrame::new_bounds(WindowFrameUnits::Groups, start, end)
            }
        };
        Ok(Window { partition_by, order_by, frame })
    }

    fn frame_bound(&mut self, bound: &ast::WindowFrameBound, units: ast::WindowFrameUnits) -> Result<WindowFrameBound> {
        let mut offset = |offset: &Option<Box<ast::Expr>>| {
            let Some(offset) = offset else { return Ok(ScalarValue::UInt64(None)) };
            if units == ast::WindowFrameUnits::Range {
                return Err(Error::unsupported("RANGE with an offset"));
            }
            let offset = self.expr(offset)?;
            match u64::try_from(self.constant_count("a window frame", offset)?) {
                Ok(count) => Ok(ScalarValue::UInt64(Some(count))),
                Err(_) => bail!(INVALID_WINDOW_OFFSET, "frame offset must not be negative"),
            }
        };
        Ok(match bound {
            ast::WindowFrameBound::CurrentRow => WindowFrameBound::CurrentRow,
            ast::WindowFrameBound::Preceding(count) => WindowFrameBound::Preceding(offset(count)?),
            ast::WindowFrameBound::Following(count) => WindowFrameBound::Following(offset(count)?),
        })
    }
}
