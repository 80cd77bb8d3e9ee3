//! `COPY`'s formats, and the files that it reads and writes.
//!
//! On the way in, `records` cuts the bytes into pieces of whole records, and `decode` parses the
//! pieces in parallel, through `delimited`, `json` or `binary`. Each of those, and `parquet`,
//! pushes its fields into a `collector`. `loader` then adds the defaults and checks the table's
//! rules. On the way out, `encode` or `parquet` writes the rows.

mod advice;
mod binary;
mod collector;
mod decode;
mod delimited;
mod distribute;
mod encode;
mod fields;
mod files;
mod format;
mod json;
mod layout;
mod loader;
mod options;
mod parquet;
mod records;
mod tally;

pub(crate) use distribute::{LoadFiles, load_files};
pub use encode::{Chunk, CopyOut};
pub(crate) use files::{matching_files, write_file};
pub(crate) use format::Format;
pub(crate) use layout::Layout;
pub(crate) use loader::Loader;
pub(crate) use tally::Tally;
