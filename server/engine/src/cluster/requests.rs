//! What one node can ask of another, each with its reply and how that is found.

use std::sync::Arc;

use bytes::Bytes;
use covey_exec::trace::{NodeProfiles, RequestId};
use covey_exec::workload::PoolStatus;
use covey_sql::error::Result;
use covey_sql::types::datetime::ZoneRules;
use covey_storage::catalog::TimeZones;
use covey_storage::container::ReadBytes;
use covey_storage::depot::DepotFile;
use covey_storage::ids::{ObjectId, ShardId, StorageId};
use covey_storage::upkeep::{Goal, Operation, Pass};
use serde::{Deserialize, Serialize};

use super::Engine;
use super::load_log::LoadStream;
use super::rpc::{Part, Reply, Request};
use crate::backend::{Activity, RequestRecord, Signal};

/// Asks what a node's sessions are doing.
#[derive(Serialize, Deserialize)]
pub(crate) struct Activities;

impl Request for Activities {
    const METHOD: &str = "Activities";
    type Reply = Vec<Activity>;

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        Ok(engine.backends.activities())
    }
}

/// Asks a node to cancel a session's statement, or to end the session.
#[derive(Serialize, Deserialize)]
pub(crate) struct SignalSession {
    pub(crate) pid: i32,
    pub(crate) signal: Signal,
}

impl Request for SignalSession {
    const METHOD: &str = "SignalSession";
    type Reply = ();

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        engine.backends.signal(self.pid, self.signal);
        Ok(())
    }
}

/// Asks for a node's latest statements, and for what it has read for any node's.
#[derive(Serialize, Deserialize)]
pub(crate) struct StatementHistory;

#[derive(Serialize, Deserialize)]
pub(crate) struct StatementHistoryReply {
    pub(crate) requests: Vec<RequestRecord>,
    pub(crate) reads: Vec<StatementReads>,
}

/// How much one node has read for one statement.
#[derive(Serialize, Deserialize)]
pub(crate) struct StatementReads {
    pub(crate) request: RequestId,
    pub(crate) bytes: ReadBytes,
}

impl Request for StatementHistory {
    const METHOD: &str = "StatementHistory";
    type Reply = StatementHistoryReply;

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        let mut reads = Vec::new();
        for (request, bytes) in engine.reads.all() {
            reads.push(StatementReads { request, bytes });
        }
        Ok(StatementHistoryReply {
            requests: engine.request_log.all(),
            reads,
        })
    }
}

/// Asks what the stages of the latest queries have done on a node.
#[derive(Serialize, Deserialize)]
pub(crate) struct Profiles;

impl Request for Profiles {
    const METHOD: &str = "Profiles";
    type Reply = NodeProfiles;

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        Ok(engine.profiles.all())
    }
}

/// Asks how a node's resource pools are used.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pools;

impl Request for Pools {
    const METHOD: &str = "Pools";
    type Reply = Vec<PoolStatus>;

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        // A pool may have been made or changed through another node a moment ago.
        engine.storage.log.latest().await?;
        Ok(engine.workload.statuses())
    }
}

/// Asks for the loads that a node is running, and its latest ones.
#[derive(Serialize, Deserialize)]
pub(crate) struct LoadStreams;

impl Request for LoadStreams {
    const METHOD: &str = "LoadStreams";
    type Reply = Vec<LoadStream>;

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        Ok(engine.loads.all())
    }
}

/// Asks a node to empty its depot.
#[derive(Serialize, Deserialize)]
pub(crate) struct ClearDepot;

impl Request for ClearDepot {
    const METHOD: &str = "ClearDepot";
    type Reply = ();

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        engine.storage.containers.clear_depot();
        Ok(())
    }
}

/// Asks which files a node's depot holds.
#[derive(Serialize, Deserialize)]
pub(crate) struct DepotFiles;

impl Request for DepotFiles {
    const METHOD: &str = "DepotFiles";
    type Reply = Vec<DepotFile>;

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        Ok(engine.storage.containers.depot().files())
    }
}

/// Asks how large a node's depot is.
#[derive(Serialize, Deserialize)]
pub(crate) struct DepotSize;

#[derive(Serialize, Deserialize)]
pub(crate) struct DepotUsage {
    pub(crate) capacity_bytes: u64,
    pub(crate) used_bytes: u64,
}

impl Request for DepotSize {
    const METHOD: &str = "DepotSize";
    type Reply = DepotUsage;

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        let depot = engine.storage.containers.depot();
        Ok(DepotUsage {
            capacity_bytes: depot.capacity_bytes(),
            used_bytes: depot.used_bytes(),
        })
    }
}

/// Asks for a copy of a file in a node's depot.
#[derive(Serialize, Deserialize)]
pub(crate) struct CopyDepotFile {
    pub(crate) id: StorageId,
    pub(crate) max_bytes: u64,
}

/// A file's bytes, which are sent as they are and not as JSON.
pub(crate) struct FileCopy {
    pub(crate) bytes: Bytes,
}

impl Reply for FileCopy {
    fn into_part(self) -> Result<Part> {
        Ok(Part {
            json: Bytes::new(),
            bytes: self.bytes,
        })
    }

    fn from_part(part: Part) -> Result<Self> {
        Ok(Self { bytes: part.bytes })
    }
}

impl Request for CopyDepotFile {
    const METHOD: &str = "CopyDepotFile";
    type Reply = FileCopy;

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        let containers = &engine.storage.containers;
        let bytes = containers.copy_for_peer(self.id, self.max_bytes).await?;
        Ok(FileCopy {
            bytes: bytes.into(),
        })
    }
}

/// Asks how far a node has come in warming its depot.
#[derive(Serialize, Deserialize)]
pub(crate) struct RecoveryPasses;

impl Request for RecoveryPasses {
    const METHOD: &str = "RecoveryPasses";
    type Reply = Vec<Pass>;

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        Ok(engine.passes.all())
    }
}

/// Asks a node's Tuple Mover to bring some shards of a table to a goal.
#[derive(Serialize, Deserialize)]
pub(crate) struct MoveTuples {
    pub(crate) goal: Goal,
    pub(crate) table: ObjectId,
    pub(crate) shards: Vec<ShardId>,
}

impl Request for MoveTuples {
    const METHOD: &str = "MoveTuples";
    type Reply = ();

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        let tuple_mover = &engine.tuple_mover;
        tuple_mover
            .reach(self.goal, self.table, &self.shards)
            .await?;
        Ok(())
    }
}

/// Asks what a node's Tuple Mover is doing, and has lately done.
#[derive(Serialize, Deserialize)]
pub(crate) struct TupleMoverOperations;

impl Request for TupleMoverOperations {
    const METHOD: &str = "TupleMoverOperations";
    type Reply = Vec<Operation>;

    async fn answer(&self, engine: &Engine) -> Result<Self::Reply> {
        Ok(engine.tuple_mover.operations())
    }
}

/// Hands a node the time zone rules that the plans which follow name by their id.
#[derive(Serialize, Deserialize)]
pub(crate) struct UseTimeZones {
    pub(crate) zones: Arc<TimeZones>,
}

impl Request for UseTimeZones {
    const METHOD: &str = "UseTimeZones";
    type Reply = ();

    async fn answer(&self, _: &Engine) -> Result<Self::Reply> {
        // Unpacking the rules is what makes them known by their id.
        ZoneRules::unpacked(&self.zones)?;
        Ok(())
    }
}
