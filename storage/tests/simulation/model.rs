//! What must be true, given what each client did and was told.
//!
//! A reading's ledger says which transactions it sees. Its accounts must be just what those leave.

use std::collections::{BTreeMap, BTreeSet};

use covey_storage::ids::Epoch;
use itertools::Itertools;

/// How often each kind of thing happened.
pub(crate) type Summary = BTreeMap<&'static str, usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Account {
    pub(crate) key: i64,
    pub(crate) version: i64,
}

/// An insert, an update or a delete of one account.
pub(crate) struct AccountChange {
    pub(crate) removed: Option<Account>,
    pub(crate) added: Option<Account>,
}

/// What a transaction's client was told.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Fate {
    #[default]
    Abandoned,
    Conflicted,
    InDoubt,
    Acknowledged(Epoch),
}

#[derive(Default)]
pub(crate) struct Transaction {
    pub(crate) fate: Fate,
    /// The epoch of the transaction's snapshot, if it is serializable.
    pub(crate) read_in: Option<Epoch>,
    removed: Vec<Account>,
    added: Vec<Account>,
}

impl Transaction {
    pub(crate) fn record(&mut self, change: AccountChange) {
        if let Some(account) = change.removed {
            self.removed.push(account);
        }
        if let Some(account) = change.added {
            self.added.push(account);
        }
    }
}

pub(crate) struct Reading {
    pub(crate) epoch: Epoch,
    pub(crate) ledger: Vec<usize>,
    pub(crate) accounts: Vec<Account>,
}

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) transactions: Vec<Transaction>,
    pub(crate) readings: Vec<Reading>,
    last_version: i64,
    summary: Summary,
}

impl Model {
    pub(crate) fn begin(&mut self) -> usize {
        self.transactions.push(Transaction::default());
        self.transactions.len() - 1
    }

    pub(crate) fn new_version(&mut self) -> i64 {
        self.last_version += 1;
        self.last_version
    }

    pub(crate) fn count(&mut self, what: &'static str) {
        *self.summary.entry(what).or_default() += 1;
    }

    fn acknowledged(&self) -> impl Iterator<Item = (Epoch, &Transaction)> {
        self.transactions
            .iter()
            .filter_map(|transaction| match transaction.fate {
                Fate::Acknowledged(epoch) => Some((epoch, transaction)),
                _ => None,
            })
    }

    pub(crate) fn last_acknowledged(&self) -> Epoch {
        self.acknowledged()
            .map(|(epoch, _)| epoch)
            .max()
            .unwrap_or_default()
    }

    /// Checks every reading, and returns how often each kind of thing happened.
    pub(crate) fn check(&self) -> Summary {
        let readings = self
            .readings
            .iter()
            .sorted_by_key(|reading| reading.epoch)
            .collect_vec();
        for reading in &readings {
            self.check_ledger(reading);
            self.check_accounts(reading);
        }
        for (earlier, later) in readings.iter().tuple_windows() {
            for number in &earlier.ledger {
                assert!(
                    later.ledger.contains(number),
                    "a commit that was seen has vanished"
                );
            }
        }
        self.check_serializable_transactions();
        self.summarize(readings.last().unwrap())
    }

    fn check_serializable_transactions(&self) {
        for (epoch, transaction) in self.acknowledged() {
            let Some(read_in) = transaction.read_in else {
                continue;
            };
            for (other_epoch, other) in self.acknowledged() {
                if read_in < other_epoch && other_epoch < epoch {
                    assert!(
                        other.removed.is_empty() && other.added.is_empty(),
                        "a serializable transaction read stale rows"
                    );
                }
            }
        }
    }

    fn summarize(&self, last: &Reading) -> Summary {
        let mut summary = self.summary.clone();
        summary.insert("readings", self.readings.len());
        for (number, transaction) in self.transactions.iter().enumerate() {
            let event = match transaction.fate {
                Fate::Abandoned => continue,
                Fate::Acknowledged(_) => "acknowledged",
                Fate::Conflicted => "conflicts",
                Fate::InDoubt if last.ledger.contains(&number) => "in doubt, landed",
                Fate::InDoubt => "in doubt, lost",
            };
            *summary.entry(event).or_default() += 1;
        }
        summary
    }

    /// Asserts that a reading sees just the transactions that it should, given what their clients
    /// were told.
    fn check_ledger(&self, reading: &Reading) {
        let Reading { epoch, ledger, .. } = reading;
        assert!(ledger.iter().all_unique(), "a transaction landed twice");
        // Epoch 0 is the database's creation.
        assert_eq!(ledger.len() as u64, epoch.0, "each commit closes one epoch");
        for (number, transaction) in self.transactions.iter().enumerate() {
            let has_landed = ledger.contains(&number);
            match transaction.fate {
                Fate::Acknowledged(closed) => assert_eq!(
                    has_landed,
                    closed <= *epoch,
                    "transaction {number} of epoch {closed}, in epoch {epoch}"
                ),
                Fate::Abandoned | Fate::Conflicted => {
                    assert!(!has_landed, "transaction {number} was refused, and landed")
                }
                Fate::InDoubt => {}
            }
        }
    }

    /// Asserts that a reading's accounts are just what the transactions in its ledger leave.
    fn check_accounts(&self, reading: &Reading) {
        let mut expected = BTreeSet::<Account>::new();
        for &number in &reading.ledger {
            expected.extend(&self.transactions[number].added);
        }
        for &number in &reading.ledger {
            for removed in &self.transactions[number].removed {
                let was_there = expected.remove(removed);
                assert!(was_there, "an update was lost");
            }
        }
        let found = reading.accounts.iter().copied().sorted().collect_vec();
        let expected: Vec<Account> = expected.into_iter().collect();
        assert_eq!(found, expected, "the accounts in epoch {}", reading.epoch);
        assert!(
            found.iter().map(|account| account.key).all_unique(),
            "a key is there twice"
        );
    }
}
