//! Commits that meet faults and rivals, and what the other tests of the log share.

mod checkpoints;
mod clocks;
mod faulty_store;
mod losses;

use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use self::faulty_store::{Fault, FaultyStore};
use super::*;
use crate::catalog::{Database, Object, ObjectKind};
use crate::ids::{Incarnation, ObjectId};

fn create_database() -> Vec<Change> {
    vec![Change::CreateDatabase(Database::new("covey".into(), 2))]
}

fn create_schema(id: u64, name: &str) -> Vec<Change> {
    let id = ObjectId(100 + id);
    let kind = ObjectKind::Schema { temporary_on: None };
    let schema = Object::new(id, ObjectId(1), name.into(), kind, ObjectId::SUPERUSER);
    vec![Change::Create(schema)]
}

async fn open(store: Arc<FaultyStore>) -> Result<Arc<CommitLog>> {
    CommitLog::open(store, crate::system_clock()).await
}

async fn new_database(
    faults: impl IntoIterator<Item = Fault>,
) -> (Arc<FaultyStore>, Arc<CommitLog>) {
    let store = Arc::new(FaultyStore::default());
    let log = open(store.clone()).await.unwrap();
    log.commit(None, create_database()).await.unwrap();
    store.next_puts.lock().extend(faults);
    (store, log)
}

/// Commits one schema in each entry, until the log ends at this one.
async fn write_up_to(log: &Arc<CommitLog>, last: u64) {
    let first = log.latest().await.unwrap().version().0 + 1;
    for slot in first..=last {
        let changes = create_schema(slot, &format!("s{slot}"));
        log.commit(None, changes).await.unwrap();
    }
}

async fn stored_bytes(store: &FaultyStore, path: &Path) -> Bytes {
    store.get(path).await.unwrap().bytes().await.unwrap()
}

async fn flip_a_bit(store: &FaultyStore, path: &Path) {
    let mut bytes = stored_bytes(store, path).await.to_vec();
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
    let committed = log.commit(None, create_schema(1, "a")).await.unwrap();
    assert_eq!(committed.after.version(), Version(2));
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
    let faults = (0..communal::BACKOFF.max_attempts).map(|_| Fault::Forbid);
    let (_, log) = new_database(faults).await;
    assert!(matches!(
        log.commit(None, create_schema(1, "a")).await,
        Err(Error::CommitInDoubt { .. })
    ));
}

#[tokio::test]
async fn a_commit_that_cannot_be_confirmed_is_in_doubt() {
    let faults = (0..communal::BACKOFF.max_attempts).map(|_| Fault::FailBeforeWriting);
    let (_, log) = new_database(faults).await;
    assert!(matches!(
        log.commit(None, create_schema(1, "a")).await,
        Err(Error::CommitInDoubt { .. })
    ));
}

#[tokio::test]
async fn the_loser_of_a_race_takes_the_next_slot() {
    let (store, log) = new_database([Fault::LoseTo(create_schema(1, "a"))]).await;
    let committed = log.commit(None, create_schema(2, "b")).await.unwrap();
    assert_eq!(committed.after.version(), Version(3));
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
        let start = Change::StartNode {
            name: "n".into(),
            address: String::new(),
            replaces,
        };
        log.commit(None, vec![start]).await.unwrap();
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
    let slot = object_path("log", 2);
    let sound = stored_bytes(&store, &slot).await;
    let altered = str::from_utf8(&sound).unwrap().replace("\"a\"", "\"b\"");
    store.put(&slot, altered.into()).await.unwrap();
    let error = open(store).await.err().unwrap().to_string();
    assert_eq!(
        error,
        "log entry \"log/00000000000000000002\" is damaged: its checksum does not match"
    );
}
