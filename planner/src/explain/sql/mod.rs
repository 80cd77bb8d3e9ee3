//! Prints the expressions of physical operators as SQL.
//!
//! A column that an operator below has computed is printed as its definition, as in
//! `Sort by sum(amount)`, since the operators that only compute columns are not shown.

mod aggregates;
mod calls;
mod columns;
mod fragment;
mod functions;
mod literal;

use std::cell::Cell;
use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_sql::types::{SqlType, is_same_kind};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NotExpr,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr, ScalarFunctionExpr};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

pub(super) use self::calls::window_call_of;
pub(super) use self::columns::{column_name, output_columns};
use self::fragment::Sql;
pub(super) use self::literal::quoted_text;
use self::literal::{literal, sql_type_of};
use super::Hidden;

type Expr = Arc<dyn PhysicalExpr>;

/// Definitions may refer to each other many times over, so one expression gets only this many.
const MAX_INLINED_DEFINITIONS: usize = 32;

/// Prints the expressions of one operator, and keeps to what its reader may see.
pub(super) struct Printer<'p> {
    operator: &'p Plan,
    hides_constants: bool,
}

impl<'p> Printer<'p> {
    pub(super) fn new(operator: &'p Plan, hidden: Hidden) -> Self {
        Self {
            operator,
            hides_constants: hidden.constants,
        }
    }

    pub(super) fn expression(&self, expr: &Expr) -> String {
        self.sql(expr).text
    }

    /// Prints a column that the operator reads.
    pub(super) fn column(&self, name: &str) -> String {
        let column: Expr = Arc::new(Column::new(name, 0));
        self.expression(&column)
    }

    pub(super) fn conjunction(&self, predicates: &[Expr]) -> String {
        all(predicates.iter().map(|predicate| self.sql(predicate)))
    }

    /// Prints a join's keys as comparisons by this operator.
    pub(super) fn equalities<'e>(
        &self,
        keys: impl Iterator<Item = (&'e Expr, &'e Expr)>,
        operator: &str,
    ) -> String {
        all(keys.map(|(left, right)| self.sql(left).infix(operator, &self.sql(right))))
    }

    pub(super) fn sort_keys(&self, keys: &[PhysicalSortExpr]) -> Vec<String> {
        keys.iter()
            .map(|key| sort_key(self.sql(&key.expr), key))
            .collect()
    }

    /// Prints the operator's calls of aggregates, window functions or set-returning functions.
    pub(super) fn calls(&self) -> Vec<String> {
        if self.hides_constants {
            return Vec::new();
        }
        calls::calls_of(self.operator)
    }

    fn sql(&self, expr: &Expr) -> Sql {
        if !self.hides_constants {
            return Scope::new(self.operator, &InliningBudget::new()).print(expr);
        }
        match expr.downcast_ref::<Column>() {
            Some(column) => Sql::atom(column_name(column.name())),
            None => opaque(expr),
        }
    }
}

fn all(predicates: impl Iterator<Item = Sql>) -> String {
    let conjunction = predicates.tree_reduce(|left, right| left.infix("AND", &right));
    conjunction.map(|sql| sql.text).unwrap_or_default()
}

fn sort_key(value: Sql, key: &PhysicalSortExpr) -> String {
    value.text + sort_direction(key.options.descending, key.options.nulls_first)
}

fn sort_direction(is_descending: bool, has_nulls_first: bool) -> &'static str {
    match (is_descending, has_nulls_first) {
        (false, false) => "",
        (false, true) => " NULLS FIRST",
        (true, true) => " DESC",
        (true, false) => " DESC NULLS LAST",
    }
}

/// Prints only which columns an expression reads.
fn opaque(expr: &Expr) -> Sql {
    let columns = collect_columns(expr);
    let mut names = columns
        .iter()
        .map(|column| column_name(column.name()))
        .sorted();
    Sql::atom(format!("expression({})", names.join(", ")))
}

/// Counts down the definitions that one expression may still have inlined.
struct InliningBudget {
    remaining: Cell<usize>,
}

impl InliningBudget {
    fn new() -> Self {
        Self {
            remaining: Cell::new(MAX_INLINED_DEFINITIONS),
        }
    }

