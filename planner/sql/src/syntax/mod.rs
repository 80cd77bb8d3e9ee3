//! Parses SQL. Queries are `sqlparser`'s; statements with covey's own clauses are parsed here.

mod cluster;
mod comment;
mod control;
mod copy;
mod cursor;
mod define;
mod design;
mod dialect;
mod element;
mod grant;
mod index;
mod limits;
mod manage;
mod modify;
mod pool;
mod projection;
mod respell;
mod role;
mod sequence;
mod session;
mod stored;
mod table;
pub mod type_name;
mod unbuilt;

use std::ops::Range;
use std::sync::Arc;

pub use cluster::Arrange;
pub use comment::Commented;
pub use control::Control;
pub use copy::{Copy, CopySubject, OptionValue};
pub use cursor::{Declare, Direction, Fetch};
pub use define::{Action, ColumnAction, Define, NewName, Noun};
pub use design::{Design, Segmentation, column_named};
pub use element::{ColumnElement, ConstraintElement, Filler, RuleElement};
pub use grant::{Granted, Granting};
pub use index::{CreateIndex, parse_index};
pub use limits::too_deep;
pub use manage::{MANAGEMENT_FUNCTIONS, Manage};
pub use modify::{Merge, MergeAction, Modify, Overriding, Verb};
pub use pool::PoolOption;
pub use projection::{CreateProjection, limit_over};
pub use respell::{ALL_FIELDS, DISTINCT_SETS, Exclusion, ROWS_FROM, exclusion_of};
pub use role::{RoleName, RoleOption, without_secrets};
pub use sequence::SequenceOptions;
pub use session::Discarded;
use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};
pub use stored::{
    Written, listed_names, parse_expr, parse_name, parse_names, parse_query, parse_type,
    plain_spelling, replace_spans, replace_tokens, token_replacements,
};
pub use table::{CreateTable, Like, Property};

use crate::error::{Error, Result, SqlState};
use crate::explain_options::ExplainOptions;
use crate::names::MAX_NAME_BYTES;
use crate::types::Style;

/// A parsed statement. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: Arc<Kind>,
    /// The whole text that it is part of.
    pub source: Arc<str>,
    pub place: Range<usize>,
    /// A prepared statement reads its literals in the style that the session had then.
    pub literal_style: Option<Style>,
}

impl Statement {
    pub fn text(&self) -> &str {
        &self.source[self.place.clone()]
    }

    pub fn ends_transaction(&self) -> bool {
        matches!(*self.kind, Kind::Control(Control::End { .. }))
    }

    pub fn commits(&self) -> bool {
        matches!(
            *self.kind,
            Kind::Control(Control::End { commits: true, .. })
        )
    }

    /// Whether it changes data, and can be run again if its commit meets a conflict.
    pub fn is_repeatable_write(&self) -> bool {
        matches!(*self.kind, Kind::Modify(_) | Kind::Define(_))
    }
}

/// The state of the database that a query reads.
#[derive(Debug)]
pub enum Moment {
    Now,
    Epoch(i64),
    LatestEpoch,
    Time(String),
}

#[derive(Debug)]
pub enum Kind {
    Query(Box<ast::Query>, Moment),
    Modify(Modify),
    Define(Define),
    Copy(Copy),
    Explain {
        options: ExplainOptions,
        statement: Statement,
    },
    /// No value means the default.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    /// For these two, no name means all of them.
    Reset(Option<String>),
    Show(Option<String>),
    Manage(Manage),
    Arrange(Arrange),
    /// `ALTER DATABASE DEFAULT`. No value means the default.
    SetParameters(Vec<(String, Option<String>)>),
    Control(Control),
    Prepare {
        name: String,
        types: Vec<ast::DataType>,
        statement: Statement,
    },
    Execute {
        name: String,
        args: Vec<ast::Expr>,
    },
    Declare(Declare),
    Fetch(Fetch),
    /// For these two, no name means all of them.
    Deallocate(Option<String>),
    Close(Option<String>),
    Discard(Discarded),
    Unlisten,
    Lock {
        names: Vec<ObjectName>,
        only_reads: bool,
        excludes_writers: bool,
    },
    /// `ANALYZE` or `VACUUM`, whose work is always being done.
    Upkeep {
        tag: &'static str,
        names: Vec<ObjectName>,
    },
    /// It fails when its turn comes, not when the text is parsed.
    Unsupported(Error),
}

