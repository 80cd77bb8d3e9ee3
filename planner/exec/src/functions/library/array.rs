use std::collections::HashSet;

use bigdecimal::RoundingMode;
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::array::{Array, Dimension};
use covey_sql::types::style::DateFormat;
use covey_sql::types::{SqlType, Style, check_size, float, json, key_of, read_element, restyled};
use itertools::Itertools;

use super::argument::{Any, Element, Elements, Integers};
use super::output::Set;
use super::{Builtin, builtins};

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        ":array"(values: Vec<Any>) -> Array { values.into_iter().map(|value| value.text.map(String::from)).collect() }
        ":array_of_arrays"(arrays: Vec<Any>) -> Array {
            Array::stack(arrays.iter().map(|array| Array::parse(array.text.as_deref().unwrap_or("{}"))).try_collect()?)?
        }
        ":subscript"(of: Elements, subscripts: Vec<Any>) -> Option<Element> {
            let (dimensions, elements) = (of.array.dimensions, of.array.elements);
            let step = |place: usize, (dimension, subscript): (&Dimension, &Any)| {
                let offset = usize::try_from(integer(subscript)? - i64::from(dimension.lower)).ok()?;
                (offset < dimension.length).then_some(place * dimension.length + offset)
            };
            let place = dimensions.iter().zip(&subscripts).try_fold(0, step).filter(|_| dimensions.len() == subscripts.len());
            place.and_then(|place| elements.into_iter().nth(place)?).map(Element)
        }
        ":slice"(of: Elements, bounds: Vec<Any>) -> Option<Array> {
            bounds.iter().map(integer).collect::<Option<Vec<_>>>().map(|bounds| slice(&of.array, &bounds))
        }
        ":cast_array"(of: Elements, target: SqlType, style: &Style) -> Array {
            of.array.try_map(|text| recast(text, of.element_type, target.element().unwrap_or(target), style))?
        }
        ":cut_array"(of: Elements, target: SqlType) -> Array {
            let element = target.element().unwrap_or(target);
            let length = if let SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) = element { length } else { u32::MAX };
            of.array.try_map(|text| read_element(&text.chars().take(length as usize).collect::<String>(), element, &Style::STORED))?
        }

        "array_length"(of: Elements, n: i32) -> Option<i32> { dimension(&of, n).map(|each| each.length as i32) }
        "array_lower"(of: Elements, n: i32) -> Option<i32> { dimension(&of, n).map(|each| each.lower) }
        "array_upper"(of: Elements, n: i32) -> Option<i32> { dimension(&of, n).map(Dimension::upper) }
        "array_ndims"(of: Elements) -> Option<i32> { dimension(&of, 1).map(|_| of.array.dimensions.len() as i32) }
        "array_dims"(of: Elements) -> Option<String> { dimension(&of, 1).map(|_| of.array.dimensions.iter().join("")) }
        "cardinality"(of: Elements) -> i32 { of.array.elements.len() as i32 }
        "unnest"(of: Elements) -> Set<Option<Element>> { Set(of.array.elements.into_iter().map(|text| text.map(Element)).collect()) }
        "generate_subscripts"(of: Elements, n: i32) -> Set<i32> { Set(subscripts(&of, n).collect()) }
        "generate_subscripts"(of: Elements, n: i32, reverses: bool) -> Set<i32> {
            Set(if reverses { subscripts(&of, n).rev().collect() } else { subscripts(&of, n).collect() })
        }
        "array_cat ||"(left: Option<Elements>, right: Option<Elements>) -> Option<Array> {
            match (left, right) {
                (Some(left), Some(right)) => Some(concatenate(left.array, right.array)?),
                (left, right) => left.or(right).map(|only| only.array),
            }
        }
        "array_append ||"(to: Option<Elements>, new: Option<Element>) -> Array { insert(to, new, usize::MAX)? }
        "array_prepend ||"(new: Option<Element>, to: Option<Elements>) -> Array { insert(to, new, 0)? }
        "array_position"(of: Elements, wanted: Option<Element>) -> Option<i32> { positions(&of, &wanted)?.first().copied() }
        "array_position"(of: Elements, wanted: Option<Element>, start: i32) -> Option<i32> {
            positions(&of, &wanted)?.into_iter().find(|&position| position >= start)
        }
        "array_positions"(of: Elements, wanted: Option<Element>) -> Integers {
            Integers(positions(&of, &wanted)?.into_iter().map(|position| Some(position.to_string())).collect())
        }
        "array_remove"(of: Elements, unwanted: Option<Element>) -> Array {
            let (lower, found) = (flat_lower(&of, "removing elements from")?, matches(&of, &unwanted)?);
            Array::starting_at(lower, of.array.elements.into_iter().zip(found).filter(|(_, is_it)| !is_it).map(|(text, _)| text).collect())
        }
        "array_replace"(of: Elements, old: Option<Element>, new: Option<Element>) -> Array {
            let (found, mut array, new) = (matches(&of, &old)?, of.array, new.map(|new| new.0));
            check_size(found.len() * new.as_ref().map_or(0, String::len))?;
            array.elements.iter_mut().zip(found).filter(|(_, is_it)| *is_it).for_each(|(text, _)| text.clone_from(&new));
            array
        }
        "trim_array"(of: Elements, count: i32) -> Array {
            let (lower, length) = dimension(&of, 1).map_or((1, 0), |each| (each.lower.into(), each.length as i64));
            if !(0..=length).contains(&count.into()) {
                bail!(ARRAY_SUBSCRIPT_ERROR, "number of elements to trim must be between 0 and {length}");
            }
            slice(&of.array, &[lower, lower + length - 1 - i64::from(count)])
        }
        "array_fill"(value: Option<Element>, lengths: Option<Integers>) -> Array { fill(value, &bounds(lengths)?, None)? }
        "array_fill"(value: Option<Element>, lengths: Option<Integers>, lowers: Option<Integers>) -> Array {
            fill(value, &bounds(lengths)?, Some(&bounds(lowers)?))?
        }
        "array_to_string"(of: Elements, mark: &str, style: &Style) -> String { joined(&of, mark, None, style)? }
        "array_to_string"(of: Elements, mark: &str, null: Option<&str>, style: &Style) -> String { joined(&of, mark, null, style)? }
        "width_bucket"(value: Element, bounds: Elements) -> i32 {
            if bounds.array.dimensions.len() > 1 {
                bail!(ARRAY_SUBSCRIPT_ERROR, "thresholds must be one-dimensional array");
            } else if bounds.array.elements.contains(&None) {
                bail!(NULL_VALUE_NOT_ALLOWED, "thresholds array must not contain NULLs");
            }
            let key = key_of(Some(&value.0), bounds.element_type)?;
            bounds.keys()?.partition_point(|bound| *bound <= key) as i32
        }
        "@>"(whole: Elements, part: Elements) -> bool { !among(&part, &whole)?.contains(&false) }
        "<@"(part: Elements, whole: Elements) -> bool { !among(&part, &whole)?.contains(&false) }
        "&&"(one: Elements, other: Elements) -> bool { among(&one, &other)?.contains(&true) }
        ":equals_any"(value: Option<Element>, of: Elements) -> Option<bool> {
            let is_found = value.is_some() && matches(&of, &value)?.contains(&true);
            let is_certain = is_found || of.array.elements.iter().all(|text| text.is_some() && value.is_some());
            is_certain.then_some(is_found)
        }
        ":least_element"(of: Elements) -> Option<Element> { with_sort_keys(of)?.min().map(|(_, text)| Element(text)) }
        ":greatest_element"(of: Elements) -> Option<Element> { with_sort_keys(of)?.max().map(|(_, text)| Element(text)) }
        ":has_null_element"(of: Elements) -> bool { of.array.elements.contains(&None) }
    }
}

