//! Parses SQL. Queries are `sqlparser`'s; statements with covey's own clauses are parsed here.

mod copy;
mod create_table;
mod dialect;
mod limits;
mod session;

use std::sync::Arc;

pub(crate) use copy::{Copy, CopySubject, OptionValue};
pub(crate) use create_table::{CreateTable, Design, Segmentation};
use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::error::{Error, Result, SqlState};

/// PostgreSQL cuts longer names short.
const MAX_NAME_BYTES: usize = 63;

/// The first words of PostgreSQL's and Vertica's statements that covey does not run.
const UNBUILT: &[&str] = &[
    "ALTER",
    "ANALYZE",
    "AT",
    "CALL",
    "CHECKPOINT",
    "CLOSE",
    "CLUSTER",
    "COMMENT",
    "DECLARE",
    "DELETE",
    "DISCARD",
    "DO",
    "EXECUTE",
    "FETCH",
    "GRANT",
    "IMPORT",
    "LISTEN",
    "LOAD",
    "LOCK",
    "MERGE",
    "MOVE",
    "NOTIFY",
    "PREPARE",
    "REASSIGN",
    "REFRESH",
    "REINDEX",
    "RELEASE",
    "REVOKE",
    "SAVEPOINT",
    "SECURITY",
    "TRUNCATE",
    "UNLISTEN",
    "UPDATE",
    "VACUUM",
];

/// The kinds of object, and the words before them, that `CREATE` and `DROP` take besides `TABLE`.
const UNBUILT_OBJECTS: &[&str] = &[
    "AGGREGATE",
    "CAST",
    "COLLATION",
    "DATABASE",
    "DOMAIN",
    "EXTENSION",
    "FAULT",
    "FOREIGN",
    "FUNCTION",
    "GLOBAL",
    "GROUP",
    "INDEX",
    "LOCAL",
    "MATERIALIZED",
    "OPERATOR",
    "OR",
    "OWNED",
    "POLICY",
    "PROCEDURE",
    "PROJECTION",
    "PUBLICATION",
    "RECURSIVE",
    "RESOURCE",
    "ROLE",
    "RULE",
    "SCHEMA",
    "SEQUENCE",
    "SERVER",
    "STATISTICS",
    "SUBSCRIPTION",
    "TABLESPACE",
    "TEMP",
    "TEMPORARY",
    "TRIGGER",
    "TYPE",
    "UNIQUE",
    "UNLOGGED",
    "USER",
    "VIEW",
];

/// A parsed statement. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Statement(pub(crate) Arc<Kind>);

impl Statement {
    pub fn ends_transaction(&self) -> bool {
        matches!(*self.0, Kind::Commit | Kind::Rollback)
    }
}

#[derive(Debug)]
pub(crate) enum Kind {
    Query(Box<ast::Query>),
    Insert(Box<ast::Insert>),
    CreateTable(CreateTable),
    DropTable {
        names: Vec<ObjectName>,
        if_exists: bool,
    },
    Copy(Copy),
    Explain {
        analyze: bool,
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
    /// `SELECT rebalance_shards()`, with the name of its result.
    Rebalance {
        column: String,
    },
    Begin {
        is_read_only: bool,
        tag: &'static str,
    },
    Commit,
    Rollback,
    /// No name means all of them.
    Deallocate(Option<String>),
    /// It fails when its turn comes, not when the text is parsed.
    Unsupported(String),
}

/// Parses all the statements of a text. A syntax error in any of them fails it whole.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    limits::check_length(sql)?;
    let mut tokens = (Tokenizer::new(&dialect::Covey::for_tokens(0), sql).tokenize_with_location())
        .map_err(|error| SqlState::SYNTAX_ERROR.error(format!("syntax error: {}", error.message.to_lowercase())))?;
    // Otherwise `10x` would be 10 with the alias `x`.
    if let Some([number, junk]) =
        tokens.array_windows().find(|[a, b]| matches!(a.token, Token::Number(..)) && keyword(&b.token).is_some())
    {
        return Err(
            SqlState::SYNTAX_ERROR.error(format!("trailing junk after numeric literal at or near \"{number}{junk}\""))
        );
    }
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let statements = tokens.split_mut(|token| token.token == Token::SemiColon).filter(|tokens| !tokens.is_empty());
    statements
        .map(|tokens| {
            limits::check(tokens)?;
            statement(tokens)
        })
        .collect()
}

