//! How much of the machine this process may use.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The container's memory limit, or else the machine's memory. Where neither can be read, it is 8 GiB.
pub fn memory_bytes() -> u64 {
    static BYTES: std::sync::LazyLock<u64> = std::sync::LazyLock::new(|| {
        let number_in =
            |file| std::fs::read_to_string(file).ok()?.split_whitespace().find_map(|word| word.parse::<u64>().ok());
        let machine = number_in("/proc/meminfo").map(|kibibytes| kibibytes << 10);
        let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"].map(number_in);
        limits.into_iter().chain([machine]).flatten().min().unwrap_or(8 << 30)
    });
    *BYTES
}

/// Raises the limit on open files as far as it goes, and returns it. Most systems start a process with 1,024.
pub fn open_files() -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    raised.map_or(current, |()| maximum).unwrap_or(u64::MAX)
}
