//! Constants and parameters.

use covey_sql::error::{Error, Result, bail};
use covey_sql::syntax::type_name::interval_type;
use covey_sql::types::{SqlType, Style, parse_value};
use covey_storage::values::Numeric;
use datafusion::logical_expr::lit;
use sqlparser::ast;

use super::{Typed, Untyped};
use crate::bind::fixed_literals::Literal;
use crate::bind::{Binder, Parameters};

/// The wire protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = u16::MAX as usize;

/// A number has the first type that holds it: integer, bigint, or numeric.
pub(super) fn number(written: &str) -> Result<Typed> {
    Ok(match written.parse::<i64>() {
        Ok(whole) => i32::try_from(whole)
            .map_or_else(|_| Typed::new(lit(whole), SqlType::BigInt), Typed::integer),
        Err(_) => match parse_value(written, SqlType::Numeric(Numeric::BARE), &Style::STORED) {
            Ok(value) => value.into(),
            // Too long for a numeric of ours, but it may be meant as a float: `1e300::float8`.
            Err(error) => match parse_value(written, SqlType::Double, &Style::STORED) {
                Ok(_) => {
                    let failing =
                        covey_exec::functions::misc::fail(&error, SqlType::Numeric(Numeric::BARE));
                    Typed {
                        expr: failing,
                        sql_type: SqlType::Numeric(Numeric::BARE),
                        untyped: Some(Untyped::Literal(written.into())),
                    }
                }
                Err(_) => return Err(error),
            },
        },
    })
}

impl Binder<'_> {
    pub(super) fn literal(&mut self, literal: &ast::ValueWithSpan) -> Result<Typed> {
        match &literal.value {
            ast::Value::Number(written, _) => number(written),
            ast::Value::Boolean(truth) => Ok(Typed::boolean(lit(*truth))),
            ast::Value::Null => Ok(Typed::unknown(Untyped::Null)),
            ast::Value::Placeholder(name) => self.parameter(name),
            ast::Value::SingleQuotedString(text)
            | ast::Value::EscapedStringLiteral(text)
            | ast::Value::UnicodeStringLiteral(text)
            | ast::Value::NationalStringLiteral(text)
            | ast::Value::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => {
                let text = covey_sql::types::text_from_bytes(text.as_bytes())?;
                Ok(Typed::unknown(Untyped::Literal(Literal {
                    text: text.to_owned(),
                    span: literal.span,
                })))
            }
            other => Err(Error::unsupported(format_args!("the constant {other}"))),
        }
    }

    fn parameter(&mut self, name: &str) -> Result<Typed> {
        let Some(number) = name
            .strip_prefix('$')
            .and_then(|digits| digits.parse::<usize>().ok())
        else {
            bail!(SYNTAX_ERROR, "syntax error at or near \"{name}\"");
        };
        match (&mut self.parameters, number.checked_sub(1)) {
            (Parameters::Given(values), Some(position)) if position < values.len() => {
                Ok(values[position].clone().into())
            }
            (Parameters::Described(types), Some(position @ ..MAX_PARAMETERS)) => {
                types.resize(types.len().max(number), None);
                Ok(types[position]
                    .map_or_else(|| Typed::unknown(Untyped::Parameter(position)), Typed::null))
            }
            _ => bail!(UNDEFINED_PARAMETER, "there is no parameter {name}"),
        }
    }

    /// `interval '3' month`: the last field is the unit of a bare number, and anything finer is dropped.
    pub(super) fn interval_literal(&mut self, literal: &ast::Interval) -> Result<Typed> {
        let Some(Untyped::Literal(written)) = self.expr(&literal.value)?.untyped else {
            bail!(
                SYNTAX_ERROR,
                "syntax error at or near \"{}\"",
                literal.value
            );
        };
        if literal.leading_precision.is_some()
            && literal.leading_field != Some(ast::DateTimeField::Second)
        {
            bail!(SYNTAX_ERROR, "syntax error at or near \"(\"");
        }
        let fields = literal
            .leading_field
            .iter()
            .chain(&literal.last_field)
            .map(ToString::to_string)
            .reduce(|first, last| format!("{first} TO {last}"));
        let sql_type = interval_type(
            fields,
            literal
                .fractional_seconds_precision
                .or(literal.leading_precision),
        )?;
        self.read_literal(&written, sql_type)
    }
}
