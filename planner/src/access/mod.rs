//! Who may do what, by PostgreSQL's rules.

mod password;
mod privileges;
mod rights;

pub use password::hashed_password;
pub(crate) use privileges::{acl_items, parse_acl_item, privilege_named, privilege_word};
pub(crate) use rights::{Rights, Versions, denied, is_predefined, no_such_role};
