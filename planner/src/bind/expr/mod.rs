//! Binds expressions.

pub(super) mod cast;
pub(super) mod coerce;
mod composite;
mod conditional;
mod label;
mod literal;
pub(super) mod numeric;
mod predicate;
mod subquery;
mod typed;

pub(super) use conditional::check_repeatable;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::syntax::{identifier, name_parts, type_name};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, Operator};
pub(super) use label::label;
pub(super) use predicate::row_members;
use sqlparser::ast::{
    self, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, TrimWhereField, UnaryOperator,
};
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
            Ast::Nested(inner) => self.expr(inner),
            _ if super::query::is_default(expr) => {
                Err(SqlState::SYNTAX_ERROR.error("DEFAULT is not allowed in this context"))
            }
            Ast::Identifier(name) => match self
                .session_value(&identifier(name))
                .filter(|_| name.quote_style.is_none() && is_value_keyword(name))
            {
                Some(value) => Ok(value),
                None => self
                    .column_reference(&[identifier(name)])
                    .map_err(|error| error.at(name.span.start)),
            },
            Ast::CompoundIdentifier(path) => self
                .column_reference(&path.iter().map(identifier).collect::<Vec<_>>())
                .map_err(|error| error.at(path[0].span.start)),
            Ast::Value(value) => self.literal(value),
            Ast::Interval(interval) => self.interval_literal(interval),
            Ast::TypedString(typed) => {
                let target = match &typed.data_type {
                    ast::DataType::Char(None) | ast::DataType::Character(None) => {
                        SqlType::Char(None)
                    }
                    other => type_name::sql_type(other)?,
                };
                let value = self.literal(&typed.value)?;
                self.explicit_cast(value, target)
            }
            Ast::Cast {
                kind: CastKind::Cast | CastKind::DoubleColon,
                expr,
                data_type,
                array,
                format: None,
            } => {
                let target = type_name::sql_type(data_type)
                    .map(|named| if *array { named.array() } else { named })?;
                let value = match (unparenthesized(expr), target.element()) {
                    (Ast::Array(array), Some(element)) => self.array(array, Some(element))?,
                    _ => self.expr(expr)?,
                };
                self.explicit_cast(value, target)
            }
            Ast::Collate { expr, collation }
                if name_parts(collation).last().is_some_and(|name| {
                    ["C", "POSIX", "default", "ucs_basic"].contains(&name.as_str())
                }) =>
            {
                self.expr(expr)
            }

            Ast::UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } => Ok(Typed::boolean(!self.condition("NOT", expr)?)),
            Ast::UnaryOp { op, expr } => match (op, unparenthesized(expr)) {
                (
                    UnaryOperator::Minus,
                    Ast::Value(ast::ValueWithSpan {
                        value: ast::Value::Number(digits, _),
                        ..
                    }),
                ) => literal::number(&format!("-{digits}")),
                _ => self.call_on(&op.to_string(), [&**expr]),
            },
            Ast::BinaryOp {
                op: op @ (BinaryOperator::And | BinaryOperator::Or),
                ..
            } => self.connective(expr, op),
            Ast::BinaryOp {
                left,
                op: BinaryOperator::Overlaps,
                right,
            } => self.overlaps(left, right),
            Ast::BinaryOp { left, op, right } => match predicate::comparison(op) {
                Some(operator) => self.compare(left, operator, right),
                None => self.call_on(&op.to_string(), [&**left, right]),
            },
            Ast::IsDistinctFrom(left, right) => self.compare(left, Operator::IsDistinctFrom, right),
            Ast::IsNotDistinctFrom(left, right) => {
                self.compare(left, Operator::IsNotDistinctFrom, right)
            }
            Ast::IsNull(value) => self.null_test(value, true),
            Ast::IsNotNull(value) => self.null_test(value, false),
            Ast::IsTrue(value) => Ok(Typed::boolean(self.condition("IS TRUE", value)?.is_true())),
            Ast::IsNotTrue(value) => Ok(Typed::boolean(
                self.condition("IS NOT TRUE", value)?.is_not_true(),
            )),
            Ast::IsFalse(value) => Ok(Typed::boolean(
                self.condition("IS FALSE", value)?.is_false(),
            )),
            Ast::IsNotFalse(value) => Ok(Typed::boolean(
                self.condition("IS NOT FALSE", value)?.is_not_false(),
            )),
            Ast::IsUnknown(value) => Ok(Typed::boolean(
                self.condition("IS UNKNOWN", value)?.is_null(),
            )),
            Ast::IsNotUnknown(value) => Ok(Typed::boolean(
                self.condition("IS NOT UNKNOWN", value)?.is_not_null(),
            )),
            Ast::Between {
                expr,
                negated,
                low,
                high,
            } => self.between(expr, low, high).map(negate_if(*negated)),
            Ast::InList {
                expr,
                list,
                negated,
            } => self.in_list(expr, list).map(negate_if(*negated)),
            Ast::Like {
                negated,
                any: false,
                expr,
                pattern,
                escape_char,
            } => self
                .like("~~", expr, pattern, escape_char)
                .map(negate_if(*negated)),
            Ast::ILike {
                negated,
                any: false,
                expr,
                pattern,
                escape_char,
            } => self
                .like("~~*", expr, pattern, escape_char)
                .map(negate_if(*negated)),
            Ast::Case {
                operand,
                conditions,
                else_result,
                ..
            } => self.case(operand.as_deref(), conditions, else_result.as_deref()),

            Ast::Subquery(query) => self.scalar_subquery(query),
            Ast::Exists { subquery, negated } => self.exists(subquery).map(negate_if(*negated)),
            Ast::InSubquery {
                expr,
                subquery,
                negated,
            } => self
                .any_row(expr, Operator::Eq, subquery)
                .map(negate_if(*negated)),
            Ast::AnyOp {
                left,
                compare_op,
                right,
                ..
            } => self.quantified(left, compare_op, right, false),
            Ast::AllOp {
                left,
                compare_op,
                right,
            } => self.quantified(left, compare_op, right, true),

            Ast::Function(function) => self
                .function(function)
                .map_err(|error| error.at(ast::Spanned::span(&function.name).start)),
            Ast::Extract { field, expr, .. } => {
                let field = match field {
                    DateTimeField::Custom(name) => name.value.clone(),
                    keyword => keyword.to_string(),
                };
                let args = vec![Typed::text(field.to_lowercase()), self.expr(expr)?];
                self.call("extract", args)
            }
            Ast::Ceil {
                expr,
                field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
            } => self.call_on("ceil", [&**expr]),
            Ast::Floor {
                expr,
                field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
            } => self.call_on("floor", [&**expr]),
            Ast::Position { expr, r#in } => self.call_on("strpos", [&**r#in, expr]),
            Ast::Substring {
                expr,
                substring_from,
                substring_for,
                shorthand,
                ..
            } => {
                let mut args = vec![
                    self.expr(expr)?,
                    substring_from
                        .as_ref()
                        .map_or(Ok(Typed::integer(1)), |from| self.expr(from))?,
                ];
                args.extend(self.exprs(substring_for.as_deref())?);
                self.call(if *shorthand { "substr" } else { "substring" }, args)
            }
            Ast::Trim {
                expr,
                trim_where,
                trim_what,
                trim_characters,
            } => {
                let characters = trim_what
                    .as_deref()
                    .into_iter()
                    .chain(trim_characters.iter().flatten());
                self.call_on(
                    trim_function(trim_where),
                    std::iter::once(&**expr).chain(characters),
                )
            }

            Ast::Overlay {
                expr,
                overlay_what,
                overlay_from,
                overlay_for,
            } => self.call_on(
                "overlay",
                [expr, overlay_what, overlay_from]
                    .into_iter()
                    .chain(overlay_for)
                    .map(AsRef::as_ref),
            ),
            Ast::AtTimeZone {
                timestamp,
                time_zone,
            } => self.call_on("timezone", [&**time_zone, timestamp]),
            Ast::SimilarTo {
                negated,
                expr,
                pattern,
                escape_char,
            } => {
                let escape = escape_char
                    .as_ref()
                    .map_or(Ok(Typed::text("\\")), |escape| self.literal(escape))?;
                let (value, pattern) = (self.expr(expr)?, self.expr(pattern)?);
                let pattern = self.call("similar_to_escape", vec![pattern, escape])?;
                self.call("~", vec![value, pattern])
                    .map(negate_if(*negated))
            }

            Ast::Tuple(members) => self.row(members),
            Ast::QualifiedWildcard(table, _) => {
                self.whole_row(&name_parts(table).pop().unwrap_or_default())
            }
            Ast::Array(array) => self.array(array, None),
            Ast::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            other => Err(Error::unsupported(format_args!(
                "the expression \"{other:.80}\"",
                other = other.to_string()
            ))),
        }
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

fn is_value_keyword(name: &ast::Ident) -> bool {
    [
        "current_schema",
        "current_role",
        "current_catalog",
        "current_user",
        "session_user",
        "user",
    ]
    .contains(&identifier(name).as_str())
}

fn trim_function(side: &Option<TrimWhereField>) -> &'static str {
    match side {
        Some(TrimWhereField::Leading) => "ltrim",
        Some(TrimWhereField::Trailing) => "rtrim",
        Some(TrimWhereField::Both) | None => "btrim",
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

pub(super) fn unparenthesized(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}
