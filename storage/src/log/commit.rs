//! Writes entries. The commits that wait on one node share the next one.
//!
//! A writer that loses a slot applies the winner's entry, checks its commits against the result,
//! and tries the next.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::clock::Now;
use super::{CommitLog, Entry, object_path};
use crate::catalog::{Catalog, Change};
use crate::claims::Claims;
use crate::communal::folder::is_folder_failure;
use crate::format::LOG_ENTRY;
use crate::ids::{Incarnation, Version};
use crate::{Error, Result, communal};

const MAX_COMMITS_IN_ENTRY: usize = 128;

/// One commit that waits for its entry.
pub(crate) struct Request {
    /// The run of a node that commits. The commit is refused if that node has since started again.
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
    waiting: Vec<(Request, Reply)>,
    has_writer: bool,
}

type Reply = oneshot::Sender<Result<Committed>>;

/// An entry that is ready to be written, with what will be true if it wins its slot.
struct Draft {
    entry: Entry,
    catalog: Catalog,
    /// The outcome of each request. Those that failed are not in the entry.
    outcomes: Vec<Result<Committed>>,
}

/// Whose entry a slot holds after an attempt to take it.
enum Append {
    Won,
    Lost,
}

/// Lets the next commit start a writer, even if this one has panicked.
struct WriterGuard<'a>(&'a CommitLog);

