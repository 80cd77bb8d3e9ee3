//! The address of a node that runs a stage.

use covey_sql::error::{Error, Result};
use covey_storage::catalog::Node;
use covey_storage::ids::Incarnation;
use url::Url;

/// A peer is one incarnation of a node, so a node that has restarted is another peer.
#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    pub name: String,
    pub incarnation: Incarnation,
    address: String,
}

impl Peer {
    pub fn of(node: &Node) -> Self {
        Self {
            name: node.name.clone(),
            incarnation: node.incarnation,
            address: node.address.clone(),
        }
    }

    pub fn url(&self) -> Result<Url> {
        Url::parse(&format!("covey://{}/{}", self.address, self.incarnation)).map_err(Error::bug)
    }
}
