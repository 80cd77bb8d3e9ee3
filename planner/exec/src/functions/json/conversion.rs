//! Converts JSON to other types.

use covey_sql::error::{Result, bail};
use covey_sql::types::json::{Node, deeper, quoted};
use covey_sql::types::numeric::{
    self,
    arithmetic::{Rounding, round},
};
use covey_sql::types::{SqlType, check_size};

use super::from_text;
use crate::functions::declaration::Function;
use crate::functions::declaration::values::{AnyElement, JSON, JSONB, Json, OwnedJson};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("jsonb_pretty", &|Json(text): Json<JSONB>| pretty(text, 0)),
    &JSON_TO_JSONB,
    &JSONB_TO_SCALAR,
];

pub static JSON_TO_JSONB: Function = Function::row("json_to_jsonb", &to_jsonb).cast();

/// Casts a `jsonb` to a Boolean or a number.
pub static JSONB_TO_SCALAR: Function = Function::row("jsonb_to_scalar", &to_scalar).cast();

fn to_jsonb(Json(text): Json<JSON>) -> Result<OwnedJson<JSONB>> {
    from_text(text.into())
}

fn to_scalar(Json(text): Json<JSONB>, target: SqlType) -> Result<AnyElement> {
    Ok(AnyElement(match Node::of(text)? {
        Node::Boolean(truth) if target == SqlType::Boolean => truth.to_string(),
        Node::Number(digits) if target.is_integer() => {
            let whole = round(&numeric::parse(digits)?, 0, Rounding::HalfAwayFromZero)?;
            numeric::to_text(&whole)
        }
        Node::Number(digits) if target.is_number() => digits.into(),
        other => bail!(
            INVALID_PARAMETER_VALUE,
            "cannot cast jsonb {} to type {}",
            other.kind(),
            target.name()
        ),
    }))
}

#[recursive::recursive]
fn pretty(text: &str, depth: usize) -> Result<String> {
    const INDENT: &str = "    ";
    // Each member comes after its label, which in an array is empty.
    let mut members = Vec::new();
    match Node::of(text)? {
        Node::Array(values) => {
            for value in values {
                members.push((String::new(), value));
            }
        }
        Node::Object(fields) => {
            for (key, value) in fields {
                members.push((quoted(&key) + ": ", value));
            }
        }
        _ => return Ok(text.into()),
    }
    let opening = &text[..1];
    let closing = if opening == "[" { ']' } else { '}' };
    let indent = INDENT.repeat(depth);
    let mut out = opening.to_owned();
    let mut separator = "";
    for (label, value) in members {
        let value = pretty(value, deeper(depth)?)?;
        out += &format!("{separator}\n{indent}{INDENT}{label}{value}");
        check_size(out.len())?;
        separator = ",";
    }
    Ok(format!("{out}\n{indent}{closing}"))
}