    fn take_one(&self) -> bool {
        let remaining = self.remaining.get();
        self.remaining.set(remaining.saturating_sub(1));
        remaining > 0
    }
}

/// Prints expressions in full, whose columns are those that one operator reads.
#[derive(Clone, Copy)]
struct Scope<'a> {
    operator: &'a Plan,
    budget: &'a InliningBudget,
}

impl<'a> Scope<'a> {
    fn new(operator: &'a Plan, budget: &'a InliningBudget) -> Self {
        Self { operator, budget }
    }

    #[recursive::recursive]
    fn print(self, expr: &Expr) -> Sql {
        if let Some(column) = expr.downcast_ref::<Column>() {
            self.input_column(column.name())
        } else if let Some(value) = constant(expr) {
            literal(value, None)
        } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            self.binary(binary)
        } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            self.function_call(call)
        } else if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            self.widening_cast(cast)
        } else if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            self.case(case, None)
        } else if let Some(not) = expr.downcast_ref::<NotExpr>() {
            let operand = not.arg();
            self.membership(operand, true)
                .unwrap_or_else(|| self.print(operand).prefixed("NOT"))
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            self.print(test.arg()).tested("IS NULL")
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            self.print(test.arg()).tested("IS NOT NULL")
        } else {
            self.membership(expr, false).unwrap_or_else(|| opaque(expr))
        }
    }

    fn print_all(self, exprs: &[Expr]) -> Vec<Sql> {
        exprs.iter().map(|expr| self.print(expr)).collect()
    }

    /// Prints an expression that is known to have this type, which matters if it is a constant.
    fn print_as(self, expr: &Expr, sql_type: Option<SqlType>) -> Sql {
        if let Some(value) = constant(expr) {
            literal(value, sql_type)
        } else if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            self.case(case, sql_type)
        } else {
            self.print(expr)
        }
    }

    /// Prints expressions that have one type. The constants are printed last, since the others may
    /// tell what that type is.
    fn print_alike(self, exprs: &[&Expr], mut sql_type: Option<SqlType>) -> Vec<Sql> {
        let mut printed = Vec::new();
        for expr in exprs {
            if constant(expr).is_some() {
                printed.push(None);
                continue;
            }
            let sql = self.print_as(expr, sql_type);
            sql_type = sql_type.or(sql.sql_type);
            printed.push(Some(sql));
        }
        let pairs = printed.into_iter().zip(exprs);
        pairs
            .map(|(sql, expr)| sql.unwrap_or_else(|| self.print_as(expr, sql_type)))
            .collect()
    }

    fn binary(self, binary: &BinaryExpr) -> Sql {
        // The binder adds zero to a float to compare it, which only turns -0 into 0.
        if *binary.op() == Operator::Plus && is_float_zero(binary.right()) {
            return self.print(binary.left());
        }
        let operator = match binary.op() {
            Operator::NotEq => "<>".into(),
            Operator::BitwiseXor => "#".into(),
            other => other.to_string(),
        };
        if constant(binary.left()).is_some() {
            let right = self.print(binary.right());
            let left = self.print_as(binary.left(), right.sql_type);
            return left.infix(&operator, &right);
        }
        let left = self.print(binary.left());
        let right = self.print_as(binary.right(), left.sql_type);
        left.infix(&operator, &right)
    }

    /// Prints `IN` or `LIKE`, or their negation. The result is `None` for any other expression.
    fn membership(self, expr: &Expr, is_negated: bool) -> Option<Sql> {
        let keyword = |keyword: &str, has_not: bool| {
            if has_not == is_negated {
                keyword.to_owned()
            } else {
                format!("NOT {keyword}")
            }
        };
        if let Some(list) = expr.downcast_ref::<InListExpr>() {
            let value = self.print(list.expr());
            let items = list.list().iter();
            let items = items.map(|item| self.print_as(item, value.sql_type));
            let items = Sql::call("", &items.collect_vec());
            return Some(value.infix(&keyword("IN", list.negated()), &items));
        }
        if let Some(like) = expr.downcast_ref::<LikeExpr>() {
            let name = if like.case_insensitive() {
                "ILIKE"
            } else {
                "LIKE"
            };
            let operator = keyword(name, like.negated());
            return Some(
                self.print(like.expr())
                    .infix(&operator, &self.like_pattern(like.pattern())),
            );
        }
        let (value, pattern) = functions::as_like(expr)?;
        Some(
            self.print(value)
                .infix(&keyword("LIKE", false), &self.print(pattern)),
        )
    }

    /// Prints one of Arrow's casts, which lose nothing. Within one family of types it is left out.
    fn widening_cast(self, cast: &CastExpr) -> Sql {
        let operand = self.print(cast.expr());
        let Some(target) = sql_type_of(cast.cast_type()) else {
            return operand;
        };
        let is_no_op = operand.sql_type.is_some_and(|source| {
            is_same_kind(source, target)
                || source.arrow() == target.arrow()
                || (source.is_integer() && target.is_integer())
        });
        // Nothing widens to bytes, so such an operand is a sort key, which is printed as its value.
        let is_of_sort_key = target == SqlType::Bytes;
        if is_no_op || is_of_sort_key || functions::is_cast_of_part(&operand, target) {
            operand
        } else {
            operand.cast(&target.name()).typed(Some(target))
        }
    }

    #[recursive::recursive]
    fn case(self, case: &CaseExpr, context: Option<SqlType>) -> Sql {
        if let Some(connective) = short_circuited(case) {
            return self.print(connective);
        }
        if let Some(args) = coalesced(case) {
            let printed = self.print_alike(&args, context);
            let sql_type = printed.iter().find_map(|arg| arg.sql_type);
            return Sql::call("COALESCE", &printed).typed(sql_type);
        }
        let mut text = String::from("CASE");
        if let Some(operand) = case.expr() {
            text += &format!(" {}", self.print(operand).text);
        }
        let branches = case.when_then_expr();
        let mut results = branches.iter().map(|(_, result)| result).collect_vec();
        if let Some(otherwise) = case.else_expr()
            && !constant(otherwise).is_some_and(ScalarValue::is_null)
        {
            results.push(otherwise);
        }
        let mut results = self.print_alike(&results, context);
        let sql_type = results.iter().find_map(|result| result.sql_type);
        let otherwise = results.split_off(branches.len()).pop();
        for ((condition, _), result) in branches.iter().zip(results) {
            let condition = self.print(condition);
            text += &format!(" WHEN {} THEN {}", condition.text, result.text);
        }
        if let Some(otherwise) = otherwise {
            text += &format!(" ELSE {}", otherwise.text);
        }
        Sql::atom(text + " END").typed(sql_type)
    }
}

