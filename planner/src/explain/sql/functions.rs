//! Prints calls as SQL's operators, casts and functions.
//!
//! A function's declaration gives its name. This file knows the few whose SQL has another form.

use covey_exec::functions::declaration::{Call, Visibility};
use covey_exec::functions::frame::{Bound, Computation, OverFrame};
use covey_sql::ast::Exclusion;
use covey_sql::types::{INTERVAL, SqlType, shown_type};
use covey_storage::ids::ObjectId;
use datafusion::logical_expr::WindowUDF;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::aggregates::aggregate_name;
use super::calls::FramedCall;
use super::fragment::{Precedence, Sql};
use super::literal::{literal, quoted_text, sql_type_of};
use super::{Expr, Scope, constant};
use crate::explain::subquery_name;

/// Returns the value and the pattern of a `LIKE` that a kernel of ours matches.
pub(super) fn as_like(expr: &Expr) -> Option<(&Expr, &Expr)> {
    let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
    match call.args() {
        [value, pattern] if call.name() == "~~" => Some((value, pattern)),
        _ => None,
    }
}

/// Returns the pattern and the `ESCAPE` of a `LIKE`, unless that is the default, a backslash.
fn as_escaped(expr: &Expr) -> Option<(&Expr, &Expr)> {
    let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
    match (call.name(), call.args()) {
        ("like_escape", [pattern, escape]) if is_backslash(escape) => as_escaped(pattern),
        ("like_escape", [pattern, escape]) => Some((pattern, escape)),
        _ => None,
    }
}

fn is_backslash(expr: &Expr) -> bool {
    constant_text(expr) == Some("\\")
}

