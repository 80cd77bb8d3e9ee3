//! Checkpoints and floors that are damaged.

use super::*;

const INTERVAL: u64 = 10;

/// Writes up to this entry, which lets go of every older catalog, and then trims.
async fn trim_at(log: &Arc<CommitLog>, last: u64) -> Result<Trimmed> {
    write_up_to(log, last - 1).await;
    let renewal = Change::RenewLease {
        holder: Incarnation(1),
        oldest: Version(last - 1),
    };
    log.commit(None, vec![renewal]).await.unwrap();
    log.trim(&log.cached(), INTERVAL).await
}

/// A database with checkpoints 20 and 30, and entries 21 to 35.
async fn trimmed_database() -> (Arc<FaultyStore>, Arc<CommitLog>) {
    let (store, log) = new_database([]).await;
    for last in [10, 20, 30, 35] {
        trim_at(&log, last).await.unwrap();
    }
    assert_eq!(
        list_numbers(&log.store, "checkpoint").await.unwrap(),
        [20, 30]
    );
    assert_eq!(
        list_numbers(&log.store, "log").await.unwrap(),
        Vec::from_iter(21..=35)
    );
    (store, log)
}

#[tokio::test]
async fn any_one_checkpoint_or_floor_may_be_damaged() {
    for damaged in [
        object_path("checkpoint", 20),
        object_path("checkpoint", 30),
        object_path("floor", 1),
        object_path("floor", 2),
    ] {
        let (store, _) = trimmed_database().await;
        let expected = stored_schemas(store.clone()).await;
        flip_a_bit(&store, &damaged).await;
        assert_eq!(stored_schemas(store.clone()).await, expected);

        let log = open(store).await.unwrap();
        for last in [40, 50] {
            trim_at(&log, last).await.unwrap();
        }
        assert_eq!(
            list_numbers(&log.store, "checkpoint").await.unwrap(),
            [40, 50]
        );
    }
}

#[tokio::test]
async fn a_checkpoint_may_be_lost_empty_misnamed_or_damaged_in_its_version() {
    let (store, _) = trimmed_database().await;
    let newest = object_path("checkpoint", 30);
    let older = stored_bytes(&store, &object_path("checkpoint", 20)).await;
    for bytes in [Bytes::new(), older, "covey-checkpoint 6 0\n{}".into()] {
        store.put(&newest, bytes.into()).await.unwrap();
        assert_eq!(
            open(store.clone()).await.unwrap().cached().version(),
            Version(35)
        );
    }
    store.delete(&newest).await.unwrap();
    assert_eq!(open(store).await.unwrap().cached().version(), Version(35));
}

#[tokio::test]
async fn a_damaged_checkpoint_is_soon_replaced_and_never_becomes_the_floor() {
    let (store, log) = trimmed_database().await;
    flip_a_bit(&store, &object_path("checkpoint", 30)).await;
    trim_at(&log, 36).await.unwrap();
    assert_eq!(
        list_numbers(&log.store, "checkpoint").await.unwrap(),
        [20, 30, 36]
    );
    assert_eq!(log.refresh_floor().await.unwrap(), Version(20));
}

#[tokio::test]
async fn a_lone_checkpoint_with_no_log_before_it_gets_a_second_at_once() {
    let (store, log) = new_database([]).await;
    trim_at(&log, 10).await.unwrap();
    for slot in 1..=10 {
        store.delete(&object_path("log", slot)).await.unwrap();
    }
    trim_at(&open(store.clone()).await.unwrap(), 12)
        .await
        .unwrap();
    flip_a_bit(&store, &object_path("checkpoint", 10)).await;
    assert_eq!(open(store).await.unwrap().cached().version(), Version(12));
}

#[tokio::test]
async fn nothing_is_trimmed_for_a_checkpoint_that_does_not_read_back() {
    let (store, log) = trimmed_database().await;
    write_up_to(&log, 40).await;
    store.next_puts.lock().push_back(Fault::WriteGarbage);
    assert_damaged(
        log.trim(&log.cached(), INTERVAL).await,
        "checkpoint/00000000000000000040",
    );
    assert_eq!(
        list_numbers(&log.store, "checkpoint").await.unwrap(),
        [20, 30]
    );
    assert_eq!(
        list_numbers(&log.store, "log").await.unwrap(),
        Vec::from_iter(21..=40)
    );
}

#[tokio::test]
async fn falling_back_never_ends_at_an_older_catalog() {
    let (store, _) = trimmed_database().await;
    flip_a_bit(&store, &object_path("checkpoint", 30)).await;
    for slot in 26..=35 {
        store.delete(&object_path("log", slot)).await.unwrap();
    }
    assert_damaged(open(store.clone()).await, "checkpoint/00000000000000000030");
    flip_a_bit(&store, &object_path("checkpoint", 20)).await;
    assert_damaged(open(store).await, "its checksum does not match");
}
