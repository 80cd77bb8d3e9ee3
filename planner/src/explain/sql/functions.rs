//! Prints calls as SQL's operators, casts and functions.
//!
//! A function's declaration gives its name. This file knows the few whose SQL has another form.

use covey_exec::functions::aggregate::statistics::is_statistic;
use covey_exec::functions::declaration::{Call, Visibility};
use covey_exec::functions::frame::{Bound, Computation, OverFrame};
use covey_sql::ast::Exclusion;
use covey_sql::types::{SqlType, shown_type};
use datafusion::logical_expr::WindowUDF;
use datafusion::physical_expr::ScalarFunctionExpr;

use super::calls::FramedCall;
use super::fragment::{Precedence, Sql};
use super::literal::{literal, quoted_text, sql_type_of};
use super::{Expr, Scope, constant};
use crate::explain::subquery_name;

pub(super) fn aggregate_name(function: &str) -> &str {
    match function {
        "sum_float" | "sum_numeric" => "sum",
        "first_value" => "any_value",
        other => other,
    }
}

/// Returns the value and the pattern of a `LIKE` that a kernel of ours matches.
pub(super) fn as_like(expr: &Expr) -> Option<(&Expr, &Expr)> {
    let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
    match call.args() {
        [value, pattern] if call.name() == "~~" => Some((value, pattern)),
        _ => None,
    }
}

fn constant_text(expr: &Expr) -> Option<&str> {
    constant(expr)?.try_as_str()?
}

fn is_minus_one(expr: &Expr) -> bool {
    constant(expr).is_some_and(|value| literal(value, None).text == "-1")
}

/// Prints a call by the name of a function, or by the symbol of an operator.
fn applied(name: &str, args: &[Sql]) -> Sql {
    let is_operator = !name.starts_with(|first: char| first.is_ascii_lowercase());
    match args {
        [operand] if is_operator => operand.prefixed(name),
        [left, right] if is_operator => left.infix(name, right),
        _ => Sql::call(name, args),
    }
}

fn cast(operand: &Sql, target: SqlType) -> Sql {
    operand.cast(&shown_type(target)).typed(Some(target))
}

