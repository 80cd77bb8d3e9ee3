//! Repeats the HTTP requests to S3 that stall.
//!
//! The library's own time-out covers a whole body, so it cuts off a large one that is still
//! flowing, and by then the time for its retries is over. Here a reply may take any time, as long
//! as it is never silent for long. Its body is gathered before the library sees it, so that a
//! request can be repeated however late its reply breaks off.

use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientOptions, Result};
use tokio::time::timeout;

use crate::retry::Backoff;

/// How long one attempt waits.
struct Timeouts {
    /// How long the store may send nothing.
    silence: Duration,
    /// The slowest rate at which a request is expected to be sent. We cannot see how much of it has
    /// gone, so it is given the time that it would take at this rate.
    sent_bytes_per_second: u64,
}

/// The time-outs of each attempt. The first is given up early, since a new connection mostly helps.
/// The last allows for a store that is slow.
static TIMEOUTS: [Timeouts; 3] = [
    Timeouts {
        silence: Duration::from_secs(5),
        sent_bytes_per_second: 256 << 10,
    },
    Timeouts {
        silence: Duration::from_secs(15),
        sent_bytes_per_second: 128 << 10,
    },
    Timeouts {
        silence: Duration::from_secs(30),
        sent_bytes_per_second: 64 << 10,
    },
];

#[derive(Debug)]
pub(super) struct TimeoutConnector;

impl HttpConnector for TimeoutConnector {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient> {
        let client =
            ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?;
        Ok(HttpClient::new(TimeoutClient(client)))
    }
}

#[derive(Debug)]
struct TimeoutClient(HttpClient);

#[async_trait]
impl HttpService for TimeoutClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let schedule = timeouts_for(&request);
        let mut retry = Backoff::without_pauses(schedule.len()).start();
        loop {
            let timeouts = &schedule[retry.retry_count()];
            match self.attempt(request.clone(), timeouts).await {
                Err(failure)
                    if failure.kind() != HttpErrorKind::Connect && retry.has_attempts_left() =>
                {
                    tracing::debug!("repeating a request to S3: {failure}");
                    retry.pause().await;
                }
                outcome => return outcome,
            }
        }
    }
}

/// The time-outs of each attempt that a request gets.
fn timeouts_for(request: &HttpRequest) -> &'static [Timeouts] {
    // A conditional write or the end of an upload may have landed, and a repeat would then be
    // refused. So it gets only the last, longest attempt.
    if request.headers().contains_key("if-none-match") || request.method() == "POST" {
        &TIMEOUTS[TIMEOUTS.len() - 1..]
    } else {
        &TIMEOUTS
    }
}

impl TimeoutClient {
    async fn attempt(
        &self,
        request: HttpRequest,
        timeouts: &Timeouts,
    ) -> Result<HttpResponse, HttpError> {
        let request_bytes = request.body().content_length() as u64;
        let sending_time = Duration::from_secs(request_bytes / timeouts.sent_bytes_per_second);
        let response = within(sending_time + timeouts.silence, self.0.execute(request)).await?;
        let (head, body) = response.into_parts();
        let mut pieces = body.bytes_stream();
        let mut gathered = Vec::new();
        loop {
            let next = within(timeouts.silence, pieces.try_next()).await;
            match next.map_err(as_interruption)? {
                Some(piece) => gathered.extend_from_slice(&piece),
                None => return Ok(HttpResponse::from_parts(head, gathered.into())),
            }
        }
    }
}

async fn within<T>(
    limit: Duration,
    step: impl Future<Output = Result<T, HttpError>>,
) -> Result<T, HttpError> {
    timeout(limit, step).await.unwrap_or_else(|_| {
        let cause =
            std::io::Error::other(format!("S3 sent nothing for {} seconds", limit.as_secs()));
        Err(HttpError::new(HttpErrorKind::Timeout, cause))
    })
}

/// Marks a body that broke off as interrupted. The library would take it for one that cannot be
/// decoded, and not try again.
fn as_interruption(failure: HttpError) -> HttpError {
    match failure.kind() {
        HttpErrorKind::Timeout => failure,
        _ => HttpError::new(HttpErrorKind::Interrupted, failure),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;
    use std::sync::Arc;

    use bytes::Bytes;
    use futures::StreamExt;
    use http_body_util::StreamBody;
    use hyper::body::Frame;
    use object_store::client::HttpResponseBody;
    use parking_lot::Mutex;
    use tokio::time::sleep;

    use super::*;

    const FOREVER: u64 = 1_000_000;

    /// A store that stalls. For each request in turn, it has the seconds before the reply's head,
    /// and before each byte of its body.
    #[derive(Clone, Debug)]
    struct Store(Arc<Mutex<VecDeque<Vec<u64>>>>);

    #[async_trait]
    impl HttpService for Store {
        async fn call(&self, _: HttpRequest) -> Result<HttpResponse, HttpError> {
            let mut pauses = self
                .0
                .lock()
                .pop_front()
                .expect("no more requests are made");
            sleep(Duration::from_secs(pauses.remove(0))).await;
            let frames = futures::stream::iter(pauses).then(|seconds| async move {
                sleep(Duration::from_secs(seconds)).await;
                Ok(Frame::data(Bytes::from_static(b"x")))
            });
            Ok(HttpResponse::new(HttpResponseBody::new(StreamBody::new(
                frames,
            ))))
        }
    }

    /// Sends a request, and returns the length of the reply. Every one of `replies` must have been
    /// asked for.
    async fn send(request: HttpRequest, replies: &[&[u64]]) -> Result<usize, HttpErrorKind> {
        let replies = replies.iter().map(|pauses| pauses.to_vec()).collect();
        let store = Store(Arc::new(Mutex::new(replies)));
        let client = TimeoutClient(HttpClient::new(store.clone()));
        let outcome = client.call(request).await;
        assert_eq!(store.0.lock().len(), 0);
        let response = outcome.map_err(|failure| failure.kind())?;
        Ok(response.into_body().bytes().await.unwrap().len())
    }

    fn request(body_bytes: usize) -> HttpRequest {
        HttpRequest::new(vec![0; body_bytes].into())
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_keeps_flowing_never_times_out() {
        assert_eq!(send(request(0), &[&[4; 101]]).await, Ok(100));
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_is_repeated_wherever_it_stalls() {
        assert_eq!(
            send(
                request(0),
                &[&[FOREVER], &[4, 4, 4, 4, 4, FOREVER], &[0, 0, 0]]
            )
            .await,
            Ok(2)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_store_that_is_always_slow_is_waited_for_and_a_silent_one_is_not() {
        assert_eq!(send(request(0), &[&[25, 0][..]; 3]).await, Ok(1));
        assert_eq!(
            send(request(0), &[&[FOREVER][..]; 3]).await,
            Err(HttpErrorKind::Timeout)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_request_has_time_to_be_sent() {
        assert_eq!(send(request(16 << 20), &[&[60]]).await, Ok(0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_conditional_write_is_sent_once() {
        let mut write = request(10);
        write
            .headers_mut()
            .insert("if-none-match", "*".parse().unwrap());
        assert_eq!(
            send(write, &[&[FOREVER]]).await,
            Err(HttpErrorKind::Timeout)
        );
    }
}
