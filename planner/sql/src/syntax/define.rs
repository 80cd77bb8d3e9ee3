//! `CREATE`, `ALTER`, `DROP` and `TRUNCATE`.

use sqlparser::ast::{self, ObjectName};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::element::{self, ColumnElement, ConstraintElement, Filler};
use super::index::{self, CreateIndex};
use super::pool::{self, PoolOption};
use super::projection::{self, CreateProjection};
use super::role::{self, role_name};
use super::sequence::{SequenceOptions, sequence_options};
use super::stored::{Written, written};
use super::table::{self, CreateTable};
use super::{
    Commented, Granted, Granting, Kind, RoleName, RoleOption, cluster, design, enclosed,
    expect_word, is_word, keyword, name, names, session, string_literal, syntax_error, take_word,
    take_words, whole,
};
use crate::error::{Error, Result, SqlState};

/// The kinds of object, and the words before them, that PostgreSQL or Vertica has and covey does not.
const UNBUILT: &str = "AGGREGATE CAST COLLATION DEFAULT DOMAIN EXTENSION FOREIGN FUNCTION MATERIALIZED \
    OPERATOR POLICY PROCEDURE PUBLICATION RECURSIVE RULE SERVER STATISTICS SUBSCRIPTION \
    SYSTEM TABLESPACE TRIGGER TYPE";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Noun {
    Database,
    Schema,
    Table,
    View,
    Sequence,
    /// Only `GRANT` and `REVOKE` name one this way.
    Pool,
}

impl Noun {
    pub(super) fn take(parser: &mut Parser) -> Option<Self> {
        [
            Self::Database,
            Self::Schema,
            Self::Table,
            Self::View,
            Self::Sequence,
        ]
        .into_iter()
        .find(|noun| take_word(parser, &noun.word().to_uppercase()))
    }

    pub fn word(self) -> String {
        if self == Self::Pool {
            "resource pool".into()
        } else {
            format!("{self:?}").to_lowercase()
        }
    }
}

#[derive(Debug)]
pub struct NewName {
    pub name: ObjectName,
    pub is_temporary: bool,
    pub if_not_exists: bool,
}

#[derive(Debug)]
pub enum Define {
    /// These two may name an owner.
    CreateDatabase(NewName, Option<RoleName>),
    CreateSchema(NewName, Option<RoleName>),
    CreateTable(Box<CreateTable>),
    CreateView {
        name: NewName,
        replaces: bool,
        columns: Vec<String>,
        query: Written<Box<ast::Query>>,
    },
    CreateSequence(NewName, SequenceOptions),
    CreateIndex(Box<CreateIndex>),
    DropIndexes {
        names: Vec<ObjectName>,
        if_exists: bool,
        cascades: bool,
    },
    CreateProjection(Box<CreateProjection>),
    RenameProjection {
        old: ObjectName,
        new: String,
        if_exists: bool,
    },
    DropProjections {
        names: Vec<ObjectName>,
        if_exists: bool,
    },
    Alter {
        noun: Noun,
        name: ObjectName,
        if_exists: bool,
        actions: Vec<Action>,
    },
    Drop {
        noun: Noun,
        names: Vec<ObjectName>,
        if_exists: bool,
        cascades: bool,
    },
    Truncate {
        names: Vec<ObjectName>,
        restarts_identity: bool,
    },
    CreateRole(RoleName, Vec<RoleOption>),
    AlterRole(RoleName, Vec<RoleOption>),
    DropRoles {
        roles: Vec<RoleName>,
        if_exists: bool,
    },
    DropOwned {
        roles: Vec<RoleName>,
        cascades: bool,
    },
    Reassign {
        roles: Vec<RoleName>,
        heir: RoleName,
    },
    CreatePool {
        name: String,
        if_not_exists: bool,
        options: Vec<PoolOption>,
    },
    AlterPool(String, Vec<PoolOption>),
    DropPool {
        name: String,
        if_exists: bool,
    },
    Grant(Granting),
    /// An empty one is none.
    Comment(Commented, String),
}

