//! Statements about nodes and fault groups.

use covey_storage::catalog::GroupMember;

use crate::ast::{Arrange, Kind};
use crate::error::Result;
use crate::parser::Parser;

impl Parser<'_> {
    pub(super) fn create_fault_group(&mut self) -> Result<Kind> {
        Ok(Kind::Arrange(Arrange::CreateGroup(self.label()?)))
    }

    pub(super) fn drop_fault_group(&mut self) -> Result<Kind> {
        Ok(Kind::Arrange(Arrange::DropGroup(self.label()?)))
    }

    pub(super) fn alter_fault_group(&mut self) -> Result<Kind> {
        let group = self.label()?;
        let is_added = self.expect_any(&["ADD", "DROP"])? == "ADD";
        let member = if self.accept("FAULT GROUP") {
            GroupMember::Group(self.label()?)
        } else {
            self.expect("NODE")?;
            GroupMember::Node(self.label()?)
        };
        Ok(Kind::Arrange(if is_added {
            Arrange::AddMember(group, member)
        } else {
            Arrange::DropMember(group, member)
        }))
    }

    pub(super) fn alter_node(&mut self) -> Result<Kind> {
        let node = self.label()?;
        self.accept("IS");
        let is_ephemeral = self.expect_any(&["EPHEMERAL", "PERMANENT"])? == "EPHEMERAL";
        Ok(Kind::Arrange(Arrange::SetEphemeral { node, is_ephemeral }))
    }
}
