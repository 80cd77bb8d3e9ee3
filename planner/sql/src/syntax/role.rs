//! `CREATE`, `ALTER` and `DROP` of roles.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::sequence::integer;
use super::{
    Define, Kind, expect_word, listed, name, session, string_literal, syntax_error, take_word,
    take_words,
};
use crate::error::{Error, Result, SqlState, bail};

#[derive(Clone, Debug, PartialEq)]
pub enum RoleName {
    Named(String),
    Current,
    Session,
    Public,
}

#[derive(Debug)]
pub enum RoleOption {
    Superuser(bool),
    Inherit(bool),
    CreateRole(bool),
    CreateDatabase(bool),
    Login(bool),
    ConnectionLimit(Option<u32>),
    Password(Option<String>),
    ValidUntil(String),
    ResourcePool(String),
    MemberOf(Vec<RoleName>),
    Members {
        roles: Vec<RoleName>,
        are_admins: bool,
    },
    Rename(String),
    /// No name means all settings, and no value the default.
    Setting(Option<String>, Option<String>),
}

pub(super) fn role_name(parser: &mut Parser) -> Result<RoleName> {
    Ok(
        if take_word(parser, "CURRENT_USER") || take_word(parser, "CURRENT_ROLE") {
            RoleName::Current
        } else if take_word(parser, "SESSION_USER") {
            RoleName::Session
        } else {
            Some(name(parser)?)
                .filter(|name| name != "public")
                .map_or(RoleName::Public, RoleName::Named)
        },
    )
}

/// The text, cut short before any password that it may have. It need not be well formed.
pub fn without_secrets(text: &str) -> String {
    static BEFORE_SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?is)s3://[^/':]*:|(create|alter)(\s|/\*.*\*/|--[^\n]*\n)+(user|role|group)\W.*?(\Wpassword(?-u:\b)|\Widentified|['$])";
        Regex::new(pattern).expect("the pattern is valid")
    });
    BEFORE_SECRET.find(text).map_or(text.into(), |found| {
        format!(
            "{} ********",
            text[..found.end()].trim_end_matches(['\'', '$', ' '])
        )
    })
}

/// `None` if the statement is not about a role.
pub(super) fn parse(verb: &str, parser: &mut Parser) -> Result<Option<Define>> {
    if take_words(parser, &["USER", "MAPPING", "FOR"]) {
        return Err(Error::unsupported("USER MAPPING"));
    }
    if verb == "DROP" && take_words(parser, &["OWNED", "BY"]) {
        return Ok(Some(Define::DropOwned {
            roles: listed(parser, role_name)?,
            cascades: super::define::cascades(parser),
        }));
    }
    let is_user = take_word(parser, "USER");
    if !is_user && !take_word(parser, "ROLE") && !take_word(parser, "GROUP") {
        return Ok(None);
    }
    Ok(Some(match verb {
        "CREATE" => {
            let (role, mut options) = (role_name(parser)?, options(parser, true)?);
            options.insert(0, RoleOption::Login(is_user));
            Define::CreateRole(role, options)
        }
        "ALTER" => Define::AlterRole(role_name(parser)?, changes(parser)?),
        "DROP" => Define::DropRoles {
            if_exists: take_words(parser, &["IF", "EXISTS"]),
            roles: listed(parser, role_name)?,
        },
        _ => return Err(syntax_error(&"ROLE")),
    }))
}

/// What follows `REASSIGN`.
pub(super) fn reassign(parser: &mut Parser) -> Result<Define> {
    ["OWNED", "BY"]
        .into_iter()
        .try_for_each(|word| expect_word(parser, word))?;
    let roles = listed(parser, role_name)?;
    expect_word(parser, "TO")?;
    Ok(Define::Reassign {
        roles,
        heir: role_name(parser)?,
    })
}

