//! Reads the log to its end, and makes sure that it is the end.
//!
//! An entry that has been lost looks like the end of the log, and writing there would fork it. So a
//! node also looks past the end, and looks back at the last entry that it knows. Should two lines
//! of entries come about even so, each entry names its predecessor, and whoever meets both lines
//! stops.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use tokio::time::Instant;

use super::{CommitLog, Entry, entry_name, missing, number_of, object_path};
use crate::catalog::Catalog;
use crate::ids::Version;
use crate::retry::Backoff;
use crate::{Error, Result, communal};

/// A listing costs more than a read. A busy node lists after this many times as long as a listing
/// takes.
const LISTING_PAUSE_FACTOR: u32 = 20;
const MAX_LISTING_PAUSE: Duration = Duration::from_secs(1);
/// How often an idle node looks back at the last entry. Until a lost one has been written again, a
/// node that starts could take its slot.
const LOOK_BACK_INTERVAL: Duration = Duration::from_secs(1);
/// How often a checkpoint is looked for. One may be replaced between listing and reading it.
const CHECKPOINT_LOADS: Backoff = Backoff::without_pauses(5);

/// How hard a probe looks for lost entries. Each does at least as well as those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
enum Search {
    #[default]
    None,
    /// Looks at the slot after the first free one.
    NextSlot,
    /// Also looks back at the entry before the free slot.
    Neighbours,
    /// Looks back at that entry, and lists every later slot.
    Listing,
}

/// What a node remembers of its probes.
#[derive(Default)]
pub(super) struct Probes {
    /// The number of the last probe that reached the end of the log.
    last_number: u64,
    /// How that probe searched.
    last_search: Search,
    looked_back_at: Option<Instant>,
    listed_at: Option<Instant>,
    /// How long the last two listings took.
    listing_times: [Duration; 2],
}

impl Probes {
    fn is_look_back_due(&self) -> bool {
        self.looked_back_at
            .is_none_or(|looked_at| looked_at.elapsed() >= LOOK_BACK_INTERVAL)
    }

    fn is_listing_due(&self) -> bool {
        // A listing that was held up must not put off the next.
        let [earlier, later] = self.listing_times;
        let usual_time = earlier.min(later);
        let pause = (usual_time * LISTING_PAUSE_FACTOR).min(MAX_LISTING_PAUSE);
        self.listed_at
            .is_none_or(|listed_at| listed_at.elapsed() >= pause)
    }
}

/// Why no further entry was applied.
enum Stop {
    FreeSlot,
    Failed(Error),
    Forked(Error),
}

/// The result of applying one or more entries.
struct Replayed {
    catalog: Catalog,
    last_entry: Bytes,
}

/// The last entry that a node has applied, as the node has it and as the store has it.
struct LookBack {
    applied: Bytes,
    stored: Result<Option<Bytes>>,
}

/// What one round of requests has found around the end of the log.
struct Round {
    /// The catalog from which the round began.
    start: Arc<Catalog>,
    /// The highest slot that was known to be filled when the round began.
    known_to_exist: Version,
    look_back: Option<LookBack>,
    replayed: Option<Replayed>,
    stop: Stop,
    /// The last entry that the round could apply.
    end: Version,
    /// A filled slot after `end`, if the search found one.
    later_slot: Result<Option<u64>>,
    /// The floor, which was read after the entries were.
    floor: Version,
}

fn forked(version: Version, cause: &str) -> Error {
    Error::damaged(
        "the commit log",
        format!("it has forked, because {} {cause}", entry_name(version)),
    )
}

impl CommitLog {
    /// A catalog with every commit that was acknowledged, on any node, before this call.
    /// Its files stay in communal storage for as long as it is held.
    pub async fn latest(&self) -> Result<Arc<Catalog>> {
        self.probe(Search::NextSlot).await
    }

    /// Like [`Self::latest`], for a node that only keeps up. It does not look past the end for lost
    /// entries.
    pub async fn follow(&self) -> Result<Arc<Catalog>> {
        self.probe(Search::None).await
    }

    /// Like [`Self::latest`], for the writer of the next entry.
    pub(super) async fn latest_for_writing(&self) -> Result<Arc<Catalog>> {
        self.probe(Search::Neighbours).await
    }

