//! Maps the kernels that a plan calls back to SQL's operators, casts and function names.
//!
//! This is the only part of `EXPLAIN` that knows kernels by name, or reads the constant arguments
//! in which they carry their settings.

use covey_exec::functions::frame::{self, Bound};
use covey_sql::ast::Exclusion;
use covey_sql::error::Error;
use covey_sql::types::{SqlType, Style, shown_type};
use datafusion::physical_expr::ScalarFunctionExpr;

use super::calls::FramedCall;
use super::fragment::{Precedence, Sql};
use super::literal::{literal, quoted_text, sql_type_of};
use super::{Expr, Scope, constant};
use crate::explain::subquery_name;

/// Returns the operator or the function that a kernel implements. Most have the function's name.
fn sql_name(kernel: &str) -> &str {
    match kernel {
        "add" | "add_days" | "add_interval" | "add_intervals" => "+",
        "subtract" | "days_between" | "time_between" | "negate_interval" => "-",
        "multiply" | "multiply_interval" => "*",
        "divide" | "divide_interval" => "/",
        "modulo" => "%",
        "raise" => "^",
        "searched_like" => "LIKE",
        "capitalized" => "initcap",
        "ceil_numeric" => "ceil",
        "character_of" => "chr",
        "date_of_parts" => "make_date",
        "decimal_log" => "log",
        "exponential" => "exp",
        "floor_numeric" => "floor",
        "lower_case" => "lower",
        "natural_log" => "ln",
        "replace_text" => "replace",
        "round_float" | "round_numeric" => "round",
        "split_part_of" => "split_part",
        "square_root" => "sqrt",
        "substring_of" => "substring",
        "trunc_numeric" => "trunc",
        "uniform_random" => "random",
        "upper_case" => "upper",
        other => other,
    }
}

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
        [value, pattern] if sql_name(call.name()) == "LIKE" => Some((value, pattern)),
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
    pub(super) fn function_call(self, call: &ScalarFunctionExpr) -> Sql {
        if let Some(special) = self.special_call(call) {
            return special;
        }
        let args = self.print_all(call.args());
        applied(sql_name(call.name()), &args).typed(sql_type_of(call.return_type()))
    }

    /// Prints a call whose SQL has another form than a name and the same arguments.
    fn special_call(self, call: &ScalarFunctionExpr) -> Option<Sql> {
        let result_type = sql_type_of(call.return_type());
        let sql = match (call.name(), call.args()) {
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
            ("multiply", [value, factor]) if is_minus_one(factor) => {
                self.print(value).prefixed("-")
            }
            // The second argument of these is always 0.
            ("ceil_numeric" | "floor_numeric", [value, _]) => {
                Sql::call(sql_name(call.name()), &[self.print(value)])
            }
            ("cast" | "cast_exactly", [value]) => cast(&self.print(value), result_type?),
            ("to_text", [value, _]) => cast(&self.print(value), SqlType::Text),
            ("from_text" | "fit_length", [value, target]) => {
                let (target, _): (SqlType, Option<Style>) =
                    serde_json::from_str(constant_text(target)?).ok()?;
                return Some(cast(&self.print(value), target));
            }
            // A third argument is the offset of the session's zone.
            ("extract", [value, field, ..]) => {
                let value = self.print(value);
                match constant_text(field) {
                    Some(field) if field.chars().all(|c| c.is_ascii_alphabetic()) => {
                        Sql::atom(format!("EXTRACT({field} FROM {})", value.text))
                    }
                    _ => Sql::call("date_part", &[self.print(field), value]),
                }
            }
            ("truncate_time", [value, unit, ..]) => {
                Sql::call("date_trunc", &[self.print(unit), self.print(value)])
            }
            ("float_statistic" | "exact_statistic" | "pair_statistic", [moments, name, ..]) => {
                self.statistic(constant_text(name)?, moments)?
            }
            ("subquery", [step]) => Sql::atom(format!("({})", subquery_name(constant(step)?))),
            ("fail", [error]) => {
                let error: Error = serde_json::from_str(constant_text(error)?).ok()?;
                Sql::atom(format!("error({})", quoted_text(&error.message)))
            }
            (
                "call" | "call_on_nulls" | "call_each_time" | "call_in_session" | "call_on_session",
                [header, args @ ..],
            ) => return self.library_call(constant_text(header)?, args),
            _ => return None,
        };
        Some(sql.typed(result_type))
    }

    /// Prints a statistic as an aggregate of its own, in place of the one that sums up its moments.
    fn statistic(self, name: &str, moments: &Expr) -> Option<Sql> {
        let moments = self.print(moments);
        let (_, arguments) = moments.text.split_once("_moments(")?;
        Some(Sql::atom(format!("{name}({arguments}")))
    }

    /// Prints a call of the library's kernel, whose header has the function's names and types.
    fn library_call(self, header: &str, args: &[Expr]) -> Option<Sql> {
        let mut header: serde_json::Value = serde_json::from_str(header).ok()?;
        let types: Vec<SqlType> = serde_json::from_value(header["types"].take()).ok()?;
        let result_type: SqlType = serde_json::from_value(header["result"].take()).ok()?;
        let (names, _) = header["key"].as_str()?.split_once(" [")?;
        let mut printed = Vec::new();
        for (index, arg) in args.iter().enumerate() {
            printed.push(self.print_as(arg, types.get(index).copied()));
        }
        Some(library_function(names, &printed, result_type).typed(Some(result_type)))
    }

    /// Prints a call of a window function that is not an aggregate of DataFusion's.
    pub(super) fn window_function(self, name: &str, args: &[Expr]) -> FramedCall {
        if name == "over_frame"
            && let Some(call) = self.over_frame(args)
        {
            return call;
        }
        FramedCall {
            call: Sql::call(name, &self.print_all(args)),
            frame: None,
        }
    }

    fn over_frame(self, all_args: &[Expr]) -> Option<FramedCall> {
        let [header, _result_type, rest @ ..] = all_args else {
            return None;
        };
        let plan: frame::Plan = serde_json::from_str(constant_text(header)?).ok()?;
        let (args, keys_and_limits) = rest.split_at_checked(plan.arg_count)?;
        let limits = keys_and_limits.get(plan.order.len()..)?;
        let name = if plan.is_aggregate {
            aggregate_name(&plan.function)
        } else {
            &plan.function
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
            Some(self.frame(&plan, limits)?)
        };
        let call = Sql::atom(format!("{name}({})", self.aggregate_arguments(name, args)));
        Some(FramedCall { call, frame })
    }

    /// Prints a frame. An end of a `RANGE` is printed as the value that the key has there.
    fn frame(self, plan: &frame::Plan, limits: &[Expr]) -> Option<String> {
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

/// Prints a function of the library, given all its names. Only the binder calls one by a name that
/// starts with a colon.
fn library_function(names: &str, args: &[Sql], result_type: SqlType) -> Sql {
    let is_symbol = |name: &&str| !name.contains(char::is_alphabetic);
    let symbol = names.split(' ').find(is_symbol);
    let name = symbol.or(names.split(' ').next()).unwrap_or(names);
    match (name, args) {
        (":array" | ":array_of_arrays", _) => Sql::atom(format!("ARRAY[{}]", Sql::list(args))),
        (":record", [_field_names, values @ ..]) => Sql::call("ROW", values),
        (":subscript", [array, subscripts @ ..]) => {
            let mut text = array.at_least(Precedence::Atom);
            for subscript in subscripts {
                text += &format!("[{}]", subscript.text);
            }
            Sql::atom(text)
        }
        (":equals_any", [value, array]) => {
            value.infix("=", &Sql::atom(format!("ANY ({})", array.text)))
        }
        (":key", _) => Sql::call("sort_key", args),
        ("regexp_like", [text, pattern, flags]) if flags.text == "'s'" => text.infix("~", pattern),
        ("regexp_like", [text, pattern, flags]) if flags.text == "'si'" => {
            text.infix("~*", pattern)
        }
        (_, [operand]) if is_library_cast(name) => cast(operand, result_type),
        _ => applied(name.trim_start_matches(':'), args),
    }
}

fn is_library_cast(name: &str) -> bool {
    const CASTS: [&str; 16] = [
        ":cast_array",
        ":cut_array",
        ":fit_interval",
        ":fit_time",
        ":fit_timestamp",
        ":integer_of_letter",
        ":integer_of_oid",
        ":interval_of_time",
        ":jsonb_of_json",
        ":letter_of_integer",
        ":oid_of",
        ":scalar_of_jsonb",
        ":time_of_day",
        ":time_of_interval",
        ":to_local",
        ":to_utc",
    ];
    CASTS.contains(&name)
}
