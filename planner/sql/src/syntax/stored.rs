//! SQL that the catalog keeps as text: views, defaults and checks.

use sqlparser::ast;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use super::{identifier, string_literal, tokenize, whole};
use crate::error::Result;
use crate::names::{quoted, quoted_if_needed};

/// Something parsed, with a text that parses to the same.
#[derive(Clone, Debug)]
pub struct Written<T> {
    pub parsed: T,
    pub text: String,
    span: Span,
}

impl<T> Written<T> {
    /// Takes the text from the statement's, with its layout and remarks.
    pub(super) fn restore_text(&mut self, statement: &str) {
        let mut offset_of = offsets(statement);
        self.text = statement[offset_of(self.span.start)..offset_of(self.span.end)].into();
    }
}

/// Gives the byte at which each place in the text lies. They must be asked for in order.
pub(super) fn offsets(text: &str) -> impl FnMut(Location) -> usize {
    let (mut rest, mut here) = (text.chars(), Location::new(1, 1));
    move |wanted| {
        while here < wanted
            && let Some(character) = rest.next()
        {
            here = if character == '\n' {
                Location::new(here.line + 1, 1)
            } else {
                Location::new(here.line, here.column + 1)
            };
        }
        text.len() - rest.as_str().len()
    }
}

/// A span that lies within an earlier one is left out.
pub fn replace_spans(text: &str, mut replacements: Vec<(Span, String)>) -> String {
    replacements.sort();
    let (mut out, mut copied, mut offset_of, mut end) =
        (String::new(), 0, offsets(text), Location::empty());
    for (span, new) in replacements {
        if span.start >= end {
            out = out + &text[copied..offset_of(span.start)] + &new;
            (copied, end) = (offset_of(span.end), span.end);
        }
    }
    out + &text[copied..]
}

/// `replacement` sees each token between the two before it and the two after it.
pub fn replace_tokens(
    text: &str,
    replacement: impl Fn([&Token; 5]) -> Option<String>,
) -> Result<String> {
    Ok(replace_spans(
        text,
        token_replacements(text, |_, around| replacement(around))?,
    ))
}

/// What [`replace_tokens`] would replace. `replacement` also sees the token's place.
pub fn token_replacements(
    text: &str,
    replacement: impl Fn(Span, [&Token; 5]) -> Option<String>,
) -> Result<Vec<(Span, String)>> {
    let edge = [Token::EOF, Token::EOF].map(TokenWithSpan::wrap);
    let tokens = [&edge[..], &tokenize(text)?, &edge].concat();
    let replaced = |around: &[TokenWithSpan; 5]| {
        let span = around[2].span;
        Some((
            span,
            replacement(span, around.each_ref().map(|each| &each.token))?,
        ))
    };
    Ok(tokens.array_windows().filter_map(replaced).collect())
}

fn is_callable(word: &str) -> bool {
    !crate::keywords::keywords().any(|(own, code, _)| code != 'C' && own.eq_ignore_ascii_case(word))
}

/// The text is made from the tokens, because `sqlparser` does not print every quote back as it was.
pub(super) fn written<T>(
    parser: &mut Parser,
    parse: impl FnOnce(&mut Parser) -> Result<T>,
) -> Result<Written<T>> {
    let start = parser.index();
    let parsed = parse(parser)?;
    let (mut text, mut previous) = (String::new(), &Token::LParen);
    for token in (start..parser.index())
        .map(|at| &parser.token_at(at).token)
        .filter(|token| **token != Token::EOF)
    {
        let is_joined = matches!(previous, Token::LParen | Token::Period | Token::DoubleColon)
            || matches!(token, Token::RParen | Token::Comma | Token::DoubleColon)
            || matches!((previous, token), (Token::Word(_), Token::Period))
            || matches!((previous, token), (Token::Word(word), Token::LParen) if is_callable(&word.value));
        text += if is_joined { "" } else { " " };
        text += &match (token, string_literal(token)) {
            (Token::NationalStringLiteral(value), _) => quoted(value, '\''),
            (Token::Word(word), _) if word.quote_style.is_some() => quoted(&word.value, '"'),
            (_, Some(value)) => quoted(value, '\''),
            _ => token.to_string(),
        };
        previous = token;
    }
    let spans = (start..parser.index()).map(|at| parser.token_at(at).span);
    Ok(Written {
        parsed,
        text,
        span: Span::union_iter(spans),
    })
}

pub fn parse_query(text: &str) -> Result<Box<ast::Query>> {
    whole(&tokenize(text)?, |parser| Ok(parser.parse_query()?))
}

pub fn parse_expr(text: &str) -> Result<ast::Expr> {
    whole(&tokenize(text)?, |parser| Ok(parser.parse_expr()?))
}

/// A relation's name that was given as a string.
pub fn parse_name(text: &str) -> Result<ast::ObjectName> {
    whole(&tokenize(text)?, |parser| {
        Ok(parser.parse_object_name(false)?)
    })
}

pub fn parse_names(text: &str) -> Result<Vec<ast::ObjectName>> {
    whole(&tokenize(text)?, super::define::object_names)
}

pub fn parse_type(text: &str) -> Result<ast::DataType> {
    whole(&tokenize(text)?, |parser| Ok(parser.parse_data_type()?))
}

/// A name that was given as a string, with only the quotes that it needs.
pub fn plain_spelling(text: &str) -> String {
    let parts = parse_name(text)
        .map(|name| super::name_parts(&name))
        .unwrap_or_default();
    parts
        .iter()
        .map(|part| quoted_if_needed(part))
        .collect::<Vec<_>>()
        .join(".")
}

/// The names in a setting that lists them.
pub fn listed_names(text: &str) -> Vec<String> {
    let name = |token: TokenWithSpan| match token.token {
        Token::Word(word) => Some(identifier(&word.into_ident(token.span))),
        Token::Placeholder(name) => Some(name),
        _ => None,
    };
    tokenize(text)
        .into_iter()
        .flatten()
        .filter_map(name)
        .collect()
}
