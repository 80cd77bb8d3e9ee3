//! Makes arrays from values, and from other arrays.

use covey_sql::error::{Result, bail};
use covey_sql::types::array::{Array, Dimension};
use covey_sql::types::numeric::arithmetic::{Rounding, round};
use covey_sql::types::style::DateFormat;
use covey_sql::types::{
    SqlType, Style, check_size, float, numeric, oid_text, read_element, restyled,
};

use crate::functions::declaration::Function;
use crate::functions::declaration::values::{AnyArray, AnyElement, AnyValue, IntegerArray};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("||", &concatenate)
        .with_aliases(&["array_cat"])
        .seldom_fails(),
    &Function::row("||", &append)
        .with_aliases(&["array_append"])
        .seldom_fails(),
    &Function::row("||", &prepend)
        .with_aliases(&["array_prepend"])
        .seldom_fails(),
    &Function::row("array_fill", &fill_from_one),
    &Function::row("array_fill", &fill_from_bounds),
    &ARRAY,
    &ARRAY_OF_ARRAYS,
    &CAST_ARRAY,
    &CUT_ARRAY,
];

pub static ARRAY: Function = Function::row("array", &of_values).internal();

pub static ARRAY_OF_ARRAYS: Function = Function::row("array_of_arrays", &of_arrays)
    .seldom_fails()
    .internal();

pub static CAST_ARRAY: Function = Function::row("cast_array", &cast).cast();

/// Casts an array of text to one of `varchar(n)` or `char(n)`, and cuts what is too long.
pub static CUT_ARRAY: Function = Function::row("cut_array", &cut).cast();

fn of_values(values: Vec<AnyValue>) -> Array {
    let values = values.into_iter();
    values.map(|value| value.text.map(String::from)).collect()
}

/// NULL counts as an empty array.
fn of_arrays(values: Vec<AnyValue>) -> Result<Array> {
    let mut arrays = Vec::with_capacity(values.len());
    for value in values {
        arrays.push(Array::parse(value.text.as_deref().unwrap_or("{}"))?);
    }
    Array::stack(arrays)
}

fn cast(source: AnyArray, target: SqlType, style: &Style) -> Result<Array> {
    let to = target.element().unwrap_or(target);
    let style = Style {
        dates: DateFormat::Iso,
        ..*style
    };
    source
        .array
        .try_map(|text| cast_element(text, source.element_type, to, &style))
}

fn cast_element(text: &str, from: SqlType, to: SqlType, style: &Style) -> Result<String> {
    let text = match (from, to) {
        (SqlType::Boolean, SqlType::Integer) => u8::from(text == "t").to_string(),
        (SqlType::Boolean, _) => (text == "t").to_string(),
        (SqlType::Integer, SqlType::Boolean) => (text != "0").to_string(),
        // The shortest digits of a `real` name another value as a `double precision`.
        (SqlType::Real, SqlType::Double) => {
            format!("{:e}", f64::from(float::parse::<f32>(text, from)?))
        }
        (SqlType::Char(_), _) => text.trim_end_matches(' ').into(),
        (SqlType::Reg(_), SqlType::Oid) => oid_text(text).into(),
        _ if from.is_float() && to.is_integer() => {
            format!("{:.0}", float::parse::<f64>(text, from)?.round_ties_even())
        }
        _ if from.is_number() && to.is_integer() => {
            let whole = round(&numeric::parse(text)?, 0, Rounding::HalfAwayFromZero)?;
            numeric::to_text(&whole)
        }
        _ => restyled(text, from, style)?.into(),
    };
    read_element(&text, to, style)
}

fn cut(AnyArray { array, .. }: AnyArray, target: SqlType) -> Result<Array> {
    let element_type = target.element().unwrap_or(target);
    let max_length = match element_type {
        SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) => length as usize,
        _ => usize::MAX,
    };
    array.try_map(|text| {
        let start: String = text.chars().take(max_length).collect();
        read_element(&start, element_type, &Style::STORED)
    })
}