    /// Fails if this node found the log damaged or forked when it last read it.
    pub fn check_sound(&self) -> Result<()> {
        match &*self.damage.lock() {
            Some(damage) => Err(damage.clone()),
            None => Ok(()),
        }
    }

    async fn probe(&self, min_search: Search) -> Result<Arc<Catalog>> {
        let sent_before = self.probes_sent.load(Ordering::SeqCst);
        let mut probes = self.probes.lock().await;
        if let Some(fork) = self.fork.get() {
            return Err(fork.clone());
        }
        let search = if min_search > Search::None && probes.is_listing_due() {
            Search::Listing
        } else {
            min_search
        };
        // A probe sent while we waited began after we did, so it answers for us too.
        if probes.last_number <= sent_before || probes.last_search < search {
            let number = self.probes_sent.fetch_add(1, Ordering::SeqCst) + 1;
            let outcome = self.catch_up(search, &mut probes).await;
            *self.damage.lock() = match &outcome {
                Err(damage @ Error::Damaged { .. }) => Some(damage.clone()),
                _ => None,
            };
            outcome?;
            probes.last_number = number;
            probes.last_search = search;
        }
        Ok(self.cached())
    }

    /// Reads entries, or a checkpoint where they are gone, until it is sure that it has reached the
    /// end of the log.
    async fn catch_up(&self, mut search: Search, probes: &mut Probes) -> Result<()> {
        let mut checkpoint_retry = CHECKPOINT_LOADS.start();
        loop {
            let round = self.read_round(search, probes).await?;
            if round.floor > round.start.version() {
                // The log was trimmed past the start, so nothing that the round has read counts.
                if !self.load_checkpoint().await? {
                    if !checkpoint_retry.has_attempts_left() {
                        return Err(missing("checkpoint", round.floor));
                    }
                    checkpoint_retry.pause().await;
                }
                continue;
            }
            if let Some(look_back) = round.look_back
                && round.floor < round.start.version()
            {
                self.compare_copies(&round.start, round.floor, look_back)
                    .await?;
            }
            if let Some(Replayed {
                catalog,
                last_entry,
            }) = round.replayed
            {
                self.publish(catalog, Some(last_entry));
            }
            let obstacle = match round.stop {
                Stop::Forked(fork) => return Err(self.stop_for(fork)),
                Stop::Failed(damage @ Error::Damaged { .. }) => damage,
                Stop::Failed(other) => return Err(other),
                Stop::FreeSlot if round.end < round.known_to_exist => {
                    missing("log", Version(round.end.0 + 1))
                }
                Stop::FreeSlot => {
                    if round.later_slot?.is_none() {
                        return Ok(());
                    }
                    // The entries up to the later slot may have been written just now. If they
                    // were, the next round reaches it.
                    search = Search::None;
                    continue;
                }
            };
            if !self.load_checkpoint().await? {
                return Err(obstacle);
            }
        }
    }

    async fn read_round(&self, search: Search, probes: &mut Probes) -> Result<Round> {
        let (start, last_entry) = self.cached_with_entry();
        let known_to_exist = Version(self.highest_slot.load(Ordering::SeqCst));
        let looks_back = search >= Search::Neighbours || probes.is_look_back_due();
        let mut to_compare = None;
        if looks_back && last_entry.is_some() {
            probes.looked_back_at = Some(Instant::now());
            to_compare = last_entry;
        }
        let looking_back = async {
            let applied = to_compare?;
            let stored = self.read_bytes(start.version()).await;
            Some(LookBack { applied, stored })
        };
        let ((replayed, stop), look_back) = futures::join!(self.replay(&start), looking_back);

        let end = match &replayed {
            Some(replayed) => replayed.catalog.version(),
            None => start.version(),
        };
        let (floor, later_slot) =
            futures::join!(self.refresh_floor(), self.look_past(end, search, probes));
        if let Ok(Some(slot)) = later_slot {
            self.highest_slot.fetch_max(slot, Ordering::SeqCst);
        }
        Ok(Round {
            start,
            known_to_exist,
            look_back,
            replayed,
            stop,
            end,
            later_slot,
            floor: floor?,
        })
    }

