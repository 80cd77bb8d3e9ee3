//! What sessions do. Each transaction changes some accounts, and enters its own number in the
//! ledger.

use covey_storage::catalog::{Catalog, Change, Cluster};
use covey_storage::ids::{Epoch, ObjectId};
use covey_storage::retry::Backoff;
use covey_storage::transaction::Transaction;
use covey_storage::{Error, Result, Storage};
use itertools::Itertools;

use crate::design;
use crate::model::{Account, AccountChange, Fate, Reading};
use crate::process::Host;
use crate::rows::{self, ACCOUNTS, LEDGER, Row};
use crate::world::World;

pub(crate) const MAX_SHARDS: u64 = 3;
const KEY_COUNT: u64 = 16;
/// How far from the true time an epoch may be dated.
const DATING_ERROR_MICROS: i64 = 3_000_000;

pub(crate) async fn run(host: &Host) {
    let world = &host.world;
    loop {
        world.pause(4000).await;
        let outcome = match world.below(100) {
            0 => reshard(host).await,
            1..4 => design::alter(host).await,
            4..6 => truncate(host).await,
            6 => design::refresh(host).await,
            7..12 if design::needs_refresh(&host.storage.log.cached()) => {
                design::refresh(host).await
            }
            7..35 => read_slowly(world, &host.storage).await,
            _ => write(host).await,
        };
        world.expect_only_faults(outcome);
    }
}

async fn reshard(host: &Host) -> Result<()> {
    let shard_count = 1 + host.world.below(MAX_SHARDS) as u32;
    let reshard = |cluster: &mut Cluster| {
        cluster.reshard(shard_count);
        Ok(())
    };
    host.storage.change_cluster(reshard).await?;
    host.world.model.lock().count("reshards");
    Ok(())
}

fn sorted(rows: &[Row]) -> Vec<(Account, u64)> {
    rows.iter()
        .map(|row| (account(row), row.id))
        .sorted()
        .collect()
}

fn account(row: &Row) -> Account {
    Account {
        key: row.key,
        version: row.value,
    }
}

/// Reads both tables as of an epoch, for the model to check. `acknowledged` is the last epoch that
/// had been acknowledged when the catalog was asked for.
pub(crate) async fn read(
    world: &World,
    storage: &Storage,
    catalog: &Catalog,
    epoch: Epoch,
    acknowledged: Epoch,
) -> Result<()> {
    assert!(
        catalog.history().last_closed() >= acknowledged,
        "a snapshot lacks an acknowledged commit"
    );
    let table = catalog.table(ACCOUNTS).unwrap();
    let accounts = rows::scan(storage, table, epoch).await?;
    for (_, projection) in catalog.readable(table, epoch) {
        let copies = rows::scan(storage, projection, epoch).await?;
        assert_eq!(
            sorted(&copies),
            sorted(&accounts),
            "the projection and its table, in epoch {epoch}"
        );
        world.model.lock().count("readings of a projection");
    }
    let ledger = rows::scan(storage, catalog.table(LEDGER).unwrap(), epoch).await?;
    world.model.lock().readings.push(Reading {
        epoch: epoch.min(catalog.history().last_closed()),
        ledger: ledger.iter().map(|row| row.key as usize).collect(),
        accounts: accounts.iter().map(account).collect(),
    });
    Ok(())
}

pub(crate) async fn read_everything(world: &World, storage: &Storage) -> Result<()> {
    let acknowledged = world.model.lock().last_acknowledged();
    let catalog = storage.log.latest().await?;
    read(world, storage, &catalog, Epoch::LAST, acknowledged).await
}

/// Holds a snapshot while others move on, and reads it or its past.
async fn read_slowly(world: &World, storage: &Storage) -> Result<()> {
    let acknowledged = world.model.lock().last_acknowledged();
    let catalog = storage.log.latest().await?;
    let max_pause_millis = if world.chance(0.2) { 40_000 } else { 100 };
    world.pause(max_pause_millis).await;
    let truncated_in = catalog.table(ACCOUNTS).unwrap().truncated_in();
    let oldest = catalog.history().ahm().max(truncated_in).0;
    let current = catalog.history().current_epoch().0;
    let epoch = if world.chance(0.5) {
        Epoch(oldest + world.below(current - oldest))
    } else {
        Epoch::LAST
    };
    read(world, storage, &catalog, epoch, acknowledged).await
}

/// A transaction that the model knows of.
pub(crate) struct Attempt<'a> {
    host: &'a Host,
    number: usize,
    pub(crate) transaction: Transaction,
}

impl<'a> Attempt<'a> {
    pub(crate) async fn begin(host: &'a Host) -> Result<Self> {
        let transaction = Transaction::new(host.storage.clone(), host.storage.log.latest().await?);
        let number = host.world.model.lock().begin();
        let mut attempt = Self {
            host,
            number,
            transaction,
        };
        attempt.add(LEDGER, number as i64, 0).await?;
        Ok(attempt)
    }

    async fn add(&mut self, table: ObjectId, key: i64, value: i64) -> Result<()> {
        let Host { world, storage, .. } = self.host;
        let row = Row {
            key,
            value,
            ..Row::default()
        };
        let loaded = rows::write(world, storage, &self.transaction, table, &[row]).await?;
        let definition = &self.transaction.view().table(table).unwrap().definition;
        let keys = Vec::from_iter(definition.unique_keys().map(|(_, key)| key.clone()));
        self.transaction.load(table, loaded, &keys).await
    }

