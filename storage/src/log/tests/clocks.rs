//! Nodes whose clocks are wrong. The store's clock is the machine's.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use super::*;
use crate::container::{Budget, Containers};
use crate::depot::Depot;
use crate::transaction::Transaction;
use crate::values::test_form::IntegerArrayText;
use crate::{Storage, system_clock};

const DAY: i64 = 86_400;

struct SkewedNode {
    storage: Arc<Storage>,
    skew_seconds: Arc<AtomicI64>,
    _depot: tempfile::TempDir,
}

impl SkewedNode {
    async fn start(store: &Arc<FaultyStore>, name: &str, skew_seconds: i64) -> Self {
        let skew_seconds = Arc::new(AtomicI64::new(skew_seconds));
        let skew = skew_seconds.clone();
        let clock = Arc::new(move || system_clock()() + skew.load(Ordering::SeqCst) * 1_000_000);
        let log = CommitLog::open(store.clone(), clock).await.unwrap();
        let start = Change::StartNode {
            name: name.into(),
            address: String::new(),
            replaces: None,
        };
        let started = log.commit(None, vec![start]).await.unwrap().after;
        let depot = tempfile::tempdir().unwrap();
        let containers = Containers::new(
            store.clone(),
            Depot::open(depot.path(), 0).unwrap(),
            Budget::within(1 << 30),
            &IntegerArrayText,
        );
        let storage = Storage::new(started.cluster().node_named(name).unwrap(), log, containers);
        Self {
            storage,
            skew_seconds,
            _depot: depot,
        }
    }

    async fn commit_a_transaction(&self) -> Result<()> {
        let snapshot = self.storage.log.latest().await?;
        let slot = snapshot.version().0 + 1;
        let mut transaction = Transaction::new(self.storage.clone(), snapshot);
        transaction.stage(create_schema(slot, &format!("s{slot}")).remove(0))?;
        transaction.commit().await?;
        Ok(())
    }

    /// Renews the node's lease, and returns the horizon after that.
    async fn renew_lease(&self) -> Version {
        let oldest = self.storage.log.latest().await.unwrap().version();
        let renewal = Change::RenewLease {
            holder: self.storage.incarnation,
            oldest,
        };
        let committed = self.storage.commit(renewal).await.unwrap();
        committed.after.retention().horizon
    }

    async fn assert_last_entry_is_dated_right(&self) {
        let log = &self.storage.log;
        let version = log.cached().version();
        let object = log
            .store
            .head(&object_path("log", version.0))
            .await
            .unwrap();
        let entry = log.read(version).await.unwrap().unwrap();
        let error_micros = entry.time_micros - object.last_modified.timestamp_micros();
        assert!(error_micros.abs() < 30_000_000, "{error_micros}");
    }
}

#[tokio::test]
async fn a_node_whose_clock_is_far_off_is_refused_by_name_until_it_is_set() {
    for (skew_seconds, expected) in [
        (70, "70 s ahead of"),
        (DAY, "86400 s ahead of"),
        (-DAY, "86400 s behind"),
    ] {
        let (store, _) = new_database([]).await;
        let node = SkewedNode::start(&store, "wrong", skew_seconds).await;
        node.assert_last_entry_is_dated_right().await;
        let message = node.commit_a_transaction().await.unwrap_err().to_string();
        assert!(
            message.starts_with(&format!(
                "node wrong takes no commits while its clock is {expected}"
            )),
            "{message}"
        );

        node.skew_seconds.store(0, Ordering::SeqCst);
        node.commit_a_transaction().await.unwrap();
    }
}

#[tokio::test]
async fn a_commit_just_after_the_clock_has_jumped_is_dated_right() {
    let (store, _) = new_database([]).await;
    let node = SkewedNode::start(&store, "node", 0).await;
    for skew_seconds in [DAY, 0, -DAY, 45] {
        node.skew_seconds.store(skew_seconds, Ordering::SeqCst);
        node.commit_a_transaction().await.unwrap();
        node.assert_last_entry_is_dated_right().await;
    }
}

#[tokio::test]
async fn a_clock_that_is_a_little_behind_is_corrected_so_that_its_commits_are_in_its_past() {
    let (store, _) = new_database([]).await;
    let node = SkewedNode::start(&store, "node", -45).await;
    node.commit_a_transaction().await.unwrap();
    let log = &node.storage.log;
    let entry = log.read(log.cached().version()).await.unwrap().unwrap();
    assert!(entry.time_micros <= log.corrected_clock()());
}

#[tokio::test(start_paused = true)]
async fn a_lease_lasts_for_a_minute_of_elapsed_time_whatever_the_clocks_say() {
    let (store, _) = new_database([]).await;
    let behind = SkewedNode::start(&store, "behind", -DAY).await;
    let held = behind.storage.log.cached().version();
    let ahead = SkewedNode::start(&store, "ahead", DAY).await;
    tokio::time::sleep(Duration::from_secs(59)).await;
    assert_eq!(ahead.renew_lease().await, held);

    ahead.skew_seconds.store(-DAY, Ordering::SeqCst);
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(ahead.renew_lease().await > held);
}