#[derive(Debug)]
pub enum Action {
    Rename(String),
    SetSchema(String),
    SetOwner(RoleName),
    Sequence(SequenceOptions),
    AddColumn {
        column: ColumnElement,
        if_not_exists: bool,
    },
    DropColumn {
        name: String,
        if_exists: bool,
        cascades: bool,
    },
    Column(String, ColumnAction),
    AddConstraint(ConstraintElement),
    DropConstraint {
        name: String,
        if_exists: bool,
        cascades: bool,
    },
    RenameConstraint(String, String),
    Partition(Option<Box<Written<ast::Expr>>>),
}

#[derive(Debug)]
pub enum ColumnAction {
    Rename(String),
    SetNotNull(bool),
    SetFiller(Option<Filler>),
    DropIdentity { if_exists: bool },
    Restart(SequenceOptions),
    SetType(ast::DataType, Option<Box<ast::Expr>>),
}

impl Define {
    pub fn tag(&self) -> String {
        match self {
            Self::CreateDatabase(..) => "CREATE DATABASE".into(),
            Self::CreateSchema(..) => "CREATE SCHEMA".into(),
            Self::CreateTable(create) => if create.query.is_some() {
                "CREATE TABLE AS"
            } else {
                "CREATE TABLE"
            }
            .into(),
            Self::CreateView { .. } => "CREATE VIEW".into(),
            Self::CreateSequence(..) => "CREATE SEQUENCE".into(),
            Self::CreateIndex(_) => "CREATE INDEX".into(),
            Self::DropIndexes { .. } => "DROP INDEX".into(),
            Self::CreateProjection(_) => "CREATE PROJECTION".into(),
            Self::RenameProjection { .. } => "ALTER PROJECTION".into(),
            Self::DropProjections { .. } => "DROP PROJECTION".into(),
            Self::Alter { noun, .. } => format!("ALTER {}", noun.word().to_uppercase()),
            Self::Drop { noun, .. } => format!("DROP {}", noun.word().to_uppercase()),
            Self::Truncate { .. } => "TRUNCATE TABLE".into(),
            Self::CreateRole(..) => "CREATE ROLE".into(),
            Self::AlterRole(..) => "ALTER ROLE".into(),
            Self::DropRoles { .. } => "DROP ROLE".into(),
            Self::DropOwned { .. } => "DROP OWNED".into(),
            Self::CreatePool { .. } => "CREATE RESOURCE POOL".into(),
            Self::AlterPool(..) => "ALTER RESOURCE POOL".into(),
            Self::DropPool { .. } => "DROP RESOURCE POOL".into(),
            Self::Reassign { .. } => "REASSIGN OWNED".into(),
            Self::Grant(Granting {
                is_revoked,
                granted,
                ..
            }) => {
                let noun = if matches!(granted, Granted::Roles(_)) {
                    " ROLE"
                } else {
                    ""
                };
                format!("{}{noun}", if *is_revoked { "REVOKE" } else { "GRANT" })
            }
            Self::Comment(..) => "COMMENT".into(),
        }
    }
}

