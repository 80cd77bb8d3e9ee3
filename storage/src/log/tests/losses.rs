//! Entries that are lost or replaced. The clock is paused, so a listing takes no time, and one is
//! always due.

use super::*;
use crate::backup::back_up;

async fn lose(store: &FaultyStore, slots: impl IntoIterator<Item = u64>) {
    for slot in slots {
        store.delete(&object_path("log", slot)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn no_one_takes_a_gap_of_any_length_for_the_end() {
    for last_lost in [2, 3, 8] {
        let (store, log) = new_database([]).await;
        let late = open(store.clone()).await.unwrap();
        write_up_to(&log, 9).await;
        lose(&store, 2..=last_lost).await;

        let missing = "\"log/00000000000000000002\" is missing";
        assert_damaged(late.commit(None, create_schema(20, "late")).await, missing);
        assert_damaged(late.latest().await, missing);
        assert_damaged(late.follow().await, missing);
        assert_damaged(open(store.clone()).await, missing);
        let target = Arc::new(InMemory::new());
        let backup = back_up(store.clone(), target, crate::system_clock(), |_| {});
        assert_damaged(backup.await, missing);
        assert!(late.read(Version(2)).await.unwrap().is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_goes_on_once_the_lost_entry_is_put_back() {
    let (store, log) = new_database([]).await;
    let late = open(store.clone()).await.unwrap();
    write_up_to(&log, 3).await;
    store
        .rename(&object_path("log", 2), &"aside".into())
        .await
        .unwrap();
    assert_damaged(late.latest().await, "is missing");
    assert_damaged(late.check_sound(), "is missing");
    store
        .rename(&"aside".into(), &object_path("log", 2))
        .await
        .unwrap();
    assert_eq!(late.latest().await.unwrap().version(), Version(3));
    late.check_sound().unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_idle_node_mends_the_newest_entry_within_a_second() {
    let (store, log) = new_database([]).await;
    write_up_to(&log, 2).await;
    lose(&store, [2]).await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    log.follow().await.unwrap();
    assert_eq!(stored_schemas(store).await, ["s2"]);
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_bridges_entries_that_are_lost_or_damaged() {
    for is_lost in [true, false] {
        let (store, log) = new_database([]).await;
        let late = open(store.clone()).await.unwrap();
        write_up_to(&log, 4).await;
        log.write_checkpoint(&log.cached()).await.unwrap();
        write_up_to(&log, 5).await;
        if is_lost {
            lose(&store, [3]).await;
        } else {
            flip_a_bit(&store, &object_path("log", 3)).await;
        }
        assert_eq!(late.latest().await.unwrap().version(), Version(5));
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_mends_the_newest_entry_before_it_builds_on_it() {
    let (store, log) = new_database([]).await;
    write_up_to(&log, 2).await;
    lose(&store, [2]).await;
    write_up_to(&log, 3).await;
    assert_eq!(stored_schemas(store.clone()).await, ["s2", "s3"]);

    flip_a_bit(&store, &object_path("log", 3)).await;
    write_up_to(&log, 4).await;
    assert_eq!(stored_schemas(store).await, ["s2", "s3", "s4"]);
}

#[tokio::test(start_paused = true)]
async fn the_loss_of_several_newest_entries_stops_the_node_that_knew_them_and_shows_to_others() {
    let (store, log) = new_database([]).await;
    write_up_to(&log, 4).await;
    lose(&store, 3..=4).await;
    assert_damaged(
        log.commit(None, create_schema(20, "next")).await,
        "no longer has its predecessor",
    );
    assert_damaged(open(store).await, "\"log/00000000000000000003\" is missing");
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_newest_entry_was_replaced_stops_for_good() {
    for other_last in [2, 3] {
        let (store, log) = new_database([]).await;
        log.commit(None, create_schema(20, "lost")).await.unwrap();
        lose(&store, [2]).await;
        let other = open(store.clone()).await.unwrap();
        write_up_to(&other, other_last).await;
        if other_last == 3 {
            assert_damaged(log.follow().await, "it has forked");
        }
        assert_damaged(
            log.commit(None, create_schema(21, "next")).await,
            "it has forked",
        );

        write_up_to(&other, 5).await;
        other.write_checkpoint(&other.cached()).await.unwrap();
        assert_damaged(log.latest().await, "it has forked");
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_was_replaced_is_found_at_a_start_with_or_without_a_checkpoint() {
    for has_checkpoint in [false, true] {
        let (store, log) = new_database([]).await;
        let copy = Arc::new(FaultyStore {
            objects: store.objects.fork(),
            ..FaultyStore::default()
        });
        write_up_to(&log, 3).await;
        let other = open(copy.clone()).await.unwrap();
        write_up_to(&other, 2).await;
        if has_checkpoint {
            other.write_checkpoint(&other.cached()).await.unwrap();
        }
        let slot = object_path("log", 3);
        let foreign_entry = stored_bytes(&store, &slot).await;
        copy.put(&slot, foreign_entry.into()).await.unwrap();
        assert_damaged(
            open(copy).await,
            "\"log/00000000000000000003\" does not follow",
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_chain_may_begin_after_unchained_entries_but_never_ends() {
    let store = Arc::new(FaultyStore::default());
    let put_unchained = async |slot, changes: Vec<Change>| {
        let commits = vec![changes.into_iter().map(Arc::new).collect()];
        let entry = Entry {
            id: Uuid::new_v4(),
            previous: None,
            time_micros: 0,
            running_micros: None,
            commits,
        };
        store
            .put(
                &object_path("log", slot),
                LOG_ENTRY.encode(&entry).unwrap().into(),
            )
            .await
            .unwrap();
    };
    put_unchained(1, create_database()).await;
    put_unchained(2, create_schema(2, "s2")).await;
    write_up_to(&open(store.clone()).await.unwrap(), 3).await;
    assert_eq!(stored_schemas(store.clone()).await, ["s2", "s3"]);

    put_unchained(4, create_schema(4, "s4")).await;
    assert_damaged(
        open(store.clone()).await,
        "\"log/00000000000000000004\" does not follow",
    );
    put_unchained(2, create_schema(2, "other")).await;
    assert_damaged(
        open(store.clone()).await,
        "\"log/00000000000000000003\" does not follow",
    );
}

#[tokio::test(start_paused = true)]
async fn containers_without_a_log_are_not_taken_for_an_empty_store() {
    let store = Arc::new(FaultyStore::default());
    store
        .put(&"data/8796093022213-7.parquet".into(), "rows".into())
        .await
        .unwrap();
    assert_damaged(open(store).await, "\"log/00000000000000000001\" is missing");
}
