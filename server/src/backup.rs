//! `covey backup`.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use bytesize::ByteSize;
use covey_storage::backup::{Count, Progress, back_up};
use covey_storage::{communal, system_clock};

use crate::cli::Backup;

const REPORT_INTERVAL: Duration = Duration::from_secs(1);

fn described(Count { files, bytes }: Count) -> String {
    format!(
        "{files} {}, {}",
        if files == 1 { "file" } else { "files" },
        ByteSize(bytes).display().si()
    )
}

#[tokio::main]
pub(crate) async fn run(Backup { storage, to }: Backup) -> Result<()> {
    // Opening a folder would create it.
    if !storage.to_string_lossy().contains("://") && !storage.join("log").is_dir() {
        bail!("there is no database in \"{}\"", storage.display());
    }
    let (source, target) = (communal::open(&storage).await?, communal::open(&to).await?);
    let (mut last, mut reported_at) = (Progress::default(), None::<Instant>);
    let line_end = if std::io::stderr().is_terminal() {
        "\x1b[K\r"
    } else {
        "\n"
    };
    let report = |progress @ Progress {
                      total,
                      copied,
                      kept,
                  }| {
        let done = Count {
            files: copied.files + kept.files,
            bytes: copied.bytes + kept.bytes,
        };
        if done.files == total.files || reported_at.is_none_or(|at| at.elapsed() >= REPORT_INTERVAL)
        {
            let percent = (100 * done.bytes).checked_div(total.bytes).unwrap_or(100);
            eprint!(
                "{percent:3}%: {}, of {}{line_end}",
                described(done),
                described(total)
            );
            reported_at = Some(Instant::now());
        }
        last = progress;
    };
    let outcome = back_up(source, target, system_clock(), report).await;
    outcome.map_err(|cause| {
        anyhow!(
            "cannot back up \"{}\" to \"{}\": {cause}",
            storage.display(),
            to.display()
        )
    })?;
    println!(
        "Backed up to {}. Copied {}; already there {}.",
        to.display(),
        described(last.copied),
        described(last.kept)
    );
    Ok(())
}
