//! Enforces unique keys, with no index and no lock.
//!
//! A transaction keeps a fingerprint of each key that it adds. Each statement looks for its keys
//! among the rows that it sees. The commit looks for all of them among the rows that others have
//! added since. Bounds spare most of the reading.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use arrow::array::ArrayRef;

use crate::catalog::{Catalog, Column, StoredContainer, Table, UniqueKey};
use crate::container::{ContainerReader, Containers, Part};
use crate::ids::{ColumnId, Epoch, ObjectId, StorageId};
use crate::values::{Bounds, Predicate, key_fingerprints};
use crate::{Error, Result};

/// The keys that a transaction has added under one constraint. It may have deleted some of them
/// again.
#[derive(Clone)]
struct Claim {
    fingerprints: Arc<Vec<u128>>,
    is_sorted: bool,
    /// The bounds of each column of the key.
    bounds: Vec<Bounds>,
    /// The epoch before which every added row has been checked against the claim.
    checked_before: Epoch,
}

/// All the keys that one transaction has added.
#[derive(Clone)]
pub(crate) struct Claims {
    containers: Arc<Containers>,
    by_key: BTreeMap<(ObjectId, UniqueKey), Claim>,
}

/// Reads one key of one table.
struct Search<'a> {
    containers: &'a Arc<Containers>,
    table: &'a Table,
    key: &'a UniqueKey,
    constraint: &'a String,
    columns: Vec<Column>,
}

impl Claims {
    pub(crate) fn new(containers: Arc<Containers>) -> Self {
        Self {
            containers,
            by_key: BTreeMap::new(),
        }
    }

    /// Whether any constraint has more than one key claimed, so that the check at commit may take a
    /// while.
    pub(crate) fn are_many(&self) -> bool {
        self.by_key
            .values()
            .any(|claim| claim.fingerprints.len() > 1)
    }

    pub(crate) fn keys_of(&self, table: ObjectId) -> impl Iterator<Item = &UniqueKey> {
        self.by_key
            .keys()
            .filter(move |(claimed_table, _)| *claimed_table == table)
            .map(|(_, key)| key)
    }

    /// Claims the keys of these containers, unless one of them is in the table twice.
    pub(crate) async fn add(
        &mut self,
        view: &Catalog,
        table: ObjectId,
        key: &UniqueKey,
        added: &BTreeSet<StorageId>,
    ) -> Result<()> {
        let Some(search) = Search::new(&self.containers, view, table, key) else {
            return Ok(());
        };
        let containers: Vec<_> = added
            .iter()
            .filter_map(|&id| search.table.container(id))
            .collect();
        let fingerprints = search.fingerprints_in(&containers).await?;
        let added_count = fingerprints.len();
        let mut claim = Claim {
            fingerprints: Arc::new(fingerprints),
            is_sorted: false,
            bounds: key
                .columns
                .iter()
                .map(|&column| bounds_in(&containers, column))
                .collect(),
            checked_before: view.history().current_epoch(),
        };
        claim.sort_and_dedup();

        let repeats_itself = claim.fingerprints.len() < added_count;
        let is_older = |stored: &StoredContainer| !added.contains(&stored.container.id);
        if repeats_itself || search.finds(&claim, is_older).await? {
            search.check_no_duplicate(&claim).await?;
        }
        match self.by_key.entry((table, key.clone())) {
            Entry::Occupied(earlier) => earlier.into_mut().absorb(claim),
            Entry::Vacant(vacant) => {
                vacant.insert(claim);
            }
        }
        Ok(())
    }

    /// Checks the claims against all rows that others have added since the last check. `view` has
    /// the transaction's changes in its open epoch.
    pub(crate) async fn check_new_rows(&mut self, view: &Catalog) -> Result<()> {
        self.check_since(view, Epoch::default()).await
    }

    /// Like [`Self::check_new_rows`], but only for rows of the epoch `since` or later.
    pub(crate) async fn check_since(&mut self, view: &Catalog, since: Epoch) -> Result<()> {
        let open = view.history().current_epoch();
        for ((table, key), claim) in &mut self.by_key {
            let Some(search) = Search::new(&self.containers, view, *table, key) else {
                continue;
            };
            let since = since.max(claim.checked_before);
            if !search.table.has_changed(since, open) {
                continue;
            }
            claim.sort_and_dedup();
            let is_new = |stored: &StoredContainer| (since..open).contains(&stored.last_epoch());
            if search.finds(claim, is_new).await? {
                search.check_no_duplicate(claim).await?;
            }
        }
        Ok(())
    }

    /// Records that a view's closed epochs need not be looked at again. They must all be in the
    /// log.
    pub(crate) fn mark_checked(&mut self, view: &Catalog) {
        for claim in self.by_key.values_mut() {
            claim.checked_before = view.history().current_epoch();
        }
    }
}

/// The bounds of a column in all of these containers together.
fn bounds_in(containers: &[&StoredContainer], column: ColumnId) -> Bounds {
    let unknown = Bounds {
        range: None,
        null_count: 0,
    };
    let mut runs = Vec::new();
    for StoredContainer { container, .. } in containers {
        let bounds = container.bounds.get(&column).unwrap_or(&unknown);
        runs.push((container.row_count, bounds));
    }
    Bounds::union(runs)
}

impl Claim {
    fn sort_and_dedup(&mut self) {
        if self.is_sorted {
            return;
        }
        let fingerprints = Arc::make_mut(&mut self.fingerprints);
        fingerprints.sort_unstable();
        fingerprints.dedup();
        self.is_sorted = true;
    }

