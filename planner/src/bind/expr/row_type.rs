//! Binds a cast to the type of a relation's rows, as in `NULL::orders`.

use covey_sql::ast::{self, ObjectName, TypeName};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::lexer::Span;
use covey_sql::types::SqlType;

use super::coerce::only_if;
use super::{Typed, Untyped};
use crate::bind::Binder;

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
        let value = self.expr(value)?;
        let sql_type = if target.is_array {
            row_type.array()
        } else {
            row_type
        };
        if matches!(value.untyped, Some(Untyped::Null)) {
            return Ok(Some(Typed::null(sql_type)));
        }
        if target.is_array || value.sql_type.is_text() {
            return self.explicit_cast(value, sql_type).map(Some);
        }
        self.cast_fields(value, shape, &target.name).map(Some)
    }

    /// Lists the columns of the relation that a type names. The user must be allowed to read it.
    fn relation_shape(&mut self, target: &TypeName) -> Result<Option<Vec<(String, SqlType)>>> {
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

    fn cast_fields(
        &mut self,
        row: Typed,
        shape: Vec<(String, SqlType)>,
        type_name: &str,
    ) -> Result<Typed> {
        let fields = self.fields_of(&row);
        let Some(fields) = fields.filter(|fields| fields.len() == shape.len()) else {
            bail!(
                CANNOT_COERCE,
                "cannot cast type {} to {type_name}",
                row.type_name()
            );
        };
        let mut cast = Vec::with_capacity(fields.len());
        for ((_, value), (name, sql_type)) in fields.into_iter().zip(shape) {
            cast.push((name, self.explicit_cast(value, sql_type)?));
        }
        Ok(only_if(row.expr.is_not_null(), self.record(cast)?))
    }
}
