//! Changes to the definition of the accounts, and the upkeep of their derived projection.
//!
//! The planner works out a projection's changes by queries. This does the same by hand, so that the catalog's rules for
//! them meet every fault.

use std::collections::BTreeSet;
use std::sync::Arc;

use covey_storage::catalog::{Catalog, Change, Derivation, Derived, ObjectKind, Shape, Table};
use covey_storage::ids::{Epoch, ObjectId};
use covey_storage::transaction::Transaction;
use covey_storage::{Error, Result, Storage};

use crate::client::Attempt;
use crate::process::Host;
use crate::rows::{self, ACCOUNTS, KEY, VALUE};
use crate::world::World;

/// The table that keeps the projection's rows, with its generation.
fn projection(catalog: &Catalog) -> Option<(Arc<Table>, u32)> {
    let (_, table) = catalog.derived(catalog.table(ACCOUNTS)?).next()?;
    Some((table.clone(), table.origin?.generation))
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
    definition.design += u32::from(world.chance(0.5));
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
    let generation = table.origin.unwrap().generation;

    let (deleted, _) = accounts.deleted_since(view.history().current_epoch());
    let mut removed = rows::scan(storage, table, Epoch::LAST).await?;
    removed.retain(|row| deleted.0.contains(row.id));
    stage(
        transaction,
        table.id,
        generation,
        Derivation::Remove(rows::by_container(&removed)),
    )?;

    let added = rows::scan(storage, &accounts.part(added.into_iter()), Epoch::LAST).await?;
    let loaded = rows::write(world, storage, transaction, table.id, &added).await?;
    stage(transaction, table.id, generation, Derivation::Add(loaded))
}

fn stage(
    transaction: &mut Transaction,
    projection: ObjectId,
    generation: u32,
    step: Derivation,
) -> Result<()> {
    transaction.stage(Change::Derive {
        projection,
        generation,
        step,
    })
}

/// Makes the projection anew in three commits, between which others go on writing.
pub(crate) async fn refresh(host: &Host) -> Result<()> {
    let Host { world, storage, .. } = host;
    let mut begin = Attempt::begin(host).await?;
    let Some((table, generation)) = projection(begin.transaction.view()) else {
        return Ok(());
    };
    let id = table.id;
    stage(
        &mut begin.transaction,
        id,
        generation,
        Derivation::BeginRefresh,
    )?;
    let since = begin.commit().await?;
    // Each of the first two steps starts a generation. If anything else does, the catalog refuses the next step.
    let still_at = |attempt: &Attempt, expected| {
        let found = projection(attempt.transaction.view());
        found
            .filter(|(table, own)| table.id == id && *own == expected)
            .map(|(table, _)| table)
            .ok_or(Error::Underived)
    };

    world.pause(2000).await;
    let mut fill = Attempt::begin(host).await?;
    still_at(&fill, generation + 1)?;
    let older = rows::scan(
        storage,
        fill.transaction.view().table(ACCOUNTS).unwrap(),
        Epoch(since.0 - 1),
    )
    .await?;
    let loaded = rows::write(world, storage, &fill.transaction, id, &older).await?;
    stage(
        &mut fill.transaction,
        id,
        generation + 1,
        Derivation::Fill(loaded),
    )?;
    fill.commit().await?;

    world.pause(2000).await;
    let mut finish = Attempt::begin(host).await?;
    let table = still_at(&finish, generation + 2)?;
    let accounts = rows::scan_newest(storage, finish.transaction.view(), ACCOUNTS).await?;
    let live: BTreeSet<_> = accounts.iter().map(|row| row.id).collect();
    let mut deleted = rows::scan(storage, &table, Epoch::LAST).await?;
    deleted.retain(|row| !live.contains(&row.id));
    stage(
        &mut finish.transaction,
        id,
        generation + 2,
        Derivation::Remove(rows::by_container(&deleted)),
    )?;
    stage(
        &mut finish.transaction,
        id,
        generation + 2,
        Derivation::FinishRefresh,
    )?;
    finish.commit().await?;
    world.model.lock().count("refreshes");
    Ok(())
}

/// Whether there is a projection that no one can read.
pub(crate) fn needs_refresh(catalog: &Catalog) -> bool {
    projection(catalog).is_some()
        && catalog
            .readable(catalog.table(ACCOUNTS).unwrap(), Epoch::LAST)
            .next()
            .is_none()
}
