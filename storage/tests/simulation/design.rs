//! Changes to the definition of the accounts, and the upkeep of their derived projection.
//!
//! The planner works out a projection's changes by queries. This does the same by hand, so that the
//! catalog's rules for them meet every fault.

use std::collections::BTreeSet;
use std::sync::Arc;

use covey_storage::catalog::{Catalog, Change, Derivation, Derived, ObjectKind, Shape, Table};
use covey_storage::ids::Epoch;
use covey_storage::transaction::Transaction;
use covey_storage::{Error, Result, Storage};

use crate::client::Attempt;
use crate::process::Host;
use crate::rows::{self, ACCOUNTS, KEY, VALUE};
use crate::world::World;

/// The accounts' projection, in one of its generations.
struct Projection {
    /// The table that keeps the projection's rows.
    rows: Arc<Table>,
    generation: u32,
}

impl Projection {
    fn find(catalog: &Catalog) -> Option<Self> {
        let (_, rows) = catalog.derived(catalog.table(ACCOUNTS)?).next()?;
        Some(Self {
            rows: rows.clone(),
            generation: rows.origin?.generation,
        })
    }

    /// The same projection as `attempt` sees it, which must be just one generation later.
    fn next_generation(&self, attempt: &Attempt) -> Result<Self> {
        match Self::find(attempt.transaction.view()) {
            Some(next)
                if next.rows.id == self.rows.id && next.generation == self.generation + 1 =>
            {
                Ok(next)
            }
            _ => Err(Error::Underived),
        }
    }

    fn stage(&self, transaction: &mut Transaction, step: Derivation) -> Result<()> {
        transaction.stage(Change::Derive {
            projection: self.rows.id,
            generation: self.generation,
            step,
        })
    }
}

/// Adds or drops a column, or the projection.
pub(crate) async fn alter(host: &Host) -> Result<()> {
    let Host { world, storage, .. } = host;
    let catalog = storage.log.latest().await?;
    let mut object = catalog.objects().get(ACCOUNTS).unwrap().as_ref().clone();
    let ObjectKind::Table(definition) = &mut object.kind else {
        unreachable!()
    };
    let definition = Arc::make_mut(definition);
    let what = if definition.derived.is_empty() {
        definition.derived.push(Derived {
            id: storage.ids.object(),
            projection: rows::sorted_by(VALUE),
            columns: vec![KEY, VALUE],
            computed: Default::default(),
            shape: Shape::Rows,
        });
        "projections made"
    } else if world.chance(0.3) {
        definition.derived.clear();
        "projections dropped"
    } else if definition.columns.len() > 2 {
        definition.columns.pop();
        "columns dropped"
    } else {
        definition.last_column.0 += 1;
        definition
            .columns
            .push(rows::column(definition.last_column));
        "columns added"
    };
    if world.chance(0.5) {
        definition.design += 1;
    }
    storage.commit(Change::Alter(object)).await?;
    world.model.lock().count(what);
    Ok(())
}

/// Stages what follows for the projection from the transaction's changes to the accounts.
pub(crate) async fn maintain(
    world: &World,
    storage: &Arc<Storage>,
    transaction: &mut Transaction,
) -> Result<()> {
    let view = transaction.view().clone();
    let accounts = view.table(ACCOUNTS).unwrap();
    let Some(added) = transaction.written().remove(&ACCOUNTS) else {
        return Ok(());
    };
    let Some((_, table)) = view.maintained(accounts).next() else {
        return Ok(());
    };
    let projection = Projection {
        rows: table.clone(),
        generation: table.origin.unwrap().generation,
    };

    let (deleted, _) = accounts.deleted_since(view.history().current_epoch());
    let mut removed = rows::scan(storage, table, Epoch::LAST).await?;
    removed.retain(|row| deleted.0.contains(row.id));
    projection.stage(
        transaction,
        Derivation::Remove(rows::by_container(&removed)),
    )?;

    let added = rows::scan(storage, &accounts.part(added.into_iter()), Epoch::LAST).await?;
    let loaded = rows::write(world, storage, transaction, table.id, &added).await?;
    projection.stage(transaction, Derivation::Add(loaded))
}

/// Makes the projection anew in three commits, between which others go on writing.
///
/// Each of the first two starts a generation. If anything else does, the catalog refuses the next
/// step.
pub(crate) async fn refresh(host: &Host) -> Result<()> {
    let mut attempt = Attempt::begin(host).await?;
    let Some(projection) = Projection::find(attempt.transaction.view()) else {
        return Ok(());
    };
    projection.stage(&mut attempt.transaction, Derivation::BeginRefresh)?;
    let since = attempt.commit().await?;

    host.world.pause(2000).await;
    let projection = fill(host, &projection, since).await?;

    host.world.pause(2000).await;
    finish(host, &projection).await?;
    host.world.model.lock().count("refreshes");
    Ok(())
}

/// Adds the rows that the accounts had before the epoch `since`. Returns the projection as it was
/// before that.
async fn fill(host: &Host, before: &Projection, since: Epoch) -> Result<Projection> {
    let Host { world, storage, .. } = host;
    let mut attempt = Attempt::begin(host).await?;
    let projection = before.next_generation(&attempt)?;
    let transaction = &mut attempt.transaction;
    let accounts = transaction.view().table(ACCOUNTS).unwrap();
    let older = rows::scan(storage, accounts, Epoch(since.0 - 1)).await?;
    let loaded = rows::write(world, storage, transaction, projection.rows.id, &older).await?;
    projection.stage(transaction, Derivation::Fill(loaded))?;
    attempt.commit().await?;
    Ok(projection)
}

/// Removes the rows that were deleted while the projection was being filled, and makes it readable.
async fn finish(host: &Host, before: &Projection) -> Result<()> {
    let mut attempt = Attempt::begin(host).await?;
    let projection = before.next_generation(&attempt)?;
    let transaction = &mut attempt.transaction;
    let accounts = rows::scan_newest(&host.storage, transaction.view(), ACCOUNTS).await?;
    let live: BTreeSet<_> = accounts.iter().map(|row| row.id).collect();
    let mut deleted = rows::scan(&host.storage, &projection.rows, Epoch::LAST).await?;
    deleted.retain(|row| !live.contains(&row.id));
    projection.stage(
        transaction,
        Derivation::Remove(rows::by_container(&deleted)),
    )?;
    projection.stage(transaction, Derivation::FinishRefresh)?;
    attempt.commit().await?;
    Ok(())
}

/// Whether there is a projection that no one can read.
pub(crate) fn needs_refresh(catalog: &Catalog) -> bool {
    let accounts = catalog.table(ACCOUNTS).unwrap();
    let is_readable = catalog.readable(accounts, Epoch::LAST).next().is_some();
    Projection::find(catalog).is_some() && !is_readable
}
