//! SQL as text: its errors, its types with their text and binary forms, and its grammar.

pub mod error;
pub mod explain_options;
pub mod keywords;
pub mod names;
pub mod privileges;
mod storage_error;
pub mod syntax;
pub mod types;
