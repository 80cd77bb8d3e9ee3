//! The loads that a node is splitting among the shards, and its latest ones.
//!
//! Loads of a few rows are left out.

use std::collections::VecDeque;
use std::sync::Arc;

use covey_sql::types::datetime::now_micros;
use covey_storage::catalog::Table;
use covey_storage::ids::ObjectId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Once the log has so many loads, each new one displaces the oldest that has ended.
const MAX_KEPT_LOADS: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LoadStream {
    pub(crate) table: ObjectId,
    pub(crate) table_name: String,
    pub(crate) projection_name: String,
    pub(crate) started_micros: i64,
    pub(crate) ended_micros: Option<i64>,
    pub(crate) row_count: u64,
}

#[derive(Default)]
pub(crate) struct LoadLog {
    streams: Mutex<VecDeque<Arc<Mutex<LoadStream>>>>,
}

/// A load's entry in the log, which shows the load as ended once this is dropped.
pub(super) struct RunningLoad {
    stream: Arc<Mutex<LoadStream>>,
}

impl LoadLog {
    pub(super) fn begin(&self, table: &Table) -> RunningLoad {
        let stream = Arc::new(Mutex::new(LoadStream {
            table: table.anchor(),
            table_name: table.name.clone(),
            projection_name: table.definition.superprojection.name.clone(),
            started_micros: now_micros(),
            ended_micros: None,
            row_count: 0,
        }));
        let has_ended = |stream: &Arc<Mutex<LoadStream>>| stream.lock().ended_micros.is_some();
        let mut streams = self.streams.lock();
        if streams.len() >= MAX_KEPT_LOADS
            && let Some(oldest_ended) = streams.iter().position(has_ended)
        {
            streams.remove(oldest_ended);
        }
        streams.push_back(stream.clone());
        RunningLoad { stream }
    }

    pub(super) fn all(&self) -> Vec<LoadStream> {
        let streams = self.streams.lock();
        streams.iter().map(|stream| stream.lock().clone()).collect()
    }
}

impl RunningLoad {
    pub(super) fn add_rows(&self, count: usize) {
        self.stream.lock().row_count += count as u64;
    }
}

impl Drop for RunningLoad {
    fn drop(&mut self) {
        self.stream.lock().ended_micros = Some(now_micros());
    }
}
