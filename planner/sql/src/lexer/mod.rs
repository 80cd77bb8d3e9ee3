//! Splits SQL into tokens, by PostgreSQL 15's rules, in time that is linear in the text.
//!
//! Names are folded to lowercase and cut to their greatest length here, and nowhere else.

mod escapes;
mod quoted;
mod token;

use std::borrow::Cow;

pub use token::{Span, Token, TokenKind};

use crate::error::{Error, Result, SqlState};
use crate::keywords::Keyword;
use crate::names::MAX_NAME_BYTES;

/// The tokens of a text, as far as it could be read.
pub struct Scan<'a> {
    /// The last one is [`TokenKind::End`], or [`TokenKind::Invalid`] if there is an error.
    pub tokens: Vec<Token<'a>>,
    pub error: Option<Error>,
}

/// Reads as much as it can, so that a syntax error before a bad token is the one to be reported.
pub fn scan(text: &str) -> Scan<'_> {
    let mut lexer = Lexer {
        text,
        start: 0,
        offset: 0,
        tokens: Vec::new(),
    };
    let error = lexer.read_all().err();
    if error.is_some() {
        lexer.offset = text.len();
        lexer.push(TokenKind::Invalid, "");
    } else {
        lexer.tokens.push(Token::end(text.len()));
    }
    Scan {
        tokens: lexer.tokens,
        error,
    }
}

/// Gives the tokens of a well-formed text, without the one that marks its end.
pub fn tokenize(text: &str) -> Result<Vec<Token<'_>>> {
    let Scan { mut tokens, error } = scan(text);
    tokens.pop();
    error.map_or(Ok(tokens), Err)
}

struct Lexer<'a> {
    text: &'a str,
    /// Where the token that is being read begins.
    start: usize,
    /// The next byte to read.
    offset: usize,
    tokens: Vec<Token<'a>>,
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r' | b'\x0c')
}

