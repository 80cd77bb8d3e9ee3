//! Values that the log holds as text, in base 64.

use arrow::array::RecordBatch;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use roaring::RoaringTreemap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{Error, Result};

/// A few rows, in Arrow's stream format.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows(pub RecordBatch);

/// Ids of rows, in Roaring's portable format.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowSet(pub RoaringTreemap);

/// Bytes whose meaning storage does not know.
#[derive(Clone, Debug, PartialEq)]
pub struct Blob(pub Vec<u8>);

impl Blob {
    fn encode(&self) -> Result<&[u8]> {
        Ok(&self.0)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(Self(bytes.to_vec()))
    }
}

impl Rows {
    fn encode(&self) -> Result<Vec<u8>> {
        let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
        let mut writer =
            StreamWriter::try_new_with_options(Vec::new(), self.0.schema_ref(), options)?;
        writer.write(&self.0)?;
        Ok(writer.into_inner()?)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(Self(
            StreamReader::try_new(bytes, None)?
                .next()
                .ok_or_else(|| Error::Codec("it has no rows".into()))??,
        ))
    }
}

impl RowSet {
    fn encode(&self) -> std::io::Result<Vec<u8>> {
        let (mut compact, mut bytes) = (self.0.clone(), Vec::new());
        compact.optimize();
        compact.serialize_into(&mut bytes).map(|()| bytes)
    }

    fn decode(bytes: &[u8]) -> std::io::Result<Self> {
        RoaringTreemap::deserialize_from(bytes).map(Self)
    }
}

macro_rules! in_base_64 {
    ($($type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&BASE64_STANDARD.encode(self.encode().map_err(ser::Error::custom)?))
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
                Self::decode(&bytes).map_err(de::Error::custom)
            }
        }
    )*};
}

in_base_64!(Blob, Rows, RowSet);
