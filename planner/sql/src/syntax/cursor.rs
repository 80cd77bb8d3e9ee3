//! `DECLARE`, `FETCH` and `MOVE`.

use sqlparser::ast;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::sequence::integer;
use super::{expect_word, name, take_word, take_words};
use crate::error::Result;

#[derive(Debug)]
pub struct Declare {
    pub name: String,
    pub is_binary: bool,
    /// `None` if it says neither `SCROLL` nor `NO SCROLL`.
    pub scrolls: Option<bool>,
    pub is_held: bool,
    pub query: Box<ast::Query>,
}

#[derive(Debug)]
pub struct Fetch {
    pub cursor: String,
    pub direction: Direction,
    /// If not, it is a `MOVE`.
    pub gives_rows: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Direction {
    /// So many rows, backward if it is negative.
    Each(i64),
    /// One row, counted from the start, or from the end if it is negative.
    Absolute(i64),
    Relative(i64),
}

pub(super) fn declare(parser: &mut Parser) -> Result<Declare> {
    let (name, mut is_binary, mut scrolls) = (name(parser)?, false, None);
    loop {
        if take_word(parser, "BINARY") {
            is_binary = true;
        } else if take_word(parser, "SCROLL") {
            scrolls = Some(true);
        } else if take_words(parser, &["NO", "SCROLL"]) {
            scrolls = Some(false);
        } else if !take_word(parser, "INSENSITIVE") && !take_word(parser, "ASENSITIVE") {
            break;
        }
    }
    expect_word(parser, "CURSOR")?;
    let is_held =
        !take_words(parser, &["WITHOUT", "HOLD"]) && take_words(parser, &["WITH", "HOLD"]);
    expect_word(parser, "FOR")?;
    Ok(Declare {
        name,
        is_binary,
        scrolls,
        is_held,
        query: parser.parse_query()?,
    })
}

pub(super) fn fetch(parser: &mut Parser, gives_rows: bool) -> Result<Fetch> {
    // A last word is the cursor's name, whatever it is.
    let take = |parser: &mut Parser, word| {
        parser.peek_nth_token_ref(1).token != Token::EOF && take_word(parser, word)
    };
    let count = |parser: &mut Parser| match parser.peek_token_ref().token {
        Token::Number(..) | Token::Minus | Token::Plus => {
            integer(parser).map(|count| count.max(-i64::MAX))
        }
        _ => Ok(if take(parser, "ALL") { i64::MAX } else { 1 }),
    };
    let direction = if take(parser, "PRIOR") {
        Direction::Each(-1)
    } else if take(parser, "FIRST") {
        Direction::Absolute(1)
    } else if take(parser, "LAST") {
        Direction::Absolute(-1)
    } else if take(parser, "ABSOLUTE") {
        Direction::Absolute(integer(parser)?)
    } else if take(parser, "RELATIVE") {
        Direction::Relative(integer(parser)?)
    } else if take(parser, "BACKWARD") {
        Direction::Each(-count(parser)?)
    } else {
        let _ = take(parser, "NEXT") || take(parser, "FORWARD");
        Direction::Each(count(parser)?)
    };
    let _ = take_word(parser, "FROM") || take_word(parser, "IN");
    Ok(Fetch {
        cursor: name(parser)?,
        direction,
        gives_rows,
    })
}
