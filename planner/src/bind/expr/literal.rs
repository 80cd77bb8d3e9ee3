//! Binds constants and parameters.

use covey_exec::functions::fail;
use covey_sql::ast::{StringLiteral, TypeName};
use covey_sql::error::{Result, bail};
use covey_sql::types::{SqlType, Style, parse_value};
use covey_storage::values::Numeric;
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
    let numeric = SqlType::Numeric(Numeric::BARE);
    let error = match parse_value(written, numeric, &Style::STORED) {
        Ok(value) => return Ok(value.into()),
        Err(error) => error,
    };
    if parse_value(written, SqlType::Double, &Style::STORED).is_err() {
        return Err(error);
    }
    // The number is too long for a numeric of ours, but it may be meant as a float, as in
    // `1e300::float8`. So it fails only if it is used as a numeric.
    Ok(Typed {
        expr: fail(&error, numeric),
        sql_type: numeric,
        untyped: Some(Untyped::Literal(written.into())),
    })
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
