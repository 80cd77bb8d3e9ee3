//! Rewrites what `sqlparser` cannot parse as something that it can. A second pass changes nothing.

use serde::{Deserialize, Serialize};
use sqlparser::ast;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{is_word, keyword};

/// The field that `(row).*` becomes.
pub const ALL_FIELDS: &str = "*";
/// The function that `ROWS FROM (…)` becomes.
pub const ROWS_FROM: &str = "rows from";

/// The window function that the count of `LIMIT n OVER (…)` becomes.
pub(super) const LIMIT_OVER: &str = "limit over";

/// The first key that `GROUP BY DISTINCT` gets.
pub const DISTINCT_SETS: &str = "distinct sets";

/// A window's `EXCLUDE` clause becomes its first key of `PARTITION BY`, as a name that stands for it.
const EXCLUSIONS: [(&[&str], Exclusion); 4] = [
    (&["EXCLUDE", "CURRENT", "ROW"], Exclusion::Row),
    (&["EXCLUDE", "GROUP"], Exclusion::Group),
    (&["EXCLUDE", "TIES"], Exclusion::Ties),
    (&["EXCLUDE", "NO", "OTHERS"], Exclusion::Nothing),
];

pub fn exclusion_of(key: &ast::Expr) -> Option<Exclusion> {
    let ast::Expr::Identifier(name) = key else {
        return None;
    };
    EXCLUSIONS
        .into_iter()
        .find(|(words, _)| name.value == words.join(" "))
        .map(|(_, exclusion)| exclusion)
}

pub(super) fn begins(tokens: &[TokenWithSpan], words: &[&str]) -> bool {
    let is_it = |(token, word): (&TokenWithSpan, &&str)| match &token.token {
        Token::Word(_) => is_word(&token.token, word),
        Token::LParen
        | Token::RParen
        | Token::Period
        | Token::Mul
        | Token::Lt
        | Token::Gt
        | Token::Comma => token.to_string() == *word,
        _ => false,
    };
    tokens.len() >= words.len() && tokens.iter().zip(words).all(is_it)
}

fn quoted_word(word: &str) -> Token {
    Token::make_word(word, Some('"'))
}

pub(super) fn respelled(mut rest: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let (mut out, mut openings) = (Vec::<TokenWithSpan>::with_capacity(rest.len()), Vec::new());
    while let Some(first) = rest.first() {
        match (&first.token, out.last_mut()) {
            (Token::LParen, _) => openings.push(out.len() + 1),
            (Token::RParen, _) => drop(openings.pop()),
            // Strings on lines that follow each other are one.
            (
                Token::SingleQuotedString(more),
                Some(TokenWithSpan {
                    token: Token::SingleQuotedString(text),
                    span,
                }),
            ) if span.end.line < first.span.start.line => {
                (*text, span.end, rest) = (std::mem::take(text) + more, first.span.end, &rest[1..]);
                continue;
            }
            _ => {}
        }
        if is_word(&first.token, "EXCLUDE")
            && let Some((words, _)) = EXCLUSIONS
                .iter()
                .find(|(words, _)| begins(rest, &[words, &[")"][..]].concat()))
            && let Some(&start) = openings.last()
        {
            let has_base = !["PARTITION", "ORDER", "ROWS", "RANGE", "GROUPS"]
                .iter()
                .any(|word| begins(&out[start..], &[word]));
            let start = (start + usize::from(has_base)).min(out.len());
            let has_keys = begins(&out[start..], &["PARTITION", "BY"]);
            let keys = [
                Token::make_keyword("PARTITION"),
                Token::make_keyword("BY"),
                quoted_word(&words.join(" ")),
            ];
            out.splice(
                start..start + if has_keys { 2 } else { 0 },
                keys.into_iter()
                    .chain(has_keys.then_some(Token::Comma))
                    .map(TokenWithSpan::wrap),
            );
            rest = &rest[words.len()..];
            continue;
        }
        let call = openings
            .last()
            .and_then(|start| out.get(start.checked_sub(2)?));
        match replacement(
            &out,
            rest,
            call.is_some_and(|name| is_word(&name.token, "SUBSTRING")),
        ) {
            Some((length, tokens)) => {
                out.extend(tokens.into_iter().map(|token| {
                    TokenWithSpan::new(token, first.span.union(&rest[length - 1].span))
                }));
                rest = &rest[length..];
            }
            None => out.extend(rest.split_off_first().cloned()),
        }
    }
    out
}

