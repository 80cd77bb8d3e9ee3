//! The elements of a table's definition: columns and constraints.

use covey_storage::catalog::Identity;
use itertools::Itertools;
use sqlparser::ast::{self, ObjectName};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::design::encoding;
use super::sequence::{SequenceOptions, integer, sequence_options};
use super::stored::{Written, parse_type, written};
use super::{
    enclosed, expect_word, keyword, listed, name, name_parts, names, syntax_error, take_word,
    take_words,
};
use crate::error::{Error, Result, bail};

#[derive(Debug)]
pub struct ColumnElement {
    pub name: String,
    pub data_type: ast::DataType,
    pub not_null: bool,
    pub encoding: Option<String>,
    pub filler: Option<Filler>,
    pub constraints: Vec<ConstraintElement>,
}

/// Where a column's value comes from when none is given.
#[derive(Debug)]
pub enum Filler {
    Default(Box<Written<ast::Expr>>),
    /// With no identity, it is a serial column.
    Sequence(Option<Identity>, SequenceOptions),
}

#[derive(Debug)]
pub struct ConstraintElement {
    pub name: Option<String>,
    pub rule: RuleElement,
}

#[derive(Debug)]
pub enum RuleElement {
    Unique {
        columns: Vec<String>,
        is_primary: bool,
        nulls_are_equal: bool,
    },
    Check(Box<Written<ast::Expr>>),
    /// No `referenced` columns means the primary key.
    ForeignKey {
        columns: Vec<String>,
        table: ObjectName,
        referenced: Vec<String>,
        actions: String,
    },
}

pub(super) fn starts_constraint(parser: &Parser) -> bool {
    let word = keyword(&parser.peek_token_ref().token);
    matches!(
        word.as_deref(),
        Some("CONSTRAINT" | "PRIMARY" | "UNIQUE" | "CHECK" | "FOREIGN")
    )
}

pub(super) fn table_constraint(parser: &mut Parser) -> Result<ConstraintElement> {
    let name = take_word(parser, "CONSTRAINT")
        .then(|| name(parser))
        .transpose()?;
    let rule = rule(parser, None)?.ok_or_else(|| syntax_error(&parser.peek_token_ref().token))?;
    Ok(ConstraintElement { name, rule })
}

pub(super) fn column(parser: &mut Parser) -> Result<ColumnElement> {
    let name = name(parser)?;
    let (data_type, filler) =
        match take_word(parser, "IDENTITY") || take_word(parser, "AUTO_INCREMENT") {
            true => (
                ast::DataType::BigInt(None),
                Some(Filler::Sequence(Some(Identity::Always), counter(parser)?)),
            ),
            false => match column_data_type(parser)? {
                written if let Some(serial) = serial_type(&written) => (
                    serial,
                    Some(Filler::Sequence(None, SequenceOptions::default())),
                ),
                written => (written, None),
            },
        };
    let mut column = ColumnElement {
        not_null: filler.is_some(),
        encoding: None,
        filler,
        data_type,
        name,
        constraints: Vec::new(),
    };
    let mut says_null = false;
    loop {
        let constraint_name = take_word(parser, "CONSTRAINT")
            .then(|| super::name(parser))
            .transpose()?;
        let mut filler = None;
        if take_words(parser, &["NOT", "NULL"]) {
            column.not_null = true;
        } else if take_word(parser, "NULL") {
            says_null = true;
        } else if take_word(parser, "DEFAULT") {
            let default = default(parser)?;
            check_bare_default(&default.parsed)?;
            filler = Some(Filler::Default(default));
        } else if take_word(parser, "GENERATED") {
            (filler, column.not_null) = (Some(identity(parser)?), true);
        } else if matches!(
            keyword(&parser.peek_token_ref().token).as_deref(),
            Some("ENCODING" | "ACCESSRANK")
        ) {
            column.encoding = encoding(parser)?;
        } else if take_word(parser, "COLLATE") {
            let collation = name_parts(&parser.parse_object_name(false)?)
                .pop()
                .unwrap_or_default();
            if !["C", "POSIX", "default", "ucs_basic"].contains(&collation.as_str()) {
                return Err(Error::unsupported(format_args!(
                    "the collation \"{collation}\""
                )));
            }
        } else if let Some(rule) = rule(parser, Some(&column.name))? {
            column.constraints.push(ConstraintElement {
                name: constraint_name,
                rule,
            });
        } else if says_null && column.not_null {
            bail!(
                SYNTAX_ERROR,
                "conflicting NULL/NOT NULL declarations for column \"{}\"",
                column.name
            );
        } else {
            return Ok(column);
        }
        if filler.is_some() && std::mem::replace(&mut column.filler, filler).is_some() {
            bail!(
                SYNTAX_ERROR,
                "multiple default values specified for column \"{}\"",
                column.name
            );
        }
    }
}

