//! What a process uses, from `/proc`.

pub fn read_proc(file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{file}")).unwrap_or_else(|error| panic!("/proc/{file}: {error}"))
}

pub fn field(file: &str, name: &str) -> Option<String> {
    read_proc(file).lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
}

/// `kind` is `VmRSS`, or `RssAnon` to leave out mapped files.
pub fn resident_mib(process: u32, kind: &str) -> f64 {
    let text = field(&format!("{process}/status"), kind).expect("the server is running");
    text.trim_end_matches(" kB").parse::<f64>().expect("a size") / 1024.0
}

/// The CPU time of all the process's threads, also of those that have ended.
pub fn cpu_seconds(process: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = read_proc(&format!("{process}/stat"));
    let after_name = stat.rsplit_once(") ").expect("a stat line").1;
    after_name.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<f64>().expect("ticks")).sum::<f64>()
        / TICKS_PER_SECOND
}
