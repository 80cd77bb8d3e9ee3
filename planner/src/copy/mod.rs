//! `COPY`'s text and CSV formats.

mod decode;
mod encode;
mod fields;
mod format;
mod records;

pub(crate) use decode::{Decoded, decode};
pub use encode::Encoder;
pub(crate) use format::Format;
