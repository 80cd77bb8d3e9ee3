//! The names that covey gives to what a statement leaves unnamed.

use covey_sql::names::MAX_NAME_BYTES;

/// As in `orders_pkey`, or `orders_pkey1` if that is taken.
pub(crate) fn made_name(stem: &str, suffix: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let name = |number: usize| {
        let suffix = if number == 0 {
            format!("_{suffix}")
        } else {
            format!("_{suffix}{number}")
        };
        format!(
            "{}{suffix}",
            &stem[..stem.floor_char_boundary(MAX_NAME_BYTES - suffix.len())]
        )
    };
    (0..)
        .map(name)
        .find(|name| !is_taken(name))
        .unwrap_or_default()
}

pub(crate) fn automatic_name(table: &str) -> String {
    format!("{table}_super")
}
