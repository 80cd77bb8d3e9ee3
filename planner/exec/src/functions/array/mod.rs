//! Functions of arrays. Each is a kernel that works on the column of all the arrays' elements.

mod arguments;
pub mod assignment;
mod cast;
pub mod construction;
pub mod elements;
mod keys;
mod region;
pub mod search;
pub mod shape;
