//! Binds constants and parameters.

use covey_sql::ast::{StringLiteral, TypeName};
use covey_sql::error::{Result, bail};
use covey_sql::types::{NUMERIC, SqlType, Style, parse_value};
use datafusion::logical_expr::lit;

use super::{Typed, Untyped};
use crate::bind::{Binder, Parameters};

/// The wire protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = u16::MAX as usize;

/// A number has the first type that holds it: integer, bigint, or numeric.
pub(super) fn number(written: &str) -> Result<Typed> {
    if let Ok(integer) = written.parse::<i32>() {
        return Ok(Typed::integer(integer));
    }
    if let Ok(integer) = written.parse::<i64>() {
        return Ok(Typed::new(lit(integer), SqlType::BigInt));
    }
    Ok(parse_value(written, NUMERIC, &Style::STORED)?.into())
}

impl Binder<'_> {
    /// Binds `$number`. While a statement is only described, a parameter is a NULL of its type.
    pub(super) fn parameter(&mut self, number: usize) -> Result<Typed> {
        match (&mut self.parameters, number.checked_sub(1)) {
            (Parameters::Given(values), Some(index)) if index < values.len() => {
                Ok(values[index].clone().into())
            }
            (Parameters::Described(types), Some(index)) if index < MAX_PARAMETERS => {
                if types.len() < number {
                    types.resize(number, None);
                }
                Ok(match types[index] {
                    Some(sql_type) => Typed::null(sql_type),
                    None => Typed::unknown(Untyped::Parameter(index)),
                })
            }
            _ => bail!(UNDEFINED_PARAMETER, "there is no parameter ${number}"),
        }
    }

    /// Binds a string that follows the name of its type, as in `date '2000-01-01'`.
    pub(super) fn typed_string(
        &mut self,
        type_name: &TypeName,
        literal: &StringLiteral,
    ) -> Result<Typed> {
        match type_name.sql_type()? {
            // In `interval '3' month` the last field is the unit, and anything finer is dropped.
            interval @ SqlType::Interval(_) => self.read_literal(literal, interval),
            target => self.explicit_cast(Typed::unknown(Untyped::Literal(literal.clone())), target),
        }
    }
}
