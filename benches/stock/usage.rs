//! What a process has cost since it started.

/// The unit of times in `/proc`, fixed by the kernel's ABI.
const TICKS_PER_SECOND: f64 = 100.0;

/// Memory is resident memory in MiB, and CPU is user and system time in seconds.
#[derive(Clone, Copy)]
pub struct Usage {
    pub memory: f64,
    /// The part that no file backs. The kernel may drop the rest at any time.
    pub anonymous: f64,
    pub peak: f64,
    pub cpu: f64,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        let (status, stat) = (read("status"), read("stat"));
        let mebibytes = |name| {
            let line =
                status.lines().find_map(|line| line.strip_prefix(name)).expect("the process has ended");
            line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
        };
        // The name may hold spaces. User and system time are the 12th and 13th fields after it.
        let times = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        let ticks: f64 = times.map(|time| time.parse::<f64>().unwrap()).sum();
        Self {
            memory: mebibytes("VmRSS:"),
            anonymous: mebibytes("RssAnon:"),
            peak: mebibytes("VmHWM:"),
            cpu: ticks / TICKS_PER_SECOND,
        }
    }

    /// Makes the peak start again from the present level.
    pub fn reset_peak(pid: u32) {
        std::fs::write(format!("/proc/{pid}/clear_refs"), "5").unwrap();
    }
}
