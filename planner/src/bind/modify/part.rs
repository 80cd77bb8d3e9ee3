//! Binds a value that is given to a column, or to a part of one such as `a[1]`.

use covey_sql::ast::PartStep;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::SqlType;
use covey_storage::catalog::Column;
use datafusion::logical_expr::Expr;

use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::Strength;
use crate::bind::expr::subscript::subscripted_type;

/// Gives the type of the part of a column that the steps lead to.
pub(super) fn part_type(column: &Column, steps: &[PartStep]) -> Result<SqlType> {
    let mut sql_type = column.sql_type;
    for step in steps {
        sql_type = match step {
            PartStep::Subscripts(subscripts) => subscripted_type(sql_type, subscripts)?,
            PartStep::Field(field) => bail!(
                DATATYPE_MISMATCH,
                "cannot assign to field \"{field}\" of column \"{}\" because its type {} is not \
                 a composite type",
                column.name,
                sql_type.name()
            ),
        };
    }
    Ok(sql_type)
}

/// Checks that `DEFAULT` is given to a whole column, since a part has none.
pub(super) fn check_takes_default(steps: &[PartStep]) -> Result<()> {
    let part = match steps.first() {
        None => return Ok(()),
        Some(PartStep::Subscripts(_)) => "an array element",
        Some(PartStep::Field(_)) => "a subfield",
    };
    bail!(FEATURE_NOT_SUPPORTED, "cannot set {part} to DEFAULT")
}

impl Binder<'_> {
    /// Casts a value to the type of a part. With no steps, the part is the whole column.
    pub(super) fn cast_to_part(
        &mut self,
        value: Typed,
        column: &Column,
        steps: &[PartStep],
    ) -> Result<Typed> {
        if steps.is_empty() {
            return Ok(Typed::new(self.assign(value, column)?, column.sql_type));
        }
        let target = part_type(column, steps)?;
        let source_type = value.type_name();
        if let Some(value) = self.coerce(value, target, Strength::Assignment)? {
            return Ok(value);
        }
        let message = format!(
            "subscripted assignment to \"{}\" requires type {} but expression is of type \
             {source_type}",
            column.name,
            target.name()
        );
        Err(SqlState::DATATYPE_MISMATCH
            .error(message)
            .with_hint("You will need to rewrite or cast the expression."))
    }

    /// Gives the value that a column has once a part of its `old` value is assigned.
    pub(super) fn assign_part(
        &mut self,
        old: Expr,
        column: &Column,
        steps: &[PartStep],
        value: Typed,
    ) -> Result<Expr> {
        let value = self.cast_to_part(value, column, steps)?;
        let old = Typed::new(old, column.sql_type);
        match steps {
            [] => Ok(value.expr),
            [PartStep::Subscripts(subscripts)] => {
                Ok(self.assign_subscripted(old, subscripts, value)?.expr)
            }
            _ => Err(Error::bug("a column has a field")),
        }
    }
}
