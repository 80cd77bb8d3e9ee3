mod checkpoints;
mod clocks;
mod losses;

use std::collections::VecDeque;

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult,
};

use super::*;
use crate::catalog::{Database, Object, ObjectKind};
use crate::ids::{Incarnation, ObjectId};

#[derive(Debug)]
enum Fault {
    FailBeforeWriting,
    FailAfterWriting,
    /// As when the S3 library repeats a write that has landed, and its key has expired meanwhile.
    ForbidAfterWriting,
    Forbid,
    WriteGarbage,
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
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> StoreResult<PutResult> {
        let timed_out = object_store::Error::Generic {
            store: "faulty",
            source: "timed out".into(),
        };
        let forbidden = object_store::Error::PermissionDenied {
            path: path.to_string(),
            source: "403".into(),
        };
        let fault = if path.as_ref().starts_with(PROBES) {
            None
        } else {
            self.next_puts.lock().pop_front()
        };
        match fault {
            Some(Fault::FailBeforeWriting) => return Err(timed_out),
            Some(Fault::FailAfterWriting) => {
                return self
                    .objects
                    .put_opts(path, payload, options)
                    .await
                    .and(Err(timed_out));
            }
            Some(Fault::ForbidAfterWriting) => {
                return self
                    .objects
                    .put_opts(path, payload, options)
                    .await
                    .and(Err(forbidden));
            }
            Some(Fault::Forbid) => return Err(forbidden),
            Some(Fault::WriteGarbage) => {
                return self.objects.put_opts(path, "garbage".into(), options).await;
            }
            Some(Fault::LoseTo(changes)) => {
                let own = Entry::decode(&Bytes::from(payload.clone()), Version(0)).unwrap();
                let commits = vec![changes.into_iter().map(Arc::new).collect()];
                let rival = LOG_ENTRY
                    .encode(&Entry {
                        id: Uuid::new_v4(),
                        commits,
                        ..own
                    })
                    .unwrap();
                self.objects.put(path, rival.into()).await?;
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

    fn delete_stream(
        &self,
        paths: BoxStream<'static, StoreResult<Path>>,
    ) -> BoxStream<'static, StoreResult<Path>> {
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

fn create_schema(id: u64, name: &str) -> Vec<Change> {
    vec![Change::Create(Object::new(
        ObjectId(100 + id),
        ObjectId(1),
        name.into(),
        ObjectKind::Schema { temporary_on: None },
        ObjectId::SUPERUSER,
    ))]
}

async fn open(store: Arc<FaultyStore>) -> Result<Arc<CommitLog>> {
    CommitLog::open(store, crate::system_clock()).await
}

async fn new_database(
    faults: impl IntoIterator<Item = Fault>,
) -> (Arc<FaultyStore>, Arc<CommitLog>) {
    let store = Arc::new(FaultyStore::default());
    let log = open(store.clone()).await.unwrap();
    log.commit(
        None,
        vec![Change::CreateDatabase(Database::new("covey".into(), 2))],
    )
    .await
    .unwrap();
    store.next_puts.lock().extend(faults);
    (store, log)
}

/// Commits one schema in each entry, until the log ends at this one.
async fn write_up_to(log: &Arc<CommitLog>, last: u64) {
    for slot in log.latest().await.unwrap().version().0 + 1..=last {
        log.commit(None, create_schema(slot, &format!("s{slot}")))
            .await
            .unwrap();
    }
}

async fn flip_a_bit(store: &FaultyStore, path: &Path) {
    let mut bytes = store
        .get(path)
        .await
        .unwrap()
        .bytes()
        .await
        .unwrap()
        .to_vec();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    store.put(path, bytes.into()).await.unwrap();
}

#[track_caller]
fn assert_damaged<T>(outcome: Result<T>, expected: &str) {
    match outcome {
        Err(error @ Error::Damaged { .. }) => {
            assert!(error.to_string().contains(expected), "{error}")
        }
        Err(other) => panic!("{other}"),
        Ok(_) => panic!("it succeeded"),
    }
}

async fn stored_schemas(store: Arc<FaultyStore>) -> Vec<String> {
    assert!(store.next_puts.lock().is_empty(), "every fault fired");
    let catalog = open(store).await.unwrap().cached();
    catalog
        .objects()
        .children(ObjectId(1))
        .map(|schema| schema.name.clone())
        .filter(|name| name != "public")
        .collect()
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_lands_once() {
    let (store, log) = new_database([Fault::FailBeforeWriting, Fault::FailAfterWriting]).await;
    assert_eq!(
        log.commit(None, create_schema(1, "a"))
            .await
            .unwrap()
            .after
            .version(),
        Version(2)
    );
    assert_eq!(stored_schemas(store).await, ["a"]);
}

#[tokio::test]
async fn a_commit_that_lands_and_is_then_forbidden_is_acknowledged() {
    let (store, log) = new_database([Fault::ForbidAfterWriting]).await;
    log.commit(None, create_schema(1, "a")).await.unwrap();
    assert_eq!(stored_schemas(store).await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_commit_is_in_doubt_since_an_earlier_try_may_be_on_its_way() {
    let (_, log) = new_database((0..communal::ATTEMPTS).map(|_| Fault::Forbid)).await;
    assert!(matches!(
        log.commit(None, create_schema(1, "a")).await,
        Err(Error::CommitInDoubt { .. })
    ));
}

#[tokio::test]
async fn a_commit_that_cannot_be_confirmed_is_in_doubt() {
    let (_, log) = new_database((0..communal::ATTEMPTS).map(|_| Fault::FailBeforeWriting)).await;
    assert!(matches!(
        log.commit(None, create_schema(1, "a")).await,
        Err(Error::CommitInDoubt { .. })
    ));
}

#[tokio::test]
async fn the_loser_of_a_race_takes_the_next_slot() {
    let (store, log) = new_database([Fault::LoseTo(create_schema(1, "a"))]).await;
    assert_eq!(
        log.commit(None, create_schema(2, "b"))
            .await
            .unwrap()
            .after
            .version(),
        Version(3)
    );
    assert_eq!(stored_schemas(store).await, ["a", "b"]);
}

#[tokio::test]
async fn the_loser_of_a_race_is_checked_against_the_winner() {
    let (store, log) = new_database([Fault::LoseTo(create_schema(1, "a"))]).await;
    assert!(matches!(
        log.commit(None, create_schema(2, "a")).await,
        Err(Error::NameTaken { .. })
    ));
    assert_eq!(stored_schemas(store).await, ["a"]);
}

#[tokio::test]
async fn a_replaced_process_cannot_commit() {
    let (_, log) = new_database([]).await;
    for replaces in [None, Some(Incarnation(1))] {
        log.commit(
            None,
            vec![Change::StartNode {
                name: "n".into(),
                address: String::new(),
                replaces,
            }],
        )
        .await
        .unwrap();
    }
    assert!(matches!(
        log.commit(Some(Incarnation(1)), create_schema(1, "a"))
            .await,
        Err(Error::Fenced)
    ));
    log.commit(Some(Incarnation(2)), create_schema(1, "a"))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_damaged_entry_is_reported_by_name() {
    let (store, log) = new_database([]).await;
    log.commit(None, create_schema(1, "a")).await.unwrap();
    let sound = store
        .get(&path("log", 2))
        .await
        .unwrap()
        .bytes()
        .await
        .unwrap();
    store
        .put(
            &path("log", 2),
            str::from_utf8(&sound)
                .unwrap()
                .replace("\"a\"", "\"b\"")
                .into(),
        )
        .await
        .unwrap();
    let error = open(store).await.err().unwrap().to_string();
    assert_eq!(
        error,
        "log entry \"log/00000000000000000002\" is damaged: its checksum does not match"
    );
}
