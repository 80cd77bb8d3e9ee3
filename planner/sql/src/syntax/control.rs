//! Statements that begin, end and set up transactions.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Kind, expect_word, name, syntax_error, take_word, take_words};
use crate::error::{Error, Result};

/// The names of the settings that a statement gives values, with those values.
pub(crate) type Modes = Vec<(&'static str, &'static str)>;

#[derive(Debug)]
pub enum Control {
    Begin {
        modes: Modes,
        tag: &'static str,
    },
    SetTransaction(Modes),
    /// `SET SESSION CHARACTERISTICS`.
    SetDefaults(Modes),
    End {
        commits: bool,
        chains: bool,
    },
    Savepoint(String),
    Release(String),
    RollBackTo(String),
}

pub(super) fn parse(verb: &str, parser: &mut Parser) -> Result<Kind> {
    if take_word(parser, "PREPARED") {
        return Err(Error::unsupported("a prepared transaction"));
    }
    let is_named = matches!(verb, "SAVEPOINT" | "RELEASE");
    if verb == "START" {
        expect_word(parser, "TRANSACTION")?;
    } else if !is_named {
        let _ = take_word(parser, "WORK") || take_word(parser, "TRANSACTION");
    }
    let savepoint = |parser: &mut Parser| {
        let _ = parser.peek_nth_token_ref(1).token != Token::EOF && take_word(parser, "SAVEPOINT");
        name(parser)
    };
    Ok(Kind::Control(match verb {
        "BEGIN" => Control::Begin {
            modes: modes(parser)?,
            tag: "BEGIN",
        },
        "START" => Control::Begin {
            modes: modes(parser)?,
            tag: "START TRANSACTION",
        },
        "SAVEPOINT" => Control::Savepoint(name(parser)?),
        "RELEASE" => Control::Release(savepoint(parser)?),
        "ROLLBACK" if take_word(parser, "TO") => Control::RollBackTo(savepoint(parser)?),
        _ => Control::End {
            commits: matches!(verb, "COMMIT" | "END"),
            chains: !take_words(parser, &["AND", "NO", "CHAIN"])
                && take_words(parser, &["AND", "CHAIN"]),
        },
    }))
}

/// What follows `LOCK`.
pub(super) fn lock(parser: &mut Parser) -> Result<Kind> {
    const MODES: [&str; 8] = [
        "ACCESS SHARE",
        "ROW SHARE",
        "ROW EXCLUSIVE",
        "SHARE UPDATE EXCLUSIVE",
        "SHARE",
        "SHARE ROW EXCLUSIVE",
        "EXCLUSIVE",
        "ACCESS EXCLUSIVE",
    ];
    take_word(parser, "TABLE");
    let names = super::define::object_names(parser)?;
    let is_next = |mode: &&str| {
        take_words(
            parser,
            &format!("IN {mode} MODE").split(' ').collect::<Vec<_>>(),
        )
    };
    let strength = MODES.iter().position(is_next).unwrap_or(MODES.len());
    take_word(parser, "NOWAIT");
    Ok(Kind::Lock {
        names,
        only_reads: strength == 0,
        excludes_writers: strength > 3,
    })
}

pub(super) fn modes(parser: &mut Parser) -> Result<Modes> {
    const MODES: [(&[&str], &str, &str); 8] = [
        (
            &["ISOLATION", "LEVEL", "READ", "UNCOMMITTED"],
            "transaction_isolation",
            "read uncommitted",
        ),
        (
            &["ISOLATION", "LEVEL", "READ", "COMMITTED"],
            "transaction_isolation",
            "read committed",
        ),
        (
            &["ISOLATION", "LEVEL", "REPEATABLE", "READ"],
            "transaction_isolation",
            "repeatable read",
        ),
        (
            &["ISOLATION", "LEVEL", "SERIALIZABLE"],
            "transaction_isolation",
            "serializable",
        ),
        (&["READ", "ONLY"], "transaction_read_only", "on"),
        (&["READ", "WRITE"], "transaction_read_only", "off"),
        (&["DEFERRABLE"], "transaction_deferrable", "on"),
        (&["NOT", "DEFERRABLE"], "transaction_deferrable", "off"),
    ];
    let mut modes = Vec::new();
    while parser.peek_token_ref().token != Token::EOF {
        let mode = MODES.iter().find(|(words, ..)| take_words(parser, words));
        modes.push(
            mode.map(|&(_, name, value)| (name, value))
                .ok_or_else(|| syntax_error(&parser.peek_token_ref().token))?,
        );
        let _ = parser.consume_token(&Token::Comma);
    }
    Ok(modes)
}
