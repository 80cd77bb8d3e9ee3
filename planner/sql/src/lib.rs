//! SQL as text: its errors, its types with their text and binary forms, and its grammar.

pub mod ast;
pub mod error;
pub mod explain_options;
pub mod interrupt;
pub mod keywords;
pub mod lexer;
pub mod names;
pub mod parser;
pub mod privileges;
mod storage_error;
pub mod text;
pub mod types;
