//! Prepares an argument, such as a pattern or a path, once for all the rows that share it.

use std::ptr;

use covey_sql::error::Result;

/// Keeps what was made of the last text.
pub struct Prepared<'a, T> {
    last: Option<(&'a str, T)>,
}

impl<T> Default for Prepared<'_, T> {
    fn default() -> Self {
        Self { last: None }
    }
}

impl<'a, T> Prepared<'a, T> {
    #[inline]
    pub fn get(&mut self, text: &'a str, prepare: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        // A constant is the very same text in every row, so its bytes need not be compared.
        if self
            .last
            .as_ref()
            .is_some_and(|&(known, _)| !ptr::eq(known, text) && known != text)
        {
            self.last = None;
        }
        let (_, prepared) = match &mut self.last {
            Some(entry) => entry,
            empty => empty.insert((text, prepare(text)?)),
        };
        Ok(prepared)
    }
}
