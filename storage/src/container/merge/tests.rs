//! Merges keep within a node's memory, however wide the rows are.

use std::ops::Range;

use arrow::array::{AsArray, Int64Array, StringViewArray};
use arrow::datatypes::Int64Type;
use object_store::memory::InMemory;
use rand::SeedableRng;
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::StdRng;

use super::*;
use crate::catalog::{Change, Database, Merge, Object, ObjectKind, Projection, Table};
use crate::communal::Communal;
use crate::container::{Budget, ContainerReader, Containers, LoadWriter};
use crate::depot::{Arrival, Depot, Source};
use crate::ids::{ObjectId, ShardId};
use crate::log::CommitLog;
use crate::upkeep::{Goal, TupleMover};
use crate::values::SqlType;
use crate::values::size::DecodedSize;
use crate::values::test_form::IntegerArrayText;

const TABLE: ObjectId = ObjectId(100);
/// A memory limit that gives chunks of 1 MB, and 7.5 MB to a merge's inputs.
const SMALL_LIMIT: u64 = 80 << 20;
const CHUNK_BYTES: u64 = 1 << 20;

/// A table of a key and a text, loaded by a node that has memory to spare.
struct Fixture {
    store: Communal,
    loader: Arc<Storage>,
    folder: tempfile::TempDir,
}

async fn start(
    store: &Communal,
    name: &str,
    depot: Depot,
    memory_limit_bytes: u64,
) -> Arc<Storage> {
    let log = CommitLog::open(store.clone(), crate::system_clock())
        .await
        .unwrap();
    let mut changes = Vec::new();
    if name == "loader" {
        changes.push(Change::CreateDatabase(Database::new("covey".into(), 1)));
    }
    changes.push(Change::StartNode {
        name: name.into(),
        address: String::new(),
        replaces: None,
    });
    let catalog = log.commit(None, changes).await.unwrap().after;
    let containers = Containers::new(
        store.clone(),
        depot,
        Budget::within(memory_limit_bytes).without_cache(),
        &IntegerArrayText,
    );
    Storage::new(catalog.cluster().node_named(name).unwrap(), log, containers)
}

async fn table(storage: &Storage) -> Arc<Table> {
    let catalog = storage.log.latest().await.unwrap();
    catalog.table(TABLE).unwrap().clone()
}

fn only_part(table: &Table) -> Part {
    let mut parts = Part::all_at(Epoch::LAST, table.containers(), &[], &IntegerArrayText).unwrap();
    parts.remove(0)
}

impl Fixture {
    async fn new() -> Self {
        let store: Communal = Arc::new(InMemory::new());
        let folder = tempfile::tempdir().unwrap();
        let depot = Depot::open(&folder.path().join("loader"), 0).unwrap();
        let loader = start(&store, "loader", depot, 64 << 30).await;
        let columns = vec![
            Column::new(ColumnId(1), "key".into(), SqlType::BigInt),
            Column::new(ColumnId(2), "text".into(), SqlType::Text),
        ];
        let superprojection = Projection {
            name: "p".into(),
            order_by: vec![ColumnId(1)],
            ..Projection::default()
        };
        let kind = ObjectKind::Table(Arc::new(TableDefinition::new(columns, superprojection)));
        let object = Object::new(TABLE, ObjectId::ROOT, "t".into(), kind, ObjectId::SUPERUSER);
        loader.commit(Change::Create(object)).await.unwrap();
        Self {
            store,
            loader,
            folder,
        }
    }

    /// Loads one container, whose record lacks its decoded size, as those of format version 1 do.
    async fn load(&self, keys: impl Iterator<Item = i64> + Clone, text: impl Fn(i64) -> String) {
        let definition = table(&self.loader).await.definition.clone();
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_iter_values(keys.clone())),
            Arc::new(StringViewArray::from_iter_values(keys.map(text))),
        ];
        let rows = RecordBatch::try_new(definition.schema(), columns).unwrap();
        let held = self.loader.log.latest().await.unwrap();
        let mut writer = LoadWriter::new(self.loader.clone(), definition, held.version());
        let slice = Slice {
            shard: ShardId::REPLICA,
            partition: None,
        };
        writer.push(slice, rows).await.unwrap();
        let mut loaded = writer.finish().await.unwrap();
        Arc::make_mut(&mut loaded.containers[0]).decoded = None;
        let load = Change::Load {
            table: TABLE,
            design: 0,
            loaded,
        };
        self.loader.commit(load).await.unwrap();
    }

    async fn small_node(&self, depot_bytes: u64) -> Arc<Storage> {
        let depot = Depot::open(&self.folder.path().join("small"), depot_bytes).unwrap();
        start(&self.store, "small", depot, SMALL_LIMIT).await
    }
}

async fn merge_all(storage: &Arc<Storage>) {
    TupleMover::new(storage.clone())
        .reach(Goal::FewestContainers, TABLE, &[ShardId::REPLICA])
        .await
        .unwrap();
}

