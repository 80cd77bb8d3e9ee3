//! Writes nested properties as JSON, YAML or XML, laid out as PostgreSQL's `EXPLAIN` has them.

use std::time::Duration;

use itertools::Itertools;

use super::milliseconds;

const XML_NAMESPACE: &str = "http://www.postgresql.org/2009/explain";

/// Properties, in the order in which they are written. Their names are ours, and need no escaping.
#[derive(Default)]
pub(super) struct Object {
    properties: Vec<(&'static str, Value)>,
}

pub(super) enum Value {
    /// A number is held as its digits, which are the same in every format.
    Number(String),
    Text(String),
    Texts(Vec<String>),
    Object(Object),
    Objects {
        /// XML gives each of the objects an element of this name.
        element: &'static str,
        objects: Vec<Object>,
    },
}

impl Object {
    pub(super) fn add(&mut self, name: &'static str, value: impl Into<Value>) {
        self.properties.push((name, value.into()));
    }

    pub(super) fn append(&mut self, other: Self) {
        self.properties.extend(other.properties);
    }
}

impl Value {
    pub(super) fn objects(element: &'static str, objects: Vec<Object>) -> Self {
        Self::Objects { element, objects }
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number.to_string())
    }
}

impl From<usize> for Value {
    fn from(number: usize) -> Self {
        Self::Number(number.to_string())
    }
}

impl From<Duration> for Value {
    fn from(time: Duration) -> Self {
        Self::Number(milliseconds(time))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&[String]> for Value {
    fn from(texts: &[String]) -> Self {
        Self::Texts(texts.to_vec())
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        Self::Object(object)
    }
}

fn start_line(out: &mut String, depth: usize) {
    out.push('\n');
    out.push_str(&"  ".repeat(depth));
}

/// Quotes a text for both JSON and YAML. The second allows fewer characters to stand unescaped.
fn double_quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' => quoted.push_str("\\\""),
            '\\' => quoted.push_str("\\\\"),
            '\0'..='\u{1f}'
            | '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => quoted.push_str(&format!("\\u{:04x}", u32::from(character))),
            other => quoted.push(other),
        }
    }
    quoted.push('"');
    quoted
}

pub(super) fn json(query: &Object) -> String {
    let mut out = String::new();
    write_json_objects(&mut out, std::slice::from_ref(query), 0);
    out
}

fn write_json_objects(out: &mut String, objects: &[Object], depth: usize) {
    out.push('[');
    for (index, object) in objects.iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        start_line(out, depth + 1);
        write_json_object(out, object, depth + 1);
    }
    start_line(out, depth);
    out.push(']');
}

#[recursive::recursive]
fn write_json_object(out: &mut String, object: &Object, depth: usize) {
    out.push('{');
    for (index, (name, value)) in object.properties.iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        start_line(out, depth + 1);
        out.push_str(&format!("\"{name}\": "));
        match value {
            Value::Number(digits) => out.push_str(digits),
            Value::Text(text) => out.push_str(&double_quoted(text)),
            Value::Texts(texts) => {
                let items = texts.iter().map(|text| double_quoted(text)).join(", ");
                out.push_str(&format!("[{items}]"));
            }
            Value::Object(object) => write_json_object(out, object, depth + 1),
            Value::Objects { objects, .. } => write_json_objects(out, objects, depth + 1),
        }
    }
    start_line(out, depth);
    out.push('}');
}

pub(super) fn yaml(query: &Object) -> String {
    let mut out = String::from("- ");
    write_yaml_object(&mut out, query, 1);
    out
}

/// Writes an object whose first line has been started and indented.
#[recursive::recursive]
fn write_yaml_object(out: &mut String, object: &Object, depth: usize) {
    for (index, (name, value)) in object.properties.iter().enumerate() {
        if index > 0 {
            start_line(out, depth);
        }
        out.push_str(&format!("{name}:"));
        match value {
            Value::Number(digits) => out.push_str(&format!(" {digits}")),
            Value::Text(text) => out.push_str(&format!(" {}", double_quoted(text))),
            Value::Texts(texts) if texts.is_empty() => out.push_str(" []"),
            Value::Texts(texts) => {
                for text in texts {
                    start_line(out, depth + 1);
                    out.push_str(&format!("- {}", double_quoted(text)));
                }
            }
            Value::Object(object) if object.properties.is_empty() => out.push_str(" {}"),
            Value::Object(object) => {
                start_line(out, depth + 1);
                write_yaml_object(out, object, depth + 1);
            }
            Value::Objects { objects, .. } => {
                for object in objects {
                    start_line(out, depth + 1);
                    out.push_str("- ");
                    write_yaml_object(out, object, depth + 2);
                }
            }
        }
    }
}

pub(super) fn xml(query: &Object) -> String {
    let mut out = format!("<explain xmlns=\"{XML_NAMESPACE}\">");
    write_xml_object(&mut out, "Query", query, 1);
    out.push_str("\n</explain>");
    out
}

#[recursive::recursive]
fn write_xml_object(out: &mut String, tag: &str, object: &Object, depth: usize) {
    write_xml_parent(out, tag, depth, |out| {
        for (name, value) in &object.properties {
            write_xml_value(out, &name.replace(' ', "-"), value, depth + 1);
        }
    });
}

fn write_xml_value(out: &mut String, tag: &str, value: &Value, depth: usize) {
    match value {
        Value::Number(text) | Value::Text(text) => write_xml_text(out, tag, text, depth),
        Value::Texts(texts) => write_xml_parent(out, tag, depth, |out| {
            for text in texts {
                write_xml_text(out, "Item", text, depth + 1);
            }
        }),
        Value::Object(object) => write_xml_object(out, tag, object, depth),
        Value::Objects { element, objects } => write_xml_parent(out, tag, depth, |out| {
            for object in objects {
                write_xml_object(out, element, object, depth + 1);
            }
        }),
    }
}

fn write_xml_parent(
    out: &mut String,
    tag: &str,
    depth: usize,
    write_children: impl FnOnce(&mut String),
) {
    start_line(out, depth);
    out.push_str(&format!("<{tag}>"));
    write_children(out);
    start_line(out, depth);
    out.push_str(&format!("</{tag}>"));
}

fn write_xml_text(out: &mut String, tag: &str, text: &str, depth: usize) {
    start_line(out, depth);
    out.push_str(&format!("<{tag}>"));
    for character in text.chars() {
        match character {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '\r' => out.push_str("&#x0d;"),
            '\t' | '\n' => out.push(character),
            // XML 1.0 cannot hold these characters, even as references.
            '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => out.push(char::REPLACEMENT_CHARACTER),
            other => out.push(other),
        }
    }
    out.push_str(&format!("</{tag}>"));
}
