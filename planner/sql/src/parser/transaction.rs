//! Statements that begin, end and set up transactions, and `LOCK`.

use super::Parser;
use super::tokens::unbuilt_statement;
use crate::ast::{Control, Kind, LockMode, Modes};
use crate::error::Result;

const NOISE_WORDS: [&str; 2] = ["WORK", "TRANSACTION"];

const ISOLATION: &str = "transaction_isolation";
/// Each mode, with the setting and the value that it stands for.
const MODES: [(&str, (&str, &str)); 8] = [
    (
        "ISOLATION LEVEL READ UNCOMMITTED",
        (ISOLATION, "read uncommitted"),
    ),
    (
        "ISOLATION LEVEL READ COMMITTED",
        (ISOLATION, "read committed"),
    ),
    (
        "ISOLATION LEVEL REPEATABLE READ",
        (ISOLATION, "repeatable read"),
    ),
    ("ISOLATION LEVEL SERIALIZABLE", (ISOLATION, "serializable")),
    ("READ ONLY", ("transaction_read_only", "on")),
    ("READ WRITE", ("transaction_read_only", "off")),
    ("DEFERRABLE", ("transaction_deferrable", "on")),
    ("NOT DEFERRABLE", ("transaction_deferrable", "off")),
];

const READING_LOCK: &str = "IN ACCESS SHARE MODE";
const LOCKS_THAT_ALLOW_WRITERS: [&str; 4] = [
    READING_LOCK,
    "IN ROW SHARE MODE",
    "IN ROW EXCLUSIVE MODE",
    "IN SHARE UPDATE EXCLUSIVE MODE",
];
const LOCKS_THAT_EXCLUDE_WRITERS: [&str; 4] = [
    "IN SHARE MODE",
    "IN SHARE ROW EXCLUSIVE MODE",
    "IN EXCLUSIVE MODE",
    "IN ACCESS EXCLUSIVE MODE",
];

impl Parser<'_> {
    pub(super) fn begin(&mut self) -> Result<Kind> {
        let tag = self.expect_any(&["BEGIN", "START TRANSACTION"])?;
        if tag == "BEGIN" {
            self.accept_any(&NOISE_WORDS);
        }
        let modes = if self.at_end() {
            Vec::new()
        } else {
            self.transaction_modes()?
        };
        Ok(Kind::Control(Control::Begin { modes, tag }))
    }

    /// Reads one or more modes. The commas between them may be left out.
    pub(super) fn transaction_modes(&mut self) -> Result<Modes> {
        let mut modes = vec![self.expect_choice(&MODES)?];
        loop {
            if self.accept(",") {
                modes.push(self.expect_choice(&MODES)?);
            } else if let Some(mode) = self.accept_choice(&MODES) {
                modes.push(mode);
            } else {
                return Ok(modes);
            }
        }
    }

    pub(super) fn end_transaction(&mut self) -> Result<Kind> {
        if let Some(statement) = self.accept_any(&["COMMIT PREPARED", "ROLLBACK PREPARED"]) {
            self.string()?;
            return unbuilt_statement(statement);
        }
        let verb = self.expect_any(&["COMMIT", "END", "ROLLBACK", "ABORT"])?;
        self.accept_any(&NOISE_WORDS);
        if verb == "ROLLBACK" && self.accept("TO") {
            return Ok(Kind::Control(Control::RollBackTo(self.savepoint_name()?)));
        }
        Ok(Kind::Control(Control::End {
            commits: matches!(verb, "COMMIT" | "END"),
            chains: !self.accept("AND NO CHAIN") && self.accept("AND CHAIN"),
        }))
    }

    pub(super) fn savepoint(&mut self) -> Result<Kind> {
        if self.accept("SAVEPOINT") {
            return Ok(Kind::Control(Control::Savepoint(self.name()?)));
        }
        self.expect("RELEASE")?;
        Ok(Kind::Control(Control::Release(self.savepoint_name()?)))
    }

    /// A savepoint may itself be named `savepoint`.
    fn savepoint_name(&mut self) -> Result<String> {
        if !self.ends_after(1) {
            self.accept("SAVEPOINT");
        }
        self.name()
    }

    pub(super) fn lock(&mut self) -> Result<Kind> {
        self.expect("LOCK")?;
        self.accept("TABLE");
        let names = self.list(Self::relation)?;
        let mode = match self.accept_any(&LOCKS_THAT_ALLOW_WRITERS) {
            Some(READING_LOCK) => LockMode::AccessShare,
            Some(_) => LockMode::AllowsWriters,
            None => {
                self.accept_any(&LOCKS_THAT_EXCLUDE_WRITERS);
                LockMode::ExcludesWriters
            }
        };
        self.accept("NOWAIT");
        Ok(Kind::Lock { names, mode })
    }
}
