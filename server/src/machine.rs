//! What a node takes of its machine: memory, threads and open files.

use anyhow::{Result, bail};
use bytesize::ByteSize;
use rustix::process::{Resource, getrlimit, setrlimit};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};
use tokio::runtime::{Builder, Runtime};

/// With less memory than this, a node could not load or merge one container.
pub(crate) const MIN_MEMORY: ByteSize = ByteSize::mb(128);
/// The deepest statement that the parser's limits let through needs this much stack. Little of it
/// is ever touched.
const STACK_BYTES: usize = 256 << 20;
/// The niceness of the threads for the resource pools below the highest priority. Each step gets a
/// seventh of the cores when the one before it wants them all.
pub(crate) const LOWER_PRIORITY_NICENESS: [i32; 2] = [9, 18];
const MIN_MEMORY_FOR_HUGE_PAGES: ByteSize = ByteSize::gb(4);

/// Gives the memory limit of each of `node_count` nodes on this machine. By default, some memory is
/// left for the operating system's cache of the depot.
pub(crate) fn memory_limit_bytes(given: Option<ByteSize>, node_count: u64) -> Result<u64> {
    if let Some(given) = given {
        return Ok(given.as_u64());
    }
    let ram = MemoryRefreshKind::nothing().with_ram();
    let system = System::new_with_specifics(RefreshKind::nothing().with_memory(ram));
    let total_bytes = match system.cgroup_limits() {
        Some(limits) => limits.total_memory,
        None => system.total_memory(),
    };
    if total_bytes == 0 {
        bail!("cannot tell how much memory this machine has: give --memory-limit");
    }
    let share_bytes = total_bytes / 4 * 3 / node_count;
    Ok(share_bytes.max(MIN_MEMORY.as_u64()))
}

/// Turns huge pages off under a small memory limit. They speed up large tables, but the kernel
/// fills them out with memory that has been freed, which would be much of such a limit.
pub(crate) fn choose_page_size(limit_bytes: u64) {
    if limit_bytes < MIN_MEMORY_FOR_HUGE_PAGES.as_u64() {
        #[cfg(target_os = "linux")]
        #[expect(unsafe_code, reason = "the call takes only numbers")]
        unsafe {
            libc::prctl(libc::PR_SET_THP_DISABLE, 1_usize, 0_usize, 0_usize, 0_usize);
        }
    }
}

/// Raises the soft limit on open files, which is usually lower than the connections that a node
/// takes.
pub(crate) fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    if let Err(error) = setrlimit(Resource::Nofile, limit) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}

pub(crate) struct ProcessUsage {
    pub(crate) resident_bytes: u64,
    pub(crate) open_file_count: usize,
}

/// Measures what this process uses, if the operating system tells.
pub(crate) fn process_usage() -> Option<ProcessUsage> {
    let process_id = sysinfo::get_current_pid().ok()?;
    let mut system = System::new();
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[process_id]),
        false,
        ProcessRefreshKind::nothing().with_memory(),
    );
    let process = system.process(process_id)?;
    Some(ProcessUsage {
        resident_bytes: process.memory(),
        open_file_count: process.open_files()?,
    })
}

pub(crate) fn query_runtime(niceness: i32) -> std::io::Result<Runtime> {
    Builder::new_multi_thread()
        .enable_all()
        .thread_name("query")
        .thread_stack_size(STACK_BYTES)
        .on_thread_start(move || lower_thread_priority(niceness))
        .build()
}

fn lower_thread_priority(niceness: i32) {
    // On other systems than Linux, the niceness would hold for the whole process.
    if niceness > 0
        && cfg!(target_os = "linux")
        && let Err(error) = rustix::process::setpriority_process(None, niceness)
    {
        tracing::debug!("cannot lower a thread's priority: {error}");
    }
}