/// Parses all the statements of a text. A syntax error in any of them fails it whole.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    limits::check_length(sql)?;
    let (tokens, text) = (tokenize(sql)?, Arc::<str>::from(sql));
    let mut offset_of = stored::offsets(sql);
    let parse = |tokens: &[TokenWithSpan]| match limits::check(tokens)
        .and_then(|()| statement(tokens))
    {
        Ok(Statement { mut kind, .. }) => {
            if let Some(Kind::Define(Define::CreateView { query, .. })) = Arc::get_mut(&mut kind) {
                query.restore_text(sql);
            }
            let span = Span::union_iter(tokens.iter().map(|token| token.span));
            let place = offset_of(span.start)..offset_of(span.end);
            Ok(Statement {
                kind,
                source: text.clone(),
                place,
                literal_style: None,
            })
        }
        Err(error) => Err(error.within(sql)),
    };
    tokens
        .split(|token| token.token == Token::SemiColon)
        .filter(|tokens| !tokens.is_empty())
        .map(parse)
        .collect()
}

fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = (Tokenizer::new(&dialect::Covey::for_tokens(0), sql).tokenize_with_location())
        .map_err(|error| {
            SqlState::SYNTAX_ERROR.error(format!("syntax error: {}", error.message.to_lowercase()))
        })?;
    // Otherwise `10x` would be 10 with the alias `x`.
    if let Some([number, junk]) = tokens
        .array_windows()
        .find(|[a, b]| matches!(a.token, Token::Number(..)) && keyword(&b.token).is_some())
    {
        let near = if without_secrets(sql) == sql {
            format!(" at or near \"{number}{junk}\"")
        } else {
            String::new()
        };
        return Err(
            SqlState::SYNTAX_ERROR.error(format!("trailing junk after numeric literal{near}"))
        );
    }
    projection::keep_export_marks(&mut tokens);
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(respell::respelled(&tokens))
}

fn statement(tokens: &[TokenWithSpan]) -> Result<Statement> {
    let kind = match kind(tokens).map_err(|error| unbuilt::explained(error, tokens)) {
        Err(error) if error.state == SqlState::FEATURE_NOT_SUPPORTED => Kind::Unsupported(error),
        other => other?,
    };
    Ok(Statement {
        kind: Arc::new(kind),
        source: Arc::default(),
        place: 0..0,
        literal_style: None,
    })
}

fn kind(tokens: &[TokenWithSpan]) -> Result<Kind> {
    let (first, rest) = tokens
        .split_first()
        .ok_or_else(|| syntax_error(&Token::EOF))?;
    let verb = keyword(&first.token).unwrap_or_default();
    match verb.as_str() {
        "CREATE" | "ALTER" | "DROP" | "TRUNCATE" => define::parse(&verb, rest),
        "BEGIN" | "START" | "COMMIT" | "END" | "ROLLBACK" | "ABORT" | "SAVEPOINT" | "RELEASE" => {
            whole(rest, |parser| control::parse(&verb, parser))
        }
        "COPY" => whole(rest, copy::parse).map(Kind::Copy),
        "EXPLAIN" => explain(rest),
        "SET" => whole(rest, session::set),
        "RESET" => whole(rest, session::reset),
        "SHOW" => whole(rest, session::show),
        "DEALLOCATE" => whole(rest, session::deallocate),
        "PREPARE" => whole(rest, session::prepare),
        "EXECUTE" => whole(rest, session::execute),
        "DISCARD" => whole(rest, session::discard),
        "UNLISTEN" => whole(rest, session::unlisten),
        "DECLARE" => whole(rest, cursor::declare).map(Kind::Declare),
        "FETCH" | "MOVE" => {
            whole(rest, |parser| cursor::fetch(parser, verb == "FETCH")).map(Kind::Fetch)
        }
        "CLOSE" => whole(rest, |parser| {
            (!take_word(parser, "ALL"))
                .then(|| name(parser))
                .transpose()
        })
        .map(Kind::Close),
        "GRANT" | "REVOKE" => {
            whole(rest, |parser| grant::parse(parser, verb == "REVOKE")).map(Kind::Define)
        }
        "REASSIGN" => whole(rest, role::reassign).map(Kind::Define),
        "COMMENT" => whole(rest, comment::parse).map(Kind::Define),
        "LOCK" => whole(rest, control::lock),
        "ANALYZE" | "ANALYSE" => whole(rest, |parser| manage::upkeep(parser, "ANALYZE")),
        "VACUUM" => whole(rest, |parser| manage::upkeep(parser, "VACUUM")),
        "AT" => whole(rest, past_query),
        "SELECT" if let Some(manage) = manage::parse(rest) => Ok(Kind::Manage(manage)),
        _ if let Some(start) = modify::start_of(tokens) => {
            modify::parse(tokens, start).map(Kind::Modify)
        }
        _ if unbuilt::is_unbuilt_verb(&verb) => Err(Error::unsupported(verb)),
        _ if first.token == Token::LParen
            || ["SELECT", "WITH", "VALUES"].contains(&verb.as_str()) =>
        {
            whole(tokens, |parser| {
                Ok(table::query_or_new_table(parser.parse_query()?))
            })
        }
        _ => Err(syntax_error(first).at(first.span.start)),
    }
}

