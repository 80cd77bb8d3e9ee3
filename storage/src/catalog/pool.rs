//! Resource pools: the terms on which statements get a node's memory and cores. The planner
//! enforces them.

use serde::{Deserialize, Serialize};

use super::{Object, ObjectKind};
use crate::ids::ObjectId;

/// An amount of memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Amount {
    Bytes(u64),
    /// A percentage of the memory that a node has for statements.
    Percent(u8),
}

impl Amount {
    pub fn bytes_of(self, whole_bytes: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => whole_bytes / 100 * u64::from(percent),
        }
    }
}

/// A resource pool's settings. Each figure holds on each node. `None` is no limit, or leaves the
/// choice to the node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    /// The memory that is reserved for the pool, which no other pool may use.
    pub memory_size: Amount,
    pub max_memory_size: Option<Amount>,
    /// How many statements the pool's memory is divided among. A statement spills past its share.
    pub planned_concurrency: Option<u32>,
    pub max_concurrency: Option<u32>,
    pub execution_parallelism: Option<u32>,
    pub priority: i32,
    pub queue_timeout_micros: Option<u64>,
    pub runtime_cap_micros: Option<u64>,
}

impl ObjectId {
    pub const GENERAL_POOL: Self = Self(13);
    pub const SYSQUERY_POOL: Self = Self(14);
    pub const TM_POOL: Self = Self(15);
}

pub(super) const BUILT_IN_POOLS: [(ObjectId, &str); 3] = [
    (ObjectId::GENERAL_POOL, "general"),
    (ObjectId::SYSQUERY_POOL, "sysquery"),
    (ObjectId::TM_POOL, "tm"),
];

impl Pool {
    /// The settings that the pool with this id starts with.
    pub fn defaults(id: ObjectId) -> Self {
        let (percent, priority) = match id {
            ObjectId::SYSQUERY_POOL => (5, 110),
            ObjectId::TM_POOL => (0, 105),
            _ => (0, 0),
        };
        Self {
            memory_size: Amount::Percent(percent),
            max_memory_size: None,
            planned_concurrency: None,
            max_concurrency: None,
            execution_parallelism: None,
            priority,
            queue_timeout_micros: Some(300_000_000),
            runtime_cap_micros: None,
        }
    }

    pub fn is_built_in(id: ObjectId) -> bool {
        BUILT_IN_POOLS.iter().any(|(built_in, _)| *built_in == id)
    }
}

impl Object {
    pub fn new_pool(id: ObjectId, name: String) -> Self {
        let kind = ObjectKind::Pool(Pool::defaults(id));
        let mut pool = Self::new(id, ObjectId::POOLS, name, kind, ObjectId::SUPERUSER);
        if id == ObjectId::GENERAL_POOL {
            pool.grant_usage_to_everyone();
        }
        pool
    }

    pub fn pool(&self) -> Option<&Pool> {
        if let ObjectKind::Pool(pool) = &self.kind {
            Some(pool)
        } else {
            None
        }
    }
}
