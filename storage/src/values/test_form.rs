//! A text form for tests, whose only nested type is the ordinary `bigint[]` without NULL elements.

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewArray};
use arrow::datatypes::Int64Type;
use itertools::Itertools;

use super::array::{Arrays, ordinary_arrays};
use super::{SqlType, TextForm};
use crate::Result;

#[derive(Debug)]
pub(crate) struct IntegerArrayText;

impl TextForm for IntegerArrayText {
    fn read(&self, texts: &StringViewArray, _: SqlType) -> Result<ArrayRef> {
        let parse = |text: &str| -> Vec<Option<i64>> {
            let numbers = text.trim_matches(['{', '}']).split_terminator(',');
            numbers.map(|number| number.parse().ok()).collect()
        };
        let rows = texts.iter().map(|text| text.map(parse));
        let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(rows);
        Ok(ordinary_arrays(&lists))
    }

    fn write(&self, column: &dyn Array, _: SqlType) -> Result<StringViewArray> {
        let arrays = Arrays::of(column);
        let numbers = arrays.elements().as_primitive::<Int64Type>().values();
        let text = |row| format!("{{{}}}", numbers[arrays.range(row)].iter().join(","));
        let rows = 0..column.len();
        Ok(rows
            .map(|row| column.is_valid(row).then(|| text(row)))
            .collect())
    }
}
