//! The pattern and the flags of `like_regex`.

use crate::error::{Result, SqlState, bail};

/// The flags are output in this order.
const FLAGS: &str = "ismxq";

pub struct Regex {
    pub pattern: String,
    /// These are XQuery's flags, with none repeated.
    pub flags: String,
}

impl Regex {
    pub(super) fn new(pattern: String, flags: &str) -> Result<Self> {
        if let Some(unknown) = flags.chars().find(|&flag| !FLAGS.contains(flag)) {
            let detail =
                format!("Unrecognized flag character \"{unknown}\" in LIKE_REGEX predicate.");
            let error = SqlState::SYNTAX_ERROR.error("invalid input syntax for type jsonpath");
            return Err(error.with_detail(detail));
        }
        let is_literal = flags.contains('q');
        if flags.contains('x') && !is_literal {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "XQuery \"x\" flag (expanded regular expressions) is not implemented"
            );
        }
        if !is_literal && has_unbalanced_parentheses(&pattern) {
            bail!(
                INVALID_REGULAR_EXPRESSION,
                "invalid regular expression: parentheses () not balanced"
            );
        }
        let flags = FLAGS.chars().filter(|&flag| flags.contains(flag)).collect();
        Ok(Self { pattern, flags })
    }
}

/// Finds the commonest mistake as a path is read. Any other is found when the pattern is compiled,
/// so this gives up at syntax within which a parenthesis may be an ordinary character.
fn has_unbalanced_parentheses(pattern: &str) -> bool {
    if ["***", "(?", "[", "\\c"]
        .iter()
        .any(|syntax| pattern.contains(syntax))
    {
        return false;
    }
    let mut depth = 0_usize;
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => {
                characters.next();
            }
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > 0
}
