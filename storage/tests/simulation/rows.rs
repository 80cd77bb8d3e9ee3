//! The two tables, and how their rows are read and written.
//!
//! A row has a key and a value. Any column that is added later repeats the value, or is NULL in
//! older rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::Int64Type;
use covey_storage::catalog::{
    Catalog, Change, Column, Constraint, Object, ObjectKind, Projection, Rule, Table,
    TableDefinition, UniqueKey,
};
use covey_storage::container::{ContainerReader, LoadWriter, Loaded, Part, Slice};
use covey_storage::ids::{ColumnId, Epoch, ObjectId, StorageId};
use covey_storage::shards::hash_rows;
use covey_storage::transaction::Transaction;
use covey_storage::values::{RowSet, SqlType, TextForm};
use covey_storage::{Result, Storage};

use crate::world::World;

pub(crate) const ACCOUNTS: ObjectId = ObjectId(100);
pub(crate) const LEDGER: ObjectId = ObjectId(101);
pub(crate) const KEY: ColumnId = ColumnId(1);
pub(crate) const VALUE: ColumnId = ColumnId(2);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Row {
    pub(crate) key: i64,
    pub(crate) value: i64,
    pub(crate) container: StorageId,
    pub(crate) id: u64,
}

pub(crate) fn column(id: ColumnId) -> Column {
    Column::new(id, format!("c{id}"), SqlType::BigInt)
}

/// Every projection is segmented by the key.
pub(crate) fn sorted_by(column: ColumnId) -> Projection {
    Projection {
        order_by: vec![column],
        segmented_by: Some(vec![KEY]),
        ..Projection::default()
    }
}

pub(crate) fn create_table(id: ObjectId) -> Change {
    let mut definition = TableDefinition::new(vec![column(KEY), column(VALUE)], sorted_by(KEY));
    if id == ACCOUNTS {
        let rule = Rule::Unique(UniqueKey {
            columns: vec![KEY],
            is_primary: false,
            nulls_are_equal: false,
        });
        definition.constraints.push(Constraint {
            name: "key".into(),
            rule,
        });
    }
    let kind = ObjectKind::Table(Arc::new(definition));
    Change::Create(Object::new(
        id,
        ObjectId::ROOT,
        id.to_string(),
        kind,
        ObjectId::SUPERUSER,
    ))
}

/// The text form for tables whose columns are all integers.
#[derive(Debug)]
pub(crate) struct NoNestedColumns;

impl TextForm for NoNestedColumns {
    fn read(&self, _: &StringViewArray, sql_type: SqlType) -> Result<ArrayRef> {
        panic!("no table has a column of type {sql_type}")
    }

    fn write(&self, _: &dyn Array, sql_type: SqlType) -> Result<StringViewArray> {
        panic!("no table has a column of type {sql_type}")
    }
}

fn hash(key: i64) -> u32 {
    hash_rows(&[Arc::new(Int64Array::from(vec![key]))]).unwrap()[0]
}

pub(crate) async fn scan(storage: &Storage, table: &Table, epoch: Epoch) -> Result<Vec<Row>> {
    let columns: Vec<_> = Column::locators()
        .iter()
        .chain(&table.definition.columns)
        .cloned()
        .collect();
    let mut rows = Vec::new();
    for part in Part::all_at(epoch, table.containers(), &columns, &NoNestedColumns)? {
        let reader = ContainerReader::open(&storage.containers, part).await?;
        for chunk in 0..reader.chunks().len() {
            let arrays = reader.read(chunk, &columns).await?;
            rows.extend(decode(&arrays));
        }
    }
    check_shards(table, &rows);
    if epoch == Epoch::LAST {
        assert_eq!(
            table.row_count(),
            rows.len() as u64,
            "the catalog's count of rows"
        );
    }
    Ok(rows)
}

/// The rows in a chunk that was read with its locators first.
fn decode(arrays: &[ArrayRef]) -> Vec<Row> {
    let arrays: Vec<_> = arrays
        .iter()
        .map(|array| array.as_primitive::<Int64Type>())
        .collect();
    let [containers, ids, keys, values, added_columns @ ..] = &arrays[..] else {
        unreachable!()
    };
    let mut rows = Vec::new();
    for row in 0..keys.len() {
        for added in added_columns {
            assert!(
                added.is_null(row) || added.value(row) == values.value(row),
                "an added column has another row's value"
            );
        }
        rows.push(Row {
            key: keys.value(row),
            value: values.value(row),
            container: StorageId(containers.value(row) as u64),
            id: ids.value(row) as u64,
        });
    }
    rows
}

fn check_shards(table: &Table, rows: &[Row]) {
    let shards: BTreeMap<_, _> = table
        .containers()
        .map(|stored| (stored.container.id, stored.container.shard))
        .collect();
    for row in rows {
        let hashes = shards[&row.container].hashes().unwrap();
        assert!(
            hashes.contains(&hash(row.key)),
            "a row is outside its container's shard"
        );
    }
}

pub(crate) async fn scan_newest(
    storage: &Storage,
    catalog: &Catalog,
    table: ObjectId,
) -> Result<Vec<Row>> {
    scan(storage, catalog.table(table).unwrap(), Epoch::LAST).await
}

/// The form in which a delete names rows.
pub(crate) fn by_container(rows: &[Row]) -> BTreeMap<StorageId, Arc<RowSet>> {
    let mut sets = BTreeMap::<_, Arc<RowSet>>::new();
    for row in rows {
        let set = Arc::make_mut(sets.entry(row.container).or_default());
        set.0.insert(row.id);
    }
    sets
}

fn batch(definition: &TableDefinition, rows: &[&Row]) -> Result<RecordBatch> {
    let array = |field: fn(&Row) -> i64| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(
            rows.iter().map(|row| field(row)),
        ))
    };
    let mut arrays = vec![array(|row| row.key)];
    arrays.resize(definition.columns.len(), array(|row| row.value));
    if definition.borrows_ids {
        arrays.push(array(|row| row.id as i64));
    }
    Ok(RecordBatch::try_new(definition.schema(), arrays)?)
}

/// Makes containers, most of which the log will carry. Only a projection keeps the ids that the
/// rows have.
pub(crate) async fn write(
    world: &World,
    storage: &Arc<Storage>,
    transaction: &Transaction,
    table: ObjectId,
    rows: &[Row],
) -> Result<Loaded> {
    let view = transaction.view();
    let definition = &view.table(table).unwrap().definition;
    let mut by_shard: BTreeMap<_, Vec<&Row>> = BTreeMap::new();
    for row in rows {
        let shard = view.cluster().shard_of(hash(row.key));
        by_shard.entry(shard).or_default().push(row);
    }
    let mut loaded = Loaded::default();
    for (shard, rows) in by_shard {
        let slice = Slice {
            shard,
            partition: None,
        };
        let rows = batch(definition, &rows)?;
        if world.chance(0.8) {
            loaded.merge(Loaded::logged(storage, definition, &slice, vec![rows])?);
        } else {
            let mut writer =
                LoadWriter::new(storage.clone(), definition.clone(), transaction.begun());
            writer.push(slice, rows).await?;
            loaded.merge(writer.finish().await?);
        }
    }
    Ok(loaded)
}
