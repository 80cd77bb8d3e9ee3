//! One process's view of the store. Any request may be slow, fail before or after it acts, or be
//! the process's last.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::world::World;

/// How long a process is cut off: longer than a writer tries to learn whether its entry has landed.
const OUTAGE: Duration = Duration::from_secs(2);

/// What a store holds.
#[derive(Default)]
pub(crate) struct Bucket {
    pub(crate) objects: InMemory,
    /// When each object was written, by the simulation's clock.
    dates: Mutex<BTreeMap<Path, SystemTime>>,
    /// An object that no one sees until it is put back.
    pub(crate) lost: Mutex<Option<Path>>,
}

impl Bucket {
    fn is_lost(&self, path: &Path) -> bool {
        self.lost.lock().as_ref() == Some(path)
    }

    fn dated(&self, object: ObjectMeta) -> ObjectMeta {
        let date = self.dates.lock()[&object.location];
        ObjectMeta {
            last_modified: date.into(),
            ..object
        }
    }

    async fn put(
        &self,
        world: &World,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let written = self.objects.put_opts(path, payload, options).await?;
        // Like S3, the bucket dates objects in whole seconds.
        let date =
            SystemTime::UNIX_EPOCH + Duration::from_secs(world.true_micros() as u64 / 1_000_000);
        self.dates.lock().insert(path.clone(), date);
        Ok(written)
    }
}

/// Which objects a process has written to, and which it has found missing while they were lost.
#[derive(Default)]
struct Trail {
    written: BTreeSet<Path>,
    missed: BTreeSet<Path>,
}

#[derive(Clone)]
pub(crate) struct FaultyStore {
    world: Arc<World>,
    bucket: Arc<Bucket>,
    trail: Arc<Mutex<Trail>>,
    cut_off_at: Arc<Mutex<Option<Instant>>>,
    has_crashed: Arc<AtomicBool>,
}

fn timed_out() -> Error {
    Error::Generic {
        store: "faulty",
        source: "timed out".into(),
    }
}

impl FaultyStore {
    pub(crate) fn new(world: Arc<World>, bucket: Arc<Bucket>) -> Self {
        Self {
            world,
            bucket,
            trail: Arc::default(),
            cut_off_at: Arc::default(),
            has_crashed: Arc::default(),
        }
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.has_crashed.load(Ordering::Relaxed)
    }

    /// A request's way to the store, or its reply's way back.
    async fn travel(&self) -> Result<()> {
        let world = &self.world;
        let faults = world.faults();
        let max_pause_millis = if world.chance(faults.stall) {
            150_000
        } else {
            faults.latency_millis
        };
        world.pause(max_pause_millis).await;
        if world.chance(faults.crash) {
            self.has_crashed.store(true, Ordering::Relaxed);
        }
        if self.has_crashed() {
            std::future::pending::<()>().await;
        }
        let is_cut_off = self
            .cut_off_at
            .lock()
            .is_some_and(|start| start.elapsed() < OUTAGE);
        if is_cut_off || world.chance(faults.error) {
            Err(timed_out())
        } else {
            Ok(())
        }
    }

    async fn read(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        if self.bucket.is_lost(path) {
            self.trail.lock().missed.insert(path.clone());
            self.world.model.lock().count("lost entries met");
            return Err(Error::NotFound {
                path: path.to_string(),
                source: "lost".into(),
            });
        }
        let found = self.bucket.objects.get_opts(path, options).await?;
        Ok(GetResult {
            meta: self.bucket.dated(found.meta),
            ..found
        })
    }

    /// Asserts that a lost entry is replaced only by itself, or by a write that was already being
    /// sent.
    async fn check_fills_no_gap(&self, path: &Path, payload: &PutPayload) {
        let is_first_try = self.trail.lock().written.insert(path.clone());
        let has_missed = self.trail.lock().missed.contains(path);
        if is_first_try
            && has_missed
            && let Ok(lost) = self.bucket.objects.get(path).await
        {
            assert!(
                lost.bytes().await.unwrap() == bytes::Bytes::from(payload.clone()),
                "a node wrote into a gap"
            );
        }
    }

    async fn request<T>(&self, act: impl Future<Output = Result<T>>) -> Result<T> {
        self.travel().await?;
        let outcome = act.await;
        self.travel().await?;
        outcome
    }

    fn meets_error(&self) -> bool {
        self.world.chance(self.world.faults().error)
    }

    async fn delete_one(self, path: Path) -> Result<Path> {
        self.request(self.bucket.objects.delete(&path)).await?;
        Ok(path)
    }

    async fn list_all(self, prefix: Option<Path>) -> Result<Vec<ObjectMeta>> {
        let bucket = &self.bucket;
        let listing = async { bucket.objects.list(prefix.as_ref()).try_collect().await };
        let mut objects: Vec<ObjectMeta> = self.request(listing).await?;
        objects.retain(|object| !bucket.is_lost(&object.location));
        Ok(objects
            .into_iter()
            .map(|object| bucket.dated(object))
            .collect())
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("faulty")
    }
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("faulty")
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.check_fills_no_gap(path, &payload).await;
        let world = self.world.clone();
        let bucket = self.bucket.clone();
        let path = path.clone();
        let put = async move { bucket.put(&world, &path, payload, options).await };
        if self.meets_error() {
            // The write lands long after its sender has given up.
            let world = self.world.clone();
            tokio::spawn(async move {
                world.pause(20_000).await;
                put.await
            });
            return Err(timed_out());
        }
        let written = self.request(put).await?;
        if self.meets_error() {
            *self.cut_off_at.lock() = Some(Instant::now());
            return Err(timed_out());
        }
        if self.meets_error() {
            // A client that retries by itself finds its own object.
            return Err(Error::AlreadyExists {
                path: String::new(),
                source: "retried".into(),
            });
        }
        Ok(written)
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.request(self.read(path, options)).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path| store.clone().delete_one(path);
        paths.map_ok(delete).try_buffered(32).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        futures::stream::once(self.clone().list_all(prefix.cloned()))
            .map_ok(|objects| futures::stream::iter(objects).map(Ok))
            .try_flatten()
            .boxed()
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("covey writes objects whole")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        unreachable!("covey lists whole folders")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("covey copies no objects")
    }
}
