//! An expression with its SQL type, which is what the binder makes of every value.

use std::sync::Arc;

use covey_exec::functions::declaration::{Call, Function, Implementation, Operand};
use covey_exec::functions::math::numeric;
use covey_exec::functions::{cast as casts, datetime, record, registered};
use covey_sql::ast::StringLiteral;
use covey_sql::types::{NUMERIC, SqlType, Value, needs_sort_key};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit};

use crate::plan::expr::{fold, null, text};

/// An expression with its SQL type.
#[derive(Clone, Debug)]
pub(in crate::bind) struct Typed {
    pub(in crate::bind) expr: Expr,
    /// An untyped value has the type text, until something decides otherwise.
    pub(in crate::bind) sql_type: SqlType,
    pub(in crate::bind) untyped: Option<Untyped>,
}

/// What PostgreSQL calls the type `unknown`: a value that takes the type that its context asks for.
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

    /// Finishes a call. The arguments have the types of its function's parameters.
    pub(in crate::bind) fn of_call(call: Call, args: impl IntoIterator<Item = Self>) -> Self {
        let result_type = call.result_type();
        let operands = args.into_iter().map(Operand::from).collect();
        Self::new(call.on(operands), result_type)
    }

    /// Calls a function that reads nothing of the session, and is no rewrite. The arguments have
    /// the types of its parameters.
    pub(in crate::bind) fn call(
        function: &'static Function,
        args: impl IntoIterator<Item = Self>,
        result_type: SqlType,
    ) -> Self {
        match function.implementation {
            Implementation::DataFusion(udf) => Self::fusion(udf(), args, result_type),
            _ => Self::of_call(function.call(result_type), args),
        }
    }

    /// Calls one of DataFusion's functions, which take 64-bit integers and choose their own result
    /// types.
    pub(in crate::bind) fn fusion(
        function: Arc<ScalarUDF>,
        args: impl IntoIterator<Item = Self>,
        result_type: SqlType,
    ) -> Self {
        let mut exprs = Vec::new();
        for mut arg in args {
            if arg.sql_type.is_integer() {
                arg = arg.widen(SqlType::BigInt);
            }
            exprs.push(arg.expr);
        }
        let call = fold(Expr::ScalarFunction(ScalarFunction::new_udf(
            function, exprs,
        )));
        Self::new(cast(call, result_type.arrow()), result_type)
    }

    /// Makes a cast that cannot fail, and in which Arrow agrees with PostgreSQL.
    pub(in crate::bind) fn widen(self, target: SqlType) -> Self {
        if self.sql_type.arrow() == target.arrow() {
            self.labelled(target)
        } else {
            Self::new(cast(self.expr, target.arrow()), target)
        }
    }

    /// Gives the same values another type that holds them in the same way.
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

    /// Gives the text of a constant, unless it is NULL or of another type.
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

    /// Gives what to compare, sort and group by. Values that differ can be equal, as a day and 24
    /// hours are.
    pub(in crate::bind) fn key(self) -> Expr {
        match self.sql_type {
            SqlType::Interval(_) => {
                Self::call(&datetime::interval::SPAN, [self], numeric::exact(30, 0)).expr
            }
            SqlType::Reg(_) => Self::call(&registered::TO_OID, [self], SqlType::Oid).expr,
            sql_type if sql_type.is_variable_numeric() => self.numeric_key(),
            sql_type if needs_sort_key(sql_type) => {
                Self::call(&record::SORT_KEY, [self], SqlType::Bytes).expr
            }
            // Adding zero turns -0 into 0.
            SqlType::Real => fold(self.expr + lit(0_f32)),
            SqlType::Double => fold(self.expr + lit(0_f64)),
            _ => self.expr,
        }
    }

    /// Gives the key by which a numeric of any type is compared with a variable one.
    pub(super) fn numeric_key(self) -> Expr {
        Self::call(&casts::NUMERIC_KEY, [self], NUMERIC).expr
    }
}

impl From<Value> for Typed {
    fn from(value: Value) -> Self {
        Self::new(lit(value.scalar), value.sql_type)
    }
}

impl From<Typed> for Operand {
    fn from(value: Typed) -> Self {
        Self {
            expr: value.expr,
            sql_type: value.sql_type,
        }
    }
}
