//! A MinIO server in a temporary folder, behind a proxy.

use std::process::Stdio;
use std::time::Duration;

use covey_slt::Cluster;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::proxy::Proxy;
use crate::COVEY;

const KEY: &str = "covey-test-key";

pub(super) struct MinIo {
    pub(super) proxy: Proxy,
    _server: Child,
    folder: TempDir,
}

async fn is_ready(address: &str) -> std::io::Result<bool> {
    let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
    stream
        .write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: minio\r\n\r\n")
        .await?;
    stream.read_to_string(&mut reply).await?;
    Ok(reply.starts_with("HTTP/1.0 200"))
}

impl MinIo {
    pub(super) async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::create_dir_all(folder.path().join("data/bucket")).unwrap();
        let address = std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .to_string();
        let mut command = Command::new("minio");
        command
            .args([
                "server",
                "data",
                "--quiet",
                "--certs-dir",
                "certs",
                "--address",
                &address,
            ])
            .current_dir(&folder);
        command.envs([("MINIO_ROOT_USER", KEY), ("MINIO_ROOT_PASSWORD", KEY)]);
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        let mut server = command
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .expect("minio is on the PATH");
        while !is_ready(&address).await.unwrap_or(false) {
            assert_eq!(
                server.try_wait().unwrap(),
                None,
                "minio stopped as it started"
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Self {
            proxy: Proxy::start(|_| address).await,
            _server: server,
            folder,
        }
    }

    /// Those that have been neither completed nor aborted.
    pub(super) fn open_upload_count(&self) -> usize {
        let objects = std::fs::read_dir(self.folder.path().join("data/.minio.sys/multipart"))
            .unwrap()
            .flatten();
        objects
            .flat_map(|object| std::fs::read_dir(object.path()))
            .flatten()
            .count()
    }

    /// With no nodes yet.
    pub(super) fn cluster(&self, location: &str, flags: &[&str]) -> Cluster {
        let mut cluster = Cluster::new(COVEY, flags).unwrap();
        cluster.environment = vec![
            ("COVEY_STORAGE", location.into()),
            (
                "AWS_ENDPOINT_URL",
                format!("http://127.0.0.1:{}", self.proxy.port),
            ),
            ("AWS_ACCESS_KEY_ID", KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", KEY.into()),
        ];
        cluster
    }
}
