//! The type `jsonpath`: its syntax tree, and its text.
//!
//! A value is kept as its output text and parsed again where it is used. So what is printed always
//! parses to the same tree, even if that takes parentheses that PostgreSQL leaves out.

mod lexer;
mod parser;
mod printer;
mod regex;
mod tree;

pub use self::parser::parse;
pub use self::regex::Regex;
pub use self::tree::{
    Accessor, Comparison, Expr, LAST_LEVEL, Method, Operator, Path, Predicate, Primary, Sign,
    Subscript,
};
use crate::error::Result;

/// Checks a path, and gives its output text.
pub fn canonical(text: &str) -> Result<String> {
    Ok(parse(text)?.to_string())
}
