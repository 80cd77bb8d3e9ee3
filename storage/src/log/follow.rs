//! Reads the log to its end, and makes sure that it is the end.
//!
//! An entry that has been lost looks like the end of the log, and writing there would fork it. So a node also looks
//! past the end, and looks back at the last entry that it knows. Should two lines of entries come about even so, each
//! entry names its predecessor, and whoever meets both lines stops.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use tokio::time::Instant;

use super::{CommitLog, Entry, entry_name, missing, number_of, path};
use crate::catalog::Catalog;
use crate::ids::Version;
use crate::{Error, Result, communal};

/// A listing costs more than a read. A busy node lists after this many times as long as a listing takes.
const LISTING_PAUSE_FACTOR: u32 = 20;
const LONGEST_LISTING_PAUSE: Duration = Duration::from_secs(1);
/// Until a lost last entry has been written again, a node that starts could take its slot.
const LOOK_BACK_INTERVAL: Duration = Duration::from_secs(1);
/// A checkpoint may be replaced between listing and reading it.
const LOAD_ATTEMPTS: usize = 5;

/// How hard a probe looks for lost entries. Each does at least as well as those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
enum Search {
    #[default]
    None,
    /// At the slot after the first free one.
    NextSlot,
    /// Also at the entry before the free slot.
    Neighbours,
    /// At that entry, and at every later slot.
    Listing,
}

/// What a node remembers of its probes.
#[derive(Default)]
pub(super) struct Probes {
    /// The number of the last that reached the end of the log, and how it searched.
    last: (u64, Search),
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
        // One that was held up must not put off the next.
        let usual_time = self.listing_times[0].min(self.listing_times[1]);
        let pause = (usual_time * LISTING_PAUSE_FACTOR).min(LONGEST_LISTING_PAUSE);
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

    /// Like [`Self::latest`], for a node that only keeps up. It does not look past the end for lost entries.
    pub async fn follow(&self) -> Result<Arc<Catalog>> {
        self.probe(Search::None).await
    }

    /// Like [`Self::latest`], for the writer of the next entry.
    pub(super) async fn latest_for_writing(&self) -> Result<Arc<Catalog>> {
        self.probe(Search::Neighbours).await
    }

    /// Fails if this node found the log damaged or forked when it last read it.
    pub fn check_sound(&self) -> Result<()> {
        self.damage.lock().clone().map_or(Ok(()), Err)
    }

    async fn probe(&self, least: Search) -> Result<Arc<Catalog>> {
        let sent_before = self.probes_sent.load(Ordering::SeqCst);
        let mut probes = self.probes.lock().await;
        if let Some(fork) = self.fork.get() {
            return Err(fork.clone());
        }
        let search = if least > Search::None && probes.is_listing_due() {
            Search::Listing
        } else {
            least
        };
        // A probe sent while we waited began after we did, so it answers for us too.
        let (last_number, last_search) = probes.last;
        if last_number <= sent_before || last_search < search {
            let number = self.probes_sent.fetch_add(1, Ordering::SeqCst) + 1;
            let outcome = self.catch_up(search, &mut probes).await;
            *self.damage.lock() = outcome
                .clone()
                .err()
                .filter(|error| matches!(error, Error::Damaged { .. }));
            outcome?;
            probes.last = (number, search);
        }
        Ok(self.cached())
    }

    async fn catch_up(&self, mut search: Search, probes: &mut Probes) -> Result<()> {
        let mut failed_loads = 0;
        loop {
            let (start, own_copy) = self.cached_with_entry();
            let own_copy =
                own_copy.filter(|_| search >= Search::Neighbours || probes.is_look_back_due());
            if own_copy.is_some() {
                probes.looked_back_at = Some(Instant::now());
            }
            let known_to_exist = Version(self.highest_slot.load(Ordering::SeqCst));
            let look_back = async {
                match own_copy {
                    Some(_) => self.read_bytes(start.version()).await,
                    None => Ok(None),
                }
            };
            let ((advanced, stop), stored_copy) =
                futures::join!(self.read_after(&start), look_back);
            let end = advanced
                .as_ref()
                .map_or(start.version(), |(catalog, _)| catalog.version());
            let (floor, later) =
                futures::join!(self.refresh_floor(), self.look_past(end, search, probes));
            if let Ok(Some(slot)) = later {
                self.highest_slot.fetch_max(slot, Ordering::SeqCst);
            }

            let floor = floor?;
            if floor > start.version() {
                failed_loads += usize::from(!self.load_checkpoint().await?);
                if failed_loads == LOAD_ATTEMPTS {
                    return Err(missing("checkpoint", floor));
                }
                continue;
            }
            if let Some(own_copy) = own_copy.filter(|_| floor < start.version()) {
                self.compare_copies(&start, floor, own_copy, stored_copy?)
                    .await?;
            }
            if let Some((catalog, entry)) = advanced {
                self.publish(catalog, Some(entry));
            }
            let obstacle = match stop {
                Stop::Forked(fork) => return Err(self.stop_for(fork)),
                Stop::Failed(damage @ Error::Damaged { .. }) => damage,
                Stop::Failed(other) => return Err(other),
                Stop::FreeSlot if end < known_to_exist => missing("log", Version(end.0 + 1)),
                Stop::FreeSlot => {
                    if later?.is_none() {
                        return Ok(());
                    }
                    // The entries up to it may have been written just now. If so, the next turn reaches it.
                    search = Search::None;
                    continue;
                }
            };
            if !self.load_checkpoint().await? {
                return Err(obstacle);
            }
        }
    }

