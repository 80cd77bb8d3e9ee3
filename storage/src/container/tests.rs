//! Both forms of a container give back the same rows, and damage to either is noticed.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Float64Array, Int64Array, IntervalMonthDayNanoArray,
    RecordBatch, StringViewArray,
};
use arrow::datatypes::IntervalMonthDayNano;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use super::arrays::{concat_arrays, sort};
use super::index::CHUNK_ROWS;
use super::*;
use crate::catalog::{
    Change, Column, Database, Object, ObjectKind, Projection, Table, TableDefinition,
};
use crate::communal::Communal;
use crate::depot::{Arrival, Depot, Source};
use crate::ids::{Epoch, ObjectId, ShardId};
use crate::log::CommitLog;
use crate::values::decimal::{DecimalBuilder, FIXED_INFINITY, FIXED_NAN};
use crate::values::test_form::IntegerArrayText;
use crate::values::{Decimal, FixedPoint, Numeric, SqlType};
use crate::{Error, Result, Storage};

/// Enough for two row groups, the last of them short.
const ROWS: i64 = CHUNK_ROWS as i64 * 4 + 10;
const TYPES: [SqlType; 9] = [
    SqlType::BigInt,
    SqlType::Text,
    SqlType::Date,
    SqlType::Double,
    SqlType::Interval(None),
    SqlType::Numeric(Numeric::Bare),
    fixed_point_type(9),
    fixed_point_type(21),
    fixed_point_type(38),
];
const UNSCALED: [Option<i128>; 5] = [
    Some(-FIXED_INFINITY),
    Some(FIXED_INFINITY),
    Some(FIXED_NAN),
    Some(-999_999_999),
    None,
];

const fn fixed_point_type(precision: u8) -> SqlType {
    SqlType::Numeric(Numeric::Computed(FixedPoint {
        precision,
        scale: 2,
    }))
}

fn unscaled_for(key: i64) -> Option<i128> {
    UNSCALED[key as usize % UNSCALED.len()]
}

fn fixed_point_column(keys: impl Iterator<Item = i64>, precision: u8) -> ArrayRef {
    let values: Decimal128Array = keys.map(unscaled_for).collect();
    Arc::new(values.with_data_type(fixed_point_type(precision).arrow()))
}

fn variable_column(keys: impl Iterator<Item = i64>) -> ArrayRef {
    let mut values = DecimalBuilder::with_capacity(0);
    for key in keys {
        match unscaled_for(key) {
            Some(unscaled) => values.push(&Decimal::from_fixed(unscaled, (key % 7) as u8)),
            None => values.push_null(),
        }
    }
    Arc::new(values.finish())
}

/// Rows of `TYPES`, with the values that are hardest to store.
fn columns(keys: impl Iterator<Item = i64> + Clone) -> Vec<ArrayRef> {
    const TEXTS: [Option<&str>; 3] = [Some("a text that is not inlined"), Some(""), None];
    const DATES: [Option<i32>; 3] = [Some(i32::MAX), Some(i32::MIN), None];
    const FLOATS: [f64; 3] = [-0.0, f64::NAN, 0.0];
    let choices = keys.clone().map(|key| key as usize % 3);
    let texts: StringViewArray = choices.clone().map(|choice| TEXTS[choice]).collect();
    let dates: Date32Array = choices.clone().map(|choice| DATES[choice]).collect();
    let floats: Float64Array = choices.map(|choice| FLOATS[choice]).collect();
    let intervals = keys
        .clone()
        .map(|key| IntervalMonthDayNano::new(-1, 2, -key));
    vec![
        Arc::new(Int64Array::from_iter_values(keys.clone())),
        Arc::new(texts),
        Arc::new(dates),
        Arc::new(floats),
        Arc::new(IntervalMonthDayNanoArray::from_iter_values(intervals)),
        variable_column(keys.clone()),
        fixed_point_column(keys.clone(), 9),
        fixed_point_column(keys.clone(), 21),
        fixed_point_column(keys, 38),
    ]
}

fn definition() -> Arc<TableDefinition> {
    let mut columns = Vec::new();
    for (id, sql_type) in (1..).zip(TYPES) {
        columns.push(Column::new(ColumnId(id), format!("n{id}"), sql_type));
    }
    let superprojection = Projection {
        name: "p".into(),
        order_by: vec![ColumnId(1)],
        ..Projection::default()
    };
    Arc::new(TableDefinition::new(columns, superprojection))
}

struct Fixture {
    store: Communal,
    folder: tempfile::TempDir,
    table: Arc<Table>,
    file: ContainerFile,
}

