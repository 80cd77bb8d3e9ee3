//! Splits the text of a path into tokens.

use crate::error::{Error, Result, SqlState, bail};

/// A symbol comes before any with which it begins.
const SYMBOLS: &[&str] = &[
    "&&", "||", "**", "<=", ">=", "==", "<>", "!=", "?", "%", "$", ".", "[", "]", "{", "}", "(",
    ")", "|", "&", "!", "=", "<", ">", "@", "#", ",", "*", ":", "-", "+", "/",
];

#[derive(PartialEq)]
pub(super) enum Token<'a> {
    Symbol(&'static str),
    /// A keyword, or a key with no quotes.
    Word(String),
    String(String),
    Variable(String),
    Number(&'a str),
    End,
}

pub(super) struct Lexer<'a> {
    rest: &'a str,
    /// The text from the start of the latest token.
    token_start: &'a str,
}

fn is_word_character(character: char) -> bool {
    !character.is_ascii_whitespace() && !"?%$.[]{}()|&!=<>@#,*:-+/\\\"".contains(character)
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|next: char| next.is_ascii_digit())
}

fn unpaired_surrogate() -> Error {
    SqlState::INVALID_TEXT_REPRESENTATION
        .error("invalid input syntax for type jsonpath")
        .with_detail("Unicode low surrogate must follow a high surrogate.")
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self {
            rest: text,
            token_start: text,
        }
    }

    /// Makes a syntax error that points at the latest token.
    pub(super) fn error(&self, problem: &str) -> Error {
        let token = &self.token_start[..self.token_start.len() - self.rest.len()];
        SqlState::SYNTAX_ERROR.error(match token {
            "" => format!("{problem} at end of jsonpath input"),
            _ => format!("{problem} at or near \"{token}\" of jsonpath input"),
        })
    }

    pub(super) fn next_token(&mut self) -> Result<Token<'a>> {
        self.skip_spaces_and_comments()?;
        if self.rest.is_empty() {
            return Ok(Token::End);
        }
        if starts_with_digit(self.rest.strip_prefix('.').unwrap_or(self.rest)) {
            return self.number();
        }
        if self.take("\"") {
            return self.quoted().map(Token::String);
        }
        if self.take("$\"") {
            return self.quoted().map(Token::Variable);
        }
        match SYMBOLS.iter().copied().find(|symbol| self.take(symbol)) {
            Some("$") if self.rest.starts_with(is_word_character) => {
                Ok(Token::Variable(self.take_while(is_word_character).into()))
            }
            Some("<>") => Ok(Token::Symbol("!=")),
            Some(symbol) => Ok(Token::Symbol(symbol)),
            None => self.word().map(Token::Word),
        }
    }

    /// Takes this text if it comes next, and says whether it did.
    fn take(&mut self, text: &str) -> bool {
        let after = self.rest.strip_prefix(text);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let length = self.rest.find(|next| !is_wanted(next));
        let (taken, rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn take_digits(&mut self) -> &'a str {
        self.take_while(|next| next.is_ascii_digit())
    }

    fn skip_spaces_and_comments(&mut self) -> Result<()> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            self.token_start = self.rest;
            if !self.take("/*") {
                return Ok(());
            }
            let Some((_, after)) = self.rest.split_once("*/") else {
                return Err(self.error("unexpected end of comment"));
            };
            self.rest = after;
        }
    }

    fn number(&mut self) -> Result<Token<'a>> {
        if !self.take("0") {
            self.take_digits();
        }
        if self.take(".") {
            self.take_digits();
        }
        if let Some(exponent) = self.rest.strip_prefix(['e', 'E']) {
            let unsigned = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            if starts_with_digit(unsigned) {
                self.rest = unsigned;
                self.take_digits();
            }
        }
        if !self.take_while(is_word_character).is_empty() {
            return Err(self.error("trailing junk after numeric literal"));
        }
        let length = self.token_start.len() - self.rest.len();
        Ok(Token::Number(&self.token_start[..length]))
    }

    fn word(&mut self) -> Result<String> {
        let mut word = String::new();
        loop {
            word.push_str(self.take_while(is_word_character));
            if !self.take("\\") {
                return Ok(word);
            }
            word.push(self.escape()?);
        }
    }

    /// Reads what follows an opening quote.
    fn quoted(&mut self) -> Result<String> {
        let mut text = String::new();
        loop {
            text.push_str(self.take_while(|next| next != '"' && next != '\\'));
            if self.take("\"") {
                return Ok(text);
            }
            if !self.take("\\") {
                return Err(self.error("unexpected end of quoted string"));
            }
            text.push(self.escape()?);
        }
    }

    /// Reads what follows a backslash.
    fn escape(&mut self) -> Result<char> {
        let mut characters = self.rest.chars();
        let letter = characters.next();
        self.rest = characters.as_str();
        let code = match letter {
            None | Some('\n') => return Err(self.error("unexpected end after backslash")),
            Some('b') => return Ok('\u{8}'),
            Some('f') => return Ok('\u{c}'),
            Some('n') => return Ok('\n'),
            Some('r') => return Ok('\r'),
            Some('t') => return Ok('\t'),
            Some('v') => return Ok('\u{b}'),
            Some('x') => {
                let code = self.hex_digits(2, 2);
                code.ok_or_else(|| self.error("invalid hex character sequence"))?
            }
            Some('u') => self.code_point()?,
            Some(other) => return Ok(other),
        };
        match char::from_u32(code) {
            Some('\0') => Err(SqlState::UNTRANSLATABLE_CHARACTER
                .error("unsupported Unicode escape sequence")
                .with_detail("\\u0000 cannot be converted to text.")),
            Some(character) => Ok(character),
            None => bail!(SYNTAX_ERROR, "invalid Unicode code point"),
        }
    }

    /// Reads what follows `\u`, and the second escape of a surrogate pair.
    fn code_point(&mut self) -> Result<u32> {
        let code = self.unicode_digits()?;
        match code {
            0xd800..0xdc00 if self.take("\\u") => match self.unicode_digits()? {
                low @ 0xdc00..0xe000 => Ok(0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00)),
                _ => Err(unpaired_surrogate()),
            },
            0xd800..0xe000 => Err(unpaired_surrogate()),
            _ => Ok(code),
        }
    }

    fn unicode_digits(&mut self) -> Result<u32> {
        let is_braced = self.take("{");
        let code = if is_braced {
            self.hex_digits(1, 6)
        } else {
            self.hex_digits(4, 4)
        };
        match code {
            Some(code) if !is_braced || self.take("}") => Ok(code),
            _ => Err(self.error("invalid unicode sequence")),
        }
    }

    fn hex_digits(&mut self, min_count: usize, max_count: usize) -> Option<u32> {
        let candidates = self.rest.bytes().take(max_count);
        let count = candidates.take_while(u8::is_ascii_hexdigit).count();
        let (digits, rest) = self.rest.split_at(count);
        self.rest = rest;
        if count < min_count {
            return None;
        }
        u32::from_str_radix(digits, 16).ok()
    }
}
