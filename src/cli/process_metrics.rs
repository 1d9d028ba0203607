//! Metrics about the build and the process, by kube-controller-manager's names.

use prometheus::{IntGauge, Opts, Registry};

use super::{KUBERNETES, VERSION};

pub(super) fn register(registry: &Registry) -> prometheus::Result<()> {
    let (major, minor) = KUBERNETES;
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let platform = format!("{}/{architecture}", std::env::consts::OS);
    let version = format!("v{major}.{minor}.0+regent.{VERSION}");
    let kubernetes = [("major", major), ("minor", minor), ("git_version", &version), ("platform", &platform)];
    // A build from a crate archive knows no commit, and a reproducible one no date.
    let unknown = ["build_date", "git_commit", "git_tree_state", "go_version"].map(|label| (label, ""));
    let labels = [&kubernetes[..], &unknown, &[("compiler", "rustc")]].concat();
    info(
        registry,
        "kubernetes_build_info",
        "The Kubernetes release that this build stands in for.",
        &labels,
    )?;
    register_own(registry)
}

/// Those that say nothing of Kubernetes.
pub(super) fn register_own(registry: &Registry) -> prometheus::Result<()> {
    info(registry, "regent_build_info", "The version of Regent.", &[("version", VERSION)])?;
    #[cfg(target_os = "linux")]
    linux::register(registry)?;
    Ok(())
}

fn info(registry: &Registry, name: &str, help: &str, labels: &[(&str, &str)]) -> prometheus::Result<()> {
    let options =
        labels.iter().fold(Opts::new(name, help), |all, (label, value)| all.const_label(*label, *value));
    let gauge = IntGauge::with_opts(options)?;
    gauge.set(1);
    registry.register(Box::new(gauge))
}

/// The prometheus crate's own collector counts CPU in whole seconds, and lacks three of these.
#[cfg(target_os = "linux")]
mod linux {
    use procfs::WithCurrentSystemInfo;
    use procfs::process::{Process, Stat};
    use prometheus::core::{Collector, Desc};
    use prometheus::proto::MetricFamily;
    use prometheus::{Counter, Gauge, Registry};
    use rustix::process::{Resource, getrlimit};

    type Read = fn() -> Option<f64>;

    const METRICS: [(&str, &str, Read); 9] = [
        ("process_cpu_seconds_total", "CPU time used, in user and kernel mode.", || {
            stat().map(|stat| seconds(stat.utime + stat.stime))
        }),
        ("process_max_fds", "The limit on open files.", || Some(limit(Resource::Nofile))),
        ("process_network_receive_bytes_total", "Bytes into the network namespace.", || octets("InOctets")),
        ("process_network_transmit_bytes_total", "Bytes out of the network namespace.", || {
            octets("OutOctets")
        }),
        ("process_open_fds", "Open files.", || Some(Process::myself().ok()?.fd_count().ok()? as f64)),
        ("process_resident_memory_bytes", "Memory in RAM.", || Some(stat()?.rss_bytes().get() as f64)),
        ("process_start_time_seconds", "When the process started, as Unix time.", || {
            Some(procfs::boot_time_secs().ok()? as f64 + seconds(stat()?.starttime))
        }),
        ("process_virtual_memory_bytes", "Address space in use.", || Some(stat()?.vsize as f64)),
        ("process_virtual_memory_max_bytes", "The limit on address space.", || Some(limit(Resource::As))),
    ];

    pub(super) fn register(registry: &Registry) -> prometheus::Result<()> {
        METRICS.into_iter().try_for_each(|(name, help, read)| {
            registry.register(Box::new(Sampled { gauge: Gauge::new(name, help)?, read }))
        })
    }

    /// Read at each scrape, and left out of it when it cannot be.
    struct Sampled {
        gauge: Gauge,
        read: Read,
    }

    impl Collector for Sampled {
        fn desc(&self) -> Vec<&Desc> {
            self.gauge.desc()
        }

        fn collect(&self) -> Vec<MetricFamily> {
            let (Some(value), Some(about)) = ((self.read)(), self.desc().pop()) else { return Vec::new() };
            if about.fq_name.ends_with("_total") {
                let counter = Counter::new(&about.fq_name, &about.help).inspect(|total| total.inc_by(value));
                return counter.map(|total| total.collect()).unwrap_or_default();
            }
            self.gauge.set(value);
            self.gauge.collect()
        }
    }

    fn stat() -> Option<Stat> {
        Process::myself().ok()?.stat().ok()
    }

    fn seconds(ticks: u64) -> f64 {
        ticks as f64 / procfs::ticks_per_second() as f64
    }

    fn limit(resource: Resource) -> f64 {
        getrlimit(resource).current.unwrap_or(u64::MAX) as f64
    }

    fn octets(column: &str) -> Option<f64> {
        let table = std::fs::read_to_string("/proc/self/net/netstat").ok()?;
        let mut rows = table.lines().filter(|line| line.starts_with("IpExt:")).map(str::split_whitespace);
        rows.next()?.zip(rows.next()?).find(|(name, _)| *name == column)?.1.parse().ok()
    }
}