/// What follows `AT`.
fn past_query(parser: &mut Parser) -> Result<Kind> {
    let moment = if take_words(parser, &["EPOCH", "LATEST"]) {
        Moment::LatestEpoch
    } else if take_word(parser, "EPOCH") {
        Moment::Epoch(sequence::integer(parser)?)
    } else {
        expect_word(parser, "TIME")?;
        let time = parser.next_token().token;
        Moment::Time(
            string_literal(&time)
                .ok_or_else(|| syntax_error(&time))?
                .into(),
        )
    };
    Ok(Kind::Query(parser.parse_query()?, moment))
}

fn explain(tokens: &[TokenWithSpan]) -> Result<Kind> {
    let is_option = |token: &TokenWithSpan| {
        keyword(&token.token)
            .is_some_and(|word| matches!(word.as_str(), "ANALYZE" | "ANALYSE" | "VERBOSE"))
    };
    let is_query = |token: &TokenWithSpan| {
        keyword(&token.token)
            .is_none_or(|word| matches!(word.as_str(), "SELECT" | "WITH" | "VALUES"))
    };
    let (options, rest) = match tokens {
        [open, first, ..] if open.token == Token::LParen && !is_query(first) => {
            let end = tokens
                .iter()
                .position(|token| token.token == Token::RParen)
                .ok_or_else(|| syntax_error(&Token::EOF))?;
            (
                tokens[1..end]
                    .split(|token| token.token == Token::Comma)
                    .collect(),
                &tokens[end + 1..],
            )
        }
        _ => {
            let (words, rest) =
                tokens.split_at(tokens.iter().take_while(|token| is_option(token)).count());
            (words.chunks(1).collect::<Vec<_>>(), rest)
        }
    };
    let word = |token: &TokenWithSpan| token.to_string().trim_matches(['\'', '"']).to_lowercase();
    let mut list = Vec::new();
    for option in options {
        match option {
            [name] => list.push((word(name), None)),
            [name, value] => list.push((word(name), Some(word(value)))),
            [] => return Err(syntax_error(&Token::Comma)),
            [_, _, extra, ..] => return Err(syntax_error(&extra.token)),
        }
    }
    match rest.first() {
        Some(first) if keyword(&first.token).as_deref() == Some("EXPLAIN") => {
            Err(syntax_error(&first.token))
        }
        _ => Ok(Kind::Explain {
            options: ExplainOptions::from_list(&list)?,
            statement: statement(rest)?,
        }),
    }
}

