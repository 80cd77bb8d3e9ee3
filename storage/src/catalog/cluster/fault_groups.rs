//! Fault groups: nodes that may fail together, such as a rack's. A group may hold other groups.

use super::{Cluster, Node};
use crate::{Error, Result};

const KIND: &str = "fault group";

#[derive(Clone, Debug)]
pub enum GroupMember {
    Node(String),
    Group(String),
}

impl Cluster {
    /// The name of each fault group, with the name of its parent.
    pub fn fault_groups(&self) -> impl Iterator<Item = (&String, Option<&String>)> {
        self.layout
            .fault_groups
            .iter()
            .map(|(name, parent)| (name, parent.as_ref()))
    }

    /// A fault group, and then the groups around it, innermost first.
    fn ancestry<'a>(&'a self, group: Option<&'a str>) -> impl Iterator<Item = &'a str> {
        std::iter::successors(group, |&group| {
            self.layout.fault_groups.get(group)?.as_deref()
        })
    }

    /// The fault groups that a node is in, outermost first.
    pub(crate) fn groups_of<'a>(&'a self, node: &'a Node) -> Vec<&'a str> {
        let mut groups: Vec<_> = self.ancestry(node.fault_group.as_deref()).collect();
        groups.reverse();
        groups
    }

    pub fn create_fault_group(&mut self, name: &str) -> Result<()> {
        match self.layout.fault_groups.insert(name.into(), None) {
            Some(_) => Err(Error::NameTaken {
                kind: KIND,
                name: name.into(),
            }),
            None => Ok(()),
        }
    }

    /// Drops a fault group, whose members pass to its parent.
    pub fn drop_fault_group(&mut self, name: &str) -> Result<()> {
        let groups = &mut self.layout.fault_groups;
        let new_parent = groups.remove(name).ok_or_else(|| unknown(name))?;
        let node_parents = self.nodes.values_mut().map(|node| &mut node.fault_group);
        for parent in node_parents.chain(groups.values_mut()) {
            if parent.as_deref() == Some(name) {
                parent.clone_from(&new_parent);
            }
        }
        Ok(())
    }

    /// Puts a member in a fault group, and takes it out of any group that it was in.
    pub fn add_to_fault_group(&mut self, group: &str, member: &GroupMember) -> Result<()> {
        if let GroupMember::Group(inner) = member
            && self.layout.fault_groups.contains_key(inner)
            && self.ancestry(Some(group)).any(|outer| outer == inner)
        {
            return Err(Error::Refused(format!(
                "fault group \"{inner}\" would be inside itself"
            )));
        }
        *self.parent_of(member, group)? = Some(group.into());
        Ok(())
    }

    pub fn drop_from_fault_group(&mut self, group: &str, member: &GroupMember) -> Result<()> {
        let parent = self.parent_of(member, group)?;
        if parent.as_deref() != Some(group) {
            let (GroupMember::Node(name) | GroupMember::Group(name)) = member;
            return Err(Error::Refused(format!(
                "\"{name}\" is not in fault group \"{group}\""
            )));
        }
        *parent = None;
        Ok(())
    }

    /// The field that names a member's fault group. It fails unless both the member and `group`
    /// exist.
    fn parent_of(&mut self, member: &GroupMember, group: &str) -> Result<&mut Option<String>> {
        if !self.layout.fault_groups.contains_key(group) {
            return Err(unknown(group));
        }
        match member {
            GroupMember::Group(name) => self
                .layout
                .fault_groups
                .get_mut(name)
                .ok_or_else(|| unknown(name)),
            GroupMember::Node(name) => {
                let id = self.member(name)?.id;
                Ok(&mut self.nodes.entry(id).or_default().fault_group)
            }
        }
    }
}

fn unknown(name: &str) -> Error {
    Error::Unknown {
        kind: KIND,
        name: name.into(),
    }
}
