//! Files on the server or in S3, as streams of plain bytes.

use std::pin::Pin;

use async_compression::tokio::{bufread, write};
use bytes::Bytes;
use covey_storage::external::{File, Place, is_location};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::io::{ReaderStream, StreamReader};

use super::encode::CopyOut;
use super::format::{Compression, Format, Kind};
use super::parquet;
use crate::bind::ResultColumn;
use crate::error::{Error, Result, SqlState, bail};
use crate::session::RowStream;
use crate::types::Style;

const RANGE_BYTES: u64 = 8 << 20;
const UNPACKED_BYTES: usize = 256 << 10;
const CLIENT_FILES: &str = "COPY uses the server's files. For the client's, use psql's \\copy.";

fn place_of(location: &str) -> Result<Place> {
    if !is_location(location) {
        return Err(SqlState::INVALID_NAME
            .error("COPY needs an absolute path, or an s3:// URL")
            .with_hint(CLIENT_FILES));
    }
    Ok(Place::of(location)?)
}

pub(crate) async fn matching_files(pattern: &str) -> Result<Vec<File>> {
    let files = place_of(pattern)?.files(pattern).await?;
    if files.is_empty() {
        let hint = if std::path::Path::new(pattern).is_dir() { "For a folder's files, add /*." } else { CLIENT_FILES };
        return Err(SqlState::UNDEFINED_FILE.error(format!("no file matches \"{pattern}\"")).with_hint(hint));
    }
    Ok(files)
}

fn compression(format: &Format, location: &str) -> Compression {
    format.compression.unwrap_or(match location.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
        "gz" | "gzip" => Compression::Gzip,
        "zst" | "zstd" => Compression::Zstd,
        _ => Compression::None,
    })
}

pub(super) fn read_file(place: &Place, file: &File, format: &Format) -> Result<BoxStream<'static, Result<Bytes>>> {
    let (store, path, size, location) =
        (place.store.clone(), place.path(&file.location)?, file.size_bytes, file.location.clone());
    let range = move |start: u64| {
        let (store, path) = (store.clone(), path.clone());
        async move { store.get_range(&path, start..size.min(start + RANGE_BYTES)).await.map_err(std::io::Error::from) }
    };
    let stored = StreamReader::new(
        futures::stream::iter((0..size).step_by(RANGE_BYTES as usize)).map(range).buffered(2).boxed(),
    );
    let plain: Pin<Box<dyn AsyncRead + Send>> = match compression(format, &location) {
        Compression::None => Box::pin(stored),
        Compression::Gzip => {
            let mut decoder = bufread::GzipDecoder::new(stored);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
        Compression::Zstd => {
            let mut decoder = bufread::ZstdDecoder::new(stored);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
    };
    let failed = move |cause: std::io::Error| {
        let is_of_store = cause.get_ref().is_some_and(|inner| inner.is::<object_store::Error>());
        if is_of_store { SqlState::IO_ERROR } else { SqlState::BAD_COPY_FILE_FORMAT }
            .error(format!("cannot read \"{location}\": {cause}"))
    };
    Ok(ReaderStream::with_capacity(plain, UNPACKED_BYTES).map_err(failed).boxed())
}

/// Gives the count of rows. The file appears only once it is whole.
pub(crate) async fn write_file(
    location: &str,
    format: Format,
    columns: Vec<ResultColumn>,
    style: Style,
    rows: RowStream,
    parallelism: usize,
) -> Result<u64> {
    let place = place_of(location)?;
    if location.contains('*') {
        bail!(INVALID_NAME, "COPY TO writes one file, whose name cannot have a wildcard");
    } else if location.ends_with('/')
        || place.is_local() && std::fs::metadata(location).is_ok_and(|found| !found.is_file())
    {
        bail!(WRONG_OBJECT_TYPE, "\"{location}\" is not a file");
    }
    let stored = BufWriter::new(place.store.clone(), place.path(location)?).with_max_concurrency(2);
    let mut out: Pin<Box<dyn AsyncWrite + Send>> = match compression(&format, location) {
        _ if format.kind == Kind::Parquet => return parquet::write(stored, &columns, rows).await,
        Compression::None => Box::pin(stored),
        Compression::Gzip => Box::pin(write::GzipEncoder::new(stored)),
        Compression::Zstd => Box::pin(write::ZstdEncoder::new(stored)),
    };
    let failed = |cause| Error::from(cause).with_context(format!("file \"{location}\""));
    let (CopyOut { preamble, mut chunks, .. }, mut row_count) =
        (CopyOut::new(format, columns, style, rows, parallelism), 0);
    out.write_all(&preamble).await.map_err(failed)?;
    while let Some(chunk) = chunks.try_next().await? {
        out.write_all(&chunk.bytes).await.map_err(failed)?;
        row_count += chunk.row_count;
    }
    out.shutdown().await.map_err(failed).map(|()| row_count)
}
