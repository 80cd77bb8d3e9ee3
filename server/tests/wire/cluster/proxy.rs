//! A loopback proxy cuts a link, or spoils the HTTP requests that pass over it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// A reply of this size does not pass over a narrow link.
const LARGE_REPLY_BYTES: usize = 16 << 10;
const BUFFER_BYTES: usize = 4 * LARGE_REPLY_BYTES;
const SLOW_DOWN: &[u8] =
    b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

/// The state of a link says what passes. Other bytes wait, and their connection stays open.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    Open,
    /// Small messages pass, but a connection stops at its first large reply.
    Narrow,
    Cut,
}

impl Link {
    fn passes_reply(self, size_bytes: usize) -> bool {
        match self {
            Self::Open => true,
            Self::Narrow => size_bytes < LARGE_REPLY_BYTES,
            Self::Cut => false,
        }
    }
}

/// Each way to spoil a request ends its connection.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Throttle,
    LoseRequest,
    LoseReply,
}

/// A hold keeps one request from its target until it is released.
struct Hold {
    method: &'static str,
    /// The request's first line must contain this text.
    part: &'static str,
    release: CancellationToken,
}

impl Hold {
    fn matches(&self, first_line: &str) -> bool {
        first_line.starts_with(self.method) && first_line.contains(self.part)
    }
}

/// What all of a proxy's connections have seen of HTTP requests, and are to do with the next.
struct Requests {
    first_lines: Vec<String>,
    fault_rate: f64,
    fault_count: usize,
    rng: StdRng,
    hold: Option<Hold>,
}

impl Requests {
    fn take_hold(&mut self, first_line: &str) -> Option<Hold> {
        self.hold.take_if(|hold| hold.matches(first_line))
    }

    /// Records a request, and decides by chance whether and how it is spoiled.
    fn record(&mut self, first_line: &str) -> Option<Fault> {
        self.first_lines.push(first_line.into());
        if !self.rng.random_bool(self.fault_rate) {
            return None;
        }
        self.fault_count += 1;
        let faults = [Fault::Throttle, Fault::LoseRequest, Fault::LoseReply];
        faults.choose(&mut self.rng).copied()
    }
}

pub(super) struct Proxy {
    pub(super) port: u16,
    link: watch::Sender<Link>,
    requests: Arc<Mutex<Requests>>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Listens on a free port. `target` is given that port, and returns the address to relay to.
    pub(super) async fn start(target: impl FnOnce(u16) -> String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let link = watch::Sender::new(Link::Open);
        let requests = Arc::new(Mutex::new(Requests {
            first_lines: Vec::new(),
            fault_rate: 0.0,
            fault_count: 0,
            rng: StdRng::seed_from_u64(1),
            hold: None,
        }));
        let accepting = accept(listener, target(port), link.subscribe(), requests.clone());
        Self {
            port,
            link,
            requests,
            _task: AbortOnDropHandle::new(tokio::spawn(accepting)),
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
            method,
            part,
            release: release.clone(),
        });
        release
    }

    /// Tells whether the request that was to be held has come.
    pub(super) fn has_held(&self) -> bool {
        self.requests.lock().hold.is_none()
    }

    pub(super) fn fault_count(&self) -> usize {
        self.requests.lock().fault_count
    }

    /// Returns the first line of each request that has come since the last call.
    pub(super) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().first_lines)
    }
}

async fn accept(
    listener: TcpListener,
    target: String,
    link: watch::Receiver<Link>,
    requests: Arc<Mutex<Requests>>,
) {
    while let Ok((client, _)) = listener.accept().await {
        let connection = Connection {
            link: link.clone(),
            requests: requests.clone(),
            fault: Mutex::new(None),
            reply_bytes: AtomicUsize::new(0),
        };
        tokio::spawn(connection.relay(client, target.clone()));
    }
}

/// Returns the first line of an HTTP request, if these bytes begin one.
///
/// A client sends no request before it has the last one's reply, so each request begins a read.
fn first_line(bytes: &[u8]) -> Option<&str> {
    let line = bytes.split(|&byte| byte == b'\r').next()?;
    str::from_utf8(line).ok()?.strip_suffix(" HTTP/1.1")
}

/// The state that is shared by the two directions of one connection through a proxy.
struct Connection {
    link: watch::Receiver<Link>,
    requests: Arc<Mutex<Requests>>,
    fault: Mutex<Option<Fault>>,
    /// This is the size of the current reply so far, since a large one may come in small pieces.
    reply_bytes: AtomicUsize,
}

impl Connection {
    async fn relay(self, mut client: TcpStream, target: String) -> io::Result<()> {
        let mut server = TcpStream::connect(target).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (from_client, to_client) = client.split();
        let (from_server, to_server) = server.split();
        tokio::select! {
            result = self.relay_requests(from_client, to_server) => result?,
            result = self.relay_replies(from_server, to_client) => result?,
        }
        if self.fault.into_inner() == Some(Fault::Throttle) {
            client.write_all(SLOW_DOWN).await?;
        }
        Ok(())
    }

    /// Relays the client's bytes until they end, or a fault keeps a request from the server.
    async fn relay_requests(
        &self,
        mut client: ReadHalf<'_>,
        mut server: WriteHalf<'_>,
    ) -> io::Result<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let count = client.read(&mut buffer).await?;
            if count == 0 {
                return Ok(());
            }
            self.wait_for_link(|link| link != Link::Cut).await;
            if let Some(line) = first_line(&buffer[..count])
                && let Some(fault) = self.intercept(line).await
            {
                *self.fault.lock() = Some(fault);
                if fault != Fault::LoseReply {
                    return Ok(());
                }
            }
            self.reply_bytes.store(0, Ordering::Relaxed);
            server.write_all(&buffer[..count]).await?;
        }
    }

    /// Relays the server's bytes until they end, or a fault keeps a reply from the client.
    async fn relay_replies(
        &self,
        mut server: ReadHalf<'_>,
        mut client: WriteHalf<'_>,
    ) -> io::Result<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let count = server.read(&mut buffer).await?;
            if count == 0 || self.fault.lock().is_some() {
                return Ok(());
            }
            let size_bytes = self.reply_bytes.fetch_add(count, Ordering::Relaxed) + count;
            let passes = |link: Link| link.passes_reply(size_bytes);
            self.wait_for_link(passes).await;
            client.write_all(&buffer[..count]).await?;
        }
    }

    /// Waits while a request is held, and returns the fault that it is to meet.
    async fn intercept(&self, first_line: &str) -> Option<Fault> {
        let hold = self.requests.lock().take_hold(first_line);
        if let Some(hold) = hold {
            hold.release.cancelled().await;
        }
        self.requests.lock().record(first_line)
    }

    /// Waits until the link is in a state that `passes` accepts, or the proxy is dropped.
    async fn wait_for_link(&self, passes: impl Fn(Link) -> bool) {
        let mut link = self.link.clone();
        link.wait_for(|&state| passes(state)).await.ok();
    }
}
