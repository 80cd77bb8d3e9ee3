//! Keeps passwords out of errors, and out of the statements that system tables show.
//!
//! A statement with a password in it may be misspelled or cut short, so this goes by its tokens and
//! not by its grammar.

use super::Parser;
use crate::error::{Error, SqlState};
use crate::lexer::{Token, TokenKind, scan};

/// How many strings and comments may lie around SQL that is still searched.
const MAX_NESTING: usize = 2;

/// Gives the text, cut short before any password that it may have. It need not be well formed.
pub fn without_secrets(text: &str) -> String {
    let in_sql = secret_offset(text, MAX_NESTING);
    match in_sql.into_iter().chain(url_secret_offset(text)).min() {
        Some(offset) => format!("{} ********", text[..offset].trim_end()),
        None => text.into(),
    }
}

/// Finds the secret key of a URL such as `s3://id:secret@bucket`.
fn url_secret_offset(text: &str) -> Option<usize> {
    const SCHEME: &str = "s3://";
    let lowercase = text.to_ascii_lowercase();
    lowercase.match_indices(SCHEME).find_map(|(start, _)| {
        let host_start = start + SCHEME.len();
        let host_end = host_start + text[host_start..].find(['/', '\'', ':'])?;
        text[host_end..].starts_with(':').then_some(host_end + 1)
    })
}

/// Finds where a password may begin, also in SQL that is quoted or commented out.
fn secret_offset(text: &str, nesting_left: usize) -> Option<usize> {
    let tokens = scan(text).tokens;
    let own_offset = first_secret(&tokens);
    if nesting_left == 0 {
        return own_offset;
    }
    let has_secret = |inner: &str| secret_offset(inner, nesting_left - 1).is_some();
    let mut gap_start = 0;
    for token in &tokens {
        if own_offset.is_some_and(|offset| offset <= gap_start) {
            break;
        }
        let comments = text[gap_start..token.span.start].trim();
        if !comments.is_empty() && has_secret(&comments.replace(['-', '/', '*'], " ")) {
            return Some(gap_start);
        }
        let is_quoted_secret = match token.kind {
            TokenKind::String => has_secret(&token.text),
            TokenKind::Invalid => {
                has_secret(text[token.span.range()].trim_start_matches(['\'', '$']))
            }
            _ => false,
        };
        if is_quoted_secret {
            return Some(token.span.start);
        }
        gap_start = token.span.end;
    }
    own_offset
}

/// Finds the offset from which these tokens may hold a password.
fn first_secret(tokens: &[Token]) -> Option<usize> {
    let mut is_about_role = false;
    for [token, next] in tokens.array_windows() {
        if token.is_any(&["CREATE", "ALTER"]) && next.is_any(&["USER", "ROLE", "GROUP"]) {
            is_about_role = true;
        }
        let announces_secret = token.is_any(&["PASSWORD", "IDENTIFIED", "CONNECTION"]);
        let is_before_string = matches!(next.kind, TokenKind::String | TokenKind::Invalid);
        let is_secret_next = if is_about_role {
            is_before_string || token.is_any(&["PASSWORD", "IDENTIFIED"])
        } else {
            is_before_string && announces_secret
        };
        if is_secret_next {
            return Some(token.span.end);
        }
    }
    None
}

impl Parser<'_> {
    /// Replaces a syntax error that may quote a password. `first` is its statement's first token.
    pub(super) fn without_quoted_secret(&self, error: Error, first: usize) -> Error {
        let secret_offset = first_secret(&self.tokens[first..]);
        let may_quote_secret = secret_offset
            .zip(error.offset())
            .is_some_and(|(secret, blamed)| secret <= blamed && blamed < self.text.len());
        if may_quote_secret {
            malformed_options()
        } else {
            error
        }
    }
}

/// Makes an error that does not repeat what was found, since that may be a password.
pub(super) fn malformed_options() -> Error {
    SqlState::SYNTAX_ERROR
        .error("syntax error in options that may hold a password")
        .with_hint("A password goes in single quotes, after PASSWORD.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parser::parse;

    const WITH_SECRETS: [&str; 12] = [
        "CREATE USER ann PASSWORD 'hunter2' LOGIN LOGIN",
        "SELECT 1; alter /* her */ role ann password hunter2",
        "ALTER USER ann PASWORD 'hunter2'",
        "ALTER USER ann PASSWORD 'hunter2",
        "ALTER USER ann PASSWORD 2hunter2",
        "ALTER USER ann SET PASSWORD $$hunter2$$",
        "CREATE USER ann IDENTIFIED BY \"hunter2\"",
        "CREATE USER MAPPING FOR ann SERVER s OPTIONS (password E'hunter2' 'hunter2')",
        "CREATE SUBSCRIPTION s CONNECTION 'password=hunter2' PUBLICATION p",
        "DO $$ BEGIN CREATE USER ann PASSWORD 'hunter2'; END $$",
        "SELECT 1 -- CREATE USER ann PASSWORD 'hunter2'",
        "COPY t FROM 'S3://id:hunter2@bucket/file'",
    ];

    #[test]
    fn a_password_is_neither_shown_nor_quoted_by_an_error() {
        for sql in WITH_SECRETS {
            let shown = without_secrets(sql);
            assert!(
                shown.ends_with(" ********") && !shown.contains("hunter"),
                "{shown}"
            );
            let error = parse(sql).err();
            assert!(!format!("{error:?}").contains("hunter"), "{error:?}");
        }
    }

    #[test]
    fn other_statements_are_shown_whole() {
        for sql in [
            "SELECT password FROM accounts WHERE role = 'user' -- a user's password",
            "CREATE ROLE analysts CONNECTION LIMIT 3",
            "COPY t FROM 's3://bucket/12:00.csv'",
        ] {
            assert_eq!(without_secrets(sql), sql);
        }
    }
}
