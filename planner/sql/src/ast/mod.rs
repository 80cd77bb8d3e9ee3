//! The syntax tree of the statements that covey runs.
//!
//! The tree has what the binder needs, and no more. Parentheses are gone, syntax such as `TRIM`
//! has become a call, and what covey does not do has no node. Two trees are equal if they are
//! written alike, wherever they lie in a text. The parser bounds a tree's height, so it is safe
//! to recurse over one.

mod access;
mod define;
mod design;
mod expr;
mod modify;
mod name;
mod query;
mod statement;
mod table;
mod type_name;
mod walk;

pub use access::*;
pub use define::*;
pub use design::*;
pub use expr::*;
pub use modify::*;
pub use name::*;
pub use query::*;
pub use statement::*;
pub use table::*;
pub use type_name::*;
pub use walk::Node;

/// Something parsed, with a text that parses to the same. The catalog stores such texts.
#[derive(Clone, Debug)]
pub struct Written<T> {
    pub parsed: T,
    pub text: String,
}
