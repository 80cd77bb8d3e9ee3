//! Arrays and rows as values, and their parts.

use covey_exec::functions::array::construction::{ARRAY, ARRAY_OF_ARRAYS};
use covey_exec::functions::array::{SLICE, SUBSCRIPT};
use covey_exec::functions::record::{ALL_FIELDS_NULL, FIELD, ROW};
use covey_exec::functions::text::LETTER_OF_NAME;
use covey_sql::ast::{self, Subscript};
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::array::{Array, MAX_DIMENSIONS, too_many_dimensions};
use covey_sql::types::{SqlType, TEXT_ARRAY, without_modifier};
use datafusion::logical_expr::lit;

use super::Typed;
use super::cast::Strength;
use super::coerce::only_if;
use crate::bind::Binder;
use crate::plan::expr::{all, any, text};

type Fields = Vec<(String, Typed)>;

impl Binder<'_> {
    /// `element` is given by a cast around it.
    pub(super) fn array(
        &mut self,
        members: &[ast::Expr],
        element: Option<SqlType>,
    ) -> Result<Typed> {
        let mut values = Vec::new();
        for member in members {
            let value = match member {
                ast::Expr::Array(inner) => self.nested(|binder| binder.array(inner, element))?,
                other => self.expr(other)?,
            };
            let target = element.map(|element| {
                if value.sql_type.element().is_some() {
                    element.array()
                } else {
                    element
                }
            });
            values.push(if let Some(target) = target {
                self.explicit_cast(value, target)?
            } else {
                value
            });
        }
        if values.is_empty() && element.is_none() {
            let error =
                SqlState::INDETERMINATE_DATATYPE.error("cannot determine type of empty array");
            return Err(error.with_hint(
                "Explicitly cast to the desired type, for example ARRAY[]::integer[].",
            ));
        }
        let (exprs, common) = self.unify("ARRAY", values.clone())?;
        // Each numeric keeps the places that it is shown with.
        let own = |(value, expr): (Typed, _)| {
            if matches!(
                (value.sql_type, common),
                (SqlType::Numeric(_), SqlType::Numeric(_))
            ) {
                value
            } else {
                Typed::new(expr, common)
            }
        };
        let function = if common.element().is_some() {
            &ARRAY_OF_ARRAYS
        } else {
            &ARRAY
        };
        Ok(self.internal(
            function,
            values.into_iter().zip(exprs).map(own),
            element.unwrap_or(common).array(),
        ))
    }

    pub(super) fn row(&mut self, members: &[ast::Expr]) -> Result<Typed> {
        let values = self.members(members)?;
        Ok(self.record((1..).map(|place| format!("f{place}")).zip(values).collect()))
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
                    values.extend(self.all_fields(row)?.into_iter().map(|(_, value)| value));
                }
                other => values.push(self.expr(other)?),
            }
        }
        Ok(values)
    }

    pub(in crate::bind) fn record_type(&mut self, shape: Vec<(String, SqlType)>) -> SqlType {
        let place = self
            .shapes
            .iter()
            .position(|known| *known == shape)
            .unwrap_or(self.shapes.len());
        self.shapes
            .extend((place == self.shapes.len()).then_some(shape));
        SqlType::Record(place as u32 + 1)
    }

    pub(in crate::bind) fn record(&mut self, fields: Fields) -> Typed {
        let sql_type = self.record_type(
            fields
                .iter()
                .map(|(name, value)| (name.clone(), value.sql_type))
                .collect(),
        );
        let names = Typed::new(
            text(
                fields
                    .iter()
                    .map(|(name, _)| Some(name.clone()))
                    .collect::<Array>()
                    .to_string(),
            ),
            TEXT_ARRAY,
        );
        self.internal(
            &ROW,
            [names]
                .into_iter()
                .chain(fields.into_iter().map(|(_, value)| value)),
            sql_type,
        )
    }

    pub(in crate::bind) fn whole_row(&mut self, table: &str) -> Result<Typed> {
        let (mut fields, ids) = self.all_columns(table)?;
        if matches!(&ids[..], [only] if self.columns.lone_values.contains(only)) {
            return Ok(fields.remove(0).1);
        }
        let is_there = match ids.iter().any(|id| self.columns.null_extended.contains(id)) {
            true => any(fields
                .iter()
                .map(|(_, value)| value.expr.clone().is_not_null())
                .collect()),
            false => lit(true),
        };
        Ok(only_if(is_there, self.record(fields)))
    }

    /// `None` unless it is a row whose fields are known.
    pub(in crate::bind) fn fields_of(&self, row: &Typed) -> Option<Fields> {
        let SqlType::Record(number) = row.sql_type else {
            return None;
        };
        let field = |(place, (name, sql_type)): (i32, &(String, SqlType))| {
            (
                name.clone(),
                self.internal(&FIELD, [row.clone(), Typed::integer(place)], *sql_type),
            )
        };
        Some(
            (0..)
                .zip(self.shapes.get((number as usize).checked_sub(1)?)?)
                .map(field)
                .collect(),
        )
    }

    /// A row is NULL if all its fields are, and is not NULL if none is.
    pub(super) fn null_test(&mut self, value: &ast::Expr, is_null: bool) -> Result<Typed> {
        let test = |value: Typed| {
            if is_null {
                value.expr.is_null()
            } else {
                value.expr.is_not_null()
            }
        };
        if let ast::Expr::Row(members) = value {
            return Ok(Typed::boolean(all(self
                .members(members)?
                .into_iter()
                .map(test)
                .collect())));
        }
        let value = self.expr(value)?;
        if !matches!(value.sql_type, SqlType::Record(_)) {
            return Ok(Typed::boolean(test(value)));
        }
        let each = self
            .internal(
                &ALL_FIELDS_NULL,
                [value, Typed::boolean(lit(is_null))],
                SqlType::Boolean,
            )
            .expr;
        Ok(Typed::boolean(if is_null {
            each.is_not_false()
        } else {
            each.is_true()
        }))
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

    pub(super) fn field(&mut self, row: &ast::Expr, name: &str) -> Result<Typed> {
        let row = self.expr(row)?;
        let Some(fields) = self.fields_of(&row) else {
            bail!(
                WRONG_OBJECT_TYPE,
                "column notation .{name} applied to type {}, which is not a composite type",
                row.type_name()
            )
        };
        match fields
            .into_iter()
            .find(|(field_name, _)| field_name == name)
        {
            Some((_, field)) => Ok(field),
            None => bail!(
                UNDEFINED_COLUMN,
                "could not identify column \"{name}\" in record data type"
            ),
        }
    }

    pub(super) fn subscripted(
        &mut self,
        value: &ast::Expr,
        subscripts: &[Subscript],
    ) -> Result<Typed> {
        let mut value = self.expr(value)?;
        if value.sql_type == SqlType::Jsonb {
            for subscript in subscripts {
                let Subscript::Index(index) = subscript else {
                    bail!(DATATYPE_MISMATCH, "jsonb subscript does not support slices")
                };
                let step = self.expr(index)?;
                if !step.sql_type.is_text()
                    && !matches!(step.sql_type, SqlType::SmallInt | SqlType::Integer)
                {
                    bail!(
                        DATATYPE_MISMATCH,
                        "subscript type {} is not supported",
                        step.type_name()
                    );
                }
                let step = self.explicit_cast(step, SqlType::Text)?;
                value = self.call("jsonb_extract_path", vec![value, step])?;
            }
            return Ok(value);
        }
        if let (SqlType::Name, [Subscript::Index(index)]) = (value.sql_type, subscripts) {
            let index = self.expr(index)?;
            let letter = self.call_function(&LETTER_OF_NAME, vec![value, index])?;
            return self.explicit_cast(letter, SqlType::Letter);
        }
        let Some(element) = value.sql_type.element() else {
            bail!(
                DATATYPE_MISMATCH,
                "cannot subscript type {} because it does not support subscripting",
                value.type_name()
            );
        };
        if subscripts.len() > MAX_DIMENSIONS {
            return Err(too_many_dimensions());
        }
        let (is_slice, sql_type, mut args) = (
            subscripts
                .iter()
                .any(|each| matches!(each, Subscript::Slice { .. })),
            value.sql_type,
            vec![value],
        );
        for subscript in subscripts {
            let bounds = match subscript {
                Subscript::Index(index) if is_slice => vec![(None, 1), (Some(index), 0)],
                Subscript::Index(index) => vec![(Some(index), 0)],
                Subscript::Slice { lower, upper } => {
                    vec![(lower.as_ref(), i32::MIN), (upper.as_ref(), i32::MAX)]
                }
            };
            for (written, default) in bounds {
                let bound =
                    written.map_or(Ok(Typed::integer(default)), |written| self.expr(written))?;
                let mismatch =
                    || SqlState::DATATYPE_MISMATCH.error("array subscript must have type integer");
                args.push(
                    self.coerce(bound, SqlType::Integer, Strength::Assignment)?
                        .ok_or_else(mismatch)?,
                );
            }
        }
        Ok(if is_slice {
            self.internal(&SLICE, args, without_modifier(sql_type).array())
        } else {
            self.internal(&SUBSCRIPT, args, element)
        })
    }
}
