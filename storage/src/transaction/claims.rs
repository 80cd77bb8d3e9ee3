//! Enforces unique keys, with no index and no lock.
//!
//! A transaction keeps a fingerprint of each key that it adds. Each statement looks for its keys among the rows that it
//! sees. The commit looks for all of them among the rows that others have added since. Bounds spare most of the reading.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use arrow::array::ArrayRef;

use crate::catalog::{Catalog, Column, StoredContainer, Table, UniqueKey};
use crate::container::{ContainerReader, Containers, Part};
use crate::ids::{Epoch, ObjectId, StorageId};
use crate::values::{Bounds, Condition, fingerprints};
use crate::{Error, Result};

/// The keys that a transaction has added under one constraint. It may have deleted some of them again.
#[derive(Clone)]
struct Claim {
    fingerprints: Arc<Vec<u128>>,
    is_sorted: bool,
    /// Of each column of the key.
    bounds: Vec<Bounds>,
    /// Rows that were added before this epoch have been looked at.
    checked_before: Epoch,
}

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
    pub(super) fn new(containers: Arc<Containers>) -> Self {
        Self {
            containers,
            by_key: BTreeMap::new(),
        }
    }

    pub(super) fn are_many(&self) -> bool {
        self.by_key
            .values()
            .any(|claim| claim.fingerprints.len() > 1)
    }

    pub(super) fn keys_of(&self, table: ObjectId) -> impl Iterator<Item = &UniqueKey> {
        self.by_key
            .keys()
            .filter(move |(own, _)| *own == table)
            .map(|(_, key)| key)
    }

    /// Claims the keys of these containers, unless one of them is in the table twice.
    pub(super) async fn add(
        &mut self,
        view: &Catalog,
        table: ObjectId,
        key: &UniqueKey,
        added: &BTreeSet<StorageId>,
    ) -> Result<()> {
        let Some(search) = Search::new(&self.containers, view, table, key) else {
            return Ok(());
        };
        let own: Vec<_> = added
            .iter()
            .filter_map(|&id| search.table.container(id))
            .collect();
        let mut fingerprints = Vec::new();
        search
            .each_chunk(
                own.iter().copied(),
                &Condition::All(Vec::new()),
                |_, found| {
                    fingerprints.extend(found.into_iter().flatten());
                    Ok(())
                },
            )
            .await?;
        let unknown = Bounds {
            range: None,
            null_count: 0,
        };
        let around = |id| {
            Bounds::around(own.iter().map(|stored| {
                (
                    stored.container.row_count,
                    stored.container.bounds.get(id).unwrap_or(&unknown),
                )
            }))
        };
        let (bounds, checked_before) = (
            key.columns.iter().map(around).collect(),
            view.history().current_epoch(),
        );

        let mut claim = Claim {
            fingerprints: fingerprints.into(),
            is_sorted: false,
            bounds,
            checked_before,
        };
        let count = claim.fingerprints.len();
        claim.sort();
        if claim.fingerprints.len() < count
            || search
                .finds(&claim, |stored| !added.contains(&stored.container.id))
                .await?
        {
            search.report_repeat(&claim).await?;
        }
        match self.by_key.get_mut(&(table, key.clone())) {
            Some(earlier) => earlier.absorb(claim),
            None => drop(self.by_key.insert((table, key.clone()), claim)),
        }
        Ok(())
    }

    /// `view` has the transaction's changes in its open epoch.
    pub(crate) async fn check_newcomers(&mut self, view: &Catalog) -> Result<()> {
        self.check_since(view, Epoch::default()).await
    }

    pub(super) async fn check_since(&mut self, view: &Catalog, since: Epoch) -> Result<()> {
        let open = view.history().current_epoch();
        for ((table, key), claim) in &mut self.by_key {
            let Some(search) = Search::new(&self.containers, view, *table, key) else {
                continue;
            };
            let since = since.max(claim.checked_before);
            if search.table.has_changed(since, open) {
                claim.sort();
                if search
                    .finds(claim, |stored| (since..open).contains(&stored.epochs.1))
                    .await?
                {
                    search.report_repeat(claim).await?;
                }
            }
        }
        Ok(())
    }

    /// For a view whose closed epochs are all in the log, and so need not be looked at again.
    pub(crate) fn settle(&mut self, view: &Catalog) {
        self.by_key
            .values_mut()
            .for_each(|claim| claim.checked_before = view.history().current_epoch());
    }
}

