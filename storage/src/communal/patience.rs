//! Repeats the HTTP requests to S3 that stall.
//!
//! The library's own time-out covers a whole body, so it cuts off a large one that is still flowing, and by then the
//! time for its retries is over. Here a reply may take any time, as long as it is never silent for long. Its body is
//! gathered before the library sees it, so that a request can be repeated however late its reply breaks off.

use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientOptions, Result};
use tokio::time::timeout;

/// How long one attempt waits.
struct Patience {
    silence: Duration,
    /// We cannot see how much of a request has been sent, so it is given the time that it would take at this rate.
    sent_bytes_per_second: u64,
}

/// The first attempt is given up early, since a new connection mostly helps. The last allows for a store that is slow.
static ATTEMPTS: [Patience; 3] = [
    Patience {
        silence: Duration::from_secs(5),
        sent_bytes_per_second: 256 << 10,
    },
    Patience {
        silence: Duration::from_secs(15),
        sent_bytes_per_second: 128 << 10,
    },
    Patience {
        silence: Duration::from_secs(30),
        sent_bytes_per_second: 64 << 10,
    },
];

#[derive(Debug)]
pub(super) struct PatientConnector;

impl HttpConnector for PatientConnector {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient> {
        let client =
            ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?;
        Ok(HttpClient::new(PatientClient(client)))
    }
}

#[derive(Debug)]
struct PatientClient(HttpClient);

#[async_trait]
impl HttpService for PatientClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let [early @ .., last] = &ATTEMPTS;
        for patience in early.iter().take(early_attempts(&request)) {
            match self.attempt(request.clone(), patience).await {
                Err(failure) if failure.kind() != HttpErrorKind::Connect => {
                    tracing::debug!("repeating a request to S3: {failure}");
                }
                outcome => return outcome,
            }
        }
        self.attempt(request, last).await
    }
}

fn early_attempts(request: &HttpRequest) -> usize {
    // A conditional write or the end of an upload may have landed, and a repeat would then be refused.
    if request.headers().contains_key("if-none-match") || request.method() == "POST" {
        0
    } else {
        ATTEMPTS.len() - 1
    }
}

impl PatientClient {
    async fn attempt(
        &self,
        request: HttpRequest,
        patience: &Patience,
    ) -> Result<HttpResponse, HttpError> {
        let sending = Duration::from_secs(
            request.body().content_length() as u64 / patience.sent_bytes_per_second,
        );
        let (head, body) = within(sending + patience.silence, self.0.execute(request))
            .await?
            .into_parts();
        let mut pieces = body.bytes_stream();
        let mut gathered = Vec::new();
        while let Some(piece) = within(patience.silence, pieces.try_next())
            .await
            .map_err(as_interruption)?
        {
            gathered.extend_from_slice(&piece);
        }
        Ok(HttpResponse::from_parts(head, gathered.into()))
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

/// The library takes a body that breaks off for one that cannot be decoded, and would not try again.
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

    /// For each request in turn, the seconds before its reply's head, and before each byte of its body.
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

    /// The length of the reply. Every one of `replies` must have been asked for.
    async fn send(request: HttpRequest, replies: &[&[u64]]) -> Result<usize, HttpErrorKind> {
        let store = Store(Arc::new(Mutex::new(
            replies.iter().map(|pauses| pauses.to_vec()).collect(),
        )));
        let outcome = PatientClient(HttpClient::new(store.clone()))
            .call(request)
            .await;
        assert_eq!(store.0.lock().len(), 0);
        Ok(outcome
            .map_err(|failure| failure.kind())?
            .into_body()
            .bytes()
            .await
            .unwrap()
            .len())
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
