//! Files on the server or in S3, as streams of plain bytes.

use std::pin::Pin;

use async_compression::tokio::{bufread, write};
use bytes::Bytes;
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::Style;
use covey_storage::external::{File, Place, Reader, Writer, is_location};
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio_util::io::{ReaderStream, StreamReader};

use super::encode::CopyOut;
use super::format::{Compression, Format, Kind};
use super::parquet;
use crate::rows::RowStream;

const RANGE_BYTES: u64 = 8 << 20;
const UNPACKED_BYTES: usize = 256 << 10;
const PIPE_BYTES: usize = 1 << 20;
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
        let hint = if std::path::Path::new(pattern).is_dir() {
            "For a folder's files, add /*."
        } else {
            CLIENT_FILES
        };
        return Err(SqlState::UNDEFINED_FILE
            .error(format!("no file matches \"{pattern}\""))
            .with_hint(hint));
    }
    Ok(files)
}

fn compression(format: &Format, location: &str) -> Compression {
    format.compression.unwrap_or(
        match location
            .rsplit('.')
            .next()
            .unwrap_or_default()
            .to_lowercase()
            .as_str()
        {
            "gz" | "gzip" => Compression::Gzip,
            "zst" | "zstd" => Compression::Zstd,
            _ => Compression::None,
        },
    )
}

pub(super) fn read_file(reader: Reader, format: &Format) -> BoxStream<'static, Result<Bytes>> {
    let size = reader.file().size_bytes;
    let location = reader.file().location.clone();
    let range = move |start: u64| {
        let reader = reader.clone();
        async move {
            reader
                .read(start..size.min(start + RANGE_BYTES))
                .await
                .map_err(std::io::Error::other)
        }
    };
    let stored = StreamReader::new(
        futures::stream::iter((0..size).step_by(RANGE_BYTES as usize))
            .map(range)
            .buffered(2)
            .boxed(),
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
    let failed = move |cause: std::io::Error| match cause.downcast::<covey_storage::Error>() {
        Ok(of_store) => Error::from(of_store),
        Err(cause) => {
            SqlState::BAD_COPY_FILE_FORMAT.error(format!("cannot read \"{location}\": {cause}"))
        }
    };
    ReaderStream::with_capacity(plain, UNPACKED_BYTES)
        .map_err(failed)
        .boxed()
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
        bail!(
            INVALID_NAME,
            "COPY TO writes one file, whose name cannot have a wildcard"
        );
    } else if location.ends_with('/')
        || place.is_local() && std::fs::metadata(location).is_ok_and(|found| !found.is_file())
    {
        bail!(WRONG_OBJECT_TYPE, "\"{location}\" is not a file");
    }
    if matches!(format.kind, Kind::Parquet | Kind::Json) {
        check_distinct_names(&columns)?;
    }
    let mut writer = Writer::new(&place, location)?;
    let (pipe, piped) = tokio::io::duplex(PIPE_BYTES);
    let encode = async {
        if format.kind == Kind::Parquet {
            return parquet::write(pipe, &columns, rows).await;
        }
        let compression = compression(&format, location);
        write_lines(
            pipe,
            compression,
            CopyOut::new(format, columns, style, rows, parallelism),
        )
        .await
    };
    let write = async {
        let (row_count, ()) =
            futures::future::try_join(encode, writer.write_from(piped).err_into()).await?;
        writer.finish().await?;
        Ok(row_count)
    };
    let outcome = write.await;
    if outcome.is_err() {
        writer.abort().await;
    }
    outcome
}

/// Readers of these formats find columns by name, and would refuse the file or drop a column.
fn check_distinct_names(columns: &[ResultColumn]) -> Result<()> {
    let Some(name) = columns
        .iter()
        .map(|column| &column.name)
        .duplicates()
        .next()
    else {
        return Ok(());
    };
    Err(SqlState::DUPLICATE_COLUMN
        .error(format!("column \"{name}\" specified more than once"))
        .with_hint("Give each column of the file a name of its own, with AS."))
}

async fn write_lines(pipe: DuplexStream, compression: Compression, lines: CopyOut) -> Result<u64> {
    let mut out: Pin<Box<dyn AsyncWrite + Send>> = match compression {
        Compression::None => Box::pin(pipe),
        Compression::Gzip => Box::pin(write::GzipEncoder::new(pipe)),
        Compression::Zstd => Box::pin(write::ZstdEncoder::new(pipe)),
    };
    let CopyOut {
        preamble,
        mut chunks,
        ..
    } = lines;
    let mut row_count = 0;
    out.write_all(&preamble).await?;
    while let Some(chunk) = chunks.try_next().await? {
        out.write_all(&chunk.bytes).await?;
        row_count += chunk.row_count;
    }
    out.shutdown().await?;
    Ok(row_count)
}
