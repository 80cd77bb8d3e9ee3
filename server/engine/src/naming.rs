//! The names that covey gives to what a statement leaves unnamed.

use covey_sql::names::MAX_NAME_BYTES;

/// Makes a name that is not taken, such as `orders_pkey`, or else `orders_pkey1`.
pub(crate) fn unused_name(stem: &str, suffix: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = joined(stem, suffix);
    let mut number = 0_usize;
    while is_taken(&name) {
        number += 1;
        name = joined(stem, &format!("{suffix}{number}"));
    }
    name
}

/// Gives the name that a table's superprojection has unless a statement chooses another.
pub(crate) fn default_superprojection_name(table: &str) -> String {
    format!("{table}_super")
}

/// Joins the two with an underscore, and shortens the stem if the name would be too long.
fn joined(stem: &str, suffix: &str) -> String {
    let max_stem_bytes = MAX_NAME_BYTES - "_".len() - suffix.len();
    let stem = &stem[..stem.floor_char_boundary(max_stem_bytes)];
    format!("{stem}_{suffix}")
}