/// Asserts that the table has just these rows, that each container has them in order, and that no
/// chunk is too large.
async fn assert_rows(storage: &Storage, expected_keys: Range<i64>, text: impl Fn(i64) -> String) {
    let table = table(storage).await;
    let mut all_keys = Vec::new();
    for part in Part::all_at(Epoch::LAST, table.containers(), &[], &IntegerArrayText).unwrap() {
        let reader = ContainerReader::open(&storage.containers, part)
            .await
            .unwrap();
        let mut keys = Vec::new();
        for chunk in 0..reader.chunks().len() {
            let columns = reader.read(chunk, &table.definition.columns).await.unwrap();
            let rows = RecordBatch::try_new(table.definition.schema(), columns).unwrap();
            assert!(DecodedSize::of(&rows).bytes <= CHUNK_BYTES);
            let chunk_keys = rows.column(0).as_primitive::<Int64Type>().values();
            let texts = rows.column(1).as_string_view();
            for (row, &key) in chunk_keys.iter().enumerate() {
                assert!(texts.value(row) == text(key), "row {key}");
                keys.push(key);
            }
        }
        assert!(keys.is_sorted());
        all_keys.extend(keys);
    }
    all_keys.sort_unstable();
    assert_eq!(all_keys, Vec::from_iter(expected_keys));
}

/// A text that is short, but for a run of keys whose texts take nearly all the bytes.
fn skewed(key: i64) -> String {
    let is_long = (4000..4160).contains(&key);
    format!("{key:05}").repeat(if is_long { 10_000 } else { 1 })
}

#[tokio::test]
async fn rows_that_outweigh_the_budget_are_merged_in_small_chunks() {
    let fixture = Fixture::new().await;
    let text = |key: i64| skewed(key).repeat(2);
    for first in 0..2 {
        fixture.load((first..9000).step_by(2), text).await;
    }
    let node = fixture.small_node(0).await;
    merge_all(&node).await;
    let merged = table(&node).await;
    assert_eq!(merged.container_count(), 1);
    let stored = merged.files().next().unwrap();
    assert!(stored.container.decoded.unwrap().bytes > 16_000_000);
    assert_rows(&node, 0..9000, text).await;
}

#[tokio::test]
async fn a_file_of_format_1_with_nothing_to_convert_is_rewritten_only_on_request() {
    let fixture = Fixture::new().await;
    fixture.load(0..100, skewed).await;
    let node = fixture.small_node(0).await;
    let mover = TupleMover::new(node.clone());
    node.log.latest().await.unwrap();
    mover.step(|_| true).await.unwrap();
    assert!(mover.operations().is_empty());

    merge_all(&node).await;
    let rewritten = table(&node).await;
    let stored = rewritten.files().next().unwrap();
    assert!(!stored.container.is_format_1_file());
    assert_rows(&node, 0..100, skewed).await;
}

#[tokio::test]
async fn rows_too_wide_to_hold_side_by_side_are_left_apart() {
    let fixture = Fixture::new().await;
    for key in 0..2 {
        fixture.load(key..key + 1, |_| "x".repeat(5 << 20)).await;
    }
    let node = fixture.small_node(0).await;
    merge_all(&node).await;
    assert_eq!(table(&node).await.container_count(), 2);
}

#[tokio::test]
async fn a_merge_whose_file_outgrows_the_budget_starts_another() {
    let fixture = Fixture::new().await;
    let letters = Alphanumeric.sample_string(&mut StdRng::seed_from_u64(1), 15_000_000);
    let text = |key: i64| letters[key as usize * 50_000..][..50_000].to_owned();
    fixture.load(0..300, text).await;
    let node = fixture.small_node(0).await;
    let catalog = node.log.latest().await.unwrap();
    let before = table(&node).await;
    let sources: Vec<_> = before.files().collect();
    let outputs = merge(&node, &before.definition, &sources, Epoch(0), &catalog)
        .await
        .unwrap();
    assert_eq!(outputs.len(), 2);
    for output in &outputs {
        assert_eq!(
            output.row_ids.as_ref().unwrap().0.len(),
            output.container.row_count
        );
    }
    let merge = Merge {
        table: TABLE,
        inputs: vec![sources[0].container.id],
        ahm: Epoch(0),
        outputs,
    };
    node.commit(Change::Merge(merge)).await.unwrap();
    assert_rows(&node, 0..300, text).await;
}

#[tokio::test]
async fn a_depot_cuts_a_large_chunk_and_the_file_still_stands_in_for_its_copy() {
    let fixture = Fixture::new().await;
    fixture.load(0..5000, skewed).await;
    let node = fixture.small_node(u64::MAX).await;
    let table = table(&node).await;
    let file = table.files().next().unwrap().container.file().unwrap();
    node.containers
        .warm(file, Arrival::new(Source::Communal))
        .await
        .unwrap();
    assert_rows(&node, 0..5000, skewed).await;

    let part = only_part(&table);
    let reader = ContainerReader::open(&node.containers, part).await.unwrap();
    let last = reader.chunks().len() - 1;
    let from_copy = reader.read(last, &table.definition.columns).await.unwrap();
    node.containers.clear_depot();
    assert_eq!(
        reader.read(last, &table.definition.columns).await.unwrap(),
        from_copy
    );
}

#[tokio::test]
async fn an_input_whose_copy_is_evicted_goes_on_from_the_same_row() {
    let fixture = Fixture::new().await;
    fixture.load(0..5000, skewed).await;
    let node = fixture.small_node(u64::MAX).await;
    let table = table(&node).await;
    let file = table.files().next().unwrap().container.file().unwrap();
    node.containers
        .warm(file, Arrival::new(Source::Communal))
        .await
        .unwrap();

    let layout = Layout::new(&table.definition, false, CHUNK_BYTES).unwrap();
    let part = only_part(&table);
    let mut input = Input::open(&node.containers, part, &layout).await.unwrap();
    let mut keys = Vec::new();
    while input.fill(&layout).await.unwrap() {
        let columns = input.take_through(&input.last_key());
        keys.extend_from_slice(columns[0].as_primitive::<Int64Type>().values());
        node.containers.clear_depot();
    }
    assert_eq!(keys, Vec::from_iter(0..5000));
}
