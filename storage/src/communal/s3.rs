//! A bucket as communal storage. Keys, region and endpoint come from the usual `AWS_*` settings.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};

use super::Communal;
use super::timeouts::TimeoutConnector;
use crate::{Error, Result};

/// How long requests that are throttled or refused are repeated. The library's own limit is three
/// minutes, for all of which a statement would hang.
const RETRY_TIME: Duration = Duration::from_secs(10);

/// Opens `location`, which is `bucket` or `bucket/prefix`.
pub(crate) fn open(location: &str) -> Result<Communal> {
    let (bucket, prefix) = location.split_once('/').unwrap_or((location, ""));
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::Io(format!("cannot use \"s3://{location}\": {cause}"))
    };
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
    if bucket.is_empty() || !bucket.chars().all(is_allowed) {
        return Err(invalid(&"give it as s3://bucket/prefix"));
    }
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(20),
        max_backoff: Duration::from_secs(2),
        base: 2.0,
    };
    let store = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        // Only an endpoint that was given as `http://` is reached that way.
        .with_config(
            AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp),
            "true",
        )
        .with_http_connector(TimeoutConnector)
        .with_retry(RetryConfig {
            backoff,
            max_retries: 1000,
            retry_timeout: RETRY_TIME,
        })
        .build()
        .map_err(|cause| invalid(&cause))?;
    let prefix = Path::parse(prefix).map_err(|cause| invalid(&cause))?;
    Ok(Arc::new(PrefixStore::new(store, prefix)))
}
