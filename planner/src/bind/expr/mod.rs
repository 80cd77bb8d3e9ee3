//! Binds expressions: each kind of syntax is handed to the file that gives it its meaning.

mod array;
pub(super) mod cast;
pub(super) mod coerce;
pub(super) mod common_type;
mod comparison;
mod conditional;
mod label;
mod literal;
mod predicate;
mod row;
mod row_type;
mod subquery;
pub(super) mod subscript;
mod typed;

pub(super) use covey_exec::functions::math::numeric;
use covey_sql::ast;
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, Operator, lit};

pub(super) use self::comparison::no_such_operator;
pub(super) use self::conditional::check_repeatable;
pub(super) use self::label::label;
pub(super) use self::typed::{Typed, Untyped};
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

    /// Binds an expression that must be boolean. An error names the `clause` that it stands in.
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
                other => self.operator_call(operator, [other]),
            },
            Ast::Infix {
                left,
                operator,
                right,
            } => match comparison::comparison(operator) {
                Some(operator) => self.compare(left, operator, right),
                None => self.operator_call(operator, [&**left, right]),
            },
            Ast::Connective(connective, terms) => self.connective(*connective, terms),
            Ast::Not(operand) => Ok(Typed::boolean(!self.condition("NOT", operand)?)),
            Ast::Is {
                value,
                test,
                is_negated,
            } => self.is_test(value, *test, *is_negated),
            Ast::IsDistinct {
                left,
                right,
                is_negated,
            } => {
                let operator = if *is_negated {
                    Operator::IsNotDistinctFrom
                } else {
                    Operator::IsDistinctFrom
                };
                self.compare(left, operator, right)
            }
            Ast::Between(between) => self.between(between).map(negate_if(between.is_negated)),
            Ast::InList {
                value,
                list,
                is_negated,
            } => self.in_list(value, list).map(negate_if(*is_negated)),
            Ast::PatternMatch(test) => self.pattern_match(test).map(negate_if(test.is_negated)),
            Ast::Overlaps(left, right) => self.overlaps(left, right),
            Ast::Case(case) => self.case(case),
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
                .compare_with_any_row(value, Operator::Eq, query)
                .map(negate_if(*is_negated)),
            Ast::Quantified(test) => {
                self.quantified(&test.left, &test.operator, &test.right, test.is_all)
            }
        }
    }

    /// A cast around `ARRAY[…]` gives each element its type, so the array may be empty.
    fn written_cast(&mut self, value: &ast::Expr, target: &ast::TypeName) -> Result<Typed> {
        if let Some(row) = self.cast_to_row_type(value, target)? {
            return Ok(row);
        }
        let target = target.sql_type()?;
        let value = match (value, target.element()) {
            (ast::Expr::Array(members), Some(element)) => self.array(members, Some(element))?,
            _ => self.expr(value)?,
        };
        self.explicit_cast(value, target)
    }

    fn operator_call<'e>(
        &mut self,
        name: &str,
        args: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Typed> {
        let args = self.exprs(args)?;
        self.call(name, args)
    }
}

/// Gives a function that negates a boolean value, or that leaves it as it is.
pub(super) fn negate_if(is_negated: bool) -> impl Fn(Typed) -> Typed {
    move |value| {
        if is_negated {
            Typed::boolean(!value.expr)
        } else {
            value
        }
    }
}
