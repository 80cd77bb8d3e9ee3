//! The loads that a node is splitting among the shards, and its latest ones. Those of a few rows are left out.

use std::collections::VecDeque;
use std::sync::Arc;

use covey_sql::types::datetime::now_micros;
use covey_storage::catalog::Table;
use covey_storage::ids::ObjectId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const MAX_ENDED: usize = 200;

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
pub(crate) struct LoadLog(Mutex<VecDeque<Arc<Mutex<LoadStream>>>>);

/// The load ends when this is dropped.
pub(super) struct Logged(Arc<Mutex<LoadStream>>);

impl LoadLog {
    pub(super) fn begin(&self, table: &Table) -> Logged {
        let stream = Arc::new(Mutex::new(LoadStream {
            table: table.anchor(),
            table_name: table.name.clone(),
            projection_name: table.definition.superprojection.name.clone(),
            started_micros: now_micros(),
            ended_micros: None,
            row_count: 0,
        }));
        let mut all = self.0.lock();
        if all.len() >= MAX_ENDED
            && let Some(oldest) = all
                .iter()
                .position(|other| other.lock().ended_micros.is_some())
        {
            all.remove(oldest);
        }
        all.push_back(stream.clone());
        Logged(stream)
    }

    pub(super) fn all(&self) -> Vec<LoadStream> {
        self.0
            .lock()
            .iter()
            .map(|stream| stream.lock().clone())
            .collect()
    }
}

impl Logged {
    pub(super) fn add_rows(&self, count: usize) {
        self.0.lock().row_count += count as u64;
    }
}

impl Drop for Logged {
    fn drop(&mut self) {
        self.0.lock().ended_micros = Some(now_micros());
    }
}
