//! Binds the constructor `ARRAY[…]`.

use covey_exec::functions::array::construction::{ARRAY, ARRAY_OF_ARRAYS};
use covey_sql::ast;
use covey_sql::error::{Result, SqlState};
use covey_sql::types::{RECORD, SqlType};

use super::Typed;
use crate::bind::Binder;

impl Binder<'_> {
    /// Binds an array. A cast around it gives `element_type`, which its members decide otherwise.
    pub(super) fn array(
        &mut self,
        members: &[ast::Expr],
        element_type: Option<SqlType>,
    ) -> Result<Typed> {
        if members.is_empty() && element_type.is_none() {
            let error =
                SqlState::INDETERMINATE_DATATYPE.error("cannot determine type of empty array");
            let hint = "Explicitly cast to the desired type, for example ARRAY[]::integer[].";
            return Err(error.with_hint(hint));
        }
        let mut values = Vec::new();
        for member in members {
            values.push(self.array_member(member, element_type)?);
        }
        let (unified, common) = self.unify("ARRAY", values)?;
        let args = unified.into_iter().map(|expr| Typed::new(expr, common));
        let function = if common.element().is_some() {
            &ARRAY_OF_ARRAYS
        } else {
            &ARRAY
        };
        let element_type = match element_type {
            // A cast to `record` leaves each row its fields.
            Some(RECORD) if !members.is_empty() => common,
            other => other.unwrap_or(common),
        };
        Ok(self.internal(function, args, element_type.array()))
    }

    /// Binds an element, or an array of one dimension less.
    fn array_member(&mut self, member: &ast::Expr, element_type: Option<SqlType>) -> Result<Typed> {
        let value = match member {
            ast::Expr::Array(inner) => self.nested(|binder| binder.array(inner, element_type))?,
            other => self.expr(other)?,
        };
        let Some(element_type) = element_type else {
            return Ok(value);
        };
        if value.sql_type.element().is_some() {
            self.explicit_cast(value, element_type.array())
        } else {
            self.explicit_cast(value, element_type)
        }
    }
}
