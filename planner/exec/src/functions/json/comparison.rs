//! The comparisons of `jsonb` under their names as functions.

use std::cmp::Ordering;

use covey_sql::error::Result;
use covey_sql::types::SqlType;
use covey_storage::values::write_sort_key;

use crate::functions::declaration::values::AnyValue;
use crate::functions::declaration::{Function, Signature, signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("jsonb_cmp", &|left: AnyValue, right: AnyValue| {
        compare(left, right, |order| order as i32)
    })
    .with_signatures(&[signature(OPERANDS, SqlType::Integer)]),
    &Function::row("jsonb_eq", &|left: AnyValue, right: AnyValue| {
        compare(left, right, Ordering::is_eq)
    })
    .with_signatures(TEST),
    &Function::row("jsonb_ne", &|left: AnyValue, right: AnyValue| {
        compare(left, right, Ordering::is_ne)
    })
    .with_signatures(TEST),
    &Function::row("jsonb_lt", &|left: AnyValue, right: AnyValue| {
        compare(left, right, Ordering::is_lt)
    })
    .with_signatures(TEST),
    &Function::row("jsonb_le", &|left: AnyValue, right: AnyValue| {
        compare(left, right, Ordering::is_le)
    })
    .with_signatures(TEST),
    &Function::row("jsonb_gt", &|left: AnyValue, right: AnyValue| {
        compare(left, right, Ordering::is_gt)
    })
    .with_signatures(TEST),
    &Function::row("jsonb_ge", &|left: AnyValue, right: AnyValue| {
        compare(left, right, Ordering::is_ge)
    })
    .with_signatures(TEST),
];

const OPERANDS: &[SqlType] = &[SqlType::Jsonb, SqlType::Jsonb];
const TEST: &[Signature] = &[signature(OPERANDS, SqlType::Boolean)];

fn compare<T>(left: AnyValue, right: AnyValue, answer: fn(Ordering) -> T) -> Result<Option<T>> {
    if left.is_null() || right.is_null() {
        return Ok(None);
    }
    Ok(Some(answer(sort_key(left)?.cmp(&sort_key(right)?))))
}

fn sort_key(value: AnyValue) -> Result<Vec<u8>> {
    let mut key = Vec::new();
    write_sort_key(&mut key, value.column.as_ref(), value.index, value.sql_type)?;
    Ok(key)
}
