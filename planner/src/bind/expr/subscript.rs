//! Binds the subscripts and slices of arrays, and the subscripts of `jsonb` and `name`.

use covey_exec::functions::array::{SLICE, SUBSCRIPT};
use covey_exec::functions::text::LETTER_OF_NAME;
use covey_sql::ast::{self, Subscript};
use covey_sql::error::{Result, bail};
use covey_sql::types::array::{MAX_DIMENSIONS, too_many_dimensions};
use covey_sql::types::{SqlType, without_modifier};

use super::Typed;
use super::cast::Strength;
use crate::bind::Binder;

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

    fn subscripted_jsonb(&mut self, mut value: Typed, subscripts: &[Subscript]) -> Result<Typed> {
        for subscript in subscripts {
            let Subscript::Index(index) = subscript else {
                bail!(DATATYPE_MISMATCH, "jsonb subscript does not support slices")
            };
            let step = self.expr(index)?;
            let is_position = matches!(step.sql_type, SqlType::SmallInt | SqlType::Integer);
            if !is_position && !step.sql_type.is_text() {
                bail!(
                    DATATYPE_MISMATCH,
                    "subscript type {} is not supported",
                    step.type_name()
                );
            }
            let step = self.explicit_cast(step, SqlType::Text)?;
            value = self.call("jsonb_extract_path", vec![value, step])?;
        }
        Ok(value)
    }

    fn subscripted_array(&mut self, array: Typed, subscripts: &[Subscript]) -> Result<Typed> {
        let array_type = array.sql_type;
        let Some(element_type) = array_type.element() else {
            bail!(
                DATATYPE_MISMATCH,
                "cannot subscript type {} because it does not support subscripting",
                array.type_name()
            );
        };
        if subscripts.len() > MAX_DIMENSIONS {
            return Err(too_many_dimensions());
        }
        let is_slice = subscripts
            .iter()
            .any(|subscript| matches!(subscript, Subscript::Slice { .. }));
        let mut args = vec![array];
        for subscript in subscripts {
            match subscript {
                Subscript::Index(index) => {
                    // Beside a slice, `[n]` means `[1:n]`.
                    if is_slice {
                        args.push(Typed::integer(1));
                    }
                    args.push(self.array_index(index)?);
                }
                Subscript::Slice { lower, upper } => {
                    args.push(self.slice_bound(lower.as_ref(), i32::MIN)?);
                    args.push(self.slice_bound(upper.as_ref(), i32::MAX)?);
                }
            }
        }
        if is_slice {
            Ok(self.internal(&SLICE, args, without_modifier(array_type).array()))
        } else {
            Ok(self.internal(&SUBSCRIPT, args, element_type))
        }
    }

    fn slice_bound(&mut self, written: Option<&ast::Expr>, default: i32) -> Result<Typed> {
        match written {
            Some(written) => self.array_index(written),
            None => Ok(Typed::integer(default)),
        }
    }

    fn array_index(&mut self, written: &ast::Expr) -> Result<Typed> {
        let index = self.expr(written)?;
        match self.coerce(index, SqlType::Integer, Strength::Assignment)? {
            Some(index) => Ok(index),
            None => bail!(DATATYPE_MISMATCH, "array subscript must have type integer"),
        }
    }
}