    /// The index of a fingerprint among the claim's, which must be sorted.
    fn index_of(&self, fingerprint: Option<u128>) -> Option<usize> {
        self.fingerprints.binary_search(&fingerprint?).ok()
    }

    fn absorb(&mut self, later: Self) {
        // The row counts are not kept, so neither side is taken to be all NULL.
        for (bounds, later_bounds) in self.bounds.iter_mut().zip(&later.bounds) {
            *bounds = Bounds::union([(u64::MAX, &*bounds), (u64::MAX, later_bounds)]);
        }
        Arc::make_mut(&mut self.fingerprints).extend(later.fingerprints.iter());
        self.is_sorted = false;
    }

    /// A predicate that every row with a claimed key satisfies.
    fn predicate(&self, key: &UniqueKey) -> Predicate {
        let mut predicates = Vec::new();
        for (&column, bounds) in key.columns.iter().zip(&self.bounds) {
            let may_match_null = key.nulls_are_equal && bounds.null_count > 0;
            if let Some((min, max)) = &bounds.range
                && !may_match_null
            {
                predicates.push(Predicate::Within {
                    column,
                    low: Bound::Included(min.clone()),
                    high: Bound::Included(max.clone()),
                });
            }
        }
        Predicate::All(predicates)
    }
}

impl<'a> Search<'a> {
    /// Prepares a search, or returns `None` if the table or its key has been dropped.
    fn new(
        containers: &'a Arc<Containers>,
        view: &'a Catalog,
        table: ObjectId,
        key: &'a UniqueKey,
    ) -> Option<Self> {
        let table = view.table(table)?;
        let definition = &table.definition;
        let (constraint, _) = definition.unique_keys().find(|(_, other)| *other == key)?;
        let mut columns = Vec::new();
        for position in definition.positions(&key.columns) {
            columns.push(definition.columns[position].clone());
        }
        Some(Self {
            containers,
            table,
            key,
            constraint,
            columns,
        })
    }

    /// Calls `visit` with the key values and fingerprints of the live rows of each chunk that
    /// `predicate` does not rule out.
    async fn scan(
        &self,
        containers: &[&StoredContainer],
        predicate: &Predicate,
        mut visit: impl FnMut(&[ArrayRef], Vec<Option<u128>>) -> Result<()>,
    ) -> Result<()> {
        let mut containers = containers.to_vec();
        containers.retain(|stored| stored.container.may_satisfy(predicate));
        let text_form = self.containers.text_form();
        for part in Part::all_at(Epoch::LAST, containers, &self.columns, text_form)? {
            let reader = ContainerReader::open(self.containers, part).await?;
            for (index, chunk) in reader.chunks().iter().enumerate() {
                if predicate.may_hold(chunk.row_count as u64, &|column| chunk.bounds.get(&column)) {
                    let values = reader.read(index, &self.columns).await?;
                    let types = self.columns.iter().map(|column| column.sql_type);
                    let keys = key_fingerprints(types.zip(&values), self.key.nulls_are_equal)?;
                    visit(&values, keys)?;
                    tokio::task::coop::consume_budget().await;
                }
            }
        }
        Ok(())
    }

    /// The fingerprint of every live row's key, but for keys that a NULL sets apart.
    async fn fingerprints_in(&self, containers: &[&StoredContainer]) -> Result<Vec<u128>> {
        let mut all = Vec::new();
        let every_row = Predicate::All(Vec::new());
        self.scan(containers, &every_row, |_, fingerprints| {
            all.extend(fingerprints.into_iter().flatten());
            Ok(())
        })
        .await?;
        Ok(all)
    }

    /// Whether any of the searched containers has a live row with a claimed key.
    async fn finds(
        &self,
        claim: &Claim,
        is_searched: impl Fn(&StoredContainer) -> bool,
    ) -> Result<bool> {
        if claim.fingerprints.is_empty() {
            return Ok(false);
        }
        let searched: Vec<_> = self
            .table
            .containers()
            .filter(|stored| is_searched(stored))
            .collect();
        let is_claimed = |fingerprint| claim.index_of(fingerprint).is_some();
        let mut is_found = false;
        self.scan(&searched, &claim.predicate(self.key), |_, fingerprints| {
            is_found |= fingerprints.into_iter().any(is_claimed);
            Ok(())
        })
        .await?;
        Ok(is_found)
    }

    /// Fails if two live rows have one of the claimed keys.
    async fn check_no_duplicate(&self, claim: &Claim) -> Result<()> {
        let all: Vec<_> = self.table.containers().collect();
        let mut is_seen = vec![false; claim.fingerprints.len()];
        self.scan(&all, &claim.predicate(self.key), |values, fingerprints| {
            for (row, fingerprint) in fingerprints.into_iter().enumerate() {
                let Some(index) = claim.index_of(fingerprint) else {
                    continue;
                };
                if is_seen[index] {
                    return Err(self.key_taken(values, row));
                }
                is_seen[index] = true;
            }
            Ok(())
        })
        .await
    }

    fn key_taken(&self, values: &[ArrayRef], row: usize) -> Error {
        let row_values = values.iter().map(|array| array.slice(row, 1));
        Error::KeyTaken {
            constraint: self.constraint.clone(),
            key: self.columns.iter().cloned().zip(row_values).collect(),
        }
    }
}
