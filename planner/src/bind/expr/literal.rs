//! Constants and parameters.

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
    Ok(match written.parse::<i64>() {
        Ok(whole) => i32::try_from(whole)
            .map_or_else(|_| Typed::new(lit(whole), SqlType::BigInt), Typed::integer),
        Err(_) => match parse_value(written, SqlType::Numeric(Numeric::BARE), &Style::STORED) {
            Ok(value) => value.into(),
            // Too long for a numeric of ours, but it may be meant as a float: `1e300::float8`.
            Err(error) => match parse_value(written, SqlType::Double, &Style::STORED) {
                Ok(_) => {
                    let failing =
                        covey_exec::functions::fail(&error, SqlType::Numeric(Numeric::BARE));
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
    pub(super) fn parameter(&mut self, number: usize) -> Result<Typed> {
        match (&mut self.parameters, number.checked_sub(1)) {
            (Parameters::Given(values), Some(position)) if position < values.len() => {
                Ok(values[position].clone().into())
            }
            (Parameters::Described(types), Some(position @ ..MAX_PARAMETERS)) => {
                types.resize(types.len().max(number), None);
                Ok(types[position]
                    .map_or_else(|| Typed::unknown(Untyped::Parameter(position)), Typed::null))
            }
            _ => bail!(UNDEFINED_PARAMETER, "there is no parameter ${number}"),
        }
    }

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
