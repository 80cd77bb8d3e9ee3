//! Binds a cast to the type of a relation's rows, as in `NULL::orders`.

use covey_exec::functions::array::construction::ARRAY;
use covey_sql::ast::{self, ObjectName, TypeName};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::lexer::Span;
use covey_sql::types::SqlType;

use super::cast::Strength;
use super::coerce::only_if;
use super::{Typed, check_repeatable};
use crate::bind::Binder;

/// The name and the type of each field.
type Shape = Vec<(String, SqlType)>;

impl Binder<'_> {
    /// Gives `None` unless the type's name is that of a relation, and of no built-in type.
    pub(super) fn cast_to_row_type(
        &mut self,
        value: &ast::Expr,
        target: &TypeName,
    ) -> Result<Option<Typed>> {
        let Some(shape) = self.relation_shape(target)? else {
            return Ok(None);
        };
        let row_type = self.record_type(shape.clone())?;
        let cast = match value {
            ast::Expr::Array(members) if target.is_array => {
                let mut rows = Vec::new();
                for member in members {
                    rows.push(self.cast_to_shape(member, &shape, &target.name)?);
                }
                self.internal(&ARRAY, rows, row_type.array())
            }
            _ if target.is_array => {
                let array = self.expr(value)?;
                self.explicit_cast(array, row_type.array())?
            }
            _ => self.cast_to_shape(value, &shape, &target.name)?,
        };
        Ok(Some(cast))
    }

    fn cast_to_shape(
        &mut self,
        value: &ast::Expr,
        shape: &Shape,
        type_name: &str,
    ) -> Result<Typed> {
        if let ast::Expr::Row(members) = value {
            let values = self.members(members)?;
            return self.cast_fields(values, shape, type_name);
        }
        let row = self.expr(value)?;
        let row_type = self.record_type(shape.clone())?;
        if row.sql_type == row_type || row.sql_type.is_text() {
            return self.explicit_cast(row, row_type);
        }
        let Some(fields) = self.fields_of(&row) else {
            return Err(cannot_cast(&row.type_name(), type_name));
        };
        check_repeatable(&row, fields.len() + 1)?;
        let values = fields.into_iter().map(|(_, value)| value).collect();
        let cast = self.cast_fields(values, shape, type_name)?;
        Ok(only_if(row.expr.is_not_null(), cast))
    }

    /// Lists the columns of the relation that a type names. The user must be allowed to read it.
    fn relation_shape(&mut self, target: &TypeName) -> Result<Option<Shape>> {
        let is_missing = |error: Error| error.state == SqlState::UNDEFINED_OBJECT;
        if !target.sql_type().is_err_and(is_missing) || !target.modifiers.is_empty() {
            return Ok(None);
        }
        let name = ObjectName::unqualified(&target.name, Span { start: 0, end: 0 });
        if self.context.find_relation(&name)?.is_none() {
            return Ok(None);
        }
        // Stored text follows a relation that is renamed only where it names it as a relation.
        if !self.mode().naming.is_current() {
            return Err(Error::unsupported(
                "a table's row type in a stored definition",
            ));
        }
        let columns = self.catalog_relation(&name, None)?.columns.into_iter();
        let shape = columns.map(|column| (column.name, column.sql_type));
        Ok(Some(shape.collect()))
    }

    fn cast_fields(&mut self, values: Vec<Typed>, shape: &Shape, type_name: &str) -> Result<Typed> {
        if values.len() != shape.len() {
            return Err(cannot_cast("record", type_name));
        }
        let mut fields = Vec::with_capacity(values.len());
        for (value, (name, sql_type)) in values.into_iter().zip(shape) {
            let cast = self.explicit_cast(value, *sql_type)?;
            // A cast to a bare `numeric` keeps a narrower type, but the row must have the table's.
            let cast = self.cast(cast, *sql_type, Strength::Explicit);
            fields.push((name.clone(), cast));
        }
        self.record(fields)
    }
}

fn cannot_cast(source: &str, target: &str) -> Error {
    SqlState::CANNOT_COERCE.error(format!("cannot cast type {source} to {target}"))
}