/// `tokens` follow the verb.
pub(super) fn parse(verb: &str, tokens: &[TokenWithSpan]) -> Result<Kind> {
    if let [noun, rest @ ..] = tokens
        && is_word(&noun.token, "PROJECTION")
        && verb != "TRUNCATE"
    {
        return whole(rest, |parser| projection::parse(verb, parser)).map(Kind::Define);
    }
    let (body, closing) = if verb == "CREATE" {
        table::split_closing(tokens)
    } else {
        (tokens, &[][..])
    };
    whole(body, |parser| {
        if closing.is_empty()
            && let Some(arrange) = cluster::parse(verb, parser)?
        {
            return Ok(Kind::Arrange(arrange));
        } else if let Some(define) = pool::parse(verb, parser)? {
            return Ok(Kind::Define(define));
        } else if let Some(define) = role::parse(verb, parser)? {
            return Ok(Kind::Define(define));
        }
        let replaces = verb == "CREATE" && take_words(parser, &["OR", "REPLACE"]);
        let _ = verb == "CREATE" && (take_word(parser, "GLOBAL") || take_word(parser, "LOCAL"));
        let is_unlogged = verb == "CREATE" && take_word(parser, "UNLOGGED");
        let is_temporary =
            verb == "CREATE" && (take_word(parser, "TEMP") || take_word(parser, "TEMPORARY"));
        let define = match (verb, Noun::take(parser)) {
            ("TRUNCATE", None | Some(Noun::Table)) => truncate(parser)?,
            ("CREATE", Some(noun))
                if (noun == Noun::View || !replaces)
                    && (noun == Noun::Table || closing.is_empty()) =>
            {
                let define = create(parser, noun, replaces, is_temporary, closing)?;
                if is_unlogged {
                    check_unlogged(&define)?;
                }
                define
            }
            ("CREATE", None) if take_word(parser, "INDEX") => {
                Define::CreateIndex(Box::new(index::parse(parser, false)?))
            }
            ("CREATE", None) if take_words(parser, &["UNIQUE", "INDEX"]) => {
                Define::CreateIndex(Box::new(index::parse(parser, true)?))
            }
            ("DROP", None)
                if take_words(parser, &["INDEX", "CONCURRENTLY"]) || take_word(parser, "INDEX") =>
            {
                Define::DropIndexes {
                    if_exists: take_words(parser, &["IF", "EXISTS"]),
                    names: object_names(parser)?,
                    cascades: cascades(parser),
                }
            }
            ("ALTER", None) if take_word(parser, "INDEX") => {
                return Err(Error::unsupported("ALTER INDEX"));
            }
            ("ALTER", Some(Noun::Database)) if take_word(parser, "DEFAULT") => {
                return session::parameters(parser);
            }
            ("ALTER", Some(noun)) => alter(parser, noun)?,
            ("DROP", Some(noun)) => {
                let (if_exists, names) =
                    (take_words(parser, &["IF", "EXISTS"]), object_names(parser)?);
                if noun == Noun::Database
                    && (take_word(parser, "WITH") || parser.peek_token_ref().token == Token::LParen)
                {
                    enclosed(parser, |parser| expect_word(parser, "FORCE"))?;
                }
                Define::Drop {
                    noun,
                    names,
                    if_exists,
                    cascades: cascades(parser),
                }
            }
            _ => {
                let next = parser.next_token().token;
                let word =
                    keyword(&next).filter(|word| UNBUILT.split(' ').any(|unbuilt| unbuilt == word));
                return Err(word.map_or_else(
                    || syntax_error(&next),
                    |word| Error::unsupported(format_args!("{verb} {word}")),
                ));
            }
        };
        Ok(Kind::Define(define))
    })
}

pub(super) fn object_names(parser: &mut Parser) -> Result<Vec<ObjectName>> {
    Ok(parser.parse_comma_separated(|parser| {
        take_word(parser, "ONLY");
        parser.parse_object_name(false)
    })?)
}

pub(super) fn cascades(parser: &mut Parser) -> bool {
    !take_word(parser, "RESTRICT") && take_word(parser, "CASCADE")
}

/// Every table is logged, so the word only has to be in its place.
fn check_unlogged(define: &Define) -> Result<()> {
    let is_in_temporary_schema = |new: &NewName| {
        super::name_parts(&new.name)
            .iter()
            .rev()
            .nth(1)
            .is_some_and(|schema| schema == "pg_temp")
    };
    match define {
        Define::CreateTable(create) if is_in_temporary_schema(&create.name) => {
            Err(SqlState::INVALID_TABLE_DEFINITION
                .error("only temporary relations may be created in temporary schemas"))
        }
        Define::CreateView { .. } => Err(SqlState::SYNTAX_ERROR
            .error("views cannot be unlogged because they do not have storage")),
        _ => Ok(()),
    }
}

fn truncate(parser: &mut Parser) -> Result<Define> {
    let names = object_names(parser)?;
    let restarts_identity = !take_words(parser, &["CONTINUE", "IDENTITY"])
        && take_words(parser, &["RESTART", "IDENTITY"]);
    if cascades(parser) {
        return Err(Error::unsupported("TRUNCATE with CASCADE")
            .with_hint("Foreign keys are not enforced. Name each table."));
    }
    Ok(Define::Truncate {
        names,
        restarts_identity,
    })
}

