use std::sync::Arc;

use covey_exec::functions::{Kernel, datetime, library};
use covey_sql::ast::StringLiteral;
use covey_sql::error::Result;
use covey_sql::types::{SqlType, Style, Value, has_own_key, parse_value};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit};

use crate::plan::expr::{fold, null, text};

/// An expression with its SQL type.
#[derive(Clone, Debug)]
pub(in crate::bind) struct Typed {
    pub(in crate::bind) expr: Expr,
    /// Text, if it is `untyped` and nothing decides otherwise.
    pub(in crate::bind) sql_type: SqlType,
    pub(in crate::bind) untyped: Option<Untyped>,
}

/// What PostgreSQL calls the type `unknown`: it takes the type that its place asks for.
#[derive(Clone, Debug)]
pub(in crate::bind) enum Untyped {
    Null,
    Literal(StringLiteral),
    Parameter(usize),
}

impl Typed {
    pub(in crate::bind) fn new(expr: Expr, sql_type: SqlType) -> Self {
        Self {
            expr: fold(expr),
            sql_type,
            untyped: None,
        }
    }

    pub(in crate::bind) fn boolean(expr: Expr) -> Self {
        Self::new(expr, SqlType::Boolean)
    }

    pub(in crate::bind) fn integer(value: i32) -> Self {
        Self::new(lit(value), SqlType::Integer)
    }

    pub(in crate::bind) fn text(value: impl Into<String>) -> Self {
        Self::new(text(value), SqlType::Text)
    }

    pub(in crate::bind) fn null(sql_type: SqlType) -> Self {
        Self::new(null(&sql_type.arrow()), sql_type)
    }

    /// A constant, from its text in an array.
    pub(in crate::bind) fn of_element(stored: &str, sql_type: SqlType) -> Result<Self> {
        match sql_type {
            SqlType::Reg(_) | SqlType::Record(_) => Ok(Self::new(text(stored), sql_type)),
            _ => Ok(parse_value(stored, sql_type, &Style::STORED)?.into()),
        }
    }

    pub(in crate::bind) fn unknown(untyped: Untyped) -> Self {
        let as_text = if let Untyped::Literal(value) = &untyped {
            Self::text(&value.text)
        } else {
            Self::null(SqlType::Text)
        };
        Self {
            untyped: Some(untyped),
            ..as_text
        }
    }

    pub(in crate::bind) fn kernel(
        kernel: &'static Kernel,
        args: impl IntoIterator<Item = Self>,
        result: SqlType,
    ) -> Self {
        Self::new(
            kernel.call(
                args.into_iter().map(|arg| arg.expr).collect(),
                result.arrow(),
            ),
            result,
        )
    }

    /// The first function of the library that has this name. The arguments have its parameters' types.
    pub(in crate::bind) fn internal(
        name: &str,
        args: impl IntoIterator<Item = Self>,
        result: SqlType,
        style: &Style,
    ) -> Self {
        let args = args
            .into_iter()
            .map(|arg| (arg.expr, arg.sql_type))
            .collect();
        Self::new(
            library::named(name)[0].call(args, result, style, None, None),
            result,
        )
    }

    /// One of DataFusion's functions, which take 64-bit integers and choose their own result types.
    pub(in crate::bind) fn fusion(
        function: Arc<ScalarUDF>,
        args: impl IntoIterator<Item = Self>,
        result: SqlType,
    ) -> Self {
        let args = args.into_iter().map(|arg| {
            if arg.sql_type.is_integer() {
                arg.widen(SqlType::BigInt).expr
            } else {
                arg.expr
            }
        });
        Self::new(
            cast(
                fold(Expr::ScalarFunction(ScalarFunction::new_udf(
                    function,
                    args.collect(),
                ))),
                result.arrow(),
            ),
            result,
        )
    }

    /// A cast that cannot fail, and in which Arrow agrees with PostgreSQL.
    pub(in crate::bind) fn widen(self, target: SqlType) -> Self {
        if self.sql_type.arrow() == target.arrow() {
            self.labelled(target)
        } else {
            Self::new(cast(self.expr, target.arrow()), target)
        }
    }

    /// The same values, as another type that holds them in the same way.
    pub(in crate::bind) fn labelled(self, sql_type: SqlType) -> Self {
        Self {
            expr: self.expr,
            sql_type,
            untyped: None,
        }
    }

    pub(in crate::bind) fn is_literal(&self) -> bool {
        matches!(self.expr, Expr::Literal(..))
    }

    /// `None` unless it is a constant text that is not NULL.
    pub(in crate::bind) fn constant_text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }

    pub(in crate::bind) fn type_name(&self) -> String {
        if self.untyped.is_some() {
            "unknown".into()
        } else {
            self.sql_type.name()
        }
    }

    /// What to compare, sort and group by. Values that differ can be equal, as a day and 24 hours are.
    pub(in crate::bind) fn key(self) -> Expr {
        match self.sql_type {
            SqlType::Interval(_) => {
                Self::kernel(
                    &datetime::INTERVAL_SPAN,
                    [self],
                    super::numeric::exact(30, 0),
                )
                .expr
            }
            SqlType::Reg(_) => Self::internal(":oid_of", [self], SqlType::Oid, &Style::STORED).expr,
            sql_type if has_own_key(sql_type) => {
                Self::internal(":key", [self], SqlType::Bytes, &Style::STORED).expr
            }
            // Adding zero turns -0 into 0.
            SqlType::Real => fold(self.expr + lit(0_f32)),
            SqlType::Double => fold(self.expr + lit(0_f64)),
            _ => self.expr,
        }
    }
}

impl From<Value> for Typed {
    fn from(value: Value) -> Self {
        Self::new(lit(value.scalar), value.sql_type)
    }
}
