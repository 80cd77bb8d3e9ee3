//! Statements about nodes and fault groups.

use covey_storage::catalog::GroupMember;
use sqlparser::parser::Parser;

use super::{expect_word, name, take_word, take_words};
use crate::error::Result;

const FAULT_GROUP: [&str; 2] = ["FAULT", "GROUP"];

#[derive(Debug)]
pub enum Arrange {
    SetEphemeral { node: String, is_ephemeral: bool },
    CreateGroup(String),
    DropGroup(String),
    AddMember(String, GroupMember),
    DropMember(String, GroupMember),
}

impl Arrange {
    pub fn tag(&self) -> &'static str {
        match self {
            Self::SetEphemeral { .. } => "ALTER NODE",
            Self::CreateGroup(_) => "CREATE FAULT GROUP",
            Self::DropGroup(_) => "DROP FAULT GROUP",
            Self::AddMember(..) | Self::DropMember(..) => "ALTER FAULT GROUP",
        }
    }
}

/// `None` if what follows the verb is some other statement.
pub(super) fn parse(verb: &str, parser: &mut Parser) -> Result<Option<Arrange>> {
    Ok(Some(match verb {
        "CREATE" if take_words(parser, &FAULT_GROUP) => Arrange::CreateGroup(name(parser)?),
        "DROP" if take_words(parser, &FAULT_GROUP) => Arrange::DropGroup(name(parser)?),
        "ALTER" if take_words(parser, &FAULT_GROUP) => {
            let group = name(parser)?;
            if take_word(parser, "ADD") {
                Arrange::AddMember(group, member(parser)?)
            } else {
                expect_word(parser, "DROP")?;
                Arrange::DropMember(group, member(parser)?)
            }
        }
        "ALTER" if take_word(parser, "NODE") => {
            let node = name(parser)?;
            take_word(parser, "IS");
            let is_ephemeral = take_word(parser, "EPHEMERAL");
            if !is_ephemeral {
                expect_word(parser, "PERMANENT")?;
            }
            Arrange::SetEphemeral { node, is_ephemeral }
        }
        _ => return Ok(None),
    }))
}

fn member(parser: &mut Parser) -> Result<GroupMember> {
    if take_words(parser, &FAULT_GROUP) {
        return name(parser).map(GroupMember::Group);
    }
    expect_word(parser, "NODE")?;
    name(parser).map(GroupMember::Node)
}
