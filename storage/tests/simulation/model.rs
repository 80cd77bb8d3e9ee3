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
    /// If it is serializable, the epoch of its snapshot.
    pub(crate) read_in: Option<Epoch>,
    removed: Vec<Account>,
    added: Vec<Account>,
}

impl Transaction {
    pub(crate) fn change(&mut self, removed: Option<Account>, added: Option<Account>) {
        self.removed.extend(removed);
        self.added.extend(added);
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

    pub(crate) fn check(&self) -> Summary {
        let readings = self
            .readings
            .iter()
            .sorted_by_key(|reading| reading.epoch)
            .collect_vec();
        readings
            .iter()
            .for_each(|reading| self.check_reading(reading));
        for (earlier, later) in readings.iter().tuple_windows() {
            assert!(
                earlier
                    .ledger
                    .iter()
                    .all(|number| later.ledger.contains(number)),
                "a commit that was seen has vanished"
            );
        }
        for (epoch, read_in) in self
            .acknowledged()
            .filter_map(|(epoch, transaction)| Some((epoch, transaction.read_in?)))
        {
            let mut between = self
                .acknowledged()
                .filter(|&(other, _)| read_in < other && other < epoch);
            assert!(
                between.all(|(_, other)| other.removed.is_empty() && other.added.is_empty()),
                "a serializable transaction read stale rows"
            );
        }

        let last = readings.last().unwrap();
        let count = |fate, has_landed| {
            self.transactions
                .iter()
                .enumerate()
                .filter(|(number, own)| {
                    own.fate == fate && last.ledger.contains(number) == has_landed
                })
                .count()
        };
        let counts = [
            ("acknowledged", self.acknowledged().count()),
            ("conflicts", count(Fate::Conflicted, false)),
            ("in doubt, landed", count(Fate::InDoubt, true)),
            ("in doubt, lost", count(Fate::InDoubt, false)),
            ("readings", readings.len()),
        ];
        self.summary.clone().into_iter().chain(counts).collect()
    }

    fn check_reading(
        &self,
        Reading {
            epoch,
            ledger,
            accounts,
        }: &Reading,
    ) {
        assert!(ledger.iter().all_unique(), "a transaction landed twice");
        // Epoch 0 is the database's creation.
        assert_eq!(ledger.len() as u64, epoch.0, "each commit closes one epoch");
        for (number, transaction) in self.transactions.iter().enumerate() {
            match transaction.fate {
                Fate::Acknowledged(own) => assert_eq!(
                    ledger.contains(&number),
                    own <= *epoch,
                    "transaction {number} of epoch {own}, in epoch {epoch}"
                ),
                Fate::Abandoned | Fate::Conflicted => {
                    assert!(
                        !ledger.contains(&number),
                        "transaction {number} was refused, and landed"
                    )
                }
                Fate::InDoubt => {}
            }
        }
        let seen = || ledger.iter().map(|&number| &self.transactions[number]);
        let mut expected: BTreeSet<_> = seen().flat_map(|transaction| &transaction.added).collect();
        assert!(
            seen()
                .flat_map(|transaction| &transaction.removed)
                .all(|removed| expected.remove(removed)),
            "an update was lost"
        );
        assert_eq!(
            accounts.iter().sorted().collect_vec(),
            Vec::from_iter(expected),
            "the accounts in epoch {epoch}"
        );
        assert!(
            accounts.iter().map(|account| account.key).all_unique(),
            "a key is there twice"
        );
    }
}
