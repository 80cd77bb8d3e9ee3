//! Binds rows as values, and their fields.

use covey_exec::functions::record::{ALL_FIELDS_NULL, FIELD, ROW};
use covey_sql::ast;
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use covey_sql::types::record::type_of_shapes;
use covey_storage::values::record::RecordField;
use datafusion::logical_expr::lit;

use super::Typed;
use super::coerce::only_if;
use crate::bind::Binder;
use crate::plan::expr::{all, any};

/// The name and the value of each field of a row.
type Fields = Vec<(String, Typed)>;

impl Binder<'_> {
    /// Binds `ROW(…)`, whose fields are named `f1`, `f2` and so on.
    pub(super) fn row(&mut self, members: &[ast::Expr]) -> Result<Typed> {
        let values = self.members(members)?;
        let names = (1..).map(|number| format!("f{number}"));
        self.record(names.zip(values).collect())
    }

    /// Binds the members of a row, with each `.*` written out.
    pub(super) fn members(&mut self, members: &[ast::Expr]) -> Result<Vec<Typed>> {
        let mut values = Vec::new();
        for member in members {
            match member {
                ast::Expr::AllColumns(table) => {
                    let (columns, _) = self.all_columns(table.last())?;
                    values.extend(columns.into_iter().map(|(_, value)| value));
                }
                ast::Expr::AllFields(row) => {
                    let fields = self.all_fields(row)?;
                    values.extend(fields.into_iter().map(|(_, value)| value));
                }
                other => values.push(self.expr(other)?),
            }
        }
        Ok(values)
    }

    /// Gives the type of the records whose fields have these names and types.
    pub(in crate::bind) fn record_type(&self, shape: Vec<(String, SqlType)>) -> Result<SqlType> {
        let fields = shape.into_iter();
        let fields = fields.map(|(name, sql_type)| RecordField { name, sql_type });
        type_of_shapes(vec![fields.collect()])
    }

    pub(in crate::bind) fn record(&self, fields: Fields) -> Result<Typed> {
        let shape = fields
            .iter()
            .map(|(name, value)| (name.clone(), value.sql_type))
            .collect();
        let sql_type = self.record_type(shape)?;
        let values = fields.into_iter().map(|(_, value)| value);
        Ok(self.internal(&ROW, values, sql_type))
    }

    /// Binds the name of a relation that is used as a value.
    pub(in crate::bind) fn whole_row(&mut self, table: &str) -> Result<Typed> {
        let (mut fields, ids) = self.all_columns(table)?;
        if matches!(&ids[..], [only] if self.columns.lone_values.contains(only)) {
            let (_, value) = fields.remove(0);
            return Ok(value);
        }
        if !ids.iter().any(|id| self.columns.null_extended.contains(id)) {
            return self.record(fields);
        }
        // The row that an outer join supplies for want of a match is NULL as a whole.
        let are_present = fields
            .iter()
            .map(|(_, value)| value.expr.clone().is_not_null())
            .collect();
        Ok(only_if(any(are_present), self.record(fields)?))
    }

    /// Gives the fields of a value, or `None` unless it is a row whose fields are known.
    pub(in crate::bind) fn fields_of(&self, row: &Typed) -> Option<Fields> {
        let SqlType::Record(rows) = row.sql_type else {
            return None;
        };
        let mut fields = Vec::new();
        for (index, field) in (0..).zip(rows.fields()?) {
            let value = self.internal(&FIELD, [row.clone(), Typed::integer(index)], field.sql_type);
            fields.push((field.name.clone(), value));
        }
        Some(fields)
    }

    /// Binds `IS NULL` or `IS NOT NULL`. A row is NULL if all its fields are, and is not NULL if
    /// none is.
    pub(super) fn null_test(&mut self, value: &ast::Expr, is_null: bool) -> Result<Typed> {
        let test = |value: Typed| {
            if is_null {
                value.expr.is_null()
            } else {
                value.expr.is_not_null()
            }
        };
        if let ast::Expr::Row(members) = value {
            let tests = self.members(members)?.into_iter().map(test).collect();
            return Ok(Typed::boolean(all(tests)));
        }
        let value = self.expr(value)?;
        if !matches!(value.sql_type, SqlType::Record(_)) {
            return Ok(Typed::boolean(test(value)));
        }
        let args = [value, Typed::boolean(lit(is_null))];
        let all_pass = self.internal(&ALL_FIELDS_NULL, args, SqlType::Boolean).expr;
        // The function gives NULL for a row that is NULL as a whole.
        if is_null {
            Ok(Typed::boolean(all_pass.is_not_false()))
        } else {
            Ok(Typed::boolean(all_pass.is_true()))
        }
    }

    /// Binds `(row).*`.
    pub(in crate::bind) fn all_fields(&mut self, row: &ast::Expr) -> Result<Fields> {
        let row = self.expr(row)?;
        match self.fields_of(&row) {
            Some(fields) => Ok(fields),
            None => bail!(
                WRONG_OBJECT_TYPE,
                "type {} is not composite",
                row.type_name()
            ),
        }
    }

    /// Binds `(row).name`.
    pub(super) fn field(&mut self, row: &ast::Expr, name: &str) -> Result<Typed> {
        let row = self.expr(row)?;
        if !matches!(row.sql_type, SqlType::Record(_)) {
            bail!(
                WRONG_OBJECT_TYPE,
                "column notation .{name} applied to type {}, which is not a composite type",
                row.type_name()
            )
        }
        for (field_name, value) in self.fields_of(&row).unwrap_or_default() {
            if field_name == name {
                return Ok(value);
            }
        }
        bail!(
            UNDEFINED_COLUMN,
            "could not identify column \"{name}\" in record data type"
        )
    }
}