/// How many tokens to replace, and with what.
fn replacement(
    before: &[TokenWithSpan],
    rest: &[TokenWithSpan],
    is_in_substring: bool,
) -> Option<(usize, Vec<Token>)> {
    let follows = |words: &[&str]| {
        words
            .iter()
            .any(|word| begins(&before[before.len().saturating_sub(1)..], &[word]))
    };
    let words = |text: &str| text.split(' ').map(Token::make_keyword).collect();
    let is_quantified = |at: usize| {
        ["ANY", "SOME", "ALL"]
            .iter()
            .any(|word| begins(&rest[at..], &[word, "("]))
    };
    let first = match &rest[0].token {
        Token::Period if begins(rest, &[".", "*"]) && follows(&[")"]) => {
            return Some((2, vec![Token::Period, quoted_word(ALL_FIELDS)]));
        }
        other => keyword(other).filter(|_| !follows(&["."]))?,
    };
    Some(match first.as_str() {
        // No table inherits from another, so this changes nothing.
        "ONLY" if follows(&[",", "FROM", "JOIN", "UPDATE", "USING", "INTO", "ON"]) => {
            (1, Vec::new())
        }
        "SIMILAR" if is_in_substring && !begins(&rest[1..], &["TO"]) => (1, words("FROM")),
        "ESCAPE" if is_in_substring => (1, words("FOR")),
        "BY" if follows(&["GROUP"]) && begins(&rest[1..], &["DISTINCT"]) => (
            2,
            vec![
                Token::make_keyword("BY"),
                quoted_word(DISTINCT_SETS),
                Token::Comma,
            ],
        ),
        "FOR" if begins(rest, &["FOR", "KEY", "SHARE"]) => (3, words("FOR SHARE")),
        "FOR" if begins(rest, &["FOR", "NO", "KEY", "UPDATE"]) => (4, words("FOR UPDATE")),
        "LIMIT" if begins(rest.get(2..)?, &["OVER", "("]) => (
            2,
            vec![
                rest[0].token.clone(),
                quoted_word(LIMIT_OVER),
                Token::LParen,
                rest[1].token.clone(),
                Token::RParen,
            ],
        ),
        // It gives rows of several columns.
        "DESIGNER_PROPOSE" if follows(&["SELECT"]) && begins(&rest[1..], &["("]) => (
            1,
            vec![
                Token::Mul,
                Token::make_keyword("FROM"),
                rest[0].token.clone(),
            ],
        ),
        "ASYMMETRIC" if follows(&["BETWEEN"]) => (1, Vec::new()),
        "TABLE"
            if matches!(rest.get(1)?.token, Token::Word(_)) && !begins(&rest[1..], &["FROM"]) =>
        {
            let starts = before
                .last()
                .is_none_or(|last| last.token == Token::SemiColon);
            let is_inserted = before
                .iter()
                .rev()
                .take(4)
                .any(|token| is_word(&token.token, "INTO"))
                && !follows(&["INTO", "TEMP", "TEMPORARY"]);
            let is_query = starts
                || is_inserted
                || follows(&[
                    "(",
                    ")",
                    "AS",
                    "UNION",
                    "INTERSECT",
                    "EXCEPT",
                    "ALL",
                    "EXPLAIN",
                    "ANALYZE",
                    "FOR",
                ]);
            is_query.then(|| {
                (
                    1,
                    vec![
                        Token::make_keyword("SELECT"),
                        Token::Mul,
                        Token::make_keyword("FROM"),
                    ],
                )
            })?
        }
        "ISNULL" if !follows(&["AS"]) && !begins(&rest[1..], &["("]) => (1, words("IS NULL")),
        "USING" if begins(rest, &["USING", "<"]) => (2, words("ASC")),
        "USING" if begins(rest, &["USING", ">"]) => (2, words("DESC")),
        "ROWS"
            if begins(rest, &["ROWS", "FROM", "("])
                && follows(&["FROM", "JOIN", "LATERAL", ","]) =>
        {
            (2, vec![quoted_word(ROWS_FROM)])
        }
        "OPERATOR"
            if begins(rest, &["OPERATOR", "(", "PG_CATALOG", "."])
                && begins(rest.get(5..)?, &[")"]) =>
        {
            (6, vec![rest[4].token.clone()])
        }
        "LIKE" if is_quantified(1) => (1, vec![Token::DoubleTilde]),
        "ILIKE" if is_quantified(1) => (1, vec![Token::DoubleTildeAsterisk]),
        "NOT" if begins(rest, &["NOT", "LIKE"]) && is_quantified(2) => {
            (2, vec![Token::ExclamationMarkDoubleTilde])
        }
        "NOT" if begins(rest, &["NOT", "ILIKE"]) && is_quantified(2) => {
            (2, vec![Token::ExclamationMarkDoubleTildeAsterisk])
        }
        _ => return None,
    })
}

/// The rows that a window frame leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exclusion {
    Nothing,
    Row,
    Group,
    Ties,
}