fn is_newline(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// Whether a word may begin with this byte. Every character beyond ASCII counts as a letter.
pub fn starts_word(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

/// Whether this byte may follow the first one of a word.
pub fn continues_word(byte: u8) -> bool {
    starts_word(byte) || byte.is_ascii_digit() || byte == b'$'
}

fn is_operator_part(byte: u8) -> bool {
    b"+-*/<>=~!@#%^&|`?".contains(&byte)
}

fn cut_name(name: Cow<'_, str>) -> Cow<'_, str> {
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    Cow::Owned(name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned())
}

impl<'a> Lexer<'a> {
    fn read_all(&mut self) -> Result<()> {
        loop {
            self.skip_blanks()?;
            self.start = self.offset;
            match self.rest() {
                [] => return Ok(()),
                [b'\'', ..] => self.plain_string()?,
                [b'"', ..] => self.quoted_name()?,
                [b'e' | b'E', b'\'', ..] => self.escape_string()?,
                [b'b' | b'B' | b'x' | b'X', b'\'', ..] => self.bit_string()?,
                [b'u' | b'U', b'&', b'\'' | b'"', ..] => self.unicode_text()?,
                [b'n' | b'N', b'\'', ..] => {
                    // The standard's N'…' is a constant of the type `nchar`.
                    self.offset += 1;
                    self.push_word(Cow::Borrowed("nchar"));
                }
                [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number()?,
                [b'$', b'0'..=b'9', ..] => self.parameter()?,
                [b'$', ..] => self.dollar_string()?,
                [b':', b':' | b'=', ..] | [b'.', b'.', ..] => self.symbol(2),
                &[first, ..] if starts_word(first) => self.word(),
                &[first, ..] if is_operator_part(first) => self.operator()?,
                _ => self.symbol(1),
            }
        }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    /// The text of the token that is being read, so far.
    fn written(&self) -> &'a str {
        &self.text[self.start..self.offset]
    }

    fn skip_while(&mut self, test: impl Fn(u8) -> bool) {
        self.offset += self.rest().iter().take_while(|&&byte| test(byte)).count();
    }

    fn push(&mut self, kind: TokenKind, text: impl Into<Cow<'a, str>>) {
        self.tokens.push(Token {
            kind,
            text: text.into(),
            span: Span {
                start: self.start,
                end: self.offset,
            },
        });
    }

    /// Reports a fault in the token that is being read, and quotes as much of it as has been read.
    fn fault(&self, problem: &str) -> Error {
        SqlState::SYNTAX_ERROR
            .error(format!("{problem} at or near \"{}\"", self.written()))
            .at(self.start)
    }

    fn unterminated(&mut self, what: &str) -> Error {
        self.offset = self.text.len();
        self.fault(&format!("unterminated {what}"))
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            self.skip_while(is_space);
            match self.rest() {
                [b'-', b'-', ..] => self.skip_while(|byte| !is_newline(byte)),
                [b'/', b'*', ..] => self.skip_block_comment()?,
                _ => return Ok(()),
            }
        }
    }

    fn skip_block_comment(&mut self) -> Result<()> {
        let start = self.offset;
        let mut depth = 0_usize;
        loop {
            match self.rest() {
                [] => {
                    self.start = start;
                    return Err(self.unterminated("/* comment"));
                }
                [b'/', b'*', ..] => {
                    self.offset += 2;
                    depth += 1;
                }
                [b'*', b'/', ..] => {
                    self.offset += 2;
                    depth -= 1;
                    if depth == 0 {
                        return Ok(());
                    }
                }
                _ => self.offset += 1,
            }
        }
    }

    fn symbol(&mut self, length_bytes: usize) {
        self.offset += length_bytes;
        self.push(TokenKind::Symbol, self.written());
    }

    fn word(&mut self) {
        self.skip_while(continues_word);
        let written = self.written();
        if written.bytes().any(|byte| byte.is_ascii_uppercase()) {
            self.push_word(Cow::Owned(written.to_ascii_lowercase()));
        } else {
            self.push_word(Cow::Borrowed(written));
        }
    }

    fn push_word(&mut self, folded: Cow<'a, str>) {
        let kind = match Keyword::named(&folded) {
            Some(keyword) => TokenKind::Keyword(keyword.category),
            None => TokenKind::Word,
        };
        self.push(kind, cut_name(folded));
    }

    fn skip_digits(&mut self) {
        self.skip_while(|byte| byte.is_ascii_digit());
    }

    fn number(&mut self) -> Result<()> {
        const JUNK: &str = "trailing junk after numeric literal";
        self.skip_digits();
        if self.rest().starts_with(b".") && !self.rest().starts_with(b"..") {
            self.offset += 1;
            self.skip_digits();
        }
        match self.rest() {
            [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
                self.offset += 2;
                self.skip_digits();
            }
            [b'e' | b'E', b'+' | b'-', ..] => {
                self.offset += 2;
                return Err(self.fault(JUNK));
            }
            _ => {}
        }
        self.refuse_letters(JUNK)?;
        let kind = if self.written().parse::<i32>().is_ok() {
            TokenKind::Integer
        } else {
            TokenKind::Number
        };
        self.push(kind, self.written());
        Ok(())
    }

    fn parameter(&mut self) -> Result<()> {
        self.offset += 1;
        self.skip_digits();
        self.refuse_letters("trailing junk after parameter")?;
        self.push(TokenKind::Parameter, &self.written()[1..]);
        Ok(())
    }

    /// Without this check, `10x` would be 10 with the alias `x`.
    fn refuse_letters(&mut self, problem: &str) -> Result<()> {
        if self.rest().first().is_some_and(|&next| starts_word(next)) {
            self.skip_while(continues_word);
            return Err(self.fault(problem));
        }
        Ok(())
    }

    fn operator(&mut self) -> Result<()> {
        while let [next, ..] = self.rest()
            && is_operator_part(*next)
            && !matches!(self.rest(), [b'-', b'-', ..] | [b'/', b'*', ..])
        {
            self.offset += 1;
        }
        let run_end = self.offset;
        // The standard's `a<-1` has two operators. A run that the standard could not have is one.
        let run = self.written();
        if !run.contains(['~', '!', '@', '#', '%', '^', '&', '|', '`', '?']) {
            self.offset = self.start + run.trim_end_matches(['+', '-']).len().max(1);
        }
        match self.written() {
            "!=" => self.push(TokenKind::Symbol, "<>"),
            symbol @ ("+" | "-" | "*" | "/" | "%" | "^" | "<" | ">" | "=" | "<=" | ">=" | "<>"
            | "=>") => self.push(TokenKind::Symbol, symbol),
            long if long.len() > MAX_NAME_BYTES => return Err(self.fault("operator too long")),
            operator => self.push(TokenKind::Operator, operator),
        }
        // The signs are taken here, since to scan the run again for each would take quadratic time.
        while self.offset < run_end {
            self.start = self.offset;
            self.symbol(1);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(sql: &str) -> Vec<String> {
        let tokens = tokenize(sql).unwrap();
        tokens.into_iter().map(|token| token.text.into()).collect()
    }

    #[test]
    fn names_are_folded_unless_quoted_and_are_cut_between_characters() {
        assert_eq!(texts(r#"ÅsA "Å""sA" a$1"#), ["Åsa", "Å\"sA", "a$1"]);
        assert_eq!(texts(&"é".repeat(40)), ["é".repeat(31)]);
    }

    #[test]
    fn an_operator_keeps_its_last_signs_only_if_the_standard_could_not_have_it() {
        assert_eq!(texts("a<-1"), ["a", "<", "-", "1"]);
        assert_eq!(texts("a@-1"), ["a", "@-", "1"]);
        assert_eq!(
            texts("a*+-/*x*/1!=--y\n2"),
            ["a", "*", "+", "-", "1", "<>", "2"]
        );
    }

    #[test]
    fn a_long_run_of_signs_is_read_once() {
        assert_eq!(tokenize(&"+-".repeat(200_000)).unwrap().len(), 400_000);
    }

    #[test]
    fn strings_lose_their_quotes_and_escapes() {
        assert_eq!(texts("'a''b' -- and\n 'c' 'd'"), ["a'bc", "d"]);
        assert_eq!(texts(r"E'\x41\102\u0043\n\'\q'"), ["ABC\n'q"]);
        assert_eq!(texts(r"U&'!D83D!DE00!!' /* */ UESCAPE '!'"), ["😀!"]);
        assert_eq!(texts("$a$ $$'$a$ /* /* */ */ $$$$"), [" $$'", ""]);
    }

    #[test]
    fn a_bad_token_is_reported_where_it_begins() {
        for (sql, message) in [
            ("é 'a", "unterminated quoted string at or near \"'a\""),
            (
                "é 1x",
                "trailing junk after numeric literal at or near \"1x\"",
            ),
            (
                "é /* /* */",
                "unterminated /* comment at or near \"/* /* */\"",
            ),
            (
                "é \"\"",
                "zero-length delimited identifier at or near \"\"\"\"",
            ),
        ] {
            let error = tokenize(sql).unwrap_err().within(sql);
            assert_eq!(error.message, message);
            assert_eq!(error.position, Some(3));
        }
    }
}
