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
    /// Each with its parent.
    pub fn fault_groups(&self) -> impl Iterator<Item = (&String, Option<&String>)> {
        self.layout
            .fault_groups
            .iter()
            .map(|(name, parent)| (name, parent.as_ref()))
    }

    /// The group, and then those around it.
    fn outwards<'a>(&'a self, group: Option<&'a str>) -> impl Iterator<Item = &'a str> {
        std::iter::successors(group, |&group| {
            self.layout.fault_groups.get(group)?.as_deref()
        })
    }

    /// Outermost first.
    pub(crate) fn groups_of<'a>(&'a self, node: &'a Node) -> Vec<&'a str> {
        let mut groups: Vec<_> = self.outwards(node.fault_group.as_deref()).collect();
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

    /// Its members pass to its parent.
    pub fn drop_fault_group(&mut self, name: &str) -> Result<()> {
        let parent = self
            .layout
            .fault_groups
            .remove(name)
            .ok_or_else(|| unknown(name))?;
        let of_nodes = self.nodes.values_mut().map(|node| &mut node.fault_group);
        for place in of_nodes.chain(self.layout.fault_groups.values_mut()) {
            if place.as_deref() == Some(name) {
                place.clone_from(&parent);
            }
        }
        Ok(())
    }

    /// The member leaves any group that it was in.
    pub fn add_to_fault_group(&mut self, group: &str, member: &GroupMember) -> Result<()> {
        if let GroupMember::Group(inner) = member
            && self.layout.fault_groups.contains_key(inner)
            && self.outwards(Some(group)).any(|outer| outer == inner)
        {
            return Err(Error::Refused(format!(
                "fault group \"{inner}\" would be inside itself"
            )));
        }
        *self.parent_of(member, group)? = Some(group.into());
        Ok(())
    }

    pub fn drop_from_fault_group(&mut self, group: &str, member: &GroupMember) -> Result<()> {
        let (GroupMember::Node(name) | GroupMember::Group(name)) = member;
        let left = self
            .parent_of(member, group)?
            .take_if(|parent| parent == group);
        left.map(drop)
            .ok_or_else(|| Error::Refused(format!("\"{name}\" is not in fault group \"{group}\"")))
    }

    /// Fails unless both the member and `group` exist.
    fn parent_of(&mut self, member: &GroupMember, group: &str) -> Result<&mut Option<String>> {
        self.layout
            .fault_groups
            .get(group)
            .ok_or_else(|| unknown(group))?;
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