/// What may follow Vertica's `IDENTITY`: a cache size, or a start and a step, or all three.
fn counter(parser: &mut Parser) -> Result<SequenceOptions> {
    let has_numbers = parser.peek_token_ref().token == Token::LParen;
    Ok(
        match has_numbers
            .then(|| enclosed(parser, |parser| listed(parser, integer)))
            .transpose()?
            .as_deref()
        {
            Some(&[start, step, ..]) => SequenceOptions {
                start: Some(start),
                increment: Some(step),
                ..Default::default()
            },
            _ => SequenceOptions::default(),
        },
    )
}

/// A column may also have one of Vertica's types, which becomes the one of PostgreSQL's that holds its values.
fn column_data_type(parser: &mut Parser) -> Result<ast::DataType> {
    const TYPES: [(&[&str], &str); 11] = [
        (&["LONG", "VARCHAR"], "text"),
        (&["LONG", "VARBINARY"], "bytea"),
        (&["VARBINARY"], "bytea"),
        (&["BINARY", "VARYING"], "bytea"),
        (&["BINARY"], "bytea"),
        (&["RAW"], "bytea"),
        (&["TINYINT"], "bigint"),
        (&["DATETIME"], "timestamp"),
        (&["SMALLDATETIME"], "timestamp"),
        (&["NUMBER"], "numeric(38, 0)"),
        (&["MONEY"], "numeric(18, 4)"),
    ];
    let Some((_, same)) = TYPES
        .into_iter()
        .find(|(words, _)| take_words(parser, words))
    else {
        return Ok(parser.parse_data_type()?);
    };
    let has_size = parser.peek_token_ref().token == Token::LParen;
    let size = has_size
        .then(|| enclosed(parser, |parser| listed(parser, integer)))
        .transpose()?;
    match (size, same.split('(').next()) {
        (Some(size), Some(name @ ("numeric" | "timestamp"))) => {
            parse_type(&format!("{name}({})", size.iter().join(", ")))
        }
        _ => parse_type(same),
    }
}

fn serial_type(written: &ast::DataType) -> Option<ast::DataType> {
    let ast::DataType::Custom(name, _) = written else {
        return None;
    };
    match name_parts(name).join(".").as_str() {
        "smallserial" | "serial2" => Some(ast::DataType::SmallInt(None)),
        "serial" | "serial4" => Some(ast::DataType::Integer(None)),
        "bigserial" | "serial8" => Some(ast::DataType::BigInt(None)),
        _ => None,
    }
}

/// It stops before a `NOT NULL`, which would otherwise be read as a test.
pub(super) fn default(parser: &mut Parser) -> Result<Box<Written<ast::Expr>>> {
    written(parser, |parser| {
        Ok(parser.parse_subexpr(PostgreSqlDialect {}.prec_value(Precedence::Is))?)
    })
    .map(Box::new)
}

/// In a column's definition, these need parentheses.
fn check_bare_default(default: &ast::Expr) -> Result<()> {
    match default {
        ast::Expr::InList { .. } => Err(syntax_error(&"IN")),
        ast::Expr::Between { .. } => Err(syntax_error(&"BETWEEN")),
        ast::Expr::Like { .. } => Err(syntax_error(&"LIKE")),
        ast::Expr::ILike { .. } => Err(syntax_error(&"ILIKE")),
        ast::Expr::SimilarTo { .. } => Err(syntax_error(&"SIMILAR")),
        _ => Ok(()),
    }
}