    /// Applies the entries after a catalog, if there are any, until something stops it.
    async fn replay(&self, start: &Catalog) -> (Option<Replayed>, Stop) {
        let mut replayed: Option<Replayed> = None;
        loop {
            let current = replayed
                .as_ref()
                .map_or(start, |replayed| &replayed.catalog);
            let version = Version(current.version().0 + 1);
            let bytes = match self.read_bytes(version).await {
                Ok(Some(bytes)) => bytes,
                Ok(None) => return (replayed, Stop::FreeSlot),
                Err(error) => return (replayed, Stop::Failed(error)),
            };
            let entry = match Entry::decode(&bytes, version) {
                Ok(entry) => entry,
                Err(error) => return (replayed, Stop::Failed(error)),
            };
            if !entry.follows(current) {
                let fork = forked(version, "does not follow the one before it");
                return (None, Stop::Forked(fork));
            }
            let mut catalog = match replayed {
                Some(replayed) => replayed.catalog,
                None => start.clone(),
            };
            if let Err(cause) = entry.apply_to(&mut catalog) {
                let damage = Error::damaged(entry_name(version), cause);
                return (None, Stop::Failed(damage));
            }
            replayed = Some(Replayed {
                catalog,
                last_entry: bytes,
            });
        }
    }

    /// The number of an entry after `end`, if the search finds one.
    async fn look_past(
        &self,
        end: Version,
        search: Search,
        probes: &mut Probes,
    ) -> Result<Option<u64>> {
        match search {
            Search::None => Ok(None),
            Search::NextSlot | Search::Neighbours => {
                match self.store.head(&object_path("log", end.0 + 2)).await {
                    Ok(_) => Ok(Some(end.0 + 2)),
                    Err(object_store::Error::NotFound { .. }) => Ok(None),
                    Err(other) => Err(other.into()),
                }
            }
            Search::Listing => {
                let started = Instant::now();
                let listing = self
                    .store
                    .list_with_offset(Some(&"log".into()), &object_path("log", end.0));
                let later: Vec<_> = listing.try_collect().await?;
                probes.listed_at = Some(started);
                let [_, previous] = probes.listing_times;
                probes.listing_times = [previous, started.elapsed()];
                Ok(later.iter().filter_map(number_of).max())
            }
        }
    }

    /// Mends the catalog's last entry if the store has lost or damaged it, and stops if it has
    /// another in its place.
    async fn compare_copies(
        &self,
        catalog: &Catalog,
        floor: Version,
        look_back: LookBack,
    ) -> Result<()> {
        let version = catalog.version();
        let LookBack { applied, stored } = look_back;
        match stored? {
            Some(stored) if stored == applied => Ok(()),
            Some(stored) if Entry::decode(&stored, version).is_ok() => {
                Err(self.stop_for(forked(version, "is not the one that this node has applied")))
            }
            Some(_) => {
                tracing::error!(
                    "{} is damaged, so a checkpoint takes its place",
                    entry_name(version)
                );
                self.write_checkpoint(catalog).await?;
                // The entry needs no further look back.
                let mut known = self.known.lock();
                if known.last_entry == Some(applied) {
                    known.last_entry = None;
                }
                Ok(())
            }
            None => self.write_again(version, floor, applied).await,
        }
    }

    /// Writes a lost entry again. Left free, its slot would be taken by whoever has not seen the
    /// entry, and the loss would not show.
    async fn write_again(&self, version: Version, floor: Version, applied: Bytes) -> Result<()> {
        tracing::error!(
            "{} has been lost, and is written again",
            entry_name(version)
        );
        communal::upload(&self.store, &object_path("log", version.0), applied.clone()).await?;
        if self.read_bytes(version).await?.as_ref() != Some(&applied) {
            return Err(self.stop_for(forked(version, "is not the one that this node has applied")));
        }
        let before = Version(version.0 - 1);
        if before > floor {
            let expected = Entry::decode(&applied, version)?.previous;
            let found = self.read(before).await?;
            if found.is_none_or(|found| expected.is_some_and(|id| id != found.id)) {
                return Err(self.stop_for(forked(version, "no longer has its predecessor")));
            }
        }
        Ok(())
    }

    /// Stops this node for good. What it has acknowledged may not be in the log, so it must not go
    /// on, even from a later checkpoint.
    fn stop_for(&self, fork: Error) -> Error {
        self.fork.get_or_init(|| fork).clone()
    }
}
