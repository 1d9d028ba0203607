//! What a process has cost since it started.

use crate::harness::Check;

/// The unit of times in `/proc`, fixed by the kernel's ABI.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Usage {
    pub peak_mebibytes: f64,
    pub cpu_seconds: f64,
}

impl Usage {
    pub fn of(pid: u32) -> Check<Self> {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM in /proc")?;
        let kibibytes: f64 = peak.trim_end_matches("kB").trim().parse()?;

        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
        // The name may hold spaces. User and system time are the 12th and 13th fields after it.
        let (_, fields) = stat.rsplit_once(')').ok_or("no process name in /proc")?;
        let times = fields.split_whitespace().skip(11).take(2).map(str::parse::<f64>);
        let ticks = times.sum::<Result<f64, _>>()?;
        Ok(Self { peak_mebibytes: kibibytes / 1024.0, cpu_seconds: ticks / TICKS_PER_SECOND })
    }
}