/// What follows `GENERATED`.
pub(super) fn identity(parser: &mut Parser) -> Result<Filler> {
    let identity = if take_words(parser, &["BY", "DEFAULT"]) {
        Identity::ByDefault
    } else {
        expect_word(parser, "ALWAYS").map(|()| Identity::Always)?
    };
    if !take_words(parser, &["AS", "IDENTITY"]) {
        return Err(Error::unsupported("a generated column"));
    }
    let has_options = parser.peek_token_ref().token == Token::LParen;
    Ok(Filler::Sequence(
        Some(identity),
        if has_options {
            enclosed(parser, sequence_options)?
        } else {
            Default::default()
        },
    ))
}

/// `own` is the column on which it is written, if any.
fn rule(parser: &mut Parser, own: Option<&String>) -> Result<Option<RuleElement>> {
    let columns = |parser: &mut Parser| {
        own.map_or_else(|| enclosed(parser, names), |own| Ok(vec![own.clone()]))
    };
    let rule = if take_words(parser, &["PRIMARY", "KEY"]) {
        RuleElement::Unique {
            columns: columns(parser)?,
            is_primary: true,
            nulls_are_equal: false,
        }
    } else if take_word(parser, "UNIQUE") {
        let nulls_are_equal = !take_words(parser, &["NULLS", "DISTINCT"])
            && take_words(parser, &["NULLS", "NOT", "DISTINCT"]);
        RuleElement::Unique {
            columns: columns(parser)?,
            is_primary: false,
            nulls_are_equal,
        }
    } else if take_word(parser, "CHECK") {
        RuleElement::Check(Box::new(enclosed(parser, |parser| {
            written(parser, |parser| Ok(parser.parse_expr()?))
        })?))
    } else if own.is_none() && take_words(parser, &["FOREIGN", "KEY"]) {
        let columns = columns(parser)?;
        expect_word(parser, "REFERENCES")?;
        reference(parser, columns)?
    } else if own.is_some() && take_word(parser, "REFERENCES") {
        let columns = columns(parser)?;
        reference(parser, columns)?
    } else {
        return Ok(None);
    };
    let mut is_lax = false;
    loop {
        if take_word(parser, "DEFERRABLE")
            || take_words(parser, &["INITIALLY", "DEFERRED"])
            || take_words(parser, &["NOT", "VALID"])
        {
            is_lax = true;
        } else if !(take_words(parser, &["NOT", "DEFERRABLE"])
            || take_words(parser, &["INITIALLY", "IMMEDIATE"])
            || take_word(parser, "ENABLED")
            || take_word(parser, "DISABLED"))
        {
            break;
        }
    }
    if is_lax && !matches!(rule, RuleElement::ForeignKey { .. }) {
        return Err(Error::unsupported("a DEFERRABLE or NOT VALID constraint"));
    }
    Ok(Some(rule))
}

fn reference(parser: &mut Parser, columns: Vec<String>) -> Result<RuleElement> {
    const ACTIONS: [&[&str]; 5] = [
        &["NO", "ACTION"],
        &["RESTRICT"],
        &["CASCADE"],
        &["SET", "NULL"],
        &["SET", "DEFAULT"],
    ];
    let table = parser.parse_object_name(false)?;
    let referenced = if parser.peek_token_ref().token == Token::LParen {
        enclosed(parser, names)?
    } else {
        Vec::new()
    };
    let actions = written(parser, |parser| {
        let _ = take_words(parser, &["MATCH", "FULL"]) || take_words(parser, &["MATCH", "SIMPLE"]);
        while take_words(parser, &["ON", "DELETE"]) || take_words(parser, &["ON", "UPDATE"]) {
            if !ACTIONS.iter().any(|action| take_words(parser, action)) {
                return Err(syntax_error(&parser.peek_token_ref().token));
            }
        }
        Ok(())
    })?;
    Ok(RuleElement::ForeignKey {
        columns,
        table,
        referenced,
        actions: actions.text.to_uppercase(),
    })
}
