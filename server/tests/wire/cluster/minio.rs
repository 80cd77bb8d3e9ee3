//! Runs a MinIO server in a temporary folder, behind a proxy.

use std::process::Stdio;
use std::time::Duration;
use std::{fs, io};

use covey_slt::Cluster;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::proxy::Proxy;
use crate::COVEY;

/// This dummy is both the access key's id and its secret.
const KEY: &str = "covey-test-key";

/// A server with one empty bucket, `bucket`. Dropping it kills the server.
pub(super) struct MinIo {
    pub(super) proxy: Proxy,
    _server: Child,
    folder: TempDir,
}

fn free_address() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().to_string()
}

async fn is_ready(address: &str) -> io::Result<bool> {
    let mut stream = TcpStream::connect(address).await?;
    let request = b"GET /minio/health/cluster HTTP/1.0\r\nHost: minio\r\n\r\n";
    stream.write_all(request).await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    Ok(reply.starts_with("HTTP/1.0 200"))
}

impl MinIo {
    pub(super) async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir_all(folder.path().join("data/bucket")).unwrap();
        let address = free_address();
        let mut server = Command::new("minio")
            .args(["server", "data", "--quiet"])
            .args(["--certs-dir", "certs"])
            .args(["--address", &address])
            .env("MINIO_ROOT_USER", KEY)
            .env("MINIO_ROOT_PASSWORD", KEY)
            .env("MINIO_UPDATE", "off")
            .env("MINIO_BROWSER", "off")
            .current_dir(&folder)
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .expect("minio is on the PATH");
        while !is_ready(&address).await.unwrap_or(false) {
            let exit_status = server.try_wait().unwrap();
            assert_eq!(exit_status, None, "minio stopped as it started");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Self {
            proxy: Proxy::start(|_| address).await,
            _server: server,
            folder,
        }
    }

    /// Counts the multipart uploads that have been neither completed nor aborted.
    pub(super) fn open_upload_count(&self) -> usize {
        let multipart_folder = self.folder.path().join("data/.minio.sys/multipart");
        let mut count = 0;
        // Each object has a folder of uploads, which MinIO may remove at any time.
        for object in fs::read_dir(multipart_folder).unwrap().flatten() {
            if let Ok(uploads) = fs::read_dir(object.path()) {
                count += uploads.count();
            }
        }
        count
    }

    /// Returns a cluster with no nodes yet, whose communal storage is `location` on this server.
    pub(super) fn cluster(&self, location: &str, flags: &[&str]) -> Cluster {
        let endpoint = format!("http://127.0.0.1:{}", self.proxy.port);
        let mut cluster = Cluster::new(COVEY, flags).unwrap();
        cluster.environment = vec![
            ("COVEY_STORAGE", location.into()),
            ("AWS_ENDPOINT_URL", endpoint),
            ("AWS_ACCESS_KEY_ID", KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", KEY.into()),
        ];
        cluster
    }
}
