//! Works on SQL as text, which is how the catalog keeps views, defaults, checks and the like.

mod format_1;

pub use format_1::upgraded_from_format_1;

use crate::ast::Expr;
use crate::error::{Error, Result};
use crate::lexer::{Span, Token, tokenize};
use crate::parser::{normalized, parse_expr, parse_name};

/// A token, between the two before it and the two after it. Beyond the text they mark its end.
pub type Surroundings<'t, 'a> = [&'t Token<'a>; 5];

/// Puts new text in place of each span. A span that lies within an earlier one is left out.
pub fn replace_spans(text: &str, mut replacements: Vec<(Span, String)>) -> String {
    replacements.sort();
    let mut replaced = String::new();
    let mut copied_end = 0;
    for (span, new) in replacements {
        if span.start >= copied_end {
            replaced += &text[copied_end..span.start];
            replaced += &new;
            copied_end = span.end;
        }
    }
    replaced + &text[copied_end..]
}

/// Replaces each token for which `replacement` gives a text.
pub fn replace_tokens(
    text: &str,
    replacement: impl Fn(Surroundings) -> Option<String>,
) -> Result<String> {
    Ok(replace_spans(text, token_replacements(text, replacement)?))
}

/// Gives what [`replace_tokens`] would replace.
pub fn token_replacements(
    text: &str,
    replacement: impl Fn(Surroundings) -> Option<String>,
) -> Result<Vec<(Span, String)>> {
    let tokens = tokenize(text)?;
    let end = Token::end(text.len());
    let mut padded = vec![&end, &end];
    padded.extend(&tokens);
    padded.extend([&end, &end]);
    let mut replacements = Vec::new();
    for &around in padded.array_windows::<5>() {
        if let Some(new) = replacement(around) {
            replacements.push((around[2].span, new));
        }
    }
    Ok(replacements)
}

/// Gives the text of a call, with another function in place of its own.
pub fn with_function(call: &str, function: &str) -> Result<String> {
    let Expr::Call(parsed) = parse_expr(call)? else {
        return Err(Error::bug("a text is not a call"));
    };
    normalized(&format!(
        "{function}{}",
        &call[parsed.name.span.end..parsed.end]
    ))
}

/// Whether the first token is a parenthesis that the last one closes.
pub fn is_parenthesized(text: &str) -> bool {
    let tokens = tokenize(text).unwrap_or_default();
    tokens.first().is_some_and(|first| first.is("("))
        && closing(&tokens, 0) == Some(tokens.len() - 1)
}

/// Finds the token that closes the parenthesis or the bracket at this index.
fn closing(tokens: &[Token], opening: usize) -> Option<usize> {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate().skip(opening) {
        match token.syntax() {
            "(" | "[" => depth += 1,
            ")" | "]" if depth == 1 => return Some(index),
            ")" | "]" => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Gives a name that was given as a string, with only the quotes that it needs.
pub fn plain_spelling(text: &str) -> String {
    let name = parse_name(text);
    name.map(|name| name.to_string()).unwrap_or_default()
}

/// Gives the names in a setting that lists them. `$user` needs no quotes there.
pub fn listed_names(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    let mut prefix = "";
    for token in tokenize(text).unwrap_or_default() {
        if let Some(name) = token.name() {
            names.push(format!("{prefix}{name}"));
        }
        prefix = if token.is("$") { "$" } else { "" };
    }
    names
}
