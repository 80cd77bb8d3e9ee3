//! Writes a `jsonb` as text. The shard hash is of this text, so its bytes must never change.

use std::fmt::{self, Write};

use covey_storage::values::jsonb::{JsonArray, JsonObject, Jsonb, Node};

use crate::types::numeric;

pub fn binary_as_text(value: Jsonb) -> String {
    let mut text = String::with_capacity(value.0.len());
    write_binary_as_text(&mut text, value).expect("a string takes any text");
    text
}

pub fn write_binary_as_text(out: &mut impl Write, value: Jsonb) -> fmt::Result {
    match value.node() {
        Node::Null => out.write_str("null"),
        Node::Boolean(true) => out.write_str("true"),
        Node::Boolean(false) => out.write_str("false"),
        Node::String(text) => write_quoted(out, text),
        Node::Number(number) => numeric::write(out, &number),
        Node::Array(array) => write_array(out, array),
        Node::Object(object) => write_object(out, object),
    }
}

#[recursive::recursive]
fn write_array<W: Write>(out: &mut W, array: JsonArray) -> fmt::Result {
    out.write_char('[')?;
    for (index, element) in array.iter().enumerate() {
        if index > 0 {
            out.write_str(", ")?;
        }
        write_binary_as_text(out, element)?;
    }
    out.write_char(']')
}

#[recursive::recursive]
fn write_object<W: Write>(out: &mut W, object: JsonObject) -> fmt::Result {
    out.write_char('{')?;
    for (index, (key, value)) in object.iter().enumerate() {
        if index > 0 {
            out.write_str(", ")?;
        }
        write_quoted(out, key)?;
        out.write_str(": ")?;
        write_binary_as_text(out, value)?;
    }
    out.write_char('}')
}

fn write_quoted(out: &mut impl Write, mut text: &str) -> fmt::Result {
    let needs_escape = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
    out.write_char('"')?;
    while let Some(position) = text.bytes().position(needs_escape) {
        out.write_str(&text[..position])?;
        match text.as_bytes()[position] {
            b'"' => out.write_str("\\\"")?,
            b'\\' => out.write_str("\\\\")?,
            0x08 => out.write_str("\\b")?,
            0x0c => out.write_str("\\f")?,
            b'\n' => out.write_str("\\n")?,
            b'\r' => out.write_str("\\r")?,
            b'\t' => out.write_str("\\t")?,
            control => write!(out, "\\u{control:04x}")?,
        }
        text = &text[position + 1..];
    }
    out.write_str(text)?;
    out.write_char('"')
}