impl Claim {
    fn sort(&mut self) {
        if !std::mem::replace(&mut self.is_sorted, true) {
            let fingerprints = Arc::make_mut(&mut self.fingerprints);
            fingerprints.sort_unstable();
            fingerprints.dedup();
        }
    }

    fn absorb(&mut self, later: Self) {
        for (own, other) in self.bounds.iter_mut().zip(&later.bounds) {
            *own = Bounds::around([(u64::MAX, &*own), (u64::MAX, other)].into_iter());
        }
        Arc::make_mut(&mut self.fingerprints).extend(later.fingerprints.iter());
        self.is_sorted = false;
    }

    fn condition(&self, key: &UniqueKey) -> Condition {
        let within = |(&column, bounds): (_, &Bounds)| {
            let (least, greatest) = bounds
                .range
                .clone()
                .filter(|_| bounds.null_count == 0 || !key.nulls_are_equal)?;
            Some(Condition::Within {
                column,
                low: Bound::Included(least),
                high: Bound::Included(greatest),
            })
        };
        Condition::All(
            key.columns
                .iter()
                .zip(&self.bounds)
                .filter_map(within)
                .collect(),
        )
    }
}

impl<'a> Search<'a> {
    /// `None` if the table or its key has been dropped.
    fn new(
        containers: &'a Arc<Containers>,
        view: &'a Catalog,
        table: ObjectId,
        key: &'a UniqueKey,
    ) -> Option<Self> {
        let table = view.table(table)?;
        let definition = &table.definition;
        let constraint = definition.unique_keys().find(|(_, own)| *own == key)?.0;
        let columns = definition
            .positions(&key.columns)
            .into_iter()
            .map(|place| definition.columns[place].clone())
            .collect();
        Some(Self {
            containers,
            table,
            key,
            constraint,
            columns,
        })
    }

    /// Gives the values and fingerprints of the live rows that bounds do not rule out.
    async fn each_chunk(
        &self,
        containers: impl Iterator<Item = &'a StoredContainer>,
        condition: &Condition,
        mut take: impl FnMut(&[ArrayRef], Vec<Option<u128>>) -> Result<()>,
    ) -> Result<()> {
        let parts = Part::all_at(
            Epoch::LAST,
            containers.filter(|stored| stored.container.may_satisfy(condition)),
            &self.columns,
        )?;
        for part in parts {
            let reader = ContainerReader::open(self.containers, part).await?;
            for (place, chunk) in reader.chunks().iter().enumerate() {
                if condition.may_hold(chunk.row_count as u64, &|column| chunk.bounds.get(&column)) {
                    let values = reader.read(place, &self.columns).await?;
                    take(&values, fingerprints(&values, self.key.nulls_are_equal)?)?;
                    tokio::task::coop::consume_budget().await;
                }
            }
        }
        Ok(())
    }

    async fn finds(
        &self,
        claim: &Claim,
        is_searched: impl Fn(&StoredContainer) -> bool,
    ) -> Result<bool> {
        let searched: Vec<_> = self
            .table
            .containers()
            .filter(|stored| !claim.fingerprints.is_empty() && is_searched(stored))
            .collect();
        let mut is_found = false;
        self.each_chunk(
            searched.into_iter(),
            &claim.condition(self.key),
            |_, found| {
                is_found |= found
                    .iter()
                    .flatten()
                    .any(|key| claim.fingerprints.binary_search(key).is_ok());
                Ok(())
            },
        )
        .await?;
        Ok(is_found)
    }

    /// Fails if two live rows have one of the claimed keys.
    async fn report_repeat(&self, claim: &Claim) -> Result<()> {
        let (all, mut is_seen): (Vec<_>, _) = (
            self.table.containers().collect(),
            vec![false; claim.fingerprints.len()],
        );
        self.each_chunk(
            all.into_iter(),
            &claim.condition(self.key),
            |values, found| {
                let mut is_repeat = |key: &u128| {
                    claim
                        .fingerprints
                        .binary_search(key)
                        .is_ok_and(|place| std::mem::replace(&mut is_seen[place], true))
                };
                let Some(row) = found
                    .iter()
                    .position(|key| key.as_ref().is_some_and(&mut is_repeat))
                else {
                    return Ok(());
                };
                let key = self
                    .columns
                    .iter()
                    .cloned()
                    .zip(values.iter().map(|values| values.slice(row, 1)))
                    .collect();
                Err(Error::KeyTaken {
                    constraint: self.constraint.clone(),
                    key,
                })
            },
        )
        .await
    }
}