fn integer(value: &Any) -> Option<i64> {
    value.text.as_ref()?.parse().ok()
}

fn dimension(of: &Elements, n: i32) -> Option<Dimension> {
    of.array
        .dimensions
        .get(usize::try_from(n).ok()?.checked_sub(1)?)
        .copied()
}

fn subscripts(of: &Elements, n: i32) -> impl DoubleEndedIterator<Item = i32> {
    dimension(of, n)
        .into_iter()
        .flat_map(|each| each.lower..=each.upper())
}

fn recast(text: &str, from: SqlType, to: SqlType, style: &Style) -> Result<String> {
    let style = &Style {
        dates: DateFormat::Iso,
        ..*style
    };
    let text = match (from, to) {
        (SqlType::Boolean, SqlType::Integer) => u8::from(text == "t").to_string(),
        (SqlType::Boolean, _) => (text == "t").to_string(),
        (SqlType::Integer, SqlType::Boolean) => (text != "0").to_string(),
        // The shortest digits of a `real` name another value as a `double precision`.
        (SqlType::Real, SqlType::Double) => {
            format!("{:e}", f64::from(float::parse::<f32>(text, from)?))
        }
        (SqlType::Char(_), _) => text.trim_end_matches(' ').into(),
        (SqlType::Reg(_), SqlType::Oid) => text.split(' ').next().unwrap_or_default().into(),
        _ if from.is_number() && to.is_integer() => {
            let rounding = if from.is_float() {
                RoundingMode::HalfEven
            } else {
                RoundingMode::HalfUp
            };
            json::number(text)?
                .with_scale_round(0, rounding)
                .to_plain_string()
        }
        _ => restyled(text, from, style)?.into(),
    };
    read_element(&text, to, style)
}