impl Scope<'_> {
    pub(super) fn function_call(self, expr: &ScalarFunctionExpr) -> Sql {
        let Some(call) = Call::of(expr.fun()) else {
            let args = self.print_all(expr.args());
            return Sql::call(expr.name(), &args).typed(sql_type_of(expr.return_type()));
        };
        if let Some(special) = self.special_call(call, expr.args()) {
            return special;
        }
        let mut args = Vec::new();
        for (index, arg) in expr.args().iter().enumerate() {
            args.push(self.print_as(arg, call.argument_types().get(index).copied()));
        }
        call_on(call, &args).typed(Some(call.result_type()))
    }

    /// Prints a call whose SQL leaves out some of its arguments.
    fn special_call(self, call: &Call, args: &[Expr]) -> Option<Sql> {
        let name = call.function().name;
        let sql = match (name, args) {
            // These change only how a value is held or compared.
            (
                "canonical_float" | "float_rank" | "float_of_rank" | "interval_span"
                | "check_length",
                [value, ..],
            ) => return Some(self.print(value)),
            ("like_escape", [pattern, escape]) if constant_text(escape) == Some("\\") => {
                self.print(pattern)
            }
            // An integer or a float is negated by multiplying it.
            ("*", [value, factor]) if is_minus_one(factor) => self.print(value).prefixed("-"),
            ("extract", [field, value]) => {
                let field = constant_text(field)?;
                if !field.chars().all(|c| c.is_ascii_alphabetic()) {
                    return None;
                }
                Sql::atom(format!("EXTRACT({field} FROM {})", self.print(value).text))
            }
            ("subquery", [step]) => Sql::atom(format!("({})", subquery_name(constant(step)?))),
            ("fail", []) => Sql::atom(format!("error({})", quoted_text(&call.error()?.message))),
            (_, [moments, ..]) if is_statistic(call.function()) => self.statistic(name, moments)?,
            _ => return None,
        };
        Some(sql.typed(Some(call.result_type())))
    }

    /// Prints a statistic as an aggregate of its own, in place of the one that sums up its moments.
    fn statistic(self, name: &str, moments: &Expr) -> Option<Sql> {
        let moments = self.print(moments);
        let (_, arguments) = moments.text.split_once("_moments(")?;
        Some(Sql::atom(format!("{name}({arguments}")))
    }

    /// Prints a call of a window function that is not an aggregate of DataFusion's.
    pub(super) fn window_function(self, function: &WindowUDF, args: &[Expr]) -> FramedCall {
        if let Some(plan) = OverFrame::of(function)
            && let Some(call) = self.over_frame(plan, args)
        {
            return call;
        }
        FramedCall {
            call: Sql::call(function.name(), &self.print_all(args)),
            frame: None,
        }
    }

    fn over_frame(self, plan: &OverFrame, all_args: &[Expr]) -> Option<FramedCall> {
        let (args, keys_and_limits) = all_args.split_at_checked(plan.arg_count)?;
        let limits = keys_and_limits.get(plan.order.len()..)?;
        let name = match &plan.computation {
            Computation::Aggregate(name) => aggregate_name(name),
            Computation::Navigation(navigation) => navigation.name(),
        };
        let default_end = if plan.order.is_empty() {
            Bound::Unbounded
        } else {
            Bound::Groups(0)
        };
        let has_default_frame =
            plan.bounds == [Bound::Unbounded, default_end] && plan.exclusion == Exclusion::Nothing;
        let frame = if has_default_frame {
            None
        } else {
            Some(self.frame(plan, limits)?)
        };
        let call = Sql::atom(format!("{name}({})", self.aggregate_arguments(name, args)));
        Some(FramedCall { call, frame })
    }

    /// Prints a frame. An end of a `RANGE` is printed as the value that the key has there.
    fn frame(self, plan: &OverFrame, limits: &[Expr]) -> Option<String> {
        // Each limit follows the key that it is compared with.
        let mut limits = limits.iter().skip(1).step_by(2);
        let mut bound_text = |bound: Bound, unbounded: &str| {
            Some(match bound {
                Bound::Unbounded => unbounded.to_owned(),
                Bound::Value => self
                    .print(limits.next()?)
                    .at_least(Precedence::OtherOperator),
                Bound::Rows(offset) | Bound::Groups(offset) => match offset {
                    0 => "CURRENT ROW".to_owned(),
                    ..0 => format!("{} PRECEDING", offset.unsigned_abs()),
                    _ => format!("{offset} FOLLOWING"),
                },
            })
        };
        let [start, end] = plan.bounds;
        let units = match (start, end) {
            (Bound::Value, _) | (_, Bound::Value) => "RANGE",
            (Bound::Groups(_), _) | (_, Bound::Groups(_)) => "GROUPS",
            _ => "ROWS",
        };
        let start = bound_text(start, "UNBOUNDED PRECEDING")?;
        let end = bound_text(end, "UNBOUNDED FOLLOWING")?;
        let exclusion = match plan.exclusion {
            Exclusion::Nothing => "",
            Exclusion::Row => " EXCLUDE CURRENT ROW",
            Exclusion::Group => " EXCLUDE GROUP",
            Exclusion::Ties => " EXCLUDE TIES",
        };
        Some(format!("{units} BETWEEN {start} AND {end}{exclusion}"))
    }
}

/// Prints a call whose arguments have been printed.
fn call_on(call: &Call, args: &[Sql]) -> Sql {
    let function = call.function();
    match (function.name, args) {
        (_, [operand]) if function.visibility == Visibility::Cast => {
            cast(operand, call.result_type())
        }
        ("array" | "array_of_arrays", _) => Sql::atom(format!("ARRAY[{}]", Sql::list(args))),
        ("row", [_field_names, values @ ..]) => Sql::call("ROW", values),
        ("subscript", [array, subscripts @ ..]) => {
            let mut text = array.at_least(Precedence::Atom);
            for subscript in subscripts {
                text += &format!("[{}]", subscript.text);
            }
            Sql::atom(text)
        }
        ("equals_any", [value, array]) => {
            value.infix("=", &Sql::atom(format!("ANY ({})", array.text)))
        }

        ("~~", [text, pattern]) => text.infix("LIKE", pattern),
        ("regexp_like", [text, pattern, flags]) if flags.text == "'s'" => text.infix("~", pattern),
        ("regexp_like", [text, pattern, flags]) if flags.text == "'si'" => {
            text.infix("~*", pattern)
        }
        (name, _) => applied(name, args),
    }
}
