//! Writes entries. The commits that wait on one node share the next one.
//!
//! A writer that loses a slot applies the winner's entry, checks its commits against the result, and tries the next.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::clock::Now;
use super::{CommitLog, Entry, path};
use crate::catalog::{Catalog, Change};
use crate::communal;
use crate::format::LOG_ENTRY;
use crate::ids::{Incarnation, Version};
use crate::transaction::Claims;
use crate::{Error, Result};

const MAX_COMMITS_IN_ENTRY: usize = 128;

pub(crate) struct Request {
    /// One whose node has since started again is refused.
    pub(crate) writer: Option<Incarnation>,
    pub(crate) changes: Vec<Arc<Change>>,
    pub(crate) claims: Option<Claims>,
}

/// The catalog on either side of one commit.
pub struct Committed {
    pub before: Catalog,
    pub after: Catalog,
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: Vec<(Request, oneshot::Sender<Result<Committed>>)>,
    has_writer: bool,
}

/// Lets the next commit start a writer, even if this one has panicked.
struct Turn<'a>(&'a CommitLog);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            *self.0.queue.lock() = Queue::default();
        }
    }
}

impl CommitLog {
    /// Makes the changes durable, all or none.
    pub async fn commit(
        self: &Arc<Self>,
        writer: Option<Incarnation>,
        changes: Vec<Change>,
    ) -> Result<Committed> {
        self.submit(Request {
            writer,
            changes: changes.into_iter().map(Arc::new).collect(),
            claims: None,
        })
        .await
    }

    /// The commit goes on even if this is dropped.
    pub(crate) async fn submit(self: &Arc<Self>, request: Request) -> Result<Committed> {
        let (reply, outcome) = oneshot::channel();
        {
            let mut queue = self.queue.lock();
            queue.waiting.push((request, reply));
            if !std::mem::replace(&mut queue.has_writer, true) {
                tokio::spawn(self.clone().write_all());
            }
        }
        let stopped = |_| Error::CommitInDoubt {
            version: self.cached().version(),
            cause: "its writer stopped".into(),
        };
        outcome.await.map_err(stopped)?
    }

    async fn write_all(self: Arc<Self>) {
        let _turn = Turn(&self);
        loop {
            let (mut requests, replies): (Vec<_>, Vec<_>) = {
                let mut queue = self.queue.lock();
                queue.has_writer = !queue.waiting.is_empty();
                let count = queue.waiting.len().min(MAX_COMMITS_IN_ENTRY);
                queue.waiting.drain(..count).unzip()
            };
            if requests.is_empty() {
                return;
            }
            let outcomes = self.write(&mut requests).await;
            let outcomes = outcomes
                .unwrap_or_else(|error| requests.iter().map(|_| Err(error.clone())).collect());
            replies
                .into_iter()
                .zip(outcomes)
                .for_each(|(reply, outcome)| drop(reply.send(outcome)));
        }
    }

    async fn write(&self, requests: &mut [Request]) -> Result<Vec<Result<Committed>>> {
        loop {
            let latest = self.latest_for_writing().await?;
            let now = self.log_clock.now().await?;
            let mut entry = Entry {
                id: Uuid::new_v4(),
                previous: latest.entry_id(),
                time_micros: now.time_micros,
                running_micros: Some(self.log_clock.running_micros()),
                commits: Vec::new(),
            };
            let (mut catalog, mut outcomes) = (latest.as_ref().clone(), Vec::new());
            catalog.advance(entry.head());
            for request in requests.iter_mut() {
                outcomes.push(request.applied_to(&catalog, now).await.map(|after| {
                    // A lost slot need not repeat this check, unless it leant on a commit that may yet be refused.
                    request
                        .claims
                        .iter_mut()
                        .filter(|_| entry.commits.is_empty())
                        .for_each(|claims| claims.settle(&latest));
                    entry.commits.push(request.changes.clone());
                    Committed {
                        before: std::mem::replace(&mut catalog, after.clone()),
                        after,
                    }
                }));
            }
            if entry.commits.is_empty() {
                return Ok(outcomes);
            }
            let bytes = Bytes::from(LOG_ENTRY.encode(&entry)?);
            match self.append(catalog.version(), entry.id, &bytes).await {
                Ok(false) => continue,
                Ok(true) => self.publish(catalog, Some(bytes)),
                Err(error) => outcomes
                    .iter_mut()
                    .filter(|outcome| outcome.is_ok())
                    .for_each(|lost| *lost = Err(error.clone())),
            }
            return Ok(outcomes);
        }
    }

    /// False if another writer has the slot.
    async fn append(&self, version: Version, id: Uuid, bytes: &Bytes) -> Result<bool> {
        let in_doubt = |cause: &dyn std::fmt::Display| Error::CommitInDoubt {
            version,
            cause: cause.to_string(),
        };
        let mut attempt = 1;
        let has_won = loop {
            let Err(cause) =
                communal::create(&self.store, &path("log", version.0), bytes.clone()).await
            else {
                break true;
            };
            // An error is not a loss. "Already exists" or "forbidden" may answer a repeat of a write that landed.
            match self.read(version).await {
                Ok(Some(found)) => break found.id == id,
                Ok(None) if attempt == 1 && communal::folder::has_failed_here(&cause) => {
                    return Err(cause.into());
                }
                _ if attempt < communal::ATTEMPTS => communal::back_off(attempt).await,
                // The write may still be on its way.
                _ => return Err(in_doubt(&cause)),
            }
            attempt += 1;
        };
        let mut floor = self.refresh_floor().await;
        for _ in 1..communal::ATTEMPTS {
            if floor.is_err() {
                floor = self.refresh_floor().await;
            }
        }
        match floor.map_err(|cause| in_doubt(&cause))? {
            floor if floor < version => Ok(has_won),
            _ => Err(in_doubt(
                &"the log was trimmed past it while this node stalled",
            )),
        }
    }
}

impl Request {
    async fn applied_to(&mut self, catalog: &Catalog, now: Now) -> Result<Catalog> {
        if let Some(writer) = self.writer {
            let node = catalog
                .cluster()
                .nodes()
                .find(|node| node.incarnation == writer)
                .ok_or(Error::Fenced)?;
            // A transaction's rows may hold `now()`. The node's other commits do not rest on its clock.
            let is_transaction = self.claims.is_some();
            if is_transaction {
                now.check_clock(&node.name)?;
            }
        }
        let mut after = catalog.clone();
        self.changes
            .iter()
            .try_for_each(|change| after.apply(change))?;
        after.check_derived(&self.changes)?;
        if let Some(claims) = &mut self.claims {
            claims.check_newcomers(&after).await?;
        }
        after.close(&self.changes);
        Ok(after)
    }
}
