//! What Linux says of this process. Whatever cannot be read is left out.

use std::fmt;
use std::fs::{read_dir, read_to_string};
use std::time::SystemTime;

use rustix::process::{Resource, getrlimit};

use super::Page;
use crate::allowance::memory_bytes;

/// The unit of times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn write(page: &mut Page<'_>, started: SystemTime) -> fmt::Result {
    let status = read_to_string("/proc/self/status").unwrap_or_default();
    let open_files = read_dir("/proc/self/fd").ok().map(|files| files.count() as u64);
    for (name, help, value) in [
        ("gantry_memory_anonymous_bytes", "Memory that the kernel cannot take back", bytes(&status, "RssAnon:")),
        ("gantry_memory_page_cache_bytes", "Page cache that this process has mapped", bytes(&status, "RssFile:")),
        ("gantry_memory_limit_bytes", "The container's limit, or else the machine's memory", Some(memory_bytes())),
        ("process_resident_memory_bytes", "Anonymous memory and mapped page cache", bytes(&status, "VmRSS:")),
        ("process_open_fds", "Open files and sockets", open_files),
        ("process_max_fds", "The limit on open files and sockets", getrlimit(Resource::Nofile).current),
        (
            "process_start_time_seconds",
            "Since 1970",
            started.duration_since(SystemTime::UNIX_EPOCH).ok().map(|it| it.as_secs()),
        ),
    ] {
        value.map_or(Ok(()), |value| page.gauge(name, help, value))?;
    }
    if let Some(seconds) = read_to_string("/proc/self/stat").ok().as_deref().and_then(cpu_seconds) {
        page.counter("process_cpu_seconds", "User and system time", seconds)?;
    }
    page.gauges("gantry_build_info", "Always 1", [([("version", env!("CARGO_PKG_VERSION"))], true)])
}

/// From a line like `RssAnon:  1234 kB`.
fn bytes(table: &str, key: &str) -> Option<u64> {
    let kibibytes = table.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

/// The program's name comes before the numbers, and may hold spaces and brackets.
fn cpu_seconds(stat: &str) -> Option<f64> {
    let mut times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).map(|ticks| ticks.parse::<f64>().ok());
    Some((times.next()?? + times.next()??) / TICKS_PER_SECOND)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_tables_are_read() {
        assert_eq!(cpu_seconds("7 (a) b) S 1 7 7 0 -1 4194560 900 0 3 0 250 50 11 12 20 0 4"), Some(3.0));
        assert_eq!(bytes("VmRSS:\t  90 kB\nRssAnon:\t   8 kB\n", "RssAnon:"), Some(8192));
    }
}