impl Drop for WriterGuard<'_> {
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
        let changes = changes.into_iter().map(Arc::new).collect();
        self.submit(Request {
            writer,
            changes,
            claims: None,
        })
        .await
    }

    /// Queues a commit, and waits for its outcome. The commit goes on even if this future is
    /// dropped.
    pub(crate) async fn submit(self: &Arc<Self>, request: Request) -> Result<Committed> {
        let (reply, outcome) = oneshot::channel();
        self.enqueue(request, reply);
        match outcome.await {
            Ok(outcome) => outcome,
            Err(_) => Err(Error::CommitInDoubt {
                version: self.cached().version(),
                cause: "its writer stopped".into(),
            }),
        }
    }

    fn enqueue(self: &Arc<Self>, request: Request, reply: Reply) {
        let mut queue = self.queue.lock();
        queue.waiting.push((request, reply));
        if !queue.has_writer {
            queue.has_writer = true;
            tokio::spawn(self.clone().write_all());
        }
    }

    /// Takes the commits for the next entry. If there are none, the writer must end.
    fn dequeue(&self) -> (Vec<Request>, Vec<Reply>) {
        let mut queue = self.queue.lock();
        let count = queue.waiting.len().min(MAX_COMMITS_IN_ENTRY);
        queue.has_writer = count > 0;
        queue.waiting.drain(..count).unzip()
    }

    /// Writes entries until no commit waits.
    async fn write_all(self: Arc<Self>) {
        let _guard = WriterGuard(&self);
        loop {
            let (mut requests, replies) = self.dequeue();
            if requests.is_empty() {
                return;
            }
            let outcomes = match self.write(&mut requests).await {
                Ok(outcomes) => outcomes,
                Err(error) => requests.iter().map(|_| Err(error.clone())).collect(),
            };
            for (reply, outcome) in replies.into_iter().zip(outcomes) {
                // The caller may have stopped waiting.
                reply.send(outcome).ok();
            }
        }
    }

    /// Writes one entry, in the first slot that it wins. A lost slot is another node's progress and
    /// no failure, so the next is tried at once and without limit.
    async fn write(&self, requests: &mut [Request]) -> Result<Vec<Result<Committed>>> {
        loop {
            let Draft {
                entry,
                catalog,
                mut outcomes,
            } = self.draft(requests).await?;
            if entry.commits.is_empty() {
                return Ok(outcomes);
            }
            let bytes = Bytes::from(LOG_ENTRY.encode(&entry)?);
            match self.append(catalog.version(), entry.id, &bytes).await {
                Ok(Append::Lost) => continue,
                Ok(Append::Won) => self.publish(catalog, Some(bytes)),
                Err(error) => {
                    for outcome in &mut outcomes {
                        if outcome.is_ok() {
                            *outcome = Err(error.clone());
                        }
                    }
                }
            }
            return Ok(outcomes);
        }
    }

    /// Checks each request against the newest catalog and the requests before it, and makes an
    /// entry of those that pass.
    async fn draft(&self, requests: &mut [Request]) -> Result<Draft> {
        let latest = self.latest_for_writing().await?;
        let now = self.log_clock.now().await?;
        let mut entry = Entry {
            id: Uuid::new_v4(),
            previous: latest.entry_id(),
            time_micros: now.time_micros,
            running_micros: Some(self.log_clock.running_micros()),
            commits: Vec::new(),
        };
        let mut catalog = latest.as_ref().clone();
        catalog.advance(entry.head());
        let mut outcomes = Vec::new();
        for request in requests {
            let after = match request.applied_to(&catalog, now).await {
                Ok(after) => after,
                Err(refusal) => {
                    outcomes.push(Err(refusal));
                    continue;
                }
            };
            // After a lost slot the keys need not be checked again, unless their check leant on a
            // commit that may yet be refused.
            if entry.commits.is_empty()
                && let Some(claims) = &mut request.claims
            {
                claims.mark_checked(&latest);
            }
            entry.commits.push(request.changes.clone());
            let before = std::mem::replace(&mut catalog, after.clone());
            outcomes.push(Ok(Committed { before, after }));
        }
        Ok(Draft {
            entry,
            catalog,
            outcomes,
        })
    }

    /// Tries to take a slot for the entry `id`, and checks that the slot is still above the floor.
    async fn append(&self, version: Version, id: Uuid, bytes: &Bytes) -> Result<Append> {
        let outcome = self.fill_slot(version, id, bytes).await?;
        let mut retry = communal::BACKOFF.start();
        loop {
            match self.refresh_floor().await {
                Ok(floor) if floor < version => return Ok(outcome),
                Ok(_) => {
                    let cause = "the log was trimmed past it while this node stalled";
                    return Err(in_doubt(version, cause));
                }
                Err(_) if retry.has_attempts_left() => retry.pause().await,
                Err(cause) => return Err(in_doubt(version, cause)),
            }
        }
    }

    /// Writes to a slot until it is known to hold some entry.
    async fn fill_slot(&self, version: Version, id: Uuid, bytes: &Bytes) -> Result<Append> {
        let slot = object_path("log", version.0);
        let mut retry = communal::BACKOFF.start();
        loop {
            let Err(cause) = communal::create(&self.store, &slot, bytes.clone()).await else {
                return Ok(Append::Won);
            };
            let can_never_land = retry.retry_count() == 0 && is_folder_failure(&cause);
            // An error is not a loss. "Already exists" or "forbidden" may answer a repeat of a
            // write that landed.
            match self.read(version).await {
                Ok(Some(found)) if found.id == id => return Ok(Append::Won),
                Ok(Some(_)) => return Ok(Append::Lost),
                Ok(None) if can_never_land => return Err(cause.into()),
                _ if retry.has_attempts_left() => retry.pause().await,
                // The write may still be on its way.
                _ => return Err(in_doubt(version, cause)),
            }
        }
    }
}

fn in_doubt(version: Version, cause: impl ToString) -> Error {
    Error::CommitInDoubt {
        version,
        cause: cause.to_string(),
    }
}

impl Request {
    /// The catalog after this commit, or the reason why the commit is refused.
    async fn applied_to(&mut self, catalog: &Catalog, now: Now) -> Result<Catalog> {
        if let Some(writer) = self.writer {
            let node = catalog
                .cluster()
                .node_with_incarnation(writer)
                .ok_or(Error::Fenced)?;
            // A transaction's rows may hold `now()`. The node's other commits do not rest on its
            // clock.
            let is_transaction = self.claims.is_some();
            if is_transaction {
                now.check_clock(&node.name)?;
            }
        }
        let mut after = catalog.clone();
        for change in &self.changes {
            after.apply(change)?;
        }
        after.check_derived(&self.changes)?;
        if let Some(claims) = &mut self.claims {
            claims.check_new_rows(&after).await?;
        }
        after.end_commit(&self.changes);
        Ok(after)
    }
}