fn statement(tokens: &[TokenWithSpan]) -> Result<Statement> {
    let word = |position: usize| tokens.get(position).and_then(|token| keyword(&token.token)).unwrap_or_default();
    let (first, second) = (word(0), word(1));
    let kind = match first.as_str() {
        "CREATE" if second == "TABLE" => Kind::CreateTable(create_table::parse(&tokens[2..])?),
        "CREATE" | "DROP" if UNBUILT_OBJECTS.contains(&second.as_str()) => {
            Kind::Unsupported(format!("{first} {second}"))
        }
        "COPY" => Kind::Copy(whole(&tokens[1..], copy::parse)?),
        "EXPLAIN" => explain(&tokens[1..])?,
        "SET" => whole(&tokens[1..], session::set)?,
        "RESET" => whole(&tokens[1..], session::reset)?,
        "SHOW" => whole(&tokens[1..], session::show)?,
        "DEALLOCATE" => whole(&tokens[1..], session::deallocate)?,
        "TABLE" => {
            let select_all =
                [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")].map(TokenWithSpan::wrap);
            return statement(&[&select_all, &tokens[1..]].concat());
        }
        "SELECT" if let Ok(rebalance) = whole(&tokens[1..tokens.len().min(REBALANCE_TOKENS)], rebalance) => rebalance,
        "ABORT" if tokens.len() == 1 => Kind::Rollback,
        _ if UNBUILT.contains(&first.as_str()) => Kind::Unsupported(first),
        _ => standard(whole(tokens, |parser| Ok(parser.parse_statement()?))?, first),
    };
    Ok(Statement(Arc::new(kind)))
}

fn standard(statement: ast::Statement, first_word: String) -> Kind {
    match statement {
        ast::Statement::Query(query) => Kind::Query(query),
        ast::Statement::Insert(insert) => Kind::Insert(Box::new(insert)),
        ast::Statement::Drop { object_type: ast::ObjectType::Table, names, if_exists, .. } => {
            Kind::DropTable { names, if_exists }
        }
        ast::Statement::StartTransaction { modes, begin, .. } => {
            session::begin(&modes, if begin { "BEGIN" } else { "START TRANSACTION" })
        }
        ast::Statement::Commit { chain: false, .. } => Kind::Commit,
        ast::Statement::Rollback { chain: false, savepoint: None } => Kind::Rollback,
        _ => Kind::Unsupported(format!("this form of {first_word}")),
    }
}

/// More than the longest form of the call has, so that a longer statement is seen not to be one.
const REBALANCE_TOKENS: usize = 8;

/// A function that changes the cluster is a statement of its own, though it is written as a query.
fn rebalance(parser: &mut Parser) -> Result<Kind> {
    if !take_word(parser, "REBALANCE_SHARDS") {
        expect_word(parser, "REBALANCE_CLUSTER")?;
    }
    let name = parser.get_current_token().to_string().to_lowercase();
    parser.expect_token(&Token::LParen)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Kind::Rebalance { column: if take_word(parser, "AS") { identifier(&parser.parse_identifier()?) } else { name } })
}

