//! Converts columns to and from the form that their values have inside arrays and rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use covey_storage::values::decimal::Decimals;
use covey_storage::values::{Numeric, SqlType};

use super::numeric::NumericBuilder;
use super::{Style, output_text};
use crate::error::Result;

/// Gives a column of `sql_type` the form of [`SqlType::member`].
pub fn into_members(column: &ArrayRef, sql_type: SqlType) -> Result<ArrayRef> {
    match sql_type {
        SqlType::Numeric(_) => numerics_as(column, Numeric::Bare),
        SqlType::Char(Some(_)) => {
            let padded = |row| output_text(column, row, sql_type, &Style::STORED);
            let texts = (0..column.len()).map(|row| column.is_valid(row).then(|| padded(row)));
            let texts: Result<StringViewArray> = texts.map(Option::transpose).collect();
            Ok(Arc::new(texts?))
        }
        _ => Ok(column.clone()),
    }
}

/// Gives a column that has the form of [`SqlType::member`] the form of `sql_type` itself.
pub fn from_members(column: &ArrayRef, sql_type: SqlType) -> Result<ArrayRef> {
    match sql_type {
        SqlType::Numeric(numeric) => numerics_as(column, numeric),
        SqlType::Char(_) => {
            let texts = column.as_string_view().iter();
            let trimmed = texts.map(|text| Some(text?.trim_end_matches(' ')));
            Ok(Arc::new(trimmed.collect::<StringViewArray>()))
        }
        _ => Ok(column.clone()),
    }
}

fn numerics_as(column: &ArrayRef, numeric: Numeric) -> Result<ArrayRef> {
    if *column.data_type() == SqlType::Numeric(numeric).arrow() {
        return Ok(column.clone());
    }
    let numbers = Decimals::of(column);
    let mut builder = NumericBuilder::new(numeric, column.len());
    for row in 0..column.len() {
        if column.is_null(row) {
            builder.push_null();
        } else {
            builder.push(numbers.get(row))?;
        }
    }
    Ok(builder.finish())
}