fn constant(expr: &Expr) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

fn is_float_zero(expr: &Expr) -> bool {
    matches!(
        constant(expr),
        Some(ScalarValue::Float32(Some(0.0)) | ScalarValue::Float64(Some(0.0)))
    )
}

/// Finds the `AND` or `OR` in a `CASE` that was made only to skip its second operand.
fn short_circuited(case: &CaseExpr) -> Option<&Expr> {
    let [(condition, result)] = case.when_then_expr() else {
        return None;
    };
    let guard = condition.downcast_ref::<BinaryExpr>()?;
    let otherwise = case.else_expr()?;
    let connective = otherwise.downcast_ref::<BinaryExpr>()?;
    let deciding_value = match connective.op() {
        Operator::And => ScalarValue::Boolean(Some(false)),
        Operator::Or => ScalarValue::Boolean(Some(true)),
        _ => return None,
    };
    let is_guard = *guard.op() == Operator::Eq
        && guard.left() == connective.left()
        && constant(guard.right()) == Some(&deciding_value)
        && constant(result) == Some(&deciding_value);
    is_guard.then_some(otherwise)
}

/// Finds the arguments of a `COALESCE` that has been written as a `CASE`.
fn coalesced(case: &CaseExpr) -> Option<Vec<&Expr>> {
    let mut args = Vec::new();
    for (condition, result) in case.when_then_expr() {
        if condition.downcast_ref::<IsNotNullExpr>()?.arg() != result {
            return None;
        }
        args.push(result);
    }
    args.push(case.else_expr()?);
    Some(args)
}