/// `bounds` has the lower and the upper for each of the first dimensions.
fn slice(array: &Array, bounds: &[i64]) -> Array {
    let mut given = bounds
        .iter()
        .copied()
        .tuples()
        .chain(std::iter::repeat((i64::MIN, i64::MAX)));
    let range = |each: &Dimension| {
        let offset = |bound: i64| {
            bound
                .saturating_sub(each.lower.into())
                .clamp(0, each.length as i64) as usize
        };
        given.next().map_or(0..0, |(lower, upper)| {
            offset(lower)..offset(upper.saturating_add(1))
        })
    };
    let ranges = array.dimensions.iter().map(range).collect_vec();
    if ranges.iter().any(|range| range.is_empty()) || bounds.len() > 2 * ranges.len() {
        return Array::default();
    }
    let place = |offsets: Vec<usize>| {
        offsets
            .iter()
            .zip(&array.dimensions)
            .fold(0, |place, (offset, each)| place * each.length + offset)
    };
    let elements = ranges
        .iter()
        .cloned()
        .multi_cartesian_product()
        .map(|offsets| array.elements[place(offsets)].clone());
    Array {
        elements: elements.collect(),
        dimensions: ranges
            .iter()
            .map(|range| Dimension {
                lower: 1,
                length: range.len(),
            })
            .collect(),
    }
}

fn concatenate(left: Array, right: Array) -> Result<Array> {
    let (of_left, of_right) = (&left.dimensions[..], &right.dimensions[..]);
    let (mut dimensions, added) = match (of_left, of_right) {
        ([], _) => return Ok(right),
        (_, []) => return Ok(left),
        ([_, inner @ ..], [outer, other @ ..]) if inner == other => {
            (of_left.to_vec(), outer.length)
        }
        ([_, inner @ ..], _) if inner == of_right => (of_left.to_vec(), 1),
        (_, [_, inner @ ..]) if inner == of_left => (of_right.to_vec(), 1),
        _ => bail!(
            ARRAY_SUBSCRIPT_ERROR,
            "cannot concatenate incompatible arrays"
        ),
    };
    dimensions[0].length += added;
    Array::new(dimensions, [left.elements, right.elements].concat())
}

