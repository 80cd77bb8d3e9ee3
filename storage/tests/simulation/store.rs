//! One process's view of the store. Any request may be slow, fail before or after it acts, or be the process's last.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use crate::world::World;

#[derive(Clone)]
pub(crate) struct FaultyStore {
    world: Arc<World>,
    has_crashed: Arc<AtomicBool>,
}

fn timed_out() -> Error {
    Error::Generic { store: "faulty", source: "timed out".into() }
}

impl FaultyStore {
    pub(crate) fn new(world: Arc<World>) -> Self {
        Self { world, has_crashed: Arc::default() }
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.has_crashed.load(Ordering::Relaxed)
    }

    /// A request's way to the store, or its reply's way back.
    async fn travel(&self) -> Result<()> {
        let (world, faults) = (&self.world, self.world.faults());
        world.pause(if world.chance(faults.stall) { 150_000 } else { faults.latency_millis }).await;
        if world.chance(faults.crash) {
            self.has_crashed.store(true, Ordering::Relaxed);
        }
        if self.has_crashed() {
            std::future::pending::<()>().await;
        }
        if world.chance(faults.error) { Err(timed_out()) } else { Ok(()) }
    }

    async fn request<T>(&self, act: impl Future<Output = Result<T>>) -> Result<T> {
        self.travel().await?;
        let outcome = act.await;
        self.travel().await.and(outcome)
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
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let (world, path) = (self.world.clone(), path.clone());
        let put = async move |world: Arc<World>| world.objects.put_opts(&path, payload, options).await;
        if world.chance(world.faults().error) {
            // The write lands long after its sender has given up.
            tokio::spawn(async move {
                world.pause(20_000).await;
                put(world).await
            });
            return Err(timed_out());
        }
        let written = self.request(put(world)).await?;
        // A client that retries by itself finds its own object.
        match self.world.chance(self.world.faults().error) {
            true => Err(Error::AlreadyExists { path: String::new(), source: "retried".into() }),
            false => Ok(written),
        }
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.request(self.world.objects.get_opts(path, options)).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Path| {
            let store = store.clone();
            async move { store.request(store.world.objects.delete(&path)).await.map(|()| path) }
        };
        paths.map_ok(delete).try_buffered(32).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, prefix) = (self.clone(), prefix.cloned());
        futures::stream::once(
            async move { store.request(async { Ok(store.world.objects.list(prefix.as_ref())) }).await },
        )
        .try_flatten()
        .boxed()
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("covey writes objects whole")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        unreachable!("covey lists whole folders")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("covey copies no objects")
    }
}
