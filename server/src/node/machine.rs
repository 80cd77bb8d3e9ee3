//! What a node takes of its machine: memory, and threads.

use anyhow::{Result, bail};
use bytesize::ByteSize;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};
use tokio::runtime::{Builder, Runtime};

use crate::cli::LEAST_MEMORY;

/// The deepest statement that the parser's limits let through needs this much. Little of it is ever touched.
const STACK_BYTES: usize = 256 << 20;
/// Of the threads for the resource pools below the highest priority. Each step gets a seventh of the cores when the one
/// before it wants them all.
pub(super) const LOWER_NICENESS: [i32; 2] = [9, 18];

const HUGE_PAGES_FROM: ByteSize = ByteSize::gb(4);

/// For each of so many nodes. By default, some is left for the operating system's cache of the depot.
pub(crate) fn memory_limit_bytes(given: Option<ByteSize>, node_count: u64) -> Result<u64> {
    if let Some(given) = given {
        return Ok(given.as_u64());
    }
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    match system
        .cgroup_limits()
        .map_or(system.total_memory(), |limits| limits.total_memory)
    {
        0 => bail!("cannot tell how much memory this machine has: give --memory-limit"),
        total => Ok((total / 4 * 3 / node_count).max(LEAST_MEMORY.as_u64())),
    }
}

/// Huge pages speed up large tables, but the kernel fills them out with memory that has been freed. That would be
/// much of a small limit.
pub(super) fn choose_page_size(limit_bytes: u64) {
    if limit_bytes < HUGE_PAGES_FROM.as_u64() {
        #[cfg(target_os = "linux")]
        #[expect(unsafe_code, reason = "the call takes only numbers")]
        unsafe {
            libc::prctl(libc::PR_SET_THP_DISABLE, 1_usize, 0_usize, 0_usize, 0_usize);
        }
    }
}

/// This process's resident bytes, and its count of open files.
pub(crate) fn usage() -> Option<(u64, usize)> {
    let (mut system, me) = (System::new(), sysinfo::get_current_pid().ok()?);
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[me]),
        false,
        ProcessRefreshKind::nothing().with_memory(),
    );
    system
        .process(me)
        .and_then(|process| Some((process.memory(), process.open_files()?)))
}

pub(super) fn query_runtime(niceness: i32) -> std::io::Result<Runtime> {
    let lower_priority = move || {
        // Elsewhere, it would hold for the whole process.
        if niceness > 0 && cfg!(target_os = "linux") {
            _ = rustix::process::nice(niceness);
        }
    };
    Builder::new_multi_thread()
        .enable_all()
        .thread_name("query")
        .thread_stack_size(STACK_BYTES)
        .on_thread_start(lower_priority)
        .build()
}