    /// Applies the entries after a catalog. If there are any, gives the result and the last of them.
    async fn read_after(&self, start: &Catalog) -> (Option<(Catalog, Bytes)>, Stop) {
        let mut advanced: Option<(Catalog, Bytes)> = None;
        loop {
            let catalog = advanced.as_ref().map_or(start, |(catalog, _)| catalog);
            let version = Version(catalog.version().0 + 1);
            let bytes = match self.read_bytes(version).await {
                Ok(Some(bytes)) => bytes,
                Ok(None) => return (advanced, Stop::FreeSlot),
                Err(error) => return (advanced, Stop::Failed(error)),
            };
            let entry = match Entry::decode(&bytes, version) {
                Ok(entry) if entry.follows(catalog) => entry,
                Ok(_) => {
                    return (
                        None,
                        Stop::Forked(forked(version, "does not follow the one before it")),
                    );
                }
                Err(error) => return (advanced, Stop::Failed(error)),
            };
            let mut catalog = advanced.map_or_else(|| start.clone(), |(catalog, _)| catalog);
            if let Err(cause) = entry.apply_to(&mut catalog) {
                return (
                    None,
                    Stop::Failed(Error::damaged(entry_name(version), cause)),
                );
            }
            advanced = Some((catalog, bytes));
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
                match self.store.head(&path("log", end.0 + 2)).await {
                    Ok(_) => Ok(Some(end.0 + 2)),
                    Err(object_store::Error::NotFound { .. }) => Ok(None),
                    Err(other) => Err(other.into()),
                }
            }
            Search::Listing => {
                let started = Instant::now();
                let listing = self
                    .store
                    .list_with_offset(Some(&"log".into()), &path("log", end.0));
                let later: Vec<_> = listing.try_collect().await?;
                probes.listed_at = Some(started);
                probes.listing_times = [probes.listing_times[1], started.elapsed()];
                Ok(later.iter().filter_map(number_of).max())
            }
        }
    }

    /// Mends the catalog's last entry if the store has lost or damaged it, and stops if it has another in its place.
    async fn compare_copies(
        &self,
        catalog: &Catalog,
        floor: Version,
        own: Bytes,
        stored: Option<Bytes>,
    ) -> Result<()> {
        let version = catalog.version();
        match stored {
            Some(stored) if stored == own => Ok(()),
            Some(stored) if Entry::decode(&stored, version).is_ok() => {
                Err(self.stop_for(forked(version, "is not the one that this node has applied")))
            }
            Some(_) => {
                tracing::error!(
                    "{} is damaged, so a checkpoint takes its place",
                    entry_name(version)
                );
                self.write_checkpoint(catalog).await?;
                self.known.lock().last_entry.take_if(|last| *last == own);
                Ok(())
            }
            None => self.write_again(version, floor, own).await,
        }
    }

    /// Left free, the slot would be taken by whoever has not seen its entry, and the loss would not show.
    async fn write_again(&self, version: Version, floor: Version, own: Bytes) -> Result<()> {
        tracing::error!(
            "{} has been lost, and is written again",
            entry_name(version)
        );
        communal::upload(&self.store, &path("log", version.0), own.clone()).await?;
        if self.read_bytes(version).await?.as_ref() != Some(&own) {
            return Err(self.stop_for(forked(version, "is not the one that this node has applied")));
        }
        let before = Version(version.0 - 1);
        if before > floor {
            let expected = Entry::decode(&own, version)?.previous;
            let found = self.read(before).await?;
            if found.is_none_or(|found| expected.is_some_and(|id| id != found.id)) {
                return Err(self.stop_for(forked(version, "no longer has its predecessor")));
            }
        }
        Ok(())
    }

    /// What this node has acknowledged may not be in the log, so it must not go on, even from a later checkpoint.
    fn stop_for(&self, fork: Error) -> Error {
        self.fork.get_or_init(|| fork).clone()
    }
}