/// Whether a sequence's ID stands for the one that the session drew from last.
fn is_last_used_sequence(id: &Expr) -> bool {
    constant(id) == Some(&ScalarValue::Int64(Some(ObjectId::ROOT.0.cast_signed())))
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

/// Whether a cast is of an interval's part, which is printed as the interval. SQL has no such cast.
pub(super) fn is_cast_of_part(operand: &Sql, target: SqlType) -> bool {
    matches!(operand.sql_type, Some(SqlType::Interval(_))) && target.is_number()
}

fn cast(operand: &Sql, target: SqlType) -> Sql {
    if is_cast_of_part(operand, target) {
        return Sql::new(operand.text.clone(), operand.precedence);
    }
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
                | "numeric_key" | "widen" | "check_length",
                [value, ..],
            ) => return Some(self.print(value)),
            // A constant beside a key is a key too, which must not be read as a value of the type.
            ("sort_key", [value]) => self.print(value),
            // A sum of intervals is taken of each of their parts.
            ("interval_months" | "interval_days" | "interval_micros", [value]) => {
                return Some(self.print(value).typed(Some(INTERVAL)));
            }
            ("like_escape", [pattern, escape]) if is_backslash(escape) => self.print(pattern),
            ("currval", [id]) if is_last_used_sequence(id) => Sql::call("lastval", &[]),
            // An integer or a float is negated by multiplying it.
            ("*", [value, factor]) if is_minus_one(factor) => self.print(value).prefixed("-"),
            ("rounded_quotient", [dividend, divisor, places]) => {
                let quotient = self.print(dividend).infix("/", &self.print(divisor));
                Sql::call("round", &[quotient, self.print(places)])
            }
            ("extract", [field, value]) => {
                let field = constant_text(field)?;
                if !field.chars().all(|c| c.is_ascii_alphabetic()) {
                    return None;
                }
                Sql::atom(format!("EXTRACT({field} FROM {})", self.print(value).text))
            }
            ("subquery", [step]) => Sql::atom(format!("({})", subquery_name(constant(step)?))),
            ("fail", []) => Sql::atom(format!("error({})", quoted_text(&call.error()?.message))),
            _ => self.finished_aggregate(call, args)?,
        };
        Some(sql.typed(Some(call.result_type())))
    }

    /// Prints what follows `LIKE`.
    pub(super) fn like_pattern(self, expr: &Expr) -> Sql {
        let Some((pattern, escape)) = as_escaped(expr) else {
            return self.print(expr);
        };
        let precedence = Precedence::OtherOperator;
        let pattern = self.print(pattern).at_least(precedence);
        let escape = self.print(escape).at_least(precedence);
        Sql::new(format!("{pattern} ESCAPE {escape}"), precedence)
    }

    /// Prints a call of a window function that is not an aggregate of DataFusion's.
    pub(super) fn window_function(
        self,
        function: &WindowUDF,
        args: &[Expr],
        column: &str,
    ) -> FramedCall {
        if let Some(plan) = OverFrame::of(function)
            && let Some(call) = self.over_frame(plan, args, column)
        {
            return call;
        }
        FramedCall {
            call: Sql::call(function.name(), &self.print_all(args)),
            frame: None,
        }
    }

    fn over_frame(self, plan: &OverFrame, all_args: &[Expr], column: &str) -> Option<FramedCall> {
        let (args, keys_and_limits) = all_args.split_at_checked(plan.arg_count)?;
        let limits = keys_and_limits.get(plan.order.len()..)?;
        let name = match &plan.computation {
            Computation::Aggregate(name) => aggregate_name(name, column),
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
        let arguments = self.aggregate_arguments(name, args);
        let call =
            Sql::atom(format!("{name}({})", arguments.text)).with_elements(arguments.elements);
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
        ("row", _) => Sql::call("ROW", args),
        ("field", [row, index]) if let Ok(index) = index.text.parse::<usize>() => {
            Sql::atom(format!("({}).f{}", row.text, index + 1))
        }
        ("all_fields_null", [row, is_null]) if is_null.text == "true" => row.tested("IS NULL"),
        ("all_fields_null", [row, _]) => row.tested("IS NOT NULL"),

        ("subscript" | "letter_of_name", [value, subscripts @ ..]) => {
            value.subscripted(subscripts.iter().map(|subscript| subscript.text.clone()))
        }
        ("slice", [array, bounds @ ..]) => slice(array, bounds),
        ("min_element", [array]) => Sql::atom(over_elements("SELECT min(x)", array, "")),
        ("max_element", [array]) => Sql::atom(over_elements("SELECT max(x)", array, "")),
        ("has_null_element", [array]) => {
            let nulls = over_elements("SELECT", array, " WHERE x IS NULL");
            Sql::atom(format!("EXISTS {nulls}"))
        }
        ("equals_any", [value, array]) => {
            value.infix("=", &Sql::atom(format!("ANY ({})", array.text)))
        }

        ("single_row", [row]) => Sql::atom(row.text.clone()),

        ("~~", [text, pattern]) => text.infix("LIKE", pattern),
        ("regexp_like", [text, pattern, flags]) if flags.text == "'s'" => text.infix("~", pattern),
        ("regexp_like", [text, pattern, flags]) if flags.text == "'si'" => {
            text.infix("~*", pattern)
        }
        (name, _) => applied(name, args),
    }
}

/// Prints a slice. A bound that was left out has become the minimum or the maximum integer.
fn slice(array: &Sql, bounds: &[Sql]) -> Sql {
    let mut ranges = Vec::new();
    for (lower, upper) in bounds.iter().tuples() {
        let lower = slice_bound(lower, i32::MIN);
        let upper = slice_bound(upper, i32::MAX);
        ranges.push(format!("{lower}:{upper}"));
    }
    array.subscripted(ranges)
}

fn slice_bound(bound: &Sql, default: i32) -> &str {
    if bound.text.parse::<i32>() == Ok(default) {
        ""
    } else {
        &bound.text
    }
}

/// Prints a subquery over an array's elements, which it knows as `x`.
fn over_elements(select: &str, array: &Sql, filter: &str) -> String {
    format!("({select} FROM unnest({}) AS x{filter})", array.text)
}
