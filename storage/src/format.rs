//! The envelope of covey's own records: a line `<name> <version> <crc32>`, then JSON.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// A kind of record, with the newest version of it that this build knows.
pub(crate) struct Format {
    name: &'static str,
    version: u32,
}

pub(crate) const LOG_ENTRY: Format = Format {
    name: "covey-log",
    version: 2,
};
pub(crate) const CHECKPOINT: Format = Format {
    name: "covey-checkpoint",
    version: 2,
};
pub(crate) const FLOOR: Format = Format {
    name: "covey-floor",
    version: 1,
};
pub(crate) const CONTAINER_INDEX: Format = Format {
    name: "covey-container",
    version: 2,
};
pub(crate) const DEPOT_TRAILER: Format = Format {
    name: "covey-depot",
    version: 2,
};
pub(crate) const BACKUP_ORIGIN: Format = Format {
    name: "covey-backup",
    version: 1,
};
pub(crate) const NODE_IDENTITY: Format = Format {
    name: "covey-node",
    version: 1,
};

impl Format {
    pub(crate) fn encode(&self, record: &impl Serialize) -> Result<String> {
        let body = serde_json::to_string(record)?;
        let checksum = crc32fast::hash(body.as_bytes());
        Ok(format!(
            "{} {} {checksum:08x}\n{body}",
            self.name, self.version
        ))
    }

    /// Checks a record's envelope, and parses its body. `what` names the record in errors.
    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
        bytes: &[u8],
        what: impl Display,
    ) -> Result<T> {
        let damaged = |cause: &dyn Display| Error::damaged(&what, cause);
        let text = str::from_utf8(bytes).map_err(|cause| damaged(&cause))?;
        let (header, body) = text.split_once('\n').unwrap_or((text, ""));
        let mut words = header.split(' ');
        let name = words.next();
        let version = words.next().and_then(|word| word.parse().ok());
        let found = match version {
            Some(version) if name == Some(self.name) => version,
            _ => return Err(damaged(&"it has no header")),
        };
        if found > self.version {
            return Err(Error::NewerFormat {
                what: what.to_string(),
                found,
                known: self.version,
            });
        }
        let checksum = words
            .next()
            .and_then(|word| u32::from_str_radix(word, 16).ok());
        verify(body.as_bytes(), checksum, &what)?;
        serde_json::from_str(body).map_err(|cause| damaged(&cause))
    }
}

/// Fails unless the bytes have this checksum. A checksum that is missing counts as damage.
pub(crate) fn verify(bytes: &[u8], checksum: Option<u32>, what: impl Display) -> Result<()> {
    if checksum == Some(crc32fast::hash(bytes)) {
        Ok(())
    } else {
        Err(Error::damaged(what, "its checksum does not match"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_envelope_is_pinned() {
        assert_eq!(
            LOG_ENTRY.encode(&[1, 2]).unwrap(),
            "covey-log 2 088b50bf\n[1,2]"
        );
    }

    #[test]
    fn a_changed_byte_is_damage() {
        let error = LOG_ENTRY
            .decode::<Vec<u8>>(b"covey-log 1 088b50bf\n[1,3]", "entry 7")
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            "entry 7 is damaged: its checksum does not match"
        );
    }

    #[test]
    fn a_newer_format_is_refused_by_name() {
        let error = LOG_ENTRY
            .decode::<Vec<u8>>(b"covey-log 3 anything", "entry 7")
            .unwrap_err();
        assert!(matches!(
            error,
            Error::NewerFormat {
                found: 3,
                known: 2,
                ..
            }
        ));
    }
}
