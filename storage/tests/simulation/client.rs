//! What sessions do. Each transaction changes some accounts, and enters its own number in the ledger.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use covey_storage::catalog::{
    Catalog, Change, Cluster, Column, Constraint, Object, ObjectKind, Projection, Rule, TableDefinition, UniqueKey,
};
use covey_storage::container::{ContainerReader, LoadWriter, Loaded, Part, Slice};
use covey_storage::ids::{ColumnId, Epoch, ObjectId, StorageId};
use covey_storage::shards::hash_rows;
use covey_storage::transaction::Transaction;
use covey_storage::values::{RowSet, SqlType};
use covey_storage::{Error, Result, Storage};

use crate::model::{Account, Fate, Reading};
use crate::world::World;

pub(crate) const ACCOUNTS: ObjectId = ObjectId(100);
pub(crate) const LEDGER: ObjectId = ObjectId(101);
pub(crate) const MAX_SHARDS: u64 = 3;
const KEY_COUNT: u64 = 16;

/// Both tables have a unique key and a value.
pub(crate) fn create_table(id: ObjectId) -> Change {
    let (columns, key) =
        ([1, 2].map(|id| Column::new(ColumnId(id), format!("c{id}"), SqlType::BigInt)), vec![ColumnId(1)]);
    let mut definition = TableDefinition::new(
        columns.into(),
        Projection { order_by: key.clone(), segmented_by: Some(key.clone()), ..Projection::default() },
    );
    let rule = Rule::Unique(UniqueKey { columns: key, is_primary: false, nulls_are_equal: false });
    definition.constraints.extend((id == ACCOUNTS).then(|| Constraint { name: "key".into(), rule }));
    Change::Create(Object::new(
        id,
        ObjectId::ROOT,
        id.to_string(),
        ObjectKind::Table(Arc::new(definition)),
        ObjectId::SUPERUSER,
    ))
}

pub(crate) async fn run(world: &World, storage: &Arc<Storage>) {
    loop {
        world.pause(4000).await;
        let outcome = if world.chance(0.3) { read_slowly(world, storage).await } else { write(world, storage).await };
        world.expect_only_faults(outcome);
        if world.chance(0.01) {
            let shard_count = 1 + world.below(MAX_SHARDS) as u32;
            let reshard = |cluster: &mut Cluster| {
                cluster.reshard(shard_count);
                Ok(())
            };
            if world.expect_only_faults(storage.change_cluster(reshard).await).is_some() {
                world.model.lock().count("reshards");
            }
        }
    }
}

fn hash(key: i64) -> u32 {
    hash_rows(&[Arc::new(Int64Array::from(vec![key]))]).unwrap()[0]
}

/// Each row's key and value, container and id.
async fn scan(storage: &Storage, catalog: &Catalog, table: ObjectId, epoch: Epoch) -> Result<Vec<[i64; 4]>> {
    let (table, mut rows) = (catalog.table(table).unwrap(), Vec::new());
    let columns: Vec<_> = table.definition.columns.iter().chain(Column::locators()).cloned().collect();
    for part in Part::all_at(epoch, table.containers(), &columns)? {
        let reader = ContainerReader::open(&storage.containers, part).await?;
        for chunk in 0..reader.chunks().len() {
            let arrays = reader.read(chunk, &columns).await?;
            rows.extend(
                (0..arrays[0].len())
                    .map(|row| std::array::from_fn(|place| arrays[place].as_primitive::<Int64Type>().value(row))),
            );
        }
    }
    let shards: BTreeMap<_, _> =
        table.containers().map(|stored| (stored.container.id.0, stored.container.shard)).collect();
    let is_in_place = |row: &[i64; 4]| shards[&(row[2] as u64)].hashes().unwrap().contains(&hash(row[0]));
    assert!(rows.iter().all(is_in_place), "a row is outside its container's shard");
    assert!(epoch != Epoch::LAST || table.row_count() == rows.len() as u64, "the catalog's count of rows is wrong");
    Ok(rows)
}

/// `acknowledged` is the last epoch that had been when the catalog was asked for.
async fn read(world: &World, storage: &Storage, catalog: &Catalog, epoch: Epoch, acknowledged: Epoch) -> Result<()> {
    assert!(catalog.history().last_closed() >= acknowledged, "a snapshot lacks an acknowledged commit");
    let accounts = scan(storage, catalog, ACCOUNTS, epoch)
        .await?
        .iter()
        .map(|row| Account { key: row[0], version: row[1] })
        .collect();
    let ledger = scan(storage, catalog, LEDGER, epoch).await?.iter().map(|row| row[0] as usize).collect();
    world.model.lock().readings.push(Reading { epoch: epoch.min(catalog.history().last_closed()), ledger, accounts });
    Ok(())
}