    fn record(&self, change: AccountChange) {
        self.host.world.model.lock().transactions[self.number].record(change);
    }

    fn set_fate(&self, fate: Fate) {
        self.host.world.model.lock().transactions[self.number].fate = fate;
    }

    /// Inserts, updates or deletes one account.
    async fn change_account(&mut self) -> Result<AccountChange> {
        let Host { world, storage, .. } = self.host;
        let key = world.below(KEY_COUNT) as i64;
        let accounts = rows::scan_newest(storage, self.transaction.view(), ACCOUNTS).await?;
        let old = accounts.into_iter().find(|row| row.key == key);
        if let Some(old) = old {
            self.transaction.stage(Change::Delete {
                table: ACCOUNTS,
                rows: rows::by_container(&[old]),
            })?;
        }
        let mut added = None;
        if old.is_none() || world.chance(0.6) {
            let version = world.model.lock().new_version();
            self.add(ACCOUNTS, key, version).await?;
            added = Some(Account { key, version });
        }
        Ok(AccountChange {
            removed: old.as_ref().map(account),
            added,
        })
    }

    /// Commits, and returns the epoch that the commit closed.
    pub(crate) async fn commit(mut self) -> Result<Epoch> {
        let Host { world, storage, .. } = self.host;
        let underived = self.transaction.savepoint();
        let writes_accounts = self.transaction.written().contains_key(&ACCOUNTS);
        let mut retry = Backoff::CONFLICT.start();
        loop {
            design::maintain(world, storage, &mut self.transaction).await?;
            match self.commit_once().await {
                Err(Error::Underived) if writes_accounts && retry.has_attempts_left() => {
                    retry.pause().await
                }
                outcome => return outcome,
            }
            world.model.lock().count("changes derived again");
            self.transaction.roll_back_to(underived.clone())?;
            self.advance().await?;
        }
    }

    /// Moves the transaction on to the newest snapshot.
    async fn advance(&mut self) -> Result<()> {
        let snapshot = self.host.storage.log.latest().await?;
        self.transaction.advance(snapshot).await
    }

    async fn commit_once(&mut self) -> Result<Epoch> {
        let world = &self.host.world;
        // The process may crash before it learns the outcome.
        self.set_fate(Fate::InDoubt);
        let sent_micros = world.true_micros();
        let outcome = self.transaction.commit().await.map(Option::unwrap);
        self.set_fate(match &outcome {
            Ok(after) => Fate::Acknowledged(after.history().last_closed()),
            Err(Error::CommitInDoubt { .. }) => Fate::InDoubt,
            Err(Error::Conflict(_) | Error::KeyTaken { .. }) => Fate::Conflicted,
            Err(_) => Fate::Abandoned,
        });
        if let Err(refusal @ Error::Refused(_)) = &outcome {
            assert!(self.host.clock.has_been_far_off(), "{refusal}");
            world.model.lock().count("refusals for a clock");
        }
        let after = outcome?;
        // A stall blurs a node's reading of the store's clock.
        if !world.may_stall {
            self.check_dating(&after, sent_micros);
        }
        Ok(after.history().last_closed())
    }

    /// Asserts that a commit which has just been acknowledged was dated by the true time.
    fn check_dating(&self, after: &Catalog, sent_micros: i64) {
        assert!(
            !self.host.clock.has_always_been_far_off(),
            "a clock that is far off has committed"
        );
        let epoch = after.history().last_closed();
        let dated_micros = after.history().close_time(epoch).unwrap();
        let earliest = sent_micros - DATING_ERROR_MICROS;
        let latest = self.host.world.true_micros() + DATING_ERROR_MICROS;
        assert!(
            (earliest..latest).contains(&dated_micros),
            "epoch {epoch} is misdated"
        );
    }
}

async fn write(host: &Host) -> Result<()> {
    let world = &host.world;
    let mut attempt = Attempt::begin(host).await?;
    let is_serializable = world.chance(0.2);
    if is_serializable {
        attempt.transaction.depend_on(ACCOUNTS);
        let read_in = attempt.transaction.view().history().last_closed();
        world.model.lock().transactions[attempt.number].read_in = Some(read_in);
    }
    for _ in 0..=world.below(3) {
        let savepoint = attempt.transaction.savepoint();
        let change = attempt.change_account().await?;
        if world.chance(0.15) {
            attempt.transaction.roll_back_to(savepoint)?;
        } else {
            attempt.record(change);
        }
        let max_pause_millis = if world.chance(0.05) { 30_000 } else { 500 };
        world.pause(max_pause_millis).await;
        if !is_serializable && world.chance(0.5) {
            attempt.advance().await?;
        }
    }
    attempt.commit().await?;
    Ok(())
}

/// Truncates the accounts. It keeps other writers out, so that the model knows which accounts go.
async fn truncate(host: &Host) -> Result<()> {
    let mut attempt = Attempt::begin(host).await?;
    attempt.transaction.exclude_writers(ACCOUNTS)?;
    for row in rows::scan_newest(&host.storage, attempt.transaction.view(), ACCOUNTS).await? {
        attempt.record(AccountChange {
            removed: Some(account(&row)),
            added: None,
        });
    }
    attempt.transaction.stage(Change::Truncate(ACCOUNTS))?;
    if host.world.chance(0.5) {
        let change = attempt.change_account().await?;
        attempt.record(change);
    }
    attempt.commit().await?;
    host.world.model.lock().count("truncations");
    Ok(())
}