fn create(
    parser: &mut Parser,
    noun: Noun,
    replaces: bool,
    is_temporary: bool,
    closing: &[TokenWithSpan],
) -> Result<Define> {
    let if_not_exists = take_words(parser, &["IF", "NOT", "EXISTS"]);
    let is_named_for_owner = noun == Noun::Schema && take_word(parser, "AUTHORIZATION");
    let name = NewName {
        name: parser.parse_object_name(false)?,
        is_temporary,
        if_not_exists,
    };
    Ok(match noun {
        Noun::Database => Define::CreateDatabase(name, database_options(parser)?),
        Noun::Schema => {
            is_named_for_owner.then(|| parser.prev_token());
            let has_owner = is_named_for_owner || take_word(parser, "AUTHORIZATION");
            Define::CreateSchema(name, has_owner.then(|| role_name(parser)).transpose()?)
        }
        Noun::Table => Define::CreateTable(Box::new(table::parse(parser, name, closing)?)),
        Noun::View => {
            let columns = if parser.peek_token_ref().token == Token::LParen {
                enclosed(parser, names)?
            } else {
                Vec::new()
            };
            if take_word(parser, "WITH") {
                return Err(Error::unsupported("an option of a view"));
            }
            expect_word(parser, "AS")?;
            let query = written(parser, |parser| Ok(parser.parse_query()?))?;
            if take_word(parser, "WITH") {
                return Err(Error::unsupported("WITH CHECK OPTION"));
            }
            Define::CreateView {
                name,
                replaces,
                columns,
                query,
            }
        }
        Noun::Sequence => Define::CreateSequence(name, sequence_options(parser)?),
        Noun::Pool => return Err(syntax_error(&name.name)),
    })
}

/// Gives the owner, and takes any others that ask for what every database has.
fn database_options(parser: &mut Parser) -> Result<Option<RoleName>> {
    take_word(parser, "WITH");
    let mut owner = None;
    while parser.peek_token_ref().token != Token::EOF {
        let option = name(parser)?;
        let _ = parser.consume_token(&Token::Eq);
        if option == "owner" {
            owner = Some(role_name(parser)?);
            continue;
        }
        let value = parser.next_token().token;
        let value = string_literal(&value)
            .map_or_else(|| value.to_string(), String::from)
            .to_lowercase();
        let is_met = match option.as_str() {
            "encoding" => crate::types::encoding::is_utf8(&value),
            "template" => value == "template0" || value == "template1",
            "locale" | "lc_collate" | "lc_ctype" => value == "c" || value == "posix",
            "locale_provider" => value == "libc",
            _ => false,
        };
        if !is_met {
            return Err(Error::unsupported(format_args!(
                "CREATE DATABASE with {option} {value}"
            )));
        }
    }
    Ok(owner)
}

fn alter(parser: &mut Parser, noun: Noun) -> Result<Define> {
    let if_exists = take_words(parser, &["IF", "EXISTS"]);
    take_word(parser, "ONLY");
    let (name, mut actions) = (parser.parse_object_name(false)?, Vec::new());
    // There are no triggers, so this has nothing to do. A dump of data has it.
    if noun == Noun::Table
        && ["DISABLE", "ENABLE"]
            .iter()
            .any(|&verb| take_words(parser, &[verb, "TRIGGER", "ALL"]))
    {
        return Ok(Define::Alter {
            noun,
            name,
            if_exists,
            actions,
        });
    } else if noun == Noun::Database && (take_word(parser, "SET") || take_word(parser, "RESET")) {
        return Err(
            Error::unsupported("a setting for a database").with_hint("Use ALTER ROLE … SET.")
        );
    }
    while actions.is_empty() || parser.consume_token(&Token::Comma) {
        actions.push(action(parser, noun)?);
    }
    Ok(Define::Alter {
        noun,
        name,
        if_exists,
        actions,
    })
}

