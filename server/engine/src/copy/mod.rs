//! `COPY`'s formats, and the files that it reads and writes.

mod advice;
mod binary;
mod collect;
mod decode;
mod encode;
mod fields;
mod files;
mod format;
mod json;
mod loader;
mod parquet;
mod records;
mod share;

pub(crate) use collect::{Layout, Tally};
pub use encode::{Chunk, CopyOut};
pub(crate) use files::{matching_files, write_file};
pub(crate) use format::Format;
pub(crate) use loader::Loader;
pub(crate) use share::{Share, load_files};
