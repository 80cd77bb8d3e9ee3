//! Binds expressions.

pub(super) mod cast;
pub(super) mod coerce;
mod composite;
mod conditional;
mod label;
mod literal;
mod predicate;
mod subquery;
mod typed;

pub(super) use conditional::check_repeatable;
use covey_sql::ast::{self, Test};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, Operator, lit};
pub(super) use label::label;

pub(super) use covey_exec::functions::math::numeric;
pub(super) use typed::{Typed, Untyped};

use super::Binder;

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: &ast::Expr) -> Result<Typed> {
        self.nested(|binder| binder.expr_unguarded(expr))
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn condition(&mut self, clause: &str, expr: &ast::Expr) -> Result<Expr> {
        let value = self.expr(expr)?;
        self.argument_of(clause, value, SqlType::Boolean)
    }

    #[recursive::recursive]
    fn expr_unguarded(&mut self, expr: &ast::Expr) -> Result<Typed> {
        use ast::Expr as Ast;

        match expr {
            Ast::Null => Ok(Typed::unknown(Untyped::Null)),
            Ast::Boolean(truth) => Ok(Typed::boolean(lit(*truth))),
            Ast::Number(written) => literal::number(written),
            Ast::String(literal) => Ok(Typed::unknown(Untyped::Literal(literal.clone()))),
            Ast::TypedString(type_name, literal) => self.typed_string(type_name, literal),
            Ast::Parameter(number) => self.parameter(*number),
            Ast::Default => bail!(SYNTAX_ERROR, "DEFAULT is not allowed in this context"),

            Ast::Column(name) => self
                .column_reference(&name.parts)
                .map_err(|error| error.at(name.span.start)),
            Ast::AllColumns(table) => self.whole_row(table.last()),
            Ast::Field(row, name) => self.field(row, name),
            Ast::AllFields(_) => Err(Error::unsupported("row expansion via \"*\" here")),
            Ast::Subscripted(value, subscripts) => self.subscripted(value, subscripts),
            Ast::Array(members) => self.array(members, None),
            Ast::Row(members) => self.row(members),
            Ast::Cast(value, target) => self.written_cast(value, target),
            Ast::Collate(value) => self.expr(value),

            Ast::Prefix { operator, operand } => match &**operand {
                Ast::Number(digits) if operator == "-" => literal::number(&format!("-{digits}")),
                other => self.call_on(operator, [other]),
            },
            Ast::Infix {
                left,
                operator,
                right,
            } => match predicate::comparison(operator) {
                Some(operator) => self.compare(left, operator, right),
                None => self.call_on(operator, [&**left, right]),
            },
            Ast::Connective(connective, terms) => self.connective(*connective, terms),
            Ast::Not(operand) => Ok(Typed::boolean(!self.condition("NOT", operand)?)),
            Ast::Is {
                value,
                test,
                is_negated,
            } => self.test(value, *test, *is_negated),
            Ast::IsDistinct {
                left,
                right,
                is_negated: false,
            } => self.compare(left, Operator::IsDistinctFrom, right),
            Ast::IsDistinct {
                left,
                right,
                is_negated: true,
            } => self.compare(left, Operator::IsNotDistinctFrom, right),
            Ast::Between(between) => self.between(between).map(negate_if(between.is_negated)),
            Ast::InList {
                value,
                list,
                is_negated,
            } => self.in_list(value, list).map(negate_if(*is_negated)),
            Ast::PatternMatch(test) => self.pattern_match(test).map(negate_if(test.is_negated)),
            Ast::Overlaps(left, right) => self.overlaps(left, right),
            Ast::Case(case) => self.case(
                case.operand.as_ref(),
                &case.branches,
                case.otherwise.as_ref(),
            ),
            Ast::Call(call) => self
                .function(call)
                .map_err(|error| error.at(call.name.span.start)),

            Ast::Subquery(query) => self.scalar_subquery(query),
            Ast::Exists(query) => self.exists(query),
            Ast::ArraySubquery(query) => self.array_subquery(query),
            Ast::InSubquery {
                value,
                query,
                is_negated,
            } => self
                .any_row(value, Operator::Eq, query)
                .map(negate_if(*is_negated)),
            Ast::Quantified(test) => {
                self.quantified(&test.left, &test.operator, &test.right, test.is_all)
            }
        }
    }

    /// A cast around `ARRAY[…]` gives each element its type, so the array may be empty.
    fn written_cast(&mut self, value: &ast::Expr, target: &ast::TypeName) -> Result<Typed> {
        let target = target.sql_type()?;
        let value = match (value, target.element()) {
            (ast::Expr::Array(members), Some(element)) => self.array(members, Some(element))?,
            _ => self.expr(value)?,
        };
        self.explicit_cast(value, target)
    }

    fn test(&mut self, value: &ast::Expr, test: Test, is_negated: bool) -> Result<Typed> {
        let (clause, build): (_, fn(Expr) -> Expr) = match (test, is_negated) {
            (Test::Null, _) => return self.null_test(value, !is_negated),
            (Test::True, false) => ("IS TRUE", Expr::is_true),
            (Test::True, true) => ("IS NOT TRUE", Expr::is_not_true),
            (Test::False, false) => ("IS FALSE", Expr::is_false),
            (Test::False, true) => ("IS NOT FALSE", Expr::is_not_false),
            (Test::Unknown, false) => ("IS UNKNOWN", Expr::is_null),
            (Test::Unknown, true) => ("IS NOT UNKNOWN", Expr::is_not_null),
        };
        Ok(Typed::boolean(build(self.condition(clause, value)?)))
    }

    fn call_on<'e>(
        &mut self,
        name: &str,
        args: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Typed> {
        let args = self.exprs(args)?;
        self.call(name, args)
    }
}

pub(super) fn negate_if(is_negated: bool) -> impl Fn(Typed) -> Typed {
    move |value| {
        if is_negated {
            Typed::boolean(!value.expr)
        } else {
            value
        }
    }
}