fn action(parser: &mut Parser, noun: Noun) -> Result<Action> {
    let renaming = |parser: &mut Parser| -> Result<_> {
        Ok((
            name(parser)?,
            expect_word(parser, "TO").and_then(|()| name(parser))?,
        ))
    };
    Ok(if take_words(parser, &["RENAME", "TO"]) {
        Action::Rename(name(parser)?)
    } else if take_words(parser, &["SET", "SCHEMA"]) {
        Action::SetSchema(name(parser)?)
    } else if take_words(parser, &["OWNER", "TO"]) {
        Action::SetOwner(role_name(parser)?)
    } else if noun == Noun::Sequence {
        Action::Sequence(sequence_options(parser)?)
    } else if take_words(parser, &["RENAME", "CONSTRAINT"]) {
        renaming(parser).map(|(old, new)| Action::RenameConstraint(old, new))?
    } else if take_words(parser, &["RENAME", "COLUMN"]) || take_word(parser, "RENAME") {
        renaming(parser).map(|(old, new)| Action::Column(old, ColumnAction::Rename(new)))?
    } else if noun == Noun::Table && take_words(parser, &["PARTITION", "BY"]) {
        let expr = design::partitioning(parser)?;
        take_word(parser, "REORGANIZE");
        Action::Partition(Some(Box::new(expr)))
    } else if noun == Noun::Table && take_words(parser, &["REMOVE", "PARTITIONING"]) {
        Action::Partition(None)
    } else if noun == Noun::Table && take_word(parser, "ADD") {
        match element::starts_constraint(parser) {
            true => Action::AddConstraint(element::table_constraint(parser)?),
            false => {
                take_word(parser, "COLUMN");
                Action::AddColumn {
                    if_not_exists: take_words(parser, &["IF", "NOT", "EXISTS"]),
                    column: element::column(parser)?,
                }
            }
        }
    } else if noun == Noun::Table && take_words(parser, &["DROP", "CONSTRAINT"]) {
        Action::DropConstraint {
            if_exists: take_words(parser, &["IF", "EXISTS"]),
            name: name(parser)?,
            cascades: cascades(parser),
        }
    } else if noun == Noun::Table
        && (take_words(parser, &["DROP", "COLUMN"]) || take_word(parser, "DROP"))
    {
        Action::DropColumn {
            if_exists: take_words(parser, &["IF", "EXISTS"]),
            name: name(parser)?,
            cascades: cascades(parser),
        }
    } else if noun == Noun::Table
        && (take_words(parser, &["ALTER", "COLUMN"]) || take_word(parser, "ALTER"))
    {
        Action::Column(name(parser)?, column_action(parser)?)
    } else {
        return Err(unbuilt_action(parser));
    })
}

fn column_action(parser: &mut Parser) -> Result<ColumnAction> {
    Ok(if take_words(parser, &["SET", "NOT", "NULL"]) {
        ColumnAction::SetNotNull(true)
    } else if take_words(parser, &["DROP", "NOT", "NULL"]) {
        ColumnAction::SetNotNull(false)
    } else if take_words(parser, &["SET", "DEFAULT"]) {
        ColumnAction::SetFiller(Some(Filler::Default(element::default(parser)?)))
    } else if take_words(parser, &["DROP", "DEFAULT"]) {
        ColumnAction::SetFiller(None)
    } else if take_words(parser, &["ADD", "GENERATED"]) {
        ColumnAction::SetFiller(Some(element::identity(parser)?))
    } else if take_words(parser, &["DROP", "IDENTITY"]) {
        ColumnAction::DropIdentity {
            if_exists: take_words(parser, &["IF", "EXISTS"]),
        }
    } else if keyword(&parser.peek_token_ref().token).as_deref() == Some("RESTART") {
        ColumnAction::Restart(sequence_options(parser)?)
    } else if take_words(parser, &["SET", "DATA", "TYPE"]) || take_word(parser, "TYPE") {
        let data_type = parser.parse_data_type()?;
        ColumnAction::SetType(
            data_type,
            take_word(parser, "USING")
                .then(|| parser.parse_expr().map(Box::new))
                .transpose()?,
        )
    } else {
        return Err(unbuilt_action(parser));
    })
}

fn unbuilt_action(parser: &mut Parser) -> Error {
    const FIRST_WORDS: &str = "ATTACH CLUSTER DETACH DISABLE DROP ENABLE FORCE INHERIT NO PARTITION REPLICA RESET SET VALIDATE ALTER";
    let [first, second] = parser.peek_tokens();
    match keyword(&first).filter(|word| FIRST_WORDS.split(' ').any(|known| known == word)) {
        Some(word) => Error::unsupported(format_args!(
            "ALTER with {word} {}",
            keyword(&second).unwrap_or_default()
        )),
        None => syntax_error(&first),
    }
}
