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

/// Bytes of any meaning.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Blob(pub Vec<u8>);

impl Rows {
    fn encode(&self) -> Result<Vec<u8>> {
        let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
        let mut writer =
            StreamWriter::try_new_with_options(Vec::new(), self.0.schema_ref(), options)?;
        writer.write(&self.0)?;
        Ok(writer.into_inner()?)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        match StreamReader::try_new(bytes, None)?.next() {
            Some(batch) => Ok(Self(batch?)),
            None => Err(Error::Codec("it has no rows".into())),
        }
    }
}

impl RowSet {
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    fn encode(&self) -> std::io::Result<Vec<u8>> {
        let mut compact = self.0.clone();
        compact.optimize();
        let mut bytes = Vec::new();
        compact.serialize_into(&mut bytes)?;
        Ok(bytes)
    }
}

fn serialize_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn deserialize_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let text = String::deserialize(deserializer)?;
    BASE64_STANDARD.decode(text).map_err(de::Error::custom)
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.encode().map_err(ser::Error::custom)?;
        serialize_bytes(&bytes, serializer)
    }
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = deserialize_bytes(deserializer)?;
        Self::decode(&bytes).map_err(de::Error::custom)
    }
}

impl Serialize for RowSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.encode().map_err(ser::Error::custom)?;
        serialize_bytes(&bytes, serializer)
    }
}

impl<'de> Deserialize<'de> for RowSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = deserialize_bytes(deserializer)?;
        let ids = RoaringTreemap::deserialize_from(&bytes[..]).map_err(de::Error::custom)?;
        Ok(Self(ids))
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_bytes(&self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_bytes(deserializer).map(Self)
    }
}
