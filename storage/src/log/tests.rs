use std::collections::VecDeque;

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult,
};

use super::*;
use crate::catalog::{Database, Projection, TableDefinition};
use crate::ids::TableId;

#[derive(Debug)]
enum Fault {
    FailBeforeWriting,
    FailAfterWriting,
    /// Another node takes the slot first, with these changes.
    LoseTo(Vec<Change>),
}

#[derive(Debug, Default)]
struct FaultyStore {
    objects: InMemory,
    next_puts: parking_lot::Mutex<VecDeque<Fault>>,
}

impl std::fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.objects.fmt(f)
    }
}

type StoreResult<T> = object_store::Result<T>;

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> StoreResult<PutResult> {
        let timed_out = object_store::Error::Generic { store: "faulty", source: "timed out".into() };
        let fault = self.next_puts.lock().pop_front();
        match fault {
            Some(Fault::FailBeforeWriting) => return Err(timed_out),
            Some(Fault::FailAfterWriting) => {
                return self.objects.put_opts(path, payload, options).await.and(Err(timed_out));
            }
            Some(Fault::LoseTo(changes)) => {
                let entry = LOG_ENTRY.encode(&Entry { commit_id: Uuid::new_v4(), changes }).unwrap();
                self.objects.put(path, entry.into()).await?;
            }
            None => {}
        }
        self.objects.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> StoreResult<Box<dyn MultipartUpload>> {
        self.objects.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> StoreResult<GetResult> {
        self.objects.get_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, StoreResult<Path>>) -> BoxStream<'static, StoreResult<Path>> {
        self.objects.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, StoreResult<ObjectMeta>> {
        self.objects.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> StoreResult<ListResult> {
        self.objects.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> StoreResult<()> {
        self.objects.copy_opts(from, to, options).await
    }
}

fn create_table(id: u64, name: &str) -> Vec<Change> {
    let superprojection = Projection { name: format!("{name}_super"), order_by: vec![], segmented_by: None };
    vec![Change::CreateTable(TableDefinition { id: TableId(id), name: name.into(), columns: vec![], superprojection })]
}

async fn new_database(faults: impl IntoIterator<Item = Fault>) -> (Arc<FaultyStore>, CommitLog) {
    let store = Arc::new(FaultyStore::default());
    let log = CommitLog::open(store.clone()).await.unwrap();
    log.commit(None, vec![Change::CreateDatabase(Database::new("covey".into(), 2))]).await.unwrap();
    store.next_puts.lock().extend(faults);
    (store, log)
}

async fn stored_tables(store: Arc<FaultyStore>) -> Vec<String> {
    assert!(store.next_puts.lock().is_empty(), "every fault fired");
    let catalog = CommitLog::open(store).await.unwrap().cached();
    catalog.tables().map(|table| table.definition.name.clone()).collect()
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_lands_once() {
    let (store, log) = new_database([Fault::FailBeforeWriting, Fault::FailAfterWriting]).await;
    assert_eq!(log.commit(None, create_table(1, "a")).await.unwrap().version(), Version(2));
    assert_eq!(stored_tables(store).await, ["a"]);
}

#[tokio::test]
async fn a_commit_that_cannot_be_confirmed_is_in_doubt() {
    let (_, log) = new_database((0..APPEND_ATTEMPTS).map(|_| Fault::FailBeforeWriting)).await;
    assert!(matches!(log.commit(None, create_table(1, "a")).await, Err(Error::CommitInDoubt { .. })));
}

#[tokio::test]
async fn the_loser_of_a_race_takes_the_next_slot() {
    let (store, log) = new_database([Fault::LoseTo(create_table(1, "a"))]).await;
    assert_eq!(log.commit(None, create_table(2, "b")).await.unwrap().version(), Version(3));
    assert_eq!(stored_tables(store).await, ["a", "b"]);
}

#[tokio::test]
async fn the_loser_of_a_race_is_checked_against_the_winner() {
    let (store, log) = new_database([Fault::LoseTo(create_table(1, "a"))]).await;
    assert!(matches!(log.commit(None, create_table(2, "a")).await, Err(Error::TableExists(_))));
    assert_eq!(stored_tables(store).await, ["a"]);
}

#[tokio::test]
async fn a_replaced_process_cannot_commit() {
    let (_, log) = new_database([]).await;
    for replaces in [None, Some(Incarnation(1))] {
        log.commit(None, vec![Change::StartNode { name: "n".into(), address: String::new(), replaces }]).await.unwrap();
    }
    assert!(matches!(log.commit(Some(Incarnation(1)), create_table(1, "a")).await, Err(Error::Fenced)));
    log.commit(Some(Incarnation(2)), create_table(1, "a")).await.unwrap();
}

#[tokio::test]
async fn a_gap_is_not_taken_for_the_end() {
    let (store, log) = new_database([]).await;
    log.commit(None, create_table(1, "a")).await.unwrap();
    log.commit(None, create_table(2, "b")).await.unwrap();
    store.delete(&path(Version(2))).await.unwrap();
    assert!(matches!(CommitLog::open(store).await, Err(Error::Damaged { .. })));
}
