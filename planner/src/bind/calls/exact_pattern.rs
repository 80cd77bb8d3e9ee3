//! Recognises a regular expression that matches just one text.

/// Gives the only text that a pattern such as `^(sales)$` matches, which is how psql asks for a
/// name. An equality can use an index or rule out containers, and a match cannot.
pub(super) fn only_match(pattern: &str) -> Option<String> {
    let body = pattern.strip_prefix('^')?.strip_suffix('$')?;
    let body = match body.strip_prefix('(') {
        Some(group) => group.strip_suffix(')')?,
        None => body,
    };
    let mut text = String::new();
    let mut characters = body.chars();
    while let Some(character) = characters.next() {
        match character {
            // Before a letter or a digit, a backslash begins a class or a back reference.
            '\\' => text.push(characters.next().filter(char::is_ascii_punctuation)?),
            '^' | '$' | '.' | '|' | '?' | '*' | '+' | '(' | ')' | '[' | ']' | '{' | '}' => {
                return None;
            }
            plain => text.push(plain),
        }
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::only_match;

    #[test]
    fn an_anchored_text_is_its_only_match() {
        assert_eq!(only_match("^(t_1)$").unwrap(), "t_1");
        assert_eq!(only_match("^né e$").unwrap(), "né e");
        assert_eq!(only_match(r"^(a\$b\.c)$").unwrap(), "a$b.c");
    }

    #[test]
    fn other_patterns_are_left_alone() {
        for pattern in [
            "t1",
            "^t1",
            "^(t.)$",
            "^(a)|(b)$",
            r"^a\$",
            r"^(a\)$",
            r"^\d$",
        ] {
            assert_eq!(only_match(pattern), None, "{pattern}");
        }
    }
}