impl Fixture {
    async fn loaded() -> Self {
        let id = ObjectId(100);
        let definition = definition();
        let store: Communal = Arc::new(InMemory::new());
        let folder = tempfile::tempdir().unwrap();
        let log = CommitLog::open(store.clone(), crate::system_clock())
            .await
            .unwrap();
        let changes = vec![
            Change::CreateDatabase(Database::new("covey".into(), 1)),
            Change::StartNode {
                name: "n".into(),
                address: String::new(),
                replaces: None,
            },
            Change::Create(Object::new(
                id,
                ObjectId::ROOT,
                "t".into(),
                ObjectKind::Table(definition.clone()),
                ObjectId::SUPERUSER,
            )),
        ];
        let catalog = log.commit(None, changes).await.unwrap().after;
        let containers = Containers::new(
            store.clone(),
            Depot::open(folder.path(), u64::MAX).unwrap(),
            Budget::within(8 << 30).without_cache(),
            &IntegerArrayText,
        );
        let storage = Storage::new(catalog.cluster().node_named("n").unwrap(), log, containers);

        let mut writer = LoadWriter::new(storage.clone(), definition.clone(), catalog.version());
        let slice = Slice {
            shard: ShardId::REPLICA,
            partition: None,
        };
        let rows = RecordBatch::try_new(definition.schema(), columns((0..ROWS).rev())).unwrap();
        writer.push(slice, rows).await.unwrap();
        let loaded = writer.finish().await.unwrap();
        let file = loaded.containers[0].file().unwrap();
        let load = Change::Load {
            table: id,
            design: 0,
            loaded,
        };
        let committed = storage.commit(load).await.unwrap();
        let table = committed.after.table(id).unwrap().clone();
        Self {
            store,
            folder,
            table,
            file,
        }
    }

    fn restart(&self, depot_bytes: u64) -> Arc<Containers> {
        Arc::new(Containers::new(
            self.store.clone(),
            Depot::open(self.folder.path(), depot_bytes).unwrap(),
            Budget::within(512 << 20),
            &IntegerArrayText,
        ))
    }

    fn depot_file(&self) -> PathBuf {
        self.folder.path().join(format!("{}.vortex", self.file.id))
    }

    async fn read(&self, containers: &Arc<Containers>) -> Result<Vec<ArrayRef>> {
        let part =
            Part::all_at(Epoch::LAST, self.table.containers(), &[], &IntegerArrayText)?.remove(0);
        let reader = ContainerReader::open(containers, part).await?;
        let mut columns = Vec::new();
        for column in &self.table.definition.columns {
            let mut pieces = Vec::new();
            for chunk in 0..reader.chunks().len() {
                let block = reader.block(chunk, column).await?;
                pieces.push(block.decode(&column.sql_type.arrow(), None)?);
            }
            columns.push(concat_arrays(&pieces)?);
        }
        Ok(columns)
    }
}

#[tokio::test]
async fn both_forms_give_back_the_rows_sorted() {
    let fixture = Fixture::loaded().await;
    for (depot_bytes, is_in_depot) in [(u64::MAX, true), (0, false)] {
        let containers = fixture.restart(depot_bytes);
        assert_eq!(fixture.read(&containers).await.unwrap(), columns(0..ROWS));
        assert_eq!(
            containers.open(fixture.file).await.unwrap().is_in_depot(),
            is_in_depot
        );
    }
}

#[tokio::test]
async fn a_damaged_depot_file_is_dropped_and_can_be_made_again() {
    let fixture = Fixture::loaded().await;
    let size = fixture.depot_file().metadata().unwrap().len() as usize;
    for offset in [size / 20, size - 100, size - 1] {
        let mut bytes = std::fs::read(fixture.depot_file()).unwrap();
        bytes[offset] ^= 0x40;
        std::fs::write(fixture.depot_file(), bytes).unwrap();

        let containers = fixture.restart(u64::MAX);
        assert_eq!(fixture.read(&containers).await.unwrap(), columns(0..ROWS));
        assert!(
            !fixture.depot_file().exists(),
            "damage at {offset} of {size}"
        );
        containers
            .warm(fixture.file, Arrival::new(Source::Communal))
            .await
            .unwrap();
        assert!(fixture.depot_file().exists());
    }
}

#[tokio::test]
async fn a_damaged_container_is_reported_by_name() {
    let fixture = Fixture::loaded().await;
    let path = fixture.file.path();
    let reply = fixture.store.get(&path).await.unwrap();
    let sound = reply.bytes().await.unwrap();
    for offset in [10, sound.len() - 20] {
        let mut bytes = sound.to_vec();
        bytes[offset] ^= 1;
        fixture.store.put(&path, bytes.into()).await.unwrap();
        let error = fixture.read(&fixture.restart(0)).await.unwrap_err();
        assert!(
            matches!(&error, Error::Damaged { what, .. } if what.contains(path.as_ref())),
            "{error}"
        );
    }
}

#[test]
fn rows_that_tie_keep_their_order() {
    let columns = |ids: &[i64]| -> Vec<ArrayRef> {
        let keys = ids.iter().map(|id| Some(id % 3).filter(|&key| key < 2));
        vec![
            Arc::new(Int64Array::from_iter(keys)),
            Arc::new(Int64Array::from(ids.to_vec())),
        ]
    };
    let sorted: Vec<i64> = (0..3).flat_map(|key| (key..1000).step_by(3)).collect();
    assert_eq!(
        sort(&[0], vec![columns(&Vec::from_iter(0..1000))]).unwrap(),
        columns(&sorted)
    );
}
