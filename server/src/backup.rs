//! `covey backup`: copies a snapshot of a database, and shows how far it has come.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use bytesize::ByteSize;
use covey_storage::backup::{Count, Progress, back_up};
use covey_storage::{communal, system_clock};

use crate::cli::Backup;

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// Clears the rest of a terminal's line and returns to its start, so the next report replaces it.
const OVERWRITTEN_LINE_END: &str = "\x1b[K\r";

#[tokio::main]
pub(crate) async fn run(Backup { storage, to }: Backup) -> Result<()> {
    // Opening a folder would create it.
    let is_folder = !storage.to_string_lossy().contains("://");
    if is_folder && !storage.join("log").is_dir() {
        bail!("there is no database in \"{}\"", storage.display());
    }
    let source = communal::open(&storage).await?;
    let target = communal::open(&to).await?;
    let mut reporter = Reporter::default();
    let report = |progress| reporter.report(progress);
    back_up(source, target, system_clock(), report)
        .await
        .map_err(|cause| {
            anyhow!(
                "cannot back up \"{}\" to \"{}\": {cause}",
                storage.display(),
                to.display()
            )
        })?;
    println!(
        "Backed up to {}. Copied {}; already there {}.",
        to.display(),
        describe(reporter.latest.copied),
        describe(reporter.latest.kept)
    );
    Ok(())
}

/// Prints the progress on standard error: at the start, at intervals, and at the end.
#[derive(Default)]
struct Reporter {
    latest: Progress,
    reported_at: Option<Instant>,
}

impl Reporter {
    fn report(&mut self, progress: Progress) {
        self.latest = progress;
        let total = progress.total;
        let done = Count {
            files: progress.copied.files + progress.kept.files,
            bytes: progress.copied.bytes + progress.kept.bytes,
        };
        let is_due = self
            .reported_at
            .is_none_or(|at| at.elapsed() >= REPORT_INTERVAL);
        if !is_due && done.files != total.files {
            return;
        }
        let percent = (100 * done.bytes).checked_div(total.bytes).unwrap_or(100);
        let line_end = if std::io::stderr().is_terminal() {
            OVERWRITTEN_LINE_END
        } else {
            "\n"
        };
        eprint!(
            "{percent:3}%: {}, of {}{line_end}",
            describe(done),
            describe(total)
        );
        self.reported_at = Some(Instant::now());
    }
}

fn describe(Count { files, bytes }: Count) -> String {
    let noun = if files == 1 { "file" } else { "files" };
    format!("{files} {noun}, {}", ByteSize(bytes).display().si())
}
