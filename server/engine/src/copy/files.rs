//! Files on the server or in S3, as streams of plain bytes.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::pin::Pin;

use async_compression::tokio::{bufread, write};
use bytes::Bytes;
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::Style;
use covey_storage::external::{File, Reader, Store, Writer, is_location};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio_util::io::{ReaderStream, StreamReader};

use super::encode::CopyOut;
use super::format::{Compression, Format, Kind};
use super::layout::bad_format;
use super::parquet;
use crate::rows::RowStream;

/// How much of a file one request reads.
const RANGE_BYTES: u64 = 8 << 20;
const RANGES_IN_FLIGHT: usize = 2;
const DECOMPRESSED_CHUNK_BYTES: usize = 256 << 10;
/// How far the encoding of rows may run ahead of their upload.
const PIPE_BYTES: usize = 1 << 20;
const CLIENT_FILES_HINT: &str =
    "COPY uses the server's files. For the client's, use psql's \\copy.";

/// Gives the disk or the bucket that a location is in.
fn store_of(location: &str) -> Result<Store> {
    if !is_location(location) {
        return Err(SqlState::INVALID_NAME
            .error("COPY needs an absolute path, or an s3:// URL")
            .with_hint(CLIENT_FILES_HINT));
    }
    Ok(Store::of(location)?)
}

/// Finds the files that a pattern matches. Fails if there are none.
pub(crate) async fn matching_files(pattern: &str) -> Result<Vec<File>> {
    let files = store_of(pattern)?.files(pattern).await?;
    if files.is_empty() {
        let hint = if Path::new(pattern).is_dir() {
            "For a folder's files, add /*."
        } else {
            CLIENT_FILES_HINT
        };
        return Err(SqlState::UNDEFINED_FILE
            .error(format!("no file matches \"{pattern}\""))
            .with_hint(hint));
    }
    Ok(files)
}

/// Gives the compression that the statement asks for, or else the one that the file's suffix names.
fn compression_of(format: &Format, location: &str) -> Compression {
    if let Some(compression) = format.compression {
        return compression;
    }
    let suffix = location.rsplit('.').next().unwrap_or_default();
    match suffix.to_lowercase().as_str() {
        "gz" | "gzip" => Compression::Gzip,
        "zst" | "zstd" => Compression::Zstd,
        _ => Compression::None,
    }
}

/// Gives a file's bytes, decompressed.
pub(super) fn read_file(reader: Reader, format: &Format) -> BoxStream<'static, Result<Bytes>> {
    let size_bytes = reader.file().size_bytes;
    let location = reader.file().location.clone();
    let ranges = (0..size_bytes)
        .step_by(RANGE_BYTES as usize)
        .map(move |start| start..size_bytes.min(start + RANGE_BYTES));
    let stored = futures::stream::iter(ranges)
        .map(move |range| read_range(reader.clone(), range))
        .buffered(RANGES_IN_FLIGHT)
        .boxed();
    let plain = decompressed(StreamReader::new(stored), compression_of(format, &location));
    ReaderStream::with_capacity(plain, DECOMPRESSED_CHUNK_BYTES)
        .map_err(move |cause| read_error(cause, &location))
        .boxed()
}

async fn read_range(reader: Reader, range: Range<u64>) -> io::Result<Bytes> {
    reader.read(range).await.map_err(io::Error::other)
}

fn decompressed(
    stored: impl AsyncBufRead + Send + 'static,
    compression: Compression,
) -> Pin<Box<dyn AsyncRead + Send>> {
    match compression {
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
    }
}

/// Tells an error of the store from one of the decompressor, which means that the file is bad.
fn read_error(cause: io::Error, location: &str) -> Error {
    match cause.downcast::<covey_storage::Error>() {
        Ok(store_error) => store_error.into(),
        Err(cause) => bad_format(format!("cannot read \"{location}\": {cause}")),
    }
}

/// Writes rows to a file, which appears only once it is whole. Gives the count of rows.
pub(crate) async fn write_file(
    location: &str,
    format: Format,
    columns: Vec<ResultColumn>,
    style: Style,
    rows: RowStream,
    parallelism: usize,
) -> Result<u64> {
    let store = store_of(location)?;
    check_names_one_file(&store, location)?;
    if matches!(format.kind, Kind::Parquet | Kind::Json) {
        check_distinct_names(&columns)?;
    }
    let mut writer = Writer::new(&store, location)?;
    let (pipe_in, pipe_out) = tokio::io::duplex(PIPE_BYTES);
    let outcome = if format.kind == Kind::Parquet {
        let encoding = parquet::write(pipe_in, &columns, rows);
        upload(&mut writer, pipe_out, encoding).await
    } else {
        let compression = compression_of(&format, location);
        let lines = CopyOut::new(format, columns, style, rows, parallelism);
        let encoding = write_lines(pipe_in, compression, lines);
        upload(&mut writer, pipe_out, encoding).await
    };
    if outcome.is_err() {
        writer.abort().await;
    }
    outcome
}

/// Empties the pipe into the file while `encoding` fills it. Gives the count of rows.
async fn upload(
    writer: &mut Writer,
    pipe: DuplexStream,
    encoding: impl Future<Output = Result<u64>>,
) -> Result<u64> {
    let writing = writer.write_from(pipe).err_into();
    let (row_count, ()) = futures::future::try_join(encoding, writing).await?;
    writer.finish().await?;
    Ok(row_count)
}

fn check_names_one_file(store: &Store, location: &str) -> Result<()> {
    if location.contains('*') {
        bail!(
            INVALID_NAME,
            "COPY TO writes one file, whose name cannot have a wildcard"
        );
    }
    let exists_as_other_kind =
        store.is_local() && std::fs::metadata(location).is_ok_and(|found| !found.is_file());
    if location.ends_with('/') || exists_as_other_kind {
        bail!(WRONG_OBJECT_TYPE, "\"{location}\" is not a file");
    }
    Ok(())
}

/// Readers of Parquet and JSON find columns by name, and would refuse the file or drop a column.
fn check_distinct_names(columns: &[ResultColumn]) -> Result<()> {
    let names = columns.iter().map(|column| &column.name);
    match names.duplicates().next() {
        Some(name) => Err(SqlState::DUPLICATE_COLUMN
            .error(format!("column \"{name}\" specified more than once"))
            .with_hint("Give each column of the file a name of its own, with AS.")),
        None => Ok(()),
    }
}

/// Compresses the lines into the pipe. Gives the count of rows.
async fn write_lines(
    pipe: DuplexStream,
    compression: Compression,
    mut lines: CopyOut,
) -> Result<u64> {
    let mut out: Pin<Box<dyn AsyncWrite + Send>> = match compression {
        Compression::None => Box::pin(pipe),
        Compression::Gzip => Box::pin(write::GzipEncoder::new(pipe)),
        Compression::Zstd => Box::pin(write::ZstdEncoder::new(pipe)),
    };
    out.write_all(&lines.preamble).await?;
    let mut row_count = 0;
    while let Some(chunk) = lines.chunks.try_next().await? {
        out.write_all(&chunk.bytes).await?;
        row_count += chunk.row_count;
    }
    out.shutdown().await?;
    Ok(row_count)
}
