//! A loopback proxy that cuts a link, or spoils the HTTP requests that pass over it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const LARGE_BYTES: usize = 16 << 10;
const SLOW_DOWN: &[u8] =
    b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

/// Bytes that are held are not lost, and their connection stays open.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    Open,
    /// Small messages pass, but a connection stops at its first large reply.
    Narrow,
    Cut,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Throttle,
    LoseRequest,
    LoseReply,
}

/// A request that is kept from its target until it is let go.
struct Hold {
    /// The method, and a part of the rest of its first line.
    pattern: (&'static str, &'static str),
    release: CancellationToken,
}

struct Requests {
    first_lines: Vec<String>,
    fault_rate: f64,
    fault_count: usize,
    rng: StdRng,
    hold: Option<Hold>,
}

pub(super) struct Proxy {
    pub(super) port: u16,
    link: watch::Sender<Link>,
    requests: Arc<Mutex<Requests>>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub(super) async fn start(target: impl FnOnce(u16) -> String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, link) = (
            listener.local_addr().unwrap().port(),
            watch::Sender::new(Link::Open),
        );
        let requests = Requests {
            first_lines: Vec::new(),
            fault_rate: 0.0,
            fault_count: 0,
            rng: StdRng::seed_from_u64(1),
            hold: None,
        };
        let requests = Arc::new(Mutex::new(requests));
        let (target, state, seen) = (target(port), link.subscribe(), requests.clone());
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, target.clone(), state.clone(), seen.clone()));
            }
        });
        Self {
            port,
            link,
            requests,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub(super) fn set(&self, link: Link) {
        self.link.send_replace(link);
    }

    pub(super) fn spoil(&self, share_of_requests: f64) {
        self.requests.lock().fault_rate = share_of_requests;
    }

    /// Keeps the next such request from its target, until the token is cancelled. Later ones pass.
    pub(super) fn hold_next(&self, method: &'static str, part: &'static str) -> CancellationToken {
        let release = CancellationToken::new();
        self.requests.lock().hold = Some(Hold {
            pattern: (method, part),
            release: release.clone(),
        });
        release
    }

    /// Whether the request that was to be held has come.
    pub(super) fn has_held(&self) -> bool {
        self.requests.lock().hold.is_none()
    }

    pub(super) fn fault_count(&self) -> usize {
        self.requests.lock().fault_count
    }

    /// Those since the last call.
    pub(super) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().first_lines)
    }
}

impl Requests {
    fn take_hold(&mut self, bytes: &[u8]) -> Option<Hold> {
        let line = first_line(bytes)?;
        self.hold.take_if(
            |Hold {
                 pattern: (method, part),
                 ..
             }| line.starts_with(*method) && line.contains(*part),
        )
    }

    fn note(&mut self, bytes: &[u8]) -> Option<Fault> {
        let line = first_line(bytes)?;
        self.first_lines.push(line.into());
        self.rng
            .random_bool(self.fault_rate)
            .then(|| self.fault_count += 1)?;
        [Fault::Throttle, Fault::LoseRequest, Fault::LoseReply]
            .choose(&mut self.rng)
            .copied()
    }
}

/// A client sends no request before it has the last one's reply, so each begins a read.
fn first_line(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes.split(|&byte| byte == b'\r').next()?)
        .ok()?
        .strip_suffix(" HTTP/1.1")
}

async fn relay(
    mut client: TcpStream,
    target: String,
    link: watch::Receiver<Link>,
    requests: Arc<Mutex<Requests>>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    [&client, &server]
        .into_iter()
        .try_for_each(|stream| stream.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    // A large reply may be read in small pieces.
    let (fault, reply_bytes) = (Mutex::new(None), AtomicUsize::new(0));
    let forward = async {
        let (mut buffer, mut link) = (vec![0; 4 * LARGE_BYTES], link.clone());
        while let count @ 1.. = from_client.read(&mut buffer).await? {
            _ = link.wait_for(|&link| link != Link::Cut).await;
            let hold = requests.lock().take_hold(&buffer[..count]);
            if let Some(hold) = hold {
                hold.release.cancelled().await;
            }
            if let Some(new) = requests.lock().note(&buffer[..count])
                && *fault.lock().insert(new) != Fault::LoseReply
            {
                break;
            }
            reply_bytes.store(0, Ordering::Relaxed);
            to_server.write_all(&buffer[..count]).await?;
        }
        io::Result::Ok(())
    };
    let back = async {
        let (mut buffer, mut link) = (vec![0; 4 * LARGE_BYTES], link.clone());
        while let count @ 1.. = from_server.read(&mut buffer).await?
            && fault.lock().is_none()
        {
            let is_small = reply_bytes.fetch_add(count, Ordering::Relaxed) + count < LARGE_BYTES;
            _ = link
                .wait_for(|&link| link == Link::Open || link == Link::Narrow && is_small)
                .await;
            to_client.write_all(&buffer[..count]).await?;
        }
        io::Result::Ok(())
    };
    tokio::select! { ended = forward => ended?, ended = back => ended? }
    if fault.into_inner() == Some(Fault::Throttle) {
        to_client.write_all(SLOW_DOWN).await
    } else {
        Ok(())
    }
}