pub(crate) async fn read_everything(world: &World, storage: &Storage) -> Result<()> {
    let acknowledged = world.model.lock().last_acknowledged();
    read(world, storage, &*storage.log.latest().await?, Epoch::LAST, acknowledged).await
}

/// Holds a snapshot while others move on, and reads it or its past.
async fn read_slowly(world: &World, storage: &Storage) -> Result<()> {
    let acknowledged = world.model.lock().last_acknowledged();
    let catalog = storage.log.latest().await?;
    world.pause(if world.chance(0.2) { 40_000 } else { 100 }).await;
    let (ahm, current) = (catalog.history().ahm().0, catalog.history().current_epoch().0);
    let epoch = if world.chance(0.5) { Epoch(ahm + world.below(current - ahm)) } else { Epoch::LAST };
    read(world, storage, &catalog, epoch, acknowledged).await
}

async fn add(
    world: &World,
    storage: &Arc<Storage>,
    transaction: &mut Transaction,
    table: ObjectId,
    key: i64,
    value: i64,
) -> Result<()> {
    let (definition, shard) =
        (transaction.view().table(table).unwrap().definition.clone(), transaction.view().cluster().shard_of(hash(key)));
    let rows = RecordBatch::try_new(
        definition.schema(),
        [key, value].map(|value| Arc::new(Int64Array::from(vec![value])) as _).into(),
    )?;
    let slice = Slice { shard, partition: None };
    let loaded = if world.chance(0.8) {
        Loaded::logged(storage, &definition, &slice, vec![rows])?
    } else {
        let mut writer = LoadWriter::new(storage.clone(), definition.clone(), transaction.begun());
        writer.push(slice, rows).await?;
        writer.finish().await?
    };
    transaction.load(table, loaded, &Vec::from_iter(definition.unique_keys().map(|(_, key)| key.clone()))).await
}

/// Inserts, updates or deletes one account. Gives the version that it removed, and the one that it added.
async fn change_account(
    world: &World,
    storage: &Arc<Storage>,
    transaction: &mut Transaction,
) -> Result<(Option<Account>, Option<Account>)> {
    let key = world.below(KEY_COUNT) as i64;
    let old = scan(storage, transaction.view(), ACCOUNTS, Epoch::LAST).await?.into_iter().find(|row| row[0] == key);
    if let Some([_, _, container, id]) = old {
        let rows = [(StorageId(container as u64), Arc::new(RowSet([id as u64].into())))].into();
        transaction.stage(Change::Delete { table: ACCOUNTS, rows })?;
    }
    let new = (old.is_none() || world.chance(0.6)).then(|| Account { key, version: world.model.lock().new_version() });
    if let Some(new) = new {
        add(world, storage, transaction, ACCOUNTS, key, new.version).await?;
    }
    Ok((old.map(|row| Account { key, version: row[1] }), new))
}

async fn write(world: &World, storage: &Arc<Storage>) -> Result<()> {
    let mut transaction = Transaction::new(storage.clone(), storage.log.latest().await?);
    let (number, is_serializable) = (world.model.lock().begin(), world.chance(0.2));
    if is_serializable {
        transaction.depend_on(ACCOUNTS);
        world.model.lock().transactions[number].read_in = Some(transaction.view().history().last_closed());
    }
    add(world, storage, &mut transaction, LEDGER, number as i64, 0).await?;
    for _ in 0..=world.below(3) {
        let savepoint = transaction.savepoint();
        let (removed, added) = change_account(world, storage, &mut transaction).await?;
        if world.chance(0.15) {
            transaction.roll_back_to(savepoint)?;
        } else {
            world.model.lock().transactions[number].change(removed, added);
        }
        world.pause(if world.chance(0.05) { 30_000 } else { 500 }).await;
        if !is_serializable && world.chance(0.5) {
            transaction.advance(storage.log.latest().await?).await?;
        }
    }

    world.model.lock().transactions[number].fate = Fate::InDoubt;
    let outcome = transaction.commit().await;
    world.model.lock().transactions[number].fate = match &outcome {
        Ok(after) => Fate::Acknowledged(after.as_ref().unwrap().history().last_closed()),
        Err(Error::CommitInDoubt { .. }) => Fate::InDoubt,
        Err(Error::Conflict(_) | Error::KeyTaken { .. }) => Fate::Conflicted,
        Err(_) => Fate::Abandoned,
    };
    outcome.map(drop)
}
