//! `GRANT` and `REVOKE`.

use covey_storage::catalog::Privilege;
use sqlparser::ast::ObjectName;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::define::{cascades, object_names};
use super::pool::RESOURCE_POOL;
use super::role::{RoleName, role_name};
use super::{Define, Noun, expect_word, keyword, listed, names, take_word, take_words};
use crate::error::{Error, Result, SqlState};
use crate::privileges::privilege_named;

#[derive(Debug)]
pub struct Granting {
    pub is_revoked: bool,
    pub granted: Granted,
    pub grantees: Vec<RoleName>,
    pub grantor: Option<RoleName>,
    /// The right to pass it on is granted too, or is all that is revoked.
    pub has_option: bool,
    pub cascades: bool,
}

#[derive(Debug)]
pub enum Granted {
    Roles(Vec<String>),
    /// No privileges means all of them. With `is_in_schemas`, the names are of the schemas that hold the objects.
    Privileges {
        privileges: Vec<Privilege>,
        noun: Noun,
        names: Vec<ObjectName>,
        is_in_schemas: bool,
    },
}

pub(super) fn parse(parser: &mut Parser, is_revoked: bool) -> Result<Define> {
    let takes_option = |parser: &mut Parser, before: &[&str], after: &[&str]| {
        ["GRANT", "ADMIN"]
            .iter()
            .any(|kind| take_words(parser, &[before, &[kind, "OPTION"], after].concat()))
    };
    let revokes_option = is_revoked && takes_option(parser, &[], &["FOR"]);
    let is_all = take_words(parser, &["ALL", "PRIVILEGES"]) || take_word(parser, "ALL");
    let words = if is_all { Vec::new() } else { names(parser)? };
    let granted = if parser.peek_token_ref().token == Token::LParen {
        return Err(
            Error::unsupported("a privilege on columns").with_hint("Grant it on a view of them.")
        );
    } else if take_word(parser, "ON") {
        objects(parser, &words)?
    } else if is_all {
        return Err(super::syntax_error(&parser.peek_token_ref().token));
    } else {
        Granted::Roles(words)
    };
    expect_word(parser, if is_revoked { "FROM" } else { "TO" })?;
    let grantees = listed(parser, |parser| {
        take_word(parser, "GROUP");
        role_name(parser)
    })?;
    let has_option = revokes_option || !is_revoked && takes_option(parser, &["WITH"], &[]);
    let grantor = take_words(parser, &["GRANTED", "BY"])
        .then(|| role_name(parser))
        .transpose()?;
    Ok(Define::Grant(Granting {
        is_revoked,
        granted,
        grantees,
        grantor,
        has_option,
        cascades: is_revoked && cascades(parser),
    }))
}

fn objects(parser: &mut Parser, words: &[String]) -> Result<Granted> {
    const UNBUILT: &str =
        "ALL DOMAIN FOREIGN FUNCTION LANGUAGE LARGE PARAMETER PROCEDURE ROUTINE TABLESPACE TYPE";
    let in_schemas = [("TABLES", Noun::Table), ("SEQUENCES", Noun::Sequence)]
        .into_iter()
        .find(|(word, _)| take_words(parser, &["ALL", word, "IN", "SCHEMA"]));
    let [first, second] = parser
        .peek_tokens()
        .map(|token| keyword(&token).unwrap_or_default());
    let has_noun = in_schemas.is_none() && !["TO", "FROM", ""].contains(&second.as_str());
    if has_noun && UNBUILT.split(' ').any(|word| word == first) {
        return Err(Error::unsupported(format_args!(
            "a privilege on {first} {second}"
        )));
    }
    let noun = in_schemas
        .map(|(_, noun)| noun)
        .or_else(|| take_words(parser, &RESOURCE_POOL).then_some(Noun::Pool));
    let noun = noun.or_else(|| Noun::take(parser)).unwrap_or(Noun::Table);
    let privilege = |word: &String| {
        privilege_named(word).ok_or_else(|| {
            SqlState::SYNTAX_ERROR.error(format!("unrecognized privilege type \"{word}\""))
        })
    };
    let privileges = words.iter().map(privilege).collect::<Result<_>>()?;
    Ok(Granted::Privileges {
        privileges,
        noun,
        names: object_names(parser)?,
        is_in_schemas: in_schemas.is_some(),
    })
}