fn concatenate(left: Option<AnyArray>, right: Option<AnyArray>) -> Result<Option<Array>> {
    match (left, right) {
        (Some(left), Some(right)) => concatenate_arrays(left.array, right.array).map(Some),
        (Some(only), None) | (None, Some(only)) => Ok(Some(only.array)),
        (None, None) => Ok(None),
    }
}

/// The arrays have the same inner dimensions, or one has the shape of the other's members.
fn concatenate_arrays(left: Array, right: Array) -> Result<Array> {
    let left_shape = &left.dimensions[..];
    let right_shape = &right.dimensions[..];
    let (shape, added) = match (left_shape, right_shape) {
        ([], _) => return Ok(right),
        (_, []) => return Ok(left),
        ([_, inner @ ..], [outer, other @ ..]) if inner == other => (left_shape, outer.length),
        ([_, inner @ ..], _) if inner == right_shape => (left_shape, 1),
        (_, [_, inner @ ..]) if inner == left_shape => (right_shape, 1),
        _ => bail!(
            ARRAY_SUBSCRIPT_ERROR,
            "cannot concatenate incompatible arrays"
        ),
    };
    let mut dimensions = shape.to_vec();
    dimensions[0].length += added;
    Array::new(dimensions, [left.elements, right.elements].concat())
}

fn append(array: Option<AnyArray>, new: Option<AnyElement>) -> Result<Array> {
    let array = array.map(|any| any.array).unwrap_or_default();
    let end = array.elements.len();
    insert(array, end, new)
}

fn prepend(new: Option<AnyElement>, array: Option<AnyArray>) -> Result<Array> {
    insert(array.map(|any| any.array).unwrap_or_default(), 0, new)
}

fn insert(mut array: Array, index: usize, new: Option<AnyElement>) -> Result<Array> {
    let lower = match array.dimensions[..] {
        [] => 1,
        [only] => only.lower,
        _ => bail!(
            DATA_EXCEPTION,
            "argument must be empty or one-dimensional array"
        ),
    };
    array
        .elements
        .insert(index, new.map(|AnyElement(text)| text));
    let length = array.elements.len();
    Array::new(vec![Dimension { lower, length }], array.elements)
}

fn fill_from_one(value: Option<AnyElement>, lengths: Option<IntegerArray>) -> Result<Array> {
    let lengths = one_per_dimension(lengths)?;
    fill(value, &lengths, &vec![1; lengths.len()])
}

fn fill_from_bounds(
    value: Option<AnyElement>,
    lengths: Option<IntegerArray>,
    lower_bounds: Option<IntegerArray>,
) -> Result<Array> {
    let lengths = one_per_dimension(lengths)?;
    fill(value, &lengths, &one_per_dimension(lower_bounds)?)
}

fn one_per_dimension(numbers: Option<IntegerArray>) -> Result<Vec<i32>> {
    let Some(IntegerArray(array)) = numbers else {
        bail!(
            NULL_VALUE_NOT_ALLOWED,
            "dimension array or low bound array cannot be null"
        );
    };
    if array.dimensions.len() > 1 {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    let mut numbers = Vec::new();
    for text in array.elements {
        let Some(Ok(number)) = text.map(|text| text.parse()) else {
            bail!(NULL_VALUE_NOT_ALLOWED, "dimension values cannot be null");
        };
        numbers.push(number);
    }
    Ok(numbers)
}

fn fill(value: Option<AnyElement>, lengths: &[i32], lower_bounds: &[i32]) -> Result<Array> {
    if lower_bounds.len() != lengths.len() {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    if lengths.is_empty() {
        return Ok(Array::default());
    }
    let mut dimensions = Vec::new();
    let mut count = 1_usize;
    for (&length, &lower) in lengths.iter().zip(lower_bounds) {
        let Ok(length) = usize::try_from(length) else {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "an array cannot have a negative length"
            );
        };
        dimensions.push(Dimension { lower, length });
        count = count.saturating_mul(length);
    }
    let text = value.map(|AnyElement(text)| text);
    let bytes_with_comma = text.as_deref().unwrap_or("NULL").len() + 1;
    check_size(count.saturating_mul(bytes_with_comma))?;
    Array::new(dimensions, vec![text; count])
}
