//! Binds the subscripts and slices of arrays, and the subscripts of `jsonb` and `name`.

use covey_exec::functions::array::assignment::{ASSIGN_ELEMENT, ASSIGN_SLICE, OMITTED_BOUND};
use covey_exec::functions::array::elements::{SLICE, SUBSCRIPT};
use covey_exec::functions::json::modification::JSONB_ASSIGN;
use covey_exec::functions::text::LETTER_OF_NAME;
use covey_sql::ast::{self, Subscript};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::array::{MAX_DIMENSIONS, too_many_dimensions};
use covey_sql::types::{SqlType, without_modifier};
use datafusion::logical_expr::lit;

use super::Typed;
use super::cast::Strength;
use crate::bind::Binder;

fn is_slice(subscripts: &[Subscript]) -> bool {
    let has_bounds = |subscript: &Subscript| matches!(subscript, Subscript::Slice { .. });
    subscripts.iter().any(has_bounds)
}

/// Gives the type of the part of an array or a `jsonb` that the subscripts name.
pub(in crate::bind) fn subscripted_type(
    whole: SqlType,
    subscripts: &[Subscript],
) -> Result<SqlType> {
    if whole == SqlType::Jsonb {
        return Ok(whole);
    }
    let Some(element_type) = whole.element() else {
        return Err(not_subscriptable(&whole.name()));
    };
    if subscripts.len() > MAX_DIMENSIONS {
        return Err(too_many_dimensions());
    }
    if is_slice(subscripts) {
        Ok(whole.array())
    } else {
        Ok(element_type)
    }
}

fn not_subscriptable(type_name: &str) -> Error {
    SqlState::DATATYPE_MISMATCH.error(format!(
        "cannot subscript type {type_name} because it does not support subscripting"
    ))
}

/// The subscripts of an array, with the bounds of a slice in pairs. A bound that is left out is
/// `None`.
type Indices = Vec<Option<Typed>>;

impl Binder<'_> {
    pub(super) fn subscripted(
        &mut self,
        value: &ast::Expr,
        subscripts: &[Subscript],
    ) -> Result<Typed> {
        let value = self.expr(value)?;
        match (value.sql_type, subscripts) {
            (SqlType::Jsonb, _) => self.subscripted_jsonb(value, subscripts),
            (SqlType::Name, [Subscript::Index(index)]) => {
                let index = self.expr(index)?;
                let letter = self.call_function(&LETTER_OF_NAME, vec![value, index])?;
                self.explicit_cast(letter, SqlType::Letter)
            }
            _ => self.subscripted_array(value, subscripts),
        }
    }

    /// Gives `whole` with a new value for a part. That value has the type of the part.
    pub(in crate::bind) fn assign_subscripted(
        &mut self,
        whole: Typed,
        subscripts: &[Subscript],
        value: Typed,
    ) -> Result<Typed> {
        let sql_type = whole.sql_type;
        let mut args = vec![whole, value];
        if sql_type == SqlType::Jsonb {
            for subscript in subscripts {
                args.push(self.jsonb_step(subscript)?);
            }
            return Ok(self.internal(&JSONB_ASSIGN, args, sql_type));
        }
        let indices = self.array_indices(subscripts)?;
        if !is_slice(subscripts) {
            args.extend(indices.into_iter().flatten());
            return Ok(self.internal(&ASSIGN_ELEMENT, args, sql_type));
        }
        for bound in indices {
            args.push(match bound {
                Some(bound) => bound.widen(SqlType::BigInt),
                None => Typed::new(lit(OMITTED_BOUND), SqlType::BigInt),
            });
        }
        Ok(self.internal(&ASSIGN_SLICE, args, sql_type))
    }

    fn subscripted_jsonb(&mut self, mut value: Typed, subscripts: &[Subscript]) -> Result<Typed> {
        for subscript in subscripts {
            let step = self.jsonb_step(subscript)?;
            let step = self.explicit_cast(step, SqlType::Text)?;
            value = self.call("jsonb_extract_path", vec![value, step])?;
        }
        Ok(value)
    }

    /// Binds a subscript of a `jsonb`, as an integer or as text.
    fn jsonb_step(&mut self, subscript: &Subscript) -> Result<Typed> {
        let Subscript::Index(index) = subscript else {
            bail!(DATATYPE_MISMATCH, "jsonb subscript does not support slices")
        };
        let step = self.expr(index)?;
        match step.sql_type {
            SqlType::SmallInt | SqlType::Integer => self.explicit_cast(step, SqlType::Integer),
            sql_type if sql_type.is_text() => self.explicit_cast(step, SqlType::Text),
            _ => bail!(
                DATATYPE_MISMATCH,
                "subscript type {} is not supported",
                step.type_name()
            ),
        }
    }

    fn subscripted_array(&mut self, array: Typed, subscripts: &[Subscript]) -> Result<Typed> {
        if array.untyped.is_some() {
            return Err(not_subscriptable(&array.type_name()));
        }
        let part_type = subscripted_type(array.sql_type, subscripts)?;
        let indices = self.array_indices(subscripts)?;
        let mut args = vec![array];
        if !is_slice(subscripts) {
            args.extend(indices.into_iter().flatten());
            return Ok(self.internal(&SUBSCRIPT, args, part_type));
        }
        let defaults = [i32::MIN, i32::MAX].into_iter().cycle();
        for (bound, default) in indices.into_iter().zip(defaults) {
            args.push(bound.unwrap_or_else(|| Typed::integer(default)));
        }
        Ok(self.internal(&SLICE, args, without_modifier(part_type)))
    }

    fn array_indices(&mut self, subscripts: &[Subscript]) -> Result<Indices> {
        let mut indices = Vec::new();
        for subscript in subscripts {
            match subscript {
                Subscript::Index(index) => {
                    // Beside a slice, `[n]` means `[1:n]`.
                    if is_slice(subscripts) {
                        indices.push(Some(Typed::integer(1)));
                    }
                    indices.push(Some(self.array_index(index)?));
                }
                Subscript::Slice { lower, upper } => {
                    for bound in [lower, upper] {
                        let index = bound.as_ref().map(|bound| self.array_index(bound));
                        indices.push(index.transpose()?);
                    }
                }
            }
        }
        Ok(indices)
    }

    fn array_index(&mut self, written: &ast::Expr) -> Result<Typed> {
        let index = self.expr(written)?;
        match self.coerce(index, SqlType::Integer, Strength::Assignment)? {
            Some(index) => Ok(index),
            None => bail!(DATATYPE_MISMATCH, "array subscript must have type integer"),
        }
    }
}