fn changes(parser: &mut Parser) -> Result<Vec<RoleOption>> {
    let setting = if take_words(parser, &["RENAME", "TO"]) {
        return Ok(vec![RoleOption::Rename(name(parser)?)]);
    } else if take_words(parser, &["IN", "DATABASE"]) {
        return Err(Error::unsupported("ALTER ROLE with IN DATABASE"));
    } else if take_word(parser, "SET") {
        session::set(parser).map_err(|error| {
            if error.state == SqlState::SYNTAX_ERROR {
                malformed()
            } else {
                error
            }
        })?
    } else if take_word(parser, "RESET") {
        session::reset(parser)?
    } else {
        return options(parser, false);
    };
    match setting {
        Kind::Set {
            name,
            value,
            is_local: false,
        } => Ok(vec![RoleOption::Setting(Some(name), value)]),
        Kind::Reset(name) => Ok(vec![RoleOption::Setting(name, None)]),
        _ => Err(syntax_error(&"SET")),
    }
}

/// It does not repeat what was found, since that may be a password.
fn malformed() -> Error {
    {
        SqlState::SYNTAX_ERROR
            .error("syntax error in the options of a role")
            .with_hint("A password goes in single quotes, after PASSWORD.")
    }
}

fn options(parser: &mut Parser, is_new: bool) -> Result<Vec<RoleOption>> {
    type Switch = (&'static str, fn(bool) -> RoleOption);
    const SWITCHES: [Switch; 5] = [
        ("SUPERUSER", RoleOption::Superuser),
        ("INHERIT", RoleOption::Inherit),
        ("CREATEROLE", RoleOption::CreateRole),
        ("CREATEDB", RoleOption::CreateDatabase),
        ("LOGIN", RoleOption::Login),
    ];
    let text = |parser: &mut Parser| {
        string_literal(&parser.next_token().token)
            .map(String::from)
            .ok_or_else(malformed)
    };
    take_word(parser, "WITH");
    let mut options = Vec::new();
    while parser.peek_token_ref().token != Token::EOF {
        let switch = SWITCHES.iter().find_map(|(word, option)| {
            let is_on = take_word(parser, word);
            (is_on || take_word(parser, &format!("NO{word}"))).then(|| option(is_on))
        });
        options.push(if let Some(option) = switch {
            option
        } else if take_word(parser, "PASSWORD")
            || take_words(parser, &["ENCRYPTED", "PASSWORD"])
            || take_words(parser, &["IDENTIFIED", "BY"])
        {
            RoleOption::Password(if take_word(parser, "NULL") {
                None
            } else {
                Some(text(parser)?)
            })
        } else if take_words(parser, &["CONNECTION", "LIMIT"]) {
            match integer(parser)? {
                limit @ -1..=0x7fff_ffff => RoleOption::ConnectionLimit(limit.try_into().ok()),
                limit => bail!(INVALID_PARAMETER_VALUE, "invalid connection limit: {limit}"),
            }
        } else if take_words(parser, &super::pool::RESOURCE_POOL) {
            RoleOption::ResourcePool(name(parser)?)
        } else if take_words(parser, &["VALID", "UNTIL"]) {
            RoleOption::ValidUntil(text(parser)?)
        } else if is_new
            && (take_words(parser, &["IN", "ROLE"]) || take_words(parser, &["IN", "GROUP"]))
        {
            RoleOption::MemberOf(listed(parser, role_name)?)
        } else if is_new && (take_word(parser, "ROLE") || take_word(parser, "USER")) {
            RoleOption::Members {
                roles: listed(parser, role_name)?,
                are_admins: false,
            }
        } else if is_new && take_word(parser, "ADMIN") {
            RoleOption::Members {
                roles: listed(parser, role_name)?,
                are_admins: true,
            }
        } else if take_word(parser, "NOREPLICATION") || take_word(parser, "NOBYPASSRLS") {
            continue;
        } else if take_word(parser, "REPLICATION") || take_word(parser, "BYPASSRLS") {
            return Err(Error::unsupported("REPLICATION or BYPASSRLS"));
        } else {
            return Err(malformed());
        });
    }
    let mut kinds = std::collections::HashSet::new();
    if options
        .iter()
        .filter(|option| !matches!(option, RoleOption::Members { .. }))
        .any(|option| !kinds.insert(std::mem::discriminant(option)))
    {
        bail!(SYNTAX_ERROR, "conflicting or redundant options");
    }
    Ok(options)
}
