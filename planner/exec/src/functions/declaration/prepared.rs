//! Prepares an argument, such as a pattern or a path, once for all the rows that share it.

use covey_sql::error::Result;

/// Keeps what was made of the last text.
pub struct Prepared<T> {
    last: Option<(String, T)>,
}

impl<T> Default for Prepared<T> {
    fn default() -> Self {
        Self { last: None }
    }
}

impl<T> Prepared<T> {
    #[inline]
    pub fn get(&mut self, text: &str, prepare: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        if self.last.as_ref().is_some_and(|(known, _)| known != text) {
            self.last = None;
        }
        let (_, prepared) = match &mut self.last {
            Some(entry) => entry,
            empty => empty.insert((text.to_owned(), prepare(text)?)),
        };
        Ok(prepared)
    }
}
