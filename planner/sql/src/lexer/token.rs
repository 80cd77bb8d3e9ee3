//! Tokens, and where they lie in a text.

use std::borrow::Cow;
use std::ops::Range;

use crate::keywords::Category;

/// A range of bytes in a text. The default is empty, and stands for what the text does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// An unquoted word that is no keyword of PostgreSQL's.
    Word,
    Keyword(Category),
    QuotedName,
    String,
    BitString,
    /// Digits alone, whose value fits in 32 bits.
    Integer,
    /// Any other number.
    Number,
    /// `$1` and the like. Its text is the digits.
    Parameter,
    /// Punctuation, or an operator with a precedence of its own, such as `+` and `<=`.
    Symbol,
    /// Any other operator, such as `||`.
    Operator,
    /// The rest of a text that could not be read.
    Invalid,
    End,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token<'a> {
    pub kind: TokenKind,
    /// What it stands for: a name is folded and cut, and a string has no quotes or escapes.
    pub text: Cow<'a, str>,
    pub span: Span,
}

impl Token<'_> {
    pub fn end(offset: usize) -> Self {
        Self {
            kind: TokenKind::End,
            text: Cow::Borrowed(""),
            span: Span {
                start: offset,
                end: offset,
            },
        }
    }

    /// Whether it is this unquoted word, in any case, or this symbol or operator.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text) && !self.syntax().is_empty()
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    /// The lowercase text of an unquoted word, a symbol or an operator. For others it is empty.
    pub fn syntax(&self) -> &str {
        match self.kind {
            TokenKind::Word | TokenKind::Keyword(_) | TokenKind::Symbol | TokenKind::Operator => {
                &self.text
            }
            _ => "",
        }
    }

    /// The name that any word stands for, whether it is quoted, reserved or neither.
    pub fn name(&self) -> Option<&str> {
        match self.kind {
            TokenKind::Word | TokenKind::Keyword(_) | TokenKind::QuotedName => Some(&self.text),
            _ => None,
        }
    }

    /// The value of a string constant.
    pub fn string(&self) -> Option<&str> {
        match self.kind {
            TokenKind::String => Some(&self.text),
            _ => None,
        }
    }
}