fn explain(tokens: &[TokenWithSpan]) -> Result<Kind> {
    let is_option = |token: &TokenWithSpan| {
        keyword(&token.token).is_some_and(|word| matches!(word.as_str(), "ANALYZE" | "ANALYSE" | "VERBOSE"))
    };
    let is_query = |token: &TokenWithSpan| {
        keyword(&token.token).is_none_or(|word| matches!(word.as_str(), "SELECT" | "WITH" | "VALUES"))
    };
    let (options, rest) = match tokens {
        [open, first, ..] if open.token == Token::LParen && !is_query(first) => {
            let end = tokens
                .iter()
                .position(|token| token.token == Token::RParen)
                .ok_or_else(|| syntax_error(&Token::EOF))?;
            (tokens[1..end].split(|token| token.token == Token::Comma).collect(), &tokens[end + 1..])
        }
        _ => {
            let (words, rest) = tokens.split_at(tokens.iter().take_while(|token| is_option(token)).count());
            (words.chunks(1).collect::<Vec<_>>(), rest)
        }
    };
    let mut analyze = false;
    for option in options {
        let words: Vec<String> = option.iter().map(|token| token.to_string().to_lowercase()).collect();
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["analyze" | "analyse"] => analyze = true,
            ["analyze" | "analyse", value] => analyze = crate::types::parse_boolean(value)?,
            ["verbose" | "costs" | "buffers" | "timing" | "summary" | "settings", ..] | ["format", "text"] => {}
            _ => return Ok(Kind::Unsupported(format!("the EXPLAIN option \"{}\"", words.join(" ")))),
        }
    }
    match rest.first() {
        Some(first) if keyword(&first.token).as_deref() == Some("EXPLAIN") => Err(syntax_error(&first.token)),
        _ => Ok(Kind::Explain { analyze, statement: statement(rest)? }),
    }
}

/// Runs `parse`, which must use up the tokens.
fn whole<T>(tokens: &[TokenWithSpan], parse: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    let dialect = dialect::Covey::for_tokens(tokens.len());
    let mut parser =
        Parser::new(&dialect).with_recursion_limit(limits::PARSER_DEPTH).with_tokens_with_locations(tokens.to_vec());
    let parsed = parse(&mut parser)?;
    match parser.next_token().token {
        Token::EOF => Ok(parsed),
        extra => Err(syntax_error(&extra)),
    }
}

/// An unquoted word, in capitals. `sqlparser` knows only some of our keywords.
fn keyword(token: &Token) -> Option<String> {
    match token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_ascii_uppercase()),
        _ => None,
    }
}

fn take_word(parser: &mut Parser, word: &str) -> bool {
    let is_next = keyword(&parser.peek_token_ref().token).is_some_and(|next| next == word);
    if is_next {
        parser.advance_token();
    }
    is_next
}

fn expect_word(parser: &mut Parser, word: &str) -> Result<()> {
    if take_word(parser, word) { Ok(()) } else { Err(syntax_error(&parser.peek_token_ref().token)) }
}

fn names(parser: &mut Parser) -> Result<Vec<String>> {
    Ok(parser.parse_comma_separated(Parser::parse_identifier)?.iter().map(identifier).collect())
}

fn if_not_exists(parser: &mut Parser) -> bool {
    parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS])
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
                let found = message
                    .split_once("found: ")
                    .map(|(_, found)| found.rsplit_once(" at Line:").map_or(found, |(token, _)| token));
                found
                    .map_or(SqlState::SYNTAX_ERROR.error("syntax error"), |token| syntax_error(&token))
                    .with_detail(format!("{message}."))
            }
        }
    }
}

/// The name that an identifier stands for: in lowercase, unless it was quoted.
pub(crate) fn identifier(ident: &Ident) -> String {
    let name = &ident.value[..ident.value.floor_char_boundary(MAX_NAME_BYTES)];
    if ident.quote_style.is_some() { name.to_owned() } else { name.to_ascii_lowercase() }
}

pub(crate) fn name_parts(name: &ObjectName) -> Vec<String> {
    name.0.iter().map(|part| part.as_ident().map_or_else(|| part.to_string(), identifier)).collect()
}

pub(crate) fn string_literal(token: &Token) -> Option<&str> {
    match token {
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) | Token::UnicodeStringLiteral(text) => {
            Some(text)
        }
        Token::DollarQuotedString(quoted) => Some(&quoted.value),
        _ => None,
    }
}

pub(crate) use limits::too_deep;