/// Runs `parse`, which must use up the tokens.
fn whole<T>(tokens: &[TokenWithSpan], parse: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    let dialect = dialect::Covey::for_tokens(tokens.len());
    let mut parser = Parser::new(&dialect)
        .with_recursion_limit(limits::PARSER_DEPTH)
        .with_tokens_with_locations(tokens.to_vec());
    // The parser may report the failure of an earlier attempt instead.
    let parsed = parse(&mut parser).map_err(|error| {
        if dialect.has_given_up() {
            limits::too_deep()
        } else {
            error
        }
    })?;
    match parser.next_token() {
        end if end == Token::EOF => Ok(parsed),
        extra => Err(syntax_error(&extra).at(extra.span.start)),
    }
}

/// An unquoted word, in capitals. `sqlparser` knows only some of our keywords.
fn keyword(token: &Token) -> Option<String> {
    match token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_ascii_uppercase()),
        _ => None,
    }
}

fn is_word(token: &Token, expected: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
}

fn take_word(parser: &mut Parser, word: &str) -> bool {
    take_words(parser, &[word])
}

/// All of them, or none.
fn take_words(parser: &mut Parser, words: &[&str]) -> bool {
    let are_next = (0..)
        .zip(words)
        .all(|(ahead, word)| is_word(&parser.peek_nth_token_ref(ahead).token, word));
    if are_next {
        words.iter().for_each(|_| parser.advance_token());
    }
    are_next
}

fn expect_word(parser: &mut Parser, word: &str) -> Result<()> {
    if take_word(parser, word) {
        Ok(())
    } else {
        Err(syntax_error(&parser.peek_token_ref().token))
    }
}

/// One or more, with commas between them.
fn listed<T>(
    parser: &mut Parser,
    mut parse: impl FnMut(&mut Parser) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    while items.is_empty() || parser.consume_token(&Token::Comma) {
        items.push(parse(parser)?);
    }
    Ok(items)
}

fn names(parser: &mut Parser) -> Result<Vec<String>> {
    Ok(parser
        .parse_comma_separated(Parser::parse_identifier)?
        .iter()
        .map(identifier)
        .collect())
}

fn name(parser: &mut Parser) -> Result<String> {
    match parser.next_token() {
        TokenWithSpan {
            token: Token::Word(word),
            span,
        } if !word.value.is_empty() => Ok(identifier(&word.into_ident(span))),
        other => Err(syntax_error(&other)),
    }
}

fn enclosed<T>(parser: &mut Parser, parse: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    parser.expect_token(&Token::LParen)?;
    let parsed = parse(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(parsed)
}

fn syntax_error(near: &dyn std::fmt::Display) -> Error {
    SqlState::SYNTAX_ERROR.error(match near.to_string().as_str() {
        "EOF" => "syntax error at end of input".into(),
        near => format!("syntax error at or near \"{near}\""),
    })
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        match error {
            ParserError::RecursionLimitExceeded => limits::too_deep(),
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
                let found = message.split_once("found: ").map(|(_, found)| {
                    found
                        .rsplit_once(" at Line:")
                        .map_or(found, |(token, _)| token)
                });
                let place = message
                    .rsplit_once(" at Line: ")
                    .and_then(|(_, place)| place.split_once(", Column: "));
                let [line, column] = <[&str; 2]>::from(place.unwrap_or_default())
                    .map(|number| number.parse().unwrap_or(0));
                let error = found.map_or(SqlState::SYNTAX_ERROR.error("syntax error"), |token| {
                    syntax_error(&token)
                });
                error.at(Location { line, column })
            }
        }
    }
}

/// The name that an identifier stands for: in lowercase, unless it was quoted.
pub fn identifier(ident: &Ident) -> String {
    let name = &ident.value[..ident.value.floor_char_boundary(MAX_NAME_BYTES)];
    if ident.quote_style.is_some() {
        name.to_owned()
    } else {
        name.to_ascii_lowercase()
    }
}

pub fn name_parts(name: &ObjectName) -> Vec<String> {
    name.0
        .iter()
        .map(|part| part.as_ident().map_or_else(|| part.to_string(), identifier))
        .collect()
}

pub fn string_literal(token: &Token) -> Option<&str> {
    match token {
        Token::SingleQuotedString(text)
        | Token::EscapedStringLiteral(text)
        | Token::UnicodeStringLiteral(text) => Some(text),
        Token::DollarQuotedString(quoted) => Some(&quoted.value),
        _ => None,
    }
}