fn insert(to: Option<Elements>, new: Option<Element>, place: usize) -> Result<Array> {
    let Array {
        dimensions,
        mut elements,
    } = to.map(|to| to.array).unwrap_or_default();
    if dimensions.len() > 1 {
        bail!(
            DATA_EXCEPTION,
            "argument must be empty or one-dimensional array"
        );
    }
    elements.insert(place.min(elements.len()), new.map(|new| new.0));
    Array::new(
        vec![Dimension {
            lower: dimensions.first().map_or(1, |only| only.lower),
            length: elements.len(),
        }],
        elements,
    )
}

/// The lower bound of an array that must have only one dimension.
fn flat_lower(of: &Elements, action: &str) -> Result<i32> {
    match of.array.dimensions[..] {
        [] => Ok(1),
        [only] => Ok(only.lower),
        _ => Err(Error::unsupported(format_args!(
            "{action} multidimensional arrays"
        ))),
    }
}

/// The elements that are not NULL, each after its sort key.
fn with_sort_keys(of: Elements) -> Result<impl Iterator<Item = (Vec<u8>, String)>> {
    let keys = of.keys()?;
    Ok(keys
        .into_iter()
        .zip(of.array.elements)
        .filter_map(|(key, text)| Some((key, text?))))
}

/// NULL matches NULL.
fn matches(of: &Elements, wanted: &Option<Element>) -> Result<Vec<bool>> {
    let key = key_of(
        wanted.as_ref().map(|wanted| wanted.0.as_str()),
        of.element_type,
    )?;
    Ok(of.keys()?.iter().map(|each| *each == key).collect())
}

fn positions(of: &Elements, wanted: &Option<Element>) -> Result<Vec<i32>> {
    let lower = flat_lower(of, "searching for elements in")?;
    Ok((lower..)
        .zip(matches(of, wanted)?)
        .filter(|(_, is_it)| *is_it)
        .map(|(position, _)| position)
        .collect())
}

/// NULL is among nothing.
fn among(part: &Elements, whole: &Elements) -> Result<Vec<bool>> {
    let keys: HashSet<_> = whole.keys()?.into_iter().collect();
    Ok(part
        .keys()?
        .iter()
        .zip(&part.array.elements)
        .map(|(key, text)| text.is_some() && keys.contains(key))
        .collect())
}

/// One number for each dimension.
fn bounds(given: Option<Integers>) -> Result<Vec<i32>> {
    let Some(Integers(array)) = given else {
        bail!(
            NULL_VALUE_NOT_ALLOWED,
            "dimension array or low bound array cannot be null"
        );
    };
    if array.dimensions.len() > 1 {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    match array
        .elements
        .iter()
        .map(|text| text.as_ref()?.parse().ok())
        .collect()
    {
        Some(numbers) => Ok(numbers),
        None => bail!(NULL_VALUE_NOT_ALLOWED, "dimension values cannot be null"),
    }
}

fn fill(value: Option<Element>, lengths: &[i32], lowers: Option<&[i32]>) -> Result<Array> {
    if lowers.is_some_and(|lowers| lowers.len() != lengths.len()) {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    let mut dimensions = Vec::new();
    for (place, &length) in lengths.iter().enumerate() {
        let Ok(length) = length.try_into() else {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "an array cannot have a negative length"
            )
        };
        dimensions.push(Dimension {
            lower: lowers.map_or(1, |lowers| lowers[place]),
            length,
        });
    }
    let count = dimensions
        .iter()
        .fold(usize::from(!dimensions.is_empty()), |count, each| {
            count.saturating_mul(each.length)
        });
    check_size(count.saturating_mul(value.as_ref().map_or(4, |value| value.0.len()) + 1))?;
    Array::new(dimensions, vec![value.map(|value| value.0); count])
}

fn joined(of: &Elements, mark: &str, null: Option<&str>, style: &Style) -> Result<String> {
    check_size(of.array.elements.len() * (mark.len() + null.map_or(0, str::len)))?;
    let shown = of.array.elements.iter().filter_map(|text| match text {
        Some(text) => Some(restyled(text, of.element_type, style)),
        None => null.map(|null| Ok(null.into())),
    });
    shown.process_results(|mut texts| texts.join(mark))
}
